"""Fuse sweeps that need each other's neighbouring rows, by letting the later ones lag behind.

    loop i < %n:      %t[i] = f(%u[i])                   loop r:
    loop i < %n - 2:  %u[i + 1] += %t[i + 2] - %t[i]  =>   if r in 0..n:      %t[r] = f(%u[r])
                                                           if r - 2 in 0..n - 2:  %u[r - 1] += %t[r] - %t[r - 2]

A step of a simulation then passes over its arrays once. For threads the rows are cut into tiles. A sweep's first few
rows in a tile need the tile before, so they are left for a second phase (split tiling). Nothing is computed twice, and
each element's updates keep their order. A temporary keeps only the rows that are in use, in a ring for each tile.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tanjit.analysis import sizes
from tanjit.analysis.graphs import grouped
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.marks import Marks
from tanjit.core.nodes import ONE, Program, Statement, Value, const, uses
from tanjit.core.operands import Access, Loop
from tanjit.core.symbolic.affine import Affine
from tanjit.opt.loops.sweeps import SweepFuser, is_sweep

_MOST_SWEEPS = 16
_TILES_PER_CORE = 2


def skew_nests(program: Program) -> Program:
    if sum(is_sweep(s, program.target) for s in program.walk()) < 2:
        return program
    skewer = _Skew(program)
    skewed = skewer.run()
    return skewed if skewer.has_fused else program


@dataclass(frozen=True)
class _Row:
    """What an iteration of a sweep touches."""

    ref: Value
    writes: bool
    offsets: tuple[Affine | None, ...]
    """For each axis, the index less the sweep's counter, where that is the same throughout the sweep."""


def _row(access: Access, loop: Statement) -> _Row:
    offsets = (x.form - loop.body.counter.form for x in access.indices)
    return _Row(access.ref, access.writes, tuple(None if loop.body.varies(x) else x for x in offsets))


@dataclass(frozen=True)
class _Stage:
    loop: Statement
    rows: frozenset[_Row]
    lag: int
    """Its iteration i runs at step i + lag."""
    seam: int
    """So many of a tile's first steps need the tile before, for this stage."""


@dataclass(frozen=True)
class _Ring:
    """A temporary whose rows are each in use for a few steps. Those that a seam uses have slots of their own."""

    axis: int
    leads: dict[Statement, int]
    """For each access, how many steps it comes before the last that may touch its row."""

    @property
    def length(self) -> int:
        return max(self.leads.values()) + 1


