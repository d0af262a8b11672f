"""The indices at which a mask is true, in C order."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Effect, Statement, Value, const
from tanjit.core.ops import Window
from tanjit.core.types import BOOL, INT, Ref

_BLOCK_BITS = 6


def positions(b: Builder, mask: Value, *, interleaved: bool = False) -> list[Value]:
    """For each axis, a new array of the indices of the true elements. `interleaved` ones are columns of one matrix."""
    count = b.emit(ew.MAXIMUM, b.reduce(b.cast(b.read(mask), INT), "add", range(mask.rank)), ZERO)
    room = b.add(count, ONE)
    if interleaved and mask.rank > 1:
        table = b.alloc([room, const(mask.rank)], INT)
        found = [b.view(Window(table, (0, None), (ZERO, const(k)), (ONE, ZERO), (room,))) for k in range(mask.rank)]
    else:
        found = [b.alloc([room], INT) for _ in range(mask.rank)]
    (_by_ranks if b.target.has_work_items else _by_scanning)(b, mask, found)
    return [b.view(Window(out, (0,), (ZERO,), (ONE,), (count,))) for out in found]


def _by_scanning(b: Builder, mask: Value, found: list[Value]) -> None:
    """Fill `found` in sequence. Each of its arrays has room for one more than the true elements."""
    *outer, n = b.shape(mask)

    def scan(at: tuple[Value, ...], start: Value, length: Value, total: Value) -> Sequence[Value]:
        """A mask can't be predicted, so every index is written, and those of false elements are overwritten."""

        def note(k: Value, total: Value) -> list[Value]:
            index = (*at, b.add(start, k))
            is_true = b.read(mask, *index)
            for out, i in zip(found, index):
                b.write(out, i, total)
            return [b.add(total, b.cast(is_true, INT))]

        return b.repeat(length, note, total)

    def visit(at: tuple[Value, ...], total: Value) -> Sequence[Value]:
        if len(at) < len(outer):
            return b.repeat(outer[len(at)], lambda i, so_far: visit((*at, i), so_far), total)
        if not b.target.vector_bytes or n.form.high < 1 << _BLOCK_BITS:
            return scan(at, ZERO, n, total)

        def block(k: Value, total: Value) -> Sequence[Value]:
            """One test on SIMD lanes passes over a block that is all false."""
            start = b.multiply(k, const(1 << _BLOCK_BITS))
            length = b.emit(ew.MAXIMUM, b.emit(ew.MINIMUM, b.subtract(n, start), const(1 << _BLOCK_BITS)), ZERO)
            part = b.view(Window(mask, (*[None] * len(at), 0), (*at, start), (*[ZERO] * len(at), ONE), (length,)))
            return b.branch(
                b.reduce(b.read(part), "maximum", [0]), lambda: scan(at, start, length, total), lambda: [total]
            )

        return b.repeat(
            b.emit(ew.RIGHT_SHIFT, b.add(n, const((1 << _BLOCK_BITS) - 1)), const(_BLOCK_BITS)), block, total
        )

    visit((), ZERO)


def _by_ranks(b: Builder, mask: Value, found: list[Value]) -> None:
    """One loop, whose iterations meet only in sums, is a scan that a device can share out."""
    shape = b.shape(mask)
    size = functools.reduce(b.multiply, shape)
    flat = b.emit(ops.RESHAPE, b.new(b.read(mask)), size) if mask.rank > 1 else mask
    for out in found:
        b.write(out, ZERO)

    def note(k: Value, total: Value) -> list[Value]:
        def store() -> None:
            rest = k
            for out, n in zip(found[:0:-1], shape[:0:-1]):
                b.accumulate(out, b.emit(ew.REMAINDER, rest, n), total)
                rest = b.emit(ew.FLOOR_DIVIDE, rest, n)
            b.accumulate(found[0], rest, total)

        b.when(is_true := b.read(flat, k), store)
        return [b.add(total, b.cast(is_true, INT))]

    b.repeat(size, note, ZERO)


def shared_positions(b: Builder, mask: Value) -> list[Value]:
    """As `positions`, but only to be read. So `a[m] = a[m] + c[m]` scans `m` once."""
    keys, known = [(positions, mask, axis) for axis in range(mask.rank)], b.region.shared
    if keys[-1] not in known or _may_have_changed(b, mask, known[keys[-1]].statement):
        known.update(zip(keys, positions(b, mask)))
    return [known[key] for key in keys]


def _may_have_changed(b: Builder, mask: Value, since: Statement | None) -> bool:
    statements = b.region.statements
    later = list(itertools.takewhile(lambda s: s is not since, reversed(statements)))
    inner = [s for outer in later for region in outer.regions for s in region.walk()]
    return len(later) == len(statements) or any(_may_write(s, mask) for s in (*later, *inner))


def _may_write(s: Statement, mask: Value) -> bool:
    """Only arrays from outside can hold two dtypes in the same memory."""
    if s.op.effect is not Effect.WRITE:
        return s.op in (ops.CALL, ops.EFFECT)
    target = s.operands[0]
    return isinstance(target.type, Ref) and (target.dtype == BOOL or not (_is_ours(target) or _is_ours(mask)))


def _is_ours(ref: Value) -> bool:
    s = ref.statement
    return s is not None and (_is_ours(s.operands[0]) if s.op in ops.VIEWS else s.op.effect is Effect.FRESH)
