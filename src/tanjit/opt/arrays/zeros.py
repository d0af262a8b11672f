"""Ask the allocator for zeros, since fresh pages are zero already and take no memory until they are written.

    %a = alloc %n
    write %a, 0.0          =>      %a = alloc %n, zeroed
    write %a[%k], %x               write %a[%k], %x

An identity matrix that must be stored becomes zeros and a diagonal. Both stay as they are if the whole array is used
next, since the two then share a loop.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from tanjit.analysis.alias import root_of
from tanjit.analysis.effects import nested
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import ZERO, Const, Program, Region, Statement, Value, const, uses
from tanjit.core.operands import Access, whole_ref
from tanjit.core.rewrite import Rewriter, rewrite


def allocate_zeros(program: Program) -> Program:
    least = program.target.thresholds.zeroed_bytes
    large = {s for s in program.walk() if _may_be_large(s, least)} if program.target.zeroed_memory else set()
    regions = {s.result.region for s in large}
    found = {s for region in regions if region for s in _replaceable(region, large)}
    return rewrite(program, found, _allocate)


def _replaceable(region: Region, large: set[Statement]) -> Iterator[Statement]:
    """Each `alloc` with its fill, and each `new` of an identity matrix."""
    users: dict[Value, list[Statement]] = {s.result: [] for s in region.statements if s in large}
    for s in region.statements:
        if s.op is not ops.DIM and s.op not in ops.VIEWS:
            for root in {root_of(x) for user in nested(s) for x in uses(user) if x.is_memory} & users.keys():
                users[root].append(s)
    for ref, found in users.items():
        fill = [found.pop(0)] if ref.made_by(ops.ALLOC) and found and _clears(found[0], ref) else []
        is_used_whole = found and whole_ref(found[0], *ops.ACCESSES) is ref
        if ref.statement and (fill or ref.made_by(ops.NEW)) and not is_used_whole:
            yield from (ref.statement, *fill)


def _may_be_large(s: Statement, least: int) -> bool:
    if s.op is not ops.ALLOC and not (s.op is ops.NEW and _diagonal_of(s.operands[0])):
        return False
    return math.prod(n.high for n in s.result.extents) * s.result.dtype.itemsize >= least


def _clears(s: Statement, ref: Value) -> bool:
    """Every bit, which `-0.0` does not."""
    return whole_ref(s, ops.WRITE) is ref and isinstance(x := Access.of(s).value, Const) and not any(x.value.tobytes())


def _diagonal_of(x: Value) -> Value | None:
    """`k`, if this matrix is `row + k == column`."""
    test = (cast.operands[0] if (cast := x.made_by(ew.CAST)) else x).made_by(ew.EQUAL)
    if test is None or x.rank != 2:
        return None
    row, column = test.operands
    row, k = add.operands if (add := row.made_by(ew.ADD)) else (row, ZERO)
    return k if not k.rank and _is_coordinate(row, 0) and _is_coordinate(column, 1) else None


def _is_coordinate(x: Value, axis: int) -> bool:
    expand = x.made_by(ops.EXPAND)
    return bool(expand and expand["axes"] == (axis,) and expand.operands[0].made_by(ops.IOTA))


def _allocate(new: Rewriter, s: Statement) -> list[Value]:
    b = new.b
    if s.op is not ops.NEW:  # an `alloc`, or its fill
        return [b.emit(ops.ALLOC, *new.all(s.operands), **s.attributes | {"zeroed": True}) for _ in s.results]
    (matrix,) = s.operands
    k, (rows, columns) = new(_diagonal_of(matrix) or ZERO), b.shape(new(matrix))
    ref = b.emit(ops.ALLOC, rows, columns, dtype=matrix.dtype, order=s["order"], zeroed=True)

    def mark(i: Value) -> None:
        j = b.add(i, k)
        b.when(b.emit(ew.WITHIN, j, columns), lambda: b.write(ref, const(1, ref.dtype), i, j))

    b.repeat(rows, mark)
    return [ref]
