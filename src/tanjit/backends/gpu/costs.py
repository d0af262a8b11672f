"""Guess how long each way to run a loop takes, from the sizes of the call that is being compiled.

Time is counted in the additions that one work-item makes. A choice that is good only while something is small comes
with a guard, so a much larger call gets a plan of its own.
"""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from tanjit.analysis import sizes
from tanjit.analysis.dependence import Dependences
from tanjit.analysis.effects import nested
from tanjit.backends.gpu.grids import Grid, grid_of
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Program, Region, Statement
from tanjit.core.operands import Loop
from tanjit.core.routines import Routine
from tanjit.core.symbolic.affine import Affine, Atom

ITERATION = 8
"""The work in an iteration of a plain loop."""
_GROWTH, _ANY_SMALL = 4, 32
"""A size that a choice takes to be small may grow so many times, or to this."""
_OPEN_ENDED = 32
"""The iterations of a loop that leaves when it is done."""


@dataclass(frozen=True)
class Occupancy:
    """How much work a device needs, and how much it can hold."""

    iterations: int = 256
    """The iterations that one work-item makes in the time of a launch."""
    items: int = 2**17
    """The work-items that keep it busy."""
    memory: int = 2**34
    """The bytes that a call may hold."""
    has_routine: Callable[[Routine], bool] | None = None
    """Whether its vendor's libraries can run one. Without this it has none."""

    def is_for_library(self, s: Statement, least: int = 2**14) -> bool:
        """Whether it is an extern that the vendor's libraries have, on an array of at least `least` elements."""
        if s.op is not ops.EXTERN or not (self.has_routine and self.has_routine(s["routine"])):
            return False
        return any(math.prod(map(sizes.typical, x.extents)) >= least for x in s.operands if x.is_memory)


class Strategy(enum.Enum):
    GRID = enum.auto()
    ONE_ITEM = enum.auto()
    HOST_LOOP = enum.auto()


