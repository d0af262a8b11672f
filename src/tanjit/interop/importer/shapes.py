"""The ops that make tensors, and those that move elements to places that are known beforehand."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tanjit.interop.importer import primitives
from tanjit.interop.importer.code import Operand
from tanjit.interop.importer.module import Op, Shape
from tanjit.interop.importer.scope import Scope, rule
from tanjit.ir.intrinsics import make_tuple

_SPELLED_OUT = 8
"""Integer constants up to this size are written element by element, so that the compiler knows them as indices."""


@rule("constant", elementwise=True)
def _constant(s: Scope, op: Op) -> Operand:
    value, shape = op["value"], op.result.shape
    if not value.ndim:
        return s.code.full(shape, value[()])
    if value.size <= _SPELLED_OUT and value.ndim == 1 and value.dtype.kind == "i":
        return s.call(np.array, tuple(value.tolist()), value.dtype.type)
    return s.call(np.reshape, value, shape)  # makes its extents constants


@rule("iota")
def _iota(s: Scope, op: Op) -> Operand:
    axis, shape = op["iota_dimension"], op.result.shape
    steps = s.call(np.astype, s.call(np.arange, shape[axis]), op.result.dtype.type)
    return s.call(primitives.expand, steps, shape, (axis,)) if len(shape) > 1 else steps


@rule("broadcast_in_dim")
def _broadcast_in_dim(s: Scope, op: Op, x: Operand) -> Operand:
    before, after = op.operands[0].shape, op.result.shape
    axes = tuple(axis if n == after[axis] else None for n, axis in zip(before, op["broadcast_dimensions"]))
    return x if axes == tuple(range(len(after))) else s.call(primitives.expand, x, after, axes)


@rule("broadcast")
def _broadcast(s: Scope, op: Op, x: Operand) -> Operand:
    return s.call(primitives.expand, x, op.result.shape, tuple(range(len(op["broadcast_sizes"]), op.result.rank)))


def reshaped(s: Scope, x: Operand, before: Shape, after: Shape) -> Operand:
    if before == after:
        return x
    if not before:
        return s.code.full(after, x)
    if after == tuple(n for n in before if n != 1):
        return s.code.window(x, [0] * len(before), [None if n == 1 else n for n in before])
    return s.call(np.reshape, x, after)


@rule("reshape")
def _reshape(s: Scope, op: Op, x: Operand) -> Operand:
    return reshaped(s, x, op.operands[0].shape, op.result.shape)


@rule("transpose")
def _transpose(s: Scope, op: Op, x: Operand) -> Operand:
    return s.code.transposed(x, op["permutation"])


@rule("reverse")
def _reverse(s: Scope, op: Op, x: Operand) -> Operand:
    return s.call(np.flip, x, op["dimensions"]) if op["dimensions"] else x


@rule("slice")
def _slice(s: Scope, op: Op, x: Operand) -> Operand:
    return s.code.window(x, op["start_indices"], op.result.shape, op["strides"])


@rule("concatenate")
def _concatenate(s: Scope, op: Op, *xs: Operand) -> Operand:
    return s.call(np.concatenate, s.call(make_tuple, *xs), op["dimension"])


@rule("get_dimension_size")
def _get_dimension_size(s: Scope, op: Op, x: Operand) -> Operand:
    return op.result.dtype.type(op.operands[0].shape[op["dimension"]])


def padded(
    s: Scope, x: Operand, shape: Shape, fill: Operand, edges: Sequence[Sequence[int]], steps: Sequence[int]
) -> Operand:
    """`x` with its elements `steps` apart, and for each axis a low and a high edge, which cut if they are negative."""
    if not any(map(any, edges)) and all(step == 1 for step in steps):
        return x
    extents, firsts, counts = [], [], []
    for n, (low, high), step in zip(shape, edges, steps):
        extents.append(max((n - 1) * step + 1, 0) + low + high)
        firsts.append(max(-(low // step), 0))
        counts.append(min(n, (extents[-1] - 1 - low) // step + 1) - firsts[-1])
    result = s.code.full(tuple(extents), fill)
    if min(counts) > 0:
        starts = [low + first * step for (low, _), first, step in zip(edges, firsts, steps)]
        s.code.store(result, s.code.window(x, firsts, counts), starts, counts, steps)
    return result


@rule("pad")
def _pad(s: Scope, op: Op, x: Operand, fill: Operand) -> Operand:
    edges = list(zip(op["edge_padding_low"], op["edge_padding_high"]))
    return padded(s, x, op.operands[0].shape, fill, edges, [gap + 1 for gap in op["interior_padding"]])
