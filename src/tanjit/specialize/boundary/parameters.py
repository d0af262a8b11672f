"""The program's parameters. Each has a source, an assumption that the entry point tests, and a value in this call."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from tanjit.core.boundary import dlpack
from tanjit.core.boundary.interface import Assumption, Input, Source
from tanjit.core.builder import Builder
from tanjit.core.nodes import Value
from tanjit.core.symbolic.affine import INT_MAX, INT_MIN, MAX_EXTENT, Affine, Atom
from tanjit.core.types import STATIC_EXTENT, Layout, Ref, Scalar, c_order, is_writable
from tanjit.lib.values import Array, Num, Number, canonical, dtype_of, is_weak

_MODEST = 2**31
"""An input that is smaller than this is assumed to stay so, which proves that arithmetic on indices can't overflow."""


def _layout_of(array: np.ndarray[Any, Any]) -> Layout:
    plain = c_order(array.ndim)
    if array.flags.c_contiguous:
        return Layout.packed(plain)
    order = tuple(sorted(plain, key=lambda axis: -abs(array.strides[axis])))
    dense = array.transpose(order).flags.c_contiguous
    return Layout(order, dense or array.strides[order[-1]] == array.itemsize, dense)


class Parameters:
    def __init__(self, b: Builder, assumptions: list[Assumption]) -> None:
        self.b, self.assumptions = b, assumptions
        self.examples: list[Any] = []
        """The value of each parameter of the program in this call."""
        self.sources: list[Source] = []

    def overlapping(self) -> tuple[tuple[int, int], ...]:
        """The pairs of parameters that may share memory in this call."""
        arrays = sorted(
            (*dlpack.bounds_of(x), k) for k, x in enumerate(self.examples) if isinstance(x, np.ndarray) and x.size
        )
        pairs, earlier = [], list[tuple[int, int]]()
        for start, end, k in arrays:
            earlier = [(last, j) for last, j in earlier if last > start]
            pairs += [(min(j, k), max(j, k)) for _, j in earlier]
            earlier.append((end, k))
        return tuple(sorted(pairs))

    def _parameter(self, assumption: Input, x: object, extents: list[Affine] | None = None) -> Value:
        self.assumptions.append(assumption)
        self.examples.append(x)
        self.sources.append(assumption.source)
        return self.b.parameter(self.b.root, assumption.type, extents)

    def _atom(self, axis: int | None, example: int, low: int, high: int) -> Affine:
        if abs(example) <= _MODEST:
            low, high = max(low, -_MODEST), _MODEST
        return Affine.of(Atom(len(self.examples), axis, low, high, example))

    def address(self, source: Source, x: object) -> Number:
        """An object as a number that only Python can make use of. Another of its class needs no new version."""
        given = Input(source, type(x), Scalar(np.dtype(np.uint64)), by_address=True)
        if given not in self.assumptions:
            self._parameter(given, np.uint64(id(x)))
        k = [x for x in self.assumptions if isinstance(x, Input)].index(given)
        return Number(self.b.root.parameters[k], weak=False)

    def _number(self, source: Source, x: Num) -> Number:
        dtype = dtype_of(x)
        form = self._atom(None, int(cast(int, x)), INT_MIN, INT_MAX) if dtype == np.int64 else None
        value = self._parameter(Input(source, type(x), Scalar(dtype)), dtype.type(x))
        if form:
            value.form = form
        return Number(value, is_weak(x))

    def _array(self, source: Source, x: np.ndarray[Any, Any]) -> Array:
        extents = [
            Affine(n) if n <= STATIC_EXTENT else self._atom(k, n, STATIC_EXTENT + 1, MAX_EXTENT)
            for k, n in enumerate(x.shape)
        ]
        ref = Ref(canonical(x.dtype), tuple(n.static for n in extents), _layout_of(x))
        return Array(self._parameter(Input(source, type(x), ref, is_writable(x)), x, extents), is_writable(x))
