"""The value of an integral in native code. Where SciPy would warn or raise, it is NaN, and is left to SciPy.

One Gauss-Kronrod rule settles many an integral. For the others, `quadpack.py` says which interval to halve.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tanjit.lib.apart import advanced, first_state
from tanjit.lib.scipy.integrate.quadrature import quadpack as q
from tanjit.lib.scipy.integrate.quadrature.quadpack import EPS, TINY
from tanjit.lib.scipy.integrate.quadrature.rules import GAUSS, NODES, RULES, WEIGHTS
from tanjit.lib.signatures import Function, NDArray
from tanjit.lib.solvers import in_scalars

COMPILED = True
FAILED = math.nan, math.nan


def _sampled(f: Function, a: float, b: float, middle: float, half: float, kind: int) -> NDArray:
    """In an infinite range, which is `kind` 1, the interval is part of (0, 1], and 0 stands for infinity."""
    is_both, count = a == -math.inf and b == math.inf, 21 - 6 * kind
    bound, way = (0.0 if is_both else a, 1.0) if b == math.inf else (b, -1.0)
    y = np.zeros(count)
    for side in range(1 + is_both):
        for k in range(count):
            t = middle + half * RULES[kind, NODES, k]
            x, scale = (bound + (1 - 2 * side) * way * (1 - t) / t, t * t) if kind else (t, np.float64(1))
            y[k] += f(float(x)) / scale
    return y


def _estimate(f: Function, a: float, b: float, edges: NDArray, found: NDArray) -> None:
    """The integral, its error, the integral of the magnitude, and whether the error is more than a crude bound."""
    half, kind = (edges[1] - edges[0]) / 2, int(b - a == math.inf)
    y = _sampled(f, a, b, (edges[0] + edges[1]) / 2, half, kind)
    fine = coarse = size = spread = np.float64(0)
    for k in range(len(y)):
        fine, coarse = fine + RULES[kind, WEIGHTS, k] * y[k], coarse + RULES[kind, GAUSS, k] * y[k]
        size += RULES[kind, WEIGHTS, k] * abs(y[k]) * half
    for k in range(len(y)):
        spread += RULES[kind, WEIGHTS, k] * abs(y[k] - fine / 2) * half
    error = abs((fine - coarse) * half)
    if spread and error:
        share = np.minimum(1.0, 200 * error / spread)
        error = spread * share * np.sqrt(share)
    if size > TINY / (50 * EPS):
        error = np.maximum(error, 50 * EPS * size)
    found[0], found[1], found[2], found[3] = fine * half, error, size, error != spread


def _integral(f: Function, a: float, b: float, epsabs: float, epsrel: float, limit: int) -> tuple[float, float]:
    states = first_state(q.HEADER)
    s = states[0]
    s[q.EDGES], s[q.EDGES + 1] = (0.0, 1.0) if b - a == math.inf else (a, b)
    s[q.EPSABS], s[q.EPSREL], s[q.LIMIT], s[q.VALUE] = epsabs, epsrel, limit, math.nan
    s[q.IS_OVER] = limit < 2 or (epsabs <= 0 and epsrel < 50 * EPS)
    while not states[0][q.IS_OVER]:
        state = states[0]
        is_first = len(state) == q.HEADER
        for side in range(2 - is_first):
            _estimate(f, a, b, state[q.EDGES + side :], state[q.ESTIMATES + 4 * side :])
        area, error, is_sharp = state[q.ESTIMATES], state[q.ESTIMATES + 1], state[q.ESTIMATES + 3]
        if is_first and error <= np.maximum(epsabs, epsrel * abs(area)) < math.inf and (is_sharp or not error):
            state[q.IS_OVER], state[q.VALUE], state[q.ABSERR] = 1, area, error
        else:
            states[0] = advanced(q.advance, state)
    return float(states[0][q.VALUE]), float(states[0][q.ABSERR])


def integral(f: Function, a: float, b: float, epsabs: float, epsrel: float, limit: int, points: Any) -> Any:
    """With its error. Each piece between the `points` is integrated by itself."""
    low, high, inner = min(a, b), max(a, b), np.empty(0) if points is None else np.asarray(points, float).ravel()
    if math.isnan(a - b) or (points is not None and (high - low == math.inf or len(inner) >= limit)):
        return FAILED
    value, error, start = 0.0, 0.0, low
    while start < high:
        end = high
        for point in () if points is None else inner:
            end = float(point) if start < point < end else end
        area, abserr = in_scalars(_integral, f, start, end, epsabs / (len(inner) + 1), epsrel, limit)
        value, error, start = value + area, error + abserr, end
    return value if a <= b else -value, error
