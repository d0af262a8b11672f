"""The kernel of a matrix product, for operands of any strides.

A group of `tile` by `tile` work-items makes a block of the result, `ROWS` by `COLUMNS` elements to each of them. It
walks along the shared axis, and brings a strip of each operand at a time into local memory. Past the edges a strip
holds zeros.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

from tanjit.backends.gpu.writer import LOCAL, KernelWriter
from tanjit.backends.llvm import arithmetic
from tanjit.backends.llvm.text import YES, V, literal
from tanjit.backends.llvm.values import Slots, Strided, address, load_element, store_element
from tanjit.core import elementwise as ew
from tanjit.core.types import DType, Scalar

ROWS, COLUMNS = 2, 2
LARGEST_TILE = 16


def largest_tile(side: int, local_bytes: int) -> int:
    """For a device whose groups can be a square of this side, with strips of the largest dtype."""
    return 1 << max(min(LARGEST_TILE, side, math.isqrt(local_bytes // (16 * (ROWS + COLUMNS)))).bit_length() - 1, 0)


class _Strip:
    """A matrix in local memory. It has its own type, since a driver makes slow code of offsets in bytes there."""

    def __init__(self, w: KernelWriter, name: str, rows: int, columns: int, dtype: DType) -> None:
        element = arithmetic.element_of(dtype)
        self.w, self.dtype = w, dtype
        self.row = f"[{columns} x [2 x {element}]]" if dtype.kind == "c" else f"[{columns} x {element}]"
        self.memory = w.module.local_memory(f"{name}.{dtype}", self.row, rows)

    def _place(self, i: V | int, j: V | int) -> V:
        row, column = self.w.alike(i, j)
        return self.w.let(f"getelementptr inbounds {self.row}, {self.memory}, {row}, {column}", LOCAL)

    def get(self, i: V | int, j: V | int) -> Any:
        return load_element(self.w, self._place(i, j), self.dtype)

    def bring(self, i: V, j: V, source: Strided, top: V, left: V, *, at_edge: bool) -> None:
        w, at = self.w, (self.w.add(top, i), self.w.add(left, j))
        found = Slots(w, [Scalar(self.dtype)], [arithmetic.constant(0, self.dtype)])
        with w.when(_is_inside(w, source, at) if at_edge else YES):
            found.set([load_element(w, address(w, source, at), self.dtype)])
        store_element(w, self._place(i, j), found.get()[0], self.dtype)


def emit(w: KernelWriter, out: Strided, a: Strided, b: Strided, *, dtype: DType, tile: int) -> None:
    of_a, of_b = _Strip(w, "left", ROWS * tile, tile, dtype), _Strip(w, "right", tile, COLUMNS * tile, dtype)
    x, y = w.ask("local_id", 0), w.ask("local_id", 1)
    rows, columns = [w.add(y, k * tile) for k in range(ROWS)], [w.add(x, k * tile) for k in range(COLUMNS)]
    top, left = w.mul(w.ask("group_id", 1), ROWS * tile), w.mul(w.ask("group_id", 0), COLUMNS * tile)
    corner = w.add(top, ROWS * tile - 1), w.add(left, COLUMNS * tile - 1)
    totals = Slots(w, [Scalar(dtype)] * (ROWS * COLUMNS), [arithmetic.constant(0, dtype)] * (ROWS * COLUMNS))
    with w.counting(literal(0), w.binary("sdiv", w.add(a.extents[1], tile - 1), tile)) as step:
        start = w.mul(step, tile)
        inside = w.both(_is_inside(w, out, corner), w.compare("sle", w.add(start, tile), a.extents[1]))
        for condition, at_edge in ((inside, False), (w.invert(inside), True)):  # most strips need no tests
            with w.when(condition):
                for i in rows:
                    of_a.bring(i, x, a, top, start, at_edge=at_edge)
                for j in columns:
                    of_b.bring(y, j, b, start, left, at_edge=at_edge)
        w.barrier()
        sums = totals.get()
        for k in range(tile):
            factors = itertools.product([of_a.get(i, k) for i in rows], [of_b.get(k, j) for j in columns])
            sums = [_plus_product(w, dtype, total, *pair) for total, pair in zip(sums, factors)]
        totals.set(sums)
        w.barrier()
    for (i, j), total in zip(itertools.product(rows, columns), totals.get()):
        at = w.add(top, i), w.add(left, j)
        with w.when(_is_inside(w, out, at)):
            store_element(w, address(w, out, at), total, dtype)


def _is_inside(w: KernelWriter, ref: Strided, at: tuple[V, V]) -> V:
    return w.both(*(w.compare("slt", k, n) for k, n in zip(at, ref.extents)))


def _plus_product(w: KernelWriter, dtype: DType, total: Any, p: Any, q: Any) -> Any:
    if dtype.kind == "f":
        return w.intrinsic("fma", p, q, total)
    return arithmetic.emit(w, ew.ADD, dtype, [total, arithmetic.emit(w, ew.MULTIPLY, dtype, [p, q])])
