"""Rebuild a program through the builder. A pass gives `rewrite` a rule, or overrides `Rewriter.statement`.

Most passes change little. One that `edits` builds the main function again in place, and keeps each statement whose
operands stay as they were, which costs a fraction of a copy.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.marks import Marks
from tanjit.core.nodes import TRUE, ZERO, Const, Function, Program, Region, Statement, Value, is_const, next_id
from tanjit.core.operands import If, Loop
from tanjit.core.symbolic import ranges
from tanjit.core.symbolic.affine import Affine, Atom
from tanjit.core.symbolic.facts import Inequalities
from tanjit.core.types import Type, copied


class _Identity(dict[Value, Value]):
    def __missing__(self, old: Value) -> Value:
        return old


class Rewriter:
    edits = False
    """Then it must not look into a region that it is inside of, but by `Region.given`, nor into one that it has left.

    Such a region has new values, of which an analysis of the old program knows nothing.
    """
    settles = True
    """All that it emits is as the builder would leave it, so that the next pass may keep it."""

    def __init__(self, program: Program, outer: Rewriter | None = None) -> None:
        """With `outer`, it emits another copy of some code where that one has got to."""
        self.program, self.outer = program, outer
        self.b: Builder = outer.b if outer else Builder(program.facts, target=program.target)
        self.old = program.main.body
        """The region that the statement being rewritten comes from."""
        self.is_editing = self.edits and program.is_settled and not outer
        given = outer.values if outer else _Identity() if self.is_editing else {}
        self.values: dict[Value, Value] = type(given)(given)
        self.functions: dict[Function, Function] = {}
        self._is_plain = self.is_editing and type(self).__call__ is Rewriter.__call__
        self._due: Statement | None = None

    def run(self) -> Program:
        main, facts = self.program.main, self.program.facts
        has_news, facts.has_news = facts.has_news, False
        if self.is_editing:
            self.b = Builder(self.program.facts, main.body, self.program.target)
            self._edit(main.body, is_news=has_news)
        else:
            main = self.function(main)
        if self.edits:
            self._renumber(main.body)
        return replace(self.program, main=main, is_settled=self.edits)

    def _renumber(self, region: Region) -> None:
        for x in region.parameters:
            x.id = next_id()
        for s in region.statements:
            for inner in s.regions:
                self._renumber(inner)
            for x in s.results:
                x.id, x.is_settled = next_id(), x.is_settled or self.settles

    def __call__(self, old: Value) -> Value:
        return old if isinstance(old, Const) else self.values[old]

    def all(self, old: Iterable[Value]) -> tuple[Value, ...]:
        return tuple(map(self.values.__getitem__ if self._is_plain else self.__call__, old))

    def integer(self, form: Affine) -> Value:
        """The new value of a form over the old program's atoms."""
        return self.b.linear(form, self.atom)

    def atom(self, old: Atom) -> Value:
        x = self.b.source(old)[0] if isinstance(old.source, int) else self(old.source)
        return x if old.axis is None else self.b.emit(ops.DIM, x, axis=old.axis)

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        self.values.update(zip(old, new, strict=True))

    def function(self, old: Function) -> Function:
        if self.outer:
            return self.outer.function(old)
        if old not in self.functions:
            outer, self.b = self.b, Builder(self.program.facts, target=self.program.target)
            body = self.b.root
            self.functions[old] = Function(old.name, body, old.result_types)
            is_main = old is self.program.main  # its parameters' atoms are the inputs, which all stages share
            for parameter in old.body.parameters:
                new = self.values[parameter] = self.b.parameter(
                    body, parameter.type, parameter.extents if is_main else None
                )
                if is_main and new.is_index:
                    new.form = parameter.form
            body.yields = self.block(old.body)
            self.b = outer
        return self.functions[old]

    def block(self, region: Region) -> tuple[Value, ...]:
        """Rewrite a region's statements into the open one, and give what it yields."""
        position = self.b.position
        for statement in region.given:
            self.enter(region, statement)
            self.statement(statement)
        self.b.position = position
        return self.all(region.yields)

    def enter(self, region: Region, s: Statement) -> None:
        """Begin on an old statement of that region."""
        self.old, self.b.position, self._due = region, s.position, s if self.is_editing else None

    def iteration(self, loop: Statement, counter: Value, carried: Sequence[Value]) -> tuple[Value, ...]:
        """Emit the body of an old loop that has no early exit, and give the next carried values."""
        self.bind(loop.body.parameters, [counter, *carried])
        return self.block(loop.body)[1:]

    def statement(self, statement: Statement) -> None:
        self.copy(statement)

    def copy(self, s: Statement) -> tuple[Value, ...]:
        if s.regions:
            results = (self._if if s.op is ops.IF else self._loop if s.op is ops.LOOP else self._grad)(s)
        elif s.op is ops.CALL:
            callee = self.function(s["callee"])
            results = self.b.perform(s.op, *self.all(s.operands), callee=callee)
        elif (operands := self.all(s.operands)) == s.operands and self._may_keep(s):
            results = self.b.keep(s)
        else:
            results = self.b.perform(s.op, *operands, **s.attributes)
        if results and results is not s.results:
            self.bind(s.results, results)
        return results

    def _may_keep(self, s: Statement) -> bool:
        """Only once, and in its own place."""
        is_home, self._due = s is self._due and self.old is self.b.region, None
        return is_home and (not s.results or s.results[0].is_settled)

    def _edit(self, region: Region, known: Iterable[Affine] = (), is_news: bool = False) -> None:
        region.earlier, region.statements, region.shared, region.loaded = region.statements, [], {}, {}
        region.known = Inequalities(region.parent.known if region.parent else None)
        region.known.add(known, is_news=is_news)
        region.known.has_news |= is_news and not region.parent
        with self.b.inside(region):
            region.yields = self.block(region)
        region.earlier = None

    def _kept(self, s: Statement, operands: tuple[Value, ...]) -> tuple[Value, ...]:
        s.operands = operands
        self.b.region.statements.append(s)
        self.b.region.loaded.clear()
        return s.results

    def _if(self, s: Statement) -> tuple[Value, ...]:
        def arm(region: Region) -> tuple[Value, ...]:
            yields = self.block(region)
            self.b.position = s.position
            return yields

        (then, otherwise), condition = s.regions, self(If.of(s).condition)
        if isinstance(condition, Const) or not self._may_keep(s):
            return self.b.branch(condition, lambda: arm(then), lambda: arm(otherwise))
        before = (*then.yields, *otherwise.yields)
        for region, truth in ((then, True), (otherwise, False)):
            self._edit(region, ranges.implied(condition, truth), condition is not s.operands[0])
        self.b.position = s.position
        if not (then.statements or otherwise.statements) or not _are_alike(before, (*then.yields, *otherwise.yields)):
            return self.b.choose(condition, then, otherwise)
        results = self._kept(s, (condition,))
        return tuple(x if x is y else result for result, x, y in zip(results, then.yields, otherwise.yields))

    def _loop(self, s: Statement) -> tuple[Value, ...]:
        b, old, (limit, *first) = self.b, Loop.of(s), self.all(s.operands)
        if is_const(limit, 0):
            return (ZERO, *first)
        carried = old.carried
        if limit is old.limit and self._may_keep(s) and all(map(_starts_alike, old.first, first)):
            self.values |= {x.parameter: start for x, start in zip(carried, first) if x.next is x.parameter}
            self._edit(old.body)
            iterations, *last = self._kept(s, (limit, *first))
            iterations = b.trip_count(limit) if old.body.yields[0] is TRUE else iterations
        else:
            body = b.loop_body(limit)
            self.values[old.counter] = body.counter
            for x, start in zip(carried, first):
                new = b.parameter(body, self.carried_type(x.parameter), steady_extents(x.parameter, x.first, start))
                self.values[x.parameter] = start if x.next is x.parameter else new
            with b.inside(body):
                body.yields = self.block(old.body)
            iterations, *last = self.close_loop(s, limit, first, body)
        return (iterations, *(start if x.next is x.parameter else end for x, start, end in zip(carried, first, last)))

    def carried_type(self, old: Value) -> Type:
        """That of the counterpart of an old loop's parameter."""
        return old.type

    def marks(self, loop: Statement) -> Marks:
        """Those of an old loop's counterpart."""
        return loop.marks

    def close_loop(self, old: Statement, limit: Value, first: Sequence[Value], body: Region) -> tuple[Value, ...]:
        """End the counterpart of an old loop. If it has no early exit, its count of iterations is plain arithmetic."""
        self.b.position = old.position
        iterations, *last = self.b.close_loop(limit, first, body, self.marks(old))
        return (self.b.trip_count(limit) if body.yields[0] is TRUE else iterations, *last)

    def open_grad(self, old: Statement, operands: Sequence[Value]) -> Region:
        """The body for the counterpart of an old `grad`, which takes copies of these operands."""
        body = Region(self.b.region)
        self.bind(old.body.parameters, [self.b.parameter(body, copied(x.type), x.extents) for x in operands])
        return body

    def _grad(self, s: Statement) -> tuple[Value, ...]:
        b, old, operands = self.b, s.body, self.all(s.operands)
        if self._may_keep(s) and all(map(_starts_alike, s.operands, operands)):
            body, before = old, old.yields
            self._edit(body)
            if _are_alike(before, body.yields):
                return self._kept(s, operands)
        else:
            with b.inside(self.open_grad(s, operands)) as body:
                body.yields = self.block(old)
        b.position = s.position
        return b.close_grad(operands, body, **s.attributes)


