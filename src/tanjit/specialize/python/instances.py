"""Make instances of users' classes, with the constructors that `dataclass` and `namedtuple` write."""

from __future__ import annotations

import dataclasses
import inspect
from types import FunctionType, MethodType
from typing import Any

from tanjit.core.boundary.classes import slot_names
from tanjit.core.boundary.interface import Attribute, Fixed
from tanjit.errors import CompileError
from tanjit.lib.values import Throw
from tanjit.naming import in_library, module_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python import classes
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Fields, Obj, Raised, Term


def instantiate(m: Machine, kind: type, /, *args: Term, **keywords: Term) -> Term:
    if issubclass(kind, BaseException):
        if keywords:
            raise CompileError("making an exception with keywords can't be compiled", "Pass them by position.")
        return Raised(kind, args)
    if issubclass(kind, tuple):
        classes.require_plain_tuple(kind)
        classes.require_inherited(kind, "__new__", "__init__")
        return tuple.__new__(kind, _bound(m, kind, args, keywords).values())
    if kind.__new__ is not object.__new__ or type(kind).__call__ is not type.__call__:
        raise CompileError(
            f"making a `{kind.__name__}`, which has its own `__new__`, can't be compiled", "Make it before the call."
        )
    if inspect.isabstract(kind):
        raise Throw(TypeError(f"Can't instantiate abstract class {kind.__name__}"))
    obj = m.store.new(kind, Fields((), ()))
    if classes.is_generated(kind, "__init__"):
        _fill(m, obj, classes.owner_of(kind, "__init__"), _bound(m, kind, args, keywords))
    else:
        m.call(m.call(getattr, obj, "__init__"), *args, **keywords)
    return obj


def _fill(m: Machine, obj: Obj, dataclass: Any, given: dict[str, Term]) -> None:
    assign = object.__setattr__ if dataclass.__dataclass_params__.frozen else setattr
    for field in dataclasses.fields(dataclass):
        if field.name in given:
            m.call(assign, obj, field.name, given.pop(field.name))
        elif field.default_factory is not dataclasses.MISSING:
            m.call(assign, obj, field.name, m.call(m.inputs.literal(field.default_factory)))
        elif field.default is not dataclasses.MISSING and field.name in slot_names(dataclass):
            m.call(assign, obj, field.name, m.inputs.literal(field.default))
    if hasattr(dataclass, "__post_init__"):
        m.call(m.call(getattr, obj, "__post_init__"), *given.values())


def _bound(m: Machine, kind: type, args: tuple[Term, ...], keywords: dict[str, Term]) -> dict[str, Term]:
    """The arguments of a generated constructor by name, with the defaults that are plain values."""
    constructor = m.inputs.member(kind, "__new__" if issubclass(kind, tuple) else "__init__")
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


@handles(object.__init__)
def _plain_init(m: Machine, x: Obj, /) -> None:
    return None
