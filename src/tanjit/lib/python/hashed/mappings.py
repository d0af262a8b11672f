"""A dict as a hash table, and the standard subclasses of `dict`. Those keep their items in a dict, table or not."""

from __future__ import annotations

import heapq
import operator
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from tanjit.lib.python.collections import imitates
from tanjit.lib.python.hashed.primitives import at, at_run_time, hash_of, made_for, put, refill, view
from tanjit.lib.python.hashed.tables import DEAD, EMPTY, Table
from tanjit.lib.signatures import Function

COMPILED = True
KEYS: Any = type({}.keys())
VALUES: Any = type({}.values())
ITEMS: Any = type({}.items())


def pairs_of(source: Any) -> Any:
    """What `dict(source)` is made from."""
    if isinstance(source, dict):
        return source.items()
    return [(key, source[key]) for key in source.keys()] if hasattr(source, "keys") else source  # noqa: SIM118


def fill(entries: Any, source: Any) -> None:
    for key, value in pairs_of(source):
        entries[key] = value


@imitates(dict)
class Dict(Table):
    def __init__(self, pairs: Any = (), /, **more: Any) -> None:
        super().__init__()
        self._values: list[Any] = []
        self._first = 0
        """No entry before this one is alive."""
        self.update(pairs, **more)

    def as_original(self) -> dict[Any, Any]:
        return {key: value for (code, key), value in zip(self._entries, self._values) if code != DEAD}

    def _move(self, old: int, new: int) -> None:
        super()._move(old, new)
        put(self._values, new, at(self._values, old))

    def _drop_last(self) -> None:
        super()._drop_last()
        self._values.pop()

    def _compact(self) -> None:
        super()._compact()
        self._first = 0

    def _take(self, k: int, slot: int) -> Any:
        value, entries = at(self._values, k), self._entries
        self._remove(k, slot)
        first = self._first if entries else 0
        while first < len(entries) and at(entries, first)[0] == DEAD:
            first += 1
        self._first = first
        return value

    def _number(self, found: list[int], place: int) -> int:
        """That of the entry at a place in the order. `found` starts as `[-1]`, and keeps those that were looked for."""
        if self._dead == self._first:
            return self._first + place
        while len(found) <= place + 1:
            k = max(at(found, len(found) - 1) + 1, self._first)
            while at(self._entries, k)[0] == DEAD:
                k += 1
            found.append(k)
        return int(at(found, place + 1))

    def _value(self, k: int) -> Any:
        return at(self._values, k)

    def _item(self, k: int) -> tuple[Any, Any]:
        return at(self._entries, k)[1], at(self._values, k)

    def __contains__(self, key: Hashable) -> bool:
        return self._find(key, hash_of(key))[0] != EMPTY

    def __getitem__(self, key: Hashable) -> Any:
        if (k := self._find(key, hash_of(key))[0]) == EMPTY:
            raise KeyError(key)
        return at(self._values, k)

    def get(self, key: Hashable, default: Any = None, /) -> Any:
        k = self._find(key, hash_of(key))[0]
        return default if k == EMPTY else at(self._values, k)

    def _get_or_make(self, key: Hashable, make: Function, owner: object) -> Any:
        if (k := self._find(key, hash_of(key))[0]) != EMPTY:
            return at(self._values, k)
        self[key] = value = made_for(owner, make)  # which may have changed the table
        return value

    def __setitem__(self, key: Hashable, value: Any) -> None:
        k, slot = self._find(key, code := hash_of(key))
        if k == EMPTY:
            self._values.append(value)
            self._insert(key, code, slot)
        else:
            put(self._values, k, value)

    def setdefault(self, key: Hashable, default: Any = None, /) -> Any:
        k, slot = self._find(key, code := hash_of(key))
        if k == EMPTY:
            k = len(self._values)
            self._values.append(default)
            self._insert(key, code, slot)
        return at(self._values, k)

    def __delitem__(self, key: Hashable) -> None:
        self.pop(key)

    def pop(self, key: Hashable, /, *default: Any) -> Any:
        k, slot = self._find(key, hash_of(key))
        if k != EMPTY:
            return self._take(k, slot)
        if not default:
            raise KeyError(key)
        return default[0]

    def popitem(self) -> tuple[Any, Any]:
        if not self._entries:
            raise KeyError("popitem(): dictionary is empty")
        code, key = at(self._entries, len(self._entries) - 1)
        return key, self._take(*self._find(key, code))

    def clear(self) -> None:
        super().clear()
        self._values.clear()
        self._first = 0

    def update(self, pairs: Any = (), /, **more: Any) -> None:
        for source in (pairs, more) if more else (pairs,):
            for key, value in at_run_time(list(pairs_of(source))):
                self[key] = value

    def copy(self) -> Dict:
        twin = Dict()
        refill(twin._slots, 0, 0).extend(self._slots)
        twin._entries.extend(self._entries)
        twin._values.extend(self._values)
        twin._dead, twin._vacated, twin._first = self._dead, self._vacated, self._first
        return twin

    def keys(self) -> Any:
        return view(KEYS, self, Dict._key)

    def values(self) -> Any:
        return view(VALUES, self, Dict._value)

    def items(self) -> Any:
        return view(ITEMS, self, Dict._item)

    def __iter__(self) -> Any:
        return iter(self.keys())

    def __reversed__(self) -> Any:
        return reversed(self.keys())

    def __eq__(self, other: object) -> Any:
        return same_entries(self, other) if isinstance(other, dict) else NotImplemented

    def __ior__(self, other: Any) -> Dict:
        self.update(other)
        return self

    def __or__(self, other: Any) -> Any:
        return self.copy().__ior__(other) if isinstance(other, dict) else NotImplemented

    def __ror__(self, other: Any) -> Any:
        return Dict(other).__ior__(self) if isinstance(other, dict) else NotImplemented


