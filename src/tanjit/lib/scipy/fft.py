"""`scipy.fft`, by the transforms of `np.fft`, whose results and derivatives it shares."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.fft

from tanjit.lib.registry import declare
from tanjit.lib.signatures import ArrayLike, Function, NDArray
from tanjit.lib.staging import axes_of, in_c_order, known, refuse

COMPILED = True
declare(*(f for name, f in vars(scipy.fft).items() if name.endswith("_fast_len")), at_compile_time=True)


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


def _opposite(norm: Any) -> Any:
    return "backward" if norm == "forward" else "forward" if norm in (None, "backward") else norm


def _hfftn(x: Any, s: Any, axes: Any, norm: Any) -> Any:
    return np.fft.irfftn(np.conj(x), s, axes, _opposite(norm))


def _ihfftn(x: Any, s: Any, axes: Any, norm: Any) -> Any:
    return np.conj(np.fft.rfftn(x, s, axes, _opposite(norm)))


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    declare(getattr(scipy.fft, _name), rewrite=_along(getattr(np.fft, _name)))
    for _suffix, _axes in (("2", (-2, -1)), ("n", None)):
        _ours = _over({"hfft": _hfftn, "ihfft": _ihfftn}.get(_name) or getattr(np.fft, _name + _suffix), _axes)
        declare(getattr(scipy.fft, _name + _suffix), rewrite=_ours)


# Cosine and sine transforms


def _resized(x: NDArray, n: int | None) -> Any:
    """With the last axis cut or padded to `n`."""
    if (x.shape[-1] if n is None else n) < 1:
        raise ValueError("a transform needs at least one point")
    if n is None:
        return x
    lines = np.zeros((*x.shape[:-1], n), x.dtype)
    lines[..., : x.shape[-1]] = x[..., :n]
    return lines


def _of_lines(x: NDArray, is_sine: bool, kind: int, power: float, orthogonalize: Any) -> Any:
    """Each is the sum over `j` of `2 x[j] cos(pi (k + a) (j + b) / half)`, or of the sine, over `(2 half) ** power`.

    A term in which `j + b` is 0 or `half` counts only once.
    """
    n, whole = x.shape[-1], int(is_sine)
    a, b = whole if kind < 3 else 0.5, whole if kind % 2 else 0.5
    half, k, turn = n + 2 * whole - 1 if kind == 1 else n, np.arange(n), 1j if is_sine else 1.0
    if half < 1:
        refuse("a cosine transform of type 1 needs two points", "Pass more.")
    scale, root = (2.0 * half) ** -power, np.where(orthogonalize, 2**0.5, 1.0)
    if kind == 3:
        spectrum = np.zeros((*x.shape[:-1], n + 1), np.complex128)
        weights = np.where((k + b) % half == 0, root, 1.0) * np.exp(1j * np.pi * a * (k + b) / half)
        spectrum[..., whole : whole + n] = x * (weights * (scale / turn))
        return np.fft.irfft(spectrum, 2 * half, norm="forward")[..., :n]
    if kind == 4:
        sums = np.fft.fft(x * np.exp(-1j * np.pi * a * k / half), 2 * half)[..., :n]
    else:
        weighted = x * np.where((k + b) % half == 0, root / 2, 1.0) if kind == 1 else x
        sums = np.fft.rfft(weighted, 2 * half)[..., whole : whole + n]
    weights = np.where((k + a) % half == 0, 2 / root, 2.0) * np.exp(-1j * np.pi * (k + a) * b / half)
    return (sums * (weights * (scale * turn))).real


def _trigonometric(
    x: ArrayLike, is_sine: bool, inverse: bool, kind: int, lengths: Any, axes: Any, norm: Any, orthogonalize: Any
) -> Any:
    y, kind = _operand(x), known(kind, "`type`")
    if kind not in (1, 2, 3, 4) or norm not in (None, "backward", "ortho", "forward"):
        raise ValueError('`type` must be from 1 to 4, and `norm` "backward", "ortho" or "forward"')
    kind = 5 - kind if inverse and kind in (2, 3) else kind
    power = 0.5 if norm == "ortho" else float(inverse != (norm == "forward"))
    is_complex = y.dtype.kind == "c"
    orthogonalize = norm == "ortho" if orthogonalize is None or is_complex else bool(orthogonalize)
    for n, axis in zip(lengths, axes):
        lines = _resized(np.moveaxis(y, axis, -1), n)
        parts = _of_lines(
            np.stack((lines.real, lines.imag)) if is_complex else lines, is_sine, kind, power, orthogonalize
        )
        y = np.moveaxis(parts[0] + 1j * parts[1] if is_complex else parts, -1, axis).astype(y.dtype)
    if is_complex and all(n is None for n in lengths):  # which SciPy lays out as its input
        out = np.empty_like(np.asarray(x), y.dtype)
        out[...] = y
        return out
    return in_c_order(y)


def _trigonometric_along(is_sine: bool, inverse: bool) -> Function:
    def rewrite(
        x: ArrayLike, type: int = 2, n: Any = None, axis: int = -1, norm: Any = None, overwrite_x: Any = False,
        workers: Any = None, orthogonalize: Any = None,
    ) -> Any:  # fmt: skip
        return _trigonometric(x, is_sine, inverse, type, (n,), (axis,), norm, orthogonalize)

    return rewrite


def _trigonometric_over(is_sine: bool, inverse: bool) -> Function:
    def rewrite(
        x: ArrayLike, type: int = 2, s: Any = None, axes: Any = None, norm: Any = None, overwrite_x: Any = False,
        workers: Any = None, orthogonalize: Any = None,
    ) -> Any:  # fmt: skip
        x, lengths = np.asarray(x), None if s is None else (s,) if np.isscalar(s) else tuple(s)
        axes = axes_of(x, tuple(range(-len(lengths), 0)) if axes is None and lengths is not None else axes)
        if not axes:
            refuse("a transform over no axes can't be compiled", "Leave it out.")
        if lengths is not None and len(lengths) != len(axes):
            raise ValueError("`s` must give one length for each of `axes`")
        sizes = [None] * len(axes) if lengths is None else [x.shape[k] if n == -1 else n for n, k in zip(lengths, axes)]
        return _trigonometric(x, is_sine, inverse, type, sizes, axes, norm, orthogonalize)

    return rewrite


for _name in ("dct", "idct", "dst", "idst"):
    for _suffix, _maker in (("", _trigonometric_along), ("n", _trigonometric_over)):
        declare(getattr(scipy.fft, _name + _suffix), rewrite=_maker("s" in _name, "i" in _name))
