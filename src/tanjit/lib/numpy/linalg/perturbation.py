"""The pullbacks of eigenvalues, singular values and their vectors, and the audits that say when they don't hold.

A rule divides by the gaps between values, and leaves out each term whose gap is only rounding error. That is right if
the result is the same for any vectors of the tied values, and treats those values alike: a symmetric function of the
values, a projector on a cluster, `U @ Vh`. Otherwise the term is infinite, or as for `V @ diag(f(w)) @ V.T` it is a
limit that takes the second derivative of the user's code. An audit warns of both.

Every rule is linear in the cotangents, since forward mode transposes it.
"""

from __future__ import annotations

from dataclasses import dataclass

from tanjit.core import elementwise as ew
from tanjit.core.types import COMPLEX, FLOAT
from tanjit.lib.numpy.linalg.algebra import Formula, zeros
from tanjit.lib.numpy.linalg.lapack_calls import warn_if
from tanjit.lib.numpy.linalg.rounding import DOUBLE
from tanjit.lib.numpy.linalg.solving import factor
from tanjit.lib.numpy.linalg.ties import Ties

EQUAL_EIGENVALUES = (
    "the derivative may be wrong: eigenvalues are equal up to rounding, and the result depends on them one by one or "
    "on their vectors. Move the matrix off the tie, or give the function a rule with `tanjit.custom_jvp`"
)
EQUAL_SINGULAR_VALUES = (
    "the derivative may be wrong: singular values are equal or zero up to rounding, and the result depends on them one "
    "by one or on their vectors. Move the matrix off the tie, or give the function a rule with `tanjit.custom_jvp`"
)
_LOOSE_PHASE = "the derivative may be wrong: it depends on the phase of the vector of {}, whose first element is zero"
_DEFECTIVE = "the derivative may be wrong: equal eigenvalues have too few eigenvectors between them"
_WEAK_PIN = 1e-7
"""An element below this size is too uncertain to fix a vector's phase."""


def _turn(vectors: Formula, cotangent: Formula) -> Formula:
    """How fast the result grows with the phase of each column."""
    return (vectors.conjugate() * cotangent).imag.sum(0)


def _pinned(vectors: Formula, cotangent: Formula, real: Formula, turn: Formula) -> Formula:
    """The cotangent of columns whose phases are such that the elements marked `real` stay so.

    Most results ignore the phase. Their rounding error is taken off, or a second derivative would divide it by the
    square of a small element. It is taken off as a constant, which keeps the rule's own derivative.
    """
    noise = (abs(turn) <= abs(cotangent).sum(0) * 1e-13).choose(turn, 0).apply(ew.DETACH)
    pull = (turn - noise).per_column(vectors)
    return cotangent - pull.over(vectors.real, unless=~real | (abs(vectors) < _WEAK_PIN)) * 1j


def loose_phases(vectors: Formula, real: Formula) -> Formula:
    return (real & (abs(vectors) < _WEAK_PIN)).any(0)


def _audit_values(ties: Ties, by_values: Formula, limit: Formula, message: str) -> None:
    first, second = ties.pairs(by_values)
    warn_if(ties.tied & (abs(first - second) > limit), message)


def _audit_vectors(ties: Ties, along: Formula, turning: Formula, by_values: Formula, message: str) -> Formula:
    """`turning` is what the rule divides by the gaps, and `along` has the size of its terms.

    Gives the size above which a cotangent of the vectors is no rounding error.
    """
    rounding, size = ties.rounding, ties.values.largest()
    limit = (along.largest() + (by_values * ties.values).largest()) * rounding.significant
    warn_if(ties.tied & (abs(turning) > limit), message)
    of_values = by_values.largest() + along.largest().over(size, unless=size.equals(0))
    _audit_values(ties, by_values, of_values * rounding.significant, message)
    error = ties.over_gaps(abs(along) * rounding.epsilon)
    warn_if(abs(error) > (ties.over_gaps(turning).largest() + of_values) * rounding.significant, message)
    return limit


