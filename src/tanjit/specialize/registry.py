"""Register the callables that need the store or the interpreter: Python's builtins, and the IR's intrinsics."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tanjit.lib.registry import F, registering

OVERLOADS: dict[int, list[Any]] = {}
"""Users' stand-ins, by the id of the function that each replaces: that function, and the stand-in."""


def handles(*targets: object, passive: bool = False) -> Callable[[F], F]:
    return registering("handler", *targets, passive=passive)
