"""Derivatives of the regularised incomplete gamma and beta functions by their shapes, as `series` has its functions.

Each runs the function's own series or continued fraction on jets.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from tanjit.core.routines.jets import Jet, Orders
from tanjit.core.routines.series import (
    NEGLIGIBLE,
    Arithmetic,
    Real,
    cases,
    digamma_parts,
    gamma_density,
    horner,
    hurwitz,
    log_ratio,
)

_HUGE_SHAPE = 1e8
"""From here on, the series of the incomplete gamma function is long, and two terms in 1/a are as good."""
_MOST_TERMS = 1e6
"""The fraction of the incomplete beta function takes about the cube root of the smaller shape."""


def _log_gamma(m: Arithmetic, order: int, x: Real) -> Real:
    """Its derivative of an order from 2."""
    return hurwitz(m, float(order), x) * float((-1) ** order * math.factorial(order - 1))


def _relative_gamma_density(m: Arithmetic, order: int, a: Real, x: Real) -> Jet:
    def of_logarithm(k: Orders) -> Real:
        if k[0] > 1:
            return -_log_gamma(m, k[0], a)
        far, rest = digamma_parts(m, a)
        return log_ratio(m, x, far) + rest

    return Jet.relative((order,), of_logarithm)


def gammainc(order: int, m: Arithmetic, a: Real, x: Real) -> Real:
    (shape,) = Jet.variables((order,), a)

    def series() -> Jet:
        # The function is the sum of gamma_density(c, x) for c = a + 1, a + 2, ...
        def step(k: Real, *state: Real) -> Sequence[Real]:
            term, total = shape.several(state)
            return k + 1, *(term * x / (shape + k)).flat(), *(total + term).flat()

        start = 1.0, *shape.like(1.0).flat(), *shape.like(0.0).flat()
        return shape.several(m.iterate(lambda k, term, *_: term > NEGLIGIBLE, step, *start)[1:])[1]

    def fraction() -> Jet:
        # The complement is x density / f(0), where f(k - 1) = x + 2k - 1 - a + k (a - k) / f(k). It is run backwards
        # from a depth that is enough: a test of convergence would stop too early at a whole `a`.
        def step(k: Real, *f: Real) -> Sequence[Real]:
            return k - 1, *(-shape + x + (2 * k - 1) + (shape - k) * k / shape.several(f)[0]).flat()

        depth = m.call("floor", 16 + 140 / x + 12 * m.call("cbrt", a))
        _, *f = m.iterate(lambda k, *_: k > 0, step, depth, *(-shape + x + (2 * depth + 1)).flat())
        return -shape / shape.several(f)[0]

    def summed(density: Real) -> Real:
        first = _relative_gamma_density(m, order, a + 1, x)  # at `a` itself there would be poles that cancel
        rest = m.branch(x < a + 1, lambda: (first * series()).highest, lambda: (first * fraction()).highest)
        return density / a * x * rest

    def asymptotic(density: Real) -> Real:
        # How fast a quantile moves with `a`. The density is not zero, so |u| < 0.004.
        (lower,) = Jet.variables((order - 1,), a)
        u, one = (-lower + x) / lower, lower.like(1.0)
        speed = horner(u, [one, *(one * ((-1) ** (k + 1) / (k * (k + 1))) for k in range(1, 8))]) + one / (lower * 6.0)
        return -density * (_relative_gamma_density(m, order - 1, a, x) * speed).highest

    def inside() -> Real:
        density = gamma_density(m, a, x)
        return cases(
            m,
            (density == 0, lambda: 0.0),
            (a > _HUGE_SHAPE, lambda: asymptotic(density)),
            otherwise=lambda: summed(density),
        )

    return cases(
        m,
        ((a > 0) & (x > 0) & (a < math.inf), inside),
        ((a > 0) & (x >= 0) & ((a < math.inf) | (x < math.inf)), lambda: 0.0),
        otherwise=lambda: math.nan,
    )


def _beta_fraction(m: Arithmetic, a: Jet, b: Jet, x: Real) -> Jet:
    """By Steed's method, whose changes are products. So their derivatives go on where a whole `b` ends the value."""

    def deepened(numerator: Jet, ratio: Jet, change: Jet, total: Jet) -> tuple[Jet, Jet, Jet]:
        product = numerator * ratio
        ratio = a.like(1.0) / (product + 1.0)
        change = -product * ratio * change
        return ratio, change, total + change

    def odd(k: Real) -> Jet:
        numerator: Jet = -(a + k) / (a + 2 * k) * (a + b + k) / (a + (2 * k + 1)) * x
        return numerator

    def step(k: Real, *state: Real) -> Sequence[Real]:
        even = (b - k) / (a + (2 * k - 1)) / (a + 2 * k) * (k * x)
        return k + 1, *(part for jet in deepened(odd(k), *deepened(even, *a.several(state))) for part in jet.flat())

    def going(k: Real, *state: Real) -> Any:
        _, change, total = (jet.flat() for jet in a.several(state))
        matters = (m.call("fabs", d) > NEGLIGIBLE * m.call("fabs", t) for d, t in zip(change, total))
        return functools.reduce(operator.or_, matters) & (k < _MOST_TERMS)

    start = (part for jet in deepened(odd(0.0), *[a.like(1.0)] * 3) for part in jet.flat())
    return a.several(m.iterate(going, step, 1.0, *start)[1:])[2]


def _lower_beta(m: Arithmetic, orders: Orders, a: Real, b: Real, x: Real, logarithms: Sequence[Real]) -> Real:
    """Below the mean, and but for the factor `x (1 - x) density`. The `logarithms` are of `x` and `1 - x`."""
    of_sum = functools.cache(lambda order: _log_gamma(m, order, a + b + 1))

    def of_logarithm(k: Orders) -> Real:
        """Of `x^a (1 - x)^b (a + b)! / (a! b!)`, which has no poles."""
        if all(k):
            return of_sum(sum(k))
        shape, logarithm = (a, logarithms[0]) if k[0] else (b, logarithms[1])
        if sum(k) > 1:
            return of_sum(sum(k)) - _log_gamma(m, sum(k), shape + 1)
        (far, rest), (own_far, own_rest) = digamma_parts(m, a + b + 1), digamma_parts(m, shape + 1)
        return logarithm + log_ratio(m, far, own_far) + (own_rest - rest)

    p, q = Jet.variables(orders, a, b)
    whole = Jet.relative(orders, of_logarithm) * q / (p + q) * _beta_fraction(m, p, q, x)
    return whole.highest * (1 / a + 1 / b)


def betainc(orders: Orders, m: Arithmetic, a: Real, b: Real, x: Real) -> Real:
    def inside() -> Real:
        n, y, logarithms = a + b, 1 - x, (m.call("log", x), m.call("log1p", -x))
        factor = n / gamma_density(m, n, n) * (x * gamma_density(m, a, n * x)) * (y * gamma_density(m, b, n * y))
        return cases(
            m,
            (factor == 0, lambda: 0.0),
            (x * (n + 2) < a + 1, lambda: factor * _lower_beta(m, orders, a, b, x, logarithms)),
            otherwise=lambda: -factor * _lower_beta(m, orders[::-1], b, a, y, logarithms[::-1]),
        )

    has_shapes = (a > 0) & (b > 0) & (a + b < math.inf)
    return cases(
        m,
        (has_shapes & (x > 0) & (x < 1), inside),
        (has_shapes & (x >= 0) & (x <= 1), lambda: 0.0),
        otherwise=lambda: math.nan,
    )
