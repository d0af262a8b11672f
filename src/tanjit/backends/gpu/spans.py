"""An array on the device as the host sees it, and Core's operations that need only its geometry."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tanjit.backends.gpu.arena import Allocation
from tanjit.backends.gpu.layout import ZEROS
from tanjit.core import ops
from tanjit.core.boundary.dlpack import GpuArray, strided_bounds
from tanjit.core.nodes import Op
from tanjit.core.types import DType, List, Type, c_order, real_dtype


class Span(NamedTuple):
    """`start` and the strides are in bytes."""

    origin: Origin | None
    """None for a stand-in."""
    dtype: DType
    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def bounds(self) -> tuple[int, int]:
        return strided_bounds(self.start, self.shape, self.strides, self.dtype.itemsize)


@dataclass(eq=False, slots=True)
class Origin:
    """The array that spans are views of. It keeps their memory from being given out again."""

    allocation: Allocation
    whole: Span
    array: np.ndarray[Any, Any] | None = None
    """Its counterpart on the host: the caller's argument, or a result once it has been fetched."""
    resident: GpuArray | None = None
    """The caller's argument, if that is on the device."""
    copy: tuple[GpuArray, Span] | None = None
    """For results that stay there: a library's array with all its bytes, and where those lie."""
    written: bool = False
    is_stale: bool = False
    """`array` is what the CPU made it from, and kernels may have changed it since."""


def packed_strides(shape: Sequence[int], order: Sequence[int], itemsize: int) -> tuple[int, ...]:
    strides = [0] * len(shape)
    for axis in reversed(order):
        strides[axis], itemsize = itemsize, itemsize * shape[axis]
    return tuple(strides)


def overlapping_groups(spans: Sequence[Span]) -> list[tuple[int, int, list[int]]]:
    """The bounds and the indices of each group of spans whose bytes overlap, by address."""
    groups: list[tuple[int, int, list[int]]] = []
    for (low, high), k in sorted((span.bounds(), k) for k, span in enumerate(spans)):
        if groups and low < groups[-1][1]:
            first, end, members = groups.pop()
            groups.append((first, max(high, end), [*members, k]))
        else:
            groups.append((low, high, [k]))
    return groups


def _view(base: Span, *rest: int, axes: ops.Axes) -> Span:
    rank = len(axes)
    starts, steps, shape = rest[:rank], rest[rank : 2 * rank], rest[2 * rank :]
    strides = [0] * len(shape)
    for axis, step, stride in zip(axes, steps, base.strides):
        if axis is not None:
            strides[axis] += step * stride
    start = base.start + sum(k * stride for k, stride in zip(starts, base.strides))
    return Span(base.origin, base.dtype, start, shape, tuple(strides))


def _reshaped(base: Span, shape: tuple[int, ...]) -> Span | None:
    """Cut the new axes, fastest first, from runs of old ones that step evenly through memory."""
    strides = list(packed_strides(shape, c_order(len(shape)), base.dtype.itemsize))
    old = [(n, stride) for n, stride in zip(base.shape, base.strides) if n != 1]
    run, step = 1, base.dtype.itemsize
    for axis in reversed(range(len(shape))) if min(shape, default=1) > 0 else ():
        while run % shape[axis]:
            if not old or (run > 1 and old[-1][1] != run * step):
                return None
            n, stride = old.pop()
            run, step = run * n, stride if run == 1 else step
        strides[axis], run, step = step, run // shape[axis], step * shape[axis]
    return base._replace(shape=shape, strides=tuple(strides))


def _part(z: Span, *, imaginary: bool) -> Span:
    dtype = real_dtype(z.dtype)
    return z._replace(dtype=dtype, start=z.start + imaginary * dtype.itemsize)


def _is_contiguous(x: Span) -> bool:
    packed = packed_strides(x.shape, c_order(len(x.shape)), x.dtype.itemsize)
    return not math.prod(x.shape) or all(n == 1 or a == b for n, a, b in zip(x.shape, x.strides, packed))


def _overlaps(a: Span, b: Span) -> bool:
    (p, q), (r, s) = a.bounds(), b.bounds()
    return max(p, r) < min(q, s)


def _undefined(*, type: Type) -> Span | None:
    if isinstance(type, List):
        return None
    return Span(None, type.dtype, ZEROS, tuple(n or 0 for n in type.shape), (0,) * len(type.shape))


OPERATIONS: dict[Op, Callable[..., Any]] = {
    ops.VIEW: _view,
    ops.RESHAPE: lambda base, *shape: _reshaped(base, shape) or base._replace(shape=shape, strides=(0,) * len(shape)),
    ops.PART: _part,
    ops.DIM: lambda x, axis: np.int64(x.shape[axis]),
    ops.RESHAPABLE: lambda base, *shape: np.bool_(_reshaped(base, shape) is not None),
    ops.CONTIGUOUS: lambda x: np.bool_(_is_contiguous(x)),
    ops.OVERLAPS: lambda a, b: np.bool_(_overlaps(a, b)),
    ops.BLAS_READY: lambda x: np.True_,
    ops.UNDEFINED: _undefined,
}
"""They take spans and Python ints."""
