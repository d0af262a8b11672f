"""Cut a parallel loop around each long loop inside it, so that the iterations of both are work-items.

    loop i < %m:                                for each i and lane c:  write %p[c, i], the terms c, c + lanes, …
      %d = loop j < %n: add …           =>      for each i:  write %t[i], the sum of %p[:, i]
      loop j < %n: write %a[i, j], %d           for each i and j:  write %a[i, j], %t[i]

That pays if the outer loop is too short to fill the device, or if the inner one goes along rows. A number that a later
part needs is computed again or kept in an array. The sums have a fixed order.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tanjit.analysis.effects import nested
from tanjit.analysis.reductions import Reduction
from tanjit.backends.gpu import grids
from tanjit.backends.gpu.costs import Costs
from tanjit.backends.gpu.grids import Grid
from tanjit.backends.gpu.spreading import copies
from tanjit.backends.gpu.spreading.copies import Copy, Emit
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.marks import Marks
from tanjit.core.nodes import ONE, ZERO, Statement, Value, const
from tanjit.core.operands import Loop
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import List

_LONG, _LANE = 1 / 2, 1 / 16
"""How long a loop must be, and the least that a lane has of it, in launches."""
_LANES_IN_A_ROW = 32


@dataclass
class _Part:
    """What one launch does: a long loop, or the `statements` between two."""

    loop: Statement | None = None
    statements: list[Statement] = field(default_factory=list)
    """A long reduction among them only combines its lanes."""
    totals: Sequence[Value] = ()
    """What the nest's totals are after them."""


def long_loops(grid: Grid, costs: Costs) -> dict[Statement, Grid]:
    """The inner loops that are worth sharing among work-items."""
    deepest, is_filled = grid.levels[-1], 2 * costs.items(grid) >= costs.occupancy.items
    return {
        s: inner
        for s in deepest.body.statements
        if (inner := costs.grid(s)) and inner.levels[0] is s
        # Lanes take turns, so the first failure would not be Python's.
        if not (inner.reductions and _has_checks([s])) and not costs.dependences.use_counts[s.results[0]]
        if (not is_filled or _goes_along_rows(s, grid)) and costs.is_long(s, costs.iterations(_LONG))
    }


def _goes_along_rows(s: Statement, grid: Grid) -> bool:
    return grids.unit_strides(s) > max(map(grids.unit_strides, grid.levels))


def _has_checks(statements: Sequence[Statement]) -> bool:
    return any(x.op is ops.CHECK for s in statements for x in nested(s))


def _sum(new: Rewriter, count: grids.Count) -> Value:
    return functools.reduce(new.b.add, (new.b.multiply(new(x), const(k)) for x, k in count.items()))


def over_inner_loops(s: Statement, costs: Costs) -> Emit | None:
    if not (grid := costs.grid(s)) or not (long := long_loops(grid, costs)):
        return None
    nest = grids.perfect_nest(s, grid.reductions, costs.dependences)
    if list(grid.levels) != nest[: len(grid.levels)]:
        return None
    if any(isinstance(x.type, List) for inner in s.body.walk() for x in inner.results):
        return None
    found = _Distribution(grid, long, costs)
    return found.emit if found.is_possible() else None


