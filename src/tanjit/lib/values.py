"""What Python's values are while a function is compiled.

A constant is itself, and a tuple or a slice holds other values. Numbers and arrays that exist only at run time
are the proxies below. `Arg` is the type of all that an emitter may be given, which it has to narrow before use.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NewType, TypeGuard, TypeVar, cast

import numpy as np

from tanjit.core.nodes import FALSE, TRUE, Const, Value
from tanjit.core.types import BOOL, COMPLEX, DTYPES, FLOAT, INT, DType
from tanjit.errors import CompileError
from tanjit.naming import module_name

if TYPE_CHECKING:
    from typing_extensions import TypeIs

T = TypeVar("T")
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

    options: tuple[Num, ...] = ()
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
    """It gives the library an `Arg`, and the specialiser a `Term`."""


Opaque = NewType("Opaque", object)
"""Any other object: a module, a marker, a user's instance. Nothing can be done with it but to test its class."""
Inert = str | EllipsisType | enum.Enum | DType | Callable[..., object] | Opaque | None
Constant = int | float | complex | np.generic | Inert | slice | tuple["Constant", ...]
Num = Number | int | float | complex | np.generic
Data = Num | Array
Arg = Data | Inert | slice | Items | Sequence["Arg"]


class Throw(Exception):
    """Python would raise `error` here whenever it got here."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class NeedsConstant(CompileError):
    """A value is needed at compile time. Unrolling a loop may provide it."""


def is_number(x: object) -> TypeIs[Num]:
    return isinstance(x, Number) or type(x) in WEAK_DTYPES or (isinstance(x, np.generic) and x.dtype in DTYPES)


def is_data(x: object) -> TypeIs[Data]:
    return is_number(x) or isinstance(x, Array)


def is_subclassed_number(x: object) -> TypeGuard[int | float]:
    """An instance of a subclass of a number, as an enum's member may be, whose arithmetic gives plain numbers."""
    is_subclassed = isinstance(x, int | float) and type(x) not in WEAK_DTYPES
    return is_subclassed and not isinstance(x, enum.Flag | np.generic) and not hasattr(x, "__array_ufunc__")


def is_weak(x: object) -> TypeGuard[Num]:
    return x.weak if isinstance(x, Number) else type(x) in WEAK_DTYPES


def dtype_of(x: Data | np.ndarray) -> DType:
    if isinstance(x, Number | Array):
        return x.value.dtype if isinstance(x, Number) else x.ref.dtype
    return WEAK_DTYPES.get(type(x)) or canonical(cast(np.generic, x).dtype)


def canonical(dtype: DType) -> DType:
    if dtype not in DTYPES:
        raise CompileError(
            f"the dtype {dtype} can't be compiled", "Convert to a native bool, int, float or complex dtype."
        )
    return np.dtype(dtype.name)


def rank_of(x: object) -> int:
    return x.ref.rank if isinstance(x, Array) else 0


def has_axes(x: object) -> TypeGuard[Array]:
    return rank_of(x) > 0


def promote(*values: Data) -> DType:
    """NumPy's result type for numbers and arrays."""
    return np.result_type(*(PYTHON_TYPES[dtype_of(x)]() if is_weak(x) else dtype_of(x) for x in values))


def number(value: Value, weak: bool = False) -> Num:
    """The proxy for a scalar, or the constant if it is one."""
    if isinstance(value, Const):
        return cast(Num, value.value.item() if weak else value.value)
    return Number(value, weak)


def mixed(value: Value, options: Sequence[Num], flags: Sequence[Value]) -> Num:
    """The proxy for one of `options`, less those that constant flags rule out."""
    first = max((k + 1 for k, flag in enumerate(flags) if flag is TRUE), default=0)
    last = min((k for k, flag in enumerate(flags) if flag is FALSE and k >= first), default=len(flags))
    left = [replace(x, promoted=value) if isinstance(x, Number) else x for x in options[first : last + 1]]
    if len(left) == 1:
        return plain(left[0])
    return Mixed(value, all(map(is_weak, left)), None, tuple(left), tuple(flags[first:last]))


def has_dtypes(x: object) -> bool:
    """Whether it is a number whose dtype depends on the path taken."""
    return isinstance(x, Mixed) and any(dtype_of(option) != dtype_of(x) for option in x.options)


def plain(x: T) -> T | Num:
    """An option of a `Mixed`, as the number or the constant that it is by itself."""
    return number(x.value, x.weak) if isinstance(x, Number) and x.promoted else x


def type_of(x: object) -> type:
    if isinstance(x, Number):
        return PYTHON_TYPES[x.value.dtype] if x.weak else x.value.dtype.type
    return np.ndarray if isinstance(x, Array) else list if isinstance(x, Items) else getattr(x, "stands_for", type(x))


def type_name(x: object) -> str:
    """For an error. A rule that complains of an object which only Python can look into is refusing it."""
    if getattr(type(x), "is_opaque", False) is True:
        raise cast(Any, x).refusal()
    kind = type_of(x)
    return f"numpy.{kind.__name__}" if module_name(kind) == "numpy" else kind.__name__
