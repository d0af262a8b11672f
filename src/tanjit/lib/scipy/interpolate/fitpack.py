"""FITPACK's splines, where they interpolate or have given knots. The last result of most routines is a status.

A smoothing spline is refused: its knots come from a search, and it meets its target only to a thousandth.
"""

from __future__ import annotations

import contextlib
import threading
from typing import Any

import numpy as np
import scipy.interpolate

from tanjit.lib.internals import replaces
from tanjit.lib.registry import declare
from tanjit.lib.scipy.interpolate import bsplines
from tanjit.lib.scipy.interpolate.bsplines import interpolating_knots
from tanjit.lib.scipy.interpolate.grids import tensor_interpolation, tensor_product
from tanjit.lib.scipy.precision import doubles
from tanjit.lib.signatures import ArrayLike, NDArray
from tanjit.lib.staging import known, refuse

COMPILED = True
_INTERPOLATES = -1
_LOCK = getattr(scipy.interpolate._fitpack2, "FITPACK_LOCK", None)
"""It guards Fortran that compiled code never calls."""
declare(type(threading.Lock()), stand_in=lambda lock: contextlib.nullcontext() if lock is _LOCK else None)


def _vectors(*given: ArrayLike) -> list[Any]:
    if any([np.ndim(x) > 1 for x in given]):
        refuse("FITPACK compiles only for vectors", "Flatten the data.")
    return [np.atleast_1d(doubles(x, "biuf")) for x in given]


def _padded(c: NDArray, n: int) -> Any:
    return np.concatenate((c, np.zeros(n - len(c))))


def _require_interpolation(s: Any, weights: Any = None) -> None:
    if s is None or s != 0 or (weights is not None and not np.all(np.asarray(weights) > 0)):
        refuse("FITPACK compiles only with `s=0` and positive weights, or with given knots", "Use `make_lsq_spline`.")


def _ends(x: NDArray, low: Any, high: Any) -> tuple[float, float]:
    return float(x[0] if low is None else low), float(x[-1] if high is None else high)


# Evaluation


def _spline(t: ArrayLike, c: ArrayLike, k: int) -> tuple[Any, Any]:
    knots, weights = _vectors(t, c)
    if len(knots) < 2 * k + 2 or len(weights) < len(knots) - k - 1:
        refuse("its knots or coefficients are too few", "Use `BSpline`.")
    return knots, weights[: len(knots) - k - 1]


@replaces("scipy", "function splder")
def derivative(t: ArrayLike, c: ArrayLike, k: int, x: NDArray, nu: int, outside: int) -> tuple[Any, int]:
    """Past the ends, `outside` is 0 to go on, 1 for zeros, 2 to fail and 3 to stay level."""
    (knots, weights), (points,) = _spline(t, c, k), _vectors(x)
    if nu and outside == 3:
        refuse("a spline's derivative can't be compiled with `ext=3`", "Use `BSpline`.")
    low, high = knots[k], knots[len(knots) - k - 1]
    is_outside = (points < low) | (points > high)
    if outside == 3:
        points = np.clip(points, low, high)
    y = bsplines.evaluate(knots, weights[:, None], k, points, nu, True)[:, 0]
    return np.where(is_outside & (outside == 1), 0.0, y), int(outside == 2 and is_outside.any()) if len(y) else 10


@replaces("scipy", "function splev")
def _value(t: ArrayLike, c: ArrayLike, k: int, x: NDArray, outside: int) -> tuple[Any, int]:
    return derivative(t, c, k, x, 0, outside)


@replaces("scipy", "function spalde")
def _all_derivatives(t: ArrayLike, c: ArrayLike, count: int, x: Any) -> tuple[Any, int]:
    found, status = np.zeros(count), 0
    for nu in range(count):
        found[nu : nu + 1], status = derivative(t, c, count - 1, np.atleast_1d(x), nu, 2)
    return found, 10 * status


def _integrals(t: NDArray, k: int, a: float, b: float) -> Any:
    """Of each B-spline, which counts as zero past the ends. That is a sum of B-splines of the next degree."""
    n = len(t) - k - 1
    ends, wider = np.array([a, b], np.float64), np.concatenate((t[:1], t, t[-1:]))
    ends = np.where(ends < t[k], t[k], np.where(ends > t[n], t[n], ends))
    (which, values), shares = bsplines.basis(wider, k + 1, ends, 0), np.zeros((2, n + 1))
    shares[np.arange(2)[:, None], which] = values
    later = np.cumsum(shares[1, ::-1] - shares[0, ::-1])[::-1]
    return later[1:] * (t[k + 1 :] - t[:n]) / (k + 1)


@replaces("scipy", "function splint")
def integral(t: ArrayLike, c: ArrayLike, k: int, a: float, b: float) -> tuple[float, Any]:
    knots, weights = _spline(t, c, k)
    integrals = _integrals(knots, k, a, b)
    return float(np.sum(integrals * weights)), _padded(integrals, len(knots))


