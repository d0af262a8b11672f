"""What Python's values are while a function is compiled.

A constant is itself, and a tuple or a slice holds other values. Numbers and arrays that exist only at run time
are the proxies below.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.faults import literal
from tanjit.core.nodes import FALSE, TRUE, Const, Value, const
from tanjit.core.types import BOOL, COMPLEX, DTYPES, FLOAT, INT, DType
from tanjit.errors import CompileError
from tanjit.naming import module_name

WEAK_DTYPES = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}
PYTHON_TYPES = {dtype: type for type, dtype in WEAK_DTYPES.items()}


@dataclass(frozen=True)
class Number:
    value: Value
    weak: bool
    """It is a Python number, and not a NumPy scalar."""
    promoted: Value | None = field(default=None, compare=False)
    """For an option of a `Mixed`, that one's `value`. It is this number in another dtype, with no cast to pay for."""


@dataclass(frozen=True)
class Mixed(Number):
    """A number whose type depends on the path taken, such as `max(x[i], 0)`. Each use is compiled for each option.

    Its `value` is the number in the dtype that the options promote to. Most uses come down to the same statements on
    that for every option, and then nothing reads the flags.
    """

    options: tuple[Any, ...] = ()
    flags: tuple[Value, ...] = ()
    """`flags[k]` is true if it is an option after `options[k]`."""


@dataclass(frozen=True)
class Array:
    ref: Value
    writable: bool | None = True
    """None if that depends on the path taken."""


@dataclass(frozen=True)
class Items:
    """A sequence whose length is known only at run time, or is not worth spelling out."""

    length: Value
    get: Callable[[Value], Any]


class Throw(Exception):
    """Python would raise `error` here whenever it got here."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class NeedsConstant(CompileError):
    """A value is needed at compile time. Unrolling a loop may provide it."""


def is_number(x: Any) -> bool:
    return isinstance(x, Number) or type(x) in WEAK_DTYPES or (isinstance(x, np.generic) and x.dtype in DTYPES)


def is_enum_number(x: Any) -> bool:
    """A member that is a number too, and whose arithmetic gives plain numbers, as a flag's does not."""
    return isinstance(x, enum.Enum) and isinstance(x, int | float) and not isinstance(x, enum.Flag)


def is_weak(x: Any) -> bool:
    return x.weak if isinstance(x, Number) else type(x) in WEAK_DTYPES


def dtype_of(x: Any) -> DType:
    if isinstance(x, Number | Array):
        return x.value.dtype if isinstance(x, Number) else x.ref.dtype
    return WEAK_DTYPES.get(type(x)) or canonical(x.dtype)


def canonical(dtype: DType) -> DType:
    if dtype not in DTYPES:
        raise CompileError(
            f"the dtype {dtype} can't be compiled", "Convert to a native bool, int, float or complex dtype."
        )
    return np.dtype(dtype.name)


def rank_of(x: Any) -> int:
    return x.ref.rank if isinstance(x, Array) else 0


def promote(*values: Any) -> DType:
    """NumPy's result type for numbers and arrays."""
    return np.result_type(*(PYTHON_TYPES[dtype_of(x)]() if is_weak(x) else dtype_of(x) for x in values))


def number(value: Value, weak: bool = False) -> Any:
    """The proxy for a scalar, or the constant if it is one."""
    if isinstance(value, Const):
        return value.value.item() if weak else value.value
    return Number(value, weak)


def mixed(value: Value, options: Sequence[Any], flags: Sequence[Value]) -> Any:
    """The proxy for one of `options`, less those that constant flags rule out."""
    first = max((k + 1 for k, flag in enumerate(flags) if flag is TRUE), default=0)
    last = min((k for k, flag in enumerate(flags) if flag is FALSE and k >= first), default=len(flags))
    left = [replace(x, promoted=value) if isinstance(x, Number) else x for x in options[first : last + 1]]
    if len(left) == 1:
        return plain(left[0])
    return Mixed(value, all(map(is_weak, left)), None, tuple(left), tuple(flags[first:last]))


def has_dtypes(x: Any) -> bool:
    """Whether it is a number whose dtype depends on the path taken."""
    return isinstance(x, Mixed) and any(dtype_of(option) != dtype_of(x) for option in x.options)


def plain(x: Any) -> Any:
    """An option of a `Mixed`, as the number or the constant that it is by itself."""
    return number(x.value, x.weak) if isinstance(x, Number) and x.promoted else x


