"""`scipy.optimize.fsolve` by Powell's hybrid method, with the steps that SciPy would take.

A dogleg step stays in a trust region, and Broyden's update keeps the Jacobian until two steps in a row fail.
It is refused where SciPy would give up with a warning, and where it wanders so that rounding may choose the root.
"""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np
import scipy.optimize

from tanjit.lib.registry import rewrites
from tanjit.lib.scipy.precision import doubles
from tanjit.lib.scipy.roots import as_root
from tanjit.lib.signatures import ArrayLike, Function, NDArray
from tanjit.lib.staging import present, refuse

COMPILED = True
_EPS = float(np.finfo(float).eps)
_MOST_SETBACKS, _MOST_GROWTH = 4, 1e4
"""Far from the root: how many steps may fail, and by what factor one may raise the first misfit."""


def _give_up() -> NoReturn:
    refuse("`fsolve` meets a singular Jacobian or a number that is not finite, or wanders", "Start nearer to the root.")


def _length(x: NDArray) -> float:
    length = math.sqrt((x * x).sum())
    if not length < 1e150:
        _give_up()
    return length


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
        _give_up()
    if _length(newton) <= radius:
        return newton
    downhill = -(y @ jacobian)
    slope = _length(downhill)
    if not slope:
        _give_up()
    distance = slope / _length(jacobian @ (downhill / slope)) ** 2
    corner = downhill / slope * min(distance, radius)
    if distance >= radius:
        return corner
    leg, room = newton - corner, radius**2 - distance**2
    ahead = (corner * leg).sum()
    return corner + leg * room / (ahead + math.sqrt(ahead**2 + (leg * leg).sum() * room))


def _root(f: Function, derivative: Any, x: NDArray, xtol: float, most: int, factor: float) -> NDArray:
    n = len(x)
    y, jacobian, scale = x, np.zeros((n, n)), np.zeros(n)
    for _ in range(3):  # as often as SciPy, which first looks at the shape
        y = f(x)
    radius, has_moved, calls, failures, successes, slow_steps, slow_jacobians = 0.0, False, 1, 0, 0, 0, 0
    first_misfit, setbacks = _length(y), 0
    while True:
        is_fresh = calls == 1 or failures == 2
        if is_fresh:
            jacobian = _differences(f, x, y) if derivative is None else derivative(x)
            calls += n if derivative is None else 0
            columns = np.sqrt((jacobian * jacobian).sum(0))
            scale = np.maximum(scale, columns) if has_moved else np.where(columns == 0, 1.0, columns)
            radius = radius if has_moved else factor * _length(scale * x) or factor
        scaled = _dogleg(jacobian / scale, y, radius)
        step, length, misfit = scaled / scale, _length(scaled), _length(y)
        radius = radius if has_moved else min(radius, length)
        found, predicted, calls = f(x + step), y + jacobian @ step, calls + 1
        after, hoped = _length(found), _length(predicted)
        gain = 1 - (after / misfit) ** 2 if after < misfit else -1.0
        ratio = gain / (1 - (hoped / misfit) ** 2) if hoped < misfit else 0.0
        setbacks += ratio < 0.1 and misfit > 1e-6 * first_misfit
        if setbacks > _MOST_SETBACKS or after > _MOST_GROWTH * first_misfit:
            _give_up()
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
            return x
        if calls >= most or slow_steps == 10 or slow_jacobians == 5 or max(radius / 10, length) / 10 <= _EPS * size:
            _give_up()
        if not length:
            _give_up()
        jacobian = jacobian + np.outer((found - predicted) / length, scale * scaled / length)


@rewrites(scipy.optimize.fsolve)
def _fsolve(
    func: Function, x0: ArrayLike, args: Any = (), fprime: Function | None = None, *, xtol: float = 1.49012e-8,
    maxfev: int = 0, factor: float = 100,
) -> Any:  # fmt: skip
    start, more = doubles(x0, "biuf").flatten(), args if isinstance(args, tuple) else (args,)
    n = len(start)
    if not n or xtol < 0 or maxfev < 0 or factor <= 0:
        refuse("`fsolve` has no unknowns, or an option that is negative", "Leave the call or the option out.")

    def f(x: NDArray) -> Any:
        y = doubles(func(x.copy(), *more), "biu")
        if y.size != n or (y.ndim > 1 and n > 1):
            refuse("`fsolve` compiles only for a function that gives a vector like its argument", "Flatten it.")
        return y.flatten()

    def derivative(x: NDArray) -> Any:
        return doubles(present(fprime)(x.copy(), *more), "biuf").reshape(n, n).copy()

    most = maxfev or (200 if fprime is None else 100) * (n + 1)
    return as_root(_root(f, None if fprime is None else derivative, start, xtol, most, float(factor)), f)
