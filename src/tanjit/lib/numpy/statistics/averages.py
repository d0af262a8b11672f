"""`np.cov`. NumPy's own issues a warning, which would take a call into Python."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import ArrayLike, DTypeLike, MaybeArray
from tanjit.lib.staging import known

COMPILED = True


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
        raise ValueError("`ddof` takes a whole number")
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
            raise TypeError("`fweights` takes whole numbers")
        trust = 1.0 if aweights is None else _sample_weights(aweights, n)
        w = repeats * trust
        centred = x - np.average(x, axis=1, weights=w, keepdims=True).astype(dtype)
        weighted, freedom = centred * w, np.sum(w) - ddof * np.sum(w * trust) / np.sum(w)
    products = centred @ weighted.T.conj()
    return np.squeeze((products * (1 / np.maximum(freedom, 0))).astype(products.dtype))
