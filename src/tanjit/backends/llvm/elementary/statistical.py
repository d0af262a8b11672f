"""The error function, the logarithm of the gamma function, and their kin."""

from __future__ import annotations

import math

from tanjit.backends.llvm.elementary import exponentials, logarithms
from tanjit.backends.llvm.elementary.coefficients import (
    DIGAMMA,
    DIGAMMA_ROOT,
    ERF,
    ERFCX,
    FAR_DIGAMMA,
    LGAMMA,
    STIRLING,
)
from tanjit.backends.llvm.elementary.notation import (
    PartialResult,
    Traced,
    copysign,
    exact_product,
    fma,
    horner,
    polynomial,
    trunc,
    where,
)

_CERTAIN = {"double": 6.0, "float": 4.0}
"""From here on, erf rounds to 1."""
_FAR = 7.25
"""From here on, the gamma function has its asymptotic form."""


def erf(x: Traced) -> Traced:
    size = abs(x).at_most(_CERTAIN[x.format.element])
    return copysign(exponentials.moderate_expm1(-fma(size, horner(size, ERF, 2), size)), x)


def _erfcx_excess(x: Traced) -> Traced:
    """(1 + 2 x) erfcx(x) - 1, for a finite x >= 0."""
    t = x / fma(x, 0.5, 1.5)
    return t * horner(t - 1, ERFCX, 3)


def _over_line(excess: Traced, x: Traced) -> Traced:
    """(1 + excess) / (1 + 2 x), with one rounding that counts."""
    inverse = 1 / fma(x, 2, 1)
    rough = fma(excess, inverse, inverse)
    return fma(fma(rough, x * -2, 1 - rough) + excess, inverse, rough)


def _times_bell(excess: Traced, x: Traced, factor: float, root: Traced) -> Traced:
    """(1 + excess) / (1 + 2 x) exp(-factor root^2), where `factor` is a power of two."""
    square, low = exact_product(root * -factor, root)
    r, n = exponentials.reduce(square, 2 * x.format.bias)
    growth = exponentials.near_zero(r + low)
    half = n >> 1
    mantissa = _over_line(fma(excess, growth, excess) + growth, x)
    return mantissa * exponentials.two_to(half) * exponentials.two_to(n - half)


def _vanishing(x: Traced) -> float:
    """From here on, exp(-x^2) rounds to 0."""
    return math.sqrt((x.format.bias + x.format.fraction_bits + 2) * math.log(2))


def erfc(x: Traced) -> Traced:
    size = abs(x).at_most(_vanishing(x))
    tail = _times_bell(_erfcx_excess(size), size, 1, size)
    return where(x < 0, 2 - tail, tail)


def erfcx(x: Traced) -> PartialResult:
    size = abs(x)
    square, low = exact_product(x, x)
    growth, tail = exponentials.exp(square), _over_line(_erfcx_excess(size), size)
    easy = (x > -math.sqrt(exponentials.largest_argument(x))) & (x < x.format.whole)
    return PartialResult(where(x < 0, fma(fma(growth, low, growth), 2, -tail), tail), ~easy)


def log_ndtr(x: Traced) -> PartialResult:
    size = abs(x) * math.sqrt(0.5)
    excess = _erfcx_excess(size)
    left = fma(x * -0.5, x, logarithms.natural(*logarithms.split((excess + 1) / fma(size, 4, 2))))
    tail = _times_bell(excess, size, 0.5, x.at_most(math.sqrt(2) * _vanishing(x)).at_least(0))
    right = copysign(logarithms.moderate_log1p(tail * -0.5), x.like(-1))
    return PartialResult(where(x < 0, left, right), ~(size < x.format.whole))


def _stepped(x: Traced) -> tuple[Traced, Traced, Traced, Traced]:
    """For 0 < x < `_FAR`: whether x < 5/4, and `t`, `p` and dp/dx. 2 + t lies between 5/4 and 9/4, a whole way from x.

    gamma(x) is gamma(2 + t) / p if x < 5/4, and else gamma(2 + t) p.
    """
    t, below, lowest = x - trunc(x + 0.75), x < 1.25, x < 0.25
    product = where(below, where(lowest, fma(x, x, x), x), 1)
    derivative = where(below, where(lowest, fma(x, 2, 1), 1), 0)
    for step in range(1, int(_FAR) - 1):
        more, factor = x >= step + 1.25, x - step
        grown = where(more, product * factor, product)
        product, derivative = grown, where(more, fma(derivative, factor, product), derivative)
    return below, t, product, derivative


def _is_extreme(x: Traced) -> Traced:
    return ~((x > x.format.least_normal) & (x < x.format.whole))


def log_gamma(x: Traced) -> PartialResult:
    (below, t, product, _), far, inverse = _stepped(x), x >= _FAR, 1 / x
    logarithm = logarithms.natural(*logarithms.split(where(far, x, product)))
    rest = fma(inverse, polynomial(inverse * inverse, STIRLING), math.log(2 * math.pi) / 2 - 0.5)
    near = fma(t, horner(t, LGAMMA, 2), where(below, 0 - logarithm, logarithm))
    return PartialResult(where(far, fma(x - 0.5, logarithm - 1, rest), near), _is_extreme(x))


def digamma(x: Traced) -> PartialResult:
    (below, t, product, derivative), far, (high, low) = _stepped(x), x >= _FAR, x.row(DIGAMMA_ROOT)
    ratio = where(far, 1, derivative) / where(far, x, product)
    rest = ratio * fma(ratio, polynomial(ratio * ratio, FAR_DIGAMMA), -0.5)
    near = fma(t - high - low, horner(t, DIGAMMA, 2), where(below, -ratio, ratio))
    return PartialResult(where(far, logarithms.natural(*logarithms.split(x)) + rest, near), _is_extreme(x))


def polygamma(order: Traced, x: Traced) -> PartialResult:
    """Only of order 0, which is the derivative of `log_gamma`."""
    first = digamma(x)
    return PartialResult(first.easy, first.hard | ~order.equals(0))
