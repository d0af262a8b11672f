"""Unroll an outer loop of independent iterations by four, and jam the copies of its inner loops together.

    loop i < %m:                          loop i < %m / 4:
      loop j: %y[j] += %a[i, j]    =>       loop j: %y[j] += %a[4i, j] + %a[4i + 1, j] + %a[4i + 2, j] + %a[4i + 3, j]

What the iterations share is loaded and stored once for four of them, and four streams from memory are faster than one.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tanjit.analysis import sizes
from tanjit.analysis.effects import may_raise
from tanjit.analysis.graphs import grouped
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Program, Region, Statement, Value, const
from tanjit.core.operands import Access, Loop
from tanjit.core.rewrite import Rewriter, rewrite
from tanjit.core.target import Thresholds

_FACTOR = 4


def unroll_and_jam(program: Program) -> Program:
    chosen = {s for function in program.functions() for s in _chosen(function.body, 1, program.target.thresholds)}
    return rewrite(program, chosen, _jam)


def _chosen(region: Region, runs: int, limits: Thresholds) -> Iterator[Statement]:
    for s in region.statements:
        count = runs * sizes.trip_count_of(s) if s.op is ops.LOOP else runs
        if s.op is ops.LOOP and _gains(s, limits) and count * sizes.work_of(s.body) >= limits.jam_work:
            yield s
        else:
            yield from (found for inner in s.regions for found in _chosen(inner, count, limits))


def _gains(loop: Statement, limits: Thresholds) -> bool:
    body, inner = loop.body, [s for s in loop.body.statements if s.regions]
    if not loop.marks.independent or loop.marks.vector or sizes.trip_count_of(loop) < limits.jam_iterations:
        return False
    if may_raise(loop) or not all(_is_light(s, body, limits) for s in inner):
        return False
    return any(_is_shared(x, body) for s in inner for x in s.body.statements)


def _is_light(s: Statement, outer: Region, limits: Thresholds) -> bool:
    if not s.marks.vector or Loop.of(s).limit.region is outer or sizes.trip_count_of(s) < limits.jam_iterations:
        return False
    return sizes.work_of(s.body) <= limits.jam_most_work and not any(x.regions for x in s.body.statements)


def _is_shared(s: Statement, outer: Region) -> bool:
    """Whether it moves along a row that all iterations of the outer loop take."""
    if s.op not in (ops.READ, ops.ACCUMULATE) or outer.encloses(Access.of(s).ref.region):
        return False
    homes = {atom.region for x in Access.of(s).indices for atom in x.form.terms}
    return outer not in homes and any(home and home.parent is outer for home in homes)


def _jam(new: Rewriter, s: Statement) -> tuple[Value, ...]:
    b, old, combiners = new.b, Loop.of(s), [ew.TABLE[by] for by in s.marks.reductions or ()]
    count = b.trip_count(new(old.limit))
    groups = b.emit(ew.FLOOR_DIVIDE, count, const(_FACTOR))
    done = b.multiply(groups, const(_FACTOR))

    def group(g: Value, *totals: Value) -> Sequence[Value]:
        starts = [const(ew.identity_of(op, x.dtype), x.dtype) for op, x in zip(combiners, totals)]
        iterations = [Rewriter(new.program, new) for _ in range(_FACTOR)]
        for k, each in enumerate(iterations):
            each.bind(old.body.parameters, [b.add(b.multiply(g, const(_FACTOR)), const(k)), *starts])
        parts = zip(combiners, totals, zip(*_in_step(s, iterations)))
        return [functools.reduce(functools.partial(b.emit, op), found, total) for op, total, found in parts]

    def single(k: Value, *totals: Value) -> Sequence[Value]:
        return new.iteration(s, b.add(done, k), totals)

    totals = b.repeat(groups, group, *new.all(old.first), marks=s.marks)
    return (count, *b.repeat(b.subtract(count, done), single, *totals, marks=replace(s.marks, parallel=False)))


def _in_step(loop: Statement, iterations: list[Rewriter]) -> list[tuple[Value, ...]]:
    """Emit each statement of the body for all the iterations, and give what each hands to its next iteration."""
    b = iterations[0].b
    for s in loop.body.statements:
        b.position = s.position
        if s.op is ops.LOOP:
            _together(s, iterations)
        elif s.op is ops.ACCUMULATE and s["by"] == "add":
            x = Access.of(s)
            terms = grouped((each.all((x.ref, *x.indices)), each(x.value)) for each in iterations)
            for (ref, *indices), found in terms.items():
                b.perform(s.op, ref, functools.reduce(b.add, found), *indices, **s.attributes)
        else:
            for each in iterations:
                each.copy(s)
    b.position = loop.position
    return [each.all(Loop.of(loop).next) for each in iterations]


def _together(s: Statement, iterations: list[Rewriter]) -> None:
    b, old = iterations[0].b, Loop.of(s)
    limit, width = iterations[0](old.limit), len(old.first)

    def step(j: Value, *carried: Value) -> list[Value]:
        for k, each in enumerate(iterations):
            each.bind(old.body.parameters, [j, *carried[k * width : (k + 1) * width]])
        return [x for part in _in_step(s, iterations) for x in part]

    marks = replace(s.marks, reductions=(s.marks.reductions or ()) * _FACTOR, parallel=False)
    last = b.repeat(limit, step, *(x for each in iterations for x in each.all(old.first)), marks=marks)
    for k, each in enumerate(iterations):
        each.bind(s.results, [b.trip_count(limit), *last[k * width : (k + 1) * width]])
