"""Drop the statements that only carried a rule for derivatives, once every derivative has been taken.

%y = extern %r, %x, routine=<identity>      =>      %y = new (read %r)
%z = surrogate %a, %b                               %z = %a
"""

from __future__ import annotations

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Program, Statement
from tanjit.core.rewrite import Rewriter


def has_identities(program: Program) -> bool:
    return any(map(_is_identity, program.walk()))


def drop_identities(program: Program) -> Program:
    return _Drop(program).run()


def _is_identity(s: Statement) -> bool:
    return s.op is ew.SURROGATE or (s.op is ops.EXTERN and s["routine"].copies is not None)


class _Drop(Rewriter):
    def statement(self, s: Statement) -> None:
        if s.op is ew.SURROGATE:
            value, surrogate = self.all(s.operands)
            self.values[s.result] = self.b.spread(value, surrogate)
        elif _is_identity(s):
            for result, k in zip(s.results, s["routine"].copies, strict=True):
                x = self(s.operands[k])
                self.values[result] = self.b.new(self.b.read(x), result.ref.order) if x.is_memory else x
        else:
            self.copy(s)
