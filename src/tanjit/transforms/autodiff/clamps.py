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
from tanjit.core.rewrite import Rewriter

Interval = tuple[float, float]
_ANY, _NOT_NEGATIVE = (-math.inf, math.inf), (0.0, math.inf)
_RANGES = dict.fromkeys((ew.ABSOLUTE, ew.SQRT, ew.HYPOT), _NOT_NEGATIVE) | dict.fromkeys((ew.SIN, ew.COS), (-1.0, 1.0))


def drop_clamps(program: Program) -> Program:
    rewriter = _Clamps(program)
    return rewriter.run() if rewriter.free else program


class _Clamps(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.intervals: dict[Value, Interval] = {}
        self.free: dict[Statement, tuple[Value, Const]] = {}
        """For each such clamp, its operand and its bound."""
        inside = differentiated(program)
        for s in program.walk():
            if len(s.results) != 1 or s.result.is_memory or s.result.dtype.kind != "f":
                continue
            self.intervals[s.result] = self._of(s)
            for x, bound in (s.operands, s.operands[::-1]) if s.op in (ew.MAXIMUM, ew.MINIMUM) and s in inside else ():
                low, high = self._interval(x)
                if isinstance(bound, Const) and bound.value == (low if s.op is ew.MAXIMUM else high):
                    self.free[s] = x, bound

    def _interval(self, x: Value) -> Interval:
        is_real = isinstance(x, Const) and x.dtype.kind == "f"
        return (float(x.value),) * 2 if isinstance(x, Const) and is_real else self.intervals.get(x, _ANY)

    def _of(self, s: Statement) -> Interval:
        lows, highs = zip(*map(self._interval, s.operands)) if s.operands else ((), ())
        if s.op in (ew.CAST, ew.SURROGATE, ops.EXPAND):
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

    def statement(self, s: Statement) -> None:
        self.copy(s)
        if s in self.free:
            x, bound = self.free[s]  # rounding can't cross zero, but may cross another bound
            self.values[s.result] = self.b.emit(ew.SURROGATE, self(s.result), self(x)) if bound.value else self(x)