# Curves


def _fitted(x: NDArray, y: NDArray, w: Any, t: NDArray, k: int, is_given: Any) -> tuple[Any, float, int]:
    """The coefficients, the sum of squares and the status."""
    if len(y) != len(x):
        refuse("its points and values differ in number", "Pass as many of each.")
    if not known(is_given, "whether knots are given"):
        return _padded(bsplines.interpolation(x, y[:, None], t, k)[:, 0], len(t)), 0.0, _INTERPOLATES
    if _check_knots(x, t, k) or np.any(x[1:] < x[:-1]) or not np.all(w > 0):
        refuse("its points are out of order, or do not suit its knots", "Sort them, or use fewer knots.")
    c, residuals = bsplines.least_squares(x, y[:, None], t, k, w)
    return _padded(c[:, 0], len(t)), float(np.sum(residuals**2)), -2 if len(t) == 2 * k + 2 else 0


@replaces("scipy", "function fpchec")
def _check_knots(x: ArrayLike, t: NDArray, k: int) -> int:
    """Schoenberg and Whitney's conditions: each B-spline has a point of its own inside its support."""
    (points,), n = _vectors(x), len(t) - k - 1
    if not k < n <= len(points) or not (t[k] <= points[0] < t[k + 1] and t[n - 1] < points[-1] <= t[n]):
        return 10
    taken = 0
    for j in range(1, n - 1):
        taken = max(taken + 1, int(np.searchsorted(points, t[j], "right")))
        if taken >= len(points) - 1 or points[taken] >= t[j + k + 1]:
            return 10
    return 0 if np.all(t[k + 1 : n + 1] > t[k:n]) else 10


@replaces("scipy", "function curfit")
def curve(
    task: int, x: ArrayLike, y: ArrayLike, w: ArrayLike, t: NDArray, work: Any, integers: Any, low: Any, high: Any,
    k: int, s: float,
) -> tuple[int, Any, float, int]:  # fmt: skip
    """It fills in `t`, of which a `task` of -1 has given all but the ends."""
    points, values, weights = _vectors(x, y, w)
    if task == -1:
        t[: k + 1], t[-k - 1 :] = low, high
    else:
        _require_interpolation(s, weights)
        t = t[: len(points) + k + 1]
        t[:] = interpolating_knots(points, k, low, high)
    return len(t), *_fitted(points, values, weights, t, k, task == -1)


def _closed(x: NDArray, y: NDArray, k: int) -> tuple[Any, Any]:
    """The knots and the coefficients of a periodic spline. FITPACK does not read the last value."""
    if not 1 < k < len(x) - 1 or not np.all(x[1:] > x[:-1]):
        refuse("a periodic spline needs a degree from 2, and enough points in order", "Use `make_interp_spline`.")
    spline = scipy.interpolate.make_interp_spline(x, np.concatenate((y[:-1], y[:1])), k, bc_type="periodic")
    return spline.t, spline.c


@replaces("scipy", "function percur")
def periodic_curve(
    task: int, x: ArrayLike, y: ArrayLike, w: ArrayLike, t: NDArray, work: Any, integers: Any, k: int, s: float
) -> tuple[int, Any, float, int]:
    _require_interpolation(None if task else s, w)
    points, values = _vectors(x, y)
    t[:], c = _closed(points, values, k)
    return len(t), _padded(c, len(t)), 0.0, _INTERPOLATES


def _record(x: ArrayLike, y: ArrayLike, k: int, t: Any, w: Any, low: Any, high: Any) -> tuple[Any, ...]:
    """What a `UnivariateSpline` keeps."""
    points, values, weights = _vectors(x, y, np.ones(np.size(x)) if w is None else w)
    ends = _ends(points, low, high)
    knots = interpolating_knots(points, k, *ends) if t is None else _vectors(t)[0]
    c, squares, status = _fitted(points, values, weights, knots, k, t is not None)
    n, s = len(knots), 0.0 if t is None else -1.0
    return points, values, weights, *ends, k, s, n, knots, c, squares, np.zeros(n), np.zeros(n, np.int32), status


@replaces("scipy", "function fpcurf0")
def _interpolating(
    x: ArrayLike, y: ArrayLike, k: int, w: Any = None, xb: Any = None, xe: Any = None, s: Any = None
) -> Any:
    _require_interpolation(s, w)
    return _record(x, y, k, None, w, xb, xe)


@replaces("scipy", "function fpcurfm1")
def _on_knots(x: ArrayLike, y: ArrayLike, k: int, t: NDArray, w: Any = None, xb: Any = None, xe: Any = None) -> Any:
    return _record(x, y, k, t, w, xb, xe)


@replaces("scipy", "UnivariateSpline._set_class")
def _keep_class(self: Any, kind: type) -> None:
    """SciPy's changes the class to a subclass that differs only in its constructor."""


