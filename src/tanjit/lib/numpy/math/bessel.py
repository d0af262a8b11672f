"""`np.i0`, by Core's Bessel function, in double precision."""

from __future__ import annotations

import numpy as np

from tanjit.core import special as sp
from tanjit.core.builder import Builder
from tanjit.core.types import FLOAT
from tanjit.lib import arrays, layouts
from tanjit.lib.formulas import Expression, apply
from tanjit.lib.registry import emits
from tanjit.lib.values import Arg, Array, Throw, dtype_of


@emits(np.i0)
def _i0(b: Builder, x: Arg) -> Array:
    operand = arrays.as_operand(b, x)
    dtype = dtype_of(operand)
    if dtype.kind == "c":
        raise Throw(TypeError("`i0` takes only real values"))
    y = apply(sp.BESSEL_I, 0, Expression(b, arrays.tensor(b, operand, FLOAT)))
    y = y.astype(dtype if dtype.kind == "f" else FLOAT)
    return Array(b.new(y.value, layouts.elementwise([operand], y.value.rank)))
