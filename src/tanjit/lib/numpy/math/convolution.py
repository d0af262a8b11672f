"""`np.convolve` and `np.correlate`, as one pass over the longer sequence for each element of the shorter.

Only the products that NumPy forms are formed, so an infinity never meets a zero of padding.
"""

from __future__ import annotations

from typing import cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.core.types import BOOL
from tanjit.lib import arrays
from tanjit.lib.conversions import constant
from tanjit.lib.numpy import axis_slices, indexing
from tanjit.lib.numpy.manipulation import shaping
from tanjit.lib.numpy.math.ufuncs import KERNELS, call_ufunc
from tanjit.lib.registry import emits
from tanjit.lib.values import Arg, Array, Throw

_MODES = ("valid", "same", "full")


def _sequence(b: Builder, x: Array, name: str) -> Value:
    if x.ref.rank != 1:
        raise Throw(ValueError(f"`{name}` must be 1-dimensional"))
    axis_slices.require_positive(b, b.shape(x.ref)[0], f"{name} cannot be empty")
    return x.ref


def _convolution(b: Builder, x: Value, y: Value, mode: Arg, *, mirrored: bool) -> Array:
    """With `mirrored`, a centre that falls between two elements goes to the later one when `y` is the longer."""
    mode = constant(b, mode, "`mode`")
    if mode not in (*_MODES, *range(len(_MODES))):
        raise Throw(ValueError(f"mode must be one of 'valid', 'same', or 'full' (got {mode!r})"))
    mode = mode if isinstance(mode, str) else _MODES[cast(int, mode)]
    (m,), (n,), dtype = b.shape(x), b.shape(y), np.result_type(x.dtype, y.dtype)
    if not b.proves(m.form - n.form, speculate=True):
        b.proves(n.form - m.form - 1, speculate=True)  # so that only one of the two orders is compiled
    swapped = b.emit(ew.LESS, m, n)
    longer, overhang = b.emit(ew.MAXIMUM, m, n), b.subtract(b.emit(ew.MINIMUM, m, n), ONE)
    if mode == "same":
        first = b.emit(ew.FLOOR_DIVIDE, b.add(overhang, b.where(swapped, const(mirrored), ZERO)), const(2))
        count = longer
    else:
        first, count = (ZERO, b.add(longer, overhang)) if mode == "full" else (overhang, b.subtract(longer, overhang))
    out = b.alloc([count], np.dtype(np.float32) if dtype == np.float16 else dtype)
    b.write(out, const(0, out.dtype))

    def sweep(signal: Value, taps: Value) -> tuple[()]:
        def add_tap(j: Value) -> None:
            shift = b.subtract(first, j)  # element k of the result takes element k + shift of the signal
            start = b.emit(ew.MAXIMUM, shift, ZERO)
            length = b.subtract(b.emit(ew.MINIMUM, b.add(count, shift), b.shape(signal)[0]), start)
            factors = b.read(axis_slices.slab(b, signal, 0, start, length)), b.read(taps, j)
            terms = KERNELS[np.multiply](b, *(b.cast(z, out.dtype) for z in factors))
            by = "maximum" if dtype == BOOL else "add"
            b.accumulate(axis_slices.slab(b, out, 0, b.subtract(start, shift), length), terms, by=by)

        b.repeat(b.shape(taps)[0], add_tap)
        return ()

    b.branch(swapped, lambda: sweep(y, x), lambda: sweep(x, y))
    return arrays.as_array(b, Array(out), dtype)


@emits(np.convolve)
def _convolve(b: Builder, a: Arg, v: Arg, mode: Arg = "full") -> Array:
    x, y = (z if z.ref.rank else shaping.ravel(b, z) for z in (arrays.as_array(b, a), arrays.as_array(b, v)))
    return _convolution(b, _sequence(b, x, "a"), _sequence(b, y, "v"), mode, mirrored=False)


@emits(np.correlate)
def _correlate(b: Builder, a: Arg, v: Arg, mode: Arg = "valid") -> Array:
    x, y = _sequence(b, arrays.as_array(b, a), "a"), _sequence(b, arrays.as_array(b, v), "v")
    backwards = indexing.indexed(b, Array(y), slice(None, None, -1))
    taps = call_ufunc(np.conjugate, b, backwards) if y.dtype.kind == "c" else backwards
    return _convolution(b, x, arrays.as_array(b, taps).ref, mode, mirrored=True)
