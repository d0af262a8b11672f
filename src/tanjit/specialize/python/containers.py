"""Tuples, lists and dicts. A list is a tuple of values in the store until its length depends on run-time control."""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import ZERO, Value, const
from tanjit.ir import intrinsics
from tanjit.lib.numpy import indexing, taking
from tanjit.lib.registry import declare
from tanjit.lib.values import (
    Array,
    Items,
    NeedsConstant,
    Throw,
    constant,
    index,
    is_enum_number,
    is_number,
    number,
    type_name,
    type_of,
)
from tanjit.specialize.interpreter.machine import Machine, PrefersConstant
from tanjit.specialize.iterables import array_iterators, iteration
from tanjit.specialize.iterables.iteration import spelled
from tanjit.specialize.python import prelude
from tanjit.specialize.registry import handles
from tanjit.specialize.values import joins
from tanjit.specialize.values.objects import Fields, Growing, Listed, Obj, Range, is_constant, leaves


def new_list(m: Machine, items: Any = ()) -> Obj:
    return m.store.new(list, Listed(tuple(items)))


def is_list(x: Any) -> bool:
    return isinstance(x, Obj) and x.stands_for is list


def is_dict(x: Any) -> bool:
    return isinstance(x, Obj) and x.stands_for is dict


def _key(m: Machine, key: Any) -> Any:
    known = key if is_constant(key) else constant(m.b, key, "a dict's key")
    if not is_constant(known):
        raise NeedsConstant("a dict's key must be known at compile time", "Use literal keys, or an array.")
    return known


@handles(intrinsics.make_tuple, passive=True)
def _make_tuple(m: Machine, *items: Any) -> tuple[Any, ...]:
    return items


@handles(intrinsics.make_list, passive=True)
def _make_list(m: Machine, *items: Any) -> Obj:
    return new_list(m, items)


@handles(intrinsics.make_dict, passive=True)
def _make_dict(m: Machine, *pairs: Any) -> Obj:
    return m.store.new(dict, Fields.of({_key(m, key): x for key, x in zip(pairs[::2], pairs[1::2])}))


@handles(slice)
def _slice(m: Machine, *bounds: Any) -> slice:
    return slice(*bounds)


@handles(tuple)
def _tuple(m: Machine, iterable: Any = (), /) -> tuple[Any, ...]:
    return spelled(m, iterable)


@handles(list, list.copy)
def _list(m: Machine, iterable: Any = (), /) -> Obj:
    _extend(m, made := new_list(m), iterable)
    return made


@handles(dict, dict.copy)
def _dict(m: Machine, pairs: Any = (), /, **more: Any) -> Obj:
    if isinstance(pairs, Obj) and not is_dict(pairs) and hasattr(pairs.stands_for, "keys"):
        made: Obj = m.call(dict, m.call(prelude.entries_of, pairs), **more)
        return made
    given = m.store[pairs].as_dict() if is_dict(pairs) else dict(spelled(m, pair) for pair in spelled(m, pairs))
    return m.store.new(dict, Fields.of({_key(m, key): x for key, x in given.items()} | more))


@handles(len)
def _len(m: Machine, x: Any, /) -> Any:
    if isinstance(x, Array) and x.ref.rank:
        return number(m.b.shape(x.ref)[0], weak=True)
    if type_of(x) is np.flatiter:
        return m.call(np.size, array_iterators.base_of(m, x))
    if isinstance(x, Range | iteration.Lazy):
        return number(iteration.as_items(m, iteration.consume(m, x)).length, weak=True)
    if is_list(x):
        return number(iteration.list_length(m, x), weak=True)
    if isinstance(x, tuple) or is_dict(x):
        return len(x if isinstance(x, tuple) else m.store[x].keys)
    if isinstance(x, Array) or not hasattr(type_of(x), "__len__"):
        raise Throw(TypeError(f"object of type '{type_name(x)}' has no len()"))
    return NotImplemented


def _growing(m: Machine, x: Obj, item: Any) -> tuple[Value, list[Value]]:
    """The list as a run-time list that can also hold `item`, and the record for that."""
    b, contents = m.b, m.store[x]
    new = list(leaves(item))
    for obj in (leaf for leaf in (*new, *leaves(contents)) if isinstance(leaf, Obj)):
        if obj.source or (obj.age < m.loop_start and any(leaf is obj for leaf in new)):
            cause = f"a list of run-time length can't hold a `{type_name(obj)}` that was made before the loop"
            raise NeedsConstant(cause, "Store numbers, arrays, tuples, or a copy.")
    contents, item = m.store.freeze(contents), m.store.freeze(item)
    given = [joins.kind_of(y, b, None) for y in (*(contents.items if isinstance(contents, Listed) else ()), item)]
    grown = joins.as_growing(
        b, contents, joins.element_kind(b, [contents.element, *given] if isinstance(contents, Growing) else given)
    )
    m.mutate(x, grown)
    return grown.items, joins.flatten(b, grown.element, item)


