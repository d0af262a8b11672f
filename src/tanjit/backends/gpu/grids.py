"""Find the loops of a nest whose iterations can be work-items.

    loop i < %m:                              for each j < %n at once:
      loop j < %n:                      =>      loop i < %m:
        accumulate %s[j], %a[i, j]                accumulate %s[j], %a[i, j]

A loop qualifies if a pass marked it, or if its iterations never meet. Iterations that meet only to accumulate, as in a
scatter-add, do so atomically. A triangle gets the rectangle around it. Unlike the CPU's threads, a work-item may raise
and allocate.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tanjit.analysis.alias import root_of
from tanjit.analysis.dependence import Dependences
from tanjit.analysis.effects import writes
from tanjit.analysis.footprints import Nest
from tanjit.analysis.memory import footprint
from tanjit.analysis.reductions import Reduction
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Effect, Region, Statement, Value, is_const
from tanjit.core.operands import Access, Carried, Loop
from tanjit.core.symbolic.affine import Affine
from tanjit.core.types import List, real_dtype

DIMENSIONS = 3
Loops = Sequence[Statement]


@dataclass(frozen=True)
class Grid:
    loop: Statement
    """The outermost of the nest."""
    levels: tuple[Statement, ...]
    """The loops that are spread over work-items, outermost first."""
    counts: dict[Statement, Affine]
    """The most iterations of each, by what is known outside the nest. The first is that of neighbouring work-items."""
    reductions: tuple[str, ...]
    """How each total that the nest carries is combined."""
    atomic: frozenset[Statement] = frozenset()

    def dimension(self, level: Statement) -> int:
        return list(self.counts).index(level)


def grid_of(loop: Statement, dependences: Dependences, is_enough: Callable[[Loops, Loops], bool]) -> Grid | None:
    """`is_enough` says whether some levels do, if each work-item is left with the others."""
    body, reductions = loop.body, reductions_of(loop, dependences)
    lists = [x for s in body.walk() for x in s.results if isinstance(x.type, List)]
    # A shared list's count would race.
    if reductions is None or not all(dependences.is_private(x, body) for x in lists):
        return None
    nest = perfect_nest(loop, reductions, dependences)
    met = [meetings(level, dependences) for level in nest]
    in_order = bool(reductions) or any(s.op is ops.CHECK for s in body.walk())
    outermost = next((k for k, groups in enumerate(met) if groups), len(nest))
    levels = nest[:outermost]
    if not in_order and outermost < len(nest):
        vectors = [distances for _, distances in dependences.in_nest([[level] for level in nest]) if distances]
        levels += [nest[k] for k in range(outermost, len(nest)) if all(distances[k] == 0 for distances in vectors)]
    atomic: list[Statement] = []
    shared = next((k for k, groups in enumerate(met) if not all(map(can_be_atomic, groups))), len(nest))
    left = [level for level in nest[:shared] if level not in levels]
    if left and not (levels and is_enough(levels, left)) and set(levels) <= set(nest[:shared]):
        levels, atomic = nest[:shared], [s for groups in met[:shared] for group in groups for s in group]
    if len(levels) > DIMENSIONS:  # the last has the shortest strides
        levels = levels[:DIMENSIONS] if in_order else [*levels[: DIMENSIONS - 1], levels[-1]]
    by_speed = sorted(reversed(levels), key=lambda level: -unit_strides(level))
    counts = {level: count for level in by_speed if (count := _bound(Loop.of(level).limit.form, body))}
    return Grid(loop, tuple(levels), counts, reductions, frozenset(atomic)) if levels else None


def meetings(loop: Statement, dependences: Dependences) -> list[list[Statement]]:
    """Iterations don't meet in a class of memory of which each writes only the buffers that it has made itself."""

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
    found = [op.name for x in loop.carried if (op := _combiner(x, dependences))]
    return tuple(found) if loop.is_counted and len(found) == len(loop.results) else None


def _combiner(x: Carried, dependences: Dependences) -> ew.Elementwise | None:
    if x.first.is_memory:
        return None
    kind, is_short = x.first.dtype.kind, x.first.dtype.char in "efF"  # then the order of a sum would show
    sums = [ew.ADD] * (not is_short or ew.ADD in (dependences.combiner(x),))
    for op in (*sums, *[ew.MAXIMUM, ew.MINIMUM] * (kind != "c"), *[ew.MULTIPLY] * (kind in "iu")):
        reduction = Reduction(x, op)
        if reduction.is_unobserved(dependences.use_counts) and (kind != "f" or _skips_nans(reduction)):
            return op
    return None


def _skips_nans(reduction: Reduction) -> bool:
    """Whether each comparison keeps the total unless the term beats it. Otherwise it matters where a NaN comes."""
    tests = [s for x in reduction.totals if (s := x.made_by(ew.LESS, ew.LESS_EQUAL))]
    terms = [s.operands[reduction.op is ew.MAXIMUM] for s in tests]
    choices = [x for x in reduction.totals if x.made_by(ew.WHERE, ops.IF)]
    return reduction.op is ew.ADD or (not any(x in reduction.totals for x in terms) and len(choices) <= len(tests))


# Nests


def perfect_nest(loop: Statement, reductions: tuple[str, ...], dependences: Dependences) -> list[Statement]:
    """It and the loops inside, as far as all else may be done again by each work-item that has a part of them."""
    nest = [loop]
    while inner := next((s for s in nest[-1].body.statements if s.op is ops.LOOP), None):
        statements = nest[-1].body.statements
        place = statements.index(inner)
        if not (
            Loop.of(inner).is_counted
            and _bound(Loop.of(inner).limit.form, loop.body)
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


def _bound(limit: Affine, scope: Region) -> Affine | None:
    """The most that it is in any iteration, if only the counters of the nest make it vary."""
    while scope.varies(limit):
        atom = max((x for x in limit.terms if scope.encloses(x.region)), key=lambda x: x.id)
        x, grows = atom.source, limit.terms[atom] > 0
        clamp = x.made_by(ew.MAXIMUM, ew.MINIMUM) if atom.axis is None else None
        if atom.axis is None and x.region.repeats and x is x.region.counter:
            limit = limit.substitute(atom, atom.constraints[0] + Affine.of(atom) if grows else Affine(0))
        elif clamp and clamp.op is ew.MAXIMUM and limit == Affine.of(atom) and is_const(clamp.operands[1], 0):
            limit = clamp.operands[0].form
        elif clamp and (clamp.op is ew.MINIMUM) == grows:
            limit = limit.substitute(atom, min((y.form for y in clamp.operands), key=scope.varies))
        else:
            return None
    return limit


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
