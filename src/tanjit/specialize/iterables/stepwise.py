"""What is done with iterators that have no length, said in Python. What is lazy about it is a generator."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import Function
from tanjit.lib.staging import present

COMPILED = True
Items = Iterator[Any]


def pulled(iterator: Items) -> tuple[bool, Any]:
    """Whether there is another item, and what it is if so."""
    for item in iterator:
        return True, item
    return False, None


def next_or(iterator: Items, default: Any) -> Any:
    try:
        return iterator.__next__()
    except StopIteration:
        return default


def close(generator: Generator[Any, Any, Any]) -> None:
    try:
        generator.throw(GeneratorExit())
    except (GeneratorExit, StopIteration):
        return
    raise RuntimeError("generator ignored GeneratorExit")


def listed(items: Iterable[Any]) -> list[Any]:
    return [item for item in items]


def extend(target: list[Any], items: Iterable[Any]) -> None:
    for item in items:
        target.append(item)


def unpack(items: Items, count: int) -> tuple[Any, ...]:
    """It asks for one more than `count` at most, since there may be no end."""
    taken: tuple[Any, ...] = ()
    for k in tuple(range(count)):
        more, item = pulled(items)
        if not more:
            raise ValueError(f"not enough values to unpack (expected {count}, got {k})")
        taken = (*taken, item)
    if pulled(items)[0]:
        raise ValueError(f"too many values to unpack (expected {count})")
    return taken


def each(items: Iterable[Any]) -> Items:
    for item in items:  # noqa: UP028
        yield item


def until(function: Callable[[], Any], sentinel: Any) -> Items:
    while not ((item := function()) is sentinel or item == sentinel):
        yield item


def zipped(first: Items, *others: Items, strict: bool = False) -> Items:
    for item in first:
        row: tuple[Any, ...] = (item,)
        for other in others:
            more, following = pulled(other)
            if strict and not more:
                raise ValueError("zip() arguments have different lengths")
            if not more:
                return
            row = (*row, following)
        yield row
    for other in others:
        if strict and pulled(other)[0]:
            raise ValueError("zip() arguments have different lengths")


def padded(*sources: Items, fillvalue: Any = None) -> Items:
    while True:
        row: tuple[Any, ...] = ()
        any_more = False
        for source in sources:
            more, item = pulled(source)
            row, any_more = (*row, item if more else fillvalue), any_more or more
        if not any_more:
            return
        yield row


def enumerated(items: Items, start: int = 0) -> Items:
    k = operator.index(start)
    for item in items:
        yield k, item
        k += 1


def mapped(function: Function, *sources: Items) -> Items:
    for row in zipped(*sources):
        yield function(*row)


def starred(function: Function, rows: Items) -> Items:
    for row in rows:
        yield function(*row)


def filtered(function: Function | None, items: Items) -> Items:
    for item in items:
        if item if function is None else function(item):
            yield item


def thinned(items: Items, *bounds: int | None) -> Items:
    part = slice(*bounds)
    start, step = 0 if part.start is None else part.start, 1 if part.step is None else part.step
    if start < 0 or step <= 0 or (part.stop is not None and part.stop < 0):
        raise ValueError("islice() takes no negative numbers")
    return _thinned(items, start, None if part.stop is None else max(start, part.stop), step)


def _thinned(items: Items, start: int, stop: int | None, step: int) -> Items:
    if stop is not None and stop <= 0:
        return
    k = 0
    for item in items:
        if k >= start and (k - start) % step == 0:
            yield item
        k += 1  # noqa: SIM113
        if stop is not None and k >= stop:
            return


def paired(items: Items) -> Items:
    more, last = pulled(items)
    if more:
        for item in items:
            pair, last = (last, item), item
            yield pair


def accumulated(items: Items, func: Function | None = None, *, initial: Any = None) -> Items:
    more, total = pulled(items) if initial is None else (True, initial)
    if more:
        yield total
        for item in items:
            total = total + item if func is None else func(total, item)
            yield total


def chained(*sources: Iterable[Any]) -> Items:
    return flattened(sources)


def flattened(sources: Iterable[Iterable[Any]]) -> Items:
    for source in sources:
        for item in source:  # noqa: UP028
            yield item


@rewrites(itertools.takewhile)
def _takewhile(predicate: Function, items: Iterable[Any], /) -> Items:
    for item in items:
        if not predicate(item):
            return
        yield item


@rewrites(itertools.dropwhile)
def _dropwhile(predicate: Function, items: Iterable[Any], /) -> Items:
    dropping = True
    for item in items:
        dropping = dropping and bool(predicate(item))
        if not dropping:
            yield item


@rewrites(itertools.filterfalse)
def _filterfalse(predicate: Function | None, items: Iterable[Any], /) -> Items:
    for item in items:
        if not (item if predicate is None else predicate(item)):
            yield item


@rewrites(itertools.compress)
def _compress(data: Iterable[Any], selectors: Iterable[Any]) -> Items:
    for item, selected in zip(data, selectors):
        if selected:
            yield item


class _Buffered:
    """One of the iterators of `tee`. They share the items that any has taken."""

    def __init__(self, source: Items, taken: list[Any]) -> None:
        self.source, self.taken, self.place = source, taken, 0

    def __iter__(self) -> _Buffered:
        return self

    def __next__(self) -> Any:
        if self.place == len(self.taken):
            self.taken.append(next(self.source))
        self.place += 1
        return self.taken[self.place - 1]


@rewrites(itertools.tee)
def _tee(iterable: Iterable[Any], n: int = 2, /) -> tuple[Items, ...]:
    if n < 0:
        raise ValueError("n must be >= 0")
    source = iter(iterable)
    taken: list[Any] = []
    return tuple([_Buffered(source, taken) for _ in (None,) * n])


class _Runs:
    """What `groupby` and its groups share: the item that has been looked at and not yet given, and its key."""

    def __init__(self, source: Items, key: Function | None) -> None:
        self.source, self.key, self.number = source, key, 0
        self.ahead: tuple[Any, Any] | None = None

    def look(self) -> bool:
        if self.ahead is None:
            more, item = pulled(self.source)
            if not more:
                return False
            self.ahead = item if self.key is None else self.key(item), item
        return True

    def group(self, label: Any, number: int) -> Items:
        while self.number == number and self.look():
            following, item = present(self.ahead)
            if not following == label:  # noqa: SIM201
                return
            self.ahead = None
            yield item

    def groups(self) -> Items:
        while self.look():
            label = present(self.ahead)[0]
            yield label, self.group(label, self.number)
            self.number += 1
            while self.look() and present(self.ahead)[0] == label:
                self.ahead = None


@rewrites(itertools.groupby)
def _groupby(iterable: Iterable[Any], key: Function | None = None) -> Items:
    return _Runs(iter(iterable), key).groups()


@rewrites(itertools.cycle)
def _cycle(items: Iterable[Any], /) -> Items:
    seen = []
    for item in items:
        seen.append(item)
        yield item
    while seen:
        for item in seen:
            yield item


def live_items(items: list[Any]) -> Iterator[Any]:
    """Those of a list whose length changes on the way."""
    k = 0
    while k < len(items):
        yield items[k]
        k += 1


def with_rest(source: Iterable[Any], before: int, after: int) -> tuple[Any, ...]:
    """`first, *rest, last = source`."""
    items = list(source)
    if len(items) < before + after:
        raise ValueError(f"not enough values to unpack (expected at least {before + after}, got {len(items)})")
    first, last = [items[k] for k in tuple(range(before))], [items[k] for k in tuple(range(-after, 0))]
    return (*first, items[before : len(items) - after], *last)
