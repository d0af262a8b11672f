"""The device's memory as the host gives it out: stretches of one buffer, which is kept between calls.

The queue runs in order, so a stretch can be given out again as soon as the host lets go of it, even while kernels
that use it are still waiting to run.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

_ALIGNMENT, _SMALLEST, _KEPT = 128, 2**20, 2**30


class Stretch:
    __slots__ = ("free", "start")

    def __init__(self, start: int, free: list[int]) -> None:
        self.start, self.free = start, free

    def __del__(self) -> None:
        self.free.append(self.start)


class Arena:
    def __init__(self, cl: Any, queue: Any, limit: int) -> None:
        self.cl, self.queue, self.limit = cl, queue, limit
        self.buffer: Any = None
        self.generation = 0
        """Goes up when the buffer is replaced."""
        self.capacity = self.top = 0
        self.free: defaultdict[int, list[int]] = defaultdict(list)

    def open(self, reserved: int, expected: int) -> None:
        """Start a call. The first `reserved` bytes are not given out."""
        self.top, self.free = 0, defaultdict(list)
        self._make_room(min(reserved + expected + expected // 4, self.limit))
        self.top = _rounded(reserved)

    def close(self) -> None:
        if self.capacity > _KEPT:
            self.buffer, self.capacity = None, 0

    def take(self, size: int) -> Stretch:
        """Raises MemoryError if the device has no room."""
        rounded = _rounded(size)
        free = self.free[rounded]
        if free:
            return Stretch(free.pop(), free)
        if self.top + rounded > self.limit:
            wanted = f"unable to allocate {size} bytes on the device"
            raise MemoryError(f"{wanted}: this call has {self.top} there, and one buffer holds at most {self.limit}")
        self._make_room(self.top + rounded)
        self.top += rounded
        return Stretch(self.top - rounded, free)

    def _make_room(self, size: int) -> None:
        if size > self.capacity:
            cl, capacity = self.cl, min(max(size, 2 * self.capacity, _SMALLEST), self.limit)
            larger = cl.Buffer(self.queue.context, cl.mem_flags.READ_WRITE, capacity)
            if self.top:
                cl.enqueue_copy(self.queue, larger, self.buffer, byte_count=self.top)
            self.buffer, self.capacity, self.generation = larger, capacity, self.generation + 1

    def write(self, start: int, data: np.ndarray[Any, Any]) -> None:
        if data.size:
            self.cl.enqueue_copy(self.queue, self.buffer, data, dst_offset=start)

    def write_soon(self, start: int, data: bytes) -> None:
        """Without waiting for the queue. The length is a power of two, up to 128."""
        self.cl.enqueue_fill_buffer(self.queue, self.buffer, data, start, len(data))

    def read(self, start: int, into: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        if into.size:
            self.cl.enqueue_copy(self.queue, into, self.buffer, src_offset=start)
        return into


def _rounded(size: int) -> int:
    """There are eight sizes to each power of two, so that arrays of nearly one size can share a stretch."""
    unit = max(_ALIGNMENT, 1 << max(size.bit_length() - 4, 0))
    return max(-(-size // unit), 1) * unit
