"""SciPy's wrappers of LAPACK, on NumPy's LAPACK. `schur`, `qz`, the Riccati solvers and their kin come down to these.

Each takes the arguments of SciPy's, and checks all that the routine would complain of. It brings its own workspace,
whatever `lwork` says. Only `gebal` has a derivative.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from tanjit.lib.derivatives import held, order
from tanjit.lib.internals import replaces
from tanjit.lib.numpy.linalg.lapack_calls import INTEGER, fortran
from tanjit.lib.registry import F, declare
from tanjit.lib.signatures import ArrayLike, Function, NDArray
from tanjit.lib.staging import known, refuse

COMPILED = True
_REMEDY = "Call it outside the compiled function."


def _wraps(real: str, complex: str | None = None) -> Callable[[F], F]:
    """One function serves the four precisions. It first takes the routine's name and dtype."""

    def typed(ours: Function, name: str, dtype: str) -> None:
        @replaces("scipy", f"function {name}")
        def wrapper(*args: Any, **keywords: Any) -> Any:
            return ours(name, np.dtype(dtype), *args, **keywords)

    def register(ours: F) -> F:
        for prefix, dtype in zip("sdcz", "fdFD"):
            typed(ours, prefix + (complex if complex and prefix in "cz" else real), dtype)
        return ours

    return register


def _look_up(name: str, names: Any, dtypes: Any, dtype: Any, ilp64: Any) -> Any:
    found = getattr(scipy.linalg, name)(names, [np.empty(0, x) for x in dtypes], dtype, ilp64)
    return found if isinstance(names, str) else tuple(found)


declare(_look_up, at_compile_time=True)


@replaces("scipy", "_memoize_get_funcs.<locals>.getter", captured="func")
def _get_funcs(given: Any, /, names: Any, arrays: Any = (), dtype: Any = None, ilp64: Any = False) -> Any:
    found = _look_up(given["func"].__name__, names, tuple([x.dtype for x in arrays]), dtype, ilp64)
    return found if isinstance(names, str) else list(found)


@replaces("scipy", "_datacopied")
def _is_own_copy(array: NDArray, original: Any) -> bool:
    return False


# Arguments


def _matrix(a: ArrayLike, dtype: Any) -> Any:
    x = np.asarray(a)
    if x.ndim != 2 or (x.dtype.kind == "c" and dtype.kind != "c"):
        refuse("LAPACK compiles only for matrices, and complex ones need a complex routine", _REMEDY)
    x = np.asarray(x, dtype)
    if not x.size or not np.isfinite(x).all():
        refuse("LAPACK compiles only for matrices of finite numbers that are not empty", _REMEDY)
    return x


def _squares(dtype: Any, *given: ArrayLike) -> Any:
    """Their size, and then the matrices."""
    matrices = [_matrix(a, dtype) for a in given]
    n = len(matrices[0])
    for a in matrices:
        if a.shape[0] != n or a.shape[1] != n:
            refuse("this routine of LAPACK compiles only for square matrices of one size", _REMEDY)
    return n, *matrices


def _stored(result: NDArray, a: Any, overwrite: Any) -> Any:
    """Where it is allowed to, SciPy works in an array that needs no conversion."""
    if not known(overwrite, "`overwrite`") or not isinstance(a, np.ndarray) or a.dtype != result.dtype:
        return result
    if a.flags.f_contiguous:
        a[...] = result
        return a
    return result


def _job(wanted: Any) -> str:
    return "V" if known(wanted, "whether vectors are wanted") else "N"


def _real(dtype: Any) -> Any:
    return np.finfo(dtype).dtype


def _room(n: int) -> int:
    """Enough for the blocked algorithms."""
    return 136 * n + 4200


def _work(dtype: Any, n: int) -> Any:
    return (dtype, _room(n)), _room(n)


def _real_work(dtype: Any, n: int) -> Any:
    return ((_real(dtype), 8 * n),) if dtype.kind == "c" else ()


def _advice(dtype: Any, n: int) -> Any:
    """What the caller reads of the workspace: how long it should be."""
    return np.full(1, _room(n), dtype)


def _values(dtype: Any, n: int, more: int = 0) -> Any:
    """A real routine gives the real and the imaginary parts apart."""
    return ((dtype, n),) * (more + (1 if dtype.kind == "c" else 2))


def _vectors(dtype: Any, n: int, wanted: Any) -> Any:
    return ((dtype, n, n), n) if _job(wanted) == "V" else (np.zeros((1, n), dtype), 1)


