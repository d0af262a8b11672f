"""Iterators that have no length, and are stepped by calls of `next`.

    for x in items:               it = iter(items)
        body             =>       while (x := next(it, DONE)) is not DONE:
                                      body

They are generators, instances of classes with a `__next__`, and opaque objects.
"""

from __future__ import annotations

from dataclasses import dataclass
from types import GeneratorType

from tanjit.core.boundary.classes import is_plain_class
from tanjit.core.nodes import Value
from tanjit.errors import CompileError
from tanjit.lib.values import Opaque, Throw, number, type_name, type_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import stepwise
from tanjit.specialize.python.object_model import protocols
from tanjit.specialize.registry import handles
from tanjit.specialize.values.held import is_iterated_by_python
from tanjit.specialize.values.objects import Composite, Obj, Term
from tanjit.specialize.values.options import without
from tanjit.specialize.values.origins import Origin, Restart

DONE = Opaque(object())


@dataclass(frozen=True, eq=False)
class Opened(Composite):
    """An iterator on its way to a loop of ours, which is not to call its `__iter__` again."""

    iterator: Term


def is_stepped(x: Term) -> bool:
    """Whether its items come from `iter` and `next`, and not from a view with a length."""
    return x.stands_for is GeneratorType or _has_own_next(x) if isinstance(x, Obj) else is_iterated_by_python(x)


def _has_own_next(x: Obj) -> bool:
    return hasattr(x.stands_for, "__next__") and is_plain_class(x.stands_for)


def has_own_iter(x: Term) -> bool:
    """Whether it is an instance whose `__iter__` is code to compile."""
    kind = type_of(x)
    if not isinstance(x, Obj) or kind in (list, dict) or not hasattr(kind, "__iter__"):
        return False
    return _has_own_next(x) or not hasattr(kind, "__next__")


def opened(m: Machine, x: Term) -> Term:
    """What a loop over `x` takes its items from, once any `__iter__` of a user's has been called."""
    if isinstance(x, Opened):
        return x.iterator
    if isinstance(x, Obj) and m.store.has_escaped(x):
        return m.call(iter, x)
    if isinstance(x, Obj) and hasattr(x.stands_for, "__getitem__") and not hasattr(x.stands_for, "__iter__"):
        return m.call(protocols.by_index, x)
    if isinstance(x, Obj) and m.store.is_stepped(x):
        return m.call(stepwise.live_items, x)
    if not has_own_iter(x):
        return m.call(iter, x) if is_stepped(x) and not isinstance(x, Obj) else x
    return m.split(m.call(m.call(getattr, x, "__iter__")), _as_iterator)


def leave_to_python(m: Machine, x: Obj) -> None:
    """For an object that Python is to get. If it is a view or a generator, start again and have Python make it."""
    is_ours = hasattr(x.stands_for, "__next__") and not _has_own_next(x) and not m.store.has_escaped(x)
    if is_ours and x.origin and not x.origin.root.is_pythons and not m.fallback.is_strict:
        x.origin.root.is_pythons = True
        raise Restart


def require_native(origin: Origin | None, kind: type) -> None:
    if origin and origin.root.is_pythons:
        raise CompileError(
            f"a `{kind.__name__}` that is returned or handed to Python can't be compiled", "Make a list of it."
        )


def reopened(iterator: Term) -> Term:
    """What `opened` gives `iterator` for."""
    return iterator if type_of(iterator) is GeneratorType else Opened(iterator)


def _as_iterator(x: Term) -> Term:
    if not (is_stepped(x) or hasattr(type_of(x), "__next__")):
        raise Throw(TypeError(f"iter() returned non-iterator of type '{type_name(x)}'"))
    return x


@handles(stepwise.pulled, passive=True)
def _pulled(m: Machine, iterator: Term, /) -> tuple[Term, Term]:
    more, item = pull(m, iterator.iterator if isinstance(iterator, Opened) else iterator)
    return number(more, weak=True), None if item is DONE else item


def pull(m: Machine, iterator: Term) -> tuple[Value, Term]:
    """Whether there is another item, and what it is if so."""
    return without(m.b, m.call(next, iterator, DONE), DONE)
