"""Which interval of an integral to halve next, and when to stop, with Wynn's extrapolation.

It takes the steps that SciPy would (Piessens and others, QUADPACK, section 3.3). Its state is one vector: the numbers
that are named here, and then a table with a row for each interval.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tanjit.lib.apart import blank, compiled_apart
from tanjit.lib.signatures import NDArray

COMPILED = True
EPS, TINY, _HUGE = float(np.finfo(float).eps), float(np.finfo(float).tiny), float(np.finfo(float).max)
EPSABS, EPSREL, LIMIT, IS_OVER, VALUE, ABSERR, EDGES, ESTIMATES, _WORST = *range(7), 9, 17
"""The caller gives an estimate of four numbers for the interval between the first two `EDGES`, and later for both."""
_NOTED, _TRIES, _LEVEL, _CATCHING_UP, _STALLS, _LATE_STALLS, _RISES, _FRUITLESS, _GOAL, _SIZE, HEADER = range(18, 29)
_LOW, _HIGH, _DEPTH, _AREA, _ERROR, _SUM, _LIMIT, _WIDTH = range(8)
"""The columns. `_SUM` and `_LIMIT` have the successive totals, and what they were extrapolated to."""


def _agree(x: float, y: float) -> bool:
    return bool(abs(x - y) <= EPS * max(abs(x), abs(y)))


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


def _give_up(s: NDArray) -> int:
    s[VALUE] = math.nan
    return -1


def _enter(s: NDArray, parts: NDArray) -> None:
    """Put the new estimates in the table."""
    worst, new = int(s[_WORST]), len(parts) - 1
    old_area, old_error, depth = parts[worst, _AREA], parts[worst, _ERROR], parts[worst, _DEPTH] + (new > 0)
    for side in range(2 if new else 1):
        part, at = parts[new if side else worst], ESTIMATES + 4 * side
        part[_LOW], part[_HIGH], part[_DEPTH] = s[EDGES + side], s[EDGES + side + 1], depth
        part[_AREA], part[_ERROR] = s[at], s[at + 1]
    if not new:
        s[_SIZE], s[_LEVEL], s[ABSERR] = s[ESTIMATES + 2], 1, math.inf
    elif s[ESTIMATES + 3] and s[ESTIMATES + 7]:  # rounding shows as halving that does not help
        area, both = parts[worst, _AREA] + parts[new, _AREA], parts[worst, _ERROR] + parts[new, _ERROR]
        stalled = abs(old_area - area) <= 1e-5 * abs(area) and both >= 0.99 * old_error
        s[_STALLS] += stalled
        s[_LATE_STALLS] += stalled * s[_CATCHING_UP]
        s[_RISES] += new >= 10 and both > old_error


def _extrapolate(s: NDArray, parts: NDArray, total: float, error: float) -> bool:
    """Note the total, and say whether that ends it."""
    sums, limits, noted, tries = parts[:, _SUM], parts[:, _LIMIT], int(s[_NOTED]), int(s[_TRIES])
    sums[noted] = total
    limits[tries], abserr, kept = _extrapolated(sums[: noted + 1])
    found, sums[:kept] = float(limits[tries]), sums[noted + 1 - kept : noted + 1]
    if abserr == math.inf and tries >= 3:
        abserr = float(abs(limits[tries - 3] - found) + abs(limits[tries - 2] - found) + abs(limits[tries - 1] - found))
    abserr = max(abserr, 5 * EPS * abs(found))
    s[_NOTED], s[_TRIES], s[_LEVEL], s[_FRUITLESS] = kept, tries + 1, s[_LEVEL] + 1, s[_FRUITLESS] + 1
    if s[_FRUITLESS] > 5 and s[ABSERR] < 1e-3 * error:
        return bool(_give_up(s))
    if not abserr < s[ABSERR]:
        return False
    s[VALUE], s[ABSERR], s[_GOAL], s[_FRUITLESS] = found, abserr, max(s[EPSABS], s[EPSREL] * abs(found)), 0
    if abserr > s[_GOAL]:
        return False
    cancels = max(abs(found), abs(total)) <= 0.01 * s[_SIZE]
    if not cancels and not (total and 0.01 <= found / total <= 100 and error <= abs(total)):
        _give_up(s)
    return True


def _choose(s: NDArray, parts: NDArray) -> int:
    """The row to halve, or -1. It is the worst, but once that is deeper than the level, the others catch up."""
    total, error, large_error, worst, worst_large, new = 0.0, 0.0, 0.0, 0, -1, len(parts) - 1
    for k, part in enumerate(parts):
        total, error = total + float(part[_AREA]), error + float(part[_ERROR])
        worst = k if part[_ERROR] > parts[worst, _ERROR] else worst
        if part[_DEPTH] <= s[_LEVEL]:
            large_error += float(part[_ERROR])
            worst_large = k if worst_large < 0 or part[_ERROR] > parts[worst_large, _ERROR] else worst_large
    tolerance = float(max(s[EPSABS], s[EPSREL] * abs(total)))
    has_stalled = s[_STALLS] >= 10 or s[_LATE_STALLS] >= 5 or s[_RISES] >= 20
    if has_stalled or not abs(total) + error < math.inf or (not new and tolerance < error <= 100 * EPS * s[_SIZE]):
        return _give_up(s)
    if new and error <= tolerance:
        s[VALUE], s[ABSERR] = total, error
        return -1
    if new < 2:
        parts[new, _SUM], s[_NOTED], s[_GOAL] = total, new + 1, tolerance
    elif s[_NOTED] != 1 and (worst != worst_large or s[_CATCHING_UP]):
        s[_CATCHING_UP] = large_error > s[_GOAL]
        if s[_CATCHING_UP]:
            return worst_large
        if _extrapolate(s, parts, total, error):
            return -1
    return worst


@compiled_apart
def advance(state: NDArray) -> Any:
    s = blank(len(state) + _WIDTH)
    for k in range(len(state)):
        s[k] = state[k]
    parts = s[HEADER:].reshape(-1, _WIDTH)
    _enter(s, parts)
    worst = _choose(s, parts)
    low, high = parts[worst, _LOW], parts[worst, _HIGH]
    is_tiny = max(abs(low), abs(high)) <= (1 + 100 * EPS) * (abs(low + high) / 2 + 1000 * TINY)
    if worst >= 0 and (is_tiny or len(parts) + 1 >= s[LIMIT]):
        worst = _give_up(s)
    s[_WORST], s[IS_OVER], s[EDGES], s[EDGES + 1], s[EDGES + 2] = worst, worst < 0, low, (low + high) / 2, high
    return (s,)
