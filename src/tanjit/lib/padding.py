"""Copies of an array that repeat, shift or extend it."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.affine import MAX_EXTENT
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.core.types import FLOAT, INT
from tanjit.errors import CompileError
from tanjit.lib import arrays, creation, joining, operators, shaping, slabs
from tanjit.lib.registry import EMITTERS, emits
from tanjit.lib.values import Array, Throw, dtype_of, index, is_number, number, promote, scalar


@emits(np.tile)
def _tile(b: Builder, A: Any, reps: Any) -> Array:
    x, counts = arrays.as_array(b, A), [slabs.extent(b, n) for n in arrays.as_shape(b, reps)]
    x = slabs.with_ones(b, x, max(len(counts) - x.ref.rank, 0))
    pairs = list(zip([*[ONE] * (x.ref.rank - len(counts)), *counts], b.shape(x.ref)))
    extents = [slabs.extent_product(b, count, n) for count, n in pairs]
    axes = tuple(range(1, 2 * len(pairs), 2))
    copies = b.emit(ops.EXPAND, b.read(x.ref), *(n for pair in pairs for n in pair), axes=axes)
    return Array(b.emit(ops.RESHAPE, b.new(copies), *extents))


def flat_or_along(b: Builder, a: Any, axis: Any) -> tuple[Array, int]:
    """The array and the axis to work along, for a function that flattens when `axis` is None."""
    x = arrays.as_array(b, a)
    if axis is None or not x.ref.rank:
        x = shaping.ravel(b, x)
    return x, arrays.as_axis(b, 0 if axis is None else axis, x.ref.rank)


def as_integers(b: Builder, x: Any, casting: str = "same_kind") -> Value:
    """Counts or indices, as int64. NumPy converts Python's numbers, and casts an array only by the rule."""
    if isinstance(x, Array):
        joining.require_cast(x.ref.dtype, INT, casting)
    return arrays.element(b, x, INT) if is_number(x) else b.read(arrays.as_array(b, x, INT).ref)


@emits(np.repeat, np.ndarray.repeat)
def _repeat(b: Builder, a: Any, repeats: Any, axis: Any = None) -> Array:
    x, place = flat_or_along(b, a, axis)
    counts, shape = as_integers(b, repeats, "safe"), b.shape(x.ref)
    n = shape[place]
    if counts.rank > 1:
        raise Throw(ValueError("the repeats must be a number or one-dimensional"))
    if not counts.rank:
        total = slabs.extent_product(b, n, slabs.extent(b, counts))
        axes = tuple(k + (k > place) for k in range(len(shape)))
        copies = b.emit(ops.EXPAND, b.read(x.ref), *slabs.replaced(shape, place, n, counts), axes=axes)
        return Array(b.emit(ops.RESHAPE, b.new(copies), *slabs.replaced(shape, place, total)))
    arrays.broadcast_shape(b, [b.shape(counts)], into=[n])
    each = arrays.stretched(b, b.new(counts), [n])

    def count(i: Value, total: Value) -> list[Value]:
        times = slabs.extent(b, b.read(each, i), "repeats may not contain negative values.")
        return [slabs.extent(b, b.add(total, times))]

    sources = creation.allocate(b, b.repeat(n, count, ZERO), INT).ref

    def fill(i: Value, offset: Value) -> list[Value]:
        times = b.emit(ew.MINIMUM, b.emit(ew.MAXIMUM, b.read(each, i), ZERO), const(MAX_EXTENT))
        b.repeat(times, lambda j: b.write(sources, i, b.add(offset, j)))
        return [b.add(offset, times)]

    b.repeat(n, fill, ZERO)
    return Array(b.new(slabs.gathered(b, x.ref, place, b.read(sources))))


def cycled(b: Builder, values: Value, places: Value) -> Value:
    """The elements of a vector that is not empty at `places`, which are not negative, starting again at its end."""
    return b.read(values, b.emit(ew.REMAINDER, places, b.emit(ew.MAXIMUM, b.shape(values)[0], ONE)))


@emits(np.resize)
def _resize(b: Builder, a: Any, new_shape: Any) -> Array:
    values = shaping.ravel(b, a).ref
    out = creation.allocate(b, arrays.as_shape(b, new_shape), values.dtype)
    flat = shaping.ravel(b, out).ref

    def fill(x: Value) -> list[Value]:
        b.write(flat, x)
        return []

    some = b.emit(ew.LESS, ZERO, b.shape(values)[0])
    b.branch(
        some, lambda: fill(cycled(b, values, b.emit(ops.IOTA, *b.shape(flat)))), lambda: fill(const(0, flat.dtype))
    )
    return out


