"""Give a loop that goes down the rows of an array of points many times a copy of it in planes, for its lanes.

    loop i:                             %q = alloc %n, 3, order=(1, 0);  copy %p to %q
      loop j:                    =>     loop i:
        read %p[j, 0]                     loop j:
                                            read %q[j, 0]

It is for what `split_into_planes` must leave, such as arguments and results. If the loop writes, the copy goes back.
Of an argument only what has changed goes back, since the caller's other threads may be at work on the rest.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

from tanjit.analysis import sizes
from tanjit.analysis.alias import Aliases
from tanjit.analysis.effects import may_raise
from tanjit.analysis.graphs import grouped
from tanjit.core import elementwise as ew
from tanjit.core import ops, special
from tanjit.core.builder import Builder
from tanjit.core.nodes import TRUE, Path, Program, Region, Statement, Value, const, uses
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
    aliases = Aliases(program)
    chosen = dict(_chosen(program.main.body, points, aliases, program.target.thresholds.packing_reuse))
    given = {x for x in points if aliases[x].given}
    return rewrite(program, chosen, lambda new, s: _on_copies(new, s, chosen[s], given))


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
        if group.given and any(s.op in ops.STORES for *_, s in users) and (ref.dtype.kind == "c" or may_raise(loop)):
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


def _on_copies(new: Rewriter, loop: Statement, refs: list[Value], given: set[Value]) -> tuple[Value, ...]:
    b, originals = new.b, new.all(refs)
    written = {Access.of(s).ref for s in loop.body.walk() if s.op in ops.STORES}
    copies = [_in_planes(b, x) for x in originals]
    earlier = {ref: _in_planes(b, copy) for ref, copy in zip(refs, copies) if ref in written and ref in given}
    new.bind(refs, copies)
    results = new.copy(loop)
    new.bind(refs, originals)
    for ref, original, copy in zip(refs, originals, copies):
        if ref in written:
            _copy(b, original, copy, earlier.get(ref))
    return results


def _in_planes(b: Builder, source: Value) -> Value:
    copy = b.alloc(b.shape(source), source.dtype, (1, 0))
    _copy(b, copy, source)
    return copy


def _copy(b: Builder, target: Value, source: Value, earlier: Value | None = None) -> None:
    """With `earlier`, only the elements that differ from those."""

    def bits(x: Value) -> Value:
        return b.emit(special.TO_BITS, x) if x.dtype.kind == "f" else x

    def row(i: Value) -> None:
        for k in map(const, range(target.ref.shape[1] or 0)):
            x = b.read(source, i, k)
            is_due = b.emit(ew.NOT_EQUAL, bits(x), bits(b.read(earlier, i, k))) if earlier else TRUE
            b.when(is_due, functools.partial(b.write, target, x, i, k))

    b.repeat(b.shape(source)[0], row)
