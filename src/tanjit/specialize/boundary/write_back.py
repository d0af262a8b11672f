"""Hand changes to the caller's lists, dicts, objects and cells back to them, when the call ends or raises."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from types import CellType

from tanjit.core import ops
from tanjit.core.boundary.interface import Built, Interface, Plan, sources_in
from tanjit.core.boundary.results import assemble
from tanjit.core.faults import Fault
from tanjit.core.nodes import Value
from tanjit.ir.intrinsics import UNDEFINED
from tanjit.lib.python.collections import ADOPTED
from tanjit.specialize.boundary.outputs import Outputs
from tanjit.specialize.boundary.stored_attributes import handing_back
from tanjit.specialize.fallback.state import Trap
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values import joins
from tanjit.specialize.values.objects import Fields, Growing, Obj, Term, Union


def changes(m: Machine, outputs: Outputs) -> list[Built]:
    """Plans that, when they are followed, make the objects from outside hold what the store does."""
    plans: list[Built] = []
    for obj in sorted(m.mutated, key=lambda obj: obj.age):
        contents = m.store[obj]
        if (own := m.inputs.containers.changes(obj, outputs)) is not None:
            plans += own
        elif obj.source and (
            isinstance(contents, Growing) or not joins.is_unchanged(m.b, contents, m.store.original(obj))
        ):
            plans.append(handing_back(obj.source, _update(m, outputs, obj, contents)))
    return plans


def _update(m: Machine, outputs: Outputs, obj: Obj, contents: Term) -> Plan:
    if isinstance(contents, Union) and obj.stands_for is not CellType:
        return outputs.choice(contents, functools.partial(_update, m, outputs, obj))
    if isinstance(contents, Fields) and obj.stands_for is not dict:
        before = m.store.original(obj).as_dict()
        changed = {
            key: x
            for key, x in contents.as_dict().items()
            if key not in before or not joins.is_unchanged(m.b, x, before[key])
        }
        if adopted := ADOPTED.get(type(m.inputs.actual.get(obj))):
            names = {key: adopted[1].get(key, key) for key in changed}
            changed = {name: changed[key] for key, name in names.items() if isinstance(name, str)}
        removed = dict.fromkeys([key for key in before if key not in contents.keys], UNDEFINED)
        return outputs.contents(dict, Fields.of(changed | removed))
    return outputs.plan(contents) if obj.stands_for is CellType else outputs.contents(obj.stands_for, contents)


def check(m: Machine, interface: Interface, condition: Value, details: Sequence[Value], fault: Fault) -> None:
    """Emit a check that also carries the changes so far."""
    outputs = Outputs(m, details)
    with m.store.private.unwatched():
        plans = changes(m, outputs) if m.mutated and not fault.recover and not isinstance(fault, Trap) else []
    if not all(map(m.b.region.sees, outputs.values)):  # a refusal has come out of a branch, with that one's store
        outputs, plans = Outputs(m, details), []
    if plans:
        plan = Built(tuple(plans))
        interface.touched += [source for source in dict.fromkeys(sources_in(plan)) if source not in interface.touched]
        fault = dataclasses.replace(
            fault, recover=lambda values, found: assemble(plan, values, dict(zip(interface.touched, found)))
        )
    m.b.perform(ops.CHECK, condition, *outputs.values, fault=fault)
