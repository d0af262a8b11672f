"""What the back ends that launch kernels share: all but their dialect and their driver."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tanjit.analysis.effects import nested
from tanjit.api.compiled import deep_recursion, optimized
from tanjit.api.targets import Version
from tanjit.backends.binding import Binder, Binding
from tanjit.backends.gpu import kernels
from tanjit.backends.gpu.driver import Driver
from tanjit.backends.gpu.host import Executable
from tanjit.backends.gpu.launching import Failed
from tanjit.backends.gpu.plan import Occupancy, plan
from tanjit.backends.gpu.steps import Conditional, Launch, Plan, Product
from tanjit.backends.gpu.writer import KernelWriter
from tanjit.core import ops
from tanjit.core.boundary.interface import Interface
from tanjit.core.nodes import Effect, Program, Statement
from tanjit.core.target import Target
from tanjit.errors import Position, label
from tanjit.opt.scalar.dead_code import remove_dead_code
from tanjit.specialize.entry import Specialized
from tanjit.transforms.checkpoints.tapes import index_tapes


def target() -> Target:
    return Target(fast_loops=False)


@dataclass(frozen=True)
class Translation:
    interface: Interface
    program: Program
    plan: Plan
    kernels: kernels.Kernels

    def executable(self, module: bytes, device: Driver) -> Executable:
        return Executable(self.program, self.plan, self.kernels, module, device)


def translated(
    specialized: Specialized, dialect: type[KernelWriter], occupancy: Occupancy, tile: int, *, labelled: bool = False
) -> Translation:
    _drop_recoveries(specialized.program)
    program = optimized(specialized)
    with deep_recursion():
        program = remove_dead_code(index_tapes(program))
        steps = plan(program, occupancy)
        written = kernels.write(program, steps, dialect, tile, labelled=labelled)
    return Translation(specialized.interface, program, steps, written)


def _drop_recoveries(program: Program) -> None:
    """A call that raises changes none of the caller's objects, and a check hands back only numbers."""
    for s in program.walk():
        if s.op is ops.CHECK:
            s.operands = tuple(itertools.takewhile(lambda x: not x.is_memory, s.operands))
            s.attributes = {"fault": dataclasses.replace(s["fault"], recover=None)}


def version(made: Translation, executable_for: Callable[[Sequence[Any]], Executable]) -> Version:
    """A call's inputs may decide on which device it runs."""
    room = deep_recursion if len(made.plan) > 1 else contextlib.nullcontext

    def run(binding: Binding) -> Any:
        try:
            with room():
                results = executable_for(binding.inputs)(binding.inputs)
        except Failed as failure:
            site, details = failure.site, failure.details
        else:
            return binding.result(results)
        binding.fail(site.fault, site.position, details)

    return Version(made.interface, Binder(made.interface, made.program).link(run))


def placements(made: Translation) -> list[tuple[Position, str]]:
    found: list[tuple[Position, str]] = []
    steps = [step for block in made.plan.values() for step in block.walk()]
    if_small = {step.whole for step in steps if isinstance(step, Conditional)}
    for step in steps:
        if isinstance(step, Product):
            found.append((step.statement.position, "a matrix product, tiled in local memory"))
        elif isinstance(step, Launch):
            found += _described(step, ", if the work inside it is small" * (step in if_small))
    return list({(label(position), how): (position, how) for position, how in found if position}.values())


def _described(step: Launch, condition: str) -> Iterator[tuple[Position, str]]:
    if grid := step.grid:
        kind = "a reduction by work-group trees" if grid.reductions else f"a {len(grid.levels)}-dimensional kernel"
        yield _position(grid.loop), kind + " with atomic updates" * bool(grid.atomic) + condition
        return
    for s in step.statements:
        if s.op.effect is not Effect.PURE or s.result in step.outputs:
            kind = "a sequential loop" if s.op is ops.LOOP else "scalar code"
            yield _position(s), f"{kind} in a one-item kernel{condition}"


def _position(s: Statement) -> Position:
    """A loop of `vmap`'s has no line of its own."""
    return next((inner.position for inner in nested(s) if inner.position), ())
