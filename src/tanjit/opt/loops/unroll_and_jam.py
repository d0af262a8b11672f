"""Unroll an outer loop of independent iterations by four, and jam the copies of its inner loops together.

    loop i < %m:                          loop i < %m / 4:
      loop j: %y[j] += %a[i, j]    =>       loop j: %y[j] += %a[4i, j] + %a[4i + 1, j] + %a[4i + 2, j] + %a[4i + 3, j]

What the rows share is loaded and stored once for four of them, and four streams from memory are faster than one.
"""

from __future__ import annotations

import functools
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from tanjit.analysis import sizes
from tanjit.analysis.effects import may_raise
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import ZERO, Program, Region, Statement, Value, const
from tanjit.core.rewrite import Rewriter
from tanjit.core.target import Thresholds

_ROWS = 4
Copy = dict[Value, Value]


def unroll_and_jam(program: Program) -> Program:
    chosen = {s for function in program.functions() for s in _chosen(function.body, 1, program.target.thresholds)}
    return _Jam(program, chosen).run() if chosen else program


def _chosen(region: Region, runs: int, limits: Thresholds) -> Iterator[Statement]:
    for s in region.statements:
        count = runs * sizes.trip_count_of(s) if s.op is ops.LOOP else runs
        if s.op is ops.LOOP and _gains(s, limits) and count * sizes.work_of(s.regions[0]) >= limits.jam_work:
            yield s
        else:
            yield from (found for inner in s.regions for found in _chosen(inner, count, limits))


def _gains(loop: Statement, limits: Thresholds) -> bool:
    (body,) = loop.regions
    inner = [s for s in body.statements if s.regions]
    if not loop.marks.independent or loop.marks.vector or sizes.trip_count_of(loop) < limits.jam_iterations:
        return False
    if may_raise(loop) or not all(_is_light(s, body, limits) for s in inner):
        return False
    return any(_is_shared(x, body) for s in inner for x in s.regions[0].statements)


def _is_light(s: Statement, outer: Region, limits: Thresholds) -> bool:
    if not s.marks.vector or s.operands[0].region is outer or sizes.trip_count_of(s) < limits.jam_iterations:
        return False
    return sizes.work_of(s.regions[0]) <= limits.jam_most_work and not any(x.regions for x in s.regions[0].statements)


def _is_shared(s: Statement, outer: Region) -> bool:
    """Whether it moves along a row that all iterations of the outer loop take."""
    if s.op not in (ops.READ, ops.ACCUMULATE) or not s.operands[0].rank or outer.encloses(s.operands[0].region):
        return False
    atoms = (atom.source for x in s.operands[-s.operands[0].rank :] for atom in x.form.terms)
    homes = {x.region for x in atoms if not isinstance(x, int)}
    return outer not in homes and any(home and home.parent is outer for home in homes)


class _Jam(Rewriter):
    def __init__(self, program: Program, chosen: set[Statement]) -> None:
        super().__init__(program)
        self.chosen = chosen

    def _loop(self, s: Statement) -> tuple[Value, ...]:
        if s not in self.chosen:
            return super()._loop(s)
        b, (body,), count = self.b, s.regions, self.b.emit(ew.MAXIMUM, self(s.operands[0]), ZERO)
        groups = b.emit(ew.FLOOR_DIVIDE, count, const(_ROWS))
        done, reductions = b.multiply(groups, const(_ROWS)), s.marks.reductions or ()

        def group(g: Value, *totals: Value) -> Sequence[Value]:
            starts = [const(ew.identity_of(ew.TABLE[by], x.dtype), x.dtype) for by, x in zip(reductions, totals)]
            copies = [
                dict(zip(body.parameters, [b.add(b.multiply(g, const(_ROWS)), const(k)), *starts]))
                for k in range(_ROWS)
            ]
            parts = zip(reductions, totals, zip(*self._in_step(body, copies)))
            b.position = s.position
            return [
                functools.reduce(functools.partial(b.emit, ew.TABLE[by]), found, total) for by, total, found in parts
            ]

        def single(k: Value, *totals: Value) -> Sequence[Value]:
            self.bind(body.parameters, [b.add(done, k), *totals])
            following = self.block(body)[1:]
            b.position = s.position
            return following

        totals = b.repeat(groups, group, *self.all(s.operands[1:]), marks=s.marks)
        return (count, *b.repeat(b.subtract(count, done), single, *totals, marks=replace(s.marks, parallel=False)))

    def _as(self, copy: Copy) -> Rewriter:
        view = Rewriter(self.program)
        view.b, view.functions, view.values = self.b, self.functions, cast(Copy, ChainMap(copy, self.values))
        return view

    def _in_step(self, region: Region, copies: list[Copy]) -> list[tuple[Value, ...]]:
        """Emit each statement for all the copies, and give what each hands to its next iteration."""
        b, rows = self.b, list(map(self._as, copies))
        for s in region.statements:
            b.position = s.position
            if s.op is ops.LOOP:
                self._together(s, copies)
            elif s.op is ops.ACCUMULATE and s["by"] == "add":
                terms: defaultdict[tuple[Value, ...], list[Value]] = defaultdict(list)
                for ref, x, *indices in (row.all(s.operands) for row in rows):
                    terms[ref, *indices].append(x)
                for (ref, *indices), found in terms.items():
                    b.perform(s.op, ref, functools.reduce(b.add, found), *indices, **s.attributes)
            else:
                for row in rows:
                    row.copy(s)
        return [row.all(region.yields[1:]) for row in rows]

    def _together(self, s: Statement, copies: list[Copy]) -> None:
        b, (body,), limit, width = self.b, s.regions, self(s.operands[0]), len(s.results) - 1

        def step(j: Value, *carried: Value) -> list[Value]:
            for k, copy in enumerate(copies):
                copy.update(zip(body.parameters, [j, *carried[k * width : (k + 1) * width]]))
            following = [x for part in self._in_step(body, copies) for x in part]
            b.position = s.position
            return following

        first = [x for copy in copies for x in self._as(copy).all(s.operands[1:])]
        marks = replace(s.marks, reductions=(s.marks.reductions or ()) * _ROWS, parallel=False)
        last = b.repeat(limit, step, *first, marks=marks)
        for k, copy in enumerate(copies):
            copy.update(zip(s.results, [b.emit(ew.MAXIMUM, limit, ZERO), *last[k * width : (k + 1) * width]]))
