"""Diagonals and triangles of matrices, and their indices."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.core.ops import Window
from tanjit.core.symbolic.affine import MAX_EXTENT
from tanjit.core.types import FLOAT, INT
from tanjit.lib import arrays, layouts
from tanjit.lib.conversions import flag, index
from tanjit.lib.numpy import axis_slices, creation, indexing, masks, taking
from tanjit.lib.numpy.manipulation import shaping
from tanjit.lib.registry import declare, emits, emitter_of
from tanjit.lib.values import Arg, Array, Throw, number, type_name


def _offset(b: Builder, k: Arg) -> Value:
    """The number of a diagonal. One that is beyond any array is brought nearer, so that sums with it can't wrap."""
    value, far = index(b, k), MAX_EXTENT + 1
    if b.proves(value.form + far, -value.form + far, speculate=True):
        return value
    return b.emit(ew.MINIMUM, b.emit(ew.MAXIMUM, value, const(-far)), const(far))


def _smaller(b: Builder, m: Value, n: Value) -> Value:
    for low, high in ((m, n), (n, m)):
        if b.proves(high.form - low.form, speculate=True):
            return low
    return b.emit(ew.MINIMUM, m, n)


def _diagonal_view(b: Builder, ref: Value, offset: Value, first: int = 0, second: int = 1) -> Value:
    shape, others = b.shape(ref), [k for k in range(ref.rank) if k not in (first, second)]
    starts = [ZERO] * ref.rank
    starts[second] = indexing.at_least_zero(b, offset)
    starts[first] = b.subtract(starts[second], offset)
    count = indexing.at_least_zero(b, _smaller(b, *(b.subtract(shape[k], starts[k]) for k in (first, second))))
    axes = tuple(others.index(k) if k in others else len(others) for k in range(ref.rank))
    return b.view(Window(ref, axes, tuple(starts), (ONE,) * ref.rank, (*(shape[k] for k in others), count)))


@emits(np.diagonal, np.ndarray.diagonal)
def diagonal(b: Builder, a: Arg, offset: Arg = 0, axis1: Arg = 0, axis2: Arg = 1) -> Array:
    ref = arrays.as_array(b, a).ref
    if ref.rank < 2:
        raise Throw(ValueError("diag requires an array of at least two dimensions"))
    return Array(_diagonal_view(b, ref, _offset(b, offset), *arrays.as_axes(b, (axis1, axis2), ref.rank)), False)


@emits(np.trace, np.ndarray.trace)
def trace(
    b: Builder, a: Arg, offset: Arg = 0, axis1: Arg = 0, axis2: Arg = 1, dtype: Arg = None, out: Arg = None
) -> Arg:
    return emitter_of(np.sum)(b, diagonal(b, a, offset, axis1, axis2), -1, dtype, out)


@emits(np.diag)
def _diag(b: Builder, v: Arg, k: Arg = 0) -> Array:
    x = arrays.as_array(b, v)
    if x.ref.rank == 2:
        return diagonal(b, x, k)
    if x.ref.rank != 1:
        raise Throw(ValueError("`diag` takes a vector or a matrix"))
    offset, (length,) = _offset(b, k), b.shape(x.ref)
    column = indexing.at_least_zero(b, offset)
    row = b.subtract(column, offset)
    n = b.add(length, b.add(row, column))
    out = creation.allocate(b, [n, n], x.ref.dtype)
    b.write(out.ref, const(0, x.ref.dtype))
    b.write(b.view(Window(out.ref, (0, 0), (row, column), (ONE, ONE), (length,))), b.read(x.ref))
    return out


@emits(np.diagflat)
def _diagflat(b: Builder, v: Arg, k: Arg = 0) -> Array:
    return _diag(b, shaping.ravel(b, v), k)


def _require_cube(b: Builder, ref: Value) -> None:
    for n in b.shape(ref)[1:]:
        arrays.require_equal(b, b.shape(ref)[0], n, "the array's axes differ in length")


