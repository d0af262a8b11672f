"""Python's containers in terms of lists and dicts, and the table of all such imitations of a class.

Compiled code makes one of these where Python would make the original, and answers questions about its type as the
original would. What it lacks of the original is refused. One that has `as_original` can be handed back to Python.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from tanjit.lib.signatures import Function
from tanjit.lib.staging import known, refuse

COMPILED = True
_SPARE = 32
T = TypeVar("T", bound=type)

ORIGINALS: dict[type, type] = {}
"""For each imitation, the class that it imitates."""


ADOPTED: dict[type, tuple[type, dict[str, str]]] = {}
"""For each class whose instances may come from outside: its imitation, and where that finds each attribute."""


def imitates(original: type, /, **attributes: str) -> Callable[[T], T]:
    def register(imitation: T) -> T:
        ORIGINALS[imitation] = original
        if attributes:
            ADOPTED[original] = imitation, attributes
        imitation.__name__ = original.__name__  # messages name the user's class
        return imitation

    return register


@imitates(set)
class Set:
    """Of constants. It can't be iterated over, since Python's order follows from hashes and from the set's history."""

    def __init__(self, iterable: Iterable[Any] = (), /) -> None:
        self.members: dict[Any, None] = {}
        self.update(iterable)

    def add(self, member: Hashable, /) -> None:
        self.members[known(member, "a member of a set")] = None

    def update(self, *others: Any) -> None:
        for other in others:
            for member in in_any_order(other):
                self.add(member)

    def discard(self, member: Hashable, /) -> None:
        self.members.pop(member, None)

    def remove(self, member: Hashable, /) -> None:
        del self.members[member]

    def union(self, *others: Any) -> Set:
        both = Set(self)
        both.update(*others)
        return both

    def intersection(self, other: Iterable[Any], /) -> Set:
        return self.difference(self.difference(other))

    def difference(self, other: Iterable[Any], /) -> Set:
        others = Set(other)
        return Set([member for member in self.members if member not in others])

    def issubset(self, other: Iterable[Any], /) -> bool:
        return not self.difference(other)

    def issuperset(self, other: Iterable[Any], /) -> bool:
        return Set(other).issubset(self)

    def __or__(self, other: object) -> Any:
        return self.union(other) if isinstance(other, Set) else NotImplemented

    def __and__(self, other: object) -> Any:
        return self.intersection(other) if isinstance(other, Set) else NotImplemented

    def __sub__(self, other: object) -> Any:
        return self.difference(other) if isinstance(other, Set) else NotImplemented

    def __ior__(self, other: object) -> Any:
        return self._become(self | other)

    def __iand__(self, other: object) -> Any:
        return self._become(self & other)

    def __isub__(self, other: object) -> Any:
        return self._become(self - other)

    def _become(self, other: Set) -> Set:
        self.members = other.members
        return self

    def __le__(self, other: object) -> Any:
        return self.issubset(other) if isinstance(other, Set) else NotImplemented

    def __ge__(self, other: object) -> Any:
        return self.issuperset(other) if isinstance(other, Set) else NotImplemented

    def __eq__(self, other: object) -> Any:
        return self <= other and self >= other if isinstance(other, Set) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return not (self <= other and self >= other) if isinstance(other, Set) else NotImplemented

    def __contains__(self, member: Hashable) -> bool:
        return member in self.members

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Any:
        refuse("the order of a set's members can't be compiled", "Use `sorted` on it first.")


def in_any_order(iterable: Iterable[Any]) -> Any:
    """For a caller whose result does not depend on the order."""
    return iterable.members if isinstance(iterable, Set) else iterable


@imitates(defaultdict)
class DefaultDict:
    def __init__(self, default_factory: Function | None = None, pairs: Any = (), /, **more: Any) -> None:
        if default_factory is not None and not callable(default_factory):
            raise TypeError("first argument must be callable or None")
        self.default_factory, self._entries = default_factory, dict(pairs, **more)

    def __getitem__(self, key: Hashable) -> Any:
        if self.default_factory is not None and key not in self._entries:
            self._entries[key] = self.default_factory()
        return self._entries[key]

    def __setitem__(self, key: Hashable, value: Any) -> None:
        self._entries[key] = value

    def __delitem__(self, key: Hashable) -> None:
        del self._entries[key]

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Any:
        return self._entries.keys()

    def keys(self) -> Any:
        return self._entries.keys()

    def values(self) -> Any:
        return self._entries.values()

    def items(self) -> Any:
        return self._entries.items()

    def get(self, key: Hashable, default: Any = None, /) -> Any:
        return self._entries.get(key, default)

    def pop(self, key: Hashable, /, *default: Any) -> Any:
        return self._entries.pop(key, *default)

    def update(self, pairs: Any = (), /, **more: Any) -> None:
        self._entries.update(pairs, **more)


