"""What `scipy.interpolate` has in native code, for piecewise polynomials and for B-splines."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.linalg

from tanjit.lib.internals import replaces
from tanjit.lib.signatures import NDArray
from tanjit.lib.staging import known, refuse

COMPILED = True


@replaces("scipy", "_ppoly.evaluate")
def _evaluate(c: NDArray, knots: NDArray, x: NDArray, nu: int, extrapolate: Any, out: NDArray) -> None:
    """`c[k, i]` multiplies the power `len(c) - 1 - k` of the distance from knot `i`."""
    nu, terms = known(nu, "`nu`"), known(len(c), "the degree of a piecewise polynomial")
    if nu < 0:
        raise ValueError("Order of derivative cannot be negative")
    if knots[0] > knots[-1]:
        refuse("its knots are in descending order", "Reverse them.")
    i = np.clip(np.searchsorted(knots, x, "right") - 1, 0, len(knots) - 2)
    gap, total, power = (x - knots[i])[:, None], np.zeros(out.shape, out.dtype), 1.0
    for k in tuple(range(nu, terms)):
        total, power = total + c[terms - 1 - k, i] * power * math.perm(k, nu), power * gap
    undefined = np.isnan(x) | (((x < knots[0]) | (x > knots[-1])) & (not extrapolate))
    out[...] = np.where(undefined[:, None], np.nan, total)


def _basis(t: NDArray, k: int, x: NDArray, nu: int) -> tuple[Any, list[Any]]:
    """For each point, its interval, and derivative `nu` of the `k + 1` B-splines that are not zero there."""
    i = np.clip(np.searchsorted(t, x, "right") - 1, k, len(t) - k - 2)
    values = [np.ones(len(x))]
    for degree in tuple(range(1, k + 1)):
        raised = [np.zeros(len(x))]
        for j, value in enumerate(values):
            left, right = t[i + j + 1 - degree], t[i + j + 1]
            share = np.where(left == right, 0.0, value / (right - left))
            falls, rises = (right - x, x - left) if degree <= k - nu else (-degree, degree)
            raised = [*raised[:-1], raised[-1] + share * falls, share * rises]
        values = raised
    return i, values


@replaces("scipy", "_dierckx.evaluate_spline")
def _evaluate_spline(t: NDArray, c: NDArray, k: int, x: NDArray, nu: int, extrapolate: Any) -> Any:
    k, nu = known(int(k), "the degree of a spline"), known(nu, "`nu`")
    if not 0 <= nu <= k:
        refuse("the order of its derivative is not between 0 and the degree", "Use zeros.")
    (i, values), total = _basis(t, k, x, nu), np.zeros((len(x), c.shape[1]))
    for j, value in enumerate(values):
        total += c[i - k + j] * value[:, None]
    undefined = np.isnan(x) | (((x < t[k]) | (x > t[len(t) - k - 1])) & (not extrapolate))
    return np.where(undefined[:, None], np.nan, total)


@replaces("scipy", "_dierckx._coloc")
def _collocate(x: NDArray, t: NDArray, k: int, columns: NDArray, offset: int) -> None:
    """Fill the columns of the banded matrix of each B-spline at each point."""
    k = known(int(k), "the degree of a spline")
    i, values = _basis(t, k, x, 0)
    for j, value in enumerate(values):
        columns[i - k + j, 2 * k + np.arange(len(x)) + offset - (i - k + j)] = value


@replaces("scipy", "function dgbsv")
def _solve_banded(lower: int, upper: int, ab: NDArray, b: NDArray, **_: Any) -> tuple[Any, ...]:
    """LAPACK's, but for the factors, which no caller reads."""
    return None, None, scipy.linalg.solve_banded((lower, upper), ab[lower:], b, check_finite=False), 0
