"""What `scipy.integrate.quad` has in native code: Gauss-Kronrod rules on halved intervals, with Wynn's extrapolation.

It halves the intervals that SciPy would (Piessens and others, QUADPACK, section 3.3). Where SciPy would give up with a
warning, it is refused. It has no derivative: a jump in the integrand that moves would be missed at any tolerance.
"""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np
from numpy.polynomial import legendre

from tanjit.lib.internals import replaces
from tanjit.lib.signatures import Function, NDArray
from tanjit.lib.staging import refuse, refuse_derivative

COMPILED = True
_EPS, _TINY, _HUGE = float(np.finfo(float).eps), float(np.finfo(float).tiny), float(np.finfo(float).max)
_LOW, _HIGH, _DEPTH, _AREA, _ERROR = range(5)
"""The columns of the table of intervals."""


def _kronrod(n: int) -> tuple[tuple[float, ...], ...]:
    """The nodes, their weights, and those of the rule of `n` Gauss points among them.

    The new nodes are the roots of the polynomial whose product with Legendre's is orthogonal to all of lower degree.
    """
    x, w = legendre.leggauss(2 * n)
    basis = legendre.legvander(x, n + 1)
    moments = (basis[:, :-1].T * w * basis[:, n]) @ basis
    series = np.append(np.linalg.solve(moments[:, :-1], -moments[:, -1]), 1.0)
    roots = legendre.legroots(series).real
    nodes, gauss = np.zeros((2, 2 * n + 1))
    nodes[::2] = roots - legendre.legval(roots, series) / legendre.legval(roots, legendre.legder(series))
    nodes[1::2], gauss[1::2] = legendre.leggauss(n)
    nodes = (nodes - nodes[::-1]) / 2
    weights = np.linalg.solve(legendre.legvander(nodes, 2 * n).T, 2 * np.eye(2 * n + 1)[0])
    return tuple(tuple(row.tolist()) for row in (nodes, (weights + weights[::-1]) / 2, gauss))


_OF_15, _OF_21 = _kronrod(7), _kronrod(10)


def _give_up() -> NoReturn:
    refuse("it does not converge as it should for this integrand", "Split the interval, or ask for fewer digits.")


def _estimate(f: Function, rule: NDArray, low: float, high: float) -> tuple[float, float, float, bool]:
    """The integral, its error, the integral of the magnitude, and whether the error is more than a crude bound."""
    middle, half = (low + high) / 2, (high - low) / 2
    y = np.empty(rule.shape[1])
    for k in range(len(y)):
        y[k] = f(float(middle + half * rule[0, k]))
    fine, coarse = (rule[1] * y).sum(), (rule[2] * y).sum()
    size, spread = (rule[1] * abs(y)).sum() * abs(half), (rule[1] * abs(y - fine / 2)).sum() * abs(half)
    error = abs((fine - coarse) * half)
    if not np.isfinite(size):
        _give_up()
    if spread and error:
        error = spread * min(1.0, (200 * error / spread) ** 1.5)
    if size > _TINY / (50 * _EPS):
        error = max(error, 50 * _EPS * size)
    return float(fine * half), float(error), float(size), bool(error != spread)


def _agree(x: float, y: float) -> bool:
    return bool(abs(x - y) <= _EPS * max(abs(x), abs(y)))


