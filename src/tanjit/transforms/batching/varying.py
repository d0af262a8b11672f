"""Find what differs from member to member: numbers, tensors and refs one by one, and the fields of lists by alias
class."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from tanjit.analysis.alias import AliasClass, record_of
from tanjit.analysis.dependence import Dependences
from tanjit.analysis.graphs import reachable
from tanjit.core import ops
from tanjit.core.nodes import TRUE, Statement, Value
from tanjit.core.types import List, Ref


class Divergent(Exception):
    """The members can't run in step."""


class Varying:
    def __init__(self, loop: Statement, dependences: Dependences) -> None:
        (self.body,), self.aliases = loop.regions, dependences.aliases
        self.counter = self.body.parameters[0]
        if self.body.yields != (TRUE,) or dependences.contended(loop):
            raise Divergent
        self._dependences = dependences
        self._flows: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        for s in self.body.walk():
            self._visit(s)
        self._found = reachable([self.counter], self._flows)
        if any(map(self._diverges, self.body.walk())):
            raise Divergent

    def __contains__(self, value: object) -> bool:
        return value in self._found

    def has_field(self, items: AliasClass, k: int) -> bool:
        return (items, k) in self._found

    def derivative(self, x: Value) -> int | None:
        """How much an int grows from member to member, if that is constant."""
        atom = self.counter.form.newest
        others = (other.source for other in x.form.terms if other is not atom and other.axis is None)
        return None if any(source in self for source in others) else x.form.terms.get(atom, 0)

    def _flow(self, sources: Iterable[Hashable], targets: Sequence[Hashable]) -> None:
        for source in sources:
            self._flows[source] += targets

    def _pairwise(self, sources: Iterable[Value], targets: Iterable[Value]) -> None:
        for source, target in zip(sources, targets):
            self._flows[source].append(target)

    def _visit(self, s: Statement) -> None:
        if s.op is ops.IF:
            for arm in s.regions:
                self._pairwise(arm.yields, s.results)
        elif s.op is ops.LOOP:
            (body,) = s.regions
            for values in (s.operands, body.yields):
                self._pairwise(values[1:], body.parameters[1:])
            self._pairwise(body.parameters[1:], s.results[1:])
        elif s.op in (ops.PUSH, ops.SET, ops.POP, ops.GET):
            for k, item in enumerate(record_of(s)):
                field = self.aliases[s.operands[0]], k
                self._flow([field], [item]) if s.results else self._flow([item], [field])
        elif s.op in (ops.WRITE, ops.ACCUMULATE):
            if self._dependences.is_private(s.operands[0], self.body):
                group = self.aliases[s.operands[0]]
                self._flow(s.operands, [group])
                self._flows[group] = list(group.roots)
        elif s.op is not ops.DIM:
            self._flow(s.operands, s.results)

    def _diverges(self, s: Statement) -> bool:
        shared: Sequence[Value] = ()
        if s.op in (ops.IF, ops.LOOP):
            shared = (s.operands[0], *(s.regions[0].yields[:1] if s.op is ops.LOOP else ()))
        elif s.op in (ops.ALLOC, ops.IOTA, ops.CONTIGUOUS, ops.CALL):
            shared = s.operands
        elif s.op in (ops.EXPAND, ops.RESHAPE, ops.RESHAPABLE):
            shared = s.operands[1:]
        elif s.op is ops.VIEW:
            shared = s.operands[1 + len(s["axes"]) :]
        elif s.op in (ops.GET, ops.SET):
            shared = s.operands[1:2]
        opaque = s.op in (ops.CALL, ops.CHECK) and any(map(self._holds_members, (*s.operands, *s.results)))
        return s.op is ops.EFFECT or opaque or any(x in self for x in shared)

    def _holds_members(self, x: Value) -> bool:
        if not isinstance(x.type, List):
            return isinstance(x.type, Ref) and x in self
        groups = (self.aliases[x], *self.aliases.contents(x))
        return any(isinstance(node, tuple) and node[0] in groups for node in self._found)
