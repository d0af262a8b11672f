"""Divide a fused program between the host and the device.

    loop t < %steps:                    on the host, loop t < %steps:
      %c = exp(read %k[t])                launch one work-item:  %c = exp(read %k[t])
      loop i < %n, parallel:      =>      launch %n work-items:  write %u[i], read %u[i] * %c
        write %u[i], read %u[i] * %c

The host keeps the books: it counts iterations, gives out buffers and follows the control flow around kernels. It never
touches an element or a float. Views, index arithmetic and cheap float arithmetic have no place of their own: each
side works them out where it needs them.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from tanjit.analysis.dependence import Dependences
from tanjit.analysis.effects import nested, writes
from tanjit.analysis.graphs import grouped
from tanjit.backends.gpu.grids import Grid, grid_of
from tanjit.backends.gpu.steps import (
    Conditional,
    Launch,
    OnHost,
    Plan,
    Product,
    Step,
    StepList,
    gives,
    needs,
    stays_on_host,
)
from tanjit.backends.gpu.writer import ON_CPU
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Const, Effect, Program, Region, Statement, Value
from tanjit.core.operands import Loop
from tanjit.core.types import Layout, List, Ref, Scalar, c_order, is_inexact
from tanjit.errors import CompileError

_FEW_ITERATIONS = 64
"""So few that launching the nests of each iteration costs little, however small they are."""


@dataclass(frozen=True)
class Occupancy:
    """How much work a device needs."""

    iterations: int
    """The iterations that one work-item makes in the time of a launch."""
    items: int
    """The work-items that keep it busy."""

    def is_filled(self, grid: Grid, size: Callable[[Value], int]) -> bool:
        return math.prod(size(Loop.of(level).limit) for level in grid.levels) >= self.items

    def takes_whole(self, either: Conditional, size: Callable[[Value], int], longest: int) -> bool:
        grid, loop = either.whole.grid, either.parts.statement
        if grid and self.is_filled(grid, size):
            return True
        small = all(math.prod(size(n) if n else longest for n in nest) < self.iterations for nest in either.nests)
        return small and (bool(grid) or either.repeated or size(Loop.of(loop).limit) >= _FEW_ITERATIONS)


def plan(program: Program, occupancy: Occupancy) -> Plan:
    planner = _Planner(program, occupancy)
    for s in program.walk():
        planner.admit(s)
    blocks = {f: planner.block(f.body, _Scope(set(), repeated=f is not program.main)) for f in program.functions()}
    needed = {x for block in blocks.values() for x in (*block.yields, *(x for s in block.steps for x in needs(s)))}
    for block in blocks.values():
        for step in block.walk():
            if isinstance(step, Launch):
                step.outputs = [x for x in step.outputs if step.grid or x in needed or isinstance(x.type, List)]
        _find_deaths(block)
    return blocks


def _find_deaths(block: StepList) -> None:
    last: dict[Value, Step] = {}
    for step in block.steps:
        last |= {x: step for x in needs(step) if x in last} | dict.fromkeys(gives(step), step)
        host = step.parts if isinstance(step, Conditional) else step
        for inner in host.blocks if isinstance(host, OnHost) else ():
            _find_deaths(inner)
    block.leaving = [x for x in last if x in block.yields]
    block.dying = grouped((step, x) for x, step in last.items() if x not in block.yields)


class _Scope:
    """A block that is being planned."""

    def __init__(self, known: set[Value], repeated: bool) -> None:
        self.known, self.repeated = set(known), repeated
        """The floating values that the host has worked out here or further out, and whether a host's loop is around."""
        self.steps: list[Step] = []
        self.pending: list[Statement] = []
        """Scalar code that the next one-item kernel will run."""


