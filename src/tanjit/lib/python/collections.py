"""Python's containers in terms of lists and dicts, and the table of all such imitations of a class.

Compiled code makes one of these where Python would make the original, and answers questions about its type as the
original would. What it lacks of the original is refused. One that has `as_original` can be handed back to Python.
An imitation may also have:

- `adopts(x)`: whether it can stand for this instance from outside.
- `IS_COPY`: it holds what was made of such an instance as the call began, so Python must not run and change that.
- `in_numpy(self, function, *args, **keywords)`: it takes the calls of NumPy's functions that it is an operand of.
- `lent(original, name)`: how Python is to read an attribute that it lacks.
- `PATTERN`: the attributes that a derivative by it has too, which `require_pattern(other)` holds a tangent to.
"""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from tanjit.lib.registry import declare
from tanjit.lib.staging import known, refuse

COMPILED = True
_SPARE = 32
T = TypeVar("T", bound=type)

ORIGINALS: dict[type, type] = {}
"""For each imitation, the class that it imitates."""


ADOPTED: dict[type, tuple[type, dict[str, Any]]] = {}
"""For each class whose instances may come from outside: its imitation, and where that finds each attribute. That is a
name, under which a change is handed back too; or a function of the instance; or a constant."""


def adopter_of(x: object) -> type | None:
    imitation = ADOPTED[type(x)][0] if type(x) in ADOPTED else None
    return imitation if getattr(imitation, "adopts", lambda x: True)(x) else None


def imitates(original: type, /, **attributes: Any) -> Callable[[T], T]:
    def register(imitation: T) -> T:
        ORIGINALS[imitation] = original
        if original.__module__ in ("builtins", "collections"):  # one copy of a method serves all an item's options
            declare(*(method for _, method in inspect.getmembers(imitation, inspect.isfunction)), passive=True)
        if attributes:
            ADOPTED[original] = imitation, attributes
        imitation.__name__ = original.__name__  # messages name the user's class
        return imitation

    return register


def original_of(kind: type) -> type:
    return ORIGINALS.get(kind, kind)


def in_any_order(iterable: Iterable[Any]) -> Any:
    """For a caller whose result does not depend on the order. That of a set may not be known."""
    return iterable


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

    def __iadd__(self, iterable: Any) -> Any:
        self.extend(iterable)
        return self

    def __add__(self, other: Any) -> Any:
        return self.copy().__iadd__(other) if isinstance(other, Deque) else NotImplemented

    def __eq__(self, other: object) -> Any:
        return isinstance(other, Deque) and list(self) == list(other)

    def _at(self, places: range, requests: int) -> Any:
        """The first `requests` calls of `next` look for a change. Forwards, that includes the one at the end."""
        changes = self._changes

        def check(_: int) -> None:
            if self._changes != changes:
                raise RuntimeError("deque mutated during iteration")

        return map(lambda _, k: self._items[k], map(check, range(requests)), places)

    def __iter__(self) -> Any:
        return self._at(range(self._first, len(self._items)), len(self) + 1)

    def __reversed__(self) -> Any:
        return self._at(range(self._first, len(self._items))[::-1], len(self))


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

    def __add__(self, other: object) -> Any:
        return LongTuple(self._items + list(other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: object) -> Any:
        return LongTuple(list(other) + self._items) if isinstance(other, tuple) else NotImplemented

    def __eq__(self, other: object) -> Any:
        return self._items == list(other) if isinstance(other, tuple) else NotImplemented

    def __lt__(self, other: object) -> Any:
        return self._items < list(other) if isinstance(other, tuple) else NotImplemented

    def __le__(self, other: object) -> Any:
        return self._items <= list(other) if isinstance(other, tuple) else NotImplemented

    def __gt__(self, other: object) -> Any:
        return self._items > list(other) if isinstance(other, tuple) else NotImplemented

    def __ge__(self, other: object) -> Any:
        return self._items >= list(other) if isinstance(other, tuple) else NotImplemented

    def count(self, item: Any, /) -> int:
        return self._items.count(item)

    def index(self, item: Any, /) -> int:
        return self._items.index(item)

    def as_original(self) -> tuple[Any, ...]:
        return tuple(self._items)


def transposed(rows: Any, strict: bool = False) -> Any:
    """`zip(*rows)` for a run-time number of rows."""
    if not len(rows):
        refuse("`zip(*rows)` of a list that turns out empty can't be compiled", "Test for an empty list first.")
    width = known(len(rows[0]), "the length of a row in `zip(*rows)`")
    if strict and any([len(row) > width for row in rows]):
        refuse("a strict `zip(*rows)` of rows that get longer can't be compiled", "Give them one length.")
    if any([len(row) < width for row in rows]):
        refuse("`zip(*rows)` of rows that get shorter can't be compiled", "Give them one length.")
    return iter([LongTuple([row[k] for row in rows]) for k in tuple(range(width))])


def as_index(items: LongTuple, rank: int) -> tuple[Any, ...]:
    """For an array. The rank of the result follows from the length, so that must be the usual one."""
    if len(items) != rank:
        refuse("an index of run-time length that leaves out axes can't be compiled", "Index every axis.")
    return tuple([items[k] for k in tuple(range(rank))])