class _Distribution:
    def __init__(self, grid: Grid, long: dict[Statement, Grid], costs: Costs) -> None:
        self.grid, self.long, self.costs, self.deepest = grid, long, costs, Loop.of(grid.levels[-1])
        self.running = [Reduction(x, ew.TABLE[by]).totals for x, by in zip(self.deepest.carried, grid.reductions)]
        self.parts = [_Part()]
        for s in self.deepest.body.statements:
            if s in long:
                self.parts += [_Part(s), _Part(statements=[s] if long[s].reductions else [])]
            elif any(x in totals for x in s.results for totals in self.running) or not self._is_repeatable(s):
                self.parts[-1].statements.append(s)
        self.parts = [part for part in self.parts if part.loop or part.statements]
        self.kept = {x for part in self.parts for s in part.statements for x in s.results}
        self.preambles = [
            outer.body.statements[: outer.body.statements.index(inner)]
            for outer, inner in zip(grid.levels, grid.levels[1:])
        ]

    def _is_repeatable(self, s: Statement) -> bool:
        return grids.is_repeatable(s, self.grid.loop, self.costs.dependences)

    def _needs(self, part: _Part) -> list[Value]:
        if part.loop:
            return [part.loop.operands[0], *part.loop.body.free_values()]
        made = {x for s in part.statements for x in s.results}
        return [x for s in part.statements for x in self._operands(s) if x not in made]

    def _operands(self, s: Statement) -> Sequence[Value]:
        return s.operands[1:] if s in self.long else copies.needed_by([s])

    def _sources(self, values: Sequence[Value]) -> set[Value]:
        """The results of other parts, and the totals, from which these can be computed."""
        found, pending, seen = set(), list(values), set()
        while pending:
            if (x := pending.pop()) not in seen and x.region is self.deepest.body:
                seen.add(x)
                if x in self.kept or not x.statement:
                    found.add(x)
                else:
                    pending.extend(x.statement.operands)
        return found

    def is_possible(self) -> bool:
        checked = [*self.preambles, *([part.loop] if part.loop else part.statements for part in self.parts)]
        if sum(map(_has_checks, checked)) > 1 or not all(self.running):
            return False
        alive = set(self.deepest.next)
        for part in reversed(self.parts):
            options = [[x for x in alive if x in totals] for totals in self.running]
            if any(len(found) != 1 for found in options):
                return False
            part.totals = [found[0] for found in options]
            alive = (alive | self._sources(self._needs(part))) - {x for s in part.statements for x in s.results}
            if any(x.is_memory for x in alive):
                return False
        return True

    # Emission

    def emit(self, new: Rewriter) -> Sequence[Value]:
        b, grid = new.b, self.grid
        extents = [b.emit(ew.MAXIMUM, _sum(new, grid.counts[level]), ZERO) for level in grid.levels]
        numbers = (x for part in self.parts for s in part.statements for x in s.results if not x.is_memory)
        self.arrays = {x: b.alloc(extents, x.dtype) for x in numbers}
        self.lanes = {s: self._lanes(new, s, extents) for s, inner in self.long.items() if inner.reductions}
        self.partials = {x: b.alloc([n, *extents], x.dtype) for s, n in self.lanes.items() for x in s.results[1:]}
        totals: Sequence[Value] = new.all(Loop.of(grid.loop).first)
        before: Sequence[Value] = self.deepest.parameters
        for part in self.parts:
            if part.loop:
                self._nest(new, part.loop, functools.partial(self._long_loop, part, part.loop))
            else:
                totals = self._nest(new, grid.loop, functools.partial(self._between, part, before), *totals)
                before = part.totals
        return [copies.iterations(new, grid.loop), *totals]

    def _lanes(self, new: Rewriter, s: Statement, extents: Sequence[Value]) -> Value:
        b, least = new.b, const(_LANES_IN_A_ROW if _goes_along_rows(s, self.grid) else 1)
        rows = b.emit(ew.MAXIMUM, functools.reduce(b.multiply, extents), ONE)
        wanted = b.emit(ew.MAXIMUM, b.emit(ew.FLOOR_DIVIDE, const(self.costs.occupancy.items), rows), least)
        bound = grids.bound(Loop.of(s).limit, self.grid.loop.body)
        terms = const(max(self.costs.iterations(_LANE), 2))
        most = copies.ceil_divide(b, _sum(new, bound), terms) if bound else const(_LANES_IN_A_ROW)
        return b.emit(ew.MAXIMUM, b.emit(ew.MINIMUM, wanted, most), ONE)

    def _nest(
        self, new: Rewriter, like: Statement, innermost: Callable[..., Sequence[Value]], *first: Value
    ) -> Sequence[Value]:
        b, copy, levels = new.b, Copy(new), self.grid.levels
        marks = Marks(self.grid.reductions if first else (), sums=bool(self.grid.atomic))

        def level(at: tuple[Value, ...], *totals: Value) -> Sequence[Value]:
            def step(i: Value, *totals: Value) -> Sequence[Value]:
                copy.values[levels[len(at)].body.counter] = i
                if len(at) == len(self.preambles):
                    return innermost(copy, (*at, i), *totals)
                copy.emit(self.preambles[len(at)])
                return level((*at, i), *totals)

            b.position = like.position
            return b.repeat(copy(Loop.of(levels[len(at)]).limit), step, *totals, marks=marks)

        return level((), *first)

    def _recompute(self, copy: Copy, values: Sequence[Value], at: Sequence[Value]) -> None:
        copy.recompute(values, lambda x: copy.b.read(self.arrays[x], *at) if x in self.arrays else None)

    def _long_loop(self, part: _Part, s: Statement, copy: Copy, at: Sequence[Value]) -> Sequence[Value]:
        b, inner = copy.b, self.long[s]
        self._recompute(copy, self._needs(part), at)
        b.position = s.position
        count, marks = copy(Loop.of(s).limit), Marks((), sums=bool(inner.atomic))
        if not inner.reductions:
            return b.repeat(count, lambda j: copy.iteration(s, j, ()), marks=marks)

        def lane(c: Value) -> None:
            lanes, first = self.lanes[s], map(copies.identity, inner.reductions, (x.dtype for x in s.results[1:]))

            def step(k: Value, *totals: Value) -> Sequence[Value]:
                return copy.iteration(s, b.add(c, b.multiply(k, lanes)), totals)

            terms = copies.ceil_divide(b, b.subtract(count, c), lanes)
            for x, total in zip(s.results[1:], b.repeat(terms, step, *first)):
                b.write(self.partials[x], total, c, *at)

        return b.repeat(self.lanes[s], lane, marks=marks)

    def _between(
        self, part: _Part, before: Sequence[Value], copy: Copy, at: Sequence[Value], *totals: Value
    ) -> Sequence[Value]:
        b = copy.b
        copy.bind(before, totals)
        for s in part.statements:
            self._recompute(copy, self._operands(s), at)
            if s in self.long:
                b.position, marks = s.position, Marks(self.long[s].reductions)
                add = functools.partial(self._add_lane, b, s, at)
                copy.bind(s.results[1:], b.repeat(self.lanes[s], add, *copy.all(s.operands[1:]), marks=marks))
            else:
                copy.emit([s])
        for x in (x for s in part.statements for x in s.results if x in self.arrays and x in copy.values):
            b.write(self.arrays[x], copy(x), *at)
        return copy.all(part.totals)

    def _add_lane(self, b: Builder, s: Statement, at: Sequence[Value], c: Value, *totals: Value) -> list[Value]:
        terms = (b.read(self.partials[x], c, *at) for x in s.results[1:])
        return [b.emit(ew.TABLE[by], total, x) for by, total, x in zip(self.long[s].reductions, totals, terms)]
