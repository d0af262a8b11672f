"""Take the arrays that each iteration of a parallel loop makes out of one slab, so that it needs no heap.

    loop i < %n:                     %slab = alloc %rows, %m
      %t = alloc %m          =>      for each strip of %rows iterations:
      …                                loop i < %rows:  %t = %slab[i];  …

Neighbouring work-items get neighbouring elements, unless the loops inside are to be spread too.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tanjit.analysis.alias import root_of
from tanjit.backends.gpu import layout
from tanjit.backends.gpu.costs import Costs
from tanjit.backends.gpu.spreading import copies, distribution
from tanjit.backends.gpu.spreading.copies import Copy, Emit
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.marks import Marks
from tanjit.core.nodes import ONE, Statement, Value, const, uses
from tanjit.core.rewrite import Rewriter

_LONG = 1 / 16
"""In launches."""
_SHARE_OF_MEMORY = 16
_FOR_ANY_STRIDES = (*ops.ACCESSES, ops.VIEW, ops.DIM)


def outside(s: Statement, costs: Costs) -> Emit | None:
    body, aliases = s.body, costs.dependences.aliases
    allocs = [
        x
        for x in body.statements
        if x.op is ops.ALLOC and aliases[x.result].is_local and not layout.fits_private_memory(x.result.ref)
        if not any(body.encloses(n.region) for n in x.operands)
    ]
    if not allocs or not (grid := costs.grid(s)) or grid.levels[0] is not s or costs.count(s) < costs.iterations(_LONG):
        return None
    made = {x.result for x in allocs}
    strided = {root_of(y) for x in body.walk() if x.op not in _FOR_ANY_STRIDES for y in uses(x) if y.is_memory}
    interleaved = set() if distribution.long_loops(grid, costs) else made - strided
    marks, room = Marks(grid.reductions, sums=bool(grid.atomic)), costs.occupancy.memory // _SHARE_OF_MEMORY
    return functools.partial(_emit, s, allocs, interleaved, marks, room)


def _emit(
    s: Statement, allocs: list[Statement], interleaved: set[Value], marks: Marks, room: int, new: Rewriter
) -> Sequence[Value]:
    b, count = new.b, copies.iterations(new, s)
    sizes = [functools.reduce(b.multiply, (*new.all(x.operands), const(x.result.dtype.itemsize))) for x in allocs]
    each = b.emit(ew.MAXIMUM, functools.reduce(b.add, sizes), ONE)
    most = b.emit(ew.MAXIMUM, b.emit(ew.FLOOR_DIVIDE, const(room), each), ONE)
    rows, slabs = b.emit(ew.MINIMUM, count, most), {}
    for x in allocs:
        order = tuple(axis + 1 for axis in x["order"])
        order = (*order, 0) if x.result in interleaved else (0, *order)
        slabs[x] = b.alloc([rows, *new.all(x.operands)], x.result.dtype, order)

    def row(x: Statement, i: Value, copy: Rewriter) -> list[Value]:
        return [b.indexed(slabs[x], {0: i})]

    def strip(k: Value, *totals: Value) -> Sequence[Value]:
        start = b.multiply(k, most)

        def step(i: Value, *totals: Value) -> Sequence[Value]:
            return Copy(new, {x: functools.partial(row, x, i) for x in allocs}).iteration(s, b.add(start, i), totals)

        return b.repeat(b.emit(ew.MINIMUM, b.subtract(count, start), most), step, *totals, marks=marks)

    return [count, *b.repeat(copies.ceil_divide(b, count, most), strip, *new.all(s.operands[1:]))]
