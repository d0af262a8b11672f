"""StableHLO's values, with what is known of each, and the arithmetic that indices need.

A value whose elements are all one known number is folded, and written out only where it is used. An int64 has a
range, from which every static size comes.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tanjit.backends.stablehlo.text import Block, Writer, integers, literal, tensor_type
from tanjit.core.symbolic.affine import INT_MAX, INT_MIN
from tanjit.core.types import BOOL, INT, DType

Shape = tuple[int, ...]
Drift = Mapping[object, tuple[int, int]]


@dataclass(frozen=True, eq=False)
class HloValue:
    w: Writer
    dtype: DType
    shape: Shape
    name: str = ""
    known: Any = None
    """The NumPy scalar that every element is, if there is one."""
    low: int = INT_MIN
    high: int = INT_MAX
    drift: Drift = field(default_factory=dict)
    """For some of the integers that the open loops carry, the range of this one's distance from it."""

    def __str__(self) -> str:
        if self.known is None:
            return self.name
        return self.w.emit(f"stablehlo.constant dense<{literal(self.known)}> : {self.type}")[0]

    @property
    def type(self) -> str:
        return tensor_type(self.dtype, self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def static(self) -> int | None:
        return None if self.known is None else int(self.known)

    def equals(self, number: Any) -> bool:
        """Whether it is known to be that."""
        return self.known is not None and bool(self.known == number)

    def like(self, x: Any) -> HloValue:
        """`x`, as a scalar of this dtype if it is a number."""
        return x if isinstance(x, HloValue) else constant(self.w, x, self.dtype)

    def within(self, low: int, high: int, drift: Drift | None = None) -> HloValue:
        """The same value, now known to lie in a range."""
        if self.dtype != INT:
            return self
        drift = self.drift if drift is None else drift
        if self.known is not None:
            return replace(self, drift=drift)
        low, high = max(low, self.low), min(high, self.high)
        if low >= high:  # an empty range is that of code that never runs
            return replace(constant(self.w, min(low, INT_MAX), INT, self.shape), drift=drift)
        return replace(self, low=low, high=high, drift=drift)

    def __add__(self, other: Any) -> HloValue:
        y = self.like(other)
        if self.dtype != INT:
            return apply("add", self, y, fold=np.add)
        both = _unchanged(self, y, 0) or _unchanged(y, self, 0) or apply("add", self, y, fold=np.add)
        return _exact(both, self.low + y.low, self.high + y.high, {**_moved(y, self, 1), **_moved(self, y, 1)})

    def __sub__(self, other: Any) -> HloValue:
        y = self.like(other)
        if self.dtype != INT:
            return apply("subtract", self, y, fold=np.subtract)
        difference = _unchanged(self, y, 0) or apply("subtract", self, y, fold=np.subtract)
        return _exact(difference, self.low - y.high, self.high - y.low, _moved(self, y, -1))

    def __mul__(self, other: Any) -> HloValue:
        y = self.like(other)
        if self.dtype != INT:
            return apply("multiply", self, y, fold=np.multiply)
        if self.equals(0) or y.equals(0):
            return constant(self.w, 0, INT, self.shape or y.shape)
        scaled = _unchanged(self, y, 1) or _unchanged(y, self, 1) or apply("multiply", self, y, fold=np.multiply)
        corners = [a * b for a in (self.low, self.high) for b in (y.low, y.high)]
        return _exact(scaled, min(corners), max(corners), {})

    def __truediv__(self, other: Any) -> HloValue:
        """Integers round towards zero."""
        y = self.like(other)
        if self.dtype == INT and self.low >= 0 and y.low > 0:
            quotient = _unchanged(self, y, 1) or apply("divide", self, y, fold=np.floor_divide)
            return quotient.within(self.low // y.high, self.high // y.low, {})
        return apply("divide", self, y)

    def __neg__(self) -> HloValue:
        return self.like(0) - self if self.dtype.kind in "iu" else apply("negate", self, fold=np.negative)

    def __abs__(self) -> HloValue:
        return self if self.dtype.kind == "u" else apply("abs", self, dtype=np.abs(self.dtype.type(0)).dtype)

    def __and__(self, other: Any) -> HloValue:
        return _logical("and", np.bitwise_and, self, self.like(other), decisive=False)

    def __or__(self, other: Any) -> HloValue:
        return _logical("or", np.bitwise_or, self, self.like(other), decisive=True)

    def __xor__(self, other: Any) -> HloValue:
        return apply("xor", self, self.like(other), fold=np.bitwise_xor)

    def __invert__(self) -> HloValue:
        return apply("not", self, fold=np.invert)

    def __lt__(self, other: Any) -> HloValue:
        y = self.like(other)
        return _compare("LT", np.less, self, y, self.high < y.low, self.low >= y.high)

    def __le__(self, other: Any) -> HloValue:
        y = self.like(other)
        return _compare("LE", np.less_equal, self, y, self.high <= y.low, self.low > y.high)

    def __gt__(self, other: Any) -> HloValue:
        return self.like(other) < self

    def __ge__(self, other: Any) -> HloValue:
        return self.like(other) <= self

    def eq(self, other: Any) -> HloValue:
        y = self.like(other)
        return _compare("EQ", np.equal, self, y, False, self.high < y.low or self.low > y.high)

    def ne(self, other: Any) -> HloValue:
        y = self.like(other)
        return _compare("NE", np.not_equal, self, y, self.high < y.low or self.low > y.high, False)

    def to(self, dtype: DType) -> HloValue:
        if dtype == self.dtype:
            return self
        converted = apply("convert", self, dtype=dtype, fold=lambda x: x.astype(dtype))
        return converted.within(0, 1) if self.dtype == BOOL else converted


def constant(w: Writer, value: Any, dtype: DType = INT, shape: Shape = ()) -> HloValue:
    with np.errstate(all="ignore"):
        x = dtype.type(value)
    return HloValue(w, dtype, shape, "", x, int(x), int(x)) if dtype == INT else HloValue(w, dtype, shape, "", x)


def tabulated(w: Writer, x: np.ndarray[Any, Any]) -> HloValue:
    if not x.size:
        return constant(w, 0, x.dtype, x.shape)
    if x.dtype == BOOL:
        return tabulated(w, x.astype(np.int8)).ne(0)
    text = f'stablehlo.constant dense<"0x{x.tobytes().hex().upper()}"> : {tensor_type(x.dtype, x.shape)}'
    return HloValue(w, x.dtype, x.shape, w.emit(text)[0])


def anything(like: HloValue) -> HloValue:
    """A value of that type, of which nothing is known."""
    return HloValue(like.w, like.dtype, like.shape)


def bounds_of(extents: Iterable[HloValue]) -> Shape:
    """The shape that a tensor of these extents is padded to."""
    return tuple(n.high for n in extents)


def total(w: Writer, terms: Iterable[HloValue]) -> HloValue:
    return functools.reduce(operator.add, terms, constant(w, 0))


def product(w: Writer, factors: Iterable[HloValue]) -> HloValue:
    return functools.reduce(operator.mul, factors, constant(w, 1))


def every(w: Writer, tests: Iterable[HloValue]) -> HloValue:
    return functools.reduce(operator.and_, tests, constant(w, True, BOOL))


def parameter(like: HloValue) -> HloValue:
    """A parameter of the open block."""
    return replace(like, name=like.w.parameter(like.type), known=None)


def finish(w: Writer, results: Sequence[HloValue], op: str = "stablehlo.return") -> None:
    w.end(op, [str(x) for x in results], [x.type for x in results])


def operation(
    w: Writer,
    name: str,
    operands: Sequence[HloValue],
    results: Sequence[HloValue],
    attributes: str = "",
    regions: Sequence[Block] = (),
) -> list[HloValue]:
    """Any operation, in MLIR's generic form. Of `results`, only the types and ranges count."""
    parts = [
        f'"stablehlo.{name}"({", ".join(map(str, operands))})',
        f"({', '.join(map(str, regions))})" if regions else "",
        f"{{{attributes}}}" if attributes else "",
        f": ({', '.join(x.type for x in operands)}) -> ({', '.join(x.type for x in results)})",
    ]
    names = w.emit(" ".join(filter(None, parts)), len(results))
    return [replace(x, name=name, known=None) for x, name in zip(results, names)]


def emit(
    name: str, operands: Sequence[HloValue], dtype: DType, shape: Sequence[int], attributes: str = "", *regions: Block
) -> HloValue:
    w, shape = operands[0].w, tuple(shape)
    if not math.prod(shape):
        return constant(w, 0, dtype, shape)
    return operation(w, name, operands, [HloValue(w, dtype, shape)], attributes, regions)[0]


def broadcast(x: HloValue, shape: Sequence[int], axes: Sequence[int] = ()) -> HloValue:
    """Axis k of `x` becomes `axes[k]`."""
    shape = tuple(shape)
    if x.known is not None:
        return x if shape == x.shape else replace(x, shape=shape, drift={})
    if shape == x.shape and list(axes) == sorted(axes):
        return x
    spread = emit("broadcast_in_dim", [x], x.dtype, shape, f"broadcast_dimensions = {integers(axes)}")
    return spread.within(x.low, x.high)


def apply(name: str, *xs: HloValue, dtype: DType | None = None, fold: Callable[..., Any] | None = None) -> HloValue:
    """An elementwise operation, with scalars repeated. A `name` with a dot is another dialect's."""
    w, shape, dtype = xs[0].w, max((x.shape for x in xs), key=len), dtype or xs[-1].dtype
    if not math.prod(shape):
        return constant(w, 0, dtype, shape)
    if fold and all(x.known is not None for x in xs):
        with np.errstate(all="ignore"):
            return constant(w, fold(*(x.known for x in xs)), dtype, shape)
    xs, type = tuple(x if x.rank else broadcast(x, shape) for x in xs), tensor_type(dtype, shape)
    operands, signature = ", ".join(map(str, xs)), f"({', '.join(x.type for x in xs)}) -> {type}"
    if "." in name:
        text = f'"{name}"({operands}) : {signature}'
    else:
        plain = name not in ("select", "complex") and " " not in name and all(x.dtype == dtype for x in xs)
        text = f"stablehlo.{name} {operands} : {type if plain else signature}"
    return HloValue(w, dtype, shape, w.emit(text)[0])


def select(condition: HloValue, x: Any, y: Any) -> HloValue:
    """One of `x` and `y` may be a number."""
    x, y = (x, x.like(y)) if isinstance(x, HloValue) else (y.like(x), y)
    if condition.known is not None:
        chosen: HloValue = x if condition.known else y
        return chosen if chosen.rank else broadcast(chosen, condition.shape or x.shape or y.shape)
    return apply("select", condition, x, y).within(min(x.low, y.low), max(x.high, y.high), common_drift(x, y))


def _extremum(name: str, pick: Callable[[int, int], int], x: HloValue, other: Any) -> HloValue:
    y = x.like(other)
    if x.dtype == INT and (x.high <= y.low or y.high <= x.low):
        return select(x.like(x.high <= y.low if pick is min else y.high <= x.low).to(BOOL), x, y)
    result = apply(name, x, y, fold=getattr(np, name))
    return result.within(pick(x.low, y.low), pick(x.high, y.high), common_drift(x, y))


minimum, maximum = functools.partial(_extremum, "minimum", min), functools.partial(_extremum, "maximum", max)


def common_drift(x: HloValue, y: HloValue) -> Drift:
    """What holds of a value that is one or the other."""
    both = [(anchor, span, y.drift[anchor]) for anchor, span in x.drift.items() if anchor in y.drift]
    return {anchor: (min(a[0], b[0]), max(a[1], b[1])) for anchor, a, b in both}


def _moved(x: HloValue, by: HloValue, sign: int) -> Drift:
    least, most = sorted((sign * by.low, sign * by.high))
    return {} if by.rank else {anchor: (low + least, high + most) for anchor, (low, high) in x.drift.items()}


def _exact(x: HloValue, low: int, high: int, drift: Drift) -> HloValue:
    """The range holds only if nothing can wrap around. Distances hold either way, as they wrap along."""
    return x.within(low, high, drift) if low >= INT_MIN and high <= INT_MAX else x.within(INT_MIN, INT_MAX, drift)


def _unchanged(x: HloValue, y: HloValue, neutral: int) -> HloValue | None:
    return (x if x.rank else broadcast(x, y.shape)) if y.equals(neutral) else None


def _logical(name: str, fold: Callable[..., Any], x: HloValue, y: HloValue, decisive: bool) -> HloValue:
    for a, b in ((x, y), (y, x)):
        if a.dtype == BOOL and a.known is not None:
            return select(a.eq(decisive), a, b)
    return apply(name, x, y, fold=fold)


def _compare(direction: str, fold: Callable[..., Any], x: HloValue, y: HloValue, always: bool, never: bool) -> HloValue:
    if x.dtype == INT and (always or never):
        return constant(x.w, always, BOOL, x.shape or y.shape)
    return apply(f"compare {direction},", x, y, dtype=BOOL, fold=fold)
