"""The ops that apply a region along axes or over windows: reductions, maps and sorts."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tanjit.core.elementwise import MAXIMUM, MINIMUM, identity_of
from tanjit.interop.importer.code import Code, Operand, Operands
from tanjit.interop.importer.elementwise import convert, total_order
from tanjit.interop.importer.indexing import all_within
from tanjit.interop.importer.module import Block, Op, Shape, Tensor
from tanjit.interop.importer.primitives import kernel
from tanjit.interop.importer.scope import Scope, rule
from tanjit.interop.importer.shapes import padded
from tanjit.ir import Definition
from tanjit.ir.intrinsics import make_tuple

_REDUCERS: dict[str, tuple[str, Any]] = {
    "stablehlo.add": ("iufc", np.sum),
    "stablehlo.multiply": ("iufc", np.prod),
    "stablehlo.maximum": ("biuf", np.max),
    "stablehlo.minimum": ("biuf", np.min),
    "stablehlo.and": ("b", np.all),
    "stablehlo.or": ("b", np.any),
}


def _reducer(combine: Block) -> Any:
    """NumPy's reduction, for a region that is a single op on its two parameters."""
    if len(combine.ops) != 1 or combine.yields != combine.ops[0].results:
        return None
    (op,) = combine.ops
    kinds, function = _REDUCERS.get(op.name, ("", None))
    return function if set(op.operands) == set(combine.parameters) and op.result.dtype.kind in kinds else None


def _widened(s: Scope, op: Op, operands: Operands) -> tuple[list[Operand], list[Operand]]:
    """The inputs and the initial values, in the dtypes of the results."""
    xs = [convert(s, x, given.dtype, made.dtype) for x, given, made in zip(operands, op.operands, op.results * 2)]
    return xs[: len(op.results)], xs[len(op.results) :]


def tabulated(s: Scope, results: Sequence[Tensor], shape: Shape, at: Callable[[Operands], Operands]) -> list[Operand]:
    """Arrays whose first axes have this shape, and hold `at(index)`."""
    if not shape:
        return list(at([]))
    arrays = [s.call(np.empty, x.shape, x.dtype.type) for x in results]

    def fill(index: Operands) -> None:
        for array, x, value in zip(arrays, results, at(index)):
            s.code.store(array, value, *rows(x.shape, index))

    s.code.nest(shape, fill)
    return arrays


def rows(shape: Shape, index: Operands) -> tuple[list[Operand], list[int | None]]:
    """The starts and the sizes of the window `x[*index]`."""
    rest = shape[len(index) :]
    return [*index, *[0] * len(rest)], [*[None] * len(index), *rest]


def _folded(s: Scope, combine: Block, xs: Operands, shape: Shape, first: Operands) -> Operands:
    return s.code.nest(shape, lambda i, *so_far: s.apply(combine, *so_far, *(s.code.element(x, i) for x in xs)), *first)


@rule("reduce")
def _reduce(s: Scope, op: Op, *operands: Operand) -> Operands:
    (xs, first), (combine,), axes = _widened(s, op, operands), op.regions, sorted(op["dimensions"])
    source, result = op.operands[0], op.results[0]
    if not source.size:
        return [s.code.full(result.shape, x) for x in first]
    if axes and (function := _reducer(combine)):
        options = {"dtype": result.dtype.type} if function in (np.sum, np.prod) else {}
        total = s.call(function, xs[0], tuple(axes), **options)
        return [total] if _is_identity(op.operands[1], function) else s.apply(combine, first[0], total)
    order = [k for k in range(source.rank) if k not in axes] + axes
    moved, shape = [s.code.transposed(x, order) for x in xs], tuple(source.shape[k] for k in order)

    def at(index: Operands) -> Operands:
        parts = [s.code.window(x, *rows(shape, index)) for x in moved]
        return _folded(s, combine, parts, shape[result.rank :], first)

    return tabulated(s, op.results, result.shape, at)


def _is_identity(x: Tensor, function: Any) -> bool:
    if function in (np.max, np.min):
        return bool(x.number == identity_of(MAXIMUM if function is np.max else MINIMUM, x.dtype))
    return bool(x.number == (function in (np.prod, np.all)))


def _edges(op: Op, rank: int) -> list[list[int]]:
    return op.attributes.get("padding") or [[0, 0]] * rank


def _per_axis(op: Op, name: str) -> Shape:
    return op.attributes.get(name) or (1,) * op.operands[0].rank


def _running_axis(op: Op) -> tuple[int, bool] | None:
    """For the windows that JAX makes of `cumsum` and its kin, the axis, and whether it runs backward."""
    source, function = op.operands[0], _reducer(op.regions[0])
    sizes, edges = _per_axis(op, "window_dimensions"), _edges(op, source.rank)
    moving = [k for k in range(source.rank) if sizes[k] > 1 or any(edges[k])]
    spaced = {n for name in ("window_strides", "base_dilations", "window_dilations") for n in _per_axis(op, name)}
    if len(moving) != 1 or spaced != {1} or function is None or not _is_identity(_unspread(op.operands[1]), function):
        return None
    n, (low, high) = source.shape[moving[0]], edges[moving[0]]
    return (moving[0], low == 0) if sizes[moving[0]] == n and sorted((low, high)) == [0, n - 1] else None


def _unspread(x: Tensor) -> Tensor:
    spread = x.made_by("stablehlo.broadcast_in_dim")
    return spread.operands[0] if spread else x


