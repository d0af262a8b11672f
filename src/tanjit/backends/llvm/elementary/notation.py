"""The language that the elementary functions are written in: operators on LLVM values, for any width and float type."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tanjit.backends.llvm.text import Operand, V, Writer, bits, literal

Table = Mapping[str, Sequence[float]]
"""Numbers for each float type."""


class Format(NamedTuple):
    element: str
    fraction_bits: int
    bias: int

    @property
    def least_normal(self) -> float:
        return math.ldexp(1, 1 - self.bias)

    @property
    def whole(self) -> float:
        """From here on, every float is a whole number."""
        return math.ldexp(1, self.fraction_bits)

    def pattern(self, x: float) -> int:
        """The bits of a positive normal number, rounded down."""
        fraction, exponent = math.frexp(x)
        return int((2 * fraction - 1) * self.whole) + ((exponent - 1 + self.bias) << self.fraction_bits)


_FORMATS = {32: Format("float", 23, 127), 64: Format("double", 52, 1023)}


def _binary(op: str, order: int = 1) -> Callable[[Traced, Term], Traced]:
    return lambda x, y: Traced(x.w, x.w.binary(op, *(x.value, _operand(y))[::order]))


def _compare(predicate: str) -> Callable[[Traced, Term], Traced]:
    return lambda x, y: Traced(x.w, x.w.compare(predicate, x.value, _operand(y)))


@dataclass(frozen=True, eq=False)
class Traced:
    """Floats, their bits, or truth values. A comparison is of floats, and is false for a NaN."""

    w: Writer
    value: V

    __add__, __radd__ = _binary("add"), _binary("add", -1)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", -1)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", -1)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", -1)
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lshift__, __rshift__ = _binary("shl"), _binary("lshr")
    __lt__, __le__, __gt__, __ge__ = _compare("olt"), _compare("ole"), _compare("ogt"), _compare("oge")
    equals, differs = _compare("oeq"), _compare("one")
    __eq__ = equals  # type: ignore[assignment]
    unsigned_at_least = _compare("uge")

    def __neg__(self) -> Traced:
        return Traced(self.w, self.w.neg(self.value))

    def __invert__(self) -> Traced:
        return Traced(self.w, self.w.invert(self.value))

    def __abs__(self) -> Traced:
        return _intrinsic("fabs", self)

    @property
    def format(self) -> Format:
        return _FORMATS[bits(self.value.element)]

    @property
    def bits(self) -> Traced:
        return Traced(self.w, self.w.convert("bitcast", self.value, f"i{bits(self.value.element)}"))

    @property
    def as_float(self) -> Traced:
        return Traced(self.w, self.w.convert("bitcast", self.value, self.format.element))

    @property
    def is_odd(self) -> Traced:
        return Traced(self.w, self.w.compare("slt", self.to_sign(0).value, 0))

    def to_sign(self, bit: int) -> Traced:
        """An integer that has only its top bit, which is that bit of this one."""
        top = bits(self.value.element) - 1
        return (self << (top - bit)) & (1 << top)

    @property
    def sign_bit(self) -> Traced:
        return self.bits.to_sign(bits(self.value.element) - 1)

    def flipped(self, sign_bit: Traced) -> Traced:
        return (self.bits ^ sign_bit).as_float

    def like(self, number: float) -> Traced:
        return Traced(self.w, literal(number, self.value.element, self.value.width))

    def row(self, table: Table) -> Sequence[float]:
        return table[self.value.element]

    def at_most(self, limit: float) -> Traced:
        return where(self > limit, limit, self)

    def at_least(self, limit: float) -> Traced:
        return where(self < limit, limit, self)


Term = Traced | float
Values = Traced | tuple[Traced, ...]


@dataclass(frozen=True)
class PartialResult:
    """A result that holds except in the `hard` lanes. Those go to `otherwise`, or failing that to a library."""

    easy: Values
    hard: Traced
    otherwise: Formula | None = None


Formula = Callable[..., Values | PartialResult]


def _operand(x: Term) -> Operand:
    return x.value if isinstance(x, Traced) else x


def _intrinsic(name: str, *xs: Term) -> Traced:
    w = next(x.w for x in xs if isinstance(x, Traced))
    return Traced(w, w.intrinsic(name, *map(_operand, xs)))


def fma(a: Term, b: Term, c: Term) -> Traced:
    """`a * b + c`, rounded once."""
    return _intrinsic("fma", a, b, c)


def sqrt(x: Traced) -> Traced:
    return _intrinsic("sqrt", x)


def trunc(x: Traced) -> Traced:
    return _intrinsic("trunc", x)


def copysign(size: Term, sign: Traced) -> Traced:
    return _intrinsic("copysign", size, sign)


def where(condition: Traced, then: Term, otherwise: Term) -> Traced:
    return Traced(condition.w, condition.w.select(condition.value, _operand(then), _operand(otherwise)))


def exact_product(a: Traced, b: Traced) -> tuple[Traced, Traced]:
    """The rounded product, and what it lacks."""
    product = a * b
    return product, fma(a, b, -product)


def exact_sum(large: Term, small: Traced) -> tuple[Traced, Traced]:
    """The rounded sum, and what it lacks. `large` may also be zero."""
    total = large + small
    return total, (large - total) + small


def nearest_whole(x: Traced, factor: float, offset: int = 0) -> tuple[Traced, Traced]:
    """The whole number `k` nearest to `x * factor`, and an integer whose low bits are those of `k + offset`."""
    rounder = 1.5 * x.format.whole + offset
    shifted = fma(x, factor, rounder)
    return shifted - rounder, shifted.bits


def polynomial(x: Traced, coefficients: Table | Sequence[float]) -> Traced:
    """In pairs, and pairs of pairs, so that few steps wait for each other. The lowest terms come last, for accuracy."""
    terms: list[Term] = list(x.row(coefficients) if isinstance(coefficients, Mapping) else coefficients)
    while len(terms) > 3:
        terms = [fma(x, high, low) for low, high in zip(terms[::2], terms[1::2])] + terms[len(terms) & ~1 :]
        x = x * x
    total = fma(x, terms[-1], terms[-2])
    return fma(x, total, terms[0]) if len(terms) == 3 else total


def horner(x: Traced, table: Table, first: int) -> Traced:
    """A polynomial whose `first` terms are summed in turn, since they are too large to be rounded twice."""
    terms = x.row(table)
    total = polynomial(x, terms[first:])
    for term in reversed(terms[:first]):
        total = fma(x, total, term)
    return total
