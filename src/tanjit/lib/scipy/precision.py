"""SciPy's rules for NaN and for dtypes other than float64 differ by function and release, so rewrites refuse those."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.signatures import ArrayLike, NDArray
from tanjit.lib.staging import refuse

COMPILED = True


def doubles(x: ArrayLike, kinds: str = "iu") -> Any:
    """`x` as a float64 array. `kinds` names the kinds of dtype that SciPy would convert to that."""
    x = np.asarray(x)
    if x.dtype != np.float64 and x.dtype.kind not in kinds:
        refuse("this call of SciPy can be compiled only for float64", "Convert the data with `.astype(float)`.")
    return np.asarray(x, np.float64)


def require_ordered(x: NDArray) -> None:
    if np.isnan(x).any():
        refuse("its result at a NaN depends on the order of comparison", "Replace the NaNs first.")
