"""The `cmath` module. It raises where C gives a NaN for numbers, or an infinity for finite ones."""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.types import COMPLEX
from tanjit.lib import releases
from tanjit.lib.conversions import as_number, scalar
from tanjit.lib.formulas import Expression, PointwiseFormula, apply, where
from tanjit.lib.numpy.math.ufuncs import KERNELS
from tanjit.lib.python.math.elementary import DOMAIN, RANGE
from tanjit.lib.python.math.floats import is_close
from tanjit.lib.python.operators import as_float
from tanjit.lib.registry import declare, emits
from tanjit.lib.values import Arg, Num, number

_AT_INFINITY = {
    **dict.fromkeys(("exp", "sin", "cos", "tan", "sinh", "cosh", "tanh"), RANGE),
    **dict.fromkeys(("sqrt", "log10", "asin", "acos", "atan", "asinh", "acosh", "atanh"), DOMAIN),
}


def _as_complex(b: Builder, x: Arg, name: str) -> Expression:
    return Expression(b, scalar(b, as_number(b, x, name), COMPLEX))


def _checked(ufunc: np.ufunc, at_infinity: tuple[type[Exception], str], z: Expression) -> Expression:
    if ufunc in (np.cos, np.cosh) and not releases.COSH_IS_EVEN:
        z = where((z.real if ufunc is np.cosh else -z.imag).equals(-math.inf), -z, z)
    y = z.through(KERNELS[ufunc])
    (~y.is_nan | z.is_nan).require(*DOMAIN)
    (~y.is_inf | ~z.is_finite).require(*at_infinity)
    return y


def _call(name: str, formula: Callable[[Expression], Expression], b: Builder, z: Arg, /) -> Num:
    return number(formula(_as_complex(b, z, name)).value, weak=True)


def _phase(z: Expression) -> Expression:
    return apply(ew.ARCTAN2, z.imag, z.real)


_FUNCTIONS: dict[str, PointwiseFormula] = {
    name: functools.partial(_checked, getattr(np, name), error) for name, error in _AT_INFINITY.items()
} | {"phase": _phase, "isnan": lambda z: z.is_nan, "isinf": lambda z: z.is_inf, "isfinite": lambda z: z.is_finite}
for _name, _f in _FUNCTIONS.items():
    declare(getattr(cmath, _name), emitter=functools.partial(_call, _name, _f))


@emits(cmath.log)
def _log(b: Builder, z: Arg, base: Arg = None, /) -> Num:
    y = _checked(np.log, DOMAIN, _as_complex(b, z, "log"))
    if base is not None:
        divisor = _checked(np.log, DOMAIN, _as_complex(b, base, "log"))
        (~divisor.equals(0)).require(*DOMAIN)
        y = y / divisor
    return number(y.value, weak=True)


@emits(cmath.polar)
def _polar(b: Builder, z: Arg, /) -> tuple[Num, Num]:
    x = _as_complex(b, z, "polar")
    (abs(x).is_finite | ~x.is_finite).require(*RANGE)
    return number(abs(x).value, weak=True), number(_phase(x).value, weak=True)


@emits(cmath.rect)
def _rect(b: Builder, r: Arg, phi: Arg, /) -> Num:
    size, angle = (Expression(b, as_float(b, x, "rect")) for x in (r, phi))
    (~angle.is_inf | size.equals(0) | size.is_nan).require(*DOMAIN)
    # A zero factor wins here too: there is no direction at the origin, and no height on the real axis.
    real, imag = (apply(ew.CHAIN, size, apply(op, angle)) for op in (ew.COS, ew.SIN))
    return number(apply(ew.MAKE_COMPLEX, where(size.is_inf & angle.is_nan, math.inf, real), imag).value, weak=True)


declare(cmath.isclose, emitter=functools.partial(is_close, _as_complex))
