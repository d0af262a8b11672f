"""Attributes, methods and properties, by Python's rules of lookup."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import logging
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import cast

import numpy as np

from tanjit.core.boundary.classes import is_users, slot_names
from tanjit.core.boundary.interface import Attribute, Computed, Entry, Equal, Fixed, Lookup, Source
from tanjit.errors import CompileError
from tanjit.lazy_imports import resolved
from tanjit.lib.conversions import constant
from tanjit.lib.python.collections import ORIGINALS
from tanjit.lib.registry import is_registered, rule_of
from tanjit.lib.values import Array, NeedsConstant, Number, Opaque, Throw, is_data, type_name, type_of
from tanjit.naming import in_library, module_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import array_iterators
from tanjit.specialize.python import classes, prelude
from tanjit.specialize.python.messages import arguments_of
from tanjit.specialize.registry import handles
from tanjit.specialize.values import objects
from tanjit.specialize.values.objects import Caught, Composite, Fields, Func, Obj, Partial, Raised, Range, Staged, Term

_MISSING = Opaque(object())
_OF_NUMPY = (np.dtype, np.finfo, np.iinfo, np.ufunc, np.generic)
_SETTLED = (*_OF_NUMPY, ModuleType, type, enum.Enum, str, int, float, complex, type(None))


@dataclasses.dataclass(frozen=True, eq=False)
class _Super(Composite):
    after: type
    instance: Term
    static = 1


@handles(super)
def _super(m: Machine, after: type, instance: Term, /) -> _Super:
    return _Super(after, instance)


def _class_attribute(m: Machine, bases: tuple[type, ...], name: str, instance: Term, kind: type) -> Term:
    owner = next((base for base in bases if name in vars(base)), None)
    if owner is None:
        return _MISSING
    member = vars(owner)[name]
    if isinstance(member, staticmethod | classmethod | property):
        m.inputs.member(owner, name)
    if isinstance(member, staticmethod | classmethod):
        function = m.inputs.literal(member.__func__)
        return function if isinstance(member, staticmethod) else Partial(MethodType, function, (kind,))
    if isinstance(member, property) and instance is not _MISSING:
        return m.call(m.inputs.literal(member.fget), instance)
    if isinstance(member, functools.cached_property) and isinstance(instance, Obj) and kind.__dictoffset__:
        value = m.call(m.inputs.literal(m.inputs.member(owner, name).func), instance)
        m.split(instance, lambda _: _set_field(m, instance, name, value))
        return value
    if inspect.isdatadescriptor(member) and instance is not _MISSING:
        return _MISSING
    binds = isinstance(member, FunctionType | Staged) or (inspect.isroutine(member) and callable(member))
    if hasattr(type(member), "__get__") and not binds and instance is not _MISSING:
        raise classes.descriptor_refusal(name)
    value = (
        m.inputs.load(Attribute(Fixed(owner), name), member)
        if not in_library(module_name(owner))
        else m.inputs.literal(member)
    )
    return Partial(MethodType, value, (instance,)) if binds and instance is not _MISSING else value


def _lookup(m: Machine, x: Term, name: str) -> Term:
    """The attribute, or `_MISSING`."""
    if name == "__class__" and not isinstance(x, _Super):
        return ORIGINALS.get(type_of(x), type_of(x))
    return _attribute(x, m, name)


def _refusal(x: object, name: str) -> CompileError:
    cause = f"the attribute `{name}` of a `{type_name(x)}` can't be compiled"
    return CompileError(cause, "Work it out before the call.")


@functools.singledispatch
def _attribute(x: object, m: Machine, name: str) -> Term:
    if not objects.is_constant(x):
        raise _refusal(x, name)
    return _constant_attribute(m, x, name)


_otherwise = _attribute.dispatch(object)


@_attribute.register
def _of_super(x: _Super, m: Machine, name: str) -> Term:
    of_class = isinstance(x.instance, type) and issubclass(x.instance, x.after)
    bases = (cast(type, x.instance) if of_class else type_of(x.instance)).__mro__
    if x.after not in bases:
        raise Throw(TypeError("super(type, obj): obj must be an instance or subtype of type"))
    later = bases[bases.index(x.after) + 1 :]
    return _class_attribute(m, later, name, _MISSING if of_class else x.instance, bases[0])


@_attribute.register(Array | Number | np.generic)
def _of_numbers(x: Term, m: Machine, name: str) -> Term:
    if not is_data(x):
        return _otherwise(x, m, name)
    if not hasattr(type_of(x), name):
        return _MISSING
    if name == "flat":
        return array_iterators.flat(m, x)
    if emitter := rule_of(f".{name}").emitter:
        return cast(Term, emitter(m.b, x))
    if callable(method := getattr(np.ndarray, name, None) or getattr(float, name, None)):
        return Partial(BuiltinMethodType, method, (x,))
    raise _refusal(x, name)


@_attribute.register
def _of_object(x: Obj, m: Machine, name: str) -> Term:
    kind = x.stands_for
    classes.require_inherited(kind, "__getattribute__")
    classes.require_plain_attribute(kind, name)
    fields: dict[str, Term] = m.store[x].as_dict() if isinstance(m.store[x], Fields) and kind is not dict else {}
    if name in fields and not isinstance(inspect.getattr_static(kind, name, None), property):
        return fields[name]
    found = _class_attribute(m, kind.__mro__, name, x, kind)
    lacking = kind in ORIGINALS and hasattr(ORIGINALS[kind], name)
    if found is _MISSING and (lacking or hasattr(kind, "__getattr__") or name == "__dict__"):
        raise _refusal(x, name)
    return found


@_attribute.register(tuple)
def _of_tuple(x: tuple[Term, ...], m: Machine, name: str) -> Term:
    kind, names = type(x), getattr(x, "_fields", ())
    if (kind, name) in m.inputs.left_out:
        raise CompileError(f"`{name}` is not a field of this `{kind.__name__}`", "Make it one, or use a dataclass.")
    if names and name in prelude.NAMED_TUPLE_METHODS and module_name(getattr(kind, name)) == "collections":
        return Partial(MethodType, prelude.NAMED_TUPLE_METHODS[name], (x,))
    return x[names.index(name)] if _is_field(kind, name) else _class_attribute(m, kind.__mro__, name, x, kind)


@_attribute.register
def _of_bounds(x: Range | slice, m: Machine, name: str) -> Term:
    return getattr(x, name) if name in ("start", "stop", "step") else _otherwise(x, m, name)


@_attribute.register
def _of_exception(x: Raised | Caught, m: Machine, name: str) -> Term:
    return arguments_of(m, x) if name == "args" else _otherwise(x, m, name)


@_attribute.register
def _of_logger(x: logging.Logger, m: Machine, name: str) -> Term:
    method = getattr(logging.Logger, name, None)
    return Partial(MethodType, method, (Opaque(x),)) if inspect.isfunction(method) else _otherwise(x, m, name)


@_attribute.register
def _of_stream(x: objects.RandomStream, m: Machine, name: str) -> Term:
    if (method := getattr(x.stands_for, name, _MISSING)) is _MISSING:
        return _MISSING
    return Partial(MethodType, method, (x,)) if callable(method) else _otherwise(x, m, name)


@_attribute.register
def _of_closure(x: Func, m: Machine, name: str) -> Term:
    return x.definition.name if name == "__name__" else _otherwise(x, m, name)


@_attribute.register
def _of_function(x: objects.KnownFunction, m: Machine, name: str) -> Term:
    if (x.function, name) in m.inputs.left_out:
        raise CompileError(f"the attribute `{name}` of a compiled function can't be compiled", "Make it a global.")
    if hasattr(x.function, name):
        return m.inputs.attribute(x.source, x.function, name)
    return _at_each_call(m, x.source, x.function, name)


@_attribute.register
def _of_class(x: type, m: Machine, name: str) -> Term:
    if in_library(module_name(x)) or issubclass(x, enum.Enum) or name == "__name__":
        return _otherwise(x, m, name)
    found = _class_attribute(m, x.__mro__, name, _MISSING, x)
    return _at_each_call(m, Fixed(x), x, name) if found is _MISSING else found  # its metaclass may have it


def _at_each_call(m: Machine, source: Source, x: object, name: str) -> Term:
    """Leave the lookup to Python, which may run a property or a `__getattr__`."""
    value = getattr(x, name, _MISSING)
    if value is _MISSING:
        m.inputs.assume(Equal(Computed(source, Lookup(hasattr, name)), False))
        return _MISSING
    if isinstance(value, BuiltinMethodType) and value.__self__ is x:
        return _builtin_method(m, x, name, value)
    return m.inputs.load(Computed(source, Lookup(getattr, name)), value)


def _builtin_method(m: Machine, x: object, name: str, method: object) -> Term:
    if isinstance(x, ModuleType | type):
        return m.inputs.literal(method)
    return Partial(BuiltinMethodType, getattr(type(x), name), (Opaque(x),))


def _is_fixed_by_enum(x: object, name: str) -> bool:
    if isinstance(x, enum.EnumType):
        return name in x.__members__
    return isinstance(x, enum.Enum) and name in ("name", "value")


def _is_property(x: Term, name: str) -> bool:
    return isinstance(x, Obj | tuple) and isinstance(inspect.getattr_static(type_of(x), name, None), property)


def _is_field(kind: type, name: str) -> bool:
    return name in vars(classes.owner_of(kind, name) or object).get("_fields", ())


def _constant_attribute(m: Machine, x: object, name: str) -> Term:
    if isinstance(x, ModuleType) and not in_library(module_name(x)) and name in vars(x):
        return m.inputs.load(Entry(Fixed(vars(x)), name), resolved(vars(x), name))
    # An object such as `scipy.stats.norm` has its methods registered as they are bound.
    registered = callable(x) and not isinstance(x, type | np.ufunc) and is_registered(x)
    if registered and isinstance(method := inspect.getattr_static(x, name, None), FunctionType):
        return MethodType(method, x)
    if not isinstance(x, _SETTLED):
        raise CompileError(
            f"a `{type(x).__qualname__}` can't be used in compiled code", "Pass the numbers or arrays that it holds."
        )
    if is_users(x) and name != "__name__" and not _is_fixed_by_enum(x, name):
        return _at_each_call(m, Fixed(x), x, name)
    value = getattr(x, name, _MISSING)
    # A library's variable may be this process's own.
    if is_users(x) or (isinstance(x, ModuleType) and not callable(value) and not isinstance(value, ModuleType)):
        value = m.inputs.ask(getattr, x, name) if m.inputs.ask(hasattr, x, name) else _MISSING
    if isinstance(value, BuiltinMethodType) and value.__self__ is x:
        return _builtin_method(m, x, name, value)
    return _MISSING if value is _MISSING else m.inputs.literal(value)


def _as_name(m: Machine, name: Term) -> str:
    if isinstance(known := constant(m.b, name, "an attribute's name"), str):
        return known
    if type_of(name) is str:
        raise NeedsConstant("an attribute's name must be known at compile time", "Use a literal.")
    raise Throw(TypeError(f"attribute name must be string, not '{type_name(name)}'"))


@handles(getattr)
def get_attribute(m: Machine, x: Term, name: Term, default: Term = _MISSING, /) -> Term:
    name = _as_name(m, name)
    if default is not _MISSING and _is_property(x, name):
        return m.call(prelude.property_or, x, name, default)
    found = _lookup(m, x, name)
    if found is _MISSING and default is _MISSING:
        raise Throw(AttributeError(f"'{type_name(x)}' object has no attribute '{name}'"))
    return default if found is _MISSING else found


@handles(hasattr)
def _hasattr(m: Machine, x: Term, name: Term, /) -> Term:
    kind, name = type_of(x), _as_name(m, name)
    inherited = classes.owner_of(kind, name) is not None
    if is_data(x):
        return inherited
    if _is_property(x, name):
        return m.call(prelude.has_property, x, name)
    if isinstance(x, Obj | tuple) and inherited and name not in slot_names(kind):
        return True
    return _lookup(m, x, name) is not _MISSING


@handles(setattr)
def _setattr(m: Machine, x: Term, name: Term, value: Term, /) -> None:
    kind = type_of(x)
    if not isinstance(x, Obj) or not isinstance(m.store[x], Fields) or kind is dict or (x.source and kind in ORIGINALS):
        raise CompileError(f"setting an attribute of a `{type_name(x)}` can't be compiled", "Set it before the call.")
    if dataclasses.is_dataclass(kind) and kind.__dataclass_params__.frozen:  # type: ignore[attr-defined]
        raise Throw(dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}"))
    m.call(get_attribute(m, x, "__setattr__"), name, value)


@handles(object.__setattr__, SimpleNamespace.__setattr__, passive=True)
def _plain_setattr(m: Machine, x: Obj, name: str, value: Term, /) -> None:
    classes.require_plain_attribute(x.stands_for, name)
    member = inspect.getattr_static(x.stands_for, name, None)
    if isinstance(member, property) and member.fset:
        m.call(m.inputs.literal(m.inputs.member(x.stands_for, name).fset), x, value)
    elif isinstance(member, property) or (member is None and not x.stands_for.__dictoffset__):
        raise Throw(AttributeError(f"can't set attribute '{name}' of '{type_name(x)}' object"))
    else:
        _set_field(m, x, name, value)


def _set_field(m: Machine, x: Obj, name: str, value: Term) -> None:
    m.mutate(x, Fields.of(m.store[x].as_dict() | {name: value}))
