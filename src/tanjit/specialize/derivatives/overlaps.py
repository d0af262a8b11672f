"""A transform's function works on copies of its arrays. Where it could tell that, because two overlap, it raises."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import cast

from tanjit.analysis.alias import AliasClass, Aliases
from tanjit.analysis.effects import accesses
from tanjit.analysis.memory import captured_memory
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.faults import Fault
from tanjit.core.nodes import Function, Program, Region, Statement, Value
from tanjit.core.types import List, Ref
from tanjit.errors import CompileError
from tanjit.lib.values import Array
from tanjit.specialize.arrays.records import are_other_fields
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.copies import privately_copied
from tanjit.specialize.values.objects import Fields, Growing, Obj, Term, leaves
from tanjit.specialize.values.private_copies import MISREAD

_FAULT = Fault(ValueError, ("an array that the function writes to overlaps another that it uses: pass a copy",))


def require_apart(m: Machine, body: Region, originals: Mapping[Value, Value], *, if_strided: bool = True) -> None:
    """`originals` has the caller's array or run-time list for each copy.

    The test is of bounds, which two columns fail though they share nothing. Such a pair is tested only `if_strided`.
    This can't wait for the passes. To those, a write to a copy is dead if it is the original that is read.
    """
    b, outermost = m.b, m.store.private.original_of

    def check(given: list[tuple[Value, Value]]) -> None:
        pairs = {frozenset(pair): pair for pair in (*given, *((outermost(x), outermost(y)) for x, y in given))}
        tested = [pair for pair in pairs.values() if if_strided or any(x.ref.layout.dense for x in pair)]
        if overlaps := [b.emit(ops.OVERLAPS, *pair) for pair in tested if not are_other_fields(m, *pair)]:
            is_apart = b.emit(ew.NOT, functools.reduce(functools.partial(b.emit, ew.OR), overlaps))
            b.perform(ops.CHECK, is_apart, fault=_FAULT)

    own = {x for s in body.statements for x in s.results}
    captured = [x for x in captured_memory(body) if b.region.sees(x) and x not in own and x not in originals]
    order, copies = _Order(body), _arrays(originals)
    if not order.first_write:
        return
    pairs = itertools.chain(itertools.combinations(copies, 2), itertools.product(copies, _arrays(captured)))
    check([(originals[x], originals.get(y, y)) for x, y in pairs if order.tells_apart(x, y)])
    lists = [(x, y) for x, given in originals.items() if isinstance(x.type, List) for y in (given, outermost(given))]
    if any(order.tells_apart(*pair) for pair in lists):
        raise CompileError(MISREAD, "Use the argument throughout.", b.position)
    listed = order.aliases.within(x for x in captured if isinstance(x.type, List))
    fetches = [s for s in body.walk() if s.op is ops.GET and order.aliases[s.operands[0]] in listed]
    for s in (s for s in fetches if _arrays(s.results)):
        with _after(b, s):
            check([(originals[x], y) for x in copies for y in _arrays(s.results) if order.tells_apart(x, y)])


def lists_among(m: Machine, copies: Iterable[tuple[Obj, Obj]]) -> dict[Value, Value]:
    """For each copy of a run-time list, its original."""
    pairs = ([m.store.lookup(m.store.contents, obj) for obj in pair] for pair in copies)
    return {new.items: old.items for old, new in pairs if isinstance(old, Growing) and isinstance(new, Growing)}


def _arrays(values: Iterable[Value]) -> list[Value]:
    return [x for x in values if isinstance(x.type, Ref)]


class _Order:
    """Which statement of a region is the first that may write to an array, and which the last that may read it."""

    def __init__(self, body: Region) -> None:
        self.aliases = Aliases(Program(Function("body", body)))
        self.first_write: dict[AliasClass, int] = {}
        self.last_read: dict[AliasClass, int] = {}
        for k, s in enumerate(body.statements):
            for access in accesses(s):
                if access.writes:
                    self.first_write.setdefault(self.aliases[access.ref], k)
                else:
                    self.last_read[self.aliases[access.ref]] = k
        self.last_read |= dict.fromkeys(self.aliases.within(body.yields), len(body.statements))

    def tells_apart(self, x: Value, y: Value) -> bool:
        """Whether one may be read after the other is written to. Of two lists, it is their arrays that count."""
        ours, theirs = (self.aliases.contents(z) if isinstance(z.type, List) else [self.aliases[z]] for z in (x, y))
        orders = itertools.chain(itertools.product(ours, theirs), itertools.product(theirs, ours))
        return any(self.first_write.get(first, math.inf) <= self.last_read.get(then, -1) for first, then in orders)


@contextlib.contextmanager
def _after(b: Builder, s: Statement) -> Iterator[None]:
    region = cast(Region, s.results[0].region)
    end = len(region.statements)
    with b.inside(region):
        yield
    place = region.statements.index(s) + 1
    region.statements[place:] = [*region.statements[end:], *region.statements[place:end]]


def call_on_copies(m: Machine, f: Term, /, *args: Term, **keywords: Term) -> Term:
    """What a `grad` region does for its function, where there is none."""
    made, objects, arrays = privately_copied(m, (args, Fields.of(keywords)))
    positional, named = cast(tuple[tuple[Term, ...], Fields], made)
    start, part = len(m.b.region.statements), Region(None)
    originals = {copy.ref: original.ref for original, copy in arrays.items()} | lists_among(m, objects.items())
    with m.store.private.calling(objects.items(), originals):
        result = m.call(f, *positional, **named.as_dict())
    part.statements = m.b.region.statements[start:]
    part.yields = tuple(x.ref for x in leaves(result) if isinstance(x, Array))
    require_apart(m, part, originals, if_strided=False)
    return result
