"""LIL, for a matrix that is filled in item by item. One that comes from outside is converted at each call."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

from tanjit.lib.derivatives import varies
from tanjit.lib.python.collections import ORIGINALS
from tanjit.lib.scipy.sparse.base import Shape, Sparse, Triplets, is_scalar
from tanjit.lib.scipy.sparse.families import AsArray, AsMatrix, sparse_class
from tanjit.lib.scipy.sparse.indexing import Indexable
from tanjit.lib.scipy.sparse.kernels import Entries
from tanjit.lib.scipy.sparse.patterns import taken
from tanjit.lib.signatures import Function, NDArray
from tanjit.lib.staging import is_known_empty, refuse, run_time_list

COMPILED = True
_OWNER, _COLUMN, _NEXT, _LEFT, _RIGHT = range(5)
"""The fields of a node. Its owner is its row plus one, or zero while the matrix does not store it. `_NEXT` chains
the nodes of a row."""


class _Trees:
    """A digital search tree for each row, which branches on the bits of the column. So none is deeper than 31.

    Node `i` is the head of row `i`. No link leads to a head, so node 0 also stands for none, and its value is zero.
    """

    PATTERN = ("nodes", "count")

    def __init__(self, rows: int, room: int, dtype: Any) -> None:
        self.count = rows + 1
        self.nodes = np.zeros((self.count + room, _RIGHT + 1), np.int64)
        self.values = np.zeros(self.count + room, dtype)

    def find(self, i: int, j: int) -> tuple[int, int, int]:
        """The node of an entry, with the parent and the side that lead to it."""
        nodes, parent, side, bits = self.nodes, i, _LEFT, j
        node = int(nodes[i, _LEFT])
        while node and nodes[node, _COLUMN] != j:
            parent, side, bits = node, _LEFT + (bits & 1), bits >> 1
            node = int(nodes[parent, side])
        return node, parent, side

    def place(self, i: int, j: int, is_stored: Any) -> int:
        """The node to write an entry's value to. There must be room for one more."""
        node, parent, side = self.find(i, j)
        if is_stored and not node:
            node, self.count = self.count, self.count + 1
            self.nodes[parent, side], self.nodes[node, _COLUMN] = node, j
            self.nodes[i, _NEXT], self.nodes[node, _NEXT] = node, self.nodes[i, _NEXT]
        self.nodes[node, _OWNER] = i + 1 if is_stored else 0
        return node

    def reserve(self, more: int) -> None:
        if self.count + more > len(self.values):
            self.nodes, self.values = _longer(self.nodes, self.count + more), _longer(self.values, self.count + more)

    def stored(self) -> NDArray:
        return np.flatnonzero(self.nodes[: self.count, _OWNER])

    def in_rows(self, rows: NDArray) -> tuple[NDArray, NDArray]:
        """The entries of these: which row each is in, and its node."""
        found = run_time_list((0, 0))
        for k in range(len(rows)):
            node = int(self.nodes[rows[k], _NEXT])
            while node:
                if self.nodes[node, _OWNER]:
                    found.append((k, node))
                node = int(self.nodes[node, _NEXT])
        pairs = np.array(found)[1:]
        return pairs[:, 0], pairs[:, 1]


def _longer(x: NDArray, least: int) -> NDArray:
    made = np.zeros((2 * least, *x.shape[1:]), x.dtype)
    made[: len(x)] = x
    return made


class _Lists(Indexable):
    format = "lil"

    @staticmethod
    def lent(original: Any, name: str, *default: Any) -> Any:
        """An attribute that we lack may share its lists. So it is marked as changed, and Python takes it over."""
        vars(original)["_shape"] = (*original.shape,)
        return getattr(original, name, *default)

    @property
    def rows(self) -> Any:
        refuse("the `rows` and the `data` of a LIL matrix can't be compiled", "Index it, or use `tocsr`.")

    data = rows

    @property
    def _index_dtype(self) -> Any:
        return np.dtype(np.int32)

    def _entries(self) -> Entries:
        rows, columns, values = self._triplets()
        return Entries("coo", values, (rows, columns), self.shape, is_trusted=True)

    def _mapped(self, function: Function) -> Any:
        rows, columns, values = self._triplets()
        return self._assembled("lil", (rows, columns, function(values)), self.shape)

    def _transposed(self) -> Any:
        rows, columns, values = self._triplets()
        return self._assembled("lil", (columns, rows, values), self.shape[::-1])

    def _for_arithmetic(self) -> Any:
        return self.tocsr()

    def tocoo(self, copy: bool = False) -> Any:
        return self.tocsr().tocoo(copy=False)

    def __truediv__(self, other: Any) -> Any:
        return self._mapped(lambda x: x / other) if is_scalar(other) else self.tocsr() / other

    def __iadd__(self, other: Any) -> Any:
        self[:, :] = self + other
        return self

    def __isub__(self, other: Any) -> Any:
        self[:, :] = self - other
        return self

    def __imul__(self, other: Any) -> Any:
        if not is_scalar(other):
            return NotImplemented
        self[:, :] = self.multiply(other)
        return self

    def __itruediv__(self, other: Any) -> Any:
        if not is_scalar(other):
            return NotImplemented
        self[:, :] = self / other
        return self