class _Planner:
    def __init__(self, program: Program, occupancy: Occupancy) -> None:
        self.program, self.occupancy, self.dependences = program, occupancy, Dependences(program)
        self.grid = functools.cache(self._grid)
        self.floating: dict[Value, int] = {}
        """The values that are worked out where they are needed, each with the cost of its float arithmetic."""
        self.from_device: set[Value] = set()
        """The values that the host could know only by waiting for the device."""

    def admit(self, s: Statement) -> None:
        if s.op in ops.EXTERNS:
            cause = f"`{s['routine'].name}` runs in Python, LAPACK or NumPy's native code, which the device can't call"
            raise CompileError(cause, ON_CPU, s.position)
        if s.op is ops.CALL and not any(map(self._is_parallel, nested(s))):
            cause = "the device can't recurse, and this function has no work on arrays that the host could launch"
            raise CompileError(cause, "Write it as a loop, or use backend='cpu'.", s.position)

    # What can run where

    def _grid(self, s: Statement) -> Grid | None:
        return grid_of(s, self.dependences) if s.op is ops.LOOP and _fits_a_kernel(s) else None

    def _is_parallel(self, s: Statement) -> bool:
        return s.op is ops.GEMM or self.grid(s) is not None

    def _nests(self, region: Region) -> Iterator[list[Value | None]]:
        """The counts of the loops in each piece of parallel work."""
        for s in region.statements:
            if self._is_parallel(s):
                yield from _counts(s)
            else:
                for inner in s.regions:
                    yield from self._nests(inner)

    def _floats(self, s: Statement) -> bool:
        if s.op.effect is not Effect.PURE or _needs_the_host(s):
            return False
        cost, is_float = 0, False
        if isinstance(s.op, ew.Elementwise) and any(is_inexact(x.type) for x in (*s.operands, s.result)):
            cost, is_float = max(s.op.cost, 1) + sum(self.floating.get(x, 0) for x in s.operands), True
        if cost >= 2 * ew.EXPENSIVE:
            return False
        self.floating[s.result] = cost
        if is_float or not self.from_device.isdisjoint(s.operands):
            self.from_device.add(s.result)
        return True

    # Blocks

    def block(self, region: Region, scope: _Scope) -> StepList:
        for s in region.statements:
            if not self._floats(s):
                self._place(s, scope)
        if region is self.program.main.body:
            self.from_device.update(x for x in region.yields if x in self.floating and x not in scope.known)
        self._need(region.yields, scope)
        self._flush(scope)
        return StepList(scope.steps, region.yields)

    def _place(self, s: Statement, scope: _Scope) -> None:
        if s.op is ops.GEMM:
            self._need(s.operands, scope)
            self._flush(scope)
            scope.steps.append(Product(s))
        elif s.op is ops.LOOP and _fits_a_kernel(s) and any(map(self._is_parallel, nested(s))):
            self._spread(s, scope)
        elif s.op is ops.PACK:  # the host makes room, and a kernel fills it
            scope.steps.append(OnHost(s))
            scope.pending.append(s)
        elif self._is_scalar_code(s):
            scope.pending.append(s)
            self.from_device.update(s.results)
        else:
            scope.steps.append(self._on_host(s, scope))

    def _is_scalar_code(self, s: Statement) -> bool:
        if s.op is ops.CHECK:
            return any(x in self.from_device or is_inexact(x.type) for x in s.operands)
        return _fits_a_kernel(s) and not any(map(self._is_parallel, nested(s)))

    def _on_host(self, s: Statement, scope: _Scope) -> OnHost:
        self._need(s.operands, scope)
        if s.op.effect is Effect.CONTROL or any(x.op is ops.CHECK for step in scope.pending for x in nested(step)):
            self._flush(scope)
        repeated = scope.repeated or s.op is ops.LOOP
        return OnHost(s, tuple(self.block(region, _Scope(scope.known, repeated)) for region in s.regions))

    def _spread(self, loop: Statement, scope: _Scope) -> None:
        """A loop that is parallel, or has parallel work inside, or both."""
        grid, body = self.grid(loop), loop.body
        self._need([Loop.of(level).limit for level in (loop, *(grid.levels if grid else ()))], scope)
        self._flush(scope)
        whole = self._launch([loop], Loop.of(loop).results if grid else loop.results, grid)
        inner = self._nests(grid.levels[-1].body if grid else body)
        nests = [[None if n is None or body.encloses(n.region) else n for n in nest] for nest in inner]
        arrays = [x for x in whole.inputs if isinstance(x.type, Ref)]
        either = Conditional(whole, OnHost(loop), nests, arrays, scope.repeated)
        # Where the call being compiled shows which form is needed, the other is left out if that can cost only little.
        if not nests or (grid and self.occupancy.is_filled(grid, lambda n: n.form.example or 0)):
            scope.steps.append(whole)
        elif not grid and not self.occupancy.takes_whole(either, _expected, _expected_longest(arrays)):
            scope.steps.append(self._on_host(loop, scope))
            return
        else:
            self._need([n for nest in nests for n in nest if n], scope)
            either.parts = self._on_host(loop, scope)
            scope.steps.append(either)
        self.from_device.update(whole.outputs)

    # Values

    def _need(self, values: Iterable[Value], scope: _Scope) -> None:
        """Let the host have these: as numbers and views, or as cells on the device."""
        values = list(values)
        for x in values:
            if x in self.floating and x not in scope.known and x.statement:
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

    def _launch(self, core: list[Statement], outputs: Sequence[Value], grid: Grid | None) -> Launch:
        """`core`, with the floating statements that it needs."""
        statements: dict[Statement, None] = {}
        inputs: dict[Value, None] = {}

        def include(s: Statement) -> None:
            for x in (*s.operands, *(x for region in s.regions for x in region.free_values())):
                if x.statement in statements or isinstance(x, Const):
                    continue
                if x in self.floating and x.statement:
                    include(x.statement)
                else:
                    inputs[x] = None
            statements[s] = None

        for s in core:
            inputs |= dict.fromkeys(s.results if s.op is ops.PACK else ())
            include(s)
        parameters = self.program.main.body.parameters
        in_cells = [
            x
            for x in inputs
            if not isinstance(x.type, Ref)
            and (x in self.from_device or x.is_memory or (is_inexact(x.type) and x not in parameters))
        ]
        aliases = self.dependences.aliases
        targets = {ref for s in core for ref in writes(s)}
        written = [x for x in inputs if isinstance(x.type, Ref) and any(aliases.may_alias(x, y) for y in targets)]
        return Launch(list(statements), list(inputs), frozenset(in_cells), grid, list(outputs), written)


