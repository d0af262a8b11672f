"""Piecewise polynomials. `c[k, i]` multiplies the power `len(c) - 1 - k` of the distance from knot `i`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tanjit.lib.internals import replaces
from tanjit.lib.signatures import NDArray
from tanjit.lib.staging import known, refuse

COMPILED = True


def _pieces(knots: NDArray, x: NDArray) -> Any:
    if knots[0] > knots[-1]:
        refuse("its knots are in descending order", "Reverse them.")
    return np.clip(np.searchsorted(knots, x, "right") - 1, 0, len(knots) - 2)


def _derivative(c: NDArray, pieces: Any, gaps: NDArray, nu: int, lowest: int) -> Any:
    """Of the powers from `lowest` up, with a row for each gap. A `nu` of -1 gives the integral from the knot."""
    terms, gap = known(len(c), "the degree of a piecewise polynomial"), gaps[:, None]
    total, power = np.zeros((len(gaps), c.shape[2]), c.dtype), gap if lowest > nu else 1.0
    for k in tuple(range(lowest, terms)):
        factor = 1 / (k + 1) if nu < 0 else math.perm(k, nu)
        total, power = total + c[terms - 1 - k, pieces] * power * factor, power * gap
    return total


def _is_undefined(knots: NDArray, x: NDArray, extrapolate: Any) -> Any:
    return np.isnan(x) | (((x < knots[0]) | (x > knots[-1])) & (not extrapolate))


@replaces("scipy", "_ppoly.evaluate")
def _evaluate(c: NDArray, knots: NDArray, x: NDArray, nu: int, extrapolate: Any, out: NDArray) -> None:
    nu = known(nu, "`nu`")
    if nu < 0:
        raise ValueError("a derivative can't have a negative order")
    i = _pieces(knots, x)
    out[...] = np.where(_is_undefined(knots, x, extrapolate)[:, None], np.nan, _derivative(c, i, x - knots[i], nu, nu))


@replaces("scipy", "_ppoly.integrate")
def _integrate(c: NDArray, knots: NDArray, a: float, b: float, extrapolate: Any, out: NDArray) -> None:
    if not b >= a:
        raise ValueError("the integral's upper limit is below its lower limit")
    ends = np.array([a, b], np.float64)
    first, last = _pieces(knots, ends)
    # Each piece is taken up to its end or to `b`. Then the first comes again, up to `a`.
    pieces = np.append(np.arange(first, last + 1), first)
    parts = _derivative(c, pieces, np.concatenate((knots[first + 1 : last + 1], ends[::-1])) - knots[pieces], -1, 0)
    out[...] = np.where(_is_undefined(knots, ends, extrapolate).any(), np.nan, parts[:-1].sum(0) - parts[-1])


@replaces("scipy", "_ppoly.fix_continuity")
def _join(c: NDArray, knots: NDArray, order: int) -> None:
    """Make the derivatives up to `order` continuous, by changing the lowest powers of all pieces but the first."""
    gaps = np.diff(knots[:-1])
    for nu in tuple(range(known(order, "`nu`"), -1, -1)):
        rises = _derivative(c, slice(0, -1), gaps, nu, nu + 1) / math.factorial(nu)
        c[-1 - nu, 1:] = c[-1 - nu, 0] + np.cumsum(rises, axis=0)
