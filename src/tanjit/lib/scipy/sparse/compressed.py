"""CSR and CSC. Their indices need not be sorted, and an entry that is stored twice counts as the sum."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import SparseEfficiencyWarning

from tanjit.lib.derivatives import order, varies
from tanjit.lib.scipy.sparse.base import FlatData, Shape, Triplets
from tanjit.lib.scipy.sparse.families import AsArray, AsMatrix, sparse_class
from tanjit.lib.scipy.sparse.indexing import Indexable
from tanjit.lib.scipy.sparse.kernels import Entries
from tanjit.lib.scipy.sparse.patterns import added_at, alike, compress, select, spans, taken
from tanjit.lib.signatures import NDArray
from tanjit.lib.staging import known, refuse, warn_if

COMPILED = True
_MISSING, _REPEATED = -1, -2
_ATTRIBUTES = {"_data": "data", "_indices": "indices", "_indptr": "indptr", "_shape": "_shape", "_padded": False}
_EXPENSIVE = "a new entry changes the sparsity structure, which is expensive in CSR and CSC: build it as LIL"


class Compressed(Indexable, FlatData):
    def __init__(self, data: NDArray, indices: NDArray, indptr: NDArray, shape: Shape, padded: bool) -> None:
        self._data, self._indices, self._indptr, self._shape, self._padded = data, indices, indptr, shape, padded

    @classmethod
    def _of_triplets(cls, triplets: Triplets, shape: Shape, dtype: Any, padded: bool) -> Any:
        axis = int(cls.format == "csc")
        indptr, indices, slots = compress(triplets[axis], triplets[1 - axis], shape[axis], shape[1 - axis], dtype)
        return cls(added_at(alike(triplets[2], slots), slots, indices), indices, indptr, shape, padded)

    def as_original(self) -> Any:
        return self._original(indices=self._indices, indptr=self._indptr)

    @property
    def indices(self) -> Any:
        return self._raw(self._indices)

    @indices.setter
    def indices(self, indices: NDArray) -> None:
        self._indices = self._raw(np.asarray(indices))

    @property
    def indptr(self) -> Any:
        return self._raw(self._indptr)

    @indptr.setter
    def indptr(self, indptr: NDArray) -> None:
        self._indptr = self._raw(np.asarray(indptr))

    @property
    def nnz(self) -> int:
        return int(self.indptr[-1])

    def _entries(self) -> Entries:
        return Entries(
            "csr", self._data, (self._indices, self._indptr), self._swapped(*self.shape), self.format == "csc"
        )

    def _in_rows(self, major: NDArray | None) -> Triplets:
        indptr, indices = self._indptr, alike(self._indices, self._data)
        if len(indptr) != self._swapped(*self.shape)[0] + 1:
            raise ValueError("the `indptr` of a sparse matrix does not fit its shape")
        if major is None:
            owners, places = spans(indptr[:-1], indptr[1:], len(indices))
            return alike(owners, indices), indices, alike(places, indices)
        owners, places = spans(taken(indptr, major), taken(indptr[1:], major), len(indices))
        return owners, taken(indices, places), places

    def _triplets(self) -> Triplets:
        major, minor, _ = self._in_rows(None)
        return (*self._swapped(major.astype(minor.dtype, copy=False), minor), self._data)

    def _with_data(self, data: NDArray) -> Any:
        return self._like(self.format, data, self._indices.copy(), self._indptr.copy(), self.shape)

    def _like(self, format: str, data: NDArray, indices: NDArray, indptr: NDArray, shape: Shape) -> Any:
        return getattr(self._family, format)(data, indices, indptr, shape, self._padded)

    def _in_family(self, family: Any) -> Any:
        return getattr(family, self.format)(self._data, self._indices, self._indptr, self.shape, self._padded)

    def _transposed(self) -> Any:
        format = "csr" if self.format == "csc" else "csc"
        return self._like(format, self._data, self._indices, self._indptr, (self.shape[1], self.shape[0]))

    def _summed(self) -> Any:
        return self._converted(self.format)

    def _pruned(self, may_vary: Any = True) -> Any:
        """Without its zeros, but for those that have derivatives."""
        keep, padded = self._data != 0, False
        if order():
            spare = ~keep & may_vary & varies(self._data)
            keep, padded = keep | spare, bool(spare.any())
        return self._selected(keep, padded)

    def _selected(self, keep: NDArray, padded: bool) -> Any:
        indptr, indices, places = select(self._indptr, self._indices, keep)
        return getattr(self._family, self.format)(taken(self._data, places), indices, indptr, self.shape, padded)

    def tocoo(self, copy: bool = True) -> Any:
        return (self.copy() if known(copy, "`copy`") else self)._converted("coo")

    # Changes

    def _become(self, other: Compressed) -> None:
        """Unless the pattern stays as it is: then the arrays do too, and whatever shares them."""
        if not np.array_equal(self._indices, other._indices):
            self._data, self._indices, self._indptr = other._data, other._indices, other._indptr
        self._padded = other._padded

    def sum_duplicates(self) -> None:
        self._become(self._summed())

    def sort_indices(self) -> None:
        summed = self._summed()
        if len(summed._data) != len(self._data):
            refuse("`sort_indices` of a matrix with duplicates can't be compiled", "Use `sum_duplicates`.")
        self._become(summed)

    def sorted_indices(self) -> Any:
        (made := self.copy()).sort_indices()
        return made

    def eliminate_zeros(self) -> None:
        self._become(self._pruned())

    def _value(self, major: int, minor: int) -> Any:
        total = np.zeros(1, self.dtype)
        for k in range(self._indptr[major], self._indptr[major + 1]):
            if self._indices[k] == minor:
                total[0] += self._data[k]
        return total[0]

    def _stored_at(self, major: NDArray, minor: NDArray) -> NDArray:
        places = np.full(len(major), _MISSING)
        for p in range(len(major)):
            for k in range(self._indptr[major[p]], self._indptr[major[p] + 1]):
                if self._indices[k] == minor[p]:
                    places[p] = k if places[p] == _MISSING else _REPEATED
        return places

    def _assign(self, rows: NDArray, columns: NDArray, values: NDArray, warns: bool = True) -> None:
        major, minor = self._swapped(rows, columns)
        places = self._stored_at(major, minor)
        if np.any(places < 0):
            warn_if(warns and np.any(places == _MISSING), _EXPENSIVE, SparseEfficiencyWarning)
            owners, indices, _ = self._in_rows(None)
            pairs, count = (np.concatenate((owners, major)), np.concatenate((indices, minor))), len(indices)
            self._indptr, self._indices, slots = compress(*pairs, *self._swapped(*self.shape), self._index_dtype)
            self._data, places = added_at(self._data, slots[:count], self._indices), slots[count:].astype(np.int64)
        self._data[places] = values

    def _set_diagonal(self, rows: NDArray, columns: NDArray, values: NDArray, k: int) -> None:
        self._assign(rows, columns, values, warns=False)


@sparse_class(_ATTRIBUTES)
class CsrArray(AsArray, Compressed):
    format = "csr"


@sparse_class(_ATTRIBUTES)
class CsrMatrix(AsMatrix, Compressed):
    format = "csr"


@sparse_class(_ATTRIBUTES)
class CscArray(AsArray, Compressed):
    format = "csc"


@sparse_class(_ATTRIBUTES)
class CscMatrix(AsMatrix, Compressed):
    format = "csc"
