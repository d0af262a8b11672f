"""Means and variances that skip NaN. NumPy's own issue warnings, which would take a call into Python."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import ArrayLike, Axes, DTypeLike, NDArray, Out

COMPILED = True


def _counted(a: NDArray, where: ArrayLike, dtype: DTypeLike, out: Out) -> Any:
    """The mask of the elements that a mean or a variance takes in."""
    if a.dtype.kind not in "fc":
        return where
    if (dtype is not None and np.dtype(dtype).kind not in "fc") or (out is not None and out.dtype.kind not in "fc"):
        raise TypeError("an array of floats or complex numbers needs such a `dtype` and `out` too")
    return ~np.isnan(a) & where


@rewrites(np.nanmean)
def _nanmean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Any:
    a = np.asarray(a)
    return np.mean(a, axis, dtype, out, keepdims, where=_counted(a, where, dtype, out))


@rewrites(np.nanvar)
def _nanvar(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    a = np.asarray(a)
    counted = _counted(a, where, dtype, out)
    variance = np.var(a, axis, dtype, out, ddof, keepdims, where=counted, mean=mean, correction=correction)
    if a.dtype.kind not in "fc":
        return variance
    # Too few values give NaN here, and infinity in `np.var`.
    enough = np.sum(counted, axis, keepdims=keepdims) > (ddof if correction is None else correction)
    return np.positive(np.where(enough, variance, np.nan), out=out)


@rewrites(np.nanstd)
def _nanstd(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, *args: Any, **options: Any) -> Any:
    return np.sqrt(np.nanvar(a, axis, dtype, out, *args, **options), out=out)
