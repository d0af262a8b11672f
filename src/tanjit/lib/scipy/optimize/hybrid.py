"""Powell's hybrid method in native code, with the steps that `scipy.optimize.fsolve` would take.

A dogleg step stays in a trust region, and Broyden's update keeps the Jacobian until two steps in a row fail.
It gives up where SciPy would, and where its path is so erratic that rounding may choose the root.
SciPy then takes over.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.signatures import Function, NDArray

COMPILED = True
_EPS = float(np.finfo(float).eps)
_MOST_SETBACKS, _MOST_GROWTH = 4, 1e4
"""Far from the root: how many steps may fail, and by what factor one may raise the first misfit."""


def _length(x: NDArray) -> Any:
    return np.sqrt((x * x).sum())


def _differences(f: Function, x: NDArray, y: NDArray) -> NDArray:
    jacobian = np.empty((len(x), len(x)))
    for j in range(len(x)):
        moved, h = x.copy(), _EPS**0.5 * abs(x[j]) or _EPS**0.5
        moved[j] += h
        jacobian[:, j] = (f(moved) - y) / h
    return jacobian


def _dogleg(jacobian: NDArray, y: NDArray, radius: float) -> Any:
    """In scaled unknowns. The path goes down the gradient to its lowest point, and from there to Newton's."""
    try:
        newton = -np.linalg.solve(jacobian, y)
    except np.linalg.LinAlgError:
        return y * np.nan
    if _length(newton) <= radius:
        return newton
    downhill = -(y @ jacobian)
    steepness = _length(downhill)
    distance = steepness / _length(jacobian @ (downhill / steepness)) ** 2
    corner = downhill / steepness * min(distance, radius)
    if distance >= radius:
        return corner
    leg, room = newton - corner, radius**2 - distance**2
    ahead = (corner * leg).sum()
    return corner + leg * room / (ahead + np.sqrt(ahead**2 + (leg * leg).sum() * room))


def search(f: Function, derivative: Any, x: NDArray, xtol: float, most: int, factor: float) -> tuple[NDArray, bool]:
    """The last point, and whether it is a root. `f` is called less often than by SciPy."""
    n = len(x)
    radius: Any
    y, jacobian, scale = f(x), np.zeros((n, n)), np.zeros(n)
    if len(y) != n or not n or xtol < 0 or most < 0 or factor <= 0:
        return x, False
    radius, has_moved, calls, failures, successes, slow_steps, slow_jacobians = np.float64(0), False, 1, 0, 0, 0, 0
    first_misfit, setbacks = _length(y), 0
    while True:
        is_fresh = calls == 1 or failures == 2
        if is_fresh:
            jacobian = _differences(f, x, y) if derivative is None else derivative(x)
            calls += n if derivative is None else 0
            columns = np.sqrt((jacobian * jacobian).sum(0))
            scale = np.maximum(scale, columns) if has_moved else np.where(columns == 0, 1.0, columns)
            radius = radius if has_moved else factor * (_length(scale * x) or np.float64(1))
        scaled = _dogleg(jacobian / scale, y, radius)
        step, length, misfit = scaled / scale, _length(scaled), _length(y)
        if not length < 1e150 or not misfit < 1e150:
            return x, False
        radius = radius if has_moved else min(radius, length)
        found, predicted, calls = f(x + step), y + jacobian @ step, calls + 1
        after, hoped = _length(found), _length(predicted)
        gain = 1 - (after / misfit) ** 2 if after < misfit else -1.0
        ratio = gain / (1 - (hoped / misfit) ** 2) if hoped < misfit else 0.0
        setbacks += ratio < 0.1 and misfit > 1e-6 * first_misfit
        if setbacks > _MOST_SETBACKS or not after <= _MOST_GROWTH * first_misfit:
            return x, False
        if ratio < 0.1:
            successes, failures, radius = 0, failures + 1, radius / 2
        else:
            successes, failures = successes + 1, 0
            if abs(ratio - 1) <= 0.1:
                radius = 2 * length
            elif ratio >= 0.5 or successes > 1:
                radius = max(radius, 2 * length)
        if ratio >= 1e-4:
            x, y, misfit, has_moved = x + step, found, after, True
        slow_steps = 0 if gain >= 1e-3 else slow_steps + 1
        slow_jacobians = 0 if gain >= 0.1 else slow_jacobians + is_fresh
        size = _length(scale * x)
        if radius <= xtol * size or not y.any():
            return x, True
        if calls >= most or slow_steps == 10 or slow_jacobians == 5 or max(radius / 10, length) / 10 <= _EPS * size:
            return x, False
        if not length:
            return x, False
        jacobian = jacobian + np.outer((found - predicted) / length, scale * scaled / length)
