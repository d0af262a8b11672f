"""StableHLO's operations that move elements about, and its loop and branch."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from tanjit.backends.stablehlo.arrays import (
    HloValue,
    anything,
    broadcast,
    constant,
    emit,
    every,
    finish,
    maximum,
    minimum,
    operation,
    parameter,
    select,
)
from tanjit.backends.stablehlo.text import Block, Writer, integers
from tanjit.core import elementwise as ew
from tanjit.core.types import BOOL, INT, DType

_LOOK_BACK = 4

COMBINE: dict[str, Callable[[HloValue, HloValue], HloValue]] = {
    "add": lambda x, y: x | y if x.dtype == BOOL else x + y,
    "maximum": maximum,
    "minimum": minimum,
    "": lambda old, new: new,
}


def _moved(name: str, x: HloValue, shape: Sequence[int], attributes: str = "", *more: HloValue) -> HloValue:
    """An operation each of whose elements is one of those of `x`."""
    if x.known is not None:
        return replace(x, shape=tuple(shape), drift={})
    return emit(name, [x, *more], x.dtype, shape, attributes).within(x.low, x.high)


def iota(w: Writer, shape: Sequence[int], axis: int) -> HloValue:
    if shape[axis] == 1 or not math.prod(shape):
        return constant(w, 0, INT, tuple(shape))
    like = HloValue(w, INT, tuple(shape), low=0, high=shape[axis] - 1)
    return operation(w, "iota", [], [like], f"iota_dimension = {axis} : i64")[0]


def reshape(x: HloValue, shape: Sequence[int]) -> HloValue:
    return x if tuple(shape) == x.shape else _moved("reshape", x, shape)


def transpose(x: HloValue, order: Sequence[int]) -> HloValue:
    if list(order) == sorted(order):
        return x
    return _moved("transpose", x, [x.shape[k] for k in order], f"permutation = {integers(order)}")


def reverse(x: HloValue, axes: Sequence[int]) -> HloValue:
    return _moved("reverse", x, x.shape, f"dimensions = {integers(axes)}") if axes else x


def cut(x: HloValue, starts: Sequence[int], sizes: Sequence[int], steps: Sequence[int] = ()) -> HloValue:
    if tuple(sizes) == x.shape:
        return x
    steps = steps or [1] * x.rank
    limits = [start + (n - 1) * step + 1 for start, n, step in zip(starts, sizes, steps)]
    attributes = f"start_indices = {integers(starts)}, limit_indices = {integers(limits)}, strides = {integers(steps)}"
    return _moved("slice", x, sizes, attributes)


def pad(x: HloValue, before: Sequence[int], after: Sequence[int], between: Sequence[int] = ()) -> HloValue:
    """With zeros."""
    between = between or [0] * x.rank
    shape = tuple(a + n + max(n - 1, 0) * gap + b for a, n, b, gap in zip(before, x.shape, after, between))
    if shape == x.shape:
        return x
    attributes = (
        f"edge_padding_low = {integers(before)}, edge_padding_high = {integers(after)}, "
        f"interior_padding = {integers(between)}"
    )
    return emit("pad", [x, x.like(0)], x.dtype, shape, attributes)


def resize(x: HloValue, shape: Sequence[int]) -> HloValue:
    """Cut short, or padded with elements that mean nothing. A scalar is repeated."""
    if tuple(shape) == x.shape:
        return x
    if not x.rank or x.known is not None:
        return broadcast(x, shape)
    x = cut(x, [0] * x.rank, list(map(min, x.shape, shape)))
    return x if x.known is not None else pad(x, [0] * x.rank, [m - n for m, n in zip(shape, x.shape)])


def _static(starts: Sequence[HloValue], sizes: Sequence[int], shape: Sequence[int]) -> list[int] | None:
    places = [0 if n == m else start.static for start, n, m in zip(starts, sizes, shape)]
    known = [max(min(k, m - n), 0) for k, n, m in zip(places, sizes, shape) if k is not None]
    return known if len(known) == len(places) else None


def _is_same(these: Sequence[HloValue], those: Sequence[HloValue]) -> bool:
    return all(a.equals(b.known) if b.known is not None else a.name == b.name for a, b in zip(these, those))


def _forwarded(x: HloValue, starts: Sequence[HloValue], sizes: tuple[int, ...]) -> HloValue | None:
    """Read past the last update. XLA would repeat it for the reader, and so copy the whole tensor to keep the old."""
    before, part, places, depth = x.w.updates[x.name]
    if part.shape != sizes or _is_same(starts, places):
        return part if part.shape == sizes else None
    if math.prod(sizes) > 1 or depth > _LOOK_BACK:
        return None
    pairs = ([minimum(maximum(k, 0), n - 1) for k in pair] for *pair, n in zip(starts, places, x.shape))
    return select(every(x.w, (a.eq(b) for a, b in pairs if not _is_same([a], [b]))), part, block(before, starts, sizes))


def block(x: HloValue, starts: Sequence[HloValue], sizes: Sequence[int]) -> HloValue:
    """A block that would reach outside is moved inside, as StableHLO does. One that can't fit is never used."""
    if any(n > m for n, m in zip(sizes, x.shape)):
        return constant(x.w, 0, x.dtype, tuple(sizes))
    if x.name in x.w.updates and (found := _forwarded(x, starts, tuple(sizes))):
        return found
    if (places := _static(starts, sizes, x.shape)) is not None:
        return cut(x, places, sizes)
    return _moved("dynamic_slice", x, sizes, f"slice_sizes = {integers(sizes)}", *starts)


