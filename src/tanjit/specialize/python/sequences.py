"""Tuples, ranges and strings, and the indexing that lists share with them."""

from __future__ import annotations

import operator
from typing import Any, cast

from tanjit.core.nodes import Value, const
from tanjit.ir import intrinsics
from tanjit.lib.conversions import constant, index, known_int
from tanjit.lib.numpy import indexing
from tanjit.lib.python.collections import LongTuple
from tanjit.lib.values import (
    Items,
    NeedsConstant,
    Number,
    Throw,
    is_number,
    is_subclassed_number,
    number,
    type_name,
    type_of,
)
from tanjit.specialize.interpreter.constant_evaluation import Unknown
from tanjit.specialize.interpreter.machine import Machine, PrefersConstant
from tanjit.specialize.iterables import iteration
from tanjit.specialize.iterables.iteration import spelled
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import DECLINED, Listed, Range, Term, is_list

_VIEWS: tuple[Any, ...] = (dict.keys, dict.values, dict.items)


def is_known(m: Machine, value: Value) -> bool:
    """Whether a scalar can be had at compile time. A short loop is unrolled if that would make it so."""
    found = m.known.learn(value)
    if found is Unknown.LOOP and m.short:
        raise PrefersConstant
    if found is Unknown.LOOP and m.unrollable:
        if not m.origins.enabled:
            raise NeedsConstant("an index or a key must be known at compile time", "Use a literal.")
        m.origins.used = True
    return not isinstance(found, Unknown)


def position_in(m: Machine, key: Term, length: Value, owner: Term) -> Value:
    if not hasattr(type_of(key), "__index__"):
        raise Throw(TypeError(f"{type_name(owner)} indices must be integers or slices, not {type_name(key)}"))
    i, message = index(m.b, key), f"{type_name(owner)} index out of range"
    if not length.form.terms and not isinstance(owner, Range):
        if i.form.terms and m.short:
            raise PrefersConstant
        if not length.form.constant or (
            i.form.static is not None and not -length.form.constant <= i.form.constant < length.form.constant
        ):
            raise Throw(IndexError(message))
    return indexing.position(m.b, i, length, message)


def item_at(m: Machine, x: Term, items: tuple[Term, ...] | None, key: Term) -> Term:
    """`x[key]` for an index. `items` are all of them, if their number is known."""
    if items is not None:
        return iteration.pick(m, items, position_in(m, key, const(len(items)), x))
    sequence = iteration.as_items(m, iteration.consume(m, x))
    return cast(Term, sequence.get(position_in(m, key, sequence.length, x)))


def known_slice(m: Machine, key: slice, what: str) -> slice:
    bounds: list[Any] = [constant(m.b, x, what) for x in (key.start, key.stop, key.step)]
    try:
        slice(*bounds).indices(0)
    except (TypeError, ValueError) as error:
        raise Throw(error) from None
    return slice(*bounds)


def sliced(m: Machine, items: tuple[Term, ...], key: slice) -> tuple[Term, ...]:
    return items[known_slice(m, key, "a slice of a tuple")]


def repetitions(m: Machine, count: Term) -> Value | None:
    return index(m.b, count) if is_number(count) or is_subclassed_number(count) else None


@handles(intrinsics.make_tuple, passive=True)
def _make_tuple(m: Machine, *items: Term) -> tuple[Term, ...]:
    return items


@handles(slice)
def _slice(m: Machine, *bounds: Term) -> slice:
    return slice(*bounds)


@handles(tuple)
def _tuple(m: Machine, iterable: Term = (), /) -> Term:
    if isinstance(iterable, tuple):
        return tuple(iterable)
    if is_list(iterable) and isinstance(m.store[iterable], Listed):
        return spelled(m, iterable)
    items = iteration.consume(m, iterable, sparse=True)
    if isinstance(items, iteration.Sparse) or (isinstance(items, Items) and not is_known(m, items.length)):
        return m.call(LongTuple, m.call(list, iteration.Lazy(list, lambda _: items, ())))
    found = tuple(get() for get in iteration.as_thunks(m, items))
    iteration.run_out(items)
    return found


@handles(tuple.__len__)
def _tuple_length(m: Machine, x: tuple[Term, ...], /) -> int:
    return len(x)


@handles(tuple.__getitem__)
def _tuple_item(m: Machine, x: tuple[Term, ...], key: Term, /) -> Term:
    if not isinstance(key, slice):
        return item_at(m, x, x, key)
    if all(is_known(m, index(m.b, bound)) for bound in (key.start, key.stop, key.step) if isinstance(bound, Number)):
        return sliced(m, tuple(x), key)
    return m.call(LongTuple, m.call(operator.getitem, m.call(list, x), key))


@handles(str.__getitem__)
def _character(m: Machine, x: Term, key: Term, /) -> Term:
    if not isinstance(x, str) or not isinstance(key, Number):
        return DECLINED
    i = position_in(m, key, const(len(x)), x)
    return iteration.pick(m, tuple(x), i) if i.form.example is None else x[known_int(m.b, i, "an index")]


@handles(tuple.__add__)
def _join_tuples(m: Machine, x: tuple[Term, ...], y: Term, /) -> Term:
    return (*x, *y) if isinstance(y, tuple) else DECLINED


@handles(str.__add__)
def _join_strings(m: Machine, x: Term, y: Term, /) -> Term:
    return m.call(intrinsics.join_text, x, y) if type_of(x) is type_of(y) is str else DECLINED


@handles(tuple.__mul__, tuple.__rmul__, str.__mul__, str.__rmul__)
def _repeat(m: Machine, x: Term, count: Term, /) -> Term:
    if not isinstance(x, tuple | str) or (times := repetitions(m, count)) is None:
        return DECLINED
    items = x if isinstance(x, str) else tuple(x)
    return items * known_int(m.b, times, "how often a tuple or a string is repeated")


@handles(range.__len__, *(type(view({})).__len__ for view in _VIEWS))
def _count(m: Machine, x: Term, /) -> Term:
    if not isinstance(x, Range | iteration.Lazy):
        return DECLINED
    return number(iteration.as_items(m, iteration.consume(m, x)).length, weak=True)


@handles(range.__getitem__)
def _range_item(m: Machine, x: Range, key: Term, /) -> Term:
    if not isinstance(key, slice):
        return item_at(m, x, None, key)
    b, sequence = m.b, iteration.as_items(m, iteration.consume(m, x))
    start, step, count = indexing.resolve_slice(b, key, sequence.length)
    first, stride = sequence.get(start), b.multiply(index(b, x.step), step)
    return Range(first, number(b.add(index(b, first), b.multiply(count, stride)), weak=True), number(stride, weak=True))
