"""The complex loops of the ufuncs whose Core operation is real.

NumPy orders complex numbers by their real parts, and then by their imaginary parts.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.lib.formulas import Expression, PointwiseFormula, apply, as_kernel, exp, expm1, log, where
from tanjit.lib.numpy.math.ufuncs import KERNELS, for_kinds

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


_FORMS: dict[np.ufunc, PointwiseFormula] = {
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


KERNELS.update({ufunc: for_kinds("c", as_kernel(formula), KERNELS[ufunc]) for ufunc, formula in _FORMS.items()})
