"""Divide a fused program between the host and the device.

    loop t < %steps:                    on the host, loop t < %steps:
      %c = exp(read %k[t])                launch one work-item:  %c = exp(read %k[t])
      loop i < %n, parallel:      =>      launch %n work-items:  write %u[i], read %u[i] * %c
        write %u[i], read %u[i] * %c

The host counts iterations, gives out buffers and follows the control flow around kernels. It never touches an element.
Views, index arithmetic and cheap float arithmetic are rematerialised: each side computes them where it needs them. What
`placement` gives to the CPU back end becomes a step of its own.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence

from tanjit.analysis.effects import nested, writes
from tanjit.analysis.graphs import grouped
from tanjit.backends.gpu.costs import Costs, Strategy
from tanjit.backends.gpu.grids import Grid
from tanjit.backends.gpu.placement import Placement, needs_the_host
from tanjit.backends.gpu.steps import Launch, OnCpu, OnHost, Plan, Product, Step, StepList, all_steps, gives, needs
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Const, Effect, Region, Statement, Value
from tanjit.core.operands import ListAccess, Loop
from tanjit.core.types import List, Ref, Scalar, is_inexact

_EXACT = (ew.CAST, ew.ADD, ew.SUBTRACT, ew.MULTIPLY, ew.LESS, ew.LESS_EQUAL)
"""NumPy gives the bits that a device would."""


def plan(costs: Costs) -> Plan:
    program, planner = costs.program, _Planner(Placement(costs))
    blocks: Plan = {}
    for f in (called := [program.main]):
        blocks[f] = planner.block(f.body, _Scope(set()))
        calls = (step.statement for step in blocks[f].walk() if isinstance(step, OnHost))
        called += {s["callee"] for s in calls if s.op is ops.CALL} - set(called)
    needed = {x for block in blocks.values() for x in (*block.yields, *(x for s in block.steps for x in needs(s)))}
    for step in all_steps(blocks):
        if isinstance(step, OnCpu):
            step.outputs = [x for x in step.outputs if x in needed]
        elif isinstance(step, Launch):
            step.outputs = [x for x in step.outputs if step.grid or x in needed or isinstance(x.type, List)]
    for block in blocks.values():
        _find_deaths(block)
    return blocks


def _find_deaths(block: StepList) -> None:
    last: dict[Value, Step] = {}
    for step in block.steps:
        last |= {x: step for x in needs(step) if x in last} | dict.fromkeys(gives(step), step)
        for inner in step.blocks if isinstance(step, OnHost) else ():
            _find_deaths(inner)
    block.leaving = [x for x in last if x in block.yields]
    block.dying = grouped((step, x) for x, step in last.items() if x not in block.yields)


class _Scope:
    """A block that is being planned."""

    def __init__(self, known: set[Value]) -> None:
        self.known = set(known)
        """The rematerialised values that the host has computed here or further out."""
        self.steps: list[Step] = []
        self.pending: list[Statement] = []
        """Scalar code that the next one-item kernel will run."""
        self.for_cpu: list[Statement] = []


class _Planner:
    def __init__(self, placement: Placement) -> None:
        self.placement, self.costs, self.aliases = placement, placement.costs, placement.aliases
        self.main = placement.main
        self.rematerialized: dict[Value, int] = {}
        """The values that are computed where they are needed, each with the cost of its float arithmetic."""
        self.from_device: set[Value] = set()
        """The values that the host could know only by waiting for the device."""
        self.listed_cells: set[tuple[object, int]] = set()
        """The fields of the host's lists that hold such values."""

    def _rematerializes(self, s: Statement) -> bool:
        """Whether it needs no step of its own. If so, its result is noted."""
        if s.op.effect is not Effect.PURE or needs_the_host(s) or s in self.placement.on_cpu:
            return False
        cost, needs_device = 0, not self.from_device.isdisjoint(s.operands)
        if isinstance(s.op, ew.Elementwise) and any(is_inexact(x.type) for x in (*s.operands, s.result)):
            cost = max(s.op.cost, 1) + sum(self.rematerialized.get(x, 0) for x in s.operands)
            floats = [x for x in s.operands if is_inexact(x.type) and not isinstance(x, Const)]
            needs_device |= (
                s.op not in _EXACT
                or s.result.dtype.char not in "d?"
                or any(x not in self.rematerialized for x in floats)
            )
        if cost >= 2 * ew.EXPENSIVE:
            return False
        self.rematerialized[s.result] = cost
        if needs_device:
            self.from_device.add(s.result)
        return True

    # Blocks

    def block(self, region: Region, scope: _Scope) -> StepList:
        for s in region.statements:
            if self._rematerializes(s):
                continue
            if s in self.placement.in_library:
                self._hand_to_cpu(scope)
                scope.for_cpu.append(s)
                self._hand_to_cpu(scope)
            elif s in self.placement.on_cpu or (scope.for_cpu and s.op.effect is Effect.PURE):
                scope.for_cpu.append(s)
            else:
                self._hand_to_cpu(scope)
                self._place(s, scope)
        self._hand_to_cpu(scope)
        self._need(region.yields, scope)
        self._flush(scope)
        return StepList(scope.steps, region.yields)

    def _place(self, s: Statement, scope: _Scope) -> None:
        fits = self.placement.fits_a_kernel(s)
        strategy = (self.placement.strategy(s) if s.regions else Strategy.ONE_ITEM) if fits else Strategy.HOST_LOOP
        if s.op is ops.GEMM:
            self._need(s.operands, scope)
            self._flush(scope)
            scope.steps.append(Product(s))
        elif strategy is Strategy.GRID:
            self._spread(s, scope)
        elif s.op is ops.PACK:  # the host makes room, and a kernel fills it
            scope.steps.append(OnHost(s))
            scope.pending.append(s)
        elif strategy is Strategy.ONE_ITEM and (s.op is not ops.CHECK or any(map(self._is_in_cell, s.operands))):
            scope.pending.append(s)
            self.from_device.update(s.results)
        else:
            scope.steps.append(self._on_host(s, scope))

    def _on_host(self, s: Statement, scope: _Scope) -> OnHost:
        self._need(s.operands, scope)
        if s.op.effect is Effect.CONTROL or any(x.op is ops.CHECK for step in scope.pending for x in nested(step)):
            self._flush(scope)
        if s.op in ops.LIST_ACCESSES:
            access = ListAccess.of(s)
            fields = {(self.aliases[access.items], k): x for k, x in enumerate(access.record)}
            self.listed_cells.update(field for field, x in fields.items() if x in self.from_device)
            self.from_device.update(
                x for field, x in fields.items() if field in self.listed_cells and not access.stores
            )
        is_kept = s.op is ops.ALLOC and self.aliases[s.result] in self.placement.host_classes
        return OnHost(s, tuple(self.block(region, _Scope(scope.known)) for region in s.regions), is_kept)

    def _spread(self, loop: Statement, scope: _Scope) -> None:
        grid = self.costs.grid(loop)
        assert grid
        self._need(grid.sizes, scope)
        self._flush(scope)
        launch = self._launch([loop], Loop.of(loop).results, grid)
        scope.steps.append(launch)
        self.from_device.update(launch.outputs)

    def _hand_to_cpu(self, scope: _Scope) -> None:
        """With the rematerialised statements that depend on it."""
        core, scope.for_cpu = scope.for_cpu, []
        if not core:
            return
        made = {x for s in core for x in s.results}

        @functools.cache
        def is_own(x: Value) -> bool:
            s = x.statement if x in self.rematerialized else None
            return x in made or bool(s and (s.op is ops.UNDEFINED or any(map(is_own, s.operands))))

        statements, inputs = self._gathered(core, is_own)
        self._need(inputs, scope)
        self._flush(scope)
        reasons = {s: reason for s in core if (reason := self.placement.on_cpu.get(s))}
        outputs = [x for s in core for x in s.results]
        scope.steps.append(step := OnCpu(statements, inputs, outputs, self._written(core, inputs), reasons))
        step.tries_library = len(statements) == 1 and statements[0] in self.placement.in_library

    # Values

    def _need(self, values: Iterable[Value], scope: _Scope) -> None:
        """Let the host have these: as numbers and views, or as cells on the device."""
        values = list(values)
        for x in values:
            if x in self.rematerialized and x not in scope.known and x.statement:
                if x in self.from_device and isinstance(x.type, Scalar):
                    scope.pending.append(x.statement)
                else:
                    self._need(x.statement.operands, scope)
                    scope.steps.append(OnHost(x.statement))
                scope.known.add(x)
        if any(x.statement in scope.pending and not x.made_by(ops.PACK) for x in values):
            self._flush(scope)

    def _flush(self, scope: _Scope) -> None:
        if scope.pending:
            results = [x for s in scope.pending if s.op is not ops.PACK for x in s.results]
            scope.steps.append(self._launch(scope.pending, results, None))
            scope.pending = []

    def _is_in_cell(self, x: Value) -> bool:
        if isinstance(x.type, Ref) or isinstance(x, Const):
            return False
        return x in self.from_device or x.is_memory or is_inexact(x.type)

    def _launch(self, core: list[Statement], outputs: Sequence[Value], grid: Grid | None) -> Launch:
        statements, inputs = self._gathered(core, self.rematerialized.__contains__)
        in_cells = frozenset(filter(self._is_in_cell, inputs))
        return Launch(statements, inputs, in_cells, grid, list(outputs), self._written(core, inputs))

    def _gathered(
        self, core: list[Statement], recomputes: Callable[[Value], bool]
    ) -> tuple[list[Statement], list[Value]]:
        """`core` with the rematerialised statements that it needs, and their inputs."""
        statements: dict[Statement, None] = {}
        inputs: dict[Value, None] = {}

        def include(s: Statement) -> None:
            for x in (*s.operands, *(x for region in s.regions for x in region.free_values())):
                if x.statement in statements or isinstance(x, Const):
                    continue
                if x.statement and recomputes(x):
                    include(x.statement)
                else:
                    inputs[x] = None
            statements[s] = None

        for s in core:
            inputs |= dict.fromkeys(s.results if s.op is ops.PACK and s not in self.placement.on_cpu else ())
            include(s)
        return list(statements), list(inputs)

    def _written(self, core: list[Statement], inputs: list[Value]) -> list[Value]:
        targets = {ref for s in core for ref in writes(s)}
        return [x for x in inputs if isinstance(x.type, Ref) and any(self.aliases.may_alias(x, y) for y in targets)]
