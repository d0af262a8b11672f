"""SuperLU's factors as plain arrays, for a matrix that is solved with many times. For compiled Python:

    lu = factor(data, indices, indptr, n)       # of a CSC matrix, real or complex
    if lu.is_singular: ...
    x = lu.solve(b)                             # or `lu.solve(b, "T")`, or "H". `b` is a vector or a matrix.

The matrix is held: it is a constant of every derivative. Its indices need not be sorted, and duplicates are summed.
A solve is native and linear, so it has derivatives of any order by `b`. The caller sees to it that `b` has `n` rows.
Factors are values like any other: loops carry them, tapes count them, and threads share them.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import Value
from tanjit.core.routines import Gives, Python
from tanjit.core.types import BOOL
from tanjit.lib.conversions import index, value_of
from tanjit.lib.derivatives import held
from tanjit.lib.registry import kernel
from tanjit.lib.scipy.sparse import kernels
from tanjit.lib.scipy.sparse.patterns import alike, taken
from tanjit.lib.signatures import NDArray
from tanjit.lib.values import Arg, Array, Num, is_data, number

COMPILED = True
Triangle = tuple[NDArray, NDArray, NDArray]


class Factors(NamedTuple):
    """`A[i, j]` is `(L @ U)[rows[i], columns[j]]`. Each triangle is the `(data, indices, indptr)` of a CSC matrix."""

    lower: Triangle
    upper: Triangle
    pivots: NDArray
    """The diagonal of U."""
    rows: NDArray
    columns: NDArray
    is_singular: Any = False
    """Then every solve gives NaN."""

    def solve(self, b: NDArray, trans: str = "N") -> NDArray:
        if b.ndim == 1:
            return np.conj(self._solved(np.conj(b), True)) if trans == "H" else self._solved(b, trans == "T")
        x = np.empty(b.shape, np.result_type(self.pivots, b), "F")
        for k in range(b.shape[1]):
            x[:, k] = self.solve(b[:, k], trans)
        return x

    def _solved(self, b: NDArray, transposed: bool) -> NDArray:
        first, second = (self.upper, self.pivots), (self.lower, None)
        y = np.empty(len(b), np.result_type(self.pivots, b))
        y[self.columns if transposed else self.rows] = b
        y = kernels.substituted(*(first if transposed else second), y, transposed, True)
        y = kernels.substituted(*(second if transposed else first), y, transposed, False)
        x: NDArray = alike(taken(y, self.rows if transposed else self.columns), b)
        return x


def factor(data: NDArray, indices: NDArray, indptr: NDArray, n: int) -> Factors:
    require_square(data, indices, indptr, n)
    return factored(held(data.astype(np.result_type(data, np.float32), copy=False)), indices, indptr, n, "splu", ())


def require_square(data: NDArray, indices: NDArray, indptr: NDArray, n: int) -> None:
    """SuperLU trusts its indices."""
    if len(indptr) != n + 1 or len(data) != len(indices) or indptr[0] != 0 or indptr[n] != len(data):
        raise ValueError("the index arrays of a sparse matrix do not fit its shape and its values")
    if np.any(indptr[1:] < indptr[:-1]) or np.any((indices < 0) | (indices >= n)):
        raise ValueError("the indices of a sparse matrix are out of range")


def factored(data: NDArray, indices: NDArray, indptr: NDArray, n: int, name: str, options: Any) -> Factors:
    """By SciPy's function of this name. `options` are pairs: a keyword, and a constant, a number, or more pairs."""
    found = _by_superlu(name, options, data, indices, indptr, n)
    return Factors(found[:3], found[3:6], found[6], found[7], found[8], found[9])


def _parts_of(lu: Any) -> tuple[NDArray, ...]:
    low, up = lu.L, lu.U
    return low.data, low.indices, low.indptr, up.data, up.indices, up.indptr, up.diagonal(), lu.perm_r, lu.perm_c


def factors_of(lu: Any) -> Factors:
    """Of one of SciPy's own."""
    found = _parts_of(lu)
    return Factors(found[:3], found[3:6], *found[6:])  # type: ignore[arg-type]


def _singular(dtype: Any, n: int) -> tuple[Any, ...]:
    empty, order = (np.zeros(0, dtype), np.zeros(0, np.intc), np.zeros(n + 1, np.intc)), np.arange(n, dtype=np.intc)
    return *empty, *empty, np.full(n, np.nan, dtype), order, order, np.True_


class _Operand(NamedTuple):
    """Among a routine's options, what is known only at run time."""

    place: int


def _as_template(b: Builder, options: Any, operands: list[Value]) -> dict[str, Any]:
    """Keywords for `_filled`. The numbers and arrays that are not constants join the `operands`."""

    def template(x: Any) -> Any:
        if isinstance(x, tuple):
            return _as_template(b, x, operands)
        if not is_data(x) or isinstance(x, int | float | complex | np.generic):
            return x
        operands.append(value_of(b, x))
        return _Operand(len(operands) - 1)

    return {name: template(x) for name, x in options}


def _filled(template: Any, operands: Sequence[Any]) -> Any:
    if isinstance(template, _Operand):
        x = operands[template.place]
        return x.copy() if x.ndim else x.item()
    return {name: _filled(x, operands) for name, x in template.items()} if type(template) is dict else template


def _factorise(decompose: Any, matrix: Any, options: dict[str, Any], *operands: Any) -> tuple[Any, ...]:
    try:
        lu = decompose(matrix(operands[:3], (operands[3],) * 2, copy=True), **(options and _filled(options, operands)))
    except RuntimeError as error:
        if "singular" not in str(error):
            raise
        return _singular(operands[0].dtype, operands[3])
    return *_parts_of(lu), np.False_


@kernel
def _by_superlu(b: Builder, name: str, options: Any, data: Array, indices: Array, indptr: Array, n: Num) -> Arg:
    import scipy.sparse.linalg

    operands, intc = [data.ref, indices.ref, indptr.ref, index(b, n)], np.dtype(np.intc)
    operands[1:3] = (b.converted(x, intc) for x in operands[1:3])
    decompose, template = getattr(scipy.sparse.linalg, name), _as_template(b, options, operands)
    triangle = Gives(data.ref.dtype, (None,)), Gives(intc, (None,)), Gives(intc, (None,))
    routine = Python(
        name=f"scipy.sparse.linalg.{name}",
        gives=(*triangle, *triangle, Gives(data.ref.dtype, (3,)), Gives(intc, (3,)), Gives(intc, (3,)), Gives(BOOL)),
        function=functools.partial(_factorise, decompose, scipy.sparse.csc_array, template),
        may_raise=bool(options),
    )
    *parts, is_singular = b.perform(ops.EXTERN, *operands, routine=routine)
    return *map(Array, parts), number(is_singular)
