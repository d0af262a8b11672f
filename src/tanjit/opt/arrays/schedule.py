"""Decide which statements of a region share a loop nest, and which tensors must be stored.

A tensor is computed where it is used, inside the nest of each *sink* that needs it: a write, an accumulation or
a reduction. Sinks over one shape that follow each other share a nest, if they meet in memory only at the same index.
A tensor is stored when a write would change what it reads before it is used, or when it is expensive to compute twice.
"""

from __future__ import annotations

import bisect
import functools
import math
from collections import defaultdict
from dataclasses import dataclass, field

from tanjit.analysis import sizes
from tanjit.analysis.alias import AliasClass
from tanjit.analysis.effects import accesses, may_raise, target_of
from tanjit.analysis.memory import Memory, footprint, offsets
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Effect, Region, Statement, Value
from tanjit.core.operands import Access
from tanjit.core.symbolic.affine import Affine
from tanjit.core.target import Target
from tanjit.errors import Position
from tanjit.opt.scalar.scalarize import is_small

_MAX_SINKS = 16
_MOST_WORK = 6000
"""Statements times rounds. Each tensor that is stored moves the later nests' limits, so a long region has no end.
But it gets two, or else each of its nests would compute all that came before."""
_EXPENSIVE_FOR_MANY = 4
"""A tensor that is broadcast to many copies is stored from this cost."""
Touch = tuple[Access, bool]
"""An access of a sink, and whether it is made at the index of the nest."""


@dataclass(frozen=True, eq=False)
class Sink:
    statement: Statement
    """A write, an accumulation or a reduction; or else the definition of a tensor that is to be stored."""

    @functools.cached_property
    def stores(self) -> bool:
        return any(x.is_tensor for x in self.statement.results)

    @functools.cached_property
    def target(self) -> Value | None:
        return target_of(self.statement)

    @functools.cached_property
    def indices(self) -> tuple[Value, ...]:
        """Those of a scatter."""
        return Access.of(self.statement).indices if self.target else ()

    @functools.cached_property
    def like(self) -> Value:
        """A tensor or a ref with the shape of its nest."""
        s = self.statement
        return s.result if self.stores else next((x for x in self.indices if x.rank), s.operands[0])

    @functools.cached_property
    def space(self) -> tuple[Affine, ...]:
        return ew.common_extents(self.indices) or self.like.extents


@dataclass(frozen=True)
class Leaf:
    """A tensor that comes from memory: the result of a read, or one that is stored."""

    value: Value
    aligned: bool
    """It is used at the index of the nest, and not through a broadcast, a shift or a gather."""


@dataclass
class Nest:
    sinks: list[Sink] = field(default_factory=list)
    apart: str | Statement | None = None
    """For `explain`: why it does not share the nest before it, or the statement that must come between."""

    @property
    def position(self) -> Position:
        """That of the first sink which a line of the source asked for."""
        return next((sink.statement.position for sink in self.sinks if sink.statement.position), ())


@dataclass(frozen=True)
class Schedule:
    steps: list[Statement | Nest]
    stored: dict[Value, str]
    """Each with the reason, for `explain`."""
    places: dict[Statement, int]
    leaves: dict[Statement, set[Leaf]]
    """Those of each sink."""
    directions: dict[Statement, int]
    """For a sink that reads what it writes at other indices, the way to travel so that it reads first."""


def is_sink(s: Statement) -> bool:
    if s.op in ops.STORES:
        store = Access.of(s)
        return any(x.rank for x in store.indices or [store.ref])
    return s.op is ops.REDUCE


def schedule(region: Region, memory: Memory, target: Target) -> Schedule:
    planner = _Planner(region, memory, target)
    work, most = 0, max(_MOST_WORK, 2 * len(region.statements))
    while True:
        steps, work = planner.group(), work + len(region.statements)
        nests = [step for step in steps if isinstance(step, Nest)]
        if more := planner.endangered(nests):
            planner.stored |= dict.fromkeys(more, "what it reads is overwritten before it is used")
        elif work <= most and (more := planner.recomputed(nests)):
            planner.stored |= dict.fromkeys(more, "it is expensive to compute, and is needed more than once")
        else:
            return Schedule(steps, planner.stored, planner.places, planner.leaves, planner.directions)


def _keeps_index(s: Statement) -> bool:
    return s.op not in (ops.EXPAND, ops.SHIFT, ops.ROTATE)


