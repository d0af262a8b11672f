"""Loads and stores for several lanes at once. A lane that is masked off touches nothing of the array."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tanjit.backends.llvm import arithmetic
from tanjit.backends.llvm.arithmetic import Complex, Number
from tanjit.backends.llvm.text import NO, YES, V, Writer, literal, suffix
from tanjit.backends.llvm.values import (
    Strided,
    address,
    from_stored,
    load_element,
    store_element,
    stored_element,
    times,
)
from tanjit.core import elementwise as ew
from tanjit.core.types import DType

_SHORT_STRIDES = (2, 3, 4)
_ALIGNMENT = literal(1, "i32")
"""LLVM 20 needs it as an argument of a masked access. LLVM 22 takes that form too."""


@dataclass(frozen=True)
class Ramp:
    """An integer that grows evenly from lane to lane."""

    first: V
    step: V


def each_part(f: Callable[..., V], *xs: Any) -> Any:
    """`f` of real numbers, or of the real and the imaginary parts of complex ones."""
    return Complex(*map(f, *xs)) if isinstance(xs[0], Complex) else f(*xs)


def lane_numbers(width: int) -> V:
    return V(f"<{', '.join(f'i64 {k}' for k in range(width))}>", "i64", width)


def shuffle(w: Writer, picks: Sequence[int], x: V, y: V | None = None) -> V:
    order = f"<{len(picks)} x i32> <{', '.join(f'i32 {k}' for k in picks)}>"
    return w.let(f"shufflevector {x}, {y or V('poison', x.element, x.width)}, {order}", x.element, len(picks))


def across(w: Writer, op: ew.Elementwise, dtype: DType, x: Number) -> Number:
    """Combine the lanes, by halves."""
    width = (x.real if isinstance(x, Complex) else x).width
    while width > 2:
        width //= 2
        halves = [each_part(functools.partial(shuffle, w, range(at, at + width)), x) for at in (0, width)]
        x = arithmetic.emit(w, op, dtype, halves)
    total: Number = arithmetic.emit(w, op, dtype, [_lane(w, x, k) for k in range(2)])
    return total


def _lane(w: Writer, x: Number, k: int) -> Any:
    return each_part(lambda part: w.lane(part, k), x)


class Place:
    """One element of an array for each lane."""

    def __init__(self, w: Writer, ref: Strided, indices: Sequence[Any], dtype: DType, width: int, tag: str) -> None:
        self.w, self.dtype, self.width, self.tag = w, dtype, width, tag
        starts = [x.first if isinstance(x, Ramp) else x if x.width == 1 else literal(0) for x in indices]
        self.first = address(w, ref, starts)
        pairs = list(zip(indices, ref.strides))
        self.steps = [times(w, x.step, stride) for x, stride in pairs if isinstance(x, Ramp)]
        self.offsets = [w.mul(x, stride) for x, stride in pairs if isinstance(x, V) and x.width > 1]
        self.is_shared = not self.steps and not self.offsets
        self.direction = next((k for k in (1, -1) if self.steps == [literal(k * dtype.itemsize)]), 0)
        self.direction *= not self.offsets

    def load(self, mask: V | None, *, may_hoist: bool = False) -> Any:
        """LLVM takes plain loads out of a loop, and no masked ones."""
        w, dtype = self.w, self.dtype
        if not (self.direction or may_hoist) and (stride := self._short_stride()):
            return self._every(stride, mask)
        if not self.direction:
            lanes = [load_element(w, pointer, dtype, self.tag) for pointer in self._pointers(mask)]
            return each_part(lambda *parts: w.from_lanes(parts), *lanes)
        if mask:
            x = self._masked_load(self._lowest(), self._in_memory(mask))
        else:
            x = w.load(self._lowest(), stored_element(dtype), width=len(self._lanes()), tag=self.tag)
        if dtype.kind == "c":
            return Complex(*(shuffle(w, range(k, x.width, 2)[:: self.direction], x) for k in range(2)))
        return from_stored(w, self._in_memory(x), dtype)

    def store(self, x: Number, mask: V | None) -> None:
        w, width = self.w, self.width
        x = each_part(lambda part: w.splat(part, width), x)
        if not self.direction:
            for k, pointer in enumerate(self._pointers(mask)):
                store_element(w, pointer, _lane(w, x, k), self.dtype, self.tag)
            return
        if isinstance(x, Complex):
            stored = shuffle(w, [lane + k % 2 * width for k, lane in enumerate(self._lanes())], *x)
        else:
            stored = self._in_memory(w.convert("zext", x, stored_element(self.dtype)))
        if mask:
            name = f"llvm.masked.store.{suffix(stored)}.p0"
            w.call(name, "void", stored, self._lowest(), _ALIGNMENT, self._in_memory(mask))
        else:
            w.store(self._lowest(), stored, tag=self.tag)

    def combine(self, op: ew.Elementwise, x: Number, mask: V | None) -> None:
        """Lanes that may have the same element take turns."""
        w, dtype = self.w, self.dtype
        if self.direction:
            self.store(arithmetic.emit(w, op, dtype, [self.load(mask), x]), mask)
            return
        for k, pointer in enumerate(self._pointers(mask)):
            combined = arithmetic.emit(w, op, dtype, [load_element(w, pointer, dtype, self.tag), _lane(w, x, k)])
            store_element(w, pointer, combined, dtype, self.tag)

    def _short_stride(self) -> int | None:
        """In elements, as for a column of points in space. It pays only where masked loads are quick."""
        if self.offsets or self.dtype.char not in "fd" or self.w.module.target.vector_bytes < 64:
            return None
        return next((k for k in _SHORT_STRIDES if self.steps == [literal(k * self.dtype.itemsize)]), None)

    def _every(self, stride: int, mask: V | None) -> V:
        """Load the stretch that has the lanes' elements, without those between them."""
        w, span = self.w, range(stride * self.width)
        picks = [self.width if k % stride else k // stride for k in span]
        wanted = shuffle(w, picks, w.splat(mask or YES, self.width), w.splat(NO, self.width))
        return shuffle(w, span[::stride], self._masked_load(self.first, wanted))

    def _masked_load(self, pointer: V, mask: V) -> V:
        """Zeros, where the mask is off."""
        zeros = literal(0, stored_element(self.dtype), mask.width)
        name = f"llvm.masked.load.{suffix(zeros)}.p0"
        return self.w.call(name, zeros.element, pointer, _ALIGNMENT, mask, zeros, width=mask.width)

    def _lanes(self) -> list[int]:
        """The lane of each number in the stretch of memory."""
        return [k for k in range(self.width)[:: self.direction] for _ in range(2 if self.dtype.kind == "c" else 1)]

    def _in_memory(self, x: V) -> V:
        return x if self._lanes() == list(range(self.width)) else shuffle(self.w, self._lanes(), x)

    def _lowest(self) -> V:
        return self.first if self.direction > 0 else self.w.offset(self.first, (1 - self.width) * self.dtype.itemsize)

    def _pointers(self, mask: V | None) -> list[V]:
        """For a lane that is masked off, some room on the stack. That is quicker than a branch or a gather."""
        w = self.w
        step = functools.reduce(w.add, self.steps, literal(0))
        if mask is None and not self.offsets:
            return [w.offset(self.first, w.mul(step, k)) for k in range(self.width)]
        pointers = w.offset(self.first, functools.reduce(w.add, self.offsets, w.mul(lane_numbers(self.width), step)))
        if mask:
            w.store(spare := w.alloca("[16 x i8]"), literal(0, "i64", 2))
            pointers = w.select(mask, pointers, spare)
        return [w.lane(pointers, k) for k in range(self.width)]
