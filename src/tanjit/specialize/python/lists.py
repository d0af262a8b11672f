"""Lists. One is a tuple of values in the store until its length depends on run-time control."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable
from typing import cast

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import ZERO, Value, const
from tanjit.ir import intrinsics
from tanjit.lib.conversions import constant, known_int
from tanjit.lib.numpy import indexing
from tanjit.lib.values import Array, Items, NeedsConstant, Throw, is_number, number, type_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import iteration
from tanjit.specialize.iterables.iteration import spelled
from tanjit.specialize.python import prelude
from tanjit.specialize.python.sequences import item_at, known_slice, position_in, repetitions, sliced
from tanjit.specialize.registry import handles
from tanjit.specialize.values import joins
from tanjit.specialize.values.objects import DECLINED, Growing, Listed, Obj, Term, is_constant, is_list, leaves
from tanjit.specialize.values.store import Slots


def new_list(m: Machine, items: Iterable[Term] = ()) -> Obj:
    return m.store.new(list, Listed(tuple(items)))


@handles(intrinsics.make_list, passive=True)
def _make_list(m: Machine, *items: Term) -> Obj:
    return new_list(m, items)


@handles(list, list.copy)
def _list(m: Machine, iterable: Term = (), /) -> Obj:
    _extend(m, made := new_list(m), iterable)
    return made


def _growing(m: Machine, x: Obj, item: Term) -> tuple[Value, list[Value]]:
    """The list as a run-time list that can also hold `item`, and the record for that."""
    b, contents = m.b, m.store[x]
    new = list(leaves(item))
    for obj in (leaf for leaf in (*new, *leaves(contents)) if isinstance(leaf, Obj)):
        if obj.source or (obj.age < m.loop_start and any(leaf is obj for leaf in new)):
            cause = f"a list of run-time length can't hold a `{type_name(obj)}` that was made before the loop"
            raise NeedsConstant(cause, "Store numbers, arrays, tuples, or a copy.")
    contents, item = cast(Listed | Growing, m.store.freeze(contents)), m.store.freeze(item)
    given = [joins.kind_of(y, b, None) for y in (*(contents.items if isinstance(contents, Listed) else ()), item)]
    grown = joins.as_growing(
        b, contents, joins.element_kind(b, [contents.element, *given] if isinstance(contents, Growing) else given)
    )
    m.mutate(x, grown)
    return grown.items, joins.flatten(b, grown.element, item)


@handles(list.__len__)
def _length(m: Machine, x: Obj, /) -> Term:
    return number(iteration.list_length(m, x), weak=True)


@handles(list.__getitem__)
def _getitem(m: Machine, x: Obj, key: Term, /) -> Term:
    b, items = m.b, m.store[x].items if isinstance(m.store[x], Listed) else None
    if not isinstance(key, slice):
        return item_at(m, x, items, key)
    if items is not None and is_constant(key):
        return new_list(m, sliced(m, items, key))
    sequence = iteration.as_items(m, iteration.consume(m, x))
    start, step, count = indexing.resolve_slice(b, key, sequence.length)
    append_all(m, made := new_list(m), Items(count, lambda i: sequence.get(b.add(start, b.multiply(i, step)))))
    return made


@handles(list.__setitem__)
def _setitem(m: Machine, x: Obj, key: Term, value: Term, /) -> None:
    if isinstance(key, slice) and key == slice(None):
        m.mutate(x, m.store[_list(m, value)])
    elif isinstance(key, slice):
        items = list(spelled(m, x))
        try:
            items[known_slice(m, key, "a slice of a list")] = spelled(m, value)
        except ValueError as error:
            raise Throw(error) from None
        m.mutate(x, Listed(tuple(items)))
    else:
        i, contents = position_in(m, key, iteration.list_length(m, x), x), m.store[x]
        if isinstance(contents, Listed) and (k := i.form.static) is not None:
            m.mutate(x, Listed((*contents.items[:k], value, *contents.items[k + 1 :])))
        elif isinstance(contents, Listed) and i.form.example is not None and len(contents.items) <= iteration.LONG:
            # The call decides the index, as in a decorator that changes one of `args`. The length stays known.
            m.mutate(x, Listed(tuple(_stored(m, i, k, value, item) for k, item in enumerate(contents.items))))
        else:
            held, record = _growing(m, x, value)
            m.b.perform(ops.SET, held, i, *record)


@handles(list.__delitem__)
def _delitem(m: Machine, x: Obj, key: Term, /) -> None:
    _setitem(m, x, key, ()) if isinstance(key, slice) else _pop(m, x, key)


def _stored(m: Machine, i: Value, k: int, new: Term, old: Term) -> Term:
    """Item `k` of a list, after `new` is stored at `i`. Unless both are numbers, the version is only for this `i`."""
    if not (is_number(new) and is_number(old)):
        return new if known_int(m.b, i, "the index of a list") == k else old
    return m.choose(m.b.emit(ew.EQUAL, i, const(k)), lambda: new, lambda: old)


def _holds_any(m: Machine, x: Term, classes: set[type], seen: set[Obj]) -> bool:
    new = {leaf for leaf in leaves(x) if isinstance(leaf, Obj) and not leaf.source} - seen
    return any(obj.stands_for in classes or _holds_any(m, m.store[obj], classes, seen | new) for obj in new)


@handles(list.append, passive=True)
def _append(m: Machine, x: Obj, item: Term, /) -> None:
    if m.unrollable and x.age < m.loop_start and m.kept_apart and _holds_any(m, item, m.kept_apart, set()):
        raise NeedsConstant("the length of a list whose items change must be known at compile time", "Use an array.")
    contents = m.store[x]
    if isinstance(contents, Listed):
        m.mutate(x, Listed((*contents.items, item)))
    else:
        held, record = _growing(m, x, item)
        m.b.perform(ops.PUSH, held, *record)


def _longest_list() -> int:
    """Python asks for a list's room at once, and fails. Ours grows, and would go on until the system killed it."""
    return max(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8, 2**32)


