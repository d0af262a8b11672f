"""Count the arithmetic operations that a call carries out, in the function and in all that it calls."""

import operator
from collections import Counter

from tanjit.ir import Pipe, dynamo, recurse, xcall

SYMBOLS = {operator.add: "+", operator.iadd: "+", operator.sub: "-", operator.isub: "-",
           operator.mul: "*", operator.imul: "*", operator.truediv: "/", operator.itruediv: "/"}  # fmt: skip


def count_operations(f, *args):
    counts = Counter()

    @dynamo
    def counted(ir):
        pipe = Pipe(recurse(ir))  # before the tallies go in, so that they are not counted themselves
        for _, statement in pipe:
            if symbol := SYMBOLS.get(statement.expr.fn):
                pipe.push(xcall(counts.update, symbol))
        return pipe.finish()

    return counted(f, *args), dict(counts)


def horner(coefficients, x):
    total = 0.0
    for c in coefficients:
        total = total * x + c
    return total


def rational(x):
    return horner((1.0, 2.0, 3.0), x) / horner((1.0, 1.0), x)


if __name__ == "__main__":
    print(*count_operations(rational, 3.0))
