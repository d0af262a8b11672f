"""Powers, roots and remainders."""

from __future__ import annotations

import functools
import math
from fractions import Fraction

from tanjit.backends.llvm.elementary import exponentials, logarithms
from tanjit.backends.llvm.elementary.coefficients import CBRT, EXP, FINE_LOG, LN2
from tanjit.backends.llvm.elementary.notation import (
    Format,
    Formula,
    PartialResult,
    Traced,
    copysign,
    exact_product,
    exact_sum,
    fma,
    horner,
    nearest_whole,
    polynomial,
    sqrt,
    trunc,
    where,
)

_LARGEST_BY_PRODUCTS = 32
_PLAIN_ROUNDINGS = 3


def _long_log(x: Traced) -> tuple[Traced, Traced]:
    """log(x) as a sum. The second term is below 1/250, and is alone in having a rounding error."""
    (e, f), (high, low) = logarithms.split(x), x.row(LN2)
    inverse = 1 / (f + 2)
    s = f * inverse
    z, s_low = s * s, fma(-s, f, fma(s, -2, f)) * inverse
    head, rest = exact_sum(e * high, s + s)
    return head, fma(s * z, horner(z, FINE_LOG, 1), fma(s_low, fma(z, 2, 2), fma(e, low, rest)))


def _positive_power(x: Traced, y: Traced) -> tuple[Traced, Traced]:
    """The power of a normal x, and where it can't be trusted.

    All is kept in two floats until the last rounding, so a power that is itself a float comes out exactly.
    """
    (head, tail), (high, low) = _long_log(x), x.row(LN2)
    large, small = exact_product(y, head)
    small = fma(y, tail, small)
    k, n = nearest_whole(large + small, 1 / math.log(2), x.format.bias)
    r, r_low = exact_sum(fma(k, -high, large), fma(k, -low, small))
    first, rest = exact_sum(1, r)
    mantissa = first + fma(r * r, polynomial(r, EXP), fma(r_low, first, rest))
    trusted = (abs(large) < exponentials.largest_argument(x)) & (abs(small) < 0.25)
    return mantissa * exponentials.two_to(n), ~trusted


def _signed_power(x: Traced, y: Traced) -> PartialResult:
    size, half = abs(x), y * 0.5
    value, untrusted = _positive_power(size, y)
    is_end = (size.equals(0) | size.equals(math.inf)) & y.differs(0)
    value = where(is_end, where(size.equals(0) ^ (y < 0), x.like(0), math.inf), value)
    is_whole = trunc(y).equals(y)
    value = where(is_whole & trunc(half).differs(half), copysign(value, x), value)
    value = where((x < 0) & ~is_whole & ~is_end, math.nan, value)
    return PartialResult(value, (untrusted | logarithms.is_unusual(size)) & ~is_end)


def power(x: Traced, y: Traced) -> PartialResult:
    value, untrusted = _positive_power(x, y)
    return PartialResult(value, untrusted | logarithms.is_unusual(x), _signed_power)


def _whole_power(x: Traced, n: int, roundings: int) -> Traced:
    """For n >= 1. If plain products would come to more than so many roundings, their errors are carried along."""
    high, low = x, x.like(0)
    for bit in f"{n:b}"[1:]:
        (high, error), carried = exact_product(high, high), high + high
        low = fma(low, carried, error)
        if bit == "1":
            high, error = exact_product(high, x)
            low = fma(low, x, error)
    return high if n - 1 <= roundings else where(low.differs(0), high + low, high)


def _by_products(x: Traced, y: Traced, exponent: float) -> PartialResult:
    n, is_whole = int(abs(exponent)), exponent.is_integer()
    if is_whole:
        value = _whole_power(x, n, _PLAIN_ROUNDINGS) if n else x.like(1)
    else:
        root = sqrt(x + 0.0)  # the sum drops the sign of a zero
        value = _whole_power(abs(x), n, 1) * root if n else root
    # Products and their errors must stay normal, unless x is a plain 0 or infinity.
    size, limit = abs(x), 2 ** ((x.format.bias - 2 * x.format.fraction_bits) / max(abs(exponent), 1))
    hard = ((size < 1 / limit) & (size > 0)) | ((size > limit) & (x < math.inf))
    return PartialResult(1 / value if exponent < 0 else value, hard)


