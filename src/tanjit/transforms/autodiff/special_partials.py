"""The partial derivatives of the special functions, as further rows of `PARTIALS`.

Each is made of operations that have rows themselves, so it can be differentiated again.
A partial that we lack is an error when it is needed, and never a zero.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable

from tanjit.core import elementwise as ew
from tanjit.core import special as sp
from tanjit.core.nodes import Op, Value, const
from tanjit.core.types import BOOL
from tanjit.errors import CompileError
from tanjit.transforms.autodiff.partials import PARTIALS, Operand, Term, apply

_ROOT_PI, _ROOT_2PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)
_FAR = 100
Row = Callable[..., tuple[Operand, ...]]


def _lacking(like: Term, what: str) -> Term:
    def refuse() -> Value:
        remedy = "Give it a rule with `tanjit.custom_vjp`, or hold that argument fixed with `tanjit.stop_gradient`."
        raise CompileError(f"there is no derivative of {what}", remedy, like.b.position)

    return Term(like.b, like.dtype, refuse)


def _where(condition: Term, then: Operand, otherwise: Operand) -> Term:
    b, dtype = condition.b, condition.dtype

    def make() -> Value:
        x, y = (z.force() if isinstance(z, Term) else const(z, dtype) for z in (then, otherwise))
        return b.where(b.cast(condition.force(), BOOL), x, y)

    return Term(b, dtype, make)


def _below(x: Operand, y: Operand) -> Term:
    return apply(ew.LESS, x, y)


def _exp(x: Term) -> Term:
    return apply(ew.EXP, x)


def _psi(x: Term) -> Term:
    return apply(sp.POLYGAMMA, 0, x)


def _erfcx(x: Term, y: Term) -> tuple[Term]:
    # Far out, the two terms of the plain form cancel. What is left of the asymptotic series is summed instead.
    r = -0.5 / (x * x)
    rest = functools.reduce(lambda inner, k: k * r * (1 + inner), range(15, 0, -2), 17 * r)
    return (_where(_below(20, x), 2 / _ROOT_PI * rest, 2 * x * y - 2 / _ROOT_PI),)


def _log_ndtr(x: Term, y: Term) -> tuple[Term]:
    in_tail = 2 / _ROOT_2PI / apply(sp.ERFCX, x * -math.sqrt(0.5))
    return (_where(_below(x, 0), in_tail, _exp(-0.5 * x * x - y) / _ROOT_2PI),)


def _times_psi(y: Term, z: Term, reflected: Term) -> Term:
    """`y * psi(z)` for a `y` with the factor 1/gamma(z), whose zeros meet the poles: y = reflected sin(pi z) / pi."""
    return _where(_below(z, 0.5), y * _psi(1 - z) - reflected * apply(ew.COS, math.pi * z), y * _psi(z))


def _psi_rise(z: Term, step: Term) -> Term:
    """`psi(z + step) - psi(z)`. Far out the two cancel, so their asymptotic series are subtracted term by term."""
    r, s = 1 / z, 1 / (z + step)
    far = apply(ew.LOG1P, step / z) + step * s * r * (0.5 + (r + s) * (1 / 12 - (r * r + s * s) / 120))
    return _where(_below(_FAR, z) * _below(_FAR, z + step), far, _psi(z + step) - _psi(z))


def _binom(n: Term, k: Term, y: Term) -> tuple[Term, Term]:
    rest = n - k + 1
    chosen, left = (_times_psi(y, z, apply(sp.BETA, n + 1, 1 - z)) for z in (k + 1, rest))
    return _where(_below(_FAR, rest), y * _psi_rise(rest, k), y * _psi(n + 1) - left), left - chosen


def _betainc(a: Term, b: Term, x: Term, y: Term) -> tuple[Term, Term, Term]:
    # As a quotient of gamma densities, which keep their digits for large shapes and their derivatives at 0.
    n, density = a + b, functools.partial(apply, sp.GAMMA_DENSITY)
    shape = _lacking(a, "`scipy.special.betainc` in its first two arguments")
    return shape, shape, n / density(n, n) * density(a, n * x) * density(b, n * (1 - x))


def _gammainc(sign: int) -> Row:
    return lambda a, x, y: (sign * apply(sp.GAMMAINC_DERIVATIVE, a, x), sign * apply(sp.GAMMA_DENSITY, a, x))


def _gammaincinv(sign: int) -> Row:
    def partials(a: Term, p: Term, x: Term) -> tuple[Term, Term]:
        per_probability = 1 / apply(sp.GAMMA_DENSITY, a, x)
        return -apply(ew.CHAIN, apply(sp.GAMMAINC_DERIVATIVE, a, x), per_probability), sign * per_probability

    return partials


def _score(a: Term, x: Term) -> Term:
    """The derivative in `a` of the logarithm of the gamma density."""
    return apply(ew.LOG, x) - _psi(a)


def _gamma_density(a: Term, x: Term, y: Term) -> tuple[Term, Term]:
    lowered = _where(_below(1, a), apply(sp.GAMMA_DENSITY, a - 1, x), apply(ew.CHAIN, a - 1, y / x))
    return apply(ew.CHAIN, y, _score(a, x)), lowered - y


def _gammainc_derivative(a: Term, x: Term, y: Term) -> tuple[Term, Term]:
    return apply(sp.GAMMAINC_CURVATURE, a, x), apply(ew.CHAIN, apply(sp.GAMMA_DENSITY, a, x), _score(a, x))


def _gammainc_curvature(a: Term, x: Term, y: Term) -> tuple[Term, Term]:
    third = _lacking(a, "third order of `scipy.special.gammainc` and its kin in their first argument")
    score = _score(a, x)
    return third, apply(ew.CHAIN, apply(sp.GAMMA_DENSITY, a, x), score * score - apply(sp.POLYGAMMA, 1, a))


def _bessel(op: Op, lower: int, higher: int, scaling: Callable[[Term], Operand] | None = None) -> Row:
    """By the neighbouring orders, with their signs. `scaling` is the derivative of the exponent in a scaled
    function."""

    def partials(v: Term, x: Term, y: Term) -> tuple[Term, Term]:
        derivative = 0.5 * lower * apply(op, v - 1, x) + 0.5 * higher * apply(op, v + 1, x)
        return _in_order(op, v, x, y), derivative + y * scaling(x) if scaling else derivative

    return partials


def _in_order(op: Op, v: Term, x: Term, y: Term) -> Term:
    """A Bessel function is entire in its order, so a central difference of order 8 has about 11 digits.

    The step follows the rate at which the function grows or oscillates with the order.
    """
    rate = apply(ew.ARCSINH, (apply(ew.ABSOLUTE, v) + 1) / apply(ew.ABSOLUTE, x)) + math.pi
    step = apply(ew.DETACH, 0.1 / rate)
    weights = enumerate((4 / 5, -1 / 5, 4 / 105, -1 / 280), 1)
    terms = [weight * (apply(op, v + k * step, x) - apply(op, v - k * step, x)) for k, weight in weights]
    return _where(apply(ew.EQUAL, x, 0) * apply(ew.EQUAL, y, 0), 0, functools.reduce(operator.add, terms) / step)


def _scaled(growing: bool, order: int, x: Term, plain: Term) -> tuple[Term]:
    """The derivative of a scaled I or K. Far out the terms of `plain` cancel, so Hankel's series is differentiated."""
    size = apply(ew.ABSOLUTE, x) if growing else x
    coefficient, derivatives = 1 / _ROOT_2PI if growing else _ROOT_2PI / 2, []
    for k in range(14):
        derivatives.append(-(k + 0.5) * coefficient)
        coefficient *= (4 * order**2 - (2 * k + 1) ** 2) / (8 * (k + 1)) * (-1 if growing else 1)
    r = 1 / size
    series = functools.reduce(lambda total, c: (total + c) * r, derivatives[-2::-1], derivatives[-1] * r)
    far = series * apply(ew.SQRT, r)
    return (_where(_below(50, size), far if order else far * apply(ew.SIGN, x), plain),)


