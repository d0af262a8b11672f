"""What `scipy.ndimage` has in C. Its filters are compiled from their source, and come down to these."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.ndimage

from tanjit.lib.internals import replaces
from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import ArrayLike, NDArray
from tanjit.lib.staging import along, axes_of, known, refuse

COMPILED = True
_PADDING: Any = ("edge", "wrap", "symmetric", "reflect", "constant", "wrap", "constant")
"""NumPy's name for each of SciPy's codes for a border."""
_NEAREST, _WRAP, _REFLECT, _MIRROR, _CONSTANT, _GRID_WRAP, _GRID_CONSTANT = range(7)
_POLES = ((-6.0,), (-4.0,), (-38 + 1216**0.5, -38 - 1216**0.5), (-13 + 105**0.5, -13 - 105**0.5))
"""For splines of the orders 2 to 5, the sum of each pole and its reciprocal."""


def _extended(x: NDArray, sizes: Any, origins: Any, mode: int, cval: float) -> Any:
    """In doubles, with the borders that a filter of these sizes reads."""
    widths = tuple([(n // 2 + origin, (n - 1) // 2 - origin) for n, origin in zip(sizes, origins)])
    x = np.asarray(x, np.float64)
    return (
        np.pad(x, widths, constant_values=cval) if _PADDING[mode] == "constant" else np.pad(x, widths, _PADDING[mode])
    )


def _lines(x: NDArray, size: int, axis: int, origin: int, mode: int, cval: float) -> Any:
    """A function from a place in a filter along `axis` to what it sees there."""
    only = [k == axis for k in axes_of(x, None)]
    padded = _extended(x, [size if k else 1 for k in only], [origin if k else 0 for k in only], mode, cval)
    return lambda k: along(padded, axis, slice(k, k + x.shape[axis]))


def _blocks(x: NDArray, shape: Any, origins: Any, mode: int, cval: float) -> Any:
    padded = _extended(x, shape, origins, mode, cval)
    return lambda at: padded[tuple([slice(k, k + n) for k, n in zip(at, x.shape)])]


def _require_exact(weights: NDArray, output: NDArray) -> None:
    if output.dtype.kind != "f" and np.any(weights != np.rint(weights)):
        refuse("the ints of its result would depend on the order of rounding", "Convert the image to floats.")


@replaces("scipy", "_nd_image.correlate1d")
def _correlate1d(x: NDArray, weights: NDArray, axis: int, output: NDArray, mode: int, cval: float, origin: int) -> None:
    _require_exact(weights, output)
    if x.size:
        seen, total = _lines(x, len(weights), axis, origin, mode, cval), np.zeros(x.shape)
        for k in range(len(weights)):
            total += weights[k] * seen(k)
        output[...] = total


@replaces("scipy", "_nd_image.correlate")
def _correlate(x: NDArray, weights: NDArray, output: NDArray, mode: int, cval: float, origins: Any) -> None:
    _require_exact(weights, output)
    if x.size:
        seen, total = _blocks(x, weights.shape, origins, mode, cval), np.zeros(x.shape)
        for at in np.ndindex(weights.shape):
            term = weights[at] * seen(at)
            total += np.where(np.isfinite(term) | (abs(weights[at]) > 2.0**-52), term, 0.0)  # SciPy skips those taps
        output[...] = total


@replaces("scipy", "_nd_image.uniform_filter1d")
def _uniform(x: NDArray, size: int, axis: int, output: NDArray, mode: int, cval: float, origin: int) -> None:
    if not np.isfinite(x).all():
        refuse("its running total would carry NaN along each line", "Fill in the values that are not finite.")
    if x.size:
        seen, total = _lines(x, size, axis, origin, mode, cval), np.zeros(x.shape)
        for k in range(size):
            total += seen(k)
        output[...] = total / size


def _require_ordered(x: NDArray) -> None:
    if np.isnan(x).any():
        refuse("its result at a NaN depends on the order of comparison", "Fill in the NaN.")


@replaces("scipy", "_nd_image.min_or_max_filter1d")
def _extreme1d(
    x: NDArray, size: int, axis: int, output: NDArray, mode: int, cval: float, origin: int, minimum: int
) -> None:
    _require_ordered(x)
    if x.size:
        seen = _lines(x, size, axis, origin, mode, cval)
        best = seen(0).copy()
        for k in range(1, size):
            best[...] = np.minimum(best, seen(k)) if minimum else np.maximum(best, seen(k))
        output[...] = best


@replaces("scipy", "_nd_image.min_or_max_filter")
def _extreme(
    x: NDArray, footprint: NDArray, structure: Any, output: NDArray, mode: int, cval: float, origins: Any, minimum: int
) -> None:
    _require_ordered(x)
    if x.size:
        seen, best = _blocks(x, footprint.shape, origins, mode, cval), np.full(x.shape, np.inf if minimum else -np.inf)
        for at in np.ndindex(footprint.shape):
            if footprint[at]:
                height = 0.0 if structure is None else structure[at]
                best[...] = np.minimum(best, seen(at) - height) if minimum else np.maximum(best, seen(at) + height)
        output[...] = best


def _folded(k: NDArray, n: int, mode: int) -> Any:
    """The element that stands at each of the indices `k`, which may be outside."""
    if _PADDING[mode] in ("edge", "constant"):
        return np.clip(k, 0, n - 1)
    if _PADDING[mode] == "wrap":
        return k % n
    period = 2 * n if _PADDING[mode] == "symmetric" else max(2 * n - 2, 1)
    return np.minimum(k % period, period - k % period - (_PADDING[mode] == "symmetric"))


def _spline_mode(mode: int) -> int:
    """How a spline's coefficients go on past the border."""
    return _REFLECT if mode in (_NEAREST, _REFLECT) else mode if mode == _GRID_WRAP else _MIRROR


