"""Store an array whose last axis is short as one plane for each index of that axis, so that lanes can take its rows.

    %f = alloc %m, %n, 9, order=(0, 1, 2)      =>      %f = alloc %m, %n, 9, order=(2, 0, 1)

It is for buffers whose layout nothing can see. All those that meet in expressions change together, and only if the
short axis is summed, broadcast or indexed more often than they meet an array that must stay as it is.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from tanjit.analysis import sizes
from tanjit.analysis.alias import AliasClass, Aliases, root_of
from tanjit.analysis.graphs import grouped, reachable
from tanjit.analysis.memory import footprint
from tanjit.core import ops
from tanjit.core.nodes import Path, Program, Statement, Value, uses
from tanjit.core.operands import Access
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import Layout, List, Ref, Type, c_order

MOST_PLANES = 32
_HANDS_ON = (ops.LOOP, ops.IF, *ops.LIST_ACCESSES)


def split_into_planes(program: Program) -> Program:
    long = program.target.thresholds.plane_row
    made = [s.result for s in program.walk() if s.op in (ops.ALLOC, ops.NEW) and _has_planes(s.result)]
    made = [x for x in made if sizes.typical(x.extents[-2]) >= long]
    if not made or not program.target.has_lanes:
        return program
    aliases, paths = Aliases(program), list(program.main.body.paths())
    free = {aliases[x] for x in made if _is_unseen(aliases[x])} - {aliases[x] for *_, s in paths for x in _pinned(s)}
    if any(s.op is ops.UNDEFINED and _holds_planes(s.result.type) for *_, s in paths):  # it has no class to change with
        return program
    chosen = _worthwhile(free, paths, aliases)
    return _Relay(program, aliases, chosen).run() if chosen else program


def _has_planes(x: Value) -> bool:
    return bool(x.rank) and _holds_planes(x.type)


def _holds_planes(type: Type) -> bool:
    if isinstance(type, List):
        return any(map(_holds_planes, type.fields))
    return len(type.shape) > 1 and 1 < (type.shape[-1] or 0) <= MOST_PLANES


def _is_unseen(group: AliasClass) -> bool:
    first = group.roots[0]
    is_plain = _has_planes(first) and first.ref.layout == Layout.packed(c_order(first.rank))
    alike = all(x.type == first.type and not x.made_by(*ops.EXTERNS, ops.PACK) for x in group.roots)
    return is_plain and alike and not (group.given or group.returned or group.passed)


def _pinned(s: Statement) -> Iterator[Value]:
    """The refs whose layout it depends on, or that it takes a few neighbours of at a time."""
    for x in (x for x in uses(s) if isinstance(x.type, Ref)):
        if s.op in ops.ACCESSES:
            indices = Access.of(s).indices
            is_gather = any(
                k.rank or any(a.region and a.source.made_by(ops.READ) for a in k.form.terms) for k in indices
            )
            is_kept = is_gather or not (indices or footprint(x).axes[-2:-1] != (None,) or footprint(x).axes[-1] is None)
        else:
            is_kept = s.op not in (ops.VIEW, ops.DIM) and (s.op not in _HANDS_ON or x is not root_of(x))
        if is_kept:
            yield x


def _worthwhile(free: set[AliasClass], paths: list[Path], aliases: Aliases) -> set[AliasClass]:
    """Each statement counts by how many loops it is in."""
    edges: list[tuple[Hashable, Hashable]] = []
    gains, losses = dict[Hashable, int](), dict[Hashable, int]()
    for *around, s in paths:
        wide = [] if s.regions else [x for x in (*s.operands, *s.results) if not isinstance(x.type, List)]
        nodes = [aliases.node(x) for x in wide if _has_planes(x)] if s.op not in (ops.DIM, *_HANDS_ON) else []
        edges += [pair for x in nodes[1:] for pair in ((nodes[0], x), (x, nodes[0]))]
        depth = sum(outer.op is ops.LOOP for outer in around)
        if s.op in ops.ACCESSES and (ref := Access.of(s).ref).rank and not _has_planes(ref):
            nodes = [aliases[ref]] * (aliases[ref] in free)
        for x in nodes[:1]:
            if any(isinstance(y, AliasClass) and y not in free for y in nodes) and s.op not in ops.VIEWS:
                losses[x] = max(depth, losses.get(x, 0))
            elif _works_across(s):
                gains[x] = max(depth, gains.get(x, 0))
    neighbours, chosen, pending = grouped(edges), set[AliasClass](), set(free)
    while pending:
        met = reachable([pending.pop()], neighbours)
        if max(gains.get(x, -1) for x in met) > max(losses.get(x, -1) for x in met):
            chosen |= free & met
        pending -= met
    return chosen


def _works_across(s: Statement) -> bool:
    """Whether it treats the short axis in another way than the rest, so that its nest is not one flat loop."""
    if s.op is ops.REDUCE:
        return bool(s.result.rank)
    if s.op is ops.EXPAND:
        return bool(s["axes"])
    return s.op in ops.ACCESSES and not Access.of(s).indices and not _has_planes(Access.of(s).ref)


class _Relay(Rewriter):
    def __init__(self, program: Program, aliases: Aliases, chosen: set[AliasClass]) -> None:
        super().__init__(program)
        self.aliases, self.chosen = aliases, chosen

    def carried_type(self, old: Value) -> Type:
        return self._type(old.type, self.aliases[old]) if old.is_memory else old.type

    def _type(self, old: Type, group: AliasClass) -> Type:
        if isinstance(old, List):
            fields = enumerate(old.fields)
            return List(tuple(self._type(x, group.holds(k)) if isinstance(x, Ref | List) else x for k, x in fields))
        return Ref(old.dtype, old.shape, Layout.packed(_order(len(old.shape)))) if group in self.chosen else old

    def statement(self, s: Statement) -> None:
        if s.op in (ops.ALLOC, ops.NEW) and self.aliases[s.result] in self.chosen:
            attributes = s.attributes | {"order": _order(s.result.rank)}
            self.values[s.result] = self.b.emit(s.op, *self.all(s.operands), **attributes)
        elif s.op is ops.LIST:
            self.values[s.result] = self.b.emit(s.op, type=self.carried_type(s.result))
        else:
            self.copy(s)


def _order(rank: int) -> tuple[int, ...]:
    return rank - 1, *range(rank - 1)
