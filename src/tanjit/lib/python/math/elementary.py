"""The `math` module. Where NumPy gives NaN or infinity for finite arguments, it raises."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import Op, Value, const
from tanjit.core.types import FLOAT
from tanjit.lib.conversions import as_number
from tanjit.lib.numpy.math.ufuncs import KERNELS, is_finite, is_inf, is_nan
from tanjit.lib.python.operators import as_float, to_int
from tanjit.lib.registry import declare, emits
from tanjit.lib.values import Arg, Num, Number, dtype_of, number

DOMAIN, RANGE = (ValueError, "math domain error"), (OverflowError, "math range error")
Error = tuple[type[Exception], str]

# For each function: what a NaN from numbers means, and what an infinity from finite numbers means.
_FUNCTIONS: list[tuple[tuple[Any, ...], Error | None, Error | None]] = [
    ((math.tanh, math.atan, math.atan2, math.asinh, math.erf, math.erfc, math.cbrt, math.fabs), None, None),
    ((math.copysign, math.radians, math.degrees, math.isnan, math.isinf, math.isfinite), None, None),
    ((math.sqrt, math.sin, math.cos, math.tan, math.asin, math.acos, math.acosh, math.fmod), DOMAIN, None),
    ((math.log2, math.log10, math.log1p, math.atanh), DOMAIN, DOMAIN),
    ((math.exp, math.exp2, math.expm1, math.sinh, math.cosh), None, RANGE),
]


def _kernel(name: str) -> Callable[..., Value]:
    ufunc = getattr(np, name, None)
    return KERNELS[ufunc] if ufunc else lambda b, x: b.emit(ew.TABLE[name], x)


def _call(name: str, on_nan: Error | None, on_inf: Error | None, b: Builder, *args: Arg) -> Num:
    xs = [as_float(b, x, name) for x in args]
    y = _kernel(name)(b, *xs)
    for error, bad, excused in (
        (on_nan, is_nan, is_nan),
        (on_inf, is_inf, lambda b, x: b.emit(ew.NOT, is_finite(b, x))),
    ):
        if error:
            excuses = [excused(b, x) for x in xs]
            b.check(functools.reduce(functools.partial(b.emit, ew.OR), excuses, b.emit(ew.NOT, bad(b, y))), *error)
    return number(y, weak=True)


for _functions, _on_nan, _on_inf in _FUNCTIONS:
    for _function in _functions:
        declare(_function, emitter=functools.partial(_call, _function.__name__, _on_nan, _on_inf))


@emits(math.log)
def _log(b: Builder, x: Arg, base: Arg = None, /) -> Num:
    y = _call("log", DOMAIN, DOMAIN, b, x)
    if base is None:
        return y
    divisor = as_float(b, _log(b, base), "log")
    b.check(b.emit(ew.NOT_EQUAL, divisor, const(0, FLOAT)), ZeroDivisionError, "float division by zero")
    return number(b.emit(ew.DIVIDE, as_float(b, y, "log"), divisor), weak=True)


@emits(math.pow)
def _pow(b: Builder, x: Arg, y: Arg, /) -> Num:
    base, exponent, zero = as_float(b, x, "pow"), as_float(b, y, "pow"), const(0, FLOAT)
    pole = b.emit(ew.AND, b.emit(ew.EQUAL, base, zero), b.emit(ew.LESS, exponent, zero))
    b.check(b.emit(ew.NOT, b.emit(ew.AND, pole, is_finite(b, exponent))), *DOMAIN)
    return _call("power", DOMAIN, RANGE, b, x, y)


@emits(math.hypot)
def _hypot(b: Builder, *coordinates: Arg) -> Num:
    xs = [as_float(b, x, "hypot") for x in coordinates]
    return number(functools.reduce(functools.partial(b.emit, ew.HYPOT), xs[1:], b.emit(ew.ABSOLUTE, xs[0])), weak=True)


def _rounding(op: Op, b: Builder, x: Arg, /) -> Num:
    x = as_number(b, x, op.name)
    return to_int(b, Number(b.emit(op, as_float(b, x, op.name)), weak=True) if dtype_of(x).kind in "fc" else x)


for _op in (ew.FLOOR, ew.CEIL, ew.TRUNC):
    declare(getattr(math, _op.name), emitter=functools.partial(_rounding, _op))
