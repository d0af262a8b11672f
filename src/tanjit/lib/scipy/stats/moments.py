"""Standard scores and standardised moments. Those of `scipy.stats` take several more passes, to issue warnings."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.stats

from tanjit.lib.registry import rewrites
from tanjit.lib.scipy.precision import doubles
from tanjit.lib.signatures import ArrayLike, NDArray

COMPILED = True
_EPSILON = float(np.finfo(float).eps)


def _scores(a: NDArray, axis: int | None, ddof: float) -> Any:
    """NaN where the spread is no more than the mean's rounding error."""
    mean, spread = np.mean(a, axis, keepdims=True), np.std(a, axis, ddof=ddof, keepdims=True)
    return np.where(spread <= _EPSILON * abs(mean), np.nan, (a - mean) / spread)


@rewrites(scipy.stats.zscore)
def _zscore(a: ArrayLike, axis: int | None = 0, ddof: float = 0) -> Any:
    return _scores(doubles(a), axis, ddof)


@rewrites(scipy.stats.skew)
def _skew(a: ArrayLike, axis: int | None = 0, bias: bool = True) -> Any:
    x = np.atleast_1d(doubles(a))
    n, third = np.size(x, axis), np.mean(_scores(x, axis, 0) ** 3, axis)
    return third if bias or n < 3 else third * np.sqrt(n * (n - 1.0)) / (n - 2)


@rewrites(scipy.stats.kurtosis)
def _kurtosis(a: ArrayLike, axis: int | None = 0, fisher: bool = True, bias: bool = True) -> Any:
    x = np.atleast_1d(doubles(a))
    n, excess = np.size(x, axis), np.mean(_scores(x, axis, 0) ** 4, axis) - 3
    if not bias and n > 3:
        excess = ((n + 1) * excess + 6) * (n - 1) / ((n - 2.0) * (n - 3))
    return excess if fisher else excess + 3
