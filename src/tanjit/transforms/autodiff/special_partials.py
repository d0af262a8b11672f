"""The partial derivatives of the special functions, as further rows of `PARTIALS`.

Each is made of operations that have rows themselves, so it can be differentiated again.
A partial that we lack is an error when it is needed, and never a zero.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence

from tanjit.core import elementwise as ew
from tanjit.core import special as sp
from tanjit.core.nodes import Op, Value, const
from tanjit.core.types import BOOL, real_dtype
from tanjit.errors import CompileError
from tanjit.transforms.autodiff.partials import PARTIALS, Operand, Term, apply

_ROOT_PI, ROOT_2PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)
_FAR = 100
Row = Callable[..., Sequence[Operand | None]]


def lacking(like: Term, what: str) -> Term:
    def refuse() -> Value:
        remedy = "Give it a rule with `tanjit.custom_vjp`, or hold that argument fixed with `tanjit.stop_gradient`."
        raise CompileError(f"there is no derivative of {what}", remedy, like.b.position)

    return Term(like.b, like.dtype, refuse)


def where(condition: Term, then: Operand, otherwise: Operand) -> Term:
    b, dtype = condition.b, next(z.dtype for z in (then, otherwise, condition) if isinstance(z, Term))

    def make() -> Value:
        x, y = (z.force() if isinstance(z, Term) else const(z, dtype) for z in (then, otherwise))
        return b.where(b.cast(condition.force(), BOOL), x, y)

    return Term(b, dtype, make)


def below(x: Operand, y: Operand) -> Term:
    return apply(ew.LESS, x, y)


def _exp(x: Term) -> Term:
    return apply(ew.EXP, x)


def psi(x: Term) -> Term:
    return apply(sp.POLYGAMMA, 0, x)


def _real(z: Term) -> Term:
    return z if z.dtype.kind == "f" else Term(z.b, real_dtype(z.dtype), lambda: z.b.emit(ew.REAL_PART, z.force()))


def _far_out(r: Term) -> Term:
    """The asymptotic series of `erfcx` and `dawsn`, less its first term. That cancels in their derivatives."""
    return functools.reduce(lambda inner, k: k * r * (1 + inner), range(15, 0, -2), 17 * r)


def _erfcx(x: Term, y: Term) -> tuple[Term]:
    is_far = below(20, _real(apply(ew.ABSOLUTE, x))) * (1 - below(_real(x), 0))
    return (where(is_far, 2 / _ROOT_PI * _far_out(-0.5 / (x * x)), 2 * x * y - 2 / _ROOT_PI),)


def _dawsn(x: Term, y: Term) -> tuple[Term]:
    return (where(below(400, _real(x * x)), -_far_out(0.5 / (x * x)), 1 - 2 * x * y),)


def _log_ndtr(x: Term, y: Term) -> tuple[Term]:
    in_tail = 2 / ROOT_2PI / apply(sp.ERFCX, x * -math.sqrt(0.5))
    return (where(below(x, 0), in_tail, _exp(-0.5 * x * x - y) / ROOT_2PI),)


def _times_psi(y: Term, z: Term, reflected: Term) -> Term:
    """`y * psi(z)` for a `y` with the factor 1/gamma(z), whose zeros meet the poles: y = reflected sin(pi z) / pi."""
    return where(below(z, 0.5), y * psi(1 - z) - reflected * apply(ew.COS, math.pi * z), y * psi(z))


def psi_rise(z: Term, step: Term) -> Term:
    """`psi(z + step) - psi(z)`. Far out the two cancel, so their asymptotic series are subtracted term by term."""
    r, s = 1 / z, 1 / (z + step)
    far = apply(ew.LOG1P, step / z) + step * s * r * (0.5 + (r + s) * (1 / 12 - (r * r + s * s) / 120))
    return where(below(_FAR, z) * below(_FAR, z + step), far, psi(z + step) - psi(z))


def _binom(n: Term, k: Term, y: Term) -> tuple[Term, Term]:
    rest = n - k + 1
    chosen, left = (_times_psi(y, z, apply(sp.BETA, n + 1, 1 - z)) for z in (k + 1, rest))
    return where(below(_FAR, rest), y * psi_rise(rest, k), y * psi(n + 1) - left), left - chosen


def _bessel(op: Op, lower: int, higher: int, scaling: Callable[[Term], Operand] | None = None) -> Row:
    """By the neighbouring orders, with their signs. `scaling` is the derivative of a scaled function's exponent."""

    def partials(v: Term, x: Term, y: Term) -> tuple[Term, Term]:
        derivative = 0.5 * lower * apply(op, v - 1, x) + 0.5 * higher * apply(op, v + 1, x)
        return _in_order(op, v, x, y), derivative + y * scaling(x) if scaling else derivative

    return partials


