"""SciPy's rules for other dtypes than float64 differ by function and by release, so most rewrites take no other."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.signatures import ArrayLike
from tanjit.lib.staging import refuse

COMPILED = True


def doubles(x: ArrayLike, kinds: str = "iu") -> Any:
    """`x` as a float64 array. `kinds` names the kinds of dtype that SciPy would convert to that."""
    x = np.asarray(x)
    if x.dtype != np.float64 and x.dtype.kind not in kinds:
        refuse("this call of SciPy can be compiled only for float64", "Convert the data with `.astype(float)`.")
    return np.asarray(x, np.float64)
