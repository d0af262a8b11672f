"""Turn the scattered adjoint of a stencil into one gather.

    accumulate %d[:-2], %g
    accumulate %d[2:], %g      =>     accumulate %d[:], shift(%g, 0) + shift(%g, 2)

Each element of the shadow is then loaded and stored once, however many points the stencil has.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

from tanjit.analysis.alias import Aliases
from tanjit.analysis.effects import accesses, may_raise
from tanjit.analysis.graphs import grouped
from tanjit.analysis.memory import footprint, offsets
from tanjit.core import ops
from tanjit.core.nodes import Effect, Program, Region, Statement, Value, const
from tanjit.core.operands import whole_ref
from tanjit.core.ops import Window
from tanjit.core.rewrite import Rewriter
from tanjit.errors import Position


def gather_stencils(program: Program) -> Program:
    return _Gather(program).run() if any(map(_is_scatter, program.walk())) else program


def _is_scatter(s: Statement) -> bool:
    if not ((ref := whole_ref(s, ops.ACCUMULATE)) and s.attributes.get("adjoint") and ref.rank):
        return False
    place = footprint(ref)
    moving = sorted(axis for axis, step in zip(place.axes, place.steps) if axis is not None and step == 1)
    return moving == list(range(ref.rank)) and len(moving) == len(place.axes) - place.axes.count(None)


@dataclass(frozen=True)
class _Term:
    ref: Value
    value: Value
    position: Position
    starts: list[int]
    ends: list[int]
    """Along each of its axes, relative to those of the first term."""


class _Gather(Rewriter):
    edits = True

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.aliases = Aliases(program)

    def block(self, region: Region) -> tuple[Value, ...]:
        stencils: list[list[_Term]] = []
        staying = self._staying(region.given)
        for s in region.given:
            if _is_scatter(s) and s not in staying:
                self._add(stencils, s)
                continue
            barrier = (s.op.effect in (Effect.WRITE, Effect.CONTROL) and s.op is not ops.ACCUMULATE) or may_raise(s)
            touched = [] if barrier or s in staying else [self.aliases[access.ref] for access in accesses(s)]
            for terms in [t for t in stencils if barrier or self.aliases[t[0].ref] in touched]:
                self._flush(terms)
                stencils.remove(terms)
            self.enter(region, s)
            self.copy(s)
        for terms in stencils:
            self._flush(terms)
        return self.all(region.yields)

    def _staying(self, statements: list[Statement]) -> set[Statement]:
        """Lone terms, where waiting might take them past what needs a sum's total, and so out of that sum's nest."""
        if not any(s.op is ops.REDUCE and not s.result.rank for s in statements):
            return set()
        by_base = grouped((footprint(s.operands[0]).base, s) for s in statements if _is_scatter(s))
        return {terms[0] for terms in by_base.values() if len(terms) == 1}

    def _add(self, stencils: list[list[_Term]], scatter: Statement) -> None:
        (ref, value), position = scatter.operands, scatter.position
        for terms in stencils:
            if found := offsets(footprint(ref), footprint(terms[0].ref), self.program.facts):
                terms.append(_Term(ref, value, position, *found))
                return
        stencils.append([_Term(ref, value, position, [0] * ref.rank, [0] * ref.rank)])

    def _flush(self, terms: list[_Term]) -> None:
        b, first = self.b, self(terms[0].ref)
        b.position = terms[0].position
        lows = [min(column) for column in zip(*(term.starts for term in terms))]
        highs = [max(column) for column in zip(*(term.ends for term in terms))]
        extents = tuple(b.integer(n + (high - low)) for n, low, high in zip(first.extents, lows, highs))
        parts = []
        for term in terms:
            b.position = term.position
            x = b.spread(self(term.value), self(term.ref))
            places = [const(start - low) for start, low in zip(term.starts, lows)]
            parts.append(x if (term.starts, term.ends) == (lows, highs) else b.emit(ops.SHIFT, x, *places, *extents))
        place = footprint(first)
        starts = tuple(b.integer(x + (0 if axis is None else lows[axis])) for x, axis in zip(place.starts, place.axes))
        box = b.view(Window(place.base, place.axes, starts, tuple(map(b.integer, place.steps)), extents))
        b.perform(ops.ACCUMULATE, box, functools.reduce(b.add, parts), by="add", adjoint=True)
