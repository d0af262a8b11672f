"""NumPy's ufuncs: a table from each to Core, and the promotion, broadcasting and `out=` that all share."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import FALSE, Const, CoreError, Op, Value, const
from tanjit.core.types import BOOL, INT, DType
from tanjit.errors import CompileError
from tanjit.lib import arrays, layouts, releases, values
from tanjit.lib.registry import declare, emits, emitter_of
from tanjit.lib.values import PYTHON_TYPES, Arg, Array, Data, Number, Throw, dtype_of, is_weak, promote, rank_of

Kernel = Callable[..., Value]
"""From a builder and operands of the loop's dtypes to the result."""


def _op(op: Op, for_bools: Op | None = None) -> Kernel:
    return lambda b, *xs: b.emit(for_bools if for_bools and xs[0].dtype == BOOL else op, *xs)


def for_kinds(kinds: str, kernel: Kernel, otherwise: Kernel = lambda b, x: x) -> Kernel:
    return lambda b, x, *rest: (kernel if x.dtype.kind in kinds else otherwise)(b, x, *rest)


def _swapped(op: Op) -> Kernel:
    return lambda b, x, y: b.emit(op, y, x)


def _logical(op: Op) -> Kernel:
    return lambda b, *xs: b.emit(op, *(b.cast(x, BOOL) for x in xs))


def _in_single(kernel: Kernel, b: Builder, *halves: Value) -> Value:
    """NumPy computes on float16 in float32, and rounds once."""
    return b.cast(kernel(b, *(b.cast(x, np.dtype(np.float32)) for x in halves)), halves[0].dtype)


def _times(factor: float) -> Kernel:
    def times(b: Builder, x: Value) -> Value:
        return _in_single(times, b, x) if x.dtype == np.float16 else b.multiply(x, const(factor, x.dtype))

    return times


def _either_part(test: Kernel, combine: Op) -> Kernel:
    return lambda b, z: b.emit(combine, test(b, b.emit(ew.REAL_PART, z)), test(b, b.emit(ew.IMAG_PART, z)))


def is_nan(b: Builder, x: Value) -> Value:
    return b.emit(ew.NOT_EQUAL, x, x)


def is_inf(b: Builder, x: Value) -> Value:
    if x.dtype.kind == "c":
        return _either_part(is_inf, ew.OR)(b, x)
    return (
        b.emit(ew.EQUAL, b.emit(ew.ABSOLUTE, x), const(math.inf, x.dtype))
        if x.dtype.kind == "f"
        else b.spread(FALSE, x)
    )


def is_finite(b: Builder, x: Value) -> Value:
    if x.dtype.kind == "c":
        return _either_part(is_finite, ew.AND)(b, x)
    return (
        b.emit(ew.LESS, b.emit(ew.ABSOLUTE, x), const(math.inf, x.dtype))
        if x.dtype.kind == "f"
        else b.emit(ew.EQUAL, x, x)
    )


def power(b: Builder, x: Value, y: Value) -> Value:
    if x.dtype == np.float16:
        return _in_single(power, b, x, y)
    one = const(1, x.dtype)
    # Beyond the sixth power, the roundings of repeated products can add up to more than 4 ULP.
    if isinstance(y, Const) and y.value in (range(-2, 7) if x.dtype.kind in "fc" else range(9)):
        n, total, square = abs(int(y.value.real)), None, x if y.value.real >= 0 else b.emit(ew.DIVIDE, one, x)
        for bit in reversed(f"{n:b}"):
            total = total if bit == "0" else b.multiply(total, square) if total else square
            square = b.multiply(square, square)
        return b.spread(one, x) if total is None else total
    if x.dtype.kind == "i":
        lowest = b.reduce(y, "minimum", range(y.rank))
        b.check(
            b.emit(ew.LESS_EQUAL, const(0, y.dtype), lowest),
            ValueError,
            "Integers to negative integer powers are not allowed.",
        )
    if isinstance(y, Const) and y.value == 0.5 and x.rank:
        return b.emit(ew.SQRT, x)
    return b.emit(ew.POWER, x, y)


