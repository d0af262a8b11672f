"""Attributes, methods and properties, by Python's rules of lookup."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import logging
import operator
import sys
import threading
from contextvars import ContextVar
from types import (
    BuiltinMethodType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, cast

import numpy as np

from tanjit.core.boundary.classes import ITEMS, is_users, is_value_class, namespace_of
from tanjit.core.boundary.interface import Computed, Entry, Equal, Fixed, Lookup, Members, Source, is_argument
from tanjit.errors import CompileError
from tanjit.lazy_imports import resolved
from tanjit.lib.python.collections import ORIGINALS, original_of
from tanjit.lib.registry import is_registered, rule_of
from tanjit.lib.values import Array, NeedsConstant, Number, Opaque, Throw, is_data, type_name, type_of
from tanjit.naming import in_library, module_name
from tanjit.specialize.interpreter.folding import NotConstant, adopted, constant_value
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.interpreter.purity import is_immutable
from tanjit.specialize.iterables import array_iterators
from tanjit.specialize.python import classes
from tanjit.specialize.python.closures import Attributed
from tanjit.specialize.python.messages import arguments_of
from tanjit.specialize.python.object_model import exceptions, protocols, storage
from tanjit.specialize.python.object_model.descriptors import FIELD, class_attribute, is_hooked, runs_code, special
from tanjit.specialize.python.object_model.storage import MISSING
from tanjit.specialize.registry import handles
from tanjit.specialize.values import objects
from tanjit.specialize.values.objects import Caught, Composite, Func, Obj, Partial, Raised, Range, Term

_SPECIAL_METHODS: dict[str, Any] = {
    **{name: fn for name, fn in vars(operator).items() if inspect.ismethoddescriptor(vars(np.ndarray).get(name))},
    **{f"__{fn.__name__}__": fn for fn in cast(Any, (bool, complex, float, int, iter, np.copy))},
    "__array__": np.asarray,
}
"""Of an array, each with the function that does the same."""
_WRAPPERS = (property, staticmethod, classmethod, type(functools.cache(abs)))
"""What is read of these is read again at each call."""


@dataclasses.dataclass(frozen=True, eq=False)
class _Super(Composite):
    after: type
    instance: Term
    static = 1


@handles(super)
def _super(m: Machine, after: type, instance: Term, /) -> _Super:
    return _Super(after, instance)


def _lookup(m: Machine, x: Term, name: str) -> Term:
    """The attribute, or `MISSING`."""
    if name == "__class__" and not isinstance(x, _Super):
        return original_of(type_of(x))
    return _attribute(x, m, name)


def _refusal(x: object, name: str) -> CompileError:
    cause = f"the attribute `{name}` of a `{type_name(x)}` can't be compiled"
    return CompileError(cause, "Compute it before the call.")


@functools.singledispatch
def _attribute(x: object, m: Machine, name: str) -> Term:
    if objects.is_constant(x):
        return _constant_attribute(m, x, name)
    kind = type_of(x)
    if inspect.ismethoddescriptor(method := classes.member_of(kind, name)):
        return Partial(BuiltinMethodType, method, (cast(Term, x),))
    if not classes.owner_of(kind, name) and not kind.__dictoffset__ and not classes.owner_of(kind, "__getattr__"):
        return MISSING
    raise _refusal(x, name)


_otherwise = _attribute.dispatch(object)


@_attribute.register
def _of_super(x: _Super, m: Machine, name: str) -> Term:
    of_class = isinstance(x.instance, type) and issubclass(x.instance, x.after)
    bases = (cast(type, x.instance) if of_class else type_of(x.instance)).__mro__
    if x.after not in bases:
        raise Throw(TypeError("super(type, obj): obj must be an instance or subtype of type"))
    return m.split(x.instance, lambda y: class_attribute(m, bases[0], name, MISSING if of_class else y, x.after))


@_attribute.register(Array | Number | np.generic)
def _of_numbers(x: Term, m: Machine, name: str) -> Term:
    if not is_data(x):
        return _otherwise(x, m, name)
    if not hasattr(type_of(x), name):
        return MISSING
    if name == "flat":
        return array_iterators.flat(m, x)
    if emitter := rule_of(f".{name}").emitter:
        return cast(Term, emitter(m.b, x))
    if isinstance(x, Array) and name in _SPECIAL_METHODS:
        return Partial(BuiltinMethodType, _SPECIAL_METHODS[name], (x,))
    if callable(method := getattr(np.ndarray, name, None) or getattr(float, name, None) or getattr(int, name, None)):
        return Partial(BuiltinMethodType, method, (x,))
    if name == "__array_priority__":
        return float((np.empty(0) if isinstance(x, Array) else np.float64()).__array_priority__)
    raise _refusal(x, name)


@_attribute.register(Obj | tuple)
def _of_instance(x: Term, m: Machine, name: str) -> Term:
    kind = type_of(x)
    falls_back = classes.owner_of(kind, "__getattr__") is not None
    if falls_back and _may_raise(x, name):
        return m.call(protocols.attribute_or_hook, x, name)
    if is_hooked(kind, "__getattribute__"):
        return m.call(special(m, x, "__getattribute__"), name)
    found = _plain_attribute(m, x, name)
    return m.call(special(m, x, "__getattr__"), name) if found is MISSING and falls_back else found


def _may_raise(x: Term, name: str) -> bool:
    """Whether the first lookup of an instance's attribute runs Python."""
    return is_hooked(type_of(x), "__getattribute__") or runs_code(classes.member_of(type_of(x), name))


