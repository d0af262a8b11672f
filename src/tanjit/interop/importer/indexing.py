"""Reads and writes at places that depend on data. Starts are clamped, but a scatter drops a window that sticks out."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tanjit.interop.importer.code import Operand, Operands
from tanjit.interop.importer.elementwise import convert
from tanjit.interop.importer.module import Op, Shape, Tensor
from tanjit.interop.importer.scope import Scope, is_elementwise, rule

Sizes = list[int | None]


@rule("dynamic_slice")
def _dynamic_slice(s: Scope, op: Op, x: Operand, *starts: Operand) -> Operand:
    return s.code.window(x, starts, op.result.shape)


@rule("dynamic_update_slice", updates=True)
def _dynamic_update_slice(s: Scope, op: Op, x: Operand, update: Operand, *starts: Operand) -> Operand:
    if not starts:
        return update
    s.code.store(x, update, starts, op.operands[1].shape)
    return x


@dataclass(frozen=True)
class _Windows:
    """How a gather's result, or a scatter's update, is a stack of windows on the operand: one for each batch index."""

    operand: Tensor
    indices: Tensor
    stack: Tensor
    window_axes: Sequence[int]
    """Of the stack. The others are its batch axes."""
    dropped: Sequence[int]
    """The axes of the operand that a window does not have."""
    vector_axis: int
    indexed: Sequence[int]
    """The axis of the operand that each element of an index vector is for."""
    paired: dict[int, int]
    """For each of the operand's batching axes, the axis of the indices that it goes with."""

    @property
    def batch(self) -> Shape:
        return tuple(n for k, n in enumerate(self.stack.shape) if k not in self.window_axes)

    @property
    def sizes(self) -> Sizes:
        """Of a window on the operand."""
        extents = (self.stack.shape[k] for k in self.window_axes)
        return [None if k in self.dropped or k in self.paired else next(extents) for k in range(self.operand.rank)]

    def starts(self, s: Scope, indices: Operand, batch: Operands) -> list[Operand]:
        def place(component: int) -> list[Operand]:
            return [*batch[: self.vector_axis], component, *batch[self.vector_axis :]][: self.indices.rank]

        starts = {axis: s.code.element(indices, place(k)) for k, axis in enumerate(self.indexed)}
        starts |= {axis: place(0)[k] for axis, k in self.paired.items()}
        return [starts.get(axis, 0) for axis in range(self.operand.rank)]

    def in_stack(self, batch: Operands) -> tuple[list[Operand], Sizes]:
        """The starts and the sizes of one window in the stack."""
        index, is_window = iter(batch), [k in self.window_axes for k in range(self.stack.rank)]
        sizes = [n if whole else None for n, whole in zip(self.stack.shape, is_window)]
        return [0 if whole else next(index) for whole in is_window], sizes


@rule("gather")
def _gather(s: Scope, op: Op, x: Operand, indices: Operand) -> Operand:
    paired = dict(zip(op["operand_batching_dims"], op["start_indices_batching_dims"]))
    axes = op["offset_dims"], op["collapsed_slice_dims"], op["index_vector_dim"], op["start_index_map"]
    w = _Windows(op.operands[0], op.operands[1], op.result, *axes, paired)
    if not w.batch:
        return s.code.window(x, w.starts(s, indices, []), w.sizes)
    result = s.call(np.empty, op.result.shape, op.result.dtype.type)

    def copy(batch: Operands) -> None:
        s.code.store(result, s.code.window(x, w.starts(s, indices, batch), w.sizes), *w.in_stack(batch))

    s.code.nest(w.batch, copy)
    return result


@rule("scatter", updates=True)
def _scatter(s: Scope, op: Op, *operands: Operand) -> list[Operand]:
    count, (combine,) = len(op.results), op.regions
    paired = dict(zip(op["input_batching_dims"], op["scatter_indices_batching_dims"]))
    axes = op["update_window_dims"], op["inserted_window_dims"], op["index_vector_dim"]
    w = _Windows(
        op.operands[0], op.operands[count], op.operands[-1], *axes, op["scattered_dims_to_operand_dims"], paired
    )
    types = list(zip(op.operands[:count], op.results))
    targets, updates = (
        [convert(s, x, given.dtype, made.dtype) for x, (given, made) in zip(group, types)]
        for group in (operands[:count], operands[count + 1 :])
    )
    if not w.stack.size:
        return targets
    if not w.operand.rank:
        return list(
            s.code.nest(
                w.batch, lambda i, *old: s.apply(combine, *old, *(s.code.element(u, i) for u in updates)), *targets
            )
        )

    def update(starts: Operands, batch: Operands) -> Operands:
        old = [s.code.window(x, starts, w.sizes) for x in targets]
        new = [s.code.window(u, *w.in_stack(batch)) for u in updates]

        def element(index: Operands) -> None:
            for view, value in zip(old, s.apply(combine, *(s.code.element(x, index) for x in (*old, *new)))):
                s.code.store(view, value, index)

        if not w.window_axes or (count == 1 and is_elementwise(combine)):
            for x, value in zip(targets, s.apply(combine, *old, *new)):
                s.code.store(x, value, starts, w.sizes)
        else:
            s.code.nest([n for n in w.sizes if n is not None], element)
        return ()

    def update_if_inside(batch: Operands) -> None:
        starts = w.starts(s, operands[count], batch)
        limits = [n - (size or 1) for n, size in zip(w.operand.shape, w.sizes)]
        inside = all_within(s, [starts[k] for k in w.indexed], [limits[k] for k in w.indexed])
        s.code.choose(inside, lambda: update(starts, batch), tuple)

    s.code.nest(w.batch, update_if_inside)
    return targets


def all_within(s: Scope, indices: Operands, lasts: Sequence[int]) -> Operand:
    tests = [s.call(np.less_equal, *pair) for i, last in zip(indices, lasts) for pair in ((0, i), (i, last))]
    return functools.reduce(functools.partial(s.call, np.bitwise_and), tests) if tests else True
