"""Merge nests that sweep the same large array row by row, so that each row is used again while it is in the cache.

    loop i < %m: %t[i] = dot(%a[i], %x)              loop i < %m:
    loop i < %m: %y[:] += %t[i] * %a[i]      =>        %t[i] = dot(%a[i], %x);  %y[:] += %t[i] * %a[i]

A temporary that then lives in one loop, a row for each iteration, shrinks to that row.
"""

from __future__ import annotations

from collections import defaultdict

from tanjit.analysis.dependence import only_adds
from tanjit.analysis.graphs import grouped
from tanjit.core import ops
from tanjit.core.nodes import Program, Region, Statement, Value, uses
from tanjit.core.operands import Access, Loop
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import order_without, without
from tanjit.opt.loops.sweeps import SweepFuser, is_sweep


def merge_nests(program: Program) -> Program:
    """Each round goes one level deeper."""
    while sum(is_sweep(s, program.target) for s in program.walk()) > 1:
        merger = _Merge(program)
        merged = merger.run()
        if not merger.has_fused:
            break
        program = _Shrink(merged).run()
    return program


class _Merge(SweepFuser):
    def can_join(self, group: list[Statement], loop: Statement) -> bool:
        loops = [*group, loop]
        if not self.program.facts.equal(Loop.of(group[0]).limit.form, Loop.of(loop).limit.form):
            return False
        if not is_sweep(loop, self.b.target) or not self.shares_large_array(group, loop):
            return False
        if not all(map(self.dependences.only_sum, loops)):
            return False
        return all(only_adds(meeting) for meeting in self.dependences.contended(*loops))

    def fuse(self, group: list[Statement]) -> None:
        b, loops = self.b, list(map(Loop.of, group))

        def step(i: Value, *carried: Value) -> list[Value]:
            rest = iter(carried)
            return [x for s in group for x in self.iteration(s, i, [next(rest) for _ in Loop.of(s).first])]

        limit = self(loops[0].limit)
        last = iter(b.repeat(limit, step, *(self(x) for old in loops for x in old.first)))
        for s in group:
            self.bind(s.results, [b.trip_count(limit), *(next(last) for _ in s.results[1:])])


class _Shrink(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        users = grouped((x, s) for s in program.walk() for x in uses(s))
        results = program.returned()
        self.axes: dict[Value, int] = {}
        self.homes: defaultdict[Region, list[Statement]] = defaultdict(list)
        for s in program.walk():
            is_temporary = s.op is ops.ALLOC and s.result.rank > 1 and s.result not in results
            if is_temporary and (found := _one_row_an_iteration(s.result, users.get(s.result, []))):
                self.axes[s.result] = found[1]
                self.homes[found[0]].append(s)

    def block(self, region: Region) -> tuple[Value, ...]:
        for s in self.homes.get(region, ()):
            axis = self.axes[s.result]
            order = order_without(s["order"], axis)
            extents = without(self.all(s.operands), axis)
            self.values[s.result] = self.b.emit(ops.ALLOC, *extents, **s.attributes | {"order": order})
        return super().block(region)

    def statement(self, s: Statement) -> None:
        if s.op in ops.ACCESSES and (ref := Access.of(s).ref) in self.axes:
            operands = without(self.all(s.operands), len(s.operands) - ref.rank + self.axes[ref])
            self.bind(s.results, self.b.perform(s.op, *operands, **s.attributes))
        elif not (s.op is ops.ALLOC and s.result in self.axes):
            self.copy(s)


def _one_row_an_iteration(ref: Value, users: list[Statement]) -> tuple[Region, int] | None:
    """The body of a loop, and an axis along which every use of the buffer is at that loop's counter."""
    if not users or not all(s.op in ops.ACCESSES for s in users):
        return None
    for axis, (i, *others) in enumerate(zip(*(Access.of(s).indices for s in users))):
        body = i.region
        if body and body.parent is ref.region and body.repeats and i is body.counter and set(others) <= {i}:
            return body, axis
    return None
