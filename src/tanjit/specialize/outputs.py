"""Turn the function's result into the program's results, and a plan that makes Python objects of those."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tanjit.core.interface import Built, Fixed, Output, Plan
from tanjit.core.nodes import Value
from tanjit.errors import CompileError
from tanjit.lib.values import Array, Number, type_name
from tanjit.specialize import kinds
from tanjit.specialize.machine import Machine
from tanjit.specialize.objects import Fields, Growing, Known, Listed, Obj, Raised, Range, Text, Union, is_constant


class Outputs:
    def __init__(self, m: Machine, values: Sequence[Value] = ()) -> None:
        self.m, self.values = m, list(values)
        self.open: list[Obj] = []

    def _output(self, value: Value, weak: bool = False) -> Output:
        if value not in self.values:
            self.values.append(value)
        return Output(self.values.index(value), weak)

    def _built(self, parts: Sequence[Any], make: Any = None) -> Built:
        return Built(tuple(map(self.plan, parts)), make)

    def plan(self, x: Any) -> Plan:
        match x:
            case Number(value, weak):
                return self._output(value, weak)
            case Array(ref, writable):
                return self._output(ref) if writable is not False else Built((self._output(ref),), _read_only)
            case Obj(source=source) | Known(source=source) if source:
                return source
            case Obj() if x not in self.open:
                self.open.append(x)
                plan = self._object(x)
                self.open.pop()
                return plan
            case Union(tag, options):
                return self._built((Number(tag, weak=True), *options), lambda k, *choices: choices[k])
            case Text(template, numbers):
                return self._built(numbers, template.format)
            case Range() | slice():
                return self._built((x.start, x.stop, x.step), range if isinstance(x, Range) else slice)
            case Raised(kind, args):
                return self._built(args, kind)
            case _ if is_constant(x):
                return Fixed(x)
            case tuple():
                return self._built(x, None if type(x) is tuple else lambda *items: tuple.__new__(type(x), items))
        raise CompileError(
            f"returning this `{type_name(x)}` can't be compiled", "Return numbers, arrays and containers of them."
        )

    def _object(self, x: Obj) -> Plan:
        contents = self.m.store[x]
        match contents:
            case Listed(items):
                return self._built(items, lambda *values: list(values))
            case Growing(items, element):
                record = Outputs(self.m, [self.m.b.value(self.m.b.root, type) for type in items.fields])
                plan = record.plan(kinds.rebuild(element, iter(list(record.values))))
                return Built((self._output(items),), lambda rows: [assemble(plan, row) for row in rows])
            case Fields(keys, values):
                return self._built(values, functools.partial(_with_fields, x.stands_for, keys))
        raise CompileError(f"returning a `{type_name(x)}` can't be compiled", "Make a list of it.")


def _with_fields(kind: type, keys: tuple[Any, ...], *values: Any) -> Any:
    if kind is dict:
        return dict(zip(keys, values))
    instance = kind.__new__(kind)  # type: ignore[call-overload]
    for name, value in zip(keys, values):
        object.__setattr__(instance, name, value)
    return instance


def _read_only(array: Any) -> Any:
    if array is not None and array.flags.writeable:
        array = array.view()
        array.flags.writeable = False
    return array


def assemble(plan: Plan, results: Sequence[Any]) -> Any:
    """Follow a plan in Python."""
    match plan:
        case Output(index, weak):
            return results[index].item() if weak and isinstance(results[index], np.generic) else results[index]
        case Built(parts, make):
            values = tuple(assemble(part, results) for part in parts)
            return make(*values) if make else values
    assert isinstance(plan, Fixed)
    return plan.value
