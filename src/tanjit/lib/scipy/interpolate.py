"""`scipy.interpolate.CubicSpline`. Its slopes at the knots solve a tridiagonal system."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.interpolate
import scipy.linalg

from tanjit.lib.python.collections import imitates
from tanjit.lib.registry import rewrites
from tanjit.lib.scipy.precision import doubles
from tanjit.lib.signatures import ArrayLike, NDArray
from tanjit.lib.staging import known, refuse

COMPILED = True


@imitates(scipy.interpolate.CubicSpline)
class Spline:
    """`c[k, i]` multiplies the power `3 - k` of the distance from knot `i`."""

    axis = 0

    def __init__(self, x: NDArray, c: NDArray, extrapolate: bool) -> None:
        self.x, self.c, self.extrapolate = x, c, extrapolate

    def __call__(self, x: Any, nu: Any = 0, extrapolate: Any = None) -> Any:
        order, at = known(nu, "`nu`"), doubles(x, "biuf")
        if order not in (0, 1, 2):
            refuse("only a spline's value and first two derivatives can be compiled", "Work it out from `c`.")
        flat = at.ravel()
        i = np.clip(np.searchsorted(self.x, flat, "right") - 1, 0, len(self.x) - 2)
        gap = flat - self.x[i]
        if not (self.extrapolate if extrapolate is None else _as_flag(extrapolate)):
            gap = np.where((flat < self.x[0]) | (flat > self.x[-1]), np.nan, gap)
        s, (a, b, c, d) = gap[(...,) + (None,) * (self.c.ndim - 2)], self.c[:, i]
        if order == 0:
            y = d + c * s + b * (s * s) + a * (s * s * s)
        else:
            y = c + 2 * b * s + 3 * a * (s * s) if order == 1 else 2 * b + 6 * a * s
        return y.reshape(at.shape + self.c.shape[2:])


def _as_flag(extrapolate: Any) -> bool:
    if isinstance(extrapolate, str):
        refuse("a periodic spline can't be compiled", "Repeat the samples, and wrap the points yourself.")
    return bool(extrapolate)


def _end(kind: Any, widths: NDArray, chords: NDArray) -> tuple[Any, Any, Any]:
    """The equation at the first knot: the factors of its slope and of the next one, and the right side."""
    if not isinstance(kind, str) or kind not in ("not-a-knot", "natural", "clamped"):
        refuse("this `bc_type` can't be compiled", "Use not-a-knot, natural or clamped.")
    if kind == "clamped":
        return 1.0, 0.0, np.zeros_like(chords[0])
    if kind == "natural":
        return 2.0, 1.0, 3 * chords[0]
    if len(widths) < 3:
        refuse("a not-a-knot spline through fewer than four points can't be compiled", "Use `np.polyfit`.")
    near, far = widths[:2]
    return far, near + far, ((3 * near + 2 * far) * far * chords[0] + near * near * chords[1]) / (near + far)


@rewrites(scipy.interpolate.CubicSpline)
def _cubic_spline(
    x: ArrayLike, y: ArrayLike, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Any:
    x, y = doubles(x, "biuf").copy(), doubles(y, "biuf")
    if x.ndim != 1 or not y.ndim or len(x) < 2 or len(x) != y.shape[axis]:
        raise ValueError("`x` must be a vector of at least 2 points, with one `y` for each")
    if axis % y.ndim:
        refuse("a spline along another axis than the first can't be compiled", "Use `np.moveaxis`.")
    widths, table = np.diff(x), y.reshape(len(x), -1)
    if not (np.isfinite(x).all() and np.isfinite(y).all() and np.all(widths > 0)):
        raise ValueError("`x` must be strictly increasing, and `x` and `y` finite")
    first, last = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
    h = widths[:, None]
    chords = np.diff(table, axis=0) / h
    band, right = np.zeros((3, len(x))), np.empty(table.shape)
    band[0, 2:], band[1, 1:-1], band[2, :-2] = widths[:-1], 2 * (widths[:-1] + widths[1:]), widths[1:]
    right[1:-1] = 3 * (h[1:] * chords[:-1] + h[:-1] * chords[1:])
    band[1, 0], band[0, 1], right[0] = _end(first, widths, chords)
    band[1, -1], band[2, -2], right[-1] = _end(last, widths[::-1], chords[::-1])
    slopes = scipy.linalg.solve_banded((1, 1), band, right, check_finite=False)
    bend = (slopes[:-1] + slopes[1:] - 2 * chords) / h
    c = np.stack((bend / h, (chords - slopes[:-1]) / h - bend, slopes[:-1], table[:-1]))
    return Spline(x, c.reshape(4, len(widths), *y.shape[1:]), extrapolate is None or _as_flag(extrapolate))
