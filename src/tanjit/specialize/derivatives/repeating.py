"""Call a function more often than Python would, as the derivative of a solver does, where the program can't tell."""

from __future__ import annotations

from collections.abc import Sequence

from tanjit.analysis.effects import nested
from tanjit.core import ops
from tanjit.core.nodes import Region, Value, next_id
from tanjit.core.routines import Routine
from tanjit.core.routines.conversations import Exchange
from tanjit.core.types import FLOAT, List, Scalar
from tanjit.errors import CompileError
from tanjit.lib import solvers
from tanjit.lib.values import Number
from tanjit.specialize.derivatives.journal import changed_since
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Obj, Term
from tanjit.specialize.values.pytrees import private_copy

_AGAIN = "the derivative of a solver runs its function again"


def _is_older(obj: Obj, before: dict[Obj, Term]) -> bool:
    return obj in before or bool(obj.source)


@handles(solvers.leaves_traces, passive=True)
def _leaves_traces(m: Machine, f: Term, /, *args: Term) -> bool:
    b, scratch, first = m.b, Region(m.b.region), next_id()
    outer = m.store.contents, m.mutated, b.position, b.on_check, b.on_effect, m.derivatives
    before, m.store.contents, m.mutated = m.store.contents, dict(m.store.contents), set(m.mutated)
    b.on_check, b.on_effect, m.derivatives = None, None, 0
    try:
        with b.inside(scratch), m.without_python():
            given = [Number(b.parameter(scratch, Scalar(FLOAT)), weak=True) if type(x) is float else x for x in args]
            m.attempt(lambda: {0: m.call(f, *given)}, conditional=False)
            after = {obj: x for obj, x in m.store.contents.items() if _is_older(obj, before)}
            if m.store.differs(after, before, b) or changed_since(b, 0, first)[1]:
                return True
    except CompileError:  # Python has a part in it
        return True
    finally:
        m.store.contents, m.mutated, b.position, b.on_check, b.on_effect, m.derivatives = outer
    effects = [x["routine"] for s in scratch.statements for x in nested(s) if x.op is ops.EFFECT]
    return not all(isinstance(x, Exchange) for x in effects)


@handles(solvers.in_scalars, passive=True)
def _in_scalars(m: Machine, f: Term, /, *args: Term) -> Term:
    with m.b.rarely():
        return m.call(f, *args)


@handles(solvers.is_repeating)
def _is_repeating(m: Machine) -> bool:
    return bool(m.unseen)


@handles(solvers.without_traces, passive=True)
def _without_traces(m: Machine, f: Term, /, *args: Term) -> Term:
    b, region, first = m.b, m.b.region, next_id()
    start, before, outer = len(region.statements), dict(m.store.contents), b.on_effect

    def perform(routine: Routine, operands: Sequence[Value]) -> tuple[Value, ...]:
        if not isinstance(routine, Exchange):
            if routine.gives or routine.reason or routine.name.endswith("seed"):
                cause = f"{_AGAIN}, and so would repeat `{routine.name}`"
                raise CompileError(cause, "Do that outside the function, and pass its result in.")
            return ()
        b.on_effect = outer
        try:
            return b.perform(ops.EFFECT, *operands, routine=routine)
        finally:
            b.on_effect = perform

    b.on_effect, m.unseen, repeats = perform, m.unseen + 1, m.repeats
    try:
        result = m.call(f, *args)
    finally:
        b.on_effect, m.unseen, m.repeats = outer, m.unseen - 1, repeats
    if changed_since(b, start, first)[1]:  # it may be an array that is about to get its contents back
        result = m.call(private_copy, result)
    m.store.contents = {obj: x for obj, x in m.store.contents.items() if not obj.source} | before
    _undo(m, start, first)
    return result


def _undo(m: Machine, start: int, first: int) -> None:
    """Older arrays get their contents back, and older lists get no items."""
    b, region = m.b, m.b.region
    statements = region.statements[start:]
    aliases, changed = changed_since(b, start, first)
    lists = {group for group, roots in changed.items() if isinstance(roots[0].type, List)}
    uses = [x for s in statements for x in nested(s) if x.op in ops.LIST_ACCESSES and aliases[x.operands[0]] in lists]
    if any(s.op is not ops.PUSH for s in uses) or any(len(group.roots) > 1 for group in lists):
        raise CompileError(f"{_AGAIN}, which changes a list, dict or object that it reads", "Keep that state outside.")
    for inner in (region, *(x for s in statements for y in nested(s) for x in y.regions)) if uses else ():
        inner.statements[:] = [s for s in inner.statements if s not in uses]
    for x in (x for group, roots in changed.items() if group not in lists for x in roots if region.sees(x)):
        region.loaded.clear()
        snapshot = b.new(b.read(x), x.ref.order)
        region.statements[start:start] = [region.statements.pop(-2), region.statements.pop()]
        region.loaded.clear()
        b.write(x, b.read(snapshot))
