"""Translate Core's statements, one at a time, each by the method that has the name of its operation."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace

from tanjit.backends.stablehlo import control, routines, shapes, tensors, vectorize_loops
from tanjit.backends.stablehlo.arrays import HloValue, bounds_of, constant, maximum
from tanjit.backends.stablehlo.elementwise import elementwise, opaque_divisor
from tanjit.backends.stablehlo.memory import Held, Reference
from tanjit.backends.stablehlo.sizes import SEGMENTS
from tanjit.backends.stablehlo.tensors import Padded
from tanjit.backends.stablehlo.views import WindowView
from tanjit.core import elementwise as ew
from tanjit.core import faults, ops
from tanjit.core.faults import Fault
from tanjit.core.nodes import Region, Statement, Value
from tanjit.core.operands import ListAccess, Loop
from tanjit.core.types import BOOL, List
from tanjit.errors import CompileError


class Translator(control.RegionTranslator):
    def run(self, region: Region) -> None:
        if region.parent:
            self.memory.enter(region)
        for s in region.statements:
            self.w.position = s.position or self.w.position
            try:
                name = "elementwise" if isinstance(s.op, ew.Elementwise) else s.op.name
                if (result := getattr(self, f"_{name}", self._refuse)(s, *s.operands)) is not None:
                    held = Padded(result) if isinstance(result, HloValue) else self._within_padding_limit(result)
                    self.values[s.result] = held
            except CompileError as error:
                error.position = error.position or self.w.position
                if not self.branches:
                    raise
                self.state.require(
                    constant(self.w, False, BOOL),
                    Fault(CompileError, (faults.literal(error.cause), faults.literal(error.remedy))),
                )

    def _within_padding_limit(self, x: Held) -> Held:
        """Refuse a value that would be padded too far, and have the loop around it unrolled.

        Extents that grow and shrink together have bounds whose product is vast. In one iteration they may be constant.
        """
        bounds, extents = (x.data.shape, x.extents) if isinstance(x, Padded) else (x.view.bounds, x.view.extents)
        if math.prod(bounds) <= self.state.room.padded or all(n.known is not None for n in extents):
            return x
        for loop, _ in self.memory.loops[-1:]:
            self.state.ranges.widen((loop, "unrolled"), 0, 1)
        raise CompileError(f"XLA needs constant shapes, and this would be padded to {bounds}", "Use the CPU back end.")

    def _refuse(self, s: Statement, *_: Value) -> None:
        if s.op is ops.CALL:
            raise CompileError("XLA has no recursion", "Write it as a loop, or use the CPU back end.")
        raise CompileError(f"XLA has no `{s.op.name}`", "Use the CPU back end.")

    def _extents(self, values: Sequence[Value], most: int | None = None) -> tuple[HloValue, ...]:
        return tuple(self.state.bounded(self.scalar(n), most) for n in values)

    # Tensors

    def _elementwise(self, s: Statement, *values: Value) -> Padded:
        xs = [self.tensor(x) for x in values]
        bounds, extents = tensors.common(xs)
        operands = [x.fitted(bounds) for x in xs]
        if self.state.standalone and s.op is ew.DIVIDE and s.result.dtype.kind == "f":  # others choose its options
            operands[1] = opaque_divisor(*operands)
        return Padded(elementwise(s.op, operands, s.result.dtype, s.attributes, self.exact), extents)

    def _iota(self, s: Statement, n: Value) -> Padded:
        extents = self._extents([n])
        return Padded(shapes.iota(self.w, bounds_of(extents), 0), extents)

    def _expand(self, s: Statement, source: Value, *shape: Value) -> Padded:
        x, axes = self.tensor(source), s["axes"]
        extents = [x.extents[axes.index(k)] if k in axes else self._extents([n])[0] for k, n in enumerate(shape)]
        bounds = tuple(x.data.shape[axes.index(k)] if k in axes else n.high for k, n in enumerate(extents))
        return tensors.expand(x, axes, extents, bounds)

    def _shift(self, s: Statement, x: Value, *rest: Value) -> Padded:
        offsets = [self.scalar(k) for k in rest[: x.rank]]
        if any(k.known is None for k in offsets):
            self._refuse(s)
        return tensors.shift(self.tensor(x), [k.low for k in offsets], self._extents(rest[x.rank :]))

    def _reduce(self, s: Statement, terms: Value) -> Padded:
        x, product = self.tensor(terms), terms.made_by(ew.MULTIPLY, ew.CHAIN)
        if product and s["by"] == "add":
            scales: list[HloValue] = []
            factors = [self._factor(y, scales if product.op is ew.MULTIPLY else None) for y in product.operands]
            if found := tensors.contract(x, factors, s["axes"], product.op is ew.CHAIN):
                return Padded(functools.reduce(operator.mul, scales, found.data), found.extents)
        return tensors.reduce(x, s["by"], s["axes"])

    def _factor(self, x: Value, scales: list[HloValue] | None) -> tuple[Padded, Sequence[int | None]]:
        """A tensor and the axes that it is expanded to. A number that scales a matrix is put in `scales` instead."""
        if spread := x.made_by(ops.EXPAND):
            return self.tensor(spread.operands[0]), spread["axes"]
        scaled = x.made_by(ew.MULTIPLY) if x.rank > 1 else None
        if scales is not None and scaled and not all(y.rank for y in scaled.operands):
            number, x = sorted(scaled.operands, key=lambda y: y.rank)
            scales.append(self.scalar(number))
        return self.tensor(x), tuple(range(x.rank))

    def _matmul(self, s: Statement, a: Value, b: Value) -> Padded:
        return tensors.matmul(self.tensor(a), self.tensor(b), s["chained"])

    def _dim(self, s: Statement, x: Value) -> HloValue:
        extent: HloValue = self.extents(x)[s["axis"]]
        return extent

    # Views

    def _view(self, s: Statement, ref: Value, *_: Value) -> Reference:
        given, base = ops.Window.of(s), self.ref(ref)
        starts, steps = ([self.scalar(x) for x in part] for part in (given.starts, given.steps))
        extents = []
        for j, n in enumerate(given.extents):
            strides = [(m, max(k.low, -k.high)) for m, k, axis in zip(base.view.bounds, steps, given.axes) if axis == j]
            most = min((-(-m // k) for m, k in strides if k > 0), default=None)
            extents.append(self.state.bounded(self.scalar(n), most))
            guess = self.state.room.guesses[SEGMENTS]
            if self.memory.loops and extents[j].high > 16 * guess and not self.state.standalone and _is_read(n):
                extents[j] = self.state.limited(extents[j], max(guess, extents[j].low), SEGMENTS)
        window = WindowView.of(starts, steps, given.axes, extents)
        return replace(base, view=base.view.through(window), place=base.place.through(window))

    def _reshape(self, s: Statement, ref: Value, *shape: Value) -> Reference:
        base = self.ref(ref)
        most = math.prod(base.view.bounds) if base.place.size.low > 0 else None
        return self.memory.reshaped(base, self._extents(shape, most))

    def _part(self, s: Statement, ref: Value) -> Reference:
        base = self.ref(ref)
        return replace(base, view=replace(base.view, part=s["imaginary"]))

    def _contiguous(self, s: Statement, ref: Value) -> HloValue:
        x = self.ref(ref)
        return x.place.is_contiguous() if x.view.part is None else x.place.size <= 1

    def _reshapable(self, s: Statement, ref: Value, *shape: Value) -> HloValue:
        return self.ref(ref).place.can_become([self.scalar(n) for n in shape])

    def _overlaps(self, s: Statement, a: Value, b: Value) -> HloValue:
        if self.memory.aliases[a] is self.memory.aliases[b]:
            return self.ref(a).place.overlaps(self.ref(b).place)
        return constant(self.w, self.overlapping(a, b), BOOL)

    # Memory

    def _alloc(self, s: Statement, *shape: Value) -> Reference:
        extents = self._extents(shape)
        return self.memory.create(s.result, Padded(constant(self.w, 0, s.result.dtype, bounds_of(extents)), extents))

    def _new(self, s: Statement, x: Value) -> Reference:
        return self.memory.create(s.result, self.tensor(x))

    def _pack(self, s: Statement, *items: Value) -> Reference:
        line = shapes.concatenate([shapes.reshape(self.scalar(x), [1]) for x in items], 0)
        extents = tuple(constant(self.w, n) for n in s["shape"])
        return self.memory.create(s.result, Padded(shapes.reshape(line, s["shape"]), extents))

    def _undefined(self, s: Statement) -> Held:
        return Padded(constant(self.w, 0)) if isinstance(s["type"], List) else self.memory.stand_in(s.result)

    def _read(self, s: Statement, ref: Value, *indices: Value) -> Padded:
        return self.memory.read(self.ref(ref), [self.tensor(k) for k in indices])

    def _write(self, s: Statement, ref: Value, x: Value, *indices: Value) -> None:
        self.memory.write(self.ref(ref), self.tensor(x), [self.tensor(k) for k in indices], s.attributes.get("by", ""))

    _accumulate = _write

    # Lists

    def _list(self, s: Statement) -> HloValue:
        return self.memory.new_list(self.memory.aliases[s.result])

    def _length(self, s: Statement, items: Value) -> HloValue:
        return self.memory.length(self.memory.aliases[items], self.scalar(items))

    def _use_list(self, s: Statement, *_: Value) -> None:
        memory, access = self.memory, ListAccess.of(s)
        group, slot, index = memory.aliases[access.items], self.scalar(access.items), access.index
        if access.stores:
            record = [memory.pack(x, self(x)) for x in access.record]
            memory.set(group, slot, self.scalar(index), record) if index else memory.push(access.items, slot, record)
        else:
            record = memory.get(group, slot, self.scalar(index)) if index else memory.pop(group, slot)
            self.values.update({x: memory.unpack(x, carried) for x, carried in zip(access.record, record)})

    _push = _pop = _get = _set = _use_list

    # The rest

    def _if(self, s: Statement, condition: Value) -> None:
        unsure = self.scalar(condition).known is None and bool(self.memory.loops) and not self.state.standalone
        (control.run_both if unsure and control.is_cheap(s) else control.branch)(self, s)

    def _loop(self, s: Statement, most: Value, *first: Value) -> None:
        limit = maximum(self.scalar(most), 0)
        if limit.equals(0):
            self.values.update(zip(s.results, [Padded(limit), *map(self, first)]))
        elif self.state.ranges.most((s, "unrolled")) and control.can_unroll(Loop.of(s), limit):
            control.unroll(self, Loop.of(s), limit)
        elif self.state.standalone or not vectorize_loops.spread(self, s, limit):
            control.loop(self, s, limit)

    def _extern(self, s: Statement, *_: Value) -> None:
        for value, x in zip(s.results, routines.results(self.state, s, self.tensor)):
            self.values[value] = self.memory.create(value, x) if value.is_memory else x

    _effect = _extern

    def _check(self, s: Statement, condition: Value, *details: Value) -> None:
        """What the program had changed by then is not handed back."""
        numbers = [self.scalar(x) for x in itertools.takewhile(lambda x: not x.is_memory, details)]
        self.state.require(self.scalar(condition), replace(s["fault"], recover=None), numbers)


def _is_read(n: Value, depth: int = 8) -> bool:
    """Whether a number is worked out, in a few steps, from an element of an array."""
    s = n.statement
    if s is None or not depth or not isinstance(s.op, ew.Elementwise):
        return s is not None and s.op is ops.READ
    return any(_is_read(x, depth - 1) for x in s.operands)
