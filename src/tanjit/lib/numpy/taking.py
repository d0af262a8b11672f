"""Read and write elements by lists of places and by masks, and convert between flat and full indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar, cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.core.types import BOOL, INT
from tanjit.errors import CompileError
from tanjit.lib import arrays, layouts
from tanjit.lib.conversions import scalar, spelled_out
from tanjit.lib.numpy import axis_slices, indexing, masks
from tanjit.lib.numpy.manipulation import joining, rearranging, shaping
from tanjit.lib.registry import declare, emits, emitter_of
from tanjit.lib.values import Arg, Array, Data, Items, Throw, dtype_of, is_number, is_weak, number, promote, rank_of

T = TypeVar("T")


def _placed(b: Builder, i: Value, n: Value, mode: Arg, invalid: str | None = None) -> Value:
    """Indices brought within `n` by NumPy's `mode`. With `invalid`, a negative one is that ValueError too."""
    if mode not in ("raise", "wrap", "clip", None):
        raise Throw(ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})"))
    if mode in ("wrap", "clip"):
        none = arrays.is_empty(b, b.shape(i))
        b.check(
            b.emit(ew.OR, b.emit(ew.LESS, ZERO, n), none),
            ValueError if invalid else IndexError,
            "an empty axis has no elements to choose from",
        )
        if mode == "wrap":
            return b.emit(ew.REMAINDER, i, b.emit(ew.MAXIMUM, n, ONE))
        return b.emit(ew.MAXIMUM, b.emit(ew.MINIMUM, i, b.subtract(n, ONE)), ZERO)
    if not invalid:
        return indexing.position(b, i, n, "index {} is out of bounds for size {}")
    axis_slices.require_all(b, b.emit(ew.WITHIN, i, n), ValueError, invalid)
    return i


@emits(np.take, np.ndarray.take)
def _take(b: Builder, a: Arg, indices: Arg, axis: Arg = None, out: Arg = None, mode: Arg = "raise") -> Data:
    x, place = shaping.flat_or_along(b, a, axis, scalars=True)
    places = _placed(b, arrays.as_integers(b, indices), b.shape(x.ref)[place], mode)
    return _delivered(b, axis_slices.gathered(b, x.ref, place, places), out, "take")


def _delivered(b: Builder, x: Value, out: Arg, name: str) -> Data:
    if out is not None and dtype_of(arrays.output(out)) != x.dtype:
        raise CompileError(f"np.{name} into an `out` of another dtype can't be compiled", "Assign its result instead.")
    return arrays.deliver(b, x, out, name)


def _along_axis(b: Builder, x: Array, indices: Arg, axis: Arg) -> tuple[Array, ...]:
    """The key that pairs `indices` with every other axis's own indices."""
    picks, shape = arrays.as_array(b, indices), b.shape(x.ref)
    place = arrays.as_axis(b, axis, len(shape))
    if picks.ref.dtype.kind not in "iu":
        raise Throw(IndexError("`indices` takes an array of integers"))
    if picks.ref.rank != len(shape):
        raise Throw(ValueError("`indices` needs as many axes as `arr`"))
    return tuple(
        picks if k == place else axis_slices.with_ones(b, Array(b.new(b.emit(ops.IOTA, n))), k, len(shape) - 1 - k)
        for k, n in enumerate(shape)
    )


@emits(np.take_along_axis)
def _take_along_axis(b: Builder, arr: Arg, indices: Arg, axis: Arg = -1) -> Data:
    x = shaping.ravel(b, arr) if axis is None else arrays.as_array(b, arr)
    return indexing.indexed(b, x, _along_axis(b, x, indices, 0 if axis is None else axis))


@emits(np.put_along_axis)
def _put_along_axis(b: Builder, arr: Arg, indices: Arg, values: Arg, axis: Arg) -> None:
    if axis is None:
        raise CompileError("np.put_along_axis without an axis can't be compiled", "Use np.put.")
    indexing.setitem(b, arr, _along_axis(b, _destination(arr), indices, axis), values)


def _destination(a: Arg) -> Array:
    if not isinstance(a, Array):
        raise Throw(TypeError("the destination must be a numpy.ndarray"))
    arrays.writable(a)
    return a


def unravelled(b: Builder, flat: Value, shape: Sequence[Value]) -> list[Value]:
    """The index along each axis, for places in C order that are within the shape."""
    found = []
    for n in reversed(shape[1:]):
        divisor = b.emit(ew.MAXIMUM, n, ONE)
        found.append(b.emit(ew.REMAINDER, flat, divisor))
        flat = b.emit(ew.FLOOR_DIVIDE, flat, divisor)
    return [flat, *reversed(found)] if shape else []


