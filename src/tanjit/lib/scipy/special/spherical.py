"""The spherical Bessel functions of `scipy.special`, for real and complex arguments."""

from __future__ import annotations

import functools
import math

import numpy as np
from scipy import special

from tanjit.core import elementwise as ew
from tanjit.core import special as sp
from tanjit.core.builder import Builder
from tanjit.core.types import FLOAT, INT
from tanjit.lib import arrays, layouts
from tanjit.lib.conversions import flag
from tanjit.lib.formulas import Expression, apply, where
from tanjit.lib.registry import declare
from tanjit.lib.values import Arg, Data, dtype_of


def _value(kind: str, n: Expression, z: Expression) -> Expression:
    """SciPy's machine code takes no negative real argument."""
    if z.dtype.kind == "c":
        return apply(sp.OF_COMPLEX[f"spherical_{kind}n"], n.astype(z.dtype), z)
    size, parity = where(z < 0, -z, z), 1 - 2 * apply(ew.REMAINDER, n, 2)
    y = apply(sp.SPHERICAL[kind], n, size)
    if kind == "k":
        return where(z < 0, -math.pi * apply(sp.SPHERICAL["i"], n, where(z < 0, size, 0)) - parity * y, y)
    return where(z < 0, -parity if kind == "y" else parity, 1) * y


def _derivative(kind: str, n: Expression, z: Expression) -> Expression:
    lower, higher = (sign * weight / (2 * n + 1) for sign, weight in zip(sp.SPHERICAL_SIGNS[kind], (n, n + 1)))
    below = apply(ew.CHAIN, lower.astype(z.dtype), _value(kind, n - 1, z))
    return below + higher.astype(z.dtype) * _value(kind, n + 1, z)


def _spherical(kind: str, b: Builder, n: Arg, z: Arg, derivative: Arg = False) -> Data:
    order, point = arrays.as_operand(b, n), arrays.as_operand(b, z)
    extents = arrays.broadcast_shape(b, [arrays.shape_of(b, x) for x in (order, point)])
    dtype = dtype_of(point) if dtype_of(point).char in ("fFD" if kind == "k" else "FD") else FLOAT
    whole = Expression(b, arrays.tensor(b, order, dtype_of(order), extents)).astype(INT).astype(FLOAT)
    x = Expression(b, arrays.tensor(b, point, np.result_type(dtype, FLOAT), extents))
    y = (_derivative if flag(b, derivative, "derivative") else _value)(kind, whole, x)
    return arrays.result(b, y.astype(dtype).value)


for _kind in sp.SPHERICAL:
    declare(getattr(special, f"spherical_{_kind}n"), emitter=functools.partial(_spherical, _kind))
    layouts.follow_originals(getattr(special, f"spherical_{_kind}n"))
