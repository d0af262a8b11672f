"""Iterators that have no length, and are stepped by calls of `next`.

for x in items:               it = iter(items)
    body             =>       while (x := next(it, DONE)) is not DONE:
                                  body
"""

from __future__ import annotations

from dataclasses import dataclass

from tanjit.core import elementwise as ew
from tanjit.core.nodes import FALSE, ONE, TRUE, Value, const
from tanjit.lib.values import Opaque, Throw, type_name, type_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.special_methods import defines
from tanjit.specialize.values.objects import Composite, Obj, Term, Union

DONE = Opaque(object())


@dataclass(frozen=True, eq=False)
class Opened(Composite):
    """An iterator on its way to a loop of ours, which is not to call its `__iter__` again."""

    iterator: Term


def is_stepped(x: Term) -> bool:
    """Whether its items come from `iter` and `next`, and not from a view with a length."""
    return isinstance(x, Obj) and defines(x, "next")


def has_own_iter(x: Term) -> bool:
    """Whether it is an instance whose `__iter__` is code to compile."""
    kind = type_of(x)
    if not isinstance(x, Obj) or kind in (list, dict) or not hasattr(kind, "__iter__"):
        return False
    return defines(x, "next") or not hasattr(kind, "__next__")


def opened(m: Machine, x: Term) -> Term:
    """What a loop over `x` takes its items from, once any `__iter__` of a user's has been called."""
    if isinstance(x, Opened):
        return x.iterator
    if not has_own_iter(x):
        return m.call(iter, x) if is_stepped(x) and not isinstance(x, Obj) else x
    return m.split(m.call(m.call(getattr, x, "__iter__")), _as_iterator)


def _as_iterator(x: Term) -> Term:
    if not (is_stepped(x) or hasattr(type_of(x), "__next__")):
        raise Throw(TypeError(f"iter() returned non-iterator of type '{type_name(x)}'"))
    return x


def pull(m: Machine, iterator: Term) -> tuple[Value, Term]:
    """Whether there is another item, and what it is if so."""
    b, item = m.b, m.call(next, iterator, DONE)
    options = item.options if isinstance(item, Union) else ()
    k = next((k for k, option in enumerate(options) if option is DONE), None)
    if k is None or not isinstance(item, Union):
        return FALSE if item is DONE else TRUE, item
    others = (*options[:k], *options[k + 1 :])
    tag = b.where(b.emit(ew.LESS, const(k), item.tag), b.subtract(item.tag, ONE), item.tag)
    return b.emit(ew.NOT_EQUAL, item.tag, const(k)), Union(tag, others) if others[1:] else others[0]
