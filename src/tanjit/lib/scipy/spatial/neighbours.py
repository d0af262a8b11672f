"""`KDTree.query`. The search runs on constants, and the distances to what it finds have derivatives.

Our tree is a permutation of the points. A node is a range of it, which is halved down to the leaves, and has the box
round its points. Node `i` has the children `2 i` and `2 i + 1`. Any permutation gives right answers, so a tree that
SciPy has built lends us its own.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import spatial

from tanjit.lib.derivatives import held
from tanjit.lib.python.collections import imitates
from tanjit.lib.registry import rewrites
from tanjit.lib.scipy.precision import doubles
from tanjit.lib.signatures import ArrayLike, Function, NDArray
from tanjit.lib.staging import known, refuse

COMPILED = True
_LEAF = 8


class _Nodes(NamedTuple):
    rows: NDArray
    """The permutation."""
    points: NDArray
    """In its order."""
    edges: NDArray
    """Of the leaves' ranges."""
    lows: NDArray
    highs: NDArray


def _edges(n: int) -> Any:
    leaves = 1
    while leaves * _LEAF < n:
        leaves *= 2
    edges, step = np.full(leaves + 1, n), leaves // 2
    edges[0] = 0
    while step:
        edges[step :: 2 * step] = (edges[: -step : 2 * step] + edges[2 * step :: 2 * step]) // 2
        step //= 2
    return edges


def _nodes(data: NDArray, rows: NDArray) -> _Nodes:
    points, edges = data[rows], _edges(len(data))
    width = len(edges) - 1
    lows, highs = np.zeros((2 * width, data.shape[1])), np.zeros((2 * width, data.shape[1]))
    if len(data):
        members = np.minimum(edges[:-1, None] + np.arange(_LEAF), edges[1:, None] - 1)
        lows[width:], highs[width:] = points[members].min(axis=1), points[members].max(axis=1)
    while width > 1:
        left, right, width = slice(width, 2 * width, 2), slice(width + 1, 2 * width, 2), width // 2
        lows[width : 2 * width] = np.minimum(lows[left], lows[right])
        highs[width : 2 * width] = np.maximum(highs[left], highs[right])
    return _Nodes(rows, points, edges, lows, highs)


@functools.lru_cache(maxsize=4)
def _nodes_of(tree: Any) -> _Nodes:
    return _nodes(tree.data, tree.indices)


def _partition(keys: NDArray, rows: NDArray, low: int, middle: int, high: int) -> None:
    """Put the rows with the least keys before `middle`, by Hoare's selection. `high` is the last place."""
    while low < high:
        pivot, i, j = keys[rows[middle]], low, high
        while i <= j:
            while keys[rows[i]] < pivot:
                i += 1
            while keys[rows[j]] > pivot:
                j -= 1
            if i <= j:
                rows[i], rows[j], i, j = rows[j], rows[i], i + 1, j - 1
        low, high = i if j < middle else low, j if middle < i else high


