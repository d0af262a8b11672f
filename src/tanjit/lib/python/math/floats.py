"""The gamma function of `math`, and its functions of a float's parts and neighbours. They raise where Python's do."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable

from tanjit.core import elementwise as ew
from tanjit.core import special as sp
from tanjit.core.builder import Builder
from tanjit.core.nodes import Op
from tanjit.core.types import INT
from tanjit.lib.conversions import scalar
from tanjit.lib.formulas import Expression, apply, where
from tanjit.lib.numpy.math import float_parts
from tanjit.lib.python.math.elementary import DOMAIN, RANGE
from tanjit.lib.python.operators import as_float
from tanjit.lib.registry import declare, emits
from tanjit.lib.values import Arg, Num, Throw, dtype_of, is_weak, number


def _real(b: Builder, x: Arg, name: str) -> Expression:
    return Expression(b, as_float(b, x, name))


def _python(x: Expression) -> Num:
    return number(x.value, weak=True)


def _gamma(op: Op, b: Builder, x: Arg, /) -> Num:
    z = _real(b, x, "gamma")
    pole = (z <= 0) & z.equals(apply(ew.FLOOR, z))
    (~(pole if op is sp.TGAMMA else pole & z.is_finite)).require(*DOMAIN)
    y = apply(op, z)
    (~y.is_inf | z.is_inf).require(*RANGE)
    return _python(y)


declare(math.gamma, emitter=functools.partial(_gamma, sp.TGAMMA))
declare(math.lgamma, emitter=functools.partial(_gamma, sp.LGAMMA))


@emits(math.ldexp)
def _ldexp(b: Builder, x: Arg, i: Arg, /) -> Num:
    if not is_weak(i) or dtype_of(i).kind not in "bi":
        raise Throw(TypeError("Expected an int as second argument to ldexp."))
    z = _real(b, x, "ldexp")
    y = float_parts.ldexp(z, Expression(b, scalar(b, i, INT)))
    (~y.is_inf | z.is_inf).require(*RANGE)
    return _python(y)


@emits(math.frexp)
def _frexp(b: Builder, x: Arg, /) -> tuple[Num, Num]:
    mantissa, exponent = float_parts.frexp(_real(b, x, "frexp"))
    return _python(mantissa), _python(exponent.astype(INT))


@emits(math.modf)
def _modf(b: Builder, x: Arg, /) -> tuple[Num, ...]:
    return tuple(map(_python, float_parts.modf(_real(b, x, "modf"))))


@emits(math.remainder)
def _remainder(b: Builder, x: Arg, y: Arg, /) -> Num:
    dividend, divisor = _real(b, x, "remainder"), _real(b, y, "remainder")
    rest = apply(sp.NEAREST_REMAINDER, dividend, divisor)
    (~rest.is_nan | dividend.is_nan | divisor.is_nan).require(*DOMAIN)
    return _python(rest)


@emits(math.nextafter)
def _nextafter(b: Builder, x: Arg, y: Arg, /) -> Num:
    return _python(apply(sp.NEXTAFTER, _real(b, x, "nextafter"), _real(b, y, "nextafter")))


@emits(math.ulp)
def _ulp(b: Builder, x: Arg, /) -> Num:
    size = abs(_real(b, x, "ulp"))
    step = abs(apply(sp.NEXTAFTER, size, where(size < sys.float_info.max, math.inf, 0)) - size)
    return _python(apply(ew.DETACH, step))


def is_close(
    take: Callable[..., Expression], builder: Builder, /, a: Arg, b: Arg, *, rel_tol: Arg = 1e-9, abs_tol: Arg = 0.0
) -> Num:
    x, y = take(builder, a, "isclose"), take(builder, b, "isclose")
    relative, absolute = _real(builder, rel_tol, "isclose"), _real(builder, abs_tol, "isclose")
    (~((relative < 0) | (absolute < 0))).require(ValueError, "tolerances must be non-negative")
    gap = abs(x - y)
    near = (gap <= relative * abs(x)) | (gap <= relative * abs(y)) | (gap <= absolute)
    return _python(x.equals(y) | (near & ~x.is_inf & ~y.is_inf))


declare(math.isclose, emitter=functools.partial(is_close, _real))
