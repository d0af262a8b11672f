"""What a program changes as it runs, as StableHLO values: buffers, lists, and the first check that failed.

A failed check stops nothing but loops. What is computed after it is harmless, since StableHLO clamps every index,
and the caller sees only the error.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from tanjit.backends.stablehlo.arrays import HloValue, constant, select
from tanjit.backends.stablehlo.sizes import EXTENTS, InferredRanges, Room
from tanjit.backends.stablehlo.text import Writer
from tanjit.core.faults import Fault
from tanjit.core.types import BOOL
from tanjit.errors import Position

StateKey = tuple[Hashable, ...]
"""Its first item is its owner: a ref, a class of refs or lists, or `FAULT`."""
FAULT = "fault"
CODE: StateKey = (FAULT,)
"""Zero, or the number of the failure, counting from 1."""


class Unreachable(Exception):
    """The rest of the open region never runs."""


@dataclass(frozen=True)
class Failure:
    cause: Fault | Collection[Hashable]
    """What to raise, or the guesses that were too small."""
    position: Position
    details: tuple[Any, ...]
    """Each is a number, or the cell that has it."""


class State:
    def __init__(self, w: Writer, room: Room, ranges: InferredRanges, standalone: bool = False) -> None:
        self.standalone = standalone
        """The module is for others to run: it keeps every loop and branch, and calls nothing of JAX's."""
        self.w, self.room, self.ranges = w, room, ranges
        self.cells: dict[StateKey, HloValue] = {}
        self.failures: list[Failure] = []
        self.active = constant(w, True, BOOL)
        """Whether the open arms are the ones taken, of the branches that run both."""

    @property
    def code(self) -> HloValue:
        return self.cells.get(CODE) or constant(self.w, 0)

    def require(
        self,
        condition: HloValue,
        cause: Fault | Collection[Hashable],
        details: Sequence[HloValue] = (),
        always: bool = False,
    ) -> None:
        """With `always`, even in an arm that is not taken."""
        failed = ~condition if always else ~condition & self.active
        if failed.equals(False):
            return
        cells = {(FAULT, k, x.dtype): x for k, x in enumerate(details)}
        kept = tuple(cell if x.known is None else x.known for cell, x in cells.items())
        self.failures.append(Failure(cause, self.w.position, kept))
        code = select(failed, constant(self.w, len(self.failures)), 0)
        self.adopt({CODE: code} | {cell: x for cell, x in cells.items() if x.known is None})
        if condition.equals(False):
            raise Unreachable

    def adopt(self, faults: dict[StateKey, HloValue]) -> None:
        """A code, which may be zero, and its details. They count only if nothing has failed before."""
        sound = self.code.eq(0)
        for cell, x in faults.items():
            self.cells[cell] = select(sound, x, self.cells[cell]) if cell in self.cells else x

    def bounded(self, n: HloValue, most: int | None = None) -> HloValue:
        """An extent, with a range whose top can serve as a size. It is sure not to exceed `most`."""
        n = n.within(0, n.high if most is None else most) if n.known is None else n
        if n.known is not None:
            return n if n.low >= 0 else n.like(0)
        trusted = most is not None or n.high <= max(self.room.trusted, self.room.guesses[EXTENTS])
        return n if trusted else self.limited(n, max(self.room.guesses[EXTENTS], n.low))

    def limited(self, n: HloValue, guess: int, name: str = EXTENTS) -> HloValue:
        self.require(n <= guess, (name,), [n])
        return n.within(0, guess)
