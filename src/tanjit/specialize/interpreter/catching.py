"""`try`, with no exceptions in Core.

Inside the body, a check that a handler would catch becomes an `escape` that carries the store. When the body is done,
the escapes become exit selectors:

    check %ok                 %tag, %y = if %ok: %y = f %x; yield 0, %y
    %y = f %x        =>                  else:              yield 1, 0.0
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from tanjit.analysis.effects import nested
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.faults import Fault
from tanjit.core.marks import UNMARKED
from tanjit.core.nodes import TRUE, ZERO, Const, Effect, Function, Op, Program, Region, Statement, Value, const
from tanjit.core.operands import If, Loop
from tanjit.core.rewrite import Rewriter, steady_extents
from tanjit.core.types import INT, List, Scalar, Type
from tanjit.errors import CompileError, Position
from tanjit.ir import intrinsics
from tanjit.lib.values import Array, Number, Throw, number
from tanjit.specialize.fallback.state import FromPython
from tanjit.specialize.interpreter import unexpected_errors
from tanjit.specialize.interpreter.interception import InterceptingBuilder, OnCheck
from tanjit.specialize.interpreter.machine import DeadEnd, Machine
from tanjit.specialize.interpreter.unexpected_errors import CertainError
from tanjit.specialize.registry import handles
from tanjit.specialize.values import joins
from tanjit.specialize.values.held import Held, is_opaque
from tanjit.specialize.values.joins import ABSENT, Kind
from tanjit.specialize.values.objects import Caught, Term, Union, leaves, now
from tanjit.specialize.values.store import Slots

_ESCAPE = Op("escape", Effect.RAISE, lambda *_, exit: [], lambda *_, exit: None)
"""Leaves the body of a `try`. It exists only until that body is done."""
_OUTCOME = "outcome"
_FROM_INSIDE = (
    "catching an exception from inside a recursive function or a derivative can't be compiled",
    "Catch it inside that function, or outside the compiled one.",
)


@dataclass(eq=False)
class _Exit:
    """One way out of the body. Its statement's operands are the details of the fault, and then the slots."""

    owner: _Try
    slots: dict[Any, Kind]
    fault: Fault | None = None
    details: Sequence[Type] = ()
    position: Position = ()


@dataclass(eq=False)
class _Try:
    m: Machine
    classes: Any
    outer: Region
    body: Region
    outer_check: OnCheck | None
    start: Slots
    """The store as the body begins. An exit carries only what differs from it."""
    since: int = field(default_factory=now)

    def __post_init__(self) -> None:
        self.calls = self.m.derivatives, len(self.m.recursions)

    def on_check(self, condition: Value, details: Sequence[Value], fault: Fault) -> None:
        b = self.m.b
        is_caught = fault.kind is not CompileError and issubclass(fault.kind, self.classes)
        if is_caught and self.calls != (self.m.derivatives, len(self.m.recursions)):  # a refusal, if it ever fails
            details, fault, is_caught = (), Fault(CompileError, _FROM_INSIDE), False
        if is_caught:
            b.branch(b.emit(ew.NOT, condition), lambda: self.leave({}, fault, details))
        else:
            b.pass_check(self.outer_check, condition, details, fault)

    def leave(self, variables: Slots, fault: Fault | None = None, details: Sequence[Value] = ()) -> tuple[()]:
        b, slots = self.m.b, self.m.store.leaving(variables, self.since)
        found = {
            key: joins.kind_of(x, b, self.outer) for key, x in slots.items() if x is not self.start.get(key, ABSENT)
        }
        values = [v for key, kind in found.items() for v in joins.flatten(b, kind, slots[key])]
        b.perform(_ESCAPE, *details, *values, exit=_Exit(self, found, fault, [x.type for x in details], b.position))
        return ()


@handles(intrinsics.attempt)
def _attempt(m: Machine, body: Term, classes: Term) -> tuple[Term, ...]:
    return attempted(m, lambda: m.call(body), classes)


