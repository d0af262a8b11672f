"""The solves, determinants and factorisations of `np.linalg`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.linalg._linalg import EighResult, QRResult, SlogdetResult, SVDResult

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import Value
from tanjit.core.types import real_dtype
from tanjit.errors import CompileError
from tanjit.lib import arrays, layouts
from tanjit.lib.conversions import constant, flag
from tanjit.lib.numpy.linalg import bases, solving, spectra, stacks
from tanjit.lib.numpy.linalg.algebra import Formula
from tanjit.lib.numpy.linalg.determinants import determinant
from tanjit.lib.numpy.linalg.rounding import Rounding
from tanjit.lib.numpy.linalg.stacks import as_column, for_each_matrix, matrices, require_same, result_dtype, squares
from tanjit.lib.registry import emits, emitter_of
from tanjit.lib.values import Arg, Array, Data, Throw


def _record(kind: type, fields: Sequence[Data]) -> tuple[Data, ...]:
    """One of NumPy's named tuples."""
    return tuple.__new__(kind, fields)


@emits(np.linalg.solve)
def solve(builder: Builder, a: Arg, b: Arg) -> Data:
    x, y = squares(builder, a), arrays.as_array(builder, b).ref
    if not y.rank:
        raise Throw(ValueError("solve: the right-hand side does not have enough dimensions"))
    rhs = as_column(builder, y) if y.rank == 1 else y
    shape = builder.shape(rhs)[-2:]
    message = "solve: the matrix has size {}, and the right-hand side has {} rows"
    require_same(builder, builder.shape(x)[-1], shape[0], ValueError, message)
    results = [(result_dtype(x, y), shape)]
    (solution,) = for_each_matrix(builder, [x, rhs], results, lambda m, v: [solving.regular(m).solve(v)])
    return stacks.first_column(builder, solution) if y.rank == 1 else solution


@emits(np.linalg.inv)
def inv(b: Builder, a: Arg) -> Data:
    x = squares(b, a)
    return for_each_matrix(b, [x], [(result_dtype(x), b.shape(x)[-2:])], lambda m: [solving.regular(m).inverse()])[0]


@emits(np.linalg.det)
def det(b: Builder, a: Arg) -> Data:
    x = squares(b, a)
    return for_each_matrix(b, [x], [(result_dtype(x), ())], lambda m: [determinant(solving.factor(m)[0])])[0]


@emits(np.linalg.slogdet)
def _slogdet(b: Builder, a: Arg) -> Arg:
    x = squares(b, a)
    results = [(result_dtype(x), ()), (real_dtype(result_dtype(x)), ())]
    return _record(SlogdetResult, for_each_matrix(b, [x], results, lambda m: solving.factor(m)[0].sign_and_log()))


@emits(np.linalg.cholesky)
def cholesky(b: Builder, a: Arg, /, *, upper: Arg = False) -> Data:
    x, flipped = squares(b, a), flag(b, upper, "upper")

    def root(m: Formula) -> list[Formula]:
        lower = solving.cholesky(m.T if flipped else m, "the matrix is not positive definite")
        return [lower.T if flipped else lower]

    return for_each_matrix(b, [x], [(result_dtype(x), b.shape(x)[-2:])], root)[0]


def _rounding(ref: Value) -> Rounding:
    return Rounding.of(result_dtype(ref))


def _is_lower(triangle: Arg) -> bool:
    if not isinstance(triangle, str) or triangle.upper() not in ("L", "U"):
        raise Throw(ValueError("`UPLO` takes 'L' or 'U'"))
    return triangle.upper() == "L"


@emits(np.linalg.eigh)
def eigh(b: Builder, a: Arg, UPLO: Arg = "L") -> Arg:
    lower, x = _is_lower(UPLO), squares(b, a)
    shape, dtype = b.shape(x)[-2:], result_dtype(x)
    results = [(real_dtype(dtype), shape[:1]), (dtype, shape)]
    return _record(EighResult, for_each_matrix(b, [x], results, lambda m: spectra.eigh(m, lower, _rounding(x))))


@emits(np.linalg.eigvalsh)
def eigvalsh(b: Builder, a: Arg, UPLO: Arg = "L") -> Data:
    lower, x = _is_lower(UPLO), squares(b, a)
    results = [(real_dtype(result_dtype(x)), b.shape(x)[-1:])]
    return for_each_matrix(b, [x], results, lambda m: [spectra.eigvalsh(m, lower, _rounding(x))])[0]


def complex_eig(a: Any, vectors: bool) -> Any:
    """Stands in compiled code for the eigenvalues and, if asked for, the vectors: always complex, in a list."""
    values = np.linalg.eig(a) if vectors else [np.linalg.eigvals(a)]
    return [x.astype(np.result_type(x, np.complex64)) for x in values]


@emits(complex_eig)
def _complex_eig(b: Builder, a: Arg, vectors: bool) -> list[Data]:
    x = squares(b, a)
    shape, dtype = b.shape(x)[-2:], np.result_type(result_dtype(x), np.complex64)
    results = [(dtype, shape[:1]), (dtype, shape)][: 1 + vectors]
    return for_each_matrix(
        b, [x], results, lambda m: spectra.eig(m, _rounding(x)) if vectors else [spectra.eigvals(m, _rounding(x))]
    )


