"""Run all the iterations of a scalar loop at once, each in a lane of a tensor. XLA pays for every iteration of a
`while`.

    for i in 0..n, %k = 0:                  %k = exclusive_sum %mask
      if read %mask[i]:             =>      scatter %out[%k], iota n  where %mask
        write %out[%k], i;  %k + 1

The loop may carry only sums, and an iteration may not read what another writes. Boolean masks, assignment through index
arrays, searching and counting into bins are all such loops.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace

from tanjit.analysis.effects import accesses, writes
from tanjit.analysis.reductions import Reduction, carried_to, choice
from tanjit.analysis.uniformity import varying
from tanjit.backends.stablehlo import shapes
from tanjit.backends.stablehlo.arrays import HloValue, broadcast, constant, select, total
from tanjit.backends.stablehlo.control import RegionTranslator
from tanjit.backends.stablehlo.elementwise import elementwise, has_rule
from tanjit.backends.stablehlo.memory import Reference
from tanjit.backends.stablehlo.state import CODE, FAULT, State, Unreachable
from tanjit.backends.stablehlo.tensors import Padded
from tanjit.backends.stablehlo.views import WindowView
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import ONE, Effect, Region, Statement, Value
from tanjit.core.operands import Access, Check, If, Loop
from tanjit.core.symbolic.affine import Affine
from tanjit.core.types import INT, Scalar

_FEW = 4
_CHEAP = 1024
"""So many lanes cost no more than a few iterations, so it does not matter how many of them are idle."""
_MOST = 2**24
_SPARSE = 16
"""Finding the last write to each element takes a pass over the array, which is worth it up to this many an
iteration."""


def _is_scalar(s: Statement, inner: bool) -> bool:
    """An `inner` loop's iterations stay in order, and so it can't write."""
    if any(not isinstance(x.type, Scalar) for x in s.results):
        return False
    if s.op in (ops.IF, ops.LOOP):
        return all(_is_scalar(x, inner or s.op is ops.LOOP) for region in s.regions for x in region.statements)
    if s.op in ops.STORES:
        store = Access.of(s)
        return not inner and bool(store.indices) and not any(x.rank for x in (store.value, *store.indices))
    numbers = Access.of(s).indices if s.op is ops.READ else s.operands
    return (s.op in (ops.READ, ops.CHECK) or has_rule(s.op)) and all(isinstance(x.type, Scalar) for x in numbers)


def _is_counted_off(write: Statement, loop: Loop) -> bool:
    """Whether it goes to the place that a carried count names, and the count then goes up by one."""
    for _, count, following, _ in loop.carried:
        s = following.made_by(ops.IF)
        if s and count in Access.of(write).indices and write in If.of(s).then.statements:
            _, more, same = choice(following)
            if same is count and (step := more.made_by(ew.ADD)) and step.operands == (count, ONE):
                return True
    return False


def _is_worthwhile(t: RegionTranslator, s: Statement, limit: HloValue) -> bool:
    if not _FEW < limit.high <= min(_MOST, t.state.room.trusted):
        return False
    here, count = Loop.of(s).iterations.region, Loop.of(s).limit.form
    paid = (x.ref.region is here and x.ref.made_by(ops.NEW, ops.ALLOC) and count in x.ref.extents for x in accesses(s))
    return limit.known is not None or limit.high <= _CHEAP or not t.memory.loops or any(paid)


def spread(t: RegionTranslator, s: Statement, limit: HloValue) -> bool:
    """Translate the loop, if it is of that kind."""
    loop, dependences = Loop.of(s), t.memory.sharing.dependences
    body, aliases = loop.body, dependences.aliases
    scalar = all(_is_scalar(x, False) for x in body.statements) and not any(x.is_memory for x in body.parameters)
    if not loop.is_counted or not scalar or not _is_worthwhile(t, s, limit):
        return False
    racing = set()
    for first, *others in dependences.contended(s):
        if first.op is ops.WRITE and not others:
            racing |= set() if _is_counted_off(first, loop) else {first}
        elif any(x.op is not ops.ACCUMULATE or x["by"] != first["by"] for x in (first, *others)):
            return False
    written = {aliases[x] for x in writes(s)}
    rereads = [x.result for x in body.walk() if x.op is ops.READ and aliases[Access.of(x).ref] in written]
    # A scan takes a first pass, which finds the terms with no sum so far and nothing written.
    unknown = varying(body, [*loop.parameters, *rereads]) if loop.parameters else set()
    sums = [Reduction(x, ew.ADD) for x in loop.carried]
    totals = {x for found in sums for x in found.totals}
    if not all(found.totals and unknown.isdisjoint(found.inputs()) for found in sums) or any(map(carried_to, totals)):
        return False
    watched = not unknown <= totals or not all(found.is_unobserved(dependences.use_counts) for found in sums)
    kinds = "l" if watched else "ldD"  # a long sum in float32 depends too much on its order
    if any(x.dtype != INT and x.dtype.char not in kinds for x in loop.parameters):
        return False
    if watched and any(x.op is ops.LOOP for x in body.walk()):
        return False
    if any(math.prod(t.ref(Access.of(x).ref).view.bounds) > _SPARSE * max(limit.high, _CHEAP) for x in racing):
        return False
    _spread(t, loop, limit, watched, racing)
    return True


def _spread(t: RegionTranslator, loop: Loop, limit: HloValue, watched: bool, racing: set[Statement]) -> None:
    firsts = [t.scalar(x) for x in loop.first]
    lanes = _Lanes(t, loop.body, limit, racing, effects=not watched)
    terms = lanes.iterations([x.like(0) for x in firsts])
    if watched:
        lanes = _Lanes(t, loop.body, limit, racing, effects=True)
        lanes.iterations([x + (shapes.running_total(term) - term) for x, term in zip(firsts, terms)])
    lanes.report()
    totals = [x + shapes.reduce(term, "add", [0]) for x, term in zip(firsts, terms)]
    t.values.update(zip([loop.iterations, *loop.results], map(Padded, [limit, *totals])))


class _Lanes:
    """A value is a scalar where all lanes agree on it. So is each cell of `faults`."""

    def __init__(
        self, t: RegionTranslator, body: Region, limit: HloValue, racing: set[Statement], effects: bool
    ) -> None:
        self.t, self.w, self.body, self.limit, self.racing, self.effects = t, t.w, body, limit, racing, effects
        self.shape, self.counter = (limit.high,), shapes.iota(t.w, (limit.high,), 0)
        self.values, self.atom = {body.counter: self.counter}, body.counter.form.newest
        self.faults = State(self.w, t.state.room, t.state.ranges)
        self.faults.failures = t.state.failures
        self.unchecked = not any(s.op is ops.CHECK for s in body.walk())

    def __call__(self, value: Value) -> HloValue:
        return self.values.get(value) or self.t.scalar(value)

    def each(self, x: HloValue) -> HloValue:
        return x if x.rank else broadcast(x, self.shape)

    def iterations(self, carried: Sequence[HloValue]) -> list[HloValue]:
        self.values.update(zip(self.body.parameters[1:], carried))
        active = self.counter < self.limit
        return [select(active, self.each(x), 0) for x in self.region(self.body, active)[1:]]

    def report(self) -> None:
        """The failure of the earliest iteration becomes the program's."""
        if self.faults.cells:
            failed = self.each(self.faults.code).ne(0)
            lane = shapes.reduce(select(failed, self.counter, self.shape[0]), "minimum", [0])
            self.t.state.adopt({cell: shapes.gather(self.each(x), [lane], ()) for cell, x in self.faults.cells.items()})

    def region(self, region: Region, active: HloValue) -> list[HloValue]:
        for s in region.statements:
            self.w.position = s.position or self.w.position
            self.values.update(zip(s.results, self.statement(s, active)))
        return [self(x) for x in region.yields]

    def statement(self, s: Statement, active: HloValue) -> Sequence[HloValue]:
        if s.op is ops.IF:
            condition = self(If.of(s).condition)
            sides = [self.region(arm, active & side) for arm, side in zip(s.regions, (condition, ~condition))]
            return [select(condition, x, y) for x, y in zip(*sides)]
        if s.op is ops.LOOP:
            return self._loop(s, active)
        if s.op is ops.READ:
            ref, indices = self._place(s)
            return [self.t.memory.read(ref, indices).fitted(self.shape)]
        if s.op.effect is Effect.PURE:
            return [elementwise(s.op, [self(x) for x in s.operands], s.result.dtype, s.attributes, self.t.exact)]
        if self.effects and s.op is ops.CHECK:
            check = Check.of(s)
            holds, details = self(check.condition) | ~active, list(map(self, check.details))
            with contextlib.suppress(Unreachable):
                self.faults.require(holds, replace(check.fault, recover=None), details)
        elif self.effects:
            self._write(s, active)
        return ()

    def _padded(self, x: HloValue) -> Padded:
        return Padded(x, (self.limit,) if x.rank else ())

    def _start(self, form: Affine) -> HloValue | None:
        """Its value in the first iteration, if only the counter moves it."""
        rest = form - Affine.of(self.atom) * form.terms.get(self.atom, 0)
        return None if self.body.varies(rest) else total(self.w, [constant(self.w, rest.constant), *self.t.terms(rest)])

    def _place(self, s: Statement) -> tuple[Reference, list[Padded]]:
        """A slice, where every iteration is sure to touch its own element, and else indices."""
        ref, indices = self.t.ref(Access.of(s).ref), Access.of(s).indices
        steps = [k.form.terms.get(self.atom, 0) for k in indices]
        starts = [start for k in indices if (start := self._start(k.form))]
        if not (self.unchecked and s in self.body.statements and any(steps) and len(starts) == len(indices)):
            return ref, [self._padded(self(k)) for k in indices]
        axes = tuple(0 if k else None for k in steps)
        window = WindowView.of(starts, [constant(self.w, k) for k in steps], axes, [self.limit])
        return replace(ref, view=ref.view.through(window)), []

    def _write(self, s: Statement, active: HloValue) -> None:
        ref, indices = self._place(s)
        indices = [self._padded(self.each(k.data)) for k in indices]
        if indices and s in self.racing:  # StableHLO leaves open which of two writes wins
            places, mine = [k.data for k in indices], select(active, self.counter, -1)
            latest = shapes.scatter(constant(self.w, -1, INT, ref.view.bounds), places, mine, "maximum")
            active &= shapes.gather(latest, places, self.shape).eq(self.counter)
        self.t.memory.write(ref, self._padded(self(Access.of(s).value)), indices, s.attributes.get("by", ""), active)

    def _loop(self, s: Statement, active: HloValue) -> Sequence[HloValue]:
        """It goes on while any lane does."""
        loop, faults = Loop.of(s), self.faults
        body, limit = loop.body, self(loop.limit)
        for check in (Check.of(x) for x in body.walk() if x.op is ops.CHECK):
            faults.cells.setdefault(CODE, faults.code)
            for k, x in enumerate(check.details):
                faults.cells.setdefault((FAULT, k, x.dtype), constant(self.w, 0, x.dtype))
        cells = list(faults.cells)

        def iteration(i: HloValue, going: HloValue, *rest: HloValue) -> list[HloValue]:
            faults.cells = dict(zip(cells, rest))
            count, *carried = rest[len(cells) :]
            self.values.update(zip(body.parameters, [i.within(0, limit.high - 1), *carried]))
            again, *following = self.region(body, going)
            kept = [select(going, x, y) for x, y in zip([i + 1, *following], [count, *carried])]
            more = going & again & (i + 1 < limit) & faults.code.eq(0)
            return [i + 1, *map(self.each, [more, *(faults.cells[cell] for cell in cells), *kept])]

        going = active & (limit > 0) & faults.code.eq(0) & self.t.state.code.eq(0)
        first = [going, *faults.cells.values(), constant(self.w, 0), *map(self, loop.first)]
        last = shapes.iterate(
            lambda _, going, *__: shapes.reduce(going, "maximum", [0]),
            iteration,
            constant(self.w, 0),
            *map(self.each, first),
        )[2:]
        faults.cells = dict(zip(cells, last))
        return last[len(cells) :]
