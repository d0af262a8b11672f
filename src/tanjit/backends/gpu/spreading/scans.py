"""Run a loop that looks at its running totals, as `cumsum` does, in chunks.

    loop i < %n, %s:                   for each chunk c:  write %t[c], the sum of its terms
      %s += read %x[i]        =>       loop c, %s:  swap %t[c] with %s, and add
      write %y[i], %s                  for each chunk c:  the loop as it was, from %t[c]

The second loop is a scan again. The terms must not depend on the totals, but those of a plain reduction may.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tanjit.analysis.dependence import Dependences
from tanjit.analysis.effects import may_raise
from tanjit.analysis.reductions import Reduction
from tanjit.backends.gpu import grids
from tanjit.backends.gpu.costs import Costs
from tanjit.backends.gpu.spreading import copies
from tanjit.backends.gpu.spreading.copies import Copy, Emit
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.marks import Marks
from tanjit.core.nodes import Statement, Value, const
from tanjit.core.operands import Carried, Loop
from tanjit.core.rewrite import Rewriter

_LAUNCHES, _CHUNK = 6, 1 / 8
"""What a scan costs, and how long a chunk takes, in launches."""


def in_chunks(s: Statement, costs: Costs) -> Emit | None:
    loop, dependences = Loop.of(s), costs.dependences
    if not loop.is_counted or not loop.results or any(x.is_memory for x in loop.results) or costs.grid(s):
        return None
    dependent = copies.following_from(loop.parameters, loop.body)
    scanned = {x: op.name for x in loop.carried if (op := _scanned_by(x, dependent, dependences))}
    reduced = {x: op.name for x in loop.carried if x not in scanned and (op := grids.combiner(x, dependences))}
    checks = {x.operands[0] in dependent for x in loop.body.walk() if x.op is ops.CHECK}
    # Of two kinds of check, the first run would find a later failure than Python does.
    if not scanned or len(scanned) + len(reduced) < len(loop.results) or len(checks) > 1:
        return None
    if copies.stores_in_loops(loop.body) or not copies.can_skip_stores(loop.body, dependences.aliases):
        return None
    if any(_is_steered(x, dependent) for x in loop.body.walk() if x.regions):
        return None
    conflicting = grids.conflicts(s, dependences)
    if not all(map(grids.can_be_atomic, conflicting)) or not costs.is_long(s, costs.iterations(_LAUNCHES)):
        return None
    marks = Marks(tuple(reduced.values()), sums=bool(conflicting))
    skipped = [x for x in loop.body.walk() if x.op in ops.STORES or (x.op is ops.CHECK and True in checks)]
    return functools.partial(_emit, s, const(max(costs.iterations(_CHUNK), 2)), scanned, list(reduced), marks, skipped)


def _is_steered(s: Statement, dependent: set[Value]) -> bool:
    """Whether a total decides when an inner loop ends, or whether a check is made."""
    if s.op is ops.LOOP and Loop.of(s).again in dependent:
        return True
    return s.operands[0] in dependent and may_raise(s)


def _scanned_by(x: Carried, dependent: set[Value], dependences: Dependences) -> ew.Elementwise | None:
    dtype = x.first.dtype
    products = [ew.MULTIPLY] * (dtype.kind in "iu" or ew.MULTIPLY in dependences.reorderable)
    for op in (*[ew.ADD] * (dtype.char != "e"), *[ew.MAXIMUM, ew.MINIMUM] * (dtype.kind != "c"), *products):
        reduction = Reduction(x, op)
        if reduction.totals and dependent.isdisjoint(reduction.inputs()) and grids.is_orderless(reduction):
            return op
    return None


def _emit(
    s: Statement,
    chunk: Value,
    scanned: dict[Carried, str],
    reduced: list[Carried],
    marks: Marks,
    skipped: list[Statement],
    new: Rewriter,
) -> Sequence[Value]:
    b, loop, count = new.b, Loop.of(s), copies.iterations(new, s)
    chunks = copies.ceil_divide(b, count, chunk)
    tables = [b.alloc([chunks], x.first.dtype) for x in scanned]

    def run(copy: Copy, c: Value, first: dict[Carried, Value]) -> dict[Carried, Value]:
        start = b.multiply(c, chunk)
        length = b.emit(ew.MINIMUM, b.subtract(count, start), chunk)
        last = b.repeat(
            length, lambda k, *xs: copy.iteration(s, b.add(start, k), xs), *(first[x] for x in loop.carried)
        )
        return dict(zip(loop.carried, last))

    def summarize(c: Value) -> None:
        first = {x: copies.identity(scanned.get(x, "add"), x.first.dtype) for x in loop.carried}
        last = run(Copy(new, dict.fromkeys(skipped, copies.nothing)), c, first)
        for table, x in zip(tables, scanned):
            b.write(table, last[x], c)

    def carry(c: Value, *totals: Value) -> list[Value]:
        terms = [b.read(table, c) for table in tables]
        for table, total in zip(tables, totals):
            b.write(table, total, c)
        return [b.emit(ew.TABLE[by], total, term) for by, total, term in zip(scanned.values(), totals, terms)]

    def finish(c: Value, *totals: Value) -> list[Value]:
        last = run(
            Copy(new), c, {x: b.read(table, c) for table, x in zip(tables, scanned)} | dict(zip(reduced, totals))
        )
        return [last[x] for x in reduced]

    b.repeat(chunks, summarize, marks=copies.INDEPENDENT)
    results = dict(zip(scanned, b.repeat(chunks, carry, *(new(x.first) for x in scanned))))
    results |= zip(reduced, b.repeat(chunks, finish, *(new(x.first) for x in reduced), marks=marks))
    return [count, *(results[x] for x in loop.carried)]
