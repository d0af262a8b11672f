"""The steps of `implicit.py` for many unknowns, by the sparse Jacobian or else without a matrix. This is compiled."""

from __future__ import annotations

import importlib.util
from typing import Any

import numpy as np

from tanjit.lib.derivatives import as_solution, gradient, held, held_call, order, push_forward, sparse_jacobian
from tanjit.lib.registry import declare
from tanjit.lib.scipy.sparse.linalg.factors import factor
from tanjit.lib.signatures import Function, NDArray
from tanjit.lib.staging import chained

COMPILED = True
_MOST_DENSE, _MOST_COLOURS = 3000, 300
_BASIS, _TOLERANCE = 60, 1e-11
"""Of GMRES: the vectors that it keeps, and the residual that it stops at, as a share of the first."""


def _has_scipy() -> bool:
    return importlib.util.find_spec("scipy") is not None


declare(_has_scipy, at_compile_time=True)


def stepped(residual: Function, found: NDArray) -> tuple[NDArray, NDArray]:
    """The root with its derivatives, and about how far it lies from the true one."""
    n, x, error = len(found), found.copy(), np.zeros_like(found)
    (data, rows, starts), is_whole = held_call(sparse_jacobian, residual, found, max(_MOST_DENSE**2, _MOST_COLOURS * n))
    columns = np.repeat(np.arange(n), starts[1:] - starts[:-1])
    is_diagonal = is_whole and bool(np.all(rows == columns))
    is_dense = is_whole and not is_diagonal and n <= _MOST_DENSE and (4 * len(data) > n * n or not _has_scipy())
    is_sparse = is_whole and not (is_diagonal or is_dense) and _has_scipy()
    if not (is_diagonal or is_dense or is_sparse):
        tangent = held(push_forward(residual, found, found)[1])
        error[:] = held(residual(found)) * (np.max(abs(found)) / np.max(abs(tangent)) if tangent.any() else 1)
        x[:] = as_solution(found, residual, lambda r, is_adjoint: _matrix_free(residual, found, -r, is_adjoint))
        return x, error
    diagonal, matrix = np.zeros(n * is_diagonal, x.dtype), np.zeros((n * is_dense,) * 2, x.dtype)
    if is_diagonal:
        diagonal[rows] = data
    elif is_dense:
        matrix[rows, columns] = data
        matrix[:] = np.linalg.inv(matrix)
    lu: Any = factor(data, rows, starts, n) if _has_scipy() and is_sparse else None
    if lu is not None and lu.is_singular:
        raise np.linalg.LinAlgError("Singular matrix")

    def solve(r: NDArray) -> Any:
        return lu.solve(r) if lu is not None else chained(r, 1 / diagonal) if is_diagonal else matrix @ r

    for _ in (None,) * order():
        r = residual(x.copy()).astype(x.dtype)
        x -= solve(r - held(r))
    error[:] = held_call(solve, r)
    return x, error


def _matrix_free(residual: Function, at: NDArray, b: NDArray, is_adjoint: bool) -> NDArray:
    def apply(v: NDArray) -> Any:
        product = np.empty(len(v))
        if is_adjoint:
            product[:] = gradient(lambda x: np.sum(v * residual(x)))(at)
        else:
            product[:] = push_forward(residual, at, v.astype(at.dtype))[1]
        return product

    return _gmres(apply, b.astype(np.float64), max(_TOLERANCE, 100 * np.finfo(at.dtype).eps)).astype(b.dtype)


def _gmres(apply: Function, b: NDArray, tolerance: float) -> NDArray:
    """In its restarted form that keeps directions whose images are orthonormal, which is also called GCR."""
    x, rest, size = np.zeros_like(b), b.copy(), np.linalg.norm(b)
    directions, images = np.empty((_BASIS, len(b))), np.empty((_BASIS, len(b)))
    left, before, start, k = size, size, size, 0
    while left > tolerance * size:
        # Where the residual has not moved, it is no new direction.
        directions[k] = rest if k == 0 or left < 0.999 * before else images[k - 1]
        images[k] = apply(directions[k])
        for _ in range(2):
            shares = images[:k] @ images[k]
            images[k] -= shares @ images[:k]
            directions[k] -= shares @ directions[:k]
        scale = 1 / np.linalg.norm(images[k])
        images[k] *= scale
        directions[k] *= scale
        step = images[k] @ rest
        x += step * directions[k]
        rest -= step * images[k]
        start = left if k == 0 else start
        before, left, k = left, np.linalg.norm(rest), (k + 1) % _BASIS
        if not left <= before * 1.001 or (k == 0 and left > 0.99 * start):
            raise RuntimeError("the derivative of this root does not converge without a matrix: give it `custom_vjp`")
    return x if size < np.inf else b
