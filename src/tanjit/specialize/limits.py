"""How much code is compiled before it is refused. Without these, a few lines could keep the compiler busy for days."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from tanjit import system
from tanjit.errors import CompileError, Position

MOST_OPERATIONS = 200_000
DEEPEST = 500 if system.USUAL_STACK >= 4 * 2**20 else 250
"""A level takes over 4 KB of the stack on Windows, where a thread has 2 MB."""
_LINES_SHOWN = 8
_SHALLOW = 32
_A_SECOND = 8_000
"""Roughly how many operations are walked in one."""


class PastLimit(CompileError):
    """It is about the whole program, so it does not wait for its line to be reached."""


@dataclass
class Effort:
    operations: int = 0
    """Statements of the IR that have been walked, counting each inlined call, unrolled iteration and second try."""
    statements: int = 0
    """Those of Core that have been emitted."""
    extra: int = 0
    """Other work. This and `statements` count only against a part's limit."""
    allowed: float = float("inf")
    """That limit, for the part that is being compiled."""
    next_forecast: int = _A_SECOND

    @property
    def work(self) -> int:
        return self.operations + self.statements + self.extra

    @property
    def is_spent(self) -> bool:
        return self.work > self.allowed or self.operations > MOST_OPERATIONS

    @contextlib.contextmanager
    def within(self, work: int) -> Iterator[None]:
        outer, self.allowed = self.allowed, min(self.allowed, self.work + work)
        try:
            yield
        finally:
            self.allowed = outer

    def spend(self, operations: int, depth: int, position: Position) -> None:
        self.operations += operations
        if depth > DEEPEST:
            cause = f"calls, branches and loops are nested more than {DEEPEST} deep here"
            remedy = "Each `elif` and early `return` is a level. Use a loop, or look the case up in an array."
            raise PastLimit(cause, remedy, position[:_LINES_SHOWN])
        if self.is_spent:
            raise _too_large(position)

    def branch(self, depth: int, position: Position) -> None:
        """An index into a table makes a branch for each entry. Deep ones cost more."""
        self.extra += 3 * max(depth - _SHALLOW, 0)
        if self.work > self.allowed:
            raise _too_large(position)

    def foresee(self, operations: int, position: Position) -> None:
        """Refuse now if so many more would be past the limit. An estimate has more slack while that costs no time."""
        if self.operations + operations > MOST_OPERATIONS * (4 if self.operations < _A_SECOND else 1.25):
            raise _too_large(position)

    def is_due_a_forecast(self) -> bool:
        if self.operations < self.next_forecast:
            return False
        self.next_forecast = self.operations + _A_SECOND // 4
        return True


def _too_large(position: Position) -> PastLimit:
    cause = f"this comes to more than {MOST_OPERATIONS:,} operations, with its calls inlined and its loops unrolled"
    remedy = "Loop over arrays or a `range` rather than over tuples and lists, or compile the parts one by one."
    return PastLimit(cause, remedy, position[:_LINES_SHOWN])