class _Planner:
    def __init__(self, region: Region, memory: Memory, target: Target) -> None:
        self.statements, self.memory, self.target = region.statements, memory, target
        self.directions: dict[Statement, int] = {}
        self.places = {s: k for k, s in enumerate(region.statements)}
        self.accesses = {s: accesses(s) for s in region.statements}
        self.writers = [s for s in region.statements if any(access.writes for access in self.accesses[s])]
        self._sink = functools.cache(Sink)
        self.stored: dict[Value, str] = {}
        self.leaves: dict[Statement, set[Leaf]] = {}
        self.scalars: dict[Statement, set[Value]] = {}
        self.touched: dict[tuple[AliasClass, bool], list[Touch]] = {}
        """The accesses of the open nest, by their class and whether they write."""

    def _trace(self, s: Statement) -> None:
        """Note what evaluating `s` in a nest takes from memory, and from scalars."""
        leaves: set[Leaf] = {Leaf(s.result, aligned=not Access.of(s).indices)} if s.op is ops.READ else set()
        scalars = {x for x in s.operands if not x.is_tensor}
        for x in s.operands:
            if x.is_tensor and x.statement:
                inner = {Leaf(x, aligned=True)} if x in self.stored else self.leaves[x.statement]
                leaves |= inner if _keeps_index(s) else {Leaf(leaf.value, aligned=False) for leaf in inner}
                scalars |= set() if x in self.stored else self.scalars[x.statement]
        self.leaves[s], self.scalars[s] = leaves, scalars

    def group(self) -> list[Statement | Nest]:
        steps: list[Statement | Nest] = []
        nest, self.touched = Nest(), {}
        for s in self.statements:
            tensor = bool(s.results) and s.results[0].is_tensor
            if tensor or is_sink(s):
                self._trace(s)
                if tensor and s.result not in self.stored:
                    continue
            sink = self._sink(s) if tensor or is_sink(s) else None
            if nest.sinks and (apart := self._objection(sink, nest) if sink else None if self._passes(s, nest) else s):
                steps.append(nest)
                nest, self.touched = Nest(apart=apart), {}
            if sink:
                nest.sinks.append(sink)
                for access, aligned in self._touches(sink):
                    key = self.memory.aliases[access.ref], access.writes
                    self.touched.setdefault(key, []).append((access, aligned))
            else:
                steps.append(s)
        return [*steps, nest] if nest.sinks else steps

    def _conflicts(self, access: Access) -> list[Touch]:
        """Those with the open nest."""
        group, touched = self.memory.aliases[access.ref], self.touched
        others = [*touched.get((group, True), ()), *(touched.get((group, False), ()) if access.writes else ())]
        return [x for x in others if self.memory.may_overlap(access, x[0])]

    def _touches(self, sink: Sink) -> list[Touch]:
        own = sink.statement.result if sink.stores else None
        reads = [
            (self.accesses[read][0], leaf.aligned)
            for leaf in self.leaves[sink.statement]
            if (read := leaf.value.made_by(ops.READ)) and (leaf.value is own or leaf.value not in self.stored)
        ]
        return [*reads, (self.accesses[sink.statement][0], not sink.indices)] if sink.target else reads

    def _passes(self, s: Statement, nest: Nest) -> bool:
        """Whether `s` may run before the nest that it follows."""
        if s.op.effect is Effect.CONTROL or s.op is ops.EFFECT:
            return False
        makers = [x.statement for x in s.operands if x.is_tensor or x.made_by(ops.REDUCE)]
        if makers and any(sink.statement in makers for sink in nest.sinks):
            return False
        if may_raise(s):  # writes that the caller can see must come first
            seen = [self.memory.aliases[sink.target] for sink in nest.sinks if sink.target]
            if any(group.given or (group.returned and self.accesses[s]) for group in seen):
                return False
        if s.op is ops.CHECK or not self.accesses[s]:  # what a check reads counts as returned
            return True
        return not any(map(self._conflicts, self.accesses[s]))

    def _objection(self, sink: Sink, nest: Nest) -> str | None:
        """Why the sink can't join the nest."""
        space, other = sink.space, nest.sinks[0].space
        if len(space) != len(other) or not all(map(self.memory.facts.equal, space, other)):
            return "the shapes are not known to be the same"
        if len(nest.sinks) >= _MAX_SINKS:
            return f"a loop gives at most {_MAX_SINKS} results"
        produced = {x for member in nest.sinks for x in member.statement.results}
        if produced & self.scalars[sink.statement]:
            return "it depends on a reduction"
        if any(leaf.value in produced and not leaf.aligned for leaf in self.leaves[sink.statement]):
            return "it needs that result at other indices"
        for a, aligned in self._touches(sink):
            for b, also in self._conflicts(a):
                if not (aligned and also and self.memory.in_step(a.ref, b.ref)):
                    return "one may write elements that the other uses at another index"
        return None

    def endangered(self, nests: list[Nest]) -> set[Value]:
        """Tensors to store because memory that they read is written before their use."""
        found: set[Value] = set()
        self.directions = {}
        write_places = [self.places[s] for s in self.writers]
        for nest in nests:
            members = {sink.statement for sink in nest.sinks if not sink.indices}
            for sink in nest.sinks:
                for leaf in self.leaves[sink.statement]:
                    read = leaf.value.made_by(ops.READ)
                    if read is None or leaf.value in self.stored:
                        continue
                    (access,) = self.accesses[read]
                    first, last = (bisect.bisect(write_places, self.places[s]) for s in (read, sink.statement))
                    for writer in self.writers[first:last]:
                        together = leaf.aligned and writer in members
                        if together and self.memory.in_step(access.ref, Access.of(writer).ref):
                            continue
                        if any(self.memory.conflict(access, other) for other in self.accesses[writer]):
                            if together and len(nest.sinks) == 1 and self._can_travel(access.ref, writer):
                                continue
                            found |= self._last_before(sink.statement, leaf.value, self.places[writer])
                            break
        return found

    def _can_travel(self, read: Value, writer: Statement) -> bool:
        """Whether what is read lies ahead of what is written, in a direction that suits the sink's other reads too."""
        in_order = self.target.ordered_nests
        found = offsets(footprint(read), footprint(Access.of(writer).ref), self.memory.facts) if in_order else None
        starts = found[0] if found and len(found[0]) == read.rank else []
        signs = {1 if start > 0 else -1 for start in starts if start}
        return len(signs) == 1 and {self.directions.setdefault(writer, *signs)} == signs

    def _last_before(self, sink: Statement, leaf: Value, place: int) -> set[Value]:
        """The tensors between `leaf` and `sink` that are alive at `place`, or the leaf itself if it is smaller."""
        if 2 * sizes.elements(leaf) < math.prod(map(sizes.typical, Sink(sink).space)):
            return {leaf}
        found, seen, pending = set(), set(), [sink]
        while pending:
            for x in pending.pop().operands:
                s = x.statement
                if s and x.is_tensor and x not in seen and x not in self.stored:
                    seen.add(x)
                    if any(other.value is leaf for other in self.leaves[s]):
                        if self.places[s] < place and _keeps_index(s):
                            found.add(x)
                        else:
                            pending.append(s)
        return found

    def recomputed(self, nests: list[Nest]) -> set[Value]:
        """Tensors to store because they are expensive, and would be computed more than once."""
        costs: dict[Value, int] = defaultdict(int)
        for s in self.statements:
            if s.results and s.results[0].is_tensor:
                inputs = sum(1 if x in self.stored else costs[x] for x in set(s.operands) if x.is_tensor)
                costs[s.result] = inputs + _own_cost(s)
        homes = {sink.statement: k for k, nest in enumerate(nests) for sink in nest.sinks}
        # A use is a nest, with the broadcasts and shifts on the way to it.
        uses: dict[Value, set[tuple[int, tuple[Statement, ...]]]] = defaultdict(set)
        found = set()
        here: set[tuple[int, tuple[Statement, ...]]]
        for s in reversed(self.statements):
            if s in homes:
                here = {(homes[s], ())}
            elif s.results and s.results[0].is_tensor:
                here = uses[s.result]
                copies = max((math.prod(map(_copies, path)) for _, path in here), default=1)
                is_many = copies >= self.target.thresholds.broadcast_copies and not is_small(s.result)
                least = _EXPENSIVE_FOR_MANY if is_many else ew.EXPENSIVE
                if (len(here) > 1 or copies > 1) and costs[s.result] >= least and _keeps_index(s):
                    found.add(s.result)
                    here = {(min(nest for nest, _ in here), ())}
            else:
                continue
            for x in s.operands:
                if x.is_tensor:
                    uses[x] |= here if _keeps_index(s) else {(nest, (*path, s)) for nest, path in here}
        return found


def _copies(s: Statement) -> int:
    """How often a broadcast repeats each element, at a guess."""
    spread = enumerate(s.result.extents) if s.op is ops.EXPAND else ()
    return math.prod(max(sizes.typical(n), 2) for axis, n in spread if n != 1 and axis not in s["axes"])


def _own_cost(s: Statement) -> int:
    if s.op is ops.READ:  # lanes take strided elements one by one
        return 1 if Access.of(s).ref.ref.layout.unit else _EXPENSIVE_FOR_MANY
    return s.op.cost if isinstance(s.op, ew.Elementwise) else 0
