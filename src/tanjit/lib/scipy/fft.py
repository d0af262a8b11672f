"""`scipy.fft`, by the transforms of `np.fft`, whose results and derivatives it shares."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.fft

from tanjit.lib.registry import declare, rewrites
from tanjit.lib.signatures import ArrayLike, Function
from tanjit.lib.staging import in_c_order, known, refuse

COMPILED = True
declare(scipy.fft.next_fast_len, at_compile_time=True)


def _operand(x: ArrayLike) -> Any:
    x = np.asarray(x)
    return np.asarray(x, np.float32 if x.dtype == np.float16 else x.dtype if x.dtype.kind in "fc" else np.float64)


def _along(transform: Function) -> Function:
    def rewrite(
        x: ArrayLike, n: Any = None, axis: int = -1, norm: Any = None, overwrite_x: bool = False, workers: Any = None
    ) -> Any:
        return in_c_order(transform(_operand(x), n, axis, norm))

    return rewrite


def _over(transform: Function, default: Any) -> Function:
    def rewrite(
        x: ArrayLike,
        s: Any = None,
        axes: Any = default,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Any:
        lengths, axes = [(k,) if np.isscalar(k) else k for k in (s, axes)]
        if axes is not None and len(np.lib.array_utils.normalize_axis_tuple(axes, np.ndim(x))) == 0:
            refuse("a transform over no axes can't be compiled", "Leave it out.")
        return in_c_order(transform(_operand(x), lengths, axes, norm))

    return rewrite


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    declare(getattr(scipy.fft, _name), rewrite=_along(getattr(np.fft, _name)), calls_python=True)
for _name in ("fft", "ifft", "rfft", "irfft"):
    for _suffix, _axes in (("2", (-2, -1)), ("n", None)):
        _ours = _over(getattr(np.fft, _name + _suffix), _axes)
        declare(getattr(scipy.fft, _name + _suffix), rewrite=_ours, calls_python=True)


def _lines(x: ArrayLike, n: int | None, axis: int) -> Any:
    """With the axis last, cut or padded to `n`."""
    x = np.moveaxis(_operand(x), axis, -1)
    if x.dtype.kind == "c":
        refuse("a cosine transform of complex numbers can't be compiled", "Transform the parts one by one.")
    if (x.shape[-1] if n is None else n) < 1:
        raise ValueError("invalid number of data points specified")
    if n is None:
        return x
    lines = np.zeros((*x.shape[:-1], n), x.dtype)
    lines[..., : x.shape[-1]] = x[..., :n]
    return lines


def _cosine(x: ArrayLike, kind: int, n: int | None, axis: int, norm: str | None, inverse: bool) -> Any:
    """Types 2 and 3, each of which is the transpose and, but for a factor, the inverse of the other."""
    if kind not in (2, 3):
        refuse("only the cosine transforms of types 2 and 3 can be compiled", "Use `np.fft` on the mirrored data.")
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError('`norm` must be "backward", "ortho" or "forward"')
    lines = _lines(x, n, axis)
    k, period = np.arange(lines.shape[-1]), 2 * lines.shape[-1]
    scale = period**-0.5 if norm == "ortho" else 1 / period if inverse != (norm == "forward") else 1.0
    turn = np.exp(-1j * np.pi * k / period) * scale
    if (kind == 2) != inverse:
        y = (np.fft.rfft(lines, period)[..., :-1] * turn * np.where((k == 0) & (norm == "ortho"), 2**0.5, 2)).real
    else:
        weights = turn.conj() * np.where((k == 0) & (norm == "ortho"), 2**0.5, 1)
        y = np.fft.irfft(lines * weights, period, norm="forward")[..., : len(k)]
    return in_c_order(np.moveaxis(y, -1, axis).astype(lines.dtype))


@rewrites(scipy.fft.dct)
def _dct(x: ArrayLike, type: int = 2, n: Any = None, axis: int = -1, norm: Any = None, overwrite_x: Any = False) -> Any:
    return _cosine(x, known(type, "`type`"), n, axis, norm, False)


@rewrites(scipy.fft.idct)
def _idct(
    x: ArrayLike, type: int = 2, n: Any = None, axis: int = -1, norm: Any = None, overwrite_x: Any = False
) -> Any:
    return _cosine(x, known(type, "`type`"), n, axis, norm, True)
