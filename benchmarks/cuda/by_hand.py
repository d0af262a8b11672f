"""The values of the stencils in CUDA C. Their buffers are made once, and all the launches of a call are one graph."""

from __future__ import annotations

import ctypes
import functools
import shutil
import subprocess
from collections.abc import Callable, Sequence
from ctypes import c_double, c_int, c_int64, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness.contest import Rejected
from benchmarks.harness.records import Status
from tanjit.backends.gpu.cuda import device

OPTIONS = ["-arch=compute_75"]
_BLOCK = 64, 4, 1


@functools.cache
def _ptx() -> bytes:
    if not shutil.which("nvcc"):
        raise Rejected("nvcc is not on the PATH", Status.ABSENT)
    source = Path(__file__).with_name("stencils.cu")
    return subprocess.run(["nvcc", "--ptx", *OPTIONS, "-o", "-", source], capture_output=True, check=True).stdout


class _Run:
    def __init__(self, on: device.Device) -> None:
        self.on, self.buffers = on, list[device.Owned]()
        self.module = on.cuda.made(c_void_p, "cuModuleLoadData", _ptx())
        self.launches: list[tuple[int, tuple[int, ...], tuple[Any, ...]]] = []
        self.total = self.buffer(8)

    def buffer(self, size: int, contents: Any = None) -> c_uint64:
        self.buffers.append(buffer := self.on.allocate(size))
        if contents is not None:
            self.on.write(buffer, 0, np.ascontiguousarray(contents, np.float64))
        return c_uint64(buffer.handle)

    def launch(self, name: str, shape: Sequence[int], *args: Any, block: Sequence[int] = _BLOCK) -> None:
        function = self.on.cuda.made(c_void_p, "cuModuleGetFunction", self.module, name.encode())
        grid = (-(-n // side) for n, side in zip((*shape[::-1], 1, 1), block))
        self.launches.append((function, (*grid, *block), args))

    def sum_of_squares(self, x: c_uint64, centre: float, count: int) -> None:
        shape = [8 * 256 * self.on.units]
        self.launch("sum_of_squares", shape, x, c_double(centre), c_int64(count), self.total, block=(256, 1, 1))

    def enqueue(self) -> None:
        for function, sizes, args in self.launches:
            pointers = (c_void_p * len(args))(*map(ctypes.addressof, args))
            self.on.cuda.call("cuLaunchKernel", function, *sizes, 0, self.on.stream, pointers, None)


def _shallow_water(run: _Run, depth: Any, steps: int) -> None:
    old, new, sizes = run.buffer(3 * depth.nbytes), run.buffer(3 * depth.nbytes), [*map(c_int, depth.shape)]
    run.launch("still_water", depth.shape, run.buffer(depth.nbytes, depth), old, *sizes, run.total)
    for _ in range(steps):
        run.launch("water_step", depth.shape, old, new, *sizes)
        old, new = new, old
    run.sum_of_squares(old, 1.05, depth.size)


def _heat_in_a_block(run: _Run, conductivity: Any, steps: int) -> None:
    shape, size, n = conductivity.shape, conductivity.nbytes, c_int(len(conductivity))
    old, new, given = run.buffer(size), run.buffer(size), run.buffer(size, conductivity)
    run.launch("cold_block", shape, old, new, n, run.total)
    for _ in range(steps):
        run.launch("heat_step", shape, old, new, given, n)
        old, new = new, old
    run.sum_of_squares(old, 0, conductivity.size)


STENCILS: dict[str, Callable[..., None]] = {"shallow_water": _shallow_water, "heat_in_a_block": _heat_in_a_block}


def prepared(name: str, args: Sequence[Any]) -> Callable[[], Any]:
    on = device.chosen()
    with on.calling():
        STENCILS[name](run := _Run(on), *args)
        graph = on.captured(run.enqueue)

    def call() -> Any:
        with on.calling():
            on.cuda.call("cuGraphLaunch", graph.handle, on.stream)
            on.read(run.buffers[0], 0, total := np.empty(1))
        return total[0]

    return call
