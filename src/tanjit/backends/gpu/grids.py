"""Find the loops of a nest whose iterations can be work-items.

    loop i < %m:                              for each j < %n at once:
      loop j < %n:                      =>      loop i < %m:
        accumulate %s[j], %a[i, j]                accumulate %s[j], %a[i, j]

A loop qualifies if fusion marked it, or if its iterations never meet. Iterations that meet only to accumulate, as in a
scatter-add, do so atomically. Unlike the CPU's threads, a work-item may raise and allocate.
"""

from __future__ import annotations

from dataclasses import dataclass

from tanjit.analysis.alias import root_of
from tanjit.analysis.dependence import Dependences
from tanjit.analysis.effects import writes
from tanjit.analysis.reductions import Reduction
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Effect, Statement, Value, is_const
from tanjit.core.operands import Access, Loop
from tanjit.core.types import List, real_dtype

DIMENSIONS = 3


@dataclass(frozen=True)
class Grid:
    loop: Statement
    """The outermost of the nest."""
    levels: tuple[Statement, ...]
    """The loops that are spread over work-items, outermost first. Their limits are known outside the nest."""
    reductions: tuple[str, ...]
    """How each total that the nest carries is combined."""
    atomic: frozenset[Statement] = frozenset()


def grid_of(loop: Statement, dependences: Dependences) -> Grid | None:
    body, reductions = loop.body, _reductions(loop, dependences)
    lists = [x for s in body.walk() for x in s.results if isinstance(x.type, List)]
    # A shared list's count would race.
    if reductions is None or not all(dependences.is_private(x, body) for x in lists):
        return None
    nest = [loop]
    while inner := _only_loop(nest[-1], loop, reductions, dependences):
        nest.append(inner)
    meetings = [[] if level.marks.independent else _meetings(level, dependences) for level in nest]
    in_order = bool(reductions) or any(s.op is ops.CHECK for s in body.walk())
    outermost = next((k for k, groups in enumerate(meetings) if groups), len(nest))
    levels = nest[:outermost]
    if not in_order and outermost < len(nest):
        vectors = [distances for _, distances in dependences.in_nest([[level] for level in nest]) if distances]
        levels += [nest[k] for k in range(outermost, len(nest)) if all(distances[k] == 0 for distances in vectors)]
    atomic: list[Statement] = []
    for level, groups in zip(nest, meetings) if not levels else ():
        if not all(map(_can_be_atomic, groups)):
            break
        levels.append(level)
        atomic += [s for group in groups for s in group]
    if len(levels) > DIMENSIONS:  # the last has the shortest strides
        levels = levels[:DIMENSIONS] if in_order else [*levels[: DIMENSIONS - 1], levels[-1]]
    return Grid(loop, tuple(levels), reductions, frozenset(atomic)) if levels else None


def _meetings(loop: Statement, dependences: Dependences) -> list[list[Statement]]:
    """Iterations don't meet in a class of memory of which each writes only the buffers that it has made itself."""

    def is_new(ref: Value) -> bool:
        return bool(root_of(ref).made_by(ops.ALLOC, ops.PACK)) and loop.body.encloses(root_of(ref).region)

    return [group for group in dependences.contended(loop) if not all(is_new(x) for s in group for x in writes(s))]


def _reductions(s: Statement, dependences: Dependences) -> tuple[str, ...] | None:
    """Besides plain sums, a device takes the reductions that are one operation an iteration."""
    loop = Loop.of(s)
    if s.marks.independent or dependences.only_sum(s):
        return s.marks.reductions or ("add",) * len(loop.results)
    found = [
        step.op.name
        for x in loop.carried
        if (step := x.next.made_by(ew.ADD, ew.MAXIMUM, ew.MINIMUM)) and x.parameter in step.operands
        if step.op is not ew.ADD or x.next.dtype.char not in "efF"  # the order would show
        if Reduction(x, step.op).is_unobserved(dependences.use_counts)
    ]
    return tuple(found) if loop.is_counted and len(found) == len(loop.results) else None


def _only_loop(
    outer: Statement, head: Statement, reductions: tuple[str, ...], dependences: Dependences
) -> Statement | None:
    """The loop in `outer`, if all else there may be done again by each work-item that has a part of that loop."""
    body, scope = outer.body, head.body
    inner = next((s for s in body.statements if s.op is ops.LOOP), None)
    if inner is None or scope.encloses(Loop.of(inner).limit.region) or not Loop.of(inner).is_counted:
        return None
    written = {dependences.aliases[ref] for ref in writes(head)}
    place = body.statements.index(inner)
    repeatable = all(
        s.op.effect is Effect.PURE
        or s.op is ops.CHECK
        or (s.op in (ops.READ, ops.READ_IF) and dependences.aliases[Access.of(s).ref] not in written)
        for s in body.statements[:place]
    ) and all(s.op.effect is Effect.PURE for s in body.statements[place + 1 :])
    return inner if repeatable and _passes_totals_on(outer, inner, reductions, dependences) else None


def _passes_totals_on(
    outer: Statement, inner: Statement, reductions: tuple[str, ...], dependences: Dependences
) -> bool:
    """Whether each total of `outer` gets its terms from the same total of `inner`, and none from elsewhere."""
    if _reductions(inner, dependences) != reductions:
        return False
    for by, total, part in zip(reductions, Loop.of(outer).carried, Loop.of(inner).carried):
        op = ew.TABLE[by]
        continued = part.first is total.parameter and total.next is part.result
        joined = (step := total.next.made_by(op)) and {*step.operands} == {total.parameter, part.result}
        restarted = joined and is_const(part.first, ew.identity_of(op, part.first.dtype))
        if dependences.use_counts[part.result] != 1 or not (continued or restarted):
            return False
    return True


def _can_be_atomic(group: list[Statement]) -> bool:
    return all(
        s.op is ops.ACCUMULATE and s["by"] == group[0]["by"] and real_dtype(Access.of(s).ref.dtype).itemsize >= 4
        for s in group
    )
