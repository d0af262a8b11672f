"""What the host needs of a device's driver: allocate, copy, build and launch. All that it is asked runs in order."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from tanjit.backends.gpu.costs import Occupancy

GPU = Occupancy()


class BuiltKernel(Protocol):
    smallest_group: int
    largest_group: int

    def launch(self, buffer: Any, words: Sequence[int], groups: Sequence[int], sides: Sequence[int]) -> None:
        """Enqueue it, with the newest buffer and some 64-bit words as its arguments."""


class Driver(Hashable, Protocol):
    is_cpu: bool
    units: int
    largest_sides: list[int]
    largest_buffer: int
    occupancy: Occupancy

    def allocate(self, size: int) -> Any:
        """A buffer, which is freed when it is dropped."""

    def copy(self, target: Any, source: Any, size: int) -> None:
        """The start of one buffer to another."""

    def write(self, buffer: Any, start: int, data: np.ndarray[Any, Any] | bytes) -> None:
        """For bytes it does not wait. Their length is a power of two, up to 128."""

    def read(self, buffer: Any, start: int, into: np.ndarray[Any, Any]) -> None: ...

    def build(self, module: bytes, names: Iterable[str]) -> dict[str, BuiltKernel]: ...

    def wait(self) -> None: ...

    def calling(self) -> AbstractContextManager[None]:
        """Around one call. It turns the driver's own error for a lack of memory into `MemoryError`."""