@emits(np.roll)
def _roll(b: Builder, a: Any, shift: Any, axis: Any = None) -> Array:
    x = arrays.as_array(b, a)
    if axis is None:
        return Array(b.emit(ops.RESHAPE, _roll(b, shaping.ravel(b, x), shift, 0).ref, *b.shape(x.ref)))
    shifts, axes = (slabs.spelled(b, z, "a shift") for z in (shift, axis))
    shifts, axes = (z if isinstance(z, list) else [z] for z in (shifts, axes))
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise Throw(ValueError("`shift` and `axis` cannot be broadcast together"))
    shape, moves = b.shape(x.ref), dict[int, Value]()
    for amount, along in zip(shifts * (len(axes) if len(shifts) == 1 else 1), axes * len(shifts)):
        k = arrays.as_axis(b, along, len(shape))
        step = index(b, operators.to_int(b, amount))
        moves[k] = _wrapped(b, b.add(_wrapped(b, step, shape[k]), moves[k]) if k in moves else step, shape[k])
    out = b.alloc(shape, x.ref.dtype, x.ref.ref.order)
    pieces = [(out, x.ref)]
    for k, move in moves.items():
        rest = b.subtract(shape[k], move)
        pieces = [
            (slabs.slab(b, target, k, to, count), slabs.slab(b, source, k, start, count))
            for target, source in pieces
            for to, start, count in ((move, ZERO, rest), (ZERO, rest, move))
        ]
    for target, source in pieces:
        b.write(target, b.read(source))
    return Array(out)


def _wrapped(b: Builder, shift: Value, n: Value) -> Value:
    """A shift between 0 and `n` that does the same. For the small shifts of a stencil it is affine."""
    for candidate in (shift, b.add(shift, n)) if shift.form.static is not None else ():
        if b.proves(candidate.form, n.form - candidate.form, wish=True):
            return candidate
    return b.emit(ew.REMAINDER, shift, b.emit(ew.MAXIMUM, n, ONE))


# np.pad

_STATISTICS = {"maximum": np.max, "minimum": np.min, "mean": np.mean}
_OPTIONS = {
    "constant": "constant_values", "linear_ramp": "end_values", "reflect": "reflect_type", "symmetric": "reflect_type",
    "edge": None, "wrap": None, "empty": None, **dict.fromkeys((*_STATISTICS, "median"), "stat_length"),
}  # fmt: skip


def _pairs(b: Builder, x: Any, rank: int, what: str) -> list[list[Any]]:
    """For each axis, a value for before and one for after."""
    try:
        pairs: list[list[Any]] = np.broadcast_to(np.array(slabs.spelled(b, x, what), object), (rank, 2)).tolist()
    except ValueError:
        pairs = [[[]]]
    if any(isinstance(item, list) for pair in pairs for item in pair):
        raise Throw(ValueError(f"{what} cannot be broadcast to a pair for each of {rank} axes"))
    return pairs


def _width(b: Builder, x: Any) -> Value:
    if not is_number(x):
        raise CompileError("this `pad_width` can't be compiled", "Give a number, a pair, or a pair for each axis.")
    if dtype_of(x).kind != "i":
        raise Throw(TypeError("`pad_width` must be of integral type."))
    return slabs.extent(b, index(b, x), "index can't contain negative values")


