"""Mark the user's own loops `vector` and `parallel` where their trips are proved independent.

    loop i < %n:                       loop i < %n, vector, parallel, reductions=(add,):
      write %y[i], exp(%x[i])    =>      the same
      %s = add %s, %y[i]

Trips are independent if the loop can't raise or leave early, all that it carries are sums, and memory that it writes
is everywhere reached through one and the same index that moves with the counter.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from tanjit.analysis.alias import AliasClass, Aliases
from tanjit.analysis.memory import Access, accesses
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.affine import Affine
from tanjit.core.nodes import TRUE, Effect, Program, Region, Statement, Value, uses
from tanjit.opt.scalarize import is_small

_ELEMENTS = (ops.READ, ops.READ_IF, ops.WRITE, ops.ACCUMULATE)


@dataclass(frozen=True)
class Obstacle:
    """Why a loop's trips must run in order, in words for `explain`."""

    cause: str
    """Empty where it is the effect of the statement."""
    statement: Statement | None


def mark_independent(program: Program) -> Program:
    aliases = Aliases(program)
    counts = Counter(x for s in program.walk() for x in uses(s))
    for function in program.functions():
        _mark(function.body, aliases, counts, threaded=False)
    return program


def _mark(region: Region, aliases: Aliases, counts: Counter[Value], threaded: bool) -> None:
    for s in region.statements:
        if s.op is ops.LOOP and not s.attributes and not any(obstacles(s, aliases, counts)):
            (body,) = s.regions
            straight = all(isinstance(inner.op, ew.Elementwise) or inner.op in _ELEMENTS for inner in body.statements)
            s.attributes = {"vector": straight, "parallel": True, "reductions": ("add",) * len(body.yields[1:])}
        if threaded and s.attributes.get("parallel"):
            s.attributes = s.attributes | {"parallel": False}
        for inner in s.regions:
            _mark(inner, aliases, counts, threaded or bool(s.attributes.get("parallel")))


def obstacles(loop: Statement, aliases: Aliases, counts: Counter[Value]) -> Iterator[Obstacle]:
    (body,) = loop.regions
    if body.yields[0] is not TRUE:
        yield Obstacle("its trip count is not known when it starts", body.yields[0].statement)
    for x, y in zip(body.parameters[1:], body.yields[1:]):
        if not _is_sum(x, y, counts):
            yield Obstacle("each trip needs a value from the trip before", y.statement)
    touched: defaultdict[AliasClass, list[Access]] = defaultdict(list)
    writers: dict[AliasClass, Statement] = {}
    for s in body.walk():
        private = s.op in (ops.ALLOC, ops.PACK) and is_small(s.result) and aliases[s.result].is_local
        plain = (
            s.op.effect is Effect.PURE or s.op in _ELEMENTS or (s.regions and not any(x.is_memory for x in s.results))
        )
        if not (private or plain):
            yield Obstacle("", s)
        if s.op in _ELEMENTS:
            (access,) = accesses(s)
            touched[aliases[access.ref]].append(
                access if s.op is not ops.READ_IF else Access(access.ref, s.operands[2:], False)
            )
            if access.writes:
                writers.setdefault(aliases[access.ref], s)
    for owner, writer in writers.items():
        private = owner.is_local and body.encloses(owner.roots[0].region)
        if not private and not _keeps_to_its_own(touched[owner], body):
            yield Obstacle("one trip may write what another uses", writer)


def _keeps_to_its_own(group: list[Access], body: Region) -> bool:
    ref = group[0].ref
    if body.encloses(ref.region) or any(access.ref is not ref for access in group):
        return False
    columns = ({index.form for index in column} for column in zip(*(access.indices for access in group)))
    return any(len(forms) == 1 and _moves(forms.pop(), body) for forms in columns)


def _moves(form: Affine, body: Region) -> bool:
    inside = [atom for atom in form.terms if not isinstance(atom.source, int) and body.encloses(atom.source.region)]
    return inside == [body.parameters[0].form.newest]


def _is_sum(first: Value, last: Value, counts: Counter[Value]) -> bool:
    """Whether `last` is `first` plus terms, and nothing looks at the total on the way."""
    if first.is_memory or first.dtype.char not in "dDlq" or counts[last] != 1:
        return False
    s = last.statement
    if last is first or s is None or last.region is not first.region:
        return last is first
    if s.op is ops.LOOP:
        k, (body,) = s.results.index(last), s.regions
        return k > 0 and _is_sum(body.parameters[k], body.yields[k], counts) and _is_sum(first, s.operands[k], counts)
    totals = s.operands if s.op is ew.ADD else s.operands[:1] if s.op is ew.SUBTRACT else ()
    return any(_is_sum(first, x, counts) for x in totals)
