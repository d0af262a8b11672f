"""Make NumPy's arrays of what a module gave, sharing memory with the arguments and each other as Python's would."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tanjit.analysis.alias import AliasClass
from tanjit.backends.stablehlo.module import Leaf, ListResult, Module, Outlet, RefResult, Result, strides_of

NDArray = np.ndarray[Any, Any]


@dataclass(eq=False)
class _Piece:
    """An array with its place, in elements. It is replaced once its neighbours are known."""

    array: NDArray
    address: int
    strides: Sequence[int]
    part: bool | None = None

    @property
    def ends(self) -> tuple[int, int]:
        reaches = [stride * (n - 1) for stride, n in zip(self.strides, self.array.shape)]
        return self.address + sum(min(k, 0) for k in reaches), self.address + sum(max(k, 0) for k in reaches)

    def within(self, base: NDArray, address: int) -> NDArray:
        """The view of `base`, whose first element has that address."""
        if self.part is None and (address, base.shape, strides_of(base)) == (
            self.address,
            self.array.shape,
            self.strides,
        ):
            return base
        size, writeable = base.itemsize, base.flags.writeable
        corner = as_strided(base, (2,), ((self.address - address) * size,), writeable=writeable)[1:]
        view = as_strided(corner, self.array.shape, [k * size for k in self.strides], writeable=writeable)
        return view if self.part is None else view.imag if self.part else view.real


def _copied(data: NDArray, strides: Sequence[int]) -> NDArray:
    order = sorted(range(data.ndim), key=lambda axis: -abs(strides[axis]) if strides and all(strides) else 0)
    return data.transpose(order).copy().transpose(np.argsort(order)) if order != sorted(order) else data.copy()


class HostResults:
    def __init__(self, module: Module, outputs: Sequence[Any], inputs: Sequence[Any], groups: Mapping[int, AliasClass]):
        self.module, self.outputs, self.inputs, self.groups = module, [np.asarray(x) for x in outputs], inputs, groups
        self.pieces: defaultdict[AliasClass, list[_Piece]] = defaultdict(list)

    def all(self) -> list[Any]:
        results = [self._result(x, ()) for x in self.module.results]
        for group, pieces in self.pieces.items():
            self._place(group, pieces)
        return _settled(results) if self.pieces else results

    def _leaf(self, leaf: Leaf, row: tuple[int, ...]) -> Any:
        return self.outputs[leaf.index][row] if isinstance(leaf, Outlet) else leaf

    def _result(self, result: Result, row: tuple[int, ...]) -> Any:
        if isinstance(result, ListResult):
            table, slot = self.module.tables[result.group], int(self._leaf(result.slot, row))
            lengths = np.atleast_1d(self._leaf(table.lengths, ()))
            rows = range(slot * table.capacity, slot * table.capacity + lengths[slot])
            return [tuple(self._result(x, (k,)) for x in table.fields) for k in rows]
        if not isinstance(result, RefResult):
            return None if result is None else self._leaf(result, row)
        extents, strides = ([int(self._leaf(k, row)) for k in part] for part in (result.extents, result.strides))
        address = 0 if result.address is None else int(self._leaf(result.address, row))
        if result.data is None:
            pool = self.outputs[self.module.pools[result.group].index]
            data = as_strided(pool[address:], extents, [k * pool.itemsize for k in strides])
        else:
            corner: Any = (*map(slice, extents), ...)
            data = np.asarray(self._leaf(result.data, row))[corner]
        if result.address is None or not data.size:
            return _copied(data, strides)
        self.pieces[result.group].append(piece := _Piece(data, address, strides, result.part))
        return piece

    def _place(self, group: AliasClass, pieces: list[_Piece]) -> None:
        arguments = [(self.inputs[k], at) for k, at in self.module.addresses.items() if self.groups[k] is group]
        spans = [(x, at, _Piece(x, at, strides_of(x)).ends) for x, at in arguments if x.size]
        clusters: list[list[_Piece]] = []
        reached = -1
        for piece in sorted(pieces, key=lambda piece: piece.ends):
            low, high = piece.ends
            around = [(x, at) for x, at, (first, last) in spans if first <= low and high <= last]
            if around:
                piece.array = piece.within(*max(around, key=lambda x: (piece.within(*x) is x[0], x[0].flags.writeable)))
                continue
            if low > reached:
                clusters.append([])
            clusters[-1].append(piece)
            reached = max(reached, high)
        for cluster in clusters:
            _share(cluster)


def _share(pieces: Sequence[_Piece]) -> None:
    first = pieces[0]
    if len({(x.address, x.array.shape, tuple(x.strides), x.part) for x in pieces}) == 1:
        copy = _copied(first.array, first.strides)
        for piece in pieces:
            piece.array = copy
        return
    low, high = first.ends[0], max(piece.ends[1] for piece in pieces)
    dtype = first.array.dtype if first.part is None else np.result_type(first.array.dtype, np.complex64)
    buffer = np.zeros(high - low + 1, dtype)
    for piece in pieces:
        view = piece.within(buffer, low)
        view[...], piece.array = piece.array, view


def _settled(x: Any) -> Any:
    return type(x)(map(_settled, x)) if type(x) in (list, tuple) else x.array if isinstance(x, _Piece) else x
