"""Group refs and lists into classes, so that two values in different classes never share memory."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from tanjit.core import ops
from tanjit.core.nodes import Effect, Program, Statement, Value
from tanjit.core.types import List


@dataclass(eq=False)
class AliasClass:
    roots: list[Value] = field(default_factory=list)
    """Its members that are not views."""
    contents: dict[int, AliasClass] = field(default_factory=dict)
    """For lists, the class of each field that is a ref."""
    written: bool = False
    given: bool = False
    """It holds an argument of the program."""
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
        return bool(statement and _is_fresh(statement) and not self.listed and not self.returned)


def _is_fresh(s: Statement) -> bool:
    return s.op.effect is Effect.FRESH or s.op in ops.EXTERNS


def root_of(ref: Value) -> Value:
    while view := ref.made_by(*ops.VIEWS):
        ref = view.operands[0]
    return ref


class Aliases:
    def __init__(self, program: Program) -> None:
        self._classes: dict[Value, AliasClass] = {}
        for statement in program.walk():
            self._visit(statement)
        parameters = program.main.body.parameters
        for i, j in program.overlapping:
            self._unite([parameters[i]], [parameters[j]])
        for parameter in parameters:
            if parameter.is_memory:
                self[parameter].given = True
        for group in [
            inner for x in self._classes if isinstance(x.type, List) and self[x].passed for inner in self.contents(x)
        ]:
            group.passed = True
        reported = [x for s in program.walk() if s.op is ops.CHECK for x in s.operands]
        for result in (*program.main.body.yields, *reported):
            if result.is_memory:
                self[result].returned = True
                for inner in self.contents(result):
                    inner.returned = True

    def __getitem__(self, value: Value) -> AliasClass:
        root = root_of(value)
        if root not in self._classes:
            self._classes[root] = AliasClass([root])
        return _find(self._classes[root])

    def contents(self, items: Value) -> list[AliasClass]:
        """The classes of what a list holds, at any depth."""
        found = [self[items]]
        for group in found:
            found += {_find(inner) for inner in group.contents.values()} - set(found)
        return found[1:]

    def may_alias(self, a: Value, b: Value) -> bool:
        return self[a] is self[b] and (self[a].passed or not _distinct(root_of(a), root_of(b), set()))

    def _visit(self, s: Statement) -> None:
        if s.op.effect is Effect.WRITE:
            self[s.operands[0]].written = True
        if s.op is ops.IF:
            for arm in s.regions:
                self._unite(s.results, arm.yields)
        elif s.op is ops.LOOP:
            for values in (s.operands, s.regions[0].parameters, s.regions[0].yields):
                self._unite(s.results, values)
        elif s.op is ops.CALL:
            self._unite(s.operands, s["callee"].body.parameters)
            self._unite(s.results, s["callee"].body.yields)
            for x in (x for x in (*s.operands, *s.results) if x.is_memory):
                self[x].passed = True
        elif s.op is ops.GRAD:
            self._unite(s.results, s.regions[0].yields)
        elif s.op in (ops.PUSH, ops.SET, ops.POP, ops.GET):
            for k, item in enumerate(record_of(s)):
                if item.is_memory and not item.made_by(ops.UNDEFINED):
                    _merge(self[s.operands[0]].holds(k), self[item])

    def _unite(self, these: Iterable[Value], those: Iterable[Value]) -> None:
        for a, b in zip(these, those):
            if a.is_memory and not a.made_by(ops.UNDEFINED) and not b.made_by(ops.UNDEFINED):
                _merge(self[a], self[b])


def record_of(s: Statement) -> tuple[Value, ...]:
    """What a list operation stores or fetches."""
    return s.operands[1:] if s.op is ops.PUSH else s.operands[2:] if s.op is ops.SET else s.results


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


def _distinct(a: Value, b: Value, assumed: set[tuple[Value, Value]]) -> bool:
    """Whether two roots of one class are different buffers wherever both are in scope."""
    if a is b:
        return False
    older, newer = sorted((a, b), key=lambda value: value.id)
    if loop := newer.made_by(ops.LOOP):  # what a loop gives is what it would have taken on one more iteration
        carried = dict(zip(loop.results, loop.regions[0].parameters))
        is_inside = loop.regions[0].encloses(older.region)
        return not is_inside and _distinct(carried.get(older, older), carried[newer], assumed)
    if newer.statement:
        return _is_fresh(newer.statement)
    body = newer.region
    if body is None or not body.repeats or body.parent is None:
        return False
    if (older, newer) in assumed:
        return True
    # By induction: distinct on entry, and still distinct after an iteration. So rotated buffers stay apart.
    assumed.add((older, newer))
    loop = next(s for s in body.parent.statements if body in s.regions)

    def flows(value: Value) -> tuple[Value, Value]:
        if value not in body.parameters:
            return value, value
        k = body.parameters.index(value)
        return root_of(loop.operands[k]), root_of(body.yields[k])

    return all(_distinct(x, y, assumed) for x, y in zip(flows(older), flows(newer)))
