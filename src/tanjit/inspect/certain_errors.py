"""Say where compiled code is sure to raise: for these arguments, or at a line that could not be compiled."""

from __future__ import annotations

from collections.abc import Iterator

from tanjit.core import ops
from tanjit.core.faults import traceback_of
from tanjit.core.nodes import FALSE, Program
from tanjit.errors import CompileError
from tanjit.inspect.findings import Finding


def certain_error(program: Program) -> BaseException | None:
    """What every call raises that gets so far, as when an argument is missing."""
    for s in program.main.body.statements:
        if s.op is ops.CHECK and s.operands == (FALSE,):
            error: BaseException = s["fault"].exception(())
            return error.with_traceback(traceback_of(s.position))
    return None


def refusals(program: Program) -> Iterator[Finding]:
    """A refusal comes with its remedy. A mere guard of a rare case has none, and is no news."""
    for s in program.walk():
        if s.op is ops.CHECK and s["fault"].kind is CompileError and len(s["fault"].args) == 2:
            yield Finding(s.position, f"may raise a CompileError: {s['fault'].exception(()).cause}", costly=True)
