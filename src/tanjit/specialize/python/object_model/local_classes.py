"""Classes that compiled code defines.

Each is a real class, made at compile time, so that lookups in it are as in any other. What Python can't hold, such as a
closure or a run-time number, is kept in the store, and the class has a stand-in for it.
"""

from __future__ import annotations

import dataclasses
import functools
import weakref
from collections.abc import Callable, Hashable
from types import FunctionType
from typing import Any, cast

from tanjit.core.boundary.classes import is_users
from tanjit.core.boundary.interface import Fixed
from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.ir.function import Closure
from tanjit.lib.registry import declare
from tanjit.lib.values import Throw, is_number, type_name, type_of
from tanjit.specialize.interpreter.folding import NotConstant, constant_value
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.classes import owner_of
from tanjit.specialize.python.closures import Attributed
from tanjit.specialize.python.object_model import stand_ins, storage
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import DECLINED, Fields, Func, KnownFunction, Obj, Partial, Term, is_constant

_OUTSIDE = "Define the class outside the compiled function."
_made = weakref.WeakKeyDictionary[type, bool]()
"""Each of these classes, with whether it is of use in Python too."""


def require_portable(kind: object) -> None:
    if isinstance(kind, type) and not all(_made.get(base, True) for base in kind.__mro__):
        cause = f"`{kind.__name__}` refers to the variables of the compiled function, and so can't leave it"
        raise CompileError(cause, _OUTSIDE)


def _once(m: Machine, make: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """The same object in each attempt to specialise, since what is learnt of instances is kept by their class."""
    place = (_once, *((call.definition, call.site) for call in m.stack))
    count = m.known.folded[place] = m.known.folded.get(place, 0) + 1
    key: Hashable = (place, count, make, repr((args, keywords)))
    if key not in m.origins.made:
        try:
            m.origins.made[key] = make(*args, **keywords)
        except Exception as error:
            raise Throw(error) from None
    return m.origins.made[key]


def _real(m: Machine, x: Term) -> Any:
    """What Python is given for `x`. It raises `NotConstant` if there is nothing to give."""
    if isinstance(x, KnownFunction):
        m.inputs.is_now(x.source, x.function)
        return x.function
    if not isinstance(x, Func):
        return x if is_constant(x) else constant_value(m, x, containers=False)
    function = _once(m, stand_ins.function, x.definition.name)
    m.known.folded[function] = m.store.new(storage.Variable, Fields(("function",), (x,)))
    if not x.cells and is_constant(x.defaults.values):
        function.in_python = Closure(x.definition, x.defaults.as_dict(), {})
    if isinstance(x, Attributed):
        vars(function).update({k: y for k, y in storage.fields_of(m, x.attributes).items() if is_constant(y)})
    return function


@handles(stand_ins.kept)
def _kept(m: Machine, stand_in: Any, /) -> Term:
    if stand_in in m.known.folded:
        return storage.value_in(m, m.known.folded[stand_in])
    return m.inputs.literal(stand_ins.kept(stand_in))


def _member(m: Machine, name: str, x: Term) -> Any:
    try:
        return constant_value(m, x) if name.startswith("__") and isinstance(x, Obj) else _real(m, x)
    except NotConstant:
        if name.startswith("__") or any(owner_of(type_of(x), hook) for hook in ("__get__", "__set_name__")):
            raise CompileError(f"a `{type_name(x)}` as `{name}` in this class can't be compiled", _OUTSIDE) from None
        return stand_ins.VARIABLE


@handles(intrinsics.make_class)
def _make_class(m: Machine, name: str, bases: tuple[Any, ...], namespace: Obj, options: Obj, /) -> Term:
    given, keywords = m.store[namespace].as_dict(), m.store[options].as_dict()
    if not is_constant((bases, tuple(keywords.values()))):
        raise CompileError(f"the bases of `{name}` must be known at compile time", _OUTSIDE)
    classes = [base for base in bases if isinstance(base, type)]
    runs_code = [*map(type, classes), keywords.get("metaclass", type)]
    runs_code += [owner_of(base, "__init_subclass__") for base in classes]
    if any(map(is_users, runs_code)):
        raise CompileError(
            f"making `{name}` runs a metaclass or `__init_subclass__`, which can't be compiled", _OUTSIDE
        )
    members = {key: _member(m, key, x) for key, x in given.items()}
    kind: type = _once(m, intrinsics.make_class, name, bases, members, keywords)
    for key, member in members.items():
        is_data = member is stand_ins.VARIABLE or member is None or is_number(member) or isinstance(member, str | tuple)
        if is_data and not key.startswith("__") and vars(kind).get(key, kind) is member:
            m.known.folded[storage.Variable, Fixed(kind), key] = m.store.new(
                storage.Variable, Fields((key,), (given[key],))
            )
        elif member is stand_ins.VARIABLE:
            raise CompileError(f"`{name}.{key}` must be known at compile time", _OUTSIDE)
    _made[kind] = all(map(stand_ins.is_portable, members.values()))
    return kind


def _decorate(decorator: Callable[..., Any], m: Machine, kind: Term = None, /, **options: Term) -> Term:
    if kind is None:
        return Partial(FunctionType, decorator, (), Fields.of(options))
    if not isinstance(kind, type) or kind not in _made or not is_constant(tuple(options.values())):
        return DECLINED
    if any(vars(kind).get(name) is stand_ins.VARIABLE for name in getattr(kind, "__annotations__", ())):
        raise CompileError(f"the defaults of `{kind.__name__}` must be known at compile time", "Pass the value.")
    decorated = _once(m, decorator, kind, **options)
    _made[decorated] = _made[kind]
    return cast(type, decorated)


def _wrap(wrapper: Callable[..., Any], m: Machine, /, *args: Term, **keywords: Term) -> Term:
    try:
        given, named = [_real(m, x) for x in args], {name: _real(m, x) for name, x in keywords.items()}
    except NotConstant:
        return DECLINED
    return cast(Term, _once(m, wrapper, *given, **named))


for _decorator in (dataclasses.dataclass, functools.total_ordering):
    declare(_decorator, handler=functools.partial(_decorate, _decorator))
_ACCESSORS = (property, property.getter, property.setter, property.deleter, functools.cached_property)
for _wrapper in (*_ACCESSORS, staticmethod, classmethod, dataclasses.field):
    declare(_wrapper, handler=functools.partial(_wrap, _wrapper))