def append_all(m: Machine, x: Obj, items: Items | iteration.Thunks) -> None:
    if isinstance(items, Items) and (items.length.form.static is None or items.length.form.static > iteration.LONG):
        m.b.check(m.b.emit(ew.LESS_EQUAL, items.length, const(_longest_list())), MemoryError, "the list is too long")
        m.loop(items.length, {}, (), lambda i, _: _append(m, x, items.get(i)) or {})
    else:
        for get in iteration.as_thunks(m, items):
            _append(m, x, get())


@handles(list.extend)
def _extend(m: Machine, x: Obj, iterable: Term, /) -> None:
    items = iteration.consume(m, _list(m, x) if iterable is x else iterable, sparse=True)

    def step(get: Callable[[Value], Term], i: Value, variables: Slots) -> Slots:
        m.split(get(i), lambda item: None if item is iteration.SKIP else _append(m, x, item))
        return variables

    if isinstance(items, iteration.Sparse):
        m.loop(items.length, {}, (), functools.partial(step, items.get))
    else:
        append_all(m, x, items)
    iteration.run_out(items)


@handles(list.pop)
def _pop(m: Machine, x: Obj, where: Term = -1, /) -> Term:
    b, contents = m.b, m.store[x]
    try:
        k = constant(b, where, "the index of `pop`")
    except NeedsConstant:
        if m.unrollable and isinstance(contents, Listed):
            raise
        k = None
    if k is None or (isinstance(contents, Growing) and k != -1):
        return m.call(prelude.pop_at, x, where)
    if isinstance(contents, Growing):
        b.check(b.emit(ew.LESS, ZERO, iteration.list_length(m, x)), IndexError, "pop from empty list")
        m.mutate(x, contents)
        return m.store.attach(joins.rebuild(contents.element, iter(b.perform(ops.POP, contents.items))), frozen=True)
    items: list[Term] = list(contents.items)
    try:
        item = items.pop(cast(int, k))
    except (IndexError, TypeError) as error:
        raise Throw(error) from None
    m.mutate(x, Listed(tuple(items)))
    return item


@handles(list.__iadd__)
def _extended(m: Machine, x: Obj, y: Term, /) -> Term:
    if isinstance(y, Array):
        return DECLINED
    _extend(m, x, y)
    return x


@handles(list.__add__)
def _concatenated(m: Machine, x: Obj, y: Term, /) -> Term:
    return _extended(m, _list(m, x), y) if is_list(y) else DECLINED


@handles(list.__mul__, list.__rmul__)
def _repeated(m: Machine, x: Obj, count: Term, /) -> Term:
    if (times := repetitions(m, count)) is None:
        return DECLINED
    items, made = spelled(m, x), new_list(m)
    total = m.b.multiply(times, const(len(items)))
    append_all(m, made, Items(total, lambda i: iteration.pick(m, items, m.b.emit(ew.REMAINDER, i, const(len(items))))))
    return made


@handles(list.__imul__)
def _repeat_in_place(m: Machine, x: Obj, count: Term, /) -> Term:
    if not is_list(made := _repeated(m, x, count)):
        return made
    m.mutate(x, m.store[made])
    return x
