"""Multistep methods of varying order, on the Taylor coefficients of the last step's polynomial (Nordsieck's form).

BDF has the numerical differentiation formulas of Shampine and Reichelt. LSODA starts with Adams' formulas, which need
no Jacobian, and goes over to those once the equation proves stiff.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from tanjit.lib.scipy.integrate.ivp import control
from tanjit.lib.scipy.integrate.ivp.control import Problem
from tanjit.lib.scipy.integrate.ivp.paths import Observer, copied
from tanjit.lib.scipy.integrate.ivp.runge_kutta import table
from tanjit.lib.signatures import NDArray

COMPILED = True
HIGHEST_STIFF, HIGHEST = 5, 8
_KAPPAS = (0.0, -0.185, -1 / 9, -0.0823, -0.0415, 0.0)
_MOST_CORRECTIONS, _STIFF_STEPS = 4, 15


def _vanishing(count: int) -> Polynomial:
    """Zero at that many nodes, back from the newest."""
    return Polynomial.fromroots(-np.arange(count)) if count else Polynomial([1.0])


def _formula(is_stiff: bool, q: int) -> tuple[Polynomial, Polynomial, float, float]:
    """What a correction of 1 adds to the polynomial, and the monic one of that order that the next lower lacks. Then
    the correction's share in dy/dt, and the local error for a unit derivative of the next order."""
    older = _vanishing(q - 1)(Polynomial([1.0, 1.0]))
    if is_stiff:
        update, kappa = _vanishing(q)(Polynomial([1.0, 1.0])) / math.factorial(q), _KAPPAS[min(q, HIGHEST_STIFF)]
        return update, _vanishing(q), (1 - kappa) * update.coef[1], kappa * update.coef[1] + 1 / (q + 1)
    update, error = older.integ(lbnd=-1), abs(_vanishing(q).integ()(-1)) / math.factorial(q)
    return update / update(0), q * _vanishing(q - 1).integ(), update.coef[1] / update(0), error


def _tables(part: int) -> Any:
    """By family, Adams' first, and by order."""
    found: Any = [[_formula(is_stiff, max(q, 1))[part] for q in range(HIGHEST + 1)] for is_stiff in (False, True)]
    return table([[np.pad(x.coef, (0, HIGHEST + 1 - len(x))) if part < 2 else x for x in row] for row in found])


_UPDATES, _MONIC, _GAINS, _ERRORS = map(_tables, range(4))
_FACTORIALS = tuple(float(math.factorial(q)) for q in range(HIGHEST + 1))


