"""Bound a loop's tape at compile time, so that a loop that can't outgrow its budget gets no checkpoint code.

The bound follows from limits on the program's integer inputs. Those become guards, set as far above this call's sizes
as the budget allows.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from tanjit.analysis import sizes
from tanjit.analysis.effects import is_fresh
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Program, Statement, Value
from tanjit.core.operands import ListAccess, Loop
from tanjit.core.symbolic.affine import MAX_EXTENT, Affine, Atom
from tanjit.core.types import List, Ref, Scalar
from tanjit.transforms.checkpoints.pairs import LoopPairs

BUFFER_BYTES = 320
"""What a buffer takes besides its elements, at most."""
STATES_PER_BUDGET = 128
"""With this, a hundred steps keep their tape, and some thousands are each run again only once."""


def expected_budget(program: Program, loop: Statement, state: list[Value]) -> int:
    """In the call that is being compiled."""
    refs = [*(x for x in Loop.of(loop).first if isinstance(x.type, Ref)), *state]
    ample = STATES_PER_BUDGET * sum(sizes.bytes_of(x) for x in refs)
    return max(program.tape_budget or 0, min(ample, program.target.tape_ceiling) * program.budget_follows_state)


def record_bytes(items: Value) -> int:
    widths = (
        x.dtype.itemsize if isinstance(x, Scalar) else 8 if isinstance(x, List) else 16 + 16 * len(x.shape)
        for x in items.fields
    )
    return sum(widths)


def made_by(s: Statement) -> list[Value]:
    """The buffers that a statement allocates."""
    return [x for x in s.results if is_fresh(s) and isinstance(x.type, Ref)]


class TapeSize:
    def __init__(self, survey: LoopPairs, token: int, tapes: list[Value], *, once: bool = False) -> None:
        """With `once`, of one iteration."""
        self.loop, self.tapes, self.facts = survey.loops[token][0], tapes, survey.facts
        self.statements = self.loop.body.statements if once else [self.loop]
        held = survey.held(tapes)
        self.kept = {x for s in self.loop.body.walk() for x in made_by(s) if survey.aliases[x] in held}
        self.holds_arrays = any(None in x.ref.shape or math.prod(n or 1 for n in x.ref.shape) > 64 for x in self.kept)

    @functools.cached_property
    def now(self) -> int | None:
        """A bound in bytes for the call that is being compiled, if its sizes give one."""
        size = self._all(self.statements, _Ranges(lambda example: example))
        return int(size) if size < MAX_EXTENT else None

    def is_kept_within(self, budget: int) -> bool:
        """Guard the inputs so that it is, if it is for this call."""
        if self.now is None or self.now > budget:
            return False
        for factor, floor in (*((4, 2**k) for k in range(40, 0, -1)), (2, 0), (1, 0)):
            ranges = _Ranges(functools.partial(_limit, factor, floor))
            if self._all(self.statements, ranges) <= budget:
                return self.facts.prove(ranges.assumed, speculate=True)
        return False

    def _all(self, statements: list[Statement], ranges: _Ranges) -> float:
        return sum(self._statement(s, ranges) for s in statements)

    def _statement(self, s: Statement, ranges: _Ranges) -> float:
        if s.op is ops.LOOP:
            iteration = self._all(s.body.statements, ranges)
            return iteration and iteration * max(ranges.high(Loop.of(s).limit.form), 1)
        if s.op is ops.IF:
            return max(self._all(arm.statements, ranges) for arm in s.regions)
        if s.op is ops.CALL:
            return math.inf if any(x in self.tapes for x in s.operands) else 0
        if s.op is ops.PUSH and (tape := ListAccess.of(s).items) in self.tapes:
            return record_bytes(tape)
        return sum(
            BUFFER_BYTES + x.dtype.itemsize * math.prod(max(ranges.high(n), 0) for n in x.extents)
            for x in s.results
            if x in self.kept
        )


def _limit(factor: int, floor: int, example: int) -> int:
    return max(example * factor, floor)


class _Ranges:
    """Interval arithmetic, in which an input's magnitude is at most `limit` of what it is in this call."""

    def __init__(self, limit: Callable[[int], int]) -> None:
        self.limit = limit
        self.assumed: list[Affine] = []
        self._most = functools.cache(self._extreme)

    def high(self, form: Affine) -> int:
        return form.constant + sum(abs(k) * self._most(atom, 1 if k > 0 else -1) for atom, k in form.terms.items())

    def _extreme(self, atom: Atom, sign: int) -> int:
        """The most that `sign * atom` can be."""
        own, bounds = Affine.of(atom) * sign, [atom.high if sign > 0 else -atom.low]
        if isinstance(atom.source, int):
            if atom.example is not None and (limit := self.limit(max(atom.example * sign, 0))) < bounds[0]:
                self.assumed.append(-own + limit)
                return limit
            return bounds[0]
        for constraint in atom.constraints:
            if (k := -constraint.terms[atom] * sign) > 0:
                bounds.append(self.high(constraint + own * k) // k)
        if atom.cases:
            bounds.append(max(self.high(case * sign) for case in atom.cases))
        if atom.axis is None and (s := atom.source.made_by(ew.MULTIPLY, ew.FLOOR_DIVIDE)):
            factors = s.operands if s.op is ew.MULTIPLY else s.operands[:1]
            bounds.append(math.prod(max(self.high(x.form), self.high(-x.form)) for x in factors))
        return min(bounds)
