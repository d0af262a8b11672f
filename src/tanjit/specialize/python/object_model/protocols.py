"""The parts of Python's object model that are best said in Python, and the primitives that they are said in."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterator, Sequence
from types import TracebackType
from typing import Any

from tanjit.core.boundary import classes
from tanjit.lib.python.collections import imitates
from tanjit.lib.signatures import Function

COMPILED = True


def special(x: object, name: str) -> Any:
    """A special method of `x`, which is looked up in its class alone."""
    return getattr(type(x), name).__get__(x)


def generated(owner: type, name: str, /, *args: Any, **keywords: Any) -> Any:
    """Call a method that `dataclass` or `namedtuple` wrote, and that therefore has no source.

    The handler does all but a comparison with an instance of another class.
    """
    return NotImplemented


def stored(x: object) -> dict[str, Any]:
    """A copy of `vars(x)`."""
    return dict(vars(x))


def store(x: object, name: Any, value: Any) -> None:
    classes.store(x, name, value)


def discard(x: object, name: Any) -> None:
    del vars(x)[name]


def attribute_or_hook(x: object, name: str) -> Any:
    try:
        return special(x, "__getattribute__")(name)
    except AttributeError:
        pass
    return special(x, "__getattr__")(name)


def attribute_or(x: object, name: str, default: Any) -> Any:
    try:
        return getattr(x, name)
    except AttributeError:
        return default


def has_attribute(x: object, name: str) -> bool:
    try:
        getattr(x, name)
    except AttributeError:
        return False
    return True


def item_or_missing(x: object, entries: dict[Any, Any], key: Hashable) -> Any:
    return entries[key] if key in entries else special(x, "__missing__")(key)


def fetch_each(get: Function, keys: Sequence[Any], owner: object) -> Any:
    """What `itemgetter` and `attrgetter` make."""
    return get(owner, keys[0]) if len(keys) == 1 else tuple([get(owner, key) for key in keys])


def dispatched(dispatch: Function, instance: object, first: object, /, *args: Any, **keywords: Any) -> Any:
    """Call a `singledispatchmethod`."""
    return dispatch(type(first))(instance, first, *args, **keywords)


def append_each(target: Any, items: list[Any]) -> None:
    for item in items:
        target.append(item)


def identity(x: Any, /) -> Any:
    return x


def with_traceback(error: BaseException, traceback: object, /) -> BaseException:
    return error


@imitates(TracebackType)
class Traceback:
    """It can only be passed on."""


def by_index(sequence: Any) -> Iterator[Any]:
    """The items of an instance that has `__getitem__` and no `__iter__`."""
    k = 0
    while True:
        try:
            item = sequence[k]
        except (IndexError, StopIteration):
            return
        yield item
        k += 1


def follow(x: Any, path: str) -> Any:
    for name in path.split("."):
        x = getattr(x, name)
    return x


def call_method(name: str, args: Sequence[Any], keywords: dict[str, Any], owner: object) -> Any:
    return getattr(owner, name)(*args, **keywords)


class Ordered:
    """A key that `cmp_to_key` makes."""

    def __init__(self, compare: Function, obj: Any) -> None:
        self.compare, self.obj = compare, obj

    def __lt__(self, other: Ordered) -> Any:
        return self.compare(self.obj, other.obj) < 0

    def __le__(self, other: Ordered) -> Any:
        return self.compare(self.obj, other.obj) <= 0

    def __eq__(self, other: Any) -> Any:
        return self.compare(self.obj, other.obj) == 0


def loaded_module(name: str) -> tuple[Any, ...]:
    """It is empty if there is none."""
    return (sys.modules[name],) if name in sys.modules else ()


@imitates(dict)
class LoadedModules:
    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return loaded_module(name)[0]

    def __contains__(self, name: str) -> bool:
        return bool(loaded_module(name))

    def get(self, name: str, default: Any = None, /) -> Any:
        return (*loaded_module(name), default)[0]


@imitates(dict)
class Attributes:
    """What `vars` gives: a view through which an instance's attributes are read and changed."""

    def __init__(self, owner: object) -> None:
        self._owner = owner

    def __getitem__(self, name: str) -> Any:
        return stored(self._owner)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        store(self._owner, name, value)

    def __delitem__(self, name: str) -> None:
        self.pop(name)

    def __contains__(self, name: str) -> bool:
        return name in stored(self._owner)

    def __len__(self) -> int:
        return len(stored(self._owner))

    def __iter__(self) -> Any:
        return iter(stored(self._owner))

    def __eq__(self, other: object) -> Any:
        return stored(self._owner) == other

    def __or__(self, other: dict[str, Any]) -> Any:
        return stored(self._owner) | other

    def copy(self) -> Any:
        return stored(self._owner)

    def keys(self) -> Any:
        return stored(self._owner).keys()

    def values(self) -> Any:
        return stored(self._owner).values()

    def items(self) -> Any:
        return stored(self._owner).items()

    def get(self, name: str, default: Any = None, /) -> Any:
        return stored(self._owner).get(name, default)

    def setdefault(self, name: str, default: Any = None, /) -> Any:
        if name not in self:
            self[name] = default
        return self[name]

    def pop(self, name: str, /, *default: Any) -> Any:
        value = stored(self._owner).pop(name, *default)
        discard(self._owner, name)
        return value

    def update(self, pairs: Any = (), /, **more: Any) -> None:
        for name, value in dict(pairs, **more).items():
            self[name] = value