class Lists(_Lists):
    def __init__(self, trees: _Trees, shape: Shape) -> None:
        self._trees, self._shape = trees, shape

    @classmethod
    def _of_triplets(cls, triplets: Triplets, shape: Shape, dtype: Any, padded: bool) -> Any:
        rows, columns, values = triplets
        trees = _Trees(shape[0], len(values), values.dtype)
        for k in () if is_known_empty(values) else range(len(values)):
            trees.values[trees.place(int(rows[k]), int(columns[k]), True)] += values[k]
        return cls(trees, shape)

    def as_original(self) -> Any:
        if self._trees.nodes is None:
            return None
        nodes = self._trees.nodes[places := self._trees.stored()]
        coords = nodes[:, _OWNER] - 1, nodes[:, _COLUMN]
        return ORIGINALS[type(self)](scipy.sparse.csr_array((self._data[places], coords), self.shape))

    @property
    def _data(self) -> NDArray:  # type: ignore[override]
        return self._trees.values

    @property
    def _padded(self) -> bool:  # type: ignore[override]
        return varies(self._data) and not taken(self._data, self._trees.stored()).all()

    def _in_family(self, family: Any) -> Any:
        return family.lil(self._trees, self.shape)

    def _in_rows(self, major: NDArray | None) -> Triplets:
        nodes = self._trees.nodes
        if major is None:
            places = self._trees.stored()
            return taken(nodes[:, _OWNER], places) - 1, taken(nodes[:, _COLUMN], places), places
        owners, places = self._trees.in_rows(major)
        return owners, taken(nodes[:, _COLUMN], places), places

    def _triplets(self) -> Triplets:
        rows, columns, places = self._in_rows(None)
        return rows, columns, taken(self._data, places)

    def _value(self, major: int, minor: int) -> Any:
        return self._data[self._trees.find(major, minor)[0]]

    def _put(self, i: int, j: int, value: Any) -> None:
        self._trees.reserve(1)
        node = self._trees.place(i, j, bool(value != 0) | varies(value))
        self._data[node] = value

    def _assign(self, rows: NDArray, columns: NDArray, values: NDArray) -> None:
        """The search is a loop of its own, which has no floats and so no tape."""
        is_stored, nodes = (values != 0) | varies(values), np.empty(len(values), np.int64)
        self._trees.reserve(int(np.count_nonzero(is_stored)))
        for k in range(len(values)):
            nodes[k] = self._trees.place(int(rows[k]), int(columns[k]), is_stored[k])
        self._data[nodes] = values

    def _clear(self, row: Any, column: Any) -> bool:
        nodes = self._block(row, column)[0][2]
        self._trees.nodes[nodes, _OWNER], self._data[nodes] = 0, 0
        return True

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(value, Sparse) and self._covers(key, value):
            (rows, columns, values), self._trees = value.tocsr()._triplets(), _Trees(self.shape[0], 0, self.dtype)
            self._assign(rows, columns, values.astype(self.dtype))
        else:
            super().__setitem__(key, value)

    def _covers(self, key: Any, value: Sparse) -> bool:
        is_whole = isinstance(key, tuple) and all([isinstance(x, slice) and x == slice(None) for x in key])
        return is_whole and value.shape == self.shape

    def _set_diagonal(self, rows: NDArray, columns: NDArray, values: NDArray, k: int) -> None:
        self._assign(rows, columns, values)


class _Given(_Lists):
    """It can only be read. Python makes a change, and then keeps the matrix."""

    IS_COPY = True
    _rows: Any

    def as_original(self) -> Any:
        return ORIGINALS[type(self)](self._rows)

    @property
    def _shape(self) -> Any:  # type: ignore[override]
        return self._rows.shape

    @property
    def _data(self) -> Any:  # type: ignore[override]
        return self._rows._data

    _padded = False

    def _in_family(self, family: Any) -> Any:
        self._refuse()

    def _in_rows(self, major: NDArray | None) -> Any:
        return self._rows._in_rows(major)

    def _entries(self) -> Any:
        return self._rows._entries()

    def _triplets(self) -> Any:
        return self._rows._triplets()

    def _value(self, major: int, minor: int) -> Any:
        return self._rows._value(major, minor)

    def _refuse(self, *args: Any) -> None:
        refuse("a LIL matrix that was made outside compiled code can only be read there", "Change its `copy`.")

    __setitem__ = setdiag = _refuse  # type: ignore[assignment]


@sparse_class({})
class LilArray(AsArray, Lists):
    pass


@sparse_class({})
class LilMatrix(AsMatrix, Lists):
    pass


@sparse_class({"_rows": scipy.sparse.lil_array.tocsr}, makes=False)
class GivenLilArray(AsArray, _Given):
    pass


@sparse_class({"_rows": scipy.sparse.lil_matrix.tocsr}, makes=False)
class GivenLilMatrix(AsMatrix, _Given):
    pass
