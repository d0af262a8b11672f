"""The wrappers for eigenvalues and Schur forms, and for the reductions that lead to them."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.derivatives import held, order
from tanjit.lib.numpy.linalg.lapack_calls import INTEGER, fortran
from tanjit.lib.scipy.linalg.lapack.wrapping import (
    REMEDY,
    is_query,
    matrix,
    query_result,
    real_of,
    real_work,
    squares,
    stored,
    work,
    work_size,
    wraps,
)
from tanjit.lib.signatures import ArrayLike, Function, NDArray
from tanjit.lib.staging import known, refuse

COMPILED = True


def _job(wanted: Any) -> str:
    return "V" if known(wanted, "whether vectors are wanted") else "N"


def _values(dtype: Any, n: int, more: int = 0) -> Any:
    """A real routine gives the real and the imaginary parts apart."""
    return ((dtype, n),) * (more + (1 if dtype.kind == "c" else 2))


def _vectors(dtype: Any, n: int, wanted: Any) -> Any:
    return ((dtype, n, n), n) if _job(wanted) == "V" else (np.zeros((1, n), dtype), 1)


@wraps("geev_lwork")
@wraps("gehrd_lwork")
@wraps("orghr_lwork", "unghr_lwork")
def _lwork(name: str, dtype: Any, n: int, *args: Any, **options: Any) -> Any:
    return work_size(dtype, n)[0].item(), 0


# Reductions


@wraps("gebal")
def _gebal(name: str, dtype: Any, a: ArrayLike, scale: Any = 0, permute: Any = 0, overwrite_a: Any = 0) -> Any:
    n, x = squares(dtype, a)
    job = "NSPB"[bool(known(scale, "`scale`")) + 2 * bool(known(permute, "`permute`"))]
    y, low, high, factors, info = fortran(name, job, n, held(x), n, (INTEGER,), (INTEGER,), (real_of(dtype), n))
    if order():
        y[...] = _balanced(x, int(low) - 1, int(high), factors)
    return stored(y, a, overwrite_a), int(low) - 1, int(high) - 1, factors, info


def _balanced(a: NDArray, start: int, end: int, factors: NDArray) -> Any:
    """The factors between those ends are powers of two, which a small change leaves as they are. The rest are rows."""
    n = len(a)
    rows, scales = np.arange(n), np.ones_like(factors)
    for step in range(n - end + start):
        k = n - 1 - step if step < n - end else step - (n - end)
        other = int(factors[k]) - 1
        rows[k], rows[other] = rows[other], rows[k]
    scales[start:end] = factors[start:end]
    return a[rows[:, None], rows] * (scales / scales[:, None])


def _ends(n: int, lo: int, hi: int | None) -> tuple[int, int]:
    last = n - 1 if hi is None else hi
    if not 0 <= lo <= last < n:
        refuse("`lo` and `hi` are not rows of the matrix", REMEDY)
    return lo + 1, last + 1


@wraps("gehrd")
def _gehrd(
    name: str, dtype: Any, a: ArrayLike, lo: int = 0, hi: Any = None, lwork: Any = None, overwrite_a: Any = 0
) -> Any:
    n, x = squares(dtype, a)
    x, tau, _, info = fortran(name, n, *_ends(n, lo, hi), x, n, (dtype, n - 1), *work(dtype, n))
    return stored(x, a, overwrite_a), tau, info


@wraps("orghr", "unghr")
def _orghr(
    name: str, dtype: Any, a: ArrayLike, tau: ArrayLike, lo: int = 0, hi: Any = None, lwork: Any = None,
    overwrite_a: Any = 0,
) -> Any:  # fmt: skip
    n, x = squares(dtype, a)
    x, _, _, info = fortran(name, n, *_ends(n, lo, hi), x, n, np.asarray(tau, dtype).reshape(n - 1), *work(dtype, n))
    return stored(x, a, overwrite_a), info


# Eigenvalues


@wraps("geev")
def _geev(
    name: str, dtype: Any, a: ArrayLike, compute_vl: Any = 1, compute_vr: Any = 1, lwork: Any = None,
    overwrite_a: Any = 0,
) -> Any:  # fmt: skip
    n, x = squares(dtype, a)
    values, spare = _values(dtype, n), real_work(dtype, n)
    _, *results, info = fortran(
        name, _job(compute_vl), _job(compute_vr), n, x, n, *values, *_vectors(dtype, n, compute_vl),
        *_vectors(dtype, n, compute_vr), *work(dtype, n), *spare,
    )  # fmt: skip
    return *results[: len(values) + 2], info


@wraps("ggev")
def _ggev(
    name: str, dtype: Any, a: ArrayLike, b: ArrayLike, compute_vl: Any = 1, compute_vr: Any = 1, lwork: Any = None,
    overwrite_a: Any = 0, overwrite_b: Any = 0,
) -> Any:  # fmt: skip
    n, x, y = squares(dtype, a, b)
    values = _values(dtype, n, 1)
    if is_query(lwork):
        return query_result(dtype, n, len(values) + 2)
    _, _, *results, info = fortran(
        name, _job(compute_vl), _job(compute_vr), n, x, n, y, n, *values, *_vectors(dtype, n, compute_vl),
        *_vectors(dtype, n, compute_vr), *work(dtype, n), *real_work(dtype, n),
    )  # fmt: skip
    return *results[: len(values) + 2], work_size(dtype, n), info


# Schur forms


@wraps("gees")
def _gees(
    name: str, dtype: Any, select: Function, a: ArrayLike, /, compute_v: Any = 1, sort_t: Any = 0, lwork: Any = None,
    *, overwrite_a: Any = 0,
) -> Any:  # fmt: skip
    n, x = squares(dtype, a)
    count = len(_values(dtype, n))
    if is_query(lwork):
        return query_result(dtype, n, count + 3)
    x, _, *results, info = fortran(
        name, _job(compute_v), "N", 0, n, x, n, (INTEGER,), *_values(dtype, n), *_vectors(dtype, n, compute_v),
        *work(dtype, n), *real_work(dtype, n), (INTEGER, n),
    )  # fmt: skip
    values, vectors, leading = tuple(results[:count]), results[count], 0
    if known(sort_t, "`sort_t`"):
        if info:
            refuse("the Schur form was not found", REMEDY)
        x, vectors, values, leading, info = _sorted(name[0] + "trsen", select, x, vectors, values, _job(compute_v))
    return stored(x, a, overwrite_a), leading, *values, vectors, work_size(dtype, n), info


def schur_factors(a: NDArray) -> tuple[Any, Any]:
    """The form and the vectors of a float64 or complex128 matrix."""
    form, *_, vectors, _, info = _gees("zgees" if a.dtype.kind == "c" else "dgees", a.dtype, bool, a)
    if info:
        raise np.linalg.LinAlgError("the search for the Schur form did not converge: the matrix may be ill-conditioned")
    return form, vectors


def _chosen(select: Function, values: Any) -> Any:
    """A conjugate pair of a real matrix is chosen if either of the two is."""
    chosen = np.zeros(len(values[0]), INTEGER)
    for k in range(len(chosen)):
        parts = [part[k].item() for part in values]
        try:
            chosen[k] = bool(select(*parts))
        except TypeError:  # SciPy passes no more than the function takes
            chosen[k] = bool(select(parts[0]))
        if len(values) == 2 and k and values[1][k] < 0:
            chosen[k - 1] = chosen[k] = chosen[k - 1] | chosen[k]
    return chosen


def _sorted(name: str, select: Function, t: NDArray, vectors: NDArray, values: Any, job: str) -> Any:
    """As `gees` sorts, which would have to call `select` from Fortran."""
    n, dtype, count = len(t), t.dtype, len(values)
    _, t, vectors, *results, info = fortran(
        name, "N", job, _chosen(select, values), n, t, n, vectors, len(vectors), *_values(dtype, n), (INTEGER,),
        (real_of(dtype),), (real_of(dtype),), *work(dtype, n), *(() if dtype.kind == "c" else ((INTEGER, 1), 1)),
    )  # fmt: skip
    values = tuple(results[:count])
    if dtype.kind == "c":
        return t, vectors, values, int(results[count]), info
    chosen = _chosen(select, values)
    leading = int(chosen.sum())
    return t, vectors, values, leading, n + 1 if info else n + 2 if chosen[leading:].any() else 0


@wraps("gges")
def _gges(
    name: str, dtype: Any, select: Function, a: ArrayLike, b: ArrayLike, /, jobvsl: Any = 1, jobvsr: Any = 1,
    sort_t: Any = 0, ldvsl: None = None, ldvsr: None = None, lwork: Any = None, *, overwrite_a: Any = 0,
    overwrite_b: Any = 0,
) -> Any:  # fmt: skip
    if sort_t or ldvsl is not None or ldvsr is not None:
        refuse("`gges` compiles only without `sort_t`, `ldvsl` and `ldvsr`", "Use `scipy.linalg.ordqz`.")
    n, x, y = squares(dtype, a, b)
    values = _values(dtype, n, 1)
    if is_query(lwork):
        return query_result(dtype, n, len(values) + 5)
    x, y, _, *results, info = fortran(
        name, _job(jobvsl), _job(jobvsr), "N", 0, n, x, n, y, n, (INTEGER,), *values, *_vectors(dtype, n, jobvsl),
        *_vectors(dtype, n, jobvsr), *work(dtype, n), *real_work(dtype, n), (INTEGER, n),
    )  # fmt: skip
    forms = stored(x, a, overwrite_a), stored(y, b, overwrite_b)
    return *forms, 0, *results[: len(values) + 2], work_size(dtype, n), info


@wraps("tgsen")
def _tgsen(
    name: str, dtype: Any, select: ArrayLike, a: ArrayLike, b: ArrayLike, q: ArrayLike, z: ArrayLike, ijob: int = 4,
    wantq: int = 1, wantz: int = 1, lwork: Any = None, liwork: Any = None, overwrite_a: Any = 0, overwrite_b: Any = 0,
    overwrite_q: Any = 0, overwrite_z: Any = 0,
) -> Any:  # fmt: skip
    if ijob:
        refuse("`tgsen` compiles only with `ijob=0`", REMEDY)
    n, s, t, left, right = squares(dtype, a, b, q, z)
    chosen, real = (np.asarray(select, INTEGER).reshape(n) != 0).astype(INTEGER), real_of(dtype)
    _, s, t, *values, left, right, count, _, _, _, _, _, info = fortran(
        name, 0, int(bool(wantq)), int(bool(wantz)), chosen, n, s, n, t, n, *_values(dtype, n, 1), left, n, right, n,
        (INTEGER,), (real,), (real,), (real, 2), *work(dtype, n), (INTEGER, 1), 1,
    )  # fmt: skip
    forms = stored(s, a, overwrite_a), stored(t, b, overwrite_b)
    bases = stored(left, q, overwrite_q), stored(right, z, overwrite_z)
    return *forms, *values, *bases, int(count), 0.0, 0.0, np.zeros(2, real), info


@wraps("trsyl")
def _trsyl(
    name: str, dtype: Any, a: ArrayLike, b: ArrayLike, c: ArrayLike, trana: str = "N", tranb: str = "N", isgn: int = 1,
    overwrite_c: Any = 0,
) -> Any:  # fmt: skip
    (m, left), (n, right), x = squares(dtype, a), squares(dtype, b), matrix(c, dtype)
    forms = ("N", "C") if dtype.kind == "c" else ("N", "T", "C")
    if trana not in forms or tranb not in forms or abs(isgn) != 1 or x.shape[0] != m or x.shape[1] != n:
        refuse("the arguments of `trsyl` do not fit one another", REMEDY)
    _, _, x, scale, info = fortran(name, trana, tranb, isgn, m, n, left, m, right, n, x, m, (real_of(dtype),))
    return stored(x, c, overwrite_c), float(scale), info
