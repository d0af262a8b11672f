"""Linear filters, and those by order."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.ndimage

from tanjit.lib.internals import replaces
from tanjit.lib.registry import rewrites
from tanjit.lib.scipy.precision import require_ordered
from tanjit.lib.signatures import ArrayLike, NDArray
from tanjit.lib.staging import along, axes_of, refuse

COMPILED = True
PADDING: Any = ("edge", "wrap", "symmetric", "reflect", "constant", "wrap", "constant")
"""NumPy's name for each of SciPy's codes for a border."""
NEAREST, WRAP, REFLECT, MIRROR, CONSTANT, GRID_WRAP, GRID_CONSTANT = range(7)
_WINDOWS = 256
"""How many are sorted at once."""


def _extended(x: NDArray, sizes: Any, origins: Any, mode: int, cval: float) -> Any:
    """In doubles, with the borders that a filter of these sizes reads."""
    widths = tuple([(n // 2 + origin, (n - 1) // 2 - origin) for n, origin in zip(sizes, origins)])
    x = np.asarray(x, np.float64)
    return np.pad(x, widths, constant_values=cval) if PADDING[mode] == "constant" else np.pad(x, widths, PADDING[mode])


def _lines(x: NDArray, size: int, axis: int, origin: int, mode: int, cval: float) -> Any:
    """A function from a place in a filter along `axis` to what it sees there."""
    only = [k == axis for k in axes_of(x, None)]
    padded = _extended(x, [size if k else 1 for k in only], [origin if k else 0 for k in only], mode, cval)
    return lambda k: along(padded, axis, slice(k, k + x.shape[axis]))


def blocks(x: NDArray, shape: Any, origins: Any, mode: int, cval: float) -> Any:
    padded = _extended(x, shape, origins, mode, cval)
    return lambda at: padded[tuple([slice(k, k + n) for k, n in zip(at, x.shape)])]


def store(output: NDArray, values: NDArray) -> None:
    """SciPy truncates to a bool as it does to an int, so a fraction is False."""
    output[...] = np.trunc(values) if output.dtype.kind == "b" else values


def _require_exact(weights: NDArray, output: NDArray) -> None:
    if output.dtype.kind != "f" and np.any(weights != np.rint(weights)):
        refuse("with an integer output it compiles only for integer weights", "Convert the image to floats.")


def _require_in_dtype(values: ArrayLike, x: NDArray) -> None:
    """The filters by order convert some of their numbers to the image's dtype before they compare them."""
    if x.dtype.kind != "f" and np.any(np.asarray(values).astype(x.dtype) != values):
        refuse("`cval`, or a sum with `structure`, does not fit the image's dtype", "Convert the image to floats.")


@replaces("scipy", "_nd_image.correlate1d")
def correlate1d(x: NDArray, weights: NDArray, axis: int, output: NDArray, mode: int, cval: float, origin: int) -> None:
    _require_exact(weights, output)
    if x.size:
        seen, total = _lines(x, len(weights), axis, origin, mode, cval), np.zeros(x.shape)
        for k in range(len(weights)):
            total += weights[k] * seen(k)
        store(output, total)


@replaces("scipy", "_nd_image.correlate")
def _correlate(x: NDArray, weights: NDArray, output: NDArray, mode: int, cval: float, origins: Any) -> None:
    _require_exact(weights, output)
    if x.size:
        seen, total = blocks(x, weights.shape, origins, mode, cval), np.zeros(x.shape)
        for at in np.ndindex(weights.shape):
            term = weights[at] * seen(at)
            total += np.where(np.isfinite(term) | (abs(weights[at]) > 2.0**-52), term, 0.0)  # SciPy skips those taps
        store(output, total)


@replaces("scipy", "_nd_image.uniform_filter1d")
def _uniform(x: NDArray, size: int, axis: int, output: NDArray, mode: int, cval: float, origin: int) -> None:
    if not np.isfinite(x).all():
        refuse("it compiles only for finite numbers", "Replace the NaNs and infinities first.")
    if x.size:
        seen, total = _lines(x, size, axis, origin, mode, cval), np.zeros(x.shape)
        for k in range(size):
            total += seen(k)
        store(output, total / size)


