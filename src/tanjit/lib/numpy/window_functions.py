"""The windows of signal processing, and `sinc`."""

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


def _positions(count: float) -> Any:
    """Evenly from -1 to 1. A single point is in the middle."""
    count = np.float64(count)
    return np.arange(1 - count, count if count >= 1 else 1 - count, 2) / (count - 1 if count > 1 else 1.0)


@rewrites(np.bartlett)
def _bartlett(M: float) -> Any:
    return 1 - abs(_positions(M))


@rewrites(np.hanning)
def _hanning(M: float) -> Any:
    return 0.5 + 0.5 * np.cos(np.pi * _positions(M))


@rewrites(np.hamming)
def _hamming(M: float) -> Any:
    return 0.54 + 0.46 * np.cos(np.pi * _positions(M))


@rewrites(np.blackman)
def _blackman(M: float) -> Any:
    angle = np.pi * _positions(M)
    return 0.42 + 0.5 * np.cos(angle) + 0.08 * np.cos(2 * angle)
