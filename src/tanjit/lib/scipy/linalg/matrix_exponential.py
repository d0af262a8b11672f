"""`scipy.linalg.expm`, by scaling and squaring. Its derivative is that of these same steps."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.linalg

from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import ArrayLike
from tanjit.lib.staging import corrected, refuse

COMPILED = True
_DEGREE = 13
_PADE = tuple(math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1))
"""The coefficients of the numerator of the diagonal Padé approximant of exp."""
_REACH = 1.0
"""Up to this 1-norm the denominator's diagonal dominates, so the solve exchanges no rows and keeps zeros and scales."""
_MOST_HALVINGS = 1025
"""Of a finite number. With a bound on their iterations, the loops need no code for checkpoints."""


@rewrites(scipy.linalg.expm)
def _expm(A: ArrayLike) -> Any:
    given = np.asarray(A)
    if given.ndim != 2:
        refuse("`expm` can be compiled only for one matrix", "Pass a two-dimensional array, in a loop if need be.")
    if given.shape[0] != given.shape[1]:
        raise np.linalg.LinAlgError("the matrices in the last two axes must be square")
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
    change = np.linalg.solve(even - odd, 2 * odd)
    # A diagonal element near 1 is squared as its difference from 1, and any other as it is. So a slow mode keeps its
    # digits through the squarings that a fast one needs, and the fast one keeps its own as it decays. That of a
    # triangular matrix is known exactly.
    power, excess = one + change, np.diag(change).copy()
    rates, is_triangular = np.diag(a).copy(), not (np.any(np.tril(a, -1)) and np.any(np.triu(a, 1)))
    for k in range(_MOST_HALVINGS):
        if k >= halvings:
            break
        rest = np.where(one == 1, 0.0, power)
        excess = excess * (1 + np.diag(power)) + np.sum(rest * rest.T, axis=1)
        power = power @ power
        is_slow = np.abs(excess) < 0.5
        excess = np.where(is_slow, excess, np.diag(power) - 1)
        diagonal, rates = np.where(is_slow, 1 + excess, np.diag(power)), 2 * rates
        power = np.where(one == 1, corrected(diagonal, np.where(is_triangular, np.exp(rates), diagonal)), power)
    return power.astype(given.dtype if given.dtype.char in "fF" else a.dtype)
