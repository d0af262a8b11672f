"""Prove that the iterations of a loop keep to slabs of their own in an array, one after another along some axis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tanjit.analysis.memory import footprint
from tanjit.core import ops
from tanjit.core.nodes import Region, Statement, Value
from tanjit.core.operands import Access
from tanjit.core.symbolic.affine import Affine, Atom
from tanjit.core.symbolic.facts import Facts

Span = tuple[Affine, Affine]


@dataclass(frozen=True, eq=False)
class Touch:
    statement: Statement
    region: Region
    access: Access
    counter: Atom
    """Of the loop whose iterations are in question."""


class Slabs:
    """Whatever is defined in `scopes` may differ between the two iterations."""

    def __init__(self, scopes: Sequence[Region], facts: Facts) -> None:
        self.scopes, self.facts = scopes, facts

    def is_inner(self, x: Value | int) -> bool:
        return not isinstance(x, int) and any(scope.encloses(x.region) for scope in self.scopes)

    def are_apart(self, touches: Sequence[Touch]) -> bool:
        bases, spans = zip(*map(self._spans, touches))
        if self.is_inner(bases[0]) or len(set(bases)) > 1:
            return False
        places = dict(zip(touches, spans))
        if self._along_some_axis(places):
            return True
        writes = [touch for touch in touches if touch.access.writes]
        if not self._along_some_axis({touch: places[touch] for touch in writes}):
            return False
        near = [x for x in touches if x.access.writes or not all(self._never_meet(x, y, places) for y in writes)]
        return len(near) < len(touches) and self._along_some_axis({touch: places[touch] for touch in near})

    def _spans(self, touch: Touch) -> tuple[Value, list[Span | None]]:
        place = footprint(touch.access.ref, touch.access.indices)
        while self.is_inner(place.base) and (view := place.base.made_by(ops.RESHAPE, ops.PART)):
            place = footprint(view.operands[0])
        return place.base, [place.span(axis) for axis in range(place.base.rank)]

    def _along_some_axis(self, places: dict[Touch, list[Span | None]]) -> bool:
        columns = ({touch: span for touch, span in zip(places, column) if span} for column in zip(*places.values()))
        return any(len(column) == len(places) and self._in_one_slab(column) for column in columns)

    def _in_one_slab(self, spans: dict[Touch, Span]) -> bool:
        """Whether all lie within `|step|` elements from `origin + step * counter`, for some step and some origin."""
        step = next(low.terms.get(touch.counter, 0) for touch, (low, _) in spans.items())
        if not step:
            return False
        rests = dict.fromkeys(
            (x.region, low - Affine.of(x.counter) * step, high - Affine.of(x.counter) * step)
            for x, (low, high) in spans.items()
        )

        def fits(origin: Affine) -> bool:
            end = origin + (abs(step) - 1)
            return all(self.facts.prove([low - origin, end - high], region.known) for region, low, high in rests)

        return any(map(fits, dict.fromkeys(self._least(low) for _, low, _ in rests)))

    def _never_meet(self, a: Touch, b: Touch, places: dict[Touch, list[Span | None]]) -> bool:
        """Whether some index that never changes lies between them."""
        return any(
            self.facts.prove([self._least(upper[0]) - lower[1] - 1], touch.region.known)
            for p, q in zip(places[a], places[b])
            if p and q
            for touch, lower, upper in ((a, p, q), (b, q, p))
        )

    def _least(self, form: Affine) -> Affine:
        """A lower bound that does not change within the scopes."""
        inner = Affine(0, {atom: k for atom, k in form.terms.items() if self.is_inner(atom.source)})
        return form - inner + inner.low
