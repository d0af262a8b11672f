"""SuperLU's solvers. A derivative solves again with the same factors, on the derivative of the residual."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy.sparse import SparseEfficiencyWarning, csc_array, linalg

from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.routines import Gives, Identity, Python
from tanjit.core.types import BOOL
from tanjit.lib.conversions import scalar
from tanjit.lib.derivatives import as_solution, held, order
from tanjit.lib.python.collections import imitates
from tanjit.lib.registry import kernel, rewrites
from tanjit.lib.scipy.sparse import kernels
from tanjit.lib.scipy.sparse.base import Sparse, as_dense
from tanjit.lib.scipy.sparse.construction import made
from tanjit.lib.scipy.sparse.coordinates import Vector
from tanjit.lib.scipy.sparse.families import AsArray
from tanjit.lib.scipy.sparse.linalg.factors import Factors, factored, factors_of, require_square
from tanjit.lib.signatures import NDArray
from tanjit.lib.staging import corrected, known, warn_if
from tanjit.lib.values import Arg, Array, Num, number

COMPILED = True
_BYTES_PER_INDEX = 4


def compressed(A: Any, formats: tuple[str, ...], warning: str = "") -> Any:
    """In one of these formats, or else in the first. It is square, and its indices can be trusted."""
    if not (isinstance(A, Sparse) and A.format in formats):
        warn_if(bool(warning), warning, SparseEfficiencyWarning)
        A = made(AsArray, formats[0], A)
    if A.shape[0] != A.shape[1]:
        raise ValueError(f"the matrix must be square, and is {A.shape[0]} by {A.shape[1]}")
    require_square(A._data, A._indices, A._indptr, A.shape[0])
    return A


def held_arrays(A: Any, dtype: Any) -> tuple[NDArray, NDArray, NDArray]:
    """For SciPy to work on. Zeros that were kept only for their derivatives would fill the factors."""
    if order():
        A = A._selected((A._data != 0) | (not A._padded), False)
    data = A._data.astype(dtype, copy=False)
    return held(data) if order() else data, A._indices, A._indptr


def _residual(entries: kernels.Entries, b: NDArray, x: NDArray) -> Any:
    return (b - kernels.times(entries._replace(is_trusted=True), x)).astype(x.dtype, copy=False)


# One solve. To take the factors out of SuperLU would cost a third as much as to make them, so it keeps them.


def _superlu(ordering: str | None, data: NDArray, indices: NDArray, indptr: NDArray) -> Any:
    return linalg.splu(csc_array((data, indices, indptr), (len(indptr) - 1,) * 2, copy=True), ordering)


def _keep(ordering: str | None, *matrix: NDArray) -> tuple[Any, ...]:
    try:
        return (lu := _superlu(ordering, *matrix), lu.nnz * (matrix[0].itemsize + _BYTES_PER_INDEX)), np.False_
    except RuntimeError as error:
        if "singular" not in str(error):
            raise
        return (None, 0), np.True_


def _solve(ordering: str | None, kept: Any, b: NDArray, transposed: bool, *matrix: NDArray) -> tuple[Any]:
    return ((kept if type(kept) is linalg.SuperLU else _superlu(ordering, *matrix)).solve(b, "NT"[int(transposed)]),)


@kernel
def _kept_factors(b: Builder, ordering: str | None, matrix: Any) -> Arg:
    routine = Python(
        name="scipy.sparse.linalg.spsolve",
        gives=(Gives(np.dtype(np.uint8), (None,)), Gives(BOOL)),
        function=functools.partial(_keep, ordering),
        keeps=True,
        may_raise=ordering is not None,
    )
    keeper, is_singular = b.perform(ops.EXTERN, *(x.ref for x in matrix), routine=routine)
    return Array(keeper), number(is_singular)


@kernel
def _by_kept(b: Builder, ordering: str | None, keeper: Array, matrix: Any, rhs: Array, transposed: Num) -> Array:
    extents = b.shape(rhs.ref)
    routine = Python(
        name="SuperLU.solve",
        gives=(Gives(rhs.ref.dtype, (None,) * len(extents)),),
        function=functools.partial(_solve, ordering),
        takes_kept=True,
        may_raise=False,
    )
    operands = keeper.ref, rhs.ref, scalar(b, transposed, BOOL), *(x.ref for x in matrix)
    return Array(b.with_extents(b.emit(ops.EXTERN, *operands, routine=routine), extents))


def _solution(A: Any, b: NDArray, ordering: Any) -> NDArray:
    matrix, is_csr = held_arrays(A, b.dtype), A.format == "csr"
    keeper, is_singular = _kept_factors(ordering, matrix)
    warn_if(is_singular, "the matrix is exactly singular", linalg.MatrixRankWarning)

    def solve(rhs: NDArray, is_adjoint: bool) -> Any:
        if is_singular:
            if rhs.any():
                raise RuntimeError("`spsolve` has no derivative here, since its matrix is singular")
            return rhs.copy()
        x = _by_kept(ordering, keeper, matrix, np.where(is_adjoint, rhs.conj(), rhs), is_csr != is_adjoint)
        return np.where(is_adjoint, x.conj(), x)

    x = (
        np.full_like(b, np.nan)
        if is_singular
        else _by_kept(ordering, keeper, matrix, held(b) if order() else b, is_csr)
    )
    return as_solution(x, functools.partial(_residual, A._entries(), b), solve)


@rewrites(linalg.spsolve)
def _spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: bool = True) -> Any:
    A = compressed(A, ("csc", "csr"), "`spsolve` had to convert its matrix: pass it as CSC or CSR")
    rhs = b.toarray() if isinstance(b, Sparse | Vector) else as_dense(b)
    if rhs.ndim not in (1, 2) or len(rhs) != A.shape[0]:
        raise ValueError("the right-hand side needs as many rows as the matrix")
    if rhs.ndim == 2 and known(rhs.shape[1] == 1, "whether the right-hand side is one column"):
        rhs = rhs[:, 0]
    x = _solution(A, rhs.astype(np.result_type(np.result_type(A.dtype, np.float32), rhs), copy=False), permc_spec)
    return made(A._family, A.format, x) if isinstance(b, Sparse) and x.ndim == 2 else x


# Many solves


@kernel
def _without_derivative(b: Builder, name: str, x: Array, source: Array) -> Array:
    return Array(b.emit(ops.EXTERN, x.ref, source.ref, routine=Identity(name=name, gives=(), count=1)))


@imitates(linalg.SuperLU, _factors=factors_of, _matrix=None)
class SuperLU:
    def __init__(self, factors: Factors, matrix: kernels.Entries | None) -> None:
        """The factors of a `matrix` are held, and derivatives go by that."""
        self._factors, self._matrix = factors, matrix

    @property
    def shape(self) -> tuple[int, int]:
        return (len(self._factors.rows),) * 2

    @property
    def perm_r(self) -> NDArray:
        return self._factors.rows.copy()

    @property
    def perm_c(self) -> NDArray:
        return self._factors.columns.copy()

    def _triangle(self, name: str, data: NDArray, indices: NDArray, indptr: NDArray) -> Any:
        data = data.copy() if self._matrix is None else _without_derivative(name, data, self._matrix.data)
        return AsArray.csc(data, indices.copy(), indptr.copy(), self.shape, False)

    @property
    def L(self) -> Any:
        return self._triangle("SuperLU.L", *self._factors.lower)

    @property
    def U(self) -> Any:
        return self._triangle("SuperLU.U", *self._factors.upper)

    def solve(self, rhs: Any, trans: str = "N") -> NDArray:
        factors, matrix, b = self._factors, self._matrix, as_dense(rhs)
        if trans not in ("N", "T", "H"):
            raise ValueError("`trans` takes 'N', 'T' or 'H'")
        b = b.astype(factors.pivots.dtype, casting="safe", copy=False)
        if b.ndim not in (1, 2) or len(b) != len(factors.rows):
            raise ValueError("the right-hand side must be a vector or a matrix with as many rows as the factors")
        if matrix is None:
            return factors.solve(b, trans)
        matrix = matrix._replace(data=matrix.data.conj() if trans == "H" else matrix.data, is_transposed=trans == "N")
        x = found = factors.solve(held(b), trans)
        for _ in (None,) * order():
            x = corrected(x + factors.solve(_residual(matrix, b, x), trans), found)
        return x


def _decomposed(name: str, A: Any, options: Any, **keywords: Any) -> SuperLU:
    A = compressed(A, ("csc",), f"`{name}` had to convert its matrix: pass it as CSC")
    dtype, is_exact = np.result_type(A.dtype, np.float32), name == "splu"
    given = [(key, x) for key, x in keywords.items() if x is not None]
    given += [] if options is None else [("options", tuple(options.items()))]
    data, indices, indptr = held_arrays(A, dtype)
    data = data if is_exact or not order() else _without_derivative("scipy.sparse.linalg.spilu", data, A._data)
    factors = factored(data, indices, indptr, A.shape[0], name, tuple(given))
    if factors.is_singular:
        raise RuntimeError("the matrix is exactly singular")
    return SuperLU(factors, A.copy()._entries() if is_exact and order() else None)


@rewrites(linalg.splu)
def _splu(
    A: Any,
    permc_spec: Any = None,
    diag_pivot_thresh: Any = None,
    relax: Any = None,
    panel_size: Any = None,
    options: Any = None,
) -> SuperLU:
    return _decomposed(
        "splu",
        A,
        options,
        permc_spec=permc_spec,
        diag_pivot_thresh=diag_pivot_thresh,
        relax=relax,
        panel_size=panel_size,
    )


@rewrites(linalg.spilu)
def _spilu(
    A: Any, drop_tol: Any = None, fill_factor: Any = None, drop_rule: Any = None, *, options: Any = None, **rest: Any
) -> SuperLU:
    """Its solves satisfy no equation in `A`, so they have no derivative by it. A preconditioner needs none."""
    return _decomposed("spilu", A, options, drop_tol=drop_tol, fill_factor=fill_factor, drop_rule=drop_rule, **rest)


@rewrites(linalg.factorized)
def _factorized(A: Any) -> Any:
    return _decomposed("splu", A, None).solve


@rewrites(linalg.spsolve_triangular)
def _spsolve_triangular(
    A: Any,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> NDArray:
    """Substitution is exact, so its own derivative is that of the equation."""
    A = compressed(A, ("csc", "csr"), "`spsolve_triangular` had to convert its matrix: pass it as CSC or CSR")
    rhs = as_dense(b)
    pivots = None if known(unit_diagonal, "`unit_diagonal`") else A.diagonal()
    if pivots is not None and not pivots.all():
        raise np.linalg.LinAlgError("the matrix is singular, since its diagonal has a zero")
    if rhs.ndim not in (1, 2) or len(rhs) != A.shape[0]:
        raise ValueError("b must have 1 or 2 dims, and as many rows as A")
    x = rhs.astype(np.result_type(np.result_type(A.dtype, np.float32), rhs))
    triangle, forwards = (A._data, A._indices, A._indptr), bool(known(lower, "`lower`"))
    for column in x.T if x.ndim == 2 else (x,):
        column[:] = kernels.substituted(triangle, pivots, column, A.format == "csr", forwards)
    return x
