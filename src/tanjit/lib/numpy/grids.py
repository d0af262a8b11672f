"""Grids of coordinates and indices, and the objects that build arrays from a subscript, such as `np.r_`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, Value, const
from tanjit.core.types import BOOL, FLOAT, INT, DType
from tanjit.errors import CompileError
from tanjit.lib import arrays
from tanjit.lib.conversions import as_number, flag, scalar
from tanjit.lib.numpy import axis_slices, indexing
from tanjit.lib.numpy.manipulation import joining, rearranging, shaping
from tanjit.lib.python import operators
from tanjit.lib.registry import declare, emits, emitter_of
from tanjit.lib.values import Arg, Array, Num, Throw, dtype_of, is_number, promote


def _open(b: Builder, vectors: Sequence[Array], axes: Sequence[int] | None = None) -> list[Array]:
    """Each vector along an axis of its own."""
    rank = len(vectors)
    return [axis_slices.with_ones(b, x, k, rank - 1 - k) for x, k in zip(vectors, axes or range(rank))]


@emits(np.meshgrid)
def _meshgrid(b: Builder, *xi: Arg, copy: Arg = True, sparse: Arg = False, indexing: Arg = "xy") -> Arg:
    if indexing not in ("xy", "ij"):
        raise Throw(ValueError("`indexing` takes 'xy' or 'ij'"))
    copy, sparse = flag(b, copy, "copy"), flag(b, sparse, "sparse")
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else None
    views = _open(b, [shaping.reshape(b, x, -1) for x in xi], axes)
    grids = views if sparse else rearranging.broadcast_arrays(b, *views)
    return tuple(Array(b.new(b.read(grid.ref))) for grid in grids) if copy else grids


def _stacked(b: Builder, vectors: Sequence[Array], dtype: DType) -> Array:
    """The full grid of each vector, along a new first axis."""
    extents = [b.shape(x.ref)[0] for x in vectors]
    out = b.alloc([const(len(vectors)), *extents], dtype)
    for k, x in enumerate(vectors):
        b.write(arrays.row_of(b, out, const(k)), b.emit(ops.EXPAND, b.read(x.ref), *extents, axes=(k,)))
    return Array(out)


@emits(np.indices)
def _indices(b: Builder, dimensions: Arg, dtype: Arg = INT, sparse: Arg = False) -> Arg:
    if is_number(dimensions):
        raise Throw(TypeError("the dimensions must be a sequence"))
    kind = arrays.as_dtype(dtype)
    vectors = [
        Array(b.new(b.cast(b.emit(ops.IOTA, axis_slices.extent(b, n)), kind))) for n in arrays.as_shape(b, dimensions)
    ]
    return tuple(_open(b, vectors)) if flag(b, sparse, "sparse") else _stacked(b, vectors, kind)


def _bounds(b: Builder, part: Arg) -> tuple[Num, Num, Num, bool]:
    """A slice's start, stop and step, and whether the step is imaginary and so stands for a number of points."""
    if not isinstance(part, slice):
        raise Throw(AttributeError("a grid is indexed by slices"))
    given = (0 if part.start is None else part.start, part.stop, 1 if part.step is None else part.step)
    start, stop, step = (as_number(b, x, "a grid's slice") for x in given)
    counted = dtype_of(step).kind == "c"
    return start, stop, cast(Num, operators.apply(np.absolute, b, step)) if counted else step, counted


def _grid_axis(b: Builder, start: Num, stop: Num, step: Num, counted: bool, dtype: DType) -> tuple[Value, ...]:
    """The number of points, the first, and the step."""
    first, last, stride = (scalar(b, x, dtype) for x in (start, stop, step))
    if counted:
        count = axis_slices.extent(b, arrays.truncated(b, stride))
        gaps = b.emit(ew.MAXIMUM, b.subtract(count, ONE), ONE)
        stride = b.emit(ew.DIVIDE, b.subtract(last, first), b.cast(gaps, dtype))
    else:
        b.check(b.cast(stride, BOOL), ZeroDivisionError, "division by zero")
        if dtype == INT:
            count = indexing.steps_between(b, first, last, stride)
        else:
            span = b.emit(ew.DIVIDE, b.cast(b.subtract(last, first), FLOAT), b.cast(stride, FLOAT))
            count = arrays.truncated(b, b.emit(ew.CEIL, span))
    return count, first, stride


def _grid(sparse: bool, b: Builder, key: Arg) -> Arg:
    key = tuple(key) if isinstance(key, list) else key
    bounds = [_bounds(b, part) for part in (key if isinstance(key, tuple) else (key,))]
    if not isinstance(key, tuple) and not bounds[0][3]:
        return emitter_of(np.arange)(b, *bounds[0][:3])
    dtype, vectors = promote(0, *(x for part in bounds for x in part[:3])), []
    for part in bounds:
        count, first, stride = _grid_axis(b, *part, dtype)
        places = b.emit(ops.IOTA, axis_slices.extent(b, indexing.at_least_zero(b, count) if sparse else count))
        vectors.append(Array(b.new(b.add(b.multiply(b.cast(places, dtype), stride), first))))
    if not isinstance(key, tuple):
        return vectors[0]
    return tuple(_open(b, vectors)) if sparse else _stacked(b, vectors, dtype)


def _span(b: Builder, part: slice) -> Arg:
    start, stop, step, counted = _bounds(b, part)
    if counted:
        return emitter_of(np.linspace)(b, start, stop, operators.to_int(b, step))
    return emitter_of(np.arange)(b, start, stop, step)


def _concatenated(columns: bool, b: Builder, key: Arg) -> Array:
    items = key if isinstance(key, tuple) else (key,)
    if any(isinstance(item, str) for item in items):
        raise CompileError("a string directive in np.r_ or np.c_ can't be compiled", "Use np.concatenate or np.stack.")
    parts = joining.weakly_promoted(b, [_span(b, x) if isinstance(x, slice) else x for x in items])
    if columns:
        return joining.concatenate(b, [joining.as_column(b, x) for x in parts], -1)
    return joining.concatenate(b, [rearranging.at_least(1, b, x) for x in parts])


declare(np.mgrid, subscript=functools.partial(_grid, False))
declare(np.ogrid, subscript=functools.partial(_grid, True))
declare(np.r_, subscript=functools.partial(_concatenated, False))
declare(np.c_, subscript=functools.partial(_concatenated, True))
declare(np.s_, subscript=lambda b, key: key)
declare(np.index_exp, subscript=lambda b, key: key if isinstance(key, tuple) else (key,))
