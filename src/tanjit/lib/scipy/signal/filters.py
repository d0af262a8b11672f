"""The filters of `scipy.signal`. `lfilter` is a transposed direct form II."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.signal

from tanjit.lib.internals import replaces
from tanjit.lib.registry import declare, rewrites
from tanjit.lib.scipy.precision import doubles
from tanjit.lib.signatures import ArrayLike, MaybeArray, NDArray
from tanjit.lib.staging import in_c_order, laid_out, refuse

COMPILED = True
declare(scipy.signal.savgol_coeffs, at_compile_time=True)


def _filtered(b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int, zi: Any) -> Any:
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.moveaxis(np.asarray(x), axis, 0)
    if b.ndim != 1 or a.ndim != 1 or not len(b) or not len(a):
        raise ValueError("the coefficients must be non-empty 1d arrays")
    if a[0] == 0:
        refuse("a filter whose `a[0]` is zero can't be compiled", "Leave out the leading zeros of `a`.")
    dtype = np.result_type(b, a, x) if zi is None else np.result_type(b, a, x, np.asarray(zi))
    if dtype.kind not in "fc":
        refuse("filtering integers with integer coefficients can't be compiled", "Make one of them float.")
    n = max(len(a), len(b))
    forward, back = np.zeros(n, dtype), np.zeros(n, dtype)
    forward[: len(b)], back[: len(a)] = b, a
    forward, back = forward / back[0], back / back[0]
    # The last delay stays zero, so that every tap has the same form.
    delays, y = np.zeros((n, *x.shape[1:]), dtype), np.empty(x.shape, dtype)
    if zi is not None:
        if np.ndim(zi) != x.ndim or np.shape(zi)[axis] != n - 1:
            raise ValueError("`zi` has the wrong shape")
        delays[:-1] = np.moveaxis(np.asarray(zi), axis, 0)
    for t in range(len(x)):
        y[t] = delays[0] + forward[0] * x[t]
        for k in range(1, n):
            # With no feedback a NaN must leave the output again, and 0 * NaN would keep it.
            delays[k - 1] = delays[k] + forward[k] * x[t] - (back[k] * y[t] if len(a) > 1 else np.zeros_like(y[t])[()])
    return np.moveaxis(y, 0, axis), np.moveaxis(delays[:-1], 0, axis)


@rewrites(scipy.signal.lfilter)
def _lfilter(b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = -1, zi: MaybeArray = None) -> Any:
    y, delays = _filtered(b, a, x, axis, zi)
    return in_c_order(y) if zi is None else (in_c_order(y), in_c_order(delays))


@rewrites(scipy.signal.detrend)
def _detrend(data: ArrayLike, axis: int = -1, type: str = "linear") -> Any:
    if type not in ("linear", "l", "constant", "c"):
        raise ValueError("`type` takes 'linear' or 'constant'")
    x = np.moveaxis(doubles(data, "biu"), axis, -1)
    rest, n = x - np.mean(x, -1, keepdims=True), x.shape[-1]
    if type in ("linear", "l"):
        if not x.size or not np.isfinite(x).all():
            raise ValueError("the array is empty, or has infs or NaNs")
        if n > 1:
            ramp = np.arange(n) - (n - 1) / 2
            rest = rest - ramp * np.sum(rest * ramp, -1, keepdims=True) / np.sum(ramp * ramp)
    return laid_out(np.moveaxis(rest, -1, axis), scipy.signal.detrend, data, axis, type)


@replaces("scipy", "_sosfilt._sosfilt")
def _sections(sos: NDArray, x: NDArray, zi: NDArray) -> None:
    """Each row of `x` goes through each second-order section, in place."""
    for row, delays in zip(x, zi):
        for t in range(len(row)):
            for s in range(len(sos)):
                given = row[t]
                row[t] = sos[s, 0] * given + delays[s, 0]
                delays[s, 0] = sos[s, 1] * given - sos[s, 4] * row[t] + delays[s, 1]
                delays[s, 1] = sos[s, 2] * given - sos[s, 5] * row[t]


@replaces("scipy", "_sigtools._convolve2d")
def _convolve2d(image: NDArray, kernel: NDArray, flip: int, mode: int, boundary: int, fill: Any) -> Any:
    """SciPy's codes: `mode` is valid, same or full from 0, and `boundary` is fill, symm or wrap as 0, 4 or 8."""
    dtype, (m, n) = np.result_type(image, kernel), kernel.shape
    if dtype.kind == "b" or not image.size or not kernel.size:
        refuse("it compiles only for numbers, in arrays that are not empty", "Convert them to floats.")
    widths = [
        ((0, 0), (k // 2, (k - 1) // 2) if flip else ((k - 1) // 2, k // 2), (k - 1, k - 1))[mode] for k in (m, n)
    ]
    names: Any = {4: "symmetric", 8: "wrap"}
    padded = (
        np.pad(image.astype(dtype), widths, names[boundary])
        if boundary
        else np.pad(image.astype(dtype), widths, constant_values=fill)
    )
    taps, out = kernel[::-1, ::-1] if flip else kernel, np.zeros((len(padded) - m + 1, padded.shape[1] - n + 1), dtype)
    for i in range(m):
        for j in range(n):
            out += taps[i, j] * padded[i : i + len(out), j : j + out.shape[1]]
    return out


@replaces("scipy", "_sigtools._correlateND")
def _correlate(x: NDArray, kernel: NDArray, out: NDArray, mode: int) -> Any:
    """`mode` is valid, same or full from 0. For the last two, SciPy has put zeros after `x`."""
    if out.dtype.kind == "b" or not x.size or not kernel.size:
        refuse("it compiles only for numbers, in arrays that are not empty", "Convert them to floats.")
    padded = np.pad(x, [((0, n // 2, n - 1)[mode], 0) for n in kernel.shape])
    total = np.zeros(out.shape, np.result_type(x, kernel))
    for at in np.ndindex(kernel.shape):
        total += np.conj(kernel[at]) * padded[tuple([slice(k, k + n) for k, n in zip(at, out.shape)])]
    return total


@replaces("scipy", "_upfirdn_apply._output_len")
def _resampled_length(taps: int, n: int, up: int, down: int) -> int:
    return ((n - 1) * up + taps - 1) // down + 1


@replaces("scipy", "_UpFIRDn.apply_filter")
def _resampled(self: Any, x: NDArray, axis: int = -1, mode: str = "constant", cval: float = 0) -> Any:
    """SciPy has stored the taps of each phase in turn, backwards."""
    if mode != "constant" or cval != 0 or not x.size:
        refuse("it compiles only with zeros past the ends of a signal that is not empty", "Pad it first.")
    phases, lines = self._h_trans_flip.reshape(self._up, -1), np.moveaxis(x, axis, -1).astype(self._output_type)
    times = np.arange(_resampled_length(self._h_len_orig, lines.shape[-1], self._up, self._down)) * self._down
    width, starts, phase = phases.shape[1], times // self._up, times % self._up
    padded = np.pad(lines, [(0, 0)] * (x.ndim - 1) + [(width - 1, width)])
    total = np.zeros((*lines.shape[:-1], len(times)), lines.dtype)
    for k in range(width):
        total += phases[phase, k] * padded[..., starts + k]
    return in_c_order(np.moveaxis(total, -1, axis))
