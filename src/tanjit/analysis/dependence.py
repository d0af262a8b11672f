"""Whether the iterations of a loop can meet: in what it carries, or in memory.

They can't if all that it carries are sums, and each iteration keeps to a slab of its own in the memory that the loop
writes. What else an iteration may do, such as raise or allocate, is for the caller to judge.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

from tanjit.analysis.alias import AliasClass, Aliases, root_of
from tanjit.analysis.effects import accesses
from tanjit.analysis.footprints import Slabs, Touch
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import TRUE, Program, Region, Statement, Value, uses
from tanjit.core.operands import Access

_MOST_BUFFERS = 12


class Dependences:
    def __init__(self, program: Program) -> None:
        self.aliases, self.facts, self.target = Aliases(program), program.facts, program.target
        self.use_counts = Counter(x for s in program.walk() for x in uses(s))
        self.contended = functools.cache(self._contended)

    def only_sum(self, loop: Statement) -> bool:
        """Whether the loop never leaves early, and carries nothing but sums."""
        (body,) = loop.regions
        return body.yields[0] is TRUE and all(map(self.is_sum, body.parameters[1:], body.yields[1:]))

    def is_free(self, loop: Statement) -> bool:
        """Whether its iterations may run in any order, as far as what they carry and their memory go."""
        return self.only_sum(loop) and all(map(only_adds, self.contended(loop)))

    def is_private(self, memory: Value, body: Region) -> bool:
        """Whether it is made anew each time that `body` runs, and is not seen outside."""
        return all(body.encloses(root.region) for root in self.aliases[memory].roots)

    def _contended(self, loop: Statement, outer: Statement | None = None) -> list[list[Statement]]:
        """For each class of memory in which two iterations may meet, the statements that touch it.

        With `outer`, a loop around this one, the two may also belong to different iterations of that.
        """
        return self._meetings({(outer or loop).regions[0]: loop.regions[0]})

    def contended_together(self, loops: Sequence[Statement]) -> list[list[Statement]]:
        """The same, for loops that were made into one."""
        return self._meetings({loop.regions[0]: loop.regions[0] for loop in loops})

    def _meetings(self, bodies: dict[Region, Region]) -> list[list[Statement]]:
        slabs, touched = Slabs(list(bodies), self.facts), defaultdict[AliasClass, list[Touch]](list)
        for scope, body in bodies.items():
            counter = body.parameters[0].form.newest
            for region in (scope, *(inner for s in scope.walk() for inner in s.regions)):
                for s in region.statements:
                    for access in () if s.regions else accesses(s):
                        exact = Access.of(s) if s.op is ops.READ_IF else access
                        touched[self.aliases[access.ref]].append(Touch(s, region, exact, counter))
        return [
            [touch.statement for touch in group]
            for touches in touched.values()
            if any(touch.access.writes for touch in touches)
            and not any(self.is_private(touches[0].access.ref, body) for body in bodies.values())
            for group in self._by_buffer(touches, slabs)
            if any(touch.access.writes for touch in group) and not slabs.are_apart(group)
        ]

    def _by_buffer(self, touches: list[Touch], slabs: Slabs) -> list[list[Touch]]:
        """Split the accesses to one class, if they are to a few buffers that are known to be different."""
        groups: defaultdict[Value, list[Touch]] = defaultdict(list)
        for touch in touches:
            groups[root_of(touch.access.ref)].append(touch)
        if len(groups) > _MOST_BUFFERS or any(map(slabs.is_inner, groups)):
            return [touches]
        apart = not any(self.aliases.may_alias(a, b) for a, b in itertools.combinations(groups, 2))
        return list(groups.values()) if apart else [touches]

    def is_sum(self, first: Value, last: Value) -> bool:
        """Whether `last` is `first` plus terms, and nothing looks at the total on the way."""
        if first.is_memory or first.dtype.char not in "dDlq":
            return False
        chain = _Chain(first)
        return chain.reaches(last) and all(self.use_counts[x] == n for x, n in chain.uses_from(last).items())


def only_adds(group: list[Statement]) -> bool:
    return all(s.op is ops.ACCUMULATE and s["by"] == "add" for s in group)


class _Chain:
    """The running totals that lead from one that a loop carries to its next value."""

    def __init__(self, first: Value) -> None:
        self.body = first.region
        self.before: dict[Value, Sequence[Value] | None] = {first: ()}

    def reaches(self, x: Value) -> bool:
        if x not in self.before:
            self.before[x] = self._sources(x) if self.body and self.body.encloses(x.region) else None
        return self.before[x] is not None

    def _sources(self, x: Value) -> Sequence[Value] | None:
        s = x.statement
        if s is None:
            return None
        options: list[Sequence[Value]] = []
        if s.op in (ew.ADD, ew.SUBTRACT):
            options = [[y] for y in s.operands[: 2 if s.op is ew.ADD else 1]]
        elif s.op is ew.WHERE:
            options = [s.operands[1:]]
        elif s.op is ops.IF:
            options = [[arm.yields[s.results.index(x)] for arm in s.regions]]
        elif s.op is ops.LOOP and (k := s.results.index(x)):
            inner, last = _Chain(s.regions[0].parameters[k]), s.regions[0].yields[k]
            if inner.reaches(last) and self.reaches(s.operands[k]):
                self.before |= {y: sources for y, sources in inner.before.items() if sources is not None}
                return [s.operands[k], last]
        return next((option for option in options if all(map(self.reaches, option))), None)

    def uses_from(self, last: Value) -> Counter[Value]:
        counts, pending = Counter([last]), [last]
        while pending:
            for x in self.before[pending.pop()] or ():
                pending += [] if counts[x] else [x]
                counts[x] += 1
        return counts