def _i1e(x: Term, y: Term) -> tuple[Term]:
    return _scaled(True, 1, x, 0.5 * (apply(sp.I0E, x) + apply(sp.IVE, 2, x)) - apply(ew.SIGN, x) * y)


def _expn(n: Term, x: Term, y: Term) -> tuple[Operand, Term]:
    return 0, -_where(_below(n, 1), y * (1 + 1 / x), apply(sp.EXPN, n - 1, x))


def _distribution(name: str, density: Callable[..., Term], sign: int = 1, inverse: bool = False) -> Row:
    """For a distribution function or its inverse, whose last argument is the variable."""

    def partials(*operands: Term) -> tuple[Term, ...]:
        *shapes, x, y = operands
        lacking = _lacking(x, f"`scipy.special.{name}` in any but its last argument")
        return *[lacking] * len(shapes), sign / density(*shapes, y) if inverse else sign * density(*shapes, x)

    return partials


def _beta_density(a: Term, b: Term, x: Term) -> Term:
    return _betainc(a, b, x, x)[2]


def _f_density(m: Term, n: Term, x: Term) -> Term:
    whole = n + m * x
    return _beta_density(0.5 * m, 0.5 * n, m * x / whole) * m * n / (whole * whole)


def _t_density(df: Term, t: Term) -> Term:
    finite = _exp(-0.5 * (df + 1) * apply(ew.LOG1P, t * t / df) - apply(sp.BETALN, 0.5 * df, 0.5)) / apply(ew.SQRT, df)
    return _where(_below(df, math.inf), finite, _exp(-0.5 * t * t) / _ROOT_2PI)


