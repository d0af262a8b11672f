"""How each value of a loop's body changes from lane to lane, when its trips run side by side."""

from __future__ import annotations

from collections.abc import Iterable

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Region, Statement, Value

Slopes = dict[Value, int | None]
"""For each value that differs between lanes, its constant growth if it has one. An array in it is each lane's own."""


def indices_of(s: Statement) -> tuple[Value, ...]:
    return s.operands[1:] if s.op is ops.READ else s.operands[2:]


def slopes_of(body: Region) -> Slopes:
    slopes: Slopes = dict.fromkeys(body.parameters) | {body.parameters[0]: 1}
    count = 0
    while count < len(slopes):  # what an inner loop carries may turn out to differ on a later trip
        count = len(slopes)
        _visit(body, slopes)
        if not any(s.op is ops.LOOP for s in body.walk()):
            break
    return slopes


def diverges(s: Statement, slopes: Slopes) -> bool:
    """Whether lanes may take different ways through an `if` or a loop."""
    return s.operands[0] in slopes or (s.op is ops.LOOP and s.regions[0].yields[0] in slopes)


def _visit(region: Region, slopes: Slopes) -> None:
    def differ(values: Iterable[Value]) -> None:
        slopes.update(dict.fromkeys(values))

    for s in region.statements:
        for inner in s.regions:
            _visit(inner, slopes)
        if s.op is ops.IF:
            sources = zip(s.results, *(arm.yields for arm in s.regions))
            differ(x for x, a, b in sources if a in slopes or b in slopes or diverges(s, slopes))
        elif s.op is ops.LOOP:
            (body,) = s.regions
            differ(s.results if diverges(s, slopes) else ())
            for first, carried, following, last in list(zip(s.operands, body.parameters, body.yields, s.results))[1:]:
                differ((carried, last) if first in slopes or following in slopes or diverges(s, slopes) else ())
        elif s.op in (ops.ALLOC, ops.PACK):
            differ(s.results)
        elif s.results and any(x in slopes for x in s.operands):
            slopes[s.result] = _slope(s, [slopes.get(x, 0) for x in s.operands])


def _slope(s: Statement, slopes: list[int | None]) -> int | None:
    match slopes:
        case [int(a), int(b)] if s.op in (ew.ADD, ew.SUBTRACT):
            return a + b if s.op is ew.ADD else a - b
        case [int(a), int(b)] if s.op is ew.MULTIPLY and (factor := s.operands[a != 0].form.static) is not None:
            return (a + b) * factor if not (a and b) else None
        case [int(a)] if s.op is ew.NEGATIVE:
            return -a
    return None


def is_contiguous(s: Statement, slopes: Slopes) -> bool:
    """Whether the lanes' elements are side by side, in either direction, or are one and the same."""
    moving = [(axis, slopes[x]) for axis, x in enumerate(indices_of(s)) if x in slopes]
    type = s.operands[0].ref
    return not moving or (type.layout.unit and moving in ([(type.order[-1], 1)], [(type.order[-1], -1)]))
