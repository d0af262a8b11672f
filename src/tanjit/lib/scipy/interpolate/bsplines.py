"""B-splines in one variable: `t` has the knots, `c` the coefficients, and `k` is the degree."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.interpolate
import scipy.linalg

from tanjit.lib.derivatives import held
from tanjit.lib.internals import replaces
from tanjit.lib.signatures import NDArray
from tanjit.lib.staging import known, refuse

COMPILED = True


def _intervals(t: NDArray, k: int, x: NDArray) -> Any:
    return np.clip(np.searchsorted(t, x, "right") - 1, k, len(t) - k - 2)


def _on_intervals(t: NDArray, k: int, x: NDArray, nu: int, intervals: NDArray) -> Any:
    """By de Boor's recurrence. Loops over elements are as fast as whole arrays here, and compile much sooner."""
    values = np.empty((len(x), k + 1))
    for row, at, i in zip(values, x, intervals):
        row[0] = nu <= k
        for degree in range(1, k + 1):
            carried: Any = np.float64(0)
            is_plain = degree <= k - nu
            for j in range(degree):
                left, right = t[i + j + 1 - degree], t[i + j + 1]
                share = np.where(left == right, 0.0, row[j] / (right - left))[()]
                row[j] = carried + share * (right - at if is_plain else np.float64(-degree))
                carried = share * (at - left if is_plain else np.float64(degree))
            row[degree] = carried
    return values


def basis(t: NDArray, k: int, x: NDArray, nu: int) -> tuple[Any, Any]:
    """With a row for each point: which `k + 1` B-splines are not zero there, and their derivative `nu`."""
    k, i = int(k), _intervals(t, k, x)
    return i[:, None] + np.arange(-k, 1), _on_intervals(t, k, x, nu, i)


@replaces("scipy", "_dierckx.evaluate_spline")
def evaluate(t: NDArray, c: NDArray, k: int, x: NDArray, nu: int, extrapolate: Any) -> Any:
    if nu < 0:
        raise NotImplementedError("a derivative can't have a negative order")
    which, values = basis(t, k, x, nu)
    total = np.sum(c[which] * values[:, :, None], axis=1)
    undefined = np.isnan(x) | (((x < t[k]) | (x > t[len(t) - k - 1])) & (not extrapolate))
    return np.where(undefined[:, None], np.nan, total)


@replaces("scipy", "_dierckx.find_interval")
def _find_interval(t: NDArray, k: int, x: float, guess: int, extrapolate: Any) -> int:
    is_inside = t[k] <= x <= t[len(t) - k - 1] or (extrapolate and not np.isnan(x))
    return int(_intervals(t, k, np.array([x]))[0]) if is_inside else -1


@replaces("scipy", "_dierckx.evaluate_all_bspl")
def _at_one_point(t: NDArray, k: int, x: float, i: int, nu: int = 0) -> Any:
    return _on_intervals(t, int(k), np.array([x], np.float64), nu, np.array([i]))[0]


@replaces("scipy", "_dierckx.data_matrix")
def _design(x: NDArray, t: NDArray, k: int, weights: NDArray, extrapolate: Any = False) -> tuple[Any, Any, int]:
    """The elements of each row of the design matrix, the column at which they start, and the number of columns."""
    which, values = basis(t, k, x, 0)
    return values * weights[:, None], which[:, 0].copy(), len(t) - k - 1


@replaces("scipy", "_dierckx._coloc")
def _collocate(x: NDArray, t: NDArray, k: int, columns: NDArray, offset: int) -> None:
    """Fill the columns of the banded matrix of each B-spline at each point."""
    which, values = basis(t, k, x, 0)
    columns[which, 2 * k + offset + np.arange(len(x))[:, None] - which] = values


@replaces("scipy", "function dgbsv")
def _solve_banded(lower: int, upper: int, ab: NDArray, b: NDArray, **_: Any) -> tuple[Any, ...]:
    """LAPACK's, but for the factors, which no caller reads."""
    return None, None, scipy.linalg.solve_banded((lower, upper), ab[lower:], b, check_finite=False), 0


def interpolating_knots(x: NDArray, k: int, low: float, high: float) -> Any:
    """The points but for those near the ends, or for an even degree the midpoints."""
    if k < 1 or len(x) <= k or not (low <= x[0] and x[-1] <= high and np.all(x[1:] > x[:-1])):
        refuse("its points are too few for the degree, out of order or out of bounds", "Sort them, or lower `k`.")
    inner = (x if k % 2 else (x[1:] + x[:-1]) / 2)[(k + 1) // 2 :][: len(x) - k - 1]
    return np.concatenate((np.full(k + 1, float(low)), inner, np.full(k + 1, float(high))))


def interpolation(x: NDArray, y: NDArray, t: NDArray, k: int) -> Any:
    """The coefficients, for each column of `y`."""
    columns = np.zeros((len(x), 3 * k + 1))
    _collocate(x, t, k, columns, 0)
    return scipy.linalg.solve_banded((k, k), columns.T[k:], y, check_finite=False)


def least_squares(x: NDArray, y: NDArray, t: NDArray, k: int, weights: NDArray) -> tuple[Any, Any]:
    """The coefficients, for each column of `y`, and the weighted residuals."""
    (which, values), count = basis(t, k, x, 0), len(t) - k - 1
    design, rhs = np.zeros((len(x), count)), y * weights[:, None]
    design[np.arange(len(x))[:, None], which] = values * weights[:, None]
    if len(x) < count:
        refuse("it has more knots than points", "Use fewer knots.")
    q, r = np.linalg.qr(design)
    pivots = abs(np.diag(held(r)))
    if not np.min(pivots) > 1e-12 * np.max(pivots):
        refuse("its points do not determine the spline", "Use fewer knots.")
    c = scipy.linalg.solve_triangular(r, q.T @ rhs, check_finite=False)
    return c, design @ c - rhs


@replaces("scipy", "_lsq_solve_qr")
def _least_squares(x: NDArray, y: NDArray, t: NDArray, k: int, w: NDArray) -> tuple[Any, ...]:
    """For `make_lsq_spline`, which reads only the coefficients."""
    c, residuals = least_squares(x, y, t, k, w)
    return None, None, c, np.sum(residuals**2), np.sum(residuals**2, axis=1)


def differentiated(t: NDArray, c: NDArray, k: int) -> Any:
    """The coefficients of the derivative, whose knots are `t[1:-1]`."""
    n = len(t) - k - 1
    spans = t[k + 1 : n + k] - t[1:n]
    if np.any(held(spans) == 0):
        raise ValueError("the spline's repeated inner knots allow no derivative of this order")
    return (np.diff(c[:n], axis=0).T * k / spans).T


@replaces("scipy", "_fitpack_impl.splder")
def _derivative(tck: Any, n: int = 1, xp: Any = None) -> Any:
    """SciPy's finds repeated knots by trapping a division by zero."""
    t, c, k = tck
    if known(n, "the order of a derivative") < 0:
        return scipy.interpolate.splantider(tck, -n)
    if n > k:
        raise ValueError("the order of the derivative is above the spline's degree")
    for _ in (None,) * known(n, "the order of a derivative"):
        if len(c) != len(t):
            refuse("it compiles only with as many coefficients as knots", "Pad them with zeros.")
        t, c, k = t[1:-1], np.concatenate((differentiated(t, c, k), np.zeros((k, *c.shape[1:])))), k - 1
    return t, c, k
