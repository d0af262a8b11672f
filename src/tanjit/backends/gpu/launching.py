"""Enqueue the kernels of one call, and bring back the numbers that the host asks for."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from tanjit.backends.gpu import layout, products
from tanjit.backends.gpu.arena import Allocation, Arena
from tanjit.backends.gpu.driver import BuiltKernel, Enqueued, SharingDriver
from tanjit.backends.gpu.kernels import Kernel, Kernels
from tanjit.backends.gpu.layout import CELL, Preamble
from tanjit.backends.gpu.spans import Span
from tanjit.backends.gpu.steps import Launch, Product
from tanjit.backends.llvm import heap
from tanjit.backends.llvm.emitter import Site
from tanjit.backends.llvm.values import HEADER, Record, unknown_strides
from tanjit.core.types import DType, List, Ref, Scalar, Type, real_dtype

_GROUPS_PER_UNIT, _ITERATIONS_PER_ITEM = 8, 64
_REDUCING_GROUP = 32
"""On a CPU the items of a group take turns, and each strides through the group's chunk. It must stay in the cache."""
_ALL_HEAPS = 2**28
_LIBRARY_PRODUCT = 2**27
"""Terms. A smaller product takes our own kernel less time than the wait for a library's."""
_LAUNCHES_AHEAD = 4096
"""After so many the host waits, which bounds the queue and ends a long loop that has failed."""


class Failed(Exception):
    def __init__(self, site: Site, details: Sequence[Any], wanted: int = 0, *, shared: bool = False) -> None:
        """If a heap was full: the bytes that were `wanted`, and whether it was the one that one-item kernels share."""
        self.site, self.details, self.wanted, self.shared = site, details, wanted, shared


class Mispredicted(Exception):
    """A replay has stopped where this call goes another way than the recorded one."""


class DeviceScalar:
    """A number on the device, which the host fetches only if it has to."""

    __slots__ = ("allocation", "number", "start", "type")

    def __init__(self, allocation: Allocation, start: int, type: Type) -> None:
        self.allocation, self.start, self.type = allocation, start, type
        self.number: Any = None


class ListCell(DeviceScalar):
    """The address of a list in the shared heap, with one reference to it."""

    __slots__ = ("dropped",)
    dropped: list[DeviceScalar]

    def __del__(self) -> None:
        self.dropped.append(DeviceScalar(self.allocation, self.start, self.type))


@dataclass
class Heaps:
    """The sizes that have been enough so far."""

    shared: int = 2**20
    own: int = 2**12


