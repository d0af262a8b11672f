"""Views that flip, turn, move or add axes."""

from __future__ import annotations

import functools

import numpy as np

from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, const
from tanjit.lib import arrays
from tanjit.lib.numpy import axis_slices
from tanjit.lib.numpy.manipulation import shaping
from tanjit.lib.registry import attribute, declare, emits
from tanjit.lib.values import Arg, Array, Data, Num, Throw, dtype_of, number


@emits(np.flip)
def _flip(b: Builder, m: Arg, axis: Arg = None) -> Data:
    x = arrays.as_array(b, m)
    ref = x.ref
    for k in arrays.as_axes(b, axis, ref.rank):
        n = b.shape(ref)[k]
        ref = axis_slices.slab(b, ref, k, b.subtract(n, ONE), n, const(-1))
    return Array(ref, x.writable) if ref.rank else number(b.read(ref))


@emits(np.moveaxis)
def moveaxis(b: Builder, a: Arg, source: Arg, destination: Arg) -> Array:
    x = arrays.as_array(b, a)
    old, new = (arrays.as_axes(b, axes, x.ref.rank) for axes in (source, destination))
    if len(old) != len(new):
        raise Throw(ValueError("`source` and `destination` differ in length"))
    moved, rest = dict(zip(new, old)), (k for k in range(x.ref.rank) if k not in old)
    return shaping.permuted(b, x, [moved[k] if k in moved else next(rest) for k in range(x.ref.rank)])


@attribute("mT")
@emits(np.matrix_transpose, np.linalg.matrix_transpose)
def _matrix_transpose(b: Builder, x: Arg, /) -> Array:
    a = arrays.as_array(b, x)
    if a.ref.rank < 2:
        raise Throw(ValueError("a matrix transpose needs two axes or more"))
    return shaping.swapaxes(b, a, -1, -2)


def at_least(rank: int, b: Builder, a: Array) -> Array:
    missing = max(rank - a.ref.rank, 0)
    after = int(rank == 3 and missing > 0)
    return axis_slices.with_ones(b, a, missing - after, after)


def _each_at_least(rank: int, b: Builder, *arys: Arg) -> Arg:
    results = tuple(at_least(rank, b, arrays.as_array(b, a)) for a in arys)
    return results[0] if len(results) == 1 else results


for _rank, _function in enumerate((np.atleast_1d, np.atleast_2d, np.atleast_3d), 1):
    declare(_function, emitter=functools.partial(_each_at_least, _rank))


@emits(np.broadcast_arrays)
def broadcast_arrays(b: Builder, *args: Arg, subok: Arg = False) -> tuple[Array, ...]:
    xs = [arrays.as_array(b, x) for x in args]
    extents = arrays.broadcast_shape(b, [b.shape(x.ref) for x in xs])

    def stretch(x: Array) -> Array:
        if x.ref.rank == len(extents) and all(b.equal(m, n.form) for m, n in zip(x.ref.extents, extents)):
            return x
        # NumPy has deprecated writing to the stretched ones, and allows it with a warning.
        return Array(arrays.stretched(b, x.ref, extents), x.writable and None)

    return tuple(map(stretch, xs))


@emits(np.broadcast_shapes)
def _broadcast_shapes(b: Builder, *args: Arg) -> tuple[Num, ...]:
    shapes = [[axis_slices.extent(b, n) for n in arrays.as_shape(b, shape)] for shape in args]
    return tuple(number(n, weak=True) for n in arrays.broadcast_shape(b, shapes))


@attribute("nbytes")
def _nbytes(b: Builder, a: Data) -> Num:
    return number(arrays.size_of(b, [const(dtype_of(a).itemsize), *arrays.shape_of(b, a)]), weak=True)