def audit_values(ties: Ties, by_values: Formula, singular: bool = False) -> None:
    """Where the vectors are not used. A singular value of zero is a kink, as in `abs`."""
    limit = by_values.largest() * ties.rounding.significant
    _audit_values(ties, by_values, limit, EQUAL_SINGULAR_VALUES if singular else EQUAL_EIGENVALUES)
    if singular:
        warn_if(ties.zero & (abs(by_values) > limit), EQUAL_SINGULAR_VALUES)


def are_near(ties: Ties) -> Formula:
    """Whether an audit of the vectors could find anything."""
    return ties.within(ties.values.largest() * ties.rounding.doubtful + ties.floor)


@dataclass(frozen=True)
class Hermitian:
    """`A = V diag(w) V'`. The first row of V is real if the `lower` triangle was read, and else the last."""

    v: Formula
    ties: Ties
    lower: bool

    @property
    def _real(self) -> Formula:
        return self.v.indices(0).equals(0 if self.lower else self.v.of(self.v.shape[0]) - 1)

    def is_ambiguous(self) -> Formula:
        near = are_near(self.ties)
        return near | loose_phases(self.v, self._real).any() if self.v.is_complex else near

    def pullback(self, by_w: Formula | None, by_v: Formula | None) -> Formula:
        v = self.v
        left = v.chain(by_w.per_column(v)) if by_w else zeros(v.b, v.shape, v.dtype)
        if by_v:
            along = v.H @ (_pinned(v, by_v, self._real, _turn(v, by_v)) if v.is_complex else by_v)
            left = left + v @ self.ties.over_gaps((along - along.H) * 0.5)
        return left @ v.H

    def audit(self, by_w: Formula | None, by_v: Formula | None) -> None:
        v, by_w = self.v, by_w or zeros(self.v.b, self.ties.values.shape, FLOAT)
        if not by_v:
            audit_values(self.ties, by_w)
            return
        along = v.H @ by_v
        limit = _audit_vectors(self.ties, along, along - along.H, by_w, EQUAL_EIGENVALUES)
        if v.is_complex:
            warn_if(loose_phases(v, self._real) & (abs(_turn(v, by_v)) > limit), _LOOSE_PHASE.format("an eigenvalue"))


@dataclass(frozen=True)
class Singular:
    """`A = U diag(s) V'`, in the reduced form. The first row of V is real, or that of U if A is wide."""

    u: Formula
    v: Formula
    ties: Ties

    def _real(self) -> tuple[Formula, Formula]:
        wide = self.u.of(self.u.shape[0]) < self.v.of(self.v.shape[0])
        return self.u.indices(0).equals(0) & wide, self.v.indices(0).equals(0) & ~wide

    def _loose_phases(self) -> Formula:
        of_u, of_v = map(loose_phases, (self.u, self.v), self._real())
        return of_u | of_v

    def is_ambiguous(self) -> Formula:
        near = are_near(self.ties) | self.ties.zero.any()
        return near | self._loose_phases().any() if self.u.is_complex else near

    def _filled(self, by_u: Formula | None, by_v: Formula | None) -> tuple[Formula, Formula]:
        u, v = self.u, self.v
        return by_u or zeros(u.b, u.shape, u.dtype), by_v or zeros(v.b, v.shape, v.dtype)

    def _both_zero(self) -> Formula:
        first, second = self.ties.pairs(self.ties.zero)
        return first & second

    def _beyond(self, vectors: Formula, cotangent: Formula, along: Formula) -> Formula:
        """The part of a cotangent that the vectors don't span."""
        return (vectors.of(vectors.shape[0]) > vectors.of(vectors.shape[1])).choose(cotangent - vectors @ along, 0)

    def pullback(self, by_u: Formula | None, by_s: Formula | None, by_v: Formula | None) -> Formula:
        u, v, s, zero = self.u, self.v, self.ties.values, self.ties.zero
        left = u.chain(by_s.per_column(u)) if by_s else zeros(u.b, u.shape, u.dtype)
        if not by_u and not by_v:
            return left @ v.H
        by_u, by_v = self._filled(by_u, by_v)
        if u.is_complex:
            turn = _turn(u, by_u) + _turn(v, by_v)
            by_u, by_v = (_pinned(x, by_x, real, turn) for x, by_x, real in zip((u, v), (by_u, by_v), self._real()))
        along_u, along_v = u.H @ by_u, v.H @ by_v
        # U and V turn together at a rate that the gaps divide, and against each other at one that the sums do.
        together, against = (along_u + along_v) * 0.5, (along_u - along_v) * 0.5
        first, second = self.ties.pairs(s)
        inner = self.ties.over_gaps(together - together.H)
        inner = inner + (against - against.H).over(first + second, unless=self._both_zero())
        beyond_u, beyond_v = (
            self._beyond(x, by_x, along).over(s.per_column(x), unless=zero.per_column(x))
            for x, by_x, along in ((u, by_u, along_u), (v, by_v, along_v))
        )
        return (left + u @ inner + beyond_u) @ v.H + u @ beyond_v.H

    def audit(self, by_u: Formula | None, by_s: Formula | None, by_v: Formula | None) -> None:
        u, v, ties = self.u, self.v, self.ties
        by_s = by_s or zeros(u.b, ties.values.shape, FLOAT)
        if not by_u and not by_v:
            audit_values(ties, by_s, singular=True)
            return
        by_u, by_v = self._filled(by_u, by_v)
        along_u, along_v = u.H @ by_u, v.H @ by_v
        together, against, sizes = along_u + along_v, along_u - along_v, abs(along_u) + abs(along_v)
        limit = _audit_vectors(ties, sizes, together - together.H, by_s, EQUAL_SINGULAR_VALUES)
        limit = limit + (by_u.largest() + by_v.largest()) * ties.rounding.significant
        warn_if(self._both_zero() & (abs(against - against.H) > limit), EQUAL_SINGULAR_VALUES)
        for x, by_x, along in ((u, by_u, along_u), (v, by_v, along_v)):
            warn_if(ties.zero.per_column(x) & (abs(self._beyond(x, by_x, along)) > limit), EQUAL_SINGULAR_VALUES)
        warn_if(ties.zero & (abs(by_s) > by_s.largest() * ties.rounding.significant), EQUAL_SINGULAR_VALUES)
        if u.is_complex:
            turn = _turn(u, by_u) + _turn(v, by_v)
            warn_if(self._loose_phases() & (abs(turn) > limit), _LOOSE_PHASE.format("a singular value"))


