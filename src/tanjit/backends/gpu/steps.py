"""What the host does, as data. The values are Core's own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tanjit.analysis.effects import nested
from tanjit.backends.gpu.grids import Grid
from tanjit.core import ops
from tanjit.core.nodes import Function, Statement, Value
from tanjit.core.operands import Loop


@dataclass(eq=False)
class Launch:
    """Run statements on the device: as one work-item, or with the last of them spread over a `grid`."""

    statements: list[Statement]
    inputs: list[Value]
    in_cells: frozenset[Value]
    """The inputs that it loads from the device's memory. The others are its parameters."""
    grid: Grid | None = None
    outputs: list[Value] = field(default_factory=list)
    """The numbers and lists that it leaves in cells."""
    written: list[Value] = field(default_factory=list)
    """The inputs that are arrays which it may write to."""


@dataclass(eq=False)
class Product:
    """A `gemm`, which has a kernel of its own."""

    statement: Statement


@dataclass(eq=False)
class OnHost:
    """Bookkeeping: a statement on indices, views, buffers or lists of them, or control flow around kernels."""

    statement: Statement
    blocks: tuple[StepList, ...] = ()
    is_counter: bool = False
    """It makes a counter that no kernel sees."""


@dataclass(eq=False)
class OnCpu:
    """Statements that the CPU back end runs, on copies of their inputs."""

    statements: list[Statement]
    inputs: list[Value]
    outputs: list[Value]
    written: list[Value]
    reasons: dict[Statement, str]
    tries_library: bool = False
    """It is one extern, and the CPU runs it only if the library of the device's vendor declines."""
    entry: Callable[..., tuple[Any, ...]] | None = None
    """Its machine code, once that has been compiled."""

    @functools.cached_property
    def has_effects(self) -> bool:
        return any(x.op is ops.EFFECT for s in self.statements for x in nested(s))

    @functools.cached_property
    def shows_arguments(self) -> bool:
        """Whether Python makes a call in it that may reach the caller's own arrays."""
        return any(x.op is ops.EFFECT and x["routine"].reason for s in self.statements for x in nested(s))


Step = Launch | Product | OnHost | OnCpu


@dataclass(eq=False)
class StepList:
    steps: list[Step]
    yields: tuple[Value, ...]
    dying: dict[Step, list[Value]] = field(default_factory=dict)
    """The values that are not needed after each step, so that their buffers can be used again."""
    leaving: list[Value] = field(default_factory=list)
    """Those that it makes and yields."""

    def walk(self) -> Iterator[Step]:
        for step in self.steps:
            yield step
            for block in step.blocks if isinstance(step, OnHost) else ():
                yield from block.walk()


Plan = dict[Function, StepList]


def all_steps(plan: Plan) -> Iterator[Step]:
    return (step for block in plan.values() for step in block.walk())


def needs(step: Step) -> list[Value]:
    """The values that a step reads, at any depth."""
    match step:
        case Launch(_, inputs, _, grid):
            return [*inputs, *(grid.sizes if grid else ())]
        case OnCpu(_, inputs):
            return inputs
        case OnHost(s, blocks):
            inner = [x for block in blocks for part in block.steps for x in needs(part)]
            return [*(() if s.op is ops.PACK else s.operands), *inner, *(x for block in blocks for x in block.yields)]
    return list(step.statement.operands)


def gives(step: Step) -> list[Value]:
    match step:
        case Launch(_, _, _, grid, outputs):
            return [*outputs, *([Loop.of(grid.loop).iterations] if grid else ())]
        case OnCpu(_, _, outputs):
            return outputs
    return list(step.statement.results)
