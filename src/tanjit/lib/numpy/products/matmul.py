"""`@`, `dot` and the other products. Two matrices go to BLAS; a product with a vector is a sum that can fuse."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, Value, const
from tanjit.errors import CompileError
from tanjit.lib import arrays, layouts, releases
from tanjit.lib.conversions import constant, flag, known_index
from tanjit.lib.numpy import indexing
from tanjit.lib.numpy.manipulation import rearranging, shaping
from tanjit.lib.numpy.math.ufuncs import KERNELS, call_ufunc
from tanjit.lib.numpy.products.contraction import Factor, contract
from tanjit.lib.python.operators import require_operands
from tanjit.lib.registry import emits
from tanjit.lib.values import Arg, Array, Data, Throw, dtype_of, number, rank_of


def _aligned(b: Builder, x: Value, y: Value, name: str) -> None:
    shapes = b.shape(x), b.shape(y)
    message = f"{name}: shapes {arrays.shape_text(x.rank)} and {arrays.shape_text(y.rank)} not aligned"
    arrays.require_equal(b, shapes[0][-1], shapes[1][max(y.rank - 2, 0)], message, *shapes[0], *shapes[1])


def _summed(b: Builder, x: Value, y: Value, pairs: Sequence[tuple[int, int]]) -> Value:
    """Sum over pairs of axes of two refs. The other axes of `x` come first, and then those of `y`."""
    dtype, partners = np.result_type(x.dtype, y.dtype), {j: i for i, j in pairs}
    left, right = tuple(range(x.rank)), tuple(partners.get(j, x.rank + j) for j in range(y.rank))
    kept = tuple(label for label in (*left, *right) if label not in partners.values())
    return contract(b, Factor(b.cast(b.read(x), dtype), left), Factor(b.cast(b.read(y), dtype), right), kept).tensor


def _product(b: Builder, x: Value, y: Value) -> Value:
    return _summed(b, x, y, [(x.rank - 1, max(y.rank - 2, 0))])


@emits(np.dot, np.ndarray.dot)
def _dot(builder: Builder, a: Arg, b: Arg, out: Arg = None) -> Data:
    x, y = arrays.as_array(builder, a), arrays.as_array(builder, b)
    if not x.ref.rank or not y.ref.rank:
        return call_ufunc(np.multiply, builder, x, y, out=out)
    _aligned(builder, x.ref, y.ref, "dot")
    if out is not None and dtype_of(arrays.output(out)) != np.result_type(x.ref.dtype, y.ref.dtype):
        raise Throw(ValueError("the output of dot must have the dtype of its result"))
    return arrays.deliver(builder, _product(builder, x.ref, y.ref), out, "dot")


@emits(operator.matmul)
def _matmul_operator(b: Builder, *operands: Arg) -> Data:
    require_operands(np.matmul, operands)
    return _matmul(b, *operands)


@emits(np.matmul)
def _matmul(b: Builder, x1: Arg, x2: Arg, /, out: Arg = None) -> Data:
    x, y = arrays.as_array(b, x1).ref, arrays.as_array(b, x2).ref
    if not x.rank or not y.rank:
        raise Throw(ValueError("matmul: an operand has too few dimensions"))
    _aligned(b, x, y, "matmul")
    dtype = np.result_type(x.dtype, y.dtype)
    if min(x.rank, y.rank) == 1 or x.rank == y.rank == 2:
        return arrays.deliver(b, _product(b, x, y), out, "matmul")
    left, right = b.shape(x), b.shape(y)
    if y.rank == 2:  # one product serves the whole stack
        rows = b.emit(ops.RESHAPE, b.new(b.read(x)), arrays.size_of(b, left[:-1]), left[-1])
        stacked = b.emit(ops.RESHAPE, b.new(_product(b, rows, y)), *left[:-1], right[-1])
        return Array(stacked) if out is None else arrays.deliver(b, b.read(stacked), out, "matmul")
    batch = arrays.broadcast_shape(b, [left[:-2], right[:-2]])
    stacks = [arrays.stretched(b, x, [*batch, *left[-2:]]), arrays.stretched(b, y, [*batch, *right[-2:]])]
    stacks.append(b.alloc([*batch, left[-2], right[-1]], dtype))

    def multiply(at: Sequence[Value]) -> None:
        first, second, target = (arrays.subarray(b, stack, at) for stack in stacks)
        b.write(target, _product(b, first, second))

    indexing.for_each(b, batch, multiply)
    return Array(stacks[2]) if out is None else arrays.deliver(b, b.read(stacks[2]), out, "matmul")


@emits(operator.imatmul)
def _imatmul(b: Builder, x: Arg, y: Arg) -> Data:
    return _matmul(b, x, y, out=x if rank_of(x) else None)


@emits(np.outer)
def _outer(builder: Builder, a: Arg, b: Arg, out: Arg = None) -> Data:
    x, y = shaping.ravel(builder, a).ref, shaping.ravel(builder, b)
    return call_ufunc(np.multiply, builder, Array(builder.rearranged(x, [0], [*builder.shape(x), ONE])), y, out=out)


@emits(np.vdot)
def _vdot(b: Builder, x: Arg, y: Arg, /) -> Data:
    left = shaping.ravel(b, x)
    return _dot(b, call_ufunc(np.conjugate, b, left) if dtype_of(left).kind == "c" else left, shaping.ravel(b, y))


@emits(np.inner)
def _inner(b: Builder, x1: Arg, x2: Arg, /) -> Data:
    x, y = arrays.as_array(b, x1).ref, arrays.as_array(b, x2).ref
    if not x.rank or not y.rank:
        return call_ufunc(np.multiply, b, Array(x), Array(y))
    m, n = b.shape(x)[-1], b.shape(y)[-1]
    arrays.require_equal(b, m, n, "inner: the last extents, {} and {}, are not aligned", m, n)
    return arrays.result(b, _summed(b, x, y, [(x.rank - 1, y.rank - 1)]))


@emits(np.tensordot)
def tensordot(builder: Builder, a: Arg, b: Arg, axes: Arg = 2) -> Array:
    x, y = arrays.as_array(builder, a).ref, arrays.as_array(builder, b).ref
    sides = constant(builder, axes, "`axes`")
    if not isinstance(sides, tuple):
        count = known_index(builder, sides, "`axes`")
        sides = tuple(range(-count, 0)), tuple(range(count))
    if len(sides) != 2:
        raise Throw(ValueError("`axes` must be an int, or give the axes of each of two arrays"))
    left, right = (arrays.as_axes(builder, side, z.rank) for side, z in zip(sides, (x, y)))
    if len(left) != len(right):
        raise Throw(ValueError("the axes to sum over have a mismatch in shape"))
    for i, j in zip(left, right):
        arrays.require_equal(
            builder, builder.shape(x)[i], builder.shape(y)[j], "the axes to sum over have a mismatch in shape"
        )
    return Array(builder.new(_summed(builder, x, y, list(zip(left, right)))))


def _last(b: Builder, x: Arg, axis: Arg) -> Array:
    array = arrays.as_array(b, x)
    return rearranging.moveaxis(b, array, arrays.as_axis(b, axis, array.ref.rank), -1)


@emits(np.vecdot)
def vecdot(
    b: Builder, x1: Arg, x2: Arg, /, out: Arg = None, *, axis: Arg = -1, keepdims: Arg = False, dtype: Arg = None
) -> Data:
    x, y = _last(b, x1, axis), _last(b, x2, axis)
    m, n = b.shape(x.ref)[-1], b.shape(y.ref)[-1]
    arrays.require_equal(b, m, n, "vecdot: the vectors have lengths {} and {}", m, n)
    extents = arrays.broadcast_shape(b, [b.shape(x.ref), b.shape(y.ref)])
    kind = np.result_type(x.ref.dtype, y.ref.dtype) if dtype is None else arrays.as_dtype(dtype)
    for z in (x, y):
        arrays.require_castable(z.ref.dtype, kind, "vecdot")
    left, right = (arrays.tensor(b, z, kind, extents) for z in (x, y))
    labels = tuple(range(len(extents)))
    total = contract(b, Factor(KERNELS[np.conjugate](b, left), labels), Factor(right, labels), labels[:-1]).tensor
    if flag(b, keepdims, "keepdims"):
        place = arrays.as_axis(b, axis, len(extents))
        shape = [*extents[:place], ONE, *extents[place:-1]]
        total = b.emit(ops.EXPAND, total, *shape, axes=tuple(k for k in labels if k != place))
    return arrays.deliver(b, total, out, "vecdot")


@emits(np.kron)
def _kron(builder: Builder, a: Arg, b: Arg) -> Data:
    a, b = arrays.as_array(builder, a), arrays.as_array(builder, b)
    if not a.ref.rank or not b.ref.rank:
        return call_ufunc(np.multiply, builder, a, b)
    rank, dtype = max(a.ref.rank, b.ref.rank), np.result_type(a.ref.dtype, b.ref.dtype)
    pairs = list(zip(*([*[ONE] * (rank - z.ref.rank), *builder.shape(z.ref)] for z in (a, b))))
    extents = [n for pair in pairs for n in pair]
    factors = [
        builder.emit(
            ops.EXPAND,
            arrays.tensor(builder, z, dtype),
            *extents,
            axes=tuple(range(2 * (rank - z.ref.rank) + side, 2 * rank, 2)),
        )
        for side, z in enumerate((a, b))
    ]
    blocks = builder.new(KERNELS[np.multiply](builder, *factors))
    return Array(builder.emit(ops.RESHAPE, blocks, *(builder.multiply(m, n) for m, n in pairs)))


def _components(b: Builder, x: Array) -> list[Data]:
    """The two or three coordinates of a stack of vectors."""
    n, message = b.shape(x.ref)[-1], "incompatible dimensions for cross product (dimension must be 2 or 3)"
    if not releases.CROSS_TAKES_PAIRS:
        message = "a cross product takes 3-dimensional vectors"
    elif b.equal(n.form, const(2).form, speculate=True):
        return [indexing.indexed(b, x, (..., k)) for k in range(2)]
    else:
        unknown = "np.cross of 2-vectors needs their length at compile time: pad them to 3"
        b.check(b.emit(ew.NOT_EQUAL, n, const(2)), CompileError, unknown)
    arrays.require_equal(b, n, const(3), message)
    return [indexing.indexed(b, x, (..., k)) for k in range(3)]


@emits(np.cross)
def cross(
    builder: Builder, a: Arg, b: Arg, axisa: Arg = -1, axisb: Arg = -1, axisc: Arg = -1, axis: Arg = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = _last(builder, a, axisa), _last(builder, b, axisb)
    u, v = _components(builder, x), _components(builder, y)
    extents = arrays.broadcast_shape(builder, [builder.shape(z.ref)[:-1] for z in (x, y)])
    dtype = np.result_type(x.ref.dtype, y.ref.dtype)
    if dtype.kind == "b":
        raise Throw(TypeError("the cross product of booleans is not supported"))

    def term(i: int, j: int) -> Value:
        if i >= len(u) or j >= len(v):
            return const(0, dtype)
        return builder.multiply(*(arrays.tensor(builder, z, dtype, extents) for z in (u[i], v[j])))

    if len(u) == len(v) == 2:
        return Array(builder.new(builder.subtract(term(0, 1), term(1, 0))))
    parts = [builder.subtract(term(i, j), term(j, i)) for i, j in ((1, 2), (2, 0), (0, 1))]
    place = arrays.as_axis(builder, axisc, len(extents) + 1)
    if not extents:
        return arrays.as_array(builder, list(map(number, parts)))
    out = Array(builder.alloc([*extents, const(3)], dtype))
    for k, part in enumerate(parts):
        builder.write(cast(Array, indexing.indexed(builder, out, (..., k))).ref, part)
    return shaping.permuted(builder, out, [*range(place), len(extents), *range(place, len(extents))])


layouts.follow_originals(np.dot, np.ndarray.dot, np.matmul, operator.matmul, np.inner, np.vecdot, np.kron)
