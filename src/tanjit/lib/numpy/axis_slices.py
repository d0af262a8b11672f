"""Parts of an array along one axis, and the checked extents and coordinates from which new arrays are built."""

from __future__ import annotations

from collections.abc import Sequence

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.core.ops import Window
from tanjit.core.symbolic.affine import MAX_EXTENT
from tanjit.core.types import c_order
from tanjit.lib.conversions import spelled_out
from tanjit.lib.numpy import indexing
from tanjit.lib.values import Arg, Array, Items, number


def replaced(items: Sequence[Value], axis: int, *new: Value) -> list[Value]:
    return [*items[:axis], *new, *items[axis + 1 :]]


def slab(b: Builder, ref: Value, axis: int, start: Value, count: Value, step: Value = ONE) -> Value:
    """A view of `count` places along `axis`, all of which the caller knows to be there."""
    starts, steps = replaced([ZERO] * ref.rank, axis, start), replaced([ONE] * ref.rank, axis, step)
    extents = replaced(b.shape(ref), axis, count)
    return b.view(Window(ref, c_order(ref.rank), tuple(starts), tuple(steps), tuple(extents)))


def with_ones(b: Builder, a: Array, before: int, after: int = 0) -> Array:
    """A view with more axes of extent 1."""
    extents = [*[ONE] * before, *b.shape(a.ref), *[ONE] * after]
    return Array(b.rearranged(a.ref, range(before, before + a.ref.rank), extents), a.writable)


def coordinate(b: Builder, extents: Sequence[Value], axis: int) -> Value:
    """A tensor in which each element is its own index along `axis`."""
    return b.emit(ops.EXPAND, b.emit(ops.IOTA, extents[axis]), *extents, axes=(axis,))


def gathered(b: Builder, ref: Value, axis: int, places: Value) -> Value:
    """The slices at `places` along `axis`, whose axes take its place. The places are known to be in range."""
    extents = replaced(b.shape(ref), axis, *b.shape(places))
    if not extents:
        return b.read(ref, places)
    chosen = b.emit(ops.EXPAND, places, *extents, axes=tuple(range(axis, axis + places.rank)))
    others = [coordinate(b, extents, k) for k in range(len(extents)) if not axis <= k < axis + places.rank]
    return b.read(ref, *others[:axis], chosen, *others[axis:])


def require_natural(b: Builder, n: Value, message: str) -> None:
    if not b.proves(n.form, speculate=True):
        b.check(b.emit(ew.LESS_EQUAL, ZERO, n), ValueError, message)


def require_positive(b: Builder, n: Value, message: str) -> None:
    if not b.proves(n.form - 1, speculate=True):
        b.check(b.emit(ew.LESS, ZERO, n), ValueError, message)


def require_all(b: Builder, holds: Value, error: type[Exception], message: str, *details: Value) -> None:
    b.check(b.reduce(holds, "minimum", range(holds.rank)), error, message, *details)


def extent(b: Builder, n: Value, message: str = "an array can't have negative dimensions") -> Value:
    """`n`, checked to be the extent of some array. Sums of a few such can't overflow."""
    require_natural(b, n, message)
    b.check(b.emit(ew.LESS_EQUAL, n, const(MAX_EXTENT)), MemoryError, "an extent of {} can't be allocated", n)
    return n


def extent_product(b: Builder, m: Value, n: Value) -> Value:
    b.check(b.emit(ew.NOT, b.emit(ew.MULTIPLY_OVERFLOWS, m, n)), ValueError, "the array is too big")
    return extent(b, b.multiply(m, n))


def spelled(b: Builder, x: Arg, what: str) -> Arg:
    """Nested lists of numbers, for a small array-like such as a list of widths. Its shape must be known now."""
    if isinstance(x, Array):
        return spelled(b, indexing.rows(b, x), what) if x.ref.rank else number(b.read(x.ref))
    if isinstance(x, Items):
        x = spelled_out(b, x, f"the length of {what}")
    return [spelled(b, item, what) for item in x] if isinstance(x, tuple | list) else x
