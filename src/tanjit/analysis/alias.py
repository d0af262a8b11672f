"""Group refs and lists into classes, so that two values in different classes never share memory."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from tanjit.analysis.effects import is_fresh, target_of
from tanjit.analysis.flow import flows
from tanjit.core import ops
from tanjit.core.nodes import Effect, Program, Statement, Value
from tanjit.core.operands import ListAccess, Loop
from tanjit.core.types import List

_PURE = Effect.PURE
Sources = dict[Value, tuple[Value, Value]]
"""For each ref that a loop carries, the roots of its first and its next value. A pass may yet edit the loop."""


@dataclass(eq=False)
class AliasClass:
    roots: list[Value] = field(default_factory=list)
    """Its members that are not views."""
    contents: dict[int, AliasClass] = field(default_factory=dict)
    """For lists, the class of each field that is a ref."""
    written: bool = False
    given: bool = False
    """It holds an argument of the program."""
    outlives_errors: bool = False
    """The caller may see it after a check that does not name it: it is given, or in a list that a check reports."""
    returned: bool = False
    listed: bool = False
    passed: bool = False
    """A function takes or gives it, so one of its names may stand for different buffers at different depths."""
    merged: AliasClass | None = None

    def holds(self, k: int) -> AliasClass:
        return _find(self.contents.setdefault(k, AliasClass(listed=True)))

    @property
    def is_local(self) -> bool:
        """It is one allocation, reached only through views of it."""
        statement = self.roots[0].statement if len(self.roots) == 1 else None
        return bool(statement and is_fresh(statement) and not self.listed and not self.returned)


def root_of(ref: Value) -> Value:
    while (s := ref.statement) and s.op in ops.VIEWS:
        ref = s.operands[0]
    return ref


class Aliases:
    def __init__(self, program: Program) -> None:
        self._classes: dict[Value, AliasClass] = {}
        statements = [s for s in program.walk() if s.op.effect is not _PURE and s.op is not ops.READ]
        self._sources: Sources = {}
        for statement in statements:
            self._visit(statement)
        parameters = program.main.body.parameters
        for i, j in program.overlapping:
            _merge(self[parameters[i]], self[parameters[j]])
        for parameter in (x for x in parameters if x.is_memory):
            self[parameter].given = self[parameter].outlives_errors = True
        for items in [x for x in self._classes if isinstance(x.type, List) and self[x].passed]:
            for group in self.contents(items):
                group.passed = True
        reported = [x for s in statements if s.op is ops.CHECK for x in s.operands]
        for group in self.within((*program.main.body.yields, *reported)):
            group.returned = True
        for group in (group for x in reported if isinstance(x.type, List) for group in self.contents(x)):
            group.outlives_errors = True

    def __getitem__(self, value: Value) -> AliasClass:
        group = self._classes.get(value)
        if group is None:
            root = root_of(value)
            group = self._classes[value] = AliasClass([root]) if root is value else self[root]
        return _find(group) if group.merged else group

    def node(self, value: Value) -> Value | AliasClass:
        """What stands for it in a graph of flows: memory goes by its class."""
        return self[value] if value.is_memory else value

    def contents(self, items: Value) -> list[AliasClass]:
        """The classes of what a list holds, at any depth."""
        found = [self[items]]
        for group in found:
            found += {_find(inner) for inner in group.contents.values()} - set(found)
        return found[1:]

    def within(self, values: Iterable[Value]) -> list[AliasClass]:
        """The classes of all the memory that can be reached through some values."""
        return [group for x in values if x.is_memory for group in (self[x], *self.contents(x))]

    def may_alias(self, a: Value, b: Value) -> bool:
        return self[a] is self[b] and (self[a].passed or not _distinct(root_of(a), root_of(b), self._sources, set()))

    def _visit(self, s: Statement) -> None:
        if changed := target_of(s):
            self[changed].written = True
            if s.op in ops.STORES:
                return
        if s.op is ops.LOOP:
            carried = (x for x in Loop.of(s).carried if x.parameter.is_memory)
            self._sources |= {x.parameter: (root_of(x.first), root_of(x.next)) for x in carried}
        if s.op.effect is Effect.CONTROL:
            for source, target in zip(s.body.yields, s.results) if s.op is ops.GRAD else flows(s):
                if source.is_memory and not source.made_by(ops.UNDEFINED):
                    _merge(self[target], self[source])
            for x in (x for x in (*s.operands, *s.results) if x.is_memory) if s.op is ops.CALL else ():
                self[x].passed = True
        elif s.op in ops.LIST_ACCESSES:
            access = ListAccess.of(s)
            for k, item in enumerate(access.record):
                if item.is_memory and not item.made_by(ops.UNDEFINED):
                    _merge(self[access.items].holds(k), self[item])


def _find(group: AliasClass) -> AliasClass:
    while group.merged:
        group = group.merged
    return group


def _merge(a: AliasClass, b: AliasClass) -> None:
    a, b = _find(a), _find(b)
    if a is b:
        return
    if len(a.roots) < len(b.roots):
        a, b = b, a
    b.merged = a
    a.roots += b.roots
    a.written |= b.written
    a.listed |= b.listed
    a.passed |= b.passed
    for k, inner in b.contents.items():
        _merge(a.contents.setdefault(k, inner), inner)


def _distinct(a: Value, b: Value, sources: Sources, assumed: set[tuple[Value, Value]]) -> bool:
    """Whether two roots of one class are different buffers wherever both are in scope."""
    if a is b:
        return False
    older, newer = sorted((a, b), key=lambda value: value.id)
    if loop := newer.made_by(ops.LOOP):  # what a loop gives is what it would have taken on one more iteration
        carried = dict(zip(loop.results, loop.body.parameters))
        is_inside = loop.body.encloses(older.region)
        return not is_inside and _distinct(carried.get(older, older), carried[newer], sources, assumed)
    if newer.statement:
        return is_fresh(newer.statement)
    if newer not in sources:
        return False
    if (older, newer) in assumed:
        return True
    # By induction: distinct on entry, and still distinct after an iteration. So rotated buffers stay apart.
    assumed.add((older, newer))
    before = sources[older] if older.region is newer.region and older in sources else (older, older)
    return all(_distinct(x, y, sources, assumed) for x, y in zip(before, sources[newer]))
