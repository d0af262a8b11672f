"""Compile a call and drop the code, to learn whether it matters when and how often that call is made."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import CellType

from tanjit.analysis.effects import nested, writes
from tanjit.core import ops
from tanjit.core.boundary.interface import Source
from tanjit.core.nodes import Region
from tanjit.errors import CompileError
from tanjit.lib.values import Array, Number
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values.objects import Obj, Term, leaves


@dataclass(frozen=True)
class Trial:
    """What compiling the function, and then dropping the code, has shown."""

    has_effects: bool
    reads_variables: bool
    """It reads an array, an object or a number from outside that may change within one version."""
    gives_mutable: bool


class _Watched(dict[Source, Term]):
    def __init__(self, loaded: dict[Source, Term]) -> None:
        super().__init__(loaded)
        self.seen: list[Term] = []

    def __getitem__(self, source: Source) -> Term:
        self.seen.append(found := super().__getitem__(source))
        return found


def acts(m: Machine, region: Region) -> bool:
    """Whether it calls Python, or writes to an array from outside."""
    if any(inner.op is ops.EFFECT for s in region.statements for inner in nested(s)):
        return True
    written = [ref for s in region.statements for ref in writes(s)]
    aliases = m.known.aliases() if written else None
    return any(aliases and aliases[ref].given for ref in written)


def trial_of(m: Machine, run: Callable[[], Term]) -> Trial | None:
    """None if the function can't be compiled."""
    b, inputs, scratch = m.b, m.inputs, Region(m.b.region)
    before = dict(m.store.contents), b.position, m.mutated
    m.mutated, inputs.loaded = set(), (watched := _Watched(outer := inputs.loaded))
    try:
        with b.inside(scratch), m.without_python():
            end = m.attempt(lambda: {0: run()}, conditional=False)
            has_effects = bool(m.mutated) or acts(m, scratch)
    except CompileError:
        return None
    finally:
        m.store.contents, b.position, m.mutated = before
        outer.update(watched)
        inputs.loaded = outer
    if isinstance(outer, _Watched):
        outer.seen += watched.seen
    if any(s.op is ops.CHECK and s["fault"].kind is CompileError for top in scratch.statements for s in nested(top)):
        return None
    read = [inputs.original(x) if isinstance(x, Obj) and x.stands_for is CellType else x for x in watched.seen]
    return Trial(
        has_effects,
        any(isinstance(x, Number | Array | Obj) for x in leaves(tuple(read))),
        any(isinstance(x, Array | Obj) for x in leaves((end or {}).get(0))),
    )