def _store(b: Builder, ref: Value, places: Value, source: Value, by_place: bool = False) -> None:
    """Write elements of `source`, again if they run out, to a vector of places in C order. The last writer wins."""
    targets, size = b.new(places), arrays.size_of(b, b.shape(source))

    def step(i: Value) -> None:
        place = b.read(targets, i)
        k = b.emit(ew.REMAINDER, place if by_place else i, b.emit(ew.MAXIMUM, size, ONE))
        b.write(ref, b.read(source, *unravelled(b, k, b.shape(source))), *unravelled(b, place, b.shape(ref)))

    b.repeat(b.where(b.emit(ew.LESS, ZERO, size), b.shape(targets)[0], ZERO), step)


def _snapshot(b: Builder, values: Arg, like: Value) -> Value:
    """A flat copy, for the functions that read their values before they write any. `flat` does not."""
    return b.new(b.read(shaping.ravel(b, arrays.as_array(b, values, like.dtype)).ref))


def _vector(b: Builder, x: Value) -> Value:
    return b.read(shaping.ravel(b, Array(b.new(x))).ref)


@emits(np.put)
def _put(b: Builder, a: Arg, ind: Arg, v: Arg, mode: Arg = "raise") -> None:
    ref = _destination(a).ref
    places = _vector(b, arrays.as_integers(b, ind, "safe"))
    _store(b, ref, _placed(b, places, arrays.size_of(b, b.shape(ref)), mode), _snapshot(b, v, ref))


@emits(np.ndarray.put)
def _put_method(b: Builder, a: Arg, indices: Arg, values: Arg, mode: Arg = "raise") -> None:
    _put(b, a, indices, values, mode)


def _flat_places(b: Builder, a: Array, key: Arg) -> Value:
    size = arrays.size_of(b, b.shape(a.ref))
    key = key[0] if isinstance(key, tuple) and len(key) == 1 else key
    if key is ... or isinstance(key, slice):
        return indexing.slice_indices(b, slice(None) if key is ... else key, size)
    key = None if isinstance(key, tuple) or key is None else arrays.as_operand(b, key)
    if key is None or dtype_of(key).kind not in "biu":
        raise Throw(IndexError("`flat` takes one integer, slice, or array of integers or bools"))
    if dtype_of(key) != BOOL:
        return _placed(b, arrays.tensor(b, key, INT), size, "raise")
    if not isinstance(key, Array) or key.ref.rank != 1:
        raise CompileError("`flat` with a mask that is not a vector can't be compiled", "Index the array itself.")
    b.check(b.emit(ew.EQUAL, b.shape(key.ref)[0], size), IndexError, "boolean index did not match the flat iterator")
    return b.read(indexing.nonzero(b, key)[0].ref)


def get_flat(b: Builder, a: Array, key: Arg) -> Data:
    """`a.flat[key]`."""
    ref = rearranging.at_least(1, b, a).ref
    return arrays.result(b, b.read(ref, *unravelled(b, _flat_places(b, a, key), b.shape(ref))))


def set_flat(b: Builder, a: Array, key: Arg, values: Arg) -> None:
    """`a.flat[key] = values`."""
    ref = _destination(a).ref
    if key is ... and is_number(values):
        return arrays.assign(b, a, values)
    places = _flat_places(b, a, key)
    if places.rank:
        return _store(b, ref, _vector(b, places), arrays.as_array(b, values, ref.dtype).ref)
    return b.write(ref, arrays.assigned_element(b, values, ref.dtype), *unravelled(b, places, b.shape(ref)))


def flat_as_array(b: Builder, a: Array) -> Array:
    """`np.asarray(a.flat)`: a view, or else a read-only copy."""
    axes, flat = layouts.long_axes(a.ref), shaping.ravel(b, a)
    is_copy = axes != sorted(axes) and b.proves(*(a.ref.extents[axis] - 2 for axis in axes), speculate=True)
    return Array(flat.ref, writable=False) if is_copy else flat


# The specialiser calls these as it does NumPy's functions, which gives them lists as the library takes them.
declare(get_flat, emitter=get_flat)
declare(set_flat, emitter=set_flat)


def _masked(b: Builder, a: Arg, mask: Arg, values: Arg) -> tuple[Value, Value, Value]:
    """The destination, the places that `mask` selects, and a flat copy of the values."""
    chosen, ref = shaping.ravel(b, mask), _destination(a).ref
    size = arrays.size_of(b, b.shape(ref))
    arrays.require_equal(b, b.shape(chosen.ref)[0], size, "mask and data must be the same size")
    places = b.read(indexing.nonzero(b, chosen)[0].ref)
    if isinstance(values, Array):
        arrays.require_cast(values.ref.dtype, ref.dtype, "safe")
    return ref, places, _snapshot(b, values, ref)


