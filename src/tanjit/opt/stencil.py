"""Turn the scattered adjoint of a stencil into one gather.

    accumulate %d[:-2], %g
    accumulate %d[2:], %g      =>     accumulate %d[:], shift(%g, 0) + shift(%g, 2)

Each element of the shadow is then loaded and stored once, however many points the stencil has.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

from tanjit.analysis.alias import Aliases
from tanjit.analysis.memory import accesses, footprint
from tanjit.core import ops
from tanjit.core.affine import Affine
from tanjit.core.nodes import Effect, Program, Region, Statement, Value, const
from tanjit.core.ops import Window
from tanjit.core.rewrite import Rewriter
from tanjit.errors import Position

_REACH = 8


def gather_stencils(program: Program) -> Program:
    return _Gather(program).run() if any(map(_is_scatter, program.walk())) else program


def _is_scatter(s: Statement) -> bool:
    if s.op is not ops.ACCUMULATE or len(s.operands) > 2 or not s.attributes.get("adjoint") or not s.operands[0].rank:
        return False
    place = footprint(s.operands[0])
    moving = sorted(axis for axis, step in zip(place.axes, place.steps) if axis is not None and step == 1)
    return moving == list(range(s.operands[0].rank)) and len(moving) == len(place.axes) - place.axes.count(None)


@dataclass(frozen=True)
class _Term:
    ref: Value
    value: Value
    position: Position
    starts: list[int]
    ends: list[int]
    """Along each of its axes, relative to those of the first term."""


class _Gather(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.aliases = Aliases(program)

    def block(self, region: Region) -> tuple[Value, ...]:
        stencils: list[list[_Term]] = []
        for s in region.statements:
            if _is_scatter(s):
                self._add(stencils, s)
                continue
            barrier = s.op.effect in (Effect.WRITE, Effect.RAISE, Effect.CONTROL) and s.op is not ops.ACCUMULATE
            touched = [] if barrier else [self.aliases[access.ref] for access in accesses(s)]
            for terms in [t for t in stencils if barrier or self.aliases[t[0].ref] in touched]:
                self._flush(terms)
                stencils.remove(terms)
            self.b.position = s.position
            self.copy(s)
        for terms in stencils:
            self._flush(terms)
        return self.all(region.yields)

    def _add(self, stencils: list[list[_Term]], scatter: Statement) -> None:
        (ref, value), position = scatter.operands, scatter.position
        for terms in stencils:
            if offsets := self._offsets(ref, terms[0].ref):
                terms.append(_Term(ref, value, position, *offsets))
                return
        stencils.append([_Term(ref, value, position, [0] * ref.rank, [0] * ref.rank)])

    def _offsets(self, ref: Value, first: Value) -> tuple[list[int], list[int]] | None:
        p, q = footprint(ref), footprint(first)
        if p.base is not q.base or p.axes != q.axes:
            return None
        starts, ends = [0] * ref.rank, [0] * ref.rank
        for k, axis in enumerate(p.axes):
            start, growth = self._constant(p.starts[k] - q.starts[k]), self._constant(p.counts[k] - q.counts[k])
            if start is None or growth is None or (axis is None and start):
                return None
            if axis is not None:
                starts[axis], ends[axis] = start, start + growth
        return starts, ends

    def _constant(self, form: Affine) -> int | None:
        guess = form.example
        near = guess is not None and abs(guess) <= _REACH and self.program.facts.equal(form, Affine(guess))
        return guess if near else None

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
            offsets = [const(start - low) for start, low in zip(term.starts, lows)]
            parts.append(x if (term.starts, term.ends) == (lows, highs) else b.emit(ops.SHIFT, x, *offsets, *extents))
        place = footprint(first)
        starts = tuple(b.integer(x + (0 if axis is None else lows[axis])) for x, axis in zip(place.starts, place.axes))
        box = b.view(Window(place.base, place.axes, starts, tuple(map(b.integer, place.steps)), extents))
        b.accumulate(box, functools.reduce(b.add, parts))
