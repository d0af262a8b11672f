"""The table of elementwise operations. None of them raises.

An operand is a scalar or a tensor. The tensors have one shape, and the operands one dtype unless a row says otherwise.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tanjit.core.nodes import CoreError, Effect, Op, Result, Value
from tanjit.core.symbolic.affine import INT_MAX, INT_MIN, Affine
from tanjit.core.types import BOOL, DType, Scalar, Tensor, real_dtype

EXPENSIVE = 10
"""The cost from which a value is rather stored than computed twice."""


@dataclass(frozen=True, eq=False, repr=False)
class Elementwise(Op):
    kinds: str
    """The kinds of dtype that it takes."""
    cost: int
    """Roughly, in additions."""


TABLE: dict[str, Elementwise] = {}


def array_result(dtype: DType, extents: Sequence[Affine]) -> list[Result]:
    return [(_tensor(dtype, tuple([n.static for n in extents])), tuple(extents)) if extents else (_scalar(dtype), ())]


_scalar, _tensor = functools.cache(Scalar), functools.lru_cache(maxsize=256)(Tensor)


def common_extents(operands: Sequence[Value]) -> tuple[Affine, ...]:
    """The tensors' extents, each in its simplest form."""
    shapes: list[tuple[Affine, ...]] = []
    for x in operands:
        if x.extents:
            shapes.append(x.extents)
        if x.is_memory or (shapes and len(shapes[-1]) != len(shapes[0])):
            raise CoreError("operands must be scalars, or tensors of one rank")
    if len(shapes) < 2 or shapes.count(shapes[0]) == len(shapes):
        return shapes[0] if shapes else ()
    return tuple(min(forms, key=lambda form: len(form.terms)) for forms in zip(*shapes))


def row(
    name: str,
    arity: int,
    kinds: str,
    cost: int = 1,
    gives: Callable[[DType], DType] = lambda dtype: dtype,
    evaluate: Callable[..., Any] | None = None,
) -> Elementwise:
    def infer(*operands: Value) -> list[Result]:
        extents, dtypes = common_extents(operands), [x.dtype for x in operands]
        if len(dtypes) != arity or dtypes.count(dtypes[0]) != arity or dtypes[0].kind not in kinds:
            raise CoreError(f"{name} takes {arity} of one dtype of kind {kinds!r}")
        return array_result(gives(dtypes[0]), extents)

    TABLE[name] = Elementwise(name, Effect.PURE, infer, evaluate or getattr(np, name), kinds, cost)
    return TABLE[name]


def _predicate(name: str, arity: int, kinds: str, evaluate: Callable[..., Any] | None = None) -> Elementwise:
    return row(name, arity, kinds, gives=lambda _: BOOL, evaluate=evaluate)


def from_math(function: Callable[[float], float]) -> Callable[[Any], Any]:
    def total(x: float) -> float:
        try:
            return function(x)
        except (ValueError, OverflowError):
            return math.inf

    return lambda x: np.vectorize(total, [x.dtype])(x)[()]


def _overflows(operation: Callable[[int, int], int]) -> Callable[[Any, Any], Any]:
    return lambda a, b: np.bool_(not INT_MIN <= operation(int(a), int(b)) <= INT_MAX)


def _power(a: Any, b: Any) -> Any:
    return np.power(a, np.maximum(b, 0).astype(b.dtype) if b.dtype.kind == "i" else b)


def _chain(a: Any, b: Any) -> Any:
    product = a * b
    return np.where(np.isnan(product) & ((a == 0) | (b == 0)), product.dtype.type(0), product)[()]


def _complex(real: Any, imag: Any) -> Any:
    z = np.empty(np.broadcast(real, imag).shape, np.result_type(real, np.complex64))
    z.real, z.imag = real, imag
    return z[()]


NUMBER, REAL, ORDERED, BITS, ANY = "iufc", "iuf", "biuf", "biu", "biufc"

