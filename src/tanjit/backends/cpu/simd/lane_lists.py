"""A list of numbers that each iteration makes for itself, for several lanes at once.

The lanes share one list on the heap, which lasts for the whole loop. A record has each field's lanes side by side.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tanjit.analysis.effects import target_of
from tanjit.analysis.uniformity import Increments, diverges
from tanjit.backends.cpu.functions import FunctionEmitter
from tanjit.backends.cpu.simd.lane_memory import Place, Ramp
from tanjit.backends.llvm import heap
from tanjit.backends.llvm.text import NULL, V, Variable, literal
from tanjit.backends.llvm.values import HEADER, Strided
from tanjit.core.nodes import Region, Statement
from tanjit.core.types import Scalar


class LaneList:
    def __init__(self, e: FunctionEmitter, s: Statement, body: Region, increments: Increments, width: int) -> None:
        self.e, self.w, self.items, self.width = e, e.w, s.result, width
        self.dtypes = [x.dtype for x in s.result.fields if isinstance(x, Scalar)]
        self.record_bytes = width * sum(dtype.itemsize for dtype in self.dtypes)
        around = (outer for path in body.paths() if target_of(path[-1]) is s.result for outer in path[:-1])
        self.is_ragged = any(diverges(outer, increments) for outer in around)
        """The lanes' lengths may differ."""
        self.zero = e.w.splat(literal(0), width if self.is_ragged else 1)
        self.length = Variable(e.w, self.zero)
        e.statement(s)
        self.header: V = e(s.result)

    def clear(self) -> None:
        self.length.set(self.zero)

    def push(self, s: Statement, record: Sequence[Any], mask: V | None) -> None:
        self.e.make_room(s, self.header, n := self.length.get(), self.record_bytes)
        for place, x in zip(self._places(n), record):  # each lane's slot is free, so none need be masked
            place.store(x, None)
        self.length.set(self._moved(n, 1, mask))

    def pop(self, mask: V | None) -> list[Any]:
        self.length.set(n := self._moved(self.length.get(), -1, mask))
        return [place.load(mask if self.is_ragged else None) for place in self._places(n)]

    def release(self) -> None:
        heap.release(self.w, self.items.type, self.header)

    def _moved(self, n: V, by: int, mask: V | None) -> V:
        return self.w.select(mask, self.w.add(n, by), n) if mask and self.is_ragged else self.w.add(n, by)

    def _places(self, n: V) -> Iterator[Place]:
        w, at = self.w, HEADER
        records = w.load(self.header, "ptr", heap.RECORDS, tag=self.e.tag(self.items, "records"))
        for dtype in self.dtypes:
            field = Strided(NULL, w.offset(records, at), (), (literal(self.record_bytes), literal(dtype.itemsize)))
            yield Place(w, field, [n, Ramp(literal(0), literal(1))], dtype, self.width, self.e.tag(self.items))
            at += self.width * dtype.itemsize
