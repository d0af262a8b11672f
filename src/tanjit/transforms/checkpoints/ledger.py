"""What the code for checkpoints keeps count of at run time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tanjit.core.builder import Builder
from tanjit.core.nodes import Value
from tanjit.core.types import INT


class Tally:
    """A mutable int."""

    def __init__(self, b: Builder, first: Value) -> None:
        self.b, self.ref = b, b.alloc([], INT)
        self.set(first)

    def get(self) -> Value:
        return self.b.read(self.ref)

    def set(self, x: Value) -> None:
        self.b.write(self.ref, x)


@dataclass(frozen=True)
class Ledger:
    """What one run of the forward loop leaves for its reverse."""

    head: Value
    """The iterations before this one kept their tape."""
    span: Value
    """How many iterations' tape fits."""
    slots: Value
    """How many snapshots fit."""
    snapshots: Value
    """Of `(iteration, *places in the logs, *carried, *copies of the state)`."""
    boundary: Value
    """The carried shadows, as the iterations that have been reversed know them."""
    logs: tuple[Value, ...]

    def flat(self) -> list[Value]:
        return [self.head, self.span, self.slots, self.snapshots, self.boundary, *self.logs]

    @staticmethod
    def of(flat: Sequence[Value]) -> Ledger:
        head, span, slots, snapshots, boundary, *logs = flat
        return Ledger(head, span, slots, snapshots, boundary, tuple(logs))
