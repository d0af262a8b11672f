"""exp and its kin. Each takes x apart as k log(2) + r, where k is whole and |r| <= log(2) / 2."""

from __future__ import annotations

import math

from tanjit.backends.llvm.elementary.coefficients import EXP, LN2
from tanjit.backends.llvm.elementary.notation import PartialResult, Traced, copysign, fma, nearest_whole, polynomial

_LN2 = math.log(2)


def reduce(x: Traced, offset: int) -> tuple[Traced, Traced]:
    """`r`, and an integer whose low bits are those of `k + offset`."""
    (k, n), (high, low) = nearest_whole(x, 1 / _LN2, offset), x.row(LN2)
    return fma(k, -low, fma(k, -high, x)), n


def two_to(biased: Traced) -> Traced:
    return (biased << biased.format.fraction_bits).as_float


def scaled(excess: Traced, twice_biased: Traced) -> Traced:
    """(1 + excess) 2^k. Scaling in two steps reaches the denormals and infinity."""
    half = twice_biased >> 1
    first = two_to(half)
    return fma(excess, first, first) * two_to(twice_biased - half)


def near_zero(r: Traced) -> Traced:
    """expm1(r)."""
    return fma(r * r, polynomial(r, EXP), r)


def largest_argument(x: Traced) -> float:
    """Within this of zero, 2^k and its half are normal numbers."""
    return (x.format.bias - 2) * _LN2


def clamped(x: Traced, unit: float = _LN2) -> Traced:
    """Past these limits the result is 0 or infinite anyway."""
    return x.at_least(-(x.format.bias + x.format.fraction_bits + 2) * unit).at_most((x.format.bias + 2) * unit)


def exp(x: Traced) -> Traced:
    r, n = reduce(clamped(x), 2 * x.format.bias)
    return scaled(near_zero(r), n)


def exp2(x: Traced) -> Traced:
    x = clamped(x, 1)
    k, n = nearest_whole(x, 1, 2 * x.format.bias)
    return scaled(near_zero((x - k) * _LN2), n)


def saturation(x: Traced) -> float:
    """Past this, exp(-x) is lost beside 1."""
    return (x.format.fraction_bits + 3) * _LN2


def moderate_expm1(x: Traced) -> Traced:
    """Within `largest_argument`, and with no regard for the sign of zero."""
    r, n = reduce(x, x.format.bias)
    scale = two_to(n)
    return fma(scale, near_zero(r), scale - 1)


def expm1(x: Traced) -> PartialResult:
    return PartialResult(copysign(moderate_expm1(x.at_least(-saturation(x))), x), x > largest_argument(x))


def tanh(x: Traced) -> Traced:
    t = moderate_expm1((abs(x) * 2).at_most(saturation(x)))
    return copysign(t / (t + 2), x)


def _hyperbolic(x: Traced, odd: bool) -> PartialResult:
    """By the addition theorem, from the even and the odd terms of exp(r)."""
    size, terms, bias = abs(x), x.row(EXP), x.format.bias
    r, n = reduce(size, bias - 1)
    up, down = two_to(n), two_to(2 * (bias - 1) - n)
    z = r * r
    sinh_r, cosh_r_less_1 = fma(r * z, polynomial(z, terms[1::2]), r), z * polynomial(z, terms[::2])
    along, across = (up - down, up + down) if odd else (up + down, up - down)
    y = fma(along, cosh_r_less_1, fma(across, sinh_r, along))
    return PartialResult(copysign(y, x) if odd else y, size > largest_argument(x))


def sinh(x: Traced) -> PartialResult:
    return _hyperbolic(x, odd=True)


def cosh(x: Traced) -> PartialResult:
    return _hyperbolic(x, odd=False)
