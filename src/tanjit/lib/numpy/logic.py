"""Questions about arrays: whether they agree, what their dtypes are, and which elements are special."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import FALSE, TRUE, Value, const
from tanjit.core.types import BOOL
from tanjit.lib import arrays
from tanjit.lib.conversions import constant, flag
from tanjit.lib.numpy.math.ufuncs import call_ufunc, is_nan
from tanjit.lib.python import operators
from tanjit.lib.registry import declare, emits, emitter_of
from tanjit.lib.values import PYTHON_TYPES, Arg, Array, Data, Num, Number, Throw, dtype_of, is_weak, number


@emits(np.isclose)
def _isclose(builder: Builder, a: Arg, b: Arg, rtol: Arg = 1e-5, atol: Arg = 1e-8, equal_nan: Arg = False) -> Data:
    def apply(ufunc: np.ufunc, *operands: Arg) -> Data:
        weak = all(map(is_weak, operands))
        return operators.apply(ufunc, builder, *operands) if weak else call_ufunc(ufunc, builder, *operands)

    x, y = arrays.as_operand(builder, a), arrays.as_operand(builder, b)
    y = apply(np.multiply, y, 1.0) if dtype_of(y).kind in "biu" else y
    allowed = apply(np.add, atol, apply(np.multiply, rtol, apply(np.absolute, y)))
    near = apply(np.less_equal, apply(np.absolute, apply(np.subtract, x, y)), allowed)
    close = apply(
        np.bitwise_or, apply(np.bitwise_and, near, call_ufunc(np.isfinite, builder, y)), apply(np.equal, x, y)
    )
    if not flag(builder, equal_nan, "equal_nan"):
        return close
    return apply(np.bitwise_or, close, apply(np.bitwise_and, apply(np.not_equal, x, x), apply(np.not_equal, y, y)))


def _everywhere(b: Builder, x: Data) -> Value:
    return b.reduce(holds := arrays.tensor(b, x, BOOL), "minimum", range(holds.rank))


@emits(np.allclose)
def _allclose(builder: Builder, *args: Arg, **options: Arg) -> Num:
    return number(_everywhere(builder, _isclose(builder, *args, **options)), weak=True)


def _equal_if(b: Builder, fits: list[Value], x: Array, y: Array, equal_nan: bool = False) -> Num:
    """Whether all elements are equal, if the shapes fit."""

    def compare() -> list[Value]:
        same = call_ufunc(np.equal, b, x, y)
        if equal_nan:
            both = call_ufunc(np.logical_and, b, call_ufunc(np.isnan, b, x), call_ufunc(np.isnan, b, y))
            same = call_ufunc(np.logical_or, b, same, both)
        return [_everywhere(b, same)]

    (equal,) = b.branch(functools.reduce(functools.partial(b.emit, ew.AND), fits, TRUE), compare, lambda: [FALSE])
    return number(equal, weak=True)


@emits(np.array_equal)
def _array_equal(b: Builder, a1: Arg, a2: Arg, equal_nan: Arg = False) -> Data:
    x, y = arrays.as_array(b, a1), arrays.as_array(b, a2)
    fits = [b.emit(ew.EQUAL, m, n) for m, n in zip(b.shape(x.ref), b.shape(y.ref))]
    return x.ref.rank == y.ref.rank and _equal_if(b, fits, x, y, flag(b, equal_nan, "equal_nan"))


def _has_complex_dtype(wanted: bool, b: Builder, x: Arg) -> bool:
    return (not (x is None or isinstance(x, str)) and dtype_of(arrays.as_operand(b, x)).kind == "c") == wanted


declare(np.iscomplexobj, emitter=functools.partial(_has_complex_dtype, True))
declare(np.isrealobj, emitter=functools.partial(_has_complex_dtype, False))


def _of_dtypes(function: Callable[..., Any], b: Builder, *args: Any, **options: Any) -> Any:
    """Ask NumPy, with each run-time value replaced by one of its kind."""

    def example(x: Any) -> Any:
        if isinstance(x, Array):
            return np.zeros((1,) * x.ref.rank, x.ref.dtype)
        return x if not isinstance(x, Number) else PYTHON_TYPES[dtype_of(x)]() if x.weak else dtype_of(x).type()

    try:
        return function(*map(example, args), **{name: example(x) for name, x in options.items()})
    except (TypeError, ValueError) as error:
        raise Throw(error) from None


for _f in (np.result_type, np.can_cast, np.common_type):
    declare(_f, emitter=functools.partial(_of_dtypes, _f))


def _is_infinity(infinity: float, b: Builder, x: Arg, out: Arg = None) -> Data:
    operand = arrays.as_operand(b, x)
    if dtype_of(operand).kind == "c":
        raise Throw(TypeError(f"this test is ambiguous for values of dtype {dtype_of(operand)}"))
    return call_ufunc(np.equal, b, operand, infinity, out=out)


declare(np.isposinf, emitter=functools.partial(_is_infinity, math.inf))
declare(np.isneginf, emitter=functools.partial(_is_infinity, -math.inf))


@emits(np.nan_to_num)
def _nan_to_num(b: Builder, x: Arg, copy: Arg = True, nan: Arg = 0.0, posinf: Arg = None, neginf: Arg = None) -> Data:
    a = cast(Array, emitter_of(np.array)(b, x, copy=constant(b, copy, "`copy`")))

    def finite(part: Value) -> Value:
        limits, extents = np.finfo(part.dtype), b.shape(part)
        high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
        y = b.where(is_nan(b, part), arrays.assigned(b, nan, part.dtype, extents), part)
        for infinity, stand_in in ((np.inf, high), (-np.inf, low)):
            found = b.emit(ew.EQUAL, part, const(infinity, part.dtype))
            y = b.where(found, arrays.assigned(b, stand_in, part.dtype, extents), y)
        return y

    y = b.read(a.ref)
    if y.dtype.kind in "fc":
        parts = [finite(b.emit(op, y)) for op in (ew.REAL_PART, ew.IMAG_PART)] if y.dtype.kind == "c" else []
        y = b.emit(ew.MAKE_COMPLEX, *parts) if parts else finite(y)
        b.write(arrays.writable(a), y)
    return a if y.rank else number(y)


@emits(np.may_share_memory)
def _may_share_memory(builder: Builder, a: Arg, b: Arg, /) -> Num:
    return number(builder.emit(ops.OVERLAPS, *(arrays.as_array(builder, x).ref for x in (a, b))), weak=True)