@emits(np.fill_diagonal)
def _fill_diagonal(b: Builder, a: Arg, val: Arg, wrap: Arg = False) -> None:
    ref = arrays.as_array(b, a).ref
    if ref.rank < 2:
        raise Throw(ValueError("the array needs two axes or more"))
    if not isinstance(a, Array):
        raise Throw(AttributeError(f"'{type_name(a)}' object has no attribute 'ndim'"))
    shape = b.shape(ref)
    if ref.rank > 2:
        _require_cube(b, ref)
    elif flag(b, wrap, "wrap"):
        return taking.set_flat(b, a, slice(None, None, number(b.add(shape[1], ONE))), val)
    view = Window(ref, (0,) * ref.rank, (ZERO,) * ref.rank, (ONE,) * ref.rank, (_smaller(b, *shape[:2]),))
    return taking.set_flat(b, Array(b.view(view), a.writable), ..., val)


def _triangle(b: Builder, lower: bool, extents: Sequence[Value], k: Arg) -> Value:
    """Where the last two indices are on or below diagonal `k`, or on or above it."""
    i, j = (axis_slices.coordinate(b, extents, len(extents) - back) for back in (2, 1))
    border = b.add(i, _offset(b, k))
    return b.emit(ew.LESS_EQUAL, *((j, border) if lower else (border, j)))


def _matrix_shape(b: Builder, rows: Arg, columns: Arg) -> list[Value]:
    given = (rows, rows if columns is None else columns)
    return [axis_slices.extent(b, indexing.at_least_zero(b, index(b, n))) for n in given]


@emits(np.tri)
def _tri(b: Builder, N: Arg, M: Arg = None, k: Arg = 0, dtype: Arg = FLOAT) -> Array:
    return Array(b.new(b.cast(_triangle(b, True, _matrix_shape(b, N, M), k), arrays.as_dtype(dtype))))


def _keep_triangle(lower: bool, b: Builder, m: Arg, k: Arg = 0) -> Array:
    x = arrays.as_array(b, m)
    if not x.ref.rank:
        raise Throw(TypeError("a triangle needs an array of at least one dimension"))
    extents = b.shape(x.ref) * (2 if x.ref.rank == 1 else 1)
    values = arrays.tensor(b, x, x.ref.dtype, extents)
    kept = Array(b.new(b.where(_triangle(b, lower, extents, k), values, const(0, values.dtype))))
    return layouts.as_original(b, kept, np.tril, x)


def _triangle_indices(lower: bool, b: Builder, n: Arg, k: Arg = 0, m: Arg = None) -> tuple[Array, ...]:
    return tuple(map(Array, masks.positions(b, b.new(_triangle(b, lower, _matrix_shape(b, n, m), k)))))


for _emitter, _below, _above in (
    (_keep_triangle, np.tril, np.triu),
    (_triangle_indices, np.tril_indices, np.triu_indices),
):
    declare(_below, emitter=functools.partial(_emitter, True))
    declare(_above, emitter=functools.partial(_emitter, False))


@emits(np.vander)
def _vander(b: Builder, x: Arg, N: Arg = None, increasing: Arg = False) -> Array:
    base = arrays.as_array(b, x).ref
    if base.rank != 1:
        raise Throw(ValueError("`x` must be a vector"))
    (rows,), dtype = b.shape(base), np.promote_types(base.dtype, INT)
    count = rows if N is None else index(b, N)
    out = creation.allocate(b, [rows, count], dtype)
    rising = flag(b, increasing, "increasing")

    def fill(i: Value) -> None:
        def step(j: Value, power: Value) -> list[Value]:
            b.write(out.ref, power, i, j if rising else b.subtract(b.subtract(count, ONE), j))
            return [b.multiply(power, b.cast(b.read(base, i), dtype))]

        b.repeat(count, step, const(1, dtype))

    b.repeat(rows, fill)
    return out
