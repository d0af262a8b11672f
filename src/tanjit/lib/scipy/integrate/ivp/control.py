"""What the methods share: the problem, the size of an error, the first step, and the end of Newton's iteration."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tanjit.lib.derivatives import held_call, order, probe
from tanjit.lib.signatures import Function, NDArray

COMPILED = True
EPS = float(np.finfo(float).eps)
RATES, JACOBIANS, FACTORISATIONS, _FORCED = range(4)
_MOST_FORCED = 1000
_NOISE = 1000 * EPS
"""Of a derivative, as a share of its largest element."""
_DERIVATIVE_TOLERANCE = 0.03
"""Of Newton's iteration, as a share of that of the step."""


@dataclass
class Problem:
    function: Function
    """From a time and a state to a new vector of rates."""
    start: Any
    end: Any
    state: NDArray
    rtol: Any
    atol: Any
    first_step: Any
    max_step: Any
    counts: NDArray
    """Of `RATES`, `JACOBIANS`, `FACTORISATIONS`, and steps that were forced."""
    forces: bool = False
    """A step that can't be shorter is taken whatever its error, as it must be at a jump under a tight tolerance."""
    budget: int | None = None
    """The most steps between two times of interest."""
    mesh: NDArray | None = None
    """The times of an earlier solve, times the direction. A step passes few, so it misses nothing that they found."""

    @property
    def direction(self) -> Any:
        return np.float64(-1.0 if self.end < self.start else 1.0)

    def rate(self, t: Any, y: NDArray) -> Any:
        self.counts[RATES] += 1
        return self.function(t, y)

    def shortest_step(self, t: Any) -> Any:
        """Ten gaps between floats, on the side of `t` that the solve is heading for."""
        neighbour = np.nextafter(t, np.inf * self.direction)
        return abs(t - neighbour) * 10

    def longest_step(self, t: Any) -> Any:
        if self.mesh is None:
            return self.max_step
        ahead = np.searchsorted(self.mesh, self.direction * t) + 4
        room = self.mesh[ahead] - self.direction * t if ahead < len(self.mesh) else self.max_step
        return np.minimum(self.max_step, room)

    def judged(self, error: Any, t: Any, h: Any) -> Any:
        if self.forces and 1 <= error < np.inf and abs(h) < 10 * self.shortest_step(t):
            self.counts[_FORCED] += 1
            return np.float64(1e-3) if self.counts[_FORCED] <= _MOST_FORCED else error
        return error

    def after(self, t: Any, length: Any) -> Any:
        later = t + self.direction * length
        return self.end if self.direction * (later - self.end) > 0 else later

    def weights(self, y: NDArray, other: NDArray) -> tuple[NDArray, ...]:
        """The error that is allowed between two states, and then that of each derivative."""
        return held_call(self._weights, _with_derivatives(y), _with_derivatives(other))

    def _weights(self, ones: list[NDArray], others: list[NDArray]) -> tuple[NDArray, ...]:
        sizes = [np.maximum(abs(a), abs(b)) for a, b in zip(ones, others)]
        floors = [self.atol, *[self.atol + _NOISE * np.max(_finite(size), initial=0.0) for size in sizes[1:]]]
        return tuple([floor + self.rtol * size for floor, size in zip(floors, sizes)])


def _with_derivatives(x: NDArray) -> list[NDArray]:
    """And one of each order and each mix of those that are being taken."""
    found = [x]
    for level in tuple(range(order())):
        found += [probe(y, level) for y in found]
    return found


def _finite(x: NDArray) -> NDArray:
    return np.where(x < np.inf, x, 0.0)


def rms(x: NDArray) -> Any:
    return np.sqrt(np.sum(x * x) / x.size)


def sizes_of(error: NDArray, weights: tuple[NDArray, ...]) -> tuple[Any, Any]:
    """As a share of what is allowed: an error, and the worst error of those of its derivatives that are finite."""
    return held_call(_sizes_of, _with_derivatives(error), weights)


def _sizes_of(errors: list[NDArray], weights: tuple[NDArray, ...]) -> tuple[Any, Any]:
    value, *derivatives = [abs(x) / allowed for x, allowed in zip(errors, weights)]
    worst = np.float64(0.0)
    for x in derivatives:
        worst = np.maximum(worst, rms(_finite(x)))
    return rms(value), worst


def size_of(error: NDArray, weights: tuple[NDArray, ...]) -> Any:
    value, derivatives = sizes_of(error, weights)
    return np.maximum(value, derivatives) if order() else value


def bounded(x: Any, low: float, high: float) -> Any:
    """NaN counts as low."""
    return np.minimum(x, high) if x > low else np.float64(low)


def first_step(p: Problem, dydt: NDArray, power: float) -> Any:
    """From the curvature over one small Euler step: Hairer, Norsett and Wanner, section II.4."""
    if p.first_step is not None:
        return np.float64(p.first_step)
    span, scale = abs(p.end - p.start), p.atol + abs(p.state) * p.rtol
    size, speed = rms(abs(p.state) / scale), rms(abs(dydt) / scale)
    trial = np.minimum(np.float64(1e-6) if size < 1e-5 or speed < 1e-5 else 0.01 * size / speed, span)
    h = trial * p.direction
    change = np.fmax(speed, rms(abs(p.rate(p.start + h, p.state + h * dydt) - dydt) / scale) / trial)
    length = np.maximum(1e-6, trial * 1e-3) if change <= 1e-15 else (0.01 / change) ** power
    return np.minimum(np.minimum(100 * trial, length), np.minimum(span, p.max_step))


def newton_tolerance(p: Problem) -> Any:
    rtol = np.min(p.rtol)
    return np.maximum(10 * EPS / rtol, np.minimum(0.03, np.sqrt(rtol)))


def iterate(correct: Function, most: int, tolerance: Any) -> tuple[bool, int, Any]:
    """Whether the corrections converge, how many are made, and by what factor they shrink.

    `correct()` makes one and gives its `sizes_of`. Each order of derivative may lag by one behind the last.
    """
    last, last_derivative, rate, is_settled = np.float64(0.0), np.float64(0.0), np.float64(0.0), False
    has_converged, is_hopeless, count = False, False, 0
    while not (has_converged or is_hopeless):
        size, derivative = correct()
        if not is_settled:
            rate = size / last if count else rate
            remainder = _remainder(size, rate, tolerance)
            is_settled = bool(size == 0 or (count > 0 and remainder < tolerance))
            is_slow = count > 0 and not remainder * rate ** (most - count - 1) <= tolerance
            is_hopeless = bool(not size < np.inf or is_slow)
        has_converged = is_settled
        if order() and derivative != 0:
            remainder = _remainder(derivative, derivative / last_derivative, _DERIVATIVE_TOLERANCE)
            has_converged = bool(is_settled and count > 0 and remainder < _DERIVATIVE_TOLERANCE)
        last, last_derivative, count = size, derivative, count + 1
        is_hopeless = is_hopeless or count >= most + 2 * order()
    return has_converged, count, rate


def _remainder(size: Any, rate: Any, tolerance: Any) -> Any:
    """What the corrections after this one add up to. Those that are only rounding need not shrink."""
    return size * rate / (1 - rate) if rate < 1 else np.float64(0.0 if size < 0.1 * tolerance else np.inf)
