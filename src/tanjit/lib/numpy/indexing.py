"""`a[index]` and `a[index] = x`. Slices give views; integer arrays and masks gather and scatter."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import TypeGuard

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import FALSE, ONE, TRUE, ZERO, Value, const
from tanjit.core.ops import Window
from tanjit.core.types import BOOL, INT
from tanjit.lib import arrays, layouts
from tanjit.lib.conversions import index
from tanjit.lib.numpy import masks
from tanjit.lib.registry import emits, rule_of
from tanjit.lib.values import Arg, Array, Data, Items, Number, Throw, dtype_of, has_axes, is_data, is_number, number


def _out_of_bounds(axis: int) -> str:
    return f"index {{}} is out of bounds for axis {axis} with size {{}}"


def from_end(b: Builder, i: Value, n: Value) -> Value:
    """Count a negative index from the end."""
    if not i.rank and b.proves(i.form, speculate=True):
        return i
    return (
        b.add(i, n)
        if not i.rank and b.proves(-i.form - 1, speculate=True)
        else b.where(b.emit(ew.LESS, i, ZERO), b.add(i, n), i)
    )


def position(b: Builder, i: Value, n: Value, message: str, unused: Value = FALSE) -> Value:
    """An index, checked and made non-negative. `message` is given the index and the extent.

    A tensor of indices passes if it is `unused`.
    """
    k = from_end(b, i, n)
    if i.rank:
        bad = b.emit(ew.NOT, b.emit(ew.WITHIN, k, n))
        culprit = b.reduce(b.where(bad, i, const(-(2**63))), "maximum", range(i.rank))
        fine = b.emit(ew.NOT, b.reduce(bad, "maximum", range(i.rank)))
        b.check(b.emit(ew.OR, fine, unused), IndexError, message, culprit, n)
    elif not b.proves(k.form, n.form - 1 - k.form, speculate=True):
        b.check(b.emit(ew.WITHIN, k, n), IndexError, message, i, n)
    return k


def _bound(b: Builder, x: Arg, n: Value, low: Value, high: Value, default: Value) -> Value:
    if x is None:
        return default
    k = from_end(b, index(b, max(-(2**62), min(x, 2**62)) if type(x) is int else x), n)
    if not b.proves(k.form - low.form, speculate=True):
        k = b.emit(ew.MAXIMUM, k, low)
    return k if b.proves(high.form - k.form, speculate=True) else b.emit(ew.MINIMUM, k, high)


def steps_between(b: Builder, start: Value, stop: Value, step: Value) -> Value:
    """How many of `start, start + step, ...` come before `stop`; zero or less if none."""
    forward = TRUE if b.proves(step.form - 1, speculate=True) else b.emit(ew.LESS, ZERO, step)
    span = b.where(forward, b.subtract(stop, start), b.subtract(start, stop))
    wraps = b.emit(ew.OR, b.emit(ew.SUBTRACT_OVERFLOWS, stop, start), b.emit(ew.SUBTRACT_OVERFLOWS, start, stop))
    b.check(b.emit(ew.NOT, wraps), OverflowError, "the ends of this range are too far apart for 64 bits")
    stride = b.where(forward, step, b.emit(ew.NEGATIVE, b.emit(ew.MAXIMUM, step, const(1 - 2**63))))
    return span if stride is ONE else b.add(b.emit(ew.FLOOR_DIVIDE, b.subtract(span, ONE), stride), ONE)


def at_least_zero(b: Builder, n: Value) -> Value:
    return n if b.proves(n.form, speculate=True) else b.emit(ew.MAXIMUM, n, ZERO)


def resolve_slice(b: Builder, part: slice, n: Value) -> tuple[Value, Value, Value]:
    """The start, the step and the number of elements."""
    step = ONE if part.step is None else index(b, part.step)
    forward = TRUE if b.proves(step.form - 1, speculate=True) else b.emit(ew.LESS, ZERO, step)
    b.check(b.emit(ew.NOT_EQUAL, step, ZERO), ValueError, "slice step cannot be zero")
    low, high = b.where(forward, ZERO, const(-1)), b.where(forward, n, b.subtract(n, ONE))
    start = _bound(b, part.start, n, low, high, b.where(forward, low, high))
    stop = _bound(b, part.stop, n, low, high, b.where(forward, high, low))
    return start, step, at_least_zero(b, steps_between(b, start, stop, step))


def slice_indices(b: Builder, part: slice, n: Value) -> Value:
    """A tensor of the indices that a slice selects."""
    start, step, count = resolve_slice(b, part, n)
    return b.add(b.multiply(b.emit(ops.IOTA, count), step), start)


@dataclass(frozen=True)
class _Selection:
    view: Value
    """What the slices and single indices select."""
    picks: dict[int, Array]
    """For axes of the view, arrays of indices. They are checked only once they are known to select anything."""
    sources: dict[int, int]
    """For those picks that need the check, the axis of the array itself."""
    adjacent: bool
    is_element: bool
    copies: bool
    """A 0-d array selects as an int does, but gives a copy."""


def _parts(b: Builder, key: Arg) -> list[Data | slice | EllipsisType | None]:
    parts: list[Data | slice | EllipsisType | None] = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, tuple | list | Items):
            part = arrays.as_index_array(b, part)
        if is_data(part):
            if dtype_of(part).kind in "biu":
                parts.append(arrays.as_array(b, part) if dtype_of(part) == BOOL else part)
                continue
        elif part is None or part is Ellipsis or isinstance(part, slice):
            parts.append(part)
            continue
        message = "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean arrays"
        raise Throw(IndexError(f"{message} are valid indices"))
    return parts


def _width(part: Arg) -> int:
    return 0 if part is None or part is Ellipsis else part.ref.rank if _is_mask(part) else 1


def _is_mask(part: Arg) -> TypeGuard[Array]:
    return isinstance(part, Array) and part.ref.dtype == BOOL


def _select(b: Builder, ref: Value, key: Arg) -> _Selection:
    parts, shape = _parts(b, key), b.shape(ref)
    used, dots = sum(map(_width, parts)), sum(part is Ellipsis for part in parts)
    if dots > 1:
        raise Throw(IndexError("an index has more than one ellipsis"))
    if used > ref.rank:
        raise Throw(IndexError(f"too many indices for array: array is {ref.rank}-dimensional, but {used} were indexed"))
    places = [k for k, part in enumerate(parts) if is_data(part)]
    axes: list[tuple[int | None, Value, Value]] = []
    extents: list[Value] = []
    picks: dict[int, Array] = {}
    sources: dict[int, int] = {}

    def keep(start: Value, step: Value, extent: Value) -> None:
        axes.append((len(extents), start, step))
        extents.append(extent)

    for part in parts if dots else [*parts, ...]:
        axis = len(axes)
        if part is None:
            extents.append(ONE)
        elif isinstance(part, slice):
            keep(*resolve_slice(b, part, shape[axis]))
        elif part is Ellipsis:
            for n in shape[axis : axis + ref.rank - used]:
                keep(ZERO, ONE, n)
        elif _is_mask(part) and not part.ref.rank:  # it adds an axis, from which it takes one element or none
            picks[len(extents)] = Array(b.new(b.emit(ops.IOTA, b.cast(b.read(part.ref), INT))))
            extents.append(ONE)
        elif not has_axes(part):
            axes.append((None, position(b, index(b, part), shape[axis], _out_of_bounds(axis)), ZERO))
        else:
            for k, pick in enumerate(_mask_indices(b, part, shape[axis:]) if _is_mask(part) else [part]):
                picks[len(extents)] = pick
                if not _is_mask(part):
                    sources[len(extents)] = axis
                keep(ZERO, ONE, shape[axis + k])
    targets, starts, steps = (tuple(axis[k] for axis in axes) for k in range(3))
    view = b.view(Window(ref, targets, starts, steps, tuple(extents)))  # type: ignore[arg-type]
    adjacent = not places or places[-1] - places[0] < len(places)
    copies = any(isinstance(part, Array) for part in parts)
    return _Selection(view, picks, sources, adjacent, not extents and not dots, copies)


def _mask_indices(b: Builder, mask: Array, shape: Sequence[Value]) -> tuple[Array, ...]:
    message = "boolean index did not match indexed array: size of axis is {} but size of boolean axis is {}"
    for m, n in zip(b.shape(mask.ref), shape):
        arrays.require_equal(b, m, n, message, n, m, error=IndexError)
    return tuple(map(Array, masks.shared_positions(b, mask.ref)))


@emits(np.nonzero, np.ndarray.nonzero)
def nonzero(b: Builder, a: Arg) -> tuple[Array, ...]:
    mask = arrays.as_array(b, a, BOOL).ref
    if not mask.rank:
        raise Throw(ValueError("Calling nonzero on 0d arrays is not allowed."))
    return tuple(map(Array, masks.positions(b, mask, interleaved=True)))


def coordinates(b: Builder, ref: Value, key: Arg) -> tuple[Value, list[Value], list[Value]]:
    """A view, a tensor of indices for each of its axes, and the shape of those tensors."""
    return _coordinates(b, _select(b, ref, key))


def _coordinates(b: Builder, selection: _Selection) -> tuple[Value, list[Value], list[Value]]:
    view, picks = selection.view, dict(selection.picks)
    common = arrays.broadcast_shape(b, [b.shape(pick.ref) for pick in picks.values()], error=IndexError)
    unused = FALSE if len(picks) == 1 or b.proves(*(n.form - 1 for n in common)) else arrays.is_empty(b, common)
    for axis, source in selection.sources.items():
        given, message = b.cast(b.read(picks[axis].ref), INT), _out_of_bounds(source)
        picks[axis] = Array(b.new(position(b, given, b.shape(view)[axis], message, unused)))
    sliced, shape = [axis for axis in range(view.rank) if axis not in picks], b.shape(view)
    place = min(picks, default=0) if selection.adjacent else 0
    extents = [*(shape[axis] for axis in sliced[:place]), *common, *(shape[axis] for axis in sliced[place:])]
    indices = []
    for axis in range(view.rank):
        if axis in picks:
            x, axes = arrays.tensor(b, picks[axis], INT, common), tuple(range(place, place + len(common)))
        else:
            k = sliced.index(axis)
            x, axes = b.emit(ops.IOTA, shape[axis]), (k if k < place else k + len(common),)
        indices.append(b.emit(ops.EXPAND, x, *extents, axes=axes))
    return view, indices, extents


def _gathered_order(selection: _Selection, rank: int) -> tuple[int, ...]:
    """NumPy puts the axes of the index arrays outermost in memory, and the sliced ones as the array has them."""
    view, picks = selection.view, selection.picks
    sliced = [axis for axis in range(view.rank) if axis not in picks]
    if not sliced:
        return layouts.elementwise(list(picks.values()), rank)
    place, width = min(picks) if selection.adjacent else 0, rank - len(sliced)
    inner = [sliced.index(axis) for axis in view.ref.order if axis in sliced]
    return (*range(place, place + width), *(k if k < place else k + width for k in inner))


@emits(operator.getitem)
def getitem(b: Builder, a: Arg, key: Arg) -> Arg:
    if not isinstance(a, Array):
        if emitter := rule_of(a).subscript:
            return emitter(b, key)
        if isinstance(a, Number) and a.weak:
            raise Throw(TypeError("a Python number is not subscriptable"))
    return indexed(b, arrays.as_array(b, a), key)


def _element(b: Builder, ref: Value, key: Arg) -> list[Value] | None:
    """The checked indices, if the key is an int for each axis. Scalar code has little else, and needs no view."""
    parts = key if isinstance(key, tuple) else (key,)
    if not ref.rank or len(parts) != ref.rank or not all(type(x) is int or _is_int(x) for x in parts):
        return None
    return [position(b, index(b, x), n, _out_of_bounds(k)) for k, (x, n) in enumerate(zip(parts, b.shape(ref)))]


def _is_int(x: Arg) -> bool:
    return type(x) is Number and x.value.is_index


def indexed(b: Builder, a: Array, key: Arg) -> Data:
    if at := _element(b, a.ref, key):
        return number(b.read(a.ref, *at))
    selection = _select(b, a.ref, key)
    if selection.picks:
        view, indices, extents = _coordinates(b, selection)
        return Array(b.new(b.read(view, *indices), _gathered_order(selection, len(extents))))
    if selection.is_element:
        return number(b.read(selection.view))
    if selection.copies:
        return Array(b.new(b.read(selection.view), layouts.like(selection.view)))
    return Array(selection.view, a.writable)


@emits(operator.setitem)
def setitem(b: Builder, a: Arg, key: Arg, x: Arg) -> None:
    if not isinstance(a, Array):
        raise Throw(TypeError("a number does not support item assignment"))
    ref = arrays.writable(a)
    if _is_mask(key) and key.ref.rank == ref.rank and is_number(x) and all(map(b.equal, key.ref.extents, ref.extents)):
        b.write(ref, b.where(b.read(key.ref), arrays.converted(b, x, ref.dtype), b.read(ref)))
        return
    if at := _element(b, ref, key):
        b.write(ref, arrays.assigned_element(b, x, ref.dtype), *at)
        return
    selection, only = _select(b, ref, key), key[0] if isinstance(key, tuple) and len(key) == 1 else key
    if not is_number(x) and selection.picks and not isinstance(only, tuple | slice):
        only = arrays.as_index_array(b, only) if isinstance(only, Items) else arrays.as_array(b, only)
        if _is_mask(only) and only.ref.rank == ref.rank and arrays.as_array(b, x).ref.rank > 1:
            raise Throw(TypeError("NumPy boolean array indexing assignment requires a 0 or 1-dimensional input"))
    if selection.is_element and not selection.picks:
        b.write(selection.view, arrays.assigned_element(b, x, ref.dtype))
        return
    if not selection.picks:
        arrays.assign(b, Array(selection.view), x)
        return
    view, indices, extents = _coordinates(b, selection)
    given = arrays.converted(b, x, ref.dtype) if is_number(x) else arrays.assigned(b, x, ref.dtype, extents)
    sources = [by_element(b, x) for x in (given, *indices)]
    # One by one and in order, so that the last writer wins, and is the one that a gradient credits.
    for_each(b, extents, lambda at: b.write(view, *(source(at) for source in sources)))


def by_element(b: Builder, x: Value) -> Callable[[Sequence[Value]], Value]:
    """What reads the elements of a tensor inside a loop. Counters and the repeats of a broadcast are not stored."""
    if not x.rank:
        return lambda at: x
    if x.made_by(ops.IOTA):
        return operator.itemgetter(0)
    if expand := x.made_by(ops.EXPAND):
        source, axes = by_element(b, expand.operands[0]), expand["axes"]
        return lambda at: source([ZERO if axis is None else at[axis] for axis in axes])
    stored = b.new(x)
    return lambda at: b.read(stored, *at)


def for_each(
    b: Builder, extents: Sequence[Value], visit: Callable[[tuple[Value, ...]], object], at: tuple[Value, ...] = ()
) -> None:
    if len(at) == len(extents):
        visit(at)
    else:
        b.repeat(extents[len(at)], lambda i: for_each(b, extents, visit, (*at, i)))


def rows(b: Builder, a: Array) -> Items:
    """What iterating over an array gives."""
    if not a.ref.rank:
        raise Throw(TypeError("a 0-d array has no axis to iterate over"))
    if a.ref.rank == 1:
        return Items(b.shape(a.ref)[0], lambda i: number(b.read(a.ref, i)))
    return Items(b.shape(a.ref)[0], lambda i: Array(arrays.row_of(b, a.ref, i), a.writable))
