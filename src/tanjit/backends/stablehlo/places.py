"""Where NumPy would have put a ref. It decides whether a reshape copies, and which results share memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tanjit.backends.stablehlo.arrays import HloValue, constant, every, maximum, minimum, product, select, total
from tanjit.backends.stablehlo.views import Reshape, WindowView


def _packed_strides(extents: Sequence[HloValue], order: Sequence[int] = ()) -> tuple[HloValue, ...]:
    """By default in C order."""
    order = order or range(len(extents))
    return tuple(product(n.w, (extents[k] for k in order[order.index(axis) + 1 :])) for axis, n in enumerate(extents))


@dataclass(frozen=True)
class Placement:
    """In elements."""

    address: HloValue
    strides: tuple[HloValue, ...]
    extents: tuple[HloValue, ...]

    @staticmethod
    def packed(address: HloValue, extents: Sequence[HloValue], order: Sequence[int]) -> Placement:
        return Placement(address, _packed_strides(extents, order), tuple(extents))

    @property
    def size(self) -> HloValue:
        return product(self.address.w, self.extents)

    def on_line(self) -> WindowView:
        return WindowView((self.address,), (self.strides,), self.extents)

    def through(self, window: WindowView) -> Placement:
        line = self.on_line().then(window)
        return Placement(line.starts[0], line.steps[0], window.extents)

    def is_contiguous(self) -> HloValue:
        axes = zip(self.extents, self.strides, _packed_strides(self.extents))
        return self.size.eq(0) | every(self.address.w, (n.eq(1) | stride.eq(packed) for n, stride, packed in axes))

    def can_become(self, extents: Sequence[HloValue]) -> HloValue:
        """Whether a view in C order has these extents: they must part wherever the elements are not evenly spaced."""
        w, partings = self.address.w, _packed_strides(extents)
        tests, following = [], constant(w, 0)
        for n, stride, inner in reversed(list(zip(self.extents, self.strides, _packed_strides(self.extents)))):
            tests.append(n.eq(1) | inner.eq(1) | stride.eq(following) | ~every(w, (inner.ne(k) for k in partings)))
            following = select(n.eq(1), following, stride * n)
        return self.size.eq(0) | every(w, tests)

    def reshaped(self, extents: Sequence[HloValue]) -> Placement:
        w, whole = self.address.w, Reshape(self.extents, (self.size,))
        steps = (whole.source([k]) for k in _packed_strides(extents))
        strides = tuple(total(w, (i * stride for i, stride in zip(step, self.strides))) for step in steps)
        return Placement(self.address, strides, tuple(extents))

    def _ends(self) -> tuple[HloValue, HloValue]:
        reaches = [stride * (n - 1) for stride, n in zip(self.strides, self.extents)]
        low, high = (self.address + total(self.address.w, (pick(k, 0) for k in reaches)) for pick in (minimum, maximum))
        return low, high

    def overlaps(self, other: Placement) -> HloValue:
        (low, high), (other_low, other_high) = self._ends(), other._ends()
        return (self.size > 0) & (other.size > 0) & (low <= other_high) & (other_low <= high)
