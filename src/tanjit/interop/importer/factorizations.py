"""Linear algebra on one matrix, with LAPACK's conventions: a failure is reported in a result, and nothing is raised.

This is Python that is compiled with the imported function, so it has derivatives of any order.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.interop.importer.primitives import kernel


@kernel
def potrf(matrix: Any, lower: bool) -> Any:
    """The Cholesky factor in one triangle, and the order of the first minor that is not positive, or 0."""
    a, info = matrix.copy() if lower else matrix.T.copy(), 0
    for j in range(len(a)):
        column = a[j:, j] - a[j:, :j] @ np.conj(a[j, :j])
        pivot = np.real(column[0])
        if not pivot > 0:
            info = j + 1
            break
        a[j:, j] = column / np.sqrt(pivot)
        a[j, j] = np.sqrt(pivot)
    return a if lower else a.T.copy(), np.int32(info)


@kernel
def cholesky(matrix: Any, lower: bool) -> Any:
    a, info = potrf(matrix, lower)
    return (np.where(info == 0, np.tril(a) if lower else np.triu(a), np.nan),)


@kernel
def getrf(matrix: Any) -> Any:
    """L and U in one matrix, the row that each was exchanged with counting from 1, and the first zero pivot, or 0."""
    a, pivots, info = matrix.copy(), np.zeros(min(matrix.shape), np.int32), 0
    for j in range(len(pivots)):
        a[j:, j] -= a[j:, :j] @ a[:j, j]
        p = j + np.argmax(np.abs(np.real(a[j:, j])) + np.abs(np.imag(a[j:, j])))
        pivots[j] = p + 1
        row = a[p].copy()
        a[p] = a[j]
        a[j] = row
        a[j, j + 1 :] -= a[j, :j] @ a[:j, j + 1 :]
        if a[j, j] != 0:
            a[j + 1 :, j] /= a[j, j]
        elif info == 0:
            info = j + 1
    return a, pivots, np.int32(info)


@kernel
def trsm(a: Any, b: Any, left: bool, lower: bool, transpose: bool, conjugate: bool, unit: bool) -> Any:
    """Solve `a @ x = b`, or `x @ a = b`, reading one triangle of `a`."""
    turned = transpose == left
    t = a.T if turned else a
    t = np.conj(t) if conjugate else t
    x, n = b.copy() if left else b.T.copy(), len(a)
    for k in range(n):
        i = k if lower != turned else n - 1 - k
        known = slice(0, i) if lower != turned else slice(i + 1, n)
        row = x[i] - t[i, known] @ x[known]
        x[i] = row if unit else row / t[i, i]
    return (x if left else x.T.copy(),)


@kernel
def geqrf(matrix: Any) -> Any:
    """R, with a Householder vector below each of its diagonal elements, and the factors of those reflections."""
    a, taus = matrix.copy(), np.zeros(min(matrix.shape), matrix.dtype)
    for j in range(len(taus)):
        head, scale = a[j, j], np.max(np.abs(a[j:, j]))
        if np.any(a[j + 1 :, j] != 0) or np.imag(head) != 0:
            beta = -np.copysign(scale * np.linalg.norm(a[j:, j] / scale), np.real(head))
            taus[j] = (beta - head) / beta
            a[j + 1 :, j] /= head - beta
            _reflect(a[j:, j + 1 :], a[j:, j], np.conj(taus[j]))
            a[j, j] = beta
    return a, taus


@kernel
def _reflect(target: Any, column: Any, tau: Any) -> None:
    v = column.copy()
    v[0] = 1
    target -= np.outer(tau * v, np.conj(v) @ target)


@kernel
def orgqr(a: Any, taus: Any) -> Any:
    """The first columns of the Q whose reflections `geqrf` gave."""
    q = np.eye(a.shape[0], a.shape[1], dtype=a.dtype)
    for j in range(len(taus) - 1, -1, -1):
        _reflect(q[j:, j:], a[j:, j], taus[j])
    return (q,)


@kernel
def syevd(a: Any, lower: bool) -> Any:
    values, vectors = np.linalg.eigh(a, "L" if lower else "U")
    return vectors.copy(), values, np.int32(0)


@kernel
def gesdd(a: Any, full: bool) -> Any:
    u, values, vh = np.linalg.svd(a, full)
    return a.copy(), values, u.copy(), vh.copy(), np.int32(0)
