"""Loops and branches. A loop that counts becomes a `for`, so that the compiler knows the range of its counter."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from tanjit.interop.importer.code import Operand
from tanjit.interop.importer.module import Op, Tensor
from tanjit.interop.importer.scope import Scope, rule


def _counter(op: Op) -> tuple[int, Tensor] | None:
    """For `while i < stop: ...; i += 1` with a fixed `stop`, the place of `i` among the carried values, and `stop`."""
    test, body = op.regions
    less = test.yields[0].made_by("stablehlo.compare")
    if less is None or less["comparison_direction"] != "LT" or less.operands[0] not in test.parameters:
        return None
    i, stop = less.operands
    k = test.parameters.index(i)
    step = body.yields[k].made_by("stablehlo.add")
    by_one = step and any(x is body.parameters[k] and y.number == 1 for x, y in (step.operands, step.operands[::-1]))
    fixed = stop.number is not None or stop in test.captures
    return (k, stop) if by_one and fixed and i.dtype.kind == "i" else None


@rule("while", updates=True)
def _while(s: Scope, op: Op, *first: Operand) -> list[Operand]:
    test, body = op.regions
    if (counter := _counter(op)) is None:
        return s.code.repeat(first, lambda *carried: s.apply(test, *carried)[0], functools.partial(s.body, body))
    k, bound = counter
    stop = s.values[bound] if bound.number is None else bound.number

    def step(i: Operand, *carried: Operand) -> list[Operand]:
        yields = s.body(body, *carried[:k], s.call(bound.dtype.type, i), *carried[k:])
        return yields[:k] + yields[k + 1 :]

    last = s.code.count(first[k], stop, first[:k] + first[k + 1 :], step)
    return [*last[:k], s.call(np.maximum, first[k], stop), *last[k:]]


@rule("if")
def _if(s: Scope, op: Op, condition: Operand) -> list[Operand]:
    return s.code.choose(condition, *s.branches(op))


@rule("case")
def _case(s: Scope, op: Op, index: Operand) -> list[Operand]:
    """An index that is out of range takes the last branch."""

    def onward(k: int, branch: Callable[[], list[Operand]], *rest: Callable[[], list[Operand]]) -> list[Operand]:
        return s.code.choose(s.call(np.equal, index, k), branch, lambda: onward(k + 1, *rest)) if rest else branch()

    return onward(0, *s.branches(op))
