"""PTX kernels on an NVIDIA GPU."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterator
from typing import Any

from tanjit.api.compiled import Call
from tanjit.api.listings import call_on
from tanjit.api.targets import Version, gpu
from tanjit.backends.cpu.engine import LOCK
from tanjit.backends.gpu import products
from tanjit.backends.gpu.costs import Occupancy
from tanjit.backends.gpu.cuda import assembler, device
from tanjit.backends.gpu.cuda.writer import PTXWriter
from tanjit.backends.gpu.driver import GPU
from tanjit.backends.llvm.labels import Labels
from tanjit.core.target import Target
from tanjit.errors import CompileError, Position


def target() -> Target:
    return dataclasses.replace(gpu.target(), has_fma=True)


def _translated(call: Call, occupancy: Occupancy = GPU, *, labelled: bool = False) -> gpu.Translation:
    """Cards differ only in the memory that a tape may take."""
    return gpu.translated(call.specialize(), PTXWriter, occupancy, products.LARGEST_TILE, labelled=labelled)


def version(call: Call) -> Version:
    made = _translated(call, (on := device.chosen()).occupancy)
    executable = made.executable(assembler.assemble(made.kernels.text, cache=call.options.cache).encode(), on)
    return gpu.version(made, lambda inputs: executable)


def artifacts(call: Call, passes: re.Pattern[str] | None) -> Iterator[tuple[str, str | bytes]]:
    text = _translated(call, labelled=True).kernels.text
    yield "initial.ll", text
    labels = Labels(text)
    module = assembler.optimized(labels.located)
    yield "final.ll", labels.in_module(str(module))
    yield "kernels.ptx", labels.in_ptx(assembler.assembly(module))


def hardware() -> dict[str, Any]:
    try:
        return device.chosen().description()
    except CompileError as error:
        return {"device": None, "unavailable": f"{error.cause}. {error.remedy}"}


def placements(call: Call) -> list[tuple[Position, str]]:
    return gpu.placements(_translated(call))


def code_ptx(f: Callable[..., Any], /, *args: Any) -> str:
    """The PTX module with the kernels of `f` for these arguments' types. It needs no GPU."""
    with LOCK:
        call = call_on("cuda", f, args)
        return assembler.assemble(_translated(call).kernels.text, cache=call.options.cache)
