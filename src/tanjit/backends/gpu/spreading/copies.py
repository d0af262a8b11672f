"""What the rules share: ways to emit a loop's body again, in part or with changes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from tanjit.analysis.alias import Aliases
from tanjit.analysis.effects import writes
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.marks import Marks
from tanjit.core.nodes import ONE, ZERO, Const, Effect, Program, Region, Statement, Value, const, uses
from tanjit.core.operands import Loop
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import DType
from tanjit.opt.scalar.dead_code import remove_dead_code

Emit = Callable[[Rewriter], Sequence[Value]]
"""Emits what takes the place of a statement, and gives its results."""
INDEPENDENT = Marks(reductions=())


class _Replacing(Rewriter):
    def __init__(self, program: Program, replaced: Mapping[Statement, Emit], outer: Rewriter | None = None) -> None:
        super().__init__(program, outer)
        self.replaced = replaced

    def statement(self, s: Statement) -> None:
        if s in self.replaced:
            self.bind(s.results, self.replaced[s](self))
        else:
            self.copy(s)


class Copy(_Replacing):
    """Another copy of some statements, of which a few are replaced."""

    def __init__(self, outer: Rewriter, replaced: Mapping[Statement, Emit] | None = None) -> None:
        super().__init__(outer.program, replaced or {}, outer)

    def emit(self, statements: Iterable[Statement]) -> None:
        for s in statements:
            self.b.position = s.position
            self.statement(s)

    def recompute(self, values: Iterable[Value], given: Callable[[Value], Value | None] = lambda x: None) -> None:
        """Emit the statements that give those which it lacks, unless they are `given` in another way."""
        for x in values:
            if not isinstance(x, Const) and x not in self.values:
                if found := given(x):
                    self.values[x] = found
                elif x.statement:
                    self.recompute(x.statement.operands, given)
                    self.emit([x.statement])


def replace(program: Program, chosen: Mapping[Statement, Emit]) -> Program:
    return remove_dead_code(_Replacing(program, chosen).run()) if chosen else program


def for_all(b: Builder, extents: Sequence[Value], visit: Callable[..., object], *at: Value) -> None:
    """A nest of independent loops."""
    if len(at) == len(extents):
        visit(*at)
    else:
        b.repeat(extents[len(at)], lambda i: for_all(b, extents, visit, *at, i), marks=INDEPENDENT)


def nothing(new: Rewriter) -> Sequence[Value]:
    return ()


def needed_by(statements: Iterable[Statement]) -> list[Value]:
    """What they use and do not define."""
    statements = list(statements)
    used = (x for s in statements for x in (*s.operands, *(y for arm in s.regions for y in arm.free_values())))
    made = {x for s in statements for x in s.results}
    return [x for x in dict.fromkeys(used) if x not in made and not isinstance(x, Const)]


def following_from(seeds: Collection[Value], region: Region) -> set[Value]:
    """The values that depend on the seeds, by any way but memory."""
    found = set(seeds)
    for s in region.statements:
        for inner in s.regions:
            steered = inner.parameters if not found.isdisjoint(s.operands) else ()
            found |= following_from({*found, *steered}, inner)
            if s.op is ops.LOOP and not found.isdisjoint(inner.yields):
                found |= following_from({*found, *inner.parameters[1:]}, inner)
        if not found.isdisjoint(uses(s)):
            found.update(s.results)
    return found


def can_skip_stores(body: Region, aliases: Aliases) -> bool:
    """Whether an iteration computes the same if its stores are left out."""
    stored = set[object]()
    for s in body.walk():
        if s.op in (ops.READ, ops.READ_IF):
            if aliases[s.operands[0]] in stored:
                return False
        elif s.op in ops.STORES:
            stored.add(aliases[s.operands[0]])
        elif s.op.effect is not Effect.PURE and s.op not in (ops.CHECK, ops.IF, ops.LOOP):
            return False
    return True


def stores_in_loops(body: Region) -> bool:
    return any(writes(s) for s in body.walk() if s.op is ops.LOOP)


def iterations(new: Rewriter, loop: Statement) -> Value:
    return new.b.emit(ew.MAXIMUM, new(Loop.of(loop).limit), ZERO)


def identity(by: str, dtype: DType) -> Value:
    """Of the two zeros, only the negative one leaves every float as it is."""
    is_signed = by == "add" and dtype.kind in "fc"
    return const(-dtype.type(0) if is_signed else ew.identity_of(ew.TABLE[by], dtype), dtype)


def ceil_divide(b: Builder, count: Value, parts: Value) -> Value:
    return b.emit(ew.FLOOR_DIVIDE, b.add(count, b.subtract(parts, ONE)), parts)
