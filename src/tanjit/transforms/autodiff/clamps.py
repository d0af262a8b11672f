"""Take out of a derivative the clamps that only guard against rounding.

    %q = multiply %x, %x
    %y = maximum %q, 0.0        =>        %y = %q

The operand reaches its bound and never crosses it. So there is no kink, and to share the tie would halve the curvature.
"""

from __future__ import annotations

import math

from tanjit.analysis.memory import differentiated
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Const, Program, Statement, Value
from tanjit.core.rewrite import Rewriter, rewrite

Interval = tuple[float, float]
_ANY, _NOT_NEGATIVE = (-math.inf, math.inf), (0.0, math.inf)
_RANGES = dict.fromkeys((ew.ABSOLUTE, ew.SQRT, ew.HYPOT), _NOT_NEGATIVE) | dict.fromkeys((ew.SIN, ew.COS), (-1.0, 1.0))


def drop_clamps(program: Program) -> Program:
    clamps = _idle_clamps(program)

    def drop(new: Rewriter, s: Statement) -> list[Value]:
        (y,), (x, bound) = new.copy(s), clamps[s]  # rounding can't cross zero, but may cross another bound
        return [new.b.emit(ew.SURROGATE, y, new(x)) if bound.value else new(x)]

    return rewrite(program, clamps, drop)


def _idle_clamps(program: Program) -> dict[Statement, tuple[Value, Const]]:
    """For each such clamp, its operand and its bound."""
    inside, found = differentiated(program), {}
    intervals: dict[Value, Interval] = {}

    def interval(x: Value) -> Interval:
        return (float(x.value),) * 2 if isinstance(x, Const) and x.dtype.kind == "f" else intervals.get(x, _ANY)

    for s in program.walk():
        if len(s.results) != 1 or s.result.is_memory or s.result.dtype.kind != "f":
            continue
        intervals[s.result] = _result_interval(s, list(map(interval, s.operands)))
        for x, bound in (s.operands, s.operands[::-1]) if s.op in (ew.MAXIMUM, ew.MINIMUM) and s in inside else ():
            low, high = interval(x)
            if isinstance(bound, Const) and bound.value == (low if s.op is ew.MAXIMUM else high):
                found[s] = x, bound
    return found


def _result_interval(s: Statement, operands: list[Interval]) -> Interval:
    lows, highs = zip(*operands) if operands else ((), ())
    if s.op in (ew.CAST, ew.SURROGATE, ops.EXPAND, ops.ROTATE):
        return lows[0], highs[0]
    if s.op is ew.ADD:
        return sum(lows), sum(highs)
    if s.op in (ew.MAXIMUM, ew.MINIMUM):
        pick = max if s.op is ew.MAXIMUM else min
        return pick(lows), pick(highs)
    if s.op is ew.SUBTRACT:
        return lows[0] - highs[1], highs[0] - lows[1]
    is_square = s.op is ew.MULTIPLY and s.operands[0] is s.operands[1]
    if is_square or (s.op in (ew.MULTIPLY, ew.DIVIDE, ew.POWER, ops.REDUCE) and min(lows) >= 0):
        return (0.0, 1.0) if is_square and lows[0] >= -1 and highs[0] <= 1 else _NOT_NEGATIVE
    return _RANGES.get(s.op, _ANY) if isinstance(s.op, ew.Elementwise) else _ANY
