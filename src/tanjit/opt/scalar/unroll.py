"""Spell out short loops of constant length, as over the three axes of space.

    loop k < 2:                      %a = add %s, (read %x[i, 0])
      %s = add %s, (read %x[i, k])  =>  %s = add %a, (read %x[i, 1])

Small arrays that they index then live in registers, they need no tape, and the loop around them can have the lanes.
"""

from __future__ import annotations

from tanjit.core import ops
from tanjit.core.nodes import Program, Statement, Value, const
from tanjit.core.operands import Loop
from tanjit.core.rewrite import Rewriter, rewrite

_MOST_ITERATIONS, _MOST_STATEMENTS = 4, 200


def unroll_short_loops(program: Program) -> Program:
    short = {s for s in program.walk() if s.op is ops.LOOP and _unrolled_size(s) <= _MOST_STATEMENTS}
    return rewrite(program, short, _unroll)


def _unrolled_size(s: Statement) -> float:
    if s.op is ops.LOOP:
        count = Loop.of(s).limit.form.static
        if count is None or count > _MOST_ITERATIONS or s.marks.reserved or not Loop.of(s).is_counted:
            return float("inf")
        return max(count, 1) * sum(map(_unrolled_size, s.body.statements))
    is_large = s.op in (ops.GRAD, ops.CALL) or any(x.is_tensor and None in x.type.shape for x in s.results)  # type: ignore[union-attr]
    return float("inf") if is_large else 1 + sum(_unrolled_size(inner) for arm in s.regions for inner in arm.statements)


def _unroll(new: Rewriter, s: Statement) -> tuple[Value, ...]:
    count, carried = max(Loop.of(s).limit.form.constant, 0), new.all(Loop.of(s).first)
    for k in range(count):
        carried = new.iteration(s, const(k), carried)
    return (const(count), *carried)