def _plain_attribute(m: Machine, x: Any, name: str) -> Term:
    """What `object.__getattribute__` gives, or `MISSING`."""
    kind = type_of(x)
    if isinstance(x, tuple):
        if (kind, name) in m.inputs.left_out or (name == "__dict__" and kind.__dictoffset__):
            raise CompileError(f"`{name}` is not a field of this `{kind.__name__}`", "Make it one, or use a dataclass.")
        if name in (names := vars(classes.owner_of(kind, name) or object).get("_fields", ())):
            return cast(Term, x[names.index(name)])
    member = classes.member_of(kind, name)
    if isinstance(x, tuple) and isinstance(member, FIELD):  # as in `sys.float_info`
        return m.inputs.literal(getattr(x, name))
    if name == "__class__" and isinstance(member, FIELD):
        return original_of(kind)
    if name == "__dict__" and isinstance(member, FIELD | None) and kind not in ORIGINALS:
        return storage.namespace(m, x) if storage.is_instance(x, m) else MISSING
    comes_first = hasattr(type(member), "__get__") and inspect.isdatadescriptor(member)
    if not comes_first and name != ITEMS and (own := storage.read(m, x, name)) is not MISSING:
        return own
    found = class_attribute(m, kind, name, x)
    if found is MISSING and kind in ORIGINALS and hasattr(m.inputs.actual.get(x, ORIGINALS[kind]), name):
        raise _refusal(x, name)
    return found


@handles(*(base.__getattribute__ for base in (object, BaseException, SimpleNamespace, threading.local, tuple)))
def _getattribute(m: Machine, x: Term, name: Term, /) -> Term:
    name = as_name(m, name)
    return _present(x, name, _plain_attribute(m, x, name) if isinstance(x, Obj | tuple) else _lookup(m, x, name))


@_attribute.register
def _of_bounds(x: Range | slice, m: Machine, name: str) -> Term:
    return getattr(x, name) if name in ("start", "stop", "step") else _otherwise(x, m, name)


@_attribute.register
def _of_exception(x: Raised | Caught, m: Machine, name: str) -> Term:
    if name == "value" and issubclass(x.stands_for, StopIteration):
        return next(iter(arguments_of(m, x)), None)
    if name == "with_traceback":  # the traceback is that of the line which raises it
        return Partial(BuiltinMethodType, protocols.with_traceback, (x,))
    if name == "__traceback__":
        return None if isinstance(x, Raised) else m.call(protocols.Traceback)
    if name != "args" and isinstance(classes.member_of(x.stands_for, name), FIELD):
        raise _refusal(x, name)
    return _lookup(m, exceptions.initialised(m, x.stands_for, arguments_of(m, x)), name)


@_attribute.register
def _of_logger(x: logging.Logger, m: Machine, name: str) -> Term:
    method = getattr(logging.Logger, name, None)
    if name in ("name", "level", "disabled"):
        return _at_each_call(m, Fixed(x), x, name)
    return Partial(MethodType, method, (Opaque(x),)) if inspect.isfunction(method) else _otherwise(x, m, name)


@_attribute.register
def _of_stream(x: objects.RandomStream, m: Machine, name: str) -> Term:
    if (method := getattr(x.stands_for, name, MISSING)) is MISSING:
        return MISSING
    return Partial(MethodType, method, (x,)) if callable(method) else _otherwise(x, m, name)


@_attribute.register
def _of_closure(x: Func, m: Machine, name: str) -> Term:
    if isinstance(x, Attributed):
        own = m.split(x.attributes, lambda attributes: storage.read(m, attributes, name))
        if own is not MISSING:
            return own
        is_copied = name in functools.WRAPPER_ASSIGNMENTS or not classes.owner_of(FunctionType, name)
        if is_copied and (wrapped := storage.read(m, x.attributes, "__wrapped__")) is not MISSING:
            return m.split(wrapped, lambda function: _lookup(m, function, name))
    if name in ("__name__", "__call__"):
        return x.definition.name if name == "__name__" else x
    if classes.owner_of(FunctionType, name) and name != "__get__":
        raise _refusal(x, name)
    return class_attribute(m, FunctionType, name, x)


