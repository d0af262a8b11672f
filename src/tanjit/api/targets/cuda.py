"""PTX kernels on an NVIDIA GPU."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tanjit.api.compiled import Call
from tanjit.api.listings import call_on
from tanjit.api.targets import Version, gpu
from tanjit.backends.cpu.engine import LOCK
from tanjit.backends.gpu import products, residents
from tanjit.backends.gpu.cuda import assembler, device, library
from tanjit.backends.gpu.cuda.writer import PTXWriter
from tanjit.backends.gpu.driver import GPU
from tanjit.backends.gpu.host import Executable
from tanjit.backends.llvm.labels import Labels
from tanjit.core.target import Target
from tanjit.errors import CompileError, Position


def target() -> Target:
    return dataclasses.replace(gpu.target(), has_fma=True, gpu_arrays=True)


def _translated(call: Call, *, labelled: bool = False) -> gpu.Translation:
    """Cards differ only in the memory that a tape may take. With none, it is for a typical one."""
    try:
        occupancy = device.chosen().occupancy
    except CompileError:
        occupancy = GPU
    return gpu.translated(call.specialize(), PTXWriter, occupancy, products.LARGEST_TILE, labelled=labelled)


def _ordinal(inputs: Sequence[Any]) -> int:
    """Of the GPU that has the arrays, or else the first."""
    first, *others = sorted({x.ordinal for x in residents.among(inputs)}) or [0]
    if others:
        raise ValueError(f"the arrays are on GPUs {first} and {others[0]}: move them to one")
    return first


def version(call: Call) -> Version:
    library.loaded().require_own_process()  # before the time that compiling takes
    specialized = call.specialize()
    occupancy = device.chosen(_ordinal(specialized.examples)).occupancy
    made = gpu.translated(specialized, PTXWriter, occupancy, products.LARGEST_TILE)
    module = assembler.assemble(made.kernels.text, cache=call.options.cache).encode()

    @functools.cache
    def executable_on(ordinal: int) -> Executable:
        return made.executable(module, device.chosen(ordinal))

    executable_on(_ordinal(specialized.examples))
    return gpu.version(made, lambda inputs: executable_on(_ordinal(inputs)))


def wait_for(ordinal: int, stream: int) -> None:
    """For the work that another library has enqueued there."""
    device.chosen(ordinal).wait_for(stream)


def artifacts(call: Call, passes: re.Pattern[str] | None) -> Iterator[tuple[str, str | bytes]]:
    text = _translated(call, labelled=True).kernels.text
    yield "initial.ll", text
    labels = Labels(text)
    module = assembler.optimized(labels.located)
    yield "final.ll", labels.in_module(str(module))
    yield "kernels.ptx", labels.in_ptx(assembler.assembly(module))


def hardware() -> dict[str, Any]:
    return gpu.hardware(lambda: device.chosen().description())


def placements(call: Call) -> list[tuple[Position, str]]:
    return gpu.placements(_translated(call))


def code_ptx(f: Callable[..., Any], /, *args: Any) -> str:
    """The PTX module with the kernels of `f` for these arguments' types. It needs no GPU."""
    with LOCK:
        call = call_on("cuda", f, args)
        return assembler.assemble(_translated(call).kernels.text, cache=call.options.cache)
