"""SPIR-V kernels on an OpenCL device."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tanjit.analysis.effects import nested
from tanjit.api.compiled import Call, deep_recursion, optimized
from tanjit.api.listings import call_on
from tanjit.api.targets import Version
from tanjit.backends.binding import Binder, Binding
from tanjit.backends.cpu.engine import LOCK
from tanjit.backends.gpu import kernels, products
from tanjit.backends.gpu.host import Executable
from tanjit.backends.gpu.launching import Failed
from tanjit.backends.gpu.opencl import assembler, device
from tanjit.backends.gpu.opencl.device import Device
from tanjit.backends.gpu.opencl.writer import OpenCLWriter
from tanjit.backends.gpu.plan import plan
from tanjit.backends.gpu.steps import Conditional, Launch, Plan, Product
from tanjit.backends.llvm.labels import Labels
from tanjit.core import ops
from tanjit.core.nodes import Effect, Program, Statement
from tanjit.core.target import Target
from tanjit.errors import CompileError, Position, label
from tanjit.opt.scalar.dead_code import remove_dead_code
from tanjit.specialize.entry import Specialized
from tanjit.transforms.checkpoints.tapes import index_tapes


def target() -> Target:
    return Target(fast_loops=False)


@dataclass(frozen=True)
class _Translation:
    program: Program
    plan: Plan
    kernels: kernels.Kernels


def _translated(specialized: Specialized, on: Device | None, *, labelled: bool = False) -> _Translation:
    """With no device, for a typical GPU."""
    _drop_recoveries(specialized.program)
    program = optimized(specialized)
    occupancy, tile = (on.occupancy, on.tile) if on else (device.GPU, products.LARGEST_TILE)
    with deep_recursion():
        program = remove_dead_code(index_tapes(program))
        steps = plan(program, occupancy)
        return _Translation(program, steps, kernels.write(program, steps, OpenCLWriter, tile, labelled=labelled))


def _drop_recoveries(program: Program) -> None:
    """A call that raises changes none of the caller's objects, and a check hands back only numbers."""
    for s in program.walk():
        if s.op is ops.CHECK:
            s.operands = tuple(itertools.takewhile(lambda x: not x.is_memory, s.operands))
            s.attributes = {"fault": dataclasses.replace(s["fault"], recover=None)}


def _device_if_any() -> Device | None:
    try:
        return device.chosen()
    except CompileError:
        return None


def version(call: Call) -> Version:
    on, specialized = device.chosen(), call.specialize()
    made = _translated(specialized, on)
    on.require(made.kernels.extensions)
    executable = Executable(made.program, made.plan, made.kernels, assembler.assemble(made.kernels.text), on)
    room = deep_recursion if len(made.plan) > 1 else contextlib.nullcontext

    def run(binding: Binding) -> Any:
        try:
            with room():
                results = executable(binding.inputs)
        except Failed as failure:
            site, details = failure.site, failure.details
        else:
            return binding.result(results)
        binding.fail(site.fault, site.position, details)

    return Version(specialized.interface, Binder(specialized.interface, made.program).link(run))


def artifacts(call: Call, passes: re.Pattern[str] | None) -> Iterator[tuple[str, str | bytes]]:
    text = _translated(call.specialize(), _device_if_any(), labelled=True).kernels.text
    yield "initial.ll", text
    labels = Labels(text)
    yield "final.ll", labels.in_module(assembler.tidied(labels.located))
    module = assembler.assemble(text)
    yield "kernels.spv", module
    if disassembler := shutil.which("spirv-dis"):
        yield "kernels.spvasm", subprocess.run([disassembler, "-"], input=module, capture_output=True).stdout.decode()


def hardware() -> dict[str, Any]:
    try:
        return device.chosen().description()
    except CompileError as error:
        return {"device": None, "unavailable": f"{error.cause}. {error.remedy}"}


def placements(call: Call) -> list[tuple[Position, str]]:
    found: list[tuple[Position, str]] = []
    steps = [step for block in _translated(call.specialize(), _device_if_any()).plan.values() for step in block.walk()]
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


def code_spirv(f: Callable[..., Any], /, *args: Any) -> bytes:
    """The SPIR-V module with the kernels of `f` for these arguments' types. It needs no driver."""
    with LOCK:
        specialized = call_on("spirv", f, args).specialize()
        return assembler.assemble(_translated(specialized, _device_if_any()).kernels.text)
