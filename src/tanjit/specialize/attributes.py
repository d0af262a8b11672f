"""Attributes, methods, properties and instances of users' classes, by Python's rules of lookup."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import logging
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from tanjit.core.classes import in_library, is_users
from tanjit.core.interface import Attribute, Computed, Entry, Equal, Fixed, Lookup, Source
from tanjit.errors import CompileError
from tanjit.lib.registry import PROPERTIES, is_registered
from tanjit.lib.rewritten.imitations import ORIGINALS
from tanjit.lib.values import Array, Throw, constant, is_number, is_weak, type_name, type_of
from tanjit.specialize import array_iterators, prelude
from tanjit.specialize.machine import Machine
from tanjit.specialize.messages import arguments_of
from tanjit.specialize.objects import (
    Caught,
    Composite,
    Fields,
    Func,
    Known,
    Obj,
    Partial,
    Raised,
    Range,
    Staged,
    Stream,
    is_constant,
)
from tanjit.specialize.registry import handles

_MISSING = object()


@dataclasses.dataclass(frozen=True, eq=False)
class _Super(Composite):
    after: type
    instance: Any
    static = 1


@handles(super)
def _super(m: Machine, after: type, instance: Any, /) -> _Super:
    return _Super(after, instance)


def _class_attribute(m: Machine, classes: tuple[type, ...], name: str, instance: Any, kind: type) -> Any:
    owner = next((base for base in classes if name in vars(base)), None)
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
    if inspect.isdatadescriptor(member) and instance is not _MISSING:
        return _MISSING
    binds = isinstance(member, FunctionType | Staged) or (inspect.isroutine(member) and callable(member))
    if hasattr(type(member), "__get__") and not binds and instance is not _MISSING:
        raise CompileError(f"the descriptor `{name}` can't be compiled", "Make it a plain attribute or a property.")
    value = (
        m.inputs.load(Attribute(Fixed(owner), name), member)
        if not in_library(owner.__module__)
        else m.inputs.literal(member)
    )
    return Partial(MethodType, value, (instance,)) if binds and instance is not _MISSING else value


def _lookup(m: Machine, x: Any, name: str) -> Any:
    kind = type_of(x)
    if isinstance(x, _Super):
        classes = type_of(x.instance).__mro__
        return _class_attribute(m, classes[classes.index(x.after) + 1 :], name, x.instance, classes[0])
    if name == "__class__":
        return ORIGINALS.get(kind, kind)
    if isinstance(x, Array) or (is_number(x) and not (is_constant(x) and is_weak(x))):
        if not hasattr(kind, name):
            return _MISSING
        if name == "flat":
            return array_iterators.flat(m, x)
        if name in PROPERTIES:
            return PROPERTIES[name](m.b, x)
        if callable(method := getattr(np.ndarray, name, None) or getattr(float, name, None)):
            return Partial(BuiltinMethodType, method, (x,))
    elif isinstance(x, Obj):
        fields = m.store[x].as_dict() if isinstance(m.store[x], Fields) and kind is not dict else {}
        if name in fields and not isinstance(inspect.getattr_static(kind, name, None), property):
            return fields[name]
        found = _class_attribute(m, kind.__mro__, name, x, kind)
        lacking = kind in ORIGINALS and hasattr(ORIGINALS[kind], name)
        if found is not _MISSING or not (lacking or hasattr(kind, "__getattr__") or name == "__dict__"):
            return found
    elif isinstance(x, tuple) and (kind, name) in m.inputs.left_out:
        raise CompileError(f"`{name}` is not a field of this `{kind.__name__}`", "Make it one, or use a dataclass.")
    elif isinstance(x, tuple):
        names = getattr(x, "_fields", ())
        if names and name in prelude.NAMED_TUPLE_METHODS and getattr(kind, name).__module__ == "collections":
            return Partial(MethodType, prelude.NAMED_TUPLE_METHODS[name], (x,))
        return x[names.index(name)] if name in names else _class_attribute(m, kind.__mro__, name, x, kind)
    elif isinstance(x, Range | slice) and name in ("start", "stop", "step"):
        return getattr(x, name)
    elif isinstance(x, Raised | Caught) and name == "args":
        return arguments_of(x)
    elif isinstance(x, Func) and name == "__name__":
        return x.definition.name
    elif isinstance(x, logging.Logger) and inspect.isfunction(method := getattr(logging.Logger, name, None)):
        return Partial(MethodType, method, (x,))
    elif isinstance(x, Stream) and (callable(method := getattr(kind, name, _MISSING)) or method is _MISSING):
        return method if method is _MISSING else Partial(MethodType, method, (x,))
    elif isinstance(x, Known):
        if hasattr(x.function, name):
            return m.inputs.attribute(x.source, x.function, name)
        return _at_each_call(m, x.source, x.function, name)
    elif isinstance(x, type) and not in_library(x.__module__) and not issubclass(x, enum.Enum) and name != "__name__":
        found = _class_attribute(m, x.__mro__, name, _MISSING, x)
        return _at_each_call(m, Fixed(x), x, name) if found is _MISSING else found  # its metaclass may have it
    elif is_constant(x):
        return _constant_attribute(m, x, name)
    raise CompileError(
        f"the attribute `{name}` of a `{type_name(x)}` can't be compiled", "Work it out before the call."
    )


def _at_each_call(m: Machine, source: Source, x: Any, name: str) -> Any:
    """Leave the lookup to Python, which may run a property or a `__getattr__`."""
    value = getattr(x, name, _MISSING)
    if value is _MISSING:
        m.inputs.assume(Equal(Computed(source, Lookup(hasattr, name)), False))
        return value
    if isinstance(value, BuiltinMethodType) and value.__self__ is x:
        return _builtin_method(m, x, name, value)
    return m.inputs.load(Computed(source, Lookup(getattr, name)), value)


def _builtin_method(m: Machine, x: Any, name: str, method: Any) -> Any:
    if isinstance(x, ModuleType | type):
        return m.inputs.literal(method)
    return Partial(BuiltinMethodType, getattr(type(x), name), (x,))


def _is_fixed_by_enum(x: Any, name: str) -> bool:
    if isinstance(x, enum.EnumType):
        return name in x.__members__
    return isinstance(x, enum.Enum) and name in ("name", "value")


def _constant_attribute(m: Machine, x: Any, name: str) -> Any:
    if isinstance(x, ModuleType) and not in_library(x.__name__) and name in vars(x):
        return m.inputs.load(Entry(Fixed(vars(x)), name), vars(x)[name])
    # An object such as `scipy.stats.norm` has its methods registered as they are bound.
    registered = callable(x) and not isinstance(x, type | np.ufunc) and is_registered(x)
    if registered and isinstance(method := inspect.getattr_static(x, name, None), FunctionType):
        return MethodType(method, x)
    settled = (
        ModuleType
        | type
        | np.dtype
        | np.finfo
        | np.iinfo
        | np.ufunc
        | np.generic
        | enum.Enum
        | str
        | int
        | float
        | complex
        | None
    )
    if not isinstance(x, settled):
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
    return value if value is _MISSING else m.inputs.literal(value)


@handles(getattr)
def get_attribute(m: Machine, x: Any, name: Any, default: Any = _MISSING, /) -> Any:
    found = _lookup(m, x, constant(m.b, name, "an attribute's name"))
    if found is _MISSING and default is _MISSING:
        raise Throw(AttributeError(f"'{type_name(x)}' object has no attribute '{name}'"))
    return default if found is _MISSING else found


@handles(hasattr)
def _hasattr(m: Machine, x: Any, name: Any, /) -> bool:
    if isinstance(x, Array) or is_number(x) or (isinstance(x, Obj | tuple) and hasattr(type_of(x), name)):
        return hasattr(type_of(x), name)
    return _lookup(m, x, name) is not _MISSING


@handles(setattr)
def _setattr(m: Machine, x: Any, name: Any, value: Any, /) -> None:
    kind = type_of(x)
    if not isinstance(x, Obj) or not isinstance(m.store[x], Fields) or kind is dict:
        raise CompileError(f"setting an attribute of a `{type_name(x)}` can't be compiled", "Set it before the call.")
    if dataclasses.is_dataclass(kind) and kind.__dataclass_params__.frozen:  # type: ignore[attr-defined]
        raise Throw(dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}"))
    m.call(get_attribute(m, x, "__setattr__"), name, value)


@handles(object.__setattr__, SimpleNamespace.__setattr__, passive=True)
def _plain_setattr(m: Machine, x: Obj, name: str, value: Any, /) -> None:
    member = inspect.getattr_static(x.stands_for, name, None)
    if isinstance(member, property) and member.fset:
        m.call(m.inputs.literal(m.inputs.member(x.stands_for, name).fset), x, value)
    elif isinstance(member, property) or (member is None and not x.stands_for.__dictoffset__):
        raise Throw(AttributeError(f"can't set attribute '{name}' of '{type_name(x)}' object"))
    else:
        m.mutate(x, Fields.of(m.store[x].as_dict() | {name: value}))


@handles(object.__init__)
def _plain_init(m: Machine, x: Obj, /) -> None:
    return None


def instantiate(m: Machine, kind: type, /, *args: Any, **keywords: Any) -> Any:
    if issubclass(kind, BaseException):
        return Raised(kind, args)
    if issubclass(kind, tuple):
        return tuple.__new__(kind, _bound(m, kind, args, keywords).values())
    if kind.__new__ is not object.__new__ or type(kind).__call__ is not type.__call__:
        raise CompileError(
            f"making a `{kind.__name__}`, which has its own `__new__`, can't be compiled", "Make it before the call."
        )
    obj = m.store.new(kind, Fields((), ()))
    initialiser = kind.__init__
    if not (
        dataclasses.is_dataclass(kind)
        and getattr(initialiser, "__code__", None)
        and initialiser.__code__.co_filename.startswith("<")
    ):
        m.call(get_attribute(m, obj, "__init__"), *args, **keywords)
        return obj
    given = _bound(m, kind, args, keywords)
    for field in dataclasses.fields(kind):
        if field.default_factory is not dataclasses.MISSING and field.name not in given:
            _plain_setattr(m, obj, field.name, m.call(m.inputs.literal(field.default_factory)))
        elif field.name in given:
            _plain_setattr(m, obj, field.name, given.pop(field.name))
    if hasattr(kind, "__post_init__"):
        m.call(get_attribute(m, obj, "__post_init__"), *given.values())
    return obj


def _bound(m: Machine, kind: type, args: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a generated constructor by name, with the defaults that are plain values."""
    signature = inspect.signature(kind)
    constructor = m.inputs.member(kind, "__new__" if issubclass(kind, tuple) else "__init__")
    constructor = getattr(constructor, "__func__", constructor)
    if isinstance(constructor, FunctionType) and not in_library(kind.__module__):
        m.inputs.is_now(Attribute(Fixed(constructor), "__defaults__"), constructor.__defaults__)
    try:
        given = signature.bind(*args, **keywords).arguments
    except TypeError as error:
        raise Throw(TypeError(f"{kind.__name__}() {error}")) from None
    return {
        name: given[name] if name in given else m.inputs.literal(parameter.default)
        for name, parameter in signature.parameters.items()
        if name in given or type(parameter.default).__module__ != "dataclasses"
    }
