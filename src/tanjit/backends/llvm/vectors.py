"""Emit a loop marked `vector` on SIMD lanes, at the host's own width.

The body is emitted twice. The fast form has no masks, and runs where a whole vector lies inside the loop and inside
every shifted operand. The other takes the edges: with masks if all accesses are contiguous,
and else one element at a time.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tanjit.backends.llvm import arithmetic
from tanjit.backends.llvm.text import YES, V, Variable, literal, suffix
from tanjit.backends.llvm.values import Strided, address, from_stored, stored_element, times
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Const, Region, Statement, Value
from tanjit.core.types import DType

if TYPE_CHECKING:
    from tanjit.backends.llvm.functions import Emitter

_MEMORY = (ops.READ, ops.READ_IF, ops.WRITE, ops.ACCUMULATE)


def is_possible(body: Region) -> bool:
    plain = all(isinstance(s.op, ew.Elementwise) or s.op in _MEMORY for s in body.statements)
    plain = plain and not any(s.op.name.endswith("_overflows") for s in body.statements)
    return plain and not any(x.dtype.char in "eFD" for s in body.statements for x in (*s.operands, *s.results))


@dataclass(frozen=True)
class _Ramp:
    """An integer that grows evenly from lane to lane."""

    first: V
    step: V


def _indices(s: Statement) -> tuple[Value, ...]:
    return s.operands[1:] if s.op is ops.READ else s.operands[2:]


def _slopes(body: Region) -> dict[Value, int | None]:
    """For each value that depends on the counter, its constant growth from lane to lane, if it has one."""
    slopes: dict[Value, int | None] = dict.fromkeys(body.parameters) | {body.parameters[0]: 1}
    for s in body.statements:
        if s.results and any(x in slopes for x in s.operands):
            slopes[s.result] = _slope(s, [slopes.get(x, 0) for x in s.operands])
    return slopes


def _slope(s: Statement, slopes: list[int | None]) -> int | None:
    match slopes:
        case [int(a), int(b)] if s.op in (ew.ADD, ew.SUBTRACT):
            return a + b if s.op is ew.ADD else a - b
        case [int(a), int(b)] if s.op is ew.MULTIPLY and (factor := s.operands[a != 0].form.static) is not None:
            return (a + b) * factor
    return None


def _is_contiguous(s: Statement, slopes: dict[Value, int | None]) -> bool:
    moving = [(axis, slopes[x]) for axis, x in enumerate(_indices(s)) if x in slopes]
    type = s.operands[0].ref
    return not moving or (type.layout.unit and moving == [(type.order[-1], 1)])


def emit(e: Emitter, loop: Statement, start: V, stop: V, first: Sequence[Any]) -> list[Any]:
    w, (body,), slopes = e.w, loop.regions, _slopes(loop.regions[0])
    accesses = [s for s in body.statements if s.op in _MEMORY]
    masked = all(_is_contiguous(s, slopes) for s in accesses)
    sizes = [x.dtype.itemsize for x in slopes if not x.is_index] + [s.operands[0].dtype.itemsize for s in accesses]
    width = min(w.module.vector_bytes // max(sizes, default=8), 32)
    combiners = [(ew.TABLE[name], x.dtype) for name, x in zip(loop["reductions"], loop.results[1:])]
    if combiners and masked and len(body.statements) < 12:
        width *= 2  # two registers hide the latency of the sum
    totals = [Variable(w, literal(ew.identity_of(op, t), arithmetic.element_of(t), width)) for op, t in combiners]
    singles = [Variable(w, x) for x in first]
    low, high, edges = _interior(e, body, slopes, start, stop)

    def step(k: V, lanes: int, mask: V | None, certain: Sequence[Value]) -> None:
        _Lanes(e, slopes, lanes, mask, certain).run(body, k, totals if lanes > 1 else singles)

    outer, e.in_nest = e.in_nest, True
    counter, last = Variable(w, start), w.sub(high, width)
    head, choose, fast, edge, done = (w.name(name) for name in ("head", "choose", "fast", "edge", "done"))
    as_it_is = ", !llvm.loop " + w.module.node(", ".join(["{self}", *map(w.module.node, _LEAVE_ALONE)]))
    w.jump(head)
    w.place(head)
    if edges:
        w.fork(w.compare("slt", counter.get(), stop), choose, done)
        w.place(choose)
    w.fork(w.both(w.compare("sge", counter.get(), low), w.compare("sle", counter.get(), last)), fast, edge + ".test")
    w.place(fast)
    step(k := counter.get(), width, None, edges)
    counter.set(k := w.binary("add nsw", k, width))
    w.do(f"br {w.compare('sle', k, last)}, label %{fast}, label %{edge}.test{as_it_is}")
    w.place(edge + ".test")
    w.fork(w.compare("slt", k := counter.get(), stop), edge, done)
    w.place(edge)
    step(k, width if masked else 1, w.compare("slt", _lane_numbers(width), w.sub(stop, k)) if masked else None, ())
    counter.set(w.binary("add nsw", k, width if masked else 1))
    also = ", !llvm.loop " + w.module.node(", ".join(["{self}", *map(w.module.node, _LEAVE_ALONE)]))
    w.jump(*((head, also) if edges else (done, "") if masked else (edge + ".test", also)))
    w.place(done)
    e.in_nest = outer
    return [
        arithmetic.emit(w, op, dtype, [single.get(), _across(e, op, dtype, total.get())])
        for (op, dtype), total, single in zip(combiners, totals, singles)
    ]


_LEAVE_ALONE = ('!"llvm.loop.isvectorized", i32 1', '!"llvm.loop.unroll.disable"')


def _lane_numbers(width: int) -> V:
    return V(f"<{', '.join(f'i64 {k}' for k in range(width))}>", "i64", width)


def _across(e: Emitter, op: ew.Elementwise, dtype: DType, x: V) -> V:
    """Combine the lanes, by halves."""
    w = e.w
    while x.width > 2:
        half = x.width // 2
        picks = (", ".join(f"i32 {k}" for k in range(at, at + half)) for at in (0, half))
        halves = [
            w.let(f"shufflevector {x}, {x.type} poison, <{half} x i32> <{pick}>", x.element, half) for pick in picks
        ]
        x = arithmetic.emit(w, op, dtype, halves)
    total: V = arithmetic.emit(w, op, dtype, [w.lane(x, 0), w.lane(x, 1)])
    return total


def _interior(e: Emitter, body: Region, slopes: dict[Value, int | None], low: V, high: V) -> tuple[V, V, list[Value]]:
    """The range of the counter over which the `within` tests of shifted operands hold, and those tests."""
    w, counter, edges = e.w, body.parameters[0], []
    masks = [s.operands[1] for s in body.statements if s.op is ops.READ_IF]
    masks += [s.operands[0] for s in body.statements if s.op is ew.WHERE and _is_edge_test(s.operands[0])]
    seen = set()
    while masks:
        mask = masks.pop()
        if mask in seen or isinstance(mask, Const):
            continue
        seen.add(mask)
        if mask.region is not body:
            high = w.select(e(mask), high, low)
            edges.append(mask)
        elif both := mask.made_by(ew.AND):
            masks += both.operands
        elif (test := mask.made_by(ew.WITHIN)) and test.operands[1].region is not body:
            shift = (counter.form - test.operands[0].form).static
            if shift is not None:
                low, high = (
                    w.intrinsic("smax", low, shift),
                    w.intrinsic("smin", high, w.add(e(test.operands[1]), shift)),
                )
                edges.append(mask)
    return low, high, edges


def _is_edge_test(mask: Value) -> bool:
    both = mask.made_by(ew.AND)
    return all(map(_is_edge_test, both.operands)) if both else mask.made_by(ew.WITHIN) is not None


class _Lanes:
    """One pass over the body, for `width` trips at once."""

    def __init__(
        self, e: Emitter, slopes: dict[Value, int | None], width: int, mask: V | None, certain: Sequence[Value]
    ) -> None:
        self.e, self.w, self.slopes, self.width, self.mask = e, e.w, slopes, width, mask
        self.held: dict[Value, Any] = dict.fromkeys(certain, YES)

    def __call__(self, value: Value) -> Any:
        return self.held[value] if value in self.held else self.e(value)

    def _full(self, x: Any) -> V:
        return self.w.add(x.first, self.w.mul(_lane_numbers(self.width), x.step)) if isinstance(x, _Ramp) else x

    def run(self, body: Region, k: V, totals: Sequence[Variable]) -> None:
        w, before = self.w, [total.get() for total in totals]
        if self.width == 1:
            self.e.bind(body.parameters, [k, *before])
            following = self.e.region(body)[1:]
        else:
            self.held |= dict(zip(body.parameters, [_Ramp(k, literal(1)), *before]))
            outer = w.comment
            for s in body.statements:
                if not (s.results and s.result in self.held):
                    w.at(s.position)
                    self.held |= dict(zip(s.results, [self._statement(s, body)]))
            w.comment = outer
            following = [self(x) for x in body.yields[1:]]
        for total, old, new in zip(totals, before, following):
            total.set(w.select(self.mask, new, old) if self.mask else new)

    def _statement(self, s: Statement, body: Region) -> Any:
        w, xs = self.w, [self(x) for x in s.operands]
        if s.op in _MEMORY:
            return self._access(s, *xs)
        if s.op is ew.AND and YES in xs:
            return xs[xs[0] == YES]
        if s.op is ew.WHERE and xs[0] == YES:
            return xs[1]
        if ramp := self._ramp(s, xs):
            slope = self.slopes[s.result]  # a constant one is what made an access count as contiguous
            return ramp if slope is None else _Ramp(ramp.first, literal(slope))
        product = s.operands[-1].made_by(ew.MULTIPLY)
        if (
            s.op is ew.ADD
            and s.operands[0] in body.parameters[1:]
            and product
            and product.result.region is body
            and xs[0].is_float
        ):
            return w.intrinsic("fmuladd", *map(self, product.operands), xs[0])
        return self.e.elementwise(s, [self._full(x) for x in xs])

    def _ramp(self, s: Statement, xs: list[Any]) -> _Ramp | None:
        ramps = [x for x in xs if isinstance(x, _Ramp)]
        if not ramps or any(isinstance(x, V) and x.width > 1 for x in xs):
            return None
        w, (a, b) = self.w, [x if isinstance(x, _Ramp) else _Ramp(x, literal(0)) for x in (xs[0], xs[-1])]
        if s.op is ew.MULTIPLY and len(ramps) == 1:
            return _Ramp(w.mul(a.first, b.first), times(w, ramps[0].step, b.first if a is ramps[0] else a.first))
        if s.op is ew.ADD:
            return _Ramp(w.add(a.first, b.first), ramps[0].step if len(ramps) == 1 else w.add(a.step, b.step))
        if s.op is ew.SUBTRACT:
            return _Ramp(w.sub(a.first, b.first), a.step if b.step.text == "0" else w.sub(a.step, b.step))
        return None

    def _access(self, s: Statement, ref: Strided, *rest: Any) -> V | None:
        w, dtype, mask = self.w, s.operands[0].dtype, self.mask
        indices = rest if s.op is ops.READ else rest[1:]
        if s.op is ops.READ_IF and rest[0] != YES:
            mask = w.both(mask, rest[0]) if mask else w.splat(rest[0], self.width)
        place = self._place(ref, indices, dtype.itemsize)
        if s.results:
            if isinstance(place, list) and len(place) == 1 and mask is self.mask:
                return from_stored(w, w.load(place[0], stored_element(dtype), tag=self.e.tag(s.operands[0])), dtype)
            return self._load(s, place, mask)
        x = self._full(rest[0])
        if s.op is ops.ACCUMULATE:
            x = arithmetic.emit(w, ew.TABLE[s["by"]], dtype, [self._load(s, place, mask), x])
        x, tag = w.convert("zext", w.splat(x, self.width), stored_element(dtype)), self.e.tag(s.operands[0])
        if isinstance(place, list):
            assert mask is None
            for k, pointer in enumerate(place):
                w.store(pointer, w.lane(x, k), tag=tag)
        elif mask:
            w.call(f"llvm.masked.store.{suffix(x)}.p0", "void", x, place, mask)
        else:
            w.store(place, x, tag=tag)
        return None

    def _place(self, ref: Strided, indices: Sequence[Any], itemsize: int) -> V | list[V]:
        """The address of a contiguous vector, or else that of each lane; just one if they are all the same."""
        w = self.w
        first = address(
            w, ref, [x.first if isinstance(x, _Ramp) else x if x.width == 1 else literal(0) for x in indices]
        )
        steps = [times(w, x.step, stride) for x, stride in zip(indices, ref.strides) if isinstance(x, _Ramp)]
        scattered = [w.mul(x, stride) for x, stride in zip(indices, ref.strides) if isinstance(x, V) and x.width > 1]
        if not scattered and (not steps or steps == [literal(itemsize)]):
            return first if steps else [first]
        step = functools.reduce(w.add, steps, literal(0))
        pointers = [w.offset(first, w.mul(step, k)) for k in range(self.width)]
        for offsets in scattered:
            pointers = [w.offset(pointer, w.lane(offsets, k)) for k, pointer in enumerate(pointers)]
        return pointers

    def _load(self, s: Statement, place: V | list[V], mask: V | None) -> V:
        w, dtype, tag = self.w, s.operands[0].dtype, self.e.tag(s.operands[0])
        element = stored_element(dtype)
        zeros = literal(0, element, self.width)
        if isinstance(place, V):
            if mask:
                return from_stored(
                    w,
                    w.call(f"llvm.masked.load.{suffix(zeros)}.p0", element, place, mask, zeros, width=self.width),
                    dtype,
                )
            return from_stored(w, w.load(place, element, width=self.width, tag=tag), dtype)
        if mask is None:
            return from_stored(w, w.from_lanes([w.load(pointer, element, tag=tag) for pointer in place]), dtype)
        pointers = w.splat(w.from_lanes(place), self.width)
        name = f"llvm.masked.gather.{suffix(zeros)}.{suffix(pointers)}"
        return from_stored(w, w.call(name, element, pointers, mask, zeros, width=self.width), dtype)
