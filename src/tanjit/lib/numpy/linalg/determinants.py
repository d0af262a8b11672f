"""The determinant of one matrix, with derivatives of every order at every rank.

Its gradient is the adjugate. The derivative of that along some directions has for its own pullback the derivative along
one more, so one function serves all orders. Each is a polynomial in the matrix, but the formula for it goes through the
inverse. So where pivots are small it is taken at matrices whose pivots are lifted by `z`, for `z` at the roots of
unity. Their mean is the polynomial's value at `z = 0`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from tanjit.core import elementwise as ew
from tanjit.core.nodes import Value
from tanjit.core.types import COMPLEX, FLOAT
from tanjit.lib.numpy.linalg.algebra import Formula, zeros
from tanjit.lib.numpy.linalg.lapack_calls import Cotangents, with_rule
from tanjit.lib.numpy.linalg.solving import Factored

_SMALL = 1e-3


def determinant(factored: Factored) -> Formula:
    def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
        assert cotangents[0]
        return [_adjugate(Factored(*inputs), ()).H.chain(cotangents[0])]

    return with_rule([factored.product()], rule, factored.a, factored.lu, factored.pivots)[0]


def _adjugate(factored: Factored, directions: Sequence[Formula]) -> Formula:
    """Differentiated once along each direction. Its trace with one more matrix is symmetric in them all."""

    def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
        a, *old, lu, pivots = inputs
        assert cotangents[0]
        new = a.of(cotangents[0].H.ref)
        choices = [old, *([*old[:k], *old[k + 1 :]] for k in range(len(old)))]
        return [_adjugate(Factored(a, lu, pivots), [*others, new]).H for others in choices]

    a, lu, pivots = factored.a, factored.lu, factored.pivots
    level, lifts = _lifts(lu, len(directions) + 1)
    b, lifts = a.b, a.of(lifts.ref)
    count = (~lifts.equals(0)).count() + 1

    def mean() -> Formula:
        total = a.of(zeros(b, a.shape, a.dtype).ref)

        def add(k: Value) -> None:
            z = (a.of(k).to(FLOAT) / count * (2j * math.pi)).apply(ew.EXP)
            lifted = a.of((lu + (lifts * z).as_diagonal()).ref)
            term = _by_inverse(Factored(lifted, lifted, pivots), [x.to(COMPLEX) for x in directions])
            b.accumulate(total.ref, (term / count).to(a.dtype).value)

        b.repeat(level.equals(0).choose(0, count).value, add)
        return total

    found = ((count > 1) | level.equals(0)).seldom(mean, lambda: _by_inverse(factored, directions))
    return with_rule([found], rule, a, *directions, lu, pivots, varying=1 + len(directions))[0]


def _lifts(lu: Formula, order: int) -> tuple[Formula, Formula]:
    """The relative size of the smallest row of U that is still a factor at this order, and how far to lift each pivot.

    Small pivots are lifted to that level and no further. So the terms of the mean are no larger than the derivative,
    which keeps its digits however many pivots are small. The adjugate itself loses none to a pivot that is not zero.
    """
    upper = abs(lu.triangle(lower=False))
    columns = upper.reduce("maximum", 0)
    largest = columns.largest().equals(0).choose(1.0, columns.largest())
    columns = columns.apply(ew.MAXIMUM, _smallest_after(columns, order).apply(ew.MINIMUM, largest))
    columns = (columns > 0).choose(columns, largest)
    level = _smallest_after((upper / columns.per_column(lu)).reduce("maximum", 1), order).apply(ew.MINIMUM, 1.0)
    small = abs(lu.diagonal()) <= columns * level * (_SMALL if order > 1 else 0)
    return level, small.choose(columns * level, 0)


def _smallest_after(x: Formula, count: int) -> Formula:
    """The smallest element once `count` are taken away, or infinity."""
    places = (x.expand(x.shape * 2, 0) <= x.expand(x.shape * 2, 1)).count(0)
    return (places > count).choose(x, math.inf).reduce("minimum")


def _by_inverse(factored: Factored, directions: Sequence[Formula]) -> Formula:
    """By Leibniz's rule on `A adj(A) = det(A) I`, and Jacobi's formula."""

    @functools.cache
    def along(chosen: tuple[int, ...]) -> Formula:
        if not chosen:
            return factored.inverse().chain(factored.product())
        terms = [directions[k] @ along(tuple(j for j in chosen if j != k)) for k in chosen]
        trace = terms[0].on_diagonal().choose(terms[0], 0).sum()
        return factored.solve(terms[0].on_diagonal().choose(trace, 0) - functools.reduce(Formula.__add__, terms))

    return along(tuple(range(len(directions))))
