"""Sets of constants. Such a set is its history, which Python's own sets go through again to answer any question.

    s = {"a"}; s.add("b")          History(set.add, (History(set, (("a",),)), "b"))

So each operation has Python's result, and a loop has its order. A member that is known only at run time makes hash
tables of all the sets from that origin.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn, cast

import numpy as np

from tanjit.core.boundary.interface import told_apart
from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.lib.python import collections
from tanjit.lib.python.hashed import primitives
from tanjit.lib.python.hashed.mappings import ITEMS, KEYS, Dict
from tanjit.lib.python.hashed.sets import UNKNOWN_ORDER, FrozenSet, Set
from tanjit.lib.python.hashed.tables import LEAST_SLOTS
from tanjit.lib.registry import declare
from tanjit.lib.values import Items, NeedsConstant, Throw, type_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import iteration
from tanjit.specialize.python import dicts, prelude
from tanjit.specialize.python.object_model.protocols import Attributes
from tanjit.specialize.registry import handles
from tanjit.specialize.values.joins import ABSENT
from tanjit.specialize.values.objects import DECLINED, History, Listed, Obj, Term, Union, is_dict, is_set

_OF_A_MEMBER = ("add", "discard", "remove", "__contains__")
_IN_PLACE = ("__ior__", "__iand__", "__isub__", "__ixor__")
_OPERATORS = ("or", "and", "sub", "xor", "ror", "rand", "rsub", "rxor", "eq", "ne", "lt", "le", "gt", "ge")


class _NotConstant(Exception):
    pass


def replayed(x: Any) -> Any:
    return x.made() if isinstance(x, History) else x


def _history(function: Callable[..., Any], *args: Any) -> History:
    return History(function, args, told_apart(args))


def _in_order(history: History) -> tuple[Any, ...]:
    return tuple(replayed(history))


def _has_order(x: Any) -> bool:
    """A `frozenset` may be the compiler's, for a display of constants, and then its table depends on how the code was
    loaded. That can't show if no two members want one slot of the smallest table."""
    if isinstance(x, History):
        return x.function is not History.given and all(map(_has_order, x.args))
    if not isinstance(x, frozenset):
        return True
    is_small = len(x) <= LEAST_SLOTS // 2 and all(type(member) is int for member in x)
    return is_small and len({hash(member) % LEAST_SLOTS for member in x}) == len(x)


def members_in_order(m: Machine, history: History) -> tuple[Term, ...]:
    if history.function is History.given:
        return cast(tuple[Term, ...], history.args[0])
    if len(members := _in_order(history)) < 2:
        return members
    if not _has_order(history):
        raise CompileError(*UNKNOWN_ORDER)
    return cast(tuple[Term, ...], m.inputs.ask(_in_order, history))


def _member(m: Machine, x: Term) -> Term:
    if m.varies(x) or (known := dicts.known_key(m, x)) is ABSENT:
        raise _NotConstant
    return known


def _source(m: Machine, x: Term) -> Any:
    """An iterable, in the terms of a history. Python treats a set, a dict and any other each in its own way."""
    if is_set(x) or isinstance(x, frozenset):
        return m.store[x] if isinstance(x, Obj) else x
    if type_of(x) is Attributes:
        x = m.call(Attributes.copy, x)
    if is_dict(x) and not m.varies(x):
        return _history(dict.fromkeys, tuple(_member(m, m.inputs.key(key)) for key in m.store[x].keys))
    if type_of(x) in collections.ORIGINALS and issubclass(cast(type, m.call(type, x)), set | frozenset | dict):
        raise _NotConstant
    items = x if isinstance(x, tuple) else m.store[cast(Obj, m.call(list, x))]
    if not isinstance(items, tuple | Listed):
        raise _NotConstant
    return tuple(_member(m, item) for item in (items if isinstance(items, tuple) else items.items))


def _as_table(m: Machine, x: Obj) -> NoReturn:
    m.origins.require_table(m.store.boxes.origin_of(x))
    raise NeedsConstant("a member of this set must be known at compile time", "Use literal members, or an array.")


def _new(m: Machine, make: Callable[[], History], table: Callable[[], Term], can_retry: bool = False) -> Term:
    origin = m.store.origin(set)
    if origin.hashed:
        return table()
    try:
        return m.store.new(set, make(), origin)
    except _NotConstant:
        if can_retry and m.store.hashes_from_now(origin):
            return table()
        _as_table(m, Obj(set, origin=origin))


@handles(set)
def _set(m: Machine, iterable: Term = (), /) -> Term:
    is_reusable = type_of(iterable) in (list, tuple, range, np.ndarray, Dict, Set)
    return _new(m, lambda: _history(set, _source(m, iterable)), lambda: m.call(Set, iterable), is_reusable)


