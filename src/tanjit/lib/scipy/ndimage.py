"""The filters of `scipy.ndimage` that work along one axis at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.ndimage

from tanjit.lib.registry import rewrites
from tanjit.lib.scipy.precision import doubles
from tanjit.lib.signatures import ArrayLike, NDArray
from tanjit.lib.staging import refuse

COMPILED = True


def _extended(x: NDArray, before: int, after: int, mode: str, cval: float) -> Any:
    """With a border at each end of the last axis. NumPy has other names for the same rules."""
    widths = ((0, 0),) * (x.ndim - 1) + ((before, after),)
    if mode == "constant":
        return np.pad(x, widths, constant_values=cval)
    if mode not in ("reflect", "mirror", "nearest", "wrap"):
        refuse("this `mode` can't be compiled", "Use one of reflect, mirror, nearest, wrap and constant.")
    names: Any = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}
    return np.pad(x, widths, names[mode])


def _correlated(image: ArrayLike, weights: NDArray, axis: int, mode: str, cval: float) -> Any:
    x = np.moveaxis(doubles(image, ""), axis, -1)
    total, taps = np.zeros(x.shape), len(weights)
    if x.size:
        padded = _extended(x, taps // 2, (taps - 1) // 2, mode, cval)
        for k in range(taps):
            total += weights[k] * padded[..., k : k + x.shape[-1]]
    return np.moveaxis(total, -1, axis).copy()


@rewrites(scipy.ndimage.gaussian_filter1d)
def _gaussian_filter1d(
    input: ArrayLike, sigma: Any, axis: int = -1, *, mode: str = "reflect", cval: float = 0.0, truncate: Any = 4.0
) -> Any:
    if not sigma > 0 or truncate < 0:
        refuse("a Gaussian filter of no width can't be compiled", "Make `sigma` and `truncate` positive.")
    radius = int(truncate * float(sigma) + 0.5)
    bell = np.exp(-0.5 / (sigma * sigma) * np.arange(-radius, radius + 1) ** 2)
    return _correlated(input, bell / bell.sum(), axis, mode, cval)


@rewrites(scipy.ndimage.gaussian_filter)
def _gaussian_filter(
    input: ArrayLike, sigma: ArrayLike, *, mode: str = "reflect", cval: float = 0.0, truncate: float = 4.0
) -> Any:
    x = doubles(input, "").copy()
    if np.ndim(sigma) and np.shape(sigma) != (x.ndim,):
        raise RuntimeError("there must be one sigma, or one for each axis")
    widths = np.broadcast_to(sigma, x.ndim)
    for axis in tuple(range(x.ndim)):
        if widths[axis] > 1e-15:
            x = _gaussian_filter1d(x, widths[axis], axis, mode=mode, cval=cval, truncate=truncate)
    return x


@rewrites(scipy.ndimage.laplace)
def _laplace(input: ArrayLike, *, mode: str = "reflect", cval: float = 0.0) -> Any:
    x = doubles(input, "")
    total = np.zeros(x.shape) if x.ndim else x.copy()
    for axis in tuple(range(x.ndim)):
        total += _correlated(x, np.array([1.0, -2.0, 1.0]), axis, mode, cval)
    return total
