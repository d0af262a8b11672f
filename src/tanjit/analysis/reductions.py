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

from tanjit.analysis.effects import writes
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Op, Region, Statement, Value
from tanjit.core.operands import Carried, If, Loop
from tanjit.core.types import BOOL, Scalar

EXTREMES = (ew.MAXIMUM, ew.MINIMUM)


def choice(x: Value) -> tuple[Value, ...]:
    """For a result of a `where` or an `if`: the condition, and what it is if that holds and if not."""
    if s := x.made_by(ops.IF):
        return If.of(s).condition, *(arm.yields[s.results.index(x)] for arm in s.regions)
    return s.operands if (s := x.made_by(ew.WHERE)) else ()


def carried_to(x: Value) -> Carried | None:
    """What a loop carries to make `x`."""
    s = x.made_by(ops.LOOP)
    return next((carried for carried in Loop.of(s).carried if carried.result is x), None) if s else None


def earlier_total(x: Value, region: Region) -> Value | None:
    """If on some path `x` only adds to a number that `region` sees, that number."""
    while not region.sees(x):
        s, carried = x.made_by(ew.ADD, ew.SUBTRACT), carried_to(x)
        if not (before := s.operands[:1] if s else (carried.first,) if carried else choice(x)):
            return None
        x = before[-1]
    return x if x.region and isinstance(x.type, Scalar) else None


class Reduction:
    def __init__(self, x: Carried, op: Op) -> None:
        self.op, self.carried, self._body = op, x, x.parameter.region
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

    @property
    def tests(self) -> list[Statement]:
        """The comparisons by which a maximum or a minimum chooses between its total and a term."""
        return [s for x in self.totals if (s := x.made_by(ew.LESS, ew.LESS_EQUAL))]

    def keeps_first(self) -> bool:
        """Whether each step takes a term only if that is strictly better, as `max(m, y)` does. So none takes a NaN."""
        side = int(self.op is ew.MINIMUM)
        are_strict = all(s.op is ew.LESS and self._before[s.result] == [s.operands[side]] for s in self.tests)
        return bool(self.tests) and are_strict and not any(x.made_by(self.op) for x in self.totals)

    def inputs(self) -> set[Value]:
        """The terms, and the conditions that pick among them."""
        made = ((s.operands, self._before[x]) for x in self.totals if (s := x.statement))
        return {y for operands, before in made for y in Counter(operands) - Counter(before)}

    def sets(self, flag: Carried, constant: Value) -> bool:
        """For a maximum or a minimum, whether `flag` is set to `constant` just when it takes a strictly better term."""
        assumed = {(flag.parameter, self.carried.parameter)}

        def in_step(x: Value, total: Value) -> bool:
            if (x, total) in assumed:
                return True
            assumed.add((x, total))
            if (p := carried_to(x)) and (q := carried_to(total)):
                assumed.add((p.parameter, q.parameter))
                return x.statement is total.statement and in_step(p.first, q.first) and in_step(p.next, q.next)
            a, b = choice(x), choice(total)
            if not (a and b and a[0] is b[0] and in_step(a[2], b[2])):
                return False
            return in_step(a[1], b[1]) if b[1] in self.totals else a[1] is constant and bool(a[0].made_by(ew.LESS))

        return bool(self.totals) and in_step(flag.next, self.carried.next)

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
        if self.op in EXTREMES and (s := x.made_by(ew.LESS, ew.LESS_EQUAL)):  # the condition of a step, below
            return [[y] for y in s.operands if y.dtype != BOOL]  # among bools it could pass for the total itself
        return [sides[1:], *self._steps(x, *sides)] if (sides := choice(x)) else []

    def _steps(self, x: Value, condition: Value, *sides: Value) -> list[Sequence[Value]]:
        """If `x` is the larger or the smaller of two, as `max(m, y)` and `if y > m: m = y` make it."""
        s, test = x.statement, condition.made_by(ew.LESS, ew.LESS_EQUAL)
        if not s or not test or self.op not in EXTREMES:
            return []
        picks = all(map(self._same, sides, test.operands[:: -1 if self.op is ew.MAXIMUM else 1]))
        alone = len(s.results) == 1 and all(_is_plain(y) for arm in s.regions for y in arm.statements)
        return [[total, condition] if alone else [total] for total in sides] if picks else []

    def _same(self, x: Value, y: Value) -> bool:
        """An arm reads again what its condition has read, which is the same if the loop writes nothing."""
        s, t, body = x.statement, y.statement, self._body
        if x is y or not (s and t and body and body.encloses(x.region) and body.encloses(y.region)):
            return x is y
        alike = (s.op, s.attributes) == (t.op, t.attributes) and _is_plain(s) and not any(map(writes, body.statements))
        return alike and all(map(self._same, s.operands, t.operands))


def _is_plain(s: Statement) -> bool:
    return isinstance(s.op, ew.Elementwise) or s.op is ops.READ