@replaces("scipy", "_nd_image.min_or_max_filter1d")
def _extreme1d(
    x: NDArray, size: int, axis: int, output: NDArray, mode: int, cval: float, origin: int, minimum: int
) -> None:
    require_ordered(x)
    if x.size:
        seen = _lines(x, size, axis, origin, mode, cval)
        best = seen(0).copy()
        for k in range(1, size):
            best[...] = np.minimum(best, seen(k)) if minimum else np.maximum(best, seen(k))
        store(output, best)


@replaces("scipy", "_nd_image.min_or_max_filter")
def _extreme(
    x: NDArray, footprint: NDArray, structure: Any, output: NDArray, mode: int, cval: float, origins: Any, minimum: int
) -> None:
    require_ordered(x)
    if PADDING[mode] == "constant":
        _require_in_dtype(cval, x)
    if x.size:
        seen, best = blocks(x, footprint.shape, origins, mode, cval), np.full(x.shape, np.inf if minimum else -np.inf)
        for at in np.ndindex(footprint.shape):
            if footprint[at]:
                height = 0.0 if structure is None else structure[at]
                shifted = seen(at) - height if minimum else seen(at) + height
                if structure is not None:
                    _require_in_dtype(shifted, x)
                best[...] = np.minimum(best, shifted) if minimum else np.maximum(best, shifted)
        store(output, best)


def flat_places(shape: Any, within: Any) -> Any:
    """Where the elements of a block of this shape are, in the corner of a flattened array of the shape `within`."""
    places = np.zeros(shape, np.intp)
    for index, n in zip(np.indices(shape, sparse=True), within):
        places = places * n + index
    return places.ravel()


@replaces("scipy", "_nd_image.rank_filter")
def _ranked(x: NDArray, rank: int, footprint: NDArray, output: NDArray, mode: int, cval: float, origins: Any) -> None:
    require_ordered(x)
    if PADDING[mode] == "constant":
        _require_in_dtype(cval, x)
    if x.size:
        padded = _extended(x, footprint.shape, origins, mode, cval)
        flat, places, found = padded.ravel(), flat_places(x.shape, padded.shape), np.empty(x.size)
        steps = flat_places(footprint.shape, padded.shape)[footprint.ravel()]
        for k in range(0, x.size, _WINDOWS):
            found[k : k + _WINDOWS] = np.sort(flat[places[k : k + _WINDOWS, None] + steps])[:, rank]
        store(output, found.reshape(x.shape))


@replaces("scipy", "_rank_filter_1d.rank_filter")
def _ranked1d(x: NDArray, rank: int, size: int, output: NDArray, mode: int, cval: float, origin: int) -> None:
    if size > len(x) or (x.dtype.kind == "i" and ((x > 2**53) | (x < -(2**53))).any()):
        refuse("it compiles only for a window no longer than the signal, and ints up to 2**53", "Pad or convert it.")
    _ranked(x, rank, np.ones(size, bool), output, mode, cval, (origin,))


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
    """SciPy's source makes a list of the axes whose `sigma` is positive, which is not known at compile time."""
    x = np.asarray(input)
    result = output if isinstance(output, np.ndarray) else np.empty(x.shape, x.dtype if output is None else output)
    if result.shape != x.shape:
        raise RuntimeError("`output` has the wrong shape")
    sigmas, orders, modes = [_for_each_axis(value, x.ndim) for value in (sigma, order, mode)]
    if not np.can_cast(x.dtype, result.dtype):
        refuse("`gaussian_filter` into a narrower dtype can't be compiled", "Convert the result instead.")
    result[...] = x
    for k in axes_of(x, None):
        if sigmas[k] > 1e-15:
            scipy.ndimage.gaussian_filter1d(result, sigmas[k], k, orders[k], result, modes[k], cval, truncate)
    return result
