"""Core's tensors. An extent that varies is padded to a bound, and what lies in the padding means nothing.

    %t = read A[i, :j]            %t = dynamic_slice A, i, 0          all n columns
    %s = reduce add %t      =>    %s = reduce add (select (iota < j), %t, 0)

So only what mixes the elements along an axis needs a mask.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tanjit.backends.stablehlo import shapes
from tanjit.backends.stablehlo.arrays import (
    HloValue,
    Shape,
    anything,
    bounds_of,
    broadcast,
    every,
    finish,
    operation,
    parameter,
    select,
)
from tanjit.backends.stablehlo.elementwise import chain
from tanjit.backends.stablehlo.text import Writer

_DOT, _CHECKED_DOT = 32, 4096
"""Fewer products than these are left to fuse with their neighbours."""


@dataclass(frozen=True)
class Padded:
    """A tensor, or with no extents a scalar."""

    data: HloValue
    extents: tuple[HloValue, ...] = ()

    def fitted(self, shape: Shape) -> HloValue:
        return shapes.resize(self.data, shape) if self.extents else self.data

    def masked(self, by: str, axes: Sequence[int]) -> HloValue:
        """With the padding along `axes` made harmless to a reduction."""
        inside = mask(self.data.w, self.data.shape, {k: self.extents[k] for k in axes})
        return select(inside, self.data, shapes.identity(self.data, by))


def mask(w: Writer, shape: Shape, extents: dict[int, HloValue]) -> HloValue:
    return every(w, (shapes.iota(w, shape, k) < n for k, n in extents.items() if n.low < shape[k]))


def common(xs: Sequence[Padded]) -> tuple[Shape, tuple[HloValue, ...]]:
    """The least bounds, and the best known extents, of tensors that have one shape when they are used."""
    tensors = [x for x in xs if x.extents]
    extents = tuple(min(ns, key=lambda n: n.high - n.low) for ns in zip(*(x.extents for x in tensors)))
    bounds = map(min, zip(*(x.data.shape for x in tensors)))
    return tuple(m if n.static is None else max(n.static, 0) for m, n in zip(bounds, extents)), extents


def expand(x: Padded, axes: Sequence[int | None], extents: Sequence[HloValue], bounds: Shape) -> Padded:
    kept = [axis for axis in axes if axis is not None]
    data = shapes.resize(x.data, [1 if axis is None else bounds[axis] for axis in axes])
    data = shapes.reshape(data, [bounds[axis] for axis in kept])
    data = shapes.transpose(data, sorted(range(len(kept)), key=kept.__getitem__))
    return Padded(broadcast(data, bounds, sorted(kept)), tuple(extents))


def shift(x: Padded, offsets: Sequence[int], extents: Sequence[HloValue]) -> Padded:
    bounds = bounds_of(extents)
    moved = shapes.pad(x.masked("add", range(len(bounds))), offsets, [0] * len(bounds))
    spare = [max(m - n, 0) for m, n in zip(bounds, moved.shape)]
    return Padded(shapes.resize(shapes.pad(moved, [0] * len(bounds), spare), bounds), tuple(extents))


def reduce(x: Padded, by: str, axes: Sequence[int]) -> Padded:
    extents = tuple(n for k, n in enumerate(x.extents) if k not in axes)
    return Padded(shapes.reduce(x.masked(by, axes), by, axes), extents)


def sorting_indices(x: Padded) -> Padded:
    """Along the last axis, with ties in their order, then NaN, and then the padding."""
    w, shape, axis = x.data.w, x.data.shape, x.data.rank - 1
    if not math.prod(shape):
        return Padded(shapes.iota(w, shape, axis), x.extents)
    operands = [select(mask(w, shape, {axis: x.extents[axis]}), x.data, _last(x.data)), shapes.iota(w, shape, axis)]
    with w.inside(w.nested(isolated=True)) as precedes:
        a, b, _, _ = (parameter(HloValue(w, y.dtype, ())) for y in operands for _ in range(2))
        finish(w, [~(b <= a) & a.eq(a)])
    attributes = f"dimension = {axis} : i64, is_stable = true"
    _, order = operation(w, "sort", operands, list(map(anything, operands)), attributes, [precedes])
    return Padded(order.within(0, shape[axis] - 1), x.extents)


def _last(x: HloValue) -> Any:
    return math.nan if x.dtype.kind == "f" else np.iinfo(x.dtype).max


def contract(
    product: Padded, factors: Sequence[tuple[Padded, Sequence[int | None]]], summed: Sequence[int], chained: bool
) -> Padded | None:
    """The sum of a `product` of two factors as one `dot_general`, if it is one. Each is given as for `expand`."""
    bounds, labels = product.data.shape, [[k for k in axes if k is not None] for _, axes in factors]
    kept = [k for axes in labels for k in axes if k not in summed]
    fits = sorted([*kept, *summed]) == list(range(len(bounds))) and all(set(summed) <= set(axes) for axes in labels)
    if not fits or product.data.dtype.char not in "fdFD" or math.prod(bounds) < (_CHECKED_DOT if chained else _DOT):
        return None
    operands = []
    for (x, axes), own in zip(factors, labels):
        data = shapes.reshape(x.fitted(tuple(1 if k is None else bounds[k] for k in axes)), [bounds[k] for k in own])
        operands.append(
            Padded(data, tuple(product.extents[k] for k in own)).masked("add", [own.index(k) for k in summed])
        )
    left, right = ([own.index(k) for k in summed] for own in labels)
    total = shapes.dot(operands[0], operands[1], left, right)
    total = shapes.transpose(total, sorted(range(len(kept)), key=kept.__getitem__))

    def by_terms() -> HloValue:
        x, y = (expand(Padded(z), own, (), bounds).data for z, own in zip(operands, labels))
        return shapes.reduce(chain(x, y), "add", summed)

    return Padded(_unless_nan(total, by_terms) if chained else total, tuple(product.extents[k] for k in sorted(kept)))


def _unless_nan(x: HloValue, otherwise: Callable[[], HloValue]) -> HloValue:
    """In a derivative zero beats infinity, which no `dot_general` knows. So a NaN is looked at again."""
    return x if x.known is not None else shapes.unless(shapes.reduce(x.ne(x), "maximum", range(x.rank)), x, otherwise)


def matmul(a: Padded, b: Padded, chained: bool) -> Padded:
    (m, k), (k_again, n) = a.data.shape, b.data.shape
    k = min(k, k_again)
    left = Padded(a.fitted((m, k)), a.extents).masked("add", [1])
    right = Padded(b.fitted((k, n)), b.extents).masked("add", [0])
    product = shapes.dot(left, right, [1], [0])

    def add_term(i: HloValue, total: HloValue) -> list[HloValue]:
        column, row = shapes.block(left, [i.like(0), i], [m, 1]), shapes.block(right, [i, i.like(0)], [1, n])
        return [total + chain(broadcast(column, (m, n), (0, 1)), broadcast(row, (m, n), (0, 1)))]

    if chained:
        zeros = broadcast(product.like(0), (m, n))
        product = _unless_nan(product, lambda: shapes.repeat(k, add_term, zeros)[0])
    return Padded(product, (a.extents[0], b.extents[1]))