@emits(np.putmask)
def _putmask(b: Builder, a: Arg, /, mask: Arg, values: Arg) -> None:
    _store(b, *_masked(b, a, mask, values), by_place=True)


@emits(np.place)
def _place(b: Builder, arr: Arg, mask: Arg, vals: Arg) -> None:
    ref, places, values = _masked(b, arr, mask, vals)
    enough = b.emit(ew.OR, b.emit(ew.LESS, ZERO, *b.shape(values)), b.emit(ew.EQUAL, ZERO, *b.shape(places)))
    b.check(enough, ValueError, "Cannot insert from an empty array!")
    _store(b, ref, places, values)


@emits(np.copyto)
def _copyto(b: Builder, dst: Arg, src: Arg, casting: Arg = "same_kind", where: Arg = True) -> None:
    ref, source, mask = _destination(dst).ref, arrays.as_operand(b, src), arrays.as_mask(b, where)
    arrays.require_cast(promote(Array(ref), source) if is_weak(source) else dtype_of(source), ref.dtype, casting)
    extents = b.shape(ref)
    values = arrays.assigned(b, source, ref.dtype, extents) if rank_of(source) else arrays.tensor(b, source, ref.dtype)
    if where is not True:
        values = b.where(arrays.assigned(b, mask, BOOL, extents), values, b.read(ref))
    b.write(ref, values)


@emits(np.compress)
def _compress(b: Builder, condition: Arg, a: Arg, axis: Arg = None, out: Arg = None) -> Data:
    mask = arrays.as_array(b, condition)
    if mask.ref.rank != 1:
        raise Throw(ValueError("condition must be a 1-d array"))
    return _take(b, a, indexing.nonzero(b, mask)[0], axis, out)


@emits(np.ndarray.compress)
def _compress_method(b: Builder, a: Arg, condition: Arg, axis: Arg = None, out: Arg = None) -> Data:
    return _compress(b, condition, a, axis, out)


@emits(np.extract)
def _extract(b: Builder, condition: Arg, arr: Arg) -> Data:
    return _compress(b, shaping.ravel(b, condition), arr)


@emits(np.choose, np.ndarray.choose)
def _choose(b: Builder, a: Arg, choices: Arg, out: Arg = None, mode: Arg = "raise") -> Data:
    picks = Array(b.new(arrays.as_integers(b, arrays.as_array(b, a), "safe")))
    invalid = "invalid entry in choice array"
    if not isinstance(choices, tuple | list):
        table = arrays.as_array(b, choices)
        if not table.ref.rank:
            raise Throw(TypeError("the choices must be a sequence"))
        count, *each = b.shape(table.ref)
        axis_slices.require_positive(b, count, "there must be at least one choice")
        extents = arrays.broadcast_shape(b, [b.shape(picks.ref), each])
        rows = axis_slices.with_ones(b, rearranging.moveaxis(b, table, 0, -1), len(extents) - len(each))
        which = _placed(b, arrays.tensor(b, Array(arrays.stretched(b, picks.ref, extents)), INT), count, mode, invalid)
        others = [axis_slices.coordinate(b, extents, k) for k in range(len(extents))]
        return _delivered(b, b.read(arrays.stretched(b, rows.ref, [*extents, count]), *others, which), out, "choose")
    if not choices:
        raise Throw(ValueError("there must be at least one choice"))
    options = [arrays.as_operand(b, x) for x in choices]
    extents, dtype = arrays.broadcast_shape(b, [arrays.shape_of(b, x) for x in (picks, *options)]), promote(*options)
    which = _placed(b, b.read(arrays.stretched(b, picks.ref, extents)), const(len(options)), mode, invalid)
    chosen = b.spread(arrays.tensor(b, arrays.wrapping(options[0]), dtype, extents), which)
    for k, option in enumerate(options[1:], 1):
        chosen = b.where(
            b.emit(ew.EQUAL, which, const(k)), arrays.tensor(b, arrays.wrapping(option), dtype, extents), chosen
        )
    return _delivered(b, chosen, out, "choose")


@emits(np.select)
def _select(b: Builder, condlist: Arg, choicelist: Arg, default: Arg = 0) -> Array:
    tests, options = ([arrays.as_operand(b, x) for x in _items(b, given)] for given in (condlist, choicelist))
    if len(tests) != len(options) or not tests:
        raise Throw(ValueError("there must be as many choices as conditions, and at least one"))
    if any(dtype_of(test) != BOOL for test in tests):
        raise Throw(TypeError("each item of `condlist` must be an array of bools"))
    fallback = arrays.as_operand(b, default)
    dtype = promote(*options, fallback)
    extents = arrays.broadcast_shape(b, [arrays.shape_of(b, x) for x in (*tests, *options, fallback)])
    chosen = arrays.tensor(b, arrays.wrapping(fallback), dtype, extents)
    for test, option in zip(tests[::-1], options[::-1]):
        chosen = b.where(
            arrays.tensor(b, test, BOOL, extents), arrays.tensor(b, arrays.wrapping(option), dtype, extents), chosen
        )
    return Array(b.new(chosen))


