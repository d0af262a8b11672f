"""Turn round a loop that walks down its arrays, if its iterations may run in any order.

    loop i < %n:                             loop i < %n:
      accumulate %d[%n - 1 - i], %g    =>      accumulate %d[i], %g

A reverse sweep leaves many. Lanes then need no shuffles.
"""

from __future__ import annotations

from tanjit.analysis.dependence import Dependences
from tanjit.analysis.effects import may_raise
from tanjit.core import ops
from tanjit.core.nodes import ONE, Program, Region, Statement, Value
from tanjit.core.operands import Access, Loop
from tanjit.core.rewrite import Rewriter


def reverse_loops(program: Program) -> Program:
    downward = [s for s in program.walk() if s.op is ops.LOOP and not s.marks.independent and _walks_down(s)]
    if not downward:
        return program
    dependences = Dependences(program)
    turned = {s.body: Loop.of(s) for s in downward if not may_raise(s) and dependences.is_free(s)}
    return _Turn(program, turned).run() if turned else program


def _walks_down(s: Statement) -> bool:
    loop = Loop.of(s)
    inside = (Access.of(x) for x in loop.body.walk() if x.op in ops.ACCESSES)
    steps = (x.indices[x.ref.ref.order[-1]].form.terms.get(loop.counter.form.newest, 0) for x in inside if x.indices)
    return loop.is_counted and sum(step for step in steps if abs(step) == 1) < 0


class _Turn(Rewriter):
    def __init__(self, program: Program, turned: dict[Region, Loop]) -> None:
        super().__init__(program)
        self.turned = turned

    def block(self, region: Region) -> tuple[Value, ...]:
        if loop := self.turned.get(region):
            self.values[loop.counter] = self.b.subtract(self.b.subtract(self(loop.limit), ONE), self(loop.counter))
        return super().block(region)
