"""The densities of `scipy.stats`, as methods of its distribution objects. Importing this module imports SciPy.

As in SciPy, the result is float64, a parameter outside its range gives NaN, and a point off the support has no mass.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from scipy import stats

from tanjit.core import elementwise as ew
from tanjit.core import special as sp
from tanjit.core.builder import Builder
from tanjit.lib import arrays
from tanjit.lib.formulas import Expression, Formula, apply, exp, expm1, log, log1p, ndtr, real_operands, weighted, where
from tanjit.lib.registry import EMITTERS, REWRITTEN, STAND_INS
from tanjit.lib.rewritten.frozen import Frozen, freezer
from tanjit.lib.values import Throw

_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)
_gammaln, _betaln = functools.partial(apply, sp.GAMMALN), functools.partial(apply, sp.BETALN)


def _positive(*shapes: Expression) -> list[Expression]:
    return [shape > 0 for shape in shapes]


@dataclass(frozen=True)
class Family:
    """Formulas in the standardised variable and then the shapes. They need be right only on the support."""

    logarithm: Formula
    """Of the density, or of the mass."""
    support: Callable[..., list[Expression]] = lambda z, *shapes: []
    valid: Callable[..., list[Expression]] = _positive
    cdf: Formula | None = None
    sf: Formula | None = None


def _lognorm(z: Expression, s: Expression) -> Expression:
    return -0.5 * (log(z) / s) * (log(z) / s) - log(z) - log(s) - _LOG_ROOT_2PI


def _gamma(z: Expression, a: Expression) -> Expression:
    return weighted(a - 1, log(z)) - z - _gammaln(a)


def _beta(z: Expression, a: Expression, b: Expression) -> Expression:
    return weighted(a - 1, log(z)) + weighted(b - 1, log1p(-z)) - _betaln(a, b)


def _normal(z: Expression) -> Expression:
    return -0.5 * z * z - _LOG_ROOT_2PI


def _student(z: Expression, df: Expression) -> Expression:
    # For a large df the two terms of the constant cancel, and its series in 1/df takes over.
    r = 1 / df
    series = r * (r * r * (1 / 24 - r * r * (1 / 20 - r * r * (17 / 112))) - 0.25) - _LOG_ROOT_2PI
    constant = where(df > 100, series, -_betaln(0.5 * df, 0.5) - 0.5 * log(df))
    return where(df.is_inf, _normal(z), constant - 0.5 * (df + 1) * log1p(z * z / df))


def _cauchy(z: Expression) -> Expression:
    return -math.log(math.pi) - where(abs(z) < 1, log1p(z * z), 2 * log(abs(z)) + log1p(1 / z * (1 / z)))


def _laplace_cdf(z: Expression) -> Expression:
    return where(z < 0, 0.5 * exp(z), 1 - 0.5 * exp(-z))


def _trials(successes: Expression, failures: Expression, p: Expression) -> Expression:
    return weighted(successes, log(p)) + weighted(failures, log1p(-p))


def _binom(k: Expression, n: Expression, p: Expression) -> Expression:
    return _gammaln(n + 1) - (_gammaln(k + 1) + _gammaln(n - k + 1)) + _trials(k, n - k, p)


def _nbinom(k: Expression, n: Expression, p: Expression) -> Expression:
    return _gammaln(n + k) - _gammaln(k + 1) - _gammaln(n) + _trials(n, k, p)


def _is_whole(x: Expression) -> Expression:
    return x.equals(apply(ew.FLOOR, x))


def _clipped(z: Expression, high: float = math.inf) -> Expression:
    return where(z < 0, 0, where(z > high, high, z))


def _half_line(z: Expression, *_: Expression) -> list[Expression]:
    return [z >= 0]


def _unit(z: Expression, *_: Expression) -> list[Expression]:
    return [z >= 0, z <= 1]


_CONTINUOUS = {
    "norm": Family(_normal, cdf=ndtr, sf=lambda z: ndtr(-z)),
    "lognorm": Family(
        _lognorm,
        lambda z, s: [z > 0, z < math.inf],
        cdf=lambda z, s: ndtr(log(_clipped(z)) / s),
        sf=lambda z, s: ndtr(-log(_clipped(z)) / s),
    ),
    "expon": Family(lambda z: -z, _half_line, cdf=lambda z: -expm1(-_clipped(z)), sf=lambda z: exp(-_clipped(z))),
    "gamma": Family(
        _gamma,
        _half_line,
        cdf=lambda z, a: apply(sp.GAMMAINC, a, _clipped(z)),
        sf=lambda z, a: apply(sp.GAMMAINCC, a, _clipped(z)),
    ),
    "chi2": Family(
        lambda z, df: _gamma(z / 2, df / 2) - math.log(2),
        _half_line,
        cdf=lambda z, df: apply(sp.GAMMAINC, df / 2, _clipped(z) / 2),
        sf=lambda z, df: apply(sp.GAMMAINCC, df / 2, _clipped(z) / 2),
    ),
    "beta": Family(_beta, _unit, cdf=lambda z, a, b: apply(sp.BETAINC, a, b, _clipped(z, 1))),
    "t": Family(_student),
    "cauchy": Family(
        _cauchy, cdf=lambda z: apply(ew.ARCTAN2, 1, -z) / math.pi, sf=lambda z: apply(ew.ARCTAN2, 1, z) / math.pi
    ),
    "laplace": Family(lambda z: -abs(z) - math.log(2), cdf=_laplace_cdf, sf=lambda z: _laplace_cdf(-z)),
    "uniform": Family(
        lambda z: where(z.is_nan, z, 0), _unit, cdf=lambda z: _clipped(z, 1), sf=lambda z: 1 - _clipped(z, 1)
    ),
}
_DISCRETE = {
    "poisson": Family(lambda k, mu: weighted(k, log(mu)) - _gammaln(k + 1) - mu, _half_line, lambda mu: [mu >= 0]),
    "binom": Family(_binom, lambda k, n, p: [k >= 0, k <= n], lambda n, p: [n >= 0, _is_whole(n), *_unit(p)]),
    "bernoulli": Family(lambda k, p: _trials(k, 1 - k, p), _unit, _unit),
    "nbinom": Family(_nbinom, _half_line, lambda n, p: [n > 0, p > 0, p <= 1]),
}


def _provided(conditions: list[Expression], y: Expression, otherwise: float) -> Expression:
    return where(functools.reduce(Expression.__and__, conditions), y, otherwise) if conditions else y


def _log_density(family: Family, x: Expression, *parameters: Expression) -> Expression:
    *shapes, loc, scale = parameters
    z = (x - loc) / scale
    y = _provided(family.support(z, *shapes), family.logarithm(z, *shapes) - log(scale), -math.inf)
    return _provided([*family.valid(*shapes), scale > 0, ~z.is_nan], y, math.nan)


def _log_mass(family: Family, x: Expression, *parameters: Expression) -> Expression:
    *shapes, loc = parameters
    k = x - loc
    y = _provided([*family.support(k, *shapes), _is_whole(k)], family.logarithm(k, *shapes), -math.inf)
    return _provided([*family.valid(*shapes), ~k.is_nan], y, math.nan)


def _probability(family: Family, formula: Formula, x: Expression, *parameters: Expression) -> Expression:
    *shapes, loc, scale = parameters
    return _provided([*family.valid(*shapes), scale > 0], formula((x - loc) / scale, *shapes), math.nan)


def _normal_quantile(sign: int, q: Expression, loc: Expression, scale: Expression) -> Expression:
    return where(scale > 0, sign * apply(sp.NDTRI, q) * scale + loc, math.nan)


def _methods(name: str) -> dict[str, Formula]:
    if name in _DISCRETE:
        mass = functools.partial(_log_mass, _DISCRETE[name])
        return {"logpmf": mass, "pmf": lambda *xs: exp(mass(*xs))}
    family = _CONTINUOUS[name]
    density, tails = functools.partial(_log_density, family), {"cdf": family.cdf, "sf": family.sf}
    if name == "norm":
        tails |= {"logcdf": lambda z: apply(sp.LOG_NDTR, z), "logsf": lambda z: apply(sp.LOG_NDTR, -z)}
    methods: dict[str, Formula] = {"logpdf": density, "pdf": lambda *xs: exp(density(*xs))}
    methods |= {method: functools.partial(_probability, family, tail) for method, tail in tails.items() if tail}
    if name == "norm":
        methods |= {"ppf": functools.partial(_normal_quantile, 1), "isf": functools.partial(_normal_quantile, -1)}
    return methods


def _bound(distribution: Any, first: str, args: Any, keywords: dict[str, Any]) -> list[Any]:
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


def _call(method: Any, formula: Formula, builder: Builder, /, *args: Any, **keywords: Any) -> Any:
    distribution, first = method.__self__, next(iter(inspect.signature(method).parameters))
    operands = _bound(distribution, first, args, keywords)
    return arrays.result(builder, formula(*real_operands(builder, distribution.name, *operands)).value)


def _stand_in(frozen: Any) -> Frozen | None:
    """A frozen distribution holds a private copy of its family's object, and we know only the public one."""
    distribution: Any = getattr(stats, frozen.dist.name, None)
    if distribution not in REWRITTEN or type(distribution) is not type(frozen.dist):
        return None
    if (distribution.a, distribution.b) != (frozen.dist.a, frozen.dist.b):
        return None
    return Frozen(distribution, frozen.args, frozen.kwds)


for _name in (*_CONTINUOUS, *_DISCRETE):
    _distribution = getattr(stats, _name)
    REWRITTEN[_distribution] = freezer(_distribution)
    for _method, _formula in _methods(_name).items():
        _target = getattr(_distribution, _method)
        EMITTERS[_target] = functools.partial(_call, _target, _formula)
STAND_INS.update(dict.fromkeys((type(stats.norm()), type(stats.poisson(1))), _stand_in))
