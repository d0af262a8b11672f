"""What a user's class defines, and which of Python's hooks compiled code would pass over and so refuses."""

from __future__ import annotations

import dataclasses
import inspect
from types import GetSetDescriptorType, MemberDescriptorType

from tanjit.errors import CompileError
from tanjit.naming import in_library, module_name


def owner_of(kind: type, name: str) -> type | None:
    """The class in which an instance of `kind` finds `name`."""
    return next((base for base in kind.__mro__ if name in vars(base)), None)


def is_generated(kind: type, name: str) -> bool:
    """Whether `dataclass` wrote this method, which then has no source."""
    code = getattr(inspect.unwrap(getattr(kind, name)), "__code__", None)
    return dataclasses.is_dataclass(kind) and code is not None and code.co_filename == "<string>"


def require_inherited(kind: type, *names: str) -> None:
    for name in names:
        owner = owner_of(kind, name)
        if owner and not in_library(module_name(owner)) and "_fields" not in vars(owner):
            cause = f"a `{kind.__name__}` has its own `{name}`, which can't be compiled"
            raise CompileError(cause, "Use a function or an ordinary method in its place.")


def require_plain_tuple(kind: type) -> None:
    """The specialiser takes a named tuple apart as Python's own tuples."""
    for name in ("__iter__", "__len__", "__getitem__"):
        if owner_of(kind, name) is not tuple:
            raise CompileError(f"a tuple with its own `{name}` can't be compiled", "Use a dataclass.")


def require_plain_attribute(kind: type, name: str) -> None:
    """A descriptor with `__set__` comes before an instance's own attributes."""
    member = vars(owner_of(kind, name) or object).get(name)
    builtin = isinstance(member, property | MemberDescriptorType | GetSetDescriptorType)
    if inspect.isdatadescriptor(member) and not builtin:
        raise descriptor_refusal(name)


def descriptor_refusal(name: str) -> CompileError:
    return CompileError(f"the descriptor `{name}` can't be compiled", "Make it a plain attribute or a property.")