class _Skew(SweepFuser):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.users = grouped((x, s) for s in program.walk() for x in uses(s) if x.is_memory)
        self.returned = program.returned()
        self.stages: dict[Statement, _Stage] = {}
        self.slots: dict[Statement, tuple[int, Value]] = {}
        """For each access to a ring, an axis and the index that it takes there."""

    # Lags

    def can_join(self, group: list[Statement], loop: Statement) -> bool:
        if len(group) >= _MOST_SWEEPS or not self.shares_large_array(group, loop):
            return False
        if len(group) == 1 and not self._place([], group[0]):
            return False
        rows = [sizes.trip_count_of(s) for s in (group[0], loop)]
        stage = self._place(group, loop)
        least = self.b.target.thresholds.skewed_seams
        return stage is not None and min(rows) >= max(least * (stage.seam + 1), max(rows) // 2)

    def _place(self, group: list[Statement], loop: Statement) -> _Stage | None:
        """As early as the sweeps before it allow."""
        if not self.dependences.only_sum(loop) or self.dependences.contended(loop):
            return None
        inside = (Access.of(s) for s in loop.body.walk() if s.op in ops.ACCESSES)
        rows = frozenset(_row(x, loop) for x in inside if not self.dependences.is_private(x.ref, loop.body))
        lags, leads = [], []
        for earlier in (self.stages[s] for s in group):
            for distance in self._distances(earlier.rows, rows):
                if distance is None:
                    return None
                lags.append(earlier.lag + distance)
                leads.append(earlier.seam - earlier.lag - distance)
        lag = max(lags, default=0)
        self.stages[loop] = _Stage(loop, rows, lag, lag + max(leads, default=0))
        return self.stages[loop]

    def _distances(self, sources: frozenset[_Row], sinks: frozenset[_Row]) -> Iterator[int | None]:
        """Iteration i of the later sweep must follow iteration i + distance of the earlier one. None is unknown."""
        for x, y in itertools.product(sources, sinks):
            if (x.writes or y.writes) and self.dependences.aliases.may_alias(x.ref, y.ref):
                pairs = zip(x.offsets, y.offsets) if x.ref is y.ref else ()
                gaps = ((b - a).static for a, b in pairs if a is not None and b is not None)
                yield next((gap for gap in gaps if gap is not None), None)

    # Temporaries

    def _rings(self, stages: list[_Stage]) -> dict[Value, _Ring]:
        homes = {s: stage for stage in stages for s in stage.loop.body.walk() if s.op in ops.ACCESSES}
        touched = dict.fromkeys(Access.of(s).ref for s in homes)
        return {x: ring for x in touched if (ring := self._ring(x, homes, stages[0].loop))}

    def _ring(self, ref: Value, homes: dict[Statement, _Stage], first: Statement) -> _Ring | None:
        made, users = ref.made_by(ops.ALLOC), self.users[ref]
        if not made or "zeroed" in made.attributes or ref.region is not first.body.parent or ref.rank < 2:
            return None
        if ref in self.returned or not all(s in homes for s in users):
            return None
        axis = ref.ref.order[0]
        offsets = {s: _row(Access.of(s), homes[s].loop).offsets[axis] for s in users}
        times = {s: homes[s].lag - x.constant for s, x in offsets.items() if x is not None and not x.terms}
        if len(times) < len(users):
            return None
        ring = _Ring(axis, {s: max(times.values()) - time for s, time in times.items()})
        return ring if ring.length * self.b.target.thresholds.skewed_seams <= sizes.trip_count_of(first) else None

    def _slot(self, ring: _Ring, seam: int, lead: int, tile: Value, step: Value, length: Value) -> Value:
        b, own = self.b, seam + ring.length - 1
        last = b.add(step, const(lead))
        is_next = b.emit(ew.LESS_EQUAL, length, last)
        last, tile = b.where(is_next, b.subtract(last, length), last), b.where(is_next, b.add(tile, ONE), tile)
        turning = b.add(b.emit(ew.REMAINDER, last, const(ring.length)), const(own))
        place = b.where(b.emit(ew.LESS, last, const(own)), last, turning)
        return b.add(b.multiply(tile, const(own + ring.length)), place)

    def statement(self, s: Statement) -> None:
        if s not in self.slots:
            self.copy(s)
            return
        (axis, slot), operands = self.slots[s], list(self.all(s.operands))
        operands[len(operands) - s.operands[0].rank + axis] = slot
        self.bind(s.results, self.b.perform(s.op, *operands, **s.attributes))

    # Emission

    def fuse(self, group: list[Statement]) -> None:
        b, stages = self.b, [self.stages[s] for s in group]
        loops, rings = list(map(Loop.of, group)), self._rings(stages)
        most = functools.partial(functools.reduce, functools.partial(b.emit, ew.MAXIMUM))
        start, seam = min(x.lag for x in stages), max(x.seam for x in stages)
        counts = [b.trip_count(self(x.limit)) for x in loops]
        steps = most([b.add(n, const(x.lag - start)) for n, x in zip(counts, stages)])
        shortest = max([b.target.thresholds.seams_per_tile * seam, 1, *(seam + ring.length for ring in rings.values())])
        length = most([b.divide_up(steps, const(_TILES_PER_CORE * b.target.cores)), const(shortest)])
        tiles = b.divide_up(steps, length)
        for ref, ring in rings.items():
            extents = list(b.shape(self(ref)))
            extents[ring.axis] = b.multiply(b.add(tiles, ONE), const(seam + 2 * ring.length - 1))
            self.values[ref] = b.alloc(extents, ref.dtype, ref.ref.order)

        def each_stage(is_seam: Value, tile: Value, step: Value, *totals: Value) -> list[Value]:
            for ring in rings.values():
                self.slots |= {
                    s: (ring.axis, self._slot(ring, seam, k, tile, step, length)) for s, k in ring.leads.items()
                }
            now, rest, following = b.add(b.multiply(tile, length), step), iter(totals), list[Value]()
            for stage, old, count in zip(stages, loops, counts):
                b.position, i = stage.loop.position, b.add(now, const(start - stage.lag))
                is_due = b.emit(ew.EQUAL, b.emit(ew.LESS, step, const(stage.seam)), is_seam)
                runs, own = b.emit(ew.AND, is_due, b.emit(ew.WITHIN, i, count)), [next(rest) for _ in old.first]
                following += b.branch(runs, functools.partial(self.iteration, stage.loop, i, own), own.copy)
            b.position = group[0].position
            return following

        def each_tile(phase: Value, *totals: Value) -> Sequence[Value]:
            is_seam = b.emit(ew.EQUAL, phase, ONE)
            count = b.where(is_seam, const(seam), length)
            marks = Marks(("add",) * len(totals), parallel=True, fused=True)

            def each_step(tile: Value, *totals: Value) -> Sequence[Value]:
                return b.repeat(count, functools.partial(each_stage, is_seam, tile), *totals)

            return b.repeat(tiles, each_step, *totals, marks=marks)

        last = iter(b.repeat(const(1 + (seam > 0)), each_tile, *(self(x) for old in loops for x in old.first)))
        for s, count in zip(group, counts):
            self.bind(s.results, [count, *(next(last) for _ in s.results[1:])])
