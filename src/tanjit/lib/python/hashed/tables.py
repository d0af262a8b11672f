"""The hash table under dicts and sets.

    _slots    [EMPTY, 1, EMPTY, REMOVED, 2, EMPTY, EMPTY, EMPTY]      numbers of entries, by hash
    _entries  [(DEAD, "a"), (17, "b"), (4, "c")]                      hashes and keys, in the order of insertion

Both are ordinary lists, so derivatives need nothing new. The slots are probed and regrown as those of CPython's sets
are, and so have the order in which such a set gives its members.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from tanjit.lib.python.hashed.primitives import at, first_probe, next_probe, put, refill, same_key
from tanjit.lib.staging import refuse

COMPILED = True
EMPTY, REMOVED = -1, -2
DEAD = -1
LEAST_SLOTS = 8


class Table:
    def __init__(self) -> None:
        self._slots = refill([], LEAST_SLOTS, EMPTY)
        self._entries: list[tuple[int, Any]] = []
        self._dead = 0
        """How many entries are dead. The last is alive."""
        self._vacated = 0
        """How many slots are `REMOVED`."""
        self._changes = 0

    def __len__(self) -> int:
        return len(self._entries) - self._dead

    def _find(self, key: Hashable, code: int) -> tuple[int, int]:
        """The number of the key's entry, or `EMPTY`; and the slot that it has, or would get."""
        slots, entries = self._slots, self._entries
        mask, vacant = len(slots) - 1, EMPTY
        slot, start, bits = first_probe(code, mask)
        while (k := at(slots, slot)) != EMPTY:
            if k == REMOVED:
                vacant = slot
            elif (entry := at(entries, k))[0] == code and same_key(entry[1], key):
                vacant = slot
                break
            slot, start, bits = next_probe(slot, start, bits, mask)
        return k, slot if vacant == EMPTY else vacant

    def _insert(self, key: Hashable, code: int, slot: int, has_room: bool = False) -> None:
        slots, entries = self._slots, self._entries
        is_fresh = at(slots, slot) == EMPTY
        put(slots, slot, len(entries))
        entries.append((code, key))
        self._changes += 1
        self._vacated -= not is_fresh
        if not has_room and is_fresh and self._is_crowded(0):
            self._regrow()

    def _is_crowded(self, more: int) -> bool:
        return 5 * (len(self) + self._vacated + more) >= 3 * (len(self._slots) - 1)

    def _regrow(self, room: int | None = None) -> None:
        """Take the fewest slots that are more than `room`."""
        slots, entries, count = self._slots, self._entries, LEAST_SLOTS
        room = len(self) * (2 if len(self) > 50_000 else 4) if room is None else room
        while count <= room:
            count *= 2
        numbers = [k for k in slots if k >= 0]
        refill(slots, count, EMPTY)
        for k in numbers:
            slot, start, bits = first_probe(at(entries, k)[0], count - 1)
            while at(slots, slot) != EMPTY:
                slot, start, bits = next_probe(slot, start, bits, count - 1)
            put(slots, slot, k)
        self._vacated = 0

    def _remove(self, k: int, slot: int) -> None:
        entries, dead = self._entries, self._dead + 1
        put(self._slots, slot, REMOVED)
        put(entries, k, (DEAD, at(entries, k)[1]))
        while entries and at(entries, len(entries) - 1)[0] == DEAD:
            self._drop_last()
            dead -= 1
        self._dead, self._vacated, self._changes = dead, self._vacated + 1, self._changes + 1
        if 2 * dead > len(entries) + len(self._slots) // 4:
            self._compact()

    def _compact(self) -> None:
        slots, entries, kept, numbers = self._slots, self._entries, 0, refill([], 0, 0)
        for k in range(len(entries)):
            numbers.append(kept)
            if at(entries, k)[0] != DEAD:
                self._move(k, kept)
                kept += 1
        for _ in range(len(entries) - kept):
            self._drop_last()
        for slot in range(len(slots)):
            if (k := at(slots, slot)) >= 0:
                put(slots, slot, at(numbers, k))
        self._dead = 0

    def _move(self, old: int, new: int) -> None:
        put(self._entries, new, at(self._entries, old))

    def _drop_last(self) -> None:
        self._entries.pop()

    def clear(self) -> None:
        refill(self._slots, LEAST_SLOTS, EMPTY)
        self._entries.clear()
        self._dead, self._vacated, self._changes = 0, 0, self._changes + 1

    def _key(self, k: int) -> Any:
        return at(self._entries, k)[1]

    def _require_unchanged(self, size: int, changes: int) -> None:
        if self._changes != changes:
            if len(self) != size:
                raise RuntimeError(f"{type(self).__name__} changed size during iteration")
            refuse("a dict or a set gains or loses a key while a loop runs over it", "Loop over a copy.")
