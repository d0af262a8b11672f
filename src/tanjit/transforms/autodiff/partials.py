"""The partial derivatives of each elementwise operation.

A row takes the operands and then the result, and gives one partial for each operand, or None if it is not followed.
For complex numbers, `dy = partial * dx`, of which a real result takes the real part. `where` and `conjugate` are
linear, and are transposed by the sweep; any other operation with no row is locally constant.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterator, Sequence

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import Op, Statement, Value, const
from tanjit.core.types import DType


class Term:
    """A value that is emitted only if it is used, so that a row costs nothing for an operand that is constant."""

    def __init__(self, b: Builder, dtype: DType, make: Callable[[], Value]) -> None:
        self.b, self.dtype, self._make = b, dtype, make
        self._value: Value | None = None

    def force(self) -> Value:
        self._value = self._value or self._make()
        return self._value

    def __add__(self, other: Operand) -> Term:
        return apply(ew.ADD, self, other)

    def __sub__(self, other: Operand) -> Term:
        return apply(ew.SUBTRACT, self, other)

    def __mul__(self, other: Operand) -> Term:
        return apply(ew.MULTIPLY, self, other)

    def __truediv__(self, other: Operand) -> Term:
        return apply(ew.DIVIDE, self, other)

    def __rsub__(self, other: Operand) -> Term:
        return apply(ew.SUBTRACT, other, self)

    def __rtruediv__(self, other: Operand) -> Term:
        return apply(ew.DIVIDE, other, self)

    def __neg__(self) -> Term:
        return apply(ew.NEGATIVE, self)

    __radd__, __rmul__ = __add__, __mul__


Operand = Term | complex


def apply(op: Op, *operands: Operand) -> Term:
    """The operation on its operands, in their dtype: a comparison gives 0 or 1."""
    like = next(x for x in operands if isinstance(x, Term))

    def make() -> Value:
        values = [x.force() if isinstance(x, Term) else const(x, like.dtype) for x in operands]
        return like.b.cast(like.b.emit(op, *values), like.dtype)

    return Term(like.b, like.dtype, make)


def _sqrt(x: Term) -> Term:
    return apply(ew.SQRT, x)


def _share(winner: Term, loser: Term) -> Term:
    return 0.5 * (apply(ew.LESS, loser, winner) + apply(ew.LESS_EQUAL, loser, winner))


def _absolute(x: Term, y: Term) -> tuple[Term]:
    # `sign` counts as locally constant, which a complex one is not.
    return (_ratio(apply(ew.CONJUGATE, x), y) if x.dtype.kind == "c" else apply(ew.SIGN, x),)


def _ratio(a: Term, b: Term) -> Term:
    return apply(ew.CHAIN, a, 1 / b)


def _arctan2(a: Term, b: Term, y: Term) -> tuple[Term, Term]:
    # The sum of the squares leaves the range of floats long before the derivative does.
    radius = apply(ew.HYPOT, a, b)
    return _ratio(_ratio(b, radius), radius), -_ratio(_ratio(a, radius), radius)


def _bell(x: Term) -> Term:
    return 2 / math.sqrt(math.pi) * apply(ew.EXP, -x * x)


PARTIALS: dict[Op, Callable[..., Sequence[Operand | None]]] = {
    ew.ADD: lambda a, b, y: (1, 1),
    ew.SUBTRACT: lambda a, b, y: (1, -1),
    ew.NEGATIVE: lambda x, y: (-1,),
    ew.MULTIPLY: lambda a, b, y: (b, a),
    ew.CHAIN: lambda a, b, y: (b, a),
    ew.DIVIDE: lambda a, b, y: (1 / b, -_ratio(y, b)),
    ew.REMAINDER: lambda a, b, y: (1, -apply(ew.FLOOR_DIVIDE, a, b)),
    ew.FMOD: lambda a, b, y: (1, -apply(ew.RINT, (a - y) / b)),
    ew.POWER: lambda a, b, y: (apply(ew.CHAIN, b, apply(ew.POWER, a, b - 1)), apply(ew.CHAIN, y, apply(ew.LOG, a))),
    ew.ABSOLUTE: _absolute,
    ew.MAXIMUM: lambda a, b, y: (_share(a, b), _share(b, a)),
    ew.MINIMUM: lambda a, b, y: (_share(b, a), _share(a, b)),
    ew.COPYSIGN: lambda a, b, y: (apply(ew.SIGN, a) * apply(ew.COPYSIGN, 1, b), 0),
    ew.SQRT: lambda x, y: (0.5 / y,),
    ew.CBRT: lambda x, y: (1 / (3 * y * y),),
    ew.EXP: lambda x, y: (y,),
    ew.EXP2: lambda x, y: (math.log(2) * y,),
    ew.EXPM1: lambda x, y: (apply(ew.EXP, x),),
    ew.LOG: lambda x, y: (1 / x,),
    ew.LOG2: lambda x, y: (1 / math.log(2) / x,),
    ew.LOG10: lambda x, y: (1 / math.log(10) / x,),
    ew.LOG1P: lambda x, y: (1 / (1 + x),),
    ew.SIN: lambda x, y: (apply(ew.COS, x),),
    ew.COS: lambda x, y: (-apply(ew.SIN, x),),
    ew.TAN: lambda x, y: (1 + y * y,),
    ew.SINH: lambda x, y: (apply(ew.COSH, x),),
    ew.COSH: lambda x, y: (apply(ew.SINH, x),),
    ew.TANH: lambda x, y: (1 - y * y,),
    ew.ARCSIN: lambda x, y: (1 / _sqrt((1 - x) * (1 + x)),),
    ew.ARCCOS: lambda x, y: (-1 / _sqrt((1 - x) * (1 + x)),),
    ew.ARCTAN: lambda x, y: (1 / (1 + x * x),),
    ew.ARCSINH: lambda x, y: (1 / apply(ew.COSH, y),),
    ew.ARCCOSH: lambda x, y: (1 / (_sqrt(x - 1) * _sqrt(x + 1)),),
    ew.ARCTANH: lambda x, y: (1 / ((1 - x) * (1 + x)),),
    ew.ARCTAN2: _arctan2,
    ew.HYPOT: lambda a, b, y: (_ratio(a, y), _ratio(b, y)),
    ew.ERF: lambda x, y: (_bell(x),),
    ew.ERFC: lambda x, y: (-_bell(x),),
    ew.CAST: lambda x, y: (1,),
    ew.SURROGATE: lambda a, b, y: (None, 1),
    ew.REAL_PART: lambda z, y: (1,),
    ew.IMAG_PART: lambda z, y: (-1j,),
    ew.MAKE_COMPLEX: lambda a, b, y: (1, 1j),
}


def partials_of(
    b: Builder, s: Statement, primal: Callable[[Value], Value], wanted: Container[Value], least: DType
) -> Iterator[tuple[Value, Value]]:
    """Each wanted operand of an elementwise statement, with the partial derivative by it, in `least` or wider."""
    dtype = np.result_type(least, *(x.dtype for x in (*s.operands, s.result)))

    def term(x: Value) -> Term:
        return Term(b, dtype, lambda: b.cast(primal(x), dtype))

    for x, partial in zip(s.operands, PARTIALS[s.op](*map(term, (*s.operands, s.result))), strict=True):
        if x in wanted and partial is not None:
            yield x, partial.force() if isinstance(partial, Term) else const(partial, dtype)
