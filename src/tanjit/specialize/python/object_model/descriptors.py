"""What a class has under a name, bound as its `__get__` would bind it."""

from __future__ import annotations

import functools
import inspect
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodType
from typing import Any, cast

from tanjit.core.boundary.classes import has_dict, is_plain_class, is_users, namespace_of
from tanjit.core.boundary.interface import Attribute, Entry, Fixed, Members
from tanjit.errors import CompileError
from tanjit.lib.values import Throw, type_of
from tanjit.naming import in_library, module_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.classes import is_generated, member_of, owner_of
from tanjit.specialize.python.object_model import protocols, storage
from tanjit.specialize.python.object_model.storage import MISSING
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Obj, Partial, Term

FIELD = MemberDescriptorType | GetSetDescriptorType
"""The descriptors of what an instance stores."""
_OF_METHODS = (functools.partialmethod, functools.singledispatchmethod)


def class_attribute(m: Machine, kind: type, name: str, instance: Term = MISSING, after: type | None = None) -> Term:
    """The attribute of `kind`, or of its `instance` where that has none of its own. `after` is as in `super`."""
    bases = kind.__mro__[kind.__mro__.index(after) + 1 :] if after else kind.__mro__
    owner = next((base for base in bases if name in vars(base)), None)
    if owner is None:
        return MISSING
    member, bound = vars(owner)[name], () if instance is MISSING else (instance,)
    if is_generated(owner, name):
        m.inputs.member(owner, name)
        first = (kind,) if isinstance(member, classmethod) else () if isinstance(member, staticmethod) else bound
        return Partial(MethodType if first else FunctionType, protocols.generated, (owner, name, *first))
    if has_own(member, "__get__"):
        return m.call(special(m, loaded(m, owner, name), "__get__"), None if instance is MISSING else instance, kind)
    if isinstance(member, staticmethod | classmethod):
        function = m.inputs.literal(m.inputs.member(owner, name).__func__)
        return function if isinstance(member, staticmethod) else Partial(MethodType, function, (kind,))
    if not bound or not hasattr(type(member), "__get__"):
        return loaded(m, owner, name)
    if isinstance(member, FIELD):
        return storage.read(m, instance, name)
    if isinstance(member, property):
        return _get_property(m, m.inputs.member(owner, name), instance)
    if isinstance(member, functools.cached_property) and isinstance(instance, Obj) and has_dict(kind):
        value = m.call(m.inputs.literal(m.inputs.member(owner, name).func), instance)
        storage.write(m, instance, member.attrname, value)
        return value
    if isinstance(member, _OF_METHODS):
        return _method_helper(m, m.inputs.member(owner, name), instance)
    if not callable(member):
        raise descriptor_refusal(name)
    return Partial(MethodType, loaded(m, owner, name), bound)


def loaded(m: Machine, owner: type, name: str) -> Term:
    """What the class itself has, unbound."""
    member = vars(owner)[name]
    if in_library(module_name(owner)):
        return m.inputs.of_library(member)
    if (assigned := storage.variable(m, owner, name)) is not MISSING:
        return assigned
    is_bound = hasattr(type(member), "__get__") and not isinstance(member, FunctionType)
    if is_bound or inspect.isdatadescriptor(member_of(type(owner), name)):  # as `type` has for `__name__`
        return m.inputs.load(Entry(Members(namespace_of(owner), owner), name), member)
    return m.inputs.load(Attribute(Fixed(owner), name), member)


def has_own(descriptor: object, method: str) -> bool:
    """Whether the user wrote this method of a descriptor, in a class that compiled code can look into."""
    kind = type(descriptor)
    if not is_users(descriptor) or not isinstance(member_of(kind, method), FunctionType):
        return False
    if module_name(kind).startswith("numba."):  # its functions are compiled from their source
        return False
    return is_plain_class(kind) or issubclass(kind, property | staticmethod | classmethod)


def runs_code(member: object) -> bool:
    """Whether to read it through an instance may run Python, and so raise an `AttributeError`."""
    return isinstance(member, property | functools.cached_property) or has_own(member, "__get__")


def is_hooked(kind: type, name: str) -> bool:
    """Whether the class has a special method of this name other than the builtin one."""
    owner = owner_of(kind, name)
    return owner is not None and (is_users(owner) or inspect.isfunction(vars(owner)[name]))


@handles(protocols.special, passive=True)
def special(m: Machine, x: Term, name: str) -> Term:
    return m.split(x, lambda y: class_attribute(m, type_of(y), name, y))


@handles(property.__get__)
def _get_property(m: Machine, member: property, instance: Term, kind: Term = None, /) -> Term:
    if instance is None:
        return cast(Term, member)
    if member.fget is None:
        raise Throw(AttributeError("this property has no getter"))
    return m.call(m.inputs.literal(member.fget), instance)


@handles(property.__set__, passive=True)
def _set_property(m: Machine, member: property, instance: Term, value: Term, /) -> None:
    if member.fset is None:
        raise Throw(AttributeError(f"this property of '{type_of(instance).__name__}' object has no setter"))
    m.call(m.inputs.literal(member.fset), instance, value)


@handles(property.__delete__)
def _delete_property(m: Machine, member: property, instance: Term, /) -> None:
    if member.fdel is None:
        raise Throw(AttributeError(f"this property of '{type_of(instance).__name__}' object has no deleter"))
    m.call(m.inputs.literal(member.fdel), instance)


@handles(FunctionType.__get__)
def _bind_function(m: Machine, function: Term, instance: Term, kind: Term = None, /) -> Term:
    return function if instance is None else _method(m, function, instance)


@handles(MethodType)
def _method(m: Machine, function: Term, instance: Term, /) -> Partial:
    return Partial(MethodType, function, (instance,))


def _method_helper(m: Machine, member: Any, instance: Term) -> Term:
    if not isinstance(member.func, FunctionType):
        raise descriptor_refusal(type(member).__name__)
    if isinstance(member, functools.singledispatchmethod):
        return Partial(FunctionType, protocols.dispatched, (member.dispatcher.dispatch, instance))
    args, keywords = map(m.inputs.literal, member.args), {k: m.inputs.literal(x) for k, x in member.keywords.items()}
    return m.call(functools.partial, _method(m, m.inputs.literal(member.func), instance), *args, **keywords)


def descriptor_refusal(name: str) -> CompileError:
    return CompileError(f"the descriptor `{name}` can't be compiled", "Make it a plain attribute or a property.")
