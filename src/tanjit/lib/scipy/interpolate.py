"""What `scipy.interpolate` has in Cython for piecewise polynomials, such as `CubicSpline`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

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
