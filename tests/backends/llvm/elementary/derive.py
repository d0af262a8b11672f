"""Derive the constants of the elementary functions. Run this file to write `coefficients.py` anew.

A polynomial is the weighted least-squares fit at Chebyshev's nodes, which is close to the minimax one.
It has the fewest terms that keep its share of the relative error under `TOLERANCE`.
"""

import itertools
import textwrap
from pathlib import Path

import mpmath as mp
import numpy as np

TARGET = Path(__file__).parents[4] / "src/tanjit/backends/llvm/elementary/coefficients.py"
TOLERANCE = 0.4
"""In roundings, each of which is half of the format's epsilon."""
NODES = 96
FORMATS = {"double": np.float64, "float": np.float32}


def fit(function, low, high, weight, dtype):
    """`weight(x)` turns an error of the polynomial into a relative error of the result."""
    xs = [(low + high + (high - low) * mp.cospi(mp.mpf(2 * k + 1) / (2 * NODES))) / 2 for k in range(NODES)]
    points = [(x, function(x), abs(weight(x))) for x in xs]
    moments, right = [], []
    for n in itertools.count(1):
        moments += [mp.fsum(w * w * x**k for x, _, w in points) for k in range(len(moments), 2 * n - 1)]
        right.append(mp.fsum(w * w * y * x ** (n - 1) for x, y, w in points))
        terms = list(mp.lu_solve([moments[k : k + n] for k in range(n)], right))
        if all(abs(mp.polyval(terms[::-1], x) - y) * w < TOLERANCE * np.finfo(dtype).eps / 2 for x, y, w in points):
            return [dtype(term) for term in terms]


def pieces(x, count, dtype, spare=0):
    """Floats that sum to `x`. The first ends in `spare` zero bits, so its product with a small integer is exact."""
    with mp.workprec(np.finfo(dtype).nmant + 1 - spare):
        first = +x
    return [dtype(first), *(pieces(x - first, count - 1, dtype) if count > 1 else ())]


def erfcx(x):
    return mp.erfc(x) * mp.exp(x * x)


