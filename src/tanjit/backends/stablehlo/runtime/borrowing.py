"""CuPy's and PyTorch's arrays as XLA's operands and results, through DLPack.

XLA takes its buffers to be immutable and may give one back as a result. So the owner gets copies, and has finished
making them before XLA can use that memory again.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from tanjit.core.boundary.dlpack import GpuArray
from tanjit.errors import CompileError

_ALIGNMENT = 64


def operand(x: GpuArray, is_in_c_order: bool) -> Any:
    as_it_is = is_in_c_order and x.address % _ALIGNMENT == 0
    with jax.enable_x64(True), x.owner.on_device_of(x.array):
        return jax.dlpack.from_dlpack(x.array if as_it_is else x.owner.copy(x.array, x.array, x.dtype))


def require_apart(arrays: Mapping[int, GpuArray], written: Mapping[int, Any]) -> None:
    for (i, x), (j, y) in itertools.combinations(arrays.items(), 2):
        (p, q), (r, s) = x.bounds(), y.bounds()
        if (i in written or j in written) and max(p, r) < min(q, s):
            cause = "on XLA, an array on a GPU that is written to can't share memory with another argument"
            raise CompileError(cause, "Pass a copy, or use backend='cuda'.")


def write_back(x: GpuArray, contents: Any) -> None:
    with x.owner.on_device_of(x.array):
        x.array[...] = x.owner.library.from_dlpack(contents)
    x.owner.wait(x.array)


def results(like: GpuArray, outputs: Sequence[Any]) -> list[Any]:
    with like.owner.on_device_of(like.array):
        copies = [like.owner.copy(like.array, like.owner.library.from_dlpack(y), y.dtype) for y in outputs]
    like.owner.wait(like.array)
    return copies
