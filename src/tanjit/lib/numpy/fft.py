"""`np.fft`. NumPy has no C symbol for its transforms, so Python runs them, one axis at a time as it does itself.

Each is linear, and its derivative is another of them. Frequencies and shifts are compiled.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.core.routines import Reversal
from tanjit.lib import arrays, layouts
from tanjit.lib.conversions import constant, index, scalar
from tanjit.lib.numpy import axis_slices
from tanjit.lib.numpy.manipulation import shaping
from tanjit.lib.python_calls import call_python
from tanjit.lib.registry import declare, emitter_of
from tanjit.lib.values import Arg, Array, Number, Throw, dtype_of, is_number, number, type_name

Transform = Callable[..., Any]
_TWO = const(2)
_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}
_ADJOINT: dict[Transform, Transform] = {
    np.fft.fft: np.fft.ifft,
    np.fft.ifft: np.fft.fft,
    np.fft.rfft: np.fft.ifft,
    np.fft.irfft: np.fft.rfft,
}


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


def _run(b: Builder, transform: Transform, x: Value, n: Value, axis: int, norm: str | None) -> Value:
    def pullback(r: Reversal) -> dict[int, Value]:
        b, (source, count), cotangent = r.b, r.operands[:2], r.cotangents[0]
        assert cotangent
        gradient = _run(b, _ADJOINT[transform], b.new(cotangent), count, axis, _OPPOSITE[norm])
        if transform is np.fft.irfft:  # a frequency stands for its mirror image too, unless it is its own
            k = axis_slices.coordinate(b, b.shape(gradient), axis)
            paired = b.emit(ew.AND, b.emit(ew.LESS, ZERO, k), b.emit(ew.LESS, b.multiply(k, _TWO), count))
            once = b.read(gradient)
            gradient = b.new(b.where(paired, b.add(once, once), once))
        return {0: b.read(_resized(b, gradient, axis, b.shape(source)[axis]))}

    try:
        dtype = transform(np.zeros(2, x.dtype)).dtype
    except TypeError as error:
        raise Throw(TypeError(str(error))) from None
    extents = axis_slices.replaced(b.shape(x), axis, b.add(_half(b, n), ONE) if transform is np.fft.rfft else n)
    args, like = (Array(x), Number(n, weak=False)), np.empty([0] * x.rank, dtype)
    name, bound = f"np.fft.{transform.__name__}", functools.partial(transform, axis=axis, norm=norm)
    fourier = transform.__name__, axis, norm
    result: Array = call_python(
        b, bound, args, like, effectful=False, name=name, extents=extents, pullback=pullback, fourier=fourier
    )
    return result.ref


def _checked_norm(norm: Arg) -> str | None:
    if not isinstance(norm, str | None) or norm not in _OPPOSITE:
        raise Throw(ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".'))
    return norm


def _along(transform: Transform, b: Builder, a: Arg, n: Arg = None, axis: Arg = -1, norm: Arg = None) -> Array:
    x = arrays.as_array(b, a).ref
    k = arrays.as_axis(b, axis, x.rank)
    own = b.shape(x)[k]
    count = (
        index(b, n) if n is not None else b.multiply(b.subtract(own, ONE), _TWO) if transform is np.fft.irfft else own
    )
    b.check(b.emit(ew.LESS, ZERO, count), ValueError, "Invalid number of FFT data points ({}) specified.", count)
    order = layouts.like(x)  # the result is laid out as the operand is
    y = _run(b, transform, shaping.permuted(b, Array(x), order).ref, count, order.index(k), _checked_norm(norm))
    return shaping.permuted(b, Array(y), [order.index(axis) for axis in range(x.rank)])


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
        raise Throw(ValueError("Shape and axes have different lengths."))
    steps = []
    for k, axis in enumerate(axes):
        own = b.shape(x.ref)[arrays.as_axis(b, axis, x.ref.rank)]
        last, n = k == len(axes) - 1, own if lengths is None else scalar(b, lengths[k])
        kind = transform if last else np.fft.ifft if transform in (np.fft.ifft, np.fft.irfft) else np.fft.fft
        whole = number(b.where(b.emit(ew.EQUAL, n, const(-1)), own, n), weak=True)
        steps.append((kind, None if lengths is None and last else whole, axis))
    if not steps and transform in (np.fft.rfft, np.fft.irfft):
        raise Throw(IndexError("a real transform needs an axis"))
    for kind, count, axis in steps if transform is np.fft.irfft else steps[::-1]:
        x = _along(kind, b, x, count, axis, norm)
    return x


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
    declare(_target, emitter=_emitter, calls_python=True)


def _frequencies(real: bool, b: Builder, n: Arg, d: Arg = 1.0) -> Arg:
    if not is_number(n) or dtype_of(n).kind not in "iu":
        raise Throw(ValueError("n should be an integer"))
    count = index(b, n)
    step = emitter_of(operator.truediv)(b, 1.0, emitter_of(operator.mul)(b, n, d))
    size = b.emit(ew.MAXIMUM, b.add(_half(b, count), ONE), ZERO) if real else count
    b.check(b.emit(ew.LESS_EQUAL, ZERO, size), ValueError, "negative dimensions are not allowed")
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
