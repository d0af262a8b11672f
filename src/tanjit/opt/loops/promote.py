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
from tanjit.core.operands import Access, Loop
from tanjit.core.rewrite import Rewriter, rewrite
from tanjit.core.target import Target
from tanjit.core.types import Scalar


def promote_totals(program: Program) -> Program:
    aliases = Aliases(program)
    totals = {s: found for s in program.walk() if s.op is ops.LOOP and (found := _totals(s, aliases, program.target))}
    chosen = {s for loop, updates in totals.items() for s in (loop, *updates)}
    return rewrite(program, chosen, lambda new, s: _promote(new, s, totals[s]) if s in totals else ())


def _totals(loop: Statement, aliases: Aliases, target: Target) -> list[Statement]:
    sums = {s: Access.of(s) for s in loop.body.statements if s.op is ops.ACCUMULATE and s["by"] == "add"}
    fixed = {s: aliases[x.ref] for s, x in sums.items() if all(y.region is not loop.body for y in (x.ref, *x.indices))}
    if not fixed or loop.marks.independent:
        return []
    touches = Counter(aliases[access.ref] for access in accesses(loop))
    if target.has_work_items:  # other sums may touch it, since work-items add in any order
        adding = (x for x in loop.body.walk() if x.op is ops.ACCUMULATE and x["by"] == "add")
        touches -= Counter(aliases[x.operands[0]] for x in adding) - Counter(set(fixed.values()))
    return [s for s, group in fixed.items() if touches[group] == 1 and not (group.outlives_errors and may_raise(loop))]


def _promote(new: Rewriter, s: Statement, updates: list[Statement]) -> tuple[Value, ...]:
    b, results = new.b, new.copy(s)
    if (iterations := new(Loop.of(s).iterations)) is ZERO:
        return results
    loop, sums = next(made for made in reversed(b.region.statements) if made.op is ops.LOOP), []
    for update in map(Access.of, updates):
        term = new(update.value)
        with b.inside(loop.body) as body:
            body.yields += (b.add(b.parameter(body, term.type), term),)
        sums.append(b.value(b.region, Scalar(term.dtype)))
        sums[-1].statement = loop
        loop.operands, loop.results = (*loop.operands, const(-0.0, term.dtype)), (*loop.results, sums[-1])

    def add_up() -> None:
        for update, total in zip(map(Access.of, updates), sums):
            b.accumulate(new(update.ref), total, *new.all(update.indices))

    b.when(b.emit(ew.LESS, ZERO, iterations), add_up)
    return results
