"""Decide how the reverse sweep gets what was read from memory that is later overwritten.

It can save each value that it needs. It can undo the writes, and read again: for `A[i, j] -= A[i, :j] @ A[:j, j]` that
keeps one number a step, where saving would keep 2j. Or it can read from a snapshot of the whole array, which serves
all the terms of a stencil and, unlike undoing, is not copied back.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from tanjit.analysis import sizes
from tanjit.analysis.alias import AliasClass, Aliases, root_of
from tanjit.analysis.antidependence import may_overwrite
from tanjit.analysis.effects import target_of, writes
from tanjit.analysis.graphs import grouped
from tanjit.analysis.memory import captured_memory, footprint
from tanjit.core import ops
from tanjit.core.nodes import Region, Statement, Value, callees
from tanjit.core.operands import Access, whole_ref
from tanjit.core.symbolic.facts import Facts
from tanjit.opt.scalar.scalarize import is_small
from tanjit.transforms.autodiff.carried import open_classes

_GUESS = 16
"""Stands for a trip count or an extent that is not known."""
_MOST_PROOFS = 12
"""With more writes than this after a read, each is taken to touch what it took."""


@dataclass(frozen=True)
class Keeping:
    undone: set[Statement] = field(default_factory=set)
    snapshots: dict[Statement, Statement] = field(default_factory=dict)
    """For each read that goes to a snapshot, the read before which that is taken."""


def _size(x: Value) -> int:
    return max(sizes.elements(x), 1)


class Writes:
    """The writes inside a differentiated region, and the reads that each may spoil."""

    def __init__(self, body: Region, aliases: Aliases, facts: Facts) -> None:
        self.facts, self.after = facts, functools.cache(self._after)
        self.body, self.aliases, self.open = body, aliases, open_classes(body, aliases)
        self.places: dict[Statement, int] = {}
        self.regions: dict[Statement, Region] = {}
        self.by_class: defaultdict[AliasClass, list[Statement]] = defaultdict(list)
        self.calls: defaultdict[AliasClass, list[Statement]] = defaultdict(list)
        """Those that write to each class. The writes themselves are numbered with their function."""
        for region in (body, *(function.body for function in callees(body))):
            self._number(region)
        self.observed = set(aliases.within((*captured_memory(body), *body.yields)))
        """Classes that are seen after the derivative, and so must not be rewound."""

    def _number(self, region: Region) -> None:
        for s in region.statements:
            self.places[s], self.regions[s] = len(self.places), region
            for inner in s.regions:
                self._number(inner)
            if changed := target_of(s):
                self.by_class[self.aliases[changed]].append(s)
            for group in {self.aliases[x] for x in writes(s)} if s.op is ops.CALL else ():
                self.calls[group].append(s)

    def _after(self, read: Statement) -> list[Statement]:
        """The writes that may run after `read`, and touch what it took."""
        root = root_of(Access.of(read).ref)
        home = root.region if self.aliases[root].is_local or self._is_closed(root) else None
        later = [write for write in self._spoilers(root) if not self._always_before(write, read, home)]
        return later if len(later) > _MOST_PROOFS else [x for x in later if self._may_overwrite(x, read, home)]

    def _may_overwrite(self, write: Statement, read: Statement, home: Region | None) -> bool:
        region: Region | None = self.regions[read]
        if write.op not in ops.STORES or not (self.body.encloses(region) and self.body.encloses(self.regions[write])):
            return True
        loops = []
        while region is not None and region is not home and region is not self.body:
            loops += [region] * (region.repeats and region.encloses(self.regions[write]))
            region = region.parent
        return may_overwrite(write, read, loops, self.places[write] > self.places[read], self.facts)

    def _is_closed(self, root: Value) -> bool:
        group = self.aliases[root]
        return not (group in self.open or group.listed or group.passed)

    def _spoilers(self, root: Value) -> list[Statement]:
        found = self.by_class[self.aliases[root]]
        return [s for s in found if root_of(s.operands[0]) is root] if self._is_closed(root) else found

    def _always_before(self, write: Statement, read: Statement, home: Region | None) -> bool:
        if self.places[write] > self.places[read]:
            return False
        region: Region | None = self.regions[read]
        if home is None and not (self.body.encloses(region) and self.body.encloses(self.regions[write])):
            return False
        while region is not None and region is not home and region is not self.body:
            if region.repeats and region.encloses(self.regions[write]):
                return False
            region = region.parent
        return True

    def between(self, read: Statement, consumer: Statement) -> bool:
        """Whether the memory of `read` may be written after it and by the end of `consumer`, in the same region."""
        inside = (self.places[s] for region in consumer.regions for s in region.walk())
        first, last = self.places[read], max(inside, default=self.places[consumer])
        root = root_of(Access.of(read).ref)
        return any(first < self.places[s] <= last for s in (*self._spoilers(root), *self.calls[self.aliases[root]]))

    def can_undo(self, write: Statement) -> bool:
        if write.op not in ops.STORES or any(index.rank for index in Access.of(write).indices):
            return False
        return self.body.encloses(self.regions[write]) and self.aliases[Access.of(write).ref] not in self.observed

    def is_wide(self, read: Statement) -> bool:
        """Whether it takes most of an array at once."""
        base = (ref := whole_ref(read, ops.READ)) and footprint(ref).base
        return base is not None and base.rank > 0 and not is_small(base) and _size(base) <= 2 * _size(read.result)

    def cheapest(self, wanted: Mapping[Statement, Collection[Value]]) -> Keeping:
        """`wanted` has each read that could be done again, and the values that would have to be saved in its place."""
        in_order = sorted(wanted, key=self.places.__getitem__)
        reads = grouped((self.aliases[Access.of(read).ref], read) for read in in_order)
        chosen = Keeping()
        for group in reads.values():
            ends = {x.statement: x for read in group for x in wanted[read] if x.statement}
            by_ends = sum(self._volume(s, x) for s, x in ends.items())
            saved = min(by_ends, sum(self._volume(s, s.result) for s in group))
            later = {write for read in group for write in self.after(read)}
            undone = sum(self._volume(w, whole_ref(w, *ops.STORES)) for w in later)
            undone = undone if all(map(self.can_undo, later)) else saved
            leaders = self._leaders(group) if all(map(self.is_wide, group)) else {}
            copied = sum(self._volume(s, s.result) for s in set(leaders.values())) if leaders else saved
            if copied < saved and copied <= 1.5 * undone:
                chosen.snapshots.update(leaders)
            elif undone < saved:
                chosen.undone.update(later)
        return chosen

    def _leaders(self, reads: list[Statement]) -> dict[Statement, Statement]:
        """For each read, the first in its region that sees the same array in the same state."""
        leaders, latest = {}, dict[tuple[Region, Value], Statement]()
        for read in reads:
            key = self.regions[read], footprint(Access.of(read).ref).base
            if key not in latest or self.between(latest[key], read):
                latest[key] = read
            leaders[read] = latest[key]
        return leaders

    def _volume(self, s: Statement, moved: Value | None) -> int:
        volume = math.prod(n.static or _GUESS for n in moved.extents) if moved else 1
        region: Region | None = self.regions[s]
        while region is not None and region is not self.body:
            volume, region = volume * (_GUESS if region.repeats else 1), region.parent
        return volume
