"""Turn a loop of independent statements on rows into statements on matrices, for a target that prefers arrays.

    loop i < %m:
      accumulate %a[k + 1 + i], %f[i] * read %a[k]    =>    accumulate %a[k + 1:], %f[:, None] * read %a[k]

Rows of a triangle, such as `a[i, i:]` and `a[i, :i]`, become those of the rectangle around it, with a mask. As in
`loops_to_arrays`, no tensor may be larger than an array that the loop touches.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from tanjit.analysis.dependence import Dependences
from tanjit.analysis.memory import footprint
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import ONE, TRUE, ZERO, Effect, Program, Statement, Value, const
from tanjit.core.operands import Access, Loop
from tanjit.core.rewrite import Rewriter, rewrite
from tanjit.core.symbolic.affine import Affine

_KNOWN = (ops.READ, *ops.STORES, ops.VIEW, ops.DIM, ops.EXPAND, ops.REDUCE)


class _Stays(Exception):
    pass


def rows_to_arrays(program: Program) -> Program:
    loops = [s for s in program.walk() if _is_candidate(s)] if program.target.prefers_arrays else []
    if not loops:
        return program
    return rewrite(program, set(filter(Dependences(program).is_free, loops)), _raised)


def _is_candidate(loop: Statement) -> bool:
    if loop.op is not ops.LOOP or loop.marks.reserved:
        return False
    results = [x for s in loop.body.statements for x in s.results]
    plain = (s.op in _KNOWN or isinstance(s.op, ew.Elementwise) for s in loop.body.statements)
    return all(plain) and max((x.rank for x in results), default=0) == 1


def _raised(new: Rewriter, s: Statement) -> Sequence[Value]:
    with contextlib.suppress(_Stays):
        with new.b.trial():
            _Rows(new, s).emit()
        return _Rows(new, s).emit()
    new.b.position = s.position
    return new.copy(s)


class _Rows:
    """A number of the body becomes a vector over the iterations, and a vector a matrix."""

    def __init__(self, new: Rewriter, s: Statement) -> None:
        self.new, self.b, self.loop = new, new.b, Loop.of(s)
        self.counter, self.count = self.loop.counter.form.newest, new.b.trip_count(new(self.loop.limit))
        self.values = {self.loop.counter: new.b.emit(ops.IOTA, self.count)}
        self.slants: set[int] = set()
        """How far the rows of varying length start after those of the iteration before."""
        self.touches_a_matrix = False

    def emit(self) -> list[Value]:
        b, sums = self.b, {x.next.statement: x for x in self.loop.carried}
        totals = {}
        for s in self.loop.body.statements:
            b.position = s.position
            if (x := sums.get(s)) and s.op is ew.ADD and x.parameter in s.operands:
                term = self._full(s.operands[s.operands[0] is x.parameter])
                totals[x] = b.add(self.new(x.first), b.reduce(term, "add", [0]))
            elif s.op not in (ops.VIEW, ops.DIM):
                self._statement(s)
        if not self.touches_a_matrix or len(self.slants) > 1 or len(totals) < len(self.loop.results):
            raise _Stays
        return [self.count, *(totals[x] for x in self.loop.carried)]

    def _statement(self, s: Statement) -> None:
        b = self.b
        if s.op in ops.STORES:
            self._store(s)
        elif s.op is ops.READ:
            self.values[s.result] = b.read(self._view(Access.of(s)))
        elif s.op is ops.EXPAND:
            self.values[s.result] = self._full(s.operands[0], s.result)
        elif s.op is ops.REDUCE:
            self.values[s.result] = b.reduce(self._masked(s.operands[0], s.operands[0], s["by"]), s["by"], [1])
        elif s.op.effect is Effect.PURE and s.op not in ew.OVERFLOW_TESTS:
            self.values[s.result] = b.emit(s.op, *(self._full(x, s.result) for x in s.operands), **s.attributes)
        else:
            raise _Stays

    def _store(self, s: Statement) -> None:
        b, access = self.b, Access.of(s)
        like = access.value if access.indices else access.ref
        view, moves = self._view(access), self._moves(access)
        if not moves and s.op is ops.WRITE:
            raise _Stays
        if not moves:
            total = b.reduce(self._masked(access.value, like, s["by"]), s["by"], [0])
            b.perform(s.op, self._view(access, is_shared=True), total, **s.attributes)
        elif (mask := self._mask(like)) is TRUE:
            b.perform(s.op, view, self._full(access.value, like), **s.attributes)
        else:
            x, old = self._full(access.value, like), b.read(view)
            b.write(view, b.where(mask, x if s.op is ops.WRITE else b.emit(ew.TABLE[s["by"]], old, x), old))

    # Shapes

    def _split(self, form: Affine) -> tuple[Affine, int]:
        """Its value in the first iteration, and its step."""
        step = form.terms.get(self.counter, 0)
        if self.loop.body.varies(first := form - Affine.of(self.counter) * step):
            raise _Stays
        return first, step

    def _width(self, length: Affine) -> Value:
        """That of the rectangle."""
        first, step = self._split(length)
        if step and not self.slants:
            raise _Stays
        growth = max(step + max(self.slants), 0) if step else 0
        return self.b.emit(ew.MAXIMUM, self.new.integer(first + (self.loop.limit.form - 1) * growth), ZERO)

    def _shape(self, like: Value) -> list[Value]:
        return [self.count, *map(self._width, like.extents)]

    def _full(self, x: Value, like: Value | None = None) -> Value:
        shape = self._shape(like or x)
        if x in self.values:
            return self.b.emit(ops.EXPAND, self.values[x], *shape, axes=(0, 1)[: x.rank + 1])
        if not self.loop.body.encloses(x.region):
            return self.b.emit(ops.EXPAND, self.new(x), *shape, axes=())
        raise _Stays

    def _mask(self, like: Value) -> Value:
        b, (first, step) = self.b, self._split(like.extents[0]) if like.rank else (ZERO.form, 0)
        if not step:
            return TRUE
        shape = self._shape(like)
        i, j = (b.emit(ops.EXPAND, b.emit(ops.IOTA, n), *shape, axes=(k,)) for k, n in enumerate(shape))
        place, length = b.subtract(j, b.multiply(i, const(max(self.slants)))), b.multiply(i, const(step))
        return b.emit(ew.WITHIN, place, b.add(length, self.new.integer(first)))

    def _masked(self, x: Value, like: Value, by: str) -> Value:
        neutral = const(ew.identity_of(ew.TABLE[by], x.dtype), x.dtype)
        return self.b.where(self._mask(like), self._full(x, like), neutral)

    # Memory

    def _moves(self, access: Access) -> bool:
        place = footprint(access.ref, access.indices)
        return any(axis is None and self._split(start)[1] for axis, start in zip(place.axes, place.starts))

    def _view(self, access: Access, *, is_shared: bool = False) -> Value:
        """With an axis for the iterations, unless it `is_shared` by them."""
        b, place = self.b, footprint(access.ref, access.indices)
        is_element = bool(access.indices)
        is_plain = place.base is access.ref and not any(x.rank for x in access.indices)
        if self.loop.body.encloses(place.base.region) or not (is_plain if is_element else access.ref.rank < 2):
            raise _Stays
        if access.ref.rank == 1 and 0 not in place.axes and not is_element:  # a broadcast
            raise _Stays
        base, axes, starts, steps, widths = self.new(place.base), list[int | None](), [], [], []
        for axis, start, stride, length in zip(place.axes, place.starts, place.steps, place.counts):
            first, step = self._split(start)
            if axis is not None and self._split(length)[1]:
                self.slants.add(step)
            if axis is not None and (stride != 1 or step not in ((0, 1) if self._split(length)[1] else (0,))):
                raise _Stays
            axes.append(1 - is_shared if axis is not None else 0 if step else None)
            starts.append(self.new.integer(first))
            steps.append(ONE if axis is not None else const(step))
            widths.append(None if axes[-1] == 0 and axis is None else ONE if axis is None else self._width(length))
        # The loop may not have run, and a rectangle is wider than its rows.
        spans = ((start.form, width.form, n) for start, width, n in zip(starts, widths, base.extents) if width)
        inside = [goal for start, width, n in spans for goal in (start, n - start - width)]
        if not b.proves(*inside, speculate=True):
            raise _Stays
        self.touches_a_matrix |= {0, 1} <= set(axes) and not is_shared
        shape = self._shape(access.ref) if not is_element else [self.count]
        return b.view(ops.Window(base, tuple(axes), tuple(starts), tuple(steps), tuple(shape[is_shared:])))
