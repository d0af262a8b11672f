"""`zip`, `enumerate`, `map` and their kin, as views of what they are made from.

A view has a length, and gives an item by its place. Those marked `in_order` have effects or a memory, so whatever takes
them must ask for each item once, in turn.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

from tanjit.core import elementwise as ew
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.errors import CompileError
from tanjit.lib import arrays
from tanjit.lib.conversions import flag, index, known_int
from tanjit.lib.numpy import indexing
from tanjit.lib.values import Array, Items, NeedsConstant, Opaque, Throw, is_number, number, type_name, type_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import iteration, stepwise
from tanjit.specialize.iterables.iteration import Inner, Lazy, Sparse, Thunks, as_items, consume, ending_of, run_out
from tanjit.specialize.iterables.stepping import Opened, has_own_iter, is_stepped, opened, reopened, require_native
from tanjit.specialize.python.predicates import truth
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Composite, Obj, Term, Union, is_list, map_leaves

ENDLESS = const(2**60)
NOTHING = Opaque(object())
View = Callable[..., Items | Thunks]
Handler = Callable[..., Term]
_VIEWS: tuple[Any, ...] = (type(iter(())), zip, enumerate, map, filter, reversed)
_IN_ORDER: set[View] = set()


def in_order(view: View) -> View:
    _IN_ORDER.add(view)
    return view


@dataclass(frozen=True, eq=False)
class Memory(Composite):
    """What an iterator keeps from one item to the next. It is in the store, so that loops and branches carry it."""

    cell: Obj | Union
    """A union where paths join that have each begun an iterator."""

    @staticmethod
    def of(m: Machine, first: Term) -> Memory:
        return Memory(m.store.new(Memory, (first,)))

    def recall(self, m: Machine) -> Term:
        return m.split(self.cell, lambda cell: m.store.attach(m.store[cast(Obj, cell)][0], frozen=True))

    def keep(self, m: Machine, x: Term) -> None:
        """A loop carries an object that it made under one name only. So that is held by value, unless it changes."""

        def held(cell: Obj, leaf: Term) -> Term:
            is_new = isinstance(leaf, Obj) and not leaf.source and leaf.age > m.loop_start > cell.age
            return m.store.freeze(leaf) if is_new and not m.kept_apart else leaf

        def keep_in(cell: Term) -> None:
            m.mutate(cast(Obj, cell), (map_leaves(functools.partial(held, cast(Obj, cell)), x),))

        m.split(self.cell, keep_in)


def when(m: Machine, condition: Value, then: Callable[[], object], otherwise: Callable[[], object] = tuple) -> None:
    def run(way: Callable[[], object]) -> None:
        way()

    m.choose(condition, lambda: run(then), lambda: run(otherwise))


def _is_made_with(m: Machine, views: set[View], x: Term) -> bool:
    contents = m.store.contents.get(x) if isinstance(x, Obj) else x
    return isinstance(contents, Lazy) and (
        contents.view in views or any(_is_made_with(m, views, source) for source in contents.sources)
    )


def is_in_order(m: Machine, x: Term) -> bool:
    return _is_made_with(m, _IN_ORDER, x)


def is_filtered(m: Machine, x: Term) -> bool:
    return _is_made_with(m, {_filtered}, x)


def new_iterator(m: Machine, kind: type, view: View, *sources: Term) -> Obj:
    """It takes over the views that it is made from. One that is used again is a generator in the next attempt."""

    def taken(x: Term) -> Term:
        if is_stepped(x := opened(m, x)):
            raise CompileError(f"`{kind.__name__}` of a `{type_name(x)}` can't be compiled", "Make a list of it first.")
        if isinstance(x, Obj) and m.store.contents.get(x) is iteration.SPENT:
            iteration.require_stepped(m, x)
        if isinstance(x, Obj) and isinstance(contents := m.store.contents.get(x), Lazy):
            m.mutate(x, iteration.SPENT)
            return contents
        return x

    # With its place from the start, it has one form whether or not a path has called `next`.
    contents = Lazy(kind, _rest, (Lazy(kind, view, tuple(map(taken, sources))), 0))
    require_native(origin := m.store.origin(kind), kind)
    if origin.makes_generators:
        return cast(Obj, m.call(stepwise.each, contents))
    return m.store.new(kind, contents, origin)


def or_stepwise(version: Callable[..., object], sources: slice = slice(None)) -> Callable[[Handler], Handler]:
    """For a handler that makes a view of the arguments at `sources`. If one has no length, `version` is compiled."""

    def decorate(handler: Handler) -> Handler:
        @functools.wraps(handler)
        def handle(m: Machine, /, *args: Term, **keywords: Term) -> Term:
            given = list(args)
            given[sources] = [opened(m, x) for x in args[sources]]
            for x in () if version is stepwise.chained else given[sources]:  # that opens each as it comes to it
                _require_iterable(m, x)
            if not any(is_stepped(x) or is_filtered(m, x) for x in given[sources]):
                return handler(m, *given, **keywords)
            given[sources] = [reopened(x) if is_stepped(x) else _as_iterator(m, x) for x in given[sources]]
            return m.call(version, *given, **keywords)

        return handle

    return decorate


def _require_iterable(m: Machine, x: Term) -> None:
    """Python raises as the iterator is made, which is how code asks whether something is iterable."""
    has_protocol = m.varies(x) or any(hasattr(type_of(x), name) for name in ("__iter__", "__getitem__"))
    if not has_protocol or is_number(x) or (isinstance(x, Array) and not x.ref.rank):
        consume(m, x)


def _as_iterator(m: Machine, x: Term) -> Term:
    return m.call(stepwise.each, x) if is_filtered(m, x) else m.call(iter, x)


def _zipped(m: Machine, strict: bool, *sources: Term) -> Items | Thunks:
    b, parts = m.b, [consume(m, x) for x in sources]
    lengths = [as_items(m, part).length for part in parts]
    for other in lengths[1:] if strict else ():
        arrays.require_equal(b, lengths[0], other, "zip() arguments have different lengths")
    length = lengths[0] if lengths else ZERO
    for other in lengths[1:]:
        if not b.proves(other.form - length.form, speculate=True):
            length = other if b.proves(length.form - other.form, speculate=True) else b.emit(ew.MINIMUM, length, other)

    def look_further(k: int = 0) -> None:
        """Python takes one more item from each source that comes before the first to run out."""
        if strict:
            for part in parts:
                run_out(part)
        elif k == len(parts) - 1 or b.proves(length.form - lengths[k].form):
            run_out(parts[k])
        else:

            def onward() -> None:
                as_items(m, parts[k]).get(length)
                look_further(k + 1)

            when(m, b.emit(ew.LESS, length, lengths[k]), onward, lambda: run_out(parts[k]))

    ending = look_further if any(is_in_order(m, x) for x in sources) else None
    rows = Items(length, lambda i: tuple(as_items(m, part).get(i) for part in parts))
    if parts and all(isinstance(part, Items) for part in parts):
        return iteration.with_ending(rows, ending)

    def row(k: int) -> tuple[Term, ...]:
        return tuple(part.get(const(k)) if isinstance(part, Items) else part[k]() for part in parts)

    try:
        count = known_int(b, length, "the length of this `zip`")
    except NeedsConstant:
        return iteration.with_ending(rows, ending)
    return iteration.with_ending([functools.partial(row, k) for k in range(count)], ending)


def mapped(items: Items | Thunks, change: Callable[[Value, Term], Term]) -> Items | Thunks:
    if isinstance(items, Items):
        return iteration.with_ending(Items(items.length, lambda i: change(i, items.get(i))), ending_of(items))
    thunks = [functools.partial(lambda k, get: change(const(k), get()), k, get) for k, get in enumerate(items)]
    return iteration.with_ending(thunks, ending_of(items))


def _enumerated(m: Machine, source: Term, start: Term) -> Items | Thunks:
    return mapped(consume(m, source), lambda i, x: (m.call(operator.add, start, number(i, weak=True)), x))


def _each(m: Machine, items: Items | Thunks, change: Callable[[Term], Term]) -> Items | Thunks:
    if isinstance(items, Sparse):
        return replace(items, get=lambda i: m.split(items.get(i), lambda x: x if x is iteration.SKIP else change(x)))

    def level(outer: Items) -> Items:
        return Items(
            outer.length, lambda i: Inner(level(x.items)) if isinstance(x := outer.get(i), Inner) else change(x)
        )

    if isinstance(items, iteration.Iterated) and (loops := items.loops):
        return replace(items, get=lambda i: change(items.get(i)), loops=lambda: level(loops()))
    return mapped(items, lambda _, x: change(x))


@in_order
def _applied(m: Machine, function: Term, *sources: Term) -> Items | Thunks:
    if len(sources) == 1:
        return _each(m, consume(m, sources[0], sparse=True), functools.partial(m.call, function))
    return mapped(_zipped(m, False, *sources), lambda _, row: m.call(function, *cast(tuple[Term, ...], row)))


def _filtered(m: Machine, function: Term, source: Term) -> Sparse:
    def keep(x: Term) -> Term:
        return m.choose(truth(m, x if function is None else m.call(function, x)), lambda: x, lambda: iteration.SKIP)

    kept = as_items(m, tested := _each(m, consume(m, source, sparse=True), keep))
    return Sparse(kept.length, kept.get, ending=ending_of(tested))


@handles(filter)
@or_stepwise(stepwise.filtered, slice(1, 2))
def _filter(m: Machine, function: Term, source: Term, /) -> Obj:
    return new_iterator(m, filter, _filtered, function, source)


def _backwards(m: Machine, source: Term, length: Term) -> Items | Thunks:
    if length is not None and is_list(source):
        iteration.require_length(m, source, index(m.b, length))
    items, b = consume(m, source), m.b
    if isinstance(items, Items):
        return Items(items.length, lambda i: items.get(b.from_end(items.length, i)))
    return items[::-1]


def sliced(m: Machine, items: Items | Thunks, part: slice) -> Items | Thunks:
    b = m.b
    if not isinstance(items, Items) and not any(hasattr(x, "value") for x in (part.start, part.stop, part.step)):
        return items[part]
    whole = as_items(m, items)
    start, step, count = indexing.resolve_slice(b, part, whole.length)
    return Items(count, lambda i: whole.get(b.add(start, b.multiply(i, step))))


def _rest(m: Machine, source: Term, taken: Term) -> Items | Thunks:
    if index(m.b, taken) is ZERO:
        return consume(m, source, sparse=True)
    items = consume(m, source)

    def ending() -> None:
        """Unless `next` has found the end already, which counts as an item taken."""
        when(m, m.b.emit(ew.LESS_EQUAL, index(m.b, taken), as_items(m, items).length), lambda: run_out(items))

    return iteration.with_ending(sliced(m, items, slice(taken, None)), ending if ending_of(items) else None)


@handles(zip)
@or_stepwise(stepwise.zipped)
def _zip(m: Machine, *sources: Term, strict: Term = False) -> Obj:
    return new_iterator(m, zip, _zipped, flag(m.b, strict, "strict"), *sources)


@handles(enumerate)
@or_stepwise(stepwise.enumerated, slice(1))
def _enumerate(m: Machine, iterable: Term, start: Term = 0) -> Obj:
    return new_iterator(m, enumerate, _enumerated, iterable, number(index(m.b, start), weak=True))


@handles(map)
@or_stepwise(stepwise.mapped, slice(1, None))
def _map(m: Machine, function: Term, *sources: Term) -> Obj:
    return new_iterator(m, map, _applied, function, *sources)


@handles(reversed)
def _reversed(m: Machine, source: Term, /) -> Obj:
    kind = type_of(source)
    if not (hasattr(kind, "__len__") and (hasattr(kind, "__getitem__") or hasattr(kind, "__reversed__"))):
        raise Throw(TypeError(f"'{type_name(source)}' object is not reversible"))
    _require_iterable(m, source)
    return new_iterator(m, reversed, _backwards, source, m.call(len, source) if kind is list else None)


@handles(iter)
def _iter(m: Machine, source: Term, sentinel: Term = NOTHING, /) -> Term:
    if sentinel is not NOTHING:
        return m.call(stepwise.until, source, sentinel)
    if has_own_iter(source) or isinstance(source, Opened):
        return opened(m, source)
    _require_iterable(m, source)
    return source if hasattr(type_of(source), "__next__") else new_iterator(m, type(iter(())), consume, source)


@handles(*(kind.__iter__ for kind in _VIEWS))
def _itself(m: Machine, iterator: Term, /) -> Term:
    return iterator


@handles(next, *(kind.__next__ for kind in _VIEWS))
def _next(m: Machine, iterator: Term, default: Term = NOTHING, /) -> Term:
    if not hasattr(type_of(iterator), "__next__"):
        raise Throw(TypeError(f"'{type_name(iterator)}' object is not an iterator"))
    if is_stepped(iterator):
        if default is NOTHING:
            return m.call(m.call(getattr, iterator, "__next__"))
        return m.call(stepwise.next_or, iterator, default)
    if is_filtered(m, iterator):
        iteration.require_stepped(m, iterator)
    b, contents = m.b, m.store[iterator] if isinstance(iterator, Obj) else None
    source, taken = contents.sources if isinstance(contents, Lazy) and contents.view is _rest else (contents, 0)
    found = consume(m, source if isinstance(contents, Lazy) else iterator)
    items, i = as_items(m, found), index(b, taken)
    m.mutate(cast(Obj, iterator), Lazy(type_of(iterator), _rest, (source, number(b.add(i, ONE), weak=True))))

    def stop() -> Term:
        if ending_of(found):
            when(m, b.emit(ew.EQUAL, i, items.length), lambda: run_out(found))
        if default is NOTHING:
            raise Throw(StopIteration())
        return default

    return m.choose(b.emit(ew.LESS_EQUAL, items.length, i), stop, lambda: items.get(i))
