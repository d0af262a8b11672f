"""DIA. The entry in column `j` of the diagonal `offsets[d]` is `data[d, j]`. What is outside the matrix is ignored."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.scipy.sparse.arithmetic import Arithmetic
from tanjit.lib.scipy.sparse.base import Shape, Sparse, Triplets, is_scalar
from tanjit.lib.scipy.sparse.families import AsArray, AsMatrix, sparse_class
from tanjit.lib.scipy.sparse.kernels import Entries
from tanjit.lib.scipy.sparse.patterns import alike, compress, spans, taken
from tanjit.lib.signatures import Function, NDArray

COMPILED = True
_ATTRIBUTES = {"_data": "data", "_offsets": "offsets", "_shape": "_shape", "_padded": False}
_MIDDLE = 2**30


def _distinct(offsets: NDArray) -> tuple[NDArray, NDArray]:
    """In order, with the place of each among them."""
    _, found, slots = compress(np.zeros(len(offsets), np.int32), offsets + _MIDDLE, 1, 2 * _MIDDLE, np.int32)
    return found - _MIDDLE, slots


class Diagonals(Arithmetic):
    format = "dia"

    def __init__(self, data: NDArray, offsets: NDArray, shape: Shape) -> None:
        self._data, self._offsets, self._shape, self._padded = data, offsets, shape, False

    @classmethod
    def _of_triplets(cls, triplets: Triplets, shape: Shape, dtype: Any, padded: bool) -> Any:
        rows, columns, values = triplets
        offsets, slots = _distinct(columns - rows)
        data = np.zeros((len(offsets), np.max(columns, initial=-1) + 1), values.dtype)
        np.add.at(data, (slots, columns), values)
        return cls(data, offsets, shape)

    def as_original(self) -> Any:
        return self._original(offsets=self._offsets)

    @property
    def data(self) -> NDArray:
        return self._data

    @data.setter
    def data(self, data: NDArray) -> None:
        self._data = np.asarray(data)

    @property
    def offsets(self) -> NDArray:
        return self._offsets

    @offsets.setter
    def offsets(self, offsets: NDArray) -> None:
        self._offsets = np.asarray(offsets)

    def _entries(self) -> Entries:
        return Entries("dia", self._data, (self._offsets,), self.shape)

    def _columns(self, offset: Any) -> tuple[Any, Any]:
        """Where a diagonal starts and stops."""
        (m, n), offset = self.shape, np.int64(0) + offset
        return np.maximum(offset, 0), np.maximum(np.minimum(m + offset, min(n, self._data.shape[1])), 0)

    def _triplets(self) -> Triplets:
        if len(self._offsets) != len(self._data):
            raise ValueError("there must be one offset for each diagonal")
        owners, columns = spans(*self._columns(self._offsets), self.shape[1])
        values = taken(self._data.ravel(), owners.astype(np.int64) * self._data.shape[1] + columns)
        return columns - taken(self._offsets, owners), columns, values

    def _with_data(self, data: NDArray) -> Any:
        return self._family.dia(data, self._offsets.copy(), self.shape)

    def _in_family(self, family: Any) -> Any:
        return family.dia(self._data, self._offsets, self.shape)

    def _converted(self, format: str) -> Any:
        compressed = self._assembled("csc" if format == "csc" else "csr", self._triplets(), self.shape)._pruned()
        return compressed if compressed.format == format else compressed._converted(format)

    def _transposed(self) -> Any:
        data = np.zeros((len(self._offsets), self.shape[0]), self.dtype)
        for d, offset in enumerate(self._offsets):
            for j in range(*self._columns(offset)):
                data[d, j - offset] = self._data[d, j]
        return self._family.dia(data, -self._offsets, self.shape[::-1])

    def _combined(self, other: Sparse, operation: Function, *, needs_both: bool = False) -> Any:
        if isinstance(other, Arithmetic) and not isinstance(other, Diagonals) and operation is np.add:
            return other._combined(self, operation)
        if not isinstance(other, Diagonals) or operation not in (np.add, np.subtract):
            found = super()._combined(other, operation, needs_both=needs_both)
            return found.todia() if isinstance(other, Diagonals) and operation is np.multiply else found
        if self.shape != other.shape:
            raise ValueError("inconsistent shapes")
        offsets, slots = _distinct(np.concatenate((self._offsets, other._offsets)))
        ours, theirs = self._data, other._data
        data = np.zeros((len(offsets), max(ours.shape[1], theirs.shape[1])), np.result_type(ours, theirs))
        for d in range(len(ours)):
            data[slots[d], : ours.shape[1]] = ours[d]
        for d in range(len(theirs)):
            row = data[slots[len(ours) + d], : theirs.shape[1]]
            operation(row, theirs[d], out=row)
        return self._family.dia(data, offsets, self.shape)

    def _times_sparse(self, other: Sparse) -> Any:
        if not isinstance(other, Diagonals):
            return super()._times_sparse(other)
        offsets, slots = _distinct(np.add.outer(self._offsets, other._offsets).ravel())
        data = np.zeros((len(offsets), other.shape[1]), np.result_type(self._data, other._data))
        for a, left in enumerate(self._offsets):
            first, last = self._columns(left)
            for b, right in enumerate(other._offsets):
                (start, stop), slot = other._columns(right), slots[a * len(other._offsets) + b]
                for j in range(max(start, first + right), min(stop, last + right)):
                    data[slot, j] += self._data[a, j - right] * other._data[b, j]
        return self._family.dia(data, offsets, (self.shape[0], other.shape[1]))

    def multiply(self, other: Any) -> Any:
        found = super().multiply(other)
        return found if is_scalar(other) or isinstance(other, Sparse) else found.todia()

    def _set_diagonal(self, rows: NDArray, columns: NDArray, values: NDArray, k: int) -> None:
        (count, width), stop = self._data.shape, max(k, 0) + len(values)
        if k not in self._offsets:
            self._offsets = np.append(self._offsets, self._offsets.dtype.type(k))
        if len(self._offsets) > count or stop > width:
            data = np.zeros((len(self._offsets), max(width, stop)), self.dtype)
            data[:count, :width] = self._data
            self._data = data
        self._data[np.argmax(self._offsets == k), max(k, 0) : stop] = alike(values, columns)


@sparse_class(_ATTRIBUTES)
class DiaArray(AsArray, Diagonals):
    pass


@sparse_class(_ATTRIBUTES)
class DiaMatrix(AsMatrix, Diagonals):
    pass
