"""The functions that need the store or the interpreter: Python's builtins, and the IR's intrinsics."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

HANDLERS: dict[Any, Callable[..., Any]] = {}
"""Each takes the machine and then the call's values, and may return `NotImplemented` to leave the call to `lib`."""
PASSIVE: set[Any] = set()
"""Those that only move values about, and so take a union as it is."""
OVERLOADS: dict[int, list[Any]] = {}
"""Users' stand-ins, by the id of the function that each replaces: that function, and the stand-in."""


def handles(*targets: Any, passive: bool = False) -> Callable[[F], F]:
    def register(handler: F) -> F:
        HANDLERS.update(dict.fromkeys(targets, handler))
        PASSIVE.update(targets if passive else ())
        return handler

    return register
