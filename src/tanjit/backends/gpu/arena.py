"""The device's memory as the host gives it out: ranges of one buffer, which is kept between calls.

The queue runs in order, so a range can be given out again as soon as the host drops its allocation, even while
kernels that use it are still waiting to run.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from tanjit.backends.gpu.driver import Command, Driver, Written

_ALIGNMENT, _SMALLEST = 128, 2**20
_MOST_COMMANDS, _MOST_RECORDED_BYTES = 2**16, 2**12


class Outgrown(MemoryError):
    """There is no room for a larger buffer beside this one. There may be in its place, if the call starts again."""


class Allocation:
    __slots__ = ("free", "start")

    def __init__(self, start: int, free: list[int]) -> None:
        self.start, self.free = start, free

    def __del__(self) -> None:
        self.free.append(self.start)


class Arena:
    def __init__(self, driver: Driver) -> None:
        self.driver, self.limit = driver, driver.largest_buffer
        self.lock = threading.RLock()
        """A call holds it from start to end."""
        self.buffer: Any = None
        self.capacity = self.top = self.floor = 0
        """Below the floor lie the arrays of a call that is waiting for Python, which has made this one."""
        self.free: defaultdict[int, list[int]] = defaultdict(list)
        self.holes: list[tuple[int, int]] = []
        """The starts and sizes of free ranges that have been coalesced."""
        self.is_busy = False
        self.least = 0
        """The size that the last run needed, if it has `Outgrown` the buffer."""
        self.generation = 0
        """Counts the buffers so far."""
        self.commands: list[Command] | None = None
        """While a call is recorded, all that it has enqueued. Whatever could not be replayed ends that."""

    @contextlib.contextmanager
    def reserved(self) -> Iterator[None]:
        """For one call."""
        with self.lock:
            outer = self.is_busy, self.floor, self.top, self.free, self.holes
            start = self.read(0, np.empty(min(self.top, _SMALLEST), np.uint8)) if self.is_busy else None
            self.is_busy, self.floor = True, max(self.top, _SMALLEST) * self.is_busy
            try:
                yield
            finally:
                self.is_busy, self.floor, self.least = *outer[:2], 0
                if start is not None:  # where failures are logged
                    self.top, self.free, self.holes = outer[2:]
                    self.write(0, start)
                elif self.capacity > self.driver.kept_bytes:
                    self.buffer, self.capacity = None, 0

    def open(self, reserved: int, expected: int) -> None:
        """Start a run. The first `reserved` bytes are not given out."""
        self.top, self.free, self.holes = min(self.floor, self.capacity), defaultdict(list), []
        least, self.least = self.least, 0
        hoped = self.floor + reserved + expected + expected // 4
        self._make_room(max(self.floor + reserved, least), max(hoped, 2 * least))
        self.top = max(_rounded(reserved), self.floor)

    def take(self, size: int) -> Allocation:
        """Raises MemoryError if the device has no room."""
        rounded = _rounded(size)
        free = self.free[rounded]
        if free:
            return Allocation(free.pop(), free)
        if (start := self._from_holes(rounded)) is None and self.top + rounded > self.capacity:
            self._coalesce()
            start = self._from_holes(rounded)
        if start is not None:
            return Allocation(start, free)
        if self.top + rounded > self.limit:
            wanted = f"unable to allocate {size} bytes on the device"
            raise MemoryError(f"{wanted}: this call has {self.top} there, and one buffer holds at most {self.limit}")
        try:
            self._make_room(self.top + rounded)
        except MemoryError as error:
            self.least = self.top + rounded
            raise Outgrown(*error.args) from None
        self.top += rounded
        return Allocation(self.top - rounded, free)

    def _from_holes(self, size: int) -> int | None:
        for k, (start, room) in enumerate(self.holes):
            if room >= size:
                self.holes[k : k + 1] = [(start + size, room - size)] * (room > size)
                return start
        return None

    def _coalesce(self) -> None:
        """Before the buffer grows. Otherwise arrays whose sizes drift, as on a tape, would never share a range."""
        pieces = sorted([*self.holes, *((free.pop(), size) for size, free in self.free.items() for _ in free[:])])
        self.holes = []
        for start, size in pieces:
            if self.holes and sum(self.holes[-1]) == start:
                start, before = self.holes.pop()
                size += before
            self.holes.append((start, size))

    def extend(self, top: int) -> None:
        """Give out all below that."""
        self._make_room(top)
        self.top = max(self.top, top)

    def _make_room(self, size: int, expected: int = 0) -> None:
        """Other programs may have much of the device's memory, so in the end it asks for just `size`."""
        if min(max(size, expected), self.limit) <= self.capacity:
            return
        if not self.top:
            self.buffer, self.capacity = None, 0
        capacity = min(max(size, expected, 2 * self.capacity, _SMALLEST), self.limit)
        while True:
            try:
                larger = self.driver.allocate(capacity)
                break
            except MemoryError:
                if capacity <= size:
                    raise
                capacity = max(size, capacity * 3 // 4)
        if self.top:
            self.driver.copy(larger, self.buffer, self.top)
        self.buffer, self.capacity, self.generation = larger, capacity, self.generation + 1

    def record(self, command: Command | None) -> None:
        """None stands for what can't be replayed."""
        if command and self.commands is not None and len(self.commands) < _MOST_COMMANDS:
            self.commands.append(command)
        else:
            self.commands = None

    def write(self, start: int, data: np.ndarray[Any, Any] | bytes) -> None:
        self.driver.write(self.buffer, start, data)
        is_small = isinstance(data, bytes) or data.nbytes <= _MOST_RECORDED_BYTES
        self.record(Written(start, data) if is_small else None)

    def read(self, start: int, into: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        self.record(None)
        return self.peek(start, into)

    def peek(self, start: int, into: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        """A read that a replay can do without."""
        if into.size:
            self.driver.read(self.buffer, start, into)
        return into


arena_of = functools.cache(Arena)


def _rounded(size: int) -> int:
    """There are eight sizes to each power of two, so that arrays of nearly one size can share a range."""
    unit = max(_ALIGNMENT, 1 << max(size.bit_length() - 4, 0))
    return max(-(-size // unit), 1) * unit
