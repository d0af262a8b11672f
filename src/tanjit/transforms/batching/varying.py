"""Find what differs between members: numbers, tensors and refs one by one, and lists' fields by alias class."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from tanjit.analysis.alias import AliasClass
from tanjit.analysis.dependence import Dependences
from tanjit.analysis.effects import nested
from tanjit.analysis.flow import deciders
from tanjit.analysis.uniformity import varying
from tanjit.core import ops
from tanjit.core.nodes import TRUE, Statement, Value, callees
from tanjit.core.operands import Access, ListAccess, Loop
from tanjit.core.ops import Window
from tanjit.core.types import List, Ref


class Divergent(Exception):
    """The members can't run in step."""


class Varying:
    def __init__(self, loop: Statement, dependences: Dependences) -> None:
        self.body, self.counter, self.aliases = loop.body, Loop.of(loop).counter, dependences.aliases
        if self.body.yields != (TRUE,) or dependences.contended(loop):
            raise Divergent
        statements = nested(loop)[1:]
        through = [pair for s in statements for pair in self._through_memory(s, dependences)]
        self._found = varying(self.body, [self.counter], through)
        if any(map(self._diverges, statements)):
            raise Divergent

    def __contains__(self, value: object) -> bool:
        return value in self._found

    def has_field(self, items: AliasClass, k: int) -> bool:
        return (items, k) in self._found

    def enters(self, call: Statement) -> bool:
        """Whether its callee takes or gives anything that varies, at this call or at another."""
        return any(x in self or self._holds_members(x) for x in (*call["callee"].body.parameters, *call.results))

    def increment(self, x: Value) -> int | None:
        """How much an int grows from member to member, if that is constant."""
        atom = self.counter.form.newest
        others = (other.source for other in x.form.terms if other is not atom and other.axis is None)
        return None if any(source in self for source in others) else x.form.terms.get(atom, 0)

    def _through_memory(self, s: Statement, dependences: Dependences) -> Iterator[tuple[Hashable, Hashable]]:
        if s.op in ops.LIST_ACCESSES:
            access = ListAccess.of(s)
            for k, item in enumerate(access.record):
                field = self.aliases[access.items], k
                yield (item, field) if access.stores else (field, item)
        elif s.op in ops.STORES and dependences.is_private(ref := Access.of(s).ref, self.body):
            yield from ((x, self.aliases[ref]) for x in s.operands)
            yield from ((self.aliases[ref], root) for root in self.aliases[ref].roots)

    def _diverges(self, s: Statement) -> bool:
        shared: tuple[Value | None, ...] = deciders(s)
        if s.op in (ops.ALLOC, ops.IOTA, ops.CONTIGUOUS):
            shared = s.operands
        elif s.op in (ops.EXPAND, ops.RESHAPE, ops.RESHAPABLE):
            shared = s.operands[1:]
        elif s.op is ops.VIEW:
            shared = (*Window.of(s).steps, *Window.of(s).extents)
        elif s.op in (ops.GET, ops.SET):
            shared = (ListAccess.of(s).index,)
        elif s.op is ops.CALL:  # each level of a recursion would hold a whole chunk
            return self.enters(s) and s["callee"] in callees(s["callee"].body)
        opaque = s.op is ops.CHECK and any(map(self._holds_members, s.operands))
        return s.op is ops.EFFECT or opaque or any(x in self for x in shared)

    def _holds_members(self, x: Value) -> bool:
        if not isinstance(x.type, List):
            return isinstance(x.type, Ref) and x in self
        groups = self.aliases.within([x])
        return any(isinstance(node, tuple) and node[0] in groups for node in self._found)