def _starts_alike(old: Value, new: Value) -> bool:
    """Whether a parameter that was made for one will do for the other."""
    return old is new or (old.type == new.type and old.extents == new.extents)


def _are_alike(old: Sequence[Value], new: Sequence[Value]) -> bool:
    """Whether the results that were made for some yields will do for others. Nothing is known of a float or a bool."""
    return all(x is y or not (x.is_memory or x.is_index) for x, y in zip(old, new))


Rule = Callable[[Rewriter, Statement], Sequence[Value]]
"""Emits what takes the place of an old statement, and gives its results."""


def rewrite(program: Program, chosen: Collection[Statement], rule: Rule) -> Program:
    """The pass that replaces some statements, and copies the rest."""
    return _Replace(program, chosen, rule).run() if chosen else program


class _Replace(Rewriter):
    edits = True

    def __init__(self, program: Program, chosen: Collection[Statement], rule: Rule) -> None:
        super().__init__(program)
        self.chosen, self.rule = chosen, rule

    def statement(self, s: Statement) -> None:
        if s in self.chosen:
            self.bind(s.results, self.rule(self, s))
        else:
            self.copy(s)


def same_view(b: Builder, ref: Value, base: Value, new: Callable[[Value], Value]) -> Value:
    """Of a new base, the view that an old ref is of its own."""
    view = ref.made_by(ops.VIEW)
    return b.emit(ops.VIEW, base, *map(new, view.operands[1:]), **view.attributes) if view else base


