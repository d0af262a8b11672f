"""Which lines are those of a library's source, and how its branches on sizes are settled.

    if a.size == 0: ...          =>       guard a.size >= 1

A library tests sizes and options at every turn, for cases that few programs have. So each such test is decided for this
call and guarded, in any installed package. That leaves one path to compile, on which lists keep their lengths and
extents their forms.
"""

from __future__ import annotations

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import FALSE, TRUE, Value
from tanjit.core.symbolic.affine import Affine
from tanjit.errors import Line
from tanjit.ir.nodes import Definition

_MOST_AXES = 4
FILES: set[str] = set()
"""Those of the libraries that have been compiled from."""


def is_library_line(line: object) -> bool:
    return isinstance(line, Line) and line.file in FILES


def is_from_library(definition: Definition) -> bool:
    return is_library_line(definition.ir.block(1).branches[-1].line)


def is_over_axes(definition: Definition, count: Affine) -> bool:
    """Whether a loop is so short that it is likely to go over axes. Unrolled, it leaves them constant."""
    return count.static is not None and count.static <= _MOST_AXES and is_from_library(definition)


def settled(b: Builder, condition: Value) -> Value:
    """A constant, if it compares ints that follow from the sizes and the ints of the call."""
    if negation := condition.made_by(ew.NOT):
        return b.emit(ew.NOT, settled(b, negation.operands[0]))
    test = condition.made_by(ew.LESS, ew.LESS_EQUAL, ew.EQUAL, ew.NOT_EQUAL)
    if not test or not test.operands[0].is_index:
        return condition
    gap = test.operands[1].form - test.operands[0].form
    if test.op in (ew.LESS, ew.LESS_EQUAL):
        room = gap - (test.op is ew.LESS)
        return TRUE if b.proves(room, speculate=True) else FALSE if b.proves(-room - 1, speculate=True) else condition
    if b.proves(gap - 1, speculate=True) or b.proves(-gap - 1, speculate=True):
        return TRUE if test.op is ew.NOT_EQUAL else FALSE
    return (TRUE if test.op is ew.EQUAL else FALSE) if b.proves(gap, -gap, speculate=True) else condition