def _position(m: Machine, key: Any, length: Value, owner: Any) -> Value:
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


@handles(operator.getitem)
def _getitem(m: Machine, x: Any, key: Any, /) -> Any:
    b = m.b
    if is_dict(x):
        entries = m.store[x].as_dict()
        if (key := _key(m, key)) not in entries:
            raise Throw(KeyError(key))
        return entries[key]
    if type_of(x) is np.flatiter:
        return m.call(taking.get_flat, array_iterators.base_of(m, x), key)
    if x is None:
        raise Throw(TypeError("'NoneType' object is not subscriptable"))
    if not (isinstance(x, tuple | Range) or is_list(x)):
        return NotImplemented
    items = x if isinstance(x, tuple) else m.store[x].items if is_list(x) and isinstance(m.store[x], Listed) else None
    if items is not None and isinstance(key, slice) and (is_constant(key) or isinstance(x, tuple)):
        part = items[slice(*constant(b, (key.start, key.stop, key.step), "a slice of a tuple"))]
        return tuple(part) if isinstance(x, tuple) else new_list(m, part)
    if items is not None and not isinstance(key, slice):
        return iteration.pick(m, items, _position(m, key, const(len(items)), x))
    sequence = iteration.as_items(m, iteration.consume(m, x))
    if not isinstance(key, slice):
        return sequence.get(_position(m, key, sequence.length, x))
    start, step, count = indexing.resolve_slice(b, key, sequence.length)
    if isinstance(x, Range):
        first, stride = sequence.get(start), b.multiply(index(b, x.step), step)
        return Range(
            first, number(b.add(index(b, first), b.multiply(count, stride)), weak=True), number(stride, weak=True)
        )
    append_all(m, made := new_list(m), Items(count, lambda i: sequence.get(b.add(start, b.multiply(i, step)))))
    return made


@handles(operator.setitem)
def _setitem(m: Machine, x: Any, key: Any, value: Any, /) -> Any:
    if is_dict(x):
        m.mutate(x, Fields.of(m.store[x].as_dict() | {_key(m, key): value}))
    elif is_list(x) and isinstance(key, slice) and key == slice(None):
        m.mutate(x, m.store[_list(m, value)])
    elif is_list(x) and isinstance(key, slice):
        items = list(spelled(m, x))
        try:
            items[slice(*constant(m.b, (key.start, key.stop, key.step), "a slice of a list"))] = spelled(m, value)
        except ValueError as error:
            raise Throw(error) from None
        m.mutate(x, Listed(tuple(items)))
    elif is_list(x):
        i, contents = _position(m, key, iteration.list_length(m, x), x), m.store[x]
        if isinstance(contents, Listed) and (k := i.form.static) is not None:
            m.mutate(x, Listed((*contents.items[:k], value, *contents.items[k + 1 :])))
        elif isinstance(contents, Listed) and i.form.example is not None and len(contents.items) <= iteration.LONG:
            # The call decides the index, as in a decorator that changes one of `args`. The length stays known.
            m.mutate(x, Listed(tuple(_stored(m, i, k, value, item) for k, item in enumerate(contents.items))))
        else:
            held, record = _growing(m, x, value)
            m.b.perform(ops.SET, held, i, *record)
    elif type_of(x) is np.flatiter:
        m.call(taking.set_flat, array_iterators.base_of(m, x), key, value)
    elif not hasattr(type_of(x), "__setitem__"):
        raise Throw(TypeError(f"'{type_name(x)}' object does not support item assignment"))
    else:
        return NotImplemented
    return None


def _stored(m: Machine, i: Value, k: int, new: Any, old: Any) -> Any:
    """Item `k` of a list, after `new` is stored at `i`. Unless both are numbers, the version is only for this `i`."""
    if not (is_number(new) and is_number(old)):
        return new if constant(m.b, number(i), "the index of a list") == k else old
    return m.choose(m.b.emit(ew.EQUAL, i, const(k)), lambda: new, lambda: old)


def _holds_any(m: Machine, x: Any, classes: set[type], seen: set[Obj]) -> bool:
    new = {leaf for leaf in leaves(x) if isinstance(leaf, Obj) and not leaf.source} - seen
    return any(obj.stands_for in classes or _holds_any(m, m.store[obj], classes, seen | new) for obj in new)