def steady_extents(carried: Value, old_first: Value, first: Value) -> list[Affine | None]:
    """The extents of a rebuilt loop parameter: those of its first value, where the loop was known to keep them.

    A first value that may be a stand-in is no witness, unless its extents follow from the program's inputs.
    """

    def is_sure(n: Affine) -> bool:
        return all(isinstance(atom.source, int) for atom in n.terms) or not _may_stand_in(old_first, set())

    return [
        m if m.static is not None else new if m == n and is_sure(new) else None
        for m, n, new in zip(carried.extents, old_first.extents, first.extents)
    ]


def _may_stand_in(x: Value, seen: set[Value]) -> bool:
    """Whether an `undefined` can reach it through branches and loops."""
    s, region = x.statement, x.region
    if x in seen or region is None:
        return False
    seen.add(x)
    if s is None and region.repeats and region.parent:
        s = next((owner for owner in region.parent.given if region in owner.regions), None)
    if s is None:  # a parameter of a function, or of a loop that is still open and may yet be given anything
        return region.repeats
    if s.op not in (ops.IF, ops.LOOP):
        return s.op is ops.UNDEFINED
    k = s.results.index(x) if x.statement else region.parameters.index(x)
    sources = [inner.yields[k] for inner in s.regions]
    if s.op is ops.LOOP:
        sources.append(s.operands[k])
    return any(_may_stand_in(y, seen) for y in sources)
