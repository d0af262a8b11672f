"""Counting values into bins. A value that lies on an edge goes where NumPy puts it."""

from __future__ import annotations

import builtins
import operator
from typing import Any

import numpy as np

from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import ArrayLike, MaybeArray, NDArray
from tanjit.lib.staging import has_fast_loops, is_known_empty, known, refuse

COMPILED = True
_BLOCK = 2048
"""The bins of this many values are found together, on SIMD lanes, and stay in the cache."""


@rewrites(np.bincount)
def _bincount(x: ArrayLike, /, weights: MaybeArray = None, minlength: int = 0) -> Any:
    x = np.asarray(x, np.intp) if isinstance(x, (list, tuple)) else np.asarray(x)
    if x.ndim != 1:
        raise ValueError("np.bincount takes a 1-dimensional array")
    if x.dtype.kind not in "biu":
        raise TypeError("np.bincount takes an array of integers")
    if minlength < 0:
        raise ValueError("'minlength' must not be negative")
    x = np.asarray(x, np.intp)
    if np.min(x, initial=0) < 0:
        raise ValueError("'list' argument must have no negative elements")
    if weights is not None:
        weights = np.asarray(weights)
        if weights.dtype.kind == "c":
            raise TypeError("the weights of np.bincount must be real")
        if weights.ndim != 1 or len(weights) != len(x):
            raise ValueError("The weights and list don't have the same length.")
    if is_known_empty(x):
        return np.zeros(minlength, np.intp)
    totals = np.zeros(max(int(np.max(x, initial=-1)) + 1, minlength), np.intp if weights is None else np.float64)
    for i in range(len(x)):
        totals[x[i]] += 1 if weights is None else weights[i]
    return totals


@rewrites(np.digitize)
def _digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Any:
    bins = np.asarray(bins)
    if np.asarray(x).dtype.kind == "c" or bins.dtype.kind == "c":
        raise TypeError("`x` must be real")
    if bins.ndim != 1:
        raise ValueError("bins must be 1-dimensional")
    side: Any = "left" if known(right, "`right`") else "right"
    if not np.any(bins[1:] < bins[:-1]):
        return np.searchsorted(bins, x, side)
    if np.any(bins[1:] > bins[:-1]):
        raise ValueError("`bins` must be sorted, in either direction")
    return len(bins) - np.searchsorted(bins[::-1], x, side)


def _samples(a: ArrayLike, weights: Any) -> tuple[Any, Any]:
    a = np.asarray(a)
    if a.dtype.kind == "c":
        refuse("a histogram of complex numbers can't be compiled", "Count their `abs` or their real parts.")
    if weights is not None and (np.ndim(weights) != a.ndim or np.shape(weights) != a.shape):
        raise ValueError("`weights` and `a` differ in shape")
    return np.ravel(a.astype(np.uint8) if a.dtype.kind == "b" else a), None if weights is None else np.ravel(weights)


def _limits(a: Any, given: Any) -> tuple[Any, Any]:
    if given is None:
        low, high = (1.0 * a.min(), 1.0 * a.max()) if len(a) else (0.0, 1.0)
    else:
        low, high = given
        low, high = 1.0 * low, 1.0 * high
    if low > high:
        raise ValueError("`range` ends below its start")
    if not (np.isfinite(low) and np.isfinite(high)):
        raise ValueError(f"the range [{low}, {high}] is not finite")
    return (low - 0.5, high + 0.5) if low == high else (low, high)


def _edges(a: ArrayLike, bins: Any, given: Any) -> Any:
    if isinstance(bins, str):
        refuse("a rule for the number of bins can't be compiled", "Pass their number or their edges.")
    if np.ndim(bins):
        edges = np.asarray(bins)
        if edges.ndim > 1:
            raise ValueError("the edges in `bins` must be a vector")
        if np.any(edges[:-1] > edges[1:]):
            raise ValueError("the edges in `bins` must be in increasing order")
        return edges
    count = operator.index(bins)
    if count < 1:
        raise ValueError("a histogram needs at least one bin")
    low, high = _limits(a, given)
    step = (high - low) / count
    # `abs` keeps the product from fusing with the sum: an edge that moved by one rounding would change the counts.
    edges = abs(np.arange(count + 1).astype(np.asarray(step).dtype) * step) + low
    edges[-1] = high
    edges = edges.astype((a + step).dtype)
    if np.any(edges[:-1] >= edges[1:]):
        raise ValueError(f"the range is too narrow to divide into {count} bins")
    return edges


@rewrites(np.histogram_bin_edges)
def _histogram_bin_edges(a: ArrayLike, bins: ArrayLike = 10, range: Any = None, weights: MaybeArray = None) -> Any:
    return _edges(_samples(a, weights)[0], bins, range)


def _even_bin(x: Any, edges: Any, scale: Any) -> int:
    """The bin of a value within even edges: a guess by arithmetic, put right by the edges themselves."""
    last = len(edges) - 2
    k = int(np.fmin((x - edges[0]) * scale, last))
    while x < edges[k]:
        k -= 1
    while k < last and x >= edges[k + 1]:
        k += 1
    return k


def _clear_bins(a: NDArray, edges: NDArray, scale: Any) -> Any:
    """For even edges, the bin of each value that is inside and farther from an edge than rounding reaches, else -1."""
    count, precision = len(edges) - 1, np.finfo(edges.dtype)
    reach = np.float64(precision.eps) * max(abs(edges[0]), abs(edges[-1])) + count * np.float64(precision.tiny)
    place = (a.astype(np.float64) - edges[0]) * scale
    clear = (np.abs(place - np.rint(place)) > 16 * reach * scale) & (place > 0) & (place < count)
    return np.where(clear, place, -1.0).astype(np.intp)


@rewrites(np.histogram)
def _histogram(
    a: ArrayLike, bins: ArrayLike = 10, range: Any = None, density: bool | None = None, weights: MaybeArray = None
) -> Any:
    a, weights = _samples(a, weights)
    edges = _edges(a, bins, range)
    count, dtype = max(len(edges) - 1, 0), np.dtype(np.intp) if weights is None else weights.dtype
    totals = np.zeros(count, np.result_type(dtype, np.float64) if dtype.kind in "fc" else np.intp)
    if count and not has_fast_loops():
        inside = (edges[0] <= a) & (a <= edges[-1])
        places = np.searchsorted(edges[1:-1], a, "right")
        np.add.at(totals, places, np.where(inside, 1 if weights is None else weights, 0).astype(totals.dtype))
    elif count:
        scale = count / (np.float64(edges[-1]) - edges[0])
        for start in builtins.range(0, len(a), _BLOCK):
            block = a[start : start + _BLOCK]
            clear = None if np.ndim(bins) else _clear_bins(block, edges, scale)
            for i, x in enumerate(block):
                k = -1 if clear is None else clear[i]
                if k < 0 and edges[0] <= x <= edges[-1]:
                    k = np.searchsorted(edges[1:-1], x, "right") if clear is None else _even_bin(x, edges, scale)
                if k >= 0:
                    totals[k] += 1 if weights is None else weights[start + i]
    if count and np.ndim(bins) and dtype.kind in "fc":
        # NumPy takes differences of a running total, so a weight that is not finite spoils every later bin too.
        before = np.cumsum(np.append(np.sum(np.where(a < edges[0], weights, 0)), totals[:-1]))
        totals = np.where(np.isfinite(before), totals, np.nan)
    counts = totals.astype(dtype)
    if known(density, "`density`"):
        return counts / np.diff(edges).astype(np.float64) / counts.sum(), edges
    return counts, edges