@emits(np.pad)
def _pad(b: Builder, array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Array:
    x = arrays.as_array(b, array).ref
    if not isinstance(mode, str):
        raise CompileError("padding by a function can't be compiled", "Pad with zeros, and then fill the margins.")
    if mode not in _OPTIONS or options.keys() - {_OPTIONS[mode]}:
        raise Throw(ValueError(f"mode {mode!r} with the keywords {sorted(options)} is not supported"))
    widths = [[_width(b, n) for n in pair] for pair in _pairs(b, pad_width, x.rank, "`pad_width`")]
    default = None if _OPTIONS[mode] == "stat_length" else 0
    settings = _pairs(b, next(iter(options.values()), default), x.rank, f"`{_OPTIONS[mode]}`")
    shape = b.shape(x)
    extents = [b.add(b.add(before, n), after) for (before, after), n in zip(widths, shape)]
    out = creation.allocate(b, extents, x.dtype, creation.layout_for("A", x.rank, x))
    # Region k is padded along the axes before k, so that the corners are made from the margins before them.
    regions = [out.ref]
    for k in reversed(range(x.rank)):
        regions.insert(0, slabs.slab(b, regions[0], k, widths[k][0], shape[k]))
    b.write(regions[0], b.read(x))
    for k, (n, (before, after)) in enumerate(zip(shape, widths) if mode != "empty" else ()):
        if mode != "constant" and not b.proves(n.form - 1, wish=True):
            fine = b.emit(ew.OR, b.emit(ew.LESS, ZERO, n), b.emit(ew.EQUAL, b.add(before, after), ZERO))
            b.check(fine, ValueError, f"can't extend empty axis {k} using modes other than 'constant' or 'empty'")
        for side, (start, width) in enumerate(((ZERO, before), (b.add(before, n), after))):
            margin = slabs.slab(b, regions[k + 1], k, start, width)

            def fill(k: int = k, side: int = side, margin: Value = margin) -> list[Value]:
                b.write(margin, _margin(b, mode, settings[k][side], regions[k], k, side, b.shape(margin)))
                return []

            b.branch(b.emit(ew.LESS, ZERO, width), fill)
    return out


def _margin(b: Builder, mode: str, setting: Any, inner: Value, axis: int, side: int, shape: tuple[Value, ...]) -> Value:
    """What goes before (side 0) or after `inner`, which is not empty along `axis`."""
    dtype, n, width = inner.dtype, b.shape(inner)[axis], shape[axis]
    if mode == "constant":
        return arrays.element(b, number(scalar(b, setting)), dtype)
    last = b.subtract(n, ONE)
    edge = arrays.tensor(b, Array(slabs.slab(b, inner, axis, last if side else ZERO, ONE)), dtype, shape)
    if mode == "edge":
        return edge
    if mode == "linear_ramp":
        wide = promote(Array(inner), setting, 1.0)
        end, i = scalar(b, setting, wide), slabs.coordinate(b, shape, axis)
        slope = b.emit(ew.DIVIDE, b.subtract(b.cast(edge, wide), end), b.cast(width, wide))
        ramp = b.add(b.multiply(b.cast(b.subtract(b.subtract(width, ONE), i) if side else i, wide), slope), end)
        return b.cast(b.emit(ew.FLOOR, ramp) if dtype.kind in "iu" else ramp, dtype)
    if _OPTIONS[mode] == "stat_length":
        return _statistic(b, mode, setting, inner, axis, side, shape)
    places = b.add(b.emit(ops.IOTA, width), n if side else b.emit(ew.NEGATIVE, width))
    if mode == "wrap":
        return slabs.gathered(b, inner, axis, b.emit(ew.REMAINDER, places, n))
    reach = last if mode == "reflect" else n
    phase = b.emit(ew.REMAINDER, places, b.emit(ew.MAXIMUM, b.add(reach, reach), ONE))
    mirrored = slabs.gathered(b, inner, axis, b.emit(ew.MINIMUM, phase, b.subtract(b.add(reach, last), phase)))
    if setting != "odd":
        return mirrored
    message = "an odd reflection that is wider than the array can't be compiled: pad in several steps"
    b.check(b.emit(ew.LESS_EQUAL, width, b.emit(ew.MAXIMUM, reach, ONE)), CompileError, message)
    wide = INT if dtype.kind == "b" else dtype
    edge = b.cast(edge, wide)
    return b.cast(b.subtract(b.add(edge, edge), b.cast(mirrored, wide)), dtype)


def _statistic(b: Builder, mode: str, length: Any, inner: Value, axis: int, side: int, shape: Any) -> Value:
    if mode not in _STATISTICS:
        raise CompileError(f"padding by the {mode} can't be compiled", "Work it out, and pass it as `constant_values`.")
    n = b.shape(inner)[axis]
    count = n if length is None else b.emit(ew.MINIMUM, n, slabs.extent(b, index(b, length)))
    sample = Array(slabs.slab(b, inner, axis, b.subtract(n, count) if side else ZERO, count))
    found = EMITTERS[_STATISTICS[mode]](b, sample, axis, keepdims=True)
    value = arrays.tensor(b, found, found.ref.dtype, shape)
    return b.cast(b.emit(ew.RINT, value) if inner.dtype.kind in "iu" and value.dtype == FLOAT else value, inner.dtype)