def attempted(m: Machine, body: Callable[[], Term], classes: Term) -> tuple[Term, ...]:
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in leaves(classes)):
        raise Throw(TypeError("catching classes that do not inherit from BaseException is not allowed"))
    if unexpected_errors.is_unexpected(m, classes):
        end = unexpected_errors.without_handler(m, body, cast(tuple[type, ...], tuple(leaves(classes))))
        return (_caught(*end), 0, None) if isinstance(end, CertainError) else (None, *_way_out(m, end))
    b, position, start = m.b, m.b.position, dict(m.store.contents)
    block = _Try(m, classes, b.region, Region(b.region), b.on_check, start)
    try:
        with b.handling(classes, block.on_check), b.inside(block.body):
            m.attempt(lambda: dict(block.leave({_OUTCOME: body()})), conditional=False)
    finally:
        m.store.contents = start
    removal = _Removal(block)
    tag, *results = removal.sequence(block.body.statements, (), ())
    b.position = position
    m.windows[:] = [(removal(base), removal(copy)) for base, copy in m.windows]
    if not removal.exits:
        raise DeadEnd
    rest = iter(results)
    details = [next(rest) for _ in removal.details]
    errors = [
        _caught(exit.fault, [details[k] for k in removal.places(exit)], exit.position) if exit.fault else None
        for exit in removal.exits
    ]
    changed = {key: joins.rebuild(kind, rest) for key, kind in removal.slots.items()}
    outcome = m.store.enter(start | changed).get(_OUTCOME)
    error = (
        errors[max(int(tag.value) - 1, 0)]
        if isinstance(tag, Const)
        else Union(b.subtract(tag, const(1)), tuple(errors))
    )
    return (errors[0] if len(errors) == 1 else error), *_way_out(m, outcome)


def _way_out(m: Machine, outcome: Term) -> tuple[Term, ...]:
    """How the body ended, and with what value. If Python has run it, the pair may be opaque."""
    if not is_opaque(outcome):
        return cast(tuple[Term, ...], outcome or (0, None))
    return m.call(int, m.call(operator.getitem, outcome, 0)), m.call(operator.getitem, outcome, 1)


def _caught(fault: Fault, details: Sequence[Value], position: Position) -> Caught | Held:
    if isinstance(fault, FromPython):
        return Held(fault.kind, Number(details[0], weak=True))
    if any(isinstance(x.type, List) for x in details):
        cause = "catching an exception that holds a list of run-time length can't be compiled"
        raise CompileError(cause, "Put an array in it.", position)
    return Caught(fault.kind, fault, position, tuple(Array(x) if x.is_memory else number(x) for x in details))


def _numbered(types: Sequence[Type]) -> list[tuple[Type, int]]:
    return [(type, types[:k].count(type)) for k, type in enumerate(types)]


