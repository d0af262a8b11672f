"""The reductions that skip NaN, each in terms of its ordinary form."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import ArrayLike, Axes, DTypeLike, NDArray, Out

COMPILED = True


def _filled(a: ArrayLike, value: Any) -> Any:
    a = np.asarray(a)
    return np.where(np.isnan(a), value, a) if a.dtype.kind in "fc" else a


def _counted(a: NDArray, where: ArrayLike, dtype: DTypeLike, out: Out) -> Any:
    """The mask of the elements that a mean or a variance takes in."""
    if a.dtype.kind not in "fc":
        return where
    if (dtype is not None and np.dtype(dtype).kind not in "fc") or (out is not None and out.dtype.kind not in "fc"):
        raise TypeError("If a is inexact, then dtype and out must be inexact")
    return ~np.isnan(a) & where


@rewrites(np.nansum)
def _nansum(a: ArrayLike, *args: Any, **options: Any) -> Any:
    return np.sum(_filled(a, 0), *args, **options)


@rewrites(np.nanprod)
def _nanprod(a: ArrayLike, *args: Any, **options: Any) -> Any:
    return np.prod(_filled(a, 1), *args, **options)


@rewrites(np.nancumsum)
def _nancumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
    return np.cumsum(_filled(a, 0), axis, dtype, out)


@rewrites(np.nancumprod)
def _nancumprod(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
    return np.cumprod(_filled(a, 1), axis, dtype, out)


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
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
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


def _contenders(a: ArrayLike, loser: float, axis: int | None) -> Any:
    a = np.asarray(a)
    if a.size and np.any(np.all(np.isnan(a), axis)):
        raise ValueError("All-NaN slice encountered")
    return _filled(a, loser)


@rewrites(np.nanargmax)
def _nanargmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return np.argmax(_contenders(a, -np.inf, axis), axis, out, keepdims=keepdims)


@rewrites(np.nanargmin)
def _nanargmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return np.argmin(_contenders(a, np.inf, axis), axis, out, keepdims=keepdims)
