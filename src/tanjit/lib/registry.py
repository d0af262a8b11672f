"""The functions of NumPy and `math` that compile, keyed by the objects themselves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

EMITTERS: dict[Any, Callable[..., Any]] = {}
"""Python that runs at compile time. It takes a builder and then the call's values, and emits Core."""
REWRITTEN: dict[Any, Callable[..., Any]] = {}
"""Python that is compiled in the function's place."""
PROPERTIES: dict[str, Callable[..., Any]] = {}
"""Emitters for the attributes of arrays and numbers."""


def emits(*targets: Any) -> Callable[[F], F]:
    """Register an emitter. A method is registered as, for example, `np.ndarray.sum`."""
    return _registering(EMITTERS, targets)


def rewrites(*targets: Any) -> Callable[[F], F]:
    return _registering(REWRITTEN, targets)


def attribute(name: str) -> Callable[[F], F]:
    return _registering(PROPERTIES, (name,))


def _registering(table: dict[Any, Callable[..., Any]], keys: tuple[Any, ...]) -> Callable[[F], F]:
    def register(function: F) -> F:
        table.update(dict.fromkeys(keys, function))
        return function

    return register