def _is_query(lwork: Any) -> bool:
    return type(lwork) is int and known(lwork == -1, "whether `lwork` is -1")


def _answer(dtype: Any, n: int, count: int) -> Any:
    """To a query for the workspace, which leaves the `count` results before it unset."""
    return (*(None,) * count, _advice(dtype, n), 0)


@_wraps("geev_lwork")
@_wraps("gehrd_lwork")
@_wraps("orghr_lwork", "unghr_lwork")
def _lwork(name: str, dtype: Any, n: int, *args: Any, **options: Any) -> Any:
    return _advice(dtype, n)[0].item(), 0


# Reductions


@_wraps("gebal")
def _gebal(name: str, dtype: Any, a: ArrayLike, scale: Any = 0, permute: Any = 0, overwrite_a: Any = 0) -> Any:
    n, x = _squares(dtype, a)
    job = "NSPB"[bool(known(scale, "`scale`")) + 2 * bool(known(permute, "`permute`"))]
    y, low, high, factors, info = fortran(name, job, n, held(x), n, (INTEGER,), (INTEGER,), (_real(dtype), n))
    if order():
        y[...] = _balanced(x, int(low) - 1, int(high), factors)
    return _stored(y, a, overwrite_a), int(low) - 1, int(high) - 1, factors, info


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
        refuse("`lo` and `hi` are not rows of the matrix", _REMEDY)
    return lo + 1, last + 1


@_wraps("gehrd")
def _gehrd(
    name: str, dtype: Any, a: ArrayLike, lo: int = 0, hi: Any = None, lwork: Any = None, overwrite_a: Any = 0
) -> Any:
    n, x = _squares(dtype, a)
    x, tau, _, info = fortran(name, n, *_ends(n, lo, hi), x, n, (dtype, n - 1), *_work(dtype, n))
    return _stored(x, a, overwrite_a), tau, info


@_wraps("orghr", "unghr")
def _orghr(
    name: str, dtype: Any, a: ArrayLike, tau: ArrayLike, lo: int = 0, hi: Any = None, lwork: Any = None,
    overwrite_a: Any = 0,
) -> Any:  # fmt: skip
    n, x = _squares(dtype, a)
    x, _, _, info = fortran(name, n, *_ends(n, lo, hi), x, n, np.asarray(tau, dtype).reshape(n - 1), *_work(dtype, n))
    return _stored(x, a, overwrite_a), info


# Eigenvalues


@_wraps("geev")
def _geev(
    name: str, dtype: Any, a: ArrayLike, compute_vl: Any = 1, compute_vr: Any = 1, lwork: Any = None,
    overwrite_a: Any = 0,
) -> Any:  # fmt: skip
    n, x = _squares(dtype, a)
    values, spare = _values(dtype, n), _real_work(dtype, n)
    _, *results, info = fortran(
        name, _job(compute_vl), _job(compute_vr), n, x, n, *values, *_vectors(dtype, n, compute_vl),
        *_vectors(dtype, n, compute_vr), *_work(dtype, n), *spare,
    )  # fmt: skip
    return *results[: len(values) + 2], info


@_wraps("ggev")
def _ggev(
    name: str, dtype: Any, a: ArrayLike, b: ArrayLike, compute_vl: Any = 1, compute_vr: Any = 1, lwork: Any = None,
    overwrite_a: Any = 0, overwrite_b: Any = 0,
) -> Any:  # fmt: skip
    n, x, y = _squares(dtype, a, b)
    values = _values(dtype, n, 1)
    if _is_query(lwork):
        return _answer(dtype, n, len(values) + 2)
    _, _, *results, info = fortran(
        name, _job(compute_vl), _job(compute_vr), n, x, n, y, n, *values, *_vectors(dtype, n, compute_vl),
        *_vectors(dtype, n, compute_vr), *_work(dtype, n), *_real_work(dtype, n),
    )  # fmt: skip
    return *results[: len(values) + 2], _advice(dtype, n), info


# Schur forms


