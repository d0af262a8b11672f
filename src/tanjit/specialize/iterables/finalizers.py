"""Generators that are dropped while they are suspended inside a `finally` or a `with`.

Python closes one when its last reference goes. For a temporary that is known: at the end of its line, or of the loop
over it. When a variable lets go is not in the IR, so any other is refused where it would be lost.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.faults import Fault
from tanjit.core.nodes import Value
from tanjit.errors import CompileError
from tanjit.ir import suspension
from tanjit.specialize.interpreter.machine import DeadEnd, Machine
from tanjit.specialize.iterables import stepwise
from tanjit.specialize.iterables.frames import Frame, is_generator
from tanjit.specialize.values.objects import Obj, Term, Union, leaves
from tanjit.specialize.values.store import Slots

_LOST = "a generator that is left inside a `try` or a `with` can't be compiled, unless a loop or one line uses it up"


def _objects(x: Term) -> list[Obj]:
    return [leaf for leaf in leaves(x) if isinstance(leaf, Obj)]


def _has_cleanup(m: Machine, owner: Obj) -> bool:
    state = m.store.contents.get(owner)
    frames = [x for x in (state.options if isinstance(state, Union) else [state]) if isinstance(x, Frame)]
    inner = [obj for frame in frames for obj in _objects(frame) if obj.stands_for is suspension.Frame]
    return any(x.site.definition in m.cleanups for x in frames) or any(_has_cleanup(m, obj) for obj in inner)


def unreferenced(m: Machine, roots: Iterable[Term], since: int) -> list[Obj]:
    """The generators made `since` that neither `roots` nor an older object refers to. The outermost are first."""
    held = _reachable(m, [*roots, *(obj for obj in m.store.contents if obj.age < since or obj.source)])
    found = (x for x in m.store.contents if is_generator(x) and x not in held)
    return sorted(found, key=lambda x: -len(_reachable(m, [x])))


def dropped(m: Machine, roots: Iterable[Term], since: int) -> list[Obj]:
    """Those of them that have something left to do."""
    return [x for x in unreferenced(m, roots, since) if _has_cleanup(m, x)] if m.cleanups else []


def _reachable(m: Machine, roots: list[Term]) -> set[Obj]:
    seen: set[Obj] = set()
    while roots:
        new = set(_objects(roots.pop())) - seen
        seen |= new
        roots += [m.store.contents.get(obj) for obj in new]
    return seen


def close(m: Machine, generators: Iterable[Obj]) -> None:
    for generator in generators:
        m.call(stepwise.close, generator)


def require_closed(m: Machine, roots: Iterable[Term], since: int) -> None:
    def check(generator: Obj, _: Term) -> None:
        if _has_cleanup(m, generator):
            m.fail(Fault(CompileError, (_LOST, "Call its `close`.")))

    for generator in dropped(m, roots, since):
        m.split(generator, functools.partial(check, generator))


def closing_on_error(m: Machine, roots: Iterable[Term], since: int, body: Callable[[], Slots]) -> Slots:
    """Run the body of a loop, and close what `roots` do not hold before any exception leaves it."""
    b, outer = m.b, m.b.on_check
    if not (generators := dropped(m, roots, since)):
        return body()

    def unwind(details: Sequence[Value], fault: Fault) -> tuple[()]:
        contents, position, b.on_check = dict(m.store.contents), b.position, outer

        def run() -> Slots:
            close(m, generators)
            b.position = position
            m.fail(fault, *details)

        m.attempt(run)
        m.store.contents, b.position, b.on_check = contents, position, None
        return ()

    def on_check(condition: Value, details: Sequence[Value], fault: Fault) -> None:
        if fault.kind is not CompileError:
            b.branch(b.emit(ew.NOT, condition), functools.partial(unwind, details, fault))
        else:
            outer(condition, details, fault) if outer else b.perform(ops.CHECK, condition, *details, fault=fault)

    b.on_check = on_check
    try:
        end = m.attempt(body, conditional=False)
    finally:
        b.on_check = outer
    if end is None:
        raise DeadEnd
    return end
