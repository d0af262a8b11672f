"""Weighted means, ranges, covariances and correlations."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import ArrayLike, Axes, DTypeLike, MaybeArray, NDArray, Out
from tanjit.lib.staging import axes_of, known

COMPILED = True


@rewrites(np.ptp)
def _ptp(a: ArrayLike, axis: Axes = None, out: Out = None, keepdims: bool = False) -> Any:
    return np.subtract(np.max(a, axis, keepdims=keepdims), np.min(a, axis, keepdims=keepdims), out=out)


def _spread_weights(weights: NDArray, a: NDArray, axis: Axes) -> Any:
    """Weights for the axes that are averaged, as a view that broadcasts against `a`."""
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = axes_of(a, axis)
    front = axes_of(weights, None)
    if len(axes) != len(front) or weights.shape != np.moveaxis(a, axes, front).shape[: len(axes)]:
        raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
    return np.moveaxis(weights[(...,) + (None,) * (a.ndim - len(axes))], front, axes)


@rewrites(np.average)
def _average(
    a: ArrayLike, axis: Axes = None, weights: MaybeArray = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a, returned = np.asarray(a), known(returned, "`returned`")
    if weights is None:
        mean = np.mean(a, axis, keepdims=keepdims)
        total = a.size / np.size(mean)
    else:
        weights = np.asarray(weights)
        if weights.ndim != a.ndim or weights.shape != a.shape:
            weights = _spread_weights(weights, a, axis)
        dtype = np.result_type(a.dtype, weights.dtype)
        dtype = np.result_type(dtype, np.float64) if a.dtype.kind in "biu" else dtype
        total = np.sum(weights, axis, dtype, keepdims=keepdims)
        if np.any(total == 0):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        mean = np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / total
    return (mean, np.full(np.shape(mean), total, mean.dtype)[()]) if returned else mean


def _variables(m: ArrayLike, rowvar: bool, dtype: DTypeLike) -> Any:
    """A matrix with one row for each variable."""
    if np.ndim(m) > 2:
        raise ValueError("the observations have more than 2 dimensions")
    rows = np.array(m, dtype, copy=None, ndmin=2)
    return rows if rowvar or np.ndim(m) < 2 else rows.T


def _sample_weights(weights: ArrayLike, n: int) -> Any:
    weights = np.asarray(weights, np.float64)
    if weights.ndim != 1 or len(weights) != n:
        raise RuntimeError("there must be one weight for each observation")
    if np.any(weights < 0):
        raise ValueError("weights cannot be negative")
    return weights


@rewrites(np.cov)
def _cov(
    m: ArrayLike,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: float | None = None,
    fweights: MaybeArray = None,
    aweights: MaybeArray = None,
    *,
    dtype: DTypeLike = None,
) -> Any:
    if ddof is None:
        ddof = 0 if bias else 1
    if ddof != int(ddof):
        raise ValueError("ddof must be integer")
    if dtype is None:
        dtype = np.result_type(np.asarray(m).dtype, np.asarray(0.0 if y is None else y).dtype, np.float64)
    rowvar = known(rowvar, "`rowvar`")
    x = _variables(m, rowvar, dtype)
    if y is not None:
        more = _variables(y, rowvar, dtype)
        x = np.concatenate((x, more.T if not rowvar and np.ndim(y) == 2 and len(y) == 1 else more))
    n = x.shape[1]
    if fweights is None and aweights is None:
        centred = x - np.mean(x, axis=1, keepdims=True)
        weighted, freedom = centred, np.float64(n - ddof)
    else:
        repeats = 1.0 if fweights is None else _sample_weights(fweights, n)
        if np.any(repeats != np.rint(repeats)):
            raise TypeError("fweights must be integer")
        trust = 1.0 if aweights is None else _sample_weights(aweights, n)
        w = repeats * trust
        centred = x - np.average(x, axis=1, weights=w, keepdims=True).astype(dtype)
        weighted, freedom = centred * w, np.sum(w) - ddof * np.sum(w * trust) / np.sum(w)
    products = centred @ weighted.T.conj()
    return np.squeeze((products * (1 / np.maximum(freedom, 0))).astype(products.dtype))


@rewrites(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    c = np.cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviation = np.sqrt(np.einsum("ii->i", c).real)
    c = c / deviation[:, None] / deviation
    # Rounding may have left a coefficient just outside its range.
    np.clip(c.real, -1, 1, out=c.real)
    if c.dtype.kind == "c":
        np.clip(c.imag, -1, 1, out=c.imag)
    return c
