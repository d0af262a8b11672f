"""`eigsh`. ARPACK finds the pairs, and their derivatives are those of `A v = λ M v` with `v' M v = 1`."""

from __future__ import annotations

import dataclasses
import functools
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
from tanjit.lib.scipy.sparse.linalg.iterative import as_operator, hermitian_solution
from tanjit.lib.signatures import Function, NDArray
from tanjit.lib.solvers import Served, drive
from tanjit.lib.staging import corrected, known, refuse, warn_if
from tanjit.lib.values import Arg

COMPILED = True
_SEED = {"rng": 0} if "rng" in inspect.signature(linalg.eigsh).parameters else {}
_EQUAL = (
    "`eigsh` finds equal eigenvalues. Their derivatives are right only for a result that is symmetric in all of them, "
    "or for a change that keeps them equal."
)


def _matrix(given: Any, like: Any = None) -> Any:
    """From the arrays of a CSR matrix, or from a compiled `matvec` for vectors `like` this."""
    if callable(given):
        return linalg.LinearOperator(like.shape * 2, lambda x: given(x.astype(like.dtype).ravel()), dtype=like.dtype)
    return given and csr_array(given, (len(given[2]) - 1,) * 2, copy=True)


def _has_operators(matrices: Any) -> bool:
    return any([isinstance(x, Served) for x in matrices])


def _empty_pairs(dtype: Any, answer: Any) -> Any:
    return np.empty(0, np.finfo(dtype).dtype), np.empty((0, 0), dtype)


def _noise(n: int) -> NDArray:
    return np.random.default_rng(0).uniform(-1, 1, n)


def _by_arpack(like: NDArray, A: Any, M: Any, Minv: Any, OPinv: Any, options: dict[str, Any]) -> Any:
    """From a fixed start, since a derivative may run it again and must find the same vectors."""
    A, M, Minv, OPinv = (_matrix(x, like) for x in (A, M, Minv, OPinv))
    start = (_noise(len(like)) if options["v0"] is None else options["v0"]).astype(like.dtype)
    found = linalg.eigsh(A, M=M, Minv=Minv, OPinv=OPinv, **_SEED, **options | {"v0": start})
    values, vectors = found if options["return_eigenvectors"] else (found, np.zeros((0, 0)))
    return values.astype(like.real.dtype), vectors.astype(like.dtype)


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


def _by_minres(A: Any, M: Any, pairs: Any, rhs: Any) -> Any:
    """As `_by_nelson`, for operators. Here a term of rank one, along `M v`, makes `A - λ M` regular."""
    n, found, eps = len(pairs) - 1, np.zeros_like(rhs), np.finfo(rhs.dtype).eps
    for k in np.flatnonzero(rhs.any(0)):
        v = pairs[:n, k].copy()
        weighted, shifted = _times(M, v), functools.partial(_shifted, A, M, pairs[n, k].real)
        scale = np.linalg.norm(shifted(np.cos(np.arange(n) ** 2.0).astype(v.dtype))) / n**0.5
        regular = functools.partial(_deflated, shifted, weighted / np.linalg.norm(weighted), scale)
        found[n, k] = -np.vdot(v, rhs[:n, k])
        w = hermitian_solution("eigsh", regular, rest := rhs[:n, k] + found[n, k] * weighted)
        if not np.linalg.norm(regular(w) - rest) + eps * scale * np.linalg.norm(w) <= eps**0.3 * np.linalg.norm(rest):
            return found, False
        found[:n, k] = w - (rhs[n, k] + np.vdot(weighted, w)) * v
    return found, True


def _shifted(A: Any, M: Any, shift: float, x: NDArray) -> Any:
    return _times(A, x) - shift * _times(M, x)


def _deflated(shifted: Function, direction: NDArray, scale: float, x: NDArray) -> Any:
    return shifted(x) + scale * np.vdot(direction, x) * direction


def _times(A: Any, x: NDArray) -> Any:
    """`A` is a matrix, an operator, or None for the identity."""
    if A is None or isinstance(A, Sparse):
        return x if A is None else A @ x
    if x.ndim == 1:
        return A.matvec(x.copy()).astype(x.dtype, copy=False)
    y = np.empty_like(x)
    for k in range(x.shape[1]):
        y[:, k] = _times(A, x[:, k])
    return y


