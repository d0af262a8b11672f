"""The forward half of reverse mode: the original code, with shadows travelling beside the refs that need them."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tanjit.analysis.alias import AliasClass
from tanjit.analysis.effects import nested, target_of
from tanjit.analysis.memory import footprint
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.faults import Caution, IfActive
from tanjit.core.marks import Marks
from tanjit.core.nodes import TRUE, Effect, Function, Region, Statement, Value, const
from tanjit.core.operands import Access, If, ListAccess, Loop
from tanjit.core.rewrite import Rewriter, same_view, steady_extents
from tanjit.core.routines import Varies
from tanjit.core.types import List, Type
from tanjit.errors import CompileError
from tanjit.transforms.autodiff import externs
from tanjit.transforms.autodiff.activity import Activity
from tanjit.transforms.autodiff.carried import value_classes
from tanjit.transforms.autodiff.undo import Keeping


class ForwardSweep(Rewriter):
    def __init__(self, outer: Rewriter, activity: Activity, keeping: Keeping) -> None:
        super().__init__(outer.program, outer)
        self.activity, self.undone, self.leaders = activity, keeping.undone, keeping.snapshots
        self.copies: dict[Statement, Value] = {}
        """The snapshot that is taken before each leading read."""
        self.shadows: dict[Value, Value] = {}
        self.regions: dict[Region, Region] = {}
        """The forward region for each old one that has a reverse."""
        self.overwritten: dict[Statement, Value] = {}
        self.snapshots: dict[tuple[Statement, Value], Value] = {}
        """Copies of the refs that an extern took or gave, where they may be written later."""
        self.derived: dict[Function, Function] = {}
        self.calls: list[tuple[Statement, Region]] = []
        self.context: tuple[Value, ...] = ()
        """What the code that a subclass adds needs in every function."""

    def marks(self, loop: Statement) -> Marks:
        return Marks(pair=Loop.of(loop).counter.id, checkpoint=loop.marks.checkpoint)

    def has_reverse(self, s: Statement) -> bool:
        return any(
            inner in self.undone
            or inner in self.activity.lost
            or any(x in self.activity for x in inner.results)
            or target_of(inner) in self.activity
            for inner in nested(s)
        )

    def travels(self, value: Value) -> bool:
        """Whether the value's shadow exists in the forward sweep. That of a local buffer is made in the reverse."""
        if not value.is_memory or value not in self.activity:
            return False
        if isinstance(value.type, List) or value in self.shadows:
            return True
        return not self.activity.aliases[value].is_local and not self.is_value(value)

    def is_value(self, ref: Value) -> bool:
        """Whether it is active, and a reverse loop will carry its shadow."""
        return ref in self.activity and self.activity.aliases[ref] in self._value_classes

    @functools.cached_property
    def _value_classes(self) -> set[AliasClass]:
        return value_classes(self.activity.body, self.activity.aliases)

    def shadow_type(self, value: Value) -> Type:
        return self.activity.shadow_type(value.type, self.activity.aliases[value])

    def zero_shadow(self, old: Value) -> Value:
        ref = self(old)
        shadow = self.b.alloc(self.b.shape(ref), self.activity.derivative_dtype(old), ref.ref.order)
        self.b.write(shadow, const(0, shadow.dtype))
        return shadow

    def shadow(self, value: Value, like: Type) -> Value:
        if value.made_by(ops.UNDEFINED):
            return self.b.stand_in(like)
        if view := value.made_by(*ops.VIEWS):
            return self.b.emit(
                view.op, self.shadow(view.operands[0], like), *self.all(view.operands[1:]), **view.attributes
            )
        return self.shadows[value]

    def _with_shadows(self, values: Sequence[Value], places: Sequence[Value]) -> tuple[Value, ...]:
        shadows = [self.shadow(x, self.shadow_type(place)) for x, place in zip(values, places) if self.travels(place)]
        return (*self.all(values), *shadows)

    def _bind_shadows(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        self.bind(old, new[: len(old)])
        self.shadows.update(zip(filter(self.travels, old), new[len(old) :], strict=True))

    def statement(self, s: Statement) -> None:
        b = self.b
        if s in self.activity.lost:
            cause = "the result depends on the arguments through the bits of a float, where the derivative is lost"
            remedy = "Give that part a rule with `tanjit.custom_vjp`, or export the gradient that JAX takes."
            externs.refuse(self, s, cause, remedy)
        if s.op is ops.CHECK and isinstance(s["fault"], IfActive) and any(map(self.activity.depends, s.operands)):
            if s["fault"].kind is CompileError:
                cause, remedy = s["fault"].args
                raise CompileError(cause, remedy, s.position)
            b.perform(ops.CHECK, self(s.operands[0]), fault=Caution(s["fault"].kind, s["fault"].args))
            return
        if s.op in (ops.IF, ops.LOOP, ops.CALL) and self.has_reverse(s):
            build = {ops.IF: self._forward_if, ops.LOOP: self._forward_loop, ops.CALL: self._forward_call}[s.op]
            self._bind_shadows(s.results, build(s))
            return
        if s.op in ops.EXTERNS:
            externs.forward(self, s)
            return
        if leader := self.leaders.get(s):
            base = footprint(ref := Access.of(s).ref).base
            if leader is s:
                self.copies[s] = b.new(b.read(self(base)), base.ref.order)
            self.values[s.result] = b.read(same_view(b, ref, self.copies[leader], self))
            return
        if s in self.undone:
            store = Access.of(s)
            old = b.read(self(store.ref), *self.all(store.indices))
            self.overwritten[s] = b.new(old, store.ref.ref.order) if old.rank else old
        self.copy(s)
        if s.op.effect is Effect.FRESH and self.travels(s.result):
            made = b.emit(ops.LIST, type=self.shadow_type(s.result)) if s.op is ops.LIST else self.zero_shadow(s.result)
            self.shadows[s.result] = made
        elif s.op in ops.LIST_ACCESSES and ListAccess.of(s).items in self.activity:
            self._mirror(s)

    def copy(self, s: Statement) -> tuple[Value, ...]:
        if s.op is ops.EXTERN and isinstance(s["routine"], Varies) and self.activity.depends(s.operands[1]):
            self.values[s.result] = self.b.emit(s.op, TRUE, TRUE, **s.attributes)
            return self.all(s.results)
        return super().copy(s)

    def _mirror(self, s: Statement) -> None:
        """Do to the shadow list what was done to the list."""
        access = ListAccess.of(s)
        if access.items not in self.shadows:
            cause = "a list that was made outside the differentiated function gets values that depend on its argument"
            raise CompileError(cause, "Make the list inside the function, and return it with has_aux=True.", s.position)
        shadowed = [access.record[k] for k in self.activity.shadowed_fields(access.items)]
        head = [self.shadows[access.items], *self.all([access.index] if access.index else ())]
        if access.stores:
            self.b.perform(s.op, *head, *map(self.stored, shadowed, head[0].fields))
        else:
            self.shadows.update(pair for pair in zip(shadowed, self.b.perform(s.op, *head)) if self.travels(pair[0]))

    def stored(self, value: Value, like: Type) -> Value:
        """What goes into a shadow list beside `value`."""
        return self.shadow(value, like) if value.is_memory else self.b.stand_in(like)

    def _fill(self, old: Region, new: Region, places: Sequence[Value]) -> None:
        self.regions[old] = new
        with self.b.inside(new):
            self.block(old)
            new.yields = self._with_shadows(old.yields, places)

    def _forward_if(self, s: Statement) -> Sequence[Value]:
        condition = self(If.of(s).condition)
        arms = self.b.arm(condition, True), self.b.arm(condition, False)
        for old, new in zip(s.regions, arms):
            self._fill(old, new, s.results)
        self.b.position = s.position
        return self.b.close_if(condition, *arms)

    def _forward_loop(self, s: Statement) -> Sequence[Value]:
        b, carried = self.b, Loop.of(s).carried
        limit, *first = self._with_shadows(s.operands, s.results)
        body = b.loop_body(limit)
        shadows = [(x, self.shadow_type(x.parameter)) for x in carried if self.travels(x.parameter)]
        for x, type in (*((x, x.parameter.type) for x in carried), *shadows):
            b.parameter(body, type, steady_extents(x.parameter, x.first, self(x.first)))
        self._bind_shadows(s.body.parameters, body.parameters)
        self._fill(s.body, body, s.results)
        return self.close_loop(s, limit, first, body)

    def _forward_call(self, s: Statement) -> Sequence[Value]:
        old: Function = s["callee"]
        parameters = old.body.parameters
        if old not in self.derived:
            outer, self.b = self.b, Builder(self.program.facts, target=self.program.target)
            body = self.b.root
            types = (*old.result_types, *(self.shadow_type(x) for x in s.results if self.travels(x)))
            self.derived[old] = Function(f"{old.name}.forward", body, types)
            for type in (*(x.type for x in parameters), *(self.shadow_type(x) for x in parameters if self.travels(x))):
                self.b.parameter(body, type)
            self._bind_shadows(parameters, body.parameters)
            context, self.context = self.context, tuple(self.b.parameter(body, x.type) for x in self.context)
            self._fill(old.body, body, s.results)
            self.b, self.context = outer, context
        operands = (*self._with_shadows(s.operands, parameters), *self.context)
        results = self.b.perform(ops.CALL, *operands, callee=self.derived[old])
        self.calls.append((self.b.region.statements[-1], self.b.root))
        return results
