"""Krylov solvers. SciPy's own source is compiled for the value, and again for the solves that a derivative needs.

The adjoint of an operator is the derivative of its `matvec`. It needs no `rmatvec`, and is not taken to be symmetric.
"""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any

import numpy as np
from scipy.sparse import linalg

from tanjit.lib.derivatives import as_solution, gradient, held_call, order
from tanjit.lib.internals import replaces
from tanjit.lib.registry import rewrites
from tanjit.lib.scipy.sparse.base import Sparse, as_dense
from tanjit.lib.scipy.sparse.kernels import times
from tanjit.lib.signatures import Function, NDArray

COMPILED = True
_LOOSEST, _ROUNDINGS = 1e-5, 1e4
"""The bounds on the relative residual of a derivative's solve. The second is in units of the dtype's precision."""
_RESTARTS = 8


def _source(solver: Any) -> Function:
    """The same function, which no rule knows."""
    twin = FunctionType(solver.__code__, solver.__globals__, solver.__name__, solver.__defaults__, solver.__closure__)
    twin.__kwdefaults__ = solver.__kwdefaults__
    return twin


_BICGSTAB, _CG, _GMRES, _MINRES = (_source(x) for x in (linalg.bicgstab, linalg.cg, linalg.gmres, linalg.minres))


@replaces("scipy", *(f"function {letter}lartg" for letter in "sdcz"))
def _rotation(f: Any, g: Any) -> tuple[Any, Any, Any]:
    """The cosine and the sine that take `(f, g)` to `(r, 0)`, and `r`."""
    length = np.hypot(abs(f), abs(g))
    phase, divisor = (f + (f == 0)) / (abs(f) + (f == 0)), length + (length == 0)
    return ((abs(f) + (length == 0)) / divisor).item(), (phase * np.conj(g) / divisor).item(), (phase * length).item()


class _Operator(linalg.LinearOperator):  # type: ignore[misc]
    """What the solvers use of an operator, without its tests of each vector. They test its shape."""

    def __new__(cls, *args: Any) -> Any:
        return object.__new__(cls)

    def __init__(self, like: Any, matvec: Function, rmatvec: Function | None = None) -> None:
        self.shape, self.dtype, self.matvec, self.rmatvec = like.shape, like.dtype, matvec, rmatvec

    def __matmul__(self, x: NDArray) -> Any:
        return self.matvec(x)


def as_operator(A: Any) -> Any:
    if A is None:
        return None
    if isinstance(A, Sparse):
        entries = (A.tocsr() if A.format == "lil" else A)._entries()
        flipped = entries._replace(is_transposed=not entries.is_transposed)
        return _Operator(A, functools.partial(times, entries), lambda y: times(flipped, y.conj()).conj())
    if isinstance(A, np.ndarray):
        a = np.atleast_2d(as_dense(A))
        return _Operator(a, a.dot, lambda y: (y.conj() @ a).conj())
    matvec = (A := linalg.aslinearoperator(A)).matvec
    return _Operator(A, matvec, lambda y: gradient(lambda x: np.vdot(y, matvec(x)).real)(np.zeros_like(y)))


def _directed(A: Any, is_adjoint: bool, dtype: Any) -> Any:
    return A and _Operator(A, lambda x: (A.rmatvec(x) if is_adjoint else A.matvec(x)).astype(dtype, copy=False))


def _solved(
    name: str, solver: Function, A: Any, b: Any, x0: Any, M: Any = None, callback: Any = None, **options: Any
) -> Any:
    A, M, b = as_operator(A), as_operator(M), as_dense(b)
    x, info = held_call(lambda: solver(A, b, x0, M=M, callback=callback, **options))
    if not order():
        return x, info
    shift, most = options.get("shift"), max(options.get("maxiter") or 0, 10 * len(x))
    kept = {key: value for key, value in options.items() if key in ("restart", "shift")}

    def residual(A: Any, b: NDArray, x: NDArray) -> Any:
        rest = b - A.matvec(x)
        return (rest if shift is None else rest + shift * x).astype(x.dtype, copy=False)

    def solve(rhs: NDArray, is_adjoint: bool) -> Any:
        if info != 0 and rhs.any():
            raise RuntimeError(f"`{name}` has not converged, so its result has no derivative")
        system = _directed(A, is_adjoint, rhs.dtype)
        inverse = M if name in ("cg", "minres") else _directed(M, is_adjoint, rhs.dtype)
        step = functools.partial(solver, system, maxiter=most, M=inverse, **kept)
        wanted = options.get("rtol", _LOOSEST)
        if "atol" in options:
            wanted = max(wanted, options["atol"] / (np.linalg.norm(b) + np.finfo(np.float64).tiny))
        return _refined(name, step, functools.partial(residual, system), rhs, float(wanted))

    return as_solution(x, functools.partial(residual, A, b.ravel()), solve), info


def _refined(name: str, step: Function, residual: Function, rhs: NDArray, wanted: float) -> Any:
    """Judged by its true residual. A solver starts again if it breaks down, as it may on a few loads among zeros."""
    x, rest, size, eps = np.zeros_like(rhs), rhs.copy(), np.linalg.norm(rhs), float(np.finfo(rhs.dtype).eps)
    if not 0 < size < np.inf:
        return rest * size
    goal = size * min(max(wanted, _ROUNDINGS * eps), _LOOSEST)
    for _ in range(_RESTARTS):
        before = np.linalg.norm(rest)
        found, status = step(rest / before, rtol=min(float(goal / before), 0.5))
        np.add(x, before * found, out=x)
        rest[:] = residual(rhs, x)
        left = np.linalg.norm(rest)
        has_stalled = (status > 0) | ((status == 0) & (not left < before / 2))
        if (left <= goal) | (has_stalled & (left <= size * (eps if status else _LOOSEST) ** 0.5)):
            return x
        if has_stalled:
            break
    raise RuntimeError(f"`{name}` has not converged on the system for its derivative")


def hermitian_solution(name: str, matvec: Function, rhs: NDArray) -> Any:
    """For a derivative, to the tightest tolerance. A complex system is a real symmetric one of twice the size."""
    if rhs.dtype.kind == "c":

        def paired(x: NDArray) -> Any:
            y = matvec(x[: len(rhs)] + 1j * x[len(rhs) :])
            return np.concatenate((y.real, y.imag))

        x = hermitian_solution(name, paired, np.concatenate((rhs.real, rhs.imag)))
        return x[: len(rhs)] + 1j * x[len(rhs) :]
    system = _Operator(rhs, lambda x: matvec(x).astype(rhs.dtype, copy=False))
    system.shape = len(rhs), len(rhs)
    step = functools.partial(_MINRES, system, maxiter=10 * len(rhs))
    return _refined(name, step, lambda b, x: b - system.matvec(x), rhs, 0.0)


@rewrites(linalg.bicgstab)
def _bicgstab(A: Any, b: Any, x0: Any = None, **options: Any) -> Any:
    return _solved("bicgstab", _BICGSTAB, A, b, x0, **options)


@rewrites(linalg.cg)
def _cg(A: Any, b: Any, x0: Any = None, **options: Any) -> Any:
    return _solved("cg", _CG, A, b, x0, **options)


@rewrites(linalg.gmres)
def _gmres(A: Any, b: Any, x0: Any = None, **options: Any) -> Any:
    return _solved("gmres", _GMRES, A, b, x0, **options)


@rewrites(linalg.minres)
def _minres(A: Any, b: Any, x0: Any = None, **options: Any) -> Any:
    return _solved("minres", _MINRES, A, b, x0, **options)
