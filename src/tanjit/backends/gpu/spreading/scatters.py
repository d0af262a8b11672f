"""Run at once the iterations of a scatter, whose indices come from the data and may repeat.

    loop i < %n:                        for each i:  write %owner[%k[i]], -1
      write %a[%k[i]], %x[i]    =>      for each i:  accumulate %owner[%k[i]], i, by maximum
                                        for each i:  if %owner[%k[i]] == i: write %a[%k[i]], %x[i]

The last writer wins. In a scatter's adjoint each iteration takes an element and leaves a constant, so the first one
gets the element, and the others get the constant.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tanjit.backends.gpu import grids
from tanjit.backends.gpu.costs import Costs
from tanjit.backends.gpu.spreading import copies
from tanjit.backends.gpu.spreading.copies import Copy, Emit
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.marks import Marks
from tanjit.core.nodes import Const, Statement, Value
from tanjit.core.operands import Access, Loop
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import INT

_LAUNCHES = 4


def by_owners(s: Statement, costs: Costs) -> Emit | None:
    loop, dependences = Loop.of(s), costs.dependences
    reductions = grids.reductions_of(s, dependences)
    if reductions is None or s.marks.independent or not copies.can_skip_stores(loop.body, dependences.aliases):
        return None
    conflicting = grids.conflicts(s, dependences)
    groups = [group for group in conflicting if not grids.can_be_atomic(group)]
    if len(groups) != 1 or not _is_scatter(groups[0], s):
        return None
    # An inner loop that reads what it stores to, as the adjoint's does, must not come back to an element.
    inner = [x for x in loop.body.walk() if x.op is ops.LOOP]
    if any(y.op is not ops.WRITE for x in inner for group in grids.conflicts(x, dependences) for y in group):
        return None
    work = max(costs.work(s) // max(costs.count(s), 1), 1)
    if not costs.is_long(s, max(_LAUNCHES * costs.launch // work, costs.iterations(1 / 4))):
        return None
    return functools.partial(_emit, s, groups[0], Marks(reductions, sums=len(conflicting) > 1))


def _is_scatter(group: list[Statement], s: Statement) -> bool:
    body, ref = s.body, group[0].operands[0]
    if body.encloses(ref.region) or any(x.op not in (ops.READ, ops.WRITE) or x.operands[0] is not ref for x in group):
        return False
    if not any(_is_from_data(index, s) for x in group for index in Access.of(x).indices):
        return False
    if all(x.op is ops.WRITE for x in group):
        return True
    if [x.op for x in group] != [ops.READ, ops.WRITE]:
        return False
    read, write = map(Access.of, group)
    taken = copies.following_from([read.value], body)
    steering = (x.operands[0] for x in body.walk() if x.regions or x.op is ops.CHECK)
    is_paired = read.indices == write.indices and group[1] in (read.value.region or body).statements
    return is_paired and isinstance(write.value, Const) and taken.isdisjoint((*steering, *read.indices))


def _is_from_data(index: Value, s: Statement) -> bool:
    counters = {x.body.counter for x in (s, *s.body.walk()) if x.op is ops.LOOP}
    return any(s.body.encloses(atom.region) and atom.source not in counters for atom in index.form.terms)


def _emit(s: Statement, group: list[Statement], marks: Marks, new: Rewriter) -> Sequence[Value]:
    b, loop, ref = new.b, Loop.of(s), new(group[0].operands[0])
    by, stores = "minimum" if group[0].op is ops.READ else "maximum", [x for x in group if x.op is ops.WRITE]
    owners = b.alloc(b.shape(ref), INT, ref.ref.order)

    def place(copy: Rewriter, x: Statement) -> tuple[Value, ...]:
        return copy.all(Access.of(x).indices)

    def clear(x: Statement, copy: Rewriter) -> Sequence[Value]:
        return b.perform(ops.WRITE, owners, copies.identity(by, INT), *place(copy, x))

    def claim(x: Statement, copy: Rewriter) -> Sequence[Value]:
        return b.perform(ops.ACCUMULATE, owners, copy(loop.counter), *place(copy, x), by=by)

    def if_owner(x: Statement, copy: Rewriter) -> Sequence[Value]:
        owns = b.emit(ew.EQUAL, b.read(owners, *place(copy, x)), copy(loop.counter))
        return b.branch(owns, lambda: copy.copy(x), lambda: [Access.of(stores[0]).value] * len(x.results))

    others = {x: copies.nothing for x in loop.body.walk() if x.op in ops.STORES}
    for stage, own_marks in ((clear, copies.INDEPENDENT), (claim, Marks((), sums=True))):
        copy = Copy(new, others | {x: functools.partial(stage, x) for x in stores})
        b.repeat(new(loop.limit), lambda i, copy=copy: copy.iteration(s, i, new.all(loop.first))[:0], marks=own_marks)
    copy = Copy(new, {x: functools.partial(if_owner, x) for x in group})
    last = b.repeat(new(loop.limit), lambda i, *xs: copy.iteration(s, i, xs), *new.all(loop.first), marks=marks)
    return [copies.iterations(new, s), *last]
