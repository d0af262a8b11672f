"""Decide what the CPU back end runs, and which lists and counters the host keeps itself.

A kernel can't call LAPACK or Python, or recurse. Such a statement goes to the CPU, and so does a loop around it that
has no large kernel of its own. So does a long sequential loop, which one core runs faster than one work-item. A list
never moves, so the run of statements grows until it has every use of its lists.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tanjit.analysis.alias import AliasClass
from tanjit.analysis.effects import nested
from tanjit.analysis.graphs import grouped
from tanjit.backends.gpu import math
from tanjit.backends.gpu.costs import ITERATION, Costs, Strategy
from tanjit.core import ops
from tanjit.core.nodes import Effect, Path, Region, Statement, uses
from tanjit.core.operands import Loop
from tanjit.core.routines import Python
from tanjit.core.routines.conversations import Exchange
from tanjit.core.types import INT, Layout, List, Ref, Type, c_order, is_inexact

_LONG_LOOP = 2_000_000 * ITERATION
"""Work for which one work-item takes longer than it takes to compile it for the CPU."""
FEW_ITEMS = 8
"""A grid of no more is as good as sequential."""
_WORTH_A_TRANSFER = 16
"""A nest of so many launches' work stays on the device, even if its data must move for that."""


@dataclass(frozen=True)
class Run:
    """Neighbouring statements of one region."""

    region: Region
    start: int
    stop: int

    @property
    def statements(self) -> list[Statement]:
        return self.region.statements[self.start : self.stop]


def holds_memory(type: Type) -> bool:
    """Whether only the host can hand such a value on, since it is the host that owns buffers."""
    return isinstance(type, Ref) or (isinstance(type, List) and any(isinstance(x, Ref | List) for x in type.fields))


def needs_the_host(s: Statement) -> bool:
    strided = s.op is ops.RESHAPE and s.result.ref.layout != Layout.packed(c_order(s.result.rank))
    return strided or s.op in (ops.RESHAPABLE, ops.CALL)


