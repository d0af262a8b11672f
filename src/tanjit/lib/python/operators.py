"""Python's operators on numbers and arrays. Between two Python numbers they keep Python's errors."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import FALSE, ONE, ZERO, Const, Op, Value, const
from tanjit.core.types import BOOL, COMPLEX, FLOAT, INT, DType
from tanjit.errors import CompileError
from tanjit.lib import arrays, values
from tanjit.lib.conversions import as_number, index, scalar
from tanjit.lib.numpy.math.ufuncs import KERNELS, call_ufunc, comparable, is_finite, is_inf, is_nan, power
from tanjit.lib.registry import declare, emits, emitter_of
from tanjit.lib.values import (
    Arg,
    Array,
    Data,
    Items,
    Num,
    Number,
    Throw,
    dtype_of,
    is_data,
    is_number,
    is_weak,
    mixed,
    number,
)

_BINARY = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide,
    "mod": np.remainder, "pow": np.power, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "lshift": np.left_shift, "rshift": np.right_shift,
}  # fmt: skip
_COMPARISONS = {
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal, "ne": np.not_equal
}  # fmt: skip
_UNARY = {"neg": np.negative, "pos": np.positive, "invert": np.invert, "abs": np.absolute}
_OVERFLOWS = {np.add: ew.ADD_OVERFLOWS, np.subtract: ew.SUBTRACT_OVERFLOWS, np.multiply: ew.MULTIPLY_OVERFLOWS}
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_INTEGER_ONLY = (*_BITWISE, np.left_shift, np.right_shift, np.invert)
TOO_LARGE = "the result does not fit in a 64-bit integer"


def require_operands(ufunc: np.ufunc, operands: tuple[Arg, ...]) -> None:
    """For its operator. The ufunc would take one more as its `out`."""
    if len(operands) != ufunc.nin:
        raise Throw(TypeError(f"the operator was given {len(operands)} operands, and takes {ufunc.nin}"))


def apply(ufunc: np.ufunc, b: Builder, *operands: Arg) -> Data:
    require_operands(ufunc, operands)
    first, last = operands[0], operands[-1]
    if is_weak(first) and dtype_of(first) == COMPLEX and is_number(last) and dtype_of(last) == FLOAT:
        operands = first, number(scalar(b, last), weak=True)  # np.float64 is a float, so complex's operator takes it
    if all(map(is_weak, operands)):
        return _python(b, ufunc, cast(Sequence[Num], operands))
    if ufunc is np.power and isinstance(first, Array) and dtype_of(first) == BOOL and isinstance(last, Number):
        last = number(b.as_constant(last.value) or last.value, last.weak) if dtype_of(last) == INT else last
    if ufunc is np.power and isinstance(first, Array) and type(last) is int and last == 2:
        return call_ufunc(np.square, b, operands[0])  # as NumPy's operator does: bools then give int8
    by_numpy = any(is_data(x) and not is_weak(x) for x in operands)
    array_like = Array | tuple | list | Items if by_numpy else ()
    if all(is_number(x) or isinstance(x, array_like) for x in operands):
        return call_ufunc(ufunc, b, *operands)
    raise _unsupported(ufunc, operands)


def _in_place(ufunc: np.ufunc, b: Builder, x: Arg, y: Arg) -> Data:
    return call_ufunc(ufunc, b, x, y, out=x) if isinstance(x, Array) else apply(ufunc, b, x, y)


for _name, _ufunc in (_BINARY | _COMPARISONS | _UNARY).items():
    declare(getattr(operator, f"__{_name}__"), emitter=functools.partial(apply, _ufunc))
for _name, _ufunc in _BINARY.items():
    declare(getattr(operator, f"i{_name}"), emitter=functools.partial(_in_place, _ufunc))
declare(abs, emitter=emitter_of(operator.abs))


@emits(pow)
def _pow(b: Builder, base: Arg, exp: Arg, mod: Arg = None, /) -> Data:
    if mod is not None:
        raise CompileError("`pow` with a modulus can't be compiled", "Write a loop of products and remainders.")
    return apply(np.power, b, base, exp)


def _unsupported(ufunc: np.ufunc, operands: Sequence[Arg]) -> Throw:
    names = " and ".join(repr(values.type_name(x)) for x in operands)
    return Throw(TypeError(f"unsupported operand type(s) for {ufunc.__name__}: {names}"))


def _python(b: Builder, ufunc: np.ufunc, operands: Sequence[Num]) -> Num:
    if ufunc in _COMPARISONS.values():
        operands = [cast(Num, comparable(x, other)) for x, other in zip(operands, operands[::-1])]
    dtype: DType = np.result_type(*map(dtype_of, operands), BOOL if ufunc in _BITWISE else INT)
    ordering = ufunc in (np.less, np.less_equal, np.greater, np.greater_equal, np.floor_divide, np.remainder)
    if (dtype.kind in "fc" and ufunc in _INTEGER_ONLY) or (dtype == COMPLEX and ordering):
        raise _unsupported(ufunc, operands)
    if dtype == INT and ufunc is np.power:
        return _power_of_ints(b, *operands)
    if dtype == INT and ufunc is np.divide:
        dtype = FLOAT
    xs = [scalar(b, x, dtype) for x in operands]
    if ufunc in (np.divide, np.floor_divide, np.remainder):
        divisor = scalar(b, operands[1]) if isinstance(operands[1], Number) else xs[1]
        b.check(b.cast(divisor, BOOL), ZeroDivisionError, "division by zero")
    if ufunc is np.power:
        return number(_float_power(b, *xs), weak=True)
    if dtype == INT:
        _check_int(b, ufunc, xs)
    if dtype == FLOAT and ufunc in _COMPARISONS.values():
        xs = _exactly_ordered(b, operands, xs)
    return number(KERNELS[ufunc](b, *xs), weak=True)


def _exactly_ordered(b: Builder, operands: Sequence[Num], xs: list[Value]) -> list[Value]:
    """Floats in the same order as an int and a float, even where rounding the int made the two equal."""
    for k, x in enumerate(operands):
        n = x.value if isinstance(x, Number) else const(x) if type(x) is int and abs(x) < 2**63 else None
        if n and n.is_index and max(-n.form.low, n.form.high) > 2**53:
            tie, beyond = b.emit(ew.EQUAL, *xs), b.emit(ew.EQUAL, xs[k], const(2.0**63, FLOAT))
            lost = b.cast(b.where(beyond, const(-1), b.subtract(n, b.cast(xs[k], INT))), FLOAT)
            return [b.where(tie, lost if j == k else const(0, FLOAT), y) for j, y in enumerate(xs)]
    return xs


def _never(b: Builder, op: Op, x: Value, y: Value) -> None:
    b.check(b.emit(ew.NOT, b.emit(op, x, y)), OverflowError, TOO_LARGE)


def _check_int(b: Builder, ufunc: np.ufunc, xs: list[Value]) -> None:
    if ufunc in _OVERFLOWS:
        _never(b, _OVERFLOWS[ufunc], *xs)
    elif ufunc in (np.negative, np.absolute):
        _never(b, ew.SUBTRACT_OVERFLOWS, ZERO, xs[0])
    elif ufunc is np.floor_divide:
        _never(b, ew.AND, b.emit(ew.EQUAL, xs[0], const(-(2**63))), b.emit(ew.EQUAL, xs[1], const(-1)))
    elif ufunc in (np.left_shift, np.right_shift):
        b.check(b.emit(ew.LESS_EQUAL, ZERO, xs[1]), ValueError, "negative shift count")
        if ufunc is np.left_shift:
            _never(b, ew.NOT_EQUAL, b.emit(ew.RIGHT_SHIFT, b.emit(ew.LEFT_SHIFT, *xs), xs[1]), xs[0])


def checked_product(b: Builder, x: Value, y: Value) -> Value:
    _never(b, ew.MULTIPLY_OVERFLOWS, x, y)
    return b.multiply(x, y)


def _power_of_ints(b: Builder, base: Num, exponent: Num) -> Num:
    """An int, or a float if the exponent is negative."""
    y = scalar(b, exponent, INT)

    def whole() -> tuple[Value, Value]:
        result = _int_power(b, scalar(b, base, INT), y)
        return result, b.cast(result, FLOAT)

    def fractional() -> tuple[Value, Value]:
        return ZERO, _float_power(b, scalar(b, base, FLOAT), b.cast(y, FLOAT))

    negative = FALSE if b.proves(y.form, speculate=True) else b.emit(ew.LESS, y, ZERO)
    as_int, as_float = b.branch(negative, fractional, whole)
    return mixed(as_float, [Number(as_int, weak=True), Number(as_float, weak=True)], [negative])


def _int_power(b: Builder, x: Value, y: Value) -> Value:
    if isinstance(y, Const) and y.value <= 4:
        return functools.reduce(functools.partial(checked_product, b), [x] * y.value, ONE)
    # The result wrapped around exactly if it is far from the float estimate.
    exact, estimate = b.emit(ew.POWER, x, y), b.emit(ew.POWER, b.cast(x, FLOAT), b.cast(y, FLOAT))
    error = b.subtract(b.emit(ew.ABSOLUTE, b.cast(exact, FLOAT)), b.emit(ew.ABSOLUTE, estimate))
    agree = b.emit(
        ew.EQUAL,
        b.emit(ew.LESS, exact, ZERO),
        b.emit(ew.AND, b.emit(ew.LESS, x, ZERO), b.cast(b.emit(ew.AND, y, ONE), BOOL)),
    )
    b.check(
        b.emit(ew.AND, agree, b.emit(ew.LESS, b.emit(ew.ABSOLUTE, error), const(2.0**32, FLOAT))),
        OverflowError,
        TOO_LARGE,
    )
    return exact


def _float_power(b: Builder, x: Value, y: Value) -> Value:
    result, finite = power(b, x, y), b.emit(ew.AND, is_finite(b, x), is_finite(b, y))
    zero = const(0, FLOAT)
    negative = b.emit(ew.LESS, b.cast(y, FLOAT), zero)
    if y.dtype == COMPLEX:
        negative = b.emit(ew.OR, negative, b.cast(b.emit(ew.IMAG_PART, y), BOOL))
    pole = b.emit(ew.AND, b.emit(ew.NOT, b.cast(x, BOOL)), b.emit(ew.AND, negative, is_finite(b, y)))
    b.check(b.emit(ew.NOT, pole), ZeroDivisionError, "0.0 cannot be raised to a negative power")
    if x.dtype == FLOAT and not (isinstance(y, Const) and y.value.is_integer()):
        message = "a negative float to a fractional power is complex: write `complex(x) ** y`"
        b.check(b.emit(ew.NOT, b.emit(ew.AND, finite, is_nan(b, result))), ValueError, message)
    b.check(b.emit(ew.NOT, b.emit(ew.AND, finite, is_inf(b, result))), OverflowError, "Numerical result out of range")
    return result


def only_element(b: Builder, x: Array, error: type[Exception], message: str) -> Number:
    size = arrays.size_of(b, b.shape(x.ref))
    b.check(b.emit(ew.EQUAL, size, ONE), error, message)
    return Number(b.read(x.ref, *[ZERO] * x.ref.rank), weak=False)


def truth(b: Builder, x: Data) -> Value:
    if isinstance(x, Array):
        message = "only an array of one element has a truth value, any other is ambiguous: use `any` or `all`"
        x = only_element(b, x, ValueError, message)
    return scalar(b, x, BOOL)


def as_float(b: Builder, x: Arg, function: str) -> Value:
    return arrays.element(b, as_number(b, x, function), FLOAT)


@emits(float)
def _float(b: Builder, x: Arg, /) -> Num:
    return number(as_float(b, x, "float"), weak=True)


@emits(int)
def to_int(b: Builder, x: Arg, /) -> Num:
    x = as_number(b, x, "int")
    if dtype_of(x).kind in "fc":
        return number(arrays.truncated(b, as_float(b, x, "int")), weak=True)
    value = scalar(b, x, INT)
    if dtype_of(x) == np.uint64:
        b.check(b.emit(ew.LESS_EQUAL, ZERO, value), OverflowError, TOO_LARGE)
    return number(value, weak=True)


@emits(operator.index)
def _index(b: Builder, x: Arg, /) -> Num:
    return number(index(b, x), weak=True)


@emits(complex)
def _complex(b: Builder, real: Arg = 0, imag: Arg = 0) -> Num:
    x, y = (as_number(b, part, "complex") for part in (real, imag))
    if "c" in (dtype_of(x).kind, dtype_of(y).kind):
        return number(b.add(scalar(b, x, COMPLEX), b.multiply(scalar(b, y, COMPLEX), const(1j, COMPLEX))), weak=True)
    return number(b.emit(ew.MAKE_COMPLEX, scalar(b, x, FLOAT), scalar(b, y, FLOAT)), weak=True)


@emits(divmod)
def _divmod(b: Builder, x: Arg, y: Arg, /) -> tuple[Arg, Arg]:
    return apply(np.floor_divide, b, x, y), apply(np.remainder, b, x, y)
