"""How each value of a loop's body changes from lane to lane, when its iterations run side by side."""

from __future__ import annotations

from collections.abc import Iterable

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Region, Statement, Value

Increments = dict[Value, int | None]
"""For each value that differs between lanes, its constant growth if it has one. An array in it is each lane's own."""


def indices_of(s: Statement) -> tuple[Value, ...]:
    return s.operands[1:] if s.op is ops.READ else s.operands[2:]


def increments_of(body: Region) -> Increments:
    increments: Increments = dict.fromkeys(body.parameters) | {body.parameters[0]: 1}
    count = 0
    while count < len(increments):  # what an inner loop carries may turn out to differ on a later iteration
        count = len(increments)
        _visit(body, increments)
        if not any(s.op is ops.LOOP for s in body.walk()):
            break
    return increments


def diverges(s: Statement, increments: Increments) -> bool:
    """Whether lanes may take different ways through an `if` or a loop."""
    return s.operands[0] in increments or (s.op is ops.LOOP and s.regions[0].yields[0] in increments)


def _visit(region: Region, increments: Increments) -> None:
    def differ(values: Iterable[Value]) -> None:
        increments.update(dict.fromkeys(values))

    for s in region.statements:
        for inner in s.regions:
            _visit(inner, increments)
        if s.op is ops.IF:
            sources = zip(s.results, *(arm.yields for arm in s.regions))
            differ(x for x, a, b in sources if a in increments or b in increments or diverges(s, increments))
        elif s.op is ops.LOOP:
            (body,) = s.regions
            differ(s.results if diverges(s, increments) else ())
            for first, carried, following, last in list(zip(s.operands, body.parameters, body.yields, s.results))[1:]:
                differ(
                    (carried, last) if first in increments or following in increments or diverges(s, increments) else ()
                )
        elif s.op in (ops.ALLOC, ops.PACK):
            differ(s.results)
        elif s.results and any(x in increments for x in s.operands):
            increments[s.result] = _increment(s, [increments.get(x, 0) for x in s.operands])


def _increment(s: Statement, increments: list[int | None]) -> int | None:
    match increments:
        case [int(a), int(b)] if s.op in (ew.ADD, ew.SUBTRACT):
            return a + b if s.op is ew.ADD else a - b
        case [int(a), int(b)] if s.op is ew.MULTIPLY and (factor := s.operands[a != 0].form.static) is not None:
            return (a + b) * factor if not (a and b) else None
        case [int(a)] if s.op is ew.NEGATIVE:
            return -a
    return None


def is_contiguous(s: Statement, increments: Increments) -> bool:
    """Whether the lanes' elements are side by side, in either direction, or are one and the same."""
    moving = [(axis, increments[x]) for axis, x in enumerate(indices_of(s)) if x in increments]
    type = s.operands[0].ref
    return not moving or (type.layout.unit and moving in ([(type.order[-1], 1)], [(type.order[-1], -1)]))