def _ignoring_nan(op: Op) -> Kernel:
    return lambda b, x, y: b.where(is_nan(b, y), x, b.where(is_nan(b, x), y, b.emit(op, x, y)))


def _logaddexp(b: Builder, x: Value, y: Value) -> Value:
    if x.dtype == np.float16:
        return _in_single(_logaddexp, b, x, y)
    # Ordered by `where` and not by `maximum`, whose kink would spoil the second derivative at a tie.
    ahead = b.emit(ew.LESS, y, x)
    high, low = b.where(ahead, x, y), b.where(ahead, y, x)
    total = b.add(high, b.emit(ew.LOG1P, b.emit(ew.EXP, b.subtract(low, high))))
    return b.where(b.emit(ew.AND, is_inf(b, x), b.emit(ew.EQUAL, x, y)), x, total)


def _complex_sign(b: Builder, z: Value) -> Value:
    """Where the size is infinite, even by overflow, it points along one axis. With two infinite parts it is NaN."""
    x, y, size = (b.emit(op, z) for op in (ew.REAL_PART, ew.IMAG_PART, ew.ABSOLUTE))
    zero, nan = const(0, x.dtype), const(complex(math.nan, math.nan), z.dtype)
    horizontal = b.where(is_inf(b, y), nan, b.emit(ew.MAKE_COMPLEX, b.emit(ew.SIGN, x), zero))
    on_axis = b.where(is_inf(b, x), horizontal, b.emit(ew.MAKE_COMPLEX, zero, b.emit(ew.SIGN, y)))
    # Part by part, since a complex division by a subnormal size would overflow.
    unit = b.emit(ew.MAKE_COMPLEX, b.emit(ew.DIVIDE, x, size), b.emit(ew.DIVIDE, y, size))
    return b.where(is_inf(b, size), on_axis, b.where(b.cast(z, BOOL), unit, const(0, z.dtype)))


def _heaviside(b: Builder, x: Value, at_zero: Value) -> Value:
    return b.where(b.cast(x, BOOL), b.emit(ew.MAXIMUM, b.emit(ew.SIGN, x), const(0, x.dtype)), at_zero)


KERNELS: dict[np.ufunc, Kernel] = {
    ufunc: _op(op) for name, op in ew.TABLE.items() if isinstance(ufunc := getattr(np, name, None), np.ufunc)
}
KERNELS |= {
    np.add: _op(ew.ADD, ew.OR),
    np.multiply: _op(ew.MULTIPLY, ew.AND),
    np.positive: lambda b, x: x,
    np.absolute: for_kinds("ifc", _op(ew.ABSOLUTE)),
    np.fabs: _op(ew.ABSOLUTE),
    np.sign: for_kinds("c", _complex_sign, _op(ew.SIGN)),
    np.conjugate: for_kinds("c", _op(ew.CONJUGATE)),
    np.floor: for_kinds("fc", _op(ew.FLOOR)),
    np.ceil: for_kinds("fc", _op(ew.CEIL)),
    np.trunc: for_kinds("fc", _op(ew.TRUNC)),
    np.rint: for_kinds("fc", _op(ew.RINT)),
    np.greater: _swapped(ew.LESS),
    np.greater_equal: _swapped(ew.LESS_EQUAL),
    np.logical_and: _logical(ew.AND),
    np.logical_or: _logical(ew.OR),
    np.logical_xor: _logical(ew.XOR),
    np.logical_not: _logical(ew.NOT),
    np.isnan: is_nan,
    np.isinf: is_inf,
    np.isfinite: is_finite,
    np.power: power,
    np.float_power: power,
    np.square: lambda b, x: b.multiply(x, x),
    np.fmax: _ignoring_nan(ew.MAXIMUM),
    np.fmin: _ignoring_nan(ew.MINIMUM),
    np.logaddexp: _logaddexp,
    np.heaviside: _heaviside,
    np.radians: _times(math.pi / 180),
    np.deg2rad: _times(math.pi / 180),
    np.degrees: _times(180 / math.pi),
    np.rad2deg: _times(180 / math.pi),
}
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


