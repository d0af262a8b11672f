"""`scipy.integrate.solve_ivp` by its embedded Runge-Kutta pairs, with the steps that SciPy would take.

It has no derivative. Through the control of the steps, a jump in the rates leaves an error as large as the answer
at any tolerance. With the steps held fixed, so does a stiff equation at the default tolerance.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.integrate
from scipy.integrate._ivp.ivp import OdeResult

from tanjit.lib.python.collections import imitates
from tanjit.lib.registry import rewrites
from tanjit.lib.scipy.precision import doubles
from tanjit.lib.signatures import ArrayLike, Function, MaybeArray, NDArray
from tanjit.lib.staging import known, refuse, refuse_derivative

COMPILED = True
_LEAST_RTOL = 100 * float(np.finfo(float).eps)


def _tableau(pair: Any) -> tuple[Any, ...]:
    """The end of the step counts as a last stage, whose rate is the first of the next step."""
    mixes = [[*row, *[0.0] * (pair.n_stages - len(row))] for row in (*pair.A.tolist(), pair.B.tolist())]
    times, errors, dense = (*pair.C.tolist(), 1.0), tuple(pair.E.tolist()), tuple(map(tuple, pair.P.tolist()))
    return tuple(map(tuple, mixes)), times, errors, dense, 1 / (pair.error_estimator_order + 1)


_RK23, _RK45 = _tableau(scipy.integrate.RK23), _tableau(scipy.integrate.RK45)


@imitates(OdeResult)
class Solution:
    sol = t_events = y_events = None
    njev = nlu = 0

    def __init__(self, t: NDArray, y: NDArray, nfev: int, success: bool) -> None:
        self.t, self.y, self.nfev, self.success, self.status = t, y, nfev, success, 0 if success else -1

    @property
    def message(self) -> str:
        if self.success:
            return "The solver successfully reached the end of the integration interval."
        return "Required step size is less than spacing between numbers."

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def _rms(x: NDArray) -> Any:
    return np.sqrt(np.mean(x * x))


def _first_step(
    rate: Function, t: float, y: NDArray, derivative: NDArray, span: float, scale: NDArray, power: float
) -> Any:
    """From the curvature over one small Euler step: Hairer, Norsett and Wanner, section II.4."""
    size, speed = _rms(y / scale), _rms(derivative / scale)
    probe = min(1e-6 if size < 1e-5 or speed < 1e-5 else 0.01 * size / speed, abs(span))
    h = probe * np.sign(span)
    change = max(speed, _rms((rate(t + h, y + h * derivative) - derivative) / scale) / probe)
    return min(100 * probe, max(1e-6, probe * 1e-3) if change <= 1e-15 else (0.01 / change) ** power, abs(span))


def _checked_times(t_eval: ArrayLike, start: float, end: float) -> Any:
    times = doubles(t_eval)
    if times.ndim != 1 or np.any(times < min(start, end)) or np.any(times > max(start, end)):
        raise ValueError("`t_eval` must be a vector of times within `t_span`")
    if np.any(np.diff(times) * np.sign(end - start) <= 0):
        raise ValueError("`t_eval` must be sorted in the direction of `t_span`")
    return times


@rewrites(scipy.integrate.solve_ivp)
def _solve_ivp(
    fun: Function,
    t_span: Any,
    y0: ArrayLike,
    method: str = "RK45",
    t_eval: MaybeArray = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    *,
    first_step: float | None = None,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    max_step: float = math.inf,
) -> Any:
    refuse_derivative(
        "a derivative through `solve_ivp` can't be compiled: its steps are chosen for the solution alone",
        "Write fixed steps as a loop.",
    )
    if method not in ("RK45", "RK23"):
        refuse("`solve_ivp` can be compiled only with RK45 or RK23", "Use one of them, or write the steps as a loop.")
    if dense_output or events is not None:
        refuse("`solve_ivp` can't be compiled with `dense_output` or `events`", "Leave them out, and pass `t_eval`.")
    mixes, times, errors, dense, power = _RK45 if method == "RK45" else _RK23
    mixes, times, errors, dense = np.array(mixes), np.array(times), np.array(errors), np.array(dense)
    y, (start, end), rtol, atol = doubles(y0, "biuf"), map(float, t_span), np.asarray(rtol), np.asarray(atol)
    if y.ndim != 1 or not np.isfinite(y).all():
        raise ValueError("`y0` must be a vector of finite numbers")
    if max_step <= 0 or np.any(atol < 0) or (atol.ndim and atol.shape != y.shape):
        raise ValueError("`max_step` must be positive, and `atol` too, with one value or one for each of `y0`")
    if start == end or not len(y) or np.any(rtol < _LEAST_RTOL):
        refuse("`solve_ivp` with nothing to solve, or an `rtol` near rounding, can't be compiled", "Avoid the case.")
    if first_step is not None and not 0 < first_step <= abs(end - start):
        raise ValueError("`first_step` must be positive, and no longer than `t_span`")
    wanted = np.empty(0) if t_eval is None else _checked_times(t_eval, start, end)
    in_columns = known(vectorized, "`vectorized`")

    def rate(t: float, y: NDArray) -> Any:
        found = doubles(fun(t, y[:, None] if in_columns else y, *(() if args is None else args)), "biuf")
        return found.ravel() if in_columns else found

    rates, direction = np.zeros((len(times), len(y))), np.sign(end - start)
    rates[0] = rate(start, y)
    if first_step is None:
        length = _first_step(rate, start, y, rates[0], end - start, atol + abs(y) * rtol, power)
    else:
        length = np.float64(first_step)
    t, calls, rejected = np.float64(start), 2 if first_step is None else 1, False
    path_t, path_y = [t], [y]
    sampled, done = np.zeros((len(wanted), len(y))), 0
    while t != end:
        least = 10 * abs(np.nextafter(t, direction * np.inf) - t)
        if not rejected:
            length = max_step if length > max_step else max(length, least)
        if length < least:
            break
        later = t + direction * length
        later = np.float64(end) if direction * (later - end) > 0 else later
        h, new = later - t, y
        for k in range(1, len(times)):
            new = y + h * (mixes[k, :k] @ rates[:k])
            rates[k] = rate(t + times[k] * h, new)
            calls += 1
        error = _rms(h * (errors @ rates) / (atol + np.maximum(abs(y), abs(new)) * rtol))
        factor = min(1.0 if rejected else 10.0, max(0.2, 0.9 * error**-power))
        length, rejected = abs(h) * factor, not error < 1
        if rejected:
            continue
        if t_eval is None:
            path_t.append(later)
            path_y.append(new)
        while done < len(wanted) and direction * (wanted[done] - later) <= 0:
            powers = np.cumprod(np.full(dense.shape[1], (wanted[done] - t) / h))
            sampled[done] = y + h * (dense @ powers @ rates)
            done += 1
        t, y, rates[0] = later, new, rates[-1]
    if t_eval is None:
        return Solution(np.array(path_t), np.array(path_y).T, calls, bool(t == end))
    return Solution(np.asarray(t_eval)[:done].copy(), sampled[:done].T, calls, bool(t == end))
