"""The densities of `scipy.stats`, as methods of its distribution objects.

As in SciPy, the result is float64, a parameter outside its range gives NaN, and a point off the support has no mass.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from scipy import stats

from tanjit.core import elementwise as ew
from tanjit.core import special as sp
from tanjit.core.builder import Builder
from tanjit.core.nodes import Value
from tanjit.lib import arrays, formulas
from tanjit.lib.formulas import (
    Expression,
    PointwiseFormula,
    apply,
    exp,
    expm1,
    log,
    log1p,
    ndtr,
    real_operands,
    weighted,
    where,
)
from tanjit.lib.registry import declare
from tanjit.lib.scipy.stats import stirling
from tanjit.lib.scipy.stats.stirling import LARGE, gammaln, polynomial
from tanjit.lib.values import Arg, Array, Data, Throw, number

_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)
_betaln = functools.partial(apply, sp.BETALN)
Power = Callable[[Expression, Expression, Expression], Expression]
"""The logarithm of a factor that may vanish, from its base, the logarithm of that, and its exponent."""


def _positive(*shapes: Expression) -> list[Expression]:
    return [shape > 0 for shape in shapes]


@dataclass(frozen=True)
class Family:
    """Formulas in the standardised variable and then the shapes. They need be right only on the support."""

    logarithm: PointwiseFormula
    """Of the density, or of the mass. It takes a `Power` first."""
    support: Callable[..., list[Expression]] = lambda z, *shapes: []
    valid: Callable[..., list[Expression]] = _positive
    cdf: PointwiseFormula | None = None
    sf: PointwiseFormula | None = None
    large: tuple[PointwiseFormula, PointwiseFormula] | None = None
    """Where the terms of `logarithm` are so large that it loses its digits, and what takes its place there."""

    def everywhere(self) -> Family:
        """With a `logarithm` that is right there too."""
        assert self.large
        (is_large, careful), plain = self.large, self.logarithm

        def either(power: Power, *xs: Expression) -> Expression:
            return where(is_large(*xs), careful(power, *xs), plain(power, *xs))

        return replace(self, logarithm=either, large=None)


def _lognorm(_: Power, z: Expression, s: Expression) -> Expression:
    return -0.5 * (log(z) / s) * (log(z) / s) - log(z) - log(s) - _LOG_ROOT_2PI


def _gamma(power: Power, z: Expression, a: Expression) -> Expression:
    return power(z, log(z), a - 1) - z - gammaln(a)


def _gamma_is_large(z: Expression, a: Expression) -> Expression:
    return stirling.is_near_peak(a - 1, a - z - 1)


def _large_gamma(_: Power, z: Expression, a: Expression) -> Expression:
    return stirling.poisson(a - 1, a - z - 1)


def _as_chi2(gamma: PointwiseFormula) -> PointwiseFormula:
    return lambda power, z, df: gamma(power, z / 2, df / 2) - math.log(2)


def _trials(power: Power, successes: Expression, failures: Expression, p: Expression) -> tuple[Expression, Expression]:
    return power(p, log(p), successes), power(1 - p, log1p(-p), failures)


def _beta(power: Power, z: Expression, a: Expression, b: Expression) -> Expression:
    left, right = _trials(power, a - 1, b - 1, z)
    return gammaln(a + b) - gammaln(a) - gammaln(b) + (left + right)


def _large_beta(power: Power, z: Expression, a: Expression, b: Expression) -> Expression:
    return stirling.binomial(a, b, z, _trials(power, a - 1, b - 1, z)) + log(a + b - 1)


def _normal(z: Expression) -> Expression:
    return -0.5 * z * z - _LOG_ROOT_2PI


def _student(_: Power, z: Expression, df: Expression) -> Expression:
    # For a large df the two terms of the constant cancel, as do those of the tail's derivative. Series take over.
    r, u = 1 / df, z * z / df
    series = r * polynomial(r * r, (-1 / 4, 1 / 24, -1 / 20, 17 / 112)) - _LOG_ROOT_2PI
    constant = where(df > LARGE, series, -_betaln(0.5 * df, 0.5) - 0.5 * log(df))
    near = z * z * (1 + r) * polynomial(-u, [1 / n for n in range(1, 8)])
    return where(df.is_inf, _normal(z), constant - 0.5 * where(u < 1e-3, near, (df + 1) * log1p(u)))


def _cauchy(_: Power, z: Expression) -> Expression:
    return -math.log(math.pi) - where(abs(z) < 1, log1p(z * z), 2 * log(abs(z)) + log1p(1 / z * (1 / z)))


def _laplace_cdf(z: Expression) -> Expression:
    return where(z < 0, 0.5 * exp(z), 1 - 0.5 * exp(-z))


def _binom(power: Power, k: Expression, n: Expression, p: Expression) -> Expression:
    successes, failures = _trials(power, k, n - k, p)
    return gammaln(n + 1) - (gammaln(k + 1) + gammaln(n - k + 1)) + (successes + failures)


def _large_binom(power: Power, k: Expression, n: Expression, p: Expression) -> Expression:
    return stirling.binomial(k + 1, n - k + 1, p, _trials(power, k, n - k, p))


def _bernoulli(power: Power, k: Expression, p: Expression) -> Expression:
    successes, failures = _trials(power, k, 1 - k, p)
    return successes + failures


def _nbinom(power: Power, k: Expression, n: Expression, p: Expression) -> Expression:
    return gammaln(n + k) - gammaln(k + 1) - gammaln(n) + (n * log(p) + power(1 - p, log1p(-p), k))


def _large_nbinom(power: Power, k: Expression, n: Expression, p: Expression) -> Expression:
    """The trials before the last success, and then that."""
    return stirling.binomial(n, k + 1, p, ((n - 1) * log(p), power(1 - p, log1p(-p), k))) + log(p)


def _is_whole(x: Expression) -> Expression:
    return x.equals(apply(ew.FLOOR, x))


def _clipped(z: Expression, high: float = math.inf) -> Expression:
    return where(z < 0, 0, where(z > high, high, z))


def _half_line(z: Expression, *_: Expression) -> list[Expression]:
    return [z >= 0]


def _unit(z: Expression, *_: Expression) -> list[Expression]:
    return [z >= 0, z <= 1]


_CONTINUOUS = {
    "norm": Family(lambda _, z: _normal(z), cdf=ndtr, sf=lambda z: ndtr(-z)),
    "lognorm": Family(
        _lognorm,
        lambda z, s: [z > 0, z < math.inf],
        cdf=lambda z, s: ndtr(log(_clipped(z)) / s),
        sf=lambda z, s: ndtr(-log(_clipped(z)) / s),
    ),
    "expon": Family(lambda _, z: -z, _half_line, cdf=lambda z: -expm1(-_clipped(z)), sf=lambda z: exp(-_clipped(z))),
    "gamma": Family(
        _gamma,
        _half_line,
        large=(_gamma_is_large, _large_gamma),
        cdf=lambda z, a: apply(sp.GAMMAINC, a, _clipped(z)),
        sf=lambda z, a: apply(sp.GAMMAINCC, a, _clipped(z)),
    ),
    "chi2": Family(
        _as_chi2(_gamma),
        _half_line,
        large=(lambda z, df: _gamma_is_large(z / 2, df / 2), _as_chi2(_large_gamma)),
        cdf=lambda z, df: apply(sp.GAMMAINC, df / 2, _clipped(z) / 2),
        sf=lambda z, df: apply(sp.GAMMAINCC, df / 2, _clipped(z) / 2),
    ),
    "beta": Family(
        _beta,
        _unit,
        large=(lambda z, a, b: a + b - 2 >= LARGE, _large_beta),
        cdf=lambda z, a, b: apply(sp.BETAINC, a, b, _clipped(z, 1)),
    ),
    "t": Family(_student),
    "cauchy": Family(
        _cauchy, cdf=lambda z: apply(ew.ARCTAN2, 1, -z) / math.pi, sf=lambda z: apply(ew.ARCTAN2, 1, z) / math.pi
    ),
    "laplace": Family(lambda _, z: -abs(z) - math.log(2), cdf=_laplace_cdf, sf=lambda z: _laplace_cdf(-z)),
    "uniform": Family(
        lambda _, z: where(z.is_nan, z, 0), _unit, cdf=lambda z: _clipped(z, 1), sf=lambda z: 1 - _clipped(z, 1)
    ),
}
_DISCRETE = {
    "poisson": Family(
        lambda power, k, mu: power(mu, log(mu), k) - gammaln(k + 1) - mu,
        _half_line,
        lambda mu: [mu >= 0],
        large=(lambda k, mu: stirling.is_near_peak(k, k - mu), lambda _, k, mu: stirling.poisson(k, k - mu)),
    ),
    "binom": Family(
        _binom,
        lambda k, n, p: [k >= 0, k <= n],
        lambda n, p: [n >= 0, _is_whole(n), *_unit(p)],
        large=(lambda k, n, p: n >= LARGE, _large_binom),
    ),
    "bernoulli": Family(_bernoulli, _unit, _unit),
    "nbinom": Family(
        _nbinom,
        _half_line,
        lambda n, p: [n > 0, p > 0, p <= 1],
        large=(lambda k, n, p: n + k - 1 >= LARGE, _large_nbinom),
    ),
}


def _provided(conditions: list[Expression], y: Expression, otherwise: float) -> Expression:
    return where(functools.reduce(Expression.__and__, conditions), y, otherwise) if conditions else y


def _exponential(logarithm: Callable[[Power], Expression]) -> Expression:
    """A factor that vanishes stays out of the logarithm, from which its derivatives could not be recovered.

    So does a small one to the power 1, whose second derivative would be a difference of huge terms. No density has two
    such factors at one point.
    """
    factors: list[tuple[Expression, Expression, Expression]] = []

    def power(base: Expression, log_base: Expression, exponent: Expression) -> Expression:
        apart = base.equals(0) | (exponent.equals(1) & (base < 1e-3))
        factors.append((apart, base, exponent))
        return where(apart, 0, weighted(exponent, log_base))

    y = exp(logarithm(power))
    if not factors:
        return y
    base: formulas.Operand = 1
    exponent: formulas.Operand = 1
    for apart, its_base, its_exponent in factors:
        base, exponent = where(apart, its_base, base), where(apart, its_exponent, exponent)
    return where(y.is_nan, y, apply(ew.CHAIN, y, apply(ew.POWER, base, exponent)))  # the rest may have overflowed


def _likelihood(logarithm: Callable[[Power], Expression], in_logs: bool, support: list[Expression]) -> Expression:
    if in_logs:
        return _provided(support, logarithm(lambda _, log_base, exponent: weighted(exponent, log_base)), -math.inf)
    return _provided(support, _exponential(logarithm), 0)


def _density(family: Family, in_logs: bool, x: Expression, *parameters: Expression) -> Expression:
    *shapes, loc, scale = parameters
    z = (x - loc) / scale
    y = _likelihood(lambda power: family.logarithm(power, z, *shapes) - log(scale), in_logs, family.support(z, *shapes))
    return _provided([*family.valid(*shapes), scale > 0, ~z.is_nan], y, math.nan)


def _mass(family: Family, in_logs: bool, x: Expression, *parameters: Expression) -> Expression:
    *shapes, loc = parameters
    k = x - loc
    support = [*family.support(k, *shapes), _is_whole(k)]
    y = _likelihood(lambda power: family.logarithm(power, k, *shapes), in_logs, support)
    return _provided([*family.valid(*shapes), ~k.is_nan], y, math.nan)


def _probability(family: Family, formula: PointwiseFormula, x: Expression, *parameters: Expression) -> Expression:
    *shapes, loc, scale = parameters
    return _provided([*family.valid(*shapes), scale > 0], formula((x - loc) / scale, *shapes), math.nan)


def _normal_quantile(sign: int, q: Expression, loc: Expression, scale: Expression) -> Expression:
    return where(scale > 0, sign * apply(sp.NDTRI, q) * scale + loc, math.nan)


def _standardised(name: str, x: Expression, *parameters: Expression) -> list[Expression]:
    if name in _DISCRETE:
        return [x - parameters[-1], *parameters[:-1]]
    return [(x - parameters[-2]) / parameters[-1], *parameters[:-2]]


def _methods(name: str, family: Family) -> dict[str, PointwiseFormula]:
    if name in _DISCRETE:
        return {"logpmf": functools.partial(_mass, family, True), "pmf": functools.partial(_mass, family, False)}
    density, tails = functools.partial(_density, family), {"cdf": family.cdf, "sf": family.sf}
    if name == "norm":
        tails |= {"logcdf": lambda z: apply(sp.LOG_NDTR, z), "logsf": lambda z: apply(sp.LOG_NDTR, -z)}
    methods: dict[str, PointwiseFormula] = {
        "logpdf": functools.partial(density, True),
        "pdf": functools.partial(density, False),
    }
    methods |= {method: functools.partial(_probability, family, tail) for method, tail in tails.items() if tail}
    if name == "norm":
        methods |= {"ppf": functools.partial(_normal_quantile, 1), "isf": functools.partial(_normal_quantile, -1)}
    return methods


def _bound(distribution: Any, first: str, args: Sequence[Arg], keywords: dict[str, Arg]) -> list[Arg]:
    """The values of `first`, the shapes, `loc` and any `scale`."""
    names = [first, *(distribution.shapes or "").replace(",", " ").split()]
    defaults = {"loc": 0} if isinstance(distribution, stats.rv_discrete) else {"loc": 0, "scale": 1}
    kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    parameters = [inspect.Parameter(name, kind, default=defaults.get(name, empty)) for name in (*names, *defaults)]
    try:
        bound = inspect.Signature(parameters).bind(*args, **keywords)
    except TypeError as error:
        raise Throw(TypeError(f"scipy.stats.{distribution.name}: {error}")) from None
    bound.apply_defaults()
    return list(bound.args)


def _call(family: Family, method: Any, builder: Builder, /, *args: Arg, **keywords: Arg) -> Data:
    distribution, first = method.__self__, next(iter(inspect.signature(method).parameters))
    name = distribution.name
    given = [arrays.as_operand(builder, x) for x in _bound(distribution, first, args, keywords)]

    def by(formulas: Family) -> list[Value]:
        y = _methods(name, formulas)[method.__name__](*real_operands(builder, name, *given)).value
        return [builder.new(y) if y.rank else y]

    if not family.large or method.__name__ in ("cdf", "sf"):
        (y,) = by(family)
    elif not builder.target.fast_loops:  # a device would wait for the answer
        (y,) = by(family.everywhere())
    else:  # the formulas for large counts take three times as long, and most data have no such count
        is_large = family.large[0](*_standardised(name, *real_operands(builder, name, *given))).value
        some = builder.reduce(is_large, "maximum", range(is_large.rank))
        (y,) = builder.branch(some, lambda: by(family.everywhere()), lambda: by(family))
    return Array(y) if y.is_memory else number(y)


for _name, _family in (_CONTINUOUS | _DISCRETE).items():
    _distribution = getattr(stats, _name)
    for _method in _methods(_name, _family):
        _target = getattr(_distribution, _method)
        declare(_target, emitter=functools.partial(_call, _family, _target))
