"""Functions of complex numbers, each taken and given as its two parts."""

from __future__ import annotations

import math

from tanjit.backends.llvm.elementary import circular, exponentials, logarithms, powers
from tanjit.backends.llvm.elementary.notation import (
    PartialResult,
    Traced,
    copysign,
    exact_product,
    exact_sum,
    fma,
    where,
)
from tanjit.backends.llvm.elementary.notation import sqrt as real_sqrt


def exp(x: Traced, y: Traced) -> PartialResult:
    size, (cosine, sine) = exponentials.exp(x), circular.cos_and_sin(y)
    hard = ~(x < exponentials.largest_argument(x)) | circular.is_large_angle(y) | ~y.equals(y)
    return PartialResult((size * cosine, size * sine), hard)


def _log_of_size(x: Traced, y: Traced) -> tuple[Traced, Traced, Traced]:
    """log |z|; where z is too large or small for it; and where it is too near 0 to have all its digits."""
    wide = abs(x) > abs(y)
    (large, large_low), (small, small_low) = (exact_product(z, z) for z in (where(wide, x, y), where(wide, y, x)))
    square, low = exact_sum(large, small)
    e, scale = logarithms.shrinking(square)
    f = fma(low + (large_low + small_low), scale, fma(square, scale, -1))
    cancelled = (abs(square - 1) < 16 / x.format.whole) & small.differs(0)
    return logarithms.natural(e, f) * 0.5, ~powers.is_moderate(square), cancelled


def log(x: Traced, y: Traced) -> PartialResult:
    real, extreme, cancelled = _log_of_size(x, y)
    return PartialResult((real, circular.angle_of(y, x)), extreme | cancelled)


def sqrt(x: Traced, y: Traced) -> PartialResult:
    square = fma(x, x, y * y)
    large = real_sqrt((abs(x) + real_sqrt(square)) * 0.5)
    small, left = abs(y) / (large + large), x < 0
    return PartialResult(
        (where(left, small, large), copysign(where(left, large, small), y)), ~powers.is_moderate(square)
    )


def power(x: Traced, y: Traced, a: Traced, b: Traced) -> PartialResult:
    """exp((a + i b) log(z)), as in the C library: the error grows with the size of that product."""
    (real, extreme, _), angle = _log_of_size(x, y), circular.angle_of(y, x)
    result = exp(a * real - b * angle, a * angle + b * real)
    return PartialResult(result.easy, result.hard | extreme | ~(abs(a) + abs(b) < math.inf))
