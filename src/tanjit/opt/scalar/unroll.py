"""Spell out short loops of constant length, as over the three axes of space.

    loop k < 2:                      %a = add %s, (read %x[i, 0])
      %s = add %s, (read %x[i, k])  =>  %s = add %a, (read %x[i, 1])

Small arrays that they index then live in registers, they need no tape, and the loop around them can have the lanes.
"""

from __future__ import annotations

from tanjit.core import ops
from tanjit.core.nodes import TRUE, Program, Statement, Value, const
from tanjit.core.rewrite import Rewriter

_MOST_ITERATIONS, _MOST_STATEMENTS = 4, 200


def unroll_short_loops(program: Program) -> Program:
    short = {s for s in program.walk() if s.op is ops.LOOP and _unrolled_size(s) <= _MOST_STATEMENTS}
    return _Unroll(program, short).run() if short else program


def _unrolled_size(s: Statement) -> float:
    if s.op is ops.LOOP:
        count, (body,) = s.operands[0].form.static, s.regions
        if count is None or count > _MOST_ITERATIONS or s.marks.reserved or body.yields[0] is not TRUE:
            return float("inf")
        return max(count, 1) * sum(map(_unrolled_size, body.statements))
    is_large = s.op in (ops.GRAD, ops.CALL) or any(x.is_tensor and None in x.type.shape for x in s.results)  # type: ignore[union-attr]
    return float("inf") if is_large else 1 + sum(_unrolled_size(inner) for arm in s.regions for inner in arm.statements)


class _Unroll(Rewriter):
    def __init__(self, program: Program, short: set[Statement]) -> None:
        super().__init__(program)
        self.short = short

    def _loop(self, s: Statement) -> tuple[Value, ...]:
        if s not in self.short:
            return super()._loop(s)
        (body,), count, carried = s.regions, max(s.operands[0].form.constant, 0), self.all(s.operands[1:])
        for k in range(count):
            self.bind(body.parameters, [const(k), *carried])
            carried = self.block(body)[1:]
        return (const(count), *carried)
