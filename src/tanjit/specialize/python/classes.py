"""What a class defines, and which of Python's hooks compiled code would pass over and so refuses."""

from __future__ import annotations

import dataclasses
import inspect
from typing import Any

from tanjit.errors import CompileError
from tanjit.specialize.values.objects import Obj


def owner_of(kind: type, name: str) -> type | None:
    """The class in which an instance of `kind` finds `name`."""
    return next((base for base in kind.__mro__ if name in vars(base)), None)


def member_of(kind: type, name: str) -> Any:
    """What it finds there, before any binding, or None."""
    owner = owner_of(kind, name)
    return None if owner is None else vars(owner)[name]


def is_generated(kind: type, name: str) -> bool:
    """Whether `dataclass` or `namedtuple` wrote this method."""
    owner, member = owner_of(kind, name) or object, member_of(kind, name)
    function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
    if not inspect.isfunction(function):
        return False
    if "_fields" in vars(owner) and issubclass(owner, tuple):
        return str(function.__globals__.get("__name__")).startswith(("collections", "namedtuple_"))
    return "__dataclass_fields__" in vars(owner) and inspect.unwrap(function).__code__.co_filename == "<string>"


def hashed_fields(dataclass: Any) -> list[str]:
    """The names of the fields that its generated `__hash__` takes."""
    return [f.name for f in dataclasses.fields(dataclass) if (f.compare if f.hash is None else f.hash)]


def extends_container(x: object) -> bool:
    """Whether it is an instance of a subclass of `dict` or `list`."""
    return isinstance(x, Obj) and x.stands_for not in (dict, list) and issubclass(x.stands_for, dict | list)


def require_plain_tuple(kind: type) -> None:
    """The specialiser takes a named tuple apart as Python's own tuples."""
    for name in ("__iter__", "__len__", "__getitem__"):
        if owner_of(kind, name) is not tuple:
            raise CompileError(f"a tuple with its own `{name}` can't be compiled", "Use a dataclass.")
