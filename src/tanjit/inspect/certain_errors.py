"""Say where compiled code is sure to raise: for these arguments, or at a line that could not be compiled."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tanjit.core import ops
from tanjit.core.faults import traceback_of
from tanjit.core.nodes import Program
from tanjit.errors import CompileError
from tanjit.inspect.estimates import Estimates
from tanjit.inspect.findings import Finding
from tanjit.inspect.stages import Compilation
from tanjit.specialize.fallback.profile import Miss


def certain_error(compilation: Compilation) -> BaseException | None:
    """What this call raises if it gets so far, as when an argument is missing or two sizes differ."""
    assert compilation.core
    program = compilation.core.final
    estimates = Estimates(program, compilation.core.specialized.examples)
    for s, (condition, *details) in estimates.first_checks():
        if not condition and not isinstance(error := s["fault"].exception(details), Miss | Warning):
            assert isinstance(error, BaseException)
            return error.with_traceback(traceback_of(s.position))
    return None


def refusals(program: Program) -> Iterator[Finding]:
    """A refusal comes with its remedy. A mere guard of a rare case has none, and is no news."""
    for s in program.walk():
        if s.op is ops.CHECK and s["fault"].kind is CompileError and len(s["fault"].args) == 2:
            text = f"may raise a CompileError: {s['fault'].exception(()).cause}"
            yield Finding(s.position, text, costly=True, work=math.inf)
