"""Lists. One is a tuple of values in the store until its length depends on run-time control."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import cast

from tanjit import system
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.ir import intrinsics
from tanjit.lib.conversions import index, known_int
from tanjit.lib.numpy import indexing
from tanjit.lib.staging import run_time_list
from tanjit.lib.values import Array, Items, NeedsConstant, Throw, is_number, number, type_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import iteration, stepping, stepwise
from tanjit.specialize.iterables.iteration import spelled
from tanjit.specialize.python import prelude
from tanjit.specialize.python.sequences import is_known, item_at, known_slice, position_in, repetitions, sliced
from tanjit.specialize.registry import handles
from tanjit.specialize.values import joins
from tanjit.specialize.values.objects import DECLINED, Growing, Listed, Obj, Term, is_constant, is_list, leaves
from tanjit.specialize.values.private_copies import ALL, KEYS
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


def growing(m: Machine, x: Obj, item: Term) -> tuple[Value, list[Value]]:
    """The list as a run-time list that can also hold `item`, and the record for that."""
    b, contents = m.b, m.store[x]
    new = list(leaves(item))
    held = [leaf for leaf in (*new, *leaves(contents)) if isinstance(leaf, Obj) and not leaf.box]
    by_name = m.origins.enabled and len({obj for obj in held if obj.source}) <= iteration.LONG
    for obj in held:
        if (obj.source and not by_name) or (
            not obj.source and obj.age < m.loop_start and any(leaf is obj for leaf in new)
        ):
            m.store.boxes.require(obj)
            cause = f"a list of run-time length can't hold a `{type_name(obj)}` that was made before the loop"
            raise NeedsConstant(cause, "Store numbers, arrays, tuples, or a copy.")
    contents, item = cast(Listed | Growing, m.store.freeze(contents)), m.store.freeze(item)
    given = [joins.kind_of(y, b, None) for y in (*(contents.items if isinstance(contents, Listed) else ()), item)]
    grown = joins.as_growing(
        b, contents, joins.element_kind(b, [contents.element, *given] if isinstance(contents, Growing) else given)
    )
    m.mutate(x, grown)
    return grown.items, joins.flatten(b, grown.element, item)


@handles(run_time_list, passive=True)
def _run_time_list(m: Machine, first: Term) -> Obj:
    items, record = growing(m, made := new_list(m), first)
    m.b.perform(ops.PUSH, items, *record)
    return made


@handles(list.__len__)
def _length(m: Machine, x: Obj, /) -> Term:
    return number(iteration.list_length(m, x), weak=True)


def _part_at(m: Machine, x: Obj, key: Term) -> Term:
    contents = m.store.at(x, KEYS)
    return key % len(contents.items) if type(key) is int and isinstance(contents, Listed) and contents.items else ALL


@handles(list.__getitem__)
def _getitem(m: Machine, x: Obj, key: Term, /) -> Term:
    b, contents = m.b, m.store.at(x, _part_at(m, x, key))
    items = contents.items if isinstance(contents, Listed) else None
    if isinstance(contents, Growing) and not isinstance(key, slice):
        i = position_in(m, key, b.emit(ops.LENGTH, contents.items), x)
        return m.store.attach(joins.fetch(b, contents, i), frozen=True)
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
        m.store.note_resizing(x)
        m.mutate(x, m.store[_list(m, value)])
    elif isinstance(key, slice) and key.step is None and not _is_spelled(m, x, value := _list(m, value), key):
        m.call(prelude.splice, x, key, value)
    elif isinstance(key, slice):
        items = list(spelled(m, x))
        try:
            items[known_slice(m, key, "a slice of a list")] = spelled(m, value)
        except ValueError as error:
            raise Throw(error) from None
        m.mutate(x, Listed(tuple(items)))
    else:
        i, contents = position_in(m, key, iteration.list_length(m, x), x), m.store.at(x)
        if isinstance(contents, Listed) and (k := i.form.static) is not None:
            m.mutate(x, Listed((*contents.items[:k], value, *contents.items[k + 1 :])))
            m.store.private.note_assignment(x, k)
        elif isinstance(contents, Listed) and i.form.example is not None and len(contents.items) <= iteration.LONG:
            # The call decides the index, as in a decorator that changes one of `args`. The length stays known.
            m.mutate(x, Listed(tuple(_stored(m, i, k, value, item) for k, item in enumerate(contents.items))))
        else:
            held, record = growing(m, x, value)
            m.b.perform(ops.SET, held, i, *record)


def _is_spelled(m: Machine, x: Obj, other: Obj, key: slice) -> bool:
    """Whether a slice of one list can take the other's items at compile time."""
    bounds = [index(m.b, bound) for bound in (key.start, key.stop) if bound is not None]
    return all(isinstance(m.store[y], Listed) for y in (x, other)) and all(is_known(m, bound) for bound in bounds)


@handles(list.__delitem__)
def _delitem(m: Machine, x: Obj, key: Term, /) -> None:
    m.store.note_resizing(x)
    if not isinstance(key, slice):
        _pop(m, x, key)
    elif key.step is not None:
        m.call(prelude.delete_slice, x, key)
    elif _is_spelled(m, x, x, key):
        _setitem(m, x, key, ())
    elif (length := iteration.list_length(m, x)) is not ZERO:
        start, _, count = indexing.resolve_slice(m.b, key, length)
        _remove(m, _at_run_time(m, x).items, start, count)


def _stored(m: Machine, i: Value, k: int, new: Term, old: Term) -> Term:
    """Item `k` of a list, after `new` is stored at `i`. Unless both are numbers, the version is only for this `i`."""
    if not (is_number(new) and is_number(old)):
        return new if known_int(m.b, i, "the index of a list") == k else old
    return m.choose(m.b.emit(ew.EQUAL, i, const(k)), lambda: new, lambda: old)


