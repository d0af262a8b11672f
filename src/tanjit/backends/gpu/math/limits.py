"""The elementary functions where their formulas give up: huge angles, the ends of the range, infinities and NaN."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

from tanjit.backends.llvm.elementary import circular, exponentials, logarithms
from tanjit.backends.llvm.elementary.coefficients import LN2
from tanjit.backends.llvm.elementary.notation import (
    Traced,
    copysign,
    exact_product,
    exact_sum,
    fma,
    polynomial,
    sqrt,
    trunc,
    where,
)
from tanjit.backends.llvm.special import Tracing
from tanjit.backends.llvm.text import V, literal
from tanjit.core.routines.series import Real

_LEAST_NORMAL, _BIAS, _FRACTION = 2.0**-1022, 1023, 2**52 - 1
_TURN_WORDS = 20
"""Of 64 bits. The first is before the point, and the last three are those that matter to the largest double."""


def _is_nan(x: Traced) -> Traced:
    return ~x.equals(x)


def _is_ordinary(x: Traced) -> Traced:
    return (abs(x) > 0) & (abs(x) < math.inf)


def _normal(x: Traced) -> tuple[Traced, Traced]:
    """A normal number, and the power of two that takes it back to `x`."""
    tiny = abs(x) < _LEAST_NORMAL
    return where(tiny, x * 2.0**54, x), where(tiny, x.like(-54), 0)


# Exponents and remainders


def _logb(m: Tracing, x: Traced) -> Traced:
    size, shift = _normal(abs(x))
    return where(_is_ordinary(x), logarithms.unbiased(size.bits) + shift, where(x.equals(0), -math.inf, abs(x)))


def _scale(m: Tracing, x: Traced, n: Traced) -> Traced:
    """In two steps, of which only the second rounds."""
    mantissa = copysign(((_normal(x)[0].bits & _FRACTION) | x.format.pattern(1)).as_float, x)
    biased = ((_logb(m, x) + n).at_least(-1100).at_most(1100) + (2.0**52 + 2 * _BIAS)).bits & _FRACTION
    half = biased >> 1
    return where(_is_ordinary(x), mantissa * exponentials.two_to(half) * exponentials.two_to(biased - half), x)


def _fmod(m: Tracing, x: Traced, y: Traced) -> Real:
    """Long division, fifty bits at a time."""
    divisor = abs(y)

    def step(rest: Traced) -> list[Traced]:
        multiple = _scale(m, divisor, (_logb(m, rest) - _logb(m, divisor) - 50).at_least(0))
        rest = fma(-trunc(rest / multiple), multiple, rest)
        return [where(rest < 0, rest + multiple, rest)]

    size = where((abs(x) < math.inf) & (divisor > 0), abs(x), math.nan)
    return copysign(m.iterate(lambda rest: rest >= divisor, step, size)[0], x)


def _remainder(m: Tracing, x: Traced, y: Traced) -> Traced:
    divisor = abs(y)
    rest = m.call("fmod", abs(x), divisor + divisor)
    once = rest - divisor
    return where(rest + rest > divisor, where(once + once >= divisor, once - divisor, once), rest).flipped(x.sign_bit)


def _hypot(m: Tracing, x: Traced, y: Traced) -> Traced:
    scale = where(abs(x) + abs(y) > 1, x.like(2.0**-600), 2.0**600)
    p, q = x * scale, y * scale
    return where(abs(x).equals(math.inf) | abs(y).equals(math.inf), math.inf, sqrt(fma(p, p, q * q)) / scale)


# Angles


def _turns_in_a_radian() -> list[int]:
    """The words of 1 / (2 pi), by Machin's formula."""
    one = 1 << 64 * _TURN_WORDS

    def arccot(n: int) -> int:
        return sum((-1) ** k * (one // n ** (2 * k + 1) // (2 * k + 1)) for k in range(16 * _TURN_WORDS))

    turns = one * one // (32 * arccot(5) - 8 * arccot(239))
    return [turns >> 64 * k & (2**64 - 1) for k in range(_TURN_WORDS, 0, -1)]


def _cos_and_sin(m: Tracing, x: Traced) -> tuple[Traced, Traced]:
    """Payne and Hanek's reduction: |x| is a whole number times 2^e, and the bits of 2^e / (2 pi) before the point
    give only whole turns. From the next 192, the angle is found as a fraction of a turn."""
    w, raw, table = m.w, abs(x).bits, _turns_in_a_radian()
    place = ((raw >> 52) + (64 - _BIAS - 52)).value
    first, shift = w.binary("lshr", place, 6), w.convert("zext", w.binary("and", place, 63), "i128")

    def word(k: int) -> V:
        found = literal(0)
        for j, bits in enumerate(table[k:]):
            found = w.select(w.compare("eq", first, j), literal(bits), found)
        return w.convert("zext", found, "i128")

    words, whole = [word(k) for k in range(4)], w.convert("zext", ((raw & _FRACTION) | 2**52).value, "i128")
    pairs = (w.binary("or", w.binary("shl", a, 64), b) for a, b in zip(words, words[1:]))  # noqa: RUF007
    high, middle, low = (Traced(w, w.mul(w.binary("lshr", w.binary("shl", pair, shift), 64), whole)) for pair in pairs)
    turn = (high << 64) + middle + (low >> 64)
    quarters, above, below = (
        w.convert("trunc", part.value, "i64") for part in ((turn + 2**125) >> 126, turn >> 62, turn << 2)
    )
    rest = fma(
        Traced(w, w.convert("uitofp", below, "double")), 2.0**-64, Traced(w, w.convert("sitofp", above, "double"))
    )
    cosine, sine = circular.cos_and_sin(where(abs(x) < math.inf, rest * (math.pi * 2.0**-65), math.nan))
    return circular.turned(Traced(w, quarters), sine, cosine, x)


def _tan(m: Tracing, x: Traced) -> Traced:
    cosine, sine = _cos_and_sin(m, x)
    return sine / cosine


def _arctan2(m: Tracing, y: Traced, x: Traced) -> Traced:
    is_infinite, size = abs(x).equals(math.inf) | abs(y).equals(math.inf), abs(x) + abs(y)
    scale = where(size > 1, x.like(0.25), 2.0**200)
    up, across = (where(is_infinite, copysign(where(abs(z) < math.inf, z.like(0), 1), z), z * scale) for z in (y, x))
    return where(_is_nan(size), size, circular.angle_of(up, where(size.equals(0), copysign(1, x), across)))


# Powers and logarithms


def _long_log(x: Traced) -> tuple[Traced, Traced]:
    """The logarithm of an ordinary positive number as a rounded sum and what it lacks, to about 66 bits."""
    normal, shift = _normal(x)
    (e, f), (high, low) = logarithms.split(normal), x.row(LN2)
    e, s = e + shift, f / (f + 2)
    s_low = fma(-s, f, fma(s, -2, f)) / (f + 2)
    z, z_low = exact_product(s, s)
    cube, cube_low = exact_product(z, s)
    third, third_low = exact_product(cube, x.like(2 / 3))
    third_low += fma(cube, float(Fraction(2, 3) - Fraction(2 / 3)), fma(z_low, s, cube_low) * (2 / 3))
    tail = cube * z * polynomial(z, [2 / k for k in range(5, 29, 2)]) + third_low + s_low * 2 / (1 - z)
    head, first = exact_sum(e * high, s + s)
    head, second = exact_sum(head, third)
    return exact_sum(head, fma(e, low, tail) + (first + second))


def _log(m: Tracing, x: Traced) -> Traced:
    """It nearly always rounds as Python's does, which `int(log(n) / log(2))` counts on."""
    return where((x > 0) & (x < math.inf), _long_log(x)[0], where(x.equals(0), -math.inf, where(x < 0, math.nan, x)))


def _power(m: Tracing, x: Traced, y: Traced) -> Traced:
    size, half = abs(x), y * 0.5
    head, tail = _long_log(size)
    large, small = exact_product(y, head)
    r, n = exponentials.reduce(exponentials.clamped(large), 2 * _BIAS)
    value = exponentials.scaled(exponentials.near_zero(r + where(abs(large) < 800, fma(y, tail, small), 0)), n)
    value = where(size.equals(1), 1, value)
    is_whole = trunc(y).equals(y)
    value = where(is_whole & trunc(half).differs(half), copysign(value, x), value)
    value = where(((x < 0) & ~is_whole) | _is_nan(x) | _is_nan(y), math.nan, value)
    return where(y.equals(0) | x.equals(1), 1, value)


def _half_exp(m: Tracing, x: Traced) -> Traced:
    root = m.call("exp", abs(x) * 0.5)
    return root * 0.5 * root


HARD: dict[str, Callable[..., Real]] = {
    "expm1": lambda m, x: m.call("exp", x),
    "sinh": lambda m, x: copysign(_half_exp(m, x), x),
    "cosh": _half_exp,
    "log1p": lambda m, x: m.call("log", x + 1),
    "asinh": lambda m, x: copysign(m.call("log", abs(x)) + math.log(2), x),
    "acosh": lambda m, x: where(x < 1, math.nan, m.call("log", x) + math.log(2)),
    "atanh": lambda m, x: where(abs(x).equals(1), x * math.inf, math.nan),
    "cos": lambda m, x: _cos_and_sin(m, x)[0],
    "sin": lambda m, x: _cos_and_sin(m, x)[1],
    "tan": _tan,
    "atan2": _arctan2,
    "pow": _power,
    "hypot": _hypot,
    "fmod": _fmod,
}
"""Each holds only where the formula of its name does not."""
WHOLE: dict[str, Callable[..., Real]] = {
    "log": _log,
    "logb": _logb,
    "ldexp": lambda m, x, n: _scale(m, x, Traced(m.w, m.w.convert("sitofp", n.value, "double"))),
    "remainder": _remainder,
}
