"""Copies of an array with slices put in or left out."""

from __future__ import annotations

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import FALSE, ONE, TRUE, ZERO, Value
from tanjit.core.types import BOOL, INT
from tanjit.errors import CompileError
from tanjit.lib import arrays, layouts
from tanjit.lib.conversions import index
from tanjit.lib.numpy import axis_slices, creation, indexing
from tanjit.lib.numpy.manipulation import joining, rearranging, shaping
from tanjit.lib.registry import emits
from tanjit.lib.values import Arg, Array, Data, Items, Throw, dtype_of, is_number, number, rank_of

_OUT_OF_BOUNDS = "index {} is out of bounds for an axis with size {}"


def _along(b: Builder, arr: Arg, axis: Arg) -> tuple[Value, int, Value]:
    x, place = shaping.flat_or_along(b, arr, axis)
    return x.ref, place, b.shape(x.ref)[place]


def _as_key(b: Builder, obj: Arg) -> Data:
    return arrays.as_index_array(b, obj) if isinstance(obj, tuple | list | Items) else arrays.as_operand(b, obj)


def _around(b: Builder, ref: Value, axis: int, stop: Value, start: Value) -> tuple[Array, Array]:
    """What comes before `stop`, and what comes from `start` on."""
    rest = b.subtract(b.shape(ref)[axis], start)
    return Array(axis_slices.slab(b, ref, axis, ZERO, stop)), Array(axis_slices.slab(b, ref, axis, start, rest))


def _others(b: Builder, n: Value, key: Arg) -> Array:
    """The places below `n` that `key` does not select."""
    kept = Array(b.new(b.emit(ops.EXPAND, TRUE, n, axes=())))
    indexing.setitem(b, kept, key, number(FALSE))
    return indexing.nonzero(b, kept)[0]


@emits(np.delete)
def _delete(b: Builder, arr: Arg, obj: Arg, axis: Arg = None) -> Array:
    ref, place, n = _along(b, arr, axis)
    key = obj if isinstance(obj, slice) else _as_key(b, obj)
    if not isinstance(key, slice) and dtype_of(key) == BOOL:
        message = "a boolean `obj` must be a vector as long as the axis"
        if not isinstance(key, Array) or key.ref.rank != 1:
            raise Throw(ValueError(message))
        arrays.require_equal(b, b.shape(key.ref)[0], n, message)
    if is_number(key) and dtype_of(key).kind in "iu":
        i = indexing.position(b, index(b, key), n, _OUT_OF_BOUNDS)
        return _c_or_fortran(b, joining.concatenate(b, _around(b, ref, place, i, b.add(i, ONE)), place), ref)
    rest = Array(b.new(axis_slices.gathered(b, ref, place, b.read(_others(b, n, key).ref))))
    if isinstance(key, slice) or (dtype_of(key) != BOOL and all(m is ONE for m in arrays.shape_of(b, key))):
        return _c_or_fortran(b, rest, ref)
    return layouts.as_original(b, rest, np.delete, Array(ref), [], place)


def _c_or_fortran(b: Builder, edited: Array, source: Value) -> Array:
    return layouts.stored(b, edited, creation.layout_for("A", source.rank, source))


@emits(np.insert)
def _insert(b: Builder, arr: Arg, obj: Arg, values: Arg, axis: Arg = None) -> Array:
    ref, place, n = _along(b, arr, axis)
    if isinstance(obj, slice):
        obj = Array(b.new(indexing.slice_indices(b, obj, n)))
    key = _as_key(b, obj)
    if dtype_of(key).kind not in "iu":
        raise CompileError("np.insert at places that are not integers can't be compiled", "Use np.flatnonzero.")
    if rank_of(key) > 1:
        raise Throw(ValueError("`insert` takes a number or a vector as `obj`"))
    given = arrays.tensor(b, key, INT)
    places, new = indexing.from_end(b, given, n), arrays.as_array(b, values, ref.dtype)
    axis_slices.require_all(
        b, b.emit(ew.WITHIN, places, b.add(n, ONE)), IndexError, "a place to insert at is out of bounds"
    )
    new = axis_slices.with_ones(b, new, max(ref.rank - new.ref.rank, 0))
    if not places.rank:
        return _insert_run(b, ref, place, places, rearranging.moveaxis(b, new, 0, place))
    stored, (count,) = b.new(places), b.shape(places)
    # A single place takes any number of slices, where several places take one each.
    (joined,) = b.branch(
        b.emit(ew.EQUAL, count, ONE),
        lambda: [_insert_run(b, ref, place, b.read(stored, ZERO), new).ref],
        lambda: [_insert_each(b, ref, place, stored, new).ref],
    )
    return Array(joined)


def _insert_run(b: Builder, ref: Value, axis: int, at: Value, new: Array) -> Array:
    run = creation.allocate(b, axis_slices.replaced(b.shape(ref), axis, b.shape(new.ref)[axis]), ref.dtype)
    arrays.assign(b, run, new)
    before, after = _around(b, ref, axis, at, at)
    return _c_or_fortran(b, joining.concatenate(b, [before, run, after], axis), ref)


def _insert_each(b: Builder, ref: Value, axis: int, places: Value, new: Array) -> Array:
    """A counting sort tells where each new slice lands: after the old ones and the new ones that precede it."""
    n, (count,) = b.shape(ref)[axis], b.shape(places)
    order = creation.layout_for("A", ref.rank, ref)
    out = creation.allocate(b, axis_slices.replaced(b.shape(ref), axis, b.add(n, count)), ref.dtype, order)
    free, landed = b.new(b.emit(ops.EXPAND, ZERO, b.add(n, ONE), axes=())), b.alloc([count], INT)
    b.repeat(count, lambda i: b.accumulate(free, ONE, b.read(places, i)))

    def reserve(gap: Value, start: Value) -> list[Value]:
        taken = b.read(free, gap)
        b.write(free, start, gap)
        return [b.add(b.add(start, taken), ONE)]

    def land(i: Value) -> None:
        gap = b.read(places, i)
        b.write(landed, b.read(free, gap), i)
        b.accumulate(free, ONE, gap)

    b.repeat(b.add(n, ONE), reserve, ZERO)
    b.repeat(count, land)
    lead = (slice(None),) * axis
    indexing.setitem(b, out, (*lead, Array(landed)), new)
    indexing.setitem(b, out, (*lead, Array(axis_slices.slab(b, free, 0, ZERO, n))), Array(ref))
    return out


@emits(np.trim_zeros)
def _trim_zeros(b: Builder, filt: Arg, trim: Arg = "fb") -> Data:
    if not isinstance(filt, Array) or filt.ref.rank != 1:
        raise CompileError(
            "np.trim_zeros compiles only for a one-dimensional array", "Pass one, or slice by np.nonzero."
        )
    if not isinstance(trim, str) or trim.lower() not in ("fb", "bf", "f", "b"):
        raise Throw(ValueError(f"`trim` takes the letters 'f' and 'b', not {trim!r}"))
    (n,), kept = b.shape(filt.ref), b.cast(b.read(filt.ref), BOOL)
    i = b.emit(ops.IOTA, n)
    start = b.emit(ew.MINIMUM, b.reduce(b.where(kept, i, n), "minimum", [0]), n) if "f" in trim.lower() else ZERO
    stop = b.emit(ew.MAXIMUM, b.reduce(b.where(kept, b.add(i, ONE), ZERO), "maximum", [0]), ZERO)
    return indexing.indexed(b, filt, slice(number(start), number(stop) if "b" in trim.lower() else None))
