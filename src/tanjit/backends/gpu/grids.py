"""Find the loops of a nest whose iterations can be work-items.

    loop i < %m:                              for each j < %n at once:
      loop j < %n:                      =>      loop i < %m:
        accumulate %s[j], %a[i, j]                accumulate %s[j], %a[i, j]

A loop qualifies if a pass marked it, or if its iterations never meet. Iterations that meet only to accumulate, as in a
scatter-add, do so atomically. A triangle gets the rectangle around it. Unlike the CPU's threads, a work-item may raise
and allocate.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tanjit.analysis.alias import root_of
from tanjit.analysis.dependence import Dependences
from tanjit.analysis.effects import writes
from tanjit.analysis.footprints import Nest
from tanjit.analysis.memory import footprint
from tanjit.analysis.reductions import Reduction, choice
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import ONE, ZERO, Const, Effect, Region, Statement, Value, is_const
from tanjit.core.operands import Access, Carried, Loop
from tanjit.core.types import List, real_dtype

DIMENSIONS = 3
Loops = Sequence[Statement]
Count = dict[Value, int]
"""A sum of multiples of ints."""


@dataclass(frozen=True)
class Grid:
    loop: Statement
    """The outermost of the nest."""
    levels: tuple[Statement, ...]
    """The loops that are spread over work-items, outermost first."""
    counts: dict[Statement, Count]
    """The most iterations of each, by what is known outside the nest. The first is that of neighbouring work-items."""
    reductions: tuple[str, ...]
    """How each total that the nest carries is combined."""
    atomic: frozenset[Statement] = frozenset()

    @property
    def sizes(self) -> list[Value]:
        """What the host must know to launch it."""
        return [Loop.of(self.loop).limit, *(x for count in self.counts.values() for x in count)]

    @property
    def is_plain(self) -> bool:
        """Whether it is a rectangle of straight-line code."""
        inside = (s for s in self.loop.body.walk() if s not in self.levels)
        varies = any(self.loop.body.encloses(Loop.of(level).limit.region) for level in self.levels)
        return not (varies or self.atomic or any(s.regions or s.op is ops.CHECK for s in inside))

    def dimension(self, level: Statement) -> int:
        return list(self.counts).index(level)


def grid_of(loop: Statement, dependences: Dependences, is_enough: Callable[[Loops, Loops], bool]) -> Grid | None:
    """`is_enough` says whether some levels give enough parallelism, if each work-item runs the others itself."""
    body, reductions = loop.body, reductions_of(loop, dependences)
    lists = [x for s in body.walk() for x in s.results if isinstance(x.type, List)]
    # A shared list's count would race.
    if reductions is None or not all(dependences.is_private(x, body) for x in lists):
        return None
    nest = perfect_nest(loop, reductions, dependences)
    conflicting = [conflicts(level, dependences) for level in nest]
    in_order = bool(reductions) or any(s.op is ops.CHECK for s in body.walk())
    outermost = next((k for k, groups in enumerate(conflicting) if groups), len(nest))
    levels = nest[:outermost]
    if not in_order and outermost < len(nest):
        vectors = [distances for _, distances in dependences.in_nest([[level] for level in nest]) if distances]
        levels += [nest[k] for k in range(outermost, len(nest)) if all(distances[k] == 0 for distances in vectors)]
    atomic: list[Statement] = []
    shared = next((k for k, groups in enumerate(conflicting) if not all(map(can_be_atomic, groups))), len(nest))
    left = [level for level in nest[:shared] if level not in levels]
    if left and not (levels and is_enough(levels, left)) and set(levels) <= set(nest[:shared]):
        levels, atomic = nest[:shared], [s for groups in conflicting[:shared] for group in groups for s in group]
    if len(levels) > DIMENSIONS:  # the last has the shortest strides
        levels = levels[:DIMENSIONS] if in_order else [*levels[: DIMENSIONS - 1], levels[-1]]
    by_speed = sorted(reversed(levels), key=lambda level: -unit_strides(level))
    counts = {level: count for level in by_speed if (count := bound(Loop.of(level).limit, body))}
    return Grid(loop, tuple(levels), counts, reductions, frozenset(atomic)) if levels else None


def conflicts(loop: Statement, dependences: Dependences) -> list[list[Statement]]:
    """The groups of accesses in which two iterations may touch one element, and one of them write it.

    There is none for a class of memory of which each iteration writes only the buffers that it has made itself.
    """

    def is_new(ref: Value) -> bool:
        return bool(root_of(ref).made_by(ops.ALLOC, ops.PACK)) and loop.body.encloses(root_of(ref).region)

    if loop.marks.independent and not loop.marks.sums:
        return []
    groups = [group for group in dependences.contended(loop) if not all(is_new(x) for s in group for x in writes(s))]
    return list(filter(can_be_atomic, groups)) if loop.marks.independent else groups


def can_be_atomic(group: list[Statement]) -> bool:
    return all(
        s.op is ops.ACCUMULATE and s["by"] == group[0]["by"] and real_dtype(Access.of(s).ref.dtype).itemsize >= 4
        for s in group
    )


def unit_strides(loop: Statement) -> int:
    """How many of its accesses go to the next element in the next iteration. Those coalesce among work-items."""
    counter, found = loop.body.counter.form.newest, 0
    for access in (Access.of(s) for s in loop.body.walk() if s.op in ops.ACCESSES):
        place = footprint(access.ref, access.indices)
        if place.base.rank and not loop.body.encloses(place.base.region):
            axis = place.base.ref.order[-1]
            own = place.axes[axis]
            index = place.starts[axis] if own is None else place.starts[axis] + access.indices[own].form
            found += abs(index.terms.get(counter, 0)) == 1
    return found


# Totals


def reductions_of(s: Statement, dependences: Dependences) -> tuple[str, ...] | None:
    """How each value that a loop carries is combined, if they all are reductions."""
    loop = Loop.of(s)
    if s.marks.independent:
        return s.marks.reductions
    found = [op.name for x in loop.carried if (op := combiner(x, dependences))]
    return tuple(found) if loop.is_counted and len(found) == len(loop.results) else None


def combiner(x: Carried, dependences: Dependences) -> ew.Elementwise | None:
    if x.first.is_memory:
        return None
    kind, is_short = x.first.dtype.kind, x.first.dtype.char in "efF"  # then the order of a sum would show
    sums = [ew.ADD] * (not is_short or ew.ADD in (dependences.combiner(x),))
    for op in (*sums, *[ew.MAXIMUM, ew.MINIMUM] * (kind != "c"), *[ew.MULTIPLY] * (kind in "iu")):
        reduction = Reduction(x, op)
        if reduction.is_unobserved(dependences.use_counts) and is_orderless(reduction):
            return op
    return None


def is_orderless(reduction: Reduction) -> bool:
    """For an extreme of floats, each comparison must keep the total unless the term beats it, as it does for a NaN."""
    if reduction.op not in (ew.MAXIMUM, ew.MINIMUM) or reduction.carried.first.dtype.kind != "f":
        return True
    for x in reduction.totals:
        condition, *sides = choice(x) or [None]
        if sides and not all(side in reduction.totals for side in sides):
            test = condition and condition.made_by(ew.LESS, ew.LESS_EQUAL)
            if not test or sides[0] in reduction.totals:
                return False
    return True


# Nests


def perfect_nest(loop: Statement, reductions: tuple[str, ...], dependences: Dependences) -> list[Statement]:
    """It and the loops inside, as far as all else may be done again by each work-item that has a part of them."""
    nest = [loop]
    while inner := next((s for s in nest[-1].body.statements if s.op is ops.LOOP), None):
        statements = nest[-1].body.statements
        place = statements.index(inner)
        if not (
            Loop.of(inner).is_counted
            and bound(Loop.of(inner).limit, loop.body)
            and all(s.op.effect is Effect.PURE for s in statements[place + 1 :])
            and all(s.op is ops.CHECK or is_repeatable(s, loop, dependences) for s in statements[:place])
            and _passes_totals_on(nest[-1], inner, reductions, dependences)
        ):
            break
        nest.append(inner)
    return nest


def is_repeatable(s: Statement, loop: Statement, dependences: Dependences) -> bool:
    """Whether it gives the same at any time while the loop runs."""
    if s.op not in (ops.READ, ops.READ_IF):
        return s.op.effect is Effect.PURE
    ref, aliases = Access.of(s).ref, dependences.aliases
    if not any(aliases[x] is aliases[ref] for x in writes(loop)):
        return True
    nest = Nest([[loop.body]], dependences.facts)
    touches = [x for x in nest.touches() if aliases[x.access.ref] is aliases[ref]]
    if any(nest.is_inner(root_of(x.access.ref)) for x in touches):
        return False
    read = [x for x in touches if x.statement is s]
    stores = (x for x in touches if x.access.writes and aliases.may_alias(x.access.ref, ref))
    return all(nest.distances([x], read) is None for x in stores)


def bound(limit: Value, scope: Region) -> Count | None:
    """The most that it is in any iteration, if only the counters of the nest make it vary."""
    if (clamp := limit.made_by(ew.MAXIMUM)) and scope.encloses(limit.region) and is_const(clamp.operands[1], 0):
        limit = clamp.operands[0]
    terms = defaultdict(int, {limit: 1})
    while inner := [x for x in terms if scope.encloses(x.region)]:
        factor = terms.pop(x := max(inner, key=lambda x: x.id))
        if (parts := _at_most(x, scope, is_added=factor > 0) if factor else []) is None:
            return None
        for y, k in parts:
            terms[y] += k * factor
    return dict(terms) or {ZERO: 1}


def _at_most(x: Value, scope: Region, *, is_added: bool) -> list[tuple[Value, int]] | None:
    """Multiples of earlier values whose sum is no less, or no more unless it `is_added`."""
    if x.region and x.region.repeats and x is x.region.counter and x.region.parent:
        loop = next(s for s in x.region.parent.statements if x.region in s.regions)
        return [(Loop.of(loop).limit, 1), (ONE, -1)] if is_added else []
    if s := x.made_by(ew.MINIMUM if is_added else ew.MAXIMUM):
        return [(min(s.operands, key=lambda y: scope.encloses(y.region)), 1)]
    if not (s := x.made_by(ew.ADD, ew.SUBTRACT, ew.MULTIPLY)) or any(atom.source is x for atom in x.form.terms):
        return None
    if s.op is ew.MULTIPLY:
        y, factor = sorted(s.operands, key=lambda y: isinstance(y, Const))
        return [(y, int(factor.value))] if isinstance(factor, Const) else None
    return [(s.operands[0], 1), (s.operands[1], 1 if s.op is ew.ADD else -1)]


def _passes_totals_on(
    outer: Statement, inner: Statement, reductions: tuple[str, ...], dependences: Dependences
) -> bool:
    """Whether each total of `outer` gets its terms from the same total of `inner`, and none from elsewhere."""
    if reductions_of(inner, dependences) != reductions:
        return False
    for by, total, part in zip(reductions, Loop.of(outer).carried, Loop.of(inner).carried):
        op = ew.TABLE[by]
        continued = part.first is total.parameter and total.next is part.result
        joined = (step := total.next.made_by(op)) and {*step.operands} == {total.parameter, part.result}
        restarted = joined and is_const(part.first, ew.identity_of(op, part.first.dtype))
        if dependences.use_counts[part.result] != 1 or not (continued or restarted):
            return False
    return True
