"""The reverse half of reverse mode: each statement's transpose, last to first.

A scalar or a tensor has an SSA cotangent, which is absent while it is zero. A ref or a list has a shadow,
and a view of a ref has the same view of its shadow. So each step costs what its forward step did.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from tanjit.analysis.alias import AliasClass
from tanjit.analysis.memory import moves
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nans import forbid_nan
from tanjit.core.nodes import TRUE, Function, Op, Region, Statement, Value, const
from tanjit.core.operands import Access, Carried, If, ListAccess, Loop
from tanjit.core.rewrite import steady_extents
from tanjit.core.types import Scalar
from tanjit.opt.scalar.scalarize import indices_of
from tanjit.transforms.autodiff import externs
from tanjit.transforms.autodiff.carried import rotated
from tanjit.transforms.autodiff.long_sums import SUMMING
from tanjit.transforms.autodiff.partials import partials_of
from tanjit.transforms.autodiff.residuals import Frame, Residuals


class ReverseSweep:
    """Reverses one region. Cotangents of scalars from outside it are left in `cotangents`."""

    def __init__(self, residuals: Residuals, frame: Frame, parent: ReverseSweep | None = None) -> None:
        self.residuals, self.frame, self.b = residuals, frame, frame.b
        self.forward, self.primal = residuals.forward, residuals.primal
        self.activity = self.forward.activity
        self.cotangents: dict[Value, Value] = {}
        self.clears: dict[AliasClass, Value] = {}
        """Shadows that are due to be zeroed. Waiting lets their last readers go first, and saves a copy."""
        self.shadows: dict[Value, Value] = parent.shadows if parent else {}
        self.derived: dict[Function, Function] = parent.derived if parent else {}

    def run(self, region: Region, seeds: Sequence[tuple[Value, Value | None]]) -> None:
        position = self.b.position
        with self.b.inside(self.frame.reverse):
            for value, cotangent in seeds:
                if cotangent is not None:
                    self.add(value, cotangent)
            for s in reversed(region.statements):
                self.frame.cursor, self.b.position = s, s.position
                self._statement(s)
            self._clear_all()
        self.b.position = position

    def take(self, value: Value) -> Value:
        return self.cotangents.pop(value, None) or const(0, self.activity.derivative_dtype(value))

    def rounded(self, value: Value) -> Value:
        """Take the cotangent in the dtype of the value."""
        return self.b.cast(self.take(value), value.dtype)

    def add(self, value: Value, cotangent: Value) -> None:
        if value not in self.activity:
            return
        if cotangent.rank and not value.rank:
            cotangent = self.b.reduce(cotangent, "add", range(cotangent.rank))
        cotangent = self.b.cast(cotangent, self.activity.derivative_dtype(value))
        old = self.cotangents.get(value)
        self.cotangents[value] = cotangent if old is None else self.b.add(old, cotangent)
        if self.forward.program.debug_nans and self.activity.is_needed(value):
            forbid_nan(self.b, self.cotangents[value], "derivative")

    def _statement(self, s: Statement) -> None:
        if s in self.forward.overwritten:
            self._undo(s)
        for x in () if s.op in SUMMING else s.results:
            if x in self.cotangents:
                self.cotangents[x] = self.rounded(x)
        if s.op in (ops.IF, ops.LOOP, ops.CALL):
            if self.forward.has_reverse(s):
                self._clear_all()
                _RULES[s.op](self, s)
        elif s.op in ops.EXTERNS:
            externs.reverse(self, s)
        elif s.op in _RULES:
            if (s.result if s.op in (ops.NEW, ops.PACK) else s.operands[0]) in self.activity:
                _RULES[s.op](self, s)
        elif s.results and (cotangent := self.cotangents.pop(s.results[0], None)):
            _TRANSPOSES.get(s.op, ReverseSweep._elementwise)(self, s, cotangent)

    # Values

    def _shape(self, value: Value) -> tuple[Value, ...]:
        return self.residuals.shape(value, self.b)

    def _elementwise(self, s: Statement, cotangent: Value) -> None:
        b = self.b
        for x, partial in partials_of(b, s, self.primal, self.activity, cotangent.dtype):
            self.add(x, b.emit(ew.CHAIN, b.cast(cotangent, partial.dtype), b.conjugate(partial)))

    def _where(self, s: Statement, cotangent: Value) -> None:
        condition, zero = self.primal(s.operands[0]), const(0, cotangent.dtype)
        self.add(s.operands[1], self.b.where(condition, cotangent, zero))
        self.add(s.operands[2], self.b.where(condition, zero, cotangent))

    def _expand(self, s: Statement, cotangent: Value) -> None:
        x, axes = s.operands[0], s["axes"]
        total = self.b.reduce(cotangent, "add", [axis for axis in range(s.result.rank) if axis not in axes])
        back = tuple(axes.index(axis) for axis in range(s.result.rank) if axis in axes)
        self.add(x, self.b.emit(ops.EXPAND, total, *self._shape(x), axes=back))

    def _rotate(self, s: Statement, cotangent: Value) -> None:
        moved = self.b.emit(s.op, cotangent, axis=s["axis"], places=-s["places"]) if cotangent.rank else cotangent
        self.add(s.operands[0], moved)

    def _reduce(self, s: Statement, cotangent: Value) -> None:
        b, x = self.b, s.operands[0]
        kept, shape = tuple(axis for axis in range(x.rank) if axis not in s["axes"]), self._shape(x)

        def spread(y: Value) -> Value:
            return b.emit(ops.EXPAND, y, *shape, axes=kept)

        if s["by"] == "add":
            self.add(x, spread(cotangent))
            return
        wins = b.emit(ew.EQUAL, self.primal(x), spread(self.primal(s.result)))
        share = b.emit(ew.DIVIDE, cotangent, b.reduce(b.cast(wins, x.dtype), "add", s["axes"]))
        self.add(x, b.where(wins, spread(share), const(0, x.dtype)))

    def _matmul(self, s: Statement, cotangent: Value) -> None:
        b, (left, right) = self.b, s.operands

        def adjoint(x: Value) -> Value:
            return b.conjugate(b.emit(ops.EXPAND, self.primal(x), *self._shape(x)[::-1], axes=(1, 0)))

        if left in self.activity:
            self.add(left, b.emit(ops.MATMUL, cotangent, adjoint(right), chained=True))
        if right in self.activity:
            self.add(right, b.emit(ops.MATMUL, adjoint(left), cotangent, chained=True))

    # Memory

    def shadow(self, ref: Value) -> Value:
        if ref not in self.shadows:
            frame = self.residuals.frame_of(ref)
            b = frame.b
            with b.inside(frame.reverse):
                if view := ref.made_by(*ops.VIEWS):
                    rest = map(self.primal, view.operands[1:])
                    made = b.emit(view.op, self.shadow(view.operands[0]), *rest, **view.attributes)
                elif ref in self.forward.shadows:
                    made = self.residuals.restore_ref(frame, self.forward.shadows[ref], ref)
                else:
                    made = b.alloc(self.residuals.shape(ref, b), self.activity.derivative_dtype(ref), ref.ref.order)
                    b.write(made, const(0, made.dtype))
            self.shadows[ref] = made
        return self.shadows[ref]

    def settled(self, ref: Value) -> Value:
        """The shadow of `ref`, up to date."""
        shadow = self.shadow(ref)
        if due := self.clears.pop(self.activity.aliases[ref], None):
            self.b.write(due, const(0, due.dtype))
        return shadow

    def _clear_all(self) -> None:
        for due in self.clears.values():
            self.b.write(due, const(0, due.dtype))
        self.clears.clear()

    def _undo(self, s: Statement) -> None:
        b, x, old = self.b, Access.of(s), self.forward.overwritten[s]
        old = b.read(self.residuals.restore_ref(self.frame, old, x.ref)) if old.is_memory else self.frame.restore(old)
        b.write(self.primal(x.ref), old, *map(self.primal, x.indices))

    def _read(self, s: Statement, cotangent: Value) -> None:
        ref, indices = Access.of(s).ref, Access.of(s).indices
        shadow, group = self.shadow(ref), self.activity.aliases[ref]
        cotangent = self.b.cast(cotangent, shadow.dtype)
        if not indices and self.clears.get(group) is shadow and all(moves(ref, axis) for axis in range(ref.rank)):
            self.b.write(self.clears.pop(group), cotangent)
        else:
            at = [self.primal(index) for index in indices]
            self.b.perform(ops.ACCUMULATE, self.settled(ref), cotangent, *at, by="add", adjoint=True)
            if self.forward.program.debug_nans:  # infinities of both signs may meet here
                forbid_nan(self.b, self.b.read(shadow, *at), "derivative")

    def _store(self, s: Statement) -> None:
        store = Access.of(s)
        shadow, indices = self.settled(store.ref), [self.primal(index) for index in store.indices]
        if store.value in self.activity:
            self.add(store.value, self.b.read(shadow, *indices))
        if s.op is ops.WRITE and indices:
            self.b.write(shadow, const(0, shadow.dtype), *indices)
        elif s.op is ops.WRITE:
            self.clears[self.activity.aliases[store.ref]] = shadow

    def _made(self, s: Statement) -> None:
        if s.result not in self.shadows and s.result not in self.forward.shadows:
            return
        shadow = self.settled(s.result)
        for x, index in zip(s.operands, [()] if s.op is ops.NEW else indices_of(s.result)):
            if x in self.activity:
                self.add(x, self.b.read(shadow, *map(const, index)))

    def _list(self, s: Statement) -> None:
        """Numbers go back through the shadow list. The shadows of refs in it were shared in the forward sweep."""
        b, access = self.b, ListAccess.of(s)
        record = [access.record[k] for k in self.activity.shadowed_fields(access.items)]
        if all(x.is_memory for x in record):
            return
        shadow = self.shadow(access.items)
        if s.op is ops.POP:
            fields = zip(record, shadow.fields)
            pushed = (b.cast(self.take(x), t.dtype) if isinstance(t, Scalar) else b.stand_in(t) for x, t in fields)
            b.perform(ops.PUSH, shadow, *pushed)
            return
        at = [self.primal(access.index)] if access.index else []
        held = list(b.perform(ops.GET if at else ops.POP, shadow, *at))
        for k, x in enumerate(record):
            if not x.is_memory and s.op is ops.GET:
                held[k] = b.add(held[k], b.cast(self.take(x), held[k].dtype))
            elif not x.is_memory:
                self.add(x, held[k])
                held[k] = const(0, held[k].dtype)
        if at:
            b.perform(ops.SET, shadow, *at, *held)

    # Control

    def _inner(self, old: Region, reverse: Region, b: Builder | None = None) -> ReverseSweep:
        frame = self.residuals.frames[old] = Frame(b or self.b, self.forward.regions[old], reverse)
        return ReverseSweep(self.residuals, frame, self)

    def _numbers(self, values: Sequence[Value]) -> list[int]:
        return [k for k, x in enumerate(values) if isinstance(x.type, Scalar) and x in self.activity]

    def _if(self, s: Statement) -> None:
        b, condition = self.b, self.primal(If.of(s).condition)
        seeds = [self.cotangents.pop(x, None) for x in s.results]
        sweeps = [self._inner(old, b.arm(condition, truth)) for old, truth in zip(s.regions, (True, False))]
        for sweep, old in zip(sweeps, s.regions):
            sweep.run(old, list(zip(old.yields, seeds)))
        outer = list(dict.fromkeys(x for sweep in sweeps for x in sweep.cotangents if x.region not in s.regions))
        for sweep in sweeps:
            sweep.frame.reverse.yields = tuple(map(sweep.take, outer))
        for x, cotangent in zip(outer, b.close_if(condition, *(sweep.frame.reverse for sweep in sweeps))):
            self.add(x, cotangent)

    def _loop(self, s: Statement) -> None:
        b, old = self.b, Loop.of(s)
        iterations = self.primal(old.limit if old.is_counted else old.iterations)
        numbers, body = [old.carried[k] for k in self._numbers(old.parameters)], b.loop_body(iterations)
        sweep = self._inner(old.body, body)
        self.residuals.enter_loop(s)
        with b.inside(body):
            sweep.frame.known[old.counter] = b.from_end(iterations, body.counter)
        first = [b.cast(self.take(x.result), self.activity.derivative_dtype(x.parameter)) for x in numbers]
        seeds = [(x.next, b.parameter(body, start.type)) for x, start in zip(numbers, first)]
        turning, values = self._turn_back(old, sweep, first), self._hand_back(old, sweep, first)
        sweep.run(old.body, seeds)
        following = [sweep.take(x.parameter) for x in numbers] + turning + [sweep.shadow(x.parameter) for x in values]
        outer = [x for x in sweep.cotangents if x.region is not old.body]
        with b.inside(body):
            following += [b.add(b.parameter(body, term.type), term) for term in map(sweep.take, outer)]
        body.yields = (TRUE, *following)
        b.position = s.position
        last = b.close_loop(iterations, [*first, *map(self.take, outer)], body, self.forward.marks(s))[1:]
        for (x, *_), shadow in zip(values, last[len(first) - len(values) :]):
            b.perform(ops.ACCUMULATE, self.settled(x), b.read(self._shaped(shadow, x)), by="add", adjoint=True)
        for x, cotangent in (*zip([x.first for x in numbers], last), *zip(outer, last[len(first) :])):
            self.add(x, cotangent)

    def _turn_back(self, old: Loop, sweep: ReverseSweep, first: list[Value]) -> list[Value]:
        """Carry the refs that go round, and their shadows. Add their first values, and give their next ones."""
        body, sources, following = sweep.frame.reverse, rotated(old), []
        shadowed = {x: y for x, y in sources.items() if self.forward.travels(x.result)}
        for places, find, known in ((sources, self.primal, sweep.frame.known), (shadowed, self.shadow, self.shadows)):
            for x, source in places.items():
                first.append(start := find(x.result))
                type = replace(x.result.ref, dtype=start.dtype)
                known[source.parameter] = self.b.parameter(body, type, steady_extents(x.parameter, x.first, start))
            following += [known[x.parameter] for x in places]
        return following

    def _hand_back(self, old: Loop, sweep: ReverseSweep, first: list[Value]) -> list[Carried]:
        """Carry the shadows of the arrays that are values. Add their first values, and give those arrays."""
        values = [x for x in old.carried if x.result.is_memory and self.forward.is_value(x.result)]
        for x in values:
            first.append(start := self.settled(x.result))
            extents = steady_extents(x.parameter, x.first, start)
            with self.b.inside(sweep.frame.reverse) as body:
                shadow = self.b.parameter(body, self.forward.shadow_type(x.result), extents)
                self.shadows[x.next] = sweep._shaped(shadow, x.next)
        return values

    def _shaped(self, ref: Value, like: Value) -> Value:
        return self.b.emit(ops.RESHAPE, ref, *self._shape(like))

    def _call(self, s: Statement) -> None:
        old: Function = s["callee"]
        parameters = old.body.parameters
        inputs, outputs = self._numbers(parameters), self._numbers(old.body.yields)
        if old not in self.derived:
            b = Builder(self.b.facts, target=self.b.target)
            self.derived[old] = Function(f"{old.name}.reverse", b.root, tuple(parameters[k].type for k in inputs))
            sweep = self._inner(old.body, b.root, b)
            sweep.run(old.body, [(old.body.yields[k], b.parameter(b.root, s.results[k].type)) for k in outputs])
            b.root.yields = tuple(sweep.rounded(parameters[k]) for k in inputs)
        results = self.b.perform(ops.CALL, *(self.rounded(s.results[k]) for k in outputs), callee=self.derived[old])
        self.forward.calls.append((self.b.region.statements[-1], self.b.root))
        for k, cotangent in zip(inputs, results):
            self.add(s.operands[k], cotangent)


_TRANSPOSES: dict[Op, Callable[[ReverseSweep, Statement, Value], None]] = {
    ew.WHERE: ReverseSweep._where,
    ew.CONJUGATE: lambda sweep, s, cotangent: sweep.add(s.operands[0], sweep.b.emit(ew.CONJUGATE, cotangent)),
    ops.EXPAND: ReverseSweep._expand,
    ops.ROTATE: ReverseSweep._rotate,
    ops.REDUCE: ReverseSweep._reduce,
    ops.MATMUL: ReverseSweep._matmul,
    ops.READ: ReverseSweep._read,
}
"""For statements whose result has a cotangent."""

_RULES: dict[Op, Callable[[ReverseSweep, Statement], None]] = {
    **dict.fromkeys(ops.STORES, ReverseSweep._store),
    **dict.fromkeys((ops.NEW, ops.PACK), ReverseSweep._made),
    **dict.fromkeys(ops.LIST_ACCESSES, ReverseSweep._list),
    ops.IF: ReverseSweep._if,
    ops.LOOP: ReverseSweep._loop,
    ops.CALL: ReverseSweep._call,
}
"""For statements that work through shadows or regions."""
