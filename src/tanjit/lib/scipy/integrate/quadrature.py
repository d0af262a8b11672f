"""The rules of `scipy.integrate` that take samples."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.integrate

from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import ArrayLike, MaybeArray, NDArray
from tanjit.lib.staging import refuse

COMPILED = True


@rewrites(scipy.integrate.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return np.trapezoid(y, x, dx, axis)


@rewrites(scipy.integrate.cumulative_trapezoid)
def _cumulative_trapezoid(
    y: ArrayLike, x: MaybeArray = None, dx: ArrayLike = 1.0, axis: int = -1, initial: Any = None
) -> Any:
    y = np.moveaxis(np.asarray(y), axis, -1)
    if not y.shape[-1]:
        raise ValueError("At least one point is required along `axis`.")
    if x is not None:
        if np.ndim(x) not in (1, y.ndim):
            raise ValueError("If given, shape of x must be 1-D or the same as y.")
        dx = np.diff(x if np.ndim(x) == 1 else np.moveaxis(np.asarray(x), axis, -1))
        if dx.shape[-1] != y.shape[-1] - 1:
            raise ValueError("If given, length of x along axis must be the same as y.")
    totals = np.moveaxis(np.cumsum(dx * (y[..., 1:] + y[..., :-1]) / 2.0, -1), -1, axis)
    if initial is not None:
        if initial != 0:
            raise ValueError("`initial` must be `None` or `0`.")
        totals = np.concatenate(
            (np.moveaxis(np.zeros((*y.shape[:-1], 1), totals.dtype), -1, axis).copy(), totals), axis
        )
    return totals


def _ratio(top: Any, bottom: Any) -> Any:
    """Zero where two samples coincide, as in SciPy."""
    return np.where(bottom != 0, top / bottom, 0.0)


def _parabolas(y: NDArray, steps: NDArray) -> Any:
    """The integral over an even number of intervals, by a parabola through each pair."""
    left, right = steps[..., ::2], steps[..., 1::2]
    width = left + right
    ends = y[..., :-2:2] * (2 - _ratio(right, left)) + y[..., 2::2] * (2 - _ratio(left, right))
    return np.sum(width / 6 * (ends + y[..., 1::2] * width * _ratio(width, left * right)), -1)


def _last_interval(y: NDArray, before: Any, last: Any) -> Any:
    """Under the parabola through the last three samples."""
    width = before + last
    near, middle = _ratio(2 * last + 3 * before, width), _ratio(last + 3 * before, before)
    return last / 6 * (near * y[..., -1] + middle * y[..., -2] - _ratio(last * last, before * width) * y[..., -3])


@rewrites(scipy.integrate.simpson)
def _simpson(y: ArrayLike, x: MaybeArray = None, *, dx: ArrayLike = 1.0, axis: int = -1) -> Any:
    y = np.moveaxis(np.asarray(y), axis, -1)
    if y.dtype.char in "?efF":
        refuse("`simpson` can be compiled only for ints and in double precision", "Convert the samples to float64.")
    n = y.shape[-1]
    if x is None:
        steps = np.full(max(n - 1, 0), dx, np.float64)
    else:
        if np.ndim(x) not in (1, y.ndim):
            raise ValueError("If given, shape of x must be 1-D or the same as y.")
        points = np.moveaxis(np.asarray(x), axis if np.ndim(x) > 1 else 0, -1)
        if points.shape[-1] != n:
            raise ValueError("If given, length of x along axis must be the same as y.")
        steps = np.diff(points).astype(np.float64)
    if n % 2:
        return _parabolas(y, steps)
    if n == 2:
        return steps[..., 0] / 2 * (y[..., 0] + y[..., 1])
    return _parabolas(y[..., :-1], steps[..., :-1]) + _last_interval(y, steps[..., -2], steps[..., -1])
