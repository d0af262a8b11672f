"""What the iterations of a loop need of each other: in the values that it carries, and in memory.

They are independent if all that it carries are sums, and every dependence in memory has the distance zero or only adds.
What else an iteration may do, such as raise or allocate, is for the caller to judge.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tanjit.analysis.alias import AliasClass, Aliases, root_of
from tanjit.analysis.footprints import Distances, Nest, Touch
from tanjit.analysis.memory import captured_memory
from tanjit.analysis.reductions import EXTREMES, Reduction
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Op, Program, Region, Statement, Value, uses
from tanjit.core.operands import Carried, Loop

_MOST_BUFFERS = 12


class Dependences:
    def __init__(self, program: Program) -> None:
        self.aliases, self.facts, self.target = Aliases(program), program.facts, program.target
        self.use_counts = Counter(x for s in program.walk() for x in uses(s))
        self.reorderable: dict[Op, str] = {ew.ADD: "dDlq", ew.MAXIMUM: "?ilq", ew.MINIMUM: "?ilq"}
        """The reductions that may be done in any order, with the characters of their dtypes."""
        if program.fastmath:
            self.reorderable = {ew.ADD: "fFdDlq", ew.MULTIPLY: "fdilq", ew.MAXIMUM: "?fdilq", ew.MINIMUM: "?fdilq"}
        self.contended = functools.cache(self._contended)

    def combiner(self, x: Carried) -> Op | None:
        """The operation of the reduction that it is, if its terms may come in any order."""
        if x.first.is_memory:
            return None
        for op, dtypes in self.reorderable.items():
            is_allowed = x.first.dtype.char in dtypes
            if is_allowed or (op in EXTREMES and x.first.dtype.char in "fd"):  # by `np.maximum` alone, as in `np.max`
                reduction = Reduction(x, op)
                if reduction.is_unobserved(self.use_counts) and (is_allowed or not reduction.tests):
                    return op
        return None

    def only_sum(self, s: Statement) -> bool:
        """Whether the loop never leaves early, and carries nothing but sums."""
        loop = Loop.of(s)
        return loop.is_counted and all(self.combiner(x) is ew.ADD for x in loop.carried)

    def is_free(self, loop: Statement) -> bool:
        """Whether its iterations may run in any order, as far as what they carry and their memory go."""
        return self.only_sum(loop) and all(map(only_adds, self.contended(loop)))

    def is_private(self, memory: Value, body: Region) -> bool:
        """Whether it is made anew each time that `body` runs, there or in a callee, and is not seen outside."""
        home, group = body.outermost, self.aliases[memory]
        others = [x for x in group.roots if not body.encloses(x.region)]
        if any(not x.region or x.region.outermost is home for x in others):
            return False
        if others and group.listed:  # a list from outside may hold what another function made before
            return group not in self.aliases.within([*body.parameters, *captured_memory(body)])
        return True

    def _contended(self, *loops: Statement) -> list[list[Statement]]:
        """For each array in which two iterations may meet, the statements that touch it. Several loops count as one."""
        return [group for group, distances in self.in_nest([loops]) if distances != (0,)]

    def in_nest(self, levels: Sequence[Sequence[Statement]]) -> Iterator[tuple[list[Statement], Distances | None]]:
        """For each array that a nest writes, the statements that touch it, and the distances from its writes to all."""
        nest = Nest([[Loop.of(s).body for s in loops] for loops in levels], self.facts)
        touched = defaultdict[AliasClass, list[Touch]](list)
        for touch in nest.touches():
            touched[self.aliases[touch.access.ref]].append(touch)
        for touches in (touches for touches in touched.values() if any(x.access.writes for x in touches)):
            if not any(self.is_private(touches[0].access.ref, body) for body in nest.levels[0]):
                for group in self._by_buffer(touches, nest):
                    if writes := [x for x in group if x.access.writes]:
                        yield [x.statement for x in group], nest.distances(writes, group)

    def _by_buffer(self, touches: list[Touch], nest: Nest) -> list[list[Touch]]:
        """Split the accesses to one class, if they are to a few buffers that are known to be different."""
        groups: defaultdict[Value, list[Touch]] = defaultdict(list)
        for touch in touches:
            groups[root_of(touch.access.ref)].append(touch)
        if len(groups) > _MOST_BUFFERS or any(map(nest.is_inner, groups)):
            return [touches]
        apart = not any(self.aliases.may_alias(a, b) for a, b in itertools.combinations(groups, 2))
        return list(groups.values()) if apart else [touches]


def only_adds(group: list[Statement]) -> bool:
    return all(s.op is ops.ACCUMULATE and s["by"] == "add" for s in group)
