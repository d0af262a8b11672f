"""Compile a call and drop the code, to learn whether it matters when and how often that call is made."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from types import CellType
from typing import Any

from tanjit.analysis.alias import root_of
from tanjit.analysis.effects import nested, writes
from tanjit.core import ops
from tanjit.core.boundary.interface import is_argument
from tanjit.core.nodes import Region, Statement
from tanjit.errors import CompileError
from tanjit.lib.conversions import value_of
from tanjit.lib.values import Array, Number
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values.objects import Obj, Term, leaves


@dataclass(frozen=True)
class Trial:
    has_effects: bool
    reads_variables: bool
    """It reads an array, an object or a number from outside that may differ between runs of one version."""
    reads_changes: bool
    """It may read what this run has changed."""
    gives_mutable: bool
    statements: list[Statement] = field(default_factory=list, compare=False)


def acts(m: Machine, region: Region) -> bool:
    """Whether it calls Python, or writes to an array from outside."""
    return any(x.op is ops.EFFECT for s in region.statements for x in nested(s)) or _writes_outside(m, region)


def _writes_outside(m: Machine, region: Region) -> bool:
    written = [ref for s in region.statements for ref in writes(s) if s.op is not ops.CHECK]
    aliases = m.known.aliases() if written else None
    return any(aliases and aliases[ref].given for ref in written)


def trial_of(m: Machine, run: Callable[[], Term]) -> Trial | None:
    """None if the call can't be compiled. It sees the objects from outside as they were when this run began."""
    b, store, scratch, read = m.b, m.store, Region(m.b.region), set[Obj]()
    before, original = (store.contents, b.position, m.mutated), store.original

    def watched(obj: Obj) -> Any:
        read.add(obj)
        return original(obj)

    store.contents = {obj: x for obj, x in store.contents.items() if not obj.source}
    store.original, m.mutated = watched, set()
    try:
        with b.inside(scratch), m.without_python():
            result = list(leaves((m.attempt(lambda: {0: run()}, conditional=False) or {}).get(0)))
            scratch.yields = tuple(value_of(b, x) for x in result if type(x) in (Number, Array))  # type: ignore[arg-type]
            has_effects = bool(m.mutated) or acts(m, scratch)
    except CompileError:
        return None
    finally:
        (store.contents, b.position, m.mutated), store.original = before, original
    statements = [s for top in scratch.statements for s in nested(top)]
    faults = [s["fault"] for s in statements if s.op is ops.CHECK]
    if any(fault.kind is CompileError and len(fault.args) > 1 for fault in faults):  # a path that was not compiled
        return None
    used = {root_of(x) for x in scratch.free_values()}
    inputs = [x for x, source in zip(b.root.parameters, m.inputs.sources) if x in used and not is_argument(source)]
    may_be_written = any(x.is_memory for x in used) and any(_writes_outside(m, x) for x in m.known.open_regions())
    return Trial(
        has_effects,
        bool(inputs) or any(obj.stands_for is not CellType for obj in read),
        may_be_written or not read.isdisjoint(m.mutated),
        any(isinstance(x, Array | Obj) for x in result),
        statements,
    )
