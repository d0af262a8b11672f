"""What a hash table asks of the compiler. Each has a plain meaning, and a handler that gives it with no checks."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

RUN = 9
"""So many more slots are tried in a row, before a jump that takes in more of the hash."""


def hash_of(key: Hashable) -> int:
    """It is never -1."""
    return hash(key)


def same_key(x: Hashable, y: Hashable) -> bool:
    return x is y or x == y


def first_probe(code: int, mask: int) -> tuple[int, int, int]:
    """A slot, the start of its run, and the bits of the hash that are still to be used."""
    return code & mask, code & mask, code % 2**64


def next_probe(slot: int, start: int, bits: int, mask: int) -> tuple[int, int, int]:
    if slot < start + RUN <= mask:
        return slot + 1, start, bits
    start = (5 * start + 1 + (bits >> 5)) & mask
    return start, start, bits >> 5


def at(items: list[Any], k: int) -> Any:
    """For an index that is known to be in range."""
    return items[k]


def put(items: list[Any], k: int, item: Any) -> None:
    items[k] = item


def refill(items: list[int], count: int, item: int) -> list[int]:
    """Make it hold so many of one number. From then on it is a run-time list."""
    items[:] = [item] * count
    return items


def at_run_time(items: list[Any]) -> list[Any]:
    """The list, so that a loop over it is compiled once."""
    return items


def view(kind: type, table: Any, item: Callable[[Any, int], Any]) -> Any:
    """A view of the class `kind`, with `item(table, k)` for the number of each entry, in the table's order."""
    found = [-1]
    return [item(table, table._number(found, place)) for place in range(len(table))]


def uses_pythons_hashes() -> None:
    """The order of a set is needed, so no constant may have a hash of our own."""


def as_table(x: Any) -> Any:
    """A set, which is to be a hash table even if its members are constants."""
    return x


def unordered(x: set[Any]) -> set[Any]:
    """A new set, whose history is not that of Python's."""
    return x


def made_for(owner: Any, factory: Callable[[], Any]) -> Any:
    """What the factory makes has one origin for each owner, wherever it is called."""
    return factory()
