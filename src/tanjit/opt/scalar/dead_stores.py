"""Remove, in place, the writes to a local buffer that come after its last read.

    %y = read %t
    write %t, 0.0      =>      %y = read %t

A reverse sweep leaves many: it clears the shadows and rewinds the arrays that it is done with.
"""

from __future__ import annotations

from dataclasses import replace

from tanjit.analysis.alias import AliasClass, Aliases
from tanjit.analysis.effects import reads
from tanjit.core import ops
from tanjit.core.nodes import Program, Region
from tanjit.core.operands import Access


def remove_dead_stores(program: Program) -> Program:
    aliases = Aliases(program)
    for function in program.functions():
        _sweep(function.body, aliases, set())
    return replace(program)


def _sweep(region: Region, aliases: Aliases, read_later: set[AliasClass]) -> None:
    kept = []
    for s in reversed(region.statements):
        group = aliases[Access.of(s).ref] if s.op in ops.STORES else None
        if group and group.is_local and group not in read_later:
            continue
        kept.append(s)
        read = {aliases[x] for x in reads(s)}
        for inner in s.regions:
            # A later iteration reads only the buffers that outlive this one.
            again = {x for x in read if inner.repeats and x.is_local and not inner.encloses(x.roots[0].region)}
            _sweep(inner, aliases, read_later | again)
        read_later |= read
    region.statements = kept[::-1]