@_wraps("gees")
def _gees(
    name: str, dtype: Any, select: Function, a: ArrayLike, /, compute_v: Any = 1, sort_t: Any = 0, lwork: Any = None,
    *, overwrite_a: Any = 0,
) -> Any:  # fmt: skip
    n, x = _squares(dtype, a)
    count = len(_values(dtype, n))
    if _is_query(lwork):
        return _answer(dtype, n, count + 3)
    x, _, *results, info = fortran(
        name, _job(compute_v), "N", 0, n, x, n, (INTEGER,), *_values(dtype, n), *_vectors(dtype, n, compute_v),
        *_work(dtype, n), *_real_work(dtype, n), (INTEGER, n),
    )  # fmt: skip
    values, vectors, leading = tuple(results[:count]), results[count], 0
    if known(sort_t, "`sort_t`"):
        if info:
            refuse("the Schur form was not found", _REMEDY)
        x, vectors, values, leading, info = _sorted(name[0] + "trsen", select, x, vectors, values, _job(compute_v))
    return _stored(x, a, overwrite_a), leading, *values, vectors, _advice(dtype, n), info


def schur_factors(a: NDArray) -> tuple[Any, Any]:
    """The form and the vectors of a float64 or complex128 matrix."""
    form, *_, vectors, _, info = _gees("zgees" if a.dtype.kind == "c" else "dgees", a.dtype, bool, a)
    if info:
        raise np.linalg.LinAlgError("Schur form not found. Possibly ill-conditioned.")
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
        (_real(dtype),), (_real(dtype),), *_work(dtype, n), *(() if dtype.kind == "c" else ((INTEGER, 1), 1)),
    )  # fmt: skip
    values = tuple(results[:count])
    if dtype.kind == "c":
        return t, vectors, values, int(results[count]), info
    chosen = _chosen(select, values)
    leading = int(chosen.sum())
    return t, vectors, values, leading, n + 1 if info else n + 2 if chosen[leading:].any() else 0


@_wraps("gges")
def _gges(
    name: str, dtype: Any, select: Function, a: ArrayLike, b: ArrayLike, /, jobvsl: Any = 1, jobvsr: Any = 1,
    sort_t: Any = 0, ldvsl: None = None, ldvsr: None = None, lwork: Any = None, *, overwrite_a: Any = 0,
    overwrite_b: Any = 0,
) -> Any:  # fmt: skip
    if sort_t or ldvsl is not None or ldvsr is not None:
        refuse("`gges` compiles only without `sort_t`, `ldvsl` and `ldvsr`", "Use `scipy.linalg.ordqz`.")
    n, x, y = _squares(dtype, a, b)
    values = _values(dtype, n, 1)
    if _is_query(lwork):
        return _answer(dtype, n, len(values) + 5)
    x, y, _, *results, info = fortran(
        name, _job(jobvsl), _job(jobvsr), "N", 0, n, x, n, y, n, (INTEGER,), *values, *_vectors(dtype, n, jobvsl),
        *_vectors(dtype, n, jobvsr), *_work(dtype, n), *_real_work(dtype, n), (INTEGER, n),
    )  # fmt: skip
    forms = _stored(x, a, overwrite_a), _stored(y, b, overwrite_b)
    return *forms, 0, *results[: len(values) + 2], _advice(dtype, n), info


@_wraps("tgsen")
def _tgsen(
    name: str, dtype: Any, select: ArrayLike, a: ArrayLike, b: ArrayLike, q: ArrayLike, z: ArrayLike, ijob: int = 4,
    wantq: int = 1, wantz: int = 1, lwork: Any = None, liwork: Any = None, overwrite_a: Any = 0, overwrite_b: Any = 0,
    overwrite_q: Any = 0, overwrite_z: Any = 0,
) -> Any:  # fmt: skip
    if ijob:
        refuse("`tgsen` compiles only with `ijob=0`", _REMEDY)
    n, s, t, left, right = _squares(dtype, a, b, q, z)
    chosen, real = (np.asarray(select, INTEGER).reshape(n) != 0).astype(INTEGER), _real(dtype)
    _, s, t, *values, left, right, count, _, _, _, _, _, info = fortran(
        name, 0, int(bool(wantq)), int(bool(wantz)), chosen, n, s, n, t, n, *_values(dtype, n, 1), left, n, right, n,
        (INTEGER,), (real,), (real,), (real, 2), *_work(dtype, n), (INTEGER, 1), 1,
    )  # fmt: skip
    forms = _stored(s, a, overwrite_a), _stored(t, b, overwrite_b)
    bases = _stored(left, q, overwrite_q), _stored(right, z, overwrite_z)
    return *forms, *values, *bases, int(count), 0.0, 0.0, np.zeros(2, real), info


