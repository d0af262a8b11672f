"""Whether the trips of a loop can meet: in what it carries, or in memory.

They can't if all that it carries are sums, and each trip keeps to a slab of its own in the memory that the loop
writes. What else a trip may do, such as raise or allocate, is for the caller to judge.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence

from tanjit.analysis.alias import AliasClass, Aliases
from tanjit.analysis.memory import Access, Footprint, accesses, footprint
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.affine import Affine, Atom
from tanjit.core.facts import Facts
from tanjit.core.nodes import TRUE, Program, Region, Statement, Value, uses


class Trips:
    def __init__(self, program: Program) -> None:
        self.aliases, self.facts = Aliases(program), program.facts
        self.use_counts = Counter(x for s in program.walk() for x in uses(s))
        self.contended = functools.cache(self._contended)

    def only_sum(self, loop: Statement) -> bool:
        """Whether the loop never leaves early, and carries nothing but sums."""
        (body,) = loop.regions
        return body.yields[0] is TRUE and all(map(self.is_sum, body.parameters[1:], body.yields[1:]))

    def is_private(self, memory: Value, body: Region) -> bool:
        """Whether it is made anew each time that `body` runs, and is not seen outside."""
        return all(body.encloses(root.region) for root in self.aliases[memory].roots)

    def _contended(self, loop: Statement, outer: Statement | None = None) -> list[list[Statement]]:
        """For each class of memory in which two trips may meet, the statements that touch it.

        With `outer`, a loop around this one, the two may also belong to different trips of that.
        """
        (body,), (scope,) = loop.regions, (outer or loop).regions
        touched: defaultdict[AliasClass, list[tuple[Statement, Region, Access]]] = defaultdict(list)
        for region in (scope, *(inner for s in scope.walk() for inner in s.regions)):
            for s in region.statements:
                for access in () if s.regions else accesses(s):
                    exact = Access(access.ref, s.operands[2:], writes=False) if s.op is ops.READ_IF else access
                    touched[self.aliases[access.ref]].append((s, region, exact))
        counter = body.parameters[0].form.newest
        return [
            [s for s, _, _ in group]
            for group in touched.values()
            if any(access.writes for _, _, access in group)
            and not self.is_private(group[0][2].ref, body)
            and not _keeps_to_its_own([(region, access) for _, region, access in group], counter, scope, self.facts)
        ]

    def is_sum(self, first: Value, last: Value) -> bool:
        """Whether `last` is `first` plus terms, and nothing looks at the total on the way."""
        if first.is_memory or first.dtype.char not in "dDlq":
            return False
        chain = _Chain(first)
        return chain.reaches(last) and all(self.use_counts[x] == n for x, n in chain.uses_from(last).items())


def only_adds(group: list[Statement]) -> bool:
    return all(s.op is ops.ACCUMULATE and s["by"] == "add" for s in group)


class _Chain:
    """The running totals that lead from one that a loop carries to its next value."""

    def __init__(self, first: Value) -> None:
        self.body = first.region
        self.before: dict[Value, Sequence[Value] | None] = {first: ()}

    def reaches(self, x: Value) -> bool:
        if x not in self.before:
            self.before[x] = self._sources(x) if self.body and self.body.encloses(x.region) else None
        return self.before[x] is not None

    def _sources(self, x: Value) -> Sequence[Value] | None:
        s = x.statement
        if s is None:
            return None
        options: list[Sequence[Value]] = []
        if s.op in (ew.ADD, ew.SUBTRACT):
            options = [[y] for y in s.operands[: 2 if s.op is ew.ADD else 1]]
        elif s.op is ew.WHERE:
            options = [s.operands[1:]]
        elif s.op is ops.IF:
            options = [[arm.yields[s.results.index(x)] for arm in s.regions]]
        elif s.op is ops.LOOP and (k := s.results.index(x)):
            inner, last = _Chain(s.regions[0].parameters[k]), s.regions[0].yields[k]
            if inner.reaches(last) and self.reaches(s.operands[k]):
                self.before |= {y: sources for y, sources in inner.before.items() if sources is not None}
                return [s.operands[k], last]
        return next((option for option in options if all(map(self.reaches, option))), None)

    def uses_from(self, last: Value) -> Counter[Value]:
        counts, pending = Counter([last]), [last]
        while pending:
            for x in self.before[pending.pop()] or ():
                pending += [] if counts[x] else [x]
                counts[x] += 1
        return counts


def _keeps_to_its_own(group: list[tuple[Region, Access]], counter: Atom, scope: Region, facts: Facts) -> bool:
    places = [_footprint(access, scope) for _, access in group]
    base = places[0].base
    if scope.encloses(base.region) or any(place.base is not base for place in places):
        return False
    for axis in range(base.rank):
        spans = [(region, span) for (region, _), place in zip(group, places) if (span := place.span(axis))]
        if len(spans) == len(places) and _in_one_slab(spans, counter, scope, facts):
            return True
    return False


def _footprint(access: Access, scope: Region) -> Footprint:
    place = footprint(access.ref, access.indices)
    while scope.encloses(place.base.region) and (view := place.base.made_by(ops.RESHAPE, ops.PART)):
        place = footprint(view.operands[0])
    return place


def _in_one_slab(spans: list[tuple[Region, tuple[Affine, Affine]]], counter: Atom, scope: Region, facts: Facts) -> bool:
    """Whether all lie within `|step|` elements from `origin + step * counter`, for some step and some origin."""
    step = spans[0][1][0].terms.get(counter, 0)
    if not step:
        return False
    moving = Affine.of(counter) * step
    rests = list(dict.fromkeys((region, low - moving, high - moving) for region, (low, high) in spans))

    def fits(origin: Affine) -> bool:
        return all(
            facts.prove([low - origin, origin + abs(step) - 1 - high], region.known) for region, low, high in rests
        )

    return any(map(fits, dict.fromkeys(_least(low, scope) for _, low, _ in rests)))


def _least(form: Affine, scope: Region) -> Affine:
    """A lower bound that does not change within `scope`."""
    inner = {a: k for a, k in form.terms.items() if not isinstance(a.source, int) and scope.encloses(a.source.region)}
    return form - Affine(0, inner) + Affine(0, inner).low
