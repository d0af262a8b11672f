"""Collect in a buffer of its own what a loop adds to one row of an array, if it works on the other rows besides.

    loop i in k + 1..n:                        %t = alloc %n;  write %t, 0.0
      accumulate %d[k], f(%d[i])      =>       loop i in k + 1..n: accumulate %t, f(%d[i])
                                               accumulate %d[k], %t

That is the adjoint of an update by a pivot's row. Its iterations then meet only in a sum, which each thread can have
a copy of.
"""

from __future__ import annotations

from dataclasses import dataclass

from tanjit.analysis import sizes
from tanjit.analysis.dependence import Dependences, only_adds
from tanjit.analysis.effects import may_raise
from tanjit.analysis.footprints import Nest, Touch
from tanjit.analysis.memory import footprint
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Program, Statement, Value, const
from tanjit.core.operands import Access
from tanjit.core.ops import Window
from tanjit.core.rewrite import Rewriter
from tanjit.core.symbolic.affine import Affine
from tanjit.core.types import order_without, without


@dataclass(frozen=True)
class _Row:
    base: Value
    axis: int
    index: Affine
    terms: list[Statement]


def collect_row_sums(program: Program) -> Program:
    loops = [s for s in program.walk() if s.op is ops.LOOP and any(_fixed_axes(x, s) for x in s.body.statements)]
    loops = [s for s in loops if _work(s) >= program.target.thresholds.work_per_thread // 8 and not may_raise(s)]
    if not loops:
        return program
    dependences = Dependences(program)
    rows = {s: row for s in loops if dependences.only_sum(s) and (row := _row_of(s, dependences))}
    return _Collect(program, rows).run() if rows else program


def _work(loop: Statement) -> int:
    return sizes.trip_count_of(loop) * (sizes.work_of(loop.body) + sizes.largest_tensor(loop.body.statements))


def _is_term(s: Statement) -> bool:
    is_plain = s.op is ops.ACCUMULATE and not any(x.rank for x in Access.of(s).indices)
    return is_plain and bool(s.attributes.get("adjoint"))


def _fixed_axes(s: Statement, loop: Statement) -> list[tuple[int, Affine]]:
    """For a term of an adjoint, the axes of a matrix along which it has the same one index in every iteration."""
    if not _is_term(s):
        return []
    place = footprint(Access.of(s).ref, Access.of(s).indices)
    fixed = [(k, place.starts[k]) for k, axis in enumerate(place.axes) if axis is None]
    return [(k, index) for k, index in fixed if place.base.rank > 1 and not loop.body.varies(index)]


def _row_of(loop: Statement, dependences: Dependences) -> _Row | None:
    """The row that alone keeps the iterations in order."""
    groups = [group for group in dependences.contended(loop) if not only_adds(group)]
    if len(groups) != 1:
        return None
    nest, members = Nest([[loop.body]], dependences.facts), set(groups[0])
    touches = [x for x in nest.touches() if x.statement in members and x.statement.op in ops.ACCESSES]
    base = touches[0].place.base if len(touches) == len(members) else None
    if base is None or nest.is_inner(base) or any(x.place.base is not base for x in touches):
        return None
    for axis, index in dict.fromkeys(fixed for x in touches for fixed in _fixed_axes(x.statement, loop)):
        terms = [x.statement for x in touches if (axis, index) in _fixed_axes(x.statement, loop)]
        terms = [s for s in terms if footprint(Access.of(s).ref).base is base]  # and not a reshaped part of it
        others = [x for x in touches if x.statement not in terms]
        written = [x for x in others if x.access.writes]
        is_apart = all(_avoids(x, axis, index, dependences) for x in others)
        if terms and is_apart and (not written or nest.distances(written, others) == (0,)):
            return _Row(base, axis, index, terms)
    return None


def _avoids(touch: Touch, axis: int, index: Affine, dependences: Dependences) -> bool:
    gaps = (span[0] - index, index - span[1]) if (span := touch.place.span(axis)) else ()
    return any(dependences.facts.prove([gap - 1], touch.region.known) for gap in gaps)


class _Collect(Rewriter):
    def __init__(self, program: Program, rows: dict[Statement, _Row]) -> None:
        super().__init__(program)
        self.rows = rows
        self.buffers: dict[Statement, tuple[int, Value]] = {}
        """For each term, the axis that it loses and the buffer that it goes to."""

    def statement(self, s: Statement) -> None:
        if s in self.buffers:
            self._redirect(s, *self.buffers[s])
        elif (row := self.rows.get(s)) and self.buffers.keys().isdisjoint(s.body.walk()):
            self._around(s, row)
        else:
            self.copy(s)

    def _around(self, loop: Statement, row: _Row) -> None:
        b, base, index = self.b, self(row.base), self.integer(row.index)
        extents = list(b.shape(base))
        is_there = b.emit(ew.WITHIN, index, extents.pop(row.axis))  # a loop that does not run may name any row
        buffer = b.alloc(extents, base.dtype, order_without(base.ref.order, row.axis))
        b.write(buffer, const(0, base.dtype))
        self.buffers |= dict.fromkeys(row.terms, (row.axis, buffer))
        self.copy(loop)
        b.when(is_there, lambda: b.accumulate(b.indexed(base, {row.axis: index}), b.read(buffer)))

    def _redirect(self, s: Statement, axis: int, buffer: Value) -> None:
        term = Access.of(s)
        if view := term.ref.made_by(ops.VIEW):
            w = Window.of(view)
            starts, steps = (without(self.all(values), axis) for values in (w.starts, w.steps))
            buffer = self.b.view(Window(buffer, without(w.axes, axis), starts, steps, self.all(w.extents)))
        indices = self.all(term.indices if view else without(term.indices, axis))
        self.b.perform(s.op, buffer, self(term.value), *indices, **s.attributes)
