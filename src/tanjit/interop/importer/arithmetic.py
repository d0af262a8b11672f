"""The elementwise operations whose corners StableHLO, or else XLA, defines otherwise than NumPy does.

This is Python that is compiled with the imported function. Each function takes scalars and arrays alike.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.special

from tanjit.api.custom_rules import stop_gradient
from tanjit.interop.importer.primitives import bitcast, kernel, make_complex, step


@kernel
def select(condition: Any, x: Any, y: Any) -> Any:
    chosen = np.where(condition, x, y)
    return chosen if chosen.ndim else chosen[()]


@kernel
def divide(x: Any, y: Any) -> Any:
    """Of integers, toward zero. Division by zero sets every bit."""
    return select(y == 0, ~y, np.floor_divide(x - np.fmod(x, y), y))


@kernel
def remainder(x: Any, y: Any) -> Any:
    return select(y == 0, x, np.fmod(x, y))


@kernel
def power(x: Any, y: Any) -> Any:
    """Of signed integers. A negative power is rounded toward zero."""
    return select((y < 0) & (x != 1) & (x != -1), 0, np.power(x, select(y < 0, y & 1, y)))


@kernel
def truncate(x: Any, dtype: Any, low: int, high: int) -> Any:
    """Floats as integers, which saturate, with zero for NaN."""
    wide = x.astype(np.float64)
    inside = select((wide > float(low)) & (wide < float(high)), wide, 0.0).astype(dtype)
    return select(wide >= float(high), dtype(high), select(wide <= float(low), dtype(low), inside))


@kernel
def shift_right(x: Any, count: Any, like: Any) -> Any:
    """As integers of the dtype `like` are shifted."""
    return np.right_shift(x.astype(like), count.astype(like)).astype(x.dtype)


@kernel
def count_ones(x: Any, unsigned: Any) -> Any:
    return np.bitwise_count(x.astype(unsigned)).astype(x.dtype)


@kernel
def count_leading_zeros(x: Any, unsigned: Any) -> Any:
    smeared = x.astype(unsigned)
    for count in (1, 2, 4, 8, 16, 32):
        smeared = smeared | (smeared >> count)
    return np.bitwise_count(~smeared).astype(x.dtype)


@kernel
def sign(x: Any) -> Any:
    """A zero keeps its sign."""
    return select(x == 0, stop_gradient(x), np.sign(x))


@kernel
def round_away(x: Any) -> Any:
    whole = np.trunc(x)
    return select(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


@kernel
def rsqrt(x: Any) -> Any:
    return 1 / np.sqrt(x)


@kernel
def lgamma(x: Any) -> Any:
    return select(x == -np.inf, np.inf, scipy.special.gammaln(x))


@kernel
def logistic(x: Any) -> Any:
    negative = np.real(x) < 0
    small = np.exp(select(negative, x, -x))
    return select(negative, small, 1) / (1 + small)


@kernel
def _halves(x: Any) -> tuple[Any, Any]:
    """Two doubles of 26 bits whose sum is `x`, so that their products are exact."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


@kernel
def _lost_in_rounding(a: Any, b: Any, c: Any) -> Any:
    """What `a * b + c` lacks of its exact value: Dekker's product, and Knuth's sum."""
    (a1, a2), (b1, b2), product = _halves(a), _halves(b), a * b
    total = product + c
    part = total - product
    return (a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2) + ((product - (total - part)) + (c - part))


@kernel
def fused_multiply_add(a: Any, b: Any, c: Any) -> Any:
    """The product is not rounded. Programs count on that, to find the error of one that is."""
    if a.dtype != np.float64:
        return (a.astype(np.float64) * b + c).astype(a.dtype)
    lost = stop_gradient(_lost_in_rounding(a, b, c))
    return a * b + c - select(np.isfinite(lost), 0 - lost, 0)


@kernel
def total_order(x: Any, signed: Any) -> Any:
    """Integers in the order -NaN, -inf, ..., -0.0, 0.0, ..., inf, NaN."""
    bits = bitcast(stop_gradient(x), signed)
    return select(bits < 0, bits ^ np.iinfo(signed).max, bits)


@kernel
def _binade(x: Any, unsigned: Any) -> Any:
    """The power of two that the spacing of floats at `x` is in proportion to."""
    real = x.dtype.type
    return np.maximum(bitcast(bitcast(x, unsigned) & bitcast(real(np.inf), unsigned), real), np.finfo(real).tiny)


@kernel
def same_fraction(bits: Any, x: Any, unsigned: Any) -> Any:
    """The float of these bits, which goes to its neighbour whenever `x` goes to its own."""
    y, fixed = bitcast(step(bits), x.dtype.type), stop_gradient(x)
    ratio = np.minimum(_binade(y, unsigned) / _binade(fixed, unsigned), np.finfo(x.dtype).max)
    zero = select(np.signbit(y) == np.signbit(fixed), fixed - x, x - fixed)
    return select(np.isfinite(y) & np.isfinite(fixed), y - ratio * zero, y)


@kernel
def complex_order(compare: Any, x: Any, y: Any) -> Any:
    return select(np.real(x) == np.real(y), compare(np.imag(x), np.imag(y)), compare(np.real(x), np.real(y)))


@kernel
def complex_maximum(x: Any, y: Any) -> Any:
    return select(complex_order(np.greater, x, y) | np.isnan(x), x, y)


@kernel
def complex_minimum(x: Any, y: Any) -> Any:
    return select(complex_order(np.less, x, y) | np.isnan(x), x, y)


@kernel
def complex_expm1(z: Any) -> Any:
    x, y = np.real(z), np.imag(z)
    return make_complex(np.expm1(x) * np.cos(y) - 2 * np.sin(y / 2) ** 2, select(y == 0, y, np.exp(x) * np.sin(y)))


@kernel
def complex_log1p(z: Any) -> Any:
    x, y = np.real(z), np.imag(z)
    near = make_complex(np.log1p(x * (2 + x) + y * y) / 2, np.arctan2(y, 1 + x))
    return select(np.abs(z) < 0.5, near, np.log(make_complex(1 + x, y)))


@kernel
def reduce_precision(x: Any, unsigned: Any, dropped: int, smallest: float, beyond: float) -> Any:
    """Round off the last bits, ties to even, and flush what is out of range. The derivative is 1."""
    fixed = stop_gradient(x)
    bits = bitcast(fixed, unsigned)
    if dropped > 0:
        half = unsigned(1) << (dropped - 1)
        bits = ((bits + (half - 1) + ((bits >> dropped) & 1)) >> dropped) << dropped
    rounded = bitcast(bits, x.dtype.type)
    size = np.abs(rounded).astype(np.float64)
    rounded = select(size < smallest, 0, select(size >= beyond, np.inf, rounded))
    moved = select(np.isfinite(rounded), x + (rounded - fixed), rounded)
    return select(np.isnan(x) | (x == 0), x, select(np.signbit(x) != np.signbit(moved), -moved, moved))
