"""`np.pad`. It allocates once, and fills the margins one axis after another, so the corners are NumPy's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value
from tanjit.core.types import FLOAT, INT
from tanjit.errors import CompileError
from tanjit.lib import arrays
from tanjit.lib.conversions import as_number, index, scalar
from tanjit.lib.numpy import axis_slices, creation
from tanjit.lib.registry import emits, emitter_of
from tanjit.lib.values import Arg, Array, Throw, dtype_of, is_number, number, promote

_STATISTICS = {"maximum": np.max, "minimum": np.min, "mean": np.mean}
_OPTIONS = {
    "constant": "constant_values", "linear_ramp": "end_values", "reflect": "reflect_type", "symmetric": "reflect_type",
    "edge": None, "wrap": None, "empty": None, **dict.fromkeys((*_STATISTICS, "median"), "stat_length"),
}  # fmt: skip


def _pairs(b: Builder, x: Arg, rank: int, what: str) -> list[list[Arg]]:
    """For each axis, a value for before and one for after."""
    try:
        pairs: list[list[Any]] = np.broadcast_to(np.array(axis_slices.spelled(b, x, what), object), (rank, 2)).tolist()
    except ValueError:
        pairs = [[[]]]
    if any(isinstance(item, list) for pair in pairs for item in pair):
        raise Throw(ValueError(f"{what} cannot be broadcast to a pair for each of {rank} axes"))
    return pairs


def _width(b: Builder, x: Arg) -> Value:
    if not is_number(x):
        raise CompileError("this `pad_width` can't be compiled", "Give a number, a pair, or a pair for each axis.")
    if dtype_of(x).kind != "i":
        raise Throw(TypeError("`pad_width` takes integers"))
    return axis_slices.extent(b, index(b, x), "`pad_width` can't be negative")


@emits(np.pad)
def _pad(b: Builder, array: Arg, pad_width: Arg, mode: Arg = "constant", **options: Arg) -> Array:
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
        regions.insert(0, axis_slices.slab(b, regions[0], k, widths[k][0], shape[k]))
    b.write(regions[0], b.read(x))
    for k, (n, (before, after)) in enumerate(zip(shape, widths) if mode != "empty" else ()):
        if mode != "constant" and not b.proves(n.form - 1, speculate=True):
            fine = b.emit(ew.OR, b.emit(ew.LESS, ZERO, n), b.emit(ew.EQUAL, b.add(before, after), ZERO))
            b.check(fine, ValueError, f"axis {k} is an empty axis, which only the modes 'constant' and 'empty' can pad")
        for side, (start, width) in enumerate(((ZERO, before), (b.add(before, n), after))):
            margin = axis_slices.slab(b, regions[k + 1], k, start, width)

            def fill(k: int = k, side: int = side, margin: Value = margin) -> list[Value]:
                b.write(margin, _margin(b, mode, settings[k][side], regions[k], k, side, b.shape(margin)))
                return []

            b.branch(b.emit(ew.LESS, ZERO, width), fill)
    return out


def _margin(b: Builder, mode: str, setting: Arg, inner: Value, axis: int, side: int, shape: tuple[Value, ...]) -> Value:
    """What goes before (side 0) or after `inner`, which is not empty along `axis`."""
    dtype, n, width = inner.dtype, b.shape(inner)[axis], shape[axis]
    if mode == "constant":
        return arrays.element(b, number(scalar(b, as_number(b, setting, "pad"))), dtype)
    last = b.subtract(n, ONE)
    edge = arrays.tensor(b, Array(axis_slices.slab(b, inner, axis, last if side else ZERO, ONE)), dtype, shape)
    if mode == "edge":
        return edge
    if mode == "linear_ramp":
        setting = as_number(b, setting, "pad")
        wide = promote(Array(inner), setting, 1.0)
        end, i = scalar(b, setting, wide), axis_slices.coordinate(b, shape, axis)
        slope = b.emit(ew.DIVIDE, b.subtract(b.cast(edge, wide), end), b.cast(width, wide))
        ramp = b.add(b.multiply(b.cast(b.subtract(b.subtract(width, ONE), i) if side else i, wide), slope), end)
        return b.cast(b.emit(ew.FLOOR, ramp) if dtype.kind in "iu" else ramp, dtype)
    if _OPTIONS[mode] == "stat_length":
        return _statistic(b, mode, setting, inner, axis, side, shape)
    places = b.add(b.emit(ops.IOTA, width), n if side else b.emit(ew.NEGATIVE, width))
    if mode == "wrap":
        return axis_slices.gathered(b, inner, axis, b.emit(ew.REMAINDER, places, n))
    reach = last if mode == "reflect" else n
    phase = b.emit(ew.REMAINDER, places, b.emit(ew.MAXIMUM, b.add(reach, reach), ONE))
    mirrored = axis_slices.gathered(b, inner, axis, b.emit(ew.MINIMUM, phase, b.subtract(b.add(reach, last), phase)))
    if setting != "odd":
        return mirrored
    message = "an odd reflection that is wider than the array can't be compiled: pad in several steps"
    b.check(b.emit(ew.LESS_EQUAL, width, b.emit(ew.MAXIMUM, reach, ONE)), CompileError, message)
    wide = INT if dtype.kind == "b" else dtype
    edge = b.cast(edge, wide)
    return b.cast(b.subtract(b.add(edge, edge), b.cast(mirrored, wide)), dtype)


def _stat_length(b: Builder, x: Arg) -> Value:
    """Unlike a width, it may be a float, which is rounded."""
    if is_number(x) and dtype_of(x).kind == "f":
        x = number(b.cast(b.emit(ew.RINT, scalar(b, x)), INT))
    return axis_slices.extent(b, index(b, x), "`stat_length` can't be negative")


def _statistic(b: Builder, mode: str, length: Arg, inner: Value, axis: int, side: int, shape: Sequence[Value]) -> Value:
    if mode not in _STATISTICS:
        raise CompileError(f"padding by the {mode} can't be compiled", "Work it out, and pass it as `constant_values`.")
    n = b.shape(inner)[axis]
    count = n if length is None else b.emit(ew.MINIMUM, n, _stat_length(b, length))
    sample = Array(axis_slices.slab(b, inner, axis, b.subtract(n, count) if side else ZERO, count))
    found = cast(Array, emitter_of(_STATISTICS[mode])(b, sample, axis, keepdims=True))
    value = arrays.tensor(b, found, found.ref.dtype, shape)
    return b.cast(b.emit(ew.RINT, value) if inner.dtype.kind in "iu" and value.dtype == FLOAT else value, inner.dtype)
