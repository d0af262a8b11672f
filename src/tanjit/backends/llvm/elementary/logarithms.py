"""log and its kin. Each takes x apart as 2^e (1 + f), where e is whole and 1 + f is within a factor sqrt(2) of 1."""

from __future__ import annotations

import math
from collections.abc import Callable

from tanjit.backends.llvm.elementary.coefficients import LN2, LOG, LOG10_2
from tanjit.backends.llvm.elementary.notation import (
    Formula,
    PartialResult,
    Traced,
    copysign,
    fma,
    polynomial,
    sqrt,
    where,
)


def _exponent_bits(x: Traced) -> Traced:
    """The bits of 2^e."""
    f = x.format
    return (x.bits + (f.pattern(1) - f.pattern(math.sqrt(0.5)))) & (-1 << f.fraction_bits)


def unbiased(exponent_bits: Traced) -> Traced:
    f = exponent_bits.format
    return ((exponent_bits >> f.fraction_bits) | f.pattern(f.whole)).as_float - (f.whole + f.bias)


def split(x: Traced) -> tuple[Traced, Traced]:
    """`e` and `f`, of a positive normal number."""
    power = _exponent_bits(x)
    return unbiased(power), (x.bits + x.format.pattern(1) - power).as_float - 1


def shrinking(x: Traced) -> tuple[Traced, Traced]:
    """`e` and 2^-e, where both that and x are normal."""
    power = _exponent_bits(x)
    return unbiased(power), (2 * x.format.pattern(1) - power).as_float


def is_unusual(x: Traced) -> Traced:
    """Anything but a positive normal number."""
    least = x.format.pattern(x.format.least_normal)
    return (x.bits - least).unsigned_at_least(2 * x.format.pattern(1))


def _excess(f: Traced) -> tuple[Traced, Traced]:
    """Two factors of log(1 + f) - f. With s = f / (2 + f), log(1 + f) = 2 atanh(s), and 2 s = f - s f."""
    s = f / (f + 2)
    z = s * s
    return s, fma(z, polynomial(z, LOG), -f)


def natural(e: Traced, f: Traced) -> Traced:
    high, low = e.row(LN2)
    return fma(e, high, fma(*_excess(f), fma(e, low, f)))


def _binary(e: Traced, f: Traced) -> Traced:
    return fma(fma(*_excess(f), f), 1 / math.log(2), e)


def _decimal(e: Traced, f: Traced) -> Traced:
    high, low = e.row(LOG10_2)
    return fma(e, high, fma(fma(*_excess(f), f), math.log10(math.e), e * low))


def _logarithm(of_parts: Callable[[Traced, Traced], Traced]) -> Formula:
    def anywhere(x: Traced) -> Traced:
        tiny = x < x.format.least_normal
        e, f = split(where(tiny, x * x.format.whole, x))
        y = of_parts(where(tiny, e - x.format.fraction_bits, e), f)
        return where((x > 0) & (x < math.inf), y, where(x.equals(0), -math.inf, where(x < 0, math.nan, x)))

    return lambda x: PartialResult(of_parts(*split(x)), is_unusual(x), anywhere)


log, log2, log10 = map(_logarithm, (natural, _binary, _decimal))


def moderate_log1p(x: Traced) -> Traced:
    """Above -1 and below `_huge`. `f` comes from x, and not from the rounded 1 + x."""
    e, scale = shrinking(x + 1)
    return natural(e, fma(x, scale, scale - 1))


def _huge(x: Traced) -> float:
    """Below this, a square is far from overflow."""
    return math.ldexp(1, x.format.bias // 2 - 1)


def log1p(x: Traced) -> PartialResult:
    return PartialResult(copysign(moderate_log1p(x), x), ~((x > -1) & (x < _huge(x))))


def arcsinh(x: Traced) -> PartialResult:
    size = abs(x)
    y = moderate_log1p(fma(size, size / (sqrt(fma(x, x, 1)) + 1), size))
    return PartialResult(copysign(y, x), ~(size < _huge(x)))


def arccosh(x: Traced) -> PartialResult:
    t = x - 1
    return PartialResult(moderate_log1p(t + sqrt(fma(t, t, t + t))), ~((x >= 1) & (x < _huge(x))))


def arctanh(x: Traced) -> PartialResult:
    size = abs(x)
    twice = size + size
    # 2 x / (1 - x), in a form that leaves little to the rounded quotient where the logarithm would not damp its error.
    y = moderate_log1p(fma(twice, size / (1 - size), twice))
    return PartialResult(copysign(y * 0.5, x), ~(size < 1))