def loop_dtypes(
    ufunc: np.ufunc, operands: Sequence[Data], dtype: Arg = None, casting: Arg = "same_kind"
) -> list[DType]:
    """The dtypes of the operands in the loop that NumPy would pick."""
    given = [PYTHON_TYPES[dtype_of(x)] if is_weak(x) and dtype_of(x) != BOOL else dtype_of(x) for x in operands]
    if ufunc in _COMPARISONS and all(dtype_of(x).kind in "biu" for x in operands):
        given = [dtype_of(x) for x in operands]  # a Python int is compared by value, whatever its size
        if any(type(x) is int and x >= 0 for x in operands) and np.uint64 in given:
            return [np.dtype(np.uint64)] * 2
    signature = {} if dtype is None else {"signature": (*[None] * ufunc.nin, arrays.as_dtype(dtype))}
    try:
        resolved = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), casting=casting, **signature)  # type: ignore[arg-type]
    except (TypeError, ValueError) as error:
        raise Throw((TypeError if isinstance(error, TypeError) else ValueError)(str(error))) from None
    return [values.canonical(dtype) for dtype in resolved[: ufunc.nin]]


def _compare_across_signs(b: Builder, ufunc: np.ufunc, operands: list[Value]) -> Value:
    """No dtype holds both an int64 and a uint64, and NumPy compares them by value all the same."""
    signed = next(x for x in operands if x.dtype.kind == "i")
    if_negative = const(ufunc(*(-1 if x is signed else 0 for x in operands)), BOOL)
    otherwise = KERNELS[ufunc](b, *(b.cast(x, np.dtype(np.uint64)) for x in operands))
    return b.where(b.emit(ew.LESS, signed, const(0, signed.dtype)), if_negative, otherwise)


def comparable(x: Data, other: Data) -> Data:
    """A Python int beyond the range of an integer operand compares as an infinity does."""
    if type(x) is not int or dtype_of(other).kind not in "biu":
        return x
    largest = 2**64 - 1 if dtype_of(other) == np.uint64 else 2**63 - 1
    return math.inf if x > largest else -math.inf if x < -(2**63) else x


def run_kernel(b: Builder, ufunc: np.ufunc, operands: list[Value]) -> Value:
    if ufunc in _COMPARISONS and {x.dtype.kind for x in operands} == {"i", "u"}:
        return _compare_across_signs(b, ufunc, operands)
    try:
        return KERNELS[ufunc](b, *operands)
    except CoreError:
        dtypes = " and ".join(dict.fromkeys(str(x.dtype) for x in operands))
        raise CompileError(f"`{ufunc.__name__}` of {dtypes} can't be compiled", "Convert to float64 first.") from None


