"""`np.fft`. The transforms are a routine, which takes the axes in NumPy's order.

Each is linear, and its derivative is another of them. Frequencies and shifts are compiled.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.core.routines import Gives, Reversal
from tanjit.core.routines.fourier import Fourier
from tanjit.core.types import real_dtype
from tanjit.lib import arrays, layouts
from tanjit.lib.conversions import constant, index, scalar
from tanjit.lib.numpy import axis_slices
from tanjit.lib.numpy.manipulation import shaping
from tanjit.lib.registry import declare, emitter_of
from tanjit.lib.values import Arg, Array, Throw, dtype_of, is_number, number, type_name

Transform = Callable[..., Any]
_TWO = const(2)
_OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
_ADJOINT: dict[Transform, Transform] = {
    np.fft.fft: np.fft.ifft,
    np.fft.ifft: np.fft.fft,
    np.fft.rfft: np.fft.irfft,
    np.fft.irfft: np.fft.rfft,
}


class _Step(NamedTuple):
    transform: Transform
    length: Value
    """Along the first of the axes."""
    axes: list[int]


def _resized(b: Builder, ref: Value, axis: int, n: Value) -> Value:
    """Cut short, or padded with zeros."""
    own = b.shape(ref)[axis]
    if b.proves(own.form - n.form):
        return axis_slices.slab(b, ref, axis, ZERO, n)
    padded, common = b.alloc(axis_slices.replaced(b.shape(ref), axis, n), ref.dtype), b.emit(ew.MINIMUM, own, n)
    b.write(padded, const(0, ref.dtype))
    b.write(axis_slices.slab(b, padded, axis, ZERO, common), b.read(axis_slices.slab(b, ref, axis, ZERO, common)))
    return padded


def _half(b: Builder, n: Value) -> Value:
    return b.emit(ew.FLOOR_DIVIDE, n, _TWO)


def _run(b: Builder, transform: Transform, x: Value, n: Value, axes: tuple[int, ...], norm: str) -> Value:
    """The operands are as `Fourier` takes them."""

    def pullback(r: Reversal) -> dict[int, Value]:
        b, (source, count), cotangent = r.b, r.operands[:2], r.cotangents[0]
        assert cotangent
        if transform is np.fft.rfft:
            cotangent = _where_paired(b, cotangent, axes[0], count, 0.5)
        gradient = _run(b, _ADJOINT[transform], b.new(cotangent), count, axes, _OPPOSITE[norm])
        if transform is np.fft.irfft:
            gradient = b.new(_where_paired(b, b.read(gradient), axes[0], count, 2))
        return {0: b.read(_resized(b, gradient, axes[0], b.shape(source)[axes[0]]))}

    def pushforward(b: Builder, operands: Sequence[Value], tangents: Sequence[Value]) -> list[Value]:
        source, count = operands[:2]
        tangent = b.new(b.spread(b.cast(tangents[0], source.dtype), source))
        return [b.read(_run(b, transform, tangent, count, axes, norm))]

    kind = transform.__name__
    dtype = real_dtype(x.dtype) if transform is np.fft.irfft else np.result_type(x.dtype, np.complex64)
    extents = axis_slices.replaced(b.shape(x), axes[0], b.add(_half(b, n), ONE) if transform is np.fft.rfft else n)
    routine = Fourier(
        name=f"np.fft.{kind}{'n' * (len(axes) > 1)}", gives=(Gives(dtype, tuple(range(2, x.rank + 2))),),
        kind=kind, axes=axes, norm=norm, pullback=pullback, pushforward=pushforward,
    )  # fmt: skip
    return b.emit(ops.EXTERN, x, n, *extents, routine=routine)


def _where_paired(b: Builder, spectrum: Value, axis: int, n: Value, factor: float) -> Value:
    """Scale the frequencies of a real signal that stand for their mirror images too: all that are not their own."""
    k = axis_slices.coordinate(b, b.shape(spectrum), axis)
    paired = b.emit(ew.AND, b.emit(ew.LESS, ZERO, k), b.emit(ew.LESS, b.multiply(k, _TWO), n))
    return b.where(paired, b.multiply(spectrum, const(factor, spectrum.dtype)), spectrum)


def _checked_norm(norm: Arg) -> str:
    if not isinstance(norm, str | None) or norm not in (None, *_OPPOSITE):
        raise Throw(ValueError(f"`norm` takes 'backward', 'ortho' or 'forward', not {norm!r}"))
    return norm or "backward"


def _transformed(transform: Transform, b: Builder, x: Value, n: Value, axes: Sequence[int], norm: Arg) -> Array:
    for count in (n, *(b.shape(x)[axis] for axis in axes[1:])):
        b.check(b.emit(ew.LESS, ZERO, count), ValueError, "an FFT needs at least one point, and got {}", count)
    norm = _checked_norm(norm)
    try:
        dtype = transform(np.zeros(2, x.dtype)).dtype
    except TypeError as error:
        raise Throw(TypeError(str(error))) from None
    wide = np.result_type(dtype, np.complex64)
    order = layouts.like(x)  # the result is laid out as the operand is
    lines = shaping.permuted(b, Array(x), order).ref
    if lines.dtype != (taken := real_dtype(wide) if transform is np.fft.rfft else wide) or not lines.ref.layout.dense:
        lines = b.new(b.cast(b.read(lines), taken))
    y = b.converted(_run(b, transform, lines, n, tuple(map(order.index, axes)), norm), dtype)
    return shaping.permuted(b, Array(y), [order.index(axis) for axis in range(x.rank)])


def _along(transform: Transform, b: Builder, a: Arg, n: Arg = None, axis: Arg = -1, norm: Arg = None) -> Array:
    x = arrays.as_array(b, a).ref
    k = arrays.as_axis(b, axis, x.rank)
    count = _default_length(b, transform, b.shape(x)[k]) if n is None else index(b, n)
    return _transformed(transform, b, x, count, [k], norm)


def _default_length(b: Builder, transform: Transform, own: Value) -> Value:
    return b.multiply(b.subtract(own, ONE), _TWO) if transform is np.fft.irfft else own


def _over(
    transform: Transform, default: Arg, b: Builder, a: Arg, s: Arg = None, axes: Arg = ..., norm: Arg = None
) -> Array:
    """A real transform takes the last of the axes, and complex ones the rest."""
    x = arrays.as_array(b, a)
    lengths = None if s is None else [number(n, weak=True) for n in arrays.as_shape(b, s)]
    axes = default if axes is ... else axes
    axes = range(-(x.ref.rank if lengths is None else len(lengths)), 0) if axes is None else constant(b, axes, "`axes`")
    if not isinstance(axes, tuple | range):
        raise Throw(TypeError(f"`axes` must be a sequence, and not a {type_name(axes)}"))
    if lengths is not None and len(lengths) != len(axes):
        raise Throw(ValueError("`s` must give one length for each of `axes`"))
    if not axes and transform in (np.fft.rfft, np.fft.irfft):
        raise Throw(IndexError("a real transform needs an axis"))
    steps: list[_Step] = []
    for k, axis in enumerate(arrays.as_axis(b, axis, x.ref.rank) for axis in axes):
        own, last = b.shape(x.ref)[axis], k == len(axes) - 1
        kind = transform if last else np.fft.ifft if transform in (np.fft.ifft, np.fft.irfft) else np.fft.fft
        n = _default_length(b, kind, own) if lengths is None else scalar(b, lengths[k])
        steps.append(_Step(kind, b.where(b.emit(ew.EQUAL, n, const(-1)), own, n) if lengths else n, [axis]))
    for step in _merged(b, x.ref, steps if transform is np.fft.irfft else steps[::-1]):
        x = _transformed(step.transform, b, x.ref, step.length, step.axes, norm)
    return x


def _merged(b: Builder, x: Value, steps: Sequence[_Step]) -> list[_Step]:
    """A step that keeps its axis's length joins a like one before it, and so needs no array of its own."""
    merged: list[_Step] = []
    for step in steps:
        (axis,), done = step.axes, [axis for earlier in merged for axis in earlier.axes]
        keeps_length = axis not in done and step.length.form == b.shape(x)[axis].form
        if merged and keeps_length and step.transform is merged[-1].transform:
            merged[-1].axes.append(axis)
        else:
            merged.append(step)
    return merged


