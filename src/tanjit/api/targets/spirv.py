"""SPIR-V kernels on an OpenCL device."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from typing import Any

from tanjit.api.compiled import Call
from tanjit.api.listings import call_on
from tanjit.api.targets import Version, gpu
from tanjit.backends.cpu.engine import LOCK
from tanjit.backends.gpu import products
from tanjit.backends.gpu.driver import GPU
from tanjit.backends.gpu.opencl import assembler, device
from tanjit.backends.gpu.opencl.device import Device
from tanjit.backends.gpu.opencl.writer import OpenCLWriter
from tanjit.backends.llvm.labels import Labels
from tanjit.core.target import Target
from tanjit.errors import CompileError, Position


def target() -> Target:
    return gpu.target()


def _device_if_any() -> Device | None:
    try:
        return device.chosen()
    except CompileError:
        return None


def _translated(call: Call, on: Device | None, *, labelled: bool = False) -> gpu.Translation:
    """With no device, for a typical GPU."""
    occupancy, tile = (on.occupancy, on.tile) if on else (GPU, products.LARGEST_TILE)
    return gpu.translated(call.specialize(), OpenCLWriter, occupancy, tile, labelled=labelled)


def version(call: Call) -> Version:
    made = _translated(call, on := device.chosen())
    on.require(made.kernels.extensions)
    executable = made.executable(assembler.assemble(made.kernels.text), on)
    return gpu.version(made, lambda inputs: executable)


def artifacts(call: Call, passes: re.Pattern[str] | None) -> Iterator[tuple[str, str | bytes]]:
    text = _translated(call, _device_if_any(), labelled=True).kernels.text
    yield "initial.ll", text
    labels = Labels(text)
    yield "final.ll", labels.in_module(assembler.tidied(labels.located))
    module = assembler.assemble(text)
    yield "kernels.spv", module
    if disassembler := shutil.which("spirv-dis"):
        yield "kernels.spvasm", subprocess.run([disassembler, "-"], input=module, capture_output=True).stdout.decode()


def hardware() -> dict[str, Any]:
    return gpu.hardware(lambda: device.chosen().description())


def placements(call: Call) -> list[tuple[Position, str]]:
    return gpu.placements(_translated(call, _device_if_any()))


def code_spirv(f: Callable[..., Any], /, *args: Any) -> bytes:
    """The SPIR-V module with the kernels of `f` for these arguments' types. It needs no driver."""
    with LOCK:
        return assembler.assemble(_translated(call_on("spirv", f, args), _device_if_any()).kernels.text)
