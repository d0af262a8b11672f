"""Functions that compiled code makes, and the cells through which they see variables."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from types import CellType, SimpleNamespace
from typing import cast

from tanjit.core.boundary.interface import Attribute, Fixed, Item
from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.ir.function import Closure, closure
from tanjit.ir.nodes import Definition
from tanjit.lib.values import Throw, type_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Fields, Func, KnownFunction, Obj, Partial, Term
from tanjit.specialize.values.origins import Restart


@dataclass(frozen=True, eq=False)
class Attributed(Func):
    """One on which the code sets attributes."""

    attributes: Obj


@handles(closure, passive=True)
def _closure(m: Machine, definition: Definition, /, *cells: Obj, **defaults: Term) -> Func:
    if (Attributed, definition) in m.origins.by_place:
        return Attributed(definition, Fields.of(defaults), cells, m.store.new(SimpleNamespace, Fields((), ())))
    return Func(definition, Fields.of(defaults), cells)


def attributes_for(m: Machine, function: Func) -> Obj:
    """Most functions need no such object, so specialisation starts again for one that does."""
    if isinstance(function, Attributed):
        return function.attributes
    if (Attributed, function.definition) in m.origins.by_place:
        raise CompileError("setting an attribute of this function can't be compiled", "Set it before the call.")
    m.origins.at((Attributed, function.definition))
    raise Restart


@handles(functools.partial, passive=True)
def _partial(m: Machine, function: Term, /, *args: Term, **keywords: Term) -> Partial:
    if isinstance(function, Partial) and function.stands_for is functools.partial:
        given = function.keywords.as_dict() | keywords
        return Partial(functools.partial, function.function, (*function.args, *args), Fields.of(given))
    return Partial(functools.partial, function, args, Fields.of(keywords))


@handles(intrinsics.captured)
def _captured(m: Machine, function: Term, name: str) -> Term:
    if isinstance(function, Func) and name in function.definition.captures:
        return function.cells[function.definition.captures.index(name)]
    if isinstance(function, KnownFunction) and function.cells:
        return function.cells[name]
    if isinstance(function, KnownFunction) and name in function.function.__code__.co_freevars:
        k = function.function.__code__.co_freevars.index(name)
        cell = (function.function.__closure__ or ())[k]
        place = (
            Fixed(cell) if isinstance(function.source, Fixed) else Item(Attribute(function.source, "__closure__"), k)
        )
        return m.inputs.load(place, cell)
    if isinstance(function, Closure) and name in function.cells:
        return m.inputs.literal(function.cells[name])
    raise Throw(TypeError(f"%1 must be the function that captures {name!r}"))


def _cell(x: Term) -> Obj:
    if not isinstance(x, Obj) or x.stands_for is not CellType:
        raise Throw(AttributeError(f"'{type_name(x)}' object has no attribute 'cell_contents'"))
    return x


@handles(intrinsics.make_cell, passive=True)
def _make_cell(m: Machine, value: Term) -> Obj:
    return m.store.new(CellType, value)


@handles(intrinsics.load)
def _load(m: Machine, cell: Term, name: str) -> Term:
    return m.call(intrinsics.bound, m.store[_cell(cell)], name)


@handles(intrinsics.store, passive=True)
def _store(m: Machine, cell: Term, value: Term) -> None:
    m.split(cell, lambda option: m.mutate(_cell(option), value))


@handles(intrinsics.bound)
def _bound_variable(m: Machine, value: Term, name: str) -> Term:
    try:
        return cast(Term, intrinsics.bound(value, name))
    except UnboundLocalError as error:
        raise Throw(error) from None
