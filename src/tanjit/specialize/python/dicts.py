"""Dicts whose keys are known at compile time. A key that is not makes hash tables of all the dicts from that origin.

An object from outside that goes by its identity is known too. It is looked up by comparisons, which all fold.
"""

from __future__ import annotations

import functools
import operator
from typing import NoReturn, cast

from tanjit.ir import intrinsics
from tanjit.lib.conversions import constant, known_int
from tanjit.lib.python.hashed import mappings
from tanjit.lib.registry import declare
from tanjit.lib.values import Items, Mixed, NeedsConstant, Number, Throw, dtype_of, plain, type_of
from tanjit.specialize.interpreter.folding import NotConstant, constant_value
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import iteration
from tanjit.specialize.python import prelude
from tanjit.specialize.python.hashed.hashes import require_hashable
from tanjit.specialize.python.sequences import is_known
from tanjit.specialize.registry import handles
from tanjit.specialize.values.joins import ABSENT
from tanjit.specialize.values.objects import (
    DECLINED,
    Fields,
    KnownFunction,
    Obj,
    Term,
    Text,
    Union,
    is_constant,
    is_dict,
)
from tanjit.specialize.values.private_copies import KEYS


def known_key(m: Machine, key: Term) -> Term:
    """The key as a constant, or `ABSENT`."""
    require_hashable(key)
    if is_constant(key):
        return key
    if isinstance(key, Text):
        try:
            return cast(str, constant_value(m, key))
        except NotConstant:
            raise NeedsConstant("a string that is a key must be known at compile time", "Use the numbers.") from None
    if isinstance(key, tuple):
        parts = [known_key(m, part) for part in key]
        return ABSENT if any(part is ABSENT for part in parts) else cast(Term, tuple.__new__(type(key), parts))
    if isinstance(key, Mixed) and all(is_known(m, flag) for flag in key.flags):
        return known_key(m, plain(key.options[sum(known_int(m.b, flag, "a key") for flag in key.flags)]))
    if type(key) is Number and dtype_of(key).kind in "biu" and is_known(m, key.value):
        return constant(m.b, key, "a key")
    return ABSENT


def _key_in(m: Machine, x: Obj, key: Term) -> Term:
    """`known_key`, or the constant that `x` has for an object from outside."""
    if (known := known_key(m, key)) is not ABSENT or isinstance(key, Number):
        return known
    return next((own for own in m.store.at(x).keys if own is not key and _is_same(m, m.inputs.key(own), key)), ABSENT)


def _is_same(m: Machine, x: Term, y: Term) -> bool:
    """An object from outside has one term, and a function has one for each of its sources."""
    return x is y or (type(x) is type(y) is KnownFunction and m.call(operator.is_, x, y) is True)


def _as_table(m: Machine, x: Obj) -> NoReturn:
    m.origins.require_table(m.store.boxes.origin_of(x))
    raise NeedsConstant("a key of this dict must be known at compile time", "Use literal keys, or an array.")


def _key(m: Machine, x: Obj, key: Term) -> Term:
    if isinstance(key, Obj) and key.source and _goes_by_identity(m, key.stands_for):
        m.store.copied.add(key)  # so it is assumed to stay apart from the others of its class
        return key
    return _as_table(m, x) if (known := known_key(m, key)) is ABSENT else known


def _changed_key(m: Machine, x: Obj, key: Term) -> Term:
    return _key(m, x, key) if (known := _key_in(m, x, key)) is ABSENT else known


def _goes_by_identity(m: Machine, kind: type) -> bool:
    return all(m.inputs.member(kind, name) is vars(object)[name] for name in ("__eq__", "__hash__"))


def _fields(m: Machine, x: Obj, entries: dict[Term, Term]) -> Fields:
    """An object may be a key only of a new dict, and beside keys that can't be that object in another form."""
    kinds = set(map(type, entries))
    if Obj in kinds and (x.source or not kinds <= {Obj, str, int}):
        _as_table(m, x)
    return Fields.of(entries)


def _searched(m: Machine, x: Obj) -> tuple[Term, ...]:
    """The pairs of a dict that is small enough for a run-time key to be compared with each of its own."""
    if len(m.store[x].keys) > iteration.LONG:
        _as_table(m, x)
    pairs = tuple((m.inputs.key(key), value) for key, value in m.store[x].as_dict().items())
    if (origin := m.store.boxes.origin_of(x)) and origin.is_given and all(is_constant(key) for key, _ in pairs):
        m.origins.require_table(origin)
    m.origins.used = True
    return pairs


@handles(intrinsics.make_dict, passive=True)
def _make_dict(m: Machine, *pairs: Term) -> Term:
    if (origin := m.store.origin(dict)).hashed:
        return m.call(mappings.Dict, tuple(zip(pairs[::2], pairs[1::2])))
    unborn = Obj(dict, origin=origin)
    entries = {_key(m, unborn, key): x for key, x in zip(pairs[::2], pairs[1::2])}
    return m.store.new(dict, _fields(m, unborn, entries), origin)