@imitates(deque)
class Deque:
    """The end of a list. The room before it is dropped or made in steps that grow with the length."""

    def __init__(self, iterable: Iterable[Any] = (), maxlen: int | None = None) -> None:
        if maxlen is not None and maxlen < 0:
            raise ValueError("maxlen must be non-negative")
        items = list(iterable)
        self.maxlen, self._changes, self._first = maxlen, 0, 0
        self._items = items if maxlen is None or len(items) <= maxlen else items[len(items) - maxlen :]

    def as_original(self) -> deque[Any]:
        return deque(self._items[self._first :], self.maxlen)

    def _become(self, items: list[Any]) -> None:
        self._items[:], self._first, self._changes = items, 0, self._changes + 1

    def append(self, item: Any, /) -> None:
        self._changes += 1
        self._items.append(item)
        if self.maxlen is not None and len(self) > self.maxlen:
            self.popleft()

    def appendleft(self, item: Any, /) -> None:
        if not self._first:
            self._first = len(self._items) + 1
            self._items[:] = [item] * self._first + self._items
        self._changes, self._first = self._changes + 1, self._first - 1
        self._items[self._first] = item
        if self.maxlen is not None and len(self) > self.maxlen:
            self.pop()

    def extend(self, iterable: Iterable[Any], /) -> None:
        for item in list(iterable):
            self.append(item)

    def extendleft(self, iterable: Iterable[Any], /) -> None:
        for item in list(iterable):
            self.appendleft(item)

    def insert(self, k: int, item: Any, /) -> None:
        if len(self) == self.maxlen:
            raise IndexError("deque already at its maximum size")
        self._changes += 1
        self._items.insert(self._first + (k if k >= 0 else max(k + len(self), 0)), item)

    def pop(self) -> Any:
        if not self:
            raise IndexError("pop from an empty deque")
        self._changes += 1
        return self._items.pop()

    def popleft(self) -> Any:
        if not self:
            raise IndexError("pop from an empty deque")
        item = self._items[self._first]
        self._changes, self._first = self._changes + 1, self._first + 1
        if self._first > 2 * len(self) + _SPARE:
            del self._items[: self._first]
            self._first = 0
        return item

    def remove(self, item: Any, /) -> None:
        del self[self.index(item)]

    def clear(self) -> None:
        self._become([])

    def reverse(self) -> None:
        self._become(list(self)[::-1])

    def rotate(self, n: int = 1, /) -> None:
        steps = n % len(self) if self else 0
        if 2 * steps <= len(self):
            for _ in range(steps):
                self.appendleft(self.pop())
        else:
            for _ in range(len(self) - steps):
                self.append(self.popleft())

    def copy(self) -> Deque:
        return Deque(self, self.maxlen)

    def count(self, item: Any, /) -> int:
        return list(self).count(item)

    def index(self, item: Any, /) -> int:
        return list(self).index(item)

    def _place(self, k: int | slice) -> int:
        k = _not_a_slice(k)
        if not -len(self) <= k < len(self):
            raise IndexError("deque index out of range")
        return int(k if k < 0 else self._first + k)

    def __getitem__(self, k: int | slice) -> Any:
        return self._items[self._place(k)]

    def __setitem__(self, k: int | slice, item: Any) -> None:
        self._items[self._place(k)] = item

    def __delitem__(self, k: int | slice) -> None:
        del self._items[self._place(k)]
        self._changes += 1

    def __len__(self) -> int:
        return len(self._items) - self._first

    def __iadd__(self, iterable: Any) -> Deque:
        self.extend(iterable)
        return self

    def __add__(self, other: object) -> Any:
        return self.copy().__iadd__(other) if isinstance(other, Deque) else NotImplemented

    def __eq__(self, other: object) -> Any:
        return isinstance(other, Deque) and list(self) == list(other)

    def _at(self, places: Iterable[int]) -> Any:
        changes = self._changes

        def checked(k: int) -> Any:
            if self._changes != changes:
                raise RuntimeError("deque mutated during iteration")
            return self._items[k]

        return map(checked, places)

    def __iter__(self) -> Any:
        return self._at(range(self._first, len(self._items)))

    def __reversed__(self) -> Any:
        return self._at(range(self._first, len(self._items))[::-1])


def _not_a_slice(k: int | slice) -> int:
    if isinstance(k, slice):
        raise TypeError("sequence index must be integer, not 'slice'")
    return k


@imitates(tuple)
class LongTuple:
    """A tuple whose length is known only at run time."""

    def __init__(self, items: list[Any]) -> None:
        self._items = items

    def __getitem__(self, k: int | slice) -> Any:
        return LongTuple(self._items[k]) if isinstance(k, slice) else self._items[k]

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Any:
        return iter(self._items)


def transposed(rows: Any) -> Any:
    """`zip(*rows)` for a run-time number of rows."""
    if not len(rows):
        refuse("`zip(*rows)` of a list that turns out empty can't be compiled", "Test for an empty list first.")
    width = known(len(rows[0]), "the length of a row in `zip(*rows)`")
    if any([len(row) < width for row in rows]):
        refuse("`zip(*rows)` of rows that get shorter can't be compiled", "Give them one length.")
    return iter([LongTuple([row[k] for row in rows]) for k in tuple(range(width))])
