"""How Core's values are held in LLVM values, and how they go through memory and across edges."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tanjit.backends.llvm.arithmetic import Complex, Number, element_of, split
from tanjit.backends.llvm.text import NULL, V, Writer, bits, literal
from tanjit.core.types import DType, List, Ref, Scalar, Type

OWNING_OBJECT, KEPT_OBJECT, HEADER = 32, 56, 64
"""Places in a buffer, whose layout `runtime.ll` gives: its data starts after the header."""


@dataclass(frozen=True)
class Strided:
    """A ref. Strides are in bytes."""

    owner: V
    """The header that counts its references, or null if nothing needs counting."""
    data: V
    extents: tuple[V, ...]
    strides: tuple[V, ...]


Held = Number | Strided
"""A list is held as a pointer to its header."""


def times(w: Writer, a: V, b: V) -> V:
    if not a.text.startswith("%") and not b.text.startswith("%"):
        return literal(int(a.text) * int(b.text))
    return a if b.text == "1" else w.mul(a, b)


def packed_strides(w: Writer, extents: Sequence[V], order: Sequence[int], itemsize: int) -> tuple[V, ...]:
    strides, stride = {}, literal(itemsize)
    for axis in reversed(order):
        strides[axis], stride = stride, times(w, stride, extents[axis])
    return tuple(strides[axis] for axis in range(len(extents)))


def unknown_strides(type: Ref) -> list[int]:
    layout = type.layout
    return [] if layout.dense else [k for k in range(len(type.shape)) if not (layout.unit and k == type.order[-1])]


def parts_of(type: Type) -> list[str]:
    """The LLVM types that carry a value. What its type already says is left out."""
    if isinstance(type, Ref):
        return ["ptr", "ptr", *["i64"] * (type.shape.count(None) + len(unknown_strides(type)))]
    return ["ptr"] if isinstance(type, List) else [element_of(type.dtype)] * (2 if type.dtype.kind == "c" else 1)


def flatten(type: Type, x: Any) -> list[V]:
    if isinstance(type, Ref):
        extents = [n for n, known in zip(x.extents, type.shape) if known is None]
        return [x.owner, x.data, *extents, *(x.strides[k] for k in unknown_strides(type))]
    return split(x)


def rebuild(w: Writer, type: Type, parts: Iterator[V]) -> Held:
    if not isinstance(type, Ref):
        return Complex(next(parts), next(parts)) if isinstance(type, Scalar) and type.dtype.kind == "c" else next(parts)
    owner, data = next(parts), next(parts)
    extents = tuple(next(parts) if n is None else literal(n) for n in type.shape)
    given = {k: next(parts) for k in unknown_strides(type)}
    packed = packed_strides(w, extents, type.order, type.dtype.itemsize)
    return Strided(owner, data, extents, tuple(given.get(k, stride) for k, stride in enumerate(packed)))


def stand_in(w: Writer, type: Type) -> Held:
    """Its data is a page of zeros, since a small array may be loaded on a path where it is never used."""
    parts = [NULL, w.module.external("tj_zeros"), *[literal(0)] * len(parts_of(type))]
    return rebuild(w, type, iter(parts))


class Slots:
    """Stack slots for values that flow together."""

    def __init__(self, w: Writer, types: Sequence[Type], first: Sequence[Any] = ()) -> None:
        self.w, self.types = w, types
        self.slots = [(w.alloca(element), element) for type in self.types for element in parts_of(type)]
        if first:
            self.set(first)

    def set(self, held: Sequence[Any]) -> None:
        parts = [part for type, x in zip(self.types, held) for part in flatten(type, x)]
        for (slot, _), part in zip(self.slots, parts, strict=True):
            self.w.store(slot, part)

    def get(self) -> list[Any]:
        parts = iter([self.w.load(slot, element) for slot, element in self.slots])
        return [rebuild(self.w, type, parts) for type in self.types]


class Record:
    """Values of the given types, side by side in memory."""

    def __init__(self, types: Sequence[Type]) -> None:
        self.types, self.size = types, 0
        self.places: list[list[tuple[str, int]]] = []
        for type in types:
            self.places.append([])
            for element in parts_of(type):
                size = max(bits(element) // 8, 1)
                self.size += -self.size % size
                self.places[-1].append((element, self.size))
                self.size += size
        self.size += -self.size % 8 if self.size > 4 else 0

    def store(self, w: Writer, pointer: V, values: Sequence[Held], tag: str = "") -> None:
        for type, places, x in zip(self.types, self.places, values, strict=True):
            for (_, at), part in zip(places, flatten(type, x), strict=True):
                w.store(pointer, w.convert("zext", part, "i8") if part.element == "i1" else part, at, tag=tag)

    def load(self, w: Writer, pointer: V, tag: str = "") -> list[Any]:
        def part(element: str, at: int) -> V:
            return w.convert("trunc", w.load(pointer, "i8" if element == "i1" else element, at, tag=tag), element)

        return [
            rebuild(w, type, iter([part(*place) for place in places])) for type, places in zip(self.types, self.places)
        ]


def address(w: Writer, ref: Strided, indices: Sequence[V]) -> V:
    """Slow axes first, so that LLVM can hoist their part."""
    pairs = sorted(zip(indices, ref.strides), key=lambda pair: not pair[1].text.startswith("%"))
    return functools.reduce(lambda pointer, pair: w.offset(pointer, times(w, *pair)), pairs, ref.data)


@contextlib.contextmanager
def each_index(w: Writer, extents: Sequence[V], order: Sequence[int]) -> Iterator[list[V]]:
    """The last axis of `order` runs fastest."""
    with contextlib.ExitStack() as loops:
        counters = {axis: loops.enter_context(w.counting(literal(0), extents[axis])) for axis in order}
        yield [counters[axis] for axis in sorted(order)]


def copy_elements(w: Writer, target: Strided, source: Strided, dtype: DType, order: Sequence[int]) -> None:
    """Between refs of one shape that don't overlap."""
    with each_index(w, target.extents, order) as at:
        store_element(w, address(w, target, at), load_element(w, address(w, source, at), dtype), dtype)


def stored_element(dtype: DType) -> str:
    return "i8" if dtype.kind == "b" else element_of(dtype)


def from_stored(w: Writer, x: V, dtype: DType) -> V:
    return w.compare("ne", x, 0) if dtype.kind == "b" else x


def load_element(w: Writer, pointer: V, dtype: DType, tag: str = "") -> Number:
    if dtype.kind == "c":
        return Complex(*(w.load(pointer, element_of(dtype), at, tag=tag) for at in (0, dtype.itemsize // 2)))
    return from_stored(w, w.load(pointer, stored_element(dtype), tag=tag), dtype)


def store_element(w: Writer, pointer: V, x: Number, dtype: DType, tag: str = "") -> None:
    for k, part in enumerate(split(x)):
        w.store(pointer, w.convert("zext", part, stored_element(dtype)), k * dtype.itemsize // 2, tag=tag)


def spill_element(w: Writer, x: Number, dtype: DType) -> V:
    """A slot that holds it, for a routine that takes a number by its address."""
    store_element(w, slot := w.alloca("[2 x i64]"), x, dtype)
    return slot
