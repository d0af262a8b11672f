"""The filters of `scipy.signal`. `lfilter` is a transposed direct form II."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.signal

from tanjit.lib.registry import declare, rewrites
from tanjit.lib.scipy.precision import doubles
from tanjit.lib.signatures import ArrayLike, MaybeArray, NDArray
from tanjit.lib.staging import in_c_order, laid_out, refuse

COMPILED = True
_DESIGNS = ("bessel", "butter", "cheby1", "cheby2", "ellip", "firwin", "get_window", "iirnotch", "savgol_coeffs")
declare(*(getattr(scipy.signal, name) for name in _DESIGNS), at_compile_time=True)
declare(
    *(getattr(scipy.signal.windows, name) for name in ("blackman", "hamming", "hann", "tukey")), at_compile_time=True
)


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
            raise ValueError("Unexpected shape for zi")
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


def _settled(b: NDArray, a: NDArray) -> Any:
    """The delays once the input has been 1 for a long time."""
    if np.sum(a) == 0:
        refuse("`filtfilt` with a filter that never settles can't be compiled", "Use `lfilter` in each direction.")
    gains = np.zeros(max(len(a), len(b)))
    gains[: len(b)] = b
    gains[: len(a)] -= a * (np.sum(b) / np.sum(a))
    return np.cumsum(gains[:0:-1])[::-1] / a[0]


@rewrites(scipy.signal.filtfilt)
def _filtfilt(b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = -1, *, padlen: int | None = None) -> Any:
    b, a, y = np.atleast_1d(doubles(b)), np.atleast_1d(doubles(a)), np.moveaxis(doubles(x, "i"), axis, -1)
    taps = max(len(a), len(b))
    edge = 3 * taps if padlen is None else padlen
    if taps < 2 or edge < 0:
        refuse("`filtfilt` with one coefficient or a negative `padlen` can't be compiled", "Avoid the case.")
    if y.shape[-1] <= edge:
        raise ValueError("The length of the input vector x must be greater than padlen")
    y = np.concatenate((2 * y[..., :1] - y[..., edge:0:-1], y, 2 * y[..., -1:] - y[..., -2 : -edge - 2 : -1]), -1)
    delays = _settled(b, a)
    for _ in range(2):
        y = _filtered(b, a, y, -1, delays * y[..., :1])[0][..., ::-1]
    return np.moveaxis(y[..., edge : y.shape[-1] - edge], -1, axis)


@rewrites(scipy.signal.hilbert)
def _hilbert(x: ArrayLike, N: int | None = None, axis: int = -1) -> Any:
    rows = np.moveaxis(doubles(x), axis, -1)
    n = rows.shape[-1] if N is None else N
    if n <= 0:
        raise ValueError("N must be positive.")
    k = np.arange(n)
    gains = np.where(k == 0, 1, 1 + np.sign(n - 2 * k))
    analytic = np.moveaxis(np.fft.ifft(np.fft.fft(rows, n) * gains), -1, axis)
    return laid_out(analytic, scipy.signal.hilbert, x, None, axis)


@rewrites(scipy.signal.detrend)
def _detrend(data: ArrayLike, axis: int = -1, type: str = "linear") -> Any:
    if type not in ("linear", "l", "constant", "c"):
        raise ValueError("Trend type must be 'linear' or 'constant'.")
    x = np.moveaxis(doubles(data, "biu"), axis, -1)
    rest, n = x - np.mean(x, -1, keepdims=True), x.shape[-1]
    if type in ("linear", "l"):
        if not x.size or not np.isfinite(x).all():
            raise ValueError("array must not be empty, or contain infs or NaNs")
        if n > 1:
            ramp = np.arange(n) - (n - 1) / 2
            rest = rest - ramp * np.sum(rest * ramp, -1, keepdims=True) / np.sum(ramp * ramp)
    return laid_out(np.moveaxis(rest, -1, axis), scipy.signal.detrend, data, axis, type)
