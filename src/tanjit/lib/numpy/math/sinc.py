"""`np.sinc`, with the right derivatives at zero."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import ArrayLike

COMPILED = True


@rewrites(np.sinc)
def _sinc(x: ArrayLike) -> Any:
    angle = np.pi * np.asarray(x)
    square = angle * angle
    # Near zero the quotient's derivatives cancel to nothing, and the series has them right.
    series = 1 - square / 6 * (1 - square / 20 * (1 - square / 42))
    return np.where(abs(angle) < 0.01, series, np.sin(angle) / angle)[()]