ADD, SUBTRACT, MULTIPLY = (row(name, 2, NUMBER) for name in ("add", "subtract", "multiply"))
NEGATIVE = row("negative", 1, NUMBER)
DIVIDE = row("divide", 2, "fc", 4)
FLOOR_DIVIDE, REMAINDER, FMOD = (row(name, 2, REAL, 12) for name in ("floor_divide", "remainder", "fmod"))
POWER = row("power", 2, NUMBER, 70, evaluate=_power)
ABSOLUTE = row("absolute", 1, NUMBER, gives=real_dtype)
SIGN = row("sign", 1, NUMBER, 2)
MAXIMUM, MINIMUM = (row(name, 2, ORDERED, 2) for name in ("maximum", "minimum"))
COPYSIGN = row("copysign", 2, "f")
FLOOR, CEIL, TRUNC, RINT = (row(name, 1, "f") for name in ("floor", "ceil", "trunc", "rint"))
SQRT = row("sqrt", 1, "fc", EXPENSIVE)
EXP, LOG, SINH, COSH = (row(name, 1, "fc", 20) for name in ("exp", "log", "sinh", "cosh"))
SIN, COS, TANH, ARCSIN, ARCCOS = (row(name, 1, "fc", 25) for name in ("sin", "cos", "tanh", "arcsin", "arccos"))
TAN, ARCTAN = (row(name, 1, "fc", 30) for name in ("tan", "arctan"))
ARCSINH, ARCCOSH, ARCTANH = (row(name, 1, "fc", 40) for name in ("arcsinh", "arccosh", "arctanh"))
EXP2, EXPM1, LOG2, LOG10, LOG1P = (row(name, 1, "f", 20) for name in ("exp2", "expm1", "log2", "log10", "log1p"))
CBRT = row("cbrt", 1, "f", 35)
ERF, ERFC = (row(name, 1, "f", 60, evaluate=from_math(getattr(math, name))) for name in ("erf", "erfc"))
ARCTAN2, HYPOT = row("arctan2", 2, "f", 40), row("hypot", 2, "f", 20)

AND, OR, XOR = (row(name, 2, BITS) for name in ("bitwise_and", "bitwise_or", "bitwise_xor"))
NOT = row("invert", 1, BITS)
LEFT_SHIFT, RIGHT_SHIFT = (row(name, 2, "iu") for name in ("left_shift", "right_shift"))

EQUAL, NOT_EQUAL = (_predicate(name, 2, ANY) for name in ("equal", "not_equal"))
LESS, LESS_EQUAL = (_predicate(name, 2, ORDERED) for name in ("less", "less_equal"))
SIGNBIT = _predicate("signbit", 1, "f")
WITHIN = _predicate("within", 2, "i", lambda index, extent: (index >= 0) & (index < extent))
ADD_OVERFLOWS = _predicate("add_overflows", 2, "i", _overflows(int.__add__))
SUBTRACT_OVERFLOWS = _predicate("subtract_overflows", 2, "i", _overflows(int.__sub__))
MULTIPLY_OVERFLOWS = _predicate("multiply_overflows", 2, "i", _overflows(int.__mul__))
OVERFLOW_TESTS: dict[Op, Op] = {ADD_OVERFLOWS: ADD, SUBTRACT_OVERFLOWS: SUBTRACT, MULTIPLY_OVERFLOWS: MULTIPLY}
"""Each with the operation that it tests. They take only scalars."""

CONJUGATE = row("conjugate", 1, "c")
REAL_PART, IMAG_PART = (row(name, 1, "c", 0, real_dtype) for name in ("real", "imag"))
MAKE_COMPLEX = row("complex", 2, "f", 0, lambda dtype: np.result_type(dtype, np.complex64), _complex)

CHAIN = row("chain", 2, "fc", 3, evaluate=_chain)
"""The product in a derivative: an exact zero beats an infinite or NaN factor."""


DETACH = row("detach", 1, "iufc", 0, evaluate=lambda x: x)
"""The operand itself. It has no partials, so derivatives do not follow it."""


SURROGATE = row("surrogate", 2, "fc", 0, evaluate=lambda x, y: np.broadcast_arrays(x, y)[0][()])
"""The value of the first operand, with the derivatives of the second. It is dropped once they have all been taken."""


def _infer_where(condition: Value, a: Value, b: Value) -> list[Result]:
    extents = common_extents((condition, a, b))
    if condition.dtype != BOOL or a.dtype != b.dtype:
        raise CoreError("where takes a bool and two of one dtype")
    return array_result(a.dtype, extents)


def _infer_cast(x: Value, *, dtype: DType) -> list[Result]:
    extents = common_extents((x,))
    if x.dtype.kind == "c" and dtype.kind != "c":
        raise CoreError("a cast can't drop an imaginary part")
    return array_result(dtype, extents)


WHERE = TABLE["where"] = Elementwise("where", Effect.PURE, _infer_where, lambda *xs: np.where(*xs)[()], ANY, 1)
CAST = TABLE["cast"] = Elementwise("cast", Effect.PURE, _infer_cast, lambda x, dtype: x.astype(dtype), ANY, 1)


def identity_of(op: Op, dtype: DType) -> Any:
    """Where a reduction by `op` starts."""
    if op is ADD or op is MULTIPLY:
        return int(op is MULTIPLY)
    if dtype.kind == "b":
        return op is MINIMUM
    low, high = (-math.inf, math.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if op is MAXIMUM else high
