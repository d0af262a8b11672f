"""`setattr` and `delattr`."""

from __future__ import annotations

import functools
import operator
import threading
from types import SimpleNamespace
from typing import Any

from tanjit.core.boundary.classes import ITEMS, OWN_DICT, has_dict, is_users
from tanjit.core.boundary.interface import Attribute, Fixed
from tanjit.errors import CompileError
from tanjit.lib.python.collections import ADOPTED, ORIGINALS
from tanjit.lib.registry import declare
from tanjit.lib.values import Array, Throw, type_name, type_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.attributes import as_name
from tanjit.specialize.python.classes import member_of, owner_of
from tanjit.specialize.python.closures import attributes_for
from tanjit.specialize.python.object_model import descriptors, storage
from tanjit.specialize.python.object_model.storage import MISSING
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Fields, Func, KnownFunction, Obj, Term


@handles(setattr, passive=True)
def _setattr(m: Machine, x: Term, name: Term, value: Term, /) -> Term:
    return m.split(name, lambda key: m.split(x, lambda one: _assign(m, one, as_name(m, key), value)))


def _assign(m: Machine, x: Term, name: str, value: Term) -> None:
    if storage.is_instance(x, m) and (type(m.inputs.actual.get(x)) not in ADOPTED or hasattr(x.stands_for, "PATTERN")):
        m.call(descriptors.special(m, x, "__setattr__"), name, value)
    elif isinstance(x, Array) and name in ("real", "imag", "flat"):
        if name == "imag" and x.ref.dtype.kind != "c":
            raise Throw(TypeError("array does not have imaginary part to set"))
        m.call(operator.setitem, m.call(getattr, x, name), slice(None) if name == "flat" else ..., value)
    elif isinstance(x, Func) and name not in ("__code__", "__defaults__", "__kwdefaults__", "__dict__"):
        storage.write(m, attributes_for(m, x), name, value)
    elif isinstance(x, KnownFunction) and not name.startswith("__") and (x.function, name) not in m.inputs.left_out:
        m.inputs.is_now(x.source, x.function)
        _set_variable(m, x.function, name, value)
    elif isinstance(x, type) and is_users(x) and _is_class_variable(x, name, value):
        _set_variable(m, x, name, value)
    else:
        raise CompileError(f"setting an attribute of a `{type_name(x)}` can't be compiled", "Set it before the call.")


def _set_variable(m: Machine, owner: Any, name: str, value: Term) -> None:
    if name not in vars(owner):
        cause = f"giving `{owner.__name__}` the new attribute `{name}` can't be compiled"
        raise CompileError(cause, "Give it a first value before the call.")
    if (place := Attribute(Fixed(owner), name)) in m.inputs.profile.rebound:
        raise CompileError(f"a call into Python assigns to `{owner.__name__}.{name}` too", "Assign it in one place.")
    storage.set_variable(m, owner, name, value, m.inputs.load(place, vars(owner)[name]))


def _is_class_variable(kind: type, name: str, value: Term) -> bool:
    """Whether the assignment changes no method, and so no lookup but that of the name."""
    if name.startswith("__") or descriptors.is_hooked(type(kind), "__setattr__") or member_of(type(kind), name):
        return False
    return not any(hasattr(other, "__get__") for other in (type(member_of(kind, name)), type_of(value)))


@handles(delattr)
def _delattr(m: Machine, x: Term, name: Term, /) -> None:
    if not storage.is_instance(x, m) or x.stands_for in ORIGINALS:
        raise CompileError(f"deleting an attribute of a `{type_name(x)}` can't be compiled", "Set it to None.")
    m.call(descriptors.special(m, x, "__delattr__"), as_name(m, name))


def _plainly(method: str, m: Machine, x: Term, given: Term, /, *value: Term) -> None:
    """`object.__setattr__`, or with no value `object.__delattr__`. `method` is the descriptor's for the same."""
    kind, name = type_of(x), as_name(m, given)
    member = member_of(kind, name)
    if not storage.is_instance(x, m) or name == "__class__":
        raise CompileError(f"changing `{name}` of this `{type_name(x)}` can't be compiled", "Make a new object.")
    if name == "__dict__":
        _become_own_dict(m, x, *value)
    elif descriptors.has_own(member, method) or isinstance(member, property):
        descriptor = descriptors.loaded(m, owner_of(kind, name) or kind, name)
        m.call(descriptors.special(m, descriptor, method), x, *value)
    elif hasattr(type(member), method) and not isinstance(member, descriptors.FIELD):
        raise descriptors.descriptor_refusal(name)
    elif not isinstance(member, descriptors.FIELD) and (
        not has_dict(kind) or hasattr(type(member), "__set__") or hasattr(type(member), "__delete__")
    ):
        raise Throw(AttributeError(f"can't change attribute '{name}' of '{type_name(x)}' object"))
    elif value:
        storage.write(m, x, name, *value)
    elif storage.read(m, x, name) is MISSING:
        raise Throw(AttributeError(f"'{type_name(x)}' object has no attribute '{name}'"))
    else:
        storage.discard(m, x, name)


def _become_own_dict(m: Machine, x: Obj, value: Term = None) -> None:
    """`self.__dict__ = self`, by which a dict's entries are its attributes too."""
    fields = storage.fields_of(m, x)
    if value is not x or not issubclass(x.stands_for, dict) or fields.keys() - {ITEMS, OWN_DICT}:
        raise CompileError("replacing an object's `__dict__` can't be compiled", "Use its `update`.")
    m.mutate(x, Fields.of(fields | {OWN_DICT: True}))


for _base in (object, BaseException, SimpleNamespace, threading.local):
    declare(_base.__setattr__, handler=functools.partial(_plainly, "__set__"), passive=True)
    declare(_base.__delattr__, handler=functools.partial(_plainly, "__delete__"))