class Placement:
    def __init__(self, costs: Costs) -> None:
        self.costs, self.aliases = costs, costs.dependences.aliases
        self.main = costs.program.main.body
        self.strategy = functools.cache(self._strategy)
        self.on_cpu: dict[Statement, str] = {}
        """Each with the reason."""
        self.in_library: set[Statement] = set()
        """Those of them that the library of the device's vendor is offered first."""
        self.host_classes: set[AliasClass] = set()
        """The lists and the counters that the host keeps."""
        self._visit(self.main)
        self.host_classes = self._host_classes()

    # Kernels

    def fits_a_kernel(self, s: Statement) -> bool:
        """Whether a kernel can run it and keep to itself every buffer that it makes."""
        given = [*s.operands, *(x for region in s.regions for x in region.free_values())]
        if any(holds_memory(x.type) for x in (*s.results, *(x for x in given if isinstance(x.type, List)))):
            return False
        if any(x.is_memory and self.aliases[x] in self.host_classes for x in (*given, *s.results)):
            return False
        return not any(needs_the_host(x) or x in self.on_cpu or self.obstacle(x) for x in nested(s))

    def _strategy(self, s: Statement) -> Strategy:
        """Of a loop or a branch, whichever lists and counters the host keeps."""
        strategy = self.costs.strategy(s) if self.fits_a_kernel(s) else Strategy.HOST_LOOP
        serializes = strategy is Strategy.ONE_ITEM and self.costs.has_parallel_work(s)
        return Strategy.HOST_LOOP if serializes and (s.op is ops.IF or not self.costs.keep_small([s])) else strategy

    # The CPU

    def obstacle(self, s: Statement) -> str | None:
        """Why no kernel can run it, what is nested in it aside."""
        if s.op in ops.EXTERNS:
            where = "Python" if isinstance(s["routine"], Python) else "LAPACK or NumPy's native code"
            return f"`{s['routine'].name}` runs in {where}"
        if math.lacks(s.op):
            return f"the device has no `{s.op.name}`"
        if s.op is ops.CALL and not any(self.costs.is_parallel(x) and not _is_short(x) for x in nested(s)):
            return "a kernel can't recurse"
        return None

    def _visit(self, region: Region) -> None:
        for s in region.statements:
            if s in self.on_cpu:
                continue
            if reason := next(filter(None, map(self.obstacle, nested(s))), None):
                is_split = s.op is ops.LOOP and not _is_solver_loop(s) and self._has_large_kernel([s])
                if s.op is not ops.IF and not is_split:
                    self._send(self._with_lists(s), reason)
            elif s.op is ops.LOOP and (reason := self._preference(s)):
                run = self._with_lists(s)
                if not self._has_large_kernel(run.statements):
                    self._send(run, reason)
            if s not in self.on_cpu and s.regions and not self._is_one_launch(s):
                for inner in s.regions:
                    self._visit(inner)

    def _is_one_launch(self, s: Statement) -> bool:
        return self.fits_a_kernel(s) and self.costs.strategy(s) is not Strategy.HOST_LOOP and s.op is not ops.IF

    def _preference(self, loop: Statement) -> str | None:
        """Why the CPU is the better place for a loop."""
        costs, fits = self.costs, self.fits_a_kernel(loop)
        items = costs.items(grid) if (grid := costs.grid(loop)) else 1
        is_long = costs.work(loop, at_least=True) >= _LONG_LOOP * items
        if costs.strategy(loop) is not Strategy.HOST_LOOP and items <= FEW_ITEMS and is_long:
            return "its iterations depend on each other"
        if not fits and not is_bookkeeping(loop) and (not costs.has_parallel_work(loop) or self._is_launch_bound(loop)):
            return "it keeps arrays or lists in a list, or passes them on"
        return None

    def _is_launch_bound(self, loop: Statement) -> bool:
        """Whether it would spend long on launching small kernels."""
        overhead = self.costs.count(loop, at_least=True) * self.costs.launch
        return overhead >= _LONG_LOOP and not self._has_large_kernel([loop])

    def _has_large_kernel(self, statements: Iterable[Statement]) -> bool:
        costs, statements = self.costs, list(statements)
        if any(costs.occupancy.is_for_library(s) for outer in statements for s in nested(outer)):
            return True
        parallel = (s for outer in statements for s in nested(outer) if costs.is_parallel(s))
        large = (s for s in parallel if costs.work(s) >= _WORTH_A_TRANSFER * costs.launch)
        large = (s for s in large if not (grid := costs.grid(s)) or costs.items(grid) > FEW_ITEMS)
        return any(not any(map(self.obstacle, nested(s))) for s in large)

    def _send(self, run: Run, reason: str) -> None:
        self.in_library.difference_update(run.statements)
        if len(run.statements) == 1 and self.costs.occupancy.is_for_library(run.statements[0]):
            self.in_library.update(run.statements)
        self.costs.keep_small(s for s in run.statements if not self._has_large_kernel([s]))
        for s in run.statements:
            if s.op.effect is not Effect.PURE or self.obstacle(s):
                self.on_cpu[s] = reason

    @functools.cached_property
    def _paths(self) -> dict[Statement, Path]:
        return {path[-1]: path for path in self.main.paths()}

    @functools.cached_property
    def _users(self) -> dict[AliasClass, list[Statement]]:
        return grouped((group, s) for s in self._paths for group in self._lists(s))

    def _lists(self, s: Statement) -> list[AliasClass]:
        named = (x for x in (*uses(s), *s.results) if isinstance(x.type, List) and not x.made_by(ops.UNDEFINED))
        return [group for group in self.aliases.within(named) if any(isinstance(x.type, List) for x in group.roots)]

    def _with_lists(self, s: Statement) -> Run:
        members, seen = {s}, set[AliasClass]()
        while True:
            run = self._around([self._paths[x] for x in members])
            inside = (x for outer in run.statements for x in (outer, *_walk(outer.regions)))
            if not (new := {group for x in inside for group in self._lists(x)} - seen):
                return run
            seen |= new
            members.update(x for group in new for x in self._users[group])

    def _around(self, paths: list[Path]) -> Run:
        """The shortest that holds them all."""
        region, depth = self.main, 0
        while len(heads := {path[depth] for path in paths}) == 1 and all(len(path) > depth + 1 for path in paths):
            following = {path[depth + 1] for path in paths}
            arm = next((x for x in paths[0][depth].regions if following <= set(x.statements)), None)
            if arm is None:
                break
            region, depth = arm, depth + 1
        places = list(map(region.statements.index, heads))
        return Run(region, min(places), max(places) + 1)

    # The host's lists and counters

    def _host_classes(self) -> set[AliasClass]:
        """Those that no kernel's loop needs. On the host they take no launch to update, and no wait to read."""
        made = (s for s in self.costs.program.walk() if s.op is ops.LIST or (s.op is ops.ALLOC and self._is_counter(s)))
        busy = [s for f in self.costs.program.functions() for s in self._off_host(f.body)]
        named = (x for outer in busy for s in nested(outer) for x in (*uses(s), *s.results))
        return {self.aliases[s.result] for s in made} - set(self.aliases.within(named))

    def _is_counter(self, s: Statement) -> bool:
        return not s.result.rank and s.result.dtype == INT and self.aliases[s.result].is_local

    def _off_host(self, region: Region) -> Iterator[Statement]:
        """The statements whose lists and counters can't be the host's."""
        for s in region.statements:
            if s in self.on_cpu or s.op.effect is Effect.PURE or s.op is ops.GEMM:
                yield s
            elif s.regions and (self.strategy(s) is Strategy.HOST_LOOP or is_bookkeeping(s)):
                for inner in s.regions:
                    yield from self._off_host(inner)
            elif s.regions:
                yield s


def is_bookkeeping(s: Statement) -> bool:
    """Whether it only counts and moves the items of lists. A loop that does so makes none longer."""

    def is_plain(x: Statement) -> bool:
        if x.op in ops.ACCESSES:
            return not x.operands[0].rank and not is_inexact(x.operands[0].type)
        if x.op is ops.LOOP:
            kinds = {inner.op for inner in x.body.walk()}
            return len(x.results) == 1 and ops.PUSH not in kinds and not kinds.isdisjoint(ops.LIST_ACCESSES)
        return x.op.effect is Effect.PURE or x.op in (ops.IF, ops.LENGTH, *ops.LIST_ACCESSES)

    return all(map(is_plain, nested(s)))


def _walk(regions: Iterable[Region]) -> Iterator[Statement]:
    return (s for region in regions for s in region.walk())


def _is_short(s: Statement) -> bool:
    """Whether its count is a constant, as those of the small arrays in scalar code are."""
    return s.op is ops.LOOP and Loop.of(s).limit.form.static is not None


def _is_solver_loop(loop: Statement) -> bool:
    """Whether a solver in Python calls its body."""
    return any(s.op is ops.EFFECT and isinstance(s["routine"], Exchange) for s in loop.body.statements)