@handles(frozenset)
def _frozenset(m: Machine, iterable: Term = (), /) -> Term:
    origin = m.store.origin(frozenset)
    if origin.hashed:
        return m.call(FrozenSet, iterable)
    try:
        return cast(Term, frozenset(replayed(_source(m, iterable))))
    except _NotConstant:
        _as_table(m, Obj(frozenset, origin=origin))


def _method(function: Any, m: Machine, x: Term, /, *given: Term) -> Term:
    name = function.__name__
    if not is_set(x):
        return DECLINED
    if name.strip("_").removeprefix("i") in _OPERATORS and not m.call(isinstance, given[0], (set, frozenset)):
        return DECLINED
    try:
        args = [(_member if name in _OF_A_MEMBER else _source)(m, arg) for arg in given]
    except _NotConstant:
        if (origin := m.store.boxes.origin_of(x)) and origin.is_given:
            m.origins.require_table(origin)
        if name == "__contains__" and len(members := _any_order(m, x)) <= iteration.LONG:
            return m.call(prelude.has_key, members, *given)
        _as_table(m, x)
    before, history = m.store[x], _history(function, m.store[x], *args)
    changed = replayed(before)
    if name == "pop" and changed:
        members_in_order(m, _history(set.copy, before) if before.function is History.given else before)
        m.inputs.ask(_in_order, history)
    try:
        result = function(changed, *map(replayed, args))
    except (KeyError, TypeError) as error:
        raise Throw(error) from None
    if not History.changes(function):
        if not isinstance(result, set):
            return cast(Term, result)
        return _new(m, lambda: history, lambda: _as_table(m, x))
    if name not in _OF_A_MEMBER or len(changed) != len(replayed(before)):
        m.mutate(x, history)
    return x if name in _IN_PLACE else cast(Term, result)


_PUBLIC = [name for name, member in vars(set).items() if name[0] != "_" and inspect.ismethoddescriptor(member)]
for _name in (*_PUBLIC, *_IN_PLACE, "__len__", "__contains__", *(f"__{name}__" for name in _OPERATORS)):
    declare(vars(set)[_name], handler=functools.partial(_method, vars(set)[_name]), passive=_name in _OF_A_MEMBER)


@handles(frozenset.__contains__, passive=True)
def _has_member(m: Machine, members: frozenset[Any], key: Term, /) -> Term:
    if not m.varies(key) and (known := dicts.known_key(m, key)) is not ABSENT:
        return known in members
    if len(members) > iteration.LONG and type_of(table := m.inputs.containers.table_of(members)) is Set:
        return m.call(intrinsics.is_in, key, table)
    return m.call(prelude.has_key, m.inputs.literal(_any_order(m, members)), key)


@handles(set.__iter__)
def _iter(m: Machine, x: Obj, /) -> Term:
    return m.call(iter, iteration.Lazy(list, _members, (x,)))


def _members(m: Machine, x: Obj | Union) -> Items | iteration.Thunks:
    if isinstance(x, Union):
        return dicts.entries_of_either(m, x, 0)
    history = m.store[x]
    members = members_in_order(m, history)

    def check() -> None:
        if not m.varies(x) and len(replayed(m.store[x])) != len(members):
            raise Throw(RuntimeError("Set changed size during iteration"))
        if m.varies(x) or m.store[x].identity != history.identity:
            _as_table(m, x)

    def get(member: Term) -> Term:
        check()
        return member

    return iteration.with_ending([functools.partial(get, member) for member in members], check)


def _any_order(m: Machine, x: Any) -> tuple[Term, ...]:
    """The same in each process."""
    return tuple(sorted(replayed(m.store[x]) if isinstance(x, Obj) else x, key=repr))


@handles(collections.in_any_order)
def _in_any_order(m: Machine, x: Term) -> Term:
    if is_set(x) or isinstance(x, frozenset):
        return _any_order(m, x)
    return m.call(m.call(getattr, x, "_live")) if type_of(x) in (Set, FrozenSet) else x


@handles(primitives.as_table)
def _table(m: Machine, x: Term) -> Term:
    return _as_table(m, x) if is_set(x) else x


@handles(primitives.unordered)
def _unordered(m: Machine, x: Obj) -> Obj:
    if is_set(x):
        m.mutate(x, _history(set, _history(History.given, tuple(replayed(m.store[x])))))
    else:
        m.call(setattr, x, "_is_exact", False)
    return x


def _of_view(name: str, m: Machine, view: Term, other: Term, /) -> Term:
    return m.call(prelude.combine_as_sets, name, view, other)


for _name in _OPERATORS:
    for _view in (KEYS, ITEMS):
        declare(vars(_view)[f"__{_name}__"], handler=functools.partial(_of_view, f"__{_name}__"))
