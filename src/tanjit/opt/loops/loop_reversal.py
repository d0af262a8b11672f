"""Turn round a loop that walks down its arrays, if its iterations may run in any order.

    loop i < %n:                             loop i < %n:
      accumulate %d[%n - 1 - i], %g    =>      accumulate %d[i], %g

A reverse sweep leaves many. Lanes then need no shuffles.
"""

from __future__ import annotations

from tanjit.analysis.dependence import Dependences
from tanjit.analysis.effects import may_raise
from tanjit.core import ops
from tanjit.core.nodes import ONE, TRUE, Program, Region, Statement, Value
from tanjit.core.rewrite import Rewriter


def reverse_loops(program: Program) -> Program:
    downward = [s for s in program.walk() if s.op is ops.LOOP and not s.marks.independent and _walks_down(s)]
    if not downward:
        return program
    dependences = Dependences(program)
    turned = {s.regions[0]: s for s in downward if not may_raise(s) and dependences.is_free(s)}
    return _Turn(program, turned).run() if turned else program


def _walks_down(loop: Statement) -> bool:
    (body,) = loop.regions
    counter = body.parameters[0].form.newest
    indices = (
        s.operands[s.operands[0].ref.order[-1] - s.operands[0].rank]
        for s in body.walk()
        if s.op in ops.ACCESSES and s.operands[0].rank
    )
    return body.yields[0] is TRUE and sum(step for x in indices if abs(step := x.form.terms.get(counter, 0)) == 1) < 0


class _Turn(Rewriter):
    def __init__(self, program: Program, turned: dict[Region, Statement]) -> None:
        super().__init__(program)
        self.turned = turned

    def block(self, region: Region) -> tuple[Value, ...]:
        if loop := self.turned.get(region):
            counter, last = region.parameters[0], self.b.subtract(self(loop.operands[0]), ONE)
            self.values[counter] = self.b.subtract(last, self(counter))
        return super().block(region)
