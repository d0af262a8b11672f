"""Decide how each class of refs is held, since StableHLO has values and no memory.

A ref that passes through a branch, a loop or a list is normally copied, which costs nothing in SSA. That is wrong only
if a write through one name is later seen through another. Such a class is pooled: its buffers lie in one long tensor,
and what passes is an address.

    old, new = new, old                 copied
    new[0] = 1.0;  first[0]             pooled, if `first` may be `new`
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field

from tanjit.analysis.alias import AliasClass, Aliases, root_of
from tanjit.analysis.dependence import Dependences
from tanjit.analysis.effects import accesses
from tanjit.analysis.graphs import grouped
from tanjit.core import ops
from tanjit.core.nodes import Effect, Program, Region, Statement, Value
from tanjit.core.operands import ListAccess
from tanjit.core.types import List, Ref


class Sharing:
    def __init__(self, program: Program) -> None:
        self.dependences, body = Dependences(program), program.main.body
        self.aliases = self.dependences.aliases
        self.pooled = _Copies(self.aliases).conflicts(program)
        self.compared = {self.aliases[x] for s in body.walk() if s.op is ops.OVERLAPS for x in s.operands}
        """The classes of which the program asks whether two members overlap."""
        returned = Counter(self.aliases[x] for x in body.yields if isinstance(x.type, Ref))
        self.exposed = {group for group, count in returned.items() if count > 1 or group.given}
        """Those whose members the caller may find to overlap."""
        self.exposed.update(group for x in body.yields if x.is_memory for group in self.aliases.contents(x))
        self.homes = self._homes(body)
        """For each region, the classes that nothing outside it can reach."""

    def _homes(self, body: Region) -> dict[Region, list[AliasClass]]:
        values = (*body.parameters, *(x for s in body.walk() for x in s.results))
        regions = grouped((group, x.region) for x in values if x.region for group in self.aliases.within([x]))
        return grouped((functools.reduce(_around, found), group) for group, found in regions.items())


def is_list(group: AliasClass) -> bool:
    return bool(group.roots) and isinstance(group.roots[0].type, List)


def _around(a: Region, b: Region) -> Region:
    return a if a.encloses(b) or a.parent is None else _around(a.parent, b)


@dataclass
class _Twins:
    """A name is a ref that is no view, or a class standing for those of its members that are in lists."""

    pairs: set[tuple[Hashable, Hashable]] = field(default_factory=set)
    """Names that may be copies of one buffer, both ways round."""
    stale: set[Hashable] = field(default_factory=set)
    """Names that may have missed a write."""

    def __or__(self, other: _Twins) -> _Twins:
        return _Twins(self.pairs | other.pairs, self.stale | other.stale)

    def of(self, name: Hashable) -> set[Hashable]:
        return {b for a, b in self.pairs if a is name}

    def without(self, names: Collection[Hashable]) -> _Twins:
        return _Twins({(a, b) for a, b in self.pairs if a not in names and b not in names}, self.stale - set(names))


class _Copies:
    """Runs the program as if every ref were copied, and notes where a stale copy would be used."""

    def __init__(self, aliases: Aliases) -> None:
        self.aliases = aliases
        self.found: set[AliasClass] = set()
        self.entries: defaultdict[Statement, _Twins] = defaultdict(_Twins)

    def conflicts(self, program: Program) -> set[AliasClass]:
        body = program.main.body
        pairs = [(body.parameters[i], body.parameters[j]) for i, j in program.overlapping]
        twins = self._region(body, _Twins({*pairs, *((b, a) for a, b in pairs)}))
        for x in (*body.parameters, *body.yields):
            self._use(twins, x)
        self.found.update(
            group for x in body.yields if x.is_memory for group in {*self.aliases.contents(x)} & twins.stale
        )
        return self.found

    def _matters(self, x: Value) -> bool:
        return isinstance(x.type, Ref) and self.aliases[x].written and not x.made_by(ops.UNDEFINED)

    def _use(self, twins: _Twins, x: Value) -> None:
        if x.is_memory and root_of(x) in twins.stale:
            self.found.add(self.aliases[x])

    def _passed(self, twins: _Twins, targets: Sequence[Value], sources: Sequence[Value]) -> _Twins:
        for x in sources:
            self._use(twins, x)
        return self._copied(twins, {a: root_of(b) for a, b in zip(targets, sources) if self._matters(b)}, targets)

    def _copied(self, twins: _Twins, sources: dict[Value, Hashable], targets: Sequence[Value]) -> _Twins:
        replaced = set(targets)
        after = twins.without(replaced)
        kin = {target: {source, *twins.of(source)} for target, source in sources.items()}
        pairs = [(target, other) for target in kin for other in kin[target] - replaced]
        pairs += [(a, b) for a, b in itertools.combinations(kin, 2) if sources[b] in kin[a]]
        after.pairs.update(pairs, ((b, a) for a, b in pairs))
        return after

    def _region(self, region: Region, twins: _Twins) -> _Twins:
        for s in region.statements:
            twins = self._statement(s, twins)
        return twins

    def _statement(self, s: Statement, twins: _Twins) -> _Twins:
        if s.op is ops.IF:
            then, otherwise = (self._leave(arm, self._region(arm, twins), s.results) for arm in s.regions)
            return then | otherwise
        if s.op is ops.LOOP:
            return self._loop(s, twins)
        if s.op in (ops.GET, ops.POP):
            fetched: dict[Value, Hashable] = {x: self.aliases[x] for x in s.results if self._matters(x)}
            self.found.update(self.aliases[x] for x, name in fetched.items() if name in twins.stale)
            return self._copied(twins, fetched, s.results) if fetched else twins
        if s.op in (ops.PUSH, ops.SET):
            for x in filter(self._matters, ListAccess.of(s).record):
                self._use(twins, x)
                listed = self.aliases[x]
                kin = {root_of(x), *twins.of(root_of(x))} - {listed}
                twins |= _Twins({(listed, other) for other in kin} | {(other, listed) for other in kin})
            return twins
        for access in () if s.op.effect is Effect.CONTROL else accesses(s):
            self._use(twins, access.ref)
            if access.writes and (others := twins.of(root_of(access.ref))):
                twins |= _Twins(stale=others)
        return twins

    def _leave(self, region: Region, twins: _Twins, targets: Sequence[Value]) -> _Twins:
        """What a region defines is forgotten at its end, so a later run of it starts afresh."""
        local = {x for s in region.statements for x in s.results if x.is_memory}
        return self._passed(twins, targets, region.yields).without(local)

    def _loop(self, s: Statement, twins: _Twins) -> _Twins:
        body = s.body
        entry = self.entries[s] | self._passed(twins, body.parameters, s.operands)
        while (wider := entry | self._leave(body, self._region(body, entry), body.parameters)) != entry:
            entry = wider
        self.entries[s] = entry
        return self._passed(entry, s.results, body.parameters).without(set(body.parameters))
