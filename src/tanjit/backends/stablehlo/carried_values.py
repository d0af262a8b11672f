"""Values on their way through a branch, a loop or a list, where both sides must agree on types."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from tanjit.backends.stablehlo import shapes
from tanjit.backends.stablehlo.arrays import HloValue, anything, bounds_of, common_drift, constant
from tanjit.backends.stablehlo.sizes import EXTENTS
from tanjit.backends.stablehlo.state import State
from tanjit.core.symbolic.affine import INT_MAX, INT_MIN
from tanjit.core.types import INT, DType


@dataclass(frozen=True)
class Carried:
    """A scalar is its `data` or its one number. A ref has its address and strides as numbers, and a list its slot.

    Where one is expected, None is a stand-in.
    """

    data: HloValue | None = None
    extents: tuple[HloValue, ...] = ()
    numbers: tuple[HloValue, ...] = ()

    @staticmethod
    def of(x: HloValue) -> Carried:
        return Carried(numbers=(x,)) if x.dtype == INT and not x.rank else Carried(x)

    @property
    def leaves(self) -> list[HloValue]:
        return [*([self.data] if self.data else ()), *self.extents, *self.numbers]

    @property
    def varying(self) -> list[HloValue]:
        """Of a pattern, the leaves that have to be passed."""
        return [x for x in self.leaves if x.known is None]

    def cut_to_fit(self, given: Carried | None) -> list[HloValue]:
        """What `given` has for each of this pattern's `varying`."""
        pairs = zip(self.leaves, given.leaves if given else [x.like(0) for x in self.leaves])
        return [shapes.resize(x, like.shape) for like, x in pairs if like.known is None]

    def filled(self, varying: Iterable[HloValue]) -> Carried:
        """This pattern, with values that were passed."""
        passed = iter(varying)
        leaves = [x if x.known is not None else next(passed).within(x.low, x.high, x.drift) for x in self.leaves]
        data = leaves.pop(0) if self.data else None
        return Carried(data, tuple(leaves[: len(self.extents)]), tuple(leaves[len(self.extents) :]))


def either(a: Carried | None, b: Carried | None) -> Carried | None:
    """The pattern that both fit."""
    x, y = a or b, b or a
    if x is None or y is None:
        return None
    data = replace(anything(x.data), shape=tuple(map(max, x.data.shape, y.data.shape))) if x.data and y.data else None
    return Carried(data, tuple(map(_spanning, x.extents, y.extents)), tuple(map(_spanning, x.numbers, y.numbers)))


def _spanning(x: HloValue, y: HloValue) -> HloValue:
    return anything(x).within(min(x.low, y.low), max(x.high, y.high), common_drift(x, y))


@dataclass(frozen=True)
class JoinPoint:
    """A place that values reach from code that is yet to be translated, so its pattern is inferred."""

    state: State
    key: Hashable
    dtype: DType | None
    """That of the data, if there is any."""
    rank: int = 0
    count: int = 0
    """Of numbers."""

    def admit(self, given: Carried | None) -> Carried | None:
        ranges, guess = self.state.ranges, self.state.room.guesses[EXTENTS]
        if given is None:
            return None
        ranges.widen(self.key, 0, 0)
        for k, x in enumerate(given.numbers):
            ranges.widen((self.key, "number", k), x.low, x.high, (INT_MIN, INT_MAX))
        for k, n in enumerate(given.extents):
            ranges.widen((self.key, "extent", k), n.low, n.high, (0, guess))
        tops = [ranges.most((self.key, "extent", k)) for k in range(self.rank)]
        return replace(given, extents=tuple(map(self.state.limited, given.extents, tops)))

    def pattern(self) -> Carried | None:
        if self.state.ranges.lookup(self.key) is None:
            return None
        extents = self._recalled("extent", self.rank)
        data = None if self.dtype is None else HloValue(self.state.w, self.dtype, bounds_of(extents))
        return Carried(data, extents, self._recalled("number", self.count))

    def _recalled(self, kind: str, count: int) -> tuple[HloValue, ...]:
        spans = (self.state.ranges.lookup((self.key, kind, k)) or (0, 0) for k in range(count))
        return tuple(anything(constant(self.state.w, 0)).within(*span) for span in spans)


def flattened(patterns: Sequence[Carried | None], given: Sequence[Carried | None]) -> list[HloValue]:
    return [x for pattern, carried in zip(patterns, given) if pattern for x in pattern.cut_to_fit(carried)]


def unflattened(patterns: Sequence[Carried | None], leaves: Iterable[HloValue]) -> list[Carried | None]:
    passed = iter(leaves)
    return [pattern and pattern.filled(passed) for pattern in patterns]


def types_of(patterns: Sequence[Carried | None]) -> list[HloValue]:
    return [x for pattern in patterns if pattern for x in pattern.varying]
