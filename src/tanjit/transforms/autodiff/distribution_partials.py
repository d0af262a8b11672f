"""The partial derivatives of the gamma and beta distribution functions and their kin, as further rows of `PARTIALS`.

The variable is the last operand of each. A quantile has the derivatives of the equation that it solves.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from tanjit.core import elementwise as ew
from tanjit.core import special as sp
from tanjit.core.routines.jets import Jet, Orders
from tanjit.transforms.autodiff.partials import PARTIALS, Operand, Term, apply
from tanjit.transforms.autodiff.special_partials import ROOT_2PI, Row, below, lacking, psi, psi_rise, where

Partials = Callable[..., Sequence[Term]]
"""Of a distribution function, from its operands alone."""
_chain, _gamma_density = functools.partial(apply, ew.CHAIN), functools.partial(apply, sp.GAMMA_DENSITY)


def _by_shapes(orders: Orders, *operands: Term) -> Term:
    if orders in sp.BY_SHAPES:
        return apply(sp.BY_SHAPES[orders], *operands)
    name = "gammainc" if len(orders) == 1 else "betainc"
    return lacking(operands[0], f"order {sum(orders)} of `scipy.special.{name}` and its kin by their shapes")


def _times_density(density: Term, relative: Jet) -> Term:
    return _chain(density, relative.highest) if any(relative.orders) else density


def _gamma(a: Term, x: Term, order: int = 0) -> tuple[Term, Term]:
    """Of the function, or of its derivative of that order by the shape."""

    def of_logarithm(k: Orders) -> Term:
        return apply(ew.LOG, x) - psi(a) if k[0] == 1 else -apply(sp.POLYGAMMA, k[0] - 1, a)

    return _by_shapes((order + 1,), a, x), _times_density(_gamma_density(a, x), Jet.relative((order,), of_logarithm))


def _of_gamma_density(a: Term, x: Term, y: Term) -> tuple[Term, Term]:
    lowered = where(below(1, a), _gamma_density(a - 1, x), _chain(a - 1, y / x))
    return _chain(y, apply(ew.LOG, x) - psi(a)), lowered - y


def _beta(a: Term, b: Term, x: Term, orders: Orders = (0, 0)) -> tuple[Term, Term, Term]:
    def of_logarithm(k: Orders) -> Term:
        if sum(k) == 1:
            return apply(ew.LOG, x) + psi_rise(a, b) if k[0] else apply(ew.LOG1P, -x) + psi_rise(b, a)
        shared = apply(sp.POLYGAMMA, sum(k) - 1, a + b)
        return shared if all(k) else shared - apply(sp.POLYGAMMA, sum(k) - 1, a if k[0] else b)

    # As a quotient of gamma densities, which keep their digits for large shapes and their derivatives at 0.
    n, (i, j) = a + b, orders
    density = n / _gamma_density(n, n) * _gamma_density(a, n * x) * _gamma_density(b, n * (1 - x))
    by_x = _times_density(density, Jet.relative(orders, of_logarithm))
    return _by_shapes((i + 1, j), a, b, x), _by_shapes((i, j + 1), a, b, x), by_x


def _chi_squared(df: Term, x: Term) -> Sequence[Term]:
    return [0.5 * partial for partial in _gamma(0.5 * df, 0.5 * x)]


def _rated_gamma(rate: Term, a: Term, x: Term) -> Sequence[Term]:
    by_shape, density = _gamma(a, rate * x)
    return _chain(x, density), by_shape, rate * density


def _fisher(m: Term, n: Term, x: Term) -> Sequence[Term]:
    whole = n + m * x
    by_m, by_n, of_beta = _beta(0.5 * m, 0.5 * n, m * x / whole)
    density = of_beta * m * n / (whole * whole)
    return 0.5 * by_m + _chain(x, density) / m, 0.5 * by_n - _chain(x, density) / n, density


def _student(df: Term, t: Term) -> Sequence[Term]:
    half, square, is_finite = 0.5 * df, t * t, below(df, math.inf)
    peak = apply(ew.EXP, -apply(sp.BETALN, half, 0.5)) / apply(ew.SQRT, df)
    density = peak * apply(ew.EXP, -(half + 0.5) * apply(ew.LOG1P, square / df))
    # Each tail is half of a beta function, whose argument is taken from the side that keeps its digits.
    whole, one_half = df + square, where(is_finite, 0.5, 0.5)
    is_near = below(square, df)
    x = where(is_near, square, df) / whole
    by_half = where(is_near, _by_shapes((0, 1), one_half, half, x), -_by_shapes((1, 0), half, one_half, x))
    away = 0.25 * apply(ew.SIGN, t) * by_half - _chain(t, density) / (2 * df)
    # That has a kink at zero, which the function has not.
    growth = 0.5 * (psi_rise(half, one_half) - 1 / df)
    central = peak * t * (growth + square / 6 * (1 / (df * df) - growth * (1 + 1 / df)))
    by_df = where(below(square * (1 + 1 / df), 1e-8), central, away)
    is_felt = is_finite * below(square, math.inf)
    return where(is_felt, by_df, 0), where(is_finite, density, apply(ew.EXP, -0.5 * square) / ROOT_2PI)


def _function(partials: Partials, sign: int = 1) -> Row:
    """With a `sign` of -1 it is the complement."""
    return lambda *operands: tuple(sign * partial for partial in partials(*operands[:-1]))


def _quantile(partials: Partials, sign: int = 1) -> Row:
    def row(*operands: Term) -> Sequence[Operand]:
        *by_shapes, density = partials(*operands[:-2], operands[-1])
        return *(-_chain(partial, 1 / density) for partial in by_shapes), sign / density

    return row


def _poisson(sign: int) -> Row:
    return lambda k, mean, y: (0, sign * _gamma_density(apply(ew.FLOOR, k) + 1, mean))


def _derivative(orders: Orders) -> Row:
    return _function(
        functools.partial(_gamma, order=orders[0]) if len(orders) == 1 else functools.partial(_beta, orders=orders)
    )


PARTIALS |= {
    **{op: _derivative(orders) for orders, op in sp.BY_SHAPES.items()},
    sp.GAMMA_DENSITY: _of_gamma_density,
    sp.GAMMAINC: _function(_gamma),
    sp.GAMMAINCC: _function(_gamma, -1),
    sp.GAMMAINCINV: _quantile(_gamma),
    sp.GAMMAINCCINV: _quantile(_gamma, -1),
    sp.GDTR: _function(_rated_gamma),
    sp.GDTRC: _function(_rated_gamma, -1),
    sp.CHDTR: _function(_chi_squared),
    sp.CHDTRC: _function(_chi_squared, -1),
    sp.CHDTRI: _quantile(_chi_squared, -1),
    sp.PDTR: _poisson(-1),
    sp.PDTRC: _poisson(1),
    sp.BETAINC: _function(_beta),
    sp.BETAINCC: _function(_beta, -1),
    sp.BETAINCINV: _quantile(_beta),
    sp.BETAINCCINV: _quantile(_beta, -1),
    sp.FDTR: _function(_fisher),
    sp.FDTRC: _function(_fisher, -1),
    sp.FDTRI: _quantile(_fisher),
    sp.STDTR: _function(_student),
    sp.STDTRIT: _quantile(_student),
}
