"""The kinds of numbers. Those of different types stay apart where paths meet, so that each behaves as in Python.

    y = 0                      %flag = %c                   whether it is the float64
    if c: y = x[i]     =>      %y = where %c, %x, 0.0       the number, in the dtype that the two promote to

An option of another dtype has a value of its own too, unless it is a constant.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tanjit.core.builder import Builder
from tanjit.core.nodes import FALSE, TRUE, Const, Value, const
from tanjit.core.symbolic.affine import INT_MAX, INT_MIN
from tanjit.core.types import BOOL, DType
from tanjit.lib.conversions import scalar, unchecked
from tanjit.lib.values import PYTHON_TYPES, Mixed, Num, Number, dtype_of, is_weak, mixed, number, plain


@dataclass(frozen=True)
class NumberKind:
    dtype: DType
    weak: bool
    constant: Const | None = None
    """The one value that it has, as an option of a `MixedKind`."""
    wide: int = 0
    """The Python int that it is, if that does not fit in 64 bits. It can only be a constant."""

    @property
    def rank(self) -> tuple[Any, ...]:
        """It tells the options of a `MixedKind` apart, and sorts them so that arithmetic leads to later ones."""
        return not self.weak, "buifc".index(self.dtype.kind), self.dtype.itemsize, self.wide

    @property
    def dtypes(self) -> list[DType]:
        return [] if self.wide or self.constant else [self.dtype]

    @property
    def options(self) -> tuple[NumberKind, ...]:
        return (self,)

    def opened(self) -> NumberKind:
        return replace(self, constant=None) if self.constant else self

    def flatten(self, b: Builder, x: Num) -> list[Value]:
        return [scalar(b, x, dtype) for dtype in self.dtypes]

    def rebuild(self, values: Iterator[Value]) -> Num:
        return self.wide or number(self.constant or next(values), self.weak)


@dataclass(frozen=True)
class MixedKind:
    options: tuple[NumberKind, ...]

    @property
    def promoted(self) -> NumberKind:
        dtype = np.result_type(*(PYTHON_TYPES[x.dtype]() if x.weak else x.dtype for x in self.options))
        return NumberKind(dtype, all(x.weak for x in self.options))

    @property
    def _apart(self) -> list[NumberKind]:
        """The options that have a value of their own."""
        shared = self.promoted.dtypes
        return [option for option in self.options if option.dtypes not in ([], shared)]

    @property
    def dtypes(self) -> list[DType]:
        return [self.promoted.dtype, *[BOOL] * len(self.options[1:]), *(option.dtype for option in self._apart)]

    def opened(self) -> MixedKind:
        return MixedKind(tuple(option.opened() for option in self.options))

    def flatten(self, b: Builder, x: Num) -> list[Value]:
        given = _by_rank(x)
        flags = (TRUE, *(x.flags if isinstance(x, Mixed) else ()), FALSE)
        reached = [flags[sum(rank < option.rank for rank in given)] for option in self.options[1:]]
        own = [
            scalar(b, plain(given[option.rank])) if option.rank in given else const(0, option.dtype)
            for option in self._apart
        ]
        return [unchecked(b, x, self.promoted.dtype), *reached, *own]

    def rebuild(self, values: Iterator[Value]) -> Num:
        value, flags = next(values), [next(values) for _ in self.options[1:]]
        own = {option: next(values) for option in self._apart}
        return mixed(value, [x.wide or Number(x.constant or own.get(x, value), x.weak) for x in self.options], flags)


@dataclass
class Widenings:
    """What a loop has made of its numbers, and so has each loop in it.

    When a loop is compiled again, those inside start from there. Otherwise the time would double with each level.
    """

    numbers: dict[Hashable, NumberKind | MixedKind] = field(default_factory=dict)
    _loops: dict[Hashable, Widenings] = field(default_factory=dict)
    _seen: Counter[Hashable] = field(default_factory=Counter)

    def begun(self) -> Widenings:
        self._seen.clear()
        return self

    def inner(self, place: Hashable) -> Widenings:
        self._seen[place] += 1
        return self._loops.setdefault((place, self._seen[place]), Widenings())


def of(x: Num) -> NumberKind | MixedKind:
    return MixedKind(tuple(map(_of_option, x.options))) if isinstance(x, Mixed) else _of_option(x)


def _of_option(x: Num) -> NumberKind:
    dtype = dtype_of(x)
    if type(x) is int and not INT_MIN <= x <= INT_MAX:
        return NumberKind(dtype, weak=True, wide=x)
    value = x.value if isinstance(x, Number) else const(x, dtype)
    return NumberKind(dtype, is_weak(x), value if isinstance(value, Const) else None)


def _by_rank(x: Num) -> dict[tuple[Any, ...], Num]:
    return {_of_option(option).rank: option for option in (x.options if isinstance(x, Mixed) else (x,))}


def join(first: NumberKind | MixedKind, second: NumberKind | MixedKind) -> NumberKind | MixedKind:
    found: dict[tuple[Any, ...], NumberKind] = {}
    for option in (*first.options, *second.options):
        found[option.rank] = option if found.get(option.rank, option) == option else option.opened()
    options = tuple(found[rank] for rank in sorted(found))
    return MixedKind(options) if len(options) > 1 else options[0]


def narrowed(x: Mixed, like: Num) -> Num:
    """`x`, without the options that `like` lacks."""
    wanted = _by_rank(like)
    kept = [k for k, rank in enumerate(_by_rank(x)) if rank in wanted]
    if len(kept) == len(x.options):
        return x
    return mixed(x.value, [x.options[k] for k in kept], [x.flags[k - 1] for k in kept[1:]])
