"""The parts of Python's standard library that numerical code leans on: records, getters, and their like."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import inspect
import logging
import operator
import typing
from types import FunctionType, SimpleNamespace
from typing import cast

import numpy as np

from tanjit.core.boundary.interface import Computed, Fixed
from tanjit.errors import CompileError
from tanjit.frontend.imports import Imported
from tanjit.ir.nodes import Global
from tanjit.lib.python.collections import ORIGINALS
from tanjit.lib.registry import declare
from tanjit.lib.values import Throw, type_name, type_of
from tanjit.naming import module_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python import prelude
from tanjit.specialize.python.object_model import protocols
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import DECLINED, Fields, Obj, Partial, Term, is_constant


def _imitate(imitation: type, m: Machine, /, *args: Term, **keywords: Term) -> Term:
    try:
        inspect.signature(imitation).bind(*args, **keywords)
    except TypeError as error:
        cause = f"this call of `{imitation.__name__}` can't be compiled: {error}"
        raise CompileError(cause, "Leave that argument out.") from None
    return m.call(imitation, *args, **keywords)


for _imitation, _original in ORIGINALS.items():
    if module_name(_original) != "builtins":  # these are imitated only in special cases
        declare(_original, handler=functools.partial(_imitate, _imitation))


@handles(SimpleNamespace, passive=True)
def _namespace(m: Machine, **fields: Term) -> Obj:
    return m.store.new(SimpleNamespace, Fields.of(fields))


@handles(operator.itemgetter)
def _itemgetter(m: Machine, *keys: Term) -> Partial:
    return Partial(operator.itemgetter, protocols.fetch_each, (operator.getitem, keys))


@handles(operator.attrgetter)
def _attrgetter(m: Machine, *names: Term) -> Partial:
    return Partial(operator.attrgetter, protocols.fetch_each, (protocols.follow, names))


@handles(operator.methodcaller, passive=True)
def _methodcaller(m: Machine, name: Term, /, *args: Term, **keywords: Term) -> Partial:
    return Partial(operator.methodcaller, protocols.call_method, (name, args, m.store.new(dict, Fields.of(keywords))))


@handles(operator.call, np.ufunc.__call__, passive=True)
def _call(m: Machine, function: Term, /, *args: Term, **keywords: Term) -> Term:
    return m.call(function, *args, **keywords)


@handles(importlib.import_module)
def _import_module(m: Machine, name: Term, package: Term = None) -> Term:
    """As an `import` statement does."""
    if not isinstance(name, str) or not isinstance(package, str | None):
        return DECLINED
    return m.inputs.global_(Global(name, Imported(name, name, package, "")))


@handles(functools.cmp_to_key)
def _cmp_to_key(m: Machine, mycmp: Term) -> Term:
    return Partial(FunctionType, protocols.Ordered, (mycmp,))


def _ask_logger(method: str, m: Machine, logger: logging.Logger, /, *args: Term) -> Term:
    if not is_constant(args):
        return DECLINED
    question = _Question(method, args)
    return m.inputs.load(Computed(Fixed(logger), question), question(logger))


@dataclasses.dataclass(frozen=True)
class _Question:
    method: str
    args: tuple[Term, ...]

    def __call__(self, x: object) -> object:
        return getattr(x, self.method)(*self.args)


for _method in ("getEffectiveLevel", "isEnabledFor"):
    declare(getattr(logging.Logger, _method), handler=functools.partial(_ask_logger, _method))


@handles(typing.cast, passive=True)
def _cast(m: Machine, typ: Term, val: Term) -> Term:
    return val


declare(typing.NewType, stand_in=lambda _: protocols.identity)


@handles(dataclasses.fields)
def _fields(m: Machine, class_or_instance: Term) -> Term:
    kind = class_or_instance if isinstance(class_or_instance, type) else type_of(class_or_instance)
    if not dataclasses.is_dataclass(kind):
        raise Throw(TypeError("must be called with a dataclass type or instance"))
    return cast(Term, dataclasses.fields(kind))


@handles(dataclasses.is_dataclass)
def _is_dataclass(m: Machine, obj: Term) -> bool:
    return dataclasses.is_dataclass(obj if isinstance(obj, type) else type_of(obj))


@handles(prelude.field_names)
def _field_names(m: Machine, x: Term) -> tuple[str, ...] | None:
    if isinstance(x, Obj) and dataclasses.is_dataclass(x.stands_for):
        return tuple(field.name for field in dataclasses.fields(x.stands_for))
    return None


def _init_fields(x: Term) -> list[str]:
    if not isinstance(x, Obj) or not dataclasses.is_dataclass(x.stands_for):
        raise Throw(TypeError(f"expected an instance of a dataclass, and got a {type_name(x)}"))
    return [field.name for field in dataclasses.fields(x.stands_for) if field.init]


@handles(dataclasses.replace)
def _replace(m: Machine, x: Term, /, **changes: Term) -> Term:
    kept = {name: m.call(getattr, x, name) for name in _init_fields(x) if name not in changes}
    return m.call(type_of(x), **kept, **changes)
