"""Compile a recursive call as a Core function.

Its arguments and its result widen to a fixed point, as a loop's variables do. It is compiled where it is first
called, so it sees the values around that call.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import cast

from tanjit.core import ops
from tanjit.core.faults import TOO_DEEP
from tanjit.core.nodes import Function, Region, Value
from tanjit.errors import CompileError
from tanjit.ir.nodes import Definition
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values import joins
from tanjit.specialize.values.joins import Kind
from tanjit.specialize.values.objects import Obj, Term, leaves, now
from tanjit.specialize.values.store import Slots


@dataclass
class Signature:
    function: Function
    scope: Region
    since: int
    arguments: Kind
    result: Kind | None
    """None until some path is seen to return."""
    before: Slots
    state: dict[Obj, Kind] = field(default_factory=dict)
    """The objects that change on the way down or up. Their contents are passed in and handed back."""

    def covers(self, m: Machine, slots: Slots) -> bool:
        """Whether `state` has what differs in `slots`. If not, it does now."""
        b, known = m.b, dict(self.state)
        for obj, x in slots.items():
            if (old := m.store.lookup(self.before, obj)) is not joins.ABSENT and (x is not old or obj in known):
                kind = known.get(obj) or joins.kind_of(old, b, self.scope)
                wider = joins.unify(b, kind, joins.kind_of(x, b, self.scope))
                if wider != kind or joins.tags(x) != joins.tags(old):
                    self.state[obj] = wider
        return self.state == known

    def with_state(self, kind: Kind) -> Kind:
        return joins.Compound((tuple, 1 + len(self.state)), (kind, *self.state.values()))

    def flatten(self, m: Machine, kind: Kind, x: Term, slots: Slots) -> list[Value]:
        return joins.flatten(m.b, self.with_state(kind), (x, *(m.store.lookup(slots, obj) for obj in self.state)))

    def enter(self, m: Machine, kind: Kind, values: Sequence[Value]) -> Term:
        x, *contents = cast(tuple[Term, ...], m.store.attach(joins.rebuild(self.with_state(kind), iter(values))))
        m.store.contents |= dict(zip(self.state, contents))
        return x


class _Widened(Exception):
    def __init__(self, signature: Signature) -> None:
        self.signature = signature


def _is_new(x: Term, signature: Signature) -> bool:
    return isinstance(x, Obj) and x.age > signature.since and not x.source


def call(m: Machine, definition: Definition, args: list[Term], run: Callable[[list[Term]], Term]) -> Term:
    b = m.b
    signature = m.recursions.get(definition)
    if signature is None:
        signature = _compile(m, definition, tuple(args), run)
    else:
        if new := [x for x in leaves(tuple(args)) if _is_new(x, signature)]:
            m.store.boxes.require_each(new)
            raise CompileError(
                "a recursive call is given a new list, dict, object or closure", "Pass tuples and arrays."
            )
        wider = joins.unify(b, signature.arguments, joins.kind_of(tuple(args), b, signature.scope))
        shared = {obj: x for obj, x in m.store.contents.items() if obj.age < signature.since or obj.source}
        if new := [x for contents in shared.values() for x in leaves(contents) if _is_new(x, signature)]:
            m.store.boxes.require_each(new)
            raise CompileError("a recursive function stores a new list, dict or object", "Store tuples and arrays.")
        if not signature.covers(m, shared) or wider != signature.arguments:
            signature.arguments = wider
            raise _Widened(signature)
    operands = signature.flatten(m, signature.arguments, tuple(args), m.store.contents)
    results = b.perform(ops.CALL, *operands, callee=signature.function)
    if signature.result is None:
        m.fail(TOO_DEEP)
    return signature.enter(m, signature.result, results)


def _compile(
    m: Machine, definition: Definition, args: tuple[Term, ...], run: Callable[[list[Term]], Term]
) -> Signature:
    b, before, position = m.b, dict(m.store.contents), m.b.position
    signature = Signature(
        Function(definition.name, b.region), b.region, now(), joins.kind_of(args, b, b.region), None, before
    )
    m.recursions[definition] = signature
    try:
        for _ in range(joins.MOST_ROUNDS):
            m.store.contents, b.position = dict(before), position
            m.store.boxes.require_finite([signature.result, *signature.state.values()])
            try:
                if _round(m, signature, run):
                    return signature
            except _Widened as widened:
                if widened.signature is not signature:
                    raise
        raise CompileError(
            f"the types of `{definition.name}` keep changing as it recurses", "Give each argument one type."
        )
    finally:
        del m.recursions[definition]
        m.store.contents, b.position = before, position


def _round(m: Machine, signature: Signature, run: Callable[[list[Term]], Term]) -> bool:
    """Compile the body once, and say whether its result and its changes were as assumed."""
    b, body, since = m.b, Region(signature.scope), now()
    types = tuple(type for type, _ in joins.slots(signature.with_state(signature.result))) if signature.result else ()
    signature.function = Function(signature.function.name, body, types)
    parameters = [b.parameter(body, type) for type, _ in joins.slots(signature.with_state(signature.arguments))]
    with b.inside(body):
        end = m.attempt(
            lambda: {0: run(list(cast(Sequence[Term], signature.enter(m, signature.arguments, parameters))))}
        )
        if end is None:
            body.yields = tuple(map(b.stand_in, types))
            return True
        slots = m.store.leaving(end, since)
        result = slots.pop(0)
        if new := [obj for obj in slots if obj.age > since and not obj.source]:
            m.store.boxes.require_each(new)
            cause = "a recursive function hands back a new list, dict or object under more than one name"
            raise CompileError(cause, "Return it once, or use a tuple.")
        kind = joins.kind_of(result, b, signature.scope)
        kind = joins.unify(b, signature.result, kind) if signature.result else kind
        settled, signature.result = signature.covers(m, slots) and kind == signature.result, kind
        body.yields = tuple(signature.flatten(m, kind, result, slots))
    return settled
