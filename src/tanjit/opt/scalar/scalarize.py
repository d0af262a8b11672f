"""Spell out operations on small tensors of constant shape, element by element.

    %t = read %y        (float[2])        %a = read %y[0];  %b = read %y[1]
    %s = reduce %t, add              =>   %s = add %a, %b

A small array that nobody writes also passes through branches, loops and lists as its elements.
So the state of an ODE lives in registers, and its tape holds plain numbers.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tanjit.analysis.alias import AliasClass, Aliases
from tanjit.analysis.memory import differentiated
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Op, Program, Region, Statement, Value, const
from tanjit.core.operands import Access, If, ListAccess, Loop, whole_ref
from tanjit.core.rewrite import Rewriter, steady_extents
from tanjit.core.types import List, Ref, Scalar, Tensor, Type, static_size

SMALL = 32
_ALWAYS = 4
"""An array of this size is spelled out, however many statements that adds."""


def is_small(value: Value) -> bool:
    return _is_small(value.type)


def _is_small(type: Type, most: int = SMALL) -> bool:
    return isinstance(type, Ref | Tensor) and 0 < (static_size(type.shape) or 0) <= most


def indices_of(value: Value) -> list[tuple[int, ...]]:
    return list(itertools.product(*(range(extent.constant) for extent in value.extents)))


def scalarize(program: Program) -> Program:
    growth: Counter[int] = Counter()
    for s in program.walk():
        shapes = [x.type.shape for x in (*s.operands, *s.results) if x.extents]  # type: ignore[union-attr]
        if shapes and 0 < (size := min(static_size(shape) or SMALL + 1 for shape in shapes)) <= SMALL:
            size = max(size, *(n for n in map(static_size, shapes) if n and n <= SMALL))
            growth[size] += (size - 1) * any(x.is_tensor for x in (*s.operands, *s.results))
    most, total, room = _ALWAYS, 0, program.target.thresholds.spelled_statements
    for size in sorted(growth):
        total += growth[size]
        most = max(most, size) if total <= room and size <= program.most_spelled else most
    if total > room:
        program = replace(program, most_spelled=most)
    return _Scalarize(program, most).run() if min(growth, default=most + 1) <= most else program


class _Scalarize(Rewriter):
    edits = True

    def __init__(self, program: Program, most: int) -> None:
        super().__init__(program)
        self.most = most
        self.aliases = Aliases(program)
        self.grids: dict[Value, Any] = {}
        self.differentiated = differentiated(program)

    def __call__(self, old: Value) -> Value:
        if old in self.grids and old not in self.values:
            self.values[old] = self.b.read(self._pack(self.grids[old].flat, old.type))
        return super().__call__(old)

    def _fits(self, value: Value) -> bool:
        return _is_small(value.type, self.most)

    def _pack(self, items: Iterable[Value], type: Any, order: tuple[int, ...] | None = None) -> Value:
        return self.b.emit(ops.PACK, *items, shape=type.shape, order=order or tuple(range(len(type.shape))))

    def _grid(self, old: Value) -> Any:
        """The elements of a scalar or a small tensor, in an array of objects."""
        if old not in self.grids:
            if not old.rank:
                return np.array(self(old), object)
            self.grids[old] = self._elements(self.b.new(self(old)), old.type)
        return self.grids[old]

    def _elements(self, ref: Value, type: Any) -> Any:
        items = [self.b.read(ref, *map(const, index)) for index in np.ndindex(type.shape)]
        return np.array(items, object).reshape(type.shape)

    def statement(self, s: Statement) -> None:
        if type(s.op) is ew.Elementwise and not s.results[0].extents:
            self.copy(s)
            return
        b, tensors = self.b, [x for x in (*s.operands, *s.results) if x.is_tensor]
        if (ref := whole_ref(s, *ops.STORES)) and all(map(self._fits, [ref, *tensors])):
            grid = np.broadcast_to(self._grid(Access.of(s).value), ref.ref.shape)  # type: ignore[arg-type]
            for index in indices_of(ref):
                b.perform(s.op, self(ref), grid[index], *map(const, index), **s.attributes)
        elif tensors and all(map(self._fits, tensors)) and (grid := self._spell(s)) is not None:
            if s.result.is_tensor:
                self.grids[s.result] = grid
            else:
                self.values[s.result] = np.asarray(grid, object).item()
        elif s.op is ops.LIST and self._changes(s.results):
            self.values[s.result] = b.emit(ops.LIST, type=self._retyped(s.result))
        elif s.op in ops.LIST_ACCESSES and self._changes(s.operands[:1]):
            self._list(s)
        else:
            self.copy(s)

    def _spell(self, s: Statement) -> Any:
        b = self.b
        if isinstance(s.op, ew.Elementwise):
            each = np.frompyfunc(lambda *xs: b.emit(s.op, *xs, **s.attributes), len(s.operands), 1)
            return each(*map(self._grid, s.operands))
        if s.op is ops.READ:
            ref, indices = self(Access.of(s).ref), Access.of(s).indices
            if not indices:
                return self._elements(ref, s.result.type)
            return np.frompyfunc(lambda *at: b.read(ref, *at), len(indices), 1)(*map(self._grid, indices))
        if s.op is ops.IOTA:
            return np.array([const(k) for (k,) in indices_of(s.result)], object)
        if s.op is ops.EXPAND:
            return s.op.evaluate(self._grid(s.operands[0]), *(n.constant for n in s.result.extents), **s.attributes)
        if s.op is ops.REDUCE:
            return self._reduce(s)
        if s.op is ops.NEW:
            return self._pack(self._grid(s.operands[0]).flat, s.result.type, s["order"])
        return None

    def _reduce(self, s: Statement) -> Any:
        b, dtype, items = self.b, s.result.dtype, self._grid(s.operands[0])

        def each(op: Op, *grids: Any) -> Any:
            return np.frompyfunc(functools.partial(b.emit, op), len(grids), 1)(*grids)

        def along(op: Op, grid: Any) -> Any:
            for axis in sorted(s["axes"], reverse=True):
                grid = np.frompyfunc(functools.partial(b.emit, op), 2, 1).reduce(grid, axis, keepdims=True)
            return grid

        result = along(ew.TABLE[s["by"]], items)
        if s["by"] != "add" and dtype.kind == "f" and items.size > 2 * result.size and s in self.differentiated:
            # A chain of pairs would share a tie unequally.
            wins, zero = each(ew.EQUAL, items, result), const(0, dtype)
            total, count = (along(ew.ADD, each(ew.WHERE, wins, x, zero)) for x in (items, const(1, dtype)))
            result = each(ew.SURROGATE, result, each(ew.DIVIDE, total, count))
        return result.squeeze(s["axes"])

    # Small arrays across edges

    def _dissolves(self, type: Type, group: AliasClass) -> bool:
        return _is_small(type, self.most) and not group.written and not group.returned

    def _plan(self, values: Sequence[Value]) -> list[Ref | None]:
        """For each value, its type if it travels as elements."""
        return [x.ref if x.is_memory and self._dissolves(x.type, self.aliases[x]) else None for x in values]

    def _changes(self, values: Sequence[Value]) -> bool:
        return any(self._plan(values)) or any(self._retyped(x) != x.type for x in values)

    def _split(self, values: Sequence[Value], plan: Sequence[Ref | None]) -> list[Value]:
        return [x for value, type in zip(values, plan) for x in (self._elements(value, type).flat if type else [value])]

    def _gather(self, values: Sequence[Value], plan: Sequence[Ref | None]) -> list[Value]:
        rest = iter(values)
        return [self._pack(itertools.islice(rest, static_size(t.shape)), t, t.order) if t else next(rest) for t in plan]

    def _if(self, s: Statement) -> tuple[Value, ...]:
        if not self._changes(s.results):
            return super()._if(s)
        plan = self._plan(s.results)

        def arm(old: Region) -> list[Value]:
            return self._split(self._edge(old.yields, self.block(old), s.results), plan)

        arms = (functools.partial(arm, old) for old in s.regions)
        return tuple(self._gather(self.b.branch(self(If.of(s).condition), *arms), plan))

    def _edge(self, old: Sequence[Value], new: Sequence[Value], like: Sequence[Value]) -> list[Value]:
        """Stand-ins are shared between classes, so each takes the new type of the place that it goes to."""
        triples = zip(old, new, like)
        return [self.b.stand_in(self._retyped(to)) if x.made_by(ops.UNDEFINED) else y for x, y, to in triples]

    def _loop(self, s: Statement) -> tuple[Value, ...]:
        if not self._changes(s.results):
            return super()._loop(s)
        b, old, (limit, *first) = self.b, Loop.of(s), self._edge(s.operands, self.all(s.operands), s.results)
        plan, body = self._plan(old.parameters), b.loop_body(limit)
        for x, start, type in zip(old.carried, first, plan):
            if type is None:
                b.parameter(body, self._retyped(x.parameter), steady_extents(x.parameter, x.first, start))
            for _ in indices_of(x.parameter) if type else ():
                b.parameter(body, Scalar(x.parameter.dtype))
        first = self._split(first, plan)
        with b.inside(body):
            counter, *carried = body.parameters
            self.bind(old.body.parameters, [counter, *self._gather(carried, plan)])
            again, *following = self._edge(old.body.yields, self.block(old.body), s.results)
            body.yields = (again, *self._split(following, plan))
        iterations, *last = self.close_loop(s, limit, first, body)
        return (iterations, *self._gather(last, plan))

    def _record_plan(self, items: List, group: AliasClass) -> list[Ref | None]:
        movable = not group.passed and not group.returned
        return [
            type if movable and isinstance(type, Ref) and self._dissolves(type, group.holds(k)) else None
            for k, type in enumerate(items.fields)
        ]

    def _retyped(self, value: Value) -> Type:
        return self._list_type(value.type, self.aliases[value]) if value.is_memory else value.type

    def _list_type(self, type: Type, group: AliasClass) -> Type:
        if not isinstance(type, List):
            return type
        fields: list[Type] = []
        for k, (field, split) in enumerate(zip(type.fields, self._record_plan(type, group))):
            elements = [Scalar(split.dtype)] * (static_size(split.shape) or 0) if split else []
            fields += elements or [self._list_type(field, group.holds(k))]
        return List(tuple(fields))

    def _list(self, s: Statement) -> None:
        access = ListAccess.of(s)
        plan = self._record_plan(List(access.items.fields), self.aliases[access.items])
        stored = self._split(self.all(access.record), plan) if access.stores else ()
        fields = zip(stored, self(access.items).fields)
        stored = [self.b.stand_in(type) if x.made_by(ops.UNDEFINED) else x for x, type in fields]
        results = self.b.perform(s.op, *self.all(access.place), *stored)
        self.bind(s.results, self._gather(results, plan) if s.results else ())
