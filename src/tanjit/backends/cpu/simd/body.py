"""One pass over a loop's body, for several iterations at once. Branches and inner loops run under masks.

What is the same in all lanes stays a scalar. A region is entered only if some lane is active in it.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tanjit.analysis import sizes
from tanjit.analysis.uniformity import Increments, diverges
from tanjit.backends.cpu.functions import FunctionEmitter
from tanjit.backends.cpu.runtime import interrupts
from tanjit.backends.cpu.simd.lane_lists import LaneList
from tanjit.backends.cpu.simd.lane_memory import Place, Ramp, across, each_part, lane_numbers
from tanjit.backends.llvm import arithmetic
from tanjit.backends.llvm.arithmetic import Complex
from tanjit.backends.llvm.effort import Effort
from tanjit.backends.llvm.text import NULL, YES, V, Variable, Writer, literal
from tanjit.backends.llvm.values import Strided, load_element, packed_strides, times
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Region, Statement, Value
from tanjit.core.operands import Access, Check, If, Loop

_CHEAP_ARM = 12
"""In additions. So little arithmetic runs under its mask with no test of whether any lane is active."""


class LaneVariable:
    """A variable for a real or a complex number, on any number of lanes."""

    def __init__(self, w: Writer, first: Any, width: int) -> None:
        self.w, self.width = w, width
        self.parts = [Variable(w, w.splat(part, width)) for part in arithmetic.split(first)]

    def get(self) -> Any:
        return Complex(*(part.get() for part in self.parts)) if len(self.parts) == 2 else self.parts[0].get()

    def set(self, x: Any, mask: V | None = None) -> None:
        for variable, part in zip(self.parts, arithmetic.split(x)):
            variable.set(self.w.select(mask, part, variable.get()) if mask else self.w.splat(part, self.width))


@dataclass(frozen=True)
class Shortcuts:
    """What one form of the body may take for granted."""

    certain: Sequence[Value] = ()
    """Tests that hold in every lane."""
    plain: frozenset[Statement] = frozenset()
    """Products of a derivative that are tried as ordinary ones. If that is wrong, a suspect is NaN."""
    suspects: Sequence[Value] = ()


@dataclass(eq=False)
class VectorBody:
    e: FunctionEmitter
    increments: Increments
    width: int
    mask: V | None
    totals: dict[Statement, tuple[LaneVariable, Variable]]
    """For each accumulation into one fixed element, the sum so far, and whether there is any."""
    lists: dict[Value, LaneList]
    retreat: str
    """Where to go, before anything is written, if these iterations must be done in another way."""
    shortcuts: Shortcuts = field(default_factory=Shortcuts)

    def __post_init__(self) -> None:
        self.w = self.e.w
        self.held: dict[Value, Any] = dict.fromkeys(self.shortcuts.certain, YES)
        self.sums: set[Value] = set()
        self.inner_loops = 0
        self.put_off: list[Statement] | None = [] if self.shortcuts.plain else None

    def __call__(self, value: Value) -> Any:
        return self.held[value] if value in self.held else self.e(value)

    def full(self, value: Value) -> Any:
        x = self(value)
        return self.w.add(x.first, self.w.mul(lane_numbers(self.width), x.step)) if isinstance(x, Ramp) else x

    def run(self, body: Region, k: V, carried: Sequence[LaneVariable]) -> None:
        w, outer = self.w, self.w.comment
        self.held |= dict(zip(body.parameters, [Ramp(k, literal(1)), *(cell.get() for cell in carried)]))
        self.sums.update(body.parameters[1:])
        following = self._region(body)[1:]
        if self.put_off is not None:
            suspects = [w.splat(self(x), self.width) for x in self.shortcuts.suspects]
            found = functools.reduce(w.either, (w.compare("uno", x, x) for x in suspects))
            w.require(w.invert(w.any(found)), self.retreat)
            for s in self.put_off:
                w.at(s.position)
                self._access(s)
        w.comment = outer
        for cell, x in zip(carried, following):
            cell.set(x, self.mask)

    def _region(self, region: Region) -> list[Any]:
        for s in region.statements:
            self.w.at(s.position)
            if s.op is ops.IF or s.op is ops.LOOP:
                self.held |= dict(zip(s.results, self._if(s) if s.op is ops.IF else self._loop(s)))
            elif s.op is ops.CHECK:
                failing = self._within(self.w.invert(self(Check.of(s).condition)))
                self.w.require(self.w.invert(self.w.any(failing)), self.retreat)
            elif s.op is ops.LIST:
                self.lists[s.result].clear()
            elif s.op is ops.PUSH:
                self.lists[s.operands[0]].push(s, list(map(self.full, s.operands[1:])), self.mask)
            elif s.op is ops.POP:
                self.held |= dict(zip(s.results, self.lists[s.operands[0]].pop(self.mask)))
            elif not s.results and self.put_off is not None:
                self.put_off.append(s)
            elif not s.results:
                self._access(s)
            elif s.result not in self.shortcuts.certain:
                make = self._private if s.result.is_memory else self._elementwise
                self.held[s.result] = self._access(s) if s.op in ops.ACCESSES else make(s)
        return list(map(self.full, region.yields))

    # Arithmetic

    def _elementwise(self, s: Statement) -> Any:
        w, xs = self.w, [self(x) for x in s.operands]
        if s.op is ew.AND and YES in xs:
            return xs[xs[0] == YES]
        if s.op is ew.WHERE and xs[0] == YES:
            return xs[1]
        if ramp := self._ramp(s, xs):
            increment = self.increments[s.result]  # a constant one is what made an access count as contiguous
            return ramp if increment is None else Ramp(ramp.first, literal(increment))
        if s in self.shortcuts.plain:
            return w.mul(*xs)
        if s.op is ew.ADD and s.operands[0] in self.sums:
            self.sums.add(s.result)
            product = s.operands[1].statement
            is_product = product and (product.op is ew.MULTIPLY or product in self.shortcuts.plain)
            if product and is_product and product.result.region is s.result.region and s.result.dtype.kind == "f":
                return w.intrinsic("fmuladd", *map(self, product.operands), xs[0])
        return self.e.elementwise(s, list(map(self.full, s.operands)), self.mask)

    def _ramp(self, s: Statement, xs: list[Any]) -> Ramp | None:
        ramps = [x for x in xs if isinstance(x, Ramp)]
        if not ramps or any(isinstance(x, V) and x.width > 1 for x in xs):
            return None
        w, (a, b) = self.w, [x if isinstance(x, Ramp) else Ramp(x, literal(0)) for x in (xs[0], xs[-1])]
        if s.op is ew.MULTIPLY and len(ramps) == 1:
            return Ramp(w.mul(a.first, b.first), times(w, ramps[0].step, b.first if a is ramps[0] else a.first))
        if s.op is ew.ADD:
            return Ramp(w.add(a.first, b.first), ramps[0].step if len(ramps) == 1 else w.add(a.step, b.step))
        if s.op is ew.SUBTRACT:
            return Ramp(w.sub(a.first, b.first), a.step if b.step.text == "0" else w.sub(a.step, b.step))
        return Ramp(w.neg(a.first), w.neg(a.step)) if s.op is ew.NEGATIVE else None

    # Memory

    def _private(self, s: Statement) -> Strided:
        """A small array for each lane, with the lanes as a last axis."""
        w, type = self.w, s.result.ref
        extents = tuple(map(literal, (*(n or 0 for n in type.shape), self.width)))
        size = math.prod(int(n.text) for n in extents) * type.dtype.itemsize
        strides = packed_strides(w, extents, range(len(extents)), type.dtype.itemsize)
        ref = self.held[s.result] = Strided(NULL, w.alloca(f"[{size} x i8]"), extents, strides)
        for index, x in zip(np.ndindex(s["shape"]), s.operands) if s.op is ops.PACK else ():
            self._place(s.result, list(map(literal, index))).store(self.full(x), None)
        return ref

    def _place(self, ref: Value, indices: list[Any]) -> Place:
        own = [Ramp(literal(0), literal(1))] if ref in self.increments else []
        return Place(self.w, self(ref), [*indices, *own], ref.dtype, self.width, self.e.tag(ref))

    def _access(self, s: Statement) -> Any:
        access = Access.of(s)
        w, ref, mask, indices = self.w, access.ref, self.mask, list(map(self, access.indices))
        if s in self.totals:
            total, touched = self.totals[s]
            total.set(arithmetic.emit(w, ew.ADD, ref.dtype, [total.get(), self.full(access.value)]), mask)
            touched.set(YES)
            return None
        place = self._place(ref, indices)
        if (condition := self(access.condition)) != YES:
            mask = w.splat(self._within(condition), self.width)
        if ref in self.increments and place.direction:  # so that LLVM can keep it in registers
            return self._in_private(s, place, mask)
        if s.results and place.is_shared:
            zeros = w.alloca("[16 x i8]") if mask and mask is not self.mask else None
            pointer = w.select(w.any(mask), place.first, zeros) if mask and zeros else place.first
            return load_element(w, pointer, ref.dtype, place.tag)
        if s.results:
            return place.load(mask, may_hoist=self.inner_loops > 0)
        x = self.full(access.value)
        if s.op is ops.WRITE:
            place.store(x, mask)
        elif place.is_shared and s["by"] == "add":
            terms = each_part(lambda part: w.select(mask, part, -0.0) if mask else w.splat(part, self.width), x)
            self.e.accumulate(s, self(ref), across(w, ew.ADD, ref.dtype, terms), *indices)
        else:
            place.combine(ew.TABLE[s["by"]], x, mask)
        return None

    def _in_private(self, s: Statement, place: Place, mask: V | None) -> Any:
        old = place.load(None)
        if s.results:
            return old
        x = self.full(Access.of(s).value)
        x = arithmetic.emit(self.w, ew.TABLE[s["by"]], place.dtype, [old, x]) if s.op is ops.ACCUMULATE else x
        place.store(each_part(functools.partial(self.w.select, mask), x, old) if mask else x, None)
        return None

    # Control

    def _within(self, condition: V) -> V:
        return self.w.both(self.mask, condition) if self.mask else condition

    @contextlib.contextmanager
    def _under(self, mask: V | None) -> Iterator[None]:
        outer, self.mask = self.mask, mask
        yield
        self.mask = outer

    def _cell(self, place: Value, first: Any) -> LaneVariable:
        return LaneVariable(self.w, first, self.width if place in self.increments else 1)

    def _if(self, s: Statement) -> list[Any]:
        w, condition, split = self.w, self(If.of(s).condition), diverges(s, self.increments)
        cells = [self._cell(x, arithmetic.constant(0, x.dtype)) for x in s.results]
        for arm, taken in zip(s.regions, (condition, w.invert(condition))):
            mask = w.splat(self._within(taken), self.width) if split else self.mask
            is_cheap = sizes.work_of(arm) <= _CHEAP_ARM and all(
                isinstance(x.op, ew.Elementwise) for x in arm.statements
            )
            guard: Callable[[], Any] = functools.partial(w.when, w.any(mask) if mask and split else taken)
            with contextlib.nullcontext() if split and is_cheap else guard(), self._under(mask):
                for cell, x in zip(cells, self._region(arm)):
                    cell.set(x, mask if split else None)
        return [cell.get() for cell in cells]

    def _loop(self, s: Statement) -> list[Any]:
        w, loop, split = self.w, Loop.of(s), diverges(s, self.increments)
        w.deserves(Effort.FULL if split or sizes.work_of(loop.body) > _CHEAP_ARM else Effort.LIGHT)
        limit, counter = self.full(loop.limit), Variable(w, literal(0))
        iterations, *cells = map(self._cell, s.results, [literal(0), *map(self.full, loop.first)])
        going = LaneVariable(w, (self.mask or YES) if split else YES, self.width if split else 1)
        head, inside, done = w.name("head"), w.name("body"), w.name("done")
        is_long = interrupts.may_be_long(s)
        if not is_long and loop.limit.form.high > interrupts.FEW_ITERATIONS:
            interrupts.poll(self.e)  # a block of the loop around this one may be long
        w.jump(head)
        w.place(head)
        active = w.both(going.get(), w.compare("slt", i := counter.get(), limit))
        w.fork(w.any(active), inside, done)
        w.place(inside)
        if is_long:
            interrupts.poll(self.e)
        self.held |= dict(zip(loop.body.parameters, [i, *(cell.get() for cell in cells)]))
        self.inner_loops += 1
        with self._under(active if split else self.mask):
            again, *following = self._region(loop.body)
        self.inner_loops -= 1
        counter.set(after := w.binary("add nsw", i, 1))
        for cell, x in zip((iterations, *cells), (after, *following)):
            cell.set(x, active if split else None)
        if not loop.is_counted:
            going.set(w.both(active, again))
        w.jump(head)
        w.place(done)
        return [cell.get() for cell in (iterations, *cells)]
