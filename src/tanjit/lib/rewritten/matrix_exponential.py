"""`scipy.linalg.expm`, by scaling and squaring. Its derivative is that of these same steps."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.linalg

from tanjit.lib.registry import rewrites
from tanjit.lib.staging import refuse

_DEGREE = 13
_PADE = tuple(math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1))
"""The coefficients of the numerator of the diagonal Padé approximant of exp."""
_REACH = 4.0
"""Up to this 1-norm the approximant is exact to rounding."""
_MOST_HALVINGS = 1024
"""Of a finite number. With a bound on their trips, the loops need no code for checkpoints."""


@rewrites(scipy.linalg.expm)
def _expm(A: Any) -> Any:
    given = np.asarray(A)
    if given.ndim != 2:
        refuse("`expm` can be compiled only for one matrix", "Pass a two-dimensional array, in a loop if need be.")
    if given.shape[0] != given.shape[1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    a = given.astype(np.complex128 if given.dtype.kind == "c" else np.float64)
    size, halvings = np.linalg.norm(a, 1), 0
    for _ in range(_MOST_HALVINGS):
        if not _REACH < size < np.inf:
            break
        size, halvings = size / 2, halvings + 1
    a = a * 0.5**halvings
    c, one, a2 = _PADE, np.eye(len(a)), a @ a
    a4 = a2 @ a2
    a6 = a4 @ a2
    odd = a @ (a6 @ (c[13] * a6 + c[11] * a4 + c[9] * a2) + c[7] * a6 + c[5] * a4 + c[3] * a2 + c[1] * one)
    even = a6 @ (c[12] * a6 + c[10] * a4 + c[8] * a2) + c[6] * a6 + c[4] * a4 + c[2] * a2 + one
    # The difference from the identity is what is squared, so that a slow mode beside a fast one keeps its digits.
    change = np.linalg.solve(even - odd, 2 * odd)
    done = 0
    for _ in range(_MOST_HALVINGS):
        if not (done < halvings and np.linalg.norm(one + change, 1) > 0.5):
            break
        change, done = change @ change + 2 * change, done + 1
    power = one + change
    for k in range(_MOST_HALVINGS):
        if done + k >= halvings:
            break
        power = power @ power
    return power.astype(given.dtype if given.dtype.char in "fF" else a.dtype)
