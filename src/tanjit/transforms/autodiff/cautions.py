"""Put off the checks that only warn until the end of the call, so that a loop with one can still run on threads.

    loop:                                  loop:
      check %ok, <caution>        =>         accumulate %failed, (not %ok)
                                           if %failed: effect <warn>

A back end that can't call Python gets a last check instead, and its host warns.
"""

from __future__ import annotations

import functools

from tanjit.analysis.graphs import grouped
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.boundary import notices
from tanjit.core.faults import Caution, IfActive
from tanjit.core.nodes import ZERO, Program, Region, Statement, Value
from tanjit.core.operands import Check
from tanjit.core.rewrite import Rewriter
from tanjit.core.routines import Python
from tanjit.core.types import INT
from tanjit.errors import Position, label


def has_cautions(program: Program) -> bool:
    return any(map(_is_caution, program.walk()))


def defer_cautions(program: Program) -> Program:
    return _Defer(program).run()


def _is_caution(s: Statement) -> bool:
    return s.op is ops.CHECK and isinstance(s["fault"], Caution)


def _issue(caution: Caution, position: Position) -> tuple[()]:
    notices.warn_now(caution.exception(()), position)
    return ()


class _Defer(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.counts: dict[Statement, Value] = {}

    def block(self, region: Region) -> tuple[Value, ...]:
        if region is not self.program.main.body:
            return super().block(region)
        b = self.b
        cautions = (s for s in filter(_is_caution, region.walk()) if not isinstance(s["fault"], IfActive))
        alike = grouped(((s["fault"], label(tuple(s.position))), s) for s in cautions)
        for checks in alike.values():
            self.counts.update(dict.fromkeys(checks, b.new(ZERO)))
        results = super().block(region)
        for first, *_ in alike.values():
            b.position = first.position
            self._warn_unless(b.emit(ew.EQUAL, b.read(self.counts[first]), ZERO), first)
        return results

    def statement(self, s: Statement) -> None:
        b = self.b
        if s in self.counts:
            b.accumulate(self.counts[s], b.cast(b.emit(ew.NOT, self(Check.of(s).condition)), INT))
        elif not _is_caution(s):
            self.copy(s)
        elif b.target.calls_python and not isinstance(s["fault"], IfActive):  # a function can't reach the counts
            self._warn_unless(self(Check.of(s).condition), s)

    def _warn_unless(self, condition: Value, check: Statement) -> None:
        b = self.b
        if b.target.calls_python:
            issue = functools.partial(_issue, check["fault"], tuple(check.position))
            routine = Python(name="warn", gives=(), function=issue)
            b.when(b.emit(ew.NOT, condition), lambda: b.perform(ops.EFFECT, routine=routine))
        else:
            b.perform(ops.CHECK, condition, fault=check["fault"])
