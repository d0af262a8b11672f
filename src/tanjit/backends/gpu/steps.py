"""What the host does, as data. The values are Core's own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from tanjit.backends.gpu.grids import Grid
from tanjit.core import ops
from tanjit.core.nodes import Function, Statement, Value
from tanjit.core.operands import Loop
from tanjit.core.types import List, Ref, Type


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


@dataclass(eq=False)
class Conditional:
    """A loop with nests inside, which is one launch unless they are large enough to be launched themselves."""

    whole: Launch
    parts: OnHost
    nests: list[list[Value | None]]
    """The counts of each nest's loops. For None, which varies, the longest axis of the `arrays` stands in."""
    arrays: list[Value]
    repeated: bool
    """Whether the host runs it in a loop."""


Step = Launch | Product | OnHost | Conditional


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
            yield from _within(step)


def _within(step: Step) -> Iterator[Step]:
    yield step
    if isinstance(step, Conditional):
        yield step.whole
        yield from _within(step.parts)
    elif isinstance(step, OnHost):
        for block in step.blocks:
            yield from block.walk()


Plan = dict[Function, StepList]


def stays_on_host(type: Type) -> bool:
    """Whether only the host can hand such a value on, since it is the host that owns buffers."""
    return isinstance(type, Ref) or (isinstance(type, List) and any(isinstance(x, Ref | List) for x in type.fields))


def needs(step: Step) -> list[Value]:
    """The values that a step reads, at any depth."""
    match step:
        case Launch(_, inputs, _, grid):
            return [*inputs, *(Loop.of(level).limit for level in ((grid.loop, *grid.levels) if grid else ()))]
        case Conditional(whole, parts, nests, arrays):
            return [*needs(whole), *needs(parts), *arrays, *(n for nest in nests for n in nest if n)]
        case OnHost(s, blocks):
            inner = [x for block in blocks for part in block.steps for x in needs(part)]
            return [*(() if s.op is ops.PACK else s.operands), *inner, *(x for block in blocks for x in block.yields)]
    return list(step.statement.operands)


def gives(step: Step) -> list[Value]:
    match step:
        case Launch(_, _, _, grid, outputs):
            return [*outputs, *([Loop.of(grid.loop).iterations] if grid else ())]
        case Conditional():
            return gives(step.parts)
    return list(step.statement.results)
