"""Make one matrix product of a loop's products of a matrix and a vector.

    loop i:                                        %p = new (matmul %x, %w)
      %y = sum over k of %x[i, k] * %w[k, :]   =>  loop i:
                                                     %y = read %p[i, :]

The loop must write neither. It may take only some columns of the matrix each time, as for half of a covariance.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator

from tanjit.analysis import sizes
from tanjit.analysis.alias import Aliases
from tanjit.analysis.effects import may_raise, writes
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import ONE, ZERO, Program, Region, Statement, Value, is_const
from tanjit.core.operands import Loop
from tanjit.core.ops import Window
from tanjit.core.rewrite import Rewriter

_ROOM = 8
"""The whole product may be so many times as large as one of its factors."""
_LEAST_SHARE = 4
"""An iteration must take one in so many of the columns."""


@dataclasses.dataclass(frozen=True)
class _Product:
    """An iteration's vector is a row of `rows.base` along `axis`. The product sums over axis `inner` of `matrix`."""

    rows: Window
    axis: int
    matrix: Value
    inner: int
    columns: Window | None
    """If the matrix is a view that moves with the loop."""

    @property
    def column_axis(self) -> int:
        return self.columns.axes.index(1 - self.inner) if self.columns else 1 - self.inner

    @property
    def base(self) -> Value:
        return self.columns.base if self.columns else self.matrix


def hoist_products(program: Program) -> Program:
    loops = [s for s in program.walk() if s.op is ops.LOOP and Loop.of(s).is_counted and not s.marks.reserved]
    found = {loop: products for loop in loops if (products := dict(_products(loop)))}
    if not found:
        return program
    aliases, chosen = Aliases(program), dict[Statement, dict[Statement, _Product]]()
    for loop, products in found.items():
        written = {aliases[x] for x in writes(loop)}
        steady = {s: x for s, x in products.items() if written.isdisjoint({aliases[x.rows.base], aliases[x.base]})}
        if worthwhile := {s: x for s, x in steady.items() if _is_worthwhile(program, Loop.of(loop), x)}:
            chosen[loop] = worthwhile
    return _Hoist(program, chosen).run() if chosen else program


def _products(loop: Statement) -> Iterator[tuple[Statement, _Product]]:
    """Those before any check, which may be what keeps an index within bounds."""
    for s in itertools.takewhile(lambda s: not may_raise(s), loop.body.statements):
        is_sum = s.op is ops.REDUCE and s["by"] == "add" and s.result.rank == len(s["axes"]) == 1
        terms = s.operands[0].made_by(ew.MULTIPLY) if is_sum and s.result.dtype.char in "fdFD" else None
        for x, y in itertools.permutations(terms.operands) if terms else ():
            spread, matrix = x.made_by(ops.EXPAND), y.made_by(ops.READ)
            vector = spread.operands[0].made_by(ops.READ) if spread and spread["axes"] == s["axes"] else None
            if vector and matrix and len(vector.operands) == len(matrix.operands) == 1:
                product = _product(loop.body, vector.operands[0], matrix.operands[0], s["axes"][0])
                yield from [(s, product)] if product else ()


def _product(body: Region, vector: Value, matrix: Value, inner: int) -> _Product | None:
    def moving(*values: Value) -> list[Value]:
        return [x for x in values if body.encloses(x.region)]

    if not (view := vector.made_by(ops.VIEW)) or len(moved := moving(*view.operands)) != 1:
        return None
    rows = Window.of(view)
    axis = next((k for k, start in enumerate(rows.starts) if start is moved[0] and rows.axes[k] is None), None)
    if axis is None or any(body.encloses(atom.region) for atom in (moved[0].form - body.counter.form).terms):
        return None
    if not moving(matrix):
        return _Product(rows, axis, matrix, inner, None)
    if not (view := matrix.made_by(ops.VIEW)) or (columns := Window.of(view)).axes.count(1 - inner) != 1:
        return None
    product = _Product(rows, axis, matrix, inner, columns)
    own = moving(columns.starts[product.column_axis], columns.extents[1 - inner])
    return product if moving(*view.operands) == own and is_const(columns.steps[product.column_axis], 1) else None


def _is_worthwhile(program: Program, loop: Loop, x: _Product) -> bool:
    depth, width, whole = x.matrix.extents[x.inner], x.matrix.extents[1 - x.inner], x.base.extents[x.column_axis]
    least = min(map(sizes.typical, (loop.limit.form, depth, width)))
    if least < 2 * program.target.thresholds.blas_extent or _LEAST_SHARE * sizes.typical(width) < sizes.typical(whole):
        return False
    return any(program.facts.prove([depth * _ROOM - n], speculate=True) for n in (whole, loop.limit.form))


class _Hoist(Rewriter):
    def __init__(self, program: Program, chosen: dict[Statement, dict[Statement, _Product]]) -> None:
        super().__init__(program)
        self.chosen, self.made = chosen, dict[Statement, tuple[_Product, Value, Value]]()

    def statement(self, s: Statement) -> None:
        for reduction, product in self.chosen.get(s, {}).items():
            self.b.position = reduction.position
            self.made[reduction] = product, self._whole(Loop.of(s), product), Loop.of(s).counter
            self.b.position = s.position
        if s not in self.made:
            self.copy(s)
            return
        x, whole, counter = self.made[s]
        start = self(x.columns.starts[x.column_axis]) if x.columns else ZERO
        width = self.integer(s.result.extents[0])
        row = self.b.view(Window(whole, (None, 0), (self(counter), start), (ZERO, ONE), (width,)))
        self.values[s.result] = self.b.read(row)

    def _whole(self, loop: Loop, x: _Product) -> Value:
        b, rows = self.b, x.rows
        first = self.integer(rows.starts[x.axis].form - loop.counter.form)
        count, depth = b.trip_count(self(loop.limit)), self.integer(x.matrix.extents[x.inner])
        axes = tuple(0 if k == x.axis else None if axis is None else 1 for k, axis in enumerate(rows.axes))
        starts, steps = self._with(rows.starts, x.axis, first), self._with(rows.steps, x.axis, ONE)
        left = b.view(Window(self(rows.base), axes, starts, steps, (count, depth)))
        right, width = self(x.base), self.integer(x.base.extents[x.column_axis])
        if x.columns:
            starts, extents = self._with(x.columns.starts, x.column_axis, ZERO), (depth, width)[:: 1 - 2 * x.inner]
            right = b.view(Window(right, x.columns.axes, starts, self.all(x.columns.steps), extents))
        right = b.rearranged(right, (x.inner, 1 - x.inner), (depth, width))
        return b.new(b.emit(ops.MATMUL, b.read(left), b.read(right), chained=False))

    def _with(self, old: tuple[Value, ...], place: int, value: Value) -> tuple[Value, ...]:
        return tuple(value if k == place else self(x) for k, x in enumerate(old))
