"""Find what depends on the arguments of a derivative: scalars and tensors one by one, memory by alias class."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from tanjit.analysis.alias import AliasClass, Aliases
from tanjit.analysis.effects import nested, target_of
from tanjit.analysis.flow import flows
from tanjit.analysis.graphs import grouped, reachable
from tanjit.analysis.precision import widened
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core import special as sp
from tanjit.core.nodes import Op, Region, Statement, Value
from tanjit.core.operands import Access, ListAccess
from tanjit.core.types import DType, List, Type, is_inexact
from tanjit.transforms.autodiff.partials import PARTIALS


class Activity:
    def __init__(
        self,
        body: Region,
        aliases: Aliases,
        statements: Sequence[Statement],
        sources: Sequence[Value],
        outputs: Sequence[Value],
    ) -> None:
        self.aliases, self.body, self._statements, self._outputs = aliases, body, statements, outputs
        self._flows: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        self._structural: set[Hashable] = set()
        """What is active whenever its source is: a list with its fields, and the results of a loop or a call."""
        held = {inner for s in statements if s.marks.held for inner in (s, *s.body.walk())}
        for s in statements:
            if s not in held or s.op in ops.LIST_ACCESSES or s.op is ops.CALL:
                self._visit(s)
        self._sources = list(map(aliases.node, sources))
        self._active = self._dependent = reachable(self._sources, self._flows)
        self.wide: set[Hashable] = set()
        """The values and the alias classes whose derivatives are kept in double precision."""

    @staticmethod
    def of(grad: Statement, aliases: Aliases) -> Activity:
        body, pushed = grad.body, grad["pushed"]
        outputs = body.yields[: 1 if pushed is None else pushed]
        return Activity(body, aliases, nested(grad)[1:], body.parameters[: grad["count"]], outputs)

    def __contains__(self, value: object) -> bool:
        return isinstance(value, Value) and is_inexact(value.type) and self.aliases.node(value) in self._active

    def prune(self) -> Activity:
        """Keep active only what the result needs. A test of convergence then costs a derivative nothing."""
        kept = self._needed | self._structural
        flows = {x: [y for y in self._flows[x] if y in kept] for x in self._dependent}
        self._active = reachable(self._sources, flows)
        return self

    def widen_all(self) -> None:
        self.wide = set(self._active)

    def depends(self, value: Value) -> bool:
        """Whether it depends on the arguments, whether or not it has been pruned."""
        return is_inexact(value.type) and self.aliases.node(value) in self._dependent

    def is_needed(self, value: Value) -> bool:
        """Whether it is active, and the differentiated result depends on it."""
        return value in self and self.aliases.node(value) in self._needed

    @functools.cached_property
    def _needed(self) -> set[Hashable]:
        return self._upstream(self._outputs)

    def _upstream(self, outputs: Sequence[Value]) -> set[Hashable]:
        sources = grouped((target, source) for source, targets in self._flows.items() for target in targets)
        return reachable(map(self.aliases.node, outputs), sources)

    @functools.cached_property
    def lost(self) -> set[Statement]:
        """Those that make a float which the result needs out of integers that hold the bits of an active one.

        An integer has no derivative. That is right for `int(x)`, which is a step function, and wrong for these.
        """
        statements = self._statements
        if not any(s.op in (sp.TO_BITS, sp.FROM_BITS) for s in statements):
            return set()
        flows = _IntegerFlows(self.body, self.aliases, statements, (), ())._flows

        def made_by(*sources: Op) -> set[Hashable]:
            return reachable((s.result for s in statements if s.op in sources and self.depends(s.operands[0])), flows)

        ways = {ew.CAST: made_by(sp.TO_BITS), sp.FROM_BITS: made_by(sp.TO_BITS, ew.CAST)}
        return {s for s in statements if s.op in ways and s.operands[0] in ways[s.op] and s.result in self._needed}

    def shadowed_fields(self, items: Value) -> list[int]:
        """The fields of an active list that its shadow has too."""
        return self._shadowed(items.fields, self.aliases[items])

    def shadow_type(self, type: Type, group: AliasClass) -> Type:
        if not isinstance(type, List):
            return replace(type, dtype=widened(type.dtype)) if group in self.wide else type
        return List(tuple(self.shadow_type(type.fields[k], group.holds(k)) for k in self._shadowed(type.fields, group)))

    def derivative_dtype(self, value: Value) -> DType:
        return widened(value.dtype) if self.aliases.node(value) in self.wide else value.dtype

    def _shadowed(self, fields: Sequence[Type], group: AliasClass) -> list[int]:
        return [k for k, type in enumerate(fields) if is_inexact(type) and group.holds(k) in self._active]

    def _carries(self, type: Type) -> bool:
        return is_inexact(type)

    def _flow(self, sources: Iterable[Value], targets: Sequence[Value]) -> None:
        nodes = [self.aliases.node(x) for x in targets if self._carries(x.type)]
        for source in sources:
            if nodes and self._carries(source.type):
                self._flows[self.aliases.node(source)] += nodes

    def _visit(self, s: Statement) -> None:
        if s.op in (ops.IF, ops.LOOP, ops.CALL):
            for source, target in flows(s):
                if not target.is_memory:
                    self._flow([source], [target])
            self._structural.update(() if s.op is ops.IF else s.results)
        elif s.op in ops.LIST_ACCESSES:
            access = ListAccess.of(s)
            for k, item in enumerate(access.record):
                if self._carries(item.type):
                    field = self.aliases[access.items].holds(k)
                    self._flows[field].append(self.aliases[access.items])
                    self._structural.add(self.aliases[access.items])
                    if not item.is_memory:
                        self._flows[item if access.stores else field].append(field if access.stores else item)
        elif changed := target_of(s):
            self._flow(s.operands[1:], [changed])
        else:
            self._flow(self._followed(s), s.results)

    def _followed(self, s: Statement) -> Sequence[Value]:
        """The operands from which activity passes to the results."""
        if s.op in ops.EXTERNS:
            inputs: Sequence[Value] = s["routine"].inputs(s.operands)
            return inputs
        if s.op is ew.SURROGATE:
            return s.operands[1:]
        is_constant = isinstance(s.op, ew.Elementwise) and s.op not in PARTIALS and s.op not in (ew.WHERE, ew.CONJUGATE)
        return () if is_constant else s.operands


class _IntegerFlows(Activity):
    """Where the values of integers go. An index or an extent only chooses, and is no part of what it gives."""

    def _carries(self, type: Type) -> bool:
        return any(map(self._carries, type.fields)) if isinstance(type, List) else type.dtype.kind in "iu"

    def _visit(self, s: Statement) -> None:
        if isinstance(s.op, ew.Elementwise):
            self._flow(() if s.op is ew.DETACH else s.operands, s.results)
        elif s.op in ops.STORES:
            self._flow([Access.of(s).value], [Access.of(s).ref])
        elif s.op in (ops.READ, ops.EXPAND, *ops.VIEWS):
            self._flow(s.operands[:1], s.results)
        elif s.op not in (ops.DIM, ops.LENGTH, ops.ALLOC):
            super()._visit(s)
