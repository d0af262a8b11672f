"""The complex loops of the ufuncs whose Core operation is real, and the `cmath` module.

NumPy orders complex numbers by their real parts, and then by their imaginary parts.
"""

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
from tanjit.lib.formulas import Expression, Formula, apply, exp, expm1, kernel, log, where
from tanjit.lib.numpy.math.ufuncs import KERNELS, for_kinds
from tanjit.lib.python.math.elementary import DOMAIN, RANGE
from tanjit.lib.python.operators import as_float
from tanjit.lib.registry import declare, emits
from tanjit.lib.values import Arg, Num, number

_joined = functools.partial(apply, ew.MAKE_COMPLEX)


def _scaled(z: Expression, factor: float) -> Expression:
    """Part by part: a complex product would make NaN of an infinite part."""
    return _joined(z.real * factor, z.imag * factor)


def _expm1(z: Expression) -> Expression:
    half = apply(ew.SIN, z.imag / 2)
    return _joined(expm1(z.real) * apply(ew.COS, z.imag) - 2 * half * half, exp(z.real) * apply(ew.SIN, z.imag))


def _before(or_equal: bool, x: Expression, y: Expression) -> Expression:
    by_real = (x.real < y.real) & ~x.imag.is_nan & ~y.imag.is_nan
    return by_real | (x.real.equals(y.real) & (x.imag <= y.imag if or_equal else x.imag < y.imag))


_FORMS: dict[np.ufunc, Formula] = {
    np.log2: lambda z: _scaled(log(z), 1 / math.log(2)),
    np.log10: lambda z: _scaled(log(z), 1 / math.log(10)),
    np.log1p: lambda z: log(_joined(z.real + 1, z.imag)),
    np.exp2: lambda z: exp(_scaled(z, math.log(2))),
    np.expm1: _expm1,
    np.rint: lambda z: _joined(apply(ew.RINT, z.real), apply(ew.RINT, z.imag)),
    np.less: lambda x, y: _before(False, x, y),
    np.less_equal: lambda x, y: _before(True, x, y),
    np.greater: lambda x, y: _before(False, y, x),
    np.greater_equal: lambda x, y: _before(True, y, x),
    np.maximum: lambda x, y: where(x.is_nan | _before(True, y, x), x, y),
    np.minimum: lambda x, y: where(x.is_nan | _before(True, x, y), x, y),
    np.fmax: lambda x, y: where(y.is_nan | _before(True, y, x), x, y),
    np.fmin: lambda x, y: where(y.is_nan | _before(True, x, y), x, y),
}


KERNELS.update({ufunc: for_kinds("c", kernel(formula), KERNELS[ufunc]) for ufunc, formula in _FORMS.items()})


# cmath raises where C gives a NaN for numbers, or an infinity for finite ones.

_AT_INFINITY = {
    **dict.fromkeys(("exp", "sin", "cos", "tan", "sinh", "cosh", "tanh"), RANGE),
    **dict.fromkeys(("sqrt", "log10", "asin", "acos", "atan", "asinh", "acosh", "atanh"), DOMAIN),
}


def as_complex(b: Builder, x: Arg, name: str) -> Expression:
    return Expression(b, scalar(b, as_number(b, x, name), COMPLEX))


def _checked(ufunc: np.ufunc, at_infinity: tuple[type[Exception], str], z: Expression) -> Expression:
    if ufunc in (np.cos, np.cosh) and not releases.COSH_IS_EVEN:
        z = where((z.real if ufunc is np.cosh else -z.imag).equals(-math.inf), -z, z)
    y = z.through(KERNELS[ufunc])
    (~y.is_nan | z.is_nan).require(*DOMAIN)
    (~y.is_inf | ~z.is_finite).require(*at_infinity)
    return y


def _call(name: str, formula: Callable[[Expression], Expression], b: Builder, z: Arg, /) -> Num:
    return number(formula(as_complex(b, z, name)).value, weak=True)


def _phase(z: Expression) -> Expression:
    return apply(ew.ARCTAN2, z.imag, z.real)


_FUNCTIONS: dict[str, Formula] = {
    name: functools.partial(_checked, getattr(np, name), error) for name, error in _AT_INFINITY.items()
} | {"phase": _phase, "isnan": lambda z: z.is_nan, "isinf": lambda z: z.is_inf, "isfinite": lambda z: z.is_finite}
for _name, _f in _FUNCTIONS.items():
    declare(getattr(cmath, _name), emitter=functools.partial(_call, _name, _f))


@emits(cmath.log)
def _log(b: Builder, z: Arg, base: Arg = None, /) -> Num:
    y = _checked(np.log, DOMAIN, as_complex(b, z, "log"))
    if base is not None:
        divisor = _checked(np.log, DOMAIN, as_complex(b, base, "log"))
        (~divisor.equals(0)).require(*DOMAIN)
        y = y / divisor
    return number(y.value, weak=True)


@emits(cmath.polar)
def _polar(b: Builder, z: Arg, /) -> tuple[Num, Num]:
    x = as_complex(b, z, "polar")
    (abs(x).is_finite | ~x.is_finite).require(*RANGE)
    return number(abs(x).value, weak=True), number(_phase(x).value, weak=True)


@emits(cmath.rect)
def _rect(b: Builder, r: Arg, phi: Arg, /) -> Num:
    size, angle = (Expression(b, as_float(b, x, "rect")) for x in (r, phi))
    (~angle.is_inf | size.equals(0) | size.is_nan).require(*DOMAIN)
    # A zero factor wins here too: there is no direction at the origin, and no height on the real axis.
    real, imag = (apply(ew.CHAIN, size, apply(op, angle)) for op in (ew.COS, ew.SIN))
    return number(_joined(where(size.is_inf & angle.is_nan, math.inf, real), imag).value, weak=True)
