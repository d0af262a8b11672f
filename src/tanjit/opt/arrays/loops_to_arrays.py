"""Turn a nest of independent loops over elements into statements on whole arrays.

    loop i < %m:
      loop j < %n:                                  =>      write %y[:m, :n], (read %x[1:m + 1, :n]) - (read %x[:m, :n])
        write %y[i, j], %x[i + 1, j] - %x[i, j]

Fusion then picks the order of the loops, a stencil's adjoint becomes a gather, and a matrix product goes to BLAS.
A nest is left alone if a tensor would be larger than every array that it touches, since a derivative might store it.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from tanjit.analysis import sizes
from tanjit.analysis.dependence import Dependences
from tanjit.analysis.effects import nested
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Program, Region, Statement, Value, const
from tanjit.core.operands import Access, If, Loop
from tanjit.core.rewrite import Rewriter
from tanjit.core.symbolic.affine import Affine, Atom

Axes = tuple[Atom, ...]
"""Counters, outermost first."""


class _Stays(Exception):
    pass


@dataclass(frozen=True)
class _Grid:
    """An old scalar for all values of the counters that it depends on."""

    tensor: Value
    axes: Axes


def loops_to_arrays(program: Program) -> Program:
    candidates = {s for s in program.walk() if _is_candidate(s)}
    return _Raise(program, candidates).run() if candidates else program


def _is_candidate(loop: Statement) -> bool:
    if loop.op is not ops.LOOP or loop.marks.reserved:
        return False
    return all(_fits(s, loop.body) for s in loop.body.walk()) and any(s.op in ops.ACCESSES for s in loop.body.walk())


def _fits(s: Statement, body: Region) -> bool:
    if s.op is ops.LOOP:
        return not s.marks.reserved and not body.encloses(Loop.of(s).limit.region)
    if s.op is ops.IF:
        plain = all(isinstance(x.op, ew.Elementwise) for arm in s.regions for x in arm.statements)
        return plain and not any(x.rank for x in s.results)
    if s.op in (ops.READ, *ops.STORES):
        access = Access.of(s)
        return len(access.indices) == access.ref.rank and not any(x.rank for x in (access.value, *access.indices))
    return isinstance(s.op, ew.Elementwise) and not s.result.rank and s.op not in ew.OVERFLOW_TESTS


class _Raise(Rewriter):
    edits = True

    def __init__(self, program: Program, candidates: set[Statement]) -> None:
        super().__init__(program)
        self.candidates, self.dependences = candidates, Dependences(program)
        self.differentiated = {inner for s in program.walk() if s.op is ops.GRAD for inner in s.body.walk()}

    def statement(self, s: Statement) -> None:
        if s in self.candidates and self._is_free(s) and self._gains(s):
            try:
                with self.b.trial():
                    _Nest(self, s).emit()
            except _Stays:
                self.b.position = s.position
            else:
                self.bind(s.results, _Nest(self, s).emit())
                return
        self.copy(s)

    def _is_free(self, outermost: Statement) -> bool:
        return all(self.dependences.is_free(s) for s in nested(outermost) if s.op is ops.LOOP)

    def _gains(self, loop: Statement) -> bool:
        """On the CPU, one loop alone is as good as it is, unless it is a stencil that will be differentiated."""
        inside = list(loop.body.walk())
        if self.program.target.prefers_arrays or any(s.op is ops.LOOP for s in inside):
            return True
        arrays = [Access.of(s).ref for s in inside if s.op is ops.READ]
        return loop in self.differentiated and len(set(arrays)) < len(arrays)


class _Nest:
    def __init__(self, new: _Raise, loop: Statement) -> None:
        self.new, self.b, self.loop, self.scope = new, new.b, loop, loop.body
        self.counts: dict[Atom, Value] = {}
        self.grids: dict[Value, _Grid] = {}
        self.totals: dict[Value, list[tuple[_Grid, bool]]] = {}
        """For a running total, its terms so far, each with whether it is added."""
        self.products: dict[Value, tuple[_Grid, _Grid]] = {}
        self.spans: set[frozenset[Atom]] = {frozenset()}
        """The sets of counters with which some access moves."""
        self.summed: set[Axes] = set()
        self.written: set[Axes] = set()

    def emit(self) -> list[Value]:
        self._loop(self.loop, ())
        if len(self.written) > 1 or not all(any(span >= set(axes) for span in self.spans) for axes in self.summed):
            raise _Stays
        return [self._of(x).tensor for x in self.loop.results]

    def _of(self, x: Value) -> _Grid:
        if x in self.totals:
            raise _Stays
        return self.grids.get(x) or _Grid(self.new(x), ())

    def _along(self, x: _Grid, axes: Axes) -> Value:
        shape = [self.counts[axis] for axis in axes]
        return self.b.emit(ops.EXPAND, x.tensor, *shape, axes=tuple(map(axes.index, x.axes))) if x.axes else x.tensor

    def _apply(self, op: ew.Elementwise, xs: Sequence[_Grid], **attributes: object) -> _Grid:
        axes = tuple(axis for axis in self.counts if any(axis in x.axes for x in xs))
        return _Grid(self.b.emit(op, *(self._along(x, axes) for x in xs), **attributes), axes)

    def _loop(self, s: Statement, outer: Axes) -> None:
        b, loop = self.b, Loop.of(s)
        counter = loop.counter.form.newest
        count = self.counts[counter] = b.trip_count(self.new(loop.limit))
        self.grids |= {loop.counter: _Grid(b.emit(ops.IOTA, count), (counter,)), loop.iterations: _Grid(count, ())}
        self.totals |= {x: [] for x in loop.parameters}
        self._region(loop.body, (*outer, counter))
        b.position = s.position
        for first, _, following, last in loop.carried:
            terms = [(self._sum(term, (counter,)), is_added) for term, is_added in self.totals[following]]
            if first in self.totals:
                self.totals[last] = [*self.totals[first], *terms]
            else:
                self.grids[last] = functools.reduce(self._with_term, terms, self._of(first))

    def _with_term(self, total: _Grid, term: tuple[_Grid, bool]) -> _Grid:
        return self._apply(ew.ADD if term[1] else ew.SUBTRACT, [total, term[0]])

    def _sum(self, x: _Grid, over: Axes) -> _Grid:
        b, axes = self.b, tuple(axis for axis in self.counts if axis in x.axes or axis in over)
        kept = tuple(axis for axis in axes if axis not in over)
        if (factors := self.products.get(x.tensor)) and len(over) == 1 and len(kept) == 2:
            left, right = sorted(factors, key=lambda factor: kept[1] in factor.axes)
            is_long = all(sizes.typical(self.counts[axis].form) >= b.target.thresholds.blas_extent for axis in axes)
            if is_long and {*left.axes} == {kept[0], *over} and {*right.axes} == {kept[1], *over}:
                operands = self._along(left, (kept[0], *over)), self._along(right, (*over, kept[1]))
                return _Grid(b.emit(ops.MATMUL, *operands, chained=False), kept)
        self.summed.add(axes)
        whole = b.emit(ops.EXPAND, x.tensor, *(self.counts[axis] for axis in axes), axes=tuple(map(axes.index, x.axes)))
        return _Grid(b.reduce(whole, "add", [axes.index(axis) for axis in over]), kept)

    def _region(self, region: Region, space: Axes) -> None:
        for s in region.statements:
            self.b.position = s.position
            if s.op is ops.LOOP:
                self._loop(s, space)
            elif s.op is ops.IF:
                for arm in s.regions:
                    self._region(arm, space)
                for x, *options in zip(s.results, *(arm.yields for arm in s.regions)):
                    self.grids[x] = self._apply(ew.WHERE, [self._of(y) for y in (If.of(s).condition, *options)])
            elif s.op in ops.ACCESSES:
                self._access(s, space)
            elif s.op in (ew.ADD, ew.SUBTRACT) and any(x in self.totals for x in s.operands):
                total, term = s.operands if s.operands[0] in self.totals else s.operands[::-1]
                self.totals[s.result] = [*self.totals[total], (self._of(term), s.op is ew.ADD)]
            else:
                assert isinstance(s.op, ew.Elementwise)
                xs = list(map(self._of, s.operands))
                self.grids[s.result] = self._apply(s.op, xs, **s.attributes)
                if s.op is ew.MULTIPLY and s.result.dtype.char in "fdFD":
                    self.products[self.grids[s.result].tensor] = xs[0], xs[1]

    def _access(self, s: Statement, space: Axes) -> None:
        b, access = self.b, Access.of(s)
        indices = [self._affine(x.form) for x in access.indices]
        moving = tuple(axis for axis in space if any(axis is counter for counter, _, _ in indices))
        self.spans.add(frozenset(moving))
        # An access is only known to be within its array if the loops around it run.
        if moving != space and not b.proves(*(self.counts[axis].form - 1 for axis in space), speculate=True):
            raise _Stays
        if not access.writes:
            self.grids[s.result] = _Grid(b.read(self._view(access.ref, indices, moving)), moving)
            return
        x = self._of(access.value)
        if moving != space:
            x = self._sum(x, tuple(axis for axis in space if axis not in moving))
        self.written.add(moving)
        b.perform(s.op, self._view(access.ref, indices, moving), self._along(x, moving), **s.attributes)

    def _affine(self, form: Affine) -> tuple[Atom | None, int, Affine]:
        """The one counter in an index, its step, and the rest."""
        inner = [atom for atom in form.terms if self.scope.encloses(atom.region)]
        if len(inner) > 1 or any(atom not in self.counts for atom in inner):
            raise _Stays
        return (inner[0], form.terms[inner[0]], form.substitute(inner[0], Affine(0))) if inner else (None, 0, form)

    def _view(self, ref: Value, indices: list[tuple[Atom | None, int, Affine]], axes: Axes) -> Value:
        places = tuple(None if counter is None else axes.index(counter) for counter, _, _ in indices)
        starts, steps = tuple(self.new.integer(rest) for _, _, rest in indices), tuple(const(k) for _, k, _ in indices)
        return self.b.view(ops.Window(self.new(ref), places, starts, steps, tuple(self.counts[axis] for axis in axes)))
