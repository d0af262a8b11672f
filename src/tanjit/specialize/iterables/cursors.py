"""A cursor that is advanced anywhere but at the head of its own loop, as edited IR may do.

It is an object in the store that holds its position and its item, so any loop or branch can carry it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from tanjit.core import elementwise as ew
from tanjit.core.nodes import ONE
from tanjit.ir import intrinsics
from tanjit.lib.conversions import scalar
from tanjit.lib.values import Items, Num, Throw, number, type_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import iteration, stepping
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Composite, Obj, Term


@dataclass(frozen=True, eq=False)
class _Place(Composite):
    items: Items
    finish: Callable[[], None]
    taken: Num
    item: Term
    static = 2


@dataclass(frozen=True, eq=False)
class _Stepping(Composite):
    iterator: Term
    item: Term


def open_cursor(m: Machine, source: Term, /) -> Term:
    def opened(option: Term) -> Obj:
        if stepping.is_stepped(option):
            return m.store.new(intrinsics.Cursor, _Stepping(option, intrinsics.UNDEFINED))
        items, finish = iteration.begin(m, option)
        return m.store.new(intrinsics.Cursor, _Place(iteration.as_items(m, items), finish, 0, intrinsics.UNDEFINED))

    return m.split(source, lambda x: m.split(stepping.opened(m, x), opened))


def _place(m: Machine, cursor: Term) -> _Place | _Stepping:
    if not isinstance(cursor, Obj) or not isinstance(place := m.store[cursor], _Place | _Stepping):
        raise Throw(AttributeError(f"a '{type_name(cursor)}' object is not a cursor"))
    return place


@handles(intrinsics.advance)
def _advance(m: Machine, cursor: Term) -> Term:
    b, place = m.b, _place(m, cursor)
    if isinstance(place, _Stepping):
        more, item = stepping.pull(m, place.iterator)
        m.mutate(cast(Obj, cursor), _Stepping(place.iterator, item))
        return number(more, weak=True)
    i = scalar(b, place.taken)
    more = b.emit(ew.LESS, i, place.items.length)

    def exhausted() -> Term:
        place.finish()
        return intrinsics.UNDEFINED

    item = m.choose(more, lambda: place.items.get(i), exhausted)
    taken = number(b.where(more, b.add(i, ONE), i), weak=True)
    m.mutate(cast(Obj, cursor), _Place(place.items, place.finish, taken, item))
    return number(more, weak=True)


@handles(intrinsics.current)
def _current(m: Machine, cursor: Term) -> Term:
    return _place(m, cursor).item
