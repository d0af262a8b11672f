"""Reading and assigning the items of a CSR, CSC or LIL matrix. Each costs what its rows hold, and not what all do."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.derivatives import varies
from tanjit.lib.scipy.sparse.arithmetic import Arithmetic
from tanjit.lib.scipy.sparse.base import IN_PYTHON, Sparse, Triplets, as_dense
from tanjit.lib.scipy.sparse.coordinates import Vector, from_dense
from tanjit.lib.scipy.sparse.patterns import match, taken
from tanjit.lib.signatures import NDArray
from tanjit.lib.staging import known, refuse

COMPILED = True


def _chosen(key: Any, n: int) -> Any:
    """An int or an array of them, in range and not negative. A slice stays as it is."""
    if isinstance(key, slice):
        return key
    if isinstance(key, int | np.integer) or (isinstance(key, np.ndarray) and key.ndim == 0):
        if not -n <= (i := int(key)) < n:
            raise IndexError(f"the index {i} is out of range for this sparse matrix")
        return i + n if i < 0 else i
    places = as_dense(key)
    if places.dtype.kind == "b" and places.ndim == 1:
        if len(places) != n:
            raise IndexError("a mask does not have the length of its axis")
        return np.flatnonzero(places)
    if places.dtype.kind == "b" or places.ndim not in (1, 2):
        refuse("this index of a sparse matrix can't be compiled", IN_PYTHON)
    places = places.astype(np.int64)
    if np.any((places < -n) | (places >= n)):
        raise IndexError("an index of a sparse matrix is out of range")
    return np.where(places < 0, places + n, places)


def _listed(key: Any, n: int) -> Any:
    """As a vector, or None for all."""
    if not isinstance(key, slice):
        return np.ravel(key)
    return None if key.start is None and key.stop is None and key.step is None else np.arange(*key.indices(n))


def _is_block(row: Any, column: Any) -> bool:
    """Whether each of the rows goes with each of the columns."""
    ranks = [x.ndim if isinstance(x, np.ndarray) else 0 for x in (row, column)]
    if ranks[0] < 2 or not ranks[1]:
        return ranks[0] + ranks[1] < 2
    return bool(known(row.shape[1] == 1 and (ranks[1] == 1 or len(column) == 1), "whether indices are an open mesh"))


class Indexable(Arithmetic):
    """A CSC matrix is indexed as its transpose: `major` is the axis that its `indptr` runs along."""

    def _swapped(self, major: Any, minor: Any) -> tuple[Any, Any]:
        return (minor, major) if self.format == "csc" else (major, minor)

    def _value(self, major: int, minor: int) -> Any:
        raise NotImplementedError

    def _in_rows(self, major: NDArray | None) -> Triplets:
        """For each entry of these, or of all: which of them it is in, its minor index, and its place in `_data`."""
        raise NotImplementedError

    def _put(self, i: int, j: int, value: Any) -> None:
        self._assign(np.full(1, i), np.full(1, j), np.full(1, value))

    def _assign(self, rows: NDArray, columns: NDArray, values: NDArray) -> None:
        raise NotImplementedError

    def _clear(self, row: Any, column: Any) -> bool:
        """Make a block zero, if the format has a way of its own."""
        return False

    def _keys(self, key: Any) -> tuple[Any, Any]:
        keys = key if isinstance(key, tuple) else (key,)
        if not 0 < len(keys) <= 2 or any([x is None or x is ... for x in keys]):
            refuse("this index of a sparse matrix can't be compiled", IN_PYTHON)
        return _chosen(keys[0], self.shape[0]), _chosen(keys[1], self.shape[1]) if len(keys) == 2 else slice(None)

    def _block(self, row: Any, column: Any) -> tuple[Triplets, Any]:
        """The rows and the columns in it of its entries, with their places in `_data`. And its shape."""
        (m, n), rows, columns = self.shape, _listed(row, self.shape[0]), _listed(column, self.shape[1])
        major, minor = self._swapped(rows, columns)
        owners, indices, places = self._in_rows(major)
        if minor is not None:
            found, indices = match(indices, minor)
            owners, places = taken(owners, found), taken(places, found)
        shape = m if rows is None else len(rows), n if columns is None else len(columns)
        return (*self._swapped(owners, indices), places), shape

    def __getitem__(self, key: Any) -> Any:
        row, column = self._keys(key)
        if isinstance(row, int) and isinstance(column, int):
            return self._value(*self._swapped(row, column))
        if not _is_block(row, column):
            return self._at_points(row, column)
        (rows, columns, places), shape = self._block(row, column)
        values = taken(self._data, places)
        if self._family.is_array and (isinstance(row, int) or isinstance(column, int)):
            along, length = (columns, shape[1]) if isinstance(row, int) else (rows, shape[0])
            return Vector(self._assembled("coo", (np.zeros_like(along), along, values), (1, length)))
        return self._assembled(self.format, (rows, columns, values), shape)

    def _at_points(self, row: Any, column: Any) -> Any:
        if not isinstance(row, np.ndarray) or not isinstance(column, np.ndarray):
            refuse("this index of a sparse matrix can't be compiled", IN_PYTHON)
        major, minor = self._swapped(*_broadcast(row, column))
        flat = np.empty(major.size, self.dtype)
        for k, (i, j) in enumerate(zip(major.ravel(), minor.ravel())):
            flat[k] = self._value(int(i), int(j))
        if major.ndim == 1 and self.format != "lil":
            return self._family._dense(flat)
        found = from_dense(self._family, np.atleast_2d(flat.reshape(major.shape)))
        return Vector(found) if major.ndim == 1 and self._family.is_array else found.asformat(self.format)

    def __setitem__(self, key: Any, value: Any) -> None:
        (m, n), (row, column) = self.shape, self._keys(key)
        if isinstance(row, int) and isinstance(column, int) and np.isscalar(value):
            self._put(row, column, self.dtype.type(value))
            return
        if (
            np.isscalar(value)
            and value == 0
            and not varies(value)
            and _is_block(row, column)
            and self._clear(row, column)
        ):
            return
        if isinstance(value, Sparse) and self.format != "lil":
            refuse("assigning one sparse matrix into another compiles only for LIL", "Use `tolil`, or `toarray`.")
        values = np.asarray(value.toarray() if isinstance(value, Sparse | Vector) else as_dense(value), self.dtype)
        if isinstance(row, slice) or isinstance(column, slice):
            row = np.arange(*row.indices(m)) if isinstance(row, slice) else np.ravel(row)
            row, column = row[:, None], np.arange(*column.indices(n)) if isinstance(column, slice) else column
        rows, columns = _broadcast(np.atleast_2d(row), np.atleast_2d(column))
        if values.ndim and values.size == rows.size and 1 in rows.shape and (values.ndim == 1 or 1 in values.shape):
            spread = values.reshape(rows.shape)
        else:
            spread = np.broadcast_to(values, rows.shape)
        self._assign(rows.ravel(), columns.ravel(), spread.flatten())

    def __iter__(self) -> Any:
        for i in range(self.shape[0]):
            yield self[i]


def _broadcast(row: NDArray, column: NDArray) -> Any:
    for m, n in zip(row.shape[::-1], column.shape[::-1]):
        if m != n and m != 1 and n != 1:
            raise IndexError("the arrays of rows and of columns don't broadcast to one shape")
    return np.broadcast_arrays(row, column)