def _holds_any(m: Machine, x: Term, classes: set[type], seen: set[Obj]) -> bool:
    new = {leaf for leaf in leaves(x) if isinstance(leaf, Obj) and not leaf.source and not leaf.box} - seen
    return any(obj.stands_for in classes or _holds_any(m, m.store[obj], classes, seen | new) for obj in new)


@handles(list.append, passive=True)
def _append(m: Machine, x: Obj, item: Term, /) -> None:
    if m.unrollable and x.age < m.loop_start and m.kept_apart and _holds_any(m, item, m.kept_apart, set()):
        raise NeedsConstant("the length of a list whose items change must be known at compile time", "Use an array.")
    contents = m.store[x]
    m.store.note_resizing(x)
    if isinstance(contents, Listed):
        m.mutate(x, Listed((*contents.items, item)))
    else:
        held, record = growing(m, x, item)
        m.b.perform(ops.PUSH, held, *record)


def _longest_list() -> int:
    """Python asks for a list's room at once, and fails. Ours grows, and would go on until the system killed it."""
    return max(system.physical_memory() // 8, 2**32)


def append_all(m: Machine, x: Obj, items: Items | iteration.Thunks) -> None:
    def append(get: Callable[[], Term]) -> Slots:
        with m.store.making():
            item = get()
        _append(m, x, item)
        return {}

    if isinstance(items, Items) and (items.length.form.static is None or items.length.form.static > iteration.LONG):
        m.b.check(m.b.emit(ew.LESS_EQUAL, items.length, const(_longest_list())), MemoryError, "the list is too long")
        m.loop(items.length, {}, (), lambda i, _: append(functools.partial(items.get, i)))
    else:
        for get in iteration.as_thunks(m, items):
            append(get)


@handles(list.extend)
def _extend(m: Machine, x: Obj, iterable: Term, /) -> None:
    if stepping.is_stepped(iterable):
        m.call(stepwise.extend, x, iterable)
        return
    items = iteration.consume(m, _list(m, x) if iterable is x else iterable, sparse=True)

    def step(get: Callable[[Value], Term], i: Value, variables: Slots) -> Slots:
        m.split(get(i), lambda item: None if item is iteration.SKIP else _append(m, x, item))
        return variables

    if isinstance(items, iteration.Sparse):
        m.loop(items.length, {}, (), functools.partial(step, items.get))
    else:
        append_all(m, x, items)
    iteration.run_out(items)


def _move(m: Machine, items: Value, count: Value, place: Callable[[Value], Value], by: Value) -> None:
    """Copy the record at each `place` so much further on."""
    b = m.b
    b.repeat(count, lambda k: b.perform(ops.SET, items, b.add(place(k), by), *b.perform(ops.GET, items, place(k))))


def _remove(m: Machine, items: Value, start: Value, count: Value) -> None:
    b, end = m.b, m.b.add(start, count)
    _move(m, items, b.subtract(b.emit(ops.LENGTH, items), end), functools.partial(b.add, end), b.subtract(ZERO, count))
    b.repeat(count, lambda _: b.perform(ops.POP, items)[:0])


def _at_run_time(m: Machine, x: Obj) -> Growing:
    """The contents of a list that is not empty, for a change in place."""
    contents = m.store[x]
    if isinstance(contents, Listed):
        growing(m, x, contents.items[0])
    else:
        m.mutate(x, contents)
    return cast(Growing, m.store[x])


@handles(list.pop)
def _pop(m: Machine, x: Obj, where: Term = -1, /) -> Term:
    b, contents, i = m.b, m.store[x], index(m.b, where)
    m.store.note_resizing(x)
    if isinstance(contents, Listed) and (not contents.items or is_known(m, i)):
        items: list[Term] = list(contents.items)
        try:
            item = items.pop(known_int(b, i, "the index of `pop`") if items else -1)
        except IndexError as error:
            raise Throw(error) from None
        m.mutate(x, Listed(tuple(items)))
        return item
    contents = _at_run_time(m, x)
    length = b.emit(ops.LENGTH, contents.items)
    b.check(b.emit(ew.LESS, ZERO, length), IndexError, "pop from empty list")
    if i is const(-1):
        record = b.perform(ops.POP, contents.items)
    else:
        i = indexing.position(b, i, length, "pop index out of range")
        record = b.perform(ops.GET, contents.items, i)
        _remove(m, contents.items, i, ONE)
    return m.store.attach(joins.rebuild(contents.element, iter(record)), frozen=True)


@handles(list.insert, passive=True)
def _insert(m: Machine, x: Obj, where: Term, item: Term, /) -> None:
    b, contents = m.b, m.store[x]
    m.store.note_resizing(x)
    i = index(b, m.split(where, lambda option: number(index(b, option))))
    if isinstance(contents, Listed) and (not contents.items or is_known(m, i)):
        k = known_int(b, i, "the index of `insert`") if contents.items else 0
        m.mutate(x, Listed((*contents.items[:k], item, *contents.items[k:])))
        return
    length = iteration.list_length(m, x)
    start, _, later = indexing.resolve_slice(b, slice(number(i), None), length)
    held, record = growing(m, x, item)
    b.perform(ops.PUSH, held, *record)
    _move(m, held, later, functools.partial(b.subtract, b.subtract(length, ONE)), ONE)
    b.perform(ops.SET, held, start, *record)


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
    if isinstance(m.store[x], Growing):
        return m.call(prelude.repeated, x, count)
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
