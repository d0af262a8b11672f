"""Opaque objects: those of Python's that compiled code holds and can't look into."""

from __future__ import annotations

import enum
import inspect
from dataclasses import dataclass
from types import EllipsisType, ModuleType, UnionType
from typing import Any, TypeGuard

import numpy as np

from tanjit.core.boundary.classes import is_foreign_array, is_ours
from tanjit.errors import CompileError
from tanjit.lib.values import Number, is_number
from tanjit.naming import module_name
from tanjit.specialize.fallback.outcomes import Unknown
from tanjit.specialize.values.objects import Composite, Foreign, is_constant

_UNDERSTOOD = (
    str, bytes, tuple, slice, type, UnionType, enum.Enum, np.dtype, np.ufunc, ModuleType, EllipsisType, type(None),
)  # fmt: skip


class UnknownType(CompileError):
    """It follows from a call that has not been made, and is no refusal of its own."""


@dataclass(frozen=True, eq=False)
class Held(Composite):
    """One that a call into Python gave. The handle is a float, so that a derivative is seen to be lost in it."""

    stands_for: type
    handle: Number
    static = 1
    is_opaque = True

    def refusal(self) -> CompileError:
        if self.stands_for is Unknown:
            return UnknownType("the type of this value is known only once Python has made it")
        return refusal_of(self)

    def __bool__(self) -> bool:
        raise self.refusal()


@dataclass(frozen=True, eq=False)
class Escaped(Composite):
    """What the store has for an object of compiled code's that Python has changed or kept, and so taken over."""

    held: Held


@dataclass(frozen=True)
class Method:
    """Looks a method up and calls it, in one call into Python."""

    kind: type
    name: str

    def __call__(self, receiver: object, /, *args: Any, **keywords: Any) -> Any:
        return getattr(receiver, self.name)(*args, **keywords)


def is_opaque(x: object) -> TypeGuard[Held | Foreign]:
    return isinstance(x, Held | Foreign)


def is_opaque_constant(x: object) -> bool:
    """Whether it is one particular object from outside, of a class that the rules know little or nothing of."""
    if isinstance(x, _UNDERSTOOD) or type(x) is object or is_number(x) or inspect.isroutine(x):
        return False
    return is_constant(x) and not is_ours(module_name(type(x)))


def is_iterated_by_python(x: object) -> bool:
    is_iterable = hasattr(type(x), "__iter__") or hasattr(type(x), "__getitem__")
    return is_opaque(x) or (is_iterable and not isinstance(x, set | frozenset) and is_opaque_constant(x))


def refusal_of(x: object) -> CompileError:
    if isinstance(x, Held) and x.stands_for is Unknown:
        return x.refusal()
    if isinstance(x, Foreign) and is_foreign_array(x.stands_for):
        return x.refusal()
    kind = x.stands_for if isinstance(x, Held | Foreign) else type(x)
    return CompileError(
        f"only Python can work with this `{kind.__name__}`", "Take the numbers or arrays out of it first."
    )


def is_among(value: object, others: tuple[object, ...]) -> bool:
    """By identity: `in` would call the value's `__eq__`."""
    return any(value is other for other in others)
