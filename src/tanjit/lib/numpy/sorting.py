"""Sorting and searching, in NumPy's order: NaN comes last, and complex numbers go by their real parts first.

Indices keep the order of ties. NumPy's or XLA's own routine sorts real numbers; otherwise a merge sort does.
A derivative follows the sorting indices, and sees nothing of the algorithm.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.core.routines import Gives, Reversal, sorts
from tanjit.core.types import INT
from tanjit.lib import arrays, layouts
from tanjit.lib.conversions import constant
from tanjit.lib.numpy import axis_slices, indexing
from tanjit.lib.numpy.manipulation import rearranging, shaping
from tanjit.lib.numpy.math.ufuncs import is_nan
from tanjit.lib.registry import emits
from tanjit.lib.values import Arg, Array, Data, Throw, dtype_of, number

_TWO = const(2)


def precedes(b: Builder, x: Value, y: Value) -> Value:
    """Whether `x` sorts strictly before `y`."""
    if x.dtype.kind == "f":
        return b.emit(ew.AND, b.emit(ew.NOT, b.emit(ew.LESS_EQUAL, y, x)), b.emit(ew.EQUAL, x, x))
    if x.dtype.kind != "c":
        return b.emit(ew.LESS, x, y)

    def keys(z: Value) -> list[Value]:
        real, imag = b.emit(ew.REAL_PART, z), b.emit(ew.IMAG_PART, z)
        return [imag, real, is_nan(b, imag), is_nan(b, real)]

    least, *rest = zip(keys(x), keys(y))
    before = precedes(b, *least)
    for p, q in rest:
        before = b.emit(ew.OR, precedes(b, p, q), b.emit(ew.AND, before, b.emit(ew.NOT, precedes(b, q, p))))
    return before


def bit_length(b: Builder, n: Value) -> Value:
    """Of `n`, or zero if that is negative."""
    bits: Value = ZERO
    for shift in (32, 16, 8, 4, 2, 1):
        more = b.add(bits, const(shift))
        bits = b.where(b.emit(ew.LESS, ZERO, b.emit(ew.RIGHT_SHIFT, n, more)), more, bits)
    return b.add(bits, b.cast(b.emit(ew.LESS, ZERO, n), INT))


def _merge_sort(b: Builder, row: Value, out: Value) -> None:
    """Write the indices that sort `row` to `out`.

    Runs of doubling width pass between the two rows of a buffer. The keys travel with their indices, so memory is
    read in order, and a merge selects instead of branching on comparisons that can't be predicted.
    """
    (n,) = b.shape(row)
    last = b.subtract(n, ONE)
    keys, places = b.alloc([_TWO, n], row.dtype), b.alloc([_TWO, n], INT)
    # The keys are only compared, so a derivative need not retrace their moves.
    b.write(arrays.row_of(b, keys, ZERO), b.emit(ew.DETACH, b.read(row)) if row.dtype.kind in "fc" else b.read(row))
    b.write(arrays.row_of(b, places, ZERO), b.emit(ops.IOTA, n))

    def merge_runs(level: Value) -> None:
        source, width = b.emit(ew.REMAINDER, level, _TWO), b.emit(ew.LEFT_SHIFT, ONE, level)
        target, span = b.subtract(ONE, source), b.multiply(width, _TWO)

        def merge(pair: Value) -> None:
            start = b.multiply(pair, span)
            middle, stop = (b.emit(ew.MINIMUM, b.add(start, k), n) for k in (width, span))

            def move(k: Value, i: Value, j: Value) -> list[Value]:
                left, right = (b.read(keys, source, b.emit(ew.MINIMUM, at, last)) for at in (i, j))
                ahead = b.emit(ew.AND, b.emit(ew.LESS, j, stop), precedes(b, right, left))
                from_right = b.emit(ew.OR, b.emit(ew.LESS_EQUAL, middle, i), ahead)
                place = b.read(places, source, b.where(from_right, j, i))
                b.write(keys, b.where(from_right, right, left), target, b.add(start, k))
                b.write(places, place, target, b.add(start, k))
                taken = b.cast(from_right, INT)
                return [b.add(i, b.subtract(ONE, taken)), b.add(j, taken)]

            b.repeat(b.subtract(stop, start), move, start, middle)

        b.repeat(b.add(b.emit(ew.RIGHT_SHIFT, last, b.add(level, ONE)), ONE), merge)

    levels = bit_length(b, last)
    b.repeat(levels, merge_runs)
    b.write(out, b.read(arrays.row_of(b, places, b.emit(ew.REMAINDER, levels, _TWO))))


def _by_routine(b: Builder, x: Array, axis: int, *, indices: bool) -> Array:
    rows = _sorted_rows(b, shaping.with_axis_last(b, x.ref, axis), indices=indices)
    return rearranging.moveaxis(b, Array(rows), -1, axis)


def _sorted_rows(b: Builder, rows: Value, *, indices: bool) -> Value:
    gives = (Gives(INT if indices else rows.dtype, tuple(range(1, rows.rank + 1))),)
    rules: dict[str, Any] = {} if indices else {"pullback": _unsorted, "pushforward": _sorted_alike}
    routine = sorts.Sort(name="np.argsort" if indices else "np.sort", gives=gives, indices=indices, **rules)
    return b.emit(ops.EXTERN, rows, *b.shape(rows), routine=routine)


def _unsorted(r: Reversal) -> dict[int, Value]:
    b, rows, (cotangent,) = r.b, r.operands[0], r.cotangents
    assert cotangent is not None
    gradient = b.new(b.spread(const(0, rows.dtype), rows))
    b.accumulate(gradient, b.spread(cotangent, rows), *_places(b, _sorted_rows(b, rows, indices=True), rows.rank - 1))
    return {0: b.read(gradient)}


def _sorted_alike(b: Builder, operands: Sequence[Value], tangents: Sequence[Value]) -> list[Value]:
    rows = operands[0]
    places = _places(b, _sorted_rows(b, rows, indices=True), rows.rank - 1)
    return [b.read(b.new(b.spread(tangents[0], rows)), *places)]


def sorting_indices(b: Builder, x: Array, axis: int) -> Array:
    if (b.target.numpy_sorts and sorts.is_available(x.ref.dtype)) or x.ref.dtype.kind in b.target.sorted_kinds:
        return Array(b.new(b.read(_by_routine(b, x, axis, indices=True).ref)))
    out = Array(b.alloc(b.shape(x.ref), INT))
    stacks = [shaping.with_axis_last(b, stack.ref, axis) for stack in (x, out)]

    def sort_row(at: Sequence[Value]) -> None:
        _merge_sort(b, *(arrays.subarray(b, stack, at) for stack in stacks))

    indexing.for_each(b, b.shape(stacks[0])[:-1], sort_row)
    return out


def _places(b: Builder, indices: Value, axis: int) -> list[Value]:
    shape = b.shape(indices)
    grid = [axis_slices.coordinate(b, shape, k) for k in range(len(shape))]
    return axis_slices.replaced(grid, axis, b.read(indices))


def _picked(b: Builder, x: Array, indices: Array, axis: int) -> Value:
    return b.read(x.ref, *_places(b, indices.ref, axis))


def _sorted_values(b: Builder, x: Array, axis: int, *, stable: bool = False) -> Value:
    """Among numbers, only the signs of zeros show whether a sort is `stable`."""
    if b.target.numpy_sorts and sorts.is_available(x.ref.dtype) and not (stable and x.ref.dtype.kind == "f"):
        return b.read(_by_routine(b, x, axis, indices=False).ref)
    return _picked(b, x, sorting_indices(b, x, axis), axis)


def _check_options(b: Builder, **options: Arg) -> bool:
    """Let NumPy judge the options, and say whether they ask for a particular kind of sort."""
    known: dict[str, Any] = {name: constant(b, option, f"`{name}`") for name, option in options.items()}
    try:
        np.argsort(np.zeros(1), **known)
    except (TypeError, ValueError) as error:
        raise Throw(error) from None
    return any(known.values())


@emits(np.argsort, np.ndarray.argsort)
def _argsort(b: Builder, a: Arg, axis: Arg = -1, kind: Arg = None, order: Arg = None, *, stable: Arg = None) -> Array:
    _check_options(b, kind=kind, order=order, stable=stable)
    return sorting_indices(b, *shaping.flat_or_along(b, a, axis, scalars=True))


@emits(np.sort)
def _sort(b: Builder, a: Arg, axis: Arg = -1, kind: Arg = None, order: Arg = None, *, stable: Arg = None) -> Array:
    stable = _check_options(b, kind=kind, order=order, stable=stable)
    x, k = shaping.flat_or_along(b, a, axis)
    return Array(b.new(_sorted_values(b, x, k, stable=stable), layouts.like(x.ref)))


@emits(np.ndarray.sort)
def _sort_in_place(
    b: Builder, a: Arg, axis: Arg = -1, kind: Arg = None, order: Arg = None, *, stable: Arg = None
) -> None:
    x = arrays.as_array(b, a)
    arrays.assign(b, x, _sort(b, x, arrays.as_axis(b, axis, x.ref.rank), kind, order, stable=stable))


def _partitioned(b: Builder, a: Arg, kth: Arg, axis: Arg, kind: Arg, order: Arg) -> tuple[Array, int]:
    """Check the arguments of a partition. A sorted array is partitioned at every place."""
    _check_options(b, order=order)
    if kind != "introselect":
        raise Throw(ValueError(f"select kind must be 'introselect' (got {kind!r})"))
    (x, k), places = shaping.flat_or_along(b, a, axis), arrays.as_array(b, kth).ref
    if places.dtype.kind not in "iu":
        raise Throw((ValueError if places.dtype.kind == "b" else TypeError)("Partition index must be integer"))
    if places.rank > 1:
        raise Throw(ValueError("kth array must have dimension <= 1"))
    shape, at = b.shape(x.ref), b.cast(b.read(places), INT)
    inside = b.reduce(b.emit(ew.WITHIN, indexing.from_end(b, at, shape[k]), shape[k]), "minimum", range(at.rank))
    b.check(b.emit(ew.OR, inside, arrays.is_empty(b, shape)), ValueError, "kth is out of bounds ({})", shape[k])
    return x, k


@emits(np.partition)
def _partition(b: Builder, a: Arg, kth: Arg, axis: Arg = -1, kind: Arg = "introselect", order: Arg = None) -> Array:
    return _sort(b, *_partitioned(b, a, kth, axis, kind, order))


@emits(np.ndarray.partition)
def _partition_in_place(
    b: Builder, a: Arg, kth: Arg, axis: Arg = -1, kind: Arg = "introselect", order: Arg = None
) -> None:
    _sort_in_place(b, _partitioned(b, a, kth, axis, kind, order)[0], axis)


@emits(np.argpartition, np.ndarray.argpartition)
def _argpartition(b: Builder, a: Arg, kth: Arg, axis: Arg = -1, kind: Arg = "introselect", order: Arg = None) -> Array:
    return sorting_indices(b, *_partitioned(b, a, kth, axis, kind, order))


@emits(np.lexsort)
def _lexsort(b: Builder, keys: Arg, axis: Arg = -1) -> Data:
    message, shapes_differ = "need sequence of keys with len > 0 in lexsort", "all keys need to be the same shape"
    if isinstance(keys, tuple | list):
        if not keys:
            raise Throw(TypeError(message))
        columns = [arrays.as_array(b, key) for key in keys]
        shape = b.shape(columns[0].ref)
        for column in columns:
            if column.ref.rank != len(shape):
                raise Throw(ValueError(shapes_differ))
            for m, n in zip(b.shape(column.ref), shape):
                arrays.require_equal(b, m, n, shapes_differ)
    else:
        table = indexing.rows(b, arrays.as_array(b, keys))
        b.check(b.emit(ew.LESS, ZERO, table.length), TypeError, message)
        shape = b.shape(arrays.as_array(b, table.get(ZERO)).ref)
    if not shape:
        return np.int64(0)
    k = arrays.as_axis(b, axis, len(shape))
    order = Array(b.new(axis_slices.coordinate(b, shape, k)))

    def sort_by(key: Array) -> None:
        b.write(order.ref, _picked(b, order, sorting_indices(b, Array(b.new(_picked(b, key, order, k))), k), k))

    if isinstance(keys, tuple | list):
        for column in columns:
            sort_by(column)
    else:
        b.repeat(table.length, lambda i: sort_by(table.get(i)))
    return order


@emits(np.searchsorted, np.ndarray.searchsorted)
def _searchsorted(b: Builder, a: Arg, v: Arg, side: Arg = "left", sorter: Arg = None) -> Data:
    if side not in ("left", "right"):
        raise Throw(ValueError(f"search side must be 'left' or 'right' (got {side!r})"))
    table, wanted = arrays.as_array(b, a).ref, arrays.as_array(b, v).ref
    if table.rank != 1:
        raise Throw(ValueError("the array to search must be 1-dimensional"))
    (n,), dtype = b.shape(table), np.result_type(table.dtype, wanted.dtype)
    order = None if sorter is None else arrays.as_array(b, sorter)
    if order is not None:
        if order.ref.rank != 1 or dtype_of(order).kind not in "iu":
            raise Throw(TypeError("sorter must be a 1-dimensional array of integers"))
        arrays.require_equal(b, b.shape(order.ref)[0], n, "sorter.size must equal a.size")
    bits = bit_length(b, n)

    def entry(i: Value) -> Value:
        if order is not None:
            i = b.cast(b.read(order.ref, i), INT)
            b.check(b.emit(ew.WITHIN, i, n), ValueError, "Sorter index out of range.")
        return b.cast(b.read(table, i), dtype)

    def search(at: Sequence[Value]) -> Value:
        """Settle the bits of the answer, from the highest down."""
        x = b.cast(b.read(wanted, *at), dtype)

        def settle(step: Value, count: Value) -> list[Value]:
            more = b.add(count, b.emit(ew.LEFT_SHIFT, ONE, b.subtract(b.subtract(bits, ONE), step)))
            more = b.emit(ew.MINIMUM, more, n)
            y = entry(b.subtract(more, ONE))
            return [
                b.where(precedes(b, y, x), more, count) if side == "left" else b.where(precedes(b, x, y), count, more)
            ]

        return b.repeat(bits, settle, ZERO)[0]

    if not wanted.rank:
        return number(search(()))
    out = b.alloc(b.shape(wanted), INT)
    indexing.for_each(b, b.shape(wanted), lambda at: b.write(out, search(at), *at))
    return Array(out)