class Launcher:
    def __init__(self, arena: Arena, kernels: Kernels, built: dict[str, BuiltKernel], heaps: Heaps, size: int) -> None:
        """`size` is the number of bytes that the call is expected to take."""
        self.device, self.arena, self.kernels, self.built, self.heaps = arena.driver, arena, kernels, built, heaps
        self.launches = self.checked = 0
        self.has_read = False
        self.heap: Allocation | None = None
        self.dropped: list[DeviceScalar] = []
        self.with_own_heaps: set[int] = set()
        """The launches in which each work-item had one."""
        self.arena.open(layout.LOG + layout.LOG_LENGTH * kernels.record_size, size)
        self.arena.write(layout.FAILED_LAUNCH, struct.pack("qii", layout.NEVER, layout.LAST_ITERATION, 0))
        self.arena.write(layout.ZEROS, bytes(CELL))

    # Launches

    def launch(self, step: Launch, inputs: Sequence[Any], counts: Sequence[int]) -> list[DeviceScalar]:
        """`counts` are the iterations along each dimension of the grid."""
        kernel, alive = self.kernels.of_step[step], list[Any]()
        words = [
            word
            for x, held in zip(step.inputs, inputs)
            for word in self._words(x.type, held, x in step.in_cells, alive)
        ]
        if len(words) > layout.MAX_WORDS:
            alive.append(spilled := self.arena.take(8 * len(words)))
            self.arena.write(spilled.start, np.array([word % 2**64 for word in words], np.uint64))
            words = [spilled.start]
        row = self.arena.take(CELL * len(step.outputs)) if step.outputs else None
        cells = row.start if row else 0
        if step.grid:
            self._spread(kernel, counts, words, cells, len(step.outputs))
        else:
            start = self._shared_heap() if kernel.uses_heap else 0
            self._enqueue(kernel.name, Preamble(cells=cells, heap=start), words, (1,), (1,))
        return [self._cell(row, cells + CELL * k, x.type) for k, x in enumerate(step.outputs) if row]

    def _spread(self, kernel: Kernel, counts: Sequence[int], words: list[int], cells: int, totals: int) -> None:
        counts, most_groups = [max(n, 1) for n in counts], _GROUPS_PER_UNIT * self.device.units
        most_items = max(_ALL_HEAPS // self.heaps.own, 1) if kernel.uses_heap else layout.NEVER
        most_in_group = min(most_items, _REDUCING_GROUP) if totals and self.device.is_cpu else most_items
        sides = self._sides(self.built[kernel.name], counts, most_in_group)
        groups, iterations = [-(-n // side) for n, side in zip(counts, sides)], [1, 1, 1]
        if kernel.loops:
            if not kernel.uses_heap:  # a short chunk for each group stays in its cache
                most_groups = max(most_groups, math.prod(groups) // _ITERATIONS_PER_ITEM)
            most_groups = min(most_groups, most_items // math.prod(sides))
            for d, needed in reversed(list(enumerate(groups))):
                iterations[d] = -(-needed // min(needed, most_groups))
                groups[d] = -(-needed // iterations[d])
                most_groups //= groups[d]
        count = math.prod(groups)
        rows = self.arena.take(CELL * totals * count) if totals and count > 1 else None
        heaps = self.arena.take(self.heaps.own * count * math.prod(sides)) if kernel.uses_heap else None
        preamble = Preamble(0, rows.start if rows else cells, heaps.start if heaps else 0, self.heaps.own, *iterations)
        if heaps:
            self.with_own_heaps.add(self.launches + 1)
        self._enqueue(kernel.name, preamble, words, groups, sides)
        if rows:
            largest = min(self.built[kernel.combiner].largest_group, layout.MAX_GROUP, self.device.largest_sides[0])
            side = min(_floor_power_of_two(largest), _ceil_power_of_two(count))
            preamble = Preamble(cells=cells, iterations_x=-(-count // side))
            self._enqueue(kernel.combiner, preamble, [rows.start, count], (1,), (side,))

    def _sides(self, built: BuiltKernel, counts: Sequence[int], most_items: int) -> list[int]:
        """Those of a group: as large as the kernel allows, unless that would leave compute units idle."""
        share = max(math.prod(counts) // (_GROUPS_PER_UNIT * self.device.units), built.smallest_group)
        room, sides = _floor_power_of_two(min(built.largest_group, layout.MAX_GROUP, share, most_items)), []
        for n, largest in zip(counts, self.device.largest_sides):
            sides.append(min(_ceil_power_of_two(n), room, _floor_power_of_two(largest)))
            room //= sides[-1]
        return sides

    def multiply(self, step: Product, spans: Sequence[Span]) -> None:
        (rows, columns), tile, name = spans[0].shape, self.kernels.tile, self.kernels.of_step[step].name
        if rows and columns and not self._multiply_in_library(spans):
            words = [word for x, span in zip(step.statement.operands, spans) for word in _geometry(x.ref, span)]
            groups = -(-columns // (products.COLUMNS * tile)), -(-rows // (products.ROWS * tile))
            self._enqueue(name, Preamble(), words, groups, (tile, tile))

    def _multiply_in_library(self, spans: Sequence[Span]) -> bool:
        extents, arena = (*spans[0].shape, spans[1].shape[1]), self.arena
        if not self.device.occupancy.has_routine or math.prod(extents) < _LIBRARY_PRODUCT or min(extents) < 64:
            return False
        if is_done := cast(SharingDriver, self.device).multiply(arena.buffer, arena.capacity, spans):
            arena.record(None)
        return is_done

    def _enqueue(
        self, name: str, preamble: Preamble, words: Sequence[int], groups: Sequence[int], sides: Sequence[int]
    ) -> None:
        self.launches += 1
        self.arena.record(command := Enqueued(self.built[name], (self.launches, *preamble[1:], *words), groups, sides))
        command.kernel.launch(self.arena.buffer, *command[1:])
        if self.launches % _LAUNCHES_AHEAD == 0:
            self.device.wait()
            self.check()

    def _shared_heap(self) -> int:
        if self.heap is None:
            self.heap = self.arena.take(self.heaps.shared)
            header = np.zeros(layout.HEAP_HEADER // 8, np.int64)
            header[layout.TOP // 8] = self.heap.start + layout.HEAP_HEADER
            header[layout.END // 8] = self.heap.start + self.heaps.shared
            self.arena.write(self.heap.start, header)
        while self.dropped:
            cell = self.dropped.pop()
            self._enqueue(self.kernels.release, Preamble(cells=cell.start, heap=self.heap.start), (), (1,), (1,))
        return self.heap.start

    # Values for the device

    def in_cell(self, number: Any) -> DeviceScalar:
        allocation = self.arena.take(CELL)
        self.arena.write(allocation.start, number.tobytes().ljust(CELL, b"\0"))
        return DeviceScalar(allocation, allocation.start, Scalar(number.dtype))

    def _cell(self, allocation: Allocation, start: int, type: Type) -> DeviceScalar:
        if not isinstance(type, List):
            return DeviceScalar(allocation, start, type)
        cell = ListCell(allocation, start, type)
        cell.dropped = self.dropped
        return cell

    def _words(self, type: Type, held: Any, in_cell: bool, alive: list[Any]) -> list[int]:
        if isinstance(type, Ref):
            return _geometry(type, held)
        if in_cell and isinstance(held, DeviceScalar):
            return [held.start]
        if in_cell:
            alive.append(allocation := self.arena.take(CELL))
            self.arena.write(allocation.start, (b"" if held is None else held.tobytes()).ljust(CELL, b"\0"))
            return [allocation.start]
        number = self.number(held)
        if number.dtype.kind not in "fc":
            return [int(number)]
        parts = (number.real, number.imag) if number.dtype.kind == "c" else (number,)
        return [int.from_bytes(part.tobytes(), "little") for part in parts]

    # Values for the host

    def number(self, held: Any) -> Any:
        if not isinstance(held, DeviceScalar):
            return held
        if held.number is None:
            assert isinstance(held.type, Scalar)
            self.check()
            held.number = self.arena.peek(held.start, np.empty(1, held.type.dtype))[0]
            self.arena.record(self._expectation(held))
        return held.number

    def _expectation(self, held: DeviceScalar) -> Enqueued | None:
        """What a replay does in place of reading it."""
        if not self.kernels.expect or held.number.dtype.kind in "fc":
            return None
        self.has_read, mask = True, 256**held.number.itemsize - 1
        words = *Preamble(self.launches + 1, held.start), mask, int(held.number) & mask
        return Enqueued(self.built[self.kernels.expect], words, (1,), (1,))

    def records(self, cell: DeviceScalar) -> list[tuple[Any, ...]] | None:
        """What a list of numbers holds."""
        assert isinstance(cell.type, List)
        (items,), record = self._read_words(cell.start, 1), Record(cell.type.fields)
        if not items:
            return None
        (length,), (data,) = (self._read_words(items + at, 1) for at in (heap.LENGTH, heap.RECORDS))
        table = self.arena.read(data + HEADER, np.empty((length, record.size), np.uint8))
        columns = [
            table[:, places[0][1] : places[0][1] + field.dtype.itemsize].copy().view(field.dtype)[:, 0]
            for field, places in zip(cell.type.fields, record.places)
            if isinstance(field, Scalar)
        ]
        return list(zip(*columns)) if columns else [()] * length

    def check(self) -> None:
        """Raise `Failed` for the check that Python would have failed first, if a kernel has failed one."""
        if not (self.kernels.sites or self.kernels.expect) or self.checked == self.launches:
            return
        launch, counters, wanted = self._read_words(layout.FAILED_LAUNCH, 3)
        if launch == layout.NEVER:
            self.checked = self.launches
            return
        if launch == layout.MISPREDICTED:
            raise Mispredicted
        width = self.kernels.record_size // 8
        log = self._read_words(layout.LOG, width * min(counters >> 32, layout.LOG_LENGTH))
        _, number, *words = min(log[k : k + width] for k in range(0, len(log), width))
        site = self.kernels.sites[number - 1]
        details = [
            _number(type.dtype, words[2 * k :]) for k, type in enumerate(site.details) if isinstance(type, Scalar)
        ]
        raise Failed(site, details, wanted, shared=launch not in self.with_own_heaps)

    def _read_words(self, start: int, count: int) -> list[int]:
        words: list[int] = self.arena.peek(start, np.empty(count, np.uint64)).tolist()
        return words


def _geometry(type: Ref, span: Span) -> list[int]:
    extents = [n for n, known in zip(span.shape, type.shape) if known is None]
    return [span.start, *extents, *(span.strides[k] for k in unknown_strides(type))]


def _number(dtype: DType, words: Sequence[int]) -> Any:
    data = b"".join(word.to_bytes(8, "little")[: real_dtype(dtype).itemsize] for word in words[:2])
    return np.frombuffer(data, dtype, 1)[0]


def _floor_power_of_two(n: int) -> int:
    return 1 << (n.bit_length() - 1)


def _ceil_power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()
