"""The operations of typed IR. The compiler registers them, and text names them as `core.<name>`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False, repr=False)
class Primitive:
    """An operation, with the function that evaluates it in NumPy."""

    name: str
    fn: Callable[..., Any]
    symbol: str | None = None

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self.fn(*args, **keywords)

    def __repr__(self) -> str:
        return f"core.{self.name}"


PRIMITIVES: dict[str, Primitive] = {}
"""By name. Parsed text can call each of these with any arguments."""


def register(primitive: Primitive) -> Primitive:
    if PRIMITIVES.setdefault(primitive.name, primitive) is not primitive:
        raise ValueError(f"there is already a primitive named {primitive.name!r}")
    return primitive
