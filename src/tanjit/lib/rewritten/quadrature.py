"""The rules of `scipy.integrate` that take samples."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.integrate

from tanjit.lib.registry import rewrites


@rewrites(scipy.integrate.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    return np.trapezoid(y, x, dx, axis)


@rewrites(scipy.integrate.cumulative_trapezoid)
def _cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1, initial: Any = None) -> Any:
    y = np.moveaxis(np.asarray(y), axis, -1)
    if not y.shape[-1]:
        raise ValueError("At least one point is required along `axis`.")
    if x is not None:
        if np.ndim(x) not in (1, y.ndim):
            raise ValueError("If given, shape of x must be 1-D or the same as y.")
        dx = np.diff(x if np.ndim(x) == 1 else np.moveaxis(np.asarray(x), axis, -1))
        if dx.shape[-1] != y.shape[-1] - 1:
            raise ValueError("If given, length of x along axis must be the same as y.")
    totals = np.cumsum(dx * (y[..., 1:] + y[..., :-1]) / 2.0, -1)
    if initial is not None:
        if initial != 0:
            raise ValueError("`initial` must be `None` or `0`.")
        totals = np.concatenate((np.zeros((*totals.shape[:-1], 1), totals.dtype), totals), -1)
    return np.moveaxis(totals, -1, axis)