def _in_halves(row: Row, scale: float) -> Row:
    """Chi-squared is gamma in half of each argument. For the inverse, `scale` is 2."""
    return lambda df, x, y: tuple(
        k * term for k, term in zip((0.5 * scale, 0.5 if scale == 1 else 2), row(0.5 * df, x * (scale / 2), y / scale))
    )


def _poisson(sign: int) -> Row:
    return lambda k, mean, y: (0, sign * apply(sp.GAMMA_DENSITY, apply(ew.FLOOR, k) + 1, mean))


def _elliptic(power: float, name: str) -> Row:
    def partials(angle: Term, m: Term, y: Term) -> tuple[Term, Term]:
        sine = apply(ew.SIN, angle)
        return apply(ew.POWER, 1 - m * sine * sine, power), _lacking(m, f"`scipy.special.{name}` in its parameter")

    return partials


def _hypergeometric(op: Op) -> Row:
    def partials(*operands: Term) -> tuple[Term, ...]:
        *upper, lower, x, _ = operands
        raised = apply(op, *(a + 1 for a in (*upper, lower)), x)
        lacking = _lacking(x, f"`scipy.special.{op.name}` in its parameters")
        return *[lacking] * (len(upper) + 1), functools.reduce(lambda total, a: total * a, upper, raised / lower)

    return partials


def _owens_t(h: Term, a: Term, y: Term) -> tuple[Term, Term]:
    in_h = -0.5 / _ROOT_2PI * _exp(-0.5 * h * h) * apply(ew.ERF, a * h * math.sqrt(0.5))
    return in_h, _exp(-0.5 * h * h * (1 + a * a)) / (2 * math.pi * (1 + a * a))


def _none(op: Op) -> Row:
    return lambda *xs: (_lacking(xs[0], f"`scipy.special.{op.name}`"),) * (len(xs) - 1)


