"""What is kept of a solve: its steps, its events, and a polynomial for each step that has a time of interest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tanjit.lib.signatures import Function, NDArray
from tanjit.lib.staging import run_time_list

COMPILED = True
Piece = tuple[Any, Any, NDArray]
"""`(origin, width, coefficients)`: the state is a polynomial in `(t - origin) / width`, with a row for each power."""


def value_of(piece: Piece, t: Any) -> NDArray:
    origin, width, coefficients = piece
    x = (t - origin) / width
    y: NDArray = coefficients[-1].copy()
    for k in range(len(coefficients) - 2, -1, -1):
        y[:] = y * x + coefficients[k]
    return y


def copied(origin: Any, width: Any, coefficients: NDArray) -> Piece:
    return origin, width, coefficients.copy()


class Tangents(NamedTuple):
    """Straight lines that stand for a path at some times, where its polynomials may have the rates of either side."""

    times: NDArray
    """Times the direction, ascending, and then infinity."""
    origins: NDArray
    rates: NDArray
    nearness: Any


class Path:
    """The pieces by the times at which they end. The first is the tangent at the start, for a solve of no length."""

    def __init__(self, observer: Observer, tangents: Tangents | None = None) -> None:
        self.direction, kept, self.tangents = observer.direction, observer.kept, tangents
        self.ends, self.origins, self.widths = (np.empty(len(kept)) for _ in (0, 1, 2))
        self.coefficients = np.empty((len(kept), *observer.tangent.shape), observer.tangent.dtype)
        for k, (end, origin, width, coefficients) in enumerate(kept):
            self.ends[k], self.origins[k], self.widths[k] = self.direction * end, origin, width
            self.coefficients[k] = coefficients

    def at(self, t: Any) -> NDArray:
        if self.tangents is None:
            return self._on_piece(t)
        times, origins, rates, nearness = self.tangents
        k = np.minimum(np.searchsorted(times, self.direction * t - nearness), len(times) - 1)
        origin = origins[k] if times[k] <= self.direction * t + nearness else t
        return self._on_piece(origin) + rates[k] * (t - origin)  # type: ignore[no-any-return]

    def _on_piece(self, t: Any) -> NDArray:
        k = np.minimum(np.searchsorted(self.ends[1:], self.direction * t) + 1, len(self.ends) - 1)
        return value_of((self.origins[k], self.widths[k], self.coefficients[k]), t)

    def rows(self, times: NDArray) -> NDArray:
        states = np.empty((len(times), self.coefficients.shape[2]), self.coefficients.dtype)
        for k in range(len(times)):
            states[k] = self.at(times[k])
        return states


class Events:
    def __init__(self, functions: Sequence[Function], directions: NDArray, limits: NDArray, t: Any, y: NDArray) -> None:
        self.functions, self.directions, self.remaining = functions, directions, limits.copy()
        self.values = np.array([f(t, y.copy()) for f in functions])
        self.found = run_time_list((-1, t))
        """Each event's number and time, after the start."""

    def crossed(self, t: Any, y: NDArray) -> NDArray:
        old, new = self.values.copy(), np.array([f(t, y.copy()) for f in self.functions])
        self.values[:] = new
        return ((old <= 0) & (new >= 0) & (self.directions >= 0)) | ((old >= 0) & (new <= 0) & (self.directions <= 0))

    def locate(self, crossed: NDArray, piece: Piece, before: Any, after: Any) -> tuple[bool, Any]:
        """Whether one of them ends the solve, and where the step then ends."""
        roots, is_terminal, end = np.zeros(len(crossed)), False, after
        for k, f in enumerate(self.functions):
            if crossed[k]:
                roots[k] = _root(f, piece, before, after)
        last = len(crossed)
        for k in range(len(crossed) - 1, -1, -1):
            if crossed[k] and self.remaining[k] <= 1 and abs(roots[k] - before) <= abs(end - before):
                is_terminal, end, last = True, roots[k], k
        for k in range(len(crossed)):
            if crossed[k] and (abs(roots[k] - before) < abs(end - before) or (roots[k] == end and k <= last)):
                self.found.append((k, roots[k]))
                self.remaining[k] -= 1
        return is_terminal, end

    def times_of(self, event: int) -> NDArray:
        return np.array([t for k, t in self.found if k == event], np.float64)


