"""Quantiles that have no formula, by bisection. A continuous one has the derivatives of `cdf(x) == q`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.derivatives import held, order
from tanjit.lib.internals import replaces
from tanjit.lib.scipy.roots import by_chord_steps
from tanjit.lib.signatures import Function, NDArray
from tanjit.lib.staging import chained

COMPILED = True
_MOST_STEPS = 4200
"""Enough to double and to halve through all floats."""
_BY_BOOST = ("binom", "nbinom", "invgauss", "skewnorm", "ncx2", "ncf", "rice")
"""Their own methods call code that has no derivative, or no entry point for native code."""


def _least(falls_short: Function, low: NDArray, high: NDArray, is_whole: bool) -> Any:
    """The least number above `low`, and up to `high`, that does not fall short."""
    for _ in range(_MOST_STEPS):
        downwards = np.where(high == np.inf, 0.0, high - np.maximum(1.0, abs(high)))
        upwards = np.where(high == np.inf, low + np.maximum(1.0, abs(low)), low / 2 + high / 2)
        middle = np.where(low == -np.inf, downwards, np.floor(upwards) if is_whole else upwards)
        is_open = (low < middle) & (middle < high)
        if not is_open.any():
            break
        is_short = falls_short(np.where(is_open, middle, high))
        low, high = np.where(is_open & is_short, middle, low), np.where(is_open & ~is_short, middle, high)
    return high


def _quantile(distribution: Any, excess: Function, q: Any, shapes: Any) -> Any:
    """Where `excess(x, q, *shapes)`, which grows as the distribution function does, gets to zero."""
    given = tuple(np.broadcast_arrays(np.atleast_1d(q), *shapes))
    fixed, is_whole = held(given), hasattr(distribution, "pmf")
    low, high = [end + np.zeros(given[0].shape) for end in distribution._get_support(*fixed[1:])]
    x = _least(lambda x: excess(x, *fixed) < 0, low - is_whole, high, is_whole)
    if order() and not is_whole:
        per_probability = 1 / distribution._pdf(x, *fixed[1:])
        return by_chord_steps(x, lambda x: excess(x, *given), lambda residual: chained(residual, per_probability))
    return x


@replaces("scipy", "rv_generic._ppf", *(f"{name}_gen._ppf" for name in _BY_BOOST))
def _from_below(self: Any, q: Any, *shapes: Any) -> Any:
    return _quantile(self, lambda x, q, *shapes: self._cdf(x, *shapes) - q, q, shapes)


@replaces("scipy", *(f"{name}_gen._isf" for name in _BY_BOOST))
def _from_above(self: Any, q: Any, *shapes: Any) -> Any:
    return _quantile(self, lambda x, q, *shapes: q - self._sf(x, *shapes), q, shapes)
