"""What `scipy.interpolate` has in native code, for piecewise polynomials, B-splines and regular grids."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.linalg

from tanjit.lib.internals import replaces
from tanjit.lib.scipy.precision import doubles
from tanjit.lib.signatures import ArrayLike, NDArray
from tanjit.lib.staging import known, refuse

COMPILED = True


@replaces("scipy", "_ppoly.evaluate")
def _evaluate(c: NDArray, knots: NDArray, x: NDArray, nu: int, extrapolate: Any, out: NDArray) -> None:
    """`c[k, i]` multiplies the power `len(c) - 1 - k` of the distance from knot `i`."""
    nu, terms = known(nu, "`nu`"), known(len(c), "the degree of a piecewise polynomial")
    if nu < 0:
        raise ValueError("Order of derivative cannot be negative")
    if knots[0] > knots[-1]:
        refuse("its knots are in descending order", "Reverse them.")
    i = np.clip(np.searchsorted(knots, x, "right") - 1, 0, len(knots) - 2)
    gap, total, power = (x - knots[i])[:, None], np.zeros(out.shape, out.dtype), 1.0
    for k in tuple(range(nu, terms)):
        total, power = total + c[terms - 1 - k, i] * power * math.perm(k, nu), power * gap
    undefined = np.isnan(x) | (((x < knots[0]) | (x > knots[-1])) & (not extrapolate))
    out[...] = np.where(undefined[:, None], np.nan, total)


def _basis(t: NDArray, k: int, x: NDArray, nu: int) -> tuple[Any, list[Any]]:
    """For each point, its interval, and derivative `nu` of the `k + 1` B-splines that are not zero there."""
    i = np.clip(np.searchsorted(t, x, "right") - 1, k, len(t) - k - 2)
    values = [np.ones(len(x))]
    for degree in tuple(range(1, k + 1)):
        raised = [np.zeros(len(x))]
        for j, value in enumerate(values):
            left, right = t[i + j + 1 - degree], t[i + j + 1]
            share = np.where(left == right, 0.0, value / (right - left))
            falls, rises = (right - x, x - left) if degree <= k - nu else (-degree, degree)
            raised = [*raised[:-1], raised[-1] + share * falls, share * rises]
        values = raised
    return i, values


@replaces("scipy", "_dierckx.evaluate_spline")
def _evaluate_spline(t: NDArray, c: NDArray, k: int, x: NDArray, nu: int, extrapolate: Any) -> Any:
    k, nu = known(int(k), "the degree of a spline"), known(nu, "`nu`")
    if not 0 <= nu <= k:
        refuse("the order of its derivative is not between 0 and the degree", "Use zeros.")
    (i, values), total = _basis(t, k, x, nu), np.zeros((len(x), c.shape[1]))
    for j, value in enumerate(values):
        total += c[i - k + j] * value[:, None]
    undefined = np.isnan(x) | (((x < t[k]) | (x > t[len(t) - k - 1])) & (not extrapolate))
    return np.where(undefined[:, None], np.nan, total)


@replaces("scipy", "function splder")
def _fitpack_derivative(t: ArrayLike, c: ArrayLike, k: int, x: NDArray, nu: int, outside: int) -> tuple[Any, int]:
    """With FITPACK's status. Past the ends, `outside` is 0 to go on, 1 for zeros, 2 to fail and 3 to stay level."""
    knots, weights, points = [doubles(a, "biuf") for a in (t, c, x)]
    if len(knots) < 2 * k + 2 or len(weights) < len(knots) - k - 1 or (nu and outside == 3):
        refuse("its knots or coefficients are too few, or `ext=3` meets a derivative", "Use `BSpline`.")
    low, high = knots[k], knots[len(knots) - k - 1]
    is_outside = (points < low) | (points > high)
    if outside == 3:
        points = np.clip(points, low, high)
    y = _evaluate_spline(knots, weights[:, None], k, points, nu, True)[:, 0]
    return np.where(is_outside & (outside == 1), 0.0, y), int(outside == 2 and is_outside.any()) if len(y) else 10


@replaces("scipy", "function splev")
def _fitpack_value(t: ArrayLike, c: ArrayLike, k: int, x: NDArray, outside: int) -> tuple[Any, int]:
    return _fitpack_derivative(t, c, k, x, 0, outside)


@replaces("scipy", "_dierckx._coloc")
def _collocate(x: NDArray, t: NDArray, k: int, columns: NDArray, offset: int) -> None:
    """Fill the columns of the banded matrix of each B-spline at each point."""
    k = known(int(k), "the degree of a spline")
    i, values = _basis(t, k, x, 0)
    for j, value in enumerate(values):
        columns[i - k + j, 2 * k + np.arange(len(x)) + offset - (i - k + j)] = value


@replaces("scipy", "function dgbsv")
def _solve_banded(lower: int, upper: int, ab: NDArray, b: NDArray, **_: Any) -> tuple[Any, ...]:
    """LAPACK's, but for the factors, which no caller reads."""
    return None, None, scipy.linalg.solve_banded((lower, upper), ab[lower:], b, check_finite=False), 0


@replaces("scipy", "_ndim_coords_from_arrays")
def _as_points(points: Any, ndim: int | None = None) -> Any:
    """With the coordinates along the last axis. A tuple has an array for each."""
    if isinstance(points, tuple) and len(points) == 1:
        points = points[0]
    if isinstance(points, tuple):
        return np.stack(np.broadcast_arrays(*points), -1).astype(np.float64)
    points = np.asarray(points)
    return points.reshape(-1, 1 if ndim is None else ndim) if points.ndim == 1 else points


@replaces("scipy", "_rgi_cython.find_indices")
def _find_cells(grid: tuple[NDArray, ...], points: NDArray) -> tuple[Any, Any]:
    """Along each axis, the cell of each point, and how far across it the point is."""
    cells, fractions = [], []
    for k, ticks in enumerate(grid):
        if len(ticks) < 2:
            refuse("an axis of its grid has one point", "Leave that axis out.")
        cell = np.clip(np.searchsorted(ticks, points[k], "right") - 1, 0, len(ticks) - 2)
        cells.append(cell)
        fractions.append((points[k] - ticks[cell]) / (ticks[cell + 1] - ticks[cell]))
    return np.stack(cells), np.stack(fractions)


@replaces("scipy", "_rgi_cython.evaluate_linear_2d")
def _bilinear(values: NDArray, cells: NDArray, fractions: NDArray, grid: Any, out: NDArray) -> Any:
    (i, j), (s, t) = cells, fractions
    near = (values[i, j] * (1 - t) + values[i, j + 1] * t) * (1 - s)
    out[...] = near + (values[i + 1, j] * (1 - t) + values[i + 1, j + 1] * t) * s
    return out
