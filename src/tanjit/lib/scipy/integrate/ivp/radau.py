"""Radau IIA of order 5, as in Hairer and Wanner, section IV.8, from SciPy's tables."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.integrate._ivp import radau as _scipy

from tanjit.lib.scipy.integrate.ivp import control
from tanjit.lib.scipy.integrate.ivp.control import Problem
from tanjit.lib.scipy.integrate.ivp.paths import Observer, copied, value_of
from tanjit.lib.scipy.integrate.ivp.runge_kutta import table
from tanjit.lib.signatures import Function, NDArray

COMPILED = True
DEGREE = 3
_NODES, _ERROR, _DENSE = table(_scipy.C), table(_scipy.E), table(_scipy.P.T)
_TO_MODES, _FROM_MODES = table(_scipy.TI), table(_scipy.T)
"""In these modes the stages come apart, into one real system and one complex one."""
_REAL, _COMPLEX = float(_scipy.MU_REAL), complex(_scipy.MU_COMPLEX)
_MOST_CORRECTIONS = 6


def _mixed(shares: tuple[float, ...], rows: Any) -> NDArray:
    return shares[0] * rows[0] + shares[1] * rows[1] + shares[2] * rows[2]  # type: ignore[no-any-return]


def integrate(p: Problem, dydt: NDArray, system: Any, observer: Observer) -> bool:
    t, y, n, nodes = p.start, p.state.copy(), len(dydt), np.array(_NODES)
    tolerance, increments, rates = control.newton_tolerance(p), np.zeros((3, n)), np.zeros((3, n))
    origin, width, coefficients = t, np.float64(1.0), np.zeros((DEGREE + 1, n))
    coefficients[0] = y
    jacobian, real, paired = system.unset(), system.unfactored(np.float64), system.unfactored(np.complex128)
    wants_jacobian, wants_factors, is_current, is_retry, was_rejected, goes_on = True, True, False, False, False, True
    length = proposed = factored_for = control.first_step(p, dydt, 0.25)
    last_length, last_error = np.float64(0.0), np.float64(0.0)  # of the step before, if that predicts this one
    while goes_on:
        if not is_retry:
            proposed, length = length, np.maximum(np.minimum(length, p.longest_step(t)), p.shortest_step(t))
            last_length = last_length if length == proposed else np.float64(0.0)
        if not length >= p.shortest_step(t):
            break
        later = p.after(t, length)
        h, is_retry = later - t, True
        if wants_jacobian:
            jacobian, wants_jacobian, wants_factors, is_current = system.jacobian(t, y), False, True, True
        if wants_factors:
            real, paired = system.factored(jacobian, h / _REAL), system.factored(jacobian, h / np.complex128(_COMPLEX))
            factored_for, wants_factors = h, False
        for k in range(3):
            increments[k] = value_of((origin, width, coefficients), t + h * nodes[k]) - y
        solvers = (
            _solver(system, real, factored_for / _REAL),
            _solver(system, paired, factored_for / np.complex128(_COMPLEX)),
        )
        has_converged, count, rate = _collocate(p, solvers, t, h, y, increments, rates, tolerance)
        if not has_converged:
            length, wants_jacobian, wants_factors = abs(h) * (0.5 if is_current else 1.0), not is_current, True
            continue
        new = y + increments[2]
        error = p.judged(_error(p, solvers[0], t, h, y, new, increments, was_rejected), t, h)
        trend = abs(h) / last_length * (last_error / error) ** 0.25 if last_length and error else np.float64(1.0)
        safety = 0.9 * (2 * _MOST_CORRECTIONS + 1) / (2 * _MOST_CORRECTIONS + count)
        factor = safety * np.minimum(1.0, trend) * error**-0.25
        is_retry = was_rejected = not error <= 1
        if is_retry:
            length, wants_factors = abs(h) * control.bounded(factor, 0.2, 10.0), True
            continue
        wants_jacobian, is_current = bool(count > 2 and rate > 1e-3), False
        wants_factors = bool(wants_jacobian or factor >= 1.2)
        length, last_length, last_error = abs(h) * (np.minimum(factor, 10.0) if wants_factors else 1.0), proposed, error
        origin, width, coefficients[0] = t, h, y
        for k in (0, 1, 2):
            coefficients[k + 1] = _mixed(_DENSE[k], increments)
        goes_on = observer.accept(t, later, new, copied, origin, width, coefficients) and bool(later != p.end)
        t, y[:] = later, new
    return not goes_on


def _solver(system: Any, factors: Any, c: Any) -> Function:
    """For the matrix `1 / c - J`."""
    return lambda b: c * system.solve(factors, b)


def _collocate(
    p: Problem, solvers: tuple[Function, Function], t: Any, h: Any, y: NDArray, increments: NDArray, rates: NDArray,
    tolerance: Any,
) -> tuple[bool, int, Any]:  # fmt: skip
    """Improve the increments of the three stages, by the simplified Newton iteration."""
    weights, nodes, change = p.weights(y, y), np.array(_NODES), np.empty_like(increments)

    def correct() -> tuple[Any, Any]:
        for k in range(3):
            rates[k] = p.rate(t + h * nodes[k], y + increments[k])
        drive, modes = ([_mixed(shares, rows) for shares in _TO_MODES] for rows in (rates, increments))
        change[0] = solvers[0](drive[0] - _REAL / h * modes[0])
        pair = solvers[1](drive[1] + 1j * drive[2] - np.complex128(_COMPLEX) / h * (modes[1] + 1j * modes[2]))
        change[1], change[2] = pair.real, pair.imag
        for k in (0, 1, 2):
            increments[k] += _mixed(_FROM_MODES[k], change)
        return control.sizes_of(change, weights)

    return control.iterate(correct, _MOST_CORRECTIONS, tolerance)


def _error(
    p: Problem, solve: Function, t: Any, h: Any, y: NDArray, new: NDArray, increments: NDArray, refines: bool
) -> Any:
    """The estimate is damped by the iteration's matrix, and after a rejection once more."""
    weights, defect, error, size = p.weights(y, new), _mixed(_ERROR, increments) / h, np.zeros_like(y), np.float64(0.0)
    for _ in range(1 + refines):
        error[:] = solve(p.rate(t, y + error) + defect)
        size = control.size_of(error, weights)
        if size <= 1:
            break
    return size
