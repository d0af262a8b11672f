"""Eigenvalues and singular values that are equal up to rounding, and the other vectors that would do for them."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tanjit.core import elementwise as ew
from tanjit.core.types import FLOAT, DType
from tanjit.lib.numpy.linalg.algebra import Formula
from tanjit.lib.numpy.linalg.rounding import DOUBLE, Rounding
from tanjit.lib.numpy.linalg.solving import factor


@dataclass(frozen=True)
class Ties:
    """Of a vector of values. Each matrix here has an element for each pair of them."""

    values: Formula
    rounding: Rounding

    def pairs(self, x: Formula) -> tuple[Formula, Formula]:
        """`x[i]` and `x[j]` at (i, j)."""
        return x.expand(self.values.shape * 2, 0), x.expand(self.values.shape * 2, 1)

    @property
    def gaps(self) -> Formula:
        first, second = self.pairs(self.values)
        return second - first

    @property
    def floor(self) -> Formula:
        """The error in every value: LAPACK's own, or that from rounding the matrix to single precision."""
        count = self.values.of(self.values.shape[0]).to(FLOAT)
        share = (count.apply(ew.SQRT) * (16 * DOUBLE.epsilon)).apply(ew.MAXIMUM, 2 * self.rounding.epsilon)
        return self.values.largest() * share

    @property
    def zero(self) -> Formula:
        return abs(self.values) <= self.floor

    @property
    def same(self) -> Formula:
        first, second = self.pairs(abs(self.values))
        return abs(self.gaps) <= first.apply(ew.MAXIMUM, second) * self.rounding.negligible + self.floor

    @property
    def tied(self) -> Formula:
        return self.same & ~self.same.on_diagonal()

    def within(self, distance: Formula) -> Formula:
        """Whether any two are that near."""
        return ((abs(self.gaps) <= distance) & ~self.gaps.on_diagonal()).any()

    def over_gaps(self, x: Formula) -> Formula:
        """`x[i, j] / (values[j] - values[i])`, and zero where those are the same."""
        return x.over(self.gaps, unless=self.same)

    def leaders(self, ordered: bool) -> Formula:
        """For each value, the index of the first in its cluster. Sorted values may be tied through their neighbours."""
        same = self.same
        first = same.choose(same.indices(0), same.indices(1)).reduce("minimum", 0)
        if not ordered:
            return first
        starts = first.per_row(same).equals(same.indices(0)) & (same.indices(0) <= same.indices(1))
        return starts.choose(same.indices(0), 0).reduce("maximum", 0)

    def made_exact(self, ordered: bool = True, zeros: bool = False) -> Formula:
        """The values, with each cluster's moved a little and made equal. With `zeros`, those near zero become zero.

        A result that is stationary at a tie has only rounding error for cotangents, which could not be judged.
        The first of a cluster differs in its last bit, or `max` would share its derivative and pass for smooth.
        """
        values, leaders, epsilon = self.values, self.leaders(ordered), self.rounding.epsilon
        shared = values.of(values.b.read(values.ref, leaders.value)) * (1 - math.sqrt(epsilon))
        exact = self.tied.any(0).choose(
            leaders.equals(leaders.indices(0)).choose(shared * (1 + epsilon), shared), values
        )
        if not zeros:
            return exact
        first, second = self.pairs(leaders)
        return (first.equals(second) & self.zero.per_row(first)).any(0).choose(0, exact)

    def rotation(self, dtype: DType, ordered: bool = True) -> Formula:
        """A unitary matrix that mixes the vectors of each cluster by no special angle: a Cayley transform."""
        first, second = self.pairs(self.leaders(ordered))
        i, j = (first.indices(axis).to(FLOAT) for axis in (0, 1))
        generator = ((i + 2) * (j * math.e + 1)).apply(ew.SIN) * 0.2
        generator = generator * (0.8 + 0.6j) if dtype.kind == "c" else generator
        skew = (first.equals(second) & ~first.on_diagonal()).choose(generator - generator.H, 0)
        return factor(skew.identity() - skew)[0].solve(skew.identity() + skew)
