"""The constructors of the sparse classes, and the functions that build sparse matrices."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp

import tanjit.lib.scipy.sparse.compressed
import tanjit.lib.scipy.sparse.diagonals
import tanjit.lib.scipy.sparse.lists  # noqa: F401  # their classes join the families
from tanjit.lib.internals import replaces
from tanjit.lib.registry import declare, rewrites
from tanjit.lib.scipy.sparse.base import FORMATS, IN_PYTHON, Sparse, as_dense, checked_shape, is_scalar
from tanjit.lib.scipy.sparse.coordinates import from_dense
from tanjit.lib.scipy.sparse.families import AsArray, AsMatrix
from tanjit.lib.scipy.sparse.patterns import alike
from tanjit.lib.signatures import Function, NDArray
from tanjit.lib.staging import known, refuse

COMPILED = True


@replaces("scipy", "is_pydata_spmatrix")
def _is_pydata(m: Any) -> bool:
    return False


@replaces("scipy", "_todata")
def _stored_values(s: Any) -> Any:
    return s._summed()._triplets()[2]


def _values(given: Any, dtype: Any, copy: bool) -> NDArray:
    values = np.array(as_dense(given), dtype, copy=copy or None)
    if values.dtype == np.float16:
        raise ValueError("a sparse matrix can't hold float16")
    return values


def _indices(family: Any, first: Any, second: Any) -> tuple[NDArray, NDArray, Any]:
    """As ints, with the dtype that the matrix is to have for them."""
    pair = as_dense(first), as_dense(second)
    if pair[0].ndim != 1 or pair[1].ndim != 1:
        raise ValueError("the index arrays of a sparse matrix must be 1-D")
    first, second = [x if x.dtype.kind == "i" else x.astype(np.int64) for x in pair]
    return first, second, family._indexed_by(pair[0].dtype, pair[1].dtype)


def _extent(indices: NDArray) -> int:
    if not len(indices):
        raise ValueError("a sparse matrix with no entries needs a `shape`")
    return int(indices.max()) + 1


def _of_coordinates(family: Any, format: str, given: Any, shape: Any, dtype: Any, copy: bool) -> Any:
    if len(given[1]) != 2:
        refuse("a sparse array compiles only if it has two axes", IN_PYTHON)
    rows, columns, kind = _indices(family, given[1][0], given[1][1])
    m, n = checked_shape((_extent(rows), _extent(columns)) if shape is None else shape)
    values = _values(given[0], dtype, copy and format == "coo")
    rows, columns = alike(rows, values), alike(columns, values)
    if format == "coo":
        if np.any((rows < 0) | (rows >= m) | (columns < 0) | (columns >= n)):
            raise ValueError("an index exceeds the dimensions of the matrix, or is negative")
        rows, columns = rows.astype(kind, copy=copy), columns.astype(kind, copy=copy)
    return family._assembled_as(format, (rows, columns, values), (m, n), kind, False)


def _of_compressed(family: Any, format: str, given: Any, shape: Any, dtype: Any, copy: bool) -> Any:
    data, (indices, indptr, kind) = _values(given[0], dtype, copy), _indices(family, given[1], given[2])
    step = 1 if format == "csr" else -1
    shape = checked_shape((len(indptr) - 1, _extent(indices))[::step] if shape is None else shape)
    if len(indptr) != shape[::step][0] + 1 or indptr[0] != 0:
        raise ValueError("the index pointer should start with 0, and have one more element than its axis")
    if data.ndim != 1 or len(indices) != len(data) or not 0 <= indptr[-1] <= len(indices):
        raise ValueError("indices and data should be vectors of one size, which the index pointer does not pass")
    if indices.dtype.itemsize > np.dtype(kind).itemsize and np.any(indices != indices.astype(kind)):
        raise ValueError("an index exceeds the dimensions of the matrix")
    data, indices = data[: indptr[-1]], indices[: indptr[-1]].astype(kind, copy=copy)
    return getattr(family, format)(data, indices, indptr.astype(kind, copy=copy), shape, False)


def _of_diagonals(family: Any, data: NDArray, offsets: NDArray, shape: Any) -> Any:
    if offsets.ndim != 1 or data.ndim != 2 or len(data) != len(offsets):
        raise ValueError("there must be one offset for each row of the diagonals")
    if np.count_nonzero(offsets[:, None] == offsets) != len(offsets):
        raise ValueError("an offset is given twice")
    return family.dia(data, offsets, checked_shape(shape))


def _empty(family: Any, format: str, shape: Any, dtype: Any) -> Any:
    none = np.zeros(0, np.int32)
    values = _values(np.zeros(0), dtype, False)
    return family._assembled_as(format, (none, none.copy(), values), checked_shape(shape), np.int32, False)


def made(family: Any, format: str, given: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> Any:
    copy = bool(known(copy, "`copy`"))
    if isinstance(given, tuple):
        if is_scalar(given[0]) and (len(given) == 1 or is_scalar(given[1])):
            return _empty(family, format, given, dtype)
        if format == "dia" and len(given) == 2 and shape is not None:
            offsets = np.array(given[1], np.int32, copy=copy or None, ndmin=1)
            return _of_diagonals(family, np.atleast_2d(_values(given[0], dtype, copy)), offsets, shape)
        if len(given) == 2 and format in ("coo", "csc", "csr"):
            return _of_coordinates(family, format, given, shape, dtype, copy)
        if len(given) == 3 and format in ("csc", "csr"):
            return _of_compressed(family, format, given, shape, dtype, copy)
        refuse("this way to make a sparse matrix can't be compiled", IN_PYTHON)
    if isinstance(given, Sparse):
        found = given.tocoo(copy) if format == "coo" else given.asformat(format, copy)
    else:
        values = _values(given, dtype, False)
        found = from_dense(family, np.atleast_2d(values) if family is AsMatrix else values).asformat(format)
    if shape is not None and not known(checked_shape(shape) == found.shape, "whether a matrix changes its shape"):
        refuse("a sparse matrix can't be compiled with another `shape` than it is made from", "Leave it out.")
    return (found if dtype is None else found.astype(dtype, copy=False))._in_family(family)


def _constructor(family: Any, format: str) -> Function:
    def construct(arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> Any:
        return made(family, format, arg1, shape, dtype, copy)

    return construct


for _format in FORMATS:
    rewrites(getattr(sp, f"{_format}_array"))(_constructor(AsArray, _format))
    rewrites(getattr(sp, f"{_format}_matrix"))(_constructor(AsMatrix, _format))


# Diagonals


def _default_dtype(dtype: Any) -> Any:
    """Of diagonals that have this one. It depends on the release."""
    with warnings.catch_warnings(action="ignore"):
        return sp.diags_array(np.ones(1, dtype)).dtype


declare(_default_dtype, at_compile_time=True)


def _diags(family: Any, diagonals: Any, offsets: Any, shape: Any, format: Any, dtype: Any) -> Any:
    if is_scalar(offsets):
        diagonals, offsets = (as_dense(diagonals),), (offsets,)
        if diagonals[0].ndim != 1:
            raise ValueError("there must be one offset for each diagonal")
    if isinstance(diagonals, np.ndarray):
        parts: Any = diagonals[:, None] if diagonals.ndim == 1 else diagonals
        common = diagonals.dtype
    else:
        parts = tuple([np.atleast_1d(as_dense(x)) for x in diagonals])
        common = np.result_type(*parts)
    if len(parts) != len(offsets):
        raise ValueError("there must be one offset for each diagonal")
    m, n = checked_shape((len(parts[0]) + abs(int(offsets[0])),) * 2 if shape is None else shape)
    width = 0
    for k in offsets:
        width = max(width, min(m + int(k), n - int(k)) + max(int(k), 0))
    data = np.zeros((len(parts), width), _default_dtype(common) if dtype is ... else common if dtype is None else dtype)
    for d, part in enumerate(parts):
        k = int(offsets[d])
        if (length := min(m + k, n - k, m, n)) < 0:
            raise ValueError(f"diagonal {d} has the offset {k}, which lies outside the matrix")
        data[d, max(k, 0) : max(k, 0) + length] = part[:length]
    return _of_diagonals(family, data, np.array(offsets, np.int32), (m, n)).asformat(format)


@rewrites(sp.diags_array)
def _diags_array(
    diagonals: Any, /, *, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = ...
) -> Any:
    return _diags(AsArray, diagonals, offsets, shape, format, dtype)


@rewrites(sp.diags)
def _diags_matrix(diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = ...) -> Any:
    return _diags(AsMatrix, diagonals, offsets, shape, format, dtype)


@rewrites(sp.spdiags)
def _spdiags(data: Any, diags: Any, m: Any = None, n: Any = None, format: Any = None) -> Any:
    shape = (len(data[0]),) * 2 if m is None and n is None else m if n is None else (m, n)
    return made(AsMatrix, "dia", (data, diags), shape).asformat(format)


def _eye(family: Any, m: Any, n: Any, k: int, dtype: Any, format: Any) -> Any:
    m, n = checked_shape((int(m), int(m if n is None else n)))
    end = min(n, m + k)  # the column after the diagonal's last
    if format in (None, "dia"):
        return family.dia(np.ones((1, max(end, 0)), dtype), np.full(1, k, np.int32), (m, n))
    columns = np.arange(max(k, 0), end)
    triplets = columns - k, columns, np.ones(len(columns), dtype)
    return family._assembled_as("coo", triplets, (m, n), np.int32, False).asformat(format)


@rewrites(sp.eye_array)
def _eye_array(m: Any, n: Any = None, *, k: int = 0, dtype: Any = float, format: Any = None) -> Any:
    return _eye(AsArray, m, n, k, dtype, format)


@rewrites(sp.eye)
def _eye_matrix(m: Any, n: Any = None, k: int = 0, dtype: Any = float, format: Any = None) -> Any:
    return _eye(AsMatrix, m, n, k, dtype, format)


@rewrites(sp.identity)
def _identity(n: Any, dtype: Any = "d", format: Any = None) -> Any:
    return _eye(AsMatrix, n, n, 0, dtype, format)


# From other matrices


def _family_of(matrices: Any) -> Any:
    is_array = False
    for x in matrices:
        is_array |= isinstance(x, AsArray)
    return AsArray if known(is_array, "whether a sparse array is among the blocks") else AsMatrix


@rewrites(sp.kron)
def _kron(A: Any, B: Any, format: Any = None) -> Any:
    """SciPy gives BSR where B is half full. The numbers would decide that, so this is always COO."""
    family = _family_of((A, B))
    left, right = made(family, "coo", A), made(family, "coo", B)
    (m, n), (p, q), (i, j, x), (k, h, y) = left.shape, right.shape, left._triplets(), right._triplets()
    shape, padded = checked_shape((m * p, n * q)), left._padded | right._padded
    triplets = np.add.outer(i * p, k).ravel(), np.add.outer(j * q, h).ravel(), np.outer(x, y).ravel()
    return family._assembled_as("coo", triplets, shape, i.dtype, padded).asformat(format)


@rewrites(sp.kronsum)
def _kronsum(A: Any, B: Any, format: Any = None) -> Any:
    family = _family_of((A, B))
    left, right = made(family, "coo", A), made(family, "coo", B)
    if left.shape[0] != left.shape[1] or right.shape[0] != right.shape[1]:
        raise ValueError("A and B must be square")
    first, second = [_eye(family, x.shape[0], None, 0, x.dtype, "coo") for x in (right, left)]
    return (_kron(first, left) + _kron(right, second)).asformat(format)


def _triangle(A: Any, k: int, format: Any, side: Function) -> Any:
    whole = made(_family_of((A,)), "coo", A)
    rows, columns, _ = whole._triplets()
    return whole._selected(side(columns - rows, k), whole._padded).asformat(format)


@rewrites(sp.tril)
def _tril(A: Any, k: int = 0, format: Any = None) -> Any:
    return _triangle(A, k, format, np.less_equal)


@rewrites(sp.triu)
def _triu(A: Any, k: int = 0, format: Any = None) -> Any:
    return _triangle(A, k, format, np.greater_equal)


class _Pile:
    """The entries of blocks, each moved to its place."""

    def __init__(self, family: Any) -> None:
        self.family, self.padded = family, False
        self.parts: tuple[list[NDArray], ...] = [], [], []

    def add(self, block: Any, top: Any, left: Any) -> None:
        (rows, columns, values), kind = block._triplets(), block._index_dtype.type
        for part, x in zip(self.parts, (rows + kind(top), columns + kind(left), values)):
            part.append(x)
        self.padded |= block._padded

    def joined(self, shape: Any, format: Any, dtype: Any) -> Any:
        rows, columns, values = [np.concatenate(part) for part in self.parts]
        triplets = rows, columns, values if dtype is None else values.astype(dtype)
        whole = self.family._assembled_as("coo", triplets, checked_shape(shape), rows.dtype, self.padded)
        return whole.asformat(format)


def _as_block(family: Any, x: Any) -> Any:
    return x if isinstance(x, Sparse) and x.format in ("csc", "csr") else made(family, "coo", x)


def _common_format(blocks: Any) -> Any:
    """Blocks that are all CSR give CSR, and so for CSC."""
    for format in ("csr", "csc"):
        is_common = True
        for x in blocks:
            is_common &= isinstance(x, Sparse) and x.format == format
        if is_common:
            return format
    return None


def _starts(blocks: Any, axis: int) -> list[int]:
    """Of each line of blocks, and then the end of the last."""
    starts = [0]
    for line in blocks:
        extents = [x.shape[axis] for x in line if x is not None]
        if any([n != extents[0] for n in extents]):
            raise ValueError("the blocks have incompatible dimensions")
        starts.append(starts[-1] + (extents[0] if extents else 0))
    return starts


def _tiled(family: Any, blocks: Any, format: Any, dtype: Any) -> Any:
    given = tuple([tuple(line) for line in blocks])
    if any([len(line) != len(given[0]) for line in given]):
        raise ValueError("`blocks` must be a grid of rows and columns")
    every = tuple([x for line in given for x in line])
    pile = _Pile(family or _family_of(every))
    lines = tuple([tuple([None if x is None else _as_block(pile.family, x) for x in line]) for line in given])
    tops, lefts = _starts(lines, 0), _starts(tuple(zip(*lines)), 1)
    for line, top in zip(lines, tops):
        for block, left in zip(line, lefts):
            if block is not None:
                pile.add(block, top, left)
    return pile.joined((tops[-1], lefts[-1]), format or _common_format(every), dtype)


@rewrites(sp.bmat)
def _bmat(blocks: Any, format: Any = None, dtype: Any = None) -> Any:
    return _tiled(None, blocks, format, dtype)


@rewrites(sp.block_array)
def _block_array(blocks: Any, *, format: Any = None, dtype: Any = None) -> Any:
    return _tiled(AsArray, blocks, format, dtype)


def _stacked(blocks: Any, axis: int, format: Any, dtype: Any) -> Any:
    """There may be any number of blocks, known only at run time."""
    pile, end, across = _Pile(_family_of(blocks)), 0, -1
    for x in blocks:
        block = _as_block(pile.family, x)
        if across not in (-1, block.shape[1 - axis]):
            raise ValueError("the blocks have incompatible dimensions")
        pile.add(block, *((0, end) if axis else (end, 0)))
        end, across = end + block.shape[axis], block.shape[1 - axis]
    return pile.joined((across, end) if axis else (end, across), format or _common_format(blocks), dtype)


@rewrites(sp.hstack)
def _hstack(blocks: Any, format: Any = None, dtype: Any = None) -> Any:
    return _stacked(blocks, 1, format, dtype)


@rewrites(sp.vstack)
def _vstack(blocks: Any, format: Any = None, dtype: Any = None) -> Any:
    return _stacked(blocks, 0, format, dtype)


@rewrites(sp.block_diag)
def _block_diag(mats: Any, format: Any = None, dtype: Any = None) -> Any:
    pile, m, n = _Pile(_family_of(mats)), 0, 0
    for x in mats:
        if isinstance(x, np.ndarray):  # SciPy keeps an array's zeros
            rows, columns = np.indices(np.asarray(x).shape, np.int32)
            block = pile.family.coo(np.ravel(x), (rows.ravel(), columns.ravel()), x.shape, False)
        else:
            block = _as_block(pile.family, x if isinstance(x, Sparse) else np.atleast_2d(as_dense(x)))
        pile.add(block, m, n)
        m, n = m + block.shape[0], n + block.shape[1]
    return pile.joined((m, n), format, dtype)
