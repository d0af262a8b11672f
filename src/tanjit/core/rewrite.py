"""Rebuild a program through the builder. A pass overrides `statement`, and leaves the rest to `copy`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import TRUE, ZERO, Const, Function, Program, Region, Statement, Value, const, is_const
from tanjit.core.symbolic.affine import Affine
from tanjit.core.types import copied


class Rewriter:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.b = Builder(program.facts, target=program.target)
        self.old = program.main.body
        """The region that the statement being rewritten comes from."""
        self.values: dict[Value, Value] = {}
        self.functions: dict[Function, Function] = {}

    def run(self) -> Program:
        return replace(self.program, main=self.function(self.program.main))

    def __call__(self, old: Value) -> Value:
        return old if isinstance(old, Const) else self.values[old]

    def all(self, old: Iterable[Value]) -> tuple[Value, ...]:
        return tuple(map(self, old))

    def integer(self, form: Affine) -> Value:
        """The new value of a form over the old program's atoms."""
        b = self.b
        total: Value = const(form.constant)
        for atom, k in form.terms.items():
            x = b.source(atom)[0] if isinstance(atom.source, int) else self(atom.source)
            total = b.add(b.multiply(x if atom.axis is None else b.emit(ops.DIM, x, axis=atom.axis), const(k)), total)
        return total

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        self.values.update(zip(old, new, strict=True))

    def function(self, old: Function) -> Function:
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
        for statement in region.statements:
            self.old, self.b.position = region, statement.position
            self.statement(statement)
        self.b.position = position
        return self.all(region.yields)

    def statement(self, statement: Statement) -> None:
        self.copy(statement)

    def copy(self, s: Statement) -> None:
        if s.op is ops.IF:
            self.bind(s.results, self._if(s))
        elif s.op is ops.LOOP:
            self.bind(s.results, self._loop(s))
        elif s.op is ops.GRAD:
            self.bind(s.results, self._grad(s))
        else:
            attributes = {"callee": self.function(s["callee"])} if s.op is ops.CALL else s.attributes
            self.bind(s.results, self.b.perform(s.op, *self.all(s.operands), **attributes))

    def _if(self, s: Statement) -> tuple[Value, ...]:
        def arm(region: Region) -> tuple[Value, ...]:
            yields = self.block(region)
            self.b.position = s.position
            return yields

        return self.b.branch(self(s.operands[0]), lambda: arm(s.regions[0]), lambda: arm(s.regions[1]))

    def _loop(self, s: Statement) -> tuple[Value, ...]:
        b, (old,), (limit, *first) = self.b, s.regions, self.all(s.operands)
        if is_const(limit, 0):
            return (ZERO, *first)
        body = b.loop_body(limit)
        self.values[old.parameters[0]] = body.parameters[0]
        for carried, following, old_first, x in zip(old.parameters[1:], old.yields[1:], s.operands[1:], first):
            new = b.parameter(body, carried.type, steady_extents(carried, old_first, x))
            self.values[carried] = x if following is carried else new
        with b.inside(body):
            body.yields = self.block(old)
        b.position = s.position
        iterations, *last = b.close_loop(limit, first, body, s.marks)
        last = [x if y is p else end for x, end, p, y in zip(first, last, old.parameters[1:], old.yields[1:])]
        return (b.emit(ew.MAXIMUM, limit, ZERO) if body.yields[0] is TRUE else iterations, *last)

    def _grad(self, s: Statement) -> tuple[Value, ...]:
        b, (old,), operands = self.b, s.regions, self.all(s.operands)
        body = Region(b.region)
        self.bind(old.parameters, [b.parameter(body, copied(x.type), x.extents) for x in operands])
        with b.inside(body):
            body.yields = self.block(old)
        b.position = s.position
        return b.close_grad(operands, body, **s.attributes)


def steady_extents(carried: Value, old_first: Value, first: Value) -> list[Affine | None]:
    """The extents of a rebuilt loop parameter: those of its first value, where the loop was known to keep them."""
    return [
        m if m.static is not None else new if m == n else None
        for m, n, new in zip(carried.extents, old_first.extents, first.extents)
    ]
