"""The parts of Python's standard library that numerical code leans on: records, getters, and their like."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import operator
from types import SimpleNamespace

from tanjit.errors import CompileError
from tanjit.lib.python.collections import ORIGINALS
from tanjit.lib.registry import declare
from tanjit.lib.values import Throw, type_name, type_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python import prelude
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Fields, Obj, Partial, Term


def _imitate(imitation: type, m: Machine, /, *args: Term, **keywords: Term) -> Term:
    try:
        inspect.signature(imitation).bind(*args, **keywords)
    except TypeError as error:
        cause = f"this call of `{imitation.__name__}` can't be compiled: {error}"
        raise CompileError(cause, "Leave that argument out.") from None
    return m.call(imitation, *args, **keywords)


for _imitation, _original in ORIGINALS.items():
    if _original is not tuple:  # whose length is nearly always known
        declare(_original, handler=functools.partial(_imitate, _imitation))


@handles(SimpleNamespace, passive=True)
def _namespace(m: Machine, **fields: Term) -> Obj:
    return m.store.new(SimpleNamespace, Fields.of(fields))


@handles(operator.itemgetter)
def _itemgetter(m: Machine, *keys: Term) -> Partial:
    return Partial(operator.itemgetter, prelude.fetch_each, (operator.getitem, keys))


@handles(operator.attrgetter)
def _attrgetter(m: Machine, *names: Term) -> Partial:
    if any(not isinstance(name, str) or "." in name for name in names):
        raise CompileError("`attrgetter` of a dotted name can't be compiled", "Use a lambda.")
    return Partial(operator.attrgetter, prelude.fetch_each, (getattr, names))


@handles(prelude.field_names)
def _all_fields(m: Machine, x: Term) -> tuple[str, ...] | None:
    if isinstance(x, Obj) and dataclasses.is_dataclass(x.stands_for):
        return tuple(field.name for field in dataclasses.fields(x.stands_for))
    return None


def _field_names(x: Term) -> list[str]:
    if not isinstance(x, Obj) or not dataclasses.is_dataclass(x.stands_for):
        raise Throw(TypeError(f"expected an instance of a dataclass, and got a {type_name(x)}"))
    return [field.name for field in dataclasses.fields(x.stands_for) if field.init]


@handles(dataclasses.replace)
def _replace(m: Machine, x: Term, /, **changes: Term) -> Term:
    return m.call(type_of(x), **({name: m.call(getattr, x, name) for name in _field_names(x)} | changes))