@replaces("scipy", "_fitpack._parcur")
def parametric_curve(
    x: NDArray, w: NDArray, u: ArrayLike, low: float, high: float, k: int, task: int, has_parameter: Any, s: float,
    t: Any, room: int, work: Any, integers: Any, is_periodic: Any,
) -> tuple[Any, Any, dict[str, Any]]:  # fmt: skip
    _require_interpolation(None if task else s, w)
    points, (along,) = _vectors(x)[0].reshape(len(w), -1), _vectors(u)
    if not has_parameter:
        lengths = np.cumsum(np.sqrt(np.sum(np.diff(points, axis=0) ** 2, axis=1)))
        along, low, high = np.concatenate((np.zeros(1), lengths / lengths[-1])), 0.0, 1.0
    if is_periodic:
        knots, c = _closed(along, points, k)
    else:
        knots = interpolating_knots(along, k, low, high)
        c = bsplines.interpolation(along, points, knots, k)
    report = {"u": along, "ub": low, "ue": high, "wrk": work, "iwrk": integers, "ier": _INTERPOLATES, "fp": 0.0}
    return knots, c.T.flatten(), report


# Surfaces


@replaces("scipy", "function regrid_smth")
def on_grid(
    x: ArrayLike, y: ArrayLike, z: ArrayLike, xb: Any, xe: Any, yb: Any, ye: Any, kx: int, ky: int, s: Any, *_: Any
) -> tuple[Any, ...]:
    _require_interpolation(s)
    if kx > 5 or ky > 5:
        refuse("FITPACK has no degree above 5", "Lower it.")
    xs, ys, values = _vectors(x, y, z)
    tx, ty = interpolating_knots(xs, kx, *_ends(xs, xb, xe)), interpolating_knots(ys, ky, *_ends(ys, yb, ye))
    c = tensor_interpolation((xs, ys), (tx, ty), (kx, ky), values.reshape(len(xs), len(ys)))
    return len(tx), tx, len(ty), ty, c.flatten(), 0.0, _INTERPOLATES


@replaces("scipy", "function pardeu")
def _partial_at_points(
    tx: NDArray, ty: NDArray, c: NDArray, kx: int, ky: int, dx: int, dy: int, x: ArrayLike, y: ArrayLike
) -> tuple[Any, int]:
    """A surface stays level past its edges."""
    inside = [
        np.where(p < t[k], t[k], np.where(p > t[-k - 1], t[-k - 1], p))
        for p, t, k in zip(_vectors(x, y), (tx, ty), (kx, ky))
    ]
    is_valid = (dx == 0 and dy == 0) or (0 <= dx < kx and 0 <= dy < ky)
    return tensor_product((tx, ty), (kx, ky), c[:, None], inside, (dx, dy))[:, 0], 0 if is_valid else 10


@replaces("scipy", "function parder")
def _partial_on_grid(
    tx: NDArray, ty: NDArray, c: NDArray, kx: int, ky: int, dx: int, dy: int, x: ArrayLike, y: ArrayLike
) -> tuple[Any, int]:
    xs, ys = _vectors(x, y)
    z, status = _partial_at_points(tx, ty, c, kx, ky, dx, dy, np.repeat(xs, len(ys)), np.tile(ys, len(xs)))
    return z.reshape(len(xs), len(ys)), status


@replaces("scipy", "function bispeu")
def _at_points(tx: NDArray, ty: NDArray, c: NDArray, kx: int, ky: int, x: ArrayLike, y: ArrayLike) -> tuple[Any, int]:
    return _partial_at_points(tx, ty, c, kx, ky, 0, 0, x, y)


@replaces("scipy", "function bispev")
def _at_grid(tx: NDArray, ty: NDArray, c: NDArray, kx: int, ky: int, x: ArrayLike, y: ArrayLike) -> tuple[Any, int]:
    return _partial_on_grid(tx, ty, c, kx, ky, 0, 0, x, y)


@replaces("scipy", "function pardtc")
def _partial(tx: NDArray, ty: NDArray, c: NDArray, kx: int, ky: int, dx: int, dy: int) -> tuple[Any, int]:
    table = c.reshape(len(tx) - kx - 1, -1)
    for t, k, count in ((tx, kx, dx), (ty, ky, dy)):
        for done in range(count):
            table = bsplines.differentiated(t[done : len(t) - done], table, k - done)
        table = table.T
    return table.flatten(), 0


@replaces("scipy", "function dblint")
def _double_integral(
    tx: NDArray, ty: NDArray, c: NDArray, kx: int, ky: int, xa: float, xb: float, ya: float, yb: float
) -> float:
    across, along = _integrals(tx, kx, xa, xb), _integrals(ty, ky, ya, yb)
    return float(across @ c.reshape(len(across), len(along)) @ along)
