"""Medians and quantiles, read off sorted rows. A derivative goes to the one or two elements that decide the result."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.registry import rewrites
from tanjit.lib.releases import IS_2_0_0
from tanjit.lib.signatures import ArrayLike, Axes, MaybeArray, NDArray, Out
from tanjit.lib.staging import as_rows, laid_out, refuse

COMPILED = True
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0.0, 1.0),
    "hazen": (0.5, 0.5),
    "weibull": (0.0, 0.0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
"""Hyndman and Fan's alpha and beta."""


def _ranked(a: NDArray, axis: Axes, keepdims: bool, skip_nan: bool) -> tuple[Any, Any, Any]:
    """Sorted rows of at least one element, how many of each row count, and the shape of a result for each row."""
    rows, shape = as_rows(a, axis, keepdims)
    rows = np.sort(rows) if rows.shape[1] else np.zeros((len(rows), 1), rows.dtype)
    counts = np.sum(~np.isnan(rows), axis=1) * (a.size > 0)
    return rows, counts if skip_nan else np.where(counts < rows.shape[1], 0, counts), shape


def _element(rows: NDArray, counts: NDArray, place: NDArray) -> Any:
    """From each row, the element at a whole `place`, or at the nearer end."""
    return rows[np.arange(len(rows)), np.maximum(np.minimum(place.astype(np.intp), counts - 1), 0)]


def _delivered(values: NDArray, counts: NDArray, shape: Any, out: Out) -> Any:
    values = (np.where(counts > 0, values, np.nan) if values.dtype.kind in "fc" else values).reshape(shape)
    if out is None:
        return values[()]
    if out.ndim != values.ndim or out.shape != values.shape:
        raise ValueError("`out` does not have the shape of the result")
    return np.positive(values, out=out)


def _middle(a: ArrayLike, axis: Axes, out: Out, keepdims: bool, skip_nan: bool) -> Any:
    rows, counts, shape = _ranked(np.asarray(a), axis, keepdims, skip_nan)
    dtype = rows.dtype if rows.dtype.kind in "fc" else np.dtype(np.float64)
    wide = np.result_type(dtype, np.float32)
    low, high = _element(rows, counts, (counts - 1) // 2).astype(wide), _element(rows, counts, counts // 2).astype(wide)
    result = _delivered(np.where(counts % 2 == 1, low, (low + high) / 2).astype(dtype), counts, shape, out)
    original = np.nanmedian if skip_nan else np.median
    return laid_out(result, original, a, axis, keepdims=keepdims) if out is None else result


@rewrites(np.median)
def _median(
    a: ArrayLike, axis: Axes = None, out: Out = None, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    return _middle(a, axis, out, keepdims, skip_nan=False)


@rewrites(np.nanmedian)
def _nanmedian(
    a: ArrayLike, axis: Axes = None, out: Out = None, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    return _middle(a, axis, out, keepdims, skip_nan=True)


def _place(method: str, n: Any, q: NDArray) -> tuple[Any, bool]:
    """Where among `n` sorted values the quantile lies, and whether that may be between two."""
    linear = (n - 1) * q
    if method == "linear":
        return linear, q.dtype.kind == "f"
    if method == "lower":
        return np.floor(linear), False
    if method == "higher":
        return np.ceil(linear), False
    if method == "nearest":
        return np.rint(linear), False
    if method == "midpoint":
        return (np.floor(linear) + np.ceil(linear)) / 2, True
    if method == "inverted_cdf":
        return np.ceil(n * q) - 1, False
    if method == "averaged_inverted_cdf":
        return (np.floor(n * q) + np.ceil(n * q) - 1) / 2, True
    if method == "closest_observation":
        return np.rint(n * q - 1) if IS_2_0_0 else np.rint(n * q) - 1, False
    if method not in _PLOTTING_POSITIONS:
        raise ValueError(f"there is no method {method!r} for quantiles")
    alpha, beta = _PLOTTING_POSITIONS[method]
    return (n + 1 - alpha - beta) * q + alpha - 1, True


def _quantiles(
    skip_nan: bool,
    q: ArrayLike,
    a: ArrayLike,
    axis: Axes = None,
    out: Out = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: MaybeArray = None,
) -> Any:
    if weights is not None:
        refuse("weighted quantiles can't be compiled", "Search the cumulative sum of the sorted weights.")
    a, is_weak, q = np.asarray(a), type(q) is float or type(q) is int, np.asarray(q)
    if a.dtype.kind == "c":
        raise TypeError("quantiles need real numbers")
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError("a quantile lies from 0 to 1, and a percentile from 0 to 100")
    rows, counts, shape = _ranked(a, axis, keepdims, skip_nan)
    place, between = _place(method, counts.astype(q.dtype) if q.dtype.kind == "f" else counts, q[..., None])
    values = _element(rows, counts, np.floor(place))
    if between:
        above, share = _element(rows, counts, np.floor(place) + 1), place - np.floor(place)
        share = share.astype(a.dtype) if is_weak and a.dtype.kind == "f" else share
        # From the nearer element, so that the ends are met exactly.
        values = np.where(share < 0.5, values + (above - values) * share, above - (above - values) * (1 - share))
    if len(rows) and not a.size and not (skip_nan and values.dtype.kind == "f"):
        raise IndexError("a quantile needs at least one value")
    result = _delivered(values, counts, (*q.shape, *shape), out)
    original = np.nanquantile if skip_nan else np.quantile
    return laid_out(result, original, a, q, axis, method=method, keepdims=keepdims) if out is None else result


def _fraction(percent: Any) -> Any:
    return np.asarray(percent) / 100 if isinstance(percent, (list, tuple, range)) else percent / 100


@rewrites(np.quantile)
def _quantile(a: ArrayLike, q: ArrayLike, *args: Any, **options: Any) -> Any:
    return _quantiles(False, q, a, *args, **options)


@rewrites(np.nanquantile)
def _nanquantile(a: ArrayLike, q: ArrayLike, *args: Any, **options: Any) -> Any:
    return _quantiles(True, q, a, *args, **options)


@rewrites(np.percentile)
def _percentile(a: ArrayLike, q: ArrayLike, *args: Any, **options: Any) -> Any:
    return _quantiles(False, _fraction(q), a, *args, **options)


@rewrites(np.nanpercentile)
def _nanpercentile(a: ArrayLike, q: ArrayLike, *args: Any, **options: Any) -> Any:
    return _quantiles(True, _fraction(q), a, *args, **options)