def integrate(p: Problem, dydt: NDArray, system: Any, observer: Observer, switches: bool) -> bool:
    """With `switches` it is LSODA."""
    updates, gains, errors, factorials = np.array(_UPDATES), np.array(_GAINS), np.array(_ERRORS), np.array(_FACTORIALS)
    taylor = np.zeros(((HIGHEST if switches else HIGHEST_STIFF) + 1, len(dydt)), dydt.dtype)
    predicted, correction, previous = np.zeros_like(taylor), np.zeros_like(dydt), np.zeros_like(dydt)
    taylor[0], taylor[1] = p.state, dydt
    t, width, length, q, equal_steps = p.start, np.float64(1.0), control.first_step(p, dydt, 0.5), 1, 0
    jacobian, factors = system.unset(), system.unfactored(dydt.dtype)
    family, stiff_steps, setbacks = 0 if switches else 1, 0, 0
    wants_jacobian, wants_factors, is_current, is_retry, goes_on = not switches, True, False, False, True
    tolerance = np.float64(0.2) if switches else control.newton_tolerance(p)
    while goes_on:
        if not is_retry:
            proposed, length = length, np.maximum(np.minimum(length, p.longest_step(t)), p.shortest_step(t))
            equal_steps = equal_steps if length == proposed else 0
        if not length >= p.shortest_step(t):
            break
        later = p.after(t, length)
        if later != t + p.direction * length:
            equal_steps, wants_factors = 0, True
        h, is_retry = later - t, True
        q, family = min(max(q, 1), len(taylor) - 1), int(family > 0)  # as they are, but now no index needs a check
        _predict(predicted, taylor, q, h / width)
        gain = gains[family, q]
        if wants_jacobian:  # the very first is at the start, and is not fresh enough to give up on
            is_current = bool(t != p.start or p.counts[control.JACOBIANS])
            jacobian = system.jacobian(later if is_current else t, (predicted if is_current else taylor)[0])
            wants_jacobian, wants_factors = False, True
        if wants_factors and family:
            factors, wants_factors = system.factored(jacobian, h / gain), False
        has_converged, count, rate = _correct(
            p, system, factors, family, later, h, gain, predicted, correction, tolerance
        )
        if not has_converged and family and not is_current:
            length, wants_jacobian = abs(h), True
            continue
        new = predicted[0] + correction
        weights, leading = p.weights(new, new), factorials[q] * updates[family, q, q]
        error = p.judged(errors[family, q] * leading * control.size_of(correction, weights), t, h)
        safety = 0.9 * (2 * _MOST_CORRECTIONS + 1) / (2 * _MOST_CORRECTIONS + min(count, _MOST_CORRECTIONS))
        if switches and not family and (not has_converged or _is_stiff(rate * gain, predicted, weights)):
            stiff_steps += 1
        if not has_converged or not error <= 1:
            factor = control.bounded(safety * error ** (-1 / (q + 1)), 0.2, 1.0) if has_converged else np.float64(0.5)
            length, equal_steps, wants_factors = abs(h) * factor, 0, wants_factors or not has_converged
            setbacks += 1
            if switches and setbacks > 1 and q > 1:  # at a high order, each change of step adds to the noise
                taylor[q], q, wants_factors = 0, q - 1, True
            continue
        for k in range(q + 1):
            taylor[k] = predicted[k] + updates[family, q, k] * correction
        width, length, equal_steps, is_current, is_retry = h, abs(h), equal_steps + 1, False, False
        if equal_steps > q:
            highest = HIGHEST_STIFF if family else HIGHEST
            lower = errors[family, q - 1] * factorials[q] * control.size_of(taylor[q], weights)
            higher = errors[family, min(q + 1, highest)] * leading * control.size_of(correction - previous, weights)
            down = lower ** (-1 / q) if q > 1 else np.float64(0.0)
            up = higher ** (-1 / (q + 2)) if q < highest else np.float64(0.0)
            level = error ** (-1 / (q + 1))
            change = -1 if down >= level and down >= up else 1 if up > level else 0
            _change_order(taylor, family, q, change, correction * leading)
            length *= np.minimum(10.0, safety * np.maximum(np.maximum(down, level), up))
            q, equal_steps, setbacks, wants_factors = q + change, 0, 0, True
        previous[:] = correction
        goes_on = observer.accept(t, later, new, copied, later, h, taylor) and bool(later != p.end)
        t = later
        if switches and not family and stiff_steps >= _STIFF_STEPS:
            taylor[3:] = 0
            family, q, equal_steps, wants_jacobian = 1, min(q, 2), 0, True
    return not goes_on


def _predict(predicted: NDArray, taylor: NDArray, q: int, ratio: Any) -> None:
    """The same polynomial about the end of the next step, in units of that."""
    scale = np.float64(1.0)
    for k in range(q + 1):
        predicted[k] = scale * taylor[k]
        scale *= ratio
    for first in range(q):
        for k in range(q - 1, first - 1, -1):
            predicted[k] += predicted[k + 1]


def _correct(
    p: Problem, system: Any, factors: Any, family: int, t: Any, h: Any, gain: Any, predicted: NDArray,
    correction: NDArray, tolerance: Any,
) -> tuple[bool, int, Any]:  # fmt: skip
    weights, change = p.weights(predicted[0], predicted[0]), np.empty_like(correction)
    correction[:] = 0

    def correct() -> tuple[Any, Any]:
        change[:] = (h * p.rate(t, predicted[0] + correction) - predicted[1]) / gain - correction
        if family:
            change[:] = system.solve(factors, change)
        correction[:] += change
        return control.sizes_of(change, weights)

    return control.iterate(correct, _MOST_CORRECTIONS, tolerance)


def _is_stiff(reach: Any, taylor: NDArray, weights: tuple[NDArray, ...]) -> bool:
    """`reach` is the step times the fastest rate of the equation. Is that large, while the solution hardly bends?"""
    if not reach > 0.2:
        return False
    speed = control.size_of(taylor[1], weights)
    return bool(speed < 100 or 10 * control.size_of(taylor[2], weights) < reach * speed)


def _change_order(taylor: NDArray, family: int, q: int, change: int, derivative: NDArray) -> None:
    """`derivative` is that of the order after `q`, in units of the step."""
    if change:
        top = min(max(q, q + change), len(taylor) - 1)
        share = derivative / np.array(_FACTORIALS)[top] if change > 0 else -taylor[top]
        for k in range(top + 1):
            taylor[k] += np.array(_MONIC)[family, top, k] * share