def _items(b: Builder, x: Arg) -> Sequence[Arg]:
    if isinstance(x, tuple | list):
        return x
    items = x if isinstance(x, Items) else indexing.rows(b, arrays.as_array(b, x))
    return spelled_out(b, items, "the number of arrays")


# Where elements are


@emits(np.flatnonzero)
def _flatnonzero(b: Builder, a: Arg) -> Array:
    return indexing.nonzero(b, shaping.ravel(b, a))[0]


@emits(np.argwhere)
def _argwhere(b: Builder, a: Arg) -> Array:
    x = arrays.as_array(b, a)
    mask = arrays.as_array(b, rearranging.at_least(1, b, x), BOOL).ref
    found = joining.stack(b, list(map(Array, masks.positions(b, mask))))
    return shaping.permuted(b, Array(axis_slices.slab(b, found.ref, 0, ZERO, const(x.ref.rank))), (1, 0))


@emits(np.count_nonzero)
def _count_nonzero(b: Builder, a: Arg, axis: Arg = None, *, keepdims: Arg = False) -> Arg:
    count = emitter_of(np.sum)(b, arrays.as_array(b, a, BOOL), axis, keepdims=keepdims)
    sample: object = np.count_nonzero([])  # a Python int before NumPy 2.3
    return number(scalar(b, count), weak=True) if axis is None and is_number(count) and type(sample) is int else count


def _in_c_order(items: Sequence[T], order: Arg) -> Sequence[T]:
    if (order := arrays.as_order(order)) not in ("C", "F"):
        raise Throw(ValueError("only 'C' or 'F' order is permitted"))
    return items if order == "C" else items[::-1]


def checked_size(b: Builder, shape: Sequence[Value]) -> Value:
    size = ONE
    for n in shape:
        axis_slices.require_natural(b, n, "the dimensions must not be negative")
        b.check(b.emit(ew.NOT, b.emit(ew.MULTIPLY_OVERFLOWS, size, n)), ValueError, "the dimensions are too large")
        size = b.multiply(size, n)
    return size


def _indices(b: Builder, x: Arg) -> Array:
    given = arrays.as_array(b, x)
    if given.ref.dtype.kind not in "biu":
        raise Throw(TypeError("only int indices permitted"))
    return given


@emits(np.unravel_index)
def _unravel_index(b: Builder, indices: Arg, shape: Arg, order: Arg = "C") -> tuple[Arg, ...]:
    extents, given = _in_c_order(arrays.as_shape(b, shape), order), _indices(b, indices)
    flat = arrays.tensor(b, given, INT)
    if flat.rank and not extents:
        raise Throw(ValueError("multiple indices are not supported for 0d arrays"))
    _placed(b, flat, checked_size(b, extents), "raise", "an index is out of bounds for the shape")
    found = _in_c_order(unravelled(b, flat, extents), order)
    if not flat.rank:
        return tuple(map(number, found))
    # As in NumPy, they are views of one array, along its innermost axis.
    layout = (*layouts.elementwise([given], flat.rank), flat.rank)
    table = Array(b.alloc([*b.shape(flat), const(len(found))], INT, layout))
    columns = tuple(cast(Array, indexing.indexed(b, table, (..., k))) for k in range(len(found)))
    for column, i in zip(columns, found):
        b.write(column.ref, i)
    return columns


@emits(np.ravel_multi_index)
def _ravel_multi_index(b: Builder, multi_index: Arg, dims: Arg, mode: Arg = "raise", order: Arg = "C") -> Data:
    shape, parts = arrays.as_shape(b, dims), [_indices(b, x) for x in _items(b, multi_index)]
    modes = mode if isinstance(mode, tuple | list) else [mode] * len(shape)
    if not len(parts) == len(modes) == len(shape):
        raise Throw(ValueError(f"multi_index and the modes must be sequences of length {len(shape)}"))
    checked_size(b, shape)
    flat = ZERO
    for part, n, how in _in_c_order(list(zip(rearranging.broadcast_arrays(b, *parts), shape, modes)), order):
        i = _placed(b, arrays.tensor(b, part, INT), n, how, "invalid entry in coordinates array")
        flat = b.add(b.multiply(flat, n), i)
    return arrays.result(b, flat, layouts.elementwise(parts, flat.rank))
