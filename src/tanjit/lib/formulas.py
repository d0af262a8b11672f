"""Write an elementwise kernel as a formula. Its derivative follows from the operations that it is made of.

Both sides of a `where` are computed, and the one that is dropped adds nothing to a derivative, even if it is NaN.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import Op, Value, const
from tanjit.core.types import FLOAT, DType
from tanjit.errors import CompileError
from tanjit.lib import arrays
from tanjit.lib.notation import Operators
from tanjit.lib.numpy.math.ufuncs import KERNELS, Kernel, call_ufunc
from tanjit.lib.registry import declare
from tanjit.lib.values import Arg, dtype_of


@dataclass(frozen=True)
class Expression(Operators):
    """A scalar or a tensor, whose operators emit Core. A Python number beside it takes its dtype."""

    b: Builder
    value: Value

    def emit(self, op: Op, *operands: Operand) -> Expression:
        return apply(op, *operands)

    def __bool__(self) -> bool:
        raise TypeError("an expression has no value until run time")

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def real(self) -> Expression:
        return apply(ew.REAL_PART, self)

    @property
    def imag(self) -> Expression:
        return apply(ew.IMAG_PART, self)

    @property
    def is_nan(self) -> Expression:
        return apply(ew.NOT_EQUAL, self, self)

    @property
    def is_finite(self) -> Expression:
        return self.through(KERNELS[np.isfinite])

    @property
    def is_inf(self) -> Expression:
        return self.through(KERNELS[np.isinf])

    def through(self, kernel: Kernel) -> Expression:
        return Expression(self.b, kernel(self.b, self.value))

    def astype(self, dtype: DType) -> Expression:
        return Expression(self.b, self.b.cast(self.value, dtype))

    def require(self, error: type[Exception], message: str) -> None:
        """Raise unless this scalar is true."""
        self.b.check(self.value, error, message)


Operand = Expression | complex
PointwiseFormula = Callable[..., Expression]


def _values(*operands: Operand) -> list[Value]:
    dtype = next((x.dtype for x in operands if isinstance(x, Expression)), FLOAT)
    return [x.value if isinstance(x, Expression) else const(x, dtype) for x in operands]


def apply(op: Op, *operands: Operand) -> Expression:
    b = next(x.b for x in operands if isinstance(x, Expression))
    return Expression(b, b.emit(op, *_values(*operands)))


def where(condition: Expression, then: Operand, otherwise: Operand) -> Expression:
    return Expression(condition.b, condition.b.where(condition.value, *_values(then, otherwise)))


exp, expm1, log, log1p = (functools.partial(apply, op) for op in (ew.EXP, ew.EXPM1, ew.LOG, ew.LOG1P))


def weighted(weight: Expression, x: Expression) -> Expression:
    """A product that is zero where `weight` is, even if `x` is infinite, and keeps its derivative in `weight` there."""
    return where(weight.equals(0), apply(ew.CHAIN, weight, x), weight * x)


def xlogy(x: Expression, y: Expression) -> Expression:
    return where(y.is_nan, y, weighted(x, log(y)))


def ndtr(x: Expression) -> Expression:
    return 0.5 * apply(ew.ERFC, x * -math.sqrt(0.5))


def as_kernel(formula: PointwiseFormula) -> Kernel:
    return lambda b, *xs: formula(*(Expression(b, x) for x in xs)).value


def rounded_from_double(formula: PointwiseFormula) -> PointwiseFormula:
    """Work in double precision, and round to the dtype of the last operand."""

    def rounded(*xs: Expression) -> Expression:
        return formula(*(x.astype(np.result_type(x.dtype, FLOAT)) for x in xs)).astype(xs[-1].dtype)

    return rounded


def define(ufunc: np.ufunc, formula: PointwiseFormula) -> None:
    """Compile a ufunc as a formula in operands of its loop's dtypes."""
    KERNELS[ufunc] = as_kernel(formula)
    declare(ufunc, emitter=functools.partial(call_ufunc, ufunc))


def real_operands(b: Builder, name: str, *args: Arg) -> list[Expression]:
    """Array-likes as doubles, broadcast against each other."""
    operands = [arrays.as_operand(b, x) for x in args]
    if any(dtype_of(x).kind == "c" for x in operands):
        raise CompileError(f"`{name}` of complex numbers can't be compiled", "Pass real numbers.")
    extents = arrays.broadcast_shape(b, [arrays.shape_of(b, x) for x in operands])
    return [Expression(b, arrays.tensor(b, x, FLOAT, extents)) for x in operands]
