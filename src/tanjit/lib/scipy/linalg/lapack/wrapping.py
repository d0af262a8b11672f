"""How a wrapper is declared and found, how it checks its arguments, and the size of its workspace."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from tanjit.lib.internals import replaces
from tanjit.lib.registry import F, declare
from tanjit.lib.signatures import ArrayLike, Function, NDArray
from tanjit.lib.staging import known, refuse

COMPILED = True
REMEDY = "Call it outside the compiled function."


def wraps(real: str, complex: str | None = None) -> Callable[[F], F]:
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


def matrix(a: ArrayLike, dtype: Any) -> Any:
    x = np.asarray(a)
    if x.ndim != 2 or (x.dtype.kind == "c" and dtype.kind != "c"):
        refuse("LAPACK compiles only for matrices, and complex ones need a complex routine", REMEDY)
    x = np.asarray(x, dtype)
    if not x.size or not np.isfinite(x).all():
        refuse("LAPACK compiles only for matrices of finite numbers that are not empty", REMEDY)
    return x


def squares(dtype: Any, *given: ArrayLike) -> Any:
    """Their size, and then the matrices."""
    matrices = [matrix(a, dtype) for a in given]
    n = len(matrices[0])
    for a in matrices:
        if a.shape[0] != n or a.shape[1] != n:
            refuse("this routine of LAPACK compiles only for square matrices of one size", REMEDY)
    return n, *matrices


def stored(result: NDArray, a: Any, overwrite: Any) -> Any:
    """Where it is allowed to, SciPy works in an array that needs no conversion."""
    if not known(overwrite, "`overwrite`") or not isinstance(a, np.ndarray) or a.dtype != result.dtype:
        return result
    if a.flags.f_contiguous:
        a[...] = result
        return a
    return result


def real_of(dtype: Any) -> Any:
    return np.finfo(dtype).dtype


# Workspace


def _room(n: int) -> int:
    """Enough for the blocked algorithms."""
    return 136 * n + 4200


def work(dtype: Any, n: int) -> Any:
    return (dtype, _room(n)), _room(n)


def real_work(dtype: Any, n: int) -> Any:
    return ((real_of(dtype), 8 * n),) if dtype.kind == "c" else ()


def work_size(dtype: Any, n: int) -> Any:
    """What the caller reads of the workspace: how long it should be."""
    return np.full(1, _room(n), dtype)


def is_query(lwork: Any) -> bool:
    return type(lwork) is int and known(lwork == -1, "whether `lwork` is -1")


def query_result(dtype: Any, n: int, count: int) -> Any:
    """The answer to a query for the workspace's size, which leaves the `count` results before it unset."""
    return (*(None,) * count, work_size(dtype, n), 0)
