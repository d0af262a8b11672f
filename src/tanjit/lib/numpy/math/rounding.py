"""`round` and `fix`. NumPy rounds to decimal places by scaling, and Python rounds exactly."""

from __future__ import annotations

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import Value, const
from tanjit.core.types import FLOAT, INT
from tanjit.errors import CompileError
from tanjit.lib import arrays, layouts, releases
from tanjit.lib.conversions import known_index, scalar
from tanjit.lib.numpy.math.ufuncs import call_ufunc, is_finite
from tanjit.lib.python import operators
from tanjit.lib.registry import emits
from tanjit.lib.values import Arg, Array, Data, Num, Number, Throw, dtype_of, is_number, is_weak, number, type_name

_EXACT_DIGITS = 15


def _digits(b: Builder, x: Arg) -> int:
    return known_index(b, x, "the number of decimals")


def _scaled(b: Builder, x: Value, digits: int) -> Value:
    if x.dtype.kind == "c":
        return b.emit(ew.MAKE_COMPLEX, *(_scaled(b, b.emit(op, x), digits) for op in (ew.REAL_PART, ew.IMAG_PART)))
    if x.dtype.kind in "iu":
        return x if digits >= 0 else b.cast(_scaled(b, b.cast(x, FLOAT), digits), x.dtype)
    with np.errstate(over="ignore"):
        scale = const(np.float64(10) ** abs(digits), x.dtype)
    there, back = (ew.MULTIPLY, ew.DIVIDE) if digits >= 0 else (ew.DIVIDE, ew.MULTIPLY)
    return b.emit(back, b.emit(ew.RINT, b.emit(there, x, scale)), scale)


@emits(np.round, np.around, np.ndarray.round)
def _round(b: Builder, a: Arg, decimals: Arg = 0, out: Arg = None) -> Data:
    x, digits = arrays.as_operand(b, a), _digits(b, decimals)
    dtype = dtype_of(x)
    if dtype.kind == "b" and digits:
        raise Throw(TypeError("bools can't be rounded to decimal places"))
    if not releases.ROUND_COPIES_INTS and isinstance(a, Array) and dtype.kind in "iu" and digits >= 0 and out is None:
        return a
    y = _scaled(b, arrays.tensor(b, x, np.dtype(np.float16) if dtype.kind == "b" else dtype), digits)
    result = arrays.deliver(b, y, out, "round", layouts.elementwise([x], y.rank))
    return layouts.as_original(b, result, np.round, x, digits) if out is None else result


@emits(np.fix)
def _fix(b: Builder, x: Arg, out: Arg = None) -> Data:
    return call_ufunc(np.trunc, b, x, out=out)


@emits(round)
def _builtin_round(b: Builder, number: Arg, ndigits: Arg = None) -> Data:
    if not is_number(number) or dtype_of(number).kind == "c" or (dtype_of(number).kind == "b" and not is_weak(number)):
        raise Throw(TypeError(f"type {type_name(number)} doesn't define __round__ method"))
    is_float = dtype_of(number).kind == "f"
    if ndigits is None:
        return operators.to_int(b, Number(b.emit(ew.RINT, scalar(b, number)), weak=False) if is_float else number)
    return _python_round(b, number, _digits(b, ndigits)) if is_weak(number) else _round(b, number, ndigits)


def _python_round(b: Builder, x: Num, digits: int) -> Data:
    is_float = dtype_of(x) == FLOAT
    if not is_float and digits >= 0:
        return operators.to_int(b, x)
    if abs(digits) > _EXACT_DIGITS:
        raise CompileError(f"round() to more than {_EXACT_DIGITS} places can't be compiled", "Use np.round.")
    if not is_float:
        whole = scalar(b, x, INT)
        return operators.apply(np.add, b, x, number(_to_multiple(b, whole, const(10**-digits)), weak=True))
    value, scale = scalar(b, x), const(10 ** abs(digits), FLOAT)
    size = b.emit(ew.ABSOLUTE, value)
    if digits < 0:
        rounded, changes = b.add(size, _to_multiple(b, size, scale)), is_finite(b, size)
    else:
        # From 2 ** 53 units on, no other float is nearer than `x` itself.
        units = _nearest_product(b, size, scale)
        rounded, changes = b.emit(ew.DIVIDE, units, scale), b.emit(ew.LESS, units, const(2.0**53, FLOAT))
    return number(b.where(changes, b.emit(ew.COPYSIGN, rounded, value), value), weak=True)


def _to_multiple(b: Builder, x: Value, scale: Value) -> Value:
    """Exactly what to add to reach the nearest multiple. A tie goes to the even one."""
    rest = b.emit(ew.REMAINDER, x, scale)
    twice, odd = b.add(rest, rest), b.emit(ew.LESS_EQUAL, scale, b.emit(ew.REMAINDER, x, b.add(scale, scale)))
    up = b.where(b.emit(ew.EQUAL, twice, scale), odd, b.emit(ew.LESS, scale, twice))
    return b.subtract(b.where(up, scale, const(0, x.dtype)), rest)


def _nearest_product(b: Builder, x: Value, scale: Value) -> Value:
    """The integer nearest to the exact product, which may lie on either side of a tie that the rounded one hits."""
    product = b.multiply(x, scale)
    tie = b.emit(ew.EQUAL, b.emit(ew.FMOD, product, const(1, FLOAT)), const(0.5, FLOAT))
    # `fmod` is exact: it leaves a little if the true product is below the tie, and nearly `x` if it is above.
    rest = b.emit(ew.FMOD, product, x)
    sided = b.where(b.emit(ew.LESS, b.add(rest, rest), x), b.emit(ew.FLOOR, product), b.emit(ew.CEIL, product))
    return b.where(b.emit(ew.AND, tie, b.emit(ew.NOT_EQUAL, rest, const(0, FLOAT))), sided, b.emit(ew.RINT, product))
