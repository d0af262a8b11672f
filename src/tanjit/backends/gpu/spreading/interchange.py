"""Move inward the loops of a nest along which its sums stay in one element, and keep those in registers.

    loop i < %m:                               loop j < %n:
      loop j < %n:                      =>       %t = loop i < %m: add %a[i, j]
        accumulate %s[j], %a[i, j]               accumulate %s[j], %t

That needs no atomics, and `distribution` can then share out the inner loop.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from tanjit.backends.gpu import grids
from tanjit.backends.gpu.costs import Costs
from tanjit.backends.gpu.spreading import copies
from tanjit.backends.gpu.spreading.copies import Copy, Emit
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.marks import Marks
from tanjit.core.nodes import TRUE, ZERO, Statement, Value
from tanjit.core.operands import Access, Loop
from tanjit.core.rewrite import Rewriter

_LONG = 1 / 4
"""In launches."""


def sums_inward(s: Statement, costs: Costs) -> Emit | None:
    dependences = costs.dependences
    if len(s.results) > 1 or not Loop.of(s).is_counted or any(x.op is ops.CHECK for x in s.body.walk()):
        return None
    nest = grids.perfect_nest(s, (), dependences)
    conflicting = {level: grids.conflicts(level, dependences) for level in nest}
    sums = list(dict.fromkeys(x for groups in conflicting.values() for group in groups for x in group))
    if not sums or not all(grids.can_be_atomic(group) for groups in conflicting.values() for group in groups):
        return None
    if not set(sums) <= set(nest[-1].body.statements) or any(s.body.encloses(x.operands[0].region) for x in nest[1:]):
        return None
    places = [y for x in sums for y in (Access.of(x).ref, *Access.of(x).indices)]
    inner = [x for x in nest if copies.following_from([x.body.counter], x.body).isdisjoint(places)]
    if not inner or not all(_is_repeatable(x, s, costs) for x in places):
        return None
    if not any(costs.is_long(level, costs.iterations(_LONG)) for level in inner):
        return None
    return functools.partial(_emit, nest, inner, sums, any(conflicting[level] for level in nest if level not in inner))


def _is_repeatable(x: Value, loop: Statement, costs: Costs) -> bool:
    if not (s := x.statement) or not loop.body.encloses(x.region):
        return True
    return grids.is_repeatable(s, loop, costs.dependences) and all(_is_repeatable(y, loop, costs) for y in s.operands)


def _emit(
    nest: list[Statement], inner: list[Statement], sums: list[Statement], has_conflicts: bool, new: Rewriter
) -> Sequence[Value]:
    b, body, combiners = new.b, nest[-1].body, tuple(x["by"] for x in sums)
    counters: dict[Value, Value] = {}

    def loops(
        levels: list[Statement], marks: Marks, innermost: Callable[..., Sequence[Value]], *totals: Value
    ) -> Sequence[Value]:
        def step(i: Value, *totals: Value) -> Sequence[Value]:
            counters[levels[0].body.counter] = i
            return loops(levels[1:], marks, innermost, *totals)

        return b.repeat(new(Loop.of(levels[0]).limit), step, *totals, marks=marks) if levels else innermost(*totals)

    def add_terms(*totals: Value) -> list[Value]:
        copy = Copy(new, dict.fromkeys(sums, copies.nothing))
        copy.recompute(copies.needed_by(body.statements), counters.get)
        copy.emit(body.statements)
        b.position = nest[0].position
        return [b.emit(ew.TABLE[x["by"]], total, copy(Access.of(x).value)) for x, total in zip(sums, totals)]

    def add_totals() -> Sequence[Value]:
        first = [copies.identity(x["by"], x.operands[0].dtype) for x in sums]
        totals = loops(inner, Marks(combiners), add_terms, *first)
        copy = Copy(new)
        for x, total in zip(sums, totals):
            access = Access.of(x)
            copy.recompute([access.ref, *access.indices], counters.get)
            b.perform(x.op, copy(access.ref), total, *copy.all(access.indices), **x.attributes)
        b.position = nest[0].position
        return ()

    runs = (b.emit(ew.LESS, ZERO, new(Loop.of(level).limit)) for level in inner)  # else the indices may be any
    outer = [level for level in nest if level not in inner]
    b.when(
        functools.reduce(functools.partial(b.emit, ew.AND), runs, TRUE),
        lambda: loops(outer, Marks((), sums=has_conflicts), add_totals),
    )
    return [copies.iterations(new, nest[0])]
