"""Dicts, whose keys are known at compile time."""

from __future__ import annotations

import functools
from typing import cast

from tanjit.ir import intrinsics
from tanjit.lib.conversions import constant
from tanjit.lib.registry import declare
from tanjit.lib.values import NeedsConstant, Throw
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import iteration
from tanjit.specialize.iterables.iteration import spelled
from tanjit.specialize.python import prelude
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import DECLINED, Fields, Obj, Term, is_constant, is_dict


def _key(m: Machine, key: Term) -> Term:
    known = key if is_constant(key) else constant(m.b, key, "a dict's key")
    if not is_constant(known):
        raise NeedsConstant("a dict's key must be known at compile time", "Use literal keys, or an array.")
    return known


def _pair(m: Machine, x: Term) -> tuple[Term, Term]:
    if len(items := spelled(m, x)) != 2:
        raise Throw(ValueError(f"dictionary update sequence element has length {len(items)}; 2 is required"))
    return items[0], items[1]


@handles(intrinsics.make_dict, passive=True)
def _make_dict(m: Machine, *pairs: Term) -> Obj:
    return m.store.new(dict, Fields.of({_key(m, key): x for key, x in zip(pairs[::2], pairs[1::2])}))


@handles(dict, dict.copy)
def _dict(m: Machine, pairs: Term = (), /, **more: Term) -> Obj:
    if isinstance(pairs, Obj) and not is_dict(pairs) and hasattr(pairs.stands_for, "keys"):
        return cast(Obj, m.call(dict, m.call(prelude.entries_of, pairs), **more))
    given = m.store[pairs].as_dict() if is_dict(pairs) else dict(_pair(m, pair) for pair in spelled(m, pairs))
    return m.store.new(dict, Fields.of({_key(m, key): x for key, x in given.items()} | more))


@handles(dict.__len__)
def _length(m: Machine, x: Obj, /) -> int:
    return len(m.store[x].keys)


@handles(dict.__getitem__)
def _getitem(m: Machine, x: Obj, key: Term, /) -> Term:
    entries: dict[Term, Term] = m.store[x].as_dict()
    if (key := _key(m, key)) not in entries:
        raise Throw(KeyError(key))
    return entries[key]


@handles(dict.__setitem__)
def _setitem(m: Machine, x: Obj, key: Term, value: Term, /) -> None:
    m.mutate(x, Fields.of(m.store[x].as_dict() | {_key(m, key): value}))


@handles(dict.__delitem__)
def _delitem(m: Machine, x: Obj, key: Term, /) -> None:
    _getitem(m, x, key)
    m.mutate(x, Fields.of({k: value for k, value in m.store[x].as_dict().items() if k != _key(m, key)}))


def _entries(m: Machine, x: Obj, part: slice | int) -> iteration.Thunks:
    keys = m.store[x].keys

    def get(key: Term) -> Term:
        iteration.require_keys(m, x, keys)
        return (key, m.store[x].as_dict()[key])[part]

    return [functools.partial(get, key) for key in keys]


def _view(kind: type, part: slice | int, m: Machine, x: Obj) -> iteration.Lazy:
    return iteration.Lazy(kind, _entries, (x, part))


for _method, _part in ((dict.keys, 0), (dict.values, 1), (dict.items, slice(None))):
    declare(_method, handler=functools.partial(_view, type(_method({})), _part))


@handles(dict.get, passive=True)
def _get(m: Machine, x: Obj, key: Term, default: Term = None, /) -> Term:
    return cast(Fields, m.store[x]).as_dict().get(_key(m, key), default)


@handles(dict.update)
def _update(m: Machine, x: Obj, pairs: Term = (), /, **more: Term) -> None:
    new = _dict(m, pairs, **more)
    m.split(new, lambda one: m.mutate(x, Fields.of(m.store[x].as_dict() | m.store[cast(Obj, one)].as_dict())))


@handles(dict.__ior__)
def _updated(m: Machine, x: Obj, y: Term, /) -> Obj:
    _update(m, x, y)
    return x


@handles(dict.__or__)
def _merged(m: Machine, x: Obj, y: Term, /) -> Term:
    return _updated(m, _dict(m, x), y) if is_dict(y) else DECLINED
