"""`zip`, `enumerate`, `map`, `itertools` and their kin, as random-access views of what they are made from."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

from tanjit.core import elementwise as ew
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.lib import arrays, indexing
from tanjit.lib.operators import checked_product
from tanjit.lib.values import Items, Throw, constant, index, number, type_name, type_of
from tanjit.specialize.iteration import SKIP, SPENT, Lazy, Sparse, Thunks, as_items, as_thunks, consume, require_length
from tanjit.specialize.machine import Machine
from tanjit.specialize.objects import Obj
from tanjit.specialize.predicates import truth
from tanjit.specialize.registry import handles

_ENDLESS = const(2**60)
_NONE = object()
View = Callable[..., Items | Thunks]


def _iterator(m: Machine, kind: type, view: View, *sources: Any) -> Obj:
    """It takes over the iterators that it is made from, which nothing else may use from then on."""

    def taken(x: Any) -> Any:
        contents = m.store.contents.get(x) if isinstance(x, Obj) else None
        if isinstance(contents, Lazy):
            m.mutate(x, SPENT)
        return contents if isinstance(contents, Lazy) else x

    return m.store.new(kind, Lazy(kind, view, tuple(map(taken, sources))))


def _zipped(m: Machine, strict: bool, *sources: Any) -> Items | Thunks:
    b, parts = m.b, [consume(m, x) for x in sources]
    lengths = [as_items(m, part).length for part in parts]
    for other in lengths[1:] if strict else ():
        arrays.require_equal(b, lengths[0], other, "zip() arguments have different lengths")
    length = lengths[0] if lengths else ZERO
    for other in lengths[1:]:
        if not b.proves(other.form - length.form, wish=True):
            length = other if b.proves(length.form - other.form, wish=True) else b.emit(ew.MINIMUM, length, other)
    if parts and all(isinstance(part, Items) for part in parts):
        return Items(length, lambda i: tuple(as_items(m, part).get(i) for part in parts))

    def row(k: int) -> tuple[Any, ...]:
        return tuple(part.get(const(k)) if isinstance(part, Items) else part[k]() for part in parts)

    return [functools.partial(row, k) for k in range(constant(b, number(length), "the length of this `zip`"))]


def _mapped(items: Items | Thunks, change: Callable[[Value, Any], Any]) -> Items | Thunks:
    if isinstance(items, Items):
        return Items(items.length, lambda i: change(i, items.get(i)))
    return [functools.partial(lambda k, get: change(const(k), get()), k, get) for k, get in enumerate(items)]


def _enumerated(m: Machine, source: Any, start: Any) -> Items | Thunks:
    return _mapped(consume(m, source), lambda i, x: (m.call(operator.add, start, number(i, weak=True)), x))


def _each(m: Machine, items: Items | Thunks, change: Callable[[Any], Any]) -> Items | Thunks:
    if isinstance(items, Sparse):
        return Sparse(items.length, lambda i: m.split(items.get(i), lambda x: x if x is SKIP else change(x)))
    return _mapped(items, lambda _, x: change(x))


def _applied(m: Machine, function: Any, *sources: Any) -> Items | Thunks:
    if len(sources) == 1:
        return _each(m, consume(m, sources[0], sparse=True), functools.partial(m.call, function))
    return _mapped(_zipped(m, False, *sources), lambda _, row: m.call(function, *row))


def _filtered(m: Machine, function: Any, source: Any) -> Sparse:
    def keep(x: Any) -> Any:
        return m.choose(truth(m, x if function is None else m.call(function, x)), lambda: x, lambda: SKIP)

    kept = as_items(m, _each(m, consume(m, source, sparse=True), keep))
    return Sparse(kept.length, kept.get)


@handles(filter)
def _filter(m: Machine, function: Any, source: Any, /) -> Obj:
    return _iterator(m, filter, _filtered, function, source)


def _starred(m: Machine, function: Any, source: Any) -> Items | Thunks:
    return _mapped(consume(m, source), lambda _, row: m.call(function, *m.call(tuple, row)))


def _backwards(m: Machine, source: Any, length: Any) -> Items | Thunks:
    if length is not None:
        require_length(m, source, index(m.b, length))
    items, b = consume(m, source), m.b
    if isinstance(items, Items):
        return Items(items.length, lambda i: items.get(b.subtract(b.subtract(items.length, ONE), i)))
    return items[::-1]


def _sliced(m: Machine, source: Any, part: slice) -> Items | Thunks:
    items, b = consume(m, source), m.b
    if not isinstance(items, Items) and not any(hasattr(x, "value") for x in (part.start, part.stop, part.step)):
        return items[part]
    whole = as_items(m, items)
    start, step, count = indexing.resolve_slice(b, part, whole.length)
    return Items(count, lambda i: whole.get(b.add(start, b.multiply(i, step))))


def _thinned(m: Machine, source: Any, part: slice) -> Items:
    """`islice` works out the items that it skips too, and that may have effects."""
    whole, b = as_items(m, consume(m, source)), m.b
    start, step, count = indexing.resolve_slice(b, part, whole.length)

    def get(i: Value) -> Any:
        place = b.add(start, b.multiply(i, step))
        skipped = b.where(b.emit(ew.EQUAL, i, ZERO), start, b.subtract(step, ONE))

        def skip(k: Value, variables: Any) -> Any:
            whole.get(b.add(b.subtract(place, skipped), k))
            return variables

        if skipped is not ZERO:
            m.loop(skipped, {}, (), skip)
        return whole.get(place)

    return Items(count, get)


def _runs_code(m: Machine, x: Any) -> bool:
    contents = m.store.contents.get(x) if isinstance(x, Obj) else x
    if not isinstance(contents, Lazy):
        return False
    return contents.view in (_applied, _starred) or any(_runs_code(m, source) for source in contents.sources)


def _paired(m: Machine, source: Any) -> Items | Thunks:
    items, b = consume(m, source), m.b
    if isinstance(items, Items):
        return Items(b.subtract(items.length, ONE), lambda i: (items.get(i), items.get(b.add(i, ONE))))
    return [functools.partial(lambda p, q: (p(), q()), *pair) for pair in itertools.pairwise(items)]


def _chained(m: Machine, *sources: Any) -> Items | Thunks:
    b, parts = m.b, [consume(m, x) for x in sources]
    if not any(isinstance(part, Items) and part.length.form.terms for part in parts):
        return [get for part in parts for get in as_thunks(m, part)]

    def follow(first: Items, second: Items) -> Items:
        def get(i: Value) -> Any:
            return m.choose(
                b.emit(ew.LESS, i, first.length), lambda: first.get(i), lambda: second.get(b.subtract(i, first.length))
            )

        return Items(b.add(first.length, second.length), get)

    return functools.reduce(follow, (as_items(m, part) for part in parts))


def _multiplied(m: Machine, times: int, *sources: Any) -> Items | Thunks:
    b, found = m.b, [consume(m, x) for x in sources] * times
    if not any(isinstance(part, Items) for part in found):
        rows = itertools.product(*(as_thunks(m, part) for part in found))
        return [functools.partial(lambda row: tuple(get() for get in row), row) for row in rows]
    parts = [as_items(m, part) for part in found]

    def get(i: Value) -> tuple[Any, ...]:
        row = []
        for part in reversed(parts):
            row.append(part.get(b.emit(ew.REMAINDER, i, part.length)))
            i = b.emit(ew.FLOOR_DIVIDE, i, part.length)
        return tuple(row[::-1])

    return Items(functools.reduce(functools.partial(checked_product, b), (part.length for part in parts)), get)


def _counted(m: Machine, start: Any, step: Any) -> Items:
    return Items(_ENDLESS, lambda i: m.call(operator.add, start, m.call(operator.mul, number(i, weak=True), step)))


def _repeated(m: Machine, boxed: tuple[Any], times: Any) -> Items:
    return Items(_ENDLESS if times is None else index(m.b, times), lambda _: boxed[0])


def _rest(m: Machine, source: Any, taken: Any) -> Items | Thunks:
    return _sliced(m, source, slice(taken, None))


@handles(zip)
def _zip(m: Machine, *sources: Any, strict: Any = False) -> Obj:
    return _iterator(m, zip, _zipped, constant(m.b, strict, "`strict`"), *sources)


@handles(enumerate)
def _enumerate(m: Machine, iterable: Any, start: Any = 0) -> Obj:
    return _iterator(m, enumerate, _enumerated, iterable, number(index(m.b, start), weak=True))


@handles(map)
def _map(m: Machine, function: Any, *sources: Any) -> Obj:
    return _iterator(m, map, _applied, function, *sources)


@handles(reversed)
def _reversed(m: Machine, source: Any, /) -> Obj:
    if not hasattr(type_of(source), "__len__"):
        raise Throw(TypeError(f"'{type_name(source)}' object is not reversible"))
    return _iterator(m, reversed, _backwards, source, m.call(len, source) if type_of(source) is list else None)


@handles(itertools.starmap)
def _starmap(m: Machine, function: Any, source: Any, /) -> Obj:
    return _iterator(m, itertools.starmap, _starred, function, source)


@handles(itertools.islice)
def _islice(m: Machine, source: Any, *bounds: Any) -> Obj:
    for bound in (x for x in bounds if x is not None):
        m.b.check(m.b.emit(ew.LESS_EQUAL, ZERO, index(m.b, bound)), ValueError, "islice() takes no negative numbers")
    view = _thinned if len(bounds) > 1 and _runs_code(m, source) else _sliced
    return _iterator(m, itertools.islice, view, source, slice(*bounds))


@handles(itertools.pairwise)
def _pairwise(m: Machine, source: Any, /) -> Obj:
    return _iterator(m, itertools.pairwise, _paired, _settled(m, source))


@handles(itertools.chain)
def _chain(m: Machine, *sources: Any) -> Obj:
    return _iterator(m, itertools.chain, _chained, *sources)


@handles(itertools.chain.from_iterable)
def _chain_all(m: Machine, sources: Any, /) -> Obj:
    return _chain(m, *m.call(tuple, sources))


@handles(itertools.product)
def _product(m: Machine, *sources: Any, repeat: Any = 1) -> Obj:
    copies = (x if type_of(x) in (range, tuple) else m.call(list, x) for x in sources)
    return _iterator(m, itertools.product, _multiplied, constant(m.b, repeat, "`repeat`"), *copies)


@handles(itertools.count)
def _count(m: Machine, start: Any = 0, step: Any = 1) -> Obj:
    return _iterator(m, itertools.count, _counted, start, step)


@handles(itertools.repeat)
def _repeat(m: Machine, object: Any, times: Any = None) -> Obj:
    return _iterator(m, itertools.repeat, _repeated, (object,), times)


def _settled(m: Machine, source: Any) -> Any:
    """Something whose items can be had twice with no second effect."""
    return source if hasattr(type_of(source), "__len__") else m.call(list, source)


@handles(iter)
def _iter(m: Machine, source: Any, /) -> Obj:
    return source if hasattr(type_of(source), "__next__") else _iterator(m, type(iter(())), _rest, source, 0)


@handles(next)
def _next(m: Machine, iterator: Any, default: Any = _NONE, /) -> Any:
    if not hasattr(type_of(iterator), "__next__"):
        raise Throw(TypeError(f"'{type_name(iterator)}' object is not an iterator"))
    b, contents = m.b, m.store[iterator] if isinstance(iterator, Obj) else None
    source, taken = contents.sources if isinstance(contents, Lazy) and contents.view is _rest else (contents, 0)
    items, i = as_items(m, consume(m, source if isinstance(contents, Lazy) else iterator)), index(b, taken)
    more = b.emit(ew.LESS, i, items.length)

    def take() -> Any:
        m.mutate(iterator, Lazy(iterator.stands_for, _rest, (source, number(b.add(i, ONE), weak=True))))
        return items.get(i)

    def stop() -> Any:
        if default is _NONE:
            raise Throw(StopIteration())
        return default

    return m.choose(b.emit(ew.NOT, more), stop, take)
