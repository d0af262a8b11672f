"""Rewrite log(1 + x) to log1p(x), however deep in the calls it stands. The result compiles and differentiates."""

import functools
import operator

import numpy as np

import tanjit as tj
from tanjit.ir import Pipe, dynamo, recurse, xcall


def is_one(operand):
    return type(operand) in (int, float) and operand == 1


@dynamo
def accurate(ir):
    pipe, previous = Pipe(ir), None
    for v, statement in pipe:
        log = statement.expr
        # Only the statement just before, in the same block: one further off could have written to x since.
        if log.fn is np.log and not log.keywords and log.args == (previous,) and previous in ir.block_of(v):
            inner = pipe[previous].expr
            if inner.fn is operator.add and any(map(is_one, inner.args)):
                a, b = inner.args
                pipe[v] = xcall(np.log1p, b if is_one(a) else a)
        previous = v
    return recurse(pipe.finish())


def softplus(x):
    return np.log(1 + np.exp(x))


def loss(x):
    return 2 * softplus(x)


if __name__ == "__main__":
    print("as written:", loss(-40.0))
    print("rewritten: ", accurate(loss, -40.0))
    print("compiled:  ", tj.jit(functools.partial(accurate, loss))(-40.0))
    print("gradient:  ", tj.grad(functools.partial(accurate, loss))(-40.0))
