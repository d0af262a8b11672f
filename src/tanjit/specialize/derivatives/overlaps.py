"""A transform's function works on copies of its arrays. Where it could tell that, because two overlap, it raises."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Set
from typing import cast

from tanjit.analysis.alias import AliasClass, Aliases
from tanjit.analysis.effects import accesses
from tanjit.analysis.memory import captured_memory
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.faults import Fault
from tanjit.core.nodes import Function, Program, Region, Value
from tanjit.core.types import Ref
from tanjit.lib.values import Array
from tanjit.specialize.arrays.records import are_other_fields
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.copies import privately_copied
from tanjit.specialize.values.objects import Fields, Term, leaves

_FAULT = Fault(ValueError, ("an array that the function writes to overlaps another that it uses: pass a copy",))


def require_apart(m: Machine, body: Region, originals: Mapping[Value, Value], *, if_strided: bool = True) -> None:
    """`originals` has the caller's array for each copy.

    The test is of bounds, which two columns fail though they share nothing. Such a pair is tested only `if_strided`.
    This can't wait for the passes. To those, a write to a copy is dead if it is the original that is read.
    """
    b, outermost = m.b, m.store.private.original_of
    given = [(originals.get(x, x), originals.get(y, y)) for x, y in _must_differ(b, body, originals.keys())]
    pairs = {frozenset(pair): pair for pair in (*given, *((outermost(x), outermost(y)) for x, y in given))}
    tested = [pair for pair in pairs.values() if if_strided or any(x.ref.layout.dense for x in pair)]
    if overlaps := [b.emit(ops.OVERLAPS, *pair) for pair in tested if not are_other_fields(m, *pair)]:
        b.perform(ops.CHECK, b.emit(ew.NOT, functools.reduce(functools.partial(b.emit, ew.OR), overlaps)), fault=_FAULT)


def _must_differ(b: Builder, body: Region, copies: Set[Value]) -> list[tuple[Value, Value]]:
    """Each array that is written to, with each that may be read after that. One of a pair is a copy."""
    aliases = Aliases(Program(Function("body", body)))
    first_write: dict[AliasClass, int] = {}
    last_read: dict[AliasClass, int] = {}
    for k, s in enumerate(body.statements):
        for access in accesses(s):
            if access.writes:
                first_write.setdefault(aliases[access.ref], k)
            else:
                last_read[aliases[access.ref]] = k
    last_read |= dict.fromkeys(aliases.within(body.yields), len(body.statements))
    own = {x for s in body.statements for x in s.results}
    captured = [x for x in captured_memory(body) if b.region.sees(x) and x not in own]
    arrays = [x for x in dict.fromkeys((*copies, *captured)) if isinstance(x.type, Ref)]
    return [
        (x, y)
        for x, y in itertools.product([x for x in arrays if aliases[x] in first_write], arrays)
        if x is not y and (x in copies or y in copies) and first_write[aliases[x]] <= last_read.get(aliases[y], -1)
    ]


def call_on_copies(m: Machine, f: Term, /, *args: Term, **keywords: Term) -> Term:
    """What a `grad` region does for its function, where there is none."""
    made, objects, arrays = privately_copied(m, (args, Fields.of(keywords)))
    positional, named = cast(tuple[tuple[Term, ...], Fields], made)
    start, part = len(m.b.region.statements), Region(None)
    originals = {copy.ref: original.ref for original, copy in arrays.items()}
    with m.store.private.calling(objects.items(), originals):
        result = m.call(f, *positional, **named.as_dict())
    part.statements = m.b.region.statements[start:]
    part.yields = tuple(x.ref for x in leaves(result) if isinstance(x, Array))
    require_apart(m, part, originals, if_strided=False)
    return result
