"""Eigenvalues and singular values of one float64 or complex128 matrix, by the routines that NumPy uses.

So the vectors have NumPy's signs and phases, and their derivatives follow the same convention.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.core.routines.lapack import integer_dtype
from tanjit.core.types import COMPLEX, FLOAT
from tanjit.lib.numpy.linalg import lapack_calls, perturbation, workspaces
from tanjit.lib.numpy.linalg.algebra import Formula
from tanjit.lib.numpy.linalg.bases import completed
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
from tanjit.lib.numpy.linalg.perturbation import EQUAL_EIGENVALUES, EQUAL_SINGULAR_VALUES
from tanjit.lib.numpy.linalg.rounding import Rounding
from tanjit.lib.numpy.linalg.solving import folded, require_success
from tanjit.lib.numpy.linalg.ties import Ties

_JORDAN_SPLIT = 1e-4
"""Rounding moves the eigenvalues of a Jordan block of four rows about this far apart."""


def eigh(a: Formula, lower: bool, rounding: Rounding, robust: bool = False) -> Sequence[Formula]:
    """The values and the vectors.

    With `robust` the routine is SciPy's choice, by relatively robust representations, where rounding decides the signs.
    """

    def found(results: Sequence[Formula]) -> perturbation.Hermitian:
        return perturbation.Hermitian(results[1], Ties(results[0], rounding), lower)

    def vary(results: Sequence[Formula]) -> Sequence[Formula]:
        ties = Ties(results[0], rounding)
        return ties.made_exact(), results[1] @ ties.rotation(a.dtype)

    def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
        return [folded(found(results).pullback(*cotangents), lower)]

    a = a.of(a.ref)
    choice = Choice(EQUAL_EIGENVALUES, lambda x: found(x).is_ambiguous(), lambda _, x, by: found(x).audit(*by), vary)
    return with_rule(_eigh(a, lower, True, robust)[::-1], rule, a, choice=choice)


def eigvalsh(a: Formula, lower: bool, rounding: Rounding) -> Formula:
    def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
        assert cotangents[0]
        v = eigh(inputs[0], lower, rounding)[1]
        return [folded(v.chain(cotangents[0].per_column(v)) @ v.H, lower)]

    a = a.of(a.ref)
    return with_rule(_eigh(a, lower, False, False)[1:], rule, a, choice=_choice_of_values(rounding, singular=False))[0]


def _choice_of_values(rounding: Rounding, singular: bool) -> Choice:
    def arises(results: Sequence[Formula]) -> Formula:
        ties = Ties(results[0], rounding)
        return ties.tied.any() | ties.zero.any() if singular else ties.tied.any()

    def audit(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> None:
        assert cotangents[0]
        perturbation.audit_values(Ties(results[0], rounding), cotangents[0], singular)

    def vary(results: Sequence[Formula]) -> Sequence[Formula]:
        return [Ties(results[0], rounding).made_exact(zeros=singular)]

    return Choice(EQUAL_SINGULAR_VALUES if singular else EQUAL_EIGENVALUES, arises, audit, vary)


def _eigh(a: Formula, lower: bool, vectors: bool, robust: bool) -> Sequence[Formula]:
    """The vectors and then the values. Without `vectors`, the first is of no use."""
    b, n = a.b, a.of(a.shape[0])
    square = n * n * 2 if vectors and not robust else n
    room, integers = (square + n * 70 + 4200).value, (n * 5 + 3).value
    reals = (Work(FLOAT, room), room) if a.is_complex else ()
    if robust:
        unused, whole = a.of(const(0, FLOAT)), integer_dtype()
        _, _, w, v, info = lapack_calls.lapack(
            b, named(a, "syevr", "heevr"), "V", "A", "L" if lower else "U", n.value, Overwritten(a), leading(a), unused,
            unused, ONE, n.value, unused, Out(whole), Out(FLOAT, [n.value]), Out(a.dtype, a.shape), leading(a),
            Work(whole, room), Work(a.dtype, room), room, *reals, Work(whole, room), room, status(),
        )  # fmt: skip
    else:
        v, w, info = lapack_calls.lapack(
            b, named(a, "syevd", "heevd"), "V" if vectors else "N", "L" if lower else "U", n.value, Overwritten(a),
            leading(a), Out(FLOAT, [n.value]), Work(a.dtype, room), room, *reals, Work(integer_dtype(), integers),
            integers, status(),
        )  # fmt: skip
    require_success(info, "the search for eigenvalues did not converge")
    return v, w


def svd(a: Formula, job: str, rounding: Rounding) -> Sequence[Formula]:
    """U, the values and V'. The `job` is "A" for whole bases, "S" for the reduced form, and "N" for the values only."""
    a.b.check(a.equals(a).all().value, np.linalg.LinAlgError, "the search for singular values did not converge")
    finite = a.is_finite()  # LAPACK may never return from an infinity
    a = a.of(finite.choose(a, 0).ref)
    u, s, vh = _svd(a, job)

    def values_rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
        assert cotangents[0]
        u, _, vh = svd(inputs[0], "S", rounding)
        return [u.chain(cotangents[0].per_column(u)) @ vh]

    if job == "N":
        (s,) = with_rule([s], values_rule, a, choice=_choice_of_values(rounding, singular=True))
    else:
        u, s, vh = _tied_to_matrix([u, s, vh], a, rounding)
    if job == "A":
        u, vh = completed(u, s.shape[0], "svd", rounding), completed(vh.T, s.shape[0], "svd", rounding).T
    return [finite.choose(x, np.nan) for x in (u, s, vh)]


