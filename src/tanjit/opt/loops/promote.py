"""Keep in a register a total that a loop builds up in one element.

    loop k < %n:                       %s = loop k < %n, from 0:
      accumulate %c[i, j], %x    =>      yield %s + %x
                                       if %n > 0: accumulate %c[i, j], %s

Nothing else in the loop may touch that memory, and if the loop can raise, the caller must not be able to see it.
"""

from __future__ import annotations

from collections import Counter

from tanjit.analysis.alias import Aliases
from tanjit.analysis.effects import accesses, may_raise
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import ZERO, Program, Statement, Value, const
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import Scalar


def promote_totals(program: Program) -> Program:
    aliases = Aliases(program)
    totals = {s: found for s in program.walk() if s.op is ops.LOOP and (found := _totals(s, aliases))}
    return _Promote(program, totals).run() if totals else program


def _totals(loop: Statement, aliases: Aliases) -> list[Statement]:
    (body,) = loop.regions
    candidates = [
        s
        for s in body.statements
        if s.op is ops.ACCUMULATE
        and s["by"] == "add"
        and not any(x.region is body for x in (s.operands[0], *s.operands[2:]))
    ]
    if not candidates or loop.marks.independent:
        return []
    touches = Counter(aliases[access.ref] for access in accesses(loop))
    raises = may_raise(loop)
    return [s for s in candidates if touches[group := aliases[s.operands[0]]] == 1 and not (raises and group.given)]


class _Promote(Rewriter):
    def __init__(self, program: Program, totals: dict[Statement, list[Statement]]) -> None:
        super().__init__(program)
        self.totals = totals
        self.promoted = {s for found in totals.values() for s in found}

    def statement(self, s: Statement) -> None:
        if s not in self.promoted:
            self.copy(s)

    def _loop(self, s: Statement) -> tuple[Value, ...]:
        b, results = self.b, super()._loop(s)
        if s not in self.totals or results[0] is ZERO:
            return results
        loop = next(made for made in reversed(b.region.statements) if made.op is ops.LOOP)
        (body,), sums = loop.regions, []
        for update in self.totals[s]:
            term = self(update.operands[1])
            with b.inside(body):
                body.yields += (b.add(b.parameter(body, term.type), term),)
            sums.append(b.value(b.region, Scalar(term.dtype)))
            sums[-1].statement = loop
            loop.operands, loop.results = (*loop.operands, const(-0.0, term.dtype)), (*loop.results, sums[-1])

        def add_up() -> tuple[()]:
            for update, total in zip(self.totals[s], sums):
                b.accumulate(self(update.operands[0]), total, *self.all(update.operands[2:]))
            return ()

        b.branch(b.emit(ew.LESS, ZERO, results[0]), add_up)
        return results
