"""Drop the statements that only carried a rule for derivatives, once every derivative has been taken.

    %y = extern %r, %x, routine=<identity>      =>      %y = new (read %r)
    %z = surrogate %a, %b                               %z = %a

The loop around a held call goes too, and a probe that no derivative has answered becomes zero.
"""

from __future__ import annotations

import functools

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import ONE, ZERO, Program, Statement, Value, const
from tanjit.core.operands import Loop
from tanjit.core.rewrite import Rewriter, rewrite
from tanjit.core.routines import Probe
from tanjit.transforms.remembering import with_memory


def has_identities(program: Program) -> bool:
    return any(map(_is_identity, program.walk()))


def drop_identities(program: Program) -> Program:
    return rewrite(program, set(filter(_is_identity, program.walk())), _drop)


def _is_identity(s: Statement) -> bool:
    return s.op is ew.SURROGATE or s.marks.held or (s.op is ops.EXTERN and s["routine"].copies is not None)


def _drop(new: Rewriter, s: Statement) -> list[Value]:
    b, operands = new.b, new.all(s.operands)
    if s.op is ew.SURROGATE:
        return [b.spread(*operands)]
    if s.marks.held:
        run = functools.partial(new.iteration, s, ZERO, new.all(Loop.of(s).first))
        return [ONE, *(with_memory(new, s, run) if s.marks.remembered else run())]
    if isinstance(s["routine"], Probe):
        return [b.new(b.spread(const(0, s.result.dtype), operands[0]))]
    copies = zip(s.results, (operands[k] for k in s["routine"].copies), strict=True)
    return [b.new(b.read(x), result.ref.order) if x.is_memory else x for result, x in copies]
