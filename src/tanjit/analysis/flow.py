"""Which value becomes which through control flow. Every analysis that follows values takes its edges from here."""

from __future__ import annotations

from tanjit.core import ops
from tanjit.core.nodes import Statement, Value
from tanjit.core.operands import If, Loop


def flows(s: Statement) -> list[tuple[Value, Value]]:
    """Pairs of a source, and a target that may be that very value. A `grad` works on copies, and has none."""
    if s.op is ops.LOOP:
        carried = Loop.of(s).carried
        return [pair for first, x, following, last in carried for pair in ((x, last), (first, x), (following, x))]
    if s.op is ops.CALL:
        body = s["callee"].body
        return [*zip(s.operands, body.parameters), *zip(body.yields, s.results)]
    return [pair for region in s.regions for pair in zip(region.yields, s.results)] if s.op is ops.IF else []


def deciders(s: Statement) -> tuple[Value, ...]:
    """The values that choose the way through an `if` or a loop."""
    if s.op is ops.LOOP:
        loop = Loop.of(s)
        return loop.limit, loop.again
    return (If.of(s).condition,) if s.op is ops.IF else ()
