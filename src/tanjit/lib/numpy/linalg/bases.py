"""Orthonormal bases: QR of one float64 or complex128 matrix, and the vectors that complete a basis."""

from __future__ import annotations

from collections.abc import Sequence

from tanjit.core import elementwise as ew
from tanjit.core.nodes import ZERO, Value
from tanjit.errors import CompileError
from tanjit.lib.numpy.linalg import lapack_calls, workspaces
from tanjit.lib.numpy.linalg.algebra import Formula, side_by_side, zeros
from tanjit.lib.numpy.linalg.lapack_calls import (
    Choice,
    Cotangents,
    Out,
    Overwritten,
    Work,
    leading,
    named,
    status,
    with_rule,
)
from tanjit.lib.numpy.linalg.rounding import Rounding
from tanjit.lib.numpy.linalg.solving import solve_triangular

_DEFICIENT = (
    "the derivative may be wrong: `qr` has a matrix with a singular value of zero up to rounding, and the result "
    "depends on the vector that it made up for a dependent column"
)


def completed(basis: Formula, count: Value, name: str, rounding: Rounding) -> Formula:
    """A unitary matrix whose columns after the first `count` were chosen at will, so only their span has a derivative.

    The cotangent that comes out has those columns' share moved to the first ones.
    """
    if basis.shape[1] is count:
        return basis
    message = f"the vectors with which `{name}` completes a basis have no derivative: ask for the reduced form"

    def parts(x: Formula, inputs: Sequence[Formula]) -> tuple[Formula, Formula]:
        (m, n), k, x = x.shape, inputs[1].value, x.of(x.ref)
        return x.block([m, k]), x.block([m, x.b.subtract(n, k)], [ZERO, k])

    def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
        assert cotangents[0]
        (first, rest), (by_first, by_rest) = parts(results[0], inputs), parts(cotangents[0], inputs)
        return [side_by_side(by_first - rest @ (by_rest.H @ first), zeros(rest.b, rest.shape, rest.dtype))]

    def audit(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> None:
        assert cotangents[0]
        b, whole = results[0].b, results[0].of(cotangents[0].ref)
        rest, by_rest = parts(results[0], inputs)[1], parts(whole, inputs)[1]

        def compare() -> tuple[()]:
            along = rest.H @ by_rest
            turns = abs(along - along.H) > whole.largest() * rounding.significant
            b.check((~turns.any()).value, CompileError, message)
            return ()

        b.branch((by_rest.largest() > 0).value, compare)

    source, choice = basis.of(basis.ref), Choice(message, lambda x: x[1] < x[0].of(x[0].shape[1]), audit)
    return with_rule([source, basis.of(count)], rule, source, basis.of(count), choice=choice)[0]


def qr(a: Formula, complete: bool, rounding: Rounding) -> Sequence[Formula]:
    b, (m, n) = a.b, a.shape
    a, k = a.of(a.ref), b.emit(ew.MINIMUM, m, n)
    width, room = m if complete else k, workspaces.for_reflectors(a.of(n), a.of(k))
    packed, scales, _ = lapack_calls.lapack(
        b, named(a, "geqrf"), m, n, Overwritten(a), leading(a), Out(a.dtype, [k]), Work(a.dtype, room), room, status()
    )
    reflectors = packed.block([m, k])
    if complete:
        reflectors = side_by_side(reflectors, zeros(b, [m, b.subtract(m, k)], a.dtype))
    room = workspaces.for_reflectors(a.of(width), a.of(k))
    q, _ = lapack_calls.lapack(
        b, named(a, "orgqr", "ungqr"), m, width, k, Overwritten(reflectors), leading(a), scales, Work(a.dtype, room),
        room, status(),
    )  # fmt: skip

    def arises(results: Sequence[Formula]) -> Formula:
        return _Factors(results, rounding).negligible().any()

    choice = Choice(_DEFICIENT, arises, lambda _, results, cotangents: _Factors(results, rounding).audit(*cotangents))
    q, r = with_rule(
        [q, packed.block([width, n]).triangle(lower=False)],
        lambda _, results, cotangents: [_Factors(results, rounding).pullback(*cotangents)],
        a,
        choice=choice,
    )
    return completed(q, k, "qr", rounding), r


class _Factors:
    """`A = Q R`, in the reduced form. The first columns of a wide A decide Q."""

    def __init__(self, factors: Sequence[Formula], rounding: Rounding) -> None:
        q, r = factors
        m, n = q.shape[0], r.shape[1]
        k = q.b.emit(ew.MINIMUM, m, n)
        self.q, self.r, self.square, self.rounding = q.block([m, k]), r.block([k, n]), r.block([k, k]), rounding

    def _sizes(self) -> Formula:
        return abs(self.square).reduce("maximum", 0)

    def negligible(self) -> Formula:
        """For each column, whether it depends on those before it."""
        return abs(self.square.diagonal()) <= self._sizes() * self.rounding.negligible

    def _filled(self, by_q: Formula | None, by_r: Formula | None) -> tuple[Formula, Formula]:
        by_q, by_r = (
            by_x.block(x.shape) if by_x else zeros(x.b, x.shape, x.dtype)
            for x, by_x in ((self.q, by_q), (self.r, by_r))
        )
        return by_q, by_r.triangle(lower=False)

    def _turning(self, by_q: Formula, by_r: Formula) -> tuple[Formula, Formula]:
        """The part of the cotangent of A that comes of Q's turning, and the pivots that were divided by.

        A negligible pivot is replaced. That is right where what it would divide is zero.
        """
        q, square, sizes = self.q, self.square, self._sizes()
        pivots = self.negligible().choose((sizes > 0).choose(sizes, 1.0), square.diagonal())
        along = q.H @ by_q
        inner = along - by_r @ self.r.H
        inner = (inner - inner.H).triangle(lower=True)
        across = by_q + q @ (inner.on_diagonal().choose(inner * 0.5, inner) - along)
        regular = square.on_diagonal().choose(pivots.per_row(square), square)
        return solve_triangular(regular, across.H, lower=False).H, pivots

    def pullback(self, by_q: Formula | None, by_r: Formula | None) -> Formula:
        by_q, by_r = self._filled(by_q, by_r)
        b, (m, k) = self.q.b, self.q.shape
        rest = zeros(b, [m, b.subtract(self.r.shape[1], k)], self.q.dtype)
        return self.q @ by_r + side_by_side(self._turning(by_q, by_r)[0], rest)

    def audit(self, by_q: Formula | None, by_r: Formula | None) -> None:
        has_q, (by_q, by_r) = by_q is not None, self._filled(by_q, by_r)
        turning, pivots = self._turning(by_q, by_r)
        limit = (by_q.largest() + by_r.largest() * self.r.largest()) * self.rounding.significant
        doubts = (abs(turning * pivots.per_column(turning)) > limit).any(0)
        if not has_q:  # a pivot is the length of what is left of its column, which has a kink at zero
            is_length = doubts.indices(0) + 1 < doubts.of(self.q.shape[0])
            doubts = doubts | (is_length & (abs(by_r.diagonal()) > by_r.largest() * self.rounding.significant))
        lapack_calls.warn_if(self.negligible() & doubts, _DEFICIENT)
