"""Make instances: `__new__` and `__init__`, and the methods that `dataclass` and `namedtuple` write."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import operator
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, cast

from tanjit.core.boundary.classes import ITEMS, is_plain_class, is_users, native_base, slot_names
from tanjit.core.boundary.interface import Attribute, Fixed
from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.lib.values import Throw, type_name, type_of
from tanjit.naming import in_library, module_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python import classes
from tanjit.specialize.python.object_model import exceptions, protocols, storage
from tanjit.specialize.python.object_model.descriptors import class_attribute, special
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import DECLINED, Fields, Obj, Term

_COMPARISONS = ("__eq__", "__lt__", "__le__", "__gt__", "__ge__")


def can_make(kind: type) -> bool:
    if issubclass(kind, tuple):
        return (is_users(kind) or hasattr(kind, "_fields")) and not issubclass(kind, enum.Enum)
    return kind is object or is_plain_class(kind) or issubclass(kind, BaseException)


def instantiate(m: Machine, kind: type, /, *args: Term, **keywords: Term) -> Term:
    if issubclass(kind, BaseException):
        return exceptions.made(m, kind, args, keywords)
    if classes.owner_of(type(kind), "__call__") is not type:
        return m.call(special(m, kind, "__call__"), *args, **keywords)
    return _construct(m, kind, *args, **keywords)


@handles(type.__call__, passive=True)
def _construct(m: Machine, kind: type, /, *args: Term, **keywords: Term) -> Term:
    def initialised(x: Term) -> Term:
        if kind in type_of(x).__mro__ and classes.owner_of(type_of(x), "__init__") is not object:
            m.call(special(m, x, "__init__"), *args, **keywords)
        return x

    return m.split(m.call(class_attribute(m, kind, "__new__"), kind, *args, **keywords), initialised)


@handles(object.__new__, dict.__new__, list.__new__, SimpleNamespace.__new__, passive=True)
def _allocate(m: Machine, kind: Term, /, *args: Term, **keywords: Term) -> Obj:
    if not isinstance(kind, type) or not (kind is object or is_plain_class(kind)):
        raise CompileError("`__new__` of this class can't be compiled", "Call the class.")
    base = native_base(kind)
    takes_none = classes.owner_of(kind, "__new__") is not object or classes.owner_of(kind, "__init__") is object
    if (args or keywords) and base is object and takes_none:
        raise Throw(TypeError(f"{kind.__name__}() takes no arguments"))
    if inspect.isabstract(kind) and base is object:
        raise Throw(TypeError(f"Can't instantiate abstract class {kind.__name__}"))
    return m.store.new(kind, Fields.of({ITEMS: m.call(base)} if base in (dict, list) else {}))


@handles(tuple.__new__)
def _allocate_tuple(m: Machine, kind: type, items: Term = (), /) -> Term:
    classes.require_plain_tuple(kind)
    return cast(Term, tuple.__new__(kind, m.tuple_of(items)))


@handles(object.__init__, passive=True)
def _plain_init(m: Machine, x: Term, /, *args: Term, **keywords: Term) -> None:
    if (args or keywords) and classes.owner_of(type_of(x), "__init__") is not object:
        raise Throw(TypeError("object.__init__() takes exactly one argument (the instance to initialize)"))


@handles(SimpleNamespace.__init__, passive=True)
def _fill_namespace(m: Machine, x: Obj, /, **fields: Term) -> None:
    for name, value in fields.items():
        storage.write(m, x, name, value)


@handles(protocols.generated, passive=True)
def _generated(m: Machine, owner: Any, name: str, x: Term, /, *args: Term, **keywords: Term) -> Term:
    method = _of_named_tuple if issubclass(owner, tuple) else _of_dataclass
    return m.split(x, lambda one: method(m, owner, name, one, args, keywords))


def _of_named_tuple(
    m: Machine, owner: Any, name: str, x: Any, args: tuple[Term, ...], keywords: dict[str, Term]
) -> Term:
    match name:
        case "__new__":
            return _allocate_tuple(m, x, tuple(_bound(m, owner, name, args, keywords).values()))
        case "_make":
            if len(items := m.tuple_of(*args, *keywords.values())) != len(owner._fields):
                raise Throw(TypeError(f"Expected {len(owner._fields)} arguments, got {len(items)}"))
            return _allocate_tuple(m, x, items)
        case "_asdict":
            return m.store.new(dict, Fields(owner._fields, tuple(x)))
        case "_replace" | "__replace__" if unknown := keywords.keys() - set(owner._fields):
            try:
                x._replace(**dict.fromkeys(unknown))
            except (TypeError, ValueError) as error:  # which of them depends on the release
                raise Throw(error) from None
        case "_replace" | "__replace__":
            return m.call(m.call(getattr, x, "_make"), tuple(map(keywords.get, owner._fields, x)))
        case "__repr__":
            return _described(m, type_name(x), x, owner._fields)
    raise _refusal(owner, name)


def _of_dataclass(
    m: Machine, owner: Any, name: str, x: Term, args: tuple[Term, ...], keywords: dict[str, Term]
) -> Term:
    fields = dataclasses.fields(owner)
    if name == "__init__":
        return _fill(m, x, owner, _bound(m, owner, name, args, keywords))
    if name in ("__setattr__", "__delattr__"):
        if type_of(x) is owner or any(field.name == args[0] for field in fields):
            raise Throw(dataclasses.FrozenInstanceError(f"cannot change field {args[0]!r}"))
        return m.call(class_attribute(m, type_of(x), name, x, after=owner), *args)
    if name in _COMPARISONS:
        if type_of(args[0]) is not type_of(x):
            return DECLINED
        rows = (tuple(m.call(getattr, y, field.name) for field in fields if field.compare) for y in (x, *args))
        return m.call(getattr(operator, name), *rows)
    if name == "__hash__":
        return m.call(hash, tuple(m.call(getattr, x, field) for field in classes.hashed_fields(owner)))
    if name == "__repr__":
        return _described(m, type_of(x).__qualname__, x, [field.name for field in fields if field.repr])
    raise _refusal(owner, name)


def _refusal(owner: type, name: str) -> CompileError:
    return CompileError(f"`{owner.__name__}.{name}` can't be compiled", "Use the fields.")


def _described(m: Machine, title: str, x: Term, names: Any) -> Term:
    shown = (m.call(intrinsics.formatted, m.call(getattr, x, name), "r", "") for name in names)
    parts = [part for name, text in zip(names, shown) for part in (", ", f"{name}=", text)][1:]
    return m.call(intrinsics.join_text, f"{title}(", *parts, ")")


def _fill(m: Machine, obj: Term, dataclass: Any, given: dict[str, Term]) -> Term:
    assign = object.__setattr__ if dataclass.__dataclass_params__.frozen else setattr
    for field in dataclasses.fields(dataclass):
        if field.name in given:
            m.call(assign, obj, field.name, given.pop(field.name))
        elif field.default_factory is not dataclasses.MISSING:
            m.call(assign, obj, field.name, m.call(m.inputs.literal(field.default_factory)))
        elif field.default is not dataclasses.MISSING and field.name in slot_names(dataclass):
            m.call(assign, obj, field.name, m.inputs.literal(field.default))
    if hasattr(dataclass, "__post_init__"):
        variables = (given[name] for name in dataclass.__dataclass_fields__ if name in given)
        m.call(m.call(getattr, obj, "__post_init__"), *variables)
    return None


def _bound(m: Machine, kind: type, name: str, args: tuple[Term, ...], keywords: dict[str, Term]) -> dict[str, Term]:
    """The arguments of a generated constructor by name, with the defaults that are plain values."""
    constructor = m.inputs.member(kind, name)
    constructor = getattr(constructor, "__func__", constructor)
    signature = inspect.signature(MethodType(constructor, kind))  # not the class's, which `__signature__` may replace
    if isinstance(constructor, FunctionType) and not in_library(module_name(kind)):
        m.inputs.is_now(Attribute(Fixed(constructor), "__defaults__"), constructor.__defaults__)
    try:
        given = signature.bind(*args, **keywords).arguments
    except TypeError as error:
        raise Throw(TypeError(f"{kind.__name__}() {error}")) from None
    return {
        name: given[name] if name in given else m.inputs.literal(parameter.default)
        for name, parameter in signature.parameters.items()
        if name in given or module_name(type(parameter.default)) != "dataclasses"
    }
