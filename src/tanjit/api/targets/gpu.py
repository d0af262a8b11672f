"""What the back ends that launch kernels share: all but their dialect and their driver."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tanjit.api.compiled import deep_recursion, optimized
from tanjit.api.targets import Version, cpu
from tanjit.backends.binding import Binder, Binding
from tanjit.backends.gpu import kernels, report
from tanjit.backends.gpu.costs import Costs, Occupancy
from tanjit.backends.gpu.driver import Driver
from tanjit.backends.gpu.host import Executable
from tanjit.backends.gpu.launching import Failed
from tanjit.backends.gpu.plan import plan
from tanjit.backends.gpu.routines import lower_routines
from tanjit.backends.gpu.spreading import spread
from tanjit.backends.gpu.steps import OnCpu, Plan, all_steps
from tanjit.backends.gpu.writer import KernelWriter
from tanjit.core import ops
from tanjit.core.boundary import notices
from tanjit.core.boundary.interface import Interface
from tanjit.core.nodes import Program
from tanjit.core.target import Target
from tanjit.errors import CompileError, Position
from tanjit.opt.arrays.fuse import fuse
from tanjit.opt.scalar.dead_code import remove_dead_code
from tanjit.specialize.entry import Specialized
from tanjit.transforms.checkpoints.tapes import index_tapes


def target() -> Target:
    """What no kernel can do goes to the CPU back end, so it has all that one has."""
    return Target(
        fast_loops=False,
        checkpoints=True,
        calls_python=True,
        reruns=True,
        whole_lapack=True,
        sorted_kinds="iuf",
        has_work_items=True,
    )


@dataclass(frozen=True)
class Translation:
    interface: Interface
    program: Program
    plan: Plan
    costs: Costs
    kernels: kernels.Kernels

    def executable(self, module: bytes, device: Driver) -> Executable:
        for step in all_steps(self.plan):
            if isinstance(step, OnCpu) and step.entry is None:
                step.entry = cpu.part(step.statements, step.inputs, step.outputs, self.costs.dependences.aliases)
        return Executable(self.program, self.plan, self.kernels, module, device)


def translated(
    specialized: Specialized, dialect: type[KernelWriter], occupancy: Occupancy, tile: int, *, labelled: bool = False
) -> Translation:
    _drop_recoveries(specialized.program)
    _set_budget(specialized.program, occupancy.memory)
    program = optimized(specialized)
    with deep_recursion():
        if (indexed := index_tapes(program)) is not program:
            program = remove_dead_code(fuse(indexed))  # it copies small arrays whole
        costs = spread(lower_routines(program, occupancy), occupancy)
        program, steps = costs.program, plan(costs)
        written = kernels.write(program, steps, dialect, tile, labelled=labelled)
    return Translation(specialized.interface, program, steps, costs, written)


def _set_budget(program: Program, memory: int) -> None:
    """The arena is copied when it grows, and holds more than tapes. The host has no count of the bytes in use."""
    if program.budget_follows_state:
        program.tape_budget, program.budget_follows_state = memory // 4, False
    program.put_off = {}


def _drop_recoveries(program: Program) -> None:
    """A call that raises changes none of the caller's objects, and a check hands back only numbers."""
    for s in program.walk():
        if s.op is ops.CHECK:
            s.operands = tuple(itertools.takewhile(lambda x: not x.is_memory, s.operands))
            s.attributes = {"fault": dataclasses.replace(s["fault"], recover=None)}


def version(made: Translation, executable_for: Callable[[Sequence[Any]], Executable]) -> Version:
    """A call's inputs may decide on which device it runs."""
    for position, message in report.long_loops(made.plan, made.costs):
        notices.warn(message, UserWarning, position)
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
    return report.placements(made.plan)


def hardware(describe: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The device's description, or why there is no device."""
    try:
        return describe()
    except CompileError as error:
        return {"device": None, "unavailable": f"{error.cause}. {error.remedy}"}
