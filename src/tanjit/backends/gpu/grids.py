"""Find the loops of a nest whose iterations can be work-items.

    loop i < %m:                              for each j < %n at once:
      loop j < %n:                      =>      loop i < %m:
        accumulate %s[j], %a[i, j]                accumulate %s[j], %a[i, j]

A loop qualifies if fusion marked it, or if its iterations never meet. Dependences that meet only to accumulate, as in a
scatter-add, do so atomically. Unlike the CPU's threads, a work-item may raise and allocate.
"""

from __future__ import annotations

from dataclasses import dataclass

from tanjit.analysis.alias import root_of
from tanjit.analysis.dependence import Dependences
from tanjit.analysis.effects import accesses
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import TRUE, Effect, Statement, Value, is_const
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
    (body,), reductions = loop.regions, _reductions(loop, dependences)
    lists = [x for s in body.walk() for x in s.results if isinstance(x.type, List)]
    if reductions is None or not all(
        dependences.is_private(x, body) for x in lists
    ):  # a shared list's count would race
        return None
    nest = [loop]
    while inner := _only_loop(nest[-1], loop, reductions, dependences):
        nest.append(inner)
    meetings = [[] if level.marks.independent else _meetings(level, dependences) for level in nest]
    in_order = bool(reductions) or any(s.op is ops.CHECK for s in body.walk())
    outermost = next((k for k, groups in enumerate(meetings) if groups), len(nest))
    levels = nest[:outermost]
    if not in_order:
        levels += [level for level in nest[outermost:] if not dependences.contended(level, loop)]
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
    """Dependences don't meet in a class of memory of which each writes only the buffers that it has made itself."""

    def is_new(ref: Value) -> bool:
        return bool(root_of(ref).made_by(ops.ALLOC, ops.PACK)) and loop.regions[0].encloses(root_of(ref).region)

    return [
        group
        for group in dependences.contended(loop)
        if not all(is_new(access.ref) for s in group for access in accesses(s) if access.writes)
    ]


def _reductions(loop: Statement, dependences: Dependences) -> tuple[str, ...] | None:
    if loop.marks.independent:
        return loop.marks.reductions
    if dependences.only_sum(loop):
        return ("add",) * len(loop.results[1:])
    (body,), found = loop.regions, []
    for before, after in zip(body.parameters[1:], body.yields[1:]):
        step = after.made_by(ew.ADD, ew.MAXIMUM, ew.MINIMUM)
        unseen = (
            step and before in step.operands and dependences.use_counts[before] == dependences.use_counts[after] == 1
        )
        if not step or not unseen or (step.op is ew.ADD and before.dtype.char in "efF"):  # the order would show
            return None
        found.append(step.op.name)
    return tuple(found) if body.yields[0] is TRUE else None


def _only_loop(
    outer: Statement, head: Statement, reductions: tuple[str, ...], dependences: Dependences
) -> Statement | None:
    """The loop in `outer`, if all else there may be done again by each work-item that has a part of that loop."""
    (body,), (scope,) = outer.regions, head.regions
    inner = next((s for s in body.statements if s.op is ops.LOOP), None)
    if inner is None or scope.encloses(inner.operands[0].region) or inner.regions[0].yields[0] is not TRUE:
        return None
    written = {dependences.aliases[access.ref] for access in accesses(head) if access.writes}
    place = body.statements.index(inner)
    repeatable = all(
        s.op.effect is Effect.PURE
        or s.op is ops.CHECK
        or (s.op in (ops.READ, ops.READ_IF) and dependences.aliases[s.operands[0]] not in written)
        for s in body.statements[:place]
    ) and all(s.op.effect is Effect.PURE for s in body.statements[place + 1 :])
    return inner if repeatable and _passes_totals_on(outer, inner, reductions, dependences) else None


def _passes_totals_on(
    outer: Statement, inner: Statement, reductions: tuple[str, ...], dependences: Dependences
) -> bool:
    """Whether each total of `outer` gets its terms from the same total of `inner`, and none from elsewhere."""
    (body,) = outer.regions
    if _reductions(inner, dependences) != reductions:
        return False
    rows = zip(reductions, body.parameters[1:], body.yields[1:], inner.operands[1:], inner.results[1:])
    for by, before, after, first, last in rows:
        op = ew.TABLE[by]
        joined = after.made_by(op)
        continued = first is before and after is last
        restarted = joined and {*joined.operands} == {before, last} and is_const(first, ew.identity_of(op, first.dtype))
        if dependences.use_counts[last] != 1 or not (continued or restarted):
            return False
    return True


def _can_be_atomic(group: list[Statement]) -> bool:
    return all(
        s.op is ops.ACCUMULATE and s["by"] == group[0]["by"] and real_dtype(s.operands[0].dtype).itemsize >= 4
        for s in group
    )