@_attribute.register
def _of_function(x: objects.KnownFunction, m: Machine, name: str) -> Term:
    if (x.function, name) in m.inputs.left_out:
        raise CompileError(f"the attribute `{name}` of a compiled function can't be compiled", "Make it a global.")
    if name in ("__call__", "__get__"):
        return x if name == "__call__" else class_attribute(m, FunctionType, name, x)
    if name in vars(x.function) and not name.startswith("__"):
        m.inputs.is_now(x.source, x.function)  # compiled code may set it, by any name for the function
        if (assigned := storage.variable(m, x.function, name)) is not MISSING:
            return assigned
        return m.inputs.attribute(Fixed(x.function), x.function, name)
    if hasattr(x.function, name):
        return m.inputs.attribute(x.source, x.function, name)
    return _at_each_call(m, x.source, x.function, name)


@_attribute.register
def _of_partial(x: Partial, m: Machine, name: str) -> Term:
    if name == "__call__":
        return x
    if x.stands_for is functools.partial and name in ("func", "args", "keywords"):
        return x.function if name == "func" else x.args if name == "args" else m.store.new(dict, x.keywords)
    if x.stands_for in (MethodType, BuiltinMethodType) and x.function is not protocols.generated:
        if name in ("__self__", "__func__"):
            return x.args[0] if name == "__self__" else x.function
        return m.split(x.function, lambda function: _lookup(m, function, name))
    return _otherwise(x, m, name)


@_attribute.register
def _of_class(x: type, m: Machine, name: str) -> Term:
    if name == "__dict__":
        return m.call(dict, m.inputs.load(Members(namespace_of(x), x), namespace_of(x)))
    if in_library(module_name(x)) or issubclass(x, enum.Enum) or name == "__name__":
        return _otherwise(x, m, name)
    of_metaclass = inspect.isdatadescriptor(classes.member_of(type(x), name))
    found = MISSING if of_metaclass else class_attribute(m, x, name)
    return _at_each_call(m, Fixed(x), x, name) if found is MISSING else found


def _at_each_call(m: Machine, source: Source, x: object, name: str) -> Term:
    """Leave the lookup to Python, which may run a property or a `__getattr__`."""
    value = getattr(x, name, MISSING)
    if value is MISSING:
        m.inputs.assume(Equal(Computed(source, Lookup(hasattr, name)), False))
        return MISSING
    if isinstance(value, BuiltinMethodType | MethodWrapperType) and value.__self__ is x:
        return _builtin_method(m, x, name, value)
    return m.inputs.load(Computed(source, Lookup(getattr, name)), value)


def _builtin_method(m: Machine, x: object, name: str, method: object) -> Term:
    if isinstance(x, ModuleType | type):
        return m.inputs.literal(method)
    return Partial(BuiltinMethodType, getattr(type(x), name), (Opaque(x),))


def _is_fixed_by_enum(x: object, name: str) -> bool:
    if isinstance(x, enum.EnumType):
        return name in x.__members__ or name == "__members__"
    return isinstance(x, enum.Enum) and name in ("name", "value")


def _is_a_setting(x: object, name: str) -> bool:
    """Whether an opaque object lacks the attribute, or stores a value in it that never changes. No code runs for it."""
    found = inspect.getattr_static(x, name, MISSING)
    if found is MISSING or is_hooked(type(x), "__getattribute__"):
        return found is MISSING and not classes.owner_of(type(x), "__getattr__")
    found = getattr(x, name, MISSING) if isinstance(found, MemberDescriptorType) else found
    return is_immutable(found) and not hasattr(type(found), "__get__")


