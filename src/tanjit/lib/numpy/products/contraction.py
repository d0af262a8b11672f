"""Sums of products of tensors whose axes are labelled.

A contraction that is a product of matrices, or a stack of large ones, goes to BLAS. Any other is a product and a
reduction, which fuse with each other and with their neighbours. Axes with one label must have one extent.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import Value
from tanjit.core.types import BOOL, static_size
from tanjit.lib import arrays
from tanjit.lib.numpy.math.ufuncs import KERNELS

Labels = tuple[Hashable, ...]

INLINE_VOLUME = 512
"""Up to this many products, a call of BLAS costs more than it saves."""
_NARROW = 4
"""A stack of matrices with a side this short is multiplied in line too."""
_TYPICAL_EXTENT = 32


@dataclass(frozen=True)
class Factor:
    tensor: Value
    labels: Labels
    """One for each axis, all different."""


def _extents(b: Builder, *factors: Factor) -> dict[Hashable, Value]:
    return {label: n for x in reversed(factors) for label, n in zip(x.labels, b.shape(x.tensor))}


def _arranged(b: Builder, x: Factor, labels: Labels, extents: dict[Hashable, Value]) -> Value:
    return b.emit(ops.EXPAND, x.tensor, *(extents[k] for k in labels), axes=tuple(map(labels.index, x.labels)))


def summed(b: Builder, x: Factor, kept: Labels) -> Factor:
    """Sum over the axes that are not `kept`, and put the others in that order."""
    dtype, rest = x.tensor.dtype, tuple(k for k in x.labels if k in kept)
    axes = [axis for axis, k in enumerate(x.labels) if k not in kept]
    wide = b.cast(x.tensor, np.dtype(np.float32)) if dtype == np.float16 and axes else x.tensor
    total = Factor(b.cast(b.reduce(wide, "maximum" if dtype == BOOL else "add", axes), dtype), rest)
    labels = tuple(k for k in kept if k in rest)
    return Factor(_arranged(b, total, labels, _extents(b, total)), labels)


def contract(b: Builder, x: Factor, y: Factor, kept: Labels) -> Factor:
    """The product of two factors of one dtype, summed over what is not `kept`."""
    x, y = (summed(b, p, tuple(k for k in p.labels if k in kept or k in q.labels)) for p, q in ((x, y), (y, x)))
    extents = _extents(b, x, y)
    batch, inner = (tuple(k for k in x.labels if k in y.labels and (k in kept) == side) for side in (True, False))
    rows, columns = (tuple(k for k in p.labels if k not in q.labels) for p, q in ((x, y), (y, x)))
    sizes = [static_size(tuple(extents[k].form.static for k in group)) for group in (rows, inner, columns)]
    small = (static_size(tuple(sizes)) or math.inf) <= INLINE_VOLUME
    narrow = bool(batch) and any(size is not None and size <= _NARROW for size in sizes)
    if rows and inner and columns and x.tensor.dtype.char in "fdFD" and not small and not narrow:
        return summed(b, _by_blas(b, x, y, batch, rows, inner, columns), kept)
    # The larger factor is visited in its own order, as that is likely to be its order in memory.
    first, second = (y, x) if len(y.labels) > len(x.labels) else (x, y)
    labels = tuple(dict.fromkeys((*first.labels, *second.labels)))
    product = KERNELS[np.multiply](b, *(_arranged(b, z, labels, extents) for z in (x, y)))
    return summed(b, Factor(product, labels), kept)


def _by_blas(b: Builder, x: Factor, y: Factor, batch: Labels, rows: Labels, inner: Labels, columns: Labels) -> Factor:
    extents, labels = _extents(b, x, y), (*batch, *rows, *columns)

    def size(group: Labels) -> Value:
        return arrays.size_of(b, [extents[k] for k in group])

    def merged(z: Factor, *groups: Labels) -> Value:
        """A ref with one axis for each group."""
        copy = b.new(_arranged(b, z, sum(groups, ()), extents))
        return copy if copy.rank == len(groups) else b.emit(ops.RESHAPE, copy, *map(size, groups))

    def matrix(z: Factor, *groups: Labels) -> Value:
        return _arranged(b, z, sum(groups, ()), extents) if z.tensor.rank == 2 else b.read(merged(z, *groups))

    if batch:
        left, right = merged(x, batch, rows, inner), merged(y, batch, inner, columns)
        out = b.alloc([size(group) for group in (batch, rows, columns)], left.dtype)

        def multiply(i: Value) -> None:
            operands = (b.read(arrays.row_of(b, stack, i)) for stack in (left, right))
            b.write(arrays.row_of(b, out, i), b.emit(ops.MATMUL, *operands, chained=False))

        b.repeat(size(batch), multiply)
    else:
        product = b.emit(ops.MATMUL, matrix(x, rows, inner), matrix(y, inner, columns), chained=False)
        if len(labels) == 2:
            return Factor(product, labels)
        out = b.new(product)
    return Factor(b.read(b.emit(ops.RESHAPE, out, *(extents[k] for k in labels))), labels)


def contract_all(b: Builder, factors: Sequence[Factor], kept: Labels) -> Value:
    """Contract two at a time, each time the pair with the fewest products. The first call's sizes decide."""
    pending, extents = list(factors), _extents(b, *factors)

    def size(labels: Labels) -> int:
        return math.prod(extents[k].form.example or _TYPICAL_EXTENT for k in labels)

    def needed(pair: tuple[int, int]) -> Labels:
        others = {k for place, x in enumerate(pending) if place not in pair for k in x.labels}
        own = dict.fromkeys(k for place in pair for k in pending[place].labels)
        return tuple(k for k in own if k in kept or k in others)

    def cost(pair: tuple[int, int]) -> tuple[bool, int, int]:
        left, right = (pending[place].labels for place in pair)
        return set(left).isdisjoint(right), size(tuple({*left, *right})), size(needed(pair))

    while len(pending) > 1:
        i, j = pair = min(itertools.combinations(range(len(pending)), 2), key=cost)
        pending[i] = contract(b, pending[i], pending[j], needed(pair))
        del pending[j]
    return summed(b, pending[0], kept).tensor
