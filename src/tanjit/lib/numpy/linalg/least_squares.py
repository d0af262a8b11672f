"""`pinv`, `lstsq` and `polyfit`, all from the pseudoinverse, whose derivative holds wherever the rank is steady."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value
from tanjit.core.types import FLOAT, INT, real_dtype
from tanjit.errors import CompileError
from tanjit.lib import arrays
from tanjit.lib.conversions import constant, flag, index, scalar, value_of
from tanjit.lib.numpy import axis_slices
from tanjit.lib.numpy.linalg import decompositions, solving, spectra, stacks
from tanjit.lib.numpy.linalg.algebra import Formula
from tanjit.lib.numpy.linalg.lapack_calls import Cotangents, with_rule
from tanjit.lib.numpy.linalg.rounding import DOUBLE, Rounding
from tanjit.lib.numpy.linalg.stacks import as_column, first_column, in_double, matrices, require_same, result_dtype
from tanjit.lib.numpy.linalg.ties import Ties
from tanjit.lib.python_calls import call_python
from tanjit.lib.registry import emits
from tanjit.lib.values import Arg, Array, Data, Opaque, Throw, is_number, number

_EPSILON = float(np.finfo(FLOAT).eps)
_UNSET = Opaque(object())


def _pseudoinverse(a: Formula, cutoff: Formula, rounding: Rounding) -> tuple[Formula, Formula, Formula]:
    """With its rank and the singular values. Those up to `cutoff * largest` count as zero.

    The derivative is that of a matrix whose rank stays the same, which holds where singular values are equal too.
    """

    def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
        (x, threshold, truncates), (p,), (by_p,) = inputs, results, cotangents
        assert by_p
        m, n = (extent.form.example or 0 for extent in x.shape)
        by_x = x.of((_at_steady_rank(x.H, p.H, by_p.H).H if m < n else _at_steady_rank(x, p, by_p)).ref)
        return [truncates.seldom(lambda: _through_truncation(x, by_x, threshold, rounding), lambda: by_x)]

    a = a.of(a.ref)
    u, s, vh = spectra.svd(a, "S", rounding)
    threshold = s.reduce("maximum") * cutoff
    kept = s > threshold
    p = vh.H @ (u.H * kept.choose(1 / s, 0).per_row(u.H))
    # What is dropped matters unless it is zero. Under a wide cutoff it may grow from zero, as a second derivative sees.
    truncates = (~kept & (~Ties(s, rounding).zero | (cutoff > rounding.significant))).any()
    return with_rule([p], rule, a, threshold, truncates)[0], kept.count(), s


def _at_steady_rank(x: Formula, p: Formula, by_p: Formula) -> Formula:
    """No product here has the number of rows of `x` twice, so a tall matrix costs no more than its own size."""
    lost, unseen = by_p.H - x @ (p @ by_p.H), by_p.H - by_p.H @ (p @ x)
    return lost @ (p @ p.H) + p.H @ (p @ unseen - by_p @ p.H)


def _through_truncation(x: Formula, cotangent: Formula, threshold: Formula, rounding: Rounding) -> Formula:
    """From the cotangent of `x` without its small singular values. Their vectors mix with those that are kept."""
    u, s, vh = spectra.svd(x, "S", rounding)
    inner = u.H @ cotangent @ vh.H
    first, second = s.per_row(inner), s.per_column(inner)
    alike = (first > threshold).equals(second > threshold)
    kept, dropped = (first > threshold).choose(first, second), (first > threshold).choose(second, first)
    mixing = (inner + inner.H).over(kept - dropped, unless=alike) - (inner - inner.H).over(kept + dropped, unless=alike)
    return cotangent + u @ (mixing * dropped * 0.5) @ vh


def tolerance(b: Builder, x: Arg) -> Formula:
    if not is_number(x):
        raise CompileError("a tolerance that is an array can't be compiled", "Pass one number.")
    return Formula(b, scalar(b, x, FLOAT))


def longest(b: Builder, ref: Value) -> Formula:
    return Formula(b, b.emit(ew.MAXIMUM, *b.shape(ref)[-2:])).to(FLOAT)


@emits(np.linalg.pinv)
def _pinv(b: Builder, a: Arg, rcond: Arg = None, hermitian: Arg = False, *, rtol: Arg = _UNSET) -> Data:
    decompositions.refuse_hermitian(b, hermitian)
    if rcond is not None and rtol is not _UNSET:
        raise Throw(ValueError("give `rtol` or `rcond`, not both"))
    x = matrices(b, a)
    dtype, given = result_dtype(x), rcond if rcond is not None else 1e-15 if rtol is _UNSET else rtol
    cutoff = longest(b, x) * float(np.finfo(dtype).eps) if given is None else tolerance(b, given)
    results, rounding = [(dtype, b.shape(x)[:-3:-1])], Rounding.of(dtype)
    return stacks.for_each_matrix(b, [x], results, lambda m: _pseudoinverse(m, cutoff, rounding)[:1])[0]


@emits(np.linalg.lstsq)
def _lstsq(builder: Builder, a: Arg, b: Arg, rcond: Arg = None) -> tuple[Arg, ...]:
    x, y = arrays.as_array(builder, a).ref, arrays.as_array(builder, b).ref
    rhs = as_column(builder, y) if y.rank == 1 else y
    for ref in (x, rhs):
        if ref.rank != 2:
            raise Throw(np.linalg.LinAlgError(f"a matrix is needed, and this array is {ref.rank}-dimensional"))
    (m, n), (rows, count), dtype = builder.shape(x), builder.shape(rhs), result_dtype(x, y)
    require_same(builder, m, rows, np.linalg.LinAlgError, "Incompatible dimensions")
    cutoff = longest(builder, x) * _EPSILON if rcond is None else tolerance(builder, rcond)
    cutoff = (cutoff > 0).apply(ew.AND, cutoff < 1).choose(cutoff, _EPSILON / 2)  # as LAPACK reads it

    def fit(matrix: Formula, data: Formula) -> list[Formula]:
        inverse, rank, s = _pseudoinverse(matrix, cutoff, Rounding.of(dtype))
        solution = inverse @ data
        return [solution, (data - matrix @ solution).squared_magnitude().sum(0), rank, s]

    real = real_dtype(dtype)
    fitted = in_double(builder, [x, rhs], [dtype, real, INT, real], fit)
    solution, misfit, rank, s = (arrays.result(builder, v) for v in fitted)
    is_full_rank, is_tall = builder.emit(ew.EQUAL, value_of(builder, rank), n), builder.emit(ew.LESS, n, m)
    residuals = builder.where(builder.emit(ew.AND, is_full_rank, is_tall), count, ZERO)
    misfit = Array(axis_slices.slab(builder, value_of(builder, misfit), 0, ZERO, residuals))
    solution = first_column(builder, solution) if y.rank == 1 else solution
    return solution, misfit, number(arrays.tensor(builder, rank, np.dtype(np.int32))), s


def _warn_of_rank() -> None:
    warnings.warn("this polynomial fit is poorly conditioned", np.exceptions.RankWarning, stacklevel=2)


@emits(np.polyfit)
def _polyfit(
    b: Builder, x: Arg, y: Arg, deg: Arg, rcond: Arg = None, full: Arg = False, w: Arg = None, cov: Arg = False
) -> Arg:
    if flag(b, full, "full"):
        raise CompileError("`polyfit` with full=True can't be compiled", "Call `np.linalg.lstsq` for the residuals.")
    points, data, order = arrays.as_array(b, x).ref, arrays.as_array(b, y).ref, b.add(index(b, deg), ONE)
    b.check(b.emit(ew.LESS, ZERO, order), ValueError, "expected deg >= 0")
    weights = [] if w is None else [arrays.as_array(b, w).ref]
    if points.rank != 1 or data.rank not in (1, 2) or any(v.rank != 1 for v in weights):
        raise Throw(TypeError("`x` and `w` must be vectors, and `y` a vector or a matrix"))
    (n,) = b.shape(points)
    b.check(b.emit(ew.LESS, ZERO, n), TypeError, "`x` has no points to fit")
    for other in (data, *weights):
        require_same(b, n, b.shape(other)[0], TypeError, "expected x, y and w to have the same length")
    epsilon = float(np.finfo(result_dtype(points)).eps)
    cutoff = Formula(b, n).to(FLOAT) * epsilon if rcond is None else tolerance(b, rcond)
    cov = constant(b, cov, "`cov`")

    def fit(abscissae: Formula, values: Formula, weight: Formula | None = None) -> list[Formula]:
        powers = abscissae.expand([n, order], 0, None)
        exponents = powers.of(order) - 1 - powers.of(b.emit(ops.IOTA, order)).per_column(powers)
        powers = exponents.equals(0).choose(1, powers.apply(ew.POWER, exponents))
        if weight:
            powers, values = (v * weight.expand(v.shape, 0, None) for v in (powers, values))
        scale = powers.squared_magnitude().sum(0).apply(ew.SQRT)
        scaled = powers / scale.per_column(powers)
        inverse, rank, _ = _pseudoinverse(scaled, cutoff, DOUBLE)
        warn = functools.partial(call_python, b, _warn_of_rank, (), None, effectful=True)
        b.branch((rank < rank.of(order)).value, lambda: warn() or ())
        solution = inverse @ values
        coefficients = solution / scale.per_row(solution)
        if not cov:
            return [coefficients]
        base = solving.regular(scaled.T @ scaled).inverse()
        base = base / (scale.per_row(base) * scale.per_column(base))
        misfit = (values - scaled @ solution).squared_magnitude().sum(0) / (rank.of(n) - rank.of(order))
        if cov != "unscaled":
            b.check(b.emit(ew.LESS, order, n), ValueError, "scaling the covariance takes more points than coefficients")
        shape = [order, order, ONE if cov == "unscaled" else values.shape[1]]
        stacked = base.expand(shape, 0, 1)
        return [coefficients, stacked if cov == "unscaled" else stacked * misfit.expand(shape, 2)]

    columns = [as_column(b, v) if v.rank == 1 else v for v in (points, data, *weights)]
    dtype = np.result_type(result_dtype(*columns), FLOAT)
    results = [arrays.result(b, v) for v in in_double(b, columns, [dtype] * (1 + bool(cov)), fit)]
    results = [first_column(b, v) if data.rank == 1 else v for v in results]
    return tuple(results) if cov else results[0]
