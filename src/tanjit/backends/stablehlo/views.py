"""A ref as a way into a tensor: reading it is a slice, and writing it gives the tensor's next value.

    write A[i, 1:], %x      =>      %A2 = dynamic_update_slice %A, (reshape %x), i, 1

A view that is no block with constant steps, such as a diagonal, is gathered and scattered.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tanjit.backends.stablehlo import shapes, tensors
from tanjit.backends.stablehlo.arrays import (
    HloValue,
    Shape,
    bounds_of,
    broadcast,
    constant,
    every,
    maximum,
    minimum,
    select,
    total,
)
from tanjit.backends.stablehlo.elementwise import imag, make_complex, real
from tanjit.backends.stablehlo.tensors import Padded
from tanjit.backends.stablehlo.text import Writer
from tanjit.core.ops import Axes


@dataclass(frozen=True)
class _Run:
    """What a window covers of one axis of its source: a block that holds it, from its lowest element."""

    axis: int | None
    step: int
    count: int
    start: HloValue
    size: int
    offset: HloValue
    """How far into the block the run starts. A padded run may reach outside the source, where a block can't."""

    @property
    def span(self) -> int:
        return (self.count - 1) * abs(self.step) + 1


def _shifted(x: HloValue, offsets: Sequence[HloValue], sizes: Sequence[int]) -> HloValue:
    """A block that may reach outside `x`, by no more than its own size."""
    before = [min(max(-k.low, 0), n) for k, n in zip(offsets, sizes)]
    after = [min(max(k.high + n - m, 0), n) for k, n, m in zip(offsets, sizes, x.shape)]
    return shapes.block(shapes.pad(x, before, after), [k + n for k, n in zip(offsets, before)], sizes)


