"""What a generator holds in the store: where it stopped and the variables that are live there, or that it is finished.

Frames of different places are options of a union, so a generator that a loop steps is a state machine whose states have
types of their own. The body of a `try` that yields has a frame too.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import GeneratorType
from typing import Any, NamedTuple, TypeGuard, cast

from tanjit.core.faults import Fault
from tanjit.core.nodes import Value
from tanjit.errors import CompileError
from tanjit.frontend.structure import Structured, Suspend
from tanjit.ir import suspension
from tanjit.ir.nodes import Definition
from tanjit.lib.values import Throw
from tanjit.specialize.fallback.installed import classified
from tanjit.specialize.interpreter.machine import Activation, Machine
from tanjit.specialize.iterables.iteration import LoopSource
from tanjit.specialize.iterables.stepping import require_native
from tanjit.specialize.values.objects import Composite, Obj, Term, Union, leaves
from tanjit.specialize.values.store import Slots

_ESCAPED = "generator raised StopIteration"
_DEEPEST = 48


class Site(NamedTuple):
    """A place where code suspends."""

    definition: Definition
    code: Structured
    node: Suspend
    visible: bool
    edited: bool

    @property
    def is_start(self) -> bool:
        return self.node.statement.expr.fn is suspension.generator

    @property
    def is_first(self) -> bool:
        """Whether a call ends here, before any of its `yield`s."""
        statements = self.definition.ir.block(1).statements.values()
        return self.node.statement is next(filter(suspension.suspends, statements), None)


@dataclass(frozen=True, eq=False)
class _Same(Composite):
    """An object that the frame holds at an earlier place too. A loop carries a new object under one name only."""

    place: int
    static = 1


@dataclass(frozen=True, eq=False)
class Frame(Composite):
    site: Site
    values: tuple[Term, ...]
    """Of each live variable. A loop's cursor takes two places: its source, and how many items it has taken."""
    answer: Term = suspension.NO_ANSWER
    """What its `suspend` will give."""
    static = 1
    is_state = True

    @staticmethod
    def of(site: Site, env: Slots) -> Frame:
        values: list[Term] = []
        for v in site.node.live:
            parts: Sequence[Term] = (env[v].source, env[v].taken) if v in site.code.cursors else (env[v],)
            for x in parts:
                earlier = (_Same(k) for k, y in enumerate(values) if y is x and _has_objects(x))
                values.append(next(earlier, x))
        return Frame(site, tuple(values))

    def variables(self) -> Slots:
        values: list[Term] = []

        def restored(x: Term) -> Term:
            if isinstance(x, Union) and any(isinstance(option, _Same) for option in x.options):
                return Union(x.tag, tuple(map(restored, x.options)))
            return values[x.place] if isinstance(x, _Same) else x

        values.extend(map(restored, self.values))
        rest, site = iter(values), self.site
        env = {v: LoopSource(next(rest), next(rest)) if v in site.code.cursors else next(rest) for v in site.node.live}
        return env | {site.node.at: self.answer}


@dataclass(frozen=True, eq=False)
class Finished(Composite):
    result: Term
    is_state = True


FINISHED = Finished(None)


@dataclass
class _Running(Activation):
    owner: Obj | None = None
    given: tuple[Term, ...] = ()


def _has_objects(x: Term) -> bool:
    return any(isinstance(leaf, Obj) for leaf in leaves(x))


def is_generator(x: object) -> TypeGuard[Obj]:
    return isinstance(x, Obj) and x.stands_for is GeneratorType


def start(m: Machine, frame: Frame) -> Obj:
    """What a call gives when it first suspends."""
    earlier = [a for a in m.stack if isinstance(a, _Running) and a.definition is frame.site.definition]
    if earlier and frame.site.visible and frame.site.is_start and not _recursion_ends(m, frame, earlier):
        cause = "a generator that calls itself to a depth that is known only at run time can't be compiled"
        raise CompileError(cause, "Keep a stack of what is left to do in a list, or return a list.")
    made = m.store.new(GeneratorType if frame.site.is_start else suspension.Frame, frame)
    require_native(made.origin, made.stands_for)
    m.cleanups.originals.update([made] if frame.site.is_start else [])
    return made


def _recursion_ends(m: Machine, frame: Frame, earlier: Sequence[_Running]) -> bool:
    """Each level is compiled apart. So it must be reached whatever the data, or walk the caller's own objects."""
    seen = {x for a in earlier for x in leaves(a.given) if isinstance(x, Obj)}
    goes_on = any(isinstance(x, Obj) and x.source and x not in seen for x in leaves(frame.values))
    return len(earlier) < _DEEPEST and (earlier[-1].region is m.b.region or goes_on)


def require_idle(m: Machine, generator: Obj) -> None:
    if any(isinstance(a, _Running) and a.owner is generator for a in m.stack):
        raise Throw(ValueError("generator already executing"))


@contextlib.contextmanager
def running(m: Machine, owner: Obj) -> Iterator[Frame]:
    """Take the frame out, to run it. If that raises, `owner` is finished."""
    b, frame = m.b, cast(Frame, m.store[owner])
    depth, position, outer = len(m.stack), b.position, b.on_check

    def on_check(condition: Value, details: Sequence[Value], fault: Fault) -> None:
        if issubclass(fault.kind, StopIteration):
            details, fault = (), Fault(RuntimeError, (_ESCAPED,))
        b.pass_check(outer, condition, details, fault)

    m.mutate(owner, FINISHED)
    running = _Running(frame.site.definition, b.region, frame.site.edited, owner=owner, given=frame.values)
    m.stack.append(classified(m, running, ()))
    b.on_check = on_check if is_generator(owner) else outer
    try:
        yield frame
    except Throw as thrown:
        if is_generator(owner) and isinstance(thrown.error, StopIteration):
            raise Throw(RuntimeError(_ESCAPED)) from None
        raise
    finally:
        b.on_check = outer
        del m.stack[depth:]
    b.position = position


def answered(frame: Frame, answer: Any) -> Frame:
    return dataclasses.replace(frame, answer=answer)
