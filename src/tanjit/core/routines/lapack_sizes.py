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


# The arguments: a `c`haracter, an `i`nteger, `I`ntegers, the routine's own `d`type, or `r`eals.
# Where the complex routine differs, its letters come second.
_TABLE: dict[str, tuple[str, Callable[..., bool]]] = {
    "getrf": ("iidiII", lambda m, n, a, lda, pivots, _: _matrix(a, lda, m, n) and pivots.size >= min(m, n)),
    "getrs": ("ciidiIdiI", _getrs),
    "laswp": ("idiiiII", _laswp),
    "potrf": ("cidiI", lambda _, n, a, lda, info: _matrix(a, lda, n, n)),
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
}


def require_room(symbol: str, arguments: Sequence[np.ndarray[Any, Any]], integer: np.dtype[Any]) -> None:
    """Raise unless the routine stays inside these arrays."""
    if symbol[1:] not in _TABLE:
        raise NotImplementedError(f"`{symbol}` can't be run from IR: the sizes of its arguments are not listed")
    spellings, fits = _TABLE[symbol[1:]]
    letters = spellings.split()[-1 if symbol[0] == "z" else 0]
    dtypes = {"c": "S1", "i": integer, "I": integer, "d": complex if symbol[0] == "z" else float, "r": float}
    sound = len(letters) == len(arguments) and all(
        x.dtype == dtypes[letter] and (letter != "i" or (x.ndim == 0 and x >= 0))
        for letter, x in zip(letters, arguments)
    )
    values = (x.item().decode() if k == "c" else int(x) if k == "i" else x for k, x in zip(letters, arguments))
    if not (sound and fits(*values)):
        raise ValueError(f"the arguments of `{symbol}` do not fit one another")
