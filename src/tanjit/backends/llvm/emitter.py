"""Emit fused Core as scalar LLVM code. The CPU's emitter and the GPU's extend it, each with its own way to fail.

A statement is emitted by the method that has its operation's name. A region owns the buffers that it makes or is
handed, and releases each after its last use.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tanjit.analysis.alias import Aliases, root_of
from tanjit.analysis.dependence import Dependences
from tanjit.analysis.graphs import grouped
from tanjit.backends.llvm import arithmetic, geometry, heap
from tanjit.backends.llvm.heap import CONTEXT
from tanjit.backends.llvm.text import NULL, Module, V, Variable, literal
from tanjit.backends.llvm.values import (
    HEADER,
    Record,
    Slots,
    Strided,
    address,
    load_element,
    packed_strides,
    stand_in,
    store_element,
)
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.faults import Fault
from tanjit.core.nodes import Const, Effect, Region, Statement, Value, uses
from tanjit.core.operands import Check, Loop
from tanjit.core.types import INT, Layout, List, Ref, Type, c_order, static_size
from tanjit.errors import Position

STACK_BYTES = 1024
Step = Callable[["Emitter", Statement], None]
Exit = tuple[Variable, str]
"""Of a loop that may leave early: the number of iterations so far, and the block after it."""


@dataclass(frozen=True)
class Site:
    """A place that can fail."""

    fault: Fault
    details: tuple[Type, ...]
    position: Position


@dataclass
class Unit:
    """What the functions of one program share."""

    module: Module
    dependences: Dependences
    sites: list[Site] = field(default_factory=list)
    kernels: dict[str, str] = field(default_factory=dict)

    @property
    def aliases(self) -> Aliases:
        return self.dependences.aliases


class Emitter:
    def __init__(self, unit: Unit) -> None:
        self.unit, self.w = unit, unit.module.writer()
        self.held: dict[Value, Any] = {}
        self.stack: Callable[[int], V] = lambda size: self.w.alloca(f"[{size} x i8]")
        """Room for a small array."""

    def __call__(self, value: Value) -> Any:
        return arithmetic.constant(value.value, value.dtype) if isinstance(value, Const) else self.held[value]

    def all(self, values: Sequence[Value]) -> list[Any]:
        return [self(x) for x in values]

    def bind(self, values: Sequence[Value], held: Sequence[Any]) -> None:
        self.held.update(zip(values, held, strict=True))

    def tag(self, memory: Value, part: str = "") -> str:
        """What to tell LLVM of the memory that an access may touch."""
        return ""

    def check(self, condition: V, fault: Fault, position: Position, details: Sequence[Value] = ()) -> None:
        self.unit.sites.append(Site(fault, tuple(x.type for x in details), position))
        self.fail_unless(condition, len(self.unit.sites), details)

    def fail_unless(self, condition: V, site: int, details: Sequence[Value]) -> None:
        raise NotImplementedError

    def check_memory(self, condition: V, position: Position, purpose: str = "allocate an array") -> None:
        self.check(condition, Fault(MemoryError, (f"unable to {purpose}",)), position)

    # Regions

    def region(self, region: Region, owned: Sequence[Value] = ()) -> list[Any]:
        """Emit the statements, and give what the region yields, with a reference to each for the receiver."""
        made = [x for s in region.statements if s.op.effect is not Effect.PURE for x in s.results]
        last: dict[Value, Statement | None] = {x: x.statement for x in (*owned, *made) if x.is_memory}
        for s in region.statements if last else ():
            nested = [inner for arm in s.regions for inner in arm.walk()]
            last |= {
                root: s for user in (s, *nested) for x in uses(user) if x.is_memory and (root := root_of(x)) in last
            }
        kept = {root_of(x) for x in region.yields if x.is_memory} & last.keys()
        dying = grouped((s, x) for x, s in last.items() if x not in kept)

        def step(e: Emitter, s: Statement | None) -> None:
            if s:
                e.statement(s)
            for x in dying.get(s, ()):
                heap.release(e.w, x.type, e(x))

        outer = self.w.comment
        step(self, None)
        self.in_turn(region.statements, step)
        self.w.comment = outer
        for x in region.yields:
            if x.is_memory and root_of(x) in kept:
                kept.remove(root_of(x))
            else:
                heap.retain(self.w, x.type, self(x))
        return self.all(region.yields)

    def in_turn(self, statements: list[Statement], step: Step) -> None:
        for s in statements:
            step(self, s)

    def statement(self, s: Statement) -> None:
        self.w.at(s.position)
        if isinstance(s.op, ew.Elementwise):
            self.held[s.result] = self.elementwise(s, self.all(s.operands))
        else:
            result = getattr(self, f"_{s.op.name}")(s, *self.all(s.operands))
            self.bind(s.results, result if isinstance(result, list) else [result] * len(s.results))

    def elementwise(self, s: Statement, operands: list[Any], mask: V | None = None) -> Any:
        if s.op is ew.CAST:
            return arithmetic.cast(self.w, operands[0], s.operands[0].dtype, s.result.dtype)
        if s.op is ew.POWER and isinstance(exponent := s.operands[1], Const):  # no hole, since it picks the formula
            operands = [operands[0], arithmetic.constant(exponent.value, exponent.dtype)]
        return arithmetic.emit(self.w, s.op, s.operands[-1].dtype, operands, mask)

    def _if(self, s: Statement, condition: V) -> list[Any]:
        w, results = self.w, Slots(self.w, [x.type for x in s.results])
        labels, done = (w.name("then"), w.name("else")), w.name("done")
        w.fork(condition, *labels)
        for label, arm in zip(labels, s.regions):
            w.place(label)
            results.set(self.region(arm))
            w.jump(done)
        w.place(done)
        return results.get()

    def _loop(self, s: Statement, limit: V, *first: Any) -> list[Any]:
        iterations = self.w.intrinsic("smax", limit, 0)
        if Loop.of(s).is_counted:
            return [iterations, *self.counted(s, literal(0), limit, first)]
        taken, done = Variable(self.w, literal(0)), self.w.name("broken")
        last = self.counted(s, literal(0), limit, first, (taken, done))
        return [taken.get(), *last]

    def counted(self, s: Statement, start: V, stop: V, first: Sequence[Any], exit: Exit | None = None) -> list[Any]:
        """Iterations `start` to `stop` of a loop."""
        w, loop = self.w, Loop.of(s)
        w.at(s.position)
        carried = Slots(w, [x.type for x in loop.results])
        for x, held in zip(loop.results, first):
            heap.retain(w, x.type, held)
        carried.set(first)
        with w.counting(start, stop, self.loop_note(s), is_hot=self.is_hot(s)) as i:
            self.start_iteration(s)
            self.bind(loop.body.parameters, [i, *carried.get()])
            again, *following = self.region(loop.body, loop.parameters)
            carried.set(following)
            if exit:
                exit[0].set(w.add(i, 1))
                w.fork(again, onward := w.name("again"), exit[1])
                w.place(onward)
        if exit:
            w.jump(exit[1])
            w.place(exit[1])
        return carried.get()

    def loop_note(self, loop: Statement) -> str:
        """What to tell LLVM of a loop."""
        return ""

    def is_hot(self, loop: Statement) -> bool:
        """Whether it repays LLVM's passes on loops."""
        return True

    def start_iteration(self, loop: Statement) -> None:
        pass

    def _check(self, s: Statement, condition: V, *_: Any) -> None:
        self.check(condition, s["fault"], s.position, Check.of(s).details)

    # Refs

    def _allocate(self, s: Statement, size: V, *, zeroed: bool = False) -> V:
        header = self.w.call("tj_allocate_zeros" if zeroed else "tj_allocate", "ptr", CONTEXT, size)
        self.check_memory(self.w.compare("ne", header, NULL), s.position)
        return header

    def _alloc(self, s: Statement, *extents: V) -> Strided:
        zeroed = s.attributes.get("zeroed", False)
        local = self.unit.aliases[s.result].is_local and not zeroed
        return self.buffer(s, s.result.ref, extents, local=local, zeroed=zeroed)

    def buffer(self, s: Statement, type: Ref, extents: Sequence[V], *, local: bool, zeroed: bool = False) -> Strided:
        w, extents = self.w, tuple(extents)
        strides, count = packed_strides(w, extents, type.order, type.dtype.itemsize), static_size(type.shape)
        if count is not None and count * type.dtype.itemsize <= STACK_BYTES and local:
            return Strided(NULL, self.stack(count * type.dtype.itemsize), extents, strides)
        size = literal(type.dtype.itemsize)
        for n in extents:  # an overflow gives a size that can't be allocated
            size = w.select(arithmetic.emit(w, ew.MULTIPLY_OVERFLOWS, INT, [size, n]), 2**62, w.mul(size, n))
        header = self._allocate(s, size, zeroed=zeroed)
        return Strided(header, w.offset(header, HEADER), extents, strides)

    def _pack(self, s: Statement, *items: Any) -> Strided:
        ref = self._alloc(s, *map(literal, s["shape"]))
        for index, x in zip(np.ndindex(s["shape"]), items):
            store_element(
                self.w, address(self.w, ref, [literal(k) for k in index]), x, s.result.dtype, self.tag(s.result)
            )
        return ref

    def _undefined(self, s: Statement) -> Any:
        return stand_in(self.w, s.result.type)

    def _dim(self, s: Statement, ref: Strided) -> V:
        extent: V = ref.extents[s["axis"]]
        return extent

    def _view(self, s: Statement, base: Strided, *rest: V) -> Strided:
        return geometry.view(self.w, base, rest, s["axes"])

    def _reshape(self, s: Statement, base: Strided, *extents: V) -> Strided:
        order, size = c_order(len(extents)), s.result.dtype.itemsize
        if s.result.ref.layout == Layout.packed(order):
            return Strided(base.owner, base.data, extents, packed_strides(self.w, extents, order, size))
        return geometry.reshaped(self.w, base, extents, size)[0]

    def _part(self, s: Statement, z: Strided) -> Strided:
        return Strided(z.owner, self.w.offset(z.data, s["imaginary"] * s.result.dtype.itemsize), z.extents, z.strides)

    def _contiguous(self, s: Statement, ref: Strided) -> V:
        return geometry.is_packed(self.w, ref, c_order(len(ref.extents)), s.operands[0].dtype.itemsize)

    def _overlaps(self, s: Statement, *refs: Strided) -> V:
        return geometry.overlaps(self.w, *((ref, x.dtype.itemsize) for ref, x in zip(refs, s.operands)))

    def address(self, s: Statement, ref: Strided, indices: Sequence[V]) -> V:
        return address(self.w, ref, indices)

    def _read(self, s: Statement, ref: Strided, *indices: V) -> Any:
        return load_element(self.w, self.address(s, ref, indices), s.result.dtype, self.tag(s.operands[0]))

    def _write(self, s: Statement, ref: Strided, x: Any, *indices: V) -> None:
        w, dtype, tag = self.w, s.operands[0].dtype, self.tag(s.operands[0])
        pointer = self.address(s, ref, indices)
        if s.op is ops.ACCUMULATE:
            x = arithmetic.emit(w, ew.TABLE[s["by"]], dtype, [load_element(w, pointer, dtype, tag), x])
        store_element(w, pointer, x, dtype, tag)

    accumulate = _accumulate = _write

    # Lists

    def _list(self, s: Statement) -> V:
        items = self._allocate(s, literal(24))
        for at, x in ((heap.LENGTH, literal(0)), (heap.CAPACITY, literal(0)), (heap.RECORDS, NULL)):
            self.w.store(items, x, at)
        return items

    def _length(self, s: Statement, items: V) -> V:
        return heap.length(self.w, items, self.tag(s.operands[0], "length"))

    def _place(self, s: Statement, items: V, i: V) -> tuple[Record, V]:
        type = List(s.operands[0].fields)
        return Record(type.fields), heap.record_at(self.w, type, items, i, self.tag(s.operands[0], "records"))

    def _put(self, s: Statement, items: V, i: V, values: Sequence[Any]) -> None:
        record, pointer = self._place(s, items, i)
        record.store(self.w, pointer, values, self.tag(s.operands[0]))
        for type, x in zip(record.types, values):
            heap.retain(self.w, type, x)

    def _peek(self, s: Statement, items: V, i: V) -> list[Any]:
        record, pointer = self._place(s, items, i)
        return record.load(self.w, pointer, self.tag(s.operands[0]))

    def make_room(self, push: Statement, items: V, length: V, record_bytes: int) -> None:
        """Grow a list that is full. With a length for each lane, one that is full in any lane."""
        w = self.w
        capacity = w.load(items, "i64", heap.CAPACITY, tag=self.tag(push.operands[0], "records"))
        with w.when(w.any(w.compare("eq", length, capacity)), likely=False):
            grown = w.call("tj_grow", "i1", CONTEXT, items, literal(record_bytes))
            self.check_memory(grown, push.position, "grow a list or a tape")

    def _push(self, s: Statement, items: V, *values: Any) -> None:
        w, n = self.w, self._length(s, items)
        self.make_room(s, items, n, Record(s.operands[0].fields).size)
        self._put(s, items, n, values)
        w.store(items, w.add(n, 1), heap.LENGTH, tag=self.tag(s.operands[0], "length"))

    def _pop(self, s: Statement, items: V) -> list[Any]:
        n = self.w.sub(self._length(s, items), 1)
        self.w.store(items, n, heap.LENGTH, tag=self.tag(s.operands[0], "length"))
        return self._peek(s, items, n)

    def _get(self, s: Statement, items: V, i: V) -> list[Any]:
        values = self._peek(s, items, i)
        for x, held in zip(s.results, values):
            heap.retain(self.w, x.type, held)
        return values

    def _set(self, s: Statement, items: V, i: V, *values: Any) -> None:
        replaced = self._peek(s, items, i)
        self._put(s, items, i, values)
        for type, x in zip(s.operands[0].fields, replaced):
            heap.release(self.w, type, x)