def _adopted(A: Any) -> Any:
    return None if A is None else compressed(A, ("csr",)) if isinstance(A, Sparse | np.ndarray) else as_operator(A)


def _for_python(A: Any, n: int, dtype: Any) -> Any:
    if A is None or isinstance(A, Sparse):
        return None if A is None else held_arrays(A, dtype)
    if A.shape != (n, n):
        raise ValueError("`eigsh` needs square operators of one size")
    return Served(functools.partial(_times, A), (np.zeros(n, dtype),))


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
    Minv: Any = None,
    OPinv: Any = None,
    mode: str = "normal",
) -> Any:
    A, M, Minv, OPinv = [_adopted(x) for x in (A, M, Minv, OPinv)]
    n, dtype = A.shape[0], np.result_type(A.dtype, np.float32)
    matrices = tuple([_for_python(x, n, dtype) for x in (A, M, Minv, OPinv)])
    options: Any = held(
        (("k", k), ("sigma", sigma), ("which", which), ("ncv", ncv), ("maxiter", maxiter), ("tol", tol))
    )
    options += (("mode", mode), ("v0", None if v0 is None else held(np.asarray(v0))))

    def pairs(with_vectors: bool) -> Any:
        given = *options, ("return_eigenvectors", with_vectors)
        if _has_operators(matrices):
            values, vectors = held(drive(_by_arpack, (_empty_pairs, dtype), np.zeros(n, dtype), *matrices, dict(given)))
        else:
            like = _empty_pairs(dtype, None)
            values, vectors = _in_python(_by_arpack, like, np.zeros(n, dtype), *matrices, ("options", *given))
        return values.reshape(k), vectors.reshape(n, k) if with_vectors else None

    if known(return_eigenvectors, "`return_eigenvectors`"):
        return _differentiated(A, M, matrices[:2], mode, pairs(True))
    values = pairs(False)[0]
    if not order():
        return values
    others, _ = _differentiated(A, M, matrices[:2], mode, pairs(True), wants_vectors=False)  # in another order
    return corrected(others[np.argsort(others)[np.argsort(np.argsort(values))]], values)


def _differentiated(A: Any, M: Any, matrices: Any, mode: str, found: Any, wants_vectors: bool = True) -> Any:
    values, vectors = found
    if not order():
        return values, vectors
    if mode == "buckling":
        refuse("`eigsh` has no derivative in buckling mode", "Use the normal mode.")

    def residual(x: NDArray) -> Any:
        v, both = x[:-1], _times(M, x[:-1])
        length = (v.conj() * both).sum(0).real / 2
        length = length + 1j * (first.conj() * v).sum(0).imag if x.dtype.kind == "c" else length
        return np.concatenate((both * x[-1] - _times(A, v), length[None] - 0.5)).astype(x.dtype, copy=False)

    def solve(rhs: NDArray, is_adjoint: bool) -> Any:
        if _has_operators(matrices):
            found, is_simple = _by_minres(A, M, pairs, rhs)
        else:
            found, is_simple = _in_python(_by_nelson, (rhs, False), *matrices, pairs, rhs)
        if not is_simple:
            raise RuntimeError("an eigenvector from `eigsh` has no derivative here, since its eigenvalue is repeated")
        return found

    pairs, first = np.concatenate((vectors, values[None])), held(_times(M, vectors))
    x = as_solution(pairs, residual, solve) if wants_vectors or order() > 1 else pairs
    if order() > 1:
        return x[-1].real.copy(), x[:-1]
    # A first derivative of the eigenvalues needs no solve.
    quotients = (vectors.conj() * (_times(A, vectors) - _times(M, vectors) * values)).sum(0).real
    are_equal = np.diff(np.sort(values)) <= np.finfo(values.dtype).eps ** 0.7 * abs(values).max()
    warn_if(varies(quotients) and are_equal.any(), _EQUAL, RuntimeWarning)
    return corrected(quotients.astype(values.dtype), values), x[:-1]
