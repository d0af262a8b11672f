"""Turn tensors into loop nests of scalar code, as `schedule` groups them.

    %t = multiply (read %x), 2.0          loop i < %n, vector, parallel:
    write %y, (exp %t)              =>      write %y[i], exp(read %x[i] * 2.0)

A loop is marked `vector` or `parallel` only if its iterations are independent, but for the `reductions` that it
carries. A nest that shifts an array in place travels towards what it reads, and is `vector` since lanes load and then
store.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator

from tanjit.analysis import sizes
from tanjit.analysis.alias import Aliases
from tanjit.analysis.memory import Memory, footprint, ignores, moves
from tanjit.analysis.precision import needs_widening, widened
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.marks import UNMARKED, Marks
from tanjit.core.nodes import TRUE, ZERO, Program, Region, Statement, Value, const
from tanjit.core.operands import Access, whole_ref
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import FLOAT, DType, Layout, c_order
from tanjit.opt.arrays.planes import MOST_PLANES
from tanjit.opt.arrays.schedule import Nest, Schedule, Sink, is_sink, schedule

_UNROLLED = 4
_MOST_UNROLLED = 100
"""Statements, for all the planes."""
_SHAPED = (ops.IOTA, ops.EXPAND, ops.SHIFT)
Index = tuple[Value, ...]


def fuse(program: Program) -> Program:
    return _Fuse(program).run()


class _Fuse(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.memory = Memory(Aliases(program), program.facts)
        self.buffers: dict[Value, Value] = {}
        self.origins: dict[Value, Value] = {}
        """For a tensor that has the shape of an operand, the first in that chain of operands."""
        for s in program.walk():
            if s.results and s.results[0].is_tensor and s.op not in _SHAPED:
                source = next((x for x in s.operands if x.is_tensor), s.operands[0])
                self.origins[s.result] = self.origins.get(source, source)

    def block(self, region: Region) -> tuple[Value, ...]:
        if not any(map(is_sink, region.statements)):
            return super().block(region)
        plan = schedule(region, self.memory, self.program.target)
        for step in plan.steps:
            self.b.position = step.position
            if isinstance(step, Nest):
                _Nest(self, plan, step).emit()
            else:
                self.statement(step)
        return self.all(region.yields)

    def statement(self, s: Statement) -> None:
        if s.op is ops.DIM and s.operands[0].is_tensor:
            self.values[s.result] = self.shape(s.operands[0])[s["axis"]]
        elif not any(x.is_tensor for x in s.results):
            self.copy(s)

    def shape(self, old: Value) -> Index:
        """The extents of an old tensor or ref, as new values."""
        s = old.statement
        if s is None or not old.is_tensor:
            return self.b.shape(self(old))
        if s.op in _SHAPED:
            return self.all(s.operands[-old.rank :])
        pairs = zip(self.shape(self.origins[old]), old.extents)
        return tuple(n if form.terms else const(form.constant) for n, form in pairs)


class _Nest:
    def __init__(self, fuser: _Fuse, plan: Schedule, nest: Nest) -> None:
        sinks, self.position = nest.sinks, nest.position
        self.fuser, self.b, self.plan, self.sinks = fuser, fuser.b, plan, sinks
        self.extents = fuser.shape(sinks[0].like)
        self.size = 0
        """In statements."""
        self.places = list(self._places())
        self.layout = self.order = self._loop_order()
        self.unrolled: int | None = None
        self.flat = False
        self.direction = plan.directions.get(sinks[0].statement, 0)
        self.elements: dict[tuple[Value, Index, Value], Value] = {}
        self.totals: dict[Sink, Value] = {}

    # The shape of the nest

    def _places(self) -> Iterator[tuple[Value | None, tuple[int | None, ...]]]:
        """Each ref that is touched, with the axis of the nest that drives each of its own.

        None stands for any other use of the index.
        """
        same = c_order(len(self.extents))
        pending: list[tuple[Statement, tuple[int | None, ...]]] = [(sink.statement, same) for sink in self.sinks]
        seen = set(pending)
        while pending:
            s, axes = pending.pop()
            self.size += 1
            if s.op in ops.ACCESSES:
                yield whole_ref(s, s.op), axes
            elif s.op in (ops.IOTA, ops.SHIFT, ops.ROTATE) or (s.op is ops.EXPAND and s["axes"]):
                yield None, axes
            inner = tuple(None if axis is None else axes[axis] for axis in s["axes"]) if s.op is ops.EXPAND else axes
            for x in s.operands:
                if x in self.plan.stored:
                    if x in self.fuser.buffers:
                        yield self.fuser.buffers[x], inner
                elif x.is_tensor and x.statement and (x.statement, inner) not in seen:
                    seen.add((x.statement, inner))
                    pending.append((x.statement, inner))

    def _loop_order(self) -> list[int]:
        """Outermost first, so that the inner loops take the shortest strides."""
        strides = [0] * len(self.extents)
        for ref, axes in self.places:
            if ref is not None:
                place = footprint(ref)
                for speed, base_axis in enumerate(reversed(place.base.ref.order)):
                    own = place.axes[base_axis]
                    if own is not None and (axis := axes[own]) is not None:
                        strides[axis] += speed
        return sorted(range(len(strides)), key=lambda axis: (self.extents[axis].form != 1, -strides[axis], axis))

    def _can_flatten(self) -> bool:
        same = c_order(len(self.extents))
        packed = (
            ref is not None and axes == same and ref.ref.layout == Layout.packed(same) for ref, axes in self.places
        )
        if self._keeps_rows():
            return False
        return len(same) > 1 and not self.direction and tuple(self.order) == same and all(packed)

    def _planes(self) -> int | None:
        """A short axis of constant length, outside one that can have the lanes."""
        *outer, last = self.order
        target = self.b.target
        is_long = sizes.typical(self.extents[last].form) >= target.thresholds.plane_row and target.has_lanes
        spread = all(sink.target is None or (not sink.indices and moves(sink.target, last)) for sink in self.sinks)
        short = (axis for axis in outer if 1 < (self.extents[axis].form.static or 0) <= MOST_PLANES)
        return next(short, None) if is_long and spread and not self.direction else None

    def _move_inward(self, planes: int) -> None:
        """So that what the planes share is at hand: in registers if they can be unrolled, or else in the cache."""
        rest = [axis for axis in self.order if axis != planes]
        if (self.extents[planes].form.static or 0) * self.size <= _MOST_UNROLLED:
            self.order, self.unrolled = [*rest, planes], planes
        else:
            self.order = [*rest[:-1], planes, rest[-1]]

    def _keeps_rows(self) -> bool:
        """Whether a later pass may fuse it with other sweeps, row by row."""
        target, (rows, *rest) = self.b.target, (sizes.typical(n.form) for n in self.extents)
        is_large = rows * math.prod(rest) * FLOAT.itemsize > target.cache_bytes
        return "scheduling" in target.passes and is_large and min([rows, *rest[-1:]]) >= target.thresholds.flattened_row

    def _carries(self, sink: Sink, depth: int) -> bool:
        """Whether the loops from `depth` inward all reduce into one element."""
        s = sink.statement
        if s.op is ops.ACCUMULATE and not sink.indices and not self.flat:
            return depth < len(self.order) and all(ignores(Access.of(s).ref, axis) for axis in self.order[depth:])
        return s.op is ops.REDUCE

    def _independent(self, depth: int) -> bool:
        return self.flat or all(
            sink.target is None
            or self._carries(sink, depth)
            or (not sink.indices and moves(sink.target, self.order[depth]))
            for sink in self.sinks
        )

    # Emission

    def emit(self) -> None:
        b = self.b
        for sink in self.sinks:
            if sink.stores:
                x = sink.statement.result
                self.fuser.buffers[x] = b.alloc(self.extents, x.dtype, tuple(self.layout))
        if self._can_flatten():
            self.flat, self.order, self.extents = True, [0], (functools.reduce(b.multiply, self.extents),)
        elif (planes := self._planes()) is not None:
            self._move_inward(planes)
        for sink in filter(self._needs_wide_totals, self.sinks):
            self.totals[sink] = self._wide_totals(sink)
        self._finish(self._level(0, (ZERO,) * len(self.order)), (ZERO,) * len(self.order))
        for sink, totals in self.totals.items():
            self._for_each_total(sink, functools.partial(self._round, sink, totals))

    # Long sums in memory

    def _summed(self, sink: Sink) -> list[int]:
        """The axes along which terms meet in one element of the target."""
        is_sum = sink.target and sink.statement.op is ops.ACCUMULATE and sink.statement["by"] == "add"
        if not sink.target or not is_sum or sink.indices or self.flat:
            return []
        return [axis for axis in self.order if ignores(sink.target, axis)]

    def _needs_wide_totals(self, sink: Sink) -> bool:
        """Whether many terms would meet in the target, besides those that inner loops carry."""
        axes = [axis for axis in self._summed(sink) if not self._carries(sink, self.order.index(axis))]
        counts = [self.extents[axis].form for axis in axes]
        return bool(counts) and needs_widening(Access.of(sink.statement).ref.dtype, counts, self.b.facts)

    def _wide_totals(self, sink: Sink) -> Value:
        """Zeros that stand in for the target while the nest runs."""
        b, kept, dtype = self.b, [axis for axis in self.order if axis not in self._summed(sink)], _total_dtype(sink)
        totals = b.rearranged(b.alloc([self.extents[axis] for axis in kept], dtype), kept, self.extents)
        self._for_each_total(sink, lambda index: b.write(totals, const(-dtype.type(0), dtype), *index))
        return totals

    def _round(self, sink: Sink, totals: Value, index: Index) -> None:
        b, target = self.b, self.fuser(Access.of(sink.statement).ref)
        b.accumulate(target, b.cast(b.read(totals, *index), target.dtype), *index)

    def _for_each_total(self, sink: Sink, emit: Callable[[Index], None]) -> None:
        kept = [axis for axis in self.order if axis not in self._summed(sink)]

        def level(at: dict[int, Value]) -> None:
            if len(at) == len(kept):
                emit(tuple(at.get(axis, ZERO) for axis in range(len(self.order))))
            else:
                self.b.repeat(self.extents[axis := kept[len(at)]], lambda i: level(at | {axis: i}))

        level({})

    def _target(self, sink: Sink) -> Value:
        return self.totals.get(sink) or self.fuser(Access.of(sink.statement).ref)

    # Loops

    def _level(self, depth: int, index: Index) -> dict[Sink, Value]:
        """Emit the loops from `depth` inward, and give the totals that they carry."""
        b = self.b
        if depth == len(self.order):
            return self._body(index)
        axis, carried = self.order[depth], [sink for sink in self.sinks if self._carries(sink, depth)]
        combiners = [ew.TABLE[sink.statement["by"]] for sink in carried]

        def step(i: Value, *totals: Value) -> list[Value]:
            i = b.from_end(self.extents[axis], i) if self.direction < 0 else i
            here = (*index[:axis], i, *index[axis + 1 :])
            parts = self._level(depth + 1, here)
            following = [b.emit(op, total, parts.pop(sink)) for op, total, sink in zip(combiners, totals, carried)]
            self._finish(parts, here)
            b.position = self.position
            return following

        dtypes = [_total_dtype(sink) for sink in carried]
        totals: tuple[Value, ...] = tuple(const(ew.identity_of(op, t), t) for op, t in zip(combiners, dtypes))
        innermost, count = depth == len(self.order) - 1, self.extents[axis].form.static
        if count is not None and (axis == self.unrolled or count <= (_UNROLLED if innermost else 1)):
            for k in range(count):
                totals = tuple(step(const(k), *totals))
            return dict(zip(carried, totals))
        marks, innermost = UNMARKED, innermost or self.order[depth + 1] == self.unrolled
        if self._independent(depth) and (innermost or not self.direction):
            outermost = not self.direction and all(self.extents[outer].form == 1 for outer in self.order[:depth])
            marks = Marks(tuple(op.name for op in combiners), vector=innermost, parallel=outermost, fused=True)
        return dict(zip(carried, b.repeat(self.extents[axis], step, *totals, marks=marks)))

    def _finish(self, totals: dict[Sink, Value], index: Index) -> None:
        for sink, total in totals.items():
            s = sink.statement
            if sink.target is None:
                self.fuser.values[s.result] = self.b.cast(total, s.result.dtype)
            else:
                target = self._target(sink)
                self.b.accumulate(target, self.b.cast(total, target.dtype), *index, by=s["by"])

    def _body(self, index: Index) -> dict[Sink, Value]:
        b, plan, parts = self.b, self.plan, {}
        self.elements = {}
        aligned = {
            read
            for sink in self.sinks
            for leaf in plan.leaves[sink.statement]
            if (read := leaf.value.made_by(ops.READ)) and leaf.aligned and leaf.value not in plan.stored
        }
        reads = sorted(aligned, key=plan.places.__getitem__)
        for sink in self.sinks:
            s = sink.statement
            b.position = s.position
            if sink.stores:
                x = self.elements[s.result, index, TRUE] = self._compute(s, index, TRUE)
                b.write(self._addressed(self.fuser.buffers[s.result]), x, *index)
                continue
            x = self._element(Access.of(s).value if sink.target else s.operands[0], index, TRUE)
            if sink.target is None or self._carries(sink, len(self.order) - 1):
                parts[sink] = b.cast(x, _total_dtype(sink))
                continue
            for read in (read for read in reads if self.fuser.memory.aliases.may_alias(read.operands[0], sink.target)):
                if plan.places[read] < plan.places[s]:  # a snapshot from before this write sees the old element
                    self._element(read.result, index, TRUE)
                elif s.op is ops.WRITE and whole_ref(read, ops.READ) is sink.target:  # reloading a masked store is slow
                    self.elements[read.result, index, TRUE] = x
                else:
                    self.elements.pop((read.result, index, TRUE), None)
            at = [self._element(k, index, TRUE) for k in sink.indices] or index
            target = self._addressed(self._target(sink))
            b.perform(s.op, target, b.cast(x, target.dtype), *at, **s.attributes)
        return parts

    def _addressed(self, ref: Value) -> Value:
        return self.b.emit(ops.RESHAPE, ref, *self.extents) if self.flat else ref

    def _element(self, x: Value, index: Index, valid: Value) -> Value:
        """One element of an old value. Where `valid` is false the index may be outside it, and the result is unused."""
        if not x.is_tensor or x.statement is None:
            return self.fuser(x)
        key = x, index, valid
        if key not in self.elements:
            user, self.b.position = self.b.position, x.statement.position
            if x in self.plan.stored:
                self.elements[key] = self.b.emit(ops.READ_IF, self._addressed(self.fuser.buffers[x]), valid, *index)
            else:
                self.elements[key] = self._compute(x.statement, index, valid)
            self.b.position = user
        return self.elements[key]

    def _compute(self, s: Statement, index: Index, valid: Value) -> Value:
        b, x = self.b, s.operands[0]
        if s.op is ops.IOTA:
            return index[0]
        if s.op is ops.EXPAND:
            return self._element(x, tuple(ZERO if axis is None else index[axis] for axis in s["axes"]), valid)
        if s.op is ops.READ:
            at = [self._element(k, index, valid) for k in Access.of(s).indices] or index
            return b.emit(ops.READ_IF, self._addressed(self.fuser(x)), valid, *at)
        if s.op is ops.SHIFT:
            inner = tuple(map(b.subtract, index, self.fuser.all(s.operands[1 : 1 + x.rank])))
            tests = [b.emit(ew.WITHIN, k, n) for k, n in zip(inner, self.fuser.shape(x))]
            inside = functools.reduce(functools.partial(b.emit, ew.AND), tests, valid)
            return b.where(inside, self._element(x, inner, inside), const(0, x.dtype))
        if s.op is ops.ROTATE:
            axis, n = s["axis"], self.fuser.shape(x)[s["axis"]]
            near = b.subtract(index[axis], const(s["places"]))
            far = b.add(near, n) if s["places"] > 0 else b.subtract(near, n)
            wrapped = b.where(b.emit(ew.WITHIN, near, n), near, far)
            return self._element(x, (*index[:axis], wrapped, *index[axis + 1 :]), valid)
        operands = [self._element(operand, index, valid) for operand in s.operands]
        return b.emit(s.op, *operands, **s.attributes)


def _total_dtype(sink: Sink) -> DType:
    """Short floats are added up in float64, which is at least as accurate as NumPy's pairwise sum."""
    dtype = sink.statement.operands[0].dtype
    return widened(dtype) if sink.statement["by"] == "add" else dtype
