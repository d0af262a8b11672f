"""Forward-mode derivatives of scalar code: give every variable a twin that holds its tangent."""

import math
import operator
from dataclasses import replace

import tanjit as tj
from tanjit.ir import Var, func, intrinsics, renumber, reverse_postorder, xcall

# Each rule gets a way to emit a call, the result, the operands and then their tangents.
RULES = {
    operator.add: lambda emit, y, a, b, da, db: emit("+", da, db),
    operator.sub: lambda emit, y, a, b, da, db: emit("-", da, db),
    operator.mul: lambda emit, y, a, b, da, db: emit("+", emit("*", da, b), emit("*", a, db)),
    operator.truediv: lambda emit, y, a, b, da, db: emit("/", emit("-", da, emit("*", y, db)), b),
    operator.neg: lambda emit, y, a, da: emit("-", da),
    math.sin: lambda emit, y, a, da: emit("*", emit(math.cos, a), da),
    math.exp: lambda emit, y, a, da: emit("*", y, da),
}
COMPARISONS = {operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne}


def forward(f):
    """A function of f's arguments, %1 too, and then of their tangents. It returns a value and its tangent."""
    ir = tj.code_ir(f)
    tangents = {v: block.add_argument() for block in ir.blocks for v in list(block.arguments)}

    def tangent(x):
        return tangents[x] if isinstance(x, Var) else 0.0

    def emit(fn, *args):
        return block.push(xcall(fn, *args))

    for block in map(ir.block, reverse_postorder(ir)):
        for v, statement in block:
            fn, args = statement.expr.fn, statement.expr.args
            if fn in RULES:
                tangents[v] = RULES[fn](emit, v, *args, *map(tangent, args))
            elif fn in COMPARISONS:
                tangents[v] = 0.0
            else:
                raise NotImplementedError(f"no rule for `{statement}`")
        for k, branch in enumerate(block.branches):
            args = (*branch.args, *map(tangent, branch.args))
            block.branches[k] = replace(branch, args=args if branch.to else (emit(intrinsics.make_tuple, *args),))
    return func(renumber(ir))


def power(x, n):
    r = 1.0
    while n > 0:
        n = n - 1
        r = r * x
    return r


if __name__ == "__main__":
    d_power = forward(power)
    print(d_power.ir)
    print("evaluated:", d_power(None, 2.0, 10, None, 1.0, 0.0))
    print("compiled: ", tj.jit(d_power)(None, 2.0, 10, None, 1.0, 0.0))
