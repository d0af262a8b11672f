"""The kernel of a matrix product, for operands of any strides.

A group of `tile` by `tile` work-items makes a block of the result, `ROWS` rows to each of them. It walks along the
shared axis, and brings one tile of each operand at a time into local memory. Past the edges a tile holds zeros.
"""

from __future__ import annotations

from typing import Any

from tanjit.backends.llvm import arithmetic
from tanjit.backends.llvm.text import V, literal
from tanjit.backends.llvm.values import Slots, Strided, address, load_element, store_element
from tanjit.backends.spirv.writer import KernelWriter
from tanjit.core import elementwise as ew
from tanjit.core.types import DType, Scalar

ROWS = 4
LARGEST_TILE = 16


def local_bytes(tile: int, itemsize: int) -> int:
    return (ROWS + 1) * tile * tile * itemsize


def emit(w: KernelWriter, out: Strided, a: Strided, b: Strided, *, dtype: DType, tile: int) -> None:
    element, parts = arithmetic.element_of(dtype), 2 if dtype.kind == "c" else 1
    left = w.module.local_memory(f"left.{dtype}", element, parts * ROWS * tile * tile)
    right = w.module.local_memory(f"right.{dtype}", element, parts * tile * tile)
    x, y, zero = w.ask("local_id", 0), w.ask("local_id", 1), arithmetic.constant(dtype.type(0), dtype)
    own_rows = [w.add(y, r * tile) for r in range(ROWS)]
    top, column = w.mul(w.ask("group_id", 1), ROWS * tile), w.ask("global_id", 0)

    def slot(memory: V, i: V | int, j: V | int) -> V:
        return w.offset(memory, w.mul(w.add(w.mul(i, tile), j), dtype.itemsize))

    def inside(ref: Strided, *at: V) -> V:
        return w.both(*(w.compare("slt", k, n) for k, n in zip(at, ref.extents)))

    def bring(place: V, ref: Strided, *at: V) -> None:
        found = Slots(w, [Scalar(dtype)])
        found.set([zero])
        with w.when(inside(ref, *at)):
            found.set([load_element(w, address(w, ref, at), dtype)])
        store_element(w, place, found.get()[0], dtype)

    def plus_product(total: Any, p: Any, q: Any) -> Any:
        if dtype.kind == "f":
            return w.intrinsic("fma", p, q, total)
        return arithmetic.emit(w, ew.ADD, dtype, [total, arithmetic.emit(w, ew.MULTIPLY, dtype, [p, q])])

    totals = Slots(w, [Scalar(dtype)] * ROWS)
    totals.set([zero] * ROWS)
    with w.counting(literal(0), w.binary("sdiv", w.add(a.extents[1], tile - 1), tile)) as step:
        start = w.mul(step, tile)
        for row in own_rows:
            bring(slot(left, row, x), a, w.add(top, row), w.add(start, x))
        bring(slot(right, y, x), b, w.add(start, y), column)
        w.barrier()
        sums = totals.get()
        for k in range(tile):
            q = load_element(w, slot(right, k, x), dtype)
            sums = [plus_product(s, load_element(w, slot(left, i, k), dtype), q) for s, i in zip(sums, own_rows)]
        totals.set(sums)
        w.barrier()
    for row, total in zip(own_rows, totals.get()):
        at = w.add(top, row), column
        with w.when(inside(out, *at)):
            store_element(w, address(w, out, at), total, dtype)
