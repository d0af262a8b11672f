"""The explicit pairs RK23, RK45 and DOP853, from SciPy's tables."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.integrate
from numpy.polynomial import polynomial

from tanjit.lib.scipy.integrate.ivp.control import Problem, bounded, first_step, size_of
from tanjit.lib.scipy.integrate.ivp.paths import Observer, Piece
from tanjit.lib.signatures import NDArray

COMPILED = True
Table = tuple[Any, ...]


class Pair(NamedTuple):
    """The end of the step counts as a stage, whose rate is the first of the next step. Any later one serves `dense`."""

    mixes: Table
    times: Table
    end: int
    errors: Table
    """One estimate, or two of different orders."""
    dense: Table
    """For each power of the fraction of the step, from the first, the share of each stage."""
    power: float


def table(x: Any) -> Table:
    """As constants of the program."""
    return tuple(map(table, x)) if np.ndim(x) > 1 else tuple(np.asarray(x).tolist())


def _pair(method: Any, errors: Any, dense: NDArray, later_mixes: Any = (), later_times: Any = ()) -> Pair:
    count = dense.shape[1]
    mixes = [np.pad(row, (0, count - len(row))) for row in (*method.A, method.B, *later_mixes)]
    times, power = [*method.C, 1.0, *later_times], 1 / (method.error_estimator_order + 1)
    return Pair(table(mixes), table(times), method.n_stages, table(errors), table(dense), power)


def _dop853(method: Any) -> Pair:
    """Its interpolant is a cubic through both ends, and terms in which x and 1 - x take turns as factors."""
    unit, chord = np.eye(method.D.shape[1]), np.pad(method.B, (0, method.D.shape[1] - len(method.B)))
    terms = [chord, unit[0] - chord, 2 * chord - unit[0] - unit[method.n_stages], *method.D]
    dense = np.zeros((len(terms) + 1, len(unit)))
    factor: NDArray = np.ones(1)
    for k, term in enumerate(terms):
        factor = polynomial.polymul(factor, [1, -1] if k % 2 else [0, 1])
        dense[: len(factor)] += np.outer(factor, term)
    return _pair(method, [method.E5, method.E3], dense[1:], method.A_EXTRA, method.C_EXTRA)


RK23, RK45 = (_pair(method, [method.E], method.P.T) for method in (scipy.integrate.RK23, scipy.integrate.RK45))
DOP853 = _dop853(scipy.integrate.DOP853)


def integrate(pair: Pair, p: Problem, dydt: NDArray, observer: Observer) -> bool:
    mixes, times, dense = np.array(pair.mixes), np.array(pair.times), np.array(pair.dense)
    rates = np.zeros((len(times), len(dydt)), dydt.dtype)
    rates[0] = dydt
    t, y, length, is_retry, goes_on = p.start, p.state.copy(), first_step(p, dydt, pair.power), False, True
    while goes_on:
        if not is_retry:
            length = np.maximum(np.minimum(length, p.longest_step(t)), p.shortest_step(t))
        if not length >= p.shortest_step(t):
            break
        later = p.after(t, length)
        h = later - t
        for k in range(1, len(times) if len(times) == pair.end + 1 or observer.may_keep(later) else pair.end + 1):
            rates[k] = p.rate(t + times[k] * h, y + h * (mixes[k, :k] @ rates[:k]))
        new = y + h * (mixes[pair.end, : pair.end] @ rates[: pair.end])
        error = p.judged(_error(pair, h, rates[: pair.end + 1], p.weights(y, new)), t, h)
        length = abs(h) * bounded(0.9 * error**-pair.power, 0.2, 1.0 if is_retry else 10.0)
        is_retry = not error < 1
        if not is_retry:
            goes_on = observer.accept(t, later, new, _piece, dense, t, h, y, rates) and bool(later != p.end)
            t, y[:], rates[0] = later, new, rates[pair.end]
    return not goes_on


def _piece(dense: NDArray, t: Any, h: Any, y: NDArray, rates: NDArray) -> Piece:
    coefficients = np.empty((len(dense) + 1, len(y)), y.dtype)
    coefficients[0] = y
    for k in range(len(dense)):
        coefficients[k + 1] = h * (dense[k] @ rates)
    return t, h, coefficients


def _error(pair: Pair, h: Any, rates: NDArray, weights: tuple[NDArray, ...]) -> Any:
    fine, *others = [size_of(h * (np.array(shares) @ rates), weights) for shares in pair.errors]
    return fine * fine / np.hypot(fine, 0.1 * others[0]) if others and fine != 0 else fine
