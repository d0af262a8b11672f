"""Recognise a value that a loop carries as a reduction: its next value is itself, combined with terms.

    loop i, %s:                                       %s, %t and %u are its running totals
      %t = add %s, (read %x[i])
      %u = if %c: subtract %t, 1.0  else: %t          they may pass through branches and inner loops
      yield %u

Whether the terms may then come in another order depends on the dtype and the target, and is for the caller to judge.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Op, Value
from tanjit.core.operands import Carried, If, Loop


def choice(x: Value) -> tuple[Value, ...]:
    """For a result of a `where` or an `if`: the condition, and what it is if that holds and if not."""
    if s := x.made_by(ops.IF):
        return If.of(s).condition, *(arm.yields[s.results.index(x)] for arm in s.regions)
    return s.operands if (s := x.made_by(ew.WHERE)) else ()


def carried_to(x: Value) -> Carried | None:
    """What a loop carries to make `x`."""
    s = x.made_by(ops.LOOP)
    return next((carried for carried in Loop.of(s).carried if carried.result is x), None) if s else None


class Reduction:
    def __init__(self, x: Carried, op: Op) -> None:
        self.op, self._body = op, x.parameter.region
        self._before: dict[Value, Sequence[Value] | None] = {x.parameter: ()}
        self.totals = Counter[Value]()
        """The running totals, with how often each is used to make the next. Empty if it is no reduction by `op`."""
        pending = [x.next] if self._reaches(x.next) else []
        while pending:
            self.totals[total := pending.pop()] += 1
            pending += (self._before[total] or ()) if self.totals[total] == 1 else ()

    def is_unobserved(self, use_counts: Counter[Value]) -> bool:
        """Whether it is a reduction, and nothing else looks at a total on the way, as a scan does."""
        return bool(self.totals) and all(use_counts[x] == n for x, n in self.totals.items())

    def inputs(self) -> set[Value]:
        """The terms, and the conditions that pick among them."""
        made = ((s.operands, self._before[x]) for x in self.totals if (s := x.statement))
        return {y for operands, before in made for y in Counter(operands) - Counter(before)}

    def _reaches(self, x: Value) -> bool:
        if x not in self._before:
            options = self._options(x) if self._body and self._body.encloses(x.region) else []
            self._before[x] = next((option for option in options if all(map(self._reaches, option))), None)
        return self._before[x] is not None

    def _options(self, x: Value) -> list[Sequence[Value]]:
        """The ways in which `x` is a running total if some other values are."""
        if s := x.made_by(self.op):
            return [[y] for y in s.operands]
        if self.op is ew.ADD and (s := x.made_by(ew.SUBTRACT)):
            return [s.operands[:1]]
        carried = carried_to(x)
        if carried and self._reaches(carried.first) and (inner := Reduction(carried, self.op)).totals:
            self._before |= {y: inner._before[y] for y in inner.totals}
            return [[carried.first, carried.next]]
        return [sides[1:]] if (sides := choice(x)) else []