def _by_square_roots(x: Traced, y: Traced, quarters: int) -> PartialResult:
    half = sqrt(x + 0.0)
    quarter = sqrt(half)
    return PartialResult(
        half * quarter if quarters == 3 else quarter if quarters == 1 else 1 / quarter, x.equals(-math.inf)
    )


def _by_cube_root(x: Traced, y: Traced, thirds: int, excess: float) -> PartialResult:
    """The exponent is a number of thirds but for a tiny `excess`, for which a rough logarithm makes up."""
    root, (e, f) = _normal_cbrt(x), logarithms.split(x)
    value = {-2: root / x, -1: 1 / root, 1: root, 2: x / root, 4: x * root}[thirds]
    correction = fma(e, excess * math.log(2), f * excess)
    return PartialResult(fma(value, correction, value), ~is_moderate(x * abs(x)), _signed_power)


def constant_power(exponent: float, format: Format) -> Formula | None:
    """A quicker formula, if there is one, for a `y` that is known to be `exponent`."""
    if not abs(exponent) <= _LARGEST_BY_PRODUCTS:
        return None
    if (2 * exponent).is_integer():
        return functools.partial(_by_products, exponent=exponent)
    if 4 * exponent in (-1, 1, 3):
        return functools.partial(_by_square_roots, quarters=round(4 * exponent))
    thirds = round(3 * exponent)
    excess = float(Fraction(exponent) - Fraction(thirds, 3))
    if thirds in (-2, -1, 1, 2, 4) and abs(excess) < 1 / format.whole:
        return functools.partial(_by_cube_root, thirds=thirds, excess=excess)
    return None


def _normal_cbrt(size: Traced) -> Traced:
    """With a positive x = 2^(3 k) m, a first guess at the root of m, and one step that triples its digits."""
    f = size.format
    e = logarithms.unbiased(size.bits)
    k, n = nearest_whole(e - 1, 1 / 3, f.bias)
    rest = fma(k, -3, e)
    fraction = ((size.bits & (int(f.whole) - 1)) | f.pattern(1)).as_float
    m = fraction * where(rest > 1, 4, rest + 1)
    guess = polynomial(fraction, CBRT) * where(rest > 1, 4 ** (1 / 3), fma(rest, 2 ** (1 / 3) - 1, 1))
    square, low = exact_product(guess, guess)
    excess = fma(low, guess, fma(square, guess, -m))
    return fma(guess, excess / fma(excess, -2, m * -3), guess) * exponentials.two_to(n)


def _any_cbrt(x: Traced) -> Traced:
    size, f = abs(x), x.format
    tiny, shift = size < f.least_normal, 2.0 ** (f.fraction_bits // 3 + 1)
    root = _normal_cbrt(where(tiny, size * shift**3, size))
    return where((size > 0) & (size < math.inf), copysign(where(tiny, root / shift, root), x), x)


def cbrt(x: Traced) -> PartialResult:
    return PartialResult(copysign(_normal_cbrt(abs(x)), x), logarithms.is_unusual(abs(x)), _any_cbrt)


def is_moderate(square: Traced) -> Traced:
    """Whether a sum of squares has lost nothing to the ends of the range of floats."""
    least = square.format.least_normal * square.format.whole**2
    return (square > least) & (square < 1 / least)


def hypot(x: Traced, y: Traced) -> PartialResult:
    square = fma(x, x, y * y)
    return PartialResult(sqrt(square), ~(is_moderate(square) | (abs(x) + abs(y)).equals(0)))


def fmod(x: Traced, y: Traced) -> PartialResult:
    """Exact. The rounded quotient is the true one or one more."""
    size, divisor = abs(x), abs(y)
    quotient = size / divisor
    rest = fma(-trunc(quotient), divisor, size)
    easy = (quotient < x.format.whole) & (divisor < math.inf)
    return PartialResult(copysign(where(rest < 0, rest + divisor, rest), x), ~easy)