def update(x: HloValue, part: HloValue, starts: Sequence[HloValue]) -> HloValue:
    """`x` with another `block`."""
    if part.shape == x.shape:
        return part
    if not math.prod(part.shape) or any(n > m for n, m in zip(part.shape, x.shape)):
        return x
    before, last, places, depth = x.w.updates.get(x.name, (x, None, (), 0))
    if last and last.shape == part.shape and _is_same(starts, places):
        x, depth = before, depth - 1
    updated = emit("dynamic_update_slice", [x, part, *starts], x.dtype, x.shape)
    x.w.updates[updated.name] = x, part, starts, depth + 1
    return updated


def concatenate(xs: Sequence[HloValue], axis: int) -> HloValue:
    shape = [sum(x.shape[k] for x in xs) if k == axis else n for k, n in enumerate(xs[0].shape)]
    return xs[0] if len(xs) == 1 else emit("concatenate", xs, xs[0].dtype, shape, f"dimension = {axis} : i64")


def _combiner(w: Writer, dtype: DType, by: str) -> Block:
    with w.inside(w.nested(isolated=True)) as region:
        finish(w, [COMBINE[by](*(parameter(HloValue(w, dtype, ())) for _ in range(2)))])
    return region


def identity(x: HloValue, by: str) -> HloValue:
    return x.like(ew.identity_of(ew.TABLE[by], x.dtype))


def reduce(x: HloValue, by: str, axes: Sequence[int]) -> HloValue:
    shape, count = [n for k, n in enumerate(x.shape) if k not in axes], math.prod(x.shape[k] for k in axes)
    if count < 2:
        return reshape(x, shape) if count else broadcast(identity(x, by), shape)
    attributes = f"dimensions = {integers(axes)}"
    total = emit("reduce", [x, identity(x, by)], x.dtype, shape, attributes, _combiner(x.w, x.dtype, by))
    if x.dtype != INT:
        return total
    reach = HloValue(x.w, INT, (), low=x.low * count, high=x.high * count) if by == "add" else x
    return total.within(reach.low, reach.high) if total.low <= reach.low and reach.high <= total.high else total


