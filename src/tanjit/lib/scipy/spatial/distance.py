"""Distances between points, from `scipy.spatial.distance`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.spatial import distance

from tanjit.lib.registry import rewrites
from tanjit.lib.scipy.precision import doubles, require_ordered
from tanjit.lib.signatures import ArrayLike, NDArray
from tanjit.lib.staging import has_fast_loops, in_c_order, refuse

COMPILED = True
_ROWS = 64
_METRICS = ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "cosine", "correlation")


def _points(x: ArrayLike) -> Any:
    if np.ndim(x) != 2:
        raise ValueError("the points must be a 2-dimensional array")
    return doubles(x, "biuf")


def _distances(a: NDArray, b: NDArray, metric: str, p: float | None) -> Any:
    """From each row of `a` to each of `b`."""
    if metric not in _METRICS or (p is not None and (metric != "minkowski" or not 0 < p < math.inf)):
        refuse("this metric can't be compiled", "Write it in NumPy.")
    if metric == "correlation":
        a, b = a - a.mean(1, keepdims=True), b - b.mean(1, keepdims=True)
    if metric in ("cosine", "correlation"):
        lengths = np.sqrt(np.sum(a * a, 1))[:, None] * np.sqrt(np.sum(b * b, 1))
        return 1 - np.clip(np.sum(a[:, None] * b, -1) / lengths, -1, 1)
    gaps = a[:, None] - b
    if metric == "chebyshev":
        require_ordered(gaps)
        return np.max(abs(gaps), -1, initial=0.0)
    if p is not None:
        return np.sum(abs(gaps) ** p, -1) ** (1 / p)
    if metric == "cityblock":
        return np.sum(abs(gaps), -1)
    squares = np.sum(gaps * gaps, -1)
    return squares if metric == "sqeuclidean" else np.sqrt(squares)


@rewrites(distance.cdist)
def _cdist(XA: ArrayLike, XB: ArrayLike, metric: str = "euclidean", *, p: float | None = None) -> Any:
    a, b = _points(XA), _points(XB)
    if a.shape[1] != b.shape[1]:
        raise ValueError("the points of `XA` and of `XB` differ in dimension")
    return in_c_order(_distances(a, b, metric, p))


def _pairs_of(i: int, n: int) -> slice:
    """Where the pairs of point `i` and the later ones are, among those of `n` points."""
    start = i * (2 * n - i - 1) // 2
    return slice(start, start + n - i - 1)


def _upper(square: NDArray) -> Any:
    n = len(square)
    if not has_fast_loops():
        return square[np.triu_indices(n, 1)]
    pairs = np.empty(n * (n - 1) // 2, square.dtype)
    for i in range(n):
        pairs[_pairs_of(i, n)] = square[i, i + 1 :]
    return pairs


@rewrites(distance.pdist)
def _pdist(X: ArrayLike, metric: str = "euclidean", *, p: float | None = None) -> Any:
    x = _points(X)
    n = len(x)
    if not has_fast_loops():
        return _upper(_distances(x, x, metric, p))
    # Broadcasting stores no differences, in a derivative either, and a block of rows wastes little on the lower half.
    pairs = np.empty(n * (n - 1) // 2)
    for first in range(0, n, _ROWS):
        block = _distances(x[first : first + _ROWS], x[first:], metric, p)
        for k in range(len(block)):
            pairs[_pairs_of(first + k, n)] = block[k, k + 1 :]
    return pairs


@rewrites(distance.squareform)
def _squareform(X: ArrayLike, *, checks: bool = True) -> Any:
    x = np.asarray(X)
    if x.ndim == 1:
        n = (1 + math.isqrt(1 + 8 * len(x))) // 2
        if n * (n - 1) != 2 * len(x):
            raise ValueError("the length of the vector must be the number of pairs of some number of points")
        square = np.zeros((n, n), x.dtype)
        if has_fast_loops():
            for i in range(n):
                square[i, i + 1 :] = square[i + 1 :, i] = x[_pairs_of(i, n)]
        else:
            rows, columns = np.triu_indices(n, 1)
            square[rows, columns] = square[columns, rows] = x
        return square
    if x.ndim != 2 or x.shape[0] != x.shape[1]:
        raise ValueError("the distances must be a vector or a square matrix")
    if checks and not (np.all(x == x.T) and np.all(np.diagonal(x) == 0)):
        raise ValueError("a matrix of distances must be symmetric, with zeros on its diagonal")
    return _upper(x)