@replaces("scipy", "_nd_image.spline_filter1d")
def _spline_filter(x: NDArray, order: int, axis: int, output: NDArray, mode: int) -> None:
    """SciPy has a recursion for each pole, whose powers are below rounding after `reach` taps."""
    order, n = known(order, "`order`"), x.shape[axis]
    reach, weights = 30 if order < 4 else 46, np.ones(1)
    if (_spline_mode(mode) == _REFLECT and 1 < n <= reach // 2) or not np.isfinite(x).all():
        refuse(f"it compiles only for finite numbers, and with more than {reach // 2} to reflect", "Pass `order=1`.")
    for total in _POLES[order - 2]:
        pole = 2 / (total - (total * total - 4) ** 0.5)
        taps = (1 - pole) / (1 + pole) * pole ** abs(np.arange(-reach, reach + 1.0))
        weights = taps if len(weights) == 1 else np.convolve(weights, taps, "same")
    _correlate1d(x, weights, axis, output, _spline_mode(mode), 0.0, 0)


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
    if mode == _WRAP or (order and output.dtype.kind != "f") or not x.size:
        refuse("it compiles only for floats, and without `wrap`", "Convert the image to floats.")
    if not all([np.isfinite(p).all() for p in points]) or (order and not np.isfinite(x).all()):
        refuse("it compiles only for finite numbers", "Fill in the others.")
    taps = [_taps(p, order) for p in points]
    weights = [np.stack([np.broadcast_to(w, first.shape) for w in each]) for first, each in taps]
    border, total = _MIRROR if mode == _CONSTANT else mode, np.zeros(output.shape)
    for at in np.ndindex((order + 1,) * x.ndim):
        places = [first + k for (first, _), k in zip(taps, at)]
        value = x[tuple([_folded(k, n, border) for k, n in zip(places, x.shape)])].astype(np.float64)
        for k, n in zip(places, x.shape) if mode == _GRID_CONSTANT else ():
            value = np.where((k < 0) | (k >= n), cval, value)
        for weight, k in zip(weights, at):
            value = value * weight[k]
        total += value
    for p, n in zip(points, x.shape) if mode == _CONSTANT else ():
        total = np.where((p < 0) | (p > n - 1), cval, total)
    output[...] = total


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


def _for_each_axis(value: Any, count: int) -> Any:
    values: Any = [value] * count if isinstance(value, str) or not np.iterable(value) else value
    if len(values) != count:
        raise RuntimeError("a sequence must have one item for each axis")
    return values


@rewrites(scipy.ndimage.gaussian_filter)
def _gaussian_filter(
    input: ArrayLike, sigma: Any, order: Any = 0, output: Any = None, mode: Any = "reflect", cval: float = 0.0,
    truncate: float = 4.0,
) -> Any:  # fmt: skip
    """SciPy's lists the axes whose `sigma` is positive, which would have to be known at compile time."""
    x = np.asarray(input)
    result = output if isinstance(output, np.ndarray) else np.empty(x.shape, x.dtype if output is None else output)
    if result.shape != x.shape:
        raise RuntimeError("output shape not correct")
    sigmas, orders, modes = [_for_each_axis(value, x.ndim) for value in (sigma, order, mode)]
    if not np.can_cast(x.dtype, result.dtype):
        refuse("`gaussian_filter` into a narrower dtype can't be compiled", "Convert the result instead.")
    result[...] = x
    for k in axes_of(x, None):
        if sigmas[k] > 1e-15:
            scipy.ndimage.gaussian_filter1d(result, sigmas[k], k, orders[k], result, modes[k], cval, truncate)
    return result
