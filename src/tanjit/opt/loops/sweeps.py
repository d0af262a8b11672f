"""Find the loops over the rows of large arrays that can be brought together, for the passes that fuse them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tanjit.analysis import sizes
from tanjit.analysis.alias import AliasClass, root_of
from tanjit.analysis.dependence import Dependences
from tanjit.analysis.effects import accesses, may_raise, nested, reads, writes
from tanjit.core import ops
from tanjit.core.nodes import Effect, Program, Region, Statement, Value, uses
from tanjit.core.operands import Loop
from tanjit.core.rewrite import Rewriter
from tanjit.core.target import Target

_FARTHEST = 60
"""Statements between two loops."""


def large_arrays(loop: Statement, target: Target) -> set[Value]:
    roots = {root_of(access.ref) for access in accesses(loop)}
    return {x for x in roots if x.rank > 1 and sizes.bytes_of(x) > target.cache_bytes}


def is_sweep(s: Statement, target: Target) -> bool:
    return s.op is ops.LOOP and any(x.op is ops.LOOP for x in s.body.statements) and touches_large(s, target)


def touches_large(s: Statement, target: Target) -> bool:
    """Whether it is a counted loop of plain arithmetic on a large array."""
    plain = all(x.op.effect in (Effect.PURE, Effect.FRESH) or x.op in (*ops.ACCESSES, ops.LOOP) for x in nested(s))
    return plain and Loop.of(s).is_counted and bool(large_arrays(s, target))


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


class SweepFuser(Rewriter):
    """Moves what lies between some sweeps out of their way, and has a subclass emit them as one."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.dependences, self.has_fused = Dependences(program), False

    def can_join(self, group: list[Statement], loop: Statement) -> bool:
        raise NotImplementedError

    def fuse(self, group: list[Statement]) -> None:
        raise NotImplementedError

    def shares_large_array(self, group: list[Statement], loop: Statement) -> bool:
        own = large_arrays(loop, self.b.target)
        return any(large_arrays(other, self.b.target) & own for other in group)

    def block(self, region: Region) -> tuple[Value, ...]:
        rest = list(region.statements)
        while rest:
            group = [rest.pop(0)]
            while is_sweep(group[0], self.b.target) and (found := self._partner(group, rest)):
                before, loop, after = found
                rest = [*after, *rest[rest.index(loop) + 1 :]]
                group.append(loop)
                for s in before:
                    self.b.position = s.position
                    self.statement(s)
            self.b.position, self.has_fused = group[0].position, self.has_fused or len(group) > 1
            if len(group) > 1:
                self.fuse(group)
            else:
                self.statement(group[0])
        return self.all(region.yields)

    def iteration(self, loop: Statement, counter: Value, carried: Sequence[Value]) -> tuple[Value, ...]:
        """Of a sweep that is being fused. The loops of its own body stay apart."""
        self.bind(loop.body.parameters, [counter, *carried])
        return super().block(loop.body)[1:]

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
            is_next = s.op is ops.LOOP and touches_large(s, self.b.target) and not late.must_precede(own)
            if is_next and not ours.made & own.used and self.can_join(group, s):
                return before, s, after
            waits = ours.must_precede(own) or late.must_precede(own)
            if may_raise(s) and (waits or any(x.given or x.returned for x in ours.written | late.written)):
                return None
            (after if waits else before).append(s)
            if waits:
                late.add(own)
        return None
