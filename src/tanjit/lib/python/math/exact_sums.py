"""`math.fsum`, whose result is the exact sum rounded once, and `math.dist`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import NDArray

COMPILED = True
_MOST_PIECES = 2100
"""No two pieces share a binary place, and floats have fewer places than this."""


def _split_sum(x: float, y: float) -> tuple[float, float]:
    """The rounded sum, and exactly what rounding lost."""
    large, small = (x, y) if abs(x) >= abs(y) else (y, x)
    rounded = large + small
    return rounded, small - (rounded - large)


def _rounded(pieces: NDArray, count: int) -> float:
    total, lost = 0.0, 0.0
    while count > 0 and lost == 0:
        count -= 1
        total, lost = _split_sum(total, float(pieces[count]))
    # What looked like a tie is none if a smaller piece leans the same way.
    if count > 0 and (lost > 0) == (pieces[count - 1] > 0) and (total + 2 * lost) - total == 2 * lost:
        return total + 2 * lost
    return total


@rewrites(math.fsum)
def _fsum(seq: Iterable[Any], /) -> float:
    # The sum so far is exactly that of the pieces, which grow in size. The last is kept even if it is zero,
    # because it carries the derivative.
    pieces, count = np.empty(_MOST_PIECES), 0
    beyond, rising, falling = 0.0, False, False
    for item in seq:
        x = float(item)
        if not math.isfinite(x):
            beyond, rising, falling, count = beyond + x, rising or x > 0, falling or x < 0, 0
            continue
        kept = 0
        for k in range(count):
            x, lost = _split_sum(x, float(pieces[k]))
            if lost != 0:
                pieces[kept] = lost
                kept += 1
        if not math.isfinite(x):
            raise OverflowError("intermediate overflow in fsum")
        pieces[kept] = x
        count = kept + 1
    if rising and falling:
        raise ValueError("-inf + inf in fsum")
    return _rounded(pieces, count) if beyond == 0 else beyond


@rewrites(math.dist)
def _dist(p: Sequence[float], q: Sequence[float], /) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    total = 0.0
    for x, y in zip(p, q):
        total = math.hypot(total, float(x) - float(y))
    return total
