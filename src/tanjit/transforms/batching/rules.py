"""Emit the body of a loop for several of its iterations at once.

A varying number becomes a tensor with one element for each member, and a varying tensor or ref gets the members as its
last axis. Since a tensor can't leave its region, such a number crosses the edge of one in a buffer. A function that
is called gets one batched form, which serves all its calls in the loop.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from tanjit.analysis.alias import AliasClass
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Const, Function, Region, Statement, Value, const
from tanjit.core.operands import Access, If, ListAccess
from tanjit.core.ops import Window
from tanjit.core.rewrite import Rewriter, steady_extents
from tanjit.core.symbolic.affine import Affine
from tanjit.core.types import INT, Layout, List, Ref, Scalar, Type, c_order, fits
from tanjit.transforms.batching.varying import Divergent, Varying


def as_matrix_product(s: Statement, varying: Varying) -> tuple[Value, Value] | None:
    """The two factors, the shared one first, if `s` multiplies a matrix that all members share by one of their own."""
    if s.op is ops.MATMUL:
        shared, own = sorted(s.operands, key=varying.__contains__)
        return (shared, own) if own in varying and shared not in varying else None
    product = s.operands[0].made_by(ew.MULTIPLY, ew.CHAIN) if s.op is ops.REDUCE and s["by"] == "add" else None
    if product is None or product.result.rank != 2 or s.result.rank != 1 or s.result.dtype.char not in "fdFD":
        return None
    matrix, spread = sorted(product.operands, key=varying.__contains__)
    expand = spread.made_by(ops.EXPAND)
    if matrix in varying or matrix.rank != 2 or spread not in varying or not expand or expand["axes"] != s["axes"]:
        return None
    return matrix, expand.operands[0]


class BatchedBody(Rewriter):
    def __init__(self, outer: Rewriter, varying: Varying, start: Value, size: Value) -> None:
        super().__init__(outer.program, outer)
        self.varying, self.aliases, self.start, self.size = varying, varying.aliases, start, size
        self.buffers: dict[Value, Value] = {}
        self.batched: dict[Function, Function] = {}

    def __call__(self, old: Value) -> Value:
        if old not in self.varying or old.is_memory:
            return super().__call__(old)
        b = self.b
        if old.is_index and (increment := self.varying.increment(old)) is not None:
            return b.add(b.multiply(b.emit(ops.IOTA, self.size), const(increment)), self._first(old))
        return self.values[old] if self.values[old].region is b.region else b.read(self._buffer(old))

    def _first(self, old: Value) -> Value:
        """In the first member, an int that grows evenly."""
        counter = self.varying.counter.form.newest
        rest = self.integer(old.form.substitute(counter, Affine(0)) if counter in old.form.terms else old.form)
        return self.b.add(self.b.multiply(self.start, const(old.form.terms.get(counter, 0))), rest)

    def _buffer(self, old: Value) -> Value:
        if old.is_index and self.varying.increment(old) is not None:
            return self.b.new(self(old))
        if old not in self.buffers:
            with self.b.inside(self.values[old].region or self.b.region):
                self.buffers[old] = self.b.new(self.values[old])
        return self.buffers[old]

    def _shape(self, old: Value) -> tuple[Value, ...]:
        return (*self.b.shape(self(old))[: old.rank], self.size)

    def _spread(self, old: Value, shape: Sequence[Value]) -> Value:
        """As an operand of that shape, whose last axis is the members. A number that they share stays a number."""
        axes = (*range(old.rank), *([len(shape) - 1] if old in self.varying else []))
        return self.b.emit(ops.EXPAND, self(old), *shape, axes=axes) if axes else self(old)

    def _full(self, old: Value) -> Value:
        x, shape = self(old), self._shape(old)
        return x if old in self.varying else self.b.emit(ops.EXPAND, x, *shape, axes=c_order(old.rank))

    def _ref(self, old: Value) -> Value:
        """With an axis for the members, which does not move if they share the ref."""
        return self(old) if old in self.varying else self.b.rearranged(self(old), c_order(old.rank), self._shape(old))

    # Statements

    def statement(self, s: Statement) -> None:
        b, varying = self.b, self.varying
        if s.op is ops.LIST:
            self.values[s.result] = b.emit(ops.LIST, type=self._declared(s.result))
        elif s.op in ops.LIST_ACCESSES:
            self._list(s)
        elif s.op is ops.CALL and varying.enters(s):
            self._call(s)
        elif s.regions or s.op in (ops.DIM, ops.CALL):
            self.copy(s)
        elif any(x in varying for x in s.operands):
            if not (s.results and s.results[0].is_index and varying.increment(s.results[0]) is not None):
                self.bind(s.results, self._together(s))
        elif s.op is ops.ALLOC and s.result in varying:
            order = (*s["order"], s.result.rank)
            self.values[s.result] = b.alloc([*self.all(s.operands), self.size], s["dtype"], order)
        else:
            self.copy(s)
            for x in (x for x in s.results if x in varying):  # it is to be overwritten
                shape = (*b.shape(self(x)), self.size)
                self.values[x] = b.new(b.read(b.rearranged(self(x), c_order(x.rank), shape)), (*x.ref.order, x.rank))

    def _together(self, s: Statement) -> Sequence[Value]:
        b, (x, *rest) = self.b, s.operands
        if factors := as_matrix_product(s, self.varying):
            return [self._product(s, *factors)]
        if isinstance(s.op, ew.Elementwise) and s.op not in ew.OVERFLOW_TESTS:
            shape = self._shape(like := max(s.operands, key=lambda y: y.rank))
            result = b.emit(s.op, *(self._spread(y, shape) for y in s.operands), **s.attributes)
            return [result if result.rank else b.spread(result, self._full(like))]
        if s.op is ops.EXPAND:
            return [b.emit(ops.EXPAND, self(x), *self.all(rest), self.size, axes=(*s["axes"], len(rest)))]
        if s.op in (ops.REDUCE, ops.ROTATE, ops.PART):
            return [b.emit(s.op, self(x), **s.attributes)]
        if s.op is ops.RESHAPE:
            return [b.emit(ops.RESHAPE, self(x), *self.all(rest), self.size)]
        if s.op is ops.VIEW:
            return [self._view(Window.of(s))]
        if s.op is ops.NEW:
            return [b.new(self(x), (*s["order"], x.rank))]
        if s.op is ops.PACK:
            return [self._pack(s)]
        if s.op is ops.READ:
            return [b.read(*self._place(x, rest))]
        if s.op in ops.STORES:
            ref, *indices = self._place(x, Access.of(s).indices)
            if not indices or s.op is ops.ACCUMULATE:
                stored = self._spread(Access.of(s).value, b.shape((*indices, ref)[0]))
                return b.perform(s.op, ref, stored, *indices, **s.attributes)
        if s.op is ops.CHECK and x in self.varying:
            return b.branch(b.reduce(b.emit(ew.NOT, self(x)), "maximum", [0]), lambda: self._one_by_one(s))
        return self._one_by_one(s)

    def _view(self, w: Window) -> Value:
        b, member, own = self.b, len(w.extents), w.base in self.varying
        axes, starts, steps = list(w.axes), [], list(self.all(w.steps))
        for k, start in enumerate(w.starts):
            if start in self.varying:
                increment = self.varying.increment(start)
                if increment is None or axes[k] is not None:
                    raise Divergent
                axes[k], steps[k] = member, const(increment)
            starts.append(self._first(start) if start in self.varying else self(start))
        if own:
            axes, starts, steps = [*axes, member], [*starts, ZERO], [*steps, ONE]
        return b.view(Window(self(w.base), tuple(axes), tuple(starts), tuple(steps), (*self.all(w.extents), self.size)))

    def _place(self, ref: Value, indices: Sequence[Value]) -> Sequence[Value]:
        """A view of what is accessed; or else the ref, and a tensor of indices for each of its axes."""
        b = self.b
        if not indices:
            return [self._ref(ref)]
        if all(not x.rank and (x not in self.varying or self.varying.increment(x) is not None) for x in indices):
            return [self._view(Window(ref, (None,) * len(indices), tuple(indices), (ZERO,) * len(indices), ()))]
        shape = self._shape(max(indices, key=lambda x: x.rank))
        members = b.emit(ops.EXPAND, b.emit(ops.IOTA, self.size), *shape, axes=(len(shape) - 1,))
        at = [b.spread(self._spread(x, shape), members) for x in indices]
        return [self(ref), *at, *([members] if ref in self.varying else [])]

    def _pack(self, s: Statement) -> Value:
        b, shape = self.b, s["shape"]
        out = b.alloc([*map(const, shape), self.size], s.result.dtype, (*s["order"], len(shape)))
        for index, x in zip(np.ndindex(shape), s.operands):
            b.write(b.indexed(out, dict(enumerate(map(const, index)))), self(x))
        return out

    def _product(self, s: Statement, shared: Value, own: Value) -> Value:
        b = self.b

        def permuted(x: Value, *axes: int) -> Value:
            return b.emit(ops.EXPAND, x, *(b.shape(x)[axes.index(k)] for k in range(x.rank)), axes=axes)

        if s.op is ops.REDUCE:
            matrix = self(shared) if s["axes"] == (1,) else permuted(self(shared), 1, 0)
            return b.emit(ops.MATMUL, matrix, self(own), chained=bool(s.operands[0].made_by(ew.CHAIN)))
        flipped = s.operands[0] is own
        left, right = (permuted(self(shared), 1, 0), permuted(self(own), 1, 0, 2)) if flipped else self.all(s.operands)
        (rows, _), (inner, columns, _) = b.shape(left), b.shape(right)
        wide = b.read(b.emit(ops.RESHAPE, b.new(right), inner, b.multiply(columns, self.size)))
        product = b.new(b.emit(ops.MATMUL, left, wide, **s.attributes))
        result = b.read(b.emit(ops.RESHAPE, product, rows, columns, self.size))
        return permuted(result, 1, 0, 2) if flipped else result

    def _one_by_one(self, s: Statement) -> Sequence[Value]:
        b, varying, home = self.b, self.varying, self.b.region
        stored = {x: self(x) if x.is_memory else b.new(self(x)) for x in s.operands if x in varying or x.is_tensor}
        outs: list[Value] = []

        def of_member(ref: Value, k: Value) -> Value:
            return b.indexed(ref, {ref.rank - 1: k})

        def member(k: Value) -> None:
            held = {x: of_member(ref, k) if x in varying else ref for x, ref in stored.items()}
            operands = [self(x) if x not in held else held[x] if x.is_memory else b.read(held[x]) for x in s.operands]
            for y in b.perform(s.op, *operands, **s.attributes):
                if not all(home.sees(b.source(atom)[0]) for n in y.extents for atom in n.terms):
                    raise Divergent
                order = (*y.ref.order, y.rank) if y.is_memory else None
                with b.inside(home):
                    outs.append(b.alloc([*b.shape(y), self.size], y.dtype, order))
                b.write(of_member(outs[-1], k), b.contents(y))

        b.repeat(self.size, member)
        return [out if x.is_memory else b.read(out) for x, out in zip(s.results, outs)]

    # Edges

    def _type(self, type: Type, varies: bool, group: AliasClass | None) -> Type:
        if isinstance(type, List):
            assert group
            fields = ((field, self.varying.has_field(group, k), group.holds(k)) for k, field in enumerate(type.fields))
            return List(tuple(self._type(*field) for field in fields))
        if not varies:
            return type
        layout = type.layout if isinstance(type, Ref) else Layout.packed(())
        if layout.order is not None:
            layout = Layout((*layout.order, len(type.shape)), unit=True, dense=layout.dense)
        return Ref(type.dtype, (*type.shape, self.size.form.static), layout)

    def _declared(self, place: Value) -> Type:
        return self._type(place.type, place in self.varying, self.aliases[place] if place.is_memory else None)

    def _handed(self, old: Value, type: Type, varies: bool) -> Value:
        """A value for a place of this type."""
        b = self.b
        if old.made_by(ops.UNDEFINED):
            return b.stand_in(type)
        if not varies or not isinstance(type, Ref):
            return self(old)
        if not old.is_memory:
            return b.new(self._full(old))
        if fits((ref := self._ref(old)).type, type):
            return ref
        if self.aliases[old].written:
            raise Divergent
        return b.new(b.read(ref), type.order)

    def _received(self, old: Value, new: Value) -> Value:
        """The members are as many as ever, whatever the edge has forgotten."""
        if old not in self.varying or not isinstance(new.type, Ref):
            return new
        ref = self.b.with_extents(new, (*self.b.shape(new)[:-1], self.size))
        return ref if old.is_memory else self.b.read(ref)

    def _cells(self, places: Sequence[Value]) -> dict[int, Value]:
        numbers = (k for k, x in enumerate(places) if x in self.varying and isinstance(x.type, Scalar))
        return {k: self.b.alloc([self.size], places[k].dtype) for k in numbers}

    def _across(self, values: Sequence[Value], places: Sequence[Value], cells: dict[int, Value]) -> tuple[Value, ...]:
        """Put the varying numbers in their cells, and give the rest."""
        numbers = {k: self(values[k]) for k in cells}
        rest = [(x, to) for k, (x, to) in enumerate(zip(values, places)) if k not in cells]
        handed = tuple(self._handed(x, self._declared(to), to in self.varying) for x, to in rest)
        for k, x in numbers.items():
            self.b.write(cells[k], x)
        return handed

    def _arrived(self, places: Sequence[Value], given: Sequence[Value], cells: dict[int, Value]) -> tuple[Value, ...]:
        rest = iter(given)
        return tuple(
            self.b.read(cells[k]) if k in cells else self._received(x, next(rest)) for k, x in enumerate(places)
        )

    def block(self, region: Region) -> tuple[Value, ...]:
        for s in region.statements:
            self.old, self.b.position = region, s.position
            self.statement(s)
        return ()

    def _if(self, s: Statement) -> tuple[Value, ...]:
        cells = self._cells(s.results)

        def arm(region: Region) -> tuple[Value, ...]:
            self.block(region)
            self.b.position = s.position
            return self._across(region.yields, s.results, cells)

        given = self.b.branch(self(If.of(s).condition), *(functools.partial(arm, region) for region in s.regions))
        return self._arrived(s.results, given, cells)

    def _loop(self, s: Statement) -> tuple[Value, ...]:
        b, old, cells = self.b, s.body, self._cells(s.results)
        limit, *first = self._across(s.operands, s.results, cells)
        body, carried = b.loop_body(limit), [k for k in range(1, len(s.results)) if k not in cells]
        for k, x in zip(carried, first):
            place = old.parameters[k]
            members = [self.size.form] if place in self.varying and isinstance(place.type, Ref) else []
            b.parameter(body, self._declared(place), [*steady_extents(place, s.operands[k], x), *members])
        with b.inside(body):
            self.bind(old.parameters, self._arrived(old.parameters, body.parameters, cells))
            self.block(old)
            b.position = s.position
            body.yields = self._across(old.yields, s.results, cells)
        return self._arrived(s.results, self.close_loop(s, limit, first, body), cells)

    def _call(self, s: Statement) -> None:
        operands = self._all_handed(s.operands, s["callee"].body.parameters)
        results = self.b.perform(ops.CALL, *operands, self.size, callee=self._batched(s))
        self.bind(s.results, list(map(self._received, s.results, results)))

    def _batched(self, call: Statement) -> Function:
        """Its last parameter is the number of members."""
        old: Function = call["callee"]
        if old not in self.batched:
            b, parameters = Builder(self.program.facts, target=self.program.target), old.body.parameters
            given = [b.parameter(b.root, self._declared(x)) for x in parameters]
            count = b.emit(ew.MAXIMUM, b.parameter(b.root, Scalar(INT)), ZERO)
            size = self.size if isinstance(self.size, Const) else b.emit(ew.MINIMUM, count, const(self.size.form.high))
            inner = BatchedBody(self, self.varying, ZERO, size)
            inner.b, inner.batched = b, self.batched
            inner.bind(parameters, list(map(inner._received, parameters, given)))
            inner.block(old.body)
            b.root.yields = inner._all_handed(old.body.yields, call.results)
            self.batched[old] = Function(f"{old.name}.batched", b.root, tuple(map(self._declared, call.results)))
        return self.batched[old]

    def _all_handed(self, values: Sequence[Value], places: Sequence[Value]) -> tuple[Value, ...]:
        return tuple(self._handed(x, self._declared(to), to in self.varying) for x, to in zip(values, places))

    def _list(self, s: Statement) -> None:
        access = ListAccess.of(s)
        group, place = self.aliases[access.items], self.all(access.place)
        fields = enumerate(zip(access.record, self(access.items).fields)) if access.stores else ()
        stored = (self._handed(x, to, self.varying.has_field(group, k)) for k, (x, to) in fields)
        self.bind(s.results, list(map(self._received, s.results, self.b.perform(s.op, *place, *stored))))