def _running(s: Scope, op: Op, x: Operand, first: Operand, axis: int, backward: bool) -> Operand:
    shape, result = op.result.shape, s.call(np.empty, op.result.shape, op.result.dtype.type)
    source, target = (s.call(np.flip, y, axis) if backward else y for y in (x, result))

    def step(others: Operands, i: Operands, so_far: Operand) -> Operands:
        index = [*others[:axis], *i, *others[axis:]]
        (total,) = s.apply(op.regions[0], so_far, s.code.element(source, index))
        s.code.store(target, total, index)
        return [total]

    def run(others: Operands) -> None:
        s.code.nest([shape[axis]], functools.partial(step, others), first)

    s.code.nest(shape[:axis] + shape[axis + 1 :], run)
    return result


@rule("reduce_window")
def _reduce_window(s: Scope, op: Op, *operands: Operand) -> Operands:
    (xs, first), source = _widened(s, op, operands), op.operands[0]
    if running := _running_axis(op):
        return [_running(s, op, xs[0], first[0], *running)]
    sizes, strides = _per_axis(op, "window_dimensions"), _per_axis(op, "window_strides")
    edges, spacing = _edges(op, source.rank), _per_axis(op, "base_dilations")
    spread = [padded(s, x, source.shape, fill, edges, spacing) for x, fill in zip(xs, first)]

    def at(index: Operands) -> Operands:
        starts = [s.call(operator.mul, i, stride) for i, stride in zip(index, strides)]
        windows = [s.code.window(x, starts, sizes, _per_axis(op, "window_dilations")) for x in spread]
        return _folded(s, op.regions[0], windows, sizes, first)

    return tabulated(s, op.results, op.results[0].shape, at)


@rule("select_and_scatter")
def _select_and_scatter(s: Scope, op: Op, x: Operand, source: Operand, first: Operand) -> Operand:
    """Padding is never selected."""
    (keeps, combine), shape, dtype = op.regions, op.result.shape, op.result.dtype
    if not shape:
        raise op.refusal("of a scalar")
    source, first = (convert(s, y, op.operands[1].dtype, dtype) for y in (source, first))
    result, strides, edges = s.code.full(shape, first), _per_axis(op, "window_strides"), _edges(op, len(shape))

    def scatter(index: Operands) -> None:
        starts = [
            s.call(operator.sub, s.call(operator.mul, i, stride), low)
            for i, stride, (low, _) in zip(index, strides, edges)
        ]

        def consider(offsets: Operands, found: Operand, *best: Operand) -> Operands:
            here = [s.call(operator.add, *pair) for pair in zip(starts, offsets)]
            (stays,) = s.apply(keeps, s.code.element(x, best), s.code.element(x, here))
            beats = s.call(np.invert, s.call(np.bitwise_and, found, stays))
            wins = s.call(np.bitwise_and, all_within(s, here, [n - 1 for n in shape]), beats)
            return s.code.choose(wins, lambda: [True, *here], lambda: [found, *best])

        def add() -> Operands:
            s.code.store(result, s.apply(combine, s.code.element(result, best), s.code.element(source, index))[0], best)
            return ()

        found, *best = s.code.nest(_per_axis(op, "window_dimensions"), consider, False, *[0] * len(shape))
        s.code.choose(found, add, tuple)

    s.code.nest(op.operands[1].shape, scatter)
    return result


@rule("map")
def _map(s: Scope, op: Op, *xs: Operand) -> Operands:
    return tabulated(
        s, op.results, op.result.shape, lambda i: s.apply(op.regions[0], *(s.code.element(x, i) for x in xs))
    )


@kernel
def sorting_order(n: int, precedes: Any, context: Any) -> Any:
    """A stable merge sort of the indices below `n`, by `precedes(i, j, *context)`."""
    order, merged, width = np.arange(n), np.arange(n), 1
    while width < n:
        for low in range(0, n, 2 * width):
            middle, high = min(low + width, n), min(low + 2 * width, n)
            i, j = low, middle
            for k in range(low, high):
                if j < high and (i == middle or precedes(order[j], order[i], *context)):
                    merged[k] = order[j]
                    j += 1
                else:
                    merged[k] = order[i]
                    i += 1
        order, merged, width = merged, order, 2 * width
    return order


def _comparator(op: Op) -> Definition:
    """The region as a function of two indices, a row of each operand, and what it captures."""
    code, (region,) = Code(op.line), op.regions
    pair, lines = [code.parameter() for _ in range(2)], [code.parameter() for _ in op.operands]
    s = Scope(code, {x: code.parameter() for x in region.captures}, frozenset())
    return code.finish("precedes", s.apply(region, *(code.element(x, [i]) for x in lines for i in pair))[0])


@rule("sort")
def _sort(s: Scope, op: Op, *xs: Operand) -> list[Operand]:
    shape, precedes = op.operands[0].shape, _comparator(op)
    axis = op.attributes.get("dimension", -1) % len(shape)
    results = [s.call(np.empty, shape, x.dtype.type) for x in op.results]
    sizes = [n if k == axis else None for k, n in enumerate(shape)]

    def sort(others: Operands) -> None:
        starts = [*others[:axis], 0, *others[axis:]]
        lines = [s.code.window(x, starts, sizes) for x in xs]
        context = s.call(make_tuple, *lines, *(s.values[x] for x in op.captures))
        order = s.call(sorting_order, shape[axis], precedes, context)
        for result, line in zip(results, lines):
            s.code.store(result, s.call(operator.getitem, line, order), starts, sizes)

    s.code.nest(shape[:axis] + shape[axis + 1 :], sort)
    return results


@rule("chlo.top_k")
def _top_k(s: Scope, op: Op, x: Operand) -> list[Operand]:
    """Of equal elements, the first comes first."""
    values, indices = op.results
    descending = s.call(np.invert, total_order(s, x, values.dtype))
    order = s.code.window(s.call(np.argsort, descending, kind="stable"), [0] * values.rank, values.shape)
    return [s.call(np.take_along_axis, x, order, -1), s.call(np.astype, order, indices.dtype.type)]
