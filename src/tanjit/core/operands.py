"""Statements by the names of their parts. The type rules in `ops.py` take them in the same order.

    loop = Loop.of(s)
    for x in loop.carried:
        needs[x.parameter] += [x.first, x.next]

Each is a snapshot that is cheap to take. After a statement is edited in place, take another.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from tanjit.core import ops
from tanjit.core.faults import Fault
from tanjit.core.nodes import TRUE, Op, Region, Statement, Value


@dataclass(slots=True)
class Access:
    """A `read`, `read_if`, `write` or `accumulate`, or any other use of the memory of a ref or a list."""

    ref: Value
    indices: tuple[Value, ...]
    """One for each axis, or none for the whole ref."""
    writes: bool
    value: Value
    """What is stored, or what is loaded. For any other use, the ref again."""
    condition: Value = TRUE
    """That of a `read_if`."""

    @staticmethod
    def of(s: Statement) -> Access:
        operands = s.operands
        if s.op is ops.READ:
            return Access(operands[0], operands[1:], False, s.results[0])
        if s.op is ops.READ_IF:
            return Access(operands[0], operands[2:], False, s.results[0], operands[1])
        assert s.op in ops.STORES
        return Access(operands[0], operands[2:], True, operands[1])

    @staticmethod
    def whole(ref: Value, *, writes: bool) -> Access:
        return Access(ref, (), writes, ref)


def whole_ref(s: Statement | None, *kinds: Op) -> Value | None:
    """The ref of an access of one of these kinds that has no indices."""
    return s.operands[0] if s and s.op in kinds and len(s.operands) == (1 if s.op is ops.READ else 2) else None


@dataclass(slots=True)
class ListAccess:
    """A `push`, `pop`, `get` or `set`."""

    items: Value
    index: Value | None
    """None at the end of the list."""
    record: tuple[Value, ...]
    """What is stored or fetched: a value for each field."""
    stores: bool

    @staticmethod
    def of(s: Statement) -> ListAccess:
        indexed, stores = s.op is ops.GET or s.op is ops.SET, s.op is ops.PUSH or s.op is ops.SET
        record = s.operands[1 + indexed :] if stores else s.results
        return ListAccess(s.operands[0], s.operands[1] if indexed else None, record, stores)

    @property
    def place(self) -> tuple[Value, ...]:
        """The operands that come before the record."""
        return (self.items, self.index) if self.index else (self.items,)


@dataclass(slots=True)
class Check:
    condition: Value
    details: tuple[Value, ...]
    """What the error is made from."""
    fault: Fault

    @staticmethod
    def of(s: Statement) -> Check:
        return Check(s.operands[0], s.operands[1:], s["fault"])


@dataclass(slots=True)
class If:
    condition: Value
    then: Region
    otherwise: Region

    @staticmethod
    def of(s: Statement) -> If:
        return If(s.operands[0], *s.regions)


class Carried(NamedTuple):
    """One value that a loop carries: before it, at the start and at the end of an iteration, and after it."""

    first: Value
    parameter: Value
    next: Value
    result: Value


@dataclass(slots=True)
class Loop:
    limit: Value
    """The most iterations that it runs."""
    body: Region
    counter: Value
    again: Value
    """At the end of an iteration, whether to go on."""
    iterations: Value
    """After it, how many ran."""
    # The columns of `carried`.
    first: tuple[Value, ...]
    parameters: list[Value]
    next: tuple[Value, ...]
    results: tuple[Value, ...]

    @staticmethod
    def of(s: Statement) -> Loop:
        given, taken, yields, results = s.operands, (body := s.body).parameters, body.yields, s.results
        return Loop(given[0], body, taken[0], yields[0], results[0], given[1:], taken[1:], yields[1:], results[1:])

    @property
    def carried(self) -> list[Carried]:
        return list(map(Carried, self.first, self.parameters, self.next, self.results))

    @property
    def is_counted(self) -> bool:
        """It has no early exit, so its trip count is known when it starts."""
        return self.again is TRUE