@handles(dict, dict.copy)
def _dict(m: Machine, pairs: Term = (), /, **more: Term) -> Term:
    if type_of(pairs) is mappings.Dict and not more:
        return m.call(mappings.Dict.copy, pairs)
    if (origin := m.store.origin(dict)).hashed:
        return m.call(mappings.Dict, pairs, **more)
    if is_dict(pairs):
        return m.store.new(dict, Fields.of(m.store[pairs].as_dict() | more), origin)
    _update(m, made := m.store.new(dict, Fields((), ()), origin), pairs, **more)
    return made


@handles(dict.__len__)
def _length(m: Machine, x: Obj, /) -> int:
    return len(m.store.at(x, KEYS).keys)


@handles(dict.__contains__)
def _contains(m: Machine, x: Obj, key: Term, /) -> Term:
    if (known := _key_in(m, x, key)) is ABSENT:
        return m.call(prelude.has_key, tuple(cast(tuple[Term, Term], pair)[0] for pair in _searched(m, x)), key)
    return known in m.store.at(x, KEYS).keys


@handles(dict.__getitem__)
def _getitem(m: Machine, x: Obj, key: Term, /) -> Term:
    if (known := _key_in(m, x, key)) is ABSENT:
        return m.call(prelude.look_up, _searched(m, x), key)
    entries: dict[Term, Term] = m.store.at(x, known).as_dict()
    if known not in entries:
        raise Throw(KeyError(known))
    return entries[known]


@handles(dict.get, passive=True)
def _get(m: Machine, x: Obj, key: Term, default: Term = None, /) -> Term:
    def one(option: Term) -> Term:
        if (known := _key_in(m, x, option)) is ABSENT:
            return m.call(prelude.look_up, _searched(m, x), option, default)
        return cast(Fields, m.store.at(x, known)).as_dict().get(known, default)

    return m.split(key, one)


@handles(dict.__setitem__)
def _setitem(m: Machine, x: Obj, key: Term, value: Term, /) -> None:
    key = _changed_key(m, x, key)
    m.mutate(x, _fields(m, x, m.store.at(x).as_dict() | {key: value}))
    m.store.private.note_assignment(x, key)


@handles(dict.__delitem__)
def _delitem(m: Machine, x: Obj, key: Term, /) -> None:
    _getitem(m, x, key)
    if (key := _changed_key(m, x, key)) not in (entries := m.store[x].as_dict()):
        _as_table(m, x)
    del entries[key]
    m.mutate(x, Fields.of(entries))


@handles(dict.clear)
def _clear(m: Machine, x: Obj, /) -> None:
    m.mutate(x, Fields((), ()))


@handles(dict.popitem)
def _popitem(m: Machine, x: Obj, /) -> Term:
    if not (entries := m.store[x].as_dict()):
        raise Throw(KeyError("popitem(): dictionary is empty"))
    key, value = entries.popitem()
    m.mutate(x, Fields.of(entries))
    return m.inputs.key(key), value


def entries_of_either(m: Machine, x: Union, part: slice | int) -> Items | iteration.Thunks:
    """For a view of one of several dicts or sets."""
    keys = m.split(x, lambda one: m.call(list, one))

    def check() -> None:
        m.call(prelude.require_size, x, keys)

    def item(key: Term) -> Term:
        check()
        return key if part == 0 else (key, m.call(operator.getitem, x, key))[part]

    items = iteration.as_items(m, iteration.consume(m, keys))
    return iteration.with_ending(Items(items.length, lambda i: item(items.get(i))), check)


def _entries(m: Machine, x: Obj | Union, part: slice | int) -> Items | iteration.Thunks:
    if isinstance(x, Union):
        return entries_of_either(m, x, part)
    keys = m.store.at(x, KEYS).keys

    def get(key: Term) -> Term:
        iteration.require_keys(m, x, keys)
        value = None if part == 0 else m.store.at(x, key).as_dict()[key]
        return (None if part == 1 else m.inputs.key(key), value)[part]

    return [functools.partial(get, key) for key in keys]


def _view(kind: type, part: slice | int, m: Machine, x: Obj) -> iteration.Lazy:
    return iteration.Lazy(kind, _entries, (x, part))


for _method, _part in ((dict.keys, 0), (dict.values, 1), (dict.items, slice(None))):
    declare(_method, handler=functools.partial(_view, type(_method({})), _part))


@handles(mappings.KEYS.__contains__)
def _has_key(m: Machine, view: iteration.Lazy, key: Term, /) -> Term:
    return m.call(intrinsics.is_in, key, view.sources[0])


@handles(dict.update)
def _update(m: Machine, x: Obj, pairs: Term = (), /, **more: Term) -> None:
    if is_dict(pairs):
        m.mutate(x, _fields(m, x, m.store[x].as_dict() | m.store[pairs].as_dict()))
    elif pairs != ():
        m.call(mappings.fill, x, pairs)
    if more:
        m.split(x, lambda _: m.mutate(x, Fields.of(m.store[x].as_dict() | more)))


@handles(dict.__ior__)
def _updated(m: Machine, x: Obj, y: Term, /) -> Obj:
    _update(m, x, y)
    return x


@handles(dict.__or__)
def _merged(m: Machine, x: Obj, y: Term, /) -> Term:
    return m.call(operator.ior, _dict(m, x), y) if is_dict(y) else DECLINED
