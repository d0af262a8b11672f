"""Functions that compiled code makes, and the cells through which they see variables."""

from __future__ import annotations

import functools
from types import CellType
from typing import Any

from tanjit.core.boundary.interface import Attribute, Fixed, Item
from tanjit.ir import intrinsics
from tanjit.ir.function import Closure, closure
from tanjit.ir.nodes import Definition
from tanjit.lib.values import Throw, type_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Fields, Func, KnownFunction, Obj, Partial


@handles(closure, passive=True)
def _closure(m: Machine, definition: Definition, /, *cells: Obj, **defaults: Any) -> Func:
    return Func(definition, Fields.of(defaults), cells)


@handles(functools.partial, passive=True)
def _partial(m: Machine, function: Any, /, *args: Any, **keywords: Any) -> Partial:
    return Partial(functools.partial, function, args, Fields.of(keywords))


@handles(intrinsics.captured)
def _captured(m: Machine, function: Any, name: str) -> Any:
    if isinstance(function, Func) and name in function.definition.captures:
        return function.cells[function.definition.captures.index(name)]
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


def _cell(x: Any) -> Obj:
    if not isinstance(x, Obj) or x.stands_for is not CellType:
        raise Throw(AttributeError(f"'{type_name(x)}' object has no attribute 'cell_contents'"))
    return x


@handles(intrinsics.make_cell, passive=True)
def _make_cell(m: Machine, value: Any) -> Obj:
    return m.store.new(CellType, value)


@handles(intrinsics.load)
def _load(m: Machine, cell: Any, name: str) -> Any:
    return m.call(intrinsics.bound, m.store[_cell(cell)], name)


@handles(intrinsics.store, passive=True)
def _store(m: Machine, cell: Any, value: Any) -> None:
    m.split(cell, lambda option: m.mutate(_cell(option), value))


@handles(intrinsics.bound)
def _bound_variable(m: Machine, value: Any, name: str) -> Any:
    try:
        return intrinsics.bound(value, name)
    except UnboundLocalError as error:
        raise Throw(error) from None