def _constant_attribute(m: Machine, x: object, name: str) -> Term:
    if isinstance(x, ModuleType) and not in_library(module_name(x)) and name in vars(x):
        return m.inputs.load(Entry(Fixed(vars(x)), name), resolved(vars(x), name))
    if x is sys and name == "modules":
        return m.call(protocols.LoadedModules)
    if x is sys and name in ("stdin", "stdout", "stderr", "argv", "path"):  # programs assign to these
        return m.inputs.load(Entry(Fixed(vars(x)), name), vars(x)[name])
    # An object such as `scipy.stats.norm` has its methods registered as they are bound.
    registered = callable(x) and not isinstance(x, type | np.ufunc) and is_registered(x)
    if registered and isinstance(method := inspect.getattr_static(x, name, None), FunctionType):
        return MethodType(method, x)
    if isinstance(x, _WRAPPERS):
        return _at_each_call(m, Fixed(x), x, name)
    if isinstance(x, ContextVar) and name in ("get", "set", "reset"):
        return _builtin_method(m, x, name, None)
    if not is_immutable(x) and not isinstance(x, ModuleType | np.generic | str | int | float | complex):
        if _is_a_setting(x, name):
            return _at_each_call(m, Fixed(x), x, name)
        raise CompileError(
            f"a `{type(x).__qualname__}` can't be used in compiled code", "Pass the numbers or arrays that it holds."
        )
    if is_users(x) and name != "__name__" and not _is_fixed_by_enum(x, name) and not is_value_class(type(x)):
        return _at_each_call(m, Fixed(x), x, name)
    if module_name(type(x)) == "datetime" and m.may_call_python():
        for source in (source for source, y in m.inputs.loaded.items() if y is x and is_argument(source)):
            m.inputs.profile.constants[source].add(Fixed(x))  # the next date is opaque, and takes no version of its own
    value = getattr(x, name, MISSING)
    if isinstance(value, MethodType) and value.__self__ is x:
        return Partial(MethodType, value.__func__, (cast(Term, x),))
    # A library's variable may be this process's own.
    if is_users(x) or (isinstance(x, ModuleType) and not callable(value) and not isinstance(value, ModuleType)):
        value = m.inputs.ask(getattr, x, name) if m.inputs.ask(hasattr, x, name) else MISSING
    if isinstance(value, BuiltinMethodType | MethodWrapperType) and value.__self__ is x:
        return _builtin_method(m, x, name, value)
    if isinstance(value, MappingProxyType) or (type(value) is tuple and is_immutable(value)):
        return adopted(m, value, m.inputs.literal)
    return MISSING if value is MISSING else m.inputs.literal(value)


def as_name(m: Machine, name: Term) -> str:
    if not issubclass(type_of(name), str):
        raise Throw(TypeError(f"attribute name must be string, not '{type_name(name)}'"))
    try:
        return str(constant_value(m, name))
    except NotConstant:
        raise NeedsConstant("an attribute's name must be known at compile time", "Use a literal.") from None


def _present(x: Term, name: str, found: Term) -> Term:
    if found is MISSING:
        raise Throw(AttributeError(f"'{type_name(x)}' object has no attribute '{name}'"))
    return found


def _asks_python(x: Term, name: str) -> bool:
    """Whether only a run of the lookup can tell if there is such an attribute."""
    if isinstance(x, _Super):
        return any(runs_code(vars(base).get(name)) for base in type_of(x.instance).__mro__)
    return isinstance(x, Obj | tuple) and (_may_raise(x, name) or bool(classes.owner_of(type_of(x), "__getattr__")))


@handles(getattr)
def get_attribute(m: Machine, x: Term, name: Term, default: Term = MISSING, /) -> Term:
    name = as_name(m, name)
    if default is not MISSING and _asks_python(x, name):
        return m.call(protocols.attribute_or, x, name, default)
    found = _lookup(m, x, name)
    if isinstance(found, objects.Union) and any(option is MISSING for option in found.options):
        return m.split(found, lambda one: _present(x, name, default if one is MISSING else one))
    return _present(x, name, default if found is MISSING else found)


@handles(hasattr)
def _hasattr(m: Machine, x: Term, name: Term, /) -> Term:
    name = as_name(m, name)
    if _asks_python(x, name):
        return m.call(protocols.has_attribute, x, name)
    kind = original_of(type_of(x))
    owner = None if isinstance(x, type | _Super) else classes.owner_of(kind, name)
    if is_data(x) or type_of(x) in ORIGINALS:
        if owner or is_data(x) or name[0] == "_":
            return owner is not None
        return isinstance(classes.member_of(type_of(x), name), property) or storage.read(m, x, name) is not MISSING
    is_certain = not objects.is_constant(x) or inspect.isroutine(classes.member_of(kind, name))
    if owner and is_certain and not (isinstance(x, Obj) and isinstance(vars(owner)[name], FIELD)):
        return True
    return m.split(_lookup(m, x, name), lambda found: found is not MISSING)


@handles(vars)
def _vars(m: Machine, x: Term, /) -> Term:
    if (found := _lookup(m, x, "__dict__")) is MISSING:
        raise Throw(TypeError("vars() argument must have __dict__ attribute"))
    return found


@handles(dir)
def _dir(m: Machine, x: Term, /) -> Term:
    if isinstance(x, type) and not is_hooked(type(x), "__dir__"):
        return adopted(m, dir(x))
    if not storage.is_instance(x, m) or x.stands_for in ORIGINALS:
        return objects.DECLINED
    if is_hooked(x.stands_for, "__dir__"):
        return m.call(sorted, m.call(special(m, x, "__dir__")))
    own = (name for name in storage.fields_of(m, x) if name.isidentifier())
    return adopted(m, sorted({*dir(x.stands_for), *own}))
