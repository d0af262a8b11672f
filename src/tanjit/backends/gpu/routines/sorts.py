"""A merge sort in which every element finds its own place.

Runs double in width at each launch. An element's place is its place in its run, plus the number of those in the other
run that go before it, which a bisection finds. Ties keep their order.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tanjit.backends.gpu.spreading.copies import Emit, for_all
from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Statement, Value, const
from tanjit.core.rewrite import Rewriter
from tanjit.core.symbolic.facts import Facts
from tanjit.core.types import INT
from tanjit.lib.numpy.sorting import bit_length, precedes


def lowered(s: Statement, facts: Facts) -> Emit:
    return functools.partial(_emit, s)


def _emit(s: Statement, new: Rewriter) -> Sequence[Value]:
    b, (rows, *shape) = new.b, new.all(s.operands)
    keys, places = (b.alloc([const(2), *shape], dtype) for dtype in (rows.dtype, INT))

    def start(*at: Value) -> None:
        b.write(keys, b.read(rows, *at), ZERO, *at)
        b.write(places, at[-1], ZERO, *at)

    def move(level: Value, *at: Value) -> None:
        source = b.emit(ew.AND, level, ONE)
        key, target = b.read(keys, source, *at), b.subtract(ONE, source)
        place = _merged_place(b, b.indexed(keys, dict(enumerate((source, *at[:-1])))), key, at[-1], level)
        b.write(keys, key, target, *at[:-1], place)
        b.write(places, b.read(places, source, *at), target, *at[:-1], place)

    for_all(b, shape, start)
    levels = bit_length(b, b.subtract(shape[-1], ONE))
    b.repeat(levels, lambda level: for_all(b, shape, functools.partial(move, level)))
    found, out = places if s["routine"].indices else keys, b.alloc(shape, s.result.dtype)
    for_all(b, shape, lambda *at: b.write(out, b.read(found, b.emit(ew.AND, levels, ONE), *at), *at))
    return [out]


def _merged_place(b: Builder, row: Value, key: Value, k: Value, level: Value) -> Value:
    (n,), width = b.shape(row), b.emit(ew.LEFT_SHIFT, ONE, level)
    own = b.emit(ew.AND, k, b.emit(ew.NEGATIVE, width))
    other = b.emit(ew.XOR, own, width)
    is_first, length = b.emit(ew.LESS, own, other), b.emit(ew.MINIMUM, b.subtract(n, other), width)

    def bisect(step: Value, before: Value) -> list[Value]:
        more = b.add(before, b.emit(ew.RIGHT_SHIFT, width, step))

        def goes_before() -> list[Value]:
            rival = b.read(row, b.add(other, b.subtract(more, ONE)))
            wins = b.where(is_first, precedes(b, rival, key), b.emit(ew.NOT, precedes(b, key, rival)))
            return [b.where(wins, more, before)]

        return list(b.branch(b.emit(ew.LESS_EQUAL, more, length), goes_before, lambda: [before]))

    (before,) = b.repeat(b.add(level, ONE), bisect, ZERO)
    return b.add(b.add(b.emit(ew.MINIMUM, own, other), b.subtract(k, own)), before)
