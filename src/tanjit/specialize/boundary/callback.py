"""Hand compiled code's values to Python in the middle of a call: `callback`, and the making of random generators.

An object from outside is passed as itself, unless compiled code has changed something in it. Anything else is a copy,
and a callback that changes a copy is refused, since the change would be lost.
"""

from __future__ import annotations

import functools
from types import CellType
from typing import Any

import numpy as np

from tanjit.core.boundary.addresses import at_address
from tanjit.core.boundary.interface import Argument, Built, Fixed, Plan, Source
from tanjit.core.boundary.results import assemble
from tanjit.core.types import List
from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.ir.function import closure
from tanjit.ir.nodes import Definition
from tanjit.lib.numpy.random import streams
from tanjit.lib.python_calls import call_python
from tanjit.lib.registry import declare
from tanjit.lib.values import Array, type_name
from tanjit.naming import short_name
from tanjit.specialize.boundary.outputs import Outputs
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values import objects
from tanjit.specialize.values.objects import Fields, Func, KnownFunction, Listed, Obj, Partial, RandomStream, Term

_COPIES = Argument(-1)
"""Stands in a plan for the list of the copies that have been made, each with what it held."""


def _holdings(x: Any) -> list[Any]:
    if isinstance(x, CellType):
        return [] if x == CellType() else [x.cell_contents]
    if isinstance(x, list):
        return list(x)
    return [part for item in (x if isinstance(x, dict) else getattr(x, "__dict__", {})).items() for part in item]


def _remembered(copy: Any, copies: list[tuple[Any, list[Any]]]) -> Any:
    copies.append((copy, _holdings(copy)))
    return copy


def _function(definition: Definition, defaults: dict[str, Any], *cells: CellType) -> Any:
    return closure(definition, *cells, **defaults)


def _partial(keywords: dict[str, Any], function: Any, *args: Any) -> Any:
    return functools.partial(function, *args, **keywords)


class Handed(Outputs):
    def plan(self, x: Term) -> Plan:
        match x:
            case KnownFunction(itself, source) | objects.Foreign(itself, source):
                return self._itself(source, itself)
            case Obj(source=source) if source and not self._is_changed(x, set()):
                return self._itself(source, self.m.inputs.actual[x])
            case Func(definition, defaults, cells):
                return Built((Fixed(definition), self.contents(dict, defaults), *map(self.plan, cells)), _function)
            case Partial(_, function, args, keywords):
                return Built((self.contents(dict, keywords), *map(self.plan, (function, *args))), _partial)
            case objects.Gradient() | RandomStream(held=Array()):
                cause = f"a `{type_name(x)}` that compiled code has made can't be passed to a callback"
                raise CompileError(cause, "Make it outside the compiled function, or inside the callback.")
        return super().plan(x)

    def contents(self, kind: type, contents: Term) -> Plan:
        made = self._built([contents], intrinsics.make_cell) if kind is CellType else super().contents(kind, contents)
        return Built((made, _COPIES), _remembered)

    def _itself(self, source: Source, x: object) -> Plan:
        if isinstance(source, Fixed):
            return source
        return self._built([self.m.inputs.address(source, x)], at_address)

    def _is_changed(self, x: Obj, seen: set[Obj]) -> bool:
        seen.add(x)
        inner = objects.leaves(self.m.inputs.originals.get(x))
        changed = x in self.m.mutated and x in self.m.store.contents
        return changed or any(isinstance(y, Obj) and y not in seen and self._is_changed(y, seen) for y in inner)


def _plain(m: Machine, like: Term) -> Any:
    """With Python's own lists and dicts in place of those in the store."""
    contents = m.store[like] if isinstance(like, Obj) and like.stands_for in (list, dict) else None
    if isinstance(contents, Listed):
        return [_plain(m, item) for item in contents.items]
    if isinstance(contents, Fields):
        return {key: _plain(m, item) for key, item in contents.as_dict().items()}
    if isinstance(contents, objects.Growing):
        raise CompileError("a callback can't give a list of run-time length", "Have it give an array.")
    return tuple.__new__(type(like), [_plain(m, item) for item in like]) if isinstance(like, tuple) else like


def _stored(m: Machine, x: Any) -> Term:
    if isinstance(x, list):
        return m.store.new(list, Listed(tuple(_stored(m, item) for item in x)))
    if isinstance(x, dict):
        return m.store.new(dict, Fields.of({key: _stored(m, item) for key, item in x.items()}))
    return tuple.__new__(type(x), [_stored(m, item) for item in x]) if isinstance(x, tuple) else x


def _name(fn: Term) -> str:
    if isinstance(fn, Partial | KnownFunction):
        return _name(fn.function)
    return fn.definition.name if isinstance(fn, Func) else short_name(fn, type_name(fn))


def call_back(m: Machine, fn: Term, result_like: Term, /, *args: Term) -> Term:
    handed, name = Handed(m, by_value=True), _name(fn)
    plan = handed.plan((fn, *args))
    if any(isinstance(x.type, List) for x in handed.values):
        raise CompileError("a list of run-time length can't be passed to a callback", "Make an array of it.")

    def run(*values: Any) -> Any:
        copies: list[tuple[Any, list[Any]]] = []
        call: Any = assemble(plan, values, {_COPIES: copies})
        result = call[0](*call[1:])
        for copy, before in copies:
            if list(map(id, _holdings(copy))) != list(map(id, before)):
                what = "a variable" if isinstance(copy, CellType) else f"a `{type(copy).__name__}`"
                raise CompileError(f"`{name}` changed {what} that belongs to compiled code", "Return the new value.")
        return result

    return _stored(m, call_python(m.b, run, handed.as_arguments(), _plain(m, result_like), effectful=True, name=name))


def _new_stream(kind: type, m: Machine, seed: Term = None) -> RandomStream:
    if isinstance(seed, RandomStream) and seed.stands_for is kind is np.random.Generator:
        return seed
    return RandomStream(kind, streams.new_state(m.b, kind, _plain(m, seed)))


for _maker, _kind in ((np.random.default_rng, np.random.Generator), (np.random.RandomState, np.random.RandomState)):
    declare(_maker, handler=functools.partial(_new_stream, _kind), calls_python=True)
