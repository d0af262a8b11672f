"""`scipy.linalg.solve_banded`, by elimination with row exchanges. Its derivative is that of these same steps."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import ArrayLike
from tanjit.lib.staging import refuse

COMPILED = True


@rewrites(scipy.linalg.solve_banded)
def _solve_banded(
    l_and_u: Any,
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    (lower, upper), ab, b = l_and_u, np.asarray(ab), np.asarray(b)
    dtype = np.result_type(ab, b)
    if ab.ndim != 2 or b.ndim not in (1, 2) or dtype.char not in "dD":
        refuse("`solve_banded` can be compiled only for one system in double precision", "Convert it, or loop.")
    if check_finite and not (np.isfinite(ab).all() and np.isfinite(b).all()):
        raise ValueError("array must not contain infs or NaNs")
    n, top = ab.shape[1], lower + upper
    if n != len(b):
        raise ValueError("shapes of ab and b are not compatible.")
    if top + 1 != len(ab) or lower < 0 or upper < 0:
        raise ValueError("invalid values for the number of lower and upper diagonals")
    # Entry (i, j) is at [top + i - j, j]. The first rows take what the exchanges fill in.
    band, x = np.zeros((top + lower + 1, n), dtype), b.astype(dtype)
    band[lower:] = ab
    for k in range(n):
        rows, end = min(lower + 1, n - k), min(k + top + 1, n)
        p = k + int(np.argmax(abs(band[top : top + rows, k])))
        if band[top + p - k, k] == 0:
            raise np.linalg.LinAlgError("singular matrix")
        if p != k:
            for j in range(k, end):
                band[top + k - j, j], band[top + p - j, j] = band[top + p - j, j], band[top + k - j, j]
            x[k], x[p] = x[p].copy(), x[k].copy()
        for i in range(k + 1, k + rows):
            factor = band[top + i - k, k] / band[top, k]
            for j in range(k + 1, end):
                band[top + i - j, j] -= factor * band[top + k - j, j]
            x[i] -= factor * x[k]
    for k in range(n - 1, -1, -1):
        for j in range(k + 1, min(k + top + 1, n)):
            x[k] -= band[top + k - j, j] * x[j]
        x[k] /= band[top, k]
    return np.asfortranarray(x)