def call_ufunc(
    ufunc: np.ufunc,
    b: Builder,
    *args: Arg,
    out: Arg = None,
    where: Arg = True,
    dtype: Arg = None,
    casting: Arg = "same_kind",
    subok: Arg = True,
) -> Data:
    if len(args) == ufunc.nin + 1 and out is None:
        args, out = args[:-1], args[-1]
    if len(args) != ufunc.nin:
        raise Throw(TypeError(f"{ufunc.__name__}() takes {ufunc.nin} operands but {len(args)} were given"))
    if any(x is None or isinstance(x, str) for x in args):
        raise Throw(TypeError(f"ufunc '{ufunc.__name__}' is not supported for the input types"))
    operands, mask = [arrays.as_operand(b, x) for x in args], arrays.as_mask(b, where)
    if ufunc in _COMPARISONS:
        operands = list(map(comparable, operands, operands[::-1]))
    dtypes = loop_dtypes(ufunc, operands, dtype, casting)
    target = None if out is None or out is ... else arrays.output(out)
    shapes = [arrays.shape_of(b, x) for x in (*operands, mask) if rank_of(x)]
    extents = arrays.broadcast_shape(b, shapes, into=b.shape(target.ref) if target else None)
    value = run_kernel(b, ufunc, [arrays.tensor(b, x, t, extents) for x, t in zip(operands, dtypes)])
    if target is None:
        if where is not True:  # NumPy leaves the other elements unset
            value = b.where(arrays.tensor(b, mask, BOOL, extents), value, b.spread(const(0, value.dtype), value))
        order = layouts.elementwise(operands if where is True else [*operands, mask], value.rank)
        return Array(b.new(value, order)) if out is ... else arrays.result(b, value, order)
    arrays.require_castable(value.dtype, target.ref.dtype, ufunc.__name__, casting)
    value = b.cast(value, target.ref.dtype)
    if where is not True:
        value = b.where(arrays.tensor(b, mask, BOOL, extents), value, b.read(target.ref))
    b.write(arrays.writable(target), value)
    return target


for _ufunc in KERNELS:
    declare(_ufunc, emitter=functools.partial(call_ufunc, _ufunc))


@emits(np.where)
def _where(b: Builder, condition: Arg, /, *choices: Arg) -> Arg:
    if not choices:
        return emitter_of(np.nonzero)(b, condition)
    if len(choices) != 2:
        raise Throw(ValueError("either both or neither of x and y should be given"))
    operands = [arrays.as_operand(b, z) for z in (condition, *choices)]
    dtype = promote(*operands[1:])
    operands = list(map(arrays.wrapping, operands)) if releases.WHERE_TAKES_WIDE_INTS else operands
    extents = arrays.broadcast_shape(b, [arrays.shape_of(b, z) for z in operands])
    chosen = b.where(*(arrays.tensor(b, z, t, extents) for z, t in zip(operands, (BOOL, dtype, dtype))))
    return Array(b.new(chosen, layouts.elementwise(operands, len(extents))))


def _within(b: Builder, bound: Arg, dtype: DType, upper: bool) -> Arg:
    """A Python int that no element can pass becomes the dtype's own limit, so that it does not overflow."""
    if not (releases.CLIP_TAKES_WIDE_BOUNDS and dtype.kind in "iu" and is_weak(bound) and dtype_of(bound) == INT):
        return bound
    limit = np.iinfo(dtype).max if upper else np.iinfo(dtype).min
    if not isinstance(bound, Number):
        return (min if upper else max)(cast(int, bound), limit)
    nearer = b.emit(ew.MINIMUM if upper else ew.MAXIMUM, bound.value, const(min(limit, np.iinfo(INT).max)))
    return Number(nearer, weak=True)


@emits(np.clip, np.ndarray.clip)
def _clip(
    b: Builder, a: Arg, a_min: Arg = None, a_max: Arg = None, out: Arg = None, *, min: Arg = None, max: Arg = None
) -> Data:
    x = arrays.as_array(b, a) if is_weak(a) else arrays.as_operand(b, a)
    low = _within(b, min if a_min is None else a_min, dtype_of(x), upper=False)
    high = _within(b, max if a_max is None else a_max, dtype_of(x), upper=True)
    low, high = (z if z is None else arrays.as_operand(b, z) for z in (low, high))
    dtype = promote(x, *(z for z in (low, high) if z is not None))
    if low is not None:
        x = call_ufunc(np.maximum, b, x, low, dtype=dtype, out=out if high is None else None)
    if high is not None:
        return call_ufunc(np.minimum, b, x, high, out=out)
    return call_ufunc(np.positive, b, x, out=out) if low is None else x