PARTIALS |= {
    **{op: _none(op) for op in (*sp.WITHOUT_DERIVATIVE, sp.PDTRIK)},
    sp.SINDG: lambda x, y: (math.radians(1) * apply(sp.COSDG, x),),
    sp.COSDG: lambda x, y: (-math.radians(1) * apply(sp.SINDG, x),),
    sp.TANDG: lambda x, y: (math.radians(1) * (1 + y * y),),
    sp.ERFI: lambda x, y: (2 / _ROOT_PI * _exp(x * x),),
    sp.ELLIPKM1: lambda p, y: (-math.pi / 8 * apply(sp.HYP2F1, 1.5, 1.5, 2, 1 - p),),
    sp.BETAINCC: _distribution("betaincc", _beta_density, -1),
    sp.BETAINCINV: _distribution("betaincinv", _beta_density, inverse=True),
    sp.FDTR: _distribution("fdtr", _f_density),
    sp.FDTRC: _distribution("fdtrc", _f_density, -1),
    sp.FDTRI: _distribution("fdtri", _f_density, inverse=True),
    sp.STDTR: _distribution("stdtr", _t_density),
    sp.STDTRIT: _distribution("stdtrit", _t_density, inverse=True),
    sp.CHDTR: _in_halves(_gammainc(1), 1),
    sp.CHDTRC: _in_halves(_gammainc(-1), 1),
    sp.CHDTRI: _in_halves(_gammaincinv(-1), 2),
    sp.PDTR: _poisson(-1),
    sp.PDTRC: _poisson(1),
    sp.POCH: lambda a, m, y: (y * _psi_rise(a, m), y * _psi(a + m)),
    sp.OWENS_T: _owens_t,
    sp.DAWSN: lambda x, y: (1 - 2 * x * y,),
    sp.ELLIPK: lambda m, y: (math.pi / 8 * apply(sp.HYP2F1, 1.5, 1.5, 2, m),),
    sp.ELLIPE: lambda m, y: (-math.pi / 8 * apply(sp.HYP2F1, 0.5, 1.5, 2, m),),
    sp.ELLIPKINC: _elliptic(-0.5, "ellipkinc"),
    sp.ELLIPEINC: _elliptic(0.5, "ellipeinc"),
    sp.HYP1F1: _hypergeometric(sp.HYP1F1),
    sp.HYP2F1: _hypergeometric(sp.HYP2F1),
    sp.ERFCX: _erfcx,
    sp.ERFINV: lambda x, y: (_ROOT_PI / 2 * _exp(y * y),),
    sp.ERFCINV: lambda x, y: (-_ROOT_PI / 2 * _exp(y * y),),
    sp.NDTRI: lambda x, y: (_ROOT_2PI * _exp(0.5 * y * y),),
    sp.LOG_NDTR: _log_ndtr,
    **dict.fromkeys((sp.GAMMA, sp.TGAMMA), lambda x, y: (y * _psi(x),)),
    **dict.fromkeys((sp.GAMMALN, sp.LGAMMA, sp.LOGGAMMA), lambda x, y: (_psi(x),)),
    **dict.fromkeys((sp.GAMMASGN, sp.LOGB), lambda x, y: (0,)),
    sp.RGAMMA: lambda x, y: (-_times_psi(y, x, apply(sp.GAMMA, 1 - x)),),
    sp.PSI: lambda x, y: (apply(sp.POLYGAMMA, 1, x),),
    sp.POLYGAMMA: lambda n, x, y: (
        _lacking(n, "`scipy.special.polygamma` in its order"),
        apply(sp.POLYGAMMA, n + 1, x),
    ),
    sp.BETA: lambda a, b, y: (-y * _psi_rise(a, b), -y * _psi_rise(b, a)),
    sp.BETALN: lambda a, b, y: (-_psi_rise(a, b), -_psi_rise(b, a)),
    sp.BINOM: _binom,
    sp.BETAINC: _betainc,
    sp.GAMMAINC: _gammainc(1),
    sp.GAMMAINCC: _gammainc(-1),
    sp.GAMMAINCINV: _gammaincinv(1),
    sp.GAMMAINCCINV: _gammaincinv(-1),
    sp.GAMMA_DENSITY: _gamma_density,
    sp.GAMMAINC_DERIVATIVE: _gammainc_derivative,
    sp.GAMMAINC_CURVATURE: _gammainc_curvature,
    sp.J0: lambda x, y: (-apply(sp.J1, x),),
    sp.J1: lambda x, y: (0.5 * (apply(sp.J0, x) - apply(sp.JV, 2, x)),),
    sp.Y0: lambda x, y: (-apply(sp.Y1, x),),
    sp.Y1: lambda x, y: (apply(sp.Y0, x) - y / x,),
    sp.I0: lambda x, y: (apply(sp.I1, x),),
    sp.I1: lambda x, y: (0.5 * (apply(sp.I0, x) + apply(sp.BESSEL_I, 2, x)),),
    sp.K0: lambda x, y: (-apply(sp.K1, x),),
    sp.K1: lambda x, y: (-apply(sp.K0, x) - y / x,),
    sp.I0E: lambda x, y: _scaled(True, 0, x, apply(sp.I1E, x) - apply(ew.SIGN, x) * y),
    sp.I1E: _i1e,
    sp.K0E: lambda x, y: _scaled(False, 0, x, y - apply(sp.K1E, x)),
    sp.K1E: lambda x, y: _scaled(False, 1, x, y - apply(sp.K0E, x) - y / x),
    sp.JV: _bessel(sp.JV, 1, -1),
    sp.YV: _bessel(sp.YV, 1, -1),
    sp.IV: _bessel(sp.IV, 1, 1),
    sp.KV: _bessel(sp.KV, -1, -1),
    sp.IVE: _bessel(sp.IVE, 1, 1, lambda x: -apply(ew.SIGN, x)),
    sp.KVE: _bessel(sp.KVE, -1, -1, lambda x: 1),
    sp.BESSEL_I: _bessel(sp.BESSEL_I, 1, 1),
    sp.EXP1: lambda x, y: (-_exp(-x) / x,),
    sp.EXPI: lambda x, y: (_exp(x) / x,),
    sp.EXPN: _expn,
    sp.WRIGHTOMEGA: lambda x, y: (_where(_below(y, 1), y / (1 + y), 1 - 1 / (1 + y)),),
    sp.NEAREST_REMAINDER: lambda a, b, y: (1, -apply(ew.RINT, (a - y) / b)),
    sp.SCALE: lambda x, n, y: (apply(sp.SCALE, 1, n), 0),
    sp.NEXTAFTER: lambda x, toward, y: (1, 0),
}
