"""Orthogonal polynomials of `scipy.special`, by their recurrences."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.special

from tanjit.lib.registry import declare, rewrites
from tanjit.lib.signatures import ArrayLike
from tanjit.lib.staging import refuse

COMPILED = True

declare(
    *(getattr(scipy.special, f"roots_{name}") for name in ("hermite", "jacobi", "laguerre", "legendre")),
    at_compile_time=True,
)


@rewrites(scipy.special.eval_legendre)
def _eval_legendre(n: Any, x: ArrayLike, /) -> Any:
    if np.ndim(n) or np.asarray(n).dtype.kind != "i" or np.asarray(x).dtype != np.float64:
        refuse("`eval_legendre` can be compiled only for one int degree and float64 points", "Convert them, or loop.")
    x = np.asarray(x)[()]
    before, value = np.zeros_like(x)[()], np.ones_like(x)[()]
    for k in range(int(n if n >= 0 else -n - 1)):
        before, value = value, ((2 * k + 1) * x * value - k * before) / (k + 1)
    return value