class Costs:
    def __init__(self, program: Program, occupancy: Occupancy) -> None:
        self.program, self.occupancy, self.dependences = program, occupancy, Dependences(program)
        self.launch = ITERATION * occupancy.iterations
        self._axes = [n for x in program.main.body.parameters for n in x.extents]
        self._longest = max(map(sizes.typical, self._axes), default=0)
        self.grid, self.work = functools.cache(self._grid), functools.cache(self._work)
        self._times = functools.cache(self._strategy_times)

    # Sizes

    def size(self, form: Affine, *, at_least: bool = False) -> int:
        """What the data decides is taken to lie between one and the longest axis of an argument."""

        def guess(unknown: int, atom: Atom) -> int:
            counting = _counting(atom)
            return self.count(counting, at_least=at_least) // 2 if counting else unknown

        ends = [sizes.typical(form, functools.partial(guess, n)) for n in (1, max(self._longest, _OPEN_ENDED))]
        return min(ends) if at_least else max(ends)

    def count(self, loop: Statement, *, at_least: bool = False) -> int:
        limit = self.size(Loop.of(loop).limit.form, at_least=at_least)
        return limit if Loop.of(loop).is_counted else min(limit, 1 if at_least else _OPEN_ENDED)

    def items(self, grid: Grid) -> int:
        return math.prod(map(self.count, grid.levels))

    def keep_small(self, statements: Iterable[Statement]) -> bool:
        """Guard the sizes that their parallel work depends on. False if this version may assume no more."""
        parallel = (s for outer in statements for s in nested(outer) if self.is_parallel(s))
        return self._guard((form for s in parallel for form in _extents(s)), _GROWTH, _ANY_SMALL)

    def iterations(self, launches: float) -> int:
        """Those of a plain loop that one work-item makes in the time of so many launches."""
        return max(int(launches * self.occupancy.iterations), 1)

    def is_long(self, loop: Statement, least: int) -> bool:
        """Whether it has `least` iterations or more, or else can't be guarded to stay about as short."""
        count = self.count(loop)
        if count >= least or Loop.of(loop).limit.form.high < least:
            return count >= least
        forms = [Loop.of(loop).limit.form]
        degree = max(sum(1 for _ in _inputs(forms[0])), 1)
        growth = max(_GROWTH, int((_GROWTH * least / max(count, 1)) ** (1 / degree)))
        return not self._guard(forms, growth, _ANY_SMALL)

    def _guard(self, forms: Iterable[Affine], growth: int, least: int) -> bool:
        atoms = {atom for form in forms for atom in _inputs(form)}
        atoms |= {atom for form in self._axes for atom in form.terms} if None in atoms else set()
        known = sorted(((x.id, x, x.example) for x in atoms if x and x.example is not None), key=lambda x: x[0])
        room = [Affine(max(growth * example, least)) - Affine.of(atom) for _, atom, example in known]
        return self.program.facts.prove(room, speculate=True)

    # Work

    def _grid(self, s: Statement) -> Grid | None:
        return grid_of(s, self.dependences, self._is_enough) if s.op is ops.LOOP else None

    def _is_enough(self, levels: Iterable[Statement], left: Iterable[Statement]) -> bool:
        items, each = (math.prod(map(self.count, loops)) for loops in (levels, left))
        return items >= self.occupancy.items or each <= self.iterations(1 / 4)

    def is_parallel(self, s: Statement) -> bool:
        return s.op is ops.GEMM or self.grid(s) is not None

    def has_parallel_work(self, s: Statement) -> bool:
        return any(map(self.is_parallel, nested(s)))

    def _work(self, s: Statement, *, at_least: bool = False) -> int:
        """Its time on one work-item."""
        if s.op is ops.GEMM:
            return ITERATION * math.prod(self.size(form, at_least=at_least) for form in _extents(s))
        inside = max((sum(self.work(x, at_least=at_least) for x in arm.statements) for arm in s.regions), default=0)
        if s.op is ops.LOOP:
            return self.count(s, at_least=at_least) * max(inside, ITERATION)
        return sizes.own_cost(s) + inside

    # Strategies

    def strategy(self, s: Statement) -> Strategy:
        """The fastest, for a loop or a branch that could be in one kernel."""
        times = self._times(s)
        return min(times, key=times.__getitem__)

    def _strategy_times(self, s: Statement) -> dict[Strategy, float]:
        grid, work = self.grid(s), self.work(s)
        items = min(max(self.items(grid), 1), self.occupancy.items) if grid else 1
        times = {Strategy.GRID if grid else Strategy.ONE_ITEM: self.launch + work / items}
        deepest = grid.levels[-1].regions if grid else s.regions
        if any(self.has_parallel_work(inner) for region in deepest for inner in region.statements):
            repeats = self.count(s) if s.op is ops.LOOP else 1
            times[Strategy.HOST_LOOP] = repeats * max(map(self._time_in, s.regions))
        return times

    def _time_in(self, region: Region) -> float:
        """If the host launches what is in it."""
        return sum(map(self._time, region.statements))

    def _time(self, s: Statement) -> float:
        if s.op is ops.GEMM:
            return self.launch + self.work(s) / self.occupancy.items
        return min(self._times(s).values()) if s.regions else self.work(s)


def _extents(s: Statement) -> list[Affine]:
    if s.op is ops.GEMM:
        return [*s.operands[0].extents, s.operands[1].extents[1]]
    return [Loop.of(s).limit.form]


def _counting(atom: Atom) -> Statement | None:
    """The loop that has counted it up, as one does the true elements of a mask."""
    loop = None if isinstance(atom.source, int) or atom.axis is not None else atom.source.made_by(ops.LOOP)
    return loop if loop and loop.marks.reductions and set(loop.marks.reductions) == {"add"} else None


def _inputs(form: Affine) -> Iterator[Atom | None]:
    """The sizes and ints of the call that `sizes.typical` goes by, and None for what it can only guess."""
    for atom in form.terms:
        x = atom.source
        if isinstance(x, int):
            yield atom
        elif atom.axis is None and x.region and x.region.repeats and x is x.region.counter and atom.constraints:
            yield from _inputs(atom.constraints[0] + Affine.of(atom))
        elif atom.axis is None and (s := x.made_by(ew.MULTIPLY, ew.FLOOR_DIVIDE, ew.MINIMUM, ew.MAXIMUM)):
            yield from (found for operand in s.operands for found in _inputs(operand.form))
        elif atom.cases:
            yield from (found for case in atom.cases for found in _inputs(case))
        elif atom.high > _ANY_SMALL:
            yield None
