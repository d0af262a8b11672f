"""Core's scalars, vectors and matrices, with the operators and the methods that linear algebra is written in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Op, Value, const
from tanjit.core.ops import Window
from tanjit.core.types import INT, DType, c_order, static_size
from tanjit.lib.notation import Operators
from tanjit.lib.numpy.math.ufuncs import is_finite
from tanjit.lib.numpy.products.contraction import INLINE_VOLUME


@dataclass(frozen=True, eq=False)
class Formula(Operators):
    """Operands are promoted to one dtype. Only scalars broadcast: a vector is spread by `per_row` or `per_column`."""

    b: Builder
    held: Value
    """A scalar, a tensor, or a ref that is not written while the formula is in use."""

    @property
    def value(self) -> Value:
        return self.b.read(self.held) if self.held.is_memory else self.held

    @property
    def ref(self) -> Value:
        return self.held if self.held.is_memory else self.b.new(self.held, c_order(self.held.rank)[::-1])

    @property
    def dtype(self) -> DType:
        return self.held.dtype

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def shape(self) -> tuple[Value, ...]:
        return self.b.shape(self.held)

    def of(self, value: Value) -> Formula:
        return Formula(self.b, value)

    def to(self, dtype: DType) -> Formula:
        return self if dtype == self.dtype else self.of(self.b.cast(self.value, dtype))

    def emit(self, op: Op, *operands: Operand) -> Formula:
        return self.of(self.b.emit(op, *_promoted(self.b, *operands)))

    def apply(self, op: Op, *others: Operand) -> Formula:
        return self.emit(op, self, *others)

    def chain(self, other: Operand) -> Formula:
        """The product in which an exact zero beats an infinity."""
        return self.apply(ew.CHAIN, other)

    def choose(self, then: Operand, otherwise: Operand) -> Formula:
        return self.of(self.b.where(self.value, *_promoted(self.b, then, otherwise)))

    def over(self, divisor: Formula, *, unless: Formula) -> Formula:
        """The quotient, with zeros in the place of the elements that are left out."""
        return unless.choose(0, self).chain(1 / unless.choose(1, divisor))

    def seldom(self, then: Callable[[], Formula], otherwise: Callable[[], Formula]) -> Formula:
        """Work out one of two arrays, and usually the second. Neither may use a tensor from outside."""

        def rare() -> list[Value]:
            with self.b.rarely():
                return [then().ref]

        return self.of(self.b.branch(self.value, rare, lambda: [otherwise().ref])[0])

    def conjugate(self) -> Formula:
        return self.apply(ew.CONJUGATE) if self.is_complex else self

    @property
    def real(self) -> Formula:
        return self.apply(ew.REAL_PART) if self.is_complex else self

    @property
    def imag(self) -> Formula:
        return self.apply(ew.IMAG_PART)

    def squared_magnitude(self) -> Formula:
        return self.real * self.real + self.imag * self.imag if self.is_complex else self * self

    # Reductions

    def reduce(self, by: str, *axes: int) -> Formula:
        return self.of(self.b.reduce(self.value, by, axes or c_order(self.held.rank))) if self.held.rank else self

    def sum(self, *axes: int) -> Formula:
        return self.reduce("add", *axes)

    def all(self) -> Formula:
        return self.reduce("minimum")

    def any(self, *axes: int) -> Formula:
        return self.reduce("maximum", *axes)

    def largest(self) -> Formula:
        """In magnitude, among the finite elements, or else zero."""
        return (abs(self) < np.inf).choose(abs(self), 0).reduce("maximum").apply(ew.MAXIMUM, 0)

    def count(self, *axes: int) -> Formula:
        return self.to(INT).sum(*axes)

    def is_finite(self) -> Formula:
        return self.of(is_finite(self.b, self.value)).all()

    # Shapes

    def expand(self, shape: Sequence[Value], *axes: int | None) -> Formula:
        return self.of(self.b.emit(ops.EXPAND, self.value, *shape, axes=axes))

    def per_row(self, like: Formula) -> Formula:
        """A vector as a matrix whose row i is all element i."""
        return self.expand(like.shape, 0)

    def per_column(self, like: Formula) -> Formula:
        return self.expand(like.shape, 1)

    def indices(self, axis: int) -> Formula:
        return self.of(self.b.emit(ops.IOTA, self.shape[axis])).expand(self.shape, axis)

    @property
    def T(self) -> Formula:
        if self.held.is_memory:
            return self.of(self.b.rearranged(self.held, (1, 0), self.shape[::-1]))
        return self.expand(self.shape[::-1], 1, 0)

    @property
    def H(self) -> Formula:
        return self.T.conjugate()

    def block(self, shape: Sequence[Value], starts: Sequence[Value] = (ZERO, ZERO)) -> Formula:
        return self.of(self.b.view(Window(self.ref, (0, 1), tuple(starts), (ONE, ONE), tuple(shape))))

    def diagonal(self) -> Formula:
        return self.of(self.b.rearranged(self.ref, (0, 0), [self.b.emit(ew.MINIMUM, *self.shape)]))

    def on_diagonal(self) -> Formula:
        return self.indices(0).equals(self.indices(1))

    def as_diagonal(self) -> Formula:
        spread = self.expand(self.shape * 2, 0)
        return spread.on_diagonal().choose(spread, 0)

    def identity(self) -> Formula:
        return self.on_diagonal().to(self.dtype)

    def triangle(self, lower: bool, *, strict: bool = False) -> Formula:
        near, far = self.indices(int(lower)), self.indices(int(not lower))
        return near.apply(ew.LESS if strict else ew.LESS_EQUAL, far).choose(self, 0)

    def __matmul__(self, other: Formula) -> Formula:
        """With the products of a derivative."""
        b, (x, y) = self.b, _promoted(self.b, self, other)
        shape = (*self.shape, other.shape[1])
        volume = static_size(tuple(n.form.static for n in shape))
        if ONE in shape or (volume is not None and volume <= INLINE_VOLUME):
            return self.expand(shape, 0, 1).chain(other.expand(shape, 1, 2)).sum(1)
        return self.of(b.emit(ops.MATMUL, x, y, chained=True))


Operand = Formula | complex


def _promoted(b: Builder, *operands: Operand) -> list[Value]:
    dtype = np.result_type(*(x.dtype if isinstance(x, Formula) else x for x in operands))
    return [x.to(dtype).value if isinstance(x, Formula) else const(x, dtype) for x in operands]


def zeros(b: Builder, shape: Sequence[Value], dtype: DType) -> Formula:
    return Formula(b, const(0, dtype)).expand(shape) if shape else Formula(b, const(0, dtype))


def side_by_side(left: Formula, right: Formula) -> Formula:
    b, (m, n) = left.b, left.shape
    whole = left.of(b.alloc([m, b.add(n, right.shape[1])], np.result_type(left.dtype, right.dtype)))
    b.write(whole.block(left.shape).ref, left.to(whole.dtype).value)
    b.write(whole.block(right.shape, (ZERO, n)).ref, right.to(whole.dtype).value)
    return whole