def _spherical(op: Op, lower: int, higher: int) -> Row:
    """By the neighbouring orders again, which needs no division by an argument that may be zero."""

    def partials(n: Term, x: Term, y: Term) -> tuple[Operand, Term]:
        below = apply(ew.CHAIN, lower * n, apply(op, n - 1, x))
        return 0, (below + higher * (n + 1) * apply(op, n + 1, x)) / (2 * n + 1)

    return partials


def _in_order(op: Op, v: Term, x: Term, y: Term) -> Term:
    """A Bessel function is entire in its order, so a central difference of order 8 has about 11 digits.

    The step follows the rate at which the function grows or oscillates with the order.
    """
    if x.dtype.kind == "c":
        return lacking(v, "a Bessel function by its order, at a complex argument")
    rate = apply(ew.ARCSINH, (apply(ew.ABSOLUTE, v) + 1) / apply(ew.ABSOLUTE, x)) + math.pi
    step = apply(ew.DETACH, 0.1 / rate)
    weights = enumerate((4 / 5, -1 / 5, 4 / 105, -1 / 280), 1)
    terms = [weight * (apply(op, v + k * step, x) - apply(op, v - k * step, x)) for k, weight in weights]
    return where(apply(ew.EQUAL, x, 0) * apply(ew.EQUAL, y, 0), 0, functools.reduce(operator.add, terms) / step)


def _scaled(growing: bool, order: int, x: Term, plain: Term) -> tuple[Term]:
    """The derivative of a scaled I or K. Far out the terms of `plain` cancel, so Hankel's series is differentiated."""
    size = apply(ew.ABSOLUTE, x) if growing else x
    coefficient, derivatives = 1 / ROOT_2PI if growing else ROOT_2PI / 2, []
    for k in range(14):
        derivatives.append(-(k + 0.5) * coefficient)
        coefficient *= (4 * order**2 - (2 * k + 1) ** 2) / (8 * (k + 1)) * (-1 if growing else 1)
    r = 1 / size
    series = functools.reduce(lambda total, c: (total + c) * r, derivatives[-2::-1], derivatives[-1] * r)
    far = series * apply(ew.SQRT, r)
    return (where(below(50, size), far if order else far * apply(ew.SIGN, x), plain),)


def _i1e(x: Term, y: Term) -> tuple[Term]:
    return _scaled(True, 1, x, 0.5 * (apply(sp.I0E, x) + apply(sp.IVE, 2, x)) - apply(ew.SIGN, x) * y)


def _expn(n: Term, x: Term, y: Term) -> tuple[Operand, Term]:
    return 0, -where(below(n, 1), y * (1 + 1 / x), apply(sp.EXPN, n - 1, x))


def _elliptic(power: float, name: str) -> Row:
    def partials(angle: Term, m: Term, y: Term) -> tuple[Term, Term]:
        sine = apply(ew.SIN, angle)
        return apply(ew.POWER, 1 - m * sine * sine, power), lacking(m, f"`scipy.special.{name}` in its parameter")

    return partials


def _hypergeometric(op: Op) -> Row:
    def partials(*operands: Term) -> tuple[Term, ...]:
        *upper, lower, x, _ = operands
        raised = apply(op, *(a + 1 for a in (*upper, lower)), x)
        missing = lacking(x, f"`scipy.special.{op.name}` in its parameters")
        return *[missing] * (len(upper) + 1), functools.reduce(lambda total, a: total * a, upper, raised / lower)

    return partials


def _owens_t(h: Term, a: Term, y: Term) -> tuple[Term, Term]:
    in_h = -0.5 / ROOT_2PI * _exp(-0.5 * h * h) * apply(ew.ERF, a * h * math.sqrt(0.5))
    return in_h, _exp(-0.5 * h * h * (1 + a * a)) / (2 * math.pi * (1 + a * a))


def _none(op: Op) -> Row:
    return lambda *xs: (lacking(xs[0], f"`scipy.special.{op.name}`"),) * (len(xs) - 1)


