"""The lists inside a hash table, its views, and the calls that reach it."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Value
from tanjit.ir import intrinsics
from tanjit.lib.conversions import index
from tanjit.lib.python.collections import ORIGINALS, LongTuple, as_index
from tanjit.lib.python.hashed import primitives
from tanjit.lib.values import Array, Items, Throw, number, type_of
from tanjit.naming import module_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import iteration
from tanjit.specialize.python import lists, prelude
from tanjit.specialize.python.hashed import hashes
from tanjit.specialize.python.predicates import truth
from tanjit.specialize.python.special_methods import defines
from tanjit.specialize.registry import handles
from tanjit.specialize.values import joins
from tanjit.specialize.values.objects import DECLINED, Growing, Listed, Obj, Term, Union

_EQUALITIES = (operator.eq, operator.ne, prelude.matches)
_BY_KEY = {operator.getitem: "getitem", operator.setitem: "setitem", operator.delitem: "delitem"}


def intercept(m: Machine, fn: Callable[..., Any], args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    """Take with no split a use of a key, or a comparison of strings. Give an imitation the methods of its original."""
    if len(args) == 2 and isinstance(args[0], Union) and fn in _EQUALITIES and all(map(joins.strings_in, args)):
        equal = hashes.are_equal(m, *args)
        return number(m.b.emit(ew.NOT, equal) if fn is operator.ne else equal, weak=True)
    if args and _are_objects(args[0]) and module_name(fn).startswith("tanjit.lib.python."):
        return m.split(args[0], lambda one: m.call(fn, one, *args[1:], **keywords))
    if fn in _BY_KEY and len(args) > 1 and isinstance(args[0], Array) and type_of(args[1]) is LongTuple:
        return m.call(fn, args[0], m.call(as_index, args[1], args[0].ref.rank), *args[2:])
    args = args[::-1] if (is_test := fn is intrinsics.is_in) else args
    if not args or not isinstance(x := args[0], Obj) or x.stands_for not in ORIGINALS or m.varies(x):
        return DECLINED
    if (name := "contains" if is_test else _BY_KEY.get(fn)) and defines(x, name):
        result = m.call(m.call(getattr, x, f"__{name}__"), *args[1:])
        return number(truth(m, result), weak=True) if is_test else result
    if getattr(fn, "__objclass__", None) is ORIGINALS[x.stands_for] and fn.__name__ in dir(x.stands_for):
        return m.call(m.call(getattr, x, fn.__name__), *args[1:], **keywords)
    return DECLINED


def _are_objects(x: Term) -> bool:
    return isinstance(x, Union) and all(isinstance(option, Obj) for option in x.options)


def _unless_empty(m: Machine, x: Obj) -> Listed | Growing:
    """The contents of a list of a table's, on a path that takes an item of it."""
    contents: Listed | Growing = m.store[x]
    if isinstance(contents, Listed) and not contents.items:
        raise Throw(IndexError("list index out of range"))
    return contents


@handles(primitives.at)
def _at(m: Machine, x: Obj, k: Term) -> Term:
    contents, i = _unless_empty(m, x), index(m.b, k)
    if isinstance(contents, Listed):
        return iteration.pick(m, contents.items, i)
    return m.store.attach(joins.fetch(m.b, contents, i), frozen=True)


@handles(primitives.put, passive=True)
def _put(m: Machine, x: Obj, k: Term, item: Term) -> None:
    _unless_empty(m, x)
    items, record = lists.growing(m, x, item)
    m.b.perform(ops.SET, items, index(m.b, k), *record)


@handles(primitives.refill)
def _refill(m: Machine, x: Obj, count: Term, item: Term) -> Obj:
    b, (items, record) = m.b, lists.growing(m, x, item)
    b.repeat(b.emit(ops.LENGTH, items), lambda _: b.perform(ops.POP, items)[:0])
    b.repeat(index(b, count), lambda _: b.perform(ops.PUSH, items, *record))
    return x


@handles(primitives.at_run_time)
def _at_run_time(m: Machine, x: Obj) -> Obj:
    if isinstance(contents := m.store[x], Listed) and len(contents.items) > 1:
        lists.growing(m, x, contents.items[0])
    return x


@handles(primitives.made_for)
def _made_for(m: Machine, owner: Obj, factory: Term) -> Term:
    with m.store.making(m.store.boxes.origin_of(owner)):
        return m.call(factory)


def _entries(m: Machine, table: Term, item: Term) -> Items | iteration.Thunks:
    size, changes = m.call(len, table), m.call(getattr, table, "_changes")
    found = _refill(m, lists.new_list(m), 1, -1)

    def check() -> None:
        m.call(m.call(getattr, table, "_require_unchanged"), size, changes)

    def get(i: Value) -> Term:
        check()
        return m.call(item, table, m.call(m.call(getattr, table, "_number"), found, number(i, weak=True)))

    return iteration.with_ending(Items(index(m.b, size), get), check)


@handles(primitives.view)
def _view(m: Machine, kind: type, table: Term, item: Term) -> Term:
    return iteration.Lazy(kind, _entries, (table, item))