def dot(x: HloValue, y: HloValue, left: Sequence[int], right: Sequence[int]) -> HloValue:
    """The sum of products over these axes of each. The other axes of `x` come first."""
    shape = [n for z, axes in ((x, left), (y, right)) for k, n in enumerate(z.shape) if k not in axes]
    if not math.prod(x.shape):
        return constant(x.w, 0, x.dtype, tuple(shape))
    numbers = f"lhs_contracting_dimensions = {list(left)}, rhs_contracting_dimensions = {list(right)}"
    exact = "#stablehlo<precision HIGHEST>"  # by default a GPU drops 13 bits of each float32
    attributes = f"dot_dimension_numbers = #stablehlo.dot<{numbers}>, precision_config = [{exact}, {exact}]"
    return emit("dot_general", [x, y], x.dtype, shape, attributes)


def _stacked(indices: Sequence[HloValue], shape: Sequence[int]) -> HloValue:
    return concatenate([reshape(resize(k, shape), [*shape, 1]) for k in indices], len(shape))


def gather(x: HloValue, indices: Sequence[HloValue], shape: Sequence[int]) -> HloValue:
    """One element for each place in `shape`, from one index for each axis of `x`."""
    if not x.rank or not math.prod(x.shape) or x.known is not None:
        return broadcast(x, shape)
    if not any(k.rank for k in indices):
        return broadcast(reshape(block(x, indices, [1] * x.rank), ()), shape)
    axes = list(range(x.rank))
    numbers = f"collapsed_slice_dims = {axes}, start_index_map = {axes}, index_vector_dim = {len(shape)}"
    attributes = f"dimension_numbers = #stablehlo.gather<{numbers}>, slice_sizes = {integers([1] * x.rank)}"
    return _moved("gather", x, shape, attributes, _stacked(indices, shape))


def scatter(x: HloValue, indices: Sequence[HloValue], values: HloValue, by: str) -> HloValue:
    """The opposite of `gather`. A value whose index is outside is dropped."""
    if not math.prod(values.shape) or not math.prod(x.shape):
        return x
    axes = list(range(x.rank))
    numbers = f"inserted_window_dims = {axes}, scatter_dims_to_operand_dims = {axes}, index_vector_dim = {values.rank}"
    operands, attributes = (
        [x, _stacked(indices, values.shape), values],
        f"scatter_dimension_numbers = #stablehlo.scatter<{numbers}>",
    )
    return emit("scatter", operands, x.dtype, x.shape, attributes, _combiner(x.w, x.dtype, by))


def running_total(x: HloValue) -> HloValue:
    """Along a line."""
    (n,) = x.shape
    attributes = f"window_dimensions = {integers([n])}, padding = dense<[[{n - 1}, 0]]> : tensor<1x2xi64>"
    return emit("reduce_window", [x, x.like(0)], x.dtype, x.shape, attributes, _combiner(x.w, x.dtype, "add"))


def iterate(test: Callable[..., HloValue], step: Callable[..., Sequence[HloValue]], *first: HloValue) -> list[HloValue]:
    """While `test` holds of the carried values, `step` gives the next."""
    w, likes = first[0].w, list(map(anything, first))
    with w.inside(w.nested()) as head:
        finish(w, [test(*map(parameter, likes))])
    with w.inside(w.nested()) as body:
        finish(w, step(*map(parameter, likes)))
    return operation(w, "while", first, likes, "", (head, body))


def repeat(count: int, step: Callable[..., Sequence[HloValue]], *first: HloValue) -> list[HloValue]:
    """A counted loop: `step(i, *carried)` gives the next carried values."""

    def iteration(i: HloValue, *carried: HloValue) -> list[HloValue]:
        return [i + 1, *step(i.within(0, count - 1), *carried)]

    return iterate(lambda i, *_: i < count, iteration, constant(first[0].w, 0), *first)[1:] if count else list(first)


def unless(condition: HloValue, x: HloValue, otherwise: Callable[[], HloValue]) -> HloValue:
    """`x`, or if `condition` holds, what is worked out only then."""
    arms = x.w.nested(isolated=True), x.w.nested()
    with x.w.inside(arms[0]):
        finish(x.w, [otherwise()])
    with x.w.inside(arms[1]):
        finish(x.w, [x])
    return operation(x.w, "if", [condition], [anything(x)], "", arms)[0]
