"""`@`, `dot` and `outer`. Two matrices go to BLAS; a product with a vector is a sum that fuses with its neighbours."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, Value
from tanjit.core.types import BOOL, DType
from tanjit.lib import arrays, indexing, shaping
from tanjit.lib.registry import emits
from tanjit.lib.ufuncs import KERNELS, call_ufunc
from tanjit.lib.values import Array, Throw, dtype_of, rank_of

_INLINE_VOLUME = 512


def _aligned(b: Builder, x: Value, y: Value, name: str) -> None:
    shapes = b.shape(x), b.shape(y)
    message = f"{name}: shapes {arrays.shape_text(x.rank)} and {arrays.shape_text(y.rank)} not aligned"
    arrays.require_equal(b, shapes[0][-1], shapes[1][max(y.rank - 2, 0)], message, *shapes[0], *shapes[1])


def _summed(b: Builder, x: Value, y: Value) -> Value:
    """The sum over the last axis of `x` and the last but one of `y`, of every other pair of indices."""
    left, right, inner = b.shape(x), b.shape(y), max(y.rank - 2, 0)
    extents = [*left, *right[:inner], *right[inner + 1 :]]
    axes = (*range(x.rank, x.rank + inner), x.rank - 1, *range(x.rank + inner, len(extents)))
    factors = b.emit(ops.EXPAND, x, *extents, axes=tuple(range(x.rank))), b.emit(ops.EXPAND, y, *extents, axes=axes)
    return b.reduce(KERNELS[np.multiply](b, *factors), "maximum" if x.dtype == BOOL else "add", [x.rank - 1])


def _product(b: Builder, x: Value, y: Value, dtype: DType) -> Value:
    extents = [n.static for n in (*x.extents, y.extents[-1])]
    tiny = None not in extents and np.prod(extents) <= _INLINE_VOLUME  # type: ignore[arg-type]
    left, right = b.cast(b.read(x), dtype), b.cast(b.read(y), dtype)
    if x.rank == y.rank == 2 and dtype.char in "fdFD" and not tiny:
        return b.emit(ops.MATMUL, left, right, chained=False)
    return _summed(b, left, right)


@emits(np.dot, np.ndarray.dot)
def _dot(builder: Builder, a: Any, b: Any, out: Any = None) -> Any:
    x, y = arrays.as_array(builder, a), arrays.as_array(builder, b)
    if not x.ref.rank or not y.ref.rank:
        return call_ufunc(np.multiply, builder, x, y, out=out)
    _aligned(builder, x.ref, y.ref, "dot")
    return arrays.deliver(
        builder, _product(builder, x.ref, y.ref, np.result_type(dtype_of(x), dtype_of(y))), out, "dot"
    )


@emits(np.matmul, operator.matmul)
def _matmul(b: Builder, x1: Any, x2: Any, /, out: Any = None) -> Any:
    x, y = arrays.as_array(b, x1).ref, arrays.as_array(b, x2).ref
    if not x.rank or not y.rank:
        raise Throw(ValueError("matmul: an operand does not have enough dimensions"))
    _aligned(b, x, y, "matmul")
    dtype = np.result_type(x.dtype, y.dtype)
    if min(x.rank, y.rank) == 1 or x.rank == y.rank == 2:
        return arrays.deliver(b, _product(b, x, y, dtype), out, "matmul")
    left, right = b.shape(x), b.shape(y)
    batch = arrays.broadcast_shape(b, [left[:-2], right[:-2]])
    stacks = [arrays.stretched(b, x, [*batch, *left[-2:]]), arrays.stretched(b, y, [*batch, *right[-2:]])]
    stacks.append(b.alloc([*batch, left[-2], right[-1]], dtype))

    def multiply(at: Sequence[Value]) -> None:
        matrices = stacks
        for i in at:
            matrices = [arrays.row_of(b, stack, i) for stack in matrices]
        b.write(matrices[2], _product(b, matrices[0], matrices[1], dtype))

    indexing.for_each(b, batch, multiply)
    return Array(stacks[2]) if out is None else arrays.deliver(b, b.read(stacks[2]), out, "matmul")


@emits(operator.imatmul)
def _imatmul(b: Builder, x: Any, y: Any) -> Any:
    return _matmul(b, x, y, out=x if rank_of(x) else None)


@emits(np.outer)
def _outer(builder: Builder, a: Any, b: Any, out: Any = None) -> Any:
    x, y = shaping.ravel(builder, a).ref, shaping.ravel(builder, b)
    return call_ufunc(np.multiply, builder, Array(builder.rearranged(x, [0], [*builder.shape(x), ONE])), y, out=out)


@emits(np.vdot)
def _vdot(b: Builder, x: Any, y: Any, /) -> Any:
    return _dot(b, call_ufunc(np.conjugate, b, shaping.ravel(b, x)), shaping.ravel(b, y))
