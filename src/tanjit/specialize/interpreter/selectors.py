"""The names under which a walker keeps what is not a variable of the IR."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from tanjit.specialize.values.store import Slots

GOTO, RESULT, ITEM, FRAME, YIELDED = "goto", "result", "item", "frame", "yielded"
RETURN = 0
SUSPENDED = 2**20
"""A generator's way out when it is not finished. A loop that it runs adds the target that its own body jumped to."""

Targets = set[int]
"""Blocks by number. The negative of a loop's header is the way out of it when its iterator has no more items."""
Way = Callable[[Slots, Targets], Slots]
"""It takes the variables on entry and gives them on exit, adding to the targets where it may go."""


@dataclass(frozen=True)
class Outer:
    """A variable of the loop that a generator is running, which the generator's own branches and loops carry."""

    key: Hashable


def suspends(target: int) -> bool:
    return target > SUSPENDED // 2