@dataclass(frozen=True)
class General:
    """`A V = V diag(w)`, all complex. Each vector has length 1, and its largest element is real."""

    v: Formula
    ties: Ties

    def _along(self, by_v: Formula) -> Formula:
        v = self.v
        size = v.imag.equals(0).choose(abs(v), -1)
        rows = size.equals(size.reduce("maximum", 0).per_column(v)).choose(v.indices(0), -1)
        by_v = _pinned(v, by_v, v.indices(0).equals(rows.reduce("maximum", 0).per_column(v)), _turn(v, by_v))
        return v.H @ (by_v - v.chain((v.conjugate() * by_v).sum(0).per_column(v)))

    def pullback(self, by_w: Formula | None, by_v: Formula | None) -> Formula:
        v = self.v
        inner = (by_w or zeros(v.b, self.ties.values.shape, COMPLEX)).as_diagonal()
        if by_v:
            inner = inner + self.ties.over_gaps(self._along(by_v).conjugate()).conjugate()
        return factor(v)[0].solve(inner @ v.H, adjoint=True)

    def audit(self, by_w: Formula | None, by_v: Formula | None) -> None:
        v, ties = self.v, self.ties
        by_w = by_w or zeros(v.b, ties.values.shape, COMPLEX)
        used = ~by_w.equals(0)
        if by_v:
            _audit_vectors(ties, abs(v.H @ by_v), self._along(by_v), by_w, EQUAL_EIGENVALUES)
            used = used | (~by_v.equals(0)).any(0)
        else:
            audit_values(ties, by_w)
        # Rounding splits a Jordan block by much more than itself: by as many times as the condition numbers say.
        condition = abs(factor(v)[0].inverse()).reduce("maximum", 1)
        first, second = ties.pairs(condition)
        unresolved = abs(ties.gaps) <= first.apply(ew.MINIMUM, second) * ties.floor
        first, second = ties.pairs(by_w)
        warn_if(unresolved & (abs(first - second) > by_w.largest() * ties.rounding.significant), _DEFECTIVE)
        warn_if(used & ~(condition * DOUBLE.doubtful < 1), _DEFECTIVE)
