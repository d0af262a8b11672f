"""The distance vectors of accesses in a nest of loops, from the parts of an array that they touch.

    loop i:  loop j:                                      the write in iteration (i, j) touches what
      write %a[i + 1, j], (read %a[i, j + 2])             the read does in iteration (i + 1, j - 2)

At one level, think of an axis as cut into slabs, as thick as the step that the level's counter takes along it. If in
iteration i the sources keep to slab i and the sinks to slab i - d, the distance is d, whatever the other counters are.
Many accesses are taken at once, so the work is not that of all their pairs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tanjit.analysis.effects import accesses
from tanjit.analysis.memory import Footprint, footprint
from tanjit.core import ops
from tanjit.core.nodes import Region, Statement, Value
from tanjit.core.operands import Access
from tanjit.core.symbolic.affine import Affine
from tanjit.core.symbolic.facts import Facts

Distances = tuple[int | None, ...]
"""For each level, how many iterations after the source the sink touches the same element. None is unknown."""


@dataclass(frozen=True, eq=False)
class Touch:
    statement: Statement
    region: Region
    access: Access
    place: Footprint


class Nest:
    """Each level, outermost first, is the body of a loop, or the bodies of several that are to become one."""

    def __init__(self, levels: Sequence[Sequence[Region]], facts: Facts) -> None:
        self.levels, self.facts = levels, facts

    def is_inner(self, x: Value | int) -> bool:
        """Whether it may differ between two iterations."""
        return not isinstance(x, int) and any(body.encloses(x.region) for body in self.levels[0])

    def touches(self) -> Iterator[Touch]:
        for body in self.levels[0]:
            for region in (body, *(inner for s in body.walk() for inner in s.regions)):
                for s in region.statements:
                    for access in () if s.regions else [Access.of(s)] if s.op in ops.ACCESSES else accesses(s):
                        place = footprint(access.ref, access.indices)
                        while self.is_inner(place.base) and (view := place.base.made_by(ops.RESHAPE, ops.PART)):
                            place = footprint(view.operands[0])
                        yield Touch(s, region, access, place)

    def distances(self, sources: list[Touch], sinks: list[Touch]) -> Distances | None:
        """What holds from each source to each sink. None if they never touch the same element."""
        base, unknown = sources[0].place.base, (None,) * len(self.levels)
        if self.is_inner(base) or any(x.place.base is not base for x in (*sources, *sinks)):
            return unknown
        found = self._vector(sources, sinks)
        if None not in found or (len(sources) > 1 and self._vector(sources, sources) == unknown):
            return found
        near = [y for y in sinks if y in sources or not all(self._never_meet(x, y) for x in sources)]
        return None if not near else self._vector(sources, near) if len(near) < len(sinks) else found

    def _vector(self, sources: list[Touch], sinks: list[Touch]) -> Distances:
        axes = range(sources[0].place.base.rank)
        columns = ((self._distance(sources, sinks, level, axis) for axis in axes) for level in self.levels)
        return tuple(next((d for d in column if d is not None), None) for column in columns)

    def _distance(self, sources: list[Touch], sinks: list[Touch], level: Sequence[Region], axis: int) -> int | None:
        starts: dict[Touch, tuple[Affine, Affine]] = {}  # where each would be in the level's first iteration
        step = 0
        for x in dict.fromkeys((*sources, *sinks)):
            span, body = x.place.span(axis), next((body for body in level if body.encloses(x.region)), None)
            if not span or not body or not (step := step or span[0].terms.get(body.parameters[0].form.newest, 0)):
                return None
            moved = body.parameters[0].form * step
            starts[x] = span[0] - moved, span[1] - moved

        def share_a_slab(distance: int) -> bool:
            shifts = [*((x, 0) for x in sources), *((x, distance * step) for x in sinks)]
            rests = dict.fromkeys((x.region.known, starts[x][0] + k, starts[x][1] + k) for x, k in shifts)
            return any(
                all(self.facts.prove([low - origin, origin + reach - high], known) for known, low, high in rests)
                for origin in dict.fromkeys(self._least(low) for _, low, _ in rests)
            )

        reach = abs(step) - 1
        ahead, behind = (starts[side[0]][0].constant // abs(step) for side in (sources, sinks))
        return next(filter(share_a_slab, dict.fromkeys((0, ahead - behind if step > 0 else behind - ahead))), None)

    def _never_meet(self, a: Touch, b: Touch) -> bool:
        """Whether some index that never changes lies between them."""
        return any(
            self.facts.prove([self._least(upper[0]) - lower[1] - 1], touch.region.known)
            for axis in range(a.place.base.rank)
            if (p := a.place.span(axis)) and (q := b.place.span(axis))
            for touch, lower, upper in ((a, p, q), (b, q, p))
        )

    def _least(self, form: Affine) -> Affine:
        """A lower bound that does not change within the nest."""
        inner = Affine(0, {atom: k for atom, k in form.terms.items() if self.is_inner(atom.source)})
        return form - inner + inner.low
