"""The trigonometric functions and their inverses."""

from __future__ import annotations

import math

from tanjit.backends.llvm.elementary.coefficients import ASIN, ATAN, COS, HALF_PI, SIN
from tanjit.backends.llvm.elementary.notation import (
    PartialResult,
    Traced,
    copysign,
    fma,
    nearest_whole,
    polynomial,
    sqrt,
    where,
)

_LARGEST_ANGLE = {"double": 2.0**36, "float": 2.0**17}
"""Up to here, the count of quarter turns is estimated well enough for the polynomials' range."""


def _within_octant(x: Traced) -> tuple[Traced, Traced, Traced]:
    """The quarter turns in |x|, and the sine and cosine of the rest. LLVM shares this between functions of one x."""
    r = abs(x)
    k, turns = nearest_whole(r, 2 / math.pi)
    for piece in x.row(HALF_PI):
        r = fma(k, -piece, r)
    z = r * r
    return turns, fma(r * z, polynomial(z, SIN), r), fma(z, polynomial(z, COS), 1)


def is_large_angle(x: Traced) -> Traced:
    return abs(x) > _LARGEST_ANGLE[x.format.element]


def cos_and_sin(x: Traced) -> tuple[Traced, Traced]:
    return turned(*_within_octant(x), x)


def turned(turns: Traced, sine: Traced, cosine: Traced, x: Traced) -> tuple[Traced, Traced]:
    """The cosine and sine of x, from the quarter turns in |x| and the sine and cosine of the rest."""
    odd = turns.is_odd
    return (
        where(odd, sine, cosine).flipped((turns + 1).to_sign(1)),
        where(odd, cosine, sine).flipped(turns.to_sign(1) ^ x.sign_bit),
    )


def cos(x: Traced) -> PartialResult:
    return PartialResult(cos_and_sin(x)[0], is_large_angle(x))


def sin(x: Traced) -> PartialResult:
    return PartialResult(cos_and_sin(x)[1], is_large_angle(x))


def tan(x: Traced) -> PartialResult:
    cosine, sine = cos_and_sin(x)
    return PartialResult(sine / cosine, is_large_angle(x))


def _folded_arcsin(x: Traced) -> tuple[Traced, Traced]:
    """Whether |x| > 1/2, and there arccos(|x|) / 2, but elsewhere arcsin(|x|)."""
    size = abs(x)
    outer = size > 0.5
    z = where(outer, fma(size, -0.5, 0.5), x * x)
    s = where(outer, sqrt(z), size)
    return outer, fma(s * z, polynomial(z, ASIN), s)


def arcsin(x: Traced) -> Traced:
    (outer, angle), (high, low, _) = _folded_arcsin(x), x.row(HALF_PI)
    return copysign(where(outer, fma(angle, -2, high) + low, angle), x)


def arccos(x: Traced) -> Traced:
    outer, angle = _folded_arcsin(x)
    return where(outer, where(x < 0, fma(angle, -2, math.pi), angle + angle), math.pi / 2 - copysign(angle, x))


def _first_quadrant(up: Traced, across: Traced) -> Traced:
    steep = up > across
    low, high = where(steep, across, up), where(steep, up, across)
    is_turned = low > high * math.tan(math.pi / 8)
    t = where(is_turned, low - high, low) / where(is_turned, low + high, high)
    z = t * t
    angle = fma(t * z, polynomial(z, ATAN), t)
    angle = where(is_turned, angle + math.pi / 4, angle)
    return where(steep, math.pi / 2 - angle, angle)


def arctan(x: Traced) -> Traced:
    return copysign(_first_quadrant(abs(x), x.like(1)), x)


def angle_of(y: Traced, x: Traced) -> Traced:
    """arctan2, where |x| + |y| is far from the ends of the range of floats."""
    angle = _first_quadrant(abs(y), abs(x))
    return copysign(where(x < 0, math.pi - angle, angle), y)


def arctan2(y: Traced, x: Traced) -> PartialResult:
    size, least = abs(x) + abs(y), x.format.least_normal * x.format.whole
    return PartialResult(angle_of(y, x), ~((size > least) & (size < math.inf)))
