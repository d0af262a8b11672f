"""The functions of `scipy.linalg` that call the same LAPACK as NumPy's, and differ in their conventions."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from tanjit.lib.derivatives import order
from tanjit.lib.numpy.linalg.decompositions import complex_eig
from tanjit.lib.registry import rewrites
from tanjit.lib.scipy.linalg import pencils
from tanjit.lib.signatures import ArrayLike, MaybeArray
from tanjit.lib.staging import from_source, known, refuse

COMPILED = True


def _matrix(a: ArrayLike, check_finite: bool) -> Any:
    a = np.asarray_chkfinite(a) if check_finite else np.asarray(a)
    if a.ndim != 2 or a.dtype.itemsize < 4:
        refuse("`scipy.linalg` compiles only for one matrix in single or double precision", "Use `np.linalg`.")
    return a


def _in_columns(a: Any) -> Any:
    return np.array(a, order="F")


@rewrites(scipy.linalg.qr)
def _qr(
    a: ArrayLike, overwrite_a: bool = False, lwork: Any = None, mode: str = "full", *, check_finite: bool = True
) -> Any:
    if mode not in ("full", "economic", "r"):
        refuse("this `mode` of `scipy.linalg.qr` can't be compiled", "Use full, economic or r.")
    a = _matrix(a, check_finite)
    if mode == "r":
        top: Any = np.linalg.qr(a, "r")
        r = np.zeros(a.shape, top.dtype)
        r[: len(top)] = top
        return (r,)
    q, r = np.linalg.qr(a, "complete" if mode == "full" else "reduced")
    return _in_columns(q), r


@rewrites(scipy.linalg.lstsq)
def _lstsq(
    a: ArrayLike, b: ArrayLike, cond: Any = None, overwrite_a: bool = False, overwrite_b: bool = False,
    check_finite: bool = True, lapack_driver: str | None = None,
) -> Any:  # fmt: skip
    if lapack_driver not in (None, "gelsd"):
        refuse("`lstsq` compiles only with the driver gelsd", "Leave `lapack_driver` out.")
    a, b = _matrix(a, check_finite), np.asarray_chkfinite(b) if check_finite else np.asarray(b)
    if b.ndim not in (1, 2) or len(a) != len(b):
        raise ValueError("`b` needs as many rows as `a`")
    x, misfit, rank, s = np.linalg.lstsq(a, b, np.finfo(np.result_type(a, b, np.float32)).eps if cond is None else cond)
    padded = np.empty((max(a.shape), *x.shape[1:]), x.dtype, order="F")  # as LAPACK has it
    padded[: len(x)] = x
    return padded[: len(x)], misfit[0] if b.ndim == 1 and len(misfit) else misfit, int(rank), s


@rewrites(scipy.linalg.eigvals)
def _eigvals(a: ArrayLike, b: MaybeArray = None, *, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return _eig(a, b, right=False, check_finite=check_finite)


@rewrites(scipy.linalg.eig)
def _eig(
    a: ArrayLike, b: MaybeArray = None, left: bool = False, right: bool = True, overwrite_a: bool = False,
    overwrite_b: bool = False, check_finite: bool = True,
) -> Any:  # fmt: skip
    left, right, x = bool(known(left, "`left`")), bool(known(right, "`right`")), _square(a, check_finite)
    if left or b is not None:
        if not order():
            return from_source(scipy.linalg.eig, a, b, left=left, right=right, check_finite=check_finite)
        y = None if b is None else _square(b, check_finite)
        if x.dtype.char in "fF":
            refuse("left and generalised eigenvectors have derivatives only in double precision", "Convert the matrix.")
        return pencils.eig(x, y, left, right)
    if not right:
        return complex_eig(x, False)[0]
    values, vectors = complex_eig(x, True)
    return values, _in_columns(vectors.real if np.isrealobj(a) and np.all(values.imag == 0) else vectors)


def _square(a: ArrayLike, check_finite: bool) -> Any:
    a = _matrix(a, check_finite)
    if a.shape[0] != a.shape[1]:
        raise ValueError("the matrix must be square")
    return a
