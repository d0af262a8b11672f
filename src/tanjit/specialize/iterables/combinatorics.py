"""`product`, `combinations`, `permutations` and their kin. As in Python, they store their source and no item.

A `for` loop over one becomes the nested loops that could have been written in its place. Any other use takes the
items in turn, and works out the indices of each.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, TRUE, ZERO, Value, const
from tanjit.lib.conversions import index, known_index
from tanjit.lib.numpy import indexing, taking
from tanjit.lib.values import Array, Items, Num, Throw, is_number, number, type_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables.iteration import SHORT_LOOP, Inner, Iterated, Thunks, as_items, as_thunks, consume
from tanjit.specialize.iterables.iterators import ENDLESS, Memory, in_order, new_iterator
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Obj, Term

_DEEPEST_NEST = 4
"""A loop may be compiled twice, with all the loops inside it."""
_MOST_SPELLED = 1024
Indices = tuple[Value, ...]


def _pool(m: Machine, source: Term) -> Term:
    """The items as they are now. Those of a matrix are views, which see later writes."""
    if isinstance(source, Array) and source.ref.rank:
        return m.call(np.copy, source) if source.ref.rank == 1 else source
    return source if type_of(source) in (range, tuple) else m.call(list, source)


def _width(m: Machine, r: Term, name: str) -> int:
    width = known_index(m.b, r, f"`{name}`")
    if width < 0:
        raise Throw(ValueError(f"{name} must be non-negative"))
    return width


def _saturated(b: Builder, x: Value, y: Value, divisor: int = 1) -> Value:
    """`x * y // divisor` for counts, or as good as endless."""
    if x.form.static is not None and y.form.static is not None:
        return const(min(x.form.static * y.form.static // divisor, ENDLESS.form.constant))
    exact = b.emit(ew.FLOOR_DIVIDE, b.multiply(x, y), const(divisor))
    return b.where(b.emit(ew.MULTIPLY_OVERFLOWS, x, y), ENDLESS, exact)


def _spelled(rows: Iterable[Sequence[Callable[[], Term]]]) -> Thunks:
    return [functools.partial(lambda row: tuple(get() for get in row), row) for row in rows]


def _is_worth_spelling(pool: Thunks, count: int) -> bool:
    """Numbers can be looked up in a table. Other items may differ in type, or be needed as constants."""
    return count <= (SHORT_LOOP if all(is_number(get()) for get in pool) else _MOST_SPELLED)


def _with_loops(
    items: Items, sizes: Sequence[Value], extent: Callable[[Indices], Value], item: Callable[[Indices], Term]
) -> Items:
    """`items`, which are also `item(counters)` in a nest of loops. `extent` is given the counters of the outer ones.

    Each level has about one of `sizes`. A short level might be unrolled inside another, which multiplies the code.
    """

    def level(outer: Indices) -> Items:
        is_last = len(outer) == len(sizes) - 1
        return Items(extent(outer), lambda i: item((*outer, i)) if is_last else Inner(level((*outer, i))))

    is_short = any(n.form.high <= SHORT_LOOP for n in sizes)
    if is_short or not 1 < len(sizes) <= _DEEPEST_NEST:
        return items
    return Iterated(items.length, items.get, loops=lambda: level(()))


def grid(b: Builder, shape: Sequence[Value], length: Value, item: Callable[[Indices], Term]) -> Items:
    """An item for each index of a shape, in C order."""
    flat = Items(length, lambda i: item(tuple(taking.unravelled(b, i, shape))))
    return _with_loops(flat, shape, lambda outer: shape[len(outer)], item)


def _product_of(m: Machine, *pools: Term) -> Items | Thunks:
    b, found = m.b, [consume(m, x) for x in pools]
    if not any(isinstance(part, Items) for part in found):
        return _spelled(itertools.product(*(as_thunks(m, part) for part in found)))
    parts = [as_items(m, part) for part in found]
    shape = [part.length for part in parts]
    length = functools.reduce(functools.partial(_saturated, b), shape)
    return grid(b, shape, length, lambda at: tuple(part.get(k) for part, k in zip(parts, at)))


def _permutations_of(m: Machine, source: Term, r: Term) -> Items | Thunks:
    b, found, width = m.b, consume(m, source), known_index(m.b, r, "`r`")
    if not isinstance(found, Items) and _is_worth_spelling(found, math.perm(len(found), width)):
        return _spelled(itertools.permutations(found, width))
    pool = as_items(m, found)
    if not pool.length.form.terms and pool.length.form.constant < width:
        return []

    def item(ranks: Indices) -> tuple[Term, ...]:
        """Each rank counts among the items that those before it have left."""
        places: list[Value] = []
        for rank in reversed(ranks):
            places = [rank, *(b.where(b.emit(ew.LESS, k, rank), k, b.add(k, ONE)) for k in places)]
        return tuple(map(pool.get, places))

    shape = [indexing.at_least_zero(b, b.subtract(pool.length, const(k))) for k in range(width)]
    return grid(b, shape, functools.reduce(functools.partial(_saturated, b), shape, ONE), item)


@in_order
def _combinations_of(m: Machine, source: Term, memory: Memory, gap: Term) -> Items | Thunks:
    """Each index is at least `gap` more than the one before. `memory` has those of the next item."""
    b, found, width = m.b, consume(m, source), len(cast(tuple[Num, ...], memory.recall(m)))
    gap = known_index(b, gap, "a kind of combination")
    if not isinstance(found, Items):
        count = math.comb(max(len(found) + (1 - gap) * (width - 1), 0), width)
        if _is_worth_spelling(found, count):
            return _spelled((itertools.combinations if gap else itertools.combinations_with_replacement)(found, width))
    pool = as_items(m, found)
    stops = [b.subtract(pool.length, const(gap * (width - 1 - k))) for k in range(width)]
    length = ONE
    for k in range(width):
        factor = b.where(b.emit(ew.LESS, ZERO, stops[0]), b.add(stops[0], const(k)), ZERO)
        length = _saturated(b, length, factor, k + 1)

    def get(_: Value) -> tuple[Term, ...]:
        at = tuple(index(b, k) for k in cast(tuple[Num, ...], memory.recall(m)))
        memory.keep(m, tuple(number(k, weak=True) for k in _successor(b, at, stops, gap)))
        return tuple(map(pool.get, at))

    def start(outer: Indices) -> Value:
        return functools.reduce(b.add, (const(gap * len(outer)), *outer))

    return _with_loops(
        Items(length, get),
        [pool.length] * width,
        lambda outer: b.subtract(stops[len(outer)], start(outer)),
        lambda counters: tuple(pool.get(b.add(start(counters[:k]), i)) for k, i in enumerate(counters)),
    )


def _successor(b: Builder, at: Indices, stops: Sequence[Value], gap: int) -> list[Value]:
    """The last index that can go up does, and those after it start again from there."""
    stuck = [*(b.emit(ew.LESS_EQUAL, stop, b.add(k, ONE)) for k, stop in zip(at, stops)), TRUE]
    following: list[Value] = []
    for k, place in enumerate(at):
        moved = b.where(stuck[k + 1], b.add(place, ONE), place)
        following.append(b.where(stuck[k], b.add(following[-1], const(gap)), moved) if k else moved)
    return following


@handles(itertools.product)
def _product(m: Machine, *sources: Term, repeat: Term = 1) -> Obj:
    times = _width(m, repeat, "repeat")
    return new_iterator(m, itertools.product, _product_of, *[_pool(m, x) for x in sources if times] * times)


@handles(itertools.permutations)
def _permutations(m: Machine, iterable: Term, r: Term = None) -> Obj:
    pool = _pool(m, iterable)
    width = _width(m, m.call(len, pool) if r is None else r, "r")
    return new_iterator(m, itertools.permutations, _permutations_of, pool, width)


def _combinations(kind: type, gap: int, m: Machine, iterable: Term, r: Term) -> Obj:
    pool, first = _pool(m, iterable), tuple(gap * k for k in range(_width(m, r, "r")))
    return new_iterator(m, kind, _combinations_of, pool, Memory.of(m, first), gap)


for _kind, _gap in ((itertools.combinations, 1), (itertools.combinations_with_replacement, 0)):
    handles(_kind)(functools.partial(_combinations, _kind, _gap))
