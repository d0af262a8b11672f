"""Interpolation on regular grids: multilinear, and by tensor products of B-splines."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.interpolate

from tanjit.lib.internals import replaces
from tanjit.lib.scipy.interpolate.bsplines import basis, interpolating_knots, interpolation
from tanjit.lib.scipy.precision import doubles
from tanjit.lib.signatures import NDArray
from tanjit.lib.staging import refuse

COMPILED = True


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


def tensor_product(knots: Any, degrees: Any, c: NDArray, points: Any, orders: Any) -> Any:
    """`c` has a row for each product of B-splines, in C order. The rest have an item for each axis."""
    count = len(points[0])
    rows, weights = np.zeros((count, 1), np.intp), np.ones((count, 1))
    for axis, t in enumerate(knots):
        which, values = basis(t, degrees[axis], points[axis], orders[axis])
        shape = count, rows.shape[1] * which.shape[1]
        rows = (rows[:, :, None] * (len(t) - degrees[axis] - 1) + which[:, None]).reshape(shape)
        weights = (weights[:, :, None] * values[:, None]).reshape(shape)
    return np.sum(c[rows] * weights[:, :, None], axis=1)


@replaces("scipy", "NdBSpline.__call__")
def _evaluate_tensor_product(self: Any, xi: Any, *, nu: Any = None, extrapolate: Any = None) -> Any:
    knots, degrees, c, points = self.t, self.k, self.c, np.asarray(xi, np.float64)
    rank = len(knots)
    orders = np.zeros(rank, np.intp) if nu is None else np.asarray(nu, np.intp)
    if points.shape[-1] != rank or orders.shape != (rank,) or np.any(orders < 0):
        raise ValueError("`xi` and `nu` must have an item for each axis, and `nu` none that is negative")
    x, is_bounded = points.reshape(-1, rank).T, not (self.extrapolate if extrapolate is None else extrapolate)
    is_undefined: Any = np.isnan(x).any(axis=0)
    for axis, t in enumerate(knots):
        is_undefined |= ((x[axis] < t[degrees[axis]]) | (x[axis] > t[-degrees[axis] - 1])) & is_bounded
    y = tensor_product(knots, degrees, c.reshape(math.prod(c.shape[:rank]), math.prod(c.shape[rank:])), x, orders)
    return np.where(is_undefined[:, None], np.nan, y).reshape(points.shape[:-1] + c.shape[rank:])


def tensor_interpolation(grid: Any, knots: Any, degrees: Any, values: NDArray) -> Any:
    """The coefficients, by a banded solve along each axis."""
    c = values
    for axis, x in enumerate(grid):
        lines = np.moveaxis(c, axis, 0)
        solved = interpolation(x, lines.reshape(len(x), -1), knots[axis], degrees[axis])
        c = np.moveaxis(solved.reshape(lines.shape), 0, axis)
    return c


@replaces("scipy", "make_ndbspl")
def _interpolating_tensor_product(points: Any, values: NDArray, k: int = 3, **solver: Any) -> Any:
    """SciPy's `solver` iterates towards this."""
    grid = tuple([doubles(x, "biuf") for x in points])
    knots = tuple([interpolating_knots(x, k, x[0], x[-1]) for x in grid])
    return scipy.interpolate.NdBSpline(knots, tensor_interpolation(grid, knots, (k,) * len(grid), doubles(values)), k)
