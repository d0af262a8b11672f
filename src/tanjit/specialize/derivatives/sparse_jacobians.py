"""Sparse Jacobians and Hessians. This is Python that is compiled with the user's function.

Each call finds the pattern anew, from the indices and the branches that it meets. Columns that share no row get one
colour, and one pass of forward mode gives all the columns of a colour. A row that would need many colours is taken
alone: by reverse mode, or in a Hessian as the column that it equals.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.routines import Graph
from tanjit.lib.derivatives import held_call
from tanjit.lib.registry import declare, kernel
from tanjit.lib.signatures import Argnums, Function, NDArray
from tanjit.lib.values import Arg, Array
from tanjit.specialize.derivatives import sparsity
from tanjit.specialize.derivatives.requests import GRADIENT, PUSH_FORWARD, REPEATABLY, STACKED
from tanjit.specialize.derivatives.vjp import pull_back

COMPILED = True
_CHUNK = 32
"""Of directions, whose results are stored at once."""
Compressed = tuple[NDArray, NDArray, NDArray]
"""The `(data, indices, indptr)` of a CSR or a CSC matrix."""


def jacobian(mode: str, function: Function, argnums: Argnums, /, *args: Any, **keywords: Any) -> Any:
    if isinstance(argnums, tuple) or not -len(args) <= argnums < len(args):
        raise TypeError("a sparse Jacobian is by one argument, which must be given by position")
    x, place = args[argnums], argnums % len(args)
    if not isinstance(x, np.ndarray) or x.dtype.kind != "f":
        raise TypeError("a sparse Jacobian needs an argument that is an array of real floats")

    def f(flat: NDArray, *others: Any) -> Any:
        y = REPEATABLY(
            "a sparse Jacobian", function, *others[:place], flat.reshape(x.shape), *others[place:], **keywords
        )
        if not isinstance(y, (np.ndarray, np.floating, float)) or np.asarray(y).dtype.kind != "f":
            raise TypeError("a sparse Jacobian needs a result that is one array of real floats")
        return np.ravel(y)

    given = (np.ravel(x), *args[:place], *args[place + 1 :])
    unsorted, indptr, _ = held_call(_pattern, f, given, 2**62)
    by_column = sparsity.transposed(unsorted, indptr, x.size)
    by_row = sparsity.transposed(*by_column, len(indptr) - 1)
    data = _entries(mode, f, given, by_row, by_column)
    kind = np.int32 if max(len(data), x.size, len(indptr)) < 2**31 else np.int64
    return _csr_array()((data, by_row[0].astype(kind), by_row[1].astype(kind)), shape=(len(indptr) - 1, x.size))


def hessian(f: Function, argnums: Argnums, /, *args: Any, **keywords: Any) -> Any:
    return jacobian("symmetric", GRADIENT(f, argnums), argnums, *args, **keywords)


def by_columns(f: Function, x: NDArray, most: int) -> tuple[Compressed, bool]:
    """For `lib/derivatives.py`."""
    unsorted, indptr, is_whole = _pattern(f, (x,), most)
    rows, starts = sparsity.transposed(unsorted, indptr, len(x))
    is_whole = is_whole and bool(np.max(indptr[1:] - indptr[:-1], initial=0) * len(x) <= most)
    data = np.zeros(len(rows), x.dtype)
    if is_whole:
        colours, count = sparsity.colours_of(rows, starts, np.zeros(len(indptr) - 1, np.bool_))
        owners = np.repeat(colours, starts[1:] - starts[:-1])
        _collect(data, owners, rows, count, lambda k: _along(f, (x,), colours == k))
    return (data, rows, starts), is_whole


def _csr_array() -> Any:
    import scipy.sparse

    return scipy.sparse.csr_array


declare(_csr_array, at_compile_time=True)


@kernel
def _graph(b: Builder, y: Array) -> Arg:
    return tuple(map(Array, b.perform(ops.EXTERN, y.ref, routine=Graph())))


def _along(f: Function, given: tuple[Any, ...], direction: NDArray) -> Any:
    return PUSH_FORWARD(f, given, (direction.astype(given[0].dtype),), (0,), {})[1]


def _pattern(f: Function, given: tuple[Any, ...], most: int) -> tuple[NDArray, NDArray, bool]:
    """It is that of the tangent by the direction, in which every rule for a derivative has been spelled out."""

    def linear(direction: NDArray) -> Any:
        tangent = _along(f, given, direction).astype(np.float64)
        return tangent, _graph(tangent)

    nodes = np.arange(1.0, len(given[0]) + 1)
    roots, left, right = PUSH_FORWARD(linear, (nodes,), (nodes,), (0,), {})[0][1]
    return sparsity.pattern_of(roots, left, right, len(nodes), most)


def _entries(
    mode: str, f: Function, given: tuple[Any, ...], by_row: sparsity.Pattern, by_column: sparsity.Pattern
) -> NDArray:
    (columns, indptr), n = by_row, len(given[0])
    m, data = len(indptr) - 1, np.empty(len(columns), given[0].dtype)
    rows = np.repeat(np.arange(m), indptr[1:] - indptr[:-1])

    def pulled(weights: NDArray) -> Any:
        return pull_back(f, 0, given, weights.astype(np.float64), {})

    if mode == "reverse":
        colours, count = sparsity.colours_of(columns, indptr, np.zeros(n, np.bool_))
        _collect(data, colours[rows], columns, count, lambda k: pulled(colours == k))
        return data
    is_dense = np.zeros(m, np.bool_) if mode == "forward" else sparsity.dense_rows(indptr, n)
    colours, count = sparsity.colours_of(*by_column, is_dense)
    alone = np.where(is_dense, np.cumsum(is_dense) - 1, -1)
    if mode == "symmetric":
        passes, places = (
            np.where(is_dense[rows], count + alone[rows], colours[columns]),
            np.where(is_dense[rows], columns, rows),
        )
        total = count + np.sum(is_dense)
        _collect(
            data, passes, places, total, lambda k: _along(f, given, np.where(k < count, colours, count + alone) == k)
        )
        return data
    _collect(
        data, np.where(is_dense[rows], -1, colours[columns]), rows, count, lambda k: _along(f, given, colours == k)
    )
    if mode == "either":
        _collect(data, alone[rows], columns, np.sum(is_dense), lambda k: pulled(alone == k))
    return data


def _collect(data: NDArray, passes: NDArray, places: NDArray, count: Any, product: Function) -> None:
    """Entry `k` is at `places[k]` of `product(passes[k])`, unless that pass is negative."""
    for first in range(0, count, _CHUNK):
        _collect_chunk(data, passes, places, first, min(count - first, _CHUNK), product)


def _collect_chunk(data: NDArray, passes: NDArray, places: NDArray, first: int, size: int, product: Function) -> None:
    stack = STACKED(size, lambda k: product(first + k), "directions", True)
    for k in range(len(data)):
        if first <= passes[k] < first + size:
            data[k] = stack[passes[k] - first, places[k]]
