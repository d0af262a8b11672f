"""Builtins that are best said in Python. They are compiled in place of the originals."""

from __future__ import annotations

import collections
import copy
import dataclasses
import functools
import math
import operator
from collections.abc import Hashable, Iterable, Sequence, Set
from typing import Any

import numpy as np

from tanjit.core.symbolic.affine import INT_MAX, INT_MIN
from tanjit.lib import derivatives
from tanjit.lib.python import ties
from tanjit.lib.python.collections import in_any_order
from tanjit.lib.python.hashed.primitives import same_key, unordered
from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import Function
from tanjit.lib.staging import present, refuse

COMPILED = True


@rewrites(sum)
def _sum(iterable: Iterable[Any], /, start: Any = 0) -> Any:
    for item in in_any_order(iterable) if isinstance(start, int) else iterable:
        start = start + item
    return start


def reduced_hash(code: int) -> int:
    """Python takes the hash of what `__hash__` gives, if that needs more than 64 bits."""
    return int(code) if INT_MIN <= operator.index(code) <= INT_MAX else hash(code)


@rewrites(math.prod)
def _prod(iterable: Iterable[Any], /, *, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


@rewrites(any)
def _any(iterable: Iterable[Any], /) -> bool:
    for item in in_any_order(iterable):  # noqa: SIM110
        if item:
            return True
    return False


@rewrites(all)
def _all(iterable: Iterable[Any], /) -> bool:
    for item in in_any_order(iterable):  # noqa: SIM110
        if not item:
            return False
    return True


def _with_tie(largest: bool, best: Any, item: Any, tied: float) -> tuple[Any, float]:
    """`best`, which stands for `tied` equal items, and that count, once it has been compared with one more."""
    if derivatives.order():
        if isinstance(best, (float, np.floating)) and isinstance(item, (float, np.floating, int, np.integer)):
            return ties.share(largest, best, item, item == best, tied)
        if isinstance(best, (int, np.integer)) and isinstance(item, (float, np.floating)) and item == best:
            return ties.share(largest, best, item, True, tied)
    return best, tied


def _extreme(largest: bool, args: Sequence[Any], key: Function | None, default: Any) -> Any:
    if key is None and len(args) == 2:
        first, _ = _with_tie(largest, args[0], args[1], 1.0)
        return args[1] if (args[1] > args[0] if largest else args[1] < args[0]) else first
    best, top, tied = None, None, 1.0
    for item in args if len(args) != 1 else in_any_order(args[0]) if key is None else args[0]:
        score = item if key is None else key(item)
        if score is None and top is None:  # which stands for no item so far
            refuse("`max` and `min` of a None can't be compiled", "Leave it out first.")
        if top is None or (score > top if largest else score < top):
            best, top, tied = item, score, 1.0
        elif key is None:
            best, tied = _with_tie(largest, best, item, tied)
    if top is not None:
        return present(best) if key is None else best
    if default is ...:
        raise ValueError(("max" if largest else "min") + "() arg is an empty sequence")
    return default


@rewrites(max)
def _max(*args: Any, key: Function | None = None, default: Any = ...) -> Any:
    return _extreme(True, args, key, default)


@rewrites(min)
def _min(*args: Any, key: Function | None = None, default: Any = ...) -> Any:
    return _extreme(False, args, key, default)


@rewrites(functools.reduce)
def _reduce(function: Function, iterable: Iterable[Any], total: Any = ..., /) -> Any:
    for item in iterable:
        total = item if total is ... else function(total, item)
    if total is ...:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total


@rewrites(sorted)
def _sorted(iterable: Iterable[Any], /, *, key: Function | None = None, reverse: bool = False) -> list[Any]:
    items = list(in_any_order(iterable) if key is None else iterable)
    order = sorting_order(items if key is None else [key(item) for item in items], reverse)
    return [items[k] for k in order]


@rewrites(list.sort)
def _sort(items: list[Any], /, *, key: Function | None = None, reverse: bool = False) -> None:
    items[:] = sorted(items, key=key, reverse=reverse)


def sorting_order(keys: Sequence[Any], reverse: bool) -> Any:
    """A stable merge sort of the positions."""
    n = len(keys)
    order, merged = np.arange(n), np.empty(n, np.int64)
    width = 1
    while width < n:
        for start in range(0, n, 2 * width):
            i, middle, end = start, min(start + width, n), min(start + 2 * width, n)
            j = middle
            for k in range(start, end):
                take = i == middle
                if not take and j < end:
                    first, second = keys[order[i]], keys[order[j]]
                    take = bool(first < second if reverse else second < first)
                merged[k] = order[j if take else i]
                i, j = (i, j + 1) if take else (i + 1, j)
        order, merged, width = merged, order, 2 * width
    return order


@rewrites(list.index, tuple.index)
def _index(items: Sequence[Any], value: Any, start: int = 0, stop: int | None = None, /) -> int:
    first, end = start + len(items) * (start < 0), None if stop is None else stop + len(items) * (stop < 0)
    for k, item in enumerate(items):
        if first <= k and (end is None or k < end) and matches(item, value):
            return k
    raise ValueError("the value is not in the sequence")


@rewrites(list.count, tuple.count)
def _count(items: Sequence[Any], value: Any, /) -> int:
    return sum(1 for item in items if matches(item, value))


def splice(items: list[Any], part: slice, new: list[Any]) -> None:
    """Assignment to a slice without a step, where its bounds or a length are known only at run time."""
    places = range(len(items))[part]
    rest = items[places.start + len(places) :]
    del items[places.start :]
    items.extend(new)
    items.extend(rest)


def delete_slice(items: list[Any], part: slice) -> None:
    places = range(len(items))[part]
    low, step = min(places.start, places.stop + 1), abs(places.step)
    high = max(places.start + 1, places.stop) if places else low
    items[:] = [item for k, item in enumerate(items) if not low <= k < high or (k - places.start) % step]


def repeated(items: list[Any], count: int) -> list[Any]:
    return [item for _ in range(count) for item in items]


@rewrites(list.remove)
def _remove(items: list[Any], value: Any, /) -> None:
    del items[items.index(value)]


@rewrites(dict.fromkeys)
def _fromkeys(iterable: Iterable[Any], value: Any = None, /) -> dict[Any, Any]:
    return {key: value for key in iterable}


def matches(x: Any, y: Any) -> bool:
    """How a container compares its items."""
    return x is y or bool(x == y)


def same_items(left: Sequence[Any], right: Sequence[Any]) -> bool:
    return len(left) == len(right) and all(matches(x, y) for x, y in zip(left, right))


@rewrites(list.reverse)
def _reverse(items: list[Any], /) -> None:
    items[:] = items[::-1]


@rewrites(list.clear)
def _clear(items: list[Any], /) -> None:
    items[:] = []


@rewrites(dict.setdefault)
def _setdefault(entries: dict[Any, Any], key: Hashable, default: Any = None, /) -> Any:
    if key not in entries:
        entries[key] = default
    return entries[key]


@rewrites(dict.pop)
def _pop(entries: dict[Any, Any], key: Hashable, *default: Any) -> Any:
    if default and key not in entries:
        return default[0]
    value = entries[key]
    del entries[key]
    return value


def has_key(keys: tuple[Any, ...], key: Hashable) -> bool:
    found = False
    for known in keys:
        found |= same_key(known, key)
    return found


def look_up(pairs: tuple[Any, ...], key: Hashable, *default: Any) -> Any:
    for known, value in pairs:
        if same_key(known, key):
            return value
    if not default:
        raise KeyError(key)
    return default[0]


def require_size(container: Any, keys: list[Any]) -> None:
    if len(container) != len(keys):
        raise RuntimeError(f"{type(container).__name__} changed size during iteration")


def combine_as_sets(method: str, view: Iterable[Any], other: Iterable[Any]) -> Any:
    """An operator of a dict's keys or items. The result has no known order."""
    if not isinstance(other, Set) and method.strip("_") in ("eq", "ne", "lt", "le", "gt", "ge"):
        return NotImplemented
    result = getattr(set(view), method)(set(in_any_order(other)))
    return unordered(result) if isinstance(result, set) else result


def contains(items: Iterable[Any], value: Any) -> bool:
    return any(matches(item, value) for item in items)


def precedes(left: Sequence[Any], right: Sequence[Any], or_equal: bool) -> Any:
    """The order of two lists."""
    for x, y in zip(left, right):
        if not matches(x, y):
            return x <= y if or_equal else x < y
    return len(left) <= len(right) if or_equal else len(left) < len(right)


def elementwise(function: Function, *args: Any) -> Any:
    """A function of numbers under `numba.vectorize`."""
    if all([np.ndim(x) == 0 for x in args]):
        return np.asarray(function(*args))[()]
    spread = np.broadcast_arrays(*args)
    return np.array([function(*row) for row in zip(*[x.ravel() for x in spread])]).reshape(spread[0].shape)


def field_names(x: Any) -> tuple[str, ...] | None:
    """None unless it is an instance of a dataclass."""
    return tuple(field.name for field in dataclasses.fields(x)) if dataclasses.is_dataclass(type(x)) else None


def _unpacked(x: Any, make: Function) -> Any:
    """A deep copy, with `make(pairs of name and value)` for each instance of a dataclass."""
    if (names := field_names(x)) is not None:
        return make([(name, _unpacked(getattr(x, name), make)) for name in names])
    if isinstance(x, (list, tuple)):
        items = [_unpacked(item, make) for item in x]
        return type(x)(*items) if hasattr(x, "_fields") else type(x)(items)
    if type(x) is dict:
        return {key: _unpacked(item, make) for key, item in x.items()}
    if isinstance(x, collections.Counter):  # Python makes a dict of its class from the pairs, which this one counts
        return type(x)([(key, _unpacked(item, make)) for key, item in x.items()])
    if isinstance(x, dict):
        entries = copy.copy(x)
        for key, item in x.items():
            entries[key] = _unpacked(item, make)
        return entries
    return copy.deepcopy(x)


@rewrites(dataclasses.asdict)
def _asdict(obj: object, *, dict_factory: Function = dict) -> Any:
    if field_names(obj) is None:
        raise TypeError("asdict() should be called on dataclass instances")
    return _unpacked(obj, dict_factory)


@rewrites(dataclasses.astuple)
def _astuple(obj: object, *, tuple_factory: Function = tuple) -> Any:
    if field_names(obj) is None:
        raise TypeError("astuple() should be called on dataclass instances")
    return _unpacked(obj, lambda pairs: tuple_factory([value for _, value in pairs]))


@rewrites(float.is_integer)
def _is_integer(x: float, /) -> bool:
    return math.isfinite(x) and x % 1.0 == 0.0
