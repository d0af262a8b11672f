"""Drop the statements that only carried a rule for derivatives, once every derivative has been taken.

%y = extern %r, %x, routine=<identity>      =>      %y = new (read %r)
%z = surrogate %a, %b                               %z = %a
"""

from __future__ import annotations

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Program, Statement
from tanjit.core.rewrite import Rewriter
from tanjit.core.routines import Identity


def has_identities(program: Program) -> bool:
    return any(map(_is_identity, program.walk()))


def drop_identities(program: Program) -> Program:
    return _Drop(program).run()


def _is_identity(s: Statement) -> bool:
    return s.op is ew.SURROGATE or (s.op is ops.EXTERN and isinstance(s["routine"], Identity))


class _Drop(Rewriter):
    def statement(self, s: Statement) -> None:
        if s.op is ew.SURROGATE:
            value, surrogate = self.all(s.operands)
            self.values[s.result] = self.b.spread(value, surrogate)
        elif _is_identity(s):
            given = self.all(s.operands[: len(s.results)])
            self.bind(s.results, [self.b.new(self.b.read(x)) if x.is_memory else x for x in given])
        else:
            self.copy(s)
