"""Copies of an array that repeat or shift it."""

from __future__ import annotations

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.core.symbolic.affine import MAX_EXTENT
from tanjit.core.types import INT
from tanjit.lib import arrays, layouts
from tanjit.lib.conversions import index
from tanjit.lib.numpy import axis_slices, creation
from tanjit.lib.numpy.manipulation import shaping
from tanjit.lib.python import operators
from tanjit.lib.registry import emits
from tanjit.lib.values import Arg, Array, Throw

_REACH = 4
"""The largest shift that counts as a stencil's."""


@emits(np.tile)
def _tile(b: Builder, A: Arg, reps: Arg) -> Array:
    x, counts = arrays.as_array(b, A), [axis_slices.extent(b, n) for n in arrays.as_shape(b, reps)]
    x = axis_slices.with_ones(b, x, max(len(counts) - x.ref.rank, 0))
    pairs = list(zip([*[ONE] * (x.ref.rank - len(counts)), *counts], b.shape(x.ref)))
    extents = [axis_slices.extent_product(b, count, n) for count, n in pairs]
    axes = tuple(range(1, 2 * len(pairs), 2))
    copies = b.emit(ops.EXPAND, b.read(x.ref), *(n for pair in pairs for n in pair), axes=axes)
    return Array(b.emit(ops.RESHAPE, b.new(copies), *extents))


@emits(np.repeat, np.ndarray.repeat)
def _repeat(b: Builder, a: Arg, repeats: Arg, axis: Arg = None) -> Array:
    x, place = shaping.flat_or_along(b, a, axis, scalars=True)
    counts, shape = arrays.as_integers(b, repeats, "safe"), b.shape(x.ref)
    n = shape[place]
    if counts.rank > 1:
        raise Throw(ValueError("the repeats must be a number or one-dimensional"))
    if not counts.rank:
        total = axis_slices.extent_product(b, n, axis_slices.extent(b, counts))
        axes = tuple(k + (k > place) for k in range(len(shape)))
        copies = b.emit(ops.EXPAND, b.read(x.ref), *axis_slices.replaced(shape, place, n, counts), axes=axes)
        return Array(b.emit(ops.RESHAPE, b.new(copies), *axis_slices.replaced(shape, place, total)))
    arrays.broadcast_shape(b, [b.shape(counts)], into=[n])
    each = arrays.stretched(b, b.new(counts), [n])

    def count(i: Value, total: Value) -> list[Value]:
        times = axis_slices.extent(b, b.read(each, i), "repeats may not contain negative values.")
        return [axis_slices.extent(b, b.add(total, times))]

    sources = creation.allocate(b, b.repeat(n, count, ZERO), INT).ref

    def fill(i: Value, offset: Value) -> list[Value]:
        times = b.emit(ew.MINIMUM, b.emit(ew.MAXIMUM, b.read(each, i), ZERO), const(MAX_EXTENT))
        b.repeat(times, lambda j: b.write(sources, i, b.add(offset, j)))
        return [b.add(offset, times)]

    b.repeat(n, fill, ZERO)
    return Array(b.new(axis_slices.gathered(b, x.ref, place, b.read(sources))))


def _cycled(b: Builder, values: Value, places: Value) -> Value:
    """The elements of a vector that is not empty at `places`, which are not negative, starting again at its end."""
    return b.read(values, b.emit(ew.REMAINDER, places, b.emit(ew.MAXIMUM, b.shape(values)[0], ONE)))


@emits(np.resize)
def _resize(b: Builder, a: Arg, new_shape: Arg) -> Array:
    values = shaping.ravel(b, a).ref
    out = creation.allocate(b, arrays.as_shape(b, new_shape), values.dtype)
    flat = shaping.ravel(b, out).ref

    def fill(x: Value) -> list[Value]:
        b.write(flat, x)
        return []

    some = b.emit(ew.LESS, ZERO, b.shape(values)[0])
    b.branch(
        some, lambda: fill(_cycled(b, values, b.emit(ops.IOTA, *b.shape(flat)))), lambda: fill(const(0, flat.dtype))
    )
    return out


@emits(np.roll)
def roll(b: Builder, a: Arg, shift: Arg, axis: Arg = None) -> Array:
    x = arrays.as_array(b, a)
    if axis is None:
        return Array(b.emit(ops.RESHAPE, roll(b, shaping.ravel(b, x), shift, 0).ref, *b.shape(x.ref)))
    given = (axis_slices.spelled(b, z, "a shift") for z in (shift, axis))
    shifts, axes = (z if isinstance(z, list) else [z] for z in given)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise Throw(ValueError("`shift` and `axis` cannot be broadcast together"))
    shape, moves = b.shape(x.ref), dict[int, Value]()
    pairs = zip(shifts * (len(axes) if len(shifts) == 1 else 1), axes * len(shifts))
    steps = [(arrays.as_axis(b, along, len(shape)), index(b, operators.to_int(b, amount))) for amount, along in pairs]
    if steps and _is_a_stencil(b, x.ref, steps):
        rolled = b.read(x.ref)
        for k, step in steps:
            rolled = b.emit(ops.ROTATE, rolled, axis=k, places=step.form.constant)
        return Array(b.new(rolled, layouts.like(x.ref)))
    for k, step in steps:
        moves[k] = _wrapped(b, b.add(_wrapped(b, step, shape[k]), moves[k]) if k in moves else step, shape[k])
    out = b.alloc(shape, x.ref.dtype, layouts.like(x.ref))
    pieces = [(out, x.ref)]
    for k, move in moves.items():
        rest = b.subtract(shape[k], move)
        pieces = [
            (axis_slices.slab(b, target, k, to, count), axis_slices.slab(b, source, k, start, count))
            for target, source in pieces
            for to, start, count in ((move, ZERO, rest), (ZERO, rest, move))
        ]
    for target, source in pieces:
        b.write(target, b.read(source))
    return Array(out)


def _is_a_stencil(b: Builder, ref: Value, steps: list[tuple[int, Value]]) -> bool:
    """Whether it moves long rows by a few places. Lanes then read them where they lie, but for the rows' ends."""
    reaches = {k: abs(step.form.constant) for k, step in steps if not step.form.terms}
    is_near = len(reaches) == len(steps) and max(reaches.values()) <= _REACH
    is_long = (ref.extents[ref.ref.order[-1]].example or 0) >= b.target.thresholds.rotated_row
    if not (is_near and is_long and b.target.has_lanes):
        return False
    return b.proves(*(ref.extents[k] - reach for k, reach in reaches.items()), speculate=True)


def _wrapped(b: Builder, shift: Value, n: Value) -> Value:
    """A shift between 0 and `n` that does the same. For the small shifts of a stencil it is affine."""
    for candidate in (shift, b.add(shift, n)) if shift.form.static is not None else ():
        if b.proves(candidate.form, n.form - candidate.form, speculate=True):
            return candidate
    return b.emit(ew.REMAINDER, shift, b.emit(ew.MAXIMUM, n, ONE))