def same_entries(left: Any, right: Any) -> bool:
    return len(left) == len(right) and all(key in right and [value] == [right[key]] for key, value in left.items())


class _Extension:
    """What the subclasses of `dict` inherit from it."""

    def __init__(self, pairs: Any = (), /, **more: Any) -> None:
        self._items: Any = dict(pairs, **more)

    def _like(self, items: dict[Any, Any]) -> Any:
        """Another of its class."""
        return type(self)(items)

    def __getitem__(self, key: Hashable) -> Any:
        return self._items[key]

    def __setitem__(self, key: Hashable, value: Any) -> None:
        self._items[key] = value

    def __delitem__(self, key: Hashable) -> None:
        del self._items[key]

    def __contains__(self, key: Hashable) -> bool:
        return key in self._items

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Any:
        return iter(self._items)

    def __reversed__(self) -> Any:
        return reversed(self._items)

    def __eq__(self, other: object) -> Any:
        return same_entries(self, other) if isinstance(other, dict) else NotImplemented

    def __ior__(self, other: Any) -> Any:
        self._items.update(other)
        return self

    def __or__(self, other: Any) -> Any:
        return self.copy().__ior__(other) if isinstance(other, dict) else NotImplemented

    def __ror__(self, other: Any) -> Any:
        return self._like(other).__ior__(self) if isinstance(other, dict) else NotImplemented

    def keys(self) -> Any:
        return self._items.keys()

    def values(self) -> Any:
        return self._items.values()

    def items(self) -> Any:
        return self._items.items()

    def get(self, key: Hashable, default: Any = None, /) -> Any:
        return self._items.get(key, default)

    def setdefault(self, key: Hashable, default: Any = None, /) -> Any:
        return self._items.setdefault(key, default)

    def pop(self, key: Hashable, /, *default: Any) -> Any:
        return self._items.pop(key, *default)

    def popitem(self) -> Any:
        return self._items.popitem()

    def update(self, pairs: Any = (), /, **more: Any) -> None:
        self._items.update(pairs, **more)

    def clear(self) -> None:
        self._items.clear()

    def copy(self) -> Any:
        return self._like(self._items)


@imitates(defaultdict)
class DefaultDict(_Extension):
    def __init__(self, default_factory: Function | None = None, pairs: Any = (), /, **more: Any) -> None:
        if default_factory is not None and not callable(default_factory):
            raise TypeError("first argument must be callable or None")
        self.default_factory, self._items = default_factory, dict(pairs, **more)

    def as_original(self) -> defaultdict[Any, Any]:
        return defaultdict(self.default_factory, self._items)

    def _like(self, items: dict[Any, Any]) -> DefaultDict:
        return DefaultDict(self.default_factory, items)

    def __getitem__(self, key: Hashable) -> Any:
        items, make = self._items, self.default_factory
        if make is not None and isinstance(items, Dict):
            return items._get_or_make(key, make, self)
        if make is not None and key not in items:
            items[key] = made_for(self, make)
        return items[key]


