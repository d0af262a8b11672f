"""The equations of Sylvester, Lyapunov and Riccati. SciPy's discrete Lyapunov solver comes down to a linear solve."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from tanjit.lib.derivatives import held, order
from tanjit.lib.registry import rewrites
from tanjit.lib.scipy.linalg.schur_forms import schur, sylvester
from tanjit.lib.scipy.roots import by_chord_steps
from tanjit.lib.signatures import ArrayLike, Function, MaybeArray, NDArray
from tanjit.lib.staging import from_source, refuse, warn_if

COMPILED = True


def _matrices(*given: ArrayLike) -> list[Any]:
    """In one dtype. What is refused here is left to SciPy's source, which has the errors and no derivative."""
    matrices = [np.asarray(x) for x in given]
    dtype = np.result_type(*[x.dtype if x.dtype.kind in "fc" else np.float64 for x in matrices])
    if dtype.char not in "dD" or any([x.ndim > 2 for x in matrices]):
        refuse("it has a derivative only for single matrices in double precision", "Convert them, or loop.")
    return [np.atleast_2d(x).astype(dtype) for x in matrices]


def _require_fit(a: NDArray, b: NDArray, q: NDArray) -> None:
    m, n = q.shape
    if a.shape[0] != m or a.shape[1] != m or b.shape[0] != n or b.shape[1] != n:
        raise ValueError("the coefficients must be square matrices that fit the right-hand side")
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        raise ValueError("the array has infs or NaNs")


@rewrites(scipy.linalg.solve_sylvester)
def _sylvester(a: ArrayLike, b: ArrayLike, q: ArrayLike) -> Any:
    if np.ndim(a) != 2 or np.ndim(b) != 2 or np.ndim(q) != 2:
        refuse("it has a derivative only for single matrices", "Loop over them.")
    a, b, q = _matrices(a, b, q)
    if not q.size:
        return q
    _require_fit(a, b, q)
    left, right = schur(a), schur(b)

    def solve(c: NDArray) -> Any:
        return sylvester(left, right, c, False)[0]

    return by_chord_steps(solve(held(q)), lambda x: a @ x + x @ b - q, solve)


@rewrites(scipy.linalg.solve_continuous_lyapunov)
def _lyapunov(a: ArrayLike, q: ArrayLike) -> Any:
    a, q = _matrices(a, np.asarray_chkfinite(q))
    _require_fit(a, a, q)
    if not q.size:
        return q
    form = schur(a)
    found, is_singular = sylvester(form, form, held(q), True)
    warn_if(is_singular, "Two eigenvalues of `a` add up to about zero, so it was perturbed.", RuntimeWarning)
    return by_chord_steps(found, lambda x: a @ x + x @ a.conj().T - q, lambda c: sylvester(form, form, c, True)[0])


def _hermitian(x: NDArray) -> Any:
    return (x + x.conj().T) / 2


def _riccati(original: Function, is_discrete: bool) -> Function:
    def rewrite(
        a: ArrayLike, b: ArrayLike, q: ArrayLike, r: ArrayLike, e: MaybeArray = None, s: MaybeArray = None,
        balanced: bool = True,
    ) -> Any:  # fmt: skip
        found = from_source(original, *held((a, b, q, r, e, s)), balanced)
        if not order():
            return found
        e, s = np.eye(len(found)) if e is None else e, np.zeros(np.atleast_2d(b).shape) if s is None else s
        found, a, b, q, r, e, s = _matrices(found, a, b, q, r, e, s)
        return _as_stabilising(found, a, b, _hermitian(q), _hermitian(r), e, s, is_discrete)

    return rewrite


def _as_stabilising(
    found: NDArray, a: NDArray, b: NDArray, q: NDArray, r: NDArray, e: NDArray, s: NDArray, is_discrete: bool
) -> Any:
    """The derivative of either equation is a Lyapunov equation in the closed loop, `a - b @ gain`."""

    def coupling_and_gain(x: NDArray) -> tuple[Any, Any]:
        coupling = (a if is_discrete else e).conj().T @ x @ b + s
        return coupling, np.linalg.solve(r + b.conj().T @ x @ b if is_discrete else r, coupling.conj().T)

    def residual(x: NDArray) -> Any:
        coupling, gain = coupling_and_gain(x)
        linear = a.conj().T @ x @ a - e.conj().T @ x @ e if is_discrete else 2 * _hermitian(e.conj().T @ x @ a)
        return linear - coupling @ gain + q

    closed, mass = held((a - b @ coupling_and_gain(found)[1], e))
    if is_discrete:  # Cayley's transform takes the unit disc to the left half plane
        closed, mass = (closed - mass) * 0.5**0.5, (closed + mass) * 0.5**0.5
    inverse = np.linalg.inv(mass)
    form = schur((closed @ inverse).conj().T)
    return by_chord_steps(
        found, residual, lambda c: _hermitian(sylvester(form, form, inverse.conj().T @ c @ inverse, True)[0])
    )


rewrites(scipy.linalg.solve_continuous_are)(_riccati(scipy.linalg.solve_continuous_are, is_discrete=False))
rewrites(scipy.linalg.solve_discrete_are)(_riccati(scipy.linalg.solve_discrete_are, is_discrete=True))
