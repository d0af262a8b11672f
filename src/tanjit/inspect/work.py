"""Guess how the work of some statements divides between the user's lines. It is counted roughly in additions."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tanjit.analysis import sizes
from tanjit.backends.cpu.timers import is_in_python
from tanjit.core import ops
from tanjit.core.nodes import Function, Statement
from tanjit.errors import Line, Reverse
from tanjit.inspect.findings import Place, own_line, place_of

ALLOCATION, _PYTHON_CALL = 40, 5000
_LANES = 4
"""How many times as fast a vector loop is taken to be. BLAS is taken to be twice as fast again."""


class Part(enum.IntEnum):
    FORWARD = 0
    REVERSE = 1
    PYTHON = 2


class Share(NamedTuple):
    line: Line | None
    part: Part
    work: float
    loops: tuple[Line, ...] = ()
    """The lines of the loops around it, outermost first."""


def shares(statements: Iterable[Statement]) -> Iterator[Share]:
    """One for each statement, with those nested in it and those that it calls."""
    return _shares(statements, Share(None, Part.FORWARD, 1.0), ())


def _shares(statements: Iterable[Statement], outer: Share, stack: tuple[Function, ...]) -> Iterator[Share]:
    """The work of `outer` is the number of times that they run."""
    for s in statements:
        line = own_line(s.position) or outer.line
        part = Part.REVERSE if isinstance(s.position, Reverse) else Part.FORWARD if s.position else outer.part
        here = Share(line, part, outer.work, outer.loops)
        yield here._replace(part=Part.PYTHON if is_in_python(s) else part, work=outer.work * _cost(s))
        if s.op is ops.LOOP:
            runs = outer.work * max(sizes.trip_count_of(s), 1) / (_LANES if s.marks.vector else 1)
            yield from _shares(s.body.statements, Share(line, part, runs, (*outer.loops, *filter(None, [line]))), stack)
        elif s.op is ops.IF:
            for arm in s.regions:
                yield from _shares(arm.statements, here._replace(work=outer.work / 2), stack)
        elif s.op is ops.CALL and s["callee"] not in stack:
            yield from _shares(s["callee"].body.statements, here, (*stack, s["callee"]))


def _cost(s: Statement) -> float:
    if is_in_python(s):
        return _PYTHON_CALL
    if s.op is ops.GEMM:
        out, a, _ = s.operands
        return ALLOCATION + sizes.elements(out) * sizes.typical(a.extents[1]) / (2 * _LANES)
    return ALLOCATION if s.op is ops.ALLOC else 10 if s.op is ops.CALL else max(sizes.own_cost(s), 0.1)


def by_line(statements: Iterable[Statement]) -> tuple[dict[Place, float], float]:
    """The work of each line, which for a loop's line includes its body, and the work in all."""
    found, total = defaultdict[Place, float](float), 0.0
    for share in shares(statements):
        total += share.work
        for place in {place_of(x) for x in (share.line, *share.loops) if x}:
            found[place] += share.work
    return found, total
