"""Sets as hash tables, which give their members in CPython's order.

That order follows from a set's history. So each operation adds and removes the members that CPython's does, in its
order, and regrows the table when it does. A set whose history we don't have can't be looped over.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable
from typing import Any, Self

from tanjit.lib.python.collections import imitates, in_any_order
from tanjit.lib.python.hashed.primitives import as_table, at, at_run_time, hash_of, refill, uses_pythons_hashes, view
from tanjit.lib.python.hashed.tables import DEAD, EMPTY, LEAST_SLOTS, Table
from tanjit.lib.staging import refuse

COMPILED = True
ORDER_IS_KNOWN = sys.implementation.name == "cpython" and sys.version_info < (3, 15)
UNKNOWN_ORDER = "the order of this set's members can't be compiled", "Use `sorted` on it first."
_SETS = (set, frozenset)


class _Members(Table):
    """What `set` and `frozenset` share."""

    def __init__(self, iterable: Iterable[Any] = (), /) -> None:
        super().__init__()
        self._is_exact = ORDER_IS_KNOWN
        """Its slots are those of Python's set."""
        self._given = -1
        """While it has had so many changes, its entries are in Python's order."""
        self._next_pop = 0
        if isinstance(iterable, _SETS):
            self._copy(_as_members(iterable))
        else:
            self._update(iterable)

    @classmethod
    def _given_as(cls, members: list[Any]) -> Self:
        """For a set from outside."""
        made = cls(members)
        made._is_exact, made._given = False, made._changes
        return made

    def _live(self) -> list[Any]:
        return [key for code, key in self._entries if code != DEAD]

    def _number(self, found: list[int], place: int) -> int:
        """That of the entry at a place in the order. `found` starts as `[-1]`, and keeps the slots so far."""
        if self._given == self._changes:
            return place
        slots = self._slots
        while len(found) <= place + 1:
            slot = at(found, len(found) - 1) + 1
            while at(slots, slot) < 0:
                slot += 1
            found.append(slot)
        return int(at(slots, at(found, place + 1)))

    def _in_order(self) -> list[tuple[int, Any]]:
        return [at(self._entries, k) for k in self._slots if k >= 0]

    def _require_order(self) -> None:
        uses_pythons_hashes()
        if not self._is_exact and self._given != self._changes and len(self) > 1:
            refuse(*UNKNOWN_ORDER)

    def __iter__(self) -> Any:
        self._require_order()
        return iter(view(list, self, _Members._key))

    def __contains__(self, member: Hashable) -> bool:
        return self._has(member, hash_of(member))

    def _has(self, member: Hashable, code: int) -> bool:
        return self._find(member, code)[0] != EMPTY

    def _add(self, member: Hashable, code: int, has_room: bool = False) -> None:
        k, slot = self._find(member, code)
        if k == EMPTY:
            self._insert(member, code, slot, has_room)

    def _discard(self, member: Hashable, code: int) -> bool:
        k, slot = self._find(member, code)
        if k != EMPTY:
            self._remove(k, slot)
        return k != EMPTY

    def _taken_from(self, other: Any) -> list[tuple[int, Any]]:
        """The hashes and the members of any iterable, for an operation whose history follows their order."""
        if not isinstance(other, _SETS):
            return at_run_time([(hash_of(member), member) for member in other])
        table = _as_members(other)
        self._is_exact &= table._is_exact
        return table._in_order()

    def _copy_slots(self, other: _Members) -> None:
        refill(self._slots, 0, 0).extend(other._slots)
        self._entries[:] = other._entries
        self._dead, self._vacated, self._changes = other._dead, other._vacated, self._changes + 1
        self._is_exact = other._is_exact

    def _copy(self, other: _Members) -> None:
        """What `_update` does to a new set."""
        room = 2 * len(other) if self._is_crowded(len(other)) else LEAST_SLOTS - 1
        self._copy_slots(other)
        if self._vacated or not room < len(self._slots) <= 2 * room:
            self._regrow(room)

    def _update(self, other: Any) -> None:
        if is_sized := isinstance(other, _SETS) or type(other) is dict:
            if other is self or (isinstance(other, _SETS) and not other):
                return
            if self._is_crowded(len(other)):
                self._regrow(2 * (len(self) + len(other)))
        if isinstance(other, _SETS):
            other = _as_members(other)
            if not (self or self._vacated or other._vacated) and len(self._slots) == len(other._slots):
                self._copy_slots(other)
                return
        for code, member in self._taken_from(other):
            self._add(member, code, is_sized)

    def _subtract(self, other: Any) -> None:
        if other is self:
            self._clear()
            return
        for code, member in self._taken_from(in_any_order(other)):
            self._discard(member, code)
        if self._vacated > (len(self._slots) - 1) // 4:
            self._regrow()

    def _toggle(self, other: Any) -> None:
        if other is self:
            self._clear()
            return
        for code, member in self._taken_from(other if isinstance(other, _SETS) or type(other) is dict else Set(other)):
            if not self._discard(member, code):
                self._add(member, code)

    def _clear(self) -> None:
        Table.clear(self)
        self._is_exact = ORDER_IS_KNOWN

    def _new(self, iterable: Iterable[Any] = ()) -> Any:
        return Set(iterable) if isinstance(self, Set) else FrozenSet(iterable)

    def _sift(self, source: Any, other: Any, wanted: bool) -> None:
        for code, member in self._taken_from(source):
            if (member in other) is wanted:
                self._add(member, code)

    def _common(self, other: Any) -> Any:
        if other is self:
            return self._new(self)
        found = self._new()
        if isinstance(other, _SETS) and len(other) > len(self):
            found._sift(self, _as_members(other), True)
        else:
            found._sift(other, self, True)
        return found

    def copy(self) -> Any:
        return self._new(self)

    def union(self, *others: Any) -> Any:
        both = self._new(self)
        for other in others:
            if other is not self:
                both._update(other)
        return both

    def intersection(self, *others: Any) -> Any:
        found = self._common(others[0]) if others else self._new(self)
        for other in others[1:]:
            found = found._common(other)
        return found

    def difference(self, *others: Any) -> Any:
        found, is_keyed = self._new(), others and (isinstance(others[0], _SETS) or type(others[0]) is dict)
        if is_keyed and len(self) >> 2 <= len(others[0]):
            found._sift(self, others[0], False)
        else:
            found._copy(self)
            for other in others[:1]:
                found._subtract(other)
        for other in others[1:]:
            found._subtract(other)
        return found

    def symmetric_difference(self, other: Any, /) -> Any:
        found = self._new(other)
        found._toggle(self)
        return found

    def isdisjoint(self, other: Any, /) -> bool:
        if isinstance(other, _SETS) and len(other) > len(self):
            return not any(member in other for member in self._live())
        return not any(member in self for member in in_any_order(other))

    def issuperset(self, other: Any, /) -> bool:
        if isinstance(other, _SETS) and len(other) > len(self):
            return False
        return all(member in self for member in in_any_order(other))

    def issubset(self, other: Any, /) -> bool:
        return (_as_members(other) if isinstance(other, _SETS) else Set(other)).issuperset(self)

    def __or__(self, other: object) -> Any:
        return self.union(other) if isinstance(other, _SETS) else NotImplemented

    def __and__(self, other: object) -> Any:
        return self.intersection(other) if isinstance(other, _SETS) else NotImplemented

    def __sub__(self, other: object) -> Any:
        return self.difference(other) if isinstance(other, _SETS) else NotImplemented

    def __xor__(self, other: object) -> Any:
        return self.symmetric_difference(other) if isinstance(other, _SETS) else NotImplemented

    def __ror__(self, other: object) -> Any:
        return _as_members(other) | self if isinstance(other, _SETS) else NotImplemented

    def __rand__(self, other: object) -> Any:
        return _as_members(other) & self if isinstance(other, _SETS) else NotImplemented

    def __rsub__(self, other: object) -> Any:
        return _as_members(other) - self if isinstance(other, _SETS) else NotImplemented

    def __rxor__(self, other: object) -> Any:
        return _as_members(other) ^ self if isinstance(other, _SETS) else NotImplemented

    def __le__(self, other: object) -> Any:
        return self.issubset(other) if isinstance(other, _SETS) else NotImplemented

    def __ge__(self, other: object) -> Any:
        return self.issuperset(other) if isinstance(other, _SETS) else NotImplemented

    def __lt__(self, other: object) -> Any:
        return len(self) < len(other) and self.issubset(other) if isinstance(other, _SETS) else NotImplemented

    def __gt__(self, other: object) -> Any:
        return len(self) > len(other) and self.issuperset(other) if isinstance(other, _SETS) else NotImplemented

    def __eq__(self, other: object) -> Any:
        return len(self) == len(other) and self.issuperset(other) if isinstance(other, _SETS) else NotImplemented


