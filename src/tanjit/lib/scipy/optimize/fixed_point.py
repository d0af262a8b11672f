"""`scipy.optimize.fixed_point`."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.optimize

from tanjit.lib.registry import rewrites
from tanjit.lib.scipy.roots import as_root
from tanjit.lib.signatures import ArrayLike, Function
from tanjit.lib.staging import known

COMPILED = True


@rewrites(scipy.optimize.fixed_point)
def _fixed_point(
    func: Function, x0: ArrayLike, args: Any = (), xtol: float = 1e-8, maxiter: int = 500, method: str = "del2"
) -> Any:
    accelerated = {"del2": True, "iteration": False}[known(method, "`method`")]
    x = np.asarray(x0)
    if not np.isfinite(x).all():
        raise ValueError("the array has infs or NaNs")
    x = x if x.dtype.kind in "fc" else x.astype(float)
    for _ in range(maxiter):
        new = func(x, *args)
        if accelerated:
            # Aitken's extrapolation of three iterates.
            third = func(new, *args)
            curvature = third - 2.0 * new + x
            new = np.where(curvature != 0, x - np.square(new - x) / curvature, third)
        if np.all(np.abs(np.where(x != 0, (new - x) / x, new)) < xtol):
            return as_root(new, lambda x: func(x, *args) - x)
        x = new
    raise RuntimeError(f"the search did not converge in {maxiter} iterations, and stopped at {x}")
