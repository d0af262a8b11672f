"""Copy an instance whose class takes part in that: a new one gets the state and the items."""

from __future__ import annotations

import operator
from collections.abc import Callable

from tanjit.core.boundary.classes import has_dict, slot_names
from tanjit.errors import CompileError
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.classes import extends_container
from tanjit.specialize.python.object_model import protocols, storage
from tanjit.specialize.python.object_model.descriptors import class_attribute, is_hooked, special
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Obj, Term

_HOOKS = ("__new__", "__getstate__", "__setstate__")


def takes_part(x: Obj) -> bool:
    kind = x.stands_for
    if any(is_hooked(kind, name) for name in ("__reduce__", "__reduce_ex__", "__getnewargs__", "__getnewargs_ex__")):
        return False  # the caller refuses these
    return extends_container(x) or any(is_hooked(kind, name) for name in _HOOKS)


def blank_like(m: Machine, x: Obj) -> Term:
    return m.call(class_attribute(m, x.stands_for, "__new__"), x.stands_for)


def fill(m: Machine, made: Term, x: Obj, part: Callable[[Term], Term]) -> Term:
    """`part` copies the state and each item, or leaves them as they are."""
    kind = x.stands_for
    state = m.call(special(m, x, "__getstate__"))
    if state is not None and is_hooked(kind, "__setstate__"):
        m.call(special(m, made, "__setstate__"), part(state))
    elif state is not None:
        m.call(m.call(getattr, m.call(vars, made), "update"), part(state))
    if issubclass(kind, dict):
        for key, value in map(m.tuple_of, m.tuple_of(m.call(m.call(getattr, x, "items")))):
            m.call(operator.setitem, made, part(key), part(value))
    elif issubclass(kind, list):
        m.call(protocols.append_each, made, part(m.call(list, x)))
    return made


@handles(object.__getstate__)
def _getstate(m: Machine, x: Obj, /) -> Term:
    if not storage.is_instance(x, m) or slot_names(x.stands_for) or not has_dict(x.stands_for):
        raise CompileError(f"the state of this `{x.stands_for.__name__}` can't be compiled", "Copy its fields.")
    state = m.call(dict, m.call(vars, x))
    return state if m.call(len, state) else None
