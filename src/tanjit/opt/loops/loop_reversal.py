"""Turn round a loop that walks down its arrays, if its iterations may run in any order.

    loop i < %n:                             loop i < %n:
      accumulate %d[%n - 1 - i], %g    =>      accumulate %d[i], %g

A reverse sweep leaves many. Lanes then need no shuffles.
"""

from __future__ import annotations

from tanjit.analysis.dependence import Dependences
from tanjit.analysis.effects import may_raise
from tanjit.core import ops
from tanjit.core.nodes import Program, Statement, Value
from tanjit.core.operands import Access, Loop
from tanjit.core.rewrite import Rewriter, rewrite


def reverse_loops(program: Program) -> Program:
    loops = (s for s in program.walk() if s.op is ops.LOOP and not s.marks.independent)
    downward = [s for s in loops if Loop.of(s).is_counted and _walks_down(s)]
    if not downward:
        return program
    dependences = Dependences(program)
    turned = {s for s in downward if not may_raise(s) and dependences.is_free(s)}
    return rewrite(program, turned, _turn)


def _walks_down(s: Statement) -> bool:
    loop = Loop.of(s)
    inside = (Access.of(x) for x in loop.body.walk() if x.op in ops.ACCESSES)
    steps = (x.indices[x.ref.ref.order[-1]].form.terms.get(loop.counter.form.newest, 0) for x in inside if x.indices)
    return sum(step for step in steps if abs(step) == 1) < 0


def _turn(new: Rewriter, s: Statement) -> tuple[Value, ...]:
    b, (limit, *first) = new.b, new.all(s.operands)

    def step(i: Value, *carried: Value) -> tuple[Value, ...]:
        return new.iteration(s, b.from_end(limit, i), carried)

    last = b.repeat(limit, step, *first, marks=s.marks)
    return b.trip_count(limit), *last