def _extrapolated(sums: NDArray) -> tuple[float, float, int]:
    """The limit by Wynn's cross rule, its error if it is down to rounding, and how many of the sums to keep."""
    before, column = np.full(len(sums), _HUGE), sums.copy()
    best, least, n = float(sums[-1]), math.inf, len(sums)
    for depth in range((n - 1) // 2):
        last = n - 1 - 2 * depth
        older, centre, newer, left = column[last - 2], column[last - 1], column[last], before[last]
        steps = float(abs(newer - centre) + abs(centre - older))
        if _agree(newer, centre) and _agree(centre, older):
            return float(newer), steps, n
        if _agree(newer, centre) or _agree(centre, older) or _agree(centre, left):
            return best, math.inf, 2 * depth + 1
        inverse = 0.0
        for k in range(last - 1):
            north, middle, south = column[k], column[k + 1], column[k + 2]
            inverse = float(1 / (middle - before[k + 2]) + 1 / (south - middle) - 1 / (middle - north))
            before[k], column[k] = north, middle + 1 / np.float64(inverse)
        if abs(inverse * centre) <= 1e-4:
            return best, math.inf, 2 * depth + 1
        if (change := steps + float(abs(column[last - 2] - newer))) <= least:
            best, least = float(column[last - 2]), change
    return best, math.inf, min(n, 49)


def _integral(f: Function, pair: Any, low: float, high: float, epsabs: float, epsrel: float, limit: int) -> Any:
    """The worst interval is halved. Once it is deeper than `level`, the others catch up, and the sum is noted."""
    refuse_derivative(
        "its intervals are chosen for the value alone, so it has no derivative", "Use `scipy.integrate.fixed_quad`."
    )
    if limit < 2 or (epsabs <= 0 and epsrel < 50 * _EPS):
        _give_up()
    rule, parts, sums, limits = np.array(pair), np.zeros((limit, 5)), np.zeros(limit + 1), np.zeros(limit + 1)
    parts[0, _LOW], parts[0, _HIGH] = low, high
    worst, noted, tries, level, catching_up, stalls, late_stalls, rises, fruitless = 0, 0, 0, 1, False, 0, 0, 0, 0
    best, best_error, goal, magnitude = 0.0, math.inf, 0.0, 0.0
    for new in range(limit - 1):
        old_area, old_error, informative = parts[worst, _AREA], parts[worst, _ERROR], True
        if new:
            start, end = parts[worst, _LOW], parts[worst, _HIGH]
            parts[worst, _DEPTH] += 1
            parts[new] = parts[worst]
            parts[worst, _HIGH] = parts[new, _LOW] = (start + end) / 2
            if max(abs(start), abs(end)) <= (1 + 100 * _EPS) * (abs(start + end) / 2 + 1000 * _TINY):
                _give_up()
        for side in range(2 if new else 1):
            k = new if side else worst
            parts[k, _AREA], parts[k, _ERROR], size, is_sharp = _estimate(f, rule, parts[k, _LOW], parts[k, _HIGH])
            informative, magnitude = informative and is_sharp, magnitude if new else size
        total, error = float(parts[: new + 1, _AREA].sum()), float(parts[: new + 1, _ERROR].sum())
        tolerance = float(max(epsabs, epsrel * abs(total)))
        if new and informative:  # rounding shows as halving that does not help
            area, both = parts[worst, _AREA] + parts[new, _AREA], parts[worst, _ERROR] + parts[new, _ERROR]
            stalled = int(abs(old_area - area) <= 1e-5 * abs(area) and both >= 0.99 * old_error)
            stalls, late_stalls = stalls + stalled, late_stalls + stalled * catching_up
            rises += int(new >= 10 and both > old_error)
        if stalls >= 10 or late_stalls >= 5 or rises >= 20 or (not new and tolerance < error <= 100 * _EPS * magnitude):
            _give_up()
        if error <= tolerance and (new or informative or not error):
            return total, error, 0
        errors, is_large = parts[: new + 1, _ERROR], parts[: new + 1, _DEPTH] <= level
        worst = int(errors.argmax())
        if new < 2:
            sums[new], noted, goal = total, new + 1, tolerance
            continue
        if noted == 1 or (is_large[worst] and not catching_up):
            continue
        catching_up = bool((errors * is_large).sum() > goal)
        if catching_up:
            worst = int((errors * is_large).argmax())
            continue
        sums[noted] = total
        limits[tries], doubt, kept = _extrapolated(sums[: noted + 1])
        found, sums[:kept] = float(limits[tries]), sums[noted + 1 - kept : noted + 1]
        if doubt == math.inf and tries >= 3:
            doubt = float(abs(limits[tries - 3 : tries] - found).sum())
        doubt = max(doubt, 5 * _EPS * abs(found))
        noted, tries, level, fruitless = kept, tries + 1, level + 1, fruitless + 1
        if fruitless > 5 and best_error < 1e-3 * error:
            _give_up()
        if doubt < best_error:
            best, best_error, goal, fruitless = found, doubt, float(max(epsabs, epsrel * abs(found))), 0
            if doubt <= goal:
                cancels = max(abs(best), abs(total)) <= 0.01 * magnitude
                if not cancels and not (total and 0.01 <= best / total <= 100 and error <= abs(total)):
                    _give_up()
                return best, best_error, 0
    _give_up()


def _require_plain(full_output: Any) -> None:
    if full_output:
        refuse("`full_output` can't be compiled", "Leave it out.")


@replaces("scipy", "_quadpack._qagse")
def _over_interval(
    func: Function, a: float, b: float, args: Any, full_output: Any, epsabs: float, epsrel: float, limit: int
) -> Any:
    _require_plain(full_output)
    return _integral(lambda x: float(func(x, *args)), _OF_21, float(a), float(b), epsabs, epsrel, limit)


@replaces("scipy", "_quadpack._qagie")
def _to_infinity(
    func: Function, bound: float, way: int, args: Any, full_output: Any, epsabs: float, epsrel: float, limit: int
) -> Any:
    """From `bound` upwards if `way` is 1 and downwards if it is -1, or from 0 both ways if it is 2."""
    _require_plain(full_output)

    def mapped(t: float) -> float:
        x, y = (0.0 if way == 2 else float(bound)) + min(way, 1) * (1 - t) / t, 0.0
        for side in range(max(way, 1)):
            y += float(func(-x if side else x, *args))
        return y / t / t

    return _integral(mapped, _OF_15, 0.0, 1.0, epsabs, epsrel, limit)
