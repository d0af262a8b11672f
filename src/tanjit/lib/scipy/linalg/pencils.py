"""Derivatives of generalised eigenvalues, and of left eigenvectors, through `a @ v == b @ v * w`.

The left and right vectors make the pencil diagonal, which turns a chord step on that equation into divisions.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from tanjit.lib.derivatives import held, order
from tanjit.lib.signatures import NDArray
from tanjit.lib.staging import from_source, warn_if_differentiated

COMPILED = True
_CLOSE = 1e-7
"""Rounding moves the eigenvalues of a Jordan block of two rows almost this far apart."""
_EQUAL = "this `eig` has equal eigenvalues, finite or not, at which its derivative may be wrong."
_PHASE = "complex generalised eigenvectors have an arbitrary phase, and the derivative of what depends on it is wrong"


def _times(b: NDArray | None, x: NDArray) -> Any:
    return x if b is None else b @ x


def _eigenpairs(a: NDArray, b: NDArray | None, w: NDArray, left: NDArray, right: NDArray, with_vectors: bool) -> Any:
    """`w` and `right` with derivatives, which are zero for an infinite eigenvalue. The vectors are not normalised."""
    rows, is_finite, on_diagonal = left.conj().T, np.isfinite(w), np.eye(len(w), dtype=bool)
    fixed_a, fixed_b = held((a, b))
    values, vectors, beta = np.where(is_finite, w, 0), right, np.sum(rows.T * _times(fixed_b, right), axis=0)
    alpha = beta * values if b is None else np.sum(rows.T * (fixed_a @ right), axis=0)
    size_a, size_b = np.max(abs(fixed_a)), 1.0 if fixed_b is None else np.max(abs(fixed_b))
    is_large = ~is_finite | (abs(values) * size_b * _CLOSE > size_a)  # an infinite one may have been rounded
    is_tied = abs(values[:, None] - values) <= _CLOSE * (abs(values) + size_a / size_b)
    is_doubtful = np.any(is_tied & ~on_diagonal & ~is_large & ~is_large[:, None])
    if with_vectors or order() > 1:  # these need a whole basis, which a Jordan block at infinity does not have
        is_doubtful |= np.any(abs(alpha) * size_b + abs(beta) * size_a <= _CLOSE * size_a * size_b)
    warn_if_differentiated(is_doubtful, a if b is None else a + b, _EQUAL)
    gaps = alpha[:, None] - beta[:, None] * values
    per_value = np.where(is_finite & (beta != 0), 1 / beta, 0)
    per_vector = np.where(on_diagonal | (gaps == 0) | ~is_finite, 0, 1 / gaps)
    for _ in (None,) * order():
        residual = a @ vectors - _times(b, vectors) * values
        zero = residual - held(residual)
        values = values + np.sum(rows.T * zero, axis=0) * per_value
        vectors = vectors - right @ (rows @ zero * per_vector)
    return np.where(is_finite, values, w), vectors


def _normalised(vectors: NDArray, found: NDArray, is_real: bool) -> Any:
    """As LAPACK has `found`: of unit length, and with the largest component at a fixed phase."""
    largest = np.argmax(abs(found), axis=0), np.arange(len(found))
    turn = found[largest] / vectors[largest]
    unit = vectors * (turn / abs(turn) / np.sqrt(np.sum(vectors.real**2 + vectors.imag**2, axis=0)))
    return np.array(unit.real if is_real else unit, order="F")


def eig(a: NDArray, b: NDArray | None, with_left: bool, with_right: bool) -> Any:
    """As `scipy.linalg.eig`, for square matrices in double precision."""
    w, left, right = from_source(scipy.linalg.eig, *held((a, b)), left=True, right=True, check_finite=False)
    is_real, left, right = np.isrealobj(right), left.astype(np.complex128), right.astype(np.complex128)
    if b is not None and (with_left or with_right):
        warn_if_differentiated(not is_real, a + b, _PHASE)
    values, vectors = _eigenpairs(a, b, w, left, right, with_right)
    results = [values]
    if with_left:
        adjoint = _eigenpairs(a.conj().T, None if b is None else b.conj().T, w.conj(), right, left, True)[1]
        results.append(_normalised(adjoint, left, is_real))
    if with_right:
        results.append(_normalised(vectors, right, is_real))
    return tuple(results) if len(results) > 1 else values
