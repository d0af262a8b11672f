"""What the host needs of a device's driver: allocate, copy, build and launch. All that it is asked runs in order."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np

from tanjit.backends.gpu.costs import Occupancy
from tanjit.core.routines import Routine

GPU = Occupancy()


class BuiltKernel(Protocol):
    smallest_group: int
    largest_group: int

    def launch(self, buffer: Any, words: Sequence[int], groups: Sequence[int], sides: Sequence[int]) -> None:
        """Enqueue it, with the newest buffer and some 64-bit words as its arguments."""


class Enqueued(NamedTuple):
    kernel: BuiltKernel
    words: Sequence[int]
    groups: Sequence[int]
    sides: Sequence[int]


class Written(NamedTuple):
    start: int
    data: np.ndarray[Any, Any] | bytes


Command = Enqueued | Written


class Driver(Hashable, Protocol):
    is_cpu: bool
    units: int
    largest_sides: list[int]
    largest_buffer: int
    kept_bytes: int
    """A larger buffer is freed when its call ends."""
    occupancy: Occupancy

    def allocate(self, size: int) -> Any:
        """A buffer, which is freed when it is dropped."""

    def copy(self, target: Any, source: Any, size: int) -> None:
        """The start of one buffer to another."""

    def write(self, buffer: Any, start: int, data: np.ndarray[Any, Any] | bytes) -> None:
        """For bytes it does not wait. Their length is a power of two, up to 128."""

    def read(self, buffer: Any, start: int, into: np.ndarray[Any, Any]) -> None: ...

    def build(self, module: bytes, names: Iterable[str]) -> dict[str, BuiltKernel]: ...

    def batched(self, buffer: Any, commands: Sequence[Command]) -> Callable[[Any], None]:
        """A function that enqueues them all, as often as it is called with that buffer."""

    def wait(self) -> None: ...

    def calling(self) -> AbstractContextManager[None]:
        """Around one call. It turns the driver's own error for a lack of memory into `MemoryError`."""


class SharingDriver(Driver, Protocol):
    """One whose device other libraries use too."""

    stream: int

    def copy_in(self, buffer: Any, start: int, address: int, size: int) -> None: ...

    def copy_out(self, address: int, buffer: Any, start: int, size: int) -> None: ...

    def multiply(self, buffer: Any, size: int, spans: Sequence[Any]) -> bool:
        """A `gemm` by the vendor's library, on spans of a buffer of that size. False if it declines."""

    def run(self, buffer: Any, size: int, routine: Routine, operands: Sequence[Any], results: Sequence[Any]) -> bool:
        """Likewise one that `Occupancy.has_routine`. It fills the results that are arrays, and the others are zero."""


def enqueue(driver: Driver, commands: Sequence[Command], buffer: Any) -> None:
    for command in commands:
        if isinstance(command, Written):
            driver.write(buffer, *command)
        else:
            command.kernel.launch(buffer, *command[1:])
