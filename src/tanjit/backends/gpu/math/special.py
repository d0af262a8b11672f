"""The gamma function, the inverses of the error function, and their kin, with SciPy's names and special values."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import cast

from tanjit.backends.llvm.elementary import statistical
from tanjit.backends.llvm.elementary.coefficients import LGAMMA
from tanjit.backends.llvm.elementary.notation import Traced, copysign, exact_product, fma, horner, sqrt, trunc, where
from tanjit.backends.llvm.special import Tracing
from tanjit.core.routines import series
from tanjit.core.routines.series import Real, cases

_BEYOND_GAMMA = 190
"""From this size on, gamma is infinite or zero."""
_ROOT_PI = math.sqrt(math.pi)


def _is_pole(x: Traced) -> Traced:
    return (x <= 0) & trunc(x).equals(x)


def _gamma_parts(m: Tracing, x: Traced) -> tuple[Traced, Traced]:
    """A numerator and a denominator, by whole steps from near 2. The product carries its errors, so factorials are
    exact. Both are scaled down, so that only their quotient can overflow."""
    whole = m.call("floor", x + 0.75)
    t, below = x - whole, whole < 2
    scale = where(abs(x) > 100, x.like(2.0**-200), 1)

    def step(k: Traced, high: Traced, low: Traced) -> list[Traced]:
        factor = x + where(below, k, -1 - k)
        product, error = exact_product(high, factor)
        return [k + 1, product, fma(low, factor, error)]

    count = abs(whole - 2).at_most(_BEYOND_GAMMA)
    _, high, low = m.iterate(lambda k, *_: k < count, step, 0.0, scale, 0.0)
    near = m.call("exp", t * horner(t, LGAMMA, 2))
    return where(below, near * scale, near * (high + low)), where(below, high + low, scale)


def _sign_of_gamma(m: Tracing, x: Traced) -> Traced:
    half = m.call("floor", x) * 0.5
    negative = where(_is_pole(x), math.nan, where(trunc(half).equals(half), x.like(1), -1))
    return where(x < 0, negative, where(x.equals(x), copysign(1, x), x))


def gamma(m: Tracing, x: Traced) -> Traced:
    above, below = _gamma_parts(m, x)
    size = where(x > _BEYOND_GAMMA, math.inf, where(x < -_BEYOND_GAMMA, 0, abs(above / below)))
    return size * _sign_of_gamma(m, x)


def _reciprocal_gamma(m: Tracing, x: Traced) -> Traced:
    above, below = _gamma_parts(m, x)
    size = where(x > _BEYOND_GAMMA, 0, where(x < -_BEYOND_GAMMA, math.inf, abs(below / above)))
    return where(_is_pole(x) & (x < 0), 0, size * _sign_of_gamma(m, x))


def _log_gamma(m: Tracing, x: Traced) -> Real:
    def reflected() -> Real:
        sine = abs(m.call("sin", (x - m.call("rint", x)) * math.pi))
        return m.call("log", math.pi / (sine * -x)) - cast(Traced, statistical.log_gamma(-x).easy)

    return cases(
        m,
        (_is_pole(x), lambda: math.inf),
        (x > 1, lambda: x * (m.call("log", x) - 1)),
        (abs(x) < 2.0**-60, lambda: -m.call("log", abs(x))),
        (x > -20, lambda: m.call("log", abs(m.call("tgamma", x)))),
        otherwise=reflected,
    )


def _erfcx(m: Tracing, x: Traced) -> Traced:
    square, low = exact_product(x, x)
    return where(x > 0, (1 / _ROOT_PI) / x, m.call("exp", square) * (2 + 2 * where(x > -27, low, 0)))


def _newton(m: Tracing, first: Traced, change: Callable[[Traced], Traced]) -> Traced:
    root: Traced = m.iterate(lambda k, _: k < 6, lambda k, y: (k + 1, y - change(y)), 0.0, first)[1]
    return root


def _of_centre(m: Tracing, x: Traced) -> Traced:
    """The inverse of erf, for |x| <= 1/2."""
    return _newton(m, x * (_ROOT_PI / 2), lambda y: (m.call("erf", y) - x) * m.call("exp", y * y) * (_ROOT_PI / 2))


def _of_tail(m: Tracing, x: Traced) -> Traced:
    """The inverse of erfc, for x <= 1/2. Newton's method runs on its logarithm, which is nearly a parabola."""
    logarithm = m.call("log", x)

    def change(y: Traced) -> Traced:
        scaled = cast(Traced, statistical.erfcx(y).easy)
        return (fma(y, y, logarithm) - m.call("log", scaled)) * scaled * (_ROOT_PI / 2)

    return where(x.equals(0), math.inf, _newton(m, sqrt(-logarithm), change))


def _inverse(m: Tracing, centre: Traced, tail: Traced) -> Traced:
    """Of erf at `centre`, where `tail` is 1 - |centre|. Whichever is the smaller must be exact."""
    return m.branch(abs(centre) <= 0.5, lambda: _of_centre(m, centre), lambda: copysign(_of_tail(m, tail), centre))


def _erfcinv(m: Tracing, x: Traced) -> Traced:
    return -_inverse(m, x - 1, where(x > 1, 2 - x, x))


HARD: dict[str, Callable[..., Real]] = {
    "gammaln": _log_gamma,
    "psi": series.digamma,
    "erfcx": _erfcx,
    "log_ndtr": lambda m, x: where(x > 0, -0.0, x * -0.5 * x),
}
"""Each holds only where the formula of its name does not."""
WHOLE: dict[str, Callable[..., Real]] = {
    "gamma": lambda m, x: m.call("tgamma", x),
    "rgamma": _reciprocal_gamma,
    "gammasgn": _sign_of_gamma,
    "erfinv": lambda m, x: _inverse(m, x, 1 - abs(x)),
    "erfcinv": _erfcinv,
    "ndtri": lambda m, x: 0 - _erfcinv(m, x + x) * math.sqrt(2),
}