@_wraps("trsyl")
def _trsyl(
    name: str, dtype: Any, a: ArrayLike, b: ArrayLike, c: ArrayLike, trana: str = "N", tranb: str = "N", isgn: int = 1,
    overwrite_c: Any = 0,
) -> Any:  # fmt: skip
    (m, left), (n, right), x = _squares(dtype, a), _squares(dtype, b), _matrix(c, dtype)
    forms = ("N", "C") if dtype.kind == "c" else ("N", "T", "C")
    if trana not in forms or tranb not in forms or abs(isgn) != 1 or x.shape[0] != m or x.shape[1] != n:
        refuse("the arguments of `trsyl` do not fit one another", _REMEDY)
    _, _, x, scale, info = fortran(name, trana, tranb, isgn, m, n, left, m, right, n, x, m, (_real(dtype),))
    return _stored(x, c, overwrite_c), float(scale), info


# QR


@_wraps("geqp3")
def _geqp3(name: str, dtype: Any, a: ArrayLike, lwork: Any = None, overwrite_a: Any = 0) -> Any:
    x = _matrix(a, dtype)
    m, n = x.shape
    if _is_query(lwork):
        return _answer(dtype, n, 3)
    x, columns, tau, *_, info = fortran(
        name, m, n, x, m, np.zeros(n, INTEGER), (dtype, min(m, n)), *_work(dtype, n), *_real_work(dtype, n)
    )
    return _stored(x, a, overwrite_a), columns.astype(np.int32), tau, _advice(dtype, n), info


@_wraps("orgqr", "ungqr")
def _orgqr(name: str, dtype: Any, a: ArrayLike, tau: NDArray, lwork: Any = None, overwrite_a: Any = 0) -> Any:
    m, n = np.shape(a)
    if _is_query(lwork):
        return _answer(dtype, n, 1)
    if np.ndim(tau) != 1 or not 0 < len(tau) <= n <= m:
        refuse("the arguments of `orgqr` do not fit one another", _REMEDY)
    x, _, _, info = fortran(name, m, n, len(tau), np.asarray(a, dtype), m, np.asarray(tau, dtype), *_work(dtype, n))
    return _stored(x, a, overwrite_a), _advice(dtype, n), info


# Cholesky


def _triangle(lower: Any) -> str:
    return "L" if known(lower, "`lower`") else "U"


def _system(dtype: Any, a: ArrayLike, b: ArrayLike) -> Any:
    """The arguments of a solve, from the size on. The right-hand side is a vector or a matrix."""
    n, x = _squares(dtype, a)
    columns = _matrix(np.asarray(b)[:, None] if np.ndim(b) == 1 else b, dtype)
    if len(columns) != n:
        refuse("the right-hand side does not fit the matrix", _REMEDY)
    return n, columns.shape[1], x, n, columns, n


@_wraps("potrf")
def _potrf(name: str, dtype: Any, a: ArrayLike, lower: Any = 0, clean: Any = 1, overwrite_a: Any = 0) -> Any:
    n, x = _squares(dtype, a)
    x, info = fortran(name, _triangle(lower), n, x, n)
    if clean:
        x[...] = np.tril(x) if lower else np.triu(x)
    return _stored(x, a, overwrite_a), info


@_wraps("potri")
def _potri(name: str, dtype: Any, c: ArrayLike, lower: Any = 0, overwrite_c: Any = 0) -> Any:
    n, x = _squares(dtype, c)
    x, info = fortran(name, _triangle(lower), n, x, n)
    return _stored(x, c, overwrite_c), info


@_wraps("potrs")
def _potrs(name: str, dtype: Any, c: ArrayLike, b: ArrayLike, lower: Any = 0, overwrite_b: Any = 0) -> Any:
    _, x, info = fortran(name, _triangle(lower), *_system(dtype, c, b))
    return _stored(x[:, 0] if np.ndim(b) == 1 else x, b, overwrite_b), info


@_wraps("trtrs")
def _trtrs(
    name: str, dtype: Any, a: ArrayLike, b: ArrayLike, lower: Any = 0, trans: int = 0, unitdiag: Any = 0, *,
    overwrite_b: Any = 0,
) -> Any:  # fmt: skip
    form, diagonal = "NTC"[known(trans, "`trans`")], "U" if known(unitdiag, "`unitdiag`") else "N"
    _, x, info = fortran(name, _triangle(lower), form, diagonal, *_system(dtype, a, b))
    return _stored(x[:, 0] if np.ndim(b) == 1 else x, b, overwrite_b), info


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
