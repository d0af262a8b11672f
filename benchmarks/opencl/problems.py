"""The NumPy code, and its arguments. Each does enough work for the copies to and from the device to matter little."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def stencil(a: Array, b: Array, steps: int) -> None:
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[:-2, 1:-1] + a[2:, 1:-1])
        a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[:-2, 1:-1] + b[2:, 1:-1])


def reduction(x: Array, y: Array, steps: int) -> float:
    total = 0.0
    for k in range(steps):
        total += np.sum((k * x - y) ** 2)
    return total


def product(a: Array, b: Array) -> Array:
    return a @ b


FUNCTIONS: dict[str, Callable[..., Any]] = {f.__name__: f for f in (stencil, reduction, product)}


def arguments(name: str, side: int) -> tuple[Any, ...]:
    """Two arrays of `side` by `side` elements, or four times that for the reduction."""
    a, b = np.random.default_rng(0).random((2, 4 * side * side) if name == "reduction" else (2, side, side))
    return (a, b) if name == "product" else (a, b, 20)
