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
        self.pooled = _StaleCopies(self.aliases).conflicts(program)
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
class _CopyState:
    """A name is a ref that is no view, or a class standing for those of its members that are in lists."""

    pairs: set[tuple[Hashable, Hashable]] = field(default_factory=set)
    """Names that may be copies of one buffer, both ways round."""
    stale: set[Hashable] = field(default_factory=set)
    """Names that may have missed a write."""

    def __or__(self, other: _CopyState) -> _CopyState:
        return _CopyState(self.pairs | other.pairs, self.stale | other.stale)

    def of(self, name: Hashable) -> set[Hashable]:
        return {b for a, b in self.pairs if a is name}

    def without(self, names: Collection[Hashable]) -> _CopyState:
        return _CopyState({(a, b) for a, b in self.pairs if a not in names and b not in names}, self.stale - set(names))


class _StaleCopies:
    """Runs the program as if every ref were copied, and notes where a stale copy would be used."""

    def __init__(self, aliases: Aliases) -> None:
        self.aliases = aliases
        self.found: set[AliasClass] = set()
        self.entries: defaultdict[Statement, _CopyState] = defaultdict(_CopyState)

    def conflicts(self, program: Program) -> set[AliasClass]:
        body = program.main.body
        pairs = [(body.parameters[i], body.parameters[j]) for i, j in program.overlapping]
        state = self._region(body, _CopyState({*pairs, *((b, a) for a, b in pairs)}))
        for x in (*body.parameters, *body.yields):
            self._use(state, x)
        self.found.update(
            group for x in body.yields if x.is_memory for group in {*self.aliases.contents(x)} & state.stale
        )
        return self.found

    def _matters(self, x: Value) -> bool:
        return isinstance(x.type, Ref) and self.aliases[x].written and not x.made_by(ops.UNDEFINED)

    def _use(self, state: _CopyState, x: Value) -> None:
        if x.is_memory and root_of(x) in state.stale:
            self.found.add(self.aliases[x])

    def _passed(self, state: _CopyState, targets: Sequence[Value], sources: Sequence[Value]) -> _CopyState:
        for x in sources:
            self._use(state, x)
        return self._copied(state, {a: root_of(b) for a, b in zip(targets, sources) if self._matters(b)}, targets)

    def _copied(self, state: _CopyState, sources: dict[Value, Hashable], targets: Sequence[Value]) -> _CopyState:
        replaced = set(targets)
        after = state.without(replaced)
        kin = {target: {source, *state.of(source)} for target, source in sources.items()}
        pairs = [(target, other) for target in kin for other in kin[target] - replaced]
        pairs += [(a, b) for a, b in itertools.combinations(kin, 2) if sources[b] in kin[a]]
        after.pairs.update(pairs, ((b, a) for a, b in pairs))
        return after

    def _region(self, region: Region, state: _CopyState) -> _CopyState:
        for s in region.statements:
            state = self._statement(s, state)
        return state

    def _statement(self, s: Statement, state: _CopyState) -> _CopyState:
        if s.op is ops.IF:
            then, otherwise = (self._leave(arm, self._region(arm, state), s.results) for arm in s.regions)
            return then | otherwise
        if s.op is ops.LOOP:
            return self._loop(s, state)
        if s.op in (ops.GET, ops.POP):
            fetched: dict[Value, Hashable] = {x: self.aliases[x] for x in s.results if self._matters(x)}
            self.found.update(self.aliases[x] for x, name in fetched.items() if name in state.stale)
            return self._copied(state, fetched, s.results) if fetched else state
        if s.op in (ops.PUSH, ops.SET):
            for x in filter(self._matters, ListAccess.of(s).record):
                self._use(state, x)
                listed = self.aliases[x]
                kin = {root_of(x), *state.of(root_of(x))} - {listed}
                state |= _CopyState({(listed, other) for other in kin} | {(other, listed) for other in kin})
            return state
        for access in () if s.op.effect is Effect.CONTROL else accesses(s):
            self._use(state, access.ref)
            if access.writes and (others := state.of(root_of(access.ref))):
                state |= _CopyState(stale=others)
        return state

    def _leave(self, region: Region, state: _CopyState, targets: Sequence[Value]) -> _CopyState:
        """What a region defines is forgotten at its end, so a later run of it starts afresh."""
        local = {x for s in region.statements for x in s.results if x.is_memory}
        return self._passed(state, targets, region.yields).without(local)

    def _loop(self, s: Statement, state: _CopyState) -> _CopyState:
        body = s.body
        entry = self.entries[s] | self._passed(state, body.parameters, s.operands)
        while (wider := entry | self._leave(body, self._region(body, entry), body.parameters)) != entry:
            entry = wider
        self.entries[s] = entry
        return self._passed(entry, s.results, body.parameters).without(set(body.parameters))
