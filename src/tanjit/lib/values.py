"""What Python's values are while a function is compiled.

A constant is itself, and a tuple or a slice holds other values. Numbers and arrays that exist only at run time
are the proxies below.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import Const, Value, const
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
    negated: bool = field(default=False, compare=False)
    """It is written `-x`, which makes an int power a float."""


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


def scalar(b: Builder, x: Any, dtype: DType | None = None) -> Value:
    """A number as a Core scalar. A Python int that does not fit `dtype` is an error, as in NumPy."""
    dtype = dtype or dtype_of(x)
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
    return b.cast(x.value, dtype)


def value_of(b: Builder, x: Any) -> Value:
    """An array's ref, or a number's scalar."""
    return x.ref if isinstance(x, Array) else scalar(b, x)


def index(b: Builder, x: Any) -> Value:
    """What `operator.index` gives."""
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
