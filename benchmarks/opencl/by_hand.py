"""The hosts of the kernels in `kernels.cl`. Like tanjit, each keeps its buffers and moves its arrays at each call."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from tanjit.backends.gpu.opencl import device

Array = NDArray[np.float64]
Function = Callable[..., Any]
_TILE = 16


@functools.cache
def _queue() -> cl.CommandQueue:
    return device.chosen().queue


@functools.cache
def _program(rows: int) -> cl.Program:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        source = Path(__file__).with_name("kernels.cl").read_text()
        return cl.Program(_queue().context, source).build([f"-DROWS={rows}"], cache_dir=False)


@functools.cache
def _buffer(number: int, size: int) -> cl.Buffer:
    return cl.Buffer(_queue().context, cl.mem_flags.READ_WRITE, size)


def _sent(*arrays: Array) -> list[cl.Buffer]:
    buffers = [_buffer(k, x.nbytes) for k, x in enumerate(arrays)]
    for buffer, x in zip(buffers, arrays):
        cl.enqueue_copy(_queue(), buffer, x)
    return buffers


def _fetched(buffer: cl.Buffer, into: Array) -> Array:
    cl.enqueue_copy(_queue(), into, buffer)
    return into


def stencil(group: tuple[int, int] | None) -> Function:
    kernel = cl.Kernel(_program(1), "relax")

    def run(a: Array, b: Array, steps: int) -> None:
        buffers, n = _sent(a, b), len(a)
        size = [-(-(n - 2) // side) * side for side in group or (1, 1)]
        for _ in range(steps):
            kernel(_queue(), size, group, *buffers, np.int64(n))
            kernel(_queue(), size, group, *buffers[::-1], np.int64(n))
        for buffer, x in zip(buffers, (a, b)):
            _fetched(buffer, x)

    return run


def reduction(name: str, group: int, each: int) -> Function:
    kernel, finish = cl.Kernel(_program(1), name), cl.Kernel(_program(1), "add_totals")

    def run(x: Array, y: Array, steps: int) -> float:
        (*buffers, result), groups = _sent(x, y, np.zeros(1)), -(-len(x) // (group * each))
        totals, tree = _buffer(3, 8 * groups), cl.LocalMemory(8 * group)
        for k in range(steps):
            scalars = np.float64(k), np.int64(len(x)), np.int64(each)
            kernel(_queue(), (groups * group,), (group,), *buffers, *scalars, totals, tree)
            finish(_queue(), (1,), (1,), totals, np.int64(groups), result)
        return float(_fetched(result, np.empty(1))[0])

    return run


def product(name: str, rows: int) -> Function:
    kernel = cl.Kernel(_program(rows), name)

    def run(a: Array, b: Array) -> Array:
        n, out = len(a), _buffer(2, a.nbytes)
        kernel(_queue(), (n, n // rows), (_TILE, _TILE), *_sent(a, b), out, np.int64(n))
        return _fetched(out, np.empty_like(a))

    return run


VARIANTS: dict[str, dict[str, Callable[[], Function]]] = {
    "stencil": {
        "the driver's groups": lambda: stencil(None),
        "groups of 256 by 1": lambda: stencil((256, 1)),
        "groups of 32 by 8": lambda: stencil((32, 8)),
    },
    "reduction": {
        "interleaved, 16 each": lambda: reduction("misfit_interleaved", 256, 16),
        "interleaved, 256 each": lambda: reduction("misfit_interleaved", 64, 256),
        "runs of double8": lambda: reduction("misfit_in_runs", 1, 32768),
    },
    "product": {
        "plain": lambda: product("multiply_plainly", 1),
        "tiled": lambda: product("multiply_in_tiles", 1),
        "tiled, 4 rows each": lambda: product("multiply_in_tiles", 4),
        "tiled, 8 rows each": lambda: product("multiply_in_tiles", 8),
    },
}