def _hfft(b: Builder, a: Arg, n: Arg = None, axis: Arg = -1, norm: Arg = None) -> Array:
    mirrored = emitter_of(np.conjugate)(b, arrays.as_array(b, a))
    return _along(np.fft.irfft, b, mirrored, n, axis, _OPPOSITE[_checked_norm(norm)])


def _ihfft(b: Builder, a: Arg, n: Arg = None, axis: Arg = -1, norm: Arg = None) -> Arg:
    return emitter_of(np.conjugate)(b, _along(np.fft.rfft, b, a, n, axis, _OPPOSITE[_checked_norm(norm)]))


_TRANSFORMS: dict[Any, Callable[..., Any]] = {np.fft.hfft: _hfft, np.fft.ihfft: _ihfft}
for _transform in _ADJOINT:
    _TRANSFORMS[_transform] = functools.partial(_along, _transform)
    _TRANSFORMS[getattr(np.fft, f"{_transform.__name__}2")] = functools.partial(_over, _transform, (-2, -1))
    _TRANSFORMS[getattr(np.fft, f"{_transform.__name__}n")] = functools.partial(_over, _transform, None)
for _target, _emitter in _TRANSFORMS.items():
    declare(_target, emitter=_emitter)


def _frequencies(real: bool, b: Builder, n: Arg, d: Arg = 1.0) -> Arg:
    if not is_number(n) or dtype_of(n).kind not in "iu":
        raise Throw(ValueError("the window length `n` is not an integer"))
    count = index(b, n)
    step = emitter_of(operator.truediv)(b, 1.0, emitter_of(operator.mul)(b, n, d))
    size = b.emit(ew.MAXIMUM, b.add(_half(b, count), ONE), ZERO) if real else count
    b.check(b.emit(ew.LESS_EQUAL, ZERO, size), ValueError, "an array can't have negative dimensions")
    k = b.emit(ops.IOTA, size)
    k = k if real else b.where(b.emit(ew.LESS, b.multiply(k, _TWO), count), k, b.subtract(k, count))
    return emitter_of(np.multiply)(b, Array(b.new(k)), step)


declare(np.fft.fftfreq, emitter=functools.partial(_frequencies, False))
declare(np.fft.rfftfreq, emitter=functools.partial(_frequencies, True))


def _shift(inverse: bool, b: Builder, x: Arg, axes: Arg = None) -> Array:
    ref = arrays.as_array(b, x).ref
    for axis in range(ref.rank) if axes is None else axes if isinstance(axes, tuple | list) else [axes]:
        k = arrays.as_axis(b, axis, ref.rank)
        n, rolled = b.shape(ref)[k], b.alloc(b.shape(ref), ref.dtype, layouts.like(ref))
        by = b.subtract(n, _half(b, n)) if inverse else _half(b, n)
        rest = b.subtract(n, by)
        for target, source, count in ((by, ZERO, rest), (ZERO, rest, by)):
            b.write(axis_slices.slab(b, rolled, k, target, count), b.read(axis_slices.slab(b, ref, k, source, count)))
        ref = rolled
    return Array(b.new(b.read(ref), ref.ref.order))


declare(np.fft.fftshift, emitter=functools.partial(_shift, False))
declare(np.fft.ifftshift, emitter=functools.partial(_shift, True))
