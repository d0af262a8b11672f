"""Run a function again without repeating what the world can notice.

The first run writes the results of its prints, callbacks and random draws to a journal, and later runs read them from
it. A journal is one flat array for each dtype, so it can leave compiled code and come back. Most are empty.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tanjit.analysis.alias import AliasClass, Aliases
from tanjit.analysis.effects import writes
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Function, Program, Region, Value, callees, next_id
from tanjit.core.routines import Identity, Routine
from tanjit.core.routines.conversations import Exchange
from tanjit.core.types import INT, DType, List, Ref, Scalar
from tanjit.errors import CompileError
from tanjit.lib import arrays
from tanjit.lib.numpy import indexing
from tanjit.lib.values import Array
from tanjit.specialize.fallback.state import place_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values.columns import as_columns
from tanjit.specialize.values.objects import Fields, Obj, Term

CHANGED = "something that the function reads has changed since its first run"
Handler = Callable[[Routine, Sequence[Value]], tuple[Value, ...]]


def record(m: Machine, f: Term, /, *args: Term, **keywords: Term) -> tuple[Term, Obj, bool]:
    """The result, the journal, and whether `f` writes to an array that was there before it."""
    b, home, start, first = m.b, m.b.region, len(m.b.region.statements), next_id()
    outer, logs = b.on_effect, dict[DType, Value]()

    def note(x: Value) -> None:
        if x.dtype not in logs:
            with b.inside(home):
                logs[x.dtype] = b.emit(ops.LIST, type=List((Scalar(x.dtype),)))
        b.perform(ops.PUSH, logs[x.dtype], b.emit(ew.DETACH, x) if x.dtype.kind in "fc" else x)

    def note_element(x: Value, at: Sequence[Value]) -> None:
        note(b.read(x, *at) if x.is_memory else x)

    def perform(routine: Routine, operands: Sequence[Value]) -> tuple[Value, ...]:
        with handling(m, outer):
            results = b.perform(ops.EFFECT, *operands, routine=routine)
        for x in results:
            for n in b.shape(x):
                note(n)
            indexing.for_each(b, b.shape(x), functools.partial(note_element, x))
        return results

    m.derivatives += 1  # later runs are differentiated, and a custom rule's effects may differ from its function's
    try:
        with handling(m, perform):
            result = m.call(f, *args, **keywords)
    finally:
        m.derivatives -= 1
    changes = writes_to_older(b, start, first)
    journal = Fields.of({dtype.name: Array(as_columns(b, log)[0]) for dtype, log in logs.items()})
    return result, m.store.new(dict, journal), changes


def replay(m: Machine, journal: Obj, f: Term, /, *args: Term, **keywords: Term) -> Term:
    b = m.b
    logs = {np.dtype(name): log.ref for name, log in m.store[journal].as_dict().items()}
    cursors = {dtype: b.new(ZERO) for dtype in logs}

    def take(dtype: DType, count: Value) -> Value:
        log = logs.get(dtype) or b.alloc([ZERO], dtype)
        start = b.read(cursors[dtype]) if dtype in cursors else ZERO
        end = b.add(start, count)
        for low, high in ((ZERO, count), (count, b.shape(log)[0]), (end, b.shape(log)[0])):
            b.check(b.emit(ew.LESS_EQUAL, low, high), RuntimeError, CHANGED)
        if dtype in cursors:
            b.write(cursors[dtype], end)
        return b.view(ops.Window(log, (0,), (start,), (ONE,), (count,)))

    def recall(routine: Routine, operands: Sequence[Value]) -> tuple[Value, ...]:
        results = []
        for type, known in routine.infer(operands):
            assert not isinstance(type, List)
            logged = [b.read(take(INT, ONE), ZERO) for _ in known]
            extents = [
                b.emit(ew.MAXIMUM, n, ZERO) if form is None else b.integer(form) for n, form in zip(logged, known)
            ]
            flat = take(type.dtype, arrays.size_of(b, extents))
            is_number = isinstance(type, Scalar)
            results.append(b.read(flat, ZERO) if is_number else b.emit(ops.RESHAPE, b.new(b.read(flat)), *extents))
        if not results:
            return ()
        # They depend on the operands as the routine's own did, so that no derivative is lost without a word.
        stand_in = Identity(name=routine.name, gives=(), count=len(results))
        return b.perform(ops.EXTERN, *results, *routine.inputs(operands), routine=stand_in)

    outer, b.replaying = b.replaying, True
    try:
        with handling(m, recall):
            return m.call(f, *args, **keywords)
    finally:
        b.replaying = outer


def without_effects(m: Machine, what: str, f: Term, /, *args: Term, **keywords: Term) -> Term:
    outer = m.b.on_effect

    def refuse(routine: Routine, operands: Sequence[Value]) -> tuple[Value, ...]:
        if isinstance(routine, Exchange):
            with handling(m, outer):
                return m.b.perform(ops.EFFECT, *operands, routine=routine)
        cause = f"{what} runs its function more than once, and so would repeat `{routine.name}`"
        raise CompileError(cause, "Do that outside the function, and pass its result in.")

    with handling(m, refuse):
        return m.call(f, *args, **keywords)


@contextlib.contextmanager
def handling(m: Machine, handler: Handler | None) -> Iterator[None]:
    outer = m.b.on_effect, m.fallback.outside_journal
    m.b.on_effect, m.fallback.outside_journal = handler, len(place_of(m.stack))
    m.repeats += 1
    try:
        yield
    finally:
        m.b.on_effect, m.fallback.outside_journal = outer


def changed_since(b: Builder, start: int, first: int) -> tuple[Aliases, dict[AliasClass, list[Value]]]:
    """The memory that the open region may change from its statement `start` on, with the roots older than `first`."""
    part = Region(None)
    part.statements = b.region.statements[start:]
    aliases = Aliases(Program(Function("part", part)))
    finished = [function.body for function in callees(part) if not function.body.encloses(b.region)]

    def is_older(x: Value) -> bool:  # what comes from outside is loaded only when it is first used
        if any(body.encloses(x.region) for body in finished):
            return False
        return x.id < first or x in b.root.parameters or not b.region.encloses(x.region)

    groups = dict.fromkeys(aliases[x] for s in part.statements for x in writes(s))
    older = {group: list(filter(is_older, group.roots)) for group in groups}
    return aliases, {group: roots for group, roots in older.items() if roots}


def writes_to_older(b: Builder, start: int, first: int) -> bool:
    return any(isinstance(roots[0].type, Ref) for roots in changed_since(b, start, first)[1].values())
