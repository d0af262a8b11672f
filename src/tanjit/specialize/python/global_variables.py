"""Globals that change during a call. One that compiled code assigns is a cell in the store, and is handed back at the
end. One that a call into Python assigns is read and assigned by Python."""

from __future__ import annotations

from types import CellType
from typing import Any

from tanjit.core.boundary.interface import Entry, Fixed, Source
from tanjit.core.boundary.variables import Variable, variable_at
from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.ir.intrinsics import UNDEFINED
from tanjit.lib.values import Opaque, Throw
from tanjit.specialize.fallback.guards import Guard
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Obj, Term

_REBOUND = "a call into Python assigns to `{}`"


def _missing(name: str) -> NameError:
    return NameError(f"name {name!r} is not defined")


def _value_of(variable: Variable, name: str) -> Any:
    if (x := variable.value) is UNDEFINED:
        raise _missing(name)
    return x


def read(m: Machine, source: Source) -> Term:
    variable = variable_at(source)
    if source in m.inputs.profile.rebound:
        guard = Guard(m, _value_of, (Opaque(variable), variable.name), {})
        return guard.delegate(CompileError(_REBOUND.format(variable.name)))

    def defined(x: Term) -> Term:
        if x is UNDEFINED:
            raise Throw(_missing(variable.name))
        return x

    x = m.store[m.inputs.assigned[source]]
    return m.split(x, defined) if any(y is UNDEFINED for y in getattr(x, "options", ())) else defined(x)


@handles(intrinsics.store_global, passive=True)
def _assign(m: Machine, namespace: dict[str, Any], name: str, value: Term) -> Term:
    source, inputs = Entry(Fixed(namespace), name), m.inputs
    if source in inputs.profile.rebound:
        guard = Guard(m, intrinsics.store_global, (Opaque(namespace), name, value), {})
        return guard.delegate(CompileError(_REBOUND.format(name)))
    if m.b.on_effect:
        cause = f"the global `{name}` is assigned in a function that a transform runs more than once"
        raise CompileError(cause, "Return the value.")
    if source not in inputs.assigned:
        variable = variable_at(source)
        inputs.assigned[source] = cell = Obj(CellType, Fixed(variable))
        inputs.actual[cell], inputs.variables[source] = variable, variable.value
        inputs.consulted.append(variable)  # no other process has it, so the version is not kept
    if value is UNDEFINED:
        read(m, source)
    m.mutate(inputs.assigned[source], value)
    return None