@dataclass(frozen=True)
class WindowView:
    """Index k of the source is `starts[k]`, plus `steps[k][j] * i[j]` for each j."""

    starts: tuple[HloValue, ...]
    steps: tuple[tuple[HloValue, ...], ...]
    extents: tuple[HloValue, ...]

    @staticmethod
    def of(
        starts: Sequence[HloValue], steps: Sequence[HloValue], axes: Axes, extents: Sequence[HloValue]
    ) -> WindowView:
        rows = [tuple(k if j == axis else k.like(0) for j in range(len(extents))) for k, axis in zip(steps, axes)]
        return WindowView(tuple(starts), tuple(rows), tuple(extents))

    @staticmethod
    def whole(extents: Sequence[HloValue]) -> WindowView:
        starts, steps = ([constant(n.w, k) for n in extents] for k in (0, 1))
        return WindowView.of(starts, steps, tuple(range(len(extents))), extents)

    @functools.cached_property
    def bounds(self) -> Shape:
        return bounds_of(self.extents)

    def source(self, index: Sequence[HloValue]) -> list[HloValue]:
        return [
            start + total(start.w, [i * k for i, k in zip(index, row)]) for start, row in zip(self.starts, self.steps)
        ]

    def then(self, inner: WindowView) -> WindowView:
        steps = [
            tuple(total(start.w, [k * by[j] for k, by in zip(row, inner.steps)]) for j in range(len(inner.extents)))
            for start, row in zip(self.starts, self.steps)
        ]
        return WindowView(tuple(self.source(inner.starts)), tuple(steps), inner.extents)

    @functools.cached_property
    def _moves(self) -> list[tuple[int | None, int]] | None:
        """For each axis of the source, the one axis that moves along it and its step, if the window is that plain."""
        rows = [
            [(j, k.static) for j, k in enumerate(row) if not k.equals(0) and self.bounds[j] > 1] for row in self.steps
        ]
        moves = [row[0] if row else (None, 1) for row in rows]
        used = [j for j, _ in moves if j is not None]
        plain = all(len(row) < 2 for row in rows) and len(set(used)) == len(used) and all(k for _, k in moves)
        return [(j, k or 1) for j, k in moves] if plain else None

    @property
    def is_direct(self) -> bool:
        return self._moves is not None

    @property
    def repeated(self) -> list[int]:
        """The axes along which it stays on one element."""
        used = [j for j, _ in self._moves or ()]
        return [j for j, n in enumerate(self.bounds) if n > 1 and j not in used]

    def unfolded(self) -> tuple[WindowView, Reshape, WindowView] | None:
        """A window on a line, with constant strides that nest, as a block of a stretch that is folded into a grid."""
        (start,), (row,), w = self.starts, self.steps, self.starts[0].w
        moving = [j for j, k in enumerate(row) if not k.equals(0) and self.bounds[j] > 1]
        moving.sort(key=lambda j: -row[j].low)
        steps = [row[j].low for j in moving]
        if len(moving) < 2 or steps[-1] < 1 or any(row[j].known is None for j in moving):
            return None
        if any(
            far % near or far < near * self.bounds[j] for (far, near), j in zip(itertools.pairwise(steps), moving[1:])
        ):
            return None
        grid = (self.bounds[moving[0]], *(far // near for far, near in itertools.pairwise(steps)), steps[-1])
        size, zero, one = constant(w, math.prod(grid)), constant(w, 0), constant(w, 1)
        return (
            WindowView.of([start], [one], (0,), [size]),
            Reshape((size,), tuple(constant(w, n) for n in grid)),
            WindowView.of([zero] * len(grid), [one] * len(grid), (*moving, None), self.extents),
        )

    def _runs(self, shape: Shape) -> list[_Run]:
        runs = []
        for (j, step), start, n in zip(self._moves or (), self.starts, shape):
            count = 1 if j is None else self.bounds[j]
            span, lowest = (count - 1) * abs(step) + 1, start + min(step, 0) * (count - 1)
            if j is None or self.extents[j].equals(count):
                runs.append(_Run(j, step, count, lowest, span, start.like(0)))
                continue
            # Where it is not empty, it starts inside.
            lowest = maximum(start, 0) if step > 0 else minimum(start, n - 1) + step * (count - 1)
            inside = minimum(maximum(lowest, 0), max(n - span, 0))
            runs.append(_Run(j, step, count, inside, min(span, n), lowest - inside))
        return runs

    def get(self, x: HloValue) -> HloValue:
        runs = self._runs(x.shape)
        x = shapes.block(x, [run.start for run in runs], [run.size for run in runs])
        x = _shifted(x, [run.offset for run in runs], [run.span for run in runs])
        x = shapes.cut(x, [0] * x.rank, [run.count for run in runs], [abs(run.step) for run in runs])
        x = shapes.reverse(x, [k for k, run in enumerate(runs) if run.step < 0])
        return tensors.expand(Padded(x), [run.axis for run in runs], self.extents, self.bounds).data

    def put(self, x: HloValue, values: HloValue, by: str) -> HloValue:
        runs = self._runs(x.shape)
        if self.repeated:
            kept = [j for j in range(values.rank) if j not in self.repeated]
            totals = tensors.reduce(Padded(values, self.extents), by, self.repeated).data
            values = broadcast(totals, [n if j in kept else 1 for j, n in enumerate(self.bounds)], kept)
        order = [run.axis for run in runs if run.axis is not None]
        values = shapes.transpose(values, [*order, *(j for j in range(values.rank) if j not in order)])
        values = shapes.reshape(values, [run.count for run in runs])
        values = shapes.reverse(values, [k for k, run in enumerate(runs) if run.step < 0])
        values = shapes.pad(values, [0] * x.rank, [0] * x.rank, [abs(run.step) - 1 for run in runs])
        starts, sizes = [run.start for run in runs], tuple(run.size for run in runs)
        values, covered = _shifted(values, [-run.offset for run in runs], sizes), self._covered(x.w, runs, sizes)
        if by or not covered.equals(True):
            old = shapes.block(x, starts, sizes)
            values = select(covered, values if by == "add" and old.equals(0) else shapes.COMBINE[by](old, values), old)
        return shapes.update(x, values, starts)

    def _covered(self, w: Writer, runs: Sequence[_Run], sizes: Shape) -> HloValue:
        """Which elements of the block are the window's."""
        used = [run.axis for run in runs]
        tests = [n > 0 for j, n in enumerate(self.extents) if j not in used]
        for k, run in enumerate(runs):
            if run.axis is None or (self.extents[run.axis].equals(run.count) and abs(run.step) == 1):
                continue
            place, step = shapes.iota(w, sizes, k) - run.offset, abs(run.step)
            place = place if run.step > 0 else place.like(run.span - 1) - place
            tests += [place >= 0, place < minimum(self.extents[run.axis], run.count) * step]
            tests += [(place / step * step).eq(place)] if step > 1 else []
        return every(w, tests)


@dataclass(frozen=True)
class Reshape:
    """The elements of the source in C order, under other extents."""

    before: tuple[HloValue, ...]
    extents: tuple[HloValue, ...]
    repeated = ()

    def source(self, index: Sequence[HloValue]) -> list[HloValue]:
        if not self.before:
            return []
        flat = constant(self.before[0].w, 0)
        found: list[HloValue] = []
        for i, n in zip(index, self.extents):
            flat = flat * n + i
        for n in reversed(self.before[1:]):
            rest = maximum(flat, 0) / maximum(n, 1)
            flat, found = rest, [flat - rest * n, *found]
        return [flat, *found]

    @property
    def is_direct(self) -> bool:
        sizes = [[n.static for n in extents] for extents in (self.before, self.extents)]
        return None not in (*sizes[0], *sizes[1]) and len({math.prod(max(n or 0, 0) for n in s) for s in sizes}) == 1

    def get(self, x: HloValue) -> HloValue:
        return shapes.reshape(x, bounds_of(self.extents))

    def put(self, x: HloValue, values: HloValue, by: str) -> HloValue:
        return shapes.COMBINE[by](x, shapes.reshape(values, x.shape))


@dataclass(frozen=True)
class View:
    lenses: tuple[WindowView | Reshape, ...]
    """Each is a view of the one before. The first is a window."""
    part: bool | None = None
    """For one part of complex numbers, whether it is the imaginary one."""

    @property
    def extents(self) -> tuple[HloValue, ...]:
        return self.lenses[-1].extents

    @property
    def bounds(self) -> Shape:
        return bounds_of(self.extents)

    def through(self, lens: WindowView | Reshape) -> View:
        *rest, last = self.lenses
        if isinstance(last, WindowView) and isinstance(lens, WindowView):
            return replace(self, lenses=(*rest, last.then(lens)))
        return replace(self, lenses=(*self.lenses, lens))

    def _source(self, index: Sequence[HloValue]) -> Sequence[HloValue]:
        for lens in reversed(self.lenses):
            index = lens.source(index)
        return index

    def _places(self, w: Writer, indices: Sequence[Padded]) -> tuple[Sequence[HloValue], Shape, tuple[HloValue, ...]]:
        """The index in the tensor of each element that is accessed, with the bounds and extents of those."""
        if not indices:
            index = [shapes.iota(w, self.bounds, k) for k in range(len(self.bounds))]
            return self._source(index), self.bounds, self.extents
        bounds, extents = tensors.common(indices)
        return self._source([k.fitted(bounds) for k in indices]), bounds, extents

    def read(self, data: HloValue, indices: Sequence[Padded] = ()) -> Padded:
        if not indices and not math.prod(self.bounds):
            found = Padded(broadcast(data.like(0), self.bounds), self.extents)
        elif not indices and all(lens.is_direct for lens in self.lenses):
            found = Padded(functools.reduce(lambda x, lens: lens.get(x), self.lenses, data), self.extents)
        else:
            index, bounds, extents = self._places(data.w, indices)
            found = Padded(shapes.gather(data, index, bounds), extents)
        return found if self.part is None else Padded((imag if self.part else real)(found.data), found.extents)

    def write(self, data: HloValue, x: Padded, indices: Sequence[Padded], by: str, where: HloValue) -> HloValue:
        """The tensor afterwards. With `by`, what is there is combined with `x`. `where` is a mask for `indices`."""
        if self.part is not None:
            parts = [real(data), imag(data)]
            parts[self.part] = replace(self, part=None).write(parts[self.part], x, indices, by, where)
            return make_complex(*parts)
        if not math.prod(self.bounds):
            return data
        *outer, last = self.lenses
        plain = all(lens.is_direct for lens in self.lenses) and not any(lens.repeated for lens in outer)
        if not indices and plain and (by or not last.repeated):
            return _put(self.lenses, data, shapes.resize(x.data, self.bounds), by)
        index, bounds, extents = self._places(data.w, indices)
        values = shapes.resize(x.data, bounds)
        if not bounds:
            values = shapes.COMBINE[by](shapes.gather(data, index, ()), values) if by else values
            return shapes.update(data, shapes.reshape(values, [1] * data.rank), index)
        index = index or [constant(data.w, 0)]
        inside = tensors.mask(data.w, bounds, dict(enumerate(extents)))
        first = select(inside & where if indices else inside, index[0], -1)
        spread = shapes.scatter(shapes.reshape(data, data.shape or [1]), [first, *index[1:]], values, by)
        return shapes.reshape(spread, data.shape)


def _put(lenses: Sequence[WindowView | Reshape], x: HloValue, values: HloValue, by: str) -> HloValue:
    first, *rest = lenses
    return first.put(x, _put(rest, first.get(x), values, by), "") if rest else first.put(x, values, by)
