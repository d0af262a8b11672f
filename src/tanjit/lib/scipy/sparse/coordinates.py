"""COO, and the arrays of one axis that a row or a column of a sparse array is."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

from tanjit.lib.derivatives import varies
from tanjit.lib.python.collections import imitates
from tanjit.lib.scipy.sparse.arithmetic import Arithmetic
from tanjit.lib.scipy.sparse.base import (
    IN_PYTHON,
    FlatData,
    Shape,
    Sparse,
    Triplets,
    as_dense,
    checked_shape,
    is_scalar,
)
from tanjit.lib.scipy.sparse.families import AsArray, AsMatrix, sparse_class
from tanjit.lib.scipy.sparse.kernels import Entries
from tanjit.lib.scipy.sparse.patterns import alike, taken
from tanjit.lib.signatures import NDArray
from tanjit.lib.staging import refuse

COMPILED = True
_ATTRIBUTES = {"_data": "data", "_coords": "coords", "_shape": "_shape", "_padded": False}


class Coordinates(Arithmetic, FlatData):
    format = "coo"

    def __init__(self, data: NDArray, coords: tuple[NDArray, NDArray], shape: Shape, padded: bool) -> None:
        self._data, self._coords, self._shape, self._padded = data, coords, shape, padded

    @classmethod
    def _of_triplets(cls, triplets: Triplets, shape: Shape, dtype: Any, padded: bool) -> Any:
        rows, columns, values = triplets
        return cls(values, (rows.astype(dtype, copy=False), columns.astype(dtype, copy=False)), shape, padded)

    def as_original(self) -> Any:
        return self._original(coords=self._coords, has_canonical_format=False)

    @property
    def coords(self) -> Any:
        return self._raw(self._coords)

    @coords.setter
    def coords(self, coords: tuple[NDArray, NDArray]) -> None:
        self._coords = self._raw(coords)

    @property
    def row(self) -> Any:
        return self.coords[0]

    @row.setter
    def row(self, rows: NDArray) -> None:
        self.coords = np.asarray(rows, self._index_dtype), self._coords[1]

    @property
    def col(self) -> Any:
        return self.coords[1]

    @col.setter
    def col(self, columns: NDArray) -> None:
        self.coords = self._coords[0], np.asarray(columns, self._index_dtype)

    @property
    def has_canonical_format(self) -> bool:
        refuse("`has_canonical_format` can't be compiled", IN_PYTHON)

    def _entries(self) -> Entries:
        return Entries("coo", self._data, self._coords, self.shape)

    def _triplets(self) -> Triplets:
        return alike(self._coords[0], self._data), alike(self._coords[1], self._data), self._data

    def _with_data(self, data: NDArray) -> Any:
        return self._family.coo(data, (self._coords[0].copy(), self._coords[1].copy()), self.shape, self._padded)

    def _in_family(self, family: Any) -> Any:
        return family.coo(self._data, self._coords, self.shape, self._padded)

    def _transposed(self) -> Any:
        return self._family.coo(self._data, self._coords[::-1], self.shape[::-1], self._padded)

    def _summed(self) -> Any:
        return self.tocsr().tocoo(copy=False)

    def _selected(self, keep: NDArray, padded: bool) -> Any:
        places, (rows, columns, values) = np.flatnonzero(keep), self._triplets()
        return self._family.coo(
            taken(values, places), (taken(rows, places), taken(columns, places)), self.shape, padded
        )

    def _become(self, other: Coordinates) -> None:
        self._data, self._coords, self._padded = other._data, other._coords, other._padded

    def sum_duplicates(self) -> None:
        self._become(self._summed())

    def eliminate_zeros(self) -> None:
        is_varying = varies(self._data)
        self._become(self._selected((self._data != 0) | is_varying, is_varying and not self._data.all()))

    def _set_diagonal(self, rows: NDArray, columns: NDArray, values: NDArray, k: int) -> None:
        i, j, _ = self._triplets()
        rest = self._selected((j - i != k) | (np.minimum(i, j) >= len(values)), self._padded)._triplets()
        joined = np.concatenate((rest[0], rows)), np.concatenate((rest[1], columns)), np.concatenate((rest[2], values))
        self._become(self._assembled("coo", joined, self.shape))


@sparse_class(_ATTRIBUTES)
class CooArray(AsArray, Coordinates):
    pass


@sparse_class(_ATTRIBUTES)
class CooMatrix(AsMatrix, Coordinates):
    pass


def from_dense(family: Any, x: NDArray) -> Any:
    shape, is_varying = checked_shape(x.shape), varies(x)
    rows, columns = np.nonzero((x != 0) | is_varying)
    triplets = rows, columns, x[rows, columns]
    return family._assembled_as("coo", triplets, shape, np.int32, is_varying and not x.all())


@imitates(scipy.sparse.coo_array)
class Vector:
    __array_priority__ = Sparse.__array_priority__
    format, ndim = "coo", 1

    def __init__(self, row: Any) -> None:
        self._row = row

    def as_original(self) -> Any:
        return None if self._row.data is None else self._row.reshape(self._row.shape[1:])

    @property
    def shape(self) -> tuple[int]:
        return (self._row.shape[1],)

    @property
    def dtype(self) -> Any:
        return self._row.dtype

    @property
    def nnz(self) -> Any:
        return self._row.nnz

    @property
    def data(self) -> Any:
        return self._row.data

    @property
    def col(self) -> Any:
        return self._row.col

    @property
    def coords(self) -> Any:
        return (self._row.col,)

    @property
    def T(self) -> Vector:
        return self

    def toarray(self) -> Any:
        return self._row.toarray()[0]

    def todense(self) -> Any:
        return self.toarray()

    def sum(self) -> Any:
        return self._row.sum()

    def nonzero(self) -> Any:
        return self._row.nonzero()[1:]

    def dot(self, other: Any) -> Any:
        return self @ other

    def __matmul__(self, other: Any) -> Any:
        return (self._row @ as_dense(other))[0]

    def __rmatmul__(self, other: Any) -> Any:
        return self @ as_dense(other).T

    def __mul__(self, other: Any) -> Vector:
        if not is_scalar(other):
            refuse("a sparse array of one axis can be multiplied only by a number", "Use `toarray`.")
        return Vector(self._row * other)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Vector:
        return self.__mul__(1 / other)

    def __neg__(self) -> Vector:
        return Vector(-self._row)
