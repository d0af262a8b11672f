"""How much memory each routine of LAPACK touches, as its manual says.

Typed IR can be edited to pass a routine anything, so a call from Python is held against this table first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def _matrix(a: Any, leading: int, rows: int, columns: int) -> bool:
    return bool(leading >= max(rows, 1) and (rows == 0 or a.size >= leading * columns))


def _spaces(*pairs: Any) -> bool:
    """Each workspace is followed by its length."""
    return all(1 <= length <= work.size for work, length in zip(pairs[::2], pairs[1::2]))


def _getrs(_: str, n: int, count: int, a: Any, lda: int, pivots: Any, b: Any, ldb: int, info: Any) -> bool:
    inside = pivots.size >= n and np.all((pivots >= 1) & (pivots <= n))
    return bool(inside and _matrix(a, lda, n, n) and _matrix(b, ldb, n, count))


def _solve(*arguments: Any) -> bool:
    n, count, a, lda, b, ldb, _ = arguments[-7:]
    return _matrix(a, lda, n, n) and _matrix(b, ldb, n, count)


def _gbtrs(_: str, n: int, kl: int, ku: int, count: int, a: Any, lda: int, pivots: Any, *rest: Any) -> bool:
    inside = pivots.size >= n and np.all((pivots >= 1) & (pivots <= n))
    return bool(inside and _matrix(a, lda, 2 * kl + ku + 1, n) and _matrix(rest[0], rest[1], n, count))


def _gttrf(n: int, below: Any, middle: Any, above: Any, second: Any, pivots: Any, *_: Any) -> bool:
    return bool(min(below.size, above.size, second.size) >= n - 1 and min(middle.size, pivots.size) >= n)


def _gttrs(_: str, n: int, count: int, *rest: Any) -> bool:
    pivots, b, ldb = rest[4:7]
    inside = _gttrf(n, *rest) and np.all((pivots.ravel()[:n] - np.arange(1, n + 1)) // 2 == 0) and np.all(pivots <= n)
    return bool(inside and _matrix(b, ldb, n, count))


def _laswp(n: int, a: Any, lda: int, first: int, last: int, pivots: Any, step: Any) -> bool:
    inside = first == 1 and pivots.size >= last and np.all((pivots >= 1) & (pivots <= last))
    return bool(inside and step.size == 1 and step in (1, -1) and _matrix(a, lda, last, n))


def _gesdd(job: str, m: int, n: int, a: Any, lda: int, s: Any, u: Any, ldu: int, v: Any, ldv: int, *rest: Any) -> bool:
    (work, length, *reals, integers, _), k = rest, min(m, n)
    left, right = {"A": ((m, m), (n, n)), "S": ((m, k), (k, n))}.get(job, ((0, 0), (0, 0)))
    room = 7 * k if job == "N" else k * max(5 * k + 7, 2 * min(max(m, n), 2 * k) + 2 * k + 1)
    arrays = _matrix(a, lda, m, n) and _matrix(u, ldu, *left) and _matrix(v, ldv, *right) and s.size >= k
    return arrays and _spaces(work, length) and integers.size >= 8 * k and all(x.size >= room for x in reals)


def _syevr(job: str, part: str, _: str, n: int, a: Any, lda: int, *rest: Any) -> bool:
    w, z, ldz, support, *spaces = rest[6:]
    arrays = _matrix(a, lda, n, n) and _matrix(z, ldz, n, n) and w.size >= n and support.size >= 2 * n
    return part == "A" and arrays and _spaces(*spaces)


def _geev(left: str, right: str, n: int, a: Any, lda: int, *rest: Any) -> bool:
    is_real = a.dtype.kind == "f"
    values, (vl, ldl, vr, ldr, work, length, *reals, _) = rest[: 1 + is_real], rest[1 + is_real :]
    vectors = all(_matrix(v, ld, n * (job == "V"), n) for job, v, ld in ((left, vl, ldl), (right, vr, ldr)))
    sizes = all(x.size >= n for x in values) and all(x.size >= 2 * n for x in reals)
    return _matrix(a, lda, n, n) and vectors and sizes and _spaces(work, length)


def _squares(n: int, *pairs: Any) -> bool:
    """Each matrix is followed by its leading dimension."""
    return all(_matrix(a, leading, n, n) for a, leading in zip(pairs[::2], pairs[1::2]))


def _spectrum(n: int, count: int, jobs: str, rest: Sequence[Any]) -> bool:
    """`count` vectors of values, a matrix for each job, a workspace, and those whose lengths are not passed."""
    values, bases, (work, length, *spare, _) = rest[:count], rest[count:], rest[count + 2 * len(jobs) :]
    vectors = all(_matrix(v, ld, n * (job != "N"), n) for job, v, ld in zip(jobs, bases[::2], bases[1::2]))
    room = all(x.size >= (8 * n if x.dtype.kind == "f" else n) for x in spare)
    return all(x.size >= n for x in values) and vectors and _spaces(work, length) and room


def _parts(a: Any) -> int:
    """A real routine gives the real and the imaginary parts of eigenvalues apart."""
    return 1 if a.dtype.kind == "c" else 2


def _ggev(left: str, right: str, n: int, a: Any, lda: int, b: Any, ldb: int, *rest: Any) -> bool:
    return _squares(n, a, lda, b, ldb) and _spectrum(n, _parts(a) + 1, left + right, rest)


def _gees(job: str, sort: str, _: int, n: int, a: Any, lda: int, count: Any, *rest: Any) -> bool:
    return sort == "N" and _squares(n, a, lda) and count.size == 1 and _spectrum(n, _parts(a), job, rest)


def _gges(left: str, right: str, sort: str, _: int, n: int, *rest: Any) -> bool:
    return sort == "N" and rest[4].size == 1 and _ggev(left, right, n, *rest[:4], *rest[5:])


def _trsen(job: str, basis: str, chosen: Any, n: int, t: Any, ldt: int, q: Any, ldq: int, *rest: Any) -> bool:
    values, numbers, spaces = rest[: _parts(t)], rest[_parts(t) :][:3], rest[_parts(t) + 3 :]
    sizes = all(x.size >= n for x in (chosen, *values)) and all(x.size for x in numbers)
    return job == "N" and _squares(n, t, ldt) and _matrix(q, ldq, n * (basis != "N"), n) and sizes and _spaces(*spaces)


def _tgsen(job: int, wants_q: int, wants_z: int, chosen: Any, n: int, *rest: Any) -> bool:
    values, after = rest[4 : 5 + _parts(rest[0])], rest[5 + _parts(rest[0]) :]
    sizes = all(x.size >= n for x in (chosen, *values)) and all(x.size for x in after[4:8])
    return job == 0 and _squares(n, *rest[:4], *after[:4]) and sizes and _spaces(*after[8:])


# The arguments: a `c`haracter, an `i`nteger, `I`ntegers, the routine's own `d`type, or `r`eals.
# Where the complex routine differs, its letters come second.
_TABLE: dict[str, tuple[str, Callable[..., bool]]] = {
    "getrf": ("iidiII", lambda m, n, a, lda, pivots, _: _matrix(a, lda, m, n) and pivots.size >= min(m, n)),
    "getrs": ("ciidiIdiI", _getrs),
    "gbtrf": (
        "iiiidiII",
        lambda m, n, kl, ku, a, lda, pivots, _: _matrix(a, lda, 2 * kl + ku + 1, n) and pivots.size >= min(m, n),
    ),
    "gbtrs": ("ciiiidiIdiI", _gbtrs),
    "gttrf": ("iddddII", _gttrf),
    "gttrs": ("ciiddddIdiI", _gttrs),
    "pbtrf": ("ciidiI", lambda _, n, kd, a, lda, info: _matrix(a, lda, kd + 1, n)),
    "pbtrs": (
        "ciiididiI",
        lambda _, n, kd, count, a, lda, b, ldb, info: _matrix(a, lda, kd + 1, n) and _matrix(b, ldb, n, count),
    ),
    "laswp": ("idiiiII", _laswp),
    **dict.fromkeys(("potrf", "potri"), ("cidiI", lambda _, n, a, lda, info: _matrix(a, lda, n, n))),
    "potrs": ("ciididiI", _solve),
    "trtrs": ("ccciididiI", _solve),
    "geqp3": (
        "iidiIddiI iidiIddirI",
        lambda m, n, a, lda, columns, tau, *rest: (
            _matrix(a, lda, m, n) and columns.size >= n and tau.size >= min(m, n) and _spectrum(n, 0, "", rest)
        ),
    ),
    "trsm": (
        "cccciiddidi",
        lambda side, _, form, unit, m, n, factor, a, lda, b, ldb: (
            factor.size == 1 and _matrix(a, lda, *[m if side == "L" else n] * 2) and _matrix(b, ldb, m, n)
        ),
    ),
    "geqrf": (
        "iididdiI",
        lambda m, n, a, lda, tau, *rest: _matrix(a, lda, m, n) and tau.size >= min(m, n) and _spaces(*rest),
    ),
    **dict.fromkeys(
        ("orgqr", "ungqr"),
        ("iiididdiI", lambda m, n, k, a, lda, tau, *rest: _matrix(a, lda, m, n) and tau.size >= k and _spaces(*rest)),
    ),
    **dict.fromkeys(
        ("syevd", "heevd"),
        (
            "ccidirdiIiI ccidirdiriIiI",
            lambda job, _, n, a, lda, w, *rest: _matrix(a, lda, n, n) and w.size >= n and _spaces(*rest),
        ),
    ),
    **dict.fromkeys(("syevr", "heevr"), ("cccidirriirIrdiIdiIiI cccidirriirIrdiIdiriIiI", _syevr)),
    "gesdd": ("ciidirdididiII ciidirdididirII", _gesdd),
    "geev": ("ccidirrdididiI ccididdididirI", _geev),
    "ggev": ("ccididirrrdididiI ccidididddididirI", _ggev),
    "gees": ("cciidiIrrdidiII cciidiIddidirII", _gees),
    "gges": ("ccciididiIrrrdididiII ccciididiIdddididirII", _gges),
    "trsen": ("ccIididirrIrrdiIiI ccIidididIrrdiI", _trsen),
    "tgsen": ("iiiIididirrrdidiIrrrdiIiI iiiIidididddidiIrrrdiIiI", _tgsen),
    "trsyl": (
        "ccIiidididirI",
        lambda _, form, sign, m, n, a, lda, b, ldb, c, ldc, scale, info: (
            sign.size == scale.size == 1 and _squares(m, a, lda) and _squares(n, b, ldb) and _matrix(c, ldc, m, n)
        ),
    ),
    "gebal": (
        "cidiIIrI",
        lambda _, n, a, lda, low, high, factors, info: (
            _squares(n, a, lda) and low.size == high.size == 1 and factors.size >= n
        ),
    ),
    **dict.fromkeys(
        ("gehrd", "orghr", "unghr"),
        (
            "iiididdiI",
            lambda n, low, high, a, lda, tau, *rest: _squares(n, a, lda) and tau.size >= n - 1 and _spaces(*rest),
        ),
    ),
}


def require_room(symbol: str, arguments: Sequence[np.ndarray[Any, Any]], integer: np.dtype[Any]) -> None:
    """Raise unless the routine stays inside these arrays."""
    if symbol[0] not in "sdcz" or symbol[1:] not in _TABLE:
        raise NotImplementedError(f"`{symbol}` can't be run from IR: the sizes of its arguments are not listed")
    spellings, fits = _TABLE[symbol[1:]]
    letters = spellings.split()[-1 if symbol[0] in "cz" else 0]
    own = np.dtype({"s": "f", "d": "d", "c": "F", "z": "D"}[symbol[0]])
    dtypes = {"c": "S1", "i": integer, "I": integer, "d": own, "r": np.finfo(own).dtype}
    sound = len(letters) == len(arguments) and all(
        x.dtype == dtypes[letter] and (letter != "i" or (x.ndim == 0 and x >= 0))
        for letter, x in zip(letters, arguments)
    )
    values = (x.item().decode() if k == "c" else int(x) if k == "i" else x for k, x in zip(letters, arguments))
    if not (sound and fits(*values)):
        raise ValueError(f"the arguments of `{symbol}` do not fit one another")
