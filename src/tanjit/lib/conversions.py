"""Turn a number into a Core scalar, and an argument into the constant that an emitter needs."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.faults import literal
from tanjit.core.nodes import FALSE, Value, const
from tanjit.core.types import INT, DType
from tanjit.errors import CompileError
from tanjit.lib import values
from tanjit.lib.values import Arg, Array, Data, Items, Mixed, NeedsConstant, Num, Number, Throw, dtype_of, type_name


def by_option(b: Builder, x: Mixed, dtype: DType, convert: Callable[[Num], Value], first: int = 0) -> Value:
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


def scalar(b: Builder, x: Num, dtype: DType | None = None) -> Value:
    """A number as a Core scalar. A Python int that does not fit `dtype` is an error, as in NumPy."""
    dtype = dtype or dtype_of(x)
    if isinstance(x, Mixed):
        return by_option(b, x, dtype, lambda option: scalar(b, option, dtype))
    if not isinstance(x, Number):
        if not values.is_weak(x):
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


def unchecked(b: Builder, x: Num, dtype: DType) -> Value:
    """A number in `dtype`, or any value of that if it is a Python int that does not fit."""
    if isinstance(x, Mixed):
        return by_option(b, x, dtype, lambda option: unchecked(b, option, dtype))
    if isinstance(x, Number):
        return x.promoted if x.promoted and x.promoted.dtype == dtype else b.cast(x.value, dtype)
    try:
        return scalar(b, x, dtype)
    except Throw:
        return const(0, dtype)


def as_number(b: Builder, x: object, function: str) -> Num:
    if isinstance(x, Array) and not x.ref.rank:
        return Number(b.read(x.ref), weak=False)
    if not values.is_number(x):
        raise Throw(TypeError(f"{function}() argument must be a number, not '{type_name(x)}'"))
    return x


def value_of(b: Builder, x: Data) -> Value:
    """An array's ref, or a number's scalar."""
    return x.ref if isinstance(x, Array) else scalar(b, x)


def index(b: Builder, x: object) -> Value:
    """What `operator.index` gives."""
    if isinstance(x, Mixed):
        return by_option(b, x, INT, lambda option: index(b, option))
    if isinstance(x, Array) and not x.ref.rank:
        x = Number(b.read(x.ref), weak=False)
    elif isinstance(x, int):
        x = int(x)
    elif not values.is_number(x) and not isinstance(x, Array) and hasattr(values.type_of(x), "__index__"):
        raise CompileError(f"a `{type_name(x)}` as an index can't be compiled", "Use `operator.index` on it first.")
    if not values.is_number(x) or dtype_of(x).kind not in ("biu" if values.is_weak(x) else "iu"):
        raise Throw(TypeError(f"'{type_name(x)}' object cannot be interpreted as an integer"))
    value = scalar(b, x, INT)
    if dtype_of(x) == np.uint64:
        b.check(b.emit(ew.LESS_EQUAL, const(0), value), OverflowError, "an index does not fit in 64 bits")
    return value


def constant(b: Builder, x: object, what: str) -> values.Constant:
    """A value that must be known now. An int that follows from the arguments is specialised on."""
    if isinstance(x, tuple | list | Items):
        x = spelled_out(b, x, f"the length of {what}") if isinstance(x, Items) else x
        return tuple(constant(b, item, what) for item in x)
    if isinstance(x, Mixed):
        chosen = sum(known_int(b, flag, what) for flag in x.flags)
        return constant(b, values.plain(x.options[chosen]), what)
    if isinstance(x, Number) and x.value.dtype.kind in "biu":
        known = b.as_constant(x.value)
        if known is not None:
            return cast(values.Constant, values.number(known, x.weak))
    if isinstance(x, Number | Array):
        raise NeedsConstant(f"{what} must be known at compile time", "Use a literal, or an int that is an argument.")
    return cast(values.Constant, x)


def flag(b: Builder, x: object, name: str) -> bool:
    return bool(constant(b, x, f"`{name}`"))


def known_int(b: Builder, x: Value, what: str) -> int:
    return int(cast(int, constant(b, values.number(x), what)))


def known_index(b: Builder, x: object, what: str) -> int:
    return known_int(b, index(b, x), what)


def spelled_out(b: Builder, items: Items, what: str) -> list[Arg]:
    """All the items. `what` names their number, which must be known now."""
    return [items.get(const(k)) for k in range(known_int(b, items.length, what))]