def constants(dtype):
    """By name: what it is, and its numbers."""
    info, root, ln2 = np.finfo(dtype), mp.sqrt, +mp.ln2
    # The multiple of a period is estimated in rounded arithmetic, so what is left may pass half a period.
    octave, octant = ln2 / 2 * 1.001, (mp.pi / 4 * (1.01 if dtype is np.float32 else 1.0001)) ** 2
    ratio, tangent = (3 - root(8)) ** 2 * 1.001, mp.tan(mp.pi / 8) ** 2
    certain = mp.erfinv(1 - mp.mpf(float(info.eps)) / 16)
    minimum = mp.findroot(mp.digamma, 1.46)

    def on(function, low, high, weight=lambda x: 1):
        return fit(function, mp.mpf(low), mp.mpf(high), weight, dtype)

    def odd(function, high, weight=lambda z: z):
        return on(lambda z: (function(root(z)) / root(z) - 1) / z, 0, high, weight)

    def scaled_erfc(q):
        x = 3 * (1 + q) / (1 - q)
        return ((1 + 2 * x) * erfcx(x) - 1) / (1 + q)

    def stirling(z):
        x = 1 / root(z)
        return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x

    common = {
        "LN2": ("Pieces of log(2).", pieces(ln2, 2, dtype, info.nexp)),
        "LOG10_2": ("Pieces of log10(2).", pieces(mp.log10(2), 2, dtype)),
        "HALF_PI": ("Pieces of pi / 2.", pieces(mp.pi / 2, 3, dtype)),
        "EXP": (
            "exp(r) = 1 + r + r^2 P(r), for |r| <= log(2) / 2.",
            on(lambda r: (mp.expm1(r) - r) / r**2, -octave, octave, lambda r: r),
        ),
        "LOG": (
            "2 atanh(s) = 2 s + s^3 P(s^2), for |s| <= 3 - sqrt(8).",
            on(lambda z: 2 * (mp.atanh(root(z)) / root(z) - 1) / z, 0, ratio, lambda z: z / 2),
        ),
        "FINE_LOG": (
            "The same, with the error small beside the last term alone.",
            on(lambda z: 2 * (mp.atanh(root(z)) / root(z) - 1) / z, 0, ratio, lambda z: 1.5),
        ),
        "CBRT": (
            "cbrt(m) = P(m) for 1 <= m <= 2, to a third of the digits.",
            on(mp.cbrt, 1, 2, lambda m: float(info.eps) ** (2 / 3) / 2),
        ),
        "SIN": ("sin(r) = r + r^3 P(r^2), for |r| <= pi / 4.", odd(mp.sin, octant)),
        "COS": (
            "cos(r) = 1 + r^2 P(r^2), for |r| <= pi / 4.",
            on(lambda z: (mp.cos(root(z)) - 1) / z, 0, octant, lambda z: z),
        ),
        "ASIN": ("asin(s) = s + s^3 P(s^2), for |s| <= 1 / 2.", odd(mp.asin, 0.25)),
        "ATAN": ("atan(t) = t + t^3 P(t^2), for |t| <= tan(pi / 8).", odd(mp.atan, tangent)),
        "ERF": (
            "erfc(x) = exp(-x - x P(x)), from 0 to where erf rounds to 1, with the error small beside erf.",
            on(lambda x: -mp.log(mp.erfc(x)) / x - 1, 0, certain, lambda x: x * mp.erfc(x) / mp.erf(x)),
        ),
        "ERFCX": (
            "(1 + 2 x) erfcx(x) = 1 + (1 + q) P(q), where q = (x - 3) / (x + 3) and x >= 0.",
            on(scaled_erfc, -1, 1, lambda q: 1 + q),
        ),
    }
    if dtype is np.float32:
        return common
    return common | {
        "DIGAMMA_ROOT": ("Pieces of the positive root of digamma, less 2.", pieces(minimum - 2, 2, dtype)),
        "LGAMMA": (
            "lgamma(2 + t) = t P(t), for -3 / 4 <= t <= 1 / 4.",
            on(lambda t: mp.loggamma(2 + t) / t, -0.75, 0.25, lambda t: t / mp.loggamma(2 + t)),
        ),
        "STIRLING": (
            "lgamma(x) = (x - 1 / 2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x, for x >= 7.",
            on(stirling, 0, 1 / 49, lambda z: root(z) / 6),
        ),
        "DIGAMMA": (
            "digamma(2 + t) = (2 + t - root) P(t), for -3 / 4 <= t <= 1 / 4.",
            on(lambda t: mp.digamma(2 + t) / (2 + t - minimum), -0.75, 0.25),
        ),
        "FAR_DIGAMMA": (
            "digamma(x) = log(x) - 1 / (2 x) + P(1 / x^2) / x^2, for x >= 7.",
            on(lambda z: (mp.digamma(1 / root(z)) + mp.log(z) / 2 + root(z) / 2) / z, 0, 1 / 49, lambda z: z),
        ),
    }


def source():
    with mp.workdps(70):
        tables = {element: constants(dtype) for element, dtype in FORMATS.items()}
    lines = [
        '"""Constants by float type, lowest power first. `tests/backends/llvm/elementary/derive.py` writes them."""',
        "\n# fmt: off",
    ]
    for name, (meaning, _) in tables["double"].items():
        lines.append(f"{name} = {{")
        for element in (element for element in tables if name in tables[element]):
            numbers = ", ".join(map(str, tables[element][name][1]))
            lines += textwrap.wrap(f'"{element}": [{numbers}],', 120, initial_indent=" " * 4, subsequent_indent=" " * 8)
        lines += ["}", f'"""{meaning}"""']
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    TARGET.write_text(source())
