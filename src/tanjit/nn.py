"""Cells: plain objects whose `construct` is compiled when they are called.

A cell holds nothing but its own attributes, so it pickles and copies, and its gradient is an object of its class.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tanjit.api.transforms import jit

COMPILED = True
__all__ = ["Cell", "Dense", "ReLU", "Sequential", "Tanh"]


def _construct(self: Cell, /, *args: Any, **keywords: Any) -> Any:
    return self.construct(*args, **keywords)


class Cell:
    """Define `construct`, and call the cell. Instances of one class share their compiled code."""

    __call__ = jit(_construct)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Each class keeps its own versions, so that a call is not tested against those of every other.
        if getattr(cls.__call__, "__wrapped__", None) is _construct:
            cls.__call__ = jit(_construct)  # type: ignore[method-assign]

    def construct(self, *args: Any, **keywords: Any) -> Any:
        raise NotImplementedError("a cell must define `construct`")


class Dense(Cell):
    """`x @ weight + bias`. The weights start from Glorot's uniform distribution, drawn from `rng` or a seed."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        bias: bool = True,
        rng: np.random.Generator | int | None = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        bound = np.sqrt(6 / (inputs + outputs))
        self.weight = np.random.default_rng(rng).uniform(-bound, bound, (inputs, outputs)).astype(dtype)
        self.bias = np.zeros(outputs, dtype) if bias else None

    def construct(self, x: Any) -> Any:
        return x @ self.weight if self.bias is None else x @ self.weight + self.bias


class ReLU(Cell):
    """`np.maximum(x, 0)`."""

    def construct(self, x: Any) -> Any:
        return np.maximum(x, 0)


class Tanh(Cell):
    """`np.tanh(x)`."""

    def construct(self, x: Any) -> Any:
        return np.tanh(x)


class Sequential(Cell):
    """Cells or functions, each applied to the result of the one before. They may also come as one list."""

    def __init__(self, *cells: Any) -> None:
        self.cells = list(cells[0] if len(cells) == 1 and isinstance(cells[0], (list, tuple)) else cells)

    def construct(self, x: Any) -> Any:
        for cell in self.cells:
            x = cell(x)
        return x
