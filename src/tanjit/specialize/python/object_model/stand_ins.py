"""What a class that compiled code defines has in place of the members that are kept in the store."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from tanjit.errors import CompileError

COMPILED = True
VARIABLE = object()


def kept(stand_in: Any) -> Any:
    """The function that it stands for. Python has that only if it captures no variable."""
    if not hasattr(stand_in, "in_python"):
        raise CompileError("this method refers to the variables of a compiled function", "Define its class outside.")
    return stand_in.in_python


def function(name: str) -> Callable[..., Any]:
    def stand_in(*args: Any, **keywords: Any) -> Any:
        return kept(stand_in)(*args, **keywords)

    stand_in.__name__ = name
    return stand_in


def is_portable(member: object) -> bool:
    """Whether Python can use it."""
    if isinstance(member, property):
        return all(map(is_portable, (member.fget, member.fset, member.fdel)))
    if isinstance(member, staticmethod | classmethod | functools.cached_property):
        return is_portable(member.func if isinstance(member, functools.cached_property) else member.__func__)
    if inspect.isfunction(member) and member.__globals__ is globals():
        return hasattr(member, "in_python")
    return member is not VARIABLE
