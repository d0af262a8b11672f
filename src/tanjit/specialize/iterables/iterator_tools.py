"""`itertools`, but for its combinatorics, as views of what each is made from."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.lib.conversions import index
from tanjit.lib.numpy import indexing
from tanjit.lib.values import Array, Items, number, type_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import iterators, stepwise
from tanjit.specialize.iterables.iteration import (
    Thunks,
    as_items,
    as_thunks,
    consume,
    ending_of,
    first_thunks,
    run_out,
    with_ending,
)
from tanjit.specialize.iterables.iterators import (
    ENDLESS,
    NOTHING,
    Memory,
    in_order,
    new_iterator,
    or_stepwise,
    sliced,
    when,
)
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Obj, Term
from tanjit.specialize.values.store import Slots

_LONGEST_CHAINED = 256
"""A part of a `chain` whose length is constant is taken item by item, up to so many."""


def _padded(m: Machine, fill: tuple[Term], *sources: Term) -> Items | Thunks:
    b, found = m.b, [consume(m, x) for x in sources]
    parts = [as_items(m, part) for part in found]
    length = functools.reduce(functools.partial(b.emit, ew.MAXIMUM), (part.length for part in parts), ZERO)

    def item(k: int, i: Value) -> Term:
        if ending_of(found[k]):
            when(m, b.emit(ew.EQUAL, i, parts[k].length), lambda: run_out(found[k]))
        return m.choose(b.emit(ew.LESS, i, parts[k].length), lambda: parts[k].get(i), lambda: fill[0])

    def ending() -> None:
        for items, part in zip(found, parts):
            when(m, b.emit(ew.EQUAL, length, part.length), functools.partial(run_out, items))

    rows = Items(length, lambda i: tuple(item(k, i) for k in range(len(parts))))
    return with_ending(_like(m, rows, *found), ending if any(map(ending_of, found)) else None)


def _like(m: Machine, items: Items, *sources: Items | Thunks) -> Items | Thunks:
    """Spelled out, if all that it is made from is."""
    if any(isinstance(source, Items) for source in sources):
        return items
    return first_thunks(items, items.length.form.constant)


@in_order
def _starred(m: Machine, function: Term, source: Term) -> Items | Thunks:
    return iterators.mapped(consume(m, source), lambda _, row: m.call(function, *m.tuple_of(row)))


def _thinned(m: Machine, source: Term, part: slice) -> Items | Thunks:
    """`islice` works out the items that it skips too, also those after the last that it gives."""
    items, b = consume(m, source), m.b
    if not iterators.is_in_order(m, source):
        return sliced(m, items, part)
    whole = as_items(m, items)
    start, step, count = indexing.resolve_slice(b, part, whole.length)
    bounds = [index(b, x) for x in (part.start, part.stop) if x is not None]
    reach = ENDLESS if part.stop is None else b.emit(ew.MAXIMUM, bounds[0], bounds[-1])
    skips = part.start is not None or part.step is not None

    def skip_to(place: Value, given: Value) -> None:
        taken = b.where(b.emit(ew.EQUAL, given, ZERO), ZERO, b.add(place_of(b.subtract(given, ONE)), ONE))

        def skip(k: Value, variables: Slots) -> Slots:
            whole.get(b.add(taken, k))
            return variables

        if (skipped := b.subtract(place, taken)) is not ZERO:
            m.loop(skipped, {}, (), skip)

    def place_of(i: Value) -> Value:
        return b.add(start, b.multiply(i, step))

    def get(i: Value) -> Term:
        skip_to(place_of(i), i)
        return cast(Term, whole.get(place_of(i)))

    def ending() -> None:
        if skips:
            skip_to(b.emit(ew.MINIMUM, reach, whole.length), count)
        if ending_of(items):
            when(m, b.emit(ew.LESS, whole.length, reach), lambda: run_out(items))

    return with_ending(Items(count, get) if skips else sliced(m, items, part), ending)


def _paired(m: Machine, source: Term) -> Items | Thunks:
    """For a source whose items never change."""
    items, b = consume(m, source), m.b
    if isinstance(items, Items):
        return Items(b.subtract(items.length, ONE), lambda i: (items.get(i), items.get(b.add(i, ONE))))
    return [functools.partial(lambda p, q: (p(), q()), *pair) for pair in itertools.pairwise(items)]


@in_order
def _paired_once(m: Machine, source: Term, last: Memory) -> Items | Thunks:
    b, found = m.b, consume(m, source)
    items = as_items(m, found)

    def get(i: Value) -> tuple[Term, Term]:
        first = m.split(last.recall(m), lambda x: items.get(i) if x is NOTHING else x)
        last.keep(m, second := items.get(b.add(i, ONE)))
        return first, second

    def ending() -> None:
        when(m, b.emit(ew.EQUAL, items.length, ONE), lambda: items.get(ZERO))
        run_out(found)

    pairs = _like(m, Items(b.subtract(items.length, ONE), get), found)
    return with_ending(pairs, ending if iterators.is_in_order(m, source) else None)


@in_order
def _accumulated(m: Machine, source: Term, function: Term, total: Memory, initial: tuple[Term, ...]) -> Items | Thunks:
    b, found = m.b, consume(m, source)
    items, lead = as_items(m, found), const(len(initial))

    def following(i: Value) -> Term:
        x = items.get(b.subtract(i, lead))
        return m.split(total.recall(m), lambda old: x if old is NOTHING else m.call(function, old, x))

    def first(i: Value) -> Term:
        """Where it joins what a loop makes, an object goes by value, as those do."""
        is_itself = not i.form.terms or m.kept_apart
        return initial[0] if is_itself else m.store.attach(m.store.freeze(initial[0]), frozen=True)

    def get(i: Value) -> Term:
        x = m.choose(b.emit(ew.LESS, i, lead), lambda: first(i), lambda: following(i)) if initial else following(i)
        total.keep(m, x)
        return x

    return with_ending(_like(m, Items(b.add(items.length, lead), get), found), ending_of(found))


def _chained(m: Machine, *sources: Term) -> Items | Thunks:
    b, parts = m.b, [consume(m, x) for x in sources]
    lengths = [part.length.form for part in parts if isinstance(part, Items)]
    if not any(map(ending_of, parts)) and not any(n.terms or n.constant > _LONGEST_CHAINED for n in lengths):
        return [get for part in parts for get in as_thunks(m, part)]

    def follow(before: Items | Thunks, after: Items | Thunks) -> Items | Thunks:
        first, second = as_items(m, before), as_items(m, after)

        def later(i: Value) -> Term:
            if ending_of(before):
                when(m, b.emit(ew.EQUAL, i, first.length), lambda: run_out(before))
            return cast(Term, second.get(b.subtract(i, first.length)))

        def get(i: Value) -> Term:
            return m.choose(b.emit(ew.LESS, i, first.length), lambda: first.get(i), lambda: later(i))

        def ending() -> None:
            when(m, b.emit(ew.EQUAL, second.length, ZERO), lambda: run_out(before))
            run_out(after)

        both = _like(m, Items(b.add(first.length, second.length), get), before, after)
        return with_ending(both, ending if ending_of(before) else ending_of(after))

    return functools.reduce(follow, parts)


def _counted(m: Machine, start: Term, step: Term) -> Items:
    return Items(ENDLESS, lambda i: m.call(operator.add, start, m.call(operator.mul, number(i, weak=True), step)))


def _repeated(m: Machine, boxed: tuple[Term], times: Term) -> Items:
    return Items(ENDLESS if times is None else index(m.b, times), lambda _: boxed[0])


@handles(itertools.starmap)
@or_stepwise(stepwise.starred, slice(1, 2))
def _starmap(m: Machine, function: Term, source: Term, /) -> Obj:
    return new_iterator(m, itertools.starmap, _starred, function, source)


@handles(itertools.islice)
@or_stepwise(stepwise.thinned, slice(1))
def _islice(m: Machine, source: Term, *bounds: Term) -> Obj:
    for bound in (x for x in bounds if x is not None):
        m.b.check(m.b.emit(ew.LESS_EQUAL, ZERO, index(m.b, bound)), ValueError, "islice() takes no negative numbers")
    return new_iterator(m, itertools.islice, _thinned, source, slice(*bounds))


@handles(itertools.pairwise)
@or_stepwise(stepwise.paired)
def _pairwise(m: Machine, source: Term, /) -> Obj:
    if type_of(source) in (range, tuple, str) or (isinstance(source, Array) and source.ref.rank > 1):
        return new_iterator(m, itertools.pairwise, _paired, source)
    return new_iterator(m, itertools.pairwise, _paired_once, source, Memory.of(m, NOTHING))


@handles(itertools.accumulate)
@or_stepwise(stepwise.accumulated, slice(1))
def _accumulate(m: Machine, iterable: Term, func: Term = None, *, initial: Term = None) -> Obj:
    function, first = operator.add if func is None else func, () if initial is None else (initial,)
    return new_iterator(m, itertools.accumulate, _accumulated, iterable, function, Memory.of(m, NOTHING), first)


@handles(itertools.zip_longest)
@or_stepwise(stepwise.padded)
def _zip_longest(m: Machine, *sources: Term, fillvalue: Term = None) -> Obj:
    return new_iterator(m, itertools.zip_longest, _padded, (fillvalue,), *sources)


@handles(itertools.chain)
@or_stepwise(stepwise.chained)
def _chain(m: Machine, *sources: Term) -> Obj:
    return new_iterator(m, itertools.chain, _chained, *sources)


@handles(itertools.chain.from_iterable)
def _chain_all(m: Machine, sources: Term, /) -> Term:
    return m.call(stepwise.flattened, sources)


@handles(itertools.count)
def _count(m: Machine, start: Term = 0, step: Term = 1) -> Obj:
    if type_of(start) in (bool, int, np.int64) and type_of(step) in (int, type_of(start)):
        return new_iterator(m, itertools.count, _counted, start, step)
    # Python adds the step again and again, and a product would round in another way or have another type.
    steps, total = _repeat(m, step), Memory.of(m, NOTHING)
    return new_iterator(m, itertools.count, _accumulated, steps, operator.add, total, (start,))


@handles(itertools.repeat)
def _repeat(m: Machine, object: Term, times: Term = None) -> Obj:
    return new_iterator(m, itertools.repeat, _repeated, (object,), times)
