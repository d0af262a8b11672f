"""Eigenvalues and singular values of one float64 or complex128 matrix, by the routines that NumPy uses.

So the vectors have NumPy's signs and phases, and their derivatives follow the same convention. Where two values are
equal their vectors have no derivative, and one that needs it is infinite or NaN.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.lapack import integer_dtype
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.core.types import COMPLEX, FLOAT
from tanjit.lib.linalg import workspaces
from tanjit.lib.linalg.algebra import Formula, zeros
from tanjit.lib.linalg.calls import Cotangents, Out, Overwritten, Work, lapack, leading, named, status, tie
from tanjit.lib.linalg.solving import factor, folded, leading_columns, require_success

_ROUNDING = 1e-11


def _over_gaps(x: Formula, values: Formula) -> Formula:
    """`x[i, j] / (values[j] - values[i])`, and zero on the diagonal."""
    same = x.on_diagonal()
    return same.choose(0, x).chain(1 / same.choose(1, values.per_column(x) - values.per_row(x)))


def _turn(vectors: Formula, slope: Formula) -> tuple[Formula, Formula]:
    """How fast the result grows with the phase of each column, and the scale of that figure's rounding error."""
    return (vectors.conjugate() * slope).imag.sum(0), abs(slope).sum(0)


def _pinned(vectors: Formula, slope: Formula, real: Formula, turn: Formula, scale: Formula) -> Formula:
    """The cotangent of columns whose phases are such that the elements marked `real` stay so.

    Most results ignore the phase. Their rounding error is dropped, since the marked element may be just as small.
    """
    pull = (abs(turn) > scale * _ROUNDING).choose(turn, 0).per_column(vectors)
    return slope - real.choose(pull, 0).chain(1j / real.choose(vectors.real, 1))


def eigh(a: Formula, lower: bool, vectors: bool = True, robust: bool = False) -> Sequence[Formula]:
    """The vectors and then the values. Without `vectors`, the first is of no use.

    With `robust` the routine is SciPy's choice, by relatively robust representations, where rounding decides the signs.
    """

    def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
        v, w = results[:2] if vectors else eigh(inputs[0], lower)
        by_v, by_w = cotangents[:2]
        left = v.chain(by_w.per_column(v)) if by_w else zeros(v.b, v.shape, v.dtype)
        if by_v and v.is_complex:
            real = v.indices(0).equals(0 if lower else v.of(v.shape[0]) - 1)
            by_v = _pinned(v, by_v, real, *_turn(v, by_v))
        if by_v:
            left = left + v @ _over_gaps(v.H @ by_v, w)
        return [folded(left @ v.H, lower)]

    b, n = a.b, a.of(a.shape[0])
    square = n * n * 2 if vectors and not robust else n
    room, integers = (square + n * 70 + 4200).value, (n * 5 + 3).value
    reals = (Work(FLOAT, room), room) if a.is_complex else ()
    if robust:
        unused, whole = a.of(const(0, FLOAT)), integer_dtype()
        _, _, w, v, info = lapack(
            b, named(a, "syevr", "heevr"), "V", "A", "L" if lower else "U", n.value, Overwritten(a), leading(a), unused,
            unused, ONE, n.value, unused, Out(whole), Out(FLOAT, [n.value]), Out(a.dtype, a.shape), leading(a),
            Work(whole, room), Work(a.dtype, room), room, *reals, Work(whole, room), room, status(), inputs=[a],
            varying=1, rule=lambda inputs, results, slopes: rule(inputs, results[3:1:-1], slopes[3:1:-1]),
        )  # fmt: skip
        require_success(info, "Eigenvalues did not converge")
        return v, w
    v, w, info = lapack(
        b, named(a, "syevd", "heevd"), "V" if vectors else "N", "L" if lower else "U", n.value, Overwritten(a),
        leading(a), Out(FLOAT, [n.value]), Work(a.dtype, room), room, *reals, Work(integer_dtype(), integers),
        integers, status(), inputs=[a], varying=1, rule=rule,
    )  # fmt: skip
    require_success(info, "Eigenvalues did not converge")
    return v, w


def svd(a: Formula, job: str) -> Sequence[Formula]:
    """U, the values and V'. The `job` is "A" for whole bases, "S" for the reduced form, and "N" for the values only."""
    b, (m, n) = a.b, a.shape
    b.check(a.equals(a).all().value, np.linalg.LinAlgError, "SVD did not converge")
    finite = a.is_finite()  # LAPACK may never return from an infinity
    a = a.of(finite.choose(a, 0).ref)
    small, large = a.of(b.emit(ew.MINIMUM, m, n)), a.of(b.emit(ew.MAXIMUM, m, n))
    k = small.value
    shapes = {"A": ([m, m], [n, n]), "S": ([m, k], [k, n]), "N": ([ONE, ONE], [ONE, ONE])}[job]
    room, reals = workspaces.for_svd(small, large, job, a.is_complex)
    _, s, u, vh, info = lapack(
        b, named(a, "gesdd"), job, m, n, Overwritten(a), leading(a), Out(FLOAT, [k]),
        Out(a.dtype, shapes[0]), b.emit(ew.MAXIMUM, shapes[0][0], ONE),
        Out(a.dtype, shapes[1]), b.emit(ew.MAXIMUM, shapes[1][0], ONE),
        Work(a.dtype, room), room, *([Work(FLOAT, reals)] if a.is_complex else ()),
        Work(integer_dtype(), (small * 8 + 1).value), status(), inputs=[a], varying=1,
        rule=_values_rule if job == "N" else _svd_rule,
    )  # fmt: skip
    require_success(info, "SVD did not converge")
    if job == "A":  # LAPACK leaves the bases of an empty matrix unset
        u, vh = (small.equals(0).choose(x.identity(), x) for x in (u, vh))
    return [finite.choose(x, np.nan) for x in (u, s, vh)]