def _tied_to_matrix(factors: Sequence[Formula], a: Formula, rounding: Rounding) -> Sequence[Formula]:
    def reduced(parts: Cotangents, k: Value) -> tuple[Formula | None, Formula | None, Formula | None]:
        u, s, vh = parts
        return u and u.block([u.shape[0], k]), s, vh and vh.block([k, vh.shape[1]]).H

    def found(results: Sequence[Formula]) -> perturbation.Singular:
        u, s, v = reduced(results, results[1].shape[0])
        assert u and s and v
        return perturbation.Singular(u, v, Ties(s, rounding))

    def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
        return [found(results).pullback(*reduced(cotangents, results[1].shape[0]))]

    def audit(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> None:
        found(results).audit(*reduced(cotangents, results[1].shape[0]))

    def vary(results: Sequence[Formula]) -> Sequence[Formula]:
        old, (u, vh) = found(results), (x.of(Formula(x.b, x.value).ref) for x in results[::2])
        rotation = old.ties.rotation(a.dtype)
        u.b.write(u.block(old.u.shape).ref, (old.u @ rotation).value)
        u.b.write(vh.block(old.v.shape[::-1]).ref, (old.v @ rotation).H.value)
        return u, old.ties.made_exact(zeros=True), vh

    return with_rule(
        factors, rule, a, choice=Choice(EQUAL_SINGULAR_VALUES, lambda x: found(x).is_ambiguous(), audit, vary)
    )


def _svd(a: Formula, job: str) -> Sequence[Formula]:
    b, (m, n) = a.b, a.shape
    small, large = a.of(b.emit(ew.MINIMUM, m, n)), a.of(b.emit(ew.MAXIMUM, m, n))
    k = small.value
    shapes = {"A": ([m, m], [n, n]), "S": ([m, k], [k, n]), "N": ([ONE, ONE], [ONE, ONE])}[job]
    room, reals = workspaces.for_svd(small, large, job, a.is_complex)
    _, s, u, vh, info = lapack_calls.lapack(
        b, named(a, "gesdd"), job, m, n, Overwritten(a), leading(a), Out(FLOAT, [k]),
        Out(a.dtype, shapes[0]), b.emit(ew.MAXIMUM, shapes[0][0], ONE),
        Out(a.dtype, shapes[1]), b.emit(ew.MAXIMUM, shapes[1][0], ONE),
        Work(a.dtype, room), room, *([Work(FLOAT, reals)] if a.is_complex else ()),
        Work(integer_dtype(), (small * 8 + 1).value), status(),
    )  # fmt: skip
    require_success(info, "the search for singular values did not converge")
    if job == "A":  # LAPACK leaves the bases of an empty matrix unset
        u, vh = (small.equals(0).choose(x.identity(), x) for x in (u, vh))
    return u, s, vh


def eig(a: Formula, rounding: Rounding) -> Sequence[Formula]:
    """The values and the right vectors. Both are complex."""

    def found(results: Sequence[Formula]) -> perturbation.General:
        return perturbation.General(results[1], Ties(results[0], rounding))

    def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
        return [found(results).pullback(*cotangents).to(a.dtype)]

    def vary(results: Sequence[Formula]) -> Sequence[Formula]:
        ties = Ties(results[0], rounding)
        v = results[1] @ ties.rotation(a.dtype, ordered=False)
        return ties.made_exact(ordered=False), v / v.squared_magnitude().sum(0).apply(ew.SQRT).per_column(v)

    a = a.of(a.ref)
    choice = Choice(
        EQUAL_EIGENVALUES, functools.partial(_may_tie, rounding), lambda _, x, by: found(x).audit(*by), vary
    )
    return with_rule(_eig(a, True), rule, a, choice=choice)


def eigvals(a: Formula, rounding: Rounding) -> Formula:
    def found(a: Formula, values: Formula) -> perturbation.General:
        return perturbation.General(eig(a, rounding)[1], Ties(values, rounding))

    def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
        return [found(inputs[0], results[0]).pullback(cotangents[0], None).to(a.dtype)]

    def audit(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> None:
        found(inputs[0], results[0]).audit(cotangents[0], None)

    def vary(results: Sequence[Formula]) -> Sequence[Formula]:
        return [Ties(results[0], rounding).made_exact(ordered=False)]

    a = a.of(a.ref)
    choice = Choice(EQUAL_EIGENVALUES, functools.partial(_may_tie, rounding), audit, vary)
    return with_rule(_eig(a, False), rule, a, choice=choice)[0]


def _may_tie(rounding: Rounding, results: Sequence[Formula]) -> Formula:
    return Ties(results[0], rounding).within(results[0].largest() * _JORDAN_SPLIT)


def _eig(a: Formula, vectors: bool) -> Sequence[Formula]:
    b, n = a.b, a.shape[0]
    b.check(a.is_finite().value, np.linalg.LinAlgError, "the array has infs or NaNs")
    room, size = (a.of(n) * 136 + 4200).value, n if vectors else ONE
    *parts, v, info = lapack_calls.lapack(
        b, named(a, "geev"), "N", "V" if vectors else "N", n, Overwritten(a), leading(a),
        *[Out(a.dtype, [n])] * (1 if a.is_complex else 2), Work(a.dtype, ONE), ONE, Out(a.dtype, [size, size]),
        b.emit(ew.MAXIMUM, size, ONE), Work(a.dtype, room), room, *([Work(FLOAT, room)] if a.is_complex else ()),
        status(),
    )  # fmt: skip
    require_success(info, "the search for eigenvalues did not converge")
    w = parts[1] if a.is_complex else parts[1].apply(ew.MAKE_COMPLEX, parts[2])
    return [w, v if a.is_complex else _unpaired(v, parts[2])] if vectors else [w]


def _unpaired(v: Formula, imaginary: Formula) -> Formula:
    """LAPACK stores a conjugate pair of vectors as the real and imaginary parts of the first."""
    b, side = v.b, imaginary.per_column(v)
    last = const(-1)

    def column(j: Formula) -> Formula:
        within: Value = j.apply(ew.MINIMUM, v.of(b.add(v.shape[1], last))).apply(ew.MAXIMUM, v.of(ZERO)).value
        return v.of(b.read(v.ref, v.indices(0).value, within))

    before, after = column(v.indices(1) - 1), column(v.indices(1) + 1)
    paired = (side > 0).choose(v.apply(ew.MAKE_COMPLEX, after), before.apply(ew.MAKE_COMPLEX, -v))
    return side.equals(0).choose(v.to(COMPLEX), paired)
