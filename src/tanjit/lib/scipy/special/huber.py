"""Huber's loss."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.special

from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import ArrayLike

COMPILED = True


def _floating(delta: ArrayLike, r: ArrayLike) -> tuple[Any, Any]:
    dtype = np.float32 if np.result_type(np.add(delta, r)) == np.float32 else np.float64
    return np.asarray(delta, dtype), np.asarray(r, dtype)


@rewrites(scipy.special.huber)
def _huber(delta: ArrayLike, r: ArrayLike, /) -> Any:
    delta, r = _floating(delta, r)
    return np.where(delta < 0, np.inf, np.where(abs(r) <= delta, 0.5 * r * r, delta * (abs(r) - 0.5 * delta)))[()]