def _root(event: Function, piece: Piece, a: Any, b: Any) -> Any:
    """By false position, with the value at an end that stays put halved, and a bisection at every third trial."""
    at_a, at_b, t = np.float64(0.0), np.float64(0.0), a
    for trial in range(400):
        value = event(t, value_of(piece, t))
        if value == 0:
            break
        if trial == 0:
            at_a, t = value, b
            continue
        if trial > 1 and (value > 0) != (at_b > 0):
            a, at_a = b, at_b
        elif trial > 1:
            at_a /= 2
        elif (value > 0) == (at_a > 0):  # rounding has put the root just outside the step
            return a if abs(at_a) < abs(value) else b
        b, at_b = t, value
        if abs(b - a) <= 4 * np.spacing(np.maximum(abs(b), 1e-3)):
            break
        t = b - at_b * (b - a) / (at_b - at_a)
        if trial % 3 == 0 or not np.minimum(a, b) < t < np.maximum(a, b):
            t = (a + b) / 2
    return t


class Observer:
    """It is shown each step. It keeps the piece of those that have one of `wanted`, or of all.

    It writes each state into `latest`.
    """

    def __init__(
        self, direction: Any, t: Any, y: NDArray, dydt: NDArray, degree: int, wanted: NDArray, keeps_all: bool,
        events: Any, latest: NDArray | None = None,
    ) -> None:  # fmt: skip
        self.direction, self.wanted, self.events, self.latest = direction, wanted, events, latest
        self.keeps_all = keeps_all
        self.cursor, self.has_stopped = np.zeros(1, np.int64), np.zeros(1, np.bool_)
        self.tangent = tangent = np.zeros((degree + 1, len(y)), y.dtype)
        tangent[0], tangent[1] = y, dydt
        self.kept = run_time_list((t, t, np.float64(1.0), tangent))
        self.times = run_time_list(t)
        self.states: list[NDArray] | None = None
        self.budget: int | None = None
        self.since_kept = np.zeros(1, np.int64)

    def wants(self, t: Any) -> bool:
        wanted, k = self.wanted, self.cursor[0]
        return bool(k < len(wanted) and self.direction * (wanted[k] - t) <= 0)

    def may_keep(self, t: Any) -> bool:
        return self.keeps_all or self.events is not None or self.wants(t)

    def accept(self, before: Any, t: Any, y: NDArray, piece: Function, *parts: Any) -> bool:
        """Whether to go on. `piece(*parts)` makes the step's piece."""
        crossed = np.zeros(0, np.bool_) if self.events is None else self.events.crossed(t, y)
        state = y.copy()
        if self.keeps_all or self.wants(t) or (self.events is not None and crossed.any()):
            origin, width, coefficients = piece(*parts)
            if self.events is not None and crossed.any():
                self.has_stopped[0], t = self.events.locate(crossed, (origin, width, coefficients), before, t)
                if self.has_stopped[0]:
                    state[:] = value_of((origin, width, coefficients), t)
            self.kept.append((t, origin, width, coefficients))
            while self.wants(t):
                self.cursor[0], self.since_kept[0] = self.cursor[0] + 1, 0
        self.since_kept[0] += 1
        self.times.append(t)
        if self.latest is not None:
            self.latest[:] = state
        if self.states is not None:
            self.states.append(state)
        return not (self.has_stopped[0] or self.is_spent())

    def is_spent(self) -> bool:
        return self.budget is not None and bool(self.since_kept[0] > self.budget)
