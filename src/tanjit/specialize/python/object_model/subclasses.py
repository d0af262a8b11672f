"""Subclasses of `dict` and `list`. An instance keeps its items in a plain container, which the base's methods get."""

from __future__ import annotations

import operator
from typing import Any

from tanjit.core.boundary.classes import ITEMS
from tanjit.ir import intrinsics
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.classes import extends_container, member_of
from tanjit.specialize.python.object_model import protocols, storage
from tanjit.specialize.values.objects import DECLINED, Term

_OPERATORS = ("getitem", "setitem", "delitem", "add", "iadd", "mul", "imul", "or", "ior")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_FUNCTIONS: dict[str, Any] = {f"__{name}__": getattr(operator, f"__{name}__") for name in _OPERATORS + _COMPARISONS}
_FUNCTIONS |= {"__len__": len, "__iter__": iter, "__reversed__": reversed, "__repr__": repr, "__rmul__": operator.mul}
_OF_TWO = frozenset(f"__{name}__" for name in ("add", "or", "ror", *_COMPARISONS))
"""These take only another container of the same base."""


def is_inherited(fn: object, args: tuple[Term, ...]) -> bool:
    """Whether it is a call of a container's method on an instance of a subclass."""
    owner = getattr(fn, "__objclass__", None)
    return (owner is dict or owner is list) and bool(args) and extends_container(args[0])


def call_inherited(m: Machine, fn: Any, x: Term, /, *args: Term, **keywords: Term) -> Term:
    if m.varies(x):
        return m.split(x, lambda _: call_inherited(m, fn, x, *args, **keywords))
    name, base, items = fn.__name__, fn.__objclass__, plain(m, x)
    if name == "__getattribute__":
        return m.call(object.__getattribute__, x, *args)
    if name in _OF_TWO:
        if not m.call(isinstance, args[0], base):
            return DECLINED
        args = (m.split(args[0], lambda y: plain(m, y)),)
    if name == "__init__":
        if base is list:
            m.call(list.clear, items)
        return m.call(list.extend if base is list else dict.update, items, *(args or ((),)), **keywords)
    if name == "__contains__":
        return m.call(intrinsics.is_in, *args, items)
    if name == "__ror__":
        return m.call(operator.or_, *args, items)
    if fn is dict.__getitem__ and member_of(m.call(type, x), "__missing__"):  # type: ignore[arg-type]
        return m.call(protocols.item_or_missing, x, items, *args)
    result = m.call(_FUNCTIONS.get(name, fn), items, *args, **keywords)
    return x if result is items else result


def plain(m: Machine, x: Term) -> Term:
    return storage.fields_at(m, x, ITEMS)[ITEMS] if extends_container(x) else x