def _values_rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
    assert cotangents[1]
    u, s, vh = svd(inputs[0], "S")
    return [u.chain(s.equals(0).choose(0, cotangents[1]).per_column(u)) @ vh]


def _svd_rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
    (a,), s, (by_s, by_u, by_vh) = inputs, results[1], cotangents[1:4]
    b, (m, n), (k,) = a.b, a.shape, s.shape
    u, v = results[2].block([m, k]), results[3].block([k, n]).H
    if not by_u and not by_vh:
        assert by_s
        return [u.chain(by_s.per_column(u)) @ v.H]
    by_u = leading_columns(by_u, k, "svd") if by_u else zeros(b, u.shape, a.dtype)
    by_v = leading_columns(by_vh.H, k, "svd") if by_vh else zeros(b, v.shape, a.dtype)
    rows, columns = a.of(m), a.of(n)
    diagonal = by_s or zeros(b, [k], FLOAT)
    if a.is_complex:
        turn, scale = (x + y for x, y in zip(_turn(u, by_u), _turn(v, by_v)))
        by_u = _pinned(u, by_u, u.indices(0).equals(0).apply(ew.AND, rows < columns), turn, scale)
        by_v = _pinned(v, by_v, v.indices(0).equals(0).apply(ew.AND, ~(rows < columns)), turn, scale)
        diagonal = diagonal + _turn(u, by_u)[0].chain(1 / s) * 1j
    along_u, along_v = u.H @ by_u, v.H @ by_v
    j, l = _over_gaps(along_u, s * s), _over_gaps(along_v, s * s)  # noqa: E741
    inner = (j + j.H).chain(s.per_column(j)) + (l + l.H).chain(s.per_row(l)) + diagonal.as_diagonal()
    beyond_u = (rows > columns).choose(by_u - u @ along_u, 0).chain((1 / s).per_column(u))
    beyond_v = (rows < columns).choose(by_v - v @ along_v, 0).chain((1 / s).per_column(v))
    return [(u @ inner + beyond_u) @ v.H + u @ beyond_v.H]


def pseudoinverse(a: Formula, cutoff: Formula, floor: Formula | float = 0.0) -> tuple[Formula, Formula, Formula]:
    """With its rank and the singular values. Those up to `floor + cutoff * largest` count as zero.

    The derivative is that of a matrix whose rank stays the same, which holds where singular values are equal too.
    """

    def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
        (x,), (p,), (slope,) = inputs, results, cotangents
        assert slope
        m, n = (extent.form.example or 0 for extent in x.shape)
        return [_pseudoinverse_slope(x.H, p.H, slope.H).H if m < n else _pseudoinverse_slope(x, p, slope)]

    a = a.of(a.ref)
    u, s, vh = svd(a, "S")
    kept = s > s.reduce("maximum") * cutoff + floor
    p = vh.H @ (u.H * kept.choose(1 / s, 0).per_row(u.H))
    return tie([p], rule, a)[0], kept.count(), s


def _pseudoinverse_slope(x: Formula, p: Formula, slope: Formula) -> Formula:
    """No product here has the number of rows of `x` twice, so a tall matrix costs no more than its own size."""
    lost, unseen = slope.H - x @ (p @ slope.H), slope.H - slope.H @ (p @ x)
    return lost @ (p @ p.H) + p.H @ (p @ unseen - slope @ p.H)


def eig(a: Formula, vectors: bool = True) -> Sequence[Formula]:
    """The values, and the right vectors if they are asked for. Both are complex."""
    b, a, n = a.b, a.of(a.ref), a.shape[0]
    b.check(a.is_finite().value, np.linalg.LinAlgError, "Array must not contain infs or NaNs")
    room, size = (a.of(n) * 136 + 4200).value, n if vectors else ONE
    *parts, v, info = lapack(
        b, named(a, "geev"), "N", "V" if vectors else "N", n, Overwritten(a), leading(a),
        *[Out(a.dtype, [n])] * (1 if a.is_complex else 2), Work(a.dtype, ONE), ONE, Out(a.dtype, [size, size]),
        b.emit(ew.MAXIMUM, size, ONE), Work(a.dtype, room), room, *([Work(FLOAT, room)] if a.is_complex else ()),
        status(),
    )  # fmt: skip
    require_success(info, "Eigenvalues did not converge")
    w = parts[1] if a.is_complex else parts[1].apply(ew.MAKE_COMPLEX, parts[2])
    if not vectors:
        return tie([w], lambda inputs, _, slopes: _eig_rule(inputs, eig(inputs[0]), (*slopes, None)), a)
    return tie([w, v if a.is_complex else _unpaired(v, parts[2])], _eig_rule, a)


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


def _eig_rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
    (w, v), (by_w, by_v) = results, cotangents
    inner = (by_w or zeros(v.b, w.shape, COMPLEX)).as_diagonal()
    if by_v:
        # Each vector has length 1, and its largest element is real.
        size = v.imag.equals(0).choose(abs(v), -1)
        rows = size.equals(size.reduce("maximum", 0).per_column(v)).choose(v.indices(0), -1)
        by_v = _pinned(v, by_v, v.indices(0).equals(rows.reduce("maximum", 0).per_column(v)), *_turn(v, by_v))
        across = by_v - v.chain((v.conjugate() * by_v).sum(0).per_column(v))
        inner = inner + _over_gaps(v.H @ across, w.conjugate())
    slope = factor(v)[0].solve(inner @ v.H, adjoint=True)
    return [slope if inputs[0].is_complex else slope.real]
