"""Lambda lifting: a function is compiled where it can see the values around it, and those then become parameters."""

from __future__ import annotations

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Function, Program, Region, Statement, Value, const
from tanjit.core.rewrite import Rewriter


def lift(program: Program) -> Program:
    return _Lift(program).run() if len(program.functions()) > 1 else program


class _Lift(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.captures = _captures(program.functions()[1:])
        self.own = {function: list(function.body.parameters) for function in self.captures}

    def function(self, old: Function) -> Function:
        if old in self.functions or old not in self.captures:
            return super().function(old)
        outer, self.values = self.values, {}
        old.body.parameters = [*self.own[old], *self.captures[old]]
        new = super().function(old)
        self.values = outer
        return new

    def block(self, region: Region) -> tuple[Value, ...]:
        for x in region.parameters if region.parent and not region.repeats else ():
            if x.region is not region and x.made_by(ops.DIM):  # as a parameter, an extent would lose its range
                at_least = self.b.emit(ew.MAXIMUM, self(x), const(x.form.low))
                self.values[x] = self.b.emit(ew.MINIMUM, at_least, const(x.form.high))
        return super().block(region)

    def statement(self, s: Statement) -> None:
        if s.op is ops.CALL:
            s.operands += tuple(self.captures[s["callee"]])
        self.copy(s)


def _captures(functions: list[Function]) -> dict[Function, list[Value]]:
    """What each function, or one that it calls, uses and it does not define."""
    found = {function: dict.fromkeys(function.body.free_values()) for function in functions}
    for _ in functions:
        for function, values in found.items():
            for call in (s for s in function.body.walk() if s.op is ops.CALL):
                values |= {x: None for x in found[call["callee"]] if not function.body.encloses(x.region)}
    return {function: list(values) for function, values in found.items()}
