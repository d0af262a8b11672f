"""Views of refs, and questions about their strides."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tanjit.backends.llvm.text import NO, YES, V, Writer, literal
from tanjit.backends.llvm.values import Strided, address, packed_strides, times
from tanjit.core.ops import Axes


def view(w: Writer, base: Strided, rest: Sequence[V], axes: Axes) -> Strided:
    rank = len(axes)
    starts, steps, extents = rest[:rank], rest[rank : 2 * rank], rest[2 * rank :]
    strides = [literal(0)] * len(extents)
    for axis, step, stride in zip(axes, steps, base.strides):
        if axis is not None:
            moved = times(w, stride, step)
            strides[axis] = moved if strides[axis].text == "0" else w.add(strides[axis], moved)
    return Strided(base.owner, address(w, base, starts), tuple(extents), tuple(strides))


def reshaped(w: Writer, base: Strided, extents: Sequence[V], itemsize: int) -> tuple[Strided, V]:
    """The view in C order, and whether there is one."""

    def spilled(xs: Sequence[V]) -> V:
        return w.spill(f"[{len(xs) + 1} x i64]", xs)

    out = spilled(packed_strides(w, extents, range(len(extents)), itemsize))
    old = literal(len(base.extents)), spilled(base.extents), spilled(base.strides)
    possible = w.call("tj_reshape", "i1", *old, literal(len(extents)), spilled(extents), out)
    strides = tuple(w.load(out, "i64", 8 * k) for k in range(len(extents)))
    return Strided(base.owner, base.data, tuple(extents), strides), possible


def is_empty(w: Writer, ref: Strided) -> V:
    return functools.reduce(w.either, (w.compare("sle", n, 0) for n in ref.extents), NO)


def is_packed(w: Writer, ref: Strided, order: Sequence[int], itemsize: int) -> V:
    expected = packed_strides(w, ref.extents, order, itemsize)
    tests = (
        w.either(w.compare("eq", n, 1), w.compare("eq", a, b)) for n, a, b in zip(ref.extents, ref.strides, expected)
    )
    return w.either(functools.reduce(w.both, tests, YES), is_empty(w, ref))


def bounds(w: Writer, ref: Strided, itemsize: int) -> tuple[V, V]:
    """Its first byte and the one after its last, unless it is empty."""
    low, high = ref.data, w.offset(ref.data, itemsize)
    for n, stride in zip(ref.extents, ref.strides):
        reach = w.mul(w.sub(n, 1), stride)
        low, high = w.offset(low, w.intrinsic("smin", reach, 0)), w.offset(high, w.intrinsic("smax", reach, 0))
    return low, high


def overlaps(w: Writer, a: tuple[Strided, int], b: tuple[Strided, int]) -> V:
    """Whether the ranges of bytes of two refs meet. Each comes with its item size."""
    (p, q), (r, s) = bounds(w, *a), bounds(w, *b)
    meet = w.both(w.compare("ult", p, s), w.compare("ult", r, q))
    return w.both(meet, w.invert(w.either(is_empty(w, a[0]), is_empty(w, b[0]))))
