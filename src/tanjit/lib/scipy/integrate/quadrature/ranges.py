"""The range of an integral, as pieces between its limits and its break points, which move with a derivative.

The nodes near a knot move with it. So a singularity or a jump that follows the knot keeps its place among the nodes,
and the integrand is never needed at a limit.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tanjit.lib.derivatives import held
from tanjit.lib.signatures import NDArray

COMPILED = True


class Range(NamedTuple):
    knots: NDArray
    """Held, and ascending. In an infinite range, `t` stands for `centre + t / (1 - abs(t))`."""
    shifts: NDArray
    """Zeros, with the derivatives of the knots."""
    centre: float
    kind: int
    """1 if it is infinite, and else 0."""
    nodes: int


def _ascending(low: float, high: float, points: NDArray) -> tuple[NDArray, int]:
    """The limits and the distinct points between them, and how many that makes."""
    places, count, last = np.empty(len(points) + 2), 1, low
    places[0] = low
    while count == 1 or last < high:
        following = high
        for point in points:
            following = float(point) if last < point < following else following
        places[count], count, last = following, count + 1, following
    return places, count


def between(low: float, high: float, points: Any) -> Range:
    is_infinite, is_both = bool(abs(low) == np.inf or abs(high) == np.inf), bool(low == -np.inf and high == np.inf)
    centre = held(0.0 if is_both or not is_infinite else high if low == -np.inf else low)
    places, count = np.array([low, 0.0 if is_both else high, high]), 2 + is_both
    if points is not None:
        places, count = _ascending(low, high, np.append(np.asarray(points, float), 0.0 if is_both else np.nan))
    knots, shifts = np.empty(count), np.empty(count)
    for k in range(count):
        x = held(places[k])
        shifts[k], distance = places[k] - x if abs(x) < np.inf else np.float64(0), x - centre
        knots[k] = x if not is_infinite else distance / (1 + abs(distance)) if abs(x) < np.inf else np.sign(x)
    return Range(knots, shifts, centre, int(is_infinite), 15 if is_infinite else 21)


def place(span: Range, piece: int, u: float, middle: float, reach: float) -> tuple[Any, Any]:
    """The point at the fraction `u` of a piece, and its derivative by `u`, in the panel that has this `middle`.

    A knot draws the nodes along up to the fraction `reach`. Those beyond stay put, as a jump among them does.
    """
    length = span.knots[piece + 1] - span.knots[piece]
    t = span.knots[piece] + length * u
    rest = 1 - abs(t) * span.kind
    left, right = span.shifts[piece] * (middle < reach), span.shifts[piece + 1] * (middle > 1 - reach)
    shift = left * (1 - u / np.float64(reach)) + right * (1 - (1 - u) / np.float64(reach))
    return span.centre + t / rest + shift, length / (rest * rest) + (right - left) / np.float64(reach)