def _permutation(data: NDArray) -> Any:
    """Each node is split along its widest axis."""
    rows, edges = np.arange(len(data)), _edges(len(data))
    step = len(edges) - 1
    while step > 1:
        for first in range(0, len(edges) - 1, step):
            start, end, axis, widest = int(edges[first]), int(edges[first + step]), 0, -1.0
            for candidate in range(data.shape[1]):
                low = high = data[rows[start], candidate]
                for i in range(start, end):
                    low, high = np.minimum(low, data[rows[i], candidate]), np.maximum(high, data[rows[i], candidate])
                if high - low > widest:
                    axis, widest = candidate, float(high - low)
            _partition(data[:, axis], rows, start, int(edges[first + step // 2]), end - 1)
        step //= 2
    return rows


def _wrapped(gap: Any, period: Any) -> Any:
    """A period of zero is none."""
    return gap - period * np.rint(np.where(period > 0, gap / period, 0.0)[()])


def _term(gap: Any, p: float) -> Any:
    return gap * gap if p == 2 else abs(gap) if p in (1, np.inf) else abs(gap) ** p


def _power_of_distance(x: NDArray, lows: NDArray, highs: NDArray, row: int, periods: Any, p: float) -> Any:
    """To a box, which may be a point."""
    total = np.float64(0)
    for axis in range(len(x)):
        below, above = lows[row, axis] - x[axis], x[axis] - highs[row, axis]
        gap = np.maximum(np.maximum(below, above), 0.0)
        if periods is not None and periods[axis] > 0:
            gap = np.minimum(gap, periods[axis] + np.minimum(below, above))
        total = np.maximum(total, gap) if p == np.inf else total + _term(gap, p)
    return total


def _nearest(nodes: _Nodes, queries: NDArray, count: int, bound: float, periods: Any, p: float) -> Any:
    """The rows of the `count` nearest points to each query. A neighbour that is missing is the number of points."""
    rows, points, edges, lows, highs = nodes
    found, best, leaves = np.full((len(queries), count), len(rows)), np.empty(count), len(edges) - 1
    waiting, least = np.empty(64, np.intp), np.empty(64)
    for x, neighbours in zip(queries, found):
        best[:], waiting[0], least[0], depth = bound, 1, 0.0, 1
        while depth:
            depth -= 1
            node = int(waiting[depth])
            if least[depth] >= best[-1]:
                continue
            if node < leaves:  # the nearer child goes on top
                left = _power_of_distance(x, lows, highs, 2 * node, periods, p)
                right = _power_of_distance(x, lows, highs, 2 * node + 1, periods, p)
                flip = int(left <= right)
                waiting[depth + flip], least[depth + flip] = 2 * node, left
                waiting[depth + 1 - flip], least[depth + 1 - flip] = 2 * node + 1, right
                depth += 2
                continue
            for i in range(edges[node - leaves], edges[node - leaves + 1]):
                distance, place = _power_of_distance(x, points, points, i, periods, p), count - 1
                if distance < best[place]:
                    while place and distance < best[place - 1]:
                        best[place], neighbours[place] = best[place - 1], neighbours[place - 1]
                        place -= 1
                    best[place], neighbours[place] = distance, rows[i]
    return found


_ATTRIBUTES: dict[str, Any] = {name: name for name in ("data", "boxsize", "n", "m")} | {"_nodes": _nodes_of}


@imitates(spatial.cKDTree, **_ATTRIBUTES)
class _Tree:
    query = spatial.cKDTree.query  # so that Python can make a call that the rule refuses

    def __init__(self, data: ArrayLike, copy_data: Any, boxsize: Any) -> None:
        points = doubles(data, "biuf")
        if points.ndim != 2 or not np.isfinite(points).all():
            raise ValueError("data must be of shape (n, m), and finite")
        self.data = points.copy() if copy_data else np.ascontiguousarray(points)
        self.n, self.m = points.shape
        self.boxsize = None if boxsize is None else np.broadcast_to(doubles(boxsize, "biuf"), self.m).copy()
        if self.boxsize is not None and np.any((self.boxsize > 0) & ((points < 0) | (points >= self.boxsize))):
            raise ValueError("a point lies outside the periodic box")
        fixed = held(points)
        self._nodes = _nodes(fixed, _permutation(fixed))


@imitates(spatial.KDTree, **_ATTRIBUTES)
class _PythonTree(_Tree):
    query = spatial.KDTree.query


@rewrites(spatial.cKDTree.query, spatial.KDTree.query)
def _query(
    self: _Tree, x: ArrayLike, k: Any = 1, eps: float = 0.0, p: float = 2.0, distance_upper_bound: float = np.inf,
    workers: Any = 1,
) -> tuple[Any, Any]:  # fmt: skip
    given, p = np.atleast_1d(doubles(x, "biuf")), known(p, "`p`")
    if given.shape[-1] != self.m or not np.isfinite(given).all():
        raise ValueError("x must consist of finite vectors of the length of the tree's")
    if p < 1:
        raise ValueError("`p` must be at least 1")
    ranks = np.arange(k) if np.ndim(k) == 0 else np.asarray(k) - 1
    if eps != 0 or not self.n or not len(ranks) or ranks.min() < 0:
        refuse("`query` compiles only with `eps=0`, `k` from 1 and a tree that is not empty", "Leave `eps` out.")
    queries, periods = given.reshape(-1, self.m), self.boxsize
    inside = queries if periods is None else np.where(periods > 0, queries % periods, queries)
    inside, bound, fixed_periods = held((inside, float(_term(distance_upper_bound, p)), periods))
    rows = _nearest(self._nodes, inside, int(ranks.max()) + 1, bound, fixed_periods, p)[:, ranks]
    gaps = queries[:, None] - self.data[np.minimum(rows, self.n - 1)]
    lengths = np.linalg.norm(gaps if periods is None else _wrapped(gaps, periods), p, axis=-1)
    is_one = np.ndim(k) == 0 and known(k == 1, "whether `k` is 1")
    shape = given.shape[:-1] if is_one else (*given.shape[:-1], len(ranks))
    distances, rows = np.where(rows < self.n, lengths, np.inf).reshape(shape), rows.copy().reshape(shape)
    return (
        (distances, rows) if shape else (float(distances), rows[()] if isinstance(self, spatial.KDTree) else int(rows))
    )


def _constructor(ours: type) -> Function:
    def make(
        data: ArrayLike, leafsize: int = 16, compact_nodes: Any = True, copy_data: Any = False,
        balanced_tree: Any = True, boxsize: Any = None,
    ) -> Any:  # fmt: skip
        if leafsize < 1:
            raise ValueError("leafsize must be at least 1")
        return ours(data, copy_data, boxsize)

    return make


rewrites(spatial.cKDTree)(_constructor(_Tree))
rewrites(spatial.KDTree)(_constructor(_PythonTree))