PARTIALS |= {
    **{op: _none(op) for op in (*sp.WITHOUT_DERIVATIVE, sp.PDTRIK)},
    sp.SINDG: lambda x, y: (math.radians(1) * apply(sp.COSDG, x),),
    sp.COSDG: lambda x, y: (-math.radians(1) * apply(sp.SINDG, x),),
    sp.TANDG: lambda x, y: (math.radians(1) * (1 + y * y),),
    sp.ERFI: lambda x, y: (2 / _ROOT_PI * _exp(x * x),),
    sp.ELLIPKM1: lambda p, y: (-math.pi / 8 * apply(sp.HYP2F1, 1.5, 1.5, 2, 1 - p),),
    sp.COSM1: lambda x, y: (-apply(ew.SIN, x),),
    sp.POWM1: lambda x, p, y: PARTIALS[ew.POWER](x, p, apply(ew.POWER, x, p)),
    sp.NDTRI_EXP: lambda x, y: (1 / _log_ndtr(y, x)[0],),
    sp.POCH: lambda a, m, y: (y * psi_rise(a, m), y * psi(a + m)),
    sp.OWENS_T: _owens_t,
    sp.DAWSN: _dawsn,
    sp.ELLIPK: lambda m, y: (math.pi / 8 * apply(sp.HYP2F1, 1.5, 1.5, 2, m),),
    sp.ELLIPE: lambda m, y: (-math.pi / 8 * apply(sp.HYP2F1, 0.5, 1.5, 2, m),),
    sp.ELLIPKINC: _elliptic(-0.5, "ellipkinc"),
    sp.ELLIPEINC: _elliptic(0.5, "ellipeinc"),
    sp.HYP1F1: _hypergeometric(sp.HYP1F1),
    sp.HYP2F1: _hypergeometric(sp.HYP2F1),
    sp.ERFCX: _erfcx,
    sp.ERFINV: lambda x, y: (_ROOT_PI / 2 * _exp(y * y),),
    sp.ERFCINV: lambda x, y: (-_ROOT_PI / 2 * _exp(y * y),),
    sp.NDTRI: lambda x, y: (ROOT_2PI * _exp(0.5 * y * y),),
    sp.LOG_NDTR: _log_ndtr,
    **dict.fromkeys((sp.GAMMA, sp.TGAMMA), lambda x, y: (y * psi(x),)),
    **dict.fromkeys((sp.GAMMALN, sp.LGAMMA, sp.LOGGAMMA), lambda x, y: (psi(x),)),
    **dict.fromkeys((sp.GAMMASGN, sp.LOGB), lambda x, y: (0,)),
    sp.RGAMMA: lambda x, y: (-_times_psi(y, x, apply(sp.GAMMA, 1 - x)),),
    sp.PSI: lambda x, y: (apply(sp.POLYGAMMA, 1, x),),
    sp.POLYGAMMA: lambda n, x, y: (
        lacking(n, "`scipy.special.polygamma` in its order"),
        apply(sp.POLYGAMMA, n + 1, x),
    ),
    sp.BETA: lambda a, b, y: (-y * psi_rise(a, b), -y * psi_rise(b, a)),
    sp.BETALN: lambda a, b, y: (-psi_rise(a, b), -psi_rise(b, a)),
    sp.BINOM: _binom,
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
    sp.JVE: _bessel(sp.JVE, 1, -1),
    sp.YVE: _bessel(sp.YVE, 1, -1),
    **{op: _spherical(op, *sp.SPHERICAL_SIGNS[kind]) for kind, op in sp.SPHERICAL.items()},
    sp.BESSEL_I: _bessel(sp.BESSEL_I, 1, 1),
    sp.EXP1: lambda x, y: (-_exp(-x) / x,),
    sp.EXPI: lambda x, y: (_exp(x) / x,),
    sp.EXPN: _expn,
    sp.WRIGHTOMEGA: lambda x, y: (where(below(y, 1), y / (1 + y), 1 - 1 / (1 + y)),),
    sp.NEAREST_REMAINDER: lambda a, b, y: (1, -apply(ew.RINT, (a - y) / b)),
    sp.SCALE: lambda x, n, y: (apply(sp.SCALE, 1, n), 0),
    sp.NEXTAFTER: lambda x, toward, y: (1, 0),
}

_COMPLEX = sp.OF_COMPLEX
_OF_COMPLEX: dict[str, Row] = {
    **{op.name: PARTIALS[op] for op in (ew.ERF, ew.ERFC, sp.ERFCX, sp.ERFI, sp.DAWSN, sp.EXP1, sp.EXPI)},
    "wofz": lambda z, y: (-1j * _erfcx(-1j * z, y)[0],),
    "gamma": lambda z, y: (y * apply(_COMPLEX["psi"], z),),
    "loggamma": lambda z, y: (apply(_COMPLEX["psi"], z),),
    "psi": lambda z, y: (lacking(z, "`scipy.special.psi` of a complex number"),),
    **{name: _bessel(_COMPLEX[name], 1, -1) for name in ("jv", "yv", "hankel1", "hankel2")},
    "iv": _bessel(_COMPLEX["iv"], 1, 1),
    "kv": _bessel(_COMPLEX["kv"], -1, -1),
    **{op.name: _spherical(_COMPLEX[op.name], *sp.SPHERICAL_SIGNS[kind]) for kind, op in sp.SPHERICAL.items()},
}
PARTIALS |= {op: _OF_COMPLEX[name] for name, op in _COMPLEX.items()}