def identities_like(a: Any) -> Any:
    """An identity matrix for each of a stack, which must be square."""
    return np.linalg.matrix_power(a, 0)


@emits(identities_like)
def _identities_like(b: Builder, a: Arg) -> Array:
    x = Formula(b, squares(b, a))
    return Array(b.new(x.indices(x.held.rank - 1).equals(x.indices(x.held.rank - 2)).to(x.dtype).value))


def refuse_hermitian(b: Builder, hermitian: Arg) -> None:
    if flag(b, hermitian, "hermitian"):
        raise CompileError("`hermitian=True` can't be compiled", "Leave it out: it only saves time.")


@emits(np.linalg.svd)
def svd(b: Builder, a: Arg, full_matrices: Arg = True, compute_uv: Arg = True, hermitian: Arg = False) -> Arg:
    refuse_hermitian(b, hermitian)
    if not flag(b, compute_uv, "compute_uv"):
        return singular_values(b, a)
    x, full = matrices(b, a), flag(b, full_matrices, "full_matrices")
    (m, n), dtype = b.shape(x)[-2:], result_dtype(x)
    k = b.emit(ew.MINIMUM, m, n)
    results = [(dtype, [m, m if full else k]), (real_dtype(dtype), [k]), (dtype, [n if full else k, n])]
    return _record(
        SVDResult, for_each_matrix(b, [x], results, lambda m: spectra.svd(m, "A" if full else "S", _rounding(x)))
    )


@emits(np.linalg.svdvals)
def singular_values(b: Builder, x: Arg, /) -> Array:
    ref = matrices(b, x)
    results = [(real_dtype(result_dtype(ref)), [b.emit(ew.MINIMUM, *b.shape(ref)[-2:])])]
    return cast(Array, for_each_matrix(b, [ref], results, lambda m: spectra.svd(m, "N", _rounding(ref))[1:2])[0])


@emits(np.linalg.qr)
def qr(b: Builder, a: Arg, mode: Arg = "reduced") -> Arg:
    if constant(b, mode, "`mode`") in ("raw", "full", "f", "economic", "e"):
        raise CompileError(f"`qr` with mode={mode!r} can't be compiled", "Use 'reduced', 'complete' or 'r'.")
    if mode not in ("reduced", "complete", "r"):
        raise Throw(ValueError(f"Unrecognized mode {mode!r}"))
    x, complete = matrices(b, a), mode == "complete"
    (m, n), dtype = b.shape(x)[-2:], result_dtype(x)
    k = m if complete else b.emit(ew.MINIMUM, m, n)
    q, r = for_each_matrix(b, [x], [(dtype, [m, k]), (dtype, [k, n])], lambda m: bases.qr(m, complete, _rounding(x)))
    return r if mode == "r" else _record(QRResult, [q, r])


@emits(np.linalg.multi_dot)
def _multi_dot(b: Builder, factors: Arg, /, *, out: Arg = None) -> Arg:
    if not isinstance(factors, tuple | list):
        raise CompileError("`multi_dot` needs a list of a fixed length", "Multiply in a loop.")
    chain, dot = [arrays.as_array(b, x) for x in factors], emitter_of(np.dot)
    if len(chain) < 2:
        raise Throw(ValueError("`multi_dot` needs two arrays or more"))
    if len(chain) == 2:
        return dot(b, *chain, out=out)
    for k, x in enumerate(chain):
        if x.ref.rank != 2 and (x.ref.rank != 1 or 0 < k < len(chain) - 1):
            raise Throw(np.linalg.LinAlgError(f"a matrix is needed, and this array is {x.ref.rank}-dimensional"))
    cuts = _cheapest_cuts(chain)

    def product(i: int, j: int, target: Arg = None) -> Arg:
        return chain[i] if j == i + 1 else dot(b, product(i, cuts[i, j]), product(cuts[i, j], j), out=target)

    return product(0, len(chain), out)


def _cheapest_cuts(chain: Sequence[Array]) -> dict[tuple[int, int], int]:
    """Where to split each run of factors, going by the sizes in the call that is being compiled."""
    guesses = [[16 if n.example is None else n.example for n in x.ref.extents] for x in chain]
    sizes = [guesses[0][0] if len(guesses[0]) == 2 else 1, *(shape[0] for shape in guesses[1:])]
    sizes.append(guesses[-1][1] if len(guesses[-1]) == 2 else 1)
    cuts: dict[tuple[int, int], int] = {}

    @functools.cache
    def cost(i: int, j: int) -> int:
        options = [(cost(i, k) + cost(k, j) + sizes[i] * sizes[k] * sizes[j], k) for k in range(i + 1, j)]
        least, cuts[i, j] = min(options, default=(0, i))
        return least

    cost(0, len(chain))
    return cuts


layouts.follow_originals(np.linalg.qr)
