"""Special functions that neither the C library nor SciPy offers to native code, as series and continued fractions.

Each is written once, for any `Arithmetic`: the interpreter runs it on floats, and a back end on values that emit code.
Every loop ends after a bounded number of steps for any argument, NaN and infinity too.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, Protocol

import numpy as np

Real = Any
"""A double with Python's operators. Comparisons combine by `&` and `|`."""
Lazy = Callable[[], Real]


class Arithmetic(Protocol):
    def call(self, name: str, *xs: Real) -> Real:
        """A function of the C library."""

    def branch(self, condition: Any, then: Lazy, otherwise: Lazy) -> Real: ...

    def iterate(self, going: Callable[..., Any], step: Callable[..., Sequence[Real]], *state: Real) -> Sequence[Real]:
        """Replace the state by `step(*state)` for as long as `going(*state)`."""


class Floats:
    """The arithmetic that computes at once."""

    def call(self, name: str, *xs: Real) -> Real:
        if name != "tgamma":
            return getattr(np, name)(*xs)
        try:
            return np.float64(math.gamma(*xs))
        except ValueError:
            return np.copysign(np.inf, xs[0]) if xs[0] == 0 else np.float64(np.nan)
        except OverflowError:
            return np.copysign(np.inf, xs[0])

    def branch(self, condition: Any, then: Lazy, otherwise: Lazy) -> Real:
        return np.float64(then() if condition else otherwise())

    def iterate(self, going: Callable[..., Any], step: Callable[..., Sequence[Real]], *state: Real) -> Sequence[Real]:
        values: Sequence[Real] = [np.float64(x) for x in state]
        while going(*values):
            values = step(*values)
        return values


def _even_bernoulli(count: int) -> dict[int, float]:
    numbers = [Fraction(1)]
    for n in range(1, 2 * count + 1):
        numbers.append(-sum((math.comb(n + 1, k) * x for k, x in enumerate(numbers)), Fraction(0)) / (n + 1))
    return {n: float(numbers[n]) for n in range(2, 2 * count + 1, 2)}


_BERNOULLI = _even_bernoulli(9)
_FAR = 10.0
"""From here on, the asymptotic series in those numbers reach full precision."""
NEGLIGIBLE = 2.0**-60


def horner(x: Real, coefficients: Sequence[Real]) -> Real:
    return functools.reduce(lambda total, c: total * x + c, coefficients[-2::-1], coefficients[-1])


def cases(m: Arithmetic, *arms: tuple[Any, Lazy], otherwise: Lazy) -> Real:
    if not arms:
        return otherwise()
    return m.branch(*arms[0], lambda: cases(m, *arms[1:], otherwise=otherwise))


def digamma_parts(m: Arithmetic, x: Real) -> tuple[Real, Real]:
    """For x > 0, `far` and `rest` such that digamma is `log(far) - rest`."""
    far, passed = m.iterate(lambda z, _: z < _FAR, lambda z, total: (z + 1, total + 1 / z), x, 0.0)
    r = 1 / (far * far)
    return far, passed + 0.5 / far + r * horner(r, [b / n for n, b in _BERNOULLI.items()])


def digamma(m: Arithmetic, x: Real) -> Real:
    def positive(z: Real) -> Real:
        far, rest = digamma_parts(m, z)
        return m.call("log", far) - rest

    offset = x - m.call("rint", x)
    return cases(
        m,
        (x > 0, lambda: positive(x)),
        (x == 0, lambda: -1 / x),
        (m.call("fabs", offset) > 0, lambda: positive(1 - x) - math.pi / m.call("tan", math.pi * offset)),
        otherwise=lambda: math.nan,
    )


def hurwitz(m: Arithmetic, s: Real, x: Real) -> Real:
    """The sum of (x + k)^-s for x > 0: the first terms one by one, and the rest by Euler and Maclaurin."""
    _, head = m.iterate(lambda k, _: k < _FAR, lambda k, total: (k + 1, total + m.call("pow", x + k, -s)), 0.0, 0.0)
    far = x + _FAR
    tail, factor = 1 / (s - 1) + 0.5 / far, s / (far * far)
    for n, b in _BERNOULLI.items():
        tail = tail + factor * (b / math.factorial(n))
        factor = factor * ((s + (n - 1)) / far) * ((s + n) / far)
    return head + tail * m.call("pow", far, 1 - s)


def polygamma(m: Arithmetic, n: Real, x: Real) -> Real:
    """The n-th derivative of digamma."""
    s, sign, below = n + 1, m.call("pow", -1.0, n + 1), m.call("floor", x)

    def reflected() -> Real:
        return hurwitz(m, s, x - below) + sign * (hurwitz(m, s, below + 1 - x) - hurwitz(m, s, 1 - x))

    def zeta() -> Real:
        return cases(m, (x > 0, lambda: hurwitz(m, s, x)), (x == below, lambda: math.inf), otherwise=reflected)

    return cases(
        m,
        (n == 0, lambda: digamma(m, x)),
        (n > 0, lambda: sign * m.call("tgamma", s) * zeta()),
        otherwise=lambda: math.nan,
    )


def log_ratio(m: Arithmetic, x: Real, a: Real) -> Real:
    near = m.call("fabs", x - a) < 0.5 * a
    return m.branch(near, lambda: m.call("log1p", (x - a) / a), lambda: m.call("log", x) - m.call("log", a))


def gamma_density(m: Arithmetic, a: Real, x: Real) -> Real:
    """x^(a-1) e^-x / gamma(a)."""

    def small() -> Real:
        # Half of the exponential at a time, which underflows no sooner than the result.
        half = m.call("exp", -0.5 * x)
        return m.branch(half == 0, lambda: 0.0, lambda: m.call("pow", x, a - 1) * half / m.call("tgamma", a) * half)

    def by_stirling() -> Real:
        correction = horner(1 / (a * a), [b / (n * (n - 1)) for n, b in _BERNOULLI.items()]) / a
        return m.call("exp", (a - 1) * log_ratio(m, x, a) - (x - a) - correction) / m.call("sqrt", 2 * math.pi * a)

    return cases(
        m,
        ((a > 0) & (x == math.inf), lambda: 0.0),
        ((a >= _FAR) & (x >= 0), by_stirling),
        ((a >= 0) & (x >= 0), small),
        otherwise=lambda: math.nan,
    )


def bessel_i(m: Arithmetic, n: Real, x: Real) -> Real:
    """The modified Bessel function of the first kind, of a small whole order."""
    size, order = m.call("fabs", x), m.call("fabs", n)

    def summed(ratio: Callable[[Real], Real]) -> Real:
        def step(k: Real, term: Real, total: Real) -> Sequence[Real]:
            return k + 1, term * ratio(k), total + term

        return m.iterate(lambda _, term, total: m.call("fabs", term) > NEGLIGIBLE * total, step, 1.0, 1.0, 0.0)[-1]

    def near() -> Real:
        first = m.call("pow", size / 2, order) / m.call("tgamma", order + 1)
        return first * summed(lambda k: size * size / (4 * k * (k + order)))

    def far() -> Real:
        total = summed(lambda k: ((2 * k - 1) * (2 * k - 1) - 4 * order * order) / (8 * k * size))
        return m.call("exp", size) / m.call("sqrt", 2 * math.pi * size) * total

    return m.branch(size < 25 + order * order, near, far) * m.call("pow", m.call("copysign", 1.0, x), order)
