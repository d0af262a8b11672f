"""Generators that are dropped while they are suspended inside a `finally` or a `with`.

Python closes one when its last reference goes. For a temporary that is known: at the end of its line, or of the loop
over it. When a variable lets go is not in the IR, so any other is refused where it would be lost.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from types import GeneratorType
from typing import cast

from tanjit.core import elementwise as ew
from tanjit.core.faults import Fault
from tanjit.core.nodes import TRUE, Value
from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.specialize.interpreter.catching import attempted
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables.frames import Frame, is_generator
from tanjit.specialize.values.objects import Obj, Term, Union, leaves
from tanjit.specialize.values.options import without
from tanjit.specialize.values.stand_ins import in_use
from tanjit.specialize.values.store import Slots

_LOST = "a generator that is left inside a `try` or a `with` can't be compiled, unless a loop or one line uses it up"


def _objects(x: Term) -> list[Obj]:
    return [leaf for leaf in leaves(x) if isinstance(leaf, Obj)]


def _within(m: Machine, x: Term) -> set[Obj]:
    """The objects that `x` leads to, short of the generators that speak for themselves."""
    return _reachable(m, [x], m.cleanups.originals)


def note_delegates(m: Machine, frame: Frame) -> None:
    m.cleanups.delegates.update(
        x.origin for x in (_reachable(m, [frame]) if m.cleanups.bodies else ()) if is_generator(x)
    )


def _has_cleanup(m: Machine, owner: Obj) -> bool:
    """Whether it, or a frame that only it may speak for, may be suspended where closing it runs code."""
    states = [m.store.contents.get(x) for x in _within(m, m.store.contents.get(owner))]
    frames = (x for state in states for x in (state.options if isinstance(state, Union) else [state]))
    return any(isinstance(x, Frame) and x.site.definition in m.cleanups.bodies for x in frames)


def _is_part(m: Machine, x: Obj) -> bool:
    """Whether it is a generator that is known to exist only through the state that holds it."""
    return is_generator(x) and x not in m.cleanups.originals and x.origin in m.cleanups.delegates


def _unreferenced(m: Machine, roots: Iterable[Term], since: int) -> list[Obj]:
    """The generators made `since` that neither `roots` nor an older object refers to. The outermost are first."""
    found = [x for x in m.store.contents if x.age > since and is_generator(x)] if m.cleanups.bodies else []
    if not (found := [x for x in found if not _is_part(m, x) and _has_cleanup(m, x)]):
        return []
    held = _reachable(m, [*roots, *(obj for obj in m.store.contents if obj.age < since or obj.source)])
    return sorted((x for x in found if x not in held), key=lambda x: -len(_reachable(m, [x])))


def dropped(m: Machine, roots: Iterable[Term], since: int) -> list[Obj]:
    """Those of them that can be closed here."""
    return [x for x in _unreferenced(m, roots, since) if x in m.cleanups.originals]


def _reachable(m: Machine, roots: list[Term], apart: Set[Obj] = frozenset()) -> set[Obj]:
    seen: set[Obj] = set()
    while roots:
        new = set(_objects(roots.pop())) - seen - apart
        seen |= new
        roots += [m.store.contents.get(obj) for obj in new]
    return seen


def note_temporaries(m: Machine, source: Term, since: int) -> None:
    """For a loop that may suspend. When it goes on, no age will tell what its line has made."""
    made = (x for x in _reachable(m, [source]) if x.age > since and x in m.cleanups.originals)
    m.cleanups.temporaries.update(x.origin for x in made if x.origin)


def temporaries_in(m: Machine, x: Term) -> dict[Obj, Value]:
    """Those that `x` holds, the outermost first, each with the condition for that."""
    roots = {origin.root for origin in m.cleanups.temporaries}
    generators = [obj for obj in _reachable(m, [x]) if is_generator(obj)] if roots else []
    own = [obj for obj in generators if obj.origin and obj.origin.root in roots]
    if not own:
        return {}
    between = _reachable(m, [x], {*generators} - {*own})
    used = in_use(m.b, {0: x} | {obj: m.store.contents.get(obj) for obj in between}, between)
    return {obj: used[obj] for obj in sorted(between & {*own}, key=lambda y: (-len(_reachable(m, [y])), y.age))}


def close_if(m: Machine, generators: Mapping[Obj, Value], condition: Value = TRUE) -> None:
    for generator, exists in generators.items():
        if _has_cleanup(m, generator):
            m.choose(m.b.emit(ew.AND, exists, condition), functools.partial(close, m, [generator]), lambda: None)


def close(m: Machine, generators: Iterable[Obj]) -> None:
    def one(generator: Obj, _: Term) -> None:
        if _has_cleanup(m, generator):
            parts = [x for x in _objects(m.store[generator]) if _is_part(m, x)]
            m.call(GeneratorType.close, generator)
            close(m, parts)

    for generator in generators:
        m.split(generator, functools.partial(one, generator))


def carried(m: Machine, variables: Slots) -> dict[Obj, Value]:
    """As an iteration begins: for each object that the loop may have made before it, whether it has."""
    objects = {x for x in m.store.contents if x.age > m.loop_start and not x.source} if m.cleanups.bodies else set()
    used = in_use(m.b, variables | m.store.contents, objects) if any(map(is_generator, objects)) else {}
    return {x: used[x] for x in objects if is_generator(x)}


def require_closed(m: Machine, roots: Iterable[Term], since: int, exists: Mapping[Obj, Value]) -> None:
    """`exists` has the condition for each generator that stands for nothing on some paths."""

    def check(generator: Obj, _: Term) -> None:
        if _has_cleanup(m, generator):
            m.fail(Fault(CompileError, (_LOST, "Call its `close`.")))

    for generator in _unreferenced(m, roots, since):
        in_any_state = functools.partial(m.split, generator, functools.partial(check, generator))
        m.choose(exists.get(generator, TRUE), in_any_state, lambda: None)


def closing_on_error(m: Machine, generators: Mapping[Obj, Value], body: Callable[[], Slots]) -> Slots:
    """Run the body of a loop, and close the loop's temporaries before any exception leaves it."""
    if not any(_has_cleanup(m, generator) for generator in generators):
        return body()
    keys: list[Hashable] = []

    def run() -> Term:
        end = body()
        keys[:] = end
        return 0, tuple(end.values())

    def unwind() -> Term:
        close_if(m, generators)
        return m.call(intrinsics.throw, error)

    caught, _, values = attempted(m, run, BaseException)
    has_failed, error = without(m.b, caught, None)
    m.choose(has_failed, unwind, lambda: None)
    return dict(zip(keys, cast(tuple[Term, ...], values)))