def by_option(b: Builder, x: Mixed, dtype: DType, convert: Callable[[Any], Value], first: int = 0) -> Value:
    """What `convert` gives for the option that `x` is at run time. It may raise for some."""

    def own() -> tuple[Value]:
        try:
            return (convert(x.options[first]),)
        except Throw as thrown:
            b.check(FALSE, type(thrown.error), literal(str(thrown.error)))
            return (const(0, dtype),)

    if first == len(x.flags):
        return own()[0]
    return b.branch(x.flags[first], lambda: (by_option(b, x, dtype, convert, first + 1),), own)[0]


def scalar(b: Builder, x: Any, dtype: DType | None = None) -> Value:
    """A number as a Core scalar. A Python int that does not fit `dtype` is an error, as in NumPy."""
    dtype = dtype or dtype_of(x)
    if isinstance(x, Mixed):
        return by_option(b, x, dtype, lambda option: scalar(b, option, dtype))
    if not isinstance(x, Number):
        if not is_weak(x):
            return b.cast(const(x, dtype_of(x)), dtype)
        try:
            with np.errstate(all="ignore"):
                return const(x, dtype)
        except (OverflowError, ValueError, TypeError) as error:
            raise Throw(error) from None
    if x.weak and x.value.dtype == INT and dtype.kind in "iu" and dtype != INT:
        info = np.iinfo(dtype)
        for low, high in ((const(info.min), x.value), (x.value, const(min(info.max, 2**63 - 1)))):
            b.check(
                b.emit(ew.LESS_EQUAL, low, high),
                OverflowError,
                f"Python integer {{}} out of bounds for {dtype}",
                x.value,
            )
    return unchecked(b, x, dtype)


def unchecked(b: Builder, x: Any, dtype: DType) -> Value:
    """A number in `dtype`, or any value of that if it is a Python int that does not fit."""
    if isinstance(x, Mixed):
        return by_option(b, x, dtype, lambda option: unchecked(b, option, dtype))
    if isinstance(x, Number):
        return x.promoted if x.promoted and x.promoted.dtype == dtype else b.cast(x.value, dtype)
    try:
        return scalar(b, x, dtype)
    except Throw:
        return const(0, dtype)


def value_of(b: Builder, x: Any) -> Value:
    """An array's ref, or a number's scalar."""
    return x.ref if isinstance(x, Array) else scalar(b, x)


def index(b: Builder, x: Any) -> Value:
    """What `operator.index` gives."""
    if isinstance(x, Mixed):
        return by_option(b, x, INT, lambda option: index(b, option))
    if isinstance(x, Array) and not x.ref.rank:
        x = Number(b.read(x.ref), weak=False)
    elif isinstance(x, int):
        x = int(x)
    elif not is_number(x) and not isinstance(x, Array) and hasattr(type_of(x), "__index__"):
        raise CompileError(f"a `{type_name(x)}` as an index can't be compiled", "Use `operator.index` on it first.")
    if not is_number(x) or dtype_of(x).kind not in ("biu" if is_weak(x) else "iu"):
        raise Throw(TypeError(f"'{type_name(x)}' object cannot be interpreted as an integer"))
    value = scalar(b, x, INT)
    if dtype_of(x) == np.uint64:
        b.check(b.emit(ew.LESS_EQUAL, const(0), value), OverflowError, "an index does not fit in 64 bits")
    return value


def constant(b: Builder, x: Any, what: str) -> Any:
    """A value that must be known now. An int that follows from the arguments is specialised on."""
    if isinstance(x, tuple | list):
        return tuple(constant(b, item, what) for item in x)
    if isinstance(x, Mixed):
        chosen = sum(constant(b, number(flag, weak=True), what) for flag in x.flags)
        return constant(b, plain(x.options[chosen]), what)
    if isinstance(x, Number) and x.value.dtype.kind in "biu":
        known = b.as_constant(x.value)
        if known is not None:
            return number(known, x.weak)
    if isinstance(x, Number | Array | Items):
        raise NeedsConstant(f"{what} must be known at compile time", "Use a literal, or an int that is an argument.")
    return x


def type_of(x: Any) -> type:
    if isinstance(x, Number):
        return PYTHON_TYPES[x.value.dtype] if x.weak else x.value.dtype.type
    return np.ndarray if isinstance(x, Array) else list if isinstance(x, Items) else getattr(x, "stands_for", type(x))


def type_name(x: Any) -> str:
    kind = type_of(x)
    return f"numpy.{kind.__name__}" if module_name(kind) == "numpy" else kind.__name__
