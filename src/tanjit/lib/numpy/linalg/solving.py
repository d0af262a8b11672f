"""LU and Cholesky factors of one float64 or complex128 matrix, and the solves that come of them.

Each derivative is written with these same functions, so it has a derivative too. A solve's reuses its factors.
A cotangent is the direction of steepest ascent, so rules take conjugate transposes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.nodes import ONE, Value, const
from tanjit.core.routines.lapack import integer_dtype
from tanjit.core.types import FLOAT, INT
from tanjit.lib.numpy.linalg.algebra import Formula, zeros
from tanjit.lib.numpy.linalg.lapack_calls import Cotangents, Out, Overwritten, lapack, leading, named, status, with_rule


def require_success(info: Formula, message: str) -> None:
    info.b.check(info.equals(0).value, np.linalg.LinAlgError, message, info.value)


def _outer_adjoint(gradient: Formula, x: Formula, adjoint: bool) -> Formula:
    """The cotangent of A, where A x or else A' x was solved for, and `gradient` is that of the right-hand side."""
    return -(x @ gradient.H if adjoint else gradient @ x.H)


@dataclass(frozen=True)
class Factored:
    """A matrix with its LU factors. Derivatives are taken by the matrix, and treat the factors as constants."""

    a: Formula
    lu: Formula
    pivots: Formula
    """Row i was swapped with row `pivots[i] - 1`."""

    def solve(self, rhs: Formula, adjoint: bool = False) -> Formula:
        def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
            assert cotangents[0]
            gradient = Factored(inputs[0], *inputs[2:]).solve(cotangents[0], not adjoint)
            return _outer_adjoint(gradient, results[0], adjoint), gradient

        lu, rhs = self.lu, rhs.to(self.lu.dtype)
        return lapack(
            lu.b, named(lu, "getrs"), "C" if adjoint else "N", lu.shape[0], rhs.shape[1], lu, leading(lu), self.pivots,
            Overwritten(rhs), leading(lu), status(), inputs=(self.a, rhs, lu, self.pivots), varying=2, rule=rule,
        )[0]  # fmt: skip

    def inverse(self, adjoint: bool = False) -> Formula:
        return self.solve(self.lu.identity(), adjoint)

    def factors(self) -> Formula:
        """L and U in one matrix, as a function of a square `a`."""

        def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
            (lu,), (gradient,) = results, cotangents
            assert gradient
            lower, upper = lu.triangle(True, strict=True) + lu.identity(), lu.triangle(False)
            inner = (lower.H @ gradient.triangle(True, strict=True)).triangle(True, strict=True)
            inner = inner + (gradient.triangle(False) @ upper.H).triangle(False)
            left = solve_triangular(lu, inner, lower=True, adjoint=True, unit=True)
            return [swapped(solve_triangular(lu, left.H, lower=False).H, inputs[1], back=True)]

        return with_rule([self.lu], rule, self.a, self.pivots)[0]

    def _sign_and_log(self) -> tuple[Formula, Formula]:
        diagonal = self.lu.diagonal()
        flips = (~self.pivots.to(INT).equals(self.pivots.indices(0) + 1)).count()
        if diagonal.is_complex:
            first = const(1, diagonal.dtype)

            def step(i: Value, total: Value) -> list[Value]:
                z = diagonal.of(diagonal.b.read(diagonal.ref, i))
                return [(z / abs(z) * z.of(total)).value]

            sign = diagonal.of(diagonal.b.repeat(diagonal.shape[0], step, first)[0])
        else:
            sign, flips = diagonal.of(const(1, FLOAT)), flips + (diagonal < 0).count()
        regular = (~diagonal.equals(0)).all()
        sign = flips.apply(ew.AND, 1).equals(0).choose(sign, -sign)
        return regular.choose(sign, 0), regular.choose(abs(diagonal).apply(ew.LOG).sum(), -np.inf)

    def sign_and_log(self) -> Sequence[Formula]:
        def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
            sign, (turn, growth) = results[0], cotangents
            weight = growth or zeros(sign.b, (), FLOAT)
            if turn:
                weight = weight + (turn * sign.conjugate()).imag * 1j
            return [Factored(*inputs).inverse(adjoint=True).chain(weight)]

        sign, log = self._sign_and_log()
        if sign.is_complex:
            return with_rule([sign, log], rule, self.a, self.lu, self.pivots)
        (log,) = with_rule([log], lambda inputs, ys, gs: rule(inputs, ys, (None, *gs)), self.a, self.lu, self.pivots)
        return sign, log

    def product(self) -> Formula:
        """The determinant, with no rule for its derivative."""
        sign, log = self._sign_and_log()
        return sign * log.apply(ew.EXP)


def factor(a: Formula) -> tuple[Factored, Formula]:
    """Also the first pivot that is zero, counting from 1, or else 0."""
    a, (m, n) = a.of(a.ref), a.shape
    pivots = Out(integer_dtype(), [a.b.emit(ew.MINIMUM, m, n)])
    lu, swaps, info = lapack(a.b, named(a, "getrf"), m, n, Overwritten(a), leading(a), pivots, status())
    return Factored(a, lu, swaps), info


def swapped(x: Formula, pivots: Formula, back: bool = False) -> Formula:
    """With its rows exchanged as a factorisation's were, or with that undone."""

    def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
        assert cotangents[0]
        return [swapped(cotangents[0], inputs[1], not back)]

    return lapack(
        x.b, named(x, "laswp"), x.shape[1], Overwritten(x), leading(x), ONE, x.shape[0], pivots,
        const(-1 if back else 1), inputs=(x, pivots), varying=1, rule=rule,
    )[0]  # fmt: skip


def regular(a: Formula) -> Factored:
    factored, info = factor(a)
    require_success(info, "Singular matrix")
    return factored


def solve_triangular(a: Formula, rhs: Formula, *, lower: bool, adjoint: bool = False, unit: bool = False) -> Formula:
    """Only the triangle is read. A zero on the diagonal gives infinities or NaN."""

    def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
        assert cotangents[0]
        gradient = solve_triangular(inputs[0], cotangents[0], lower=lower, adjoint=not adjoint, unit=unit)
        return _outer_adjoint(gradient, results[0], adjoint).triangle(lower, strict=unit), gradient

    rhs, form = rhs.to(a.dtype), ("L", "L" if lower else "U", "C" if adjoint else "N", "U" if unit else "N")
    return lapack(
        a.b, named(a, "trsm"), *form, a.shape[0], rhs.shape[1], a.of(const(1, a.dtype)), a, leading(a),
        Overwritten(rhs), leading(a), inputs=(a, rhs), varying=2, rule=rule,
    )[0]  # fmt: skip


def folded(gradient: Formula, lower: bool) -> Formula:
    """The cotangent of a matrix of which one triangle was read, from that of the Hermitian matrix that it stood for."""
    return gradient.on_diagonal().choose(gradient.real, (gradient + gradient.H).triangle(lower))


def cholesky(a: Formula, message: str) -> Formula:
    """The lower factor, from the lower triangle."""

    def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
        assert cotangents[0]
        root = results[0]
        inner = root.triangle(lower=True).H @ cotangents[0]
        inner = inner.on_diagonal().choose(inner * 0.5, inner.triangle(lower=True))
        left = solve_triangular(root, inner, lower=True, adjoint=True)
        return [folded(solve_triangular(root, left.H, lower=True, adjoint=True), lower=True)]

    root, info = lapack(
        a.b, named(a, "potrf"), "L", a.shape[0], Overwritten(a), leading(a), status(), inputs=[a], varying=1, rule=rule
    )
    require_success(info, message)
    return root.triangle(lower=True)
