"""Give a loop that goes down the rows of an array of points many times a copy of it in planes, for its lanes.

    loop i:                             %q = alloc %n, 3, order=(1, 0);  copy %p to %q
      loop j:                    =>     loop i:
        read %p[j, 0]                     loop j:
                                            read %q[j, 0]

It is for what `split_into_planes` must leave, such as arguments and results. If the loop writes, the copy goes back.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from tanjit.analysis import sizes
from tanjit.analysis.alias import Aliases
from tanjit.analysis.effects import may_raise
from tanjit.analysis.graphs import grouped
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import Path, Program, Region, Statement, Value, const, uses
from tanjit.core.operands import Access
from tanjit.core.rewrite import Rewriter, rewrite
from tanjit.core.types import Ref

_MOST_COLUMNS = 8


def pack_points(program: Program) -> Program:
    long = program.target.thresholds.plane_row
    accessed = {Access.of(s).ref for s in program.walk() if s.op in ops.ACCESSES}
    points = {x for x in accessed if _has_short_rows(x.ref) and sizes.typical(x.extents[0]) >= long}
    if not points:
        return program
    chosen = dict(_chosen(program.main.body, points, Aliases(program), program.target.thresholds.packing_reuse))
    return rewrite(program, chosen, lambda new, s: _on_copies(new, s, chosen[s]))


def _has_short_rows(type: Ref) -> bool:
    return len(type.shape) == 2 and 1 < (type.shape[1] or 0) <= _MOST_COLUMNS and type.order == (0, 1)


def _chosen(
    region: Region, points: set[Value], aliases: Aliases, reuse: int
) -> Iterator[tuple[Statement, list[Value]]]:
    """Each array goes with the outermost loop that can do with a copy."""
    for s in region.statements:
        found = list(_worth_copies(s, points, aliases, reuse)) if s.op is ops.LOOP else []
        if found:
            yield s, found
        for inner in s.regions:
            yield from _chosen(inner, points.difference(found), aliases, reuse)


def _worth_copies(loop: Statement, points: set[Value], aliases: Aliases, reuse: int) -> Iterator[Value]:
    paths = [(loop,), *loop.body.paths((loop,))]
    if any(s.op in (ops.EFFECT, ops.CALL) for *_, s in paths):  # they may look at the original
        return
    for group, users in grouped((aliases[x], path) for path in paths for x in uses(path[-1]) if x.is_memory).items():
        users = [path for path in users if path[-1].op is not ops.DIM]
        ref, *others = {Access.of(s).ref if s.op in ops.ACCESSES else None for *_, s in users} or {None}
        if others or ref not in points or ref is None or loop.body.encloses(ref.region) or group.listed:
            continue
        if group.given and may_raise(loop) and any(s.op in ops.STORES for *_, s in users):
            continue
        if not any(map(_is_gather, users)) and sum(map(_times_down, users)) >= reuse * sizes.elements(ref):
            yield ref


def _is_gather(path: Path) -> bool:
    """Whether the loop reads its row from an array. Planes would spread that over several cache lines."""
    atoms = Access.of(path[-1]).indices[0].form.terms
    return any(path[0].body.encloses(atom.region) and atom.source.made_by(ops.READ) for atom in atoms)


def _times_down(path: Path) -> int:
    """How often an access runs, if its innermost loop of any length takes it from row to row."""
    loops = [s for s in path if s.op is ops.LOOP]
    inner = next((s for s in reversed(loops) if sizes.trip_count_of(s) > _MOST_COLUMNS), loops[0])
    step = Access.of(path[-1]).indices[0].form.terms.get(inner.body.counter.form.newest, 0)
    return math.prod(map(sizes.trip_count_of, loops)) * (abs(step) == 1)


def _on_copies(new: Rewriter, loop: Statement, refs: list[Value]) -> tuple[Value, ...]:
    b, originals = new.b, new.all(refs)
    written = {Access.of(s).ref for s in loop.body.walk() if s.op in ops.STORES}
    copies = [b.alloc(b.shape(x), x.dtype, (1, 0)) for x in originals]
    for original, copy in zip(originals, copies):
        _copy(b, copy, original)
    new.bind(refs, copies)
    results = new.copy(loop)
    new.bind(refs, originals)
    for ref, original, copy in zip(refs, originals, copies):
        if ref in written:
            _copy(b, original, copy)
    return results


def _copy(b: Builder, target: Value, source: Value) -> None:
    def row(i: Value) -> None:
        for k in map(const, range(target.ref.shape[1] or 0)):
            b.write(target, b.read(source, i, k), i, k)

    b.repeat(b.shape(source)[0], row)