def _expected(count: Value) -> int:
    return _FEW_ITERATIONS if count.form.example is None else count.form.example


def _expected_longest(arrays: list[Value]) -> int:
    return max((n.example or 0 for x in arrays for n in x.extents), default=0)


def _needs_the_host(s: Statement) -> bool:
    strided = s.op is ops.RESHAPE and s.result.ref.layout != Layout.packed(c_order(s.result.rank))
    return strided or s.op in (ops.RESHAPABLE, ops.CALL)


def _fits_a_kernel(s: Statement) -> bool:
    """Whether a kernel can run it and keep to itself every buffer that it makes."""
    given = [*s.operands, *(x for region in s.regions for x in region.free_values())]
    if any(stays_on_host(x.type) for x in (*s.results, *(x for x in given if isinstance(x.type, List)))):
        return False
    return not any(map(_needs_the_host, nested(s)))


def _counts(s: Statement) -> Iterator[list[Value | None]]:
    """The limits on each way down through a statement's loops."""
    if s.op is ops.GEMM:
        yield [None] * 3
    below = [counts for region in s.regions for inner in region.statements for counts in _counts(inner)]
    for counts in (below or [[]]) if s.op is ops.LOOP else ():
        yield [Loop.of(s).limit, *counts]
    yield from below if s.op is ops.IF else ()