@imitates(OrderedDict)
class Ordered(_Extension):
    def as_original(self) -> OrderedDict[Any, Any]:
        return OrderedDict(self._items)

    def popitem(self, last: bool = True) -> Any:
        if last or not self._items:
            return self._items.popitem()
        key = next(iter(self._items))
        return key, self._items.pop(key)

    def move_to_end(self, key: Hashable, last: bool = True) -> None:
        value = self._items.pop(key)
        others = [] if last else list(self._items.items())
        if not last:
            self._items.clear()
        self._items[key] = value
        self._items.update(others)

    def __eq__(self, other: object) -> Any:
        return list(self.items()) == list(other.items()) if isinstance(other, Ordered) else super().__eq__(other)


@imitates(Counter)
class Tally(_Extension):
    def __init__(self, iterable: Any = None, /, **more: Any) -> None:
        self._items = {}
        self.update(iterable, **more)

    def as_original(self) -> Counter[Any]:
        return Counter(self._items)

    def __getitem__(self, key: Hashable) -> Any:
        return self._items.get(key, 0)

    def __delitem__(self, key: Hashable) -> None:
        self._items.pop(key, None)

    def _count(self, combine: Function, iterable: Any, more: dict[str, Any]) -> None:
        items = self._items
        for source in (iterable, more):
            if isinstance(source, dict):
                for key, count in source.items():
                    items[key] = combine(items.get(key, 0), count)
            elif source is not None:
                for key in source:
                    items[key] = combine(items.get(key, 0), 1)

    def update(self, iterable: Any = None, /, **more: Any) -> None:
        if isinstance(iterable, dict) and not self._items:
            self._items.update(iterable)
            iterable = None
        self._count(operator.add, iterable, more)

    def subtract(self, iterable: Any = None, /, **more: Any) -> None:
        self._count(operator.sub, iterable, more)

    def total(self) -> Any:
        return sum(self._items.values())

    def most_common(self, n: int | None = None) -> list[tuple[Any, Any]]:
        if n is None:
            return sorted(self._items.items(), key=operator.itemgetter(1), reverse=True)
        return heapq.nlargest(n, self._items.items(), key=operator.itemgetter(1))

    def elements(self) -> Iterable[Any]:
        return iter([key for key, count in self._items.items() for _ in range(count)])

    def _keys_with(self, other: Tally) -> list[Any]:
        return list(self) + [key for key in other if key not in self]

    def _positive(self, combine: Function, other: object) -> Any:
        if not isinstance(other, Tally):
            return NotImplemented
        counts = [(key, combine(self[key], other[key])) for key in self._keys_with(other)]
        return Tally({key: count for key, count in counts if count > 0})

    def _become(self, other: Tally) -> Tally:
        self._items.clear()
        self._items.update(other._items)
        return self

    def __add__(self, other: Any) -> Any:
        return self._positive(operator.add, other)

    def __sub__(self, other: Any) -> Any:
        return self._positive(operator.sub, other)

    def __or__(self, other: Any) -> Any:
        return self._positive(lambda ours, theirs: theirs if ours < theirs else ours, other)

    def __and__(self, other: Any) -> Any:
        return self._positive(lambda ours, theirs: ours if ours < theirs else theirs, other)

    def __ror__(self, other: Any) -> Any:
        return other | self._items if type(other) is dict else NotImplemented

    def __iadd__(self, other: Any) -> Tally:
        return self._become(self + Tally(other))

    def __isub__(self, other: Any) -> Tally:
        return self._become(self - Tally(other))

    def __ior__(self, other: Any) -> Tally:
        return self._become(self | Tally(other))

    def __iand__(self, other: Any) -> Tally:
        return self._become(self & Tally(other))

    def __pos__(self) -> Any:
        return self + Tally()

    def __neg__(self) -> Any:
        return Tally() - self

    def _each(self, compare: Function, other: Tally) -> bool:
        return all([compare(self[key], other[key]) for key in self._keys_with(other)])

    def __eq__(self, other: object) -> Any:
        return self._each(operator.eq, other) if isinstance(other, Tally) else super().__eq__(other)

    def __le__(self, other: object) -> Any:
        return self._each(operator.le, other) if isinstance(other, Tally) else NotImplemented

    def __lt__(self, other: object) -> Any:
        return self <= other and self != other if isinstance(other, Tally) else NotImplemented
