"""Merge nests that sweep the same large array row by row, so that each row is used again while it is in the cache.

    loop i < %m: %t[i] = dot(%a[i], %x)              loop i < %m:
    loop i < %m: %y[:] += %t[i] * %a[i]      =>        %t[i] = dot(%a[i], %x);  %y[:] += %t[i] * %a[i]

A temporary that then lives in one loop, a row for each iteration, shrinks to that row.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from tanjit.analysis import sizes
from tanjit.analysis.alias import AliasClass, root_of
from tanjit.analysis.dependence import Dependences, only_adds
from tanjit.analysis.effects import accesses, may_raise, nested, reads, writes
from tanjit.analysis.graphs import grouped
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import ZERO, Effect, Program, Region, Statement, Value, uses
from tanjit.core.operands import Access, Loop
from tanjit.core.rewrite import Rewriter
from tanjit.core.target import Target

_FARTHEST = 60
"""Statements between two loops."""


def merge_nests(program: Program) -> Program:
    """Each round goes one level deeper."""
    while sum(_is_sweep(s, program.target) for s in program.walk()) > 1:
        merger = _Merge(program)
        merged = merger.run()
        if not merger.has_merged:
            break
        program = _Shrink(merged).run()
    return program


def _large_arrays(loop: Statement, target: Target) -> set[Value]:
    roots = {root_of(access.ref) for access in accesses(loop)}
    return {x for x in roots if x.rank > 1 and sizes.elements(x) * x.dtype.itemsize > target.cache_bytes}


def _is_sweep(s: Statement, target: Target) -> bool:
    if s.op is not ops.LOOP or not any(inner.op is ops.LOOP for inner in s.body.statements):
        return False
    plain = all(x.op.effect in (Effect.PURE, Effect.FRESH) or x.op in (*ops.ACCESSES, ops.LOOP) for x in nested(s))
    return plain and Loop.of(s).is_counted and bool(_large_arrays(s, target))


@dataclass
class _Uses:
    """What some statements define, use, read and write."""

    made: set[Value]
    used: set[Value]
    read: set[AliasClass]
    written: set[AliasClass]

    def must_precede(self, later: _Uses) -> bool:
        clash = self.written & (later.read | later.written) or self.read & later.written
        return bool(clash or self.made & later.used)

    def add(self, other: _Uses) -> None:
        self.made, self.used = self.made | other.made, self.used | other.used
        self.read, self.written = self.read | other.read, self.written | other.written


class _Merge(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.dependences, self.has_merged = Dependences(program), False

    def block(self, region: Region) -> tuple[Value, ...]:
        rest = list(region.statements)
        while rest:
            group = [rest.pop(0)]
            while _is_sweep(group[0], self.b.target) and (found := self._partner(group, rest)):
                before, loop, after = found
                rest = [*after, *rest[rest.index(loop) + 1 :]]
                group.append(loop)
                for s in before:
                    self._emit([s])
            self._emit(group)
        return self.all(region.yields)

    def _uses(self, statements: list[Statement]) -> _Uses:
        aliases = self.dependences.aliases
        read, written = ({aliases[x] for s in statements for x in touched(s)} for touched in (reads, writes))
        used = {x for s in statements for inner in nested(s) for x in uses(inner)}
        return _Uses({x for s in statements for x in s.results}, used, read, written)

    def _partner(
        self, group: list[Statement], rest: list[Statement]
    ) -> tuple[list[Statement], Statement, list[Statement]] | None:
        """The next loop that can join, between the statements that then go before and after the group."""
        before: list[Statement] = []
        after: list[Statement] = []
        ours, late = self._uses(group), self._uses([])
        for s in rest[:_FARTHEST]:
            own = self._uses([s])
            is_next = _is_sweep(s, self.b.target) and not late.must_precede(own)
            if is_next and not ours.made & own.used and self._can_join(group, s):
                return before, s, after
            waits = ours.must_precede(own) or late.must_precede(own)
            if may_raise(s) and (waits or any(x.given or x.returned for x in ours.written | late.written)):
                return None
            (after if waits else before).append(s)
            if waits:
                late.add(own)
        return None

    def _can_join(self, group: list[Statement], loop: Statement) -> bool:
        loops = [*group, loop]
        if not self.program.facts.equal(Loop.of(group[0]).limit.form, Loop.of(loop).limit.form):
            return False
        if not any(_large_arrays(other, self.b.target) & _large_arrays(loop, self.b.target) for other in group):
            return False
        if not all(map(self.dependences.only_sum, loops)):
            return False
        return all(only_adds(meeting) for meeting in self.dependences.contended(*loops))

    def _emit(self, group: list[Statement]) -> None:
        b = self.b
        b.position = group[0].position
        if len(group) == 1:
            self.copy(group[0])
            return

        loops = list(map(Loop.of, group))

        def step(i: Value, *carried: Value) -> list[Value]:
            rest = iter(carried)
            following: list[Value] = []
            for old in loops:
                self.bind(old.body.parameters, [i, *(next(rest) for _ in old.parameters)])
                following += Rewriter.block(self, old.body)[1:]
            return following

        self.has_merged, limit = True, self(loops[0].limit)
        last = iter(b.repeat(limit, step, *(self(x) for old in loops for x in old.first)))
        for s in group:
            self.bind(s.results, [b.emit(ew.MAXIMUM, limit, ZERO), *(next(last) for _ in s.results[1:])])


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
            order = tuple(k - (k > axis) for k in s["order"] if k != axis)
            extents = _without(self.all(s.operands), axis)
            self.values[s.result] = self.b.emit(ops.ALLOC, *extents, **s.attributes | {"order": order})
        return super().block(region)

    def statement(self, s: Statement) -> None:
        if s.op in ops.ACCESSES and (ref := Access.of(s).ref) in self.axes:
            operands = _without(self.all(s.operands), len(s.operands) - ref.rank + self.axes[ref])
            self.bind(s.results, self.b.perform(s.op, *operands, **s.attributes))
        elif not (s.op is ops.ALLOC and s.result in self.axes):
            self.copy(s)


def _without(values: tuple[Value, ...], k: int) -> tuple[Value, ...]:
    return (*values[:k], *values[k + 1 :])


def _one_row_an_iteration(ref: Value, users: list[Statement]) -> tuple[Region, int] | None:
    """The body of a loop, and an axis along which every use of the buffer is at that loop's counter."""
    if not users or not all(s.op in ops.ACCESSES for s in users):
        return None
    for axis, (i, *others) in enumerate(zip(*(Access.of(s).indices for s in users))):
        body = i.region
        if body and body.parent is ref.region and body.repeats and i is body.counter and set(others) <= {i}:
            return body, axis
    return None
