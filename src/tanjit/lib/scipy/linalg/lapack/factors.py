"""The wrappers for the QR, Cholesky and LU factorisations, and for solves with their factors."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from tanjit.lib.internals import replaces
from tanjit.lib.numpy.linalg.lapack_calls import INTEGER, fortran
from tanjit.lib.scipy.linalg.lapack.wrapping import (
    REMEDY,
    is_query,
    matrix,
    query_result,
    real_work,
    squares,
    stored,
    work,
    work_size,
    wraps,
)
from tanjit.lib.signatures import ArrayLike, NDArray
from tanjit.lib.staging import known, refuse

COMPILED = True


# QR


@wraps("geqp3")
def _geqp3(name: str, dtype: Any, a: ArrayLike, lwork: Any = None, overwrite_a: Any = 0) -> Any:
    x = matrix(a, dtype)
    m, n = x.shape
    if is_query(lwork):
        return query_result(dtype, n, 3)
    x, columns, tau, *_, info = fortran(
        name, m, n, x, m, np.zeros(n, INTEGER), (dtype, min(m, n)), *work(dtype, n), *real_work(dtype, n)
    )
    return stored(x, a, overwrite_a), columns.astype(np.int32), tau, work_size(dtype, n), info


@wraps("orgqr", "ungqr")
def _orgqr(name: str, dtype: Any, a: ArrayLike, tau: NDArray, lwork: Any = None, overwrite_a: Any = 0) -> Any:
    m, n = np.shape(a)
    if is_query(lwork):
        return query_result(dtype, n, 1)
    if np.ndim(tau) != 1 or not 0 < len(tau) <= n <= m:
        refuse("the arguments of `orgqr` do not fit one another", REMEDY)
    x, _, _, info = fortran(name, m, n, len(tau), np.asarray(a, dtype), m, np.asarray(tau, dtype), *work(dtype, n))
    return stored(x, a, overwrite_a), work_size(dtype, n), info


# Cholesky


def _triangle(lower: Any) -> str:
    return "L" if known(lower, "`lower`") else "U"


def _system(dtype: Any, a: ArrayLike, b: ArrayLike) -> Any:
    """The arguments of a solve, from the size on. The right-hand side is a vector or a matrix."""
    n, x = squares(dtype, a)
    columns = matrix(np.asarray(b)[:, None] if np.ndim(b) == 1 else b, dtype)
    if len(columns) != n:
        refuse("the right-hand side does not fit the matrix", REMEDY)
    return n, columns.shape[1], x, n, columns, n


@wraps("potrf")
def _potrf(name: str, dtype: Any, a: ArrayLike, lower: Any = 0, clean: Any = 1, overwrite_a: Any = 0) -> Any:
    n, x = squares(dtype, a)
    x, info = fortran(name, _triangle(lower), n, x, n)
    if clean:
        x[...] = np.tril(x) if lower else np.triu(x)
    return stored(x, a, overwrite_a), info


@wraps("potri")
def _potri(name: str, dtype: Any, c: ArrayLike, lower: Any = 0, overwrite_c: Any = 0) -> Any:
    n, x = squares(dtype, c)
    x, info = fortran(name, _triangle(lower), n, x, n)
    return stored(x, c, overwrite_c), info


@wraps("potrs")
def _potrs(name: str, dtype: Any, c: ArrayLike, b: ArrayLike, lower: Any = 0, overwrite_b: Any = 0) -> Any:
    _, x, info = fortran(name, _triangle(lower), *_system(dtype, c, b))
    return stored(x[:, 0] if np.ndim(b) == 1 else x, b, overwrite_b), info


@wraps("trtrs")
def _trtrs(
    name: str, dtype: Any, a: ArrayLike, b: ArrayLike, lower: Any = 0, trans: int = 0, unitdiag: Any = 0, *,
    overwrite_b: Any = 0,
) -> Any:  # fmt: skip
    form, diagonal = "NTC"[known(trans, "`trans`")], "U" if known(unitdiag, "`unitdiag`") else "N"
    _, x, info = fortran(name, _triangle(lower), form, diagonal, *_system(dtype, a, b))
    return stored(x[:, 0] if np.ndim(b) == 1 else x, b, overwrite_b), info


# LU


@replaces("scipy", "lu_dispatcher")
def lu_in_place(a: NDArray, square: NDArray, rows: NDArray, permute_l: bool) -> None:
    """The larger factor is left in `a`, so that `a` was `lower[rows] @ upper`."""
    m, n = a.shape
    k = min(m, n)
    if m == n:
        both, swaps = scipy.linalg.lu_factor(a, check_finite=False)  # it has a derivative
    else:
        name = "sdcz"["fdFD".index(a.dtype.char)] + "getrf"
        both, swaps, _ = fortran(name, m, n, a, m, (INTEGER, k))
        swaps = swaps.astype(np.int32) - 1
    moved = np.arange(m)
    for i, j in enumerate(swaps):
        moved[i], moved[j] = moved[j], moved[i]
    rows[moved] = np.arange(m)
    lower, upper = np.tril(both[:, :k], -1) + np.eye(m, k, dtype=a.dtype), np.triu(both[:k])
    if known(permute_l, "`permute_l`"):
        lower = lower[rows]
    if m > n:
        a[...], square[...] = lower, upper
    else:
        square[...], a[...] = lower, upper
