"""`eigsh`. ARPACK finds the pairs, and their derivatives are those of `A v = λ M v` with `v' M v = 1`."""

from __future__ import annotations

import dataclasses
import inspect
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array, linalg

from tanjit.core.builder import Builder
from tanjit.core.routines import Python
from tanjit.lib.derivatives import as_solution, held, order, varies
from tanjit.lib.python_calls import call_python
from tanjit.lib.registry import kernel, rewrites
from tanjit.lib.scipy.sparse.base import Sparse
from tanjit.lib.scipy.sparse.linalg.direct import compressed, held_arrays
from tanjit.lib.signatures import NDArray
from tanjit.lib.staging import corrected, known, refuse, warn_if
from tanjit.lib.values import Arg

COMPILED = True
_SEED = {"rng": 0} if "rng" in inspect.signature(linalg.eigsh).parameters else {}
_EQUAL = (
    "`eigsh` finds equal eigenvalues. Their derivatives are right only for a result that is symmetric in all of them, "
    "or for a change that keeps them equal."
)


def _matrix(arrays: Any) -> Any:
    return arrays and csr_array(arrays, (len(arrays[2]) - 1,) * 2, copy=True)


def _noise(n: int) -> NDArray:
    return np.random.default_rng(0).uniform(-1, 1, n)


def _by_arpack(A: Any, M: Any, options: dict[str, Any]) -> Any:
    """From a fixed start, since a derivative may run it again and must find the same vectors."""
    start = _noise(len(A[2]) - 1) if options["v0"] is None else options["v0"]
    found = linalg.eigsh(_matrix(A), M=_matrix(M), **_SEED, **options | {"v0": start.astype(A[0].dtype)})
    values, vectors = found if options["return_eigenvectors"] else (found, np.zeros((0, 0)))
    return values.astype(A[0].real.dtype), vectors.astype(A[0].dtype)


def _by_nelson(A: Any, M: Any, pairs: Any, rhs: Any) -> Any:
    """Solve the equations' linearisation, which is Hermitian, and tell whether each eigenvalue that counts is simple.

    `A - λ M` is singular along `v`. A larger element on its diagonal mends that, and changes no solution but by `v`.
    """
    A, n, found = _matrix(A), len(pairs) - 1, np.zeros_like(rhs)
    M = eye_array(n, dtype=A.dtype) if M is None else _matrix(M)
    for k in np.flatnonzero(rhs.any(0)):
        v, shifted = pairs[:n, k], A - pairs[n, k].real * M
        weighted, p, scale = M @ v, np.argmax(abs(v)), abs(shifted).max()
        try:
            lu = linalg.splu((shifted + csr_array(([scale], ([p], [p])), A.shape, A.dtype)).tocsc())
        except RuntimeError:
            return found, False
        if scale * abs(lu.solve(_noise(n).astype(A.dtype))).max() * np.finfo(A.dtype).eps > 1e-4:
            return found, False
        found[n, k] = -np.vdot(v, rhs[:n, k])
        w = lu.solve(rhs[:n, k] + found[n, k] * weighted)
        found[:n, k] = w - (rhs[n, k] + np.vdot(weighted, w)) * v
    return found, True


@kernel
def _in_python(b: Builder, function: Any, like: Any, *args: Any) -> Any:
    def routine(**fields: Any) -> Python:
        return dataclasses.replace(Python(**fields), may_raise=function is _by_arpack)

    given = [dict(x[1:]) if isinstance(x, tuple) and x[0] == "options" else x for x in args]
    found: Arg = call_python(b, function, given, like, effectful=False, name="scipy.sparse.linalg.eigsh", kind=routine)
    return found


def _as_matrix(A: Any) -> Any:
    if not isinstance(A, Sparse | np.ndarray):
        refuse("`eigsh` compiles for matrices, and not for a `LinearOperator`", "Give it a sparse matrix.")
    return compressed(A, ("csr",))


@rewrites(linalg.eigsh)
def _eigsh(
    A: Any,
    k: int = 6,
    M: Any = None,
    sigma: Any = None,
    which: str = "LM",
    v0: Any = None,
    ncv: Any = None,
    maxiter: Any = None,
    tol: Any = 0,
    return_eigenvectors: bool = True,
    *,
    mode: str = "normal",
) -> Any:
    A, M = _as_matrix(A), None if M is None else _as_matrix(M)
    (n, _), dtype = A.shape, np.result_type(A.dtype, np.float32)
    matrices = held_arrays(A, dtype), None if M is None else held_arrays(M, dtype)
    options: Any = held(
        (("k", k), ("sigma", sigma), ("which", which), ("ncv", ncv), ("maxiter", maxiter), ("tol", tol))
    )
    options += (("mode", mode), ("v0", None if v0 is None else held(np.asarray(v0))))

    def pairs(with_vectors: bool) -> Any:
        like = np.empty(0, np.finfo(dtype).dtype), np.empty((0, 0), dtype)
        values, vectors = _in_python(
            _by_arpack, like, *matrices, ("options", *options, ("return_eigenvectors", with_vectors))
        )
        return values.reshape(k), vectors.reshape(n, k) if with_vectors else None

    if known(return_eigenvectors, "`return_eigenvectors`"):
        return _differentiated(A, M, matrices, mode, *pairs(True))
    values = pairs(False)[0]
    if not order():
        return values
    others, _ = _differentiated(A, M, matrices, mode, *pairs(True))  # in another order
    return corrected(others[np.argsort(others)[np.argsort(np.argsort(values))]], values)


def _differentiated(A: Any, M: Any, matrices: Any, mode: str, values: NDArray, vectors: NDArray) -> Any:
    if not order():
        return values, vectors
    if mode == "buckling":
        refuse("`eigsh` has no derivative in buckling mode", "Use the normal mode.")

    def weighted(v: NDArray) -> Any:
        return v if M is None else M @ v

    def residual(x: NDArray) -> Any:
        v, both = x[:-1], weighted(x[:-1])
        length = (v.conj() * both).sum(0).real / 2
        length = length + 1j * (first.conj() * v).sum(0).imag if x.dtype.kind == "c" else length
        return np.concatenate((both * x[-1] - A @ v, length[None] - 0.5)).astype(x.dtype, copy=False)

    def solve(rhs: NDArray, is_adjoint: bool) -> Any:
        found, is_simple = _in_python(_by_nelson, (rhs, False), *matrices, pairs, rhs)
        if not is_simple:
            raise RuntimeError("an eigenvector from `eigsh` has no derivative here, since its eigenvalue is repeated")
        return found

    pairs, first = np.concatenate((vectors, values[None])), held(weighted(vectors))
    x = as_solution(pairs, residual, solve)
    if order() > 1:
        return x[-1].real.copy(), x[:-1]
    gaps, is_varying = np.diff(np.sort(values)), varies(A._data) | (M is not None and varies(M._data))
    warn_if(
        is_varying and np.any(gaps <= np.finfo(values.dtype).eps ** 0.7 * abs(values).max()), _EQUAL, RuntimeWarning
    )
    quotients = (
        (vectors.conj() * (A @ vectors - weighted(vectors) * values)).sum(0).real
    )  # a first derivative needs no solve
    return corrected(quotients.astype(values.dtype), values), x[:-1]
