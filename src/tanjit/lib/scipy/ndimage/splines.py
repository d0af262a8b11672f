"""The splines that `map_coordinates`, `zoom`, `rotate` and their kin sample."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.internals import replaces
from tanjit.lib.scipy.ndimage.filters import (
    CONSTANT,
    GRID_CONSTANT,
    GRID_WRAP,
    MIRROR,
    NEAREST,
    PADDING,
    REFLECT,
    WRAP,
    correlate1d,
    store,
)
from tanjit.lib.signatures import NDArray
from tanjit.lib.staging import axes_of, known, refuse

COMPILED = True
_POLES = ((-6.0,), (-4.0,), (-38 + 1216**0.5, -38 - 1216**0.5), (-13 + 105**0.5, -13 - 105**0.5))
"""For splines of the orders 2 to 5, the sum of each pole and its reciprocal."""


def _folded(k: NDArray, n: int, mode: int) -> Any:
    """The element that stands at each of the indices `k`, which may be outside."""
    if PADDING[mode] in ("edge", "constant"):
        return np.clip(k, 0, n - 1)
    if PADDING[mode] == "wrap":
        return k % n
    period = 2 * n if PADDING[mode] == "symmetric" else max(2 * n - 2, 1)
    return np.minimum(k % period, period - k % period - (PADDING[mode] == "symmetric"))


def _reflected(p: NDArray, n: int, mode: int) -> Any:
    """The coordinates after their reflections. SciPy rounds these, so a tie goes to the later element of the image."""
    shift = int(mode == REFLECT)
    period = 2 * n if shift else max(2 * n - 2, 1)
    q = np.where(p < 0, -p - shift, p) % period
    return np.where((q >= n) | ((p < 0) & (q > n - 1)), period - q - shift, q)


def _saturated(x: NDArray, dtype: Any) -> Any:
    """Rounded to the nearest int of that dtype, with a tie away from zero."""
    whole, limits = np.trunc(x + np.copysign(0.5, x)), np.iinfo(dtype)
    if limits.bits == 64 and np.any(whole >= float(limits.max)):  # no float is that limit
        refuse("a sample does not fit the output's dtype", "Convert the image to floats.")
    return np.clip(whole, float(limits.min), float(limits.max))


def _spline_mode(mode: int) -> int:
    """How a spline's coefficients go on past the border."""
    return REFLECT if mode in (NEAREST, REFLECT) else mode if mode == GRID_WRAP else MIRROR


@replaces("scipy", "_nd_image.spline_filter1d")
def _spline_filter(x: NDArray, order: int, axis: int, output: NDArray, mode: int) -> None:
    """SciPy has a recursion for each pole, whose powers are below rounding after `reach` taps."""
    order, n = known(order, "`order`"), x.shape[axis]
    reach, weights = 30 if order < 4 else 46, np.ones(1)
    if (_spline_mode(mode) == REFLECT and 1 < n <= reach // 2) or not np.isfinite(x).all():
        refuse(f"it needs finite numbers, and in this mode axes longer than {reach // 2}", "Pass `order=1`.")
    for total in _POLES[order - 2]:
        pole = 2 / (total - (total * total - 4) ** 0.5)
        taps = (1 - pole) / (1 + pole) * pole ** abs(np.arange(-reach, reach + 1.0))
        weights = taps if len(weights) == 1 else np.convolve(weights, taps, "same")
    correlate1d(x, weights, axis, output, _spline_mode(mode), 0.0, 0)


def _taps(p: NDArray, order: int) -> tuple[Any, tuple[Any, ...]]:
    """The first of the coefficients that each coordinate draws on, and the weight of each."""
    nearest = np.floor(p if order % 2 else p + 0.5)
    first, t = nearest.astype(np.intp) - order // 2, p - nearest
    t = t if order % 2 else t + 0.5
    weights: Any = (1 - t, t) if order else (1.0,)
    for n in tuple(range(2, order + 1)):  # de Boor's recurrence
        below = (0.0, *weights, 0.0)
        weights = tuple([((t + (n - k)) * below[k] + (k + 1 - t) * below[k + 1]) / n for k in tuple(range(n + 1))])
    return first, weights


def _sample(x: NDArray, points: Any, output: NDArray, order: int, mode: int, cval: float) -> None:
    """The spline with the coefficients `x`, at the coordinates that `points` has for each axis."""
    order = known(order, "`order`")
    if mode == WRAP or (order and output.dtype.kind != "f") or not x.size:
        refuse("it compiles only for floats, and without `wrap`", "Convert the image to floats.")
    if not all([np.isfinite(p).all() for p in points]) or (order and not np.isfinite(x).all()):
        refuse("it compiles only for finite numbers", "Replace the NaNs and infinities first.")
    if order == 0 and mode in (REFLECT, MIRROR):
        points = [_reflected(p, n, mode) for p, n in zip(points, x.shape)]
    taps = [_taps(p, order) for p in points]
    weights = [np.stack([np.broadcast_to(w, first.shape) for w in each]) for first, each in taps]
    border, total = MIRROR if mode == CONSTANT else mode, np.zeros(output.shape)
    for at in np.ndindex((order + 1,) * x.ndim):
        places = [first + k for (first, _), k in zip(taps, at)]
        value = x[tuple([_folded(k, n, border) for k, n in zip(places, x.shape)])].astype(np.float64)
        for k, n in zip(places, x.shape) if mode == GRID_CONSTANT else ():
            value = np.where((k < 0) | (k >= n), cval, value)
        for weight, k in zip(weights, at):
            value = value * weight[k]
        total += value
    for p, n in zip(points, x.shape) if mode == CONSTANT else ():
        total = np.where((p < 0) | (p > n - 1), cval, total)
    store(output, _saturated(total, output.dtype) if output.dtype.kind in "iu" else total)


def _grid(output: NDArray) -> tuple[NDArray, ...]:
    return np.indices(output.shape, np.float64, sparse=True)


@replaces("scipy", "_nd_image.geometric_transform")
def _transform(
    x: NDArray, mapping: Any, coordinates: Any, matrix: Any, offset: Any, output: NDArray, order: int, mode: int,
    cval: float, padding: int, *_: Any,
) -> None:  # fmt: skip
    if mapping is not None:
        refuse("a mapping in Python can't be compiled", "Work out the coordinates, and use `map_coordinates`.")
    points, grid = [], _grid(output)
    for k in axes_of(x, None):
        p = np.full(output.shape, offset[k]) if coordinates is None else coordinates[k].astype(np.float64)
        for j, index in enumerate(grid) if coordinates is None else ():
            p = p + index * matrix[k, j]
        points.append(p + padding)
    _sample(x, points, output, order, mode, cval)


@replaces("scipy", "_nd_image.zoom_shift")
def _zoom_shift(
    x: NDArray, zoom: Any, shift: Any, output: NDArray, order: int, mode: int, cval: float, padding: int, by_cells: bool
) -> None:
    points = []
    for k, index in enumerate(_grid(output)):
        p = index if shift is None else index + shift[k]
        points.append((p if zoom is None else (p + 0.5) * zoom[k] - 0.5 if by_cells else p * zoom[k]) + padding)
    _sample(x, points, output, order, mode, cval)
