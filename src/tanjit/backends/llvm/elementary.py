"""Elementary functions without branches, so that they run on all lanes at once. Each is within 4 ULP.

They reduce the argument and sum a Taylor series. The constants are derived here from exact fractions.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from tanjit.backends.llvm.text import Operand, V, Variable, Writer, suffix

_ROUND = 1.5 * 2**52
"""Adding this rounds to a whole number, which lands in the low bits."""
_LARGEST_ANGLE = 2.0**20


def _arctan_of_inverse(n: int, sign: int) -> Fraction:
    """atan(1/n) for sign -1, and atanh(1/n) for +1, to 200 bits."""
    return Fraction(sum(sign**k * (2**220 // ((2 * k + 1) * n ** (2 * k + 1))) for k in range(70)), 2**220)


def _pieces(x: Fraction, count: int) -> list[float]:
    """Floats that sum to `x`. All but the last are short, so their products with a 20-bit integer are exact."""
    pieces = []
    for _ in range(count - 1):
        unit = Fraction(2) ** (math.frexp(x)[1] - 32)
        pieces.append(float(round(x / unit) * unit))
        x -= Fraction(pieces[-1])
    return [*pieces, float(x)]


_LN2 = _pieces(2 * _arctan_of_inverse(3, 1), 2)
_HALF_PI = _pieces(8 * _arctan_of_inverse(5, -1) - 2 * _arctan_of_inverse(239, -1), 4)


def _fma(w: Writer, a: Operand, b: Operand, c: Operand) -> V:
    return w.intrinsic("fmuladd", a, b, c)


def _polynomial(w: Writer, x: V, coefficients: Sequence[float]) -> V:
    """Even and odd terms apart, which halves the chain of dependent operations."""
    square, halves = w.mul(x, x), []
    for terms in (coefficients[::2], coefficients[1::2]):
        total: Operand = terms[-1]
        for term in terms[-2::-1]:
            total = _fma(w, total, square, term)
        halves.append(total)
    return _fma(w, halves[1], x, halves[0])


def _as_bits(w: Writer, x: V) -> V:
    return w.convert("bitcast", x, "i64")


def _as_float(w: Writer, x: V) -> V:
    return w.convert("bitcast", x, "double")


def _reduce(w: Writer, x: V, period: Sequence[float]) -> tuple[V, V, V]:
    """`k`, the same in its low bits, and `x - k * period`."""
    shifted = _fma(w, x, 1 / sum(period), _ROUND)
    k = w.sub(shifted, _ROUND)
    for piece in period:
        x = _fma(w, k, -piece, x)
    return k, _as_bits(w, shifted), x


def _two_to(w: Writer, k: V) -> V:
    return _as_float(w, w.binary("shl", _as_bits(w, w.add(k, _ROUND + 1023)), 52))


def _expm1_near_zero(w: Writer, r: V) -> V:
    return _fma(w, w.mul(r, r), _polynomial(w, r, [1 / math.factorial(n) for n in range(2, 14)]), r)


def _at_most(w: Writer, x: V, limit: float) -> V:
    return w.select(w.compare("ogt", x, limit), limit, x)


def _exp(w: Writer, x: V) -> V:
    k, _, r = _reduce(w, _at_most(w, w.select(w.compare("olt", x, -746.0), -746.0, x), 710.0), _LN2)
    half = w.sub(_fma(w, k, 0.5, _ROUND), _ROUND)  # scaling in two steps reaches the denormals and infinity
    return w.mul(w.mul(w.add(_expm1_near_zero(w, r), 1.0), _two_to(w, half)), _two_to(w, w.sub(k, half)))


def _tanh(w: Writer, x: V) -> V:
    k, _, r = _reduce(w, w.mul(_at_most(w, w.intrinsic("fabs", x), 20.0), 2.0), _LN2)
    scale = _two_to(w, k)
    t = _fma(w, scale, _expm1_near_zero(w, r), w.sub(scale, 1.0))
    return w.intrinsic("copysign", w.binary("div", t, w.add(t, 2.0)), x)


def _log(w: Writer, x: V) -> V:
    tiny = w.compare("olt", x, 2.0**-1022)
    root_half = 0x3FE0000000000000 + int((2 * math.sqrt(0.5) - 1) * 2**52)
    moved = w.add(_as_bits(w, w.select(tiny, w.mul(x, 2.0**54), x)), 0x3FF0000000000000 - root_half)
    exponent = _as_float(w, w.binary("or", w.binary("lshr", moved, 52), 0x4330000000000000))
    e = w.sub(exponent, w.select(tiny, *w.alike(x, 2.0**52 + 1023 + 54, 2.0**52 + 1023)[1:]))
    f = w.sub(_as_float(w, w.add(w.binary("and", moved, 2**52 - 1), root_half)), 1.0)
    # log(1 + f) = 2 atanh(s) = f - s (f - tail), where s = f / (2 + f)
    s = w.binary("div", f, w.add(f, 2.0))
    z = w.mul(s, s)
    tail = w.mul(z, _polynomial(w, z, [2 / n for n in range(3, 23, 2)]))
    y = _fma(w, e, _LN2[0], w.add(_fma(w, s, w.sub(tail, f), w.mul(e, _LN2[1])), f))
    special = w.select(w.compare("oeq", x, 0.0), -math.inf, w.select(w.compare("olt", x, 0.0), math.nan, x))
    return w.select(w.both(w.compare("ogt", x, 0.0), w.compare("olt", x, math.inf)), y, special)


def _sine(w: Writer, x: V, quarter_turns: int) -> V:
    _, k, r = _reduce(w, x, _HALF_PI)
    k, z = w.add(k, quarter_turns), w.mul(r, r)
    sine = _fma(w, w.mul(r, z), _polynomial(w, z, [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 9)]), r)
    cosine = _fma(w, z, _polynomial(w, z, [(-1) ** n / math.factorial(2 * n) for n in range(1, 9)]), 1.0)
    y = w.select(w.compare("slt", w.binary("shl", k, 63), 0), cosine, sine)
    y = _as_float(w, w.binary("xor", _as_bits(w, y), w.binary("and", w.binary("shl", k, 62), 2**63)))
    y = y if quarter_turns else w.select(w.compare("oeq", x, 0.0), x, y)
    return _unless(w, w.compare("ugt", w.intrinsic("fabs", x), _LARGEST_ANGLE), "cos" if quarter_turns else "sin", y, x)


def _arctan2(w: Writer, y: V, x: V) -> V:
    across, up = w.intrinsic("fabs", x), w.intrinsic("fabs", y)
    steep = w.compare("ogt", up, across)
    low, high = w.select(steep, across, up), w.select(steep, up, across)
    turned = w.compare("ogt", low, w.mul(high, math.tan(math.pi / 8)))
    t = w.binary("div", w.select(turned, w.sub(low, high), low), w.select(turned, w.add(low, high), high))
    z = w.mul(t, t)
    angle = _fma(w, w.mul(t, z), _polynomial(w, z, [(-1) ** n / (2 * n + 1) for n in range(1, 21)]), t)
    angle = w.select(turned, w.add(angle, math.pi / 4), angle)
    angle = w.select(steep, w.sub(math.pi / 2, angle), angle)
    angle = w.select(w.compare("olt", x, 0.0), w.sub(math.pi, angle), angle)
    extreme = w.either(w.compare("ugt", w.add(up, across), 1e300), w.compare("olt", high, 1e-290))
    return _unless(w, extreme, "atan2", w.intrinsic("copysign", angle, y), y, x)


def _hypot(w: Writer, x: V, y: V) -> V:
    square = _fma(w, x, x, w.mul(y, y))
    zero = w.compare("oeq", w.add(w.intrinsic("fabs", x), w.intrinsic("fabs", y)), 0.0)
    extreme = w.either(w.compare("ugt", square, 1e300), w.both(w.compare("olt", square, 1e-290), w.invert(zero)))
    return _unless(w, extreme, "hypot", w.intrinsic("sqrt", square), x, y)


def _unless(w: Writer, hard: V, name: str, easy: V, *args: V) -> V:
    """`easy`, but the C library's answer in the lanes that are `hard`."""
    result = Variable(w, easy)
    with w.when(w.any(hard), likely=False):
        parameters = [V(f"%x{k}", "double", easy.width) for k in range(len(args))]

        def build(slow: Writer) -> None:
            slow.do(f"ret {from_c(slow, name, *parameters)}")

        helper = w.module.helper(f"slow.{name}.{suffix(easy)}", easy.type, parameters, build, "noinline cold")
        result.set(w.select(hard, w.call(helper, "double", *args, width=easy.width), easy))
    return result.get()


def from_c(w: Writer, name: str, *args: V) -> V:
    """A function of the C library, lane by lane."""
    lanes = [[w.lane(x, k) for x in args] for k in range(args[0].width)]
    return w.from_lanes([w.call(name, "double", *xs, attributes="memory(none) willreturn") for xs in lanes])


INLINE: dict[str, Callable[..., V]] = {
    "exp": _exp,
    "log": _log,
    "tanh": _tanh,
    "sin": lambda w, x: _sine(w, x, 0),
    "cos": lambda w, x: _sine(w, x, 1),
    "atan2": _arctan2,
    "hypot": _hypot,
    "atan": lambda w, x: _arctan2(w, *w.alike(x, 1.0)),
}
"""By the C library's names. They take and give doubles."""
