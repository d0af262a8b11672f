"""`heapq` and `bisect`. They compare the same pairs as Python does, so equal items come out in its order."""

from __future__ import annotations

import bisect
import heapq
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from tanjit.lib.registry import declare, rewrites
from tanjit.lib.signatures import Function

COMPILED = True


def _as_heap(heap: Any) -> list[Any]:
    if not isinstance(heap, list):
        raise TypeError("heap argument must be a list")
    return heap


def _climb(heap: list[Any], item: Any, hole: int, top: int, less: Function = operator.lt) -> None:
    """Put `item` in the hole, once that has moved up past every greater item below `top`."""
    while hole > top:
        above = (hole - 1) >> 1
        parent = heap[above]
        if not less(item, parent):
            break
        heap[hole], hole = parent, above
    heap[hole] = item


def _place(heap: list[Any], item: Any, top: int, less: Function = operator.lt) -> None:
    """Put `item` in the place of `heap[top]`. The hole sinks to a leaf first, which is where most items belong."""
    hole, last = top, len(heap) - 1
    while hole < (last + 1) >> 1:
        below = 2 * hole + 1
        if below < last:
            below += not less(heap[below], heap[below + 1])
        heap[hole], hole = heap[below], below
    _climb(heap, item, hole, top, less)


declare(_climb, _place, passive=True)


@rewrites(heapq.heappush)
def _heappush(heap: list[Any], item: Any, /) -> None:
    _as_heap(heap).append(item)
    _climb(heap, item, len(heap) - 1, 0)


@rewrites(heapq.heapreplace)
def _heapreplace(heap: list[Any], item: Any, /) -> Any:
    least = _as_heap(heap)[0]
    _place(heap, item, 0)
    return least


@rewrites(heapq.heappop)
def _heappop(heap: list[Any], /) -> Any:
    item = _as_heap(heap).pop()
    return _heapreplace(heap, item) if heap else item


@rewrites(heapq.heappushpop)
def _heappushpop(heap: list[Any], item: Any, /) -> Any:
    return _heapreplace(heap, item) if _as_heap(heap) and heap[0] < item else item


@rewrites(heapq.heapify)
def _heapify(heap: list[Any], /) -> None:
    top = len(_as_heap(heap)) >> 1
    while top:
        top -= 1
        _place(heap, heap[top], top)


def _select(beats: Function, n: int, iterable: Iterable[Any], key: Function | None) -> list[Any]:
    """The best `n`, by a heap of scores, arrivals and items that has the worst of them on top."""

    def is_worse(one: tuple[Any, int, Any], other: tuple[Any, int, Any]) -> Any:
        return one[1] > other[1] if one[0] == other[0] else beats(other[0], one[0])

    kept: list[Any] = []
    for arrival, item in enumerate(iterable):
        score = item if key is None else key(item)
        if len(kept) < n:
            kept.append(entry := (score, arrival, item))
            _climb(kept, entry, len(kept) - 1, 0, is_worse)
        elif beats(score, kept[0][0]):
            _place(kept, (score, arrival, item), 0, is_worse)
    worst_first = []
    while kept:
        worst_first.append(kept[0][2])
        entry = kept.pop()
        if kept:
            _place(kept, entry, 0, is_worse)
    return worst_first[::-1]


@rewrites(heapq.nsmallest)
def _nsmallest(n: int, iterable: Iterable[Any], key: Function | None = None) -> list[Any]:
    return _select(operator.lt, n, iterable, key) if n > 0 else []


@rewrites(heapq.nlargest)
def _nlargest(n: int, iterable: Iterable[Any], key: Function | None = None) -> list[Any]:
    return _select(operator.gt, n, iterable, key) if n > 0 else []


def _bisection(right: bool, a: Sequence[Any], x: Any, lo: int, hi: int | None, key: Function | None) -> int:
    if lo < 0:
        raise ValueError("lo must be non-negative")
    hi = len(a) if hi is None or hi == -1 else hi
    while lo < hi:
        middle = (lo + hi) // 2
        item = a[middle] if key is None else key(a[middle])
        lo, hi = (middle + 1, hi) if (not x < item if right else item < x) else (lo, middle)
    return int(lo)


@rewrites(bisect.bisect_right)
def _bisect_right(a: Sequence[Any], x: Any, lo: int = 0, hi: int | None = None, *, key: Function | None = None) -> int:
    return _bisection(True, a, x, lo, hi, key)


@rewrites(bisect.bisect_left)
def _bisect_left(a: Sequence[Any], x: Any, lo: int = 0, hi: int | None = None, *, key: Function | None = None) -> int:
    return _bisection(False, a, x, lo, hi, key)


@rewrites(bisect.insort_right)
def _insort_right(a: list[Any], x: Any, lo: int = 0, hi: int | None = None, *, key: Function | None = None) -> None:
    a.insert(_bisection(True, a, x if key is None else key(x), lo, hi, key), x)


@rewrites(bisect.insort_left)
def _insort_left(a: list[Any], x: Any, lo: int = 0, hi: int | None = None, *, key: Function | None = None) -> None:
    a.insert(_bisection(False, a, x if key is None else key(x), lo, hi, key), x)