@handles(list.append, passive=True)
def _append(m: Machine, x: Obj, item: Any, /) -> None:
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
def _extend(m: Machine, x: Obj, iterable: Any, /) -> None:
    items = iteration.consume(m, _list(m, x) if iterable is x else iterable, sparse=True)

    def step(get: Callable[[Value], Any], i: Value, variables: Any) -> Any:
        m.split(get(i), lambda item: None if item is iteration.SKIP else _append(m, x, item))
        return variables

    if isinstance(items, iteration.Sparse):
        m.loop(items.length, {}, (), functools.partial(step, items.get))
    else:
        append_all(m, x, items)
    iteration.run_out(items)


@handles(list.pop)
def _pop(m: Machine, x: Obj, where: Any = -1, /) -> Any:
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
    items = list(contents.items)
    try:
        item = items.pop(k)
    except IndexError as error:
        raise Throw(error) from None
    m.mutate(x, Listed(tuple(items)))
    return item


def _entries(m: Machine, x: Obj, part: slice | int) -> iteration.Thunks:
    keys = m.store[x].keys

    def get(key: Any) -> Any:
        iteration.require_keys(m, x, keys)
        return (key, m.store[x].as_dict()[key])[part]

    return [functools.partial(get, key) for key in keys]


def _view(kind: type, part: slice | int, m: Machine, x: Obj) -> iteration.Lazy:
    return iteration.Lazy(kind, _entries, (x, part))


for _method, _part in ((dict.keys, 0), (dict.values, 1), (dict.items, slice(None))):
    declare(_method, handler=functools.partial(_view, type(_method({})), _part))


@handles(operator.delitem)
def _delitem(m: Machine, x: Any, key: Any, /) -> Any:
    if is_dict(x):
        _getitem(m, x, key)
        return m.mutate(x, Fields.of({k: value for k, value in m.store[x].as_dict().items() if k != _key(m, key)}))
    if not is_list(x):
        return NotImplemented
    _setitem(m, x, key, ()) if isinstance(key, slice) else _pop(m, x, key)
    return None


@handles(dict.get, passive=True)
def _get(m: Machine, x: Obj, key: Any, default: Any = None, /) -> Any:
    return m.store[x].as_dict().get(_key(m, key), default)


@handles(dict.update)
def _update(m: Machine, x: Obj, pairs: Any = (), /, **more: Any) -> None:
    m.split(_dict(m, pairs, **more), lambda new: m.mutate(x, Fields.of(m.store[x].as_dict() | m.store[new].as_dict())))


def _concatenate(in_place: bool, m: Machine, x: Any, y: Any, /) -> Any:
    if isinstance(x, tuple) and isinstance(y, tuple):
        return (*x, *y)
    if type_of(x) is str and type_of(y) is str:
        return m.call(intrinsics.join_text, x, y)
    if not is_list(x) or not (in_place or is_list(y)) or isinstance(y, Array):
        return NotImplemented
    _extend(m, made := x if in_place else _list(m, x), y)
    return made


def _merge(in_place: bool, m: Machine, x: Any, y: Any, /) -> Any:
    if not is_dict(x) or not (in_place or is_dict(y)):
        return NotImplemented
    _update(m, made := x if in_place else _dict(m, x), y)
    return made


def _repeat(in_place: bool, m: Machine, x: Any, y: Any, /) -> Any:
    sequence, count = (x, y) if isinstance(x, tuple | str) or is_list(x) else (y, x)
    if not (isinstance(sequence, tuple | str) or is_list(sequence)) or not (is_number(count) or is_enum_number(count)):
        return NotImplemented
    items, times = sequence if isinstance(sequence, str) else spelled(m, sequence), index(m.b, count)
    if isinstance(sequence, tuple | str):
        return items * constant(m.b, number(times, weak=True), "how often a tuple or a string is repeated")
    made, total = new_list(m), m.b.multiply(times, const(len(items)))
    append_all(m, made, Items(total, lambda i: iteration.pick(m, items, m.b.emit(ew.REMAINDER, i, const(len(items))))))
    if in_place and sequence is x:
        m.mutate(x, m.store[made])
    return x if in_place and sequence is x else made


_OPERATORS: list[tuple[Callable[..., Any], Any, Any]] = [
    (_concatenate, operator.add, operator.iadd),
    (_repeat, operator.mul, operator.imul),
    (_merge, operator.or_, operator.ior),
]
for _handler, _plain, _variant in _OPERATORS:
    declare(_plain, handler=functools.partial(_handler, False))
    declare(_variant, handler=functools.partial(_handler, True))
