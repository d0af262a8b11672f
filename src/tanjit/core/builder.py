"""Emit Core, folding and sharing as it goes.

A pure statement that is not about tensors is put outside every loop that it does not depend on.
That is safe because such a statement can neither raise nor touch memory.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.faults import Caution, Fault
from tanjit.core.fold import DROP, fold
from tanjit.core.marks import UNMARKED, Marks
from tanjit.core.nodes import ONE, TRUE, ZERO, CoreError, Effect, Op, Region, Result, Statement, Value, const
from tanjit.core.ops import Window
from tanjit.core.symbolic import ranges
from tanjit.core.symbolic.affine import MAX_EXTENT, Affine, Atom
from tanjit.core.symbolic.facts import Facts
from tanjit.core.target import PORTABLE, Target
from tanjit.core.types import BOOL, INT, DType, Layout, Scalar, Type, c_order, copied, join
from tanjit.errors import Position, Rare

_is_tensor, _id = operator.attrgetter("is_tensor"), operator.attrgetter("id")
_PURE, _WRITE, _CONTROL = Effect.PURE, Effect.WRITE, Effect.CONTROL  # an enum's attributes are slow to get
_LOADS = frozenset((ops.READ, ops.LENGTH, ops.GET))
"""One of these is shared with an equal one in its region, if nothing is written between them."""


class Builder:
    def __init__(self, facts: Facts, root: Region | None = None, target: Target = PORTABLE) -> None:
        self.facts, self.target = facts, target
        self.root = self.region = root or Region(None)
        self.position: Position = ()
        self.as_constant: Callable[[Value], Value | None] = lambda value: None
        """While a call is being specialised, the way to learn a scalar that follows from what may be assumed."""
        self.replaying = False
        """The code being emitted has run before, and its effects are only recalled."""
        self.handled: tuple[Any, ...] = ()
        """The exception classes that the open `try` blocks wait for."""

    # Statements

    def emit(self, op: Op, *operands: Value, **attributes: Any) -> Value:
        (result,) = self.perform(op, *operands, **attributes)
        return result

    def perform(self, op: Op, *operands: Value, **attributes: Any) -> tuple[Value, ...]:
        folded = fold(self, op, operands, attributes)
        if folded is not None:
            return () if folded is DROP else (folded,)
        region, effect, key = self.region, op.effect, None
        if effect is _PURE:
            key = op, operands, tuple(attributes.items()) if attributes else ()
            is_local = op is ops.IOTA or op is ops.EXPAND or any(map(_is_tensor, operands))
            scope: Region | None = region
            while scope is not None:
                if (found := scope.shared.get(key)) is not None:
                    return (found,)
                scope = None if is_local else scope.parent
            region = region if is_local else self._outermost(operands)
        elif op in _LOADS and (loaded := region.loaded.get((op, operands))) is not None:
            return loaded
        statement = self._append(region, op, operands, attributes, op.infer(*operands, **attributes))
        results = statement.results
        for result in results:
            if result.is_index:
                result.form = ranges.form_of(statement, result)
        if key is not None:
            region.shared[key] = results[0]
        elif op in _LOADS:
            region.loaded[op, operands] = results
        elif op is ops.CHECK and not isinstance(attributes["fault"], Caution):  # which the run goes on past
            region.known += ranges.implied(operands[0], True)
        return results

    def keep(self, s: Statement) -> tuple[Value, ...]:
        """As `perform`, for a statement of the open region that is being built again, and has the same operands."""
        op, operands, region = s.op, s.operands, self.region
        is_contextual = op in ops.STORES or (region.known.has_news and operands and operands[0].is_index)
        if is_contextual and (folded := fold(self, op, operands, s.attributes)) is not None:
            return () if folded is DROP else (folded,)
        effect = op.effect
        if effect is _PURE:
            key = op, operands, tuple(s.attributes.items()) if s.attributes else ()
            if (found := region.shared.setdefault(key, s.results[0])) is not s.results[0]:
                return (found,)
        elif op in _LOADS:
            if (loaded := region.loaded.setdefault((op, operands), s.results)) is not s.results:
                return loaded
        elif op is ops.CHECK and not isinstance(s["fault"], Caution):
            region.known.add(ranges.implied(operands[0], True), is_news=False)
        elif effect is _WRITE or effect is _CONTROL:
            region.loaded.clear()
        region.statements.append(s)
        return s.results

    def _outermost(self, operands: Sequence[Value]) -> Region:
        target = scope = self.region
        depth = 0
        for x in operands:
            if x.region is scope:
                return scope
            if x.region and x.region.depth > depth:
                depth = x.region.depth
        while scope.depth > depth and scope.parent:
            if scope.repeats:
                target = scope.parent
            scope = scope.parent
        return target

    def _append(
        self,
        region: Region,
        op: Op,
        operands: Sequence[Value],
        attributes: dict[str, Any],
        specified: Sequence[Result],
        regions: tuple[Region, ...] = (),
        marks: Marks = UNMARKED,
    ) -> Statement:
        statement, results = Statement(op, tuple(operands), attributes, (), self.position, regions, marks), []
        for type, extents in specified:
            results.append(result := _value(region, type, extents) if extents else Value(type, region))
            result.statement = statement
        statement.results = tuple(results)
        region.statements.append(statement)
        if op.effect is _WRITE or op.effect is _CONTROL:
            region.loaded.clear()
        return statement

    # Regions

    @contextlib.contextmanager
    def inside(self, region: Region) -> Iterator[Region]:
        outer, self.region = self.region, region
        try:
            yield region
        finally:
            self.region = outer

    def trial(self) -> contextlib.AbstractContextManager[Region]:
        """What is emitted meanwhile is thrown away."""
        return self.inside(Region(self.region))

    @contextlib.contextmanager
    def rarely(self) -> Iterator[None]:
        outer, self.position = self.position, Rare(self.position)
        try:
            yield
        finally:
            self.position = outer

    def parameter(self, region: Region, type: Type, extents: Sequence[Affine | None] | None = None) -> Value:
        region.parameters.append(self.value(region, type, extents))
        return region.parameters[-1]

    def value(self, region: Region, type: Type, extents: Sequence[Affine | None] | None = None) -> Value:
        """A value of which nothing is known but what is given. The caller defines it."""
        value = _value(region, type, ops.opaque(type)[1] if extents is None else extents)
        if value.is_index:
            value.form = ranges.unknown(value)
        return value

    def arm(self, condition: Value, truth: bool) -> Region:
        """A region for one side of an `if`."""
        region = Region(self.region)
        region.known += ranges.implied(condition, truth)
        return region

    def close_if(self, condition: Value, then: Region, otherwise: Region) -> tuple[Value, ...]:
        choices = [
            [x for x in pair if not x.made_by(ops.UNDEFINED)] or [pair[0]]
            for pair in zip(then.yields, otherwise.yields)
        ]
        specified = [self._joined(cases) for cases in choices]
        results = self._append(self.region, ops.IF, [condition], {}, specified, (then, otherwise)).results
        for result, cases in zip(results, choices):
            if result.is_index:
                forms = [case.form for case in cases]
                result.form = ranges.one_of(result, forms)
                if not all(map(self._in_scope, forms)):
                    result.form.newest.cases = []
        return tuple(x if x is y else result for result, x, y in zip(results, then.yields, otherwise.yields))

    def _joined(self, cases: Sequence[Value]) -> Result:
        type = join(cases[0].type, cases[-1].type)
        if type is None:
            raise CoreError(f"the arms of an if give {cases[0].type} and {cases[-1].type}")
        # An extent worked out from a stand-in would be nonsense on the other path, but it is never used there.
        pairs = zip(cases[0].extents, cases[-1].extents)
        return type, tuple(m if self._in_scope(m) and self.facts.equal(m, n) else None for m, n in pairs)

    def _in_scope(self, form: Affine) -> bool:
        return not form.terms or all([self.region.sees(self.source(atom)[0]) for atom in form.terms])

    def branch(
        self, condition: Value, then: Callable[[], Sequence[Value]], otherwise: Callable[[], Sequence[Value]] = tuple
    ) -> tuple[Value, ...]:
        if condition.region is None:
            return tuple(then() if condition is TRUE else otherwise())
        arms = self.arm(condition, True), self.arm(condition, False)
        for arm, build in zip(arms, (then, otherwise)):
            with self.inside(arm):
                arm.yields = tuple(build())
        return self.choose(condition, *arms)

    def when(self, condition: Value, then: Callable[[], object], otherwise: Callable[[], object] = tuple) -> None:
        """A branch that has no results, whatever its arms return."""

        def arm(build: Callable[[], object]) -> tuple[()]:
            build()
            return ()

        self.branch(condition, lambda: arm(then), lambda: arm(otherwise))

    def choose(self, condition: Value, then: Region, otherwise: Region) -> tuple[Value, ...]:
        """Close an `if`, or select between scalars if its arms are empty."""
        if then.statements or otherwise.statements or any(x.is_memory for x in then.yields):
            return self.close_if(condition, then, otherwise)
        return tuple(self.where(condition, x, y) for x, y in zip(then.yields, otherwise.yields))

    def loop_body(self, limit: Value) -> Region:
        """A region for a loop, with its counter as the first parameter."""
        body = Region(self.region, repeats=True)
        counter = self.parameter(body, Scalar(INT))
        counter.form = ranges.unknown(counter, 0, max(limit.form.high - 1, 0))
        counter.form.newest.constraints = [limit.form - 1 - counter.form]
        return body

    def close_loop(self, limit: Value, first: Sequence[Value], body: Region, marks: Marks) -> tuple[Value, ...]:
        specified: list[Result] = [(Scalar(INT), ())]
        for carried in body.parameters[1:]:
            specified.append((carried.type, tuple(n if self._in_scope(n) else None for n in carried.extents)))
        results = self._append(self.region, ops.LOOP, [limit, *first], {}, specified, (body,), marks).results
        for result in results[1:]:
            if result.is_index:
                result.form = ranges.unknown(result)
        results[0].form = ranges.unknown(results[0], 0, max(limit.form.high, 0))
        return results

    def repeat(
        self, limit: Value, step: Callable[..., Sequence[Value] | None], *first: Value, marks: Marks = UNMARKED
    ) -> tuple[Value, ...]:
        """A counted loop: `step(i, *carried)` gives the next carried values."""
        body = self.loop_body(limit)
        for x in first:
            self.parameter(body, x.type)
        with self.inside(body):
            body.yields = (TRUE, *(step(*body.parameters) or ()))
        return self.close_loop(limit, first, body, marks)[1:]

    def close_grad(
        self, operands: Sequence[Value], body: Region, count: int, pushed: int | None = None
    ) -> tuple[Value, ...]:
        specified = [self._joined([x]) for x in body.yields]
        differentiated = [(x.type, x.extents) for x in operands[:count]] if pushed is None else specified[:pushed]
        specified += [(copied(type), extents) for type, extents in differentiated]
        attributes = {"count": count, "pushed": pushed}
        results = self._append(self.region, ops.GRAD, operands, attributes, specified, (body,)).results
        for result in results:
            if result.is_index:
                result.form = ranges.unknown(result)
        return results

    # Symbolic integers

    def proves(self, *goals: Affine, speculate: bool = False) -> bool:
        """Whether all are non-negative here. With `speculate`, the program may be specialised to make them so."""
        return self.facts.prove(goals, self.region.known, speculate=speculate)

    def equal(self, a: Affine, b: Affine, *, speculate: bool = False) -> bool:
        return self.facts.equal(a, b, self.region.known, speculate=speculate)

    def source(self, atom: Atom) -> tuple[Value, int | None]:
        return self.root.parameters[atom.source] if isinstance(atom.source, int) else atom.source, atom.axis

    def integer(self, form: Affine) -> Value:
        total: Value = const(form.constant)
        if not form.terms:
            return total
        if known := self.region.shared.get((Affine, form)):
            return known
        for atom in sorted(form.terms, key=_id):
            value, axis = self.source(atom)
            value = value if axis is None else self.emit(ops.DIM, value, axis=axis)
            k = form.terms[atom]
            total = self.subtract(total, value) if k == -1 else self.add(self.multiply(value, const(k)), total)
        self.region.shared[Affine, form] = total
        return total

    def linear(self, form: Affine, value_of: Callable[[Atom], Value]) -> Value:
        """The value of a form over another program's atoms."""
        total: Value = const(form.constant)
        for atom, k in form.terms.items():
            total = self.add(self.multiply(value_of(atom), const(k)), total)
        return total

    def shape(self, x: Value) -> tuple[Value, ...]:
        return tuple(map(self.integer, x.extents))

    # Shorthands

    def add(self, x: Value, y: Value) -> Value:
        if x.is_index and y.is_index and (x is ZERO or y is ZERO):  # most of the arithmetic on indices
            return y if x is ZERO else x
        return self.emit(ew.ADD, x, y)

    def subtract(self, x: Value, y: Value) -> Value:
        return self.emit(ew.SUBTRACT, x, y)

    def divide_up(self, x: Value, y: Value) -> Value:
        """The quotient of ints by a positive one, rounded up."""
        return self.emit(ew.FLOOR_DIVIDE, self.add(x, self.subtract(y, ONE)), y)

    def trip_count(self, limit: Value) -> Value:
        """Of a counted loop, whose limit may be negative."""
        return self.emit(ew.MAXIMUM, limit, ZERO)

    def from_end(self, extent: Value, i: Value) -> Value:
        """The index that is `i` before the last."""
        return self.subtract(self.subtract(extent, ONE), i)

    def multiply(self, x: Value, y: Value) -> Value:
        if x.is_index and y.is_index and (x is ONE or y is ONE):
            return y if x is ONE else x
        return self.emit(ew.MULTIPLY, x, y)

    def where(self, condition: Value, x: Value, y: Value) -> Value:
        return self.emit(ew.WHERE, condition, x, y)

    def conjugate(self, x: Value) -> Value:
        return self.emit(ew.CONJUGATE, x) if x.dtype.kind == "c" else x

    def cast(self, x: Value, dtype: DType) -> Value:
        """Convert as NumPy's `astype` does."""
        if x.dtype == dtype:
            return x
        if dtype == BOOL:
            return self.emit(ew.NOT_EQUAL, x, const(0, x.dtype))
        if x.dtype.kind == "c" and dtype.kind != "c":
            x = self.emit(ew.REAL_PART, x)
        return self.emit(ew.CAST, x, dtype=dtype)

    def converted(self, x: Value, dtype: DType) -> Value:
        """As `cast`, and a ref is copied if it has another dtype."""
        if x.is_memory and x.dtype != dtype:
            return self.new(self.cast(self.read(x), dtype), x.ref.order)
        return self.cast(x, dtype)

    def spread(self, x: Value, like: Value) -> Value:
        """`x`, repeated to the shape of `like` if it is a scalar."""
        return x if x.rank or not like.rank else self.emit(ops.EXPAND, x, *self.shape(like), axes=())

    def reduce(self, x: Value, by: str, axes: Sequence[int]) -> Value:
        return self.emit(ops.REDUCE, x, by=by, axes=tuple(axes))

    def view(self, window: Window) -> Value:
        return self.emit(ops.VIEW, *window.operands, axes=window.axes)

    def rearranged(self, ref: Value, axes: Sequence[int | None], extents: Sequence[Value]) -> Value:
        """The view of a ref that `expand` would give of a tensor."""
        steps = tuple(ZERO if axis is None else ONE for axis in axes)
        return self.view(Window(ref, tuple(axes), (ZERO,) * len(axes), steps, tuple(extents)))

    def with_extents(self, ref: Value, extents: Sequence[Value]) -> Value:
        """The same ref, with the symbolic extents that an edge or a list has forgotten."""
        axes = c_order(ref.rank)
        packed = ref.ref.layout == Layout.packed(axes)
        return self.emit(ops.RESHAPE, ref, *extents) if packed else self.rearranged(ref, axes, extents)

    def indexed(self, ref: Value, at: dict[int, Value]) -> Value:
        """The view of a ref at one index along some of its axes."""
        every, shape = range(ref.rank), self.shape(ref)
        kept = [k for k in every if k not in at]
        axes = tuple(None if k in at else kept.index(k) for k in every)
        starts, steps = tuple(at.get(k, ZERO) for k in every), tuple(ZERO if k in at else ONE for k in every)
        return self.view(Window(ref, axes, starts, steps, tuple(shape[k] for k in kept)))

    def alloc(self, extents: Sequence[Value], dtype: DType, order: tuple[int, ...] | None = None) -> Value:
        return self.emit(ops.ALLOC, *extents, dtype=dtype, order=order or c_order(len(extents)))

    def new(self, x: Value, order: tuple[int, ...] | None = None) -> Value:
        return self.emit(ops.NEW, x, order=order or c_order(x.rank))

    def read(self, ref: Value, *indices: Value) -> Value:
        return self.emit(ops.READ, ref, *indices)

    def contents(self, x: Value) -> Value:
        """A scalar or a tensor as it is, and all that a ref holds."""
        return self.read(x) if x.is_memory else x

    def write(self, ref: Value, x: Value, *indices: Value) -> None:
        self.perform(ops.WRITE, ref, x, *indices)

    def accumulate(self, ref: Value, x: Value, *indices: Value, by: str = "add") -> None:
        self.perform(ops.ACCUMULATE, ref, x, *indices, by=by)

    def stand_in(self, type: Type) -> Value:
        """A value of `type` for a path on which it is never used."""
        return const(0, type.dtype) if isinstance(type, Scalar) else self.emit(ops.UNDEFINED, type=type)

    def check(self, condition: Value, error: type[BaseException], message: str, *details: Value) -> None:
        """Raise unless `condition`. In `message`, `{}` stands for the next of `details`."""
        self.perform(ops.CHECK, condition, *details, fault=Fault(error, (message,)))


def _value(region: Region, type: Type, extents: Sequence[Affine | None]) -> Value:
    value = Value(type, region)
    if extents:
        value.extents = tuple([n or Affine.of(Atom(value, axis, 0, MAX_EXTENT)) for axis, n in enumerate(extents)])
    return value