class _Removal(Rewriter):
    """Each region yields a tag, which is 0 unless it escaped; then what every exit carries; then its own values."""

    def __init__(self, block: _Try) -> None:
        m = block.m
        super().__init__(Program(Function("", block.body), m.b.facts))
        self.owner, self.store = block, m.store
        self.b: InterceptingBuilder = m.b
        self.exits: list[_Exit] = [s["exit"] for s in block.body.walk() if self._is_ours(s)]
        self.slots: dict[Any, Kind] = {}
        for key in {key: None for exit in self.exits for key in exit.slots}:
            options = [exit.slots.get(key) or self._unchanged(key) for exit in self.exits]
            self.slots[key] = joins.unify_all(m.b, filter(None, options))
        self.details = list(dict.fromkeys(slot for exit in self.exits for slot in _numbered(exit.details)))
        """Only one exit is taken, so they share the slots for the details of their faults."""
        self.types = [type for type, _ in self.details]
        self.types += [type for kind in self.slots.values() for type, _ in joins.slots(kind)]
        self.tags = {exit: k for k, exit in enumerate(self.exits, 1)}
        self.escaping = {s for path in block.body.paths() if self._is_ours(path[-1]) for s in path[:-1]}

    def places(self, exit: _Exit) -> list[int]:
        return list(map(self.details.index, _numbered(exit.details)))

    def _unchanged(self, key: Hashable) -> Kind | None:
        x = self.store.lookup(self.owner.start, key)
        return None if x is ABSENT else joins.kind_of(x, self.b, self.b.region)

    def _is_ours(self, s: Statement) -> bool:
        return s.op is _ESCAPE and s["exit"].owner is self.owner

    def _escapes(self, s: Statement) -> bool:
        if s.op in (ops.CALL, ops.GRAD) and any(map(self._is_ours, nested(s))):
            raise CompileError(*_FROM_INSIDE, s.position)
        return s in self.escaping

    def __call__(self, old: Value) -> Value:
        return self.values.get(old, old)

    def function(self, old: Function) -> Function:
        """A recursive function still sees the values around it, so it moves with them."""
        if old not in self.functions and not self.owner.body.encloses(old.body):
            return old
        if old not in self.functions:
            body = Region(self.b.region)
            self.functions[old] = Function(old.name, body, old.result_types)
            self.bind(old.body.parameters, [self.b.parameter(body, x.type) for x in old.body.parameters])
            with self.b.inside(body):
                body.yields = self.block(old.body)
        return self.functions[old]

    def copy(self, s: Statement) -> tuple[Value, ...]:
        with self.b.unintercepted():
            return super().copy(s)

    def _stand_ins(self, types: Sequence[Type]) -> list[Value]:
        return [self.b.stand_in(type) for type in types]

    def _payload(self, s: Statement) -> list[Value]:
        exit, operands = s["exit"], iter(self.all(s.operands))
        own = {k: next(operands) for k in self.places(exit)}
        details = [own.get(k) or self.b.stand_in(type) for k, (type, _) in enumerate(self.details)]
        slots = self.owner.start | {key: joins.rebuild(kind, operands) for key, kind in exit.slots.items()}
        carried = [
            x for key, kind in self.slots.items() for x in joins.flatten(self.b, kind, self.store.lookup(slots, key))
        ]
        return [const(self.tags[exit]), *details, *carried]

    def sequence(self, statements: Sequence[Statement], yields: Sequence[Value], types: Sequence[Type]) -> list[Value]:
        b = self.b
        for k, s in enumerate(statements):
            b.position = s.position
            if self._is_ours(s):
                return self._payload(s) + self._stand_ins(types)
            if not self._escapes(s):
                self.copy(s)
                continue
            results = self._branch(s) if s.op is ops.IF else self._repeat(s)
            escaped, rest = results[: 1 + len(self.types)], statements[k + 1 :]
            self.bind(s.results, results[len(escaped) :])
            # A tensor can't enter a region, so those that are still needed go through memory.
            tensors = {x: b.new(self(x)) for later in rest for x in later.operands if x.is_tensor and x in self.values}

            def onward(rest: Sequence[Statement] = rest, tensors: dict[Value, Value] = tensors) -> list[Value]:
                self.values |= {x: b.read(ref) for x, ref in tensors.items()}
                return self.sequence(rest, yields, types)

            stopped = escaped + self._stand_ins(types)
            return list(b.branch(b.emit(ew.EQUAL, escaped[0], ZERO), onward, stopped.copy))
        return [ZERO, *self._stand_ins(self.types), *self.all(yields)]

    def _branch(self, s: Statement) -> list[Value]:
        arms = (
            functools.partial(self.sequence, arm.statements, arm.yields, [x.type for x in s.results])
            for arm in s.regions
        )
        return list(self.b.branch(self(If.of(s).condition), *arms))

    def _repeat(self, s: Statement) -> list[Value]:
        b, old, (limit, *first) = self.b, s.body, self.all(s.operands)
        body, count = b.loop_body(limit), 1 + len(self.types)
        for type in (Scalar(INT), *self.types):
            b.parameter(body, type)
        pairs = zip(Loop.of(s).carried, first)
        carried = [b.parameter(body, x.parameter.type, steady_extents(x.parameter, x.first, y)) for x, y in pairs]
        self.bind(old.parameters, [body.counter, *carried])
        with b.inside(body):
            results = self.sequence(old.statements, old.yields, [TRUE.type, *(x.type for x in carried)])
            body.yields = (results[count], *results[:count], *results[count + 1 :])  # the stand-in for `again` is false
        iterations, *last = b.close_loop(limit, [ZERO, *self._stand_ins(self.types), *first], body, UNMARKED)
        return [*last[:count], iterations, *last[count:]]
