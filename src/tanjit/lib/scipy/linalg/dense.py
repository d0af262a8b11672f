"""`scipy.linalg` for single matrices, on NumPy's LAPACK.

Nothing is overwritten, which `overwrite_a` and its kin allow but don't promise. No `LinAlgWarning` is issued.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np
import scipy.linalg as sl

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.core.routines.lapack import integer_dtype
from tanjit.core.types import FLOAT, INT, real_dtype
from tanjit.errors import CompileError
from tanjit.lib import arrays, layouts
from tanjit.lib.conversions import constant, flag, index
from tanjit.lib.numpy import indexing
from tanjit.lib.numpy.linalg import decompositions, norms, solving, spectra
from tanjit.lib.numpy.linalg.algebra import Formula
from tanjit.lib.numpy.linalg.determinants import determinant
from tanjit.lib.numpy.linalg.rounding import Rounding
from tanjit.lib.numpy.linalg.stacks import as_column, first_column, in_double, require_same, result_dtype, squares
from tanjit.lib.registry import emits
from tanjit.lib.values import Arg, Array, Data, Num, Throw, dtype_of, number

_NOT_POSITIVE = "the matrix is not positive definite, from its first {} rows and columns on"
_KEEPS_OTHER_TRIANGLE = sl.cho_factor(np.eye(2) + 1)[0].all()
"""Whether the installed `cho_factor` does. From SciPy 1.18 on it has zeros there."""


def _taken(b: Builder, x: Arg, check_finite: Arg) -> Value:
    ref = arrays.as_array(b, x).ref
    if ref.dtype.itemsize < 4:
        raise CompileError(f"`scipy.linalg` on {ref.dtype} can't be compiled", "Convert to float32 or float64.")
    if flag(b, check_finite, "check_finite") and ref.dtype.kind in "fc":
        b.check(Formula(b, ref).is_finite().value, ValueError, "the array has infs or NaNs")
    return ref


def _single(ref: Value) -> Value:
    if ref.rank > 2:
        raise CompileError("`scipy.linalg` on a stack of matrices can't be compiled", "Use `np.linalg`, or a loop.")
    return ref


def _square(b: Builder, a: Arg, check_finite: Arg) -> Value:
    ref = _single(_taken(b, a, check_finite))
    if ref.rank < 2 and all(n.static == 1 for n in ref.extents):
        raise CompileError("`scipy.linalg` on a single number can't be compiled", "Pass it through `np.atleast_2d`.")
    return squares(b, Array(ref), ValueError)


def _solved(b: Builder, a: Value, rhs: Arg, check_finite: Arg, work: Callable[[Formula, Formula], Formula]) -> Data:
    given = _single(_taken(b, rhs, check_finite))
    if not given.rank:
        raise CompileError("a right-hand side that is a number can't be compiled", "Pass it through `np.atleast_1d`.")
    columns = as_column(b, given) if given.rank == 1 else given
    message = "the matrix has size {}, and the right-hand side has {} rows"
    require_same(b, b.shape(a)[0], b.shape(columns)[0], ValueError, message)
    (x,) = in_double(b, [a, columns], [result_dtype(a, given)], lambda m, v: [work(m, v)])
    return first_column(b, arrays.result(b, x)) if given.rank == 1 else arrays.result(b, x)


def _mirrored(a: Formula, lower: bool, conjugate: bool = True) -> Formula:
    """The symmetric or Hermitian matrix that one triangle stands for."""
    part = a.triangle(lower, strict=True)
    return a.on_diagonal().choose(a.real if conjugate else a, part + (part.H if conjugate else part.T))


def _triangular(a: Formula, rhs: Formula, lower: bool, trans: int = 0, unit: bool = False) -> Formula:
    if not unit:
        a.b.check((~a.diagonal().equals(0)).all().value, np.linalg.LinAlgError, "singular matrix")
    return solving.solve_triangular(a.conjugate() if trans == 1 else a, rhs, lower=lower, adjoint=trans > 0, unit=unit)


def _root(a: Formula, lower: bool) -> Formula:
    return solving.cholesky(a, _NOT_POSITIVE) if lower else solving.cholesky(a.T, _NOT_POSITIVE).T


def _by_root(root: Formula, rhs: Formula, lower: bool) -> Formula:
    half = solving.solve_triangular(root, rhs, lower=lower, adjoint=not lower)
    return solving.solve_triangular(root, half, lower=lower, adjoint=lower)


def _transposition(b: Builder, trans: Arg) -> int:
    found = {0: 0, 1: 1, 2: 2, "N": 0, "T": 1, "C": 2}.get(constant(b, trans, "`trans`"))
    if found is None:
        raise Throw(ValueError("`trans` must be 0, 1 or 2"))
    return found


@emits(sl.solve)
def _solve(
    builder: Builder, a: Arg, b: Arg, lower: Arg = False, overwrite_a: Arg = False, overwrite_b: Arg = False,
    check_finite: Arg = True, assume_a: Arg = None, transposed: Arg = False,
) -> Data:  # fmt: skip
    below, flipped = flag(builder, lower, "lower"), flag(builder, transposed, "transposed")

    def work(m: Formula, v: Formula) -> Formula:
        if flipped and m.is_complex:
            raise CompileError("`transposed=True` with complex numbers can't be compiled", "Pass `a.T`.")
        if assume_a in ("pos", "positive definite"):
            return _by_root(_root(m, below), v, below)
        if assume_a in ("upper triangular", "lower triangular"):
            return _triangular(m, v, assume_a == "lower triangular", flipped)
        if assume_a in ("sym", "symmetric", "her", "hermitian"):
            m = _mirrored(m, below, conjugate=assume_a in ("her", "hermitian"))
        elif assume_a not in (None, "gen", "general"):
            raise CompileError(f"assume_a={assume_a!r} can't be compiled", "Leave it out.")
        return solving.regular(m).solve(v, adjoint=flipped)

    return _solved(builder, _square(builder, a, check_finite), b, check_finite, work)


@emits(sl.solve_triangular)
def _solve_triangular(
    builder: Builder, a: Arg, b: Arg, trans: Arg = 0, lower: Arg = False, unit_diagonal: Arg = False,
    overwrite_b: Arg = False, check_finite: Arg = True,
) -> Data:  # fmt: skip
    form = flag(builder, lower, "lower"), _transposition(builder, trans), flag(builder, unit_diagonal, "unit_diagonal")
    return _solved(builder, _square(builder, a, check_finite), b, check_finite, lambda m, v: _triangular(m, v, *form))


@emits(sl.cholesky)
def _cholesky(b: Builder, a: Arg, lower: Arg = False, overwrite_a: Arg = False, check_finite: Arg = True) -> Data:
    x, below = _square(b, a, check_finite), flag(b, lower, "lower")
    return arrays.result(b, in_double(b, [x], [result_dtype(x)], lambda m: [_root(m, below)])[0])


@emits(sl.cho_factor)
def _cho_factor(b: Builder, a: Arg, lower: Arg = False, overwrite_a: Arg = False, check_finite: Arg = True) -> Arg:
    x, below = _square(b, a, check_finite), flag(b, lower, "lower")

    def factor(m: Formula) -> list[Formula]:
        return [_root(m, below) + m.triangle(not below, strict=True) if _KEEPS_OTHER_TRIANGLE else _root(m, below)]

    (root,) = in_double(b, [x], [result_dtype(x)], factor)
    return arrays.result(b, root), below


@emits(sl.cho_solve)
def _cho_solve(builder: Builder, c_and_lower: Arg, b: Arg, overwrite_b: Arg = False, check_finite: Arg = True) -> Data:
    root, lower = _pair(c_and_lower)
    work = functools.partial(_by_root, lower=flag(builder, lower, "lower"))
    return _solved(builder, _square(builder, root, check_finite), b, check_finite, work)


def _pair(x: Arg) -> Sequence[Arg]:
    if not isinstance(x, tuple | list) or len(x) != 2:
        raise Throw(ValueError("expected the pair that the factorisation gave"))
    return x


@emits(sl.lu_factor)
def _lu_factor(b: Builder, a: Arg, overwrite_a: Arg = False, check_finite: Arg = True) -> Arg:
    x = _single(_taken(b, a, check_finite))
    if x.rank == 2:
        m, n = b.shape(x)
        require_same(b, m, n, CompileError, "`lu_factor` can be compiled only for a square matrix")

    def work(m: Formula) -> list[Formula]:
        factored = solving.factor(m)[0]
        return [factored.factors(), factored.pivots - 1]

    x = _square(b, Array(x), False)
    return tuple(arrays.result(b, v) for v in in_double(b, [x], [result_dtype(x), np.dtype(np.int32)], work))


@emits(sl.lu_solve)
def _lu_solve(
    builder: Builder, lu_and_piv: Arg, b: Arg, trans: Arg = 0, overwrite_b: Arg = False, check_finite: Arg = True
) -> Data:
    factors, swaps = _pair(lu_and_piv)
    lu = _square(builder, factors, False)
    rows = arrays.as_array(builder, swaps).ref
    form = _transposition(builder, trans)
    if rows.rank != 1 or rows.dtype.kind not in "iu":
        raise Throw(ValueError("the pivots must be a vector of ints"))
    n, given = builder.shape(lu)[0], Formula(builder, rows).to(INT)
    require_same(builder, n, given.shape[0], ValueError, "the matrix has size {}, and there are {} pivots")
    builder.check(given.apply(ew.WITHIN, given.of(n)).all().value, ValueError, "a pivot is not a row of the matrix")

    def work(m: Formula, v: Formula) -> Formula:
        pivots = m.of((given + 1).to(integer_dtype()).ref)
        if not form:
            half = solving.solve_triangular(m, solving.swapped(v, pivots), lower=True, unit=True)
            return solving.solve_triangular(m, half, lower=False)
        m = m.conjugate() if form == 1 else m
        half = solving.solve_triangular(m, v, lower=False, adjoint=True)
        return solving.swapped(
            solving.solve_triangular(m, half, lower=True, adjoint=True, unit=True), pivots, back=True
        )

    return _solved(builder, lu, b, check_finite, work)


@emits(sl.inv)
def _inv(b: Builder, a: Arg, overwrite_a: Arg = False, check_finite: Arg = True) -> Data:
    return decompositions.inv(b, Array(_square(b, a, check_finite)))


@emits(sl.det)
def _det(b: Builder, a: Arg, overwrite_a: Arg = False, check_finite: Arg = True) -> Num:
    x = _square(b, a, check_finite)
    dtypes = [np.result_type(x.dtype, FLOAT)]
    return number(in_double(b, [x], dtypes, lambda m: [determinant(solving.factor(m)[0])])[0])


@emits(sl.eigh)
def _eigh(
    builder: Builder, a: Arg, b: Arg = None, *, lower: Arg = True, eigvals_only: Arg = False, overwrite_a: Arg = False,
    overwrite_b: Arg = False, check_finite: Arg = True, subset_by_index: Arg = None, driver: Arg = None,
) -> Arg:  # fmt: skip
    refs = [_square(builder, x, check_finite) for x in ([a] if b is None else [a, b])]
    sizes = [builder.shape(x)[0] for x in refs]
    require_same(builder, sizes[0], sizes[-1], ValueError, "the matrices have the sizes {} and {}")
    below, vectors = flag(builder, lower, "lower"), not flag(builder, eigvals_only, "eigvals_only")

    dtype = result_dtype(*refs)

    def standard(m: Formula, robust: bool) -> Sequence[Formula]:
        rounding = Rounding.of(dtype)
        return spectra.eigh(m, below, rounding, robust) if vectors else [spectra.eigvalsh(m, below, rounding)]

    def work(m: Formula, metric: Formula | None = None) -> Sequence[Formula]:
        if metric is None:
            return standard(m, robust=True)
        root = _root(metric, below)
        half = solving.solve_triangular(root, _mirrored(m, below), lower=below, adjoint=not below)
        w, *v = standard(solving.solve_triangular(root, half.H, lower=below, adjoint=not below), robust=False)
        return [w, *(solving.solve_triangular(root, x, lower=below, adjoint=below) for x in v)]

    results = [
        arrays.result(builder, x) for x in in_double(builder, refs, [real_dtype(dtype), dtype][: 1 + vectors], work)
    ]
    if subset_by_index is not None:
        results = _between(builder, results, subset_by_index, sizes[0])
    return tuple(results) if vectors else results[0]


def _between(b: Builder, results: Sequence[Data], ends: Arg, n: Value) -> list[Data]:
    """The eigenvalues from the first of `ends` to the second, and their vectors."""
    if not isinstance(ends, tuple | list) or len(ends) != 2:
        raise CompileError("`subset_by_index` compiles only as a tuple or a list of two ints", "Pass those.")
    low, high = (index(b, k) for k in ends)
    for first, second in ((ZERO, low), (low, high), (b.add(high, ONE), n)):
        b.check(
            b.emit(ew.LESS_EQUAL, first, second),
            ValueError,
            "`subset_by_index` must be two indices of eigenvalues, in increasing order",
        )
    part = slice(number(low, weak=True), number(b.add(high, ONE), weak=True))
    chosen = (indexing.indexed(b, arrays.as_array(b, x), (..., part)) for x in results)
    return [Array(Formula(b, arrays.tensor(b, x, dtype_of(x))).ref) for x in chosen]


@emits(sl.eigvalsh)
def _eigvalsh(builder: Builder, a: Arg, b: Arg = None, **options: Arg) -> Arg:
    return _eigh(builder, a, b, eigvals_only=True, **options)


@emits(sl.norm)
def _norm(
    b: Builder, a: Arg, ord: Arg = None, axis: Arg = None, keepdims: Arg = False, check_finite: Arg = True
) -> Data:
    x = Formula(b, _taken(b, a, check_finite))
    plain = (
        all(n.static != 0 for n in x.held.extents)
        and axis is None
        and not flag(b, keepdims, "keepdims")
        and x.dtype.kind in "fc"
    )
    if not (plain and x.held.rank == 1 and ord in (None, 2)):
        norm = norms.norm(b, Array(x.ref), ord, axis, keepdims)
        by_lapack = plain and x.held.rank == 2 and ord in (1, np.inf) and x.ref.ref.layout.dense
        return number(arrays.tensor(b, norm, FLOAT), weak=True) if by_lapack else norm
    # SciPy's length of a vector is a Python float, and its squares neither overflow nor vanish.
    x = x.to(np.result_type(x.dtype, FLOAT))
    largest = abs(x).reduce("maximum")
    usual = (largest > 1e-100).apply(ew.OR, largest.equals(0)).apply(ew.AND, largest < 1e100)
    scale = usual.choose(1.0, (largest > 1).choose(2.0**-600, 2.0**600))
    length = (x * scale).squared_magnitude().sum().apply(ew.SQRT) / scale
    return number(length.to(real_dtype(result_dtype(arrays.as_array(b, a).ref))).to(FLOAT).value, weak=True)


@emits(sl.svdvals)
def _svdvals(b: Builder, a: Arg, overwrite_a: Arg = False, check_finite: Arg = True) -> Array:
    return decompositions.singular_values(b, Array(_single(_taken(b, a, check_finite))))


@emits(sl.svd)
def _svd(
    b: Builder, a: Arg, full_matrices: Arg = True, compute_uv: Arg = True, overwrite_a: Arg = False,
    check_finite: Arg = True, lapack_driver: Arg = "gesdd",
) -> Arg:  # fmt: skip
    if lapack_driver != "gesdd":
        raise CompileError("`svd` compiles only with the driver gesdd", "Leave `lapack_driver` out.")
    result = decompositions.svd(b, Array(_single(_taken(b, a, check_finite))), full_matrices, compute_uv)
    return tuple(result) if isinstance(result, tuple) else result


@emits(sl.block_diag)
def _block_diag(b: Builder, *blocks: Arg) -> Array:
    given = [Formula(b, _single(arrays.as_array(b, x).ref)) for x in blocks or [()]]
    parts = [x.expand([*[const(1)] * (2 - x.held.rank), *x.shape], *range(2 - x.held.rank, 2)) for x in given]
    corners: list[Sequence[Value]] = [(ZERO, ZERO)]
    for x in parts:
        corners.append(list(map(b.add, corners[-1], x.shape)))
    whole = Formula(b, b.alloc(corners[-1], np.result_type(*(x.dtype for x in parts))))
    b.write(whole.ref, const(0, whole.dtype))
    for x, corner in zip(parts, corners):
        b.write(whole.block(x.shape, corner).ref, x.to(whole.dtype).value)
    return Array(whole.ref)


layouts.follow_originals(sl.solve, sl.solve_triangular, sl.cholesky, sl.cho_factor, sl.cho_solve, sl.inv)
layouts.follow_originals(sl.lu_factor, sl.lu_solve, sl.eigh, sl.svd, sl.norm)
