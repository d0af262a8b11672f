"""The loops over a sparse matrix's entries. They are plain Core, so their derivatives are the compiler's own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.core.types import INT, DType, c_order
from tanjit.lib import arrays
from tanjit.lib.conversions import index
from tanjit.lib.registry import kernel
from tanjit.lib.scipy.sparse import patterns
from tanjit.lib.scipy.sparse.patterns import UNSOUND, summable
from tanjit.lib.values import Arg, Array, Num

COMPILED = True
_UNSIGNED = np.dtype(np.uint64)


class Entries(NamedTuple):
    """Where a matrix keeps its entries."""

    layout: str
    """One of "csr", "coo" and "dia"."""
    data: Any
    pattern: tuple[Any, ...]
    """The `indices` and the `indptr`, the rows and the columns, or the offsets."""
    shape: tuple[int, int]
    """Of what is stored."""
    is_transposed: bool = False
    is_trusted: bool = False
    """Its indices need no tests, so a product that has no use costs nothing."""


def _at(b: Builder, indices: Array, k: Value) -> Value:
    return b.cast(b.read(indices.ref, k), INT)


def _length(b: Builder, x: Array) -> Value:
    return b.shape(x.ref)[0]


def _each_in_span(b: Builder, indptr: Array, i: Value, visit: Callable[[Value], object]) -> None:
    start = _at(b, indptr, i)

    def step(k: Value) -> None:
        visit(b.add(start, k))

    b.repeat(b.subtract(_at(b, indptr, b.add(i, ONE)), start), step)


def _shape(b: Builder, a: Entries) -> list[Value]:
    return [index(b, n) for n in a.shape[:: -1 if a.is_transposed else 1]]


def _each_entry(b: Builder, a: Entries, dtype: DType, visit: Callable[[Value, Value, Value], object]) -> None:
    """`visit` takes a row, a column and a value."""
    m, n = (index(b, x) for x in a.shape)

    def require(op: Any, x: Value, y: Value) -> None:
        if not a.is_trusted:
            b.check(b.emit(op, b.cast(x, _UNSIGNED), b.cast(y, _UNSIGNED)), ValueError, UNSOUND)

    def entry(i: Value, j: Value, *place: Value) -> None:
        visit(*((j, i) if a.is_transposed else (i, j)), b.cast(b.read(a.data.ref, *place), dtype))

    def in_column(i: Value, columns: Array, k: Value) -> None:
        require(ew.LESS, j := _at(b, columns, k), n)
        entry(i, j, k)

    def row(i: Value) -> None:
        indices, indptr = a.pattern
        require(ew.LESS_EQUAL, _at(b, indptr, i), stop := _at(b, indptr, b.add(i, ONE)))
        require(ew.LESS_EQUAL, stop, count)
        _each_in_span(b, indptr, i, lambda k: in_column(i, indices, k))

    def triplet(k: Value) -> None:
        require(ew.LESS, i := _at(b, a.pattern[0], k), m)
        in_column(i, a.pattern[1], k)

    def diagonal(d: Value) -> None:
        offset = b.emit(ew.MINIMUM, b.emit(ew.MAXIMUM, _at(b, a.pattern[0], d), b.subtract(ZERO, m)), n)
        start = b.emit(ew.MAXIMUM, offset, ZERO)
        stop = b.emit(ew.MINIMUM, b.add(m, offset), b.emit(ew.MINIMUM, n, b.shape(a.data.ref)[1]))
        b.repeat(b.subtract(stop, start), lambda k: entry(b.subtract(j := b.add(start, k), offset), j, d, j))

    count = _length(b, a.data)
    for k, x in enumerate(a.pattern):
        require(ew.EQUAL, _length(b, x), b.add(m, ONE) if (a.layout, k) == ("csr", 1) else count)
    b.repeat(m if a.layout == "csr" else count, {"csr": row, "coo": triplet, "dia": diagonal}[a.layout])


def _zeros(b: Builder, extents: list[Value], dtype: DType, order: tuple[int, ...] | None = None) -> Value:
    b.write(made := b.alloc(extents, summable(dtype), order), const(0, summable(dtype)))
    return made


@kernel
def times(b: Builder, entries: Any, x: Array) -> Array:
    """The product with a vector or a matrix, which the caller has found to fit."""
    a, dtype = Entries(*entries), np.result_type(entries[1].ref.dtype, x.ref.dtype)
    y = _zeros(b, [_shape(b, a)[0], *b.shape(x.ref)[1:]], dtype)

    def add(i: Value, j: Value, value: Value) -> None:
        if x.ref.rank == 1:
            b.accumulate(y, b.multiply(value, b.cast(b.read(x.ref, j), y.dtype)), i)
        else:
            b.accumulate(arrays.row_of(b, y, i), b.multiply(value, b.cast(b.read(arrays.row_of(b, x.ref, j)), y.dtype)))

    _each_entry(b, a, y.dtype, add)
    return Array(b.converted(y, dtype))


@kernel
def dense(b: Builder, entries: Any, order: str) -> Array:
    a = Entries(*entries)
    made = _zeros(b, _shape(b, a), a.data.ref.dtype, c_order(2)[:: -1 if order == "F" else 1])
    _each_entry(b, a, made.dtype, lambda i, j, value: b.accumulate(made, value, i, j))
    return Array(b.converted(made, a.data.ref.dtype))


@kernel
def diagonal(b: Builder, entries: Any, k: Num) -> Array:
    a, offset = Entries(*entries), index(b, k)
    (m, n), above, below = _shape(b, a), b.emit(ew.MAXIMUM, offset, ZERO), b.emit(ew.MINIMUM, offset, ZERO)
    count = b.emit(ew.MAXIMUM, b.emit(ew.MINIMUM, b.add(m, below), b.subtract(n, above)), ZERO)
    made = _zeros(b, [count], a.data.ref.dtype)

    def add(i: Value, j: Value, value: Value) -> None:
        b.when(b.emit(ew.EQUAL, b.subtract(j, i), offset), lambda: b.accumulate(made, value, b.add(i, below)))

    _each_entry(b, a, made.dtype, add)
    return Array(b.converted(made, a.data.ref.dtype))


@kernel
def multiplied(b: Builder, left: Any, right: Any, n: Num, index_dtype: Arg) -> tuple[Array, ...]:
    """The product of two CSR matrices, each as `(data, indices, indptr)`. A dense row takes the sums of each."""
    for data, indices, _ in (left, right):
        b.check(b.emit(ew.EQUAL, _length(b, data), _length(b, indices)), ValueError, UNSOUND)
    found = patterns.multiply(b, (left[2], left[1]), (right[2], right[1]), n, arrays.as_dtype(index_dtype))
    (indptr, indices), dtype = map(Array, found), np.result_type(left[0].ref.dtype, right[0].ref.dtype)
    sums, data = _zeros(b, [index(b, n)], dtype), b.alloc(b.shape(indices.ref), summable(dtype))

    def add_row(p: Value) -> None:
        weight = b.cast(b.read(left[0].ref, p), sums.dtype)

        def add(q: Value) -> None:
            b.accumulate(sums, b.multiply(weight, b.cast(b.read(right[0].ref, q), sums.dtype)), _at(b, right[1], q))

        _each_in_span(b, right[2], _at(b, left[1], p), add)

    def take(k: Value) -> None:
        b.write(data, b.read(sums, j := _at(b, indices, k)), k)
        b.write(sums, const(0, sums.dtype), j)

    def row(i: Value) -> None:
        _each_in_span(b, left[2], i, add_row)
        _each_in_span(b, indptr, i, take)

    b.repeat(b.subtract(_length(b, left[2]), ONE), row)
    return Array(b.converted(data, dtype)), indices, indptr


@kernel
def substituted(b: Builder, triangle: Any, pivots: Array | None, rhs: Array, by_rows: bool, forwards: bool) -> Array:
    """Solve a triangular system for a vector. Its `(data, indices, indptr)` are trusted, and `pivots` is its diagonal.

    Without `pivots` that is of ones. An entry that is stored on the diagonal meets a zero, or is no longer read.
    """
    (data, indices, indptr), n, dtype = triangle, _length(b, rhs), rhs.ref.dtype
    x, rest = _zeros(b, [n], dtype), b.new(b.read(rhs.ref))

    def solved(i: Value) -> Value:
        found = b.read(rest, i)
        return found if pivots is None else b.emit(ew.DIVIDE, found, b.cast(b.read(pivots.ref, i), dtype))

    def subtract(i: Value, k: Value, known: Value) -> None:
        b.accumulate(rest, b.emit(ew.NEGATIVE, b.multiply(b.cast(b.read(data.ref, k), dtype), known)), i)

    def step(count: Value) -> None:
        i = count if forwards else b.subtract(b.subtract(n, ONE), count)
        if by_rows:
            _each_in_span(b, indptr, i, lambda k: subtract(i, k, b.read(x, _at(b, indices, k))))
        b.write(x, known := solved(i), i)
        if not by_rows:
            _each_in_span(b, indptr, i, lambda k: subtract(_at(b, indices, k), k, known))

    b.repeat(n, step)
    return Array(x)
