"""Which values of a loop's body differ between iterations that run side by side. The rest are uniform."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from tanjit.analysis.flow import deciders, flows
from tanjit.analysis.graphs import grouped, reachable
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Region, Statement, Value, walk_with_callees
from tanjit.core.operands import Access

Increments = dict[Value, int | None]
"""For each value that differs between lanes, its constant growth if it has one. Memory in it is each lane's own."""


def influences(s: Statement) -> list[tuple[Value, Value]]:
    """Pairs of a value, and one that `s` defines and that may change with it. Memory is left to the caller."""
    if s.op is ops.CALL:
        return flows(s)
    chosen = [*s.results, *(x for inner in s.regions for x in inner.parameters[1:])]
    return flows(s) + [(x, y) for x in (deciders(s) if s.regions or s.op is ops.DIM else s.operands) for y in chosen]


def varying(body: Region, seeds: Iterable[Value], through: Iterable[tuple[Hashable, Hashable]] = ()) -> set[Hashable]:
    """All that differs if the `seeds` do. `through` has more pairs like those of `influences`, for memory."""
    return reachable(seeds, grouped([*through, *(pair for s in walk_with_callees([body]) for pair in influences(s))]))


def increments_of(body: Region) -> Increments:
    own = [s.result for s in body.walk() if s.op in (ops.ALLOC, ops.PACK, ops.LIST)]
    increments: Increments = {x: None for x in varying(body, [*body.parameters, *own]) if isinstance(x, Value)}
    increments[body.parameters[0]] = 1
    for s in body.walk():
        if isinstance(s.op, ew.Elementwise) and s.result in increments:
            increments[s.result] = _increment(s, [increments.get(x, 0) for x in s.operands])
    return increments


def diverges(s: Statement, increments: Increments) -> bool:
    """Whether lanes may take different ways through an `if` or a loop."""
    return any(x in increments for x in deciders(s))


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
    access = Access.of(s)
    moving, type = [(k, increments[x]) for k, x in enumerate(access.indices) if x in increments], access.ref.ref
    return not moving or (type.layout.unit and moving in ([(type.order[-1], 1)], [(type.order[-1], -1)]))