def _as_members(x: Any) -> _Members:
    table = as_table(x)
    if isinstance(table, _Members):
        return table
    members = list(in_any_order(table))
    return Set._given_as(members) if isinstance(table, set) else FrozenSet._given_as(members)


@imitates(frozenset)
class FrozenSet(_Members):
    def as_original(self) -> frozenset[Any]:
        return frozenset(self._live())


@imitates(set)
class Set(_Members):
    def as_original(self) -> set[Any]:
        return set(self._live())

    def add(self, member: Hashable, /) -> None:
        self._add(member, hash_of(member))

    def discard(self, member: Hashable, /) -> None:
        self._discard(member, hash_of(member))

    def remove(self, member: Hashable, /) -> None:
        if not self._discard(member, hash_of(member)):
            raise KeyError(member)

    def pop(self) -> Any:
        if not self:
            raise KeyError("pop from an empty set")
        uses_pythons_hashes()
        if not self._is_exact and len(self) > 1:
            refuse(*UNKNOWN_ORDER)
        slots = self._slots
        slot = self._next_pop & (len(slots) - 1)
        while (k := at(slots, slot)) < 0:
            slot = (slot + 1) & (len(slots) - 1)
        member, self._next_pop = self._key(k), slot + 1
        self._remove(k, slot)
        return member

    def clear(self) -> None:
        self._clear()

    def update(self, *others: Any) -> None:
        for other in others:
            self._update(other)

    def intersection_update(self, *others: Any) -> None:
        self._copy_slots(self.intersection(*others))

    def difference_update(self, *others: Any) -> None:
        for other in others:
            self._subtract(other)

    def symmetric_difference_update(self, other: Any, /) -> None:
        self._toggle(other)

    def _in_place(self, change: Any, other: object) -> Any:
        if not isinstance(other, _SETS):
            return NotImplemented
        change(other)
        return self

    def __ior__(self, other: object) -> Any:
        return self._in_place(self.update, other)

    def __iand__(self, other: object) -> Any:
        return self._in_place(self.intersection_update, other)

    def __isub__(self, other: object) -> Any:
        return self._in_place(self.difference_update, other)

    def __ixor__(self, other: object) -> Any:
        return self._in_place(self.symmetric_difference_update, other)
