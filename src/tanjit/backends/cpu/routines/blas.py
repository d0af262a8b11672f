"""Matrix products on the BLAS that NumPy has loaded. One that is too large for its integers is done in tiles."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator

from tanjit.backends.llvm.arithmetic import constant
from tanjit.backends.llvm.text import V, Writer, literal
from tanjit.backends.llvm.values import Strided, address, load_element, spill_element, store_element
from tanjit.core import blas_symbols
from tanjit.core.types import DType

_LETTERS = {"f": "s", "d": "d", "F": "c", "D": "z"}


def _rows_packed(w: Writer, ref: Strided, fast: int, itemsize: int) -> V:
    slow = ref.strides[1 - fast]
    apart = w.both(
        w.compare("sge", slow, w.mul(ref.extents[fast], itemsize)), w.compare("eq", w.binary("srem", slow, itemsize), 0)
    )
    return w.both(w.compare("eq", ref.strides[fast], itemsize), apart)


def _settled(w: Writer, ref: Strided, itemsize: int) -> Strided:
    """An axis of extent 1 may have any stride, even in a dense ref, but BLAS checks it all the same."""
    (rows, columns), (down, across) = ref.extents, ref.strides
    across = w.select(w.compare("eq", columns, 1), itemsize, across)
    packed = w.select(w.compare("eq", across, itemsize), w.mul(columns, itemsize), itemsize)
    return Strided(ref.owner, ref.data, ref.extents, (w.select(w.compare("eq", rows, 1), packed, down), across))


def is_ready(w: Writer, ref: Strided, itemsize: int) -> V:
    return w.either(_rows_packed(w, ref, 1, itemsize), _rows_packed(w, ref, 0, itemsize))


def gemm(w: Writer, out: Strided, a: Strided, b: Strided, dtype: DType, *, is_gram: bool) -> None:
    """With `is_gram`, `b` is `a` transposed."""
    a, b = (_settled(w, x, dtype.itemsize) for x in (a, b))
    if blas_symbols.integer_type() == "i64":
        _call(w, out, a, b, dtype, is_gram=is_gram)
        return
    integers = (*out.extents, a.extents[1], *(_leading(w, x, dtype.itemsize) for x in (a, b)))
    fits = w.compare("sle", functools.reduce(lambda x, y: w.intrinsic("smax", x, y), integers), _largest())
    with w.when(fits, likely=True):
        _call(w, out, a, b, dtype, is_gram=is_gram)
    with w.when(w.invert(fits), likely=False):
        _in_tiles(w, out, a, b, dtype)


def _largest() -> V:
    return literal(blas_symbols.largest_integer())


def _leading(w: Writer, ref: Strided, itemsize: int) -> V:
    return w.intrinsic("smax", w.binary("sdiv", w.select(_rows_packed(w, ref, 1, itemsize), *ref.strides), itemsize), 1)


def _in_tiles(w: Writer, out: Strided, a: Strided, b: Strided, dtype: DType) -> None:
    """A tile is one element thick along an axis whose stride is too long to pass, so that the stride is not used."""

    @contextlib.contextmanager
    def tiles(extent: V, *strides: V) -> Iterator[tuple[V, V]]:
        longest = w.binary("sdiv", w.intrinsic("smax", *strides), dtype.itemsize)
        # Half of the range leaves BLAS room to round a size up.
        step = w.select(w.compare("sle", longest, _largest()), w.binary("sdiv", _largest(), 2), 1)
        count = w.add(w.binary("sdiv", w.intrinsic("smax", w.sub(extent, 1), 0), step), 1)
        with w.counting(literal(0), count) as tile:
            start = w.mul(tile, step)
            yield start, w.intrinsic("smin", step, w.sub(extent, start))

    def part(ref: Strided, rows: tuple[V, V], columns: tuple[V, V]) -> Strided:
        return Strided(ref.owner, address(w, ref, [rows[0], columns[0]]), (rows[1], columns[1]), ref.strides)

    with (
        tiles(out.extents[0], out.strides[0], a.strides[0]) as i,
        tiles(out.extents[1], out.strides[1], b.strides[1]) as j,
        tiles(a.extents[1], a.strides[1], b.strides[0]) as k,
    ):
        left, right = (_settled(w, x, dtype.itemsize) for x in (part(a, i, k), part(b, k, j)))
        _call(w, part(out, i, j), left, right, dtype, row=out.extents[1], adds=w.compare("ne", k[0], 0))


def _call(
    w: Writer,
    out: Strided,
    a: Strided,
    b: Strided,
    dtype: DType,
    *,
    is_gram: bool = False,
    row: V | None = None,
    adds: V | None = None,
) -> None:
    """BLAS is column-major, so it is asked for the transpose: out' = b' a'.

    For a tile, `row` is the length of a whole row of the result, and `adds` is whether it has a partial sum already.
    """
    name, size = _LETTERS[dtype.char] + ("syrk" if is_gram else "gemm"), dtype.itemsize
    integer = blas_symbols.integer_type()

    def by_reference(x: V) -> V:
        slot = w.alloca("[2 x i64]")
        w.store(slot, w.convert("trunc", x, integer) if x.element == "i64" else x)
        return slot

    def factor(value: int) -> V:
        return spill_element(w, constant(dtype.type(value), dtype), dtype)

    def stride(leading: V) -> V:
        return by_reference(w.intrinsic("smin", leading, _largest()) if row else leading)

    def matrix(ref: Strided) -> tuple[V, V, V]:
        form = w.select(_rows_packed(w, ref, 1, size), literal(ord("N"), "i8"), ord("T"))
        return by_reference(form), ref.data, stride(_leading(w, ref, size))

    (first_form, *first), (second_form, *second) = matrix(b), matrix(a)
    sizes = list(map(by_reference, (out.extents[1], out.extents[0], a.extents[1])))
    operands = [first_form, second_form, *sizes, factor(1), *first, *second]
    if is_gram:
        operands = [by_reference(literal(ord("U"), "i8")), first_form, *sizes[1:], factor(1), *first]
    kept = w.select(adds, factor(1), factor(0)) if adds else factor(0)
    leading = stride(w.intrinsic("smax", row or out.extents[1], 1))
    w.call(f"blas.{name}", "void", *operands, kept, out.data, leading, literal(1), literal(1))
    if is_gram:
        with w.counting(literal(0), out.extents[0]) as i, w.counting(w.add(i, 1), out.extents[0]) as j:
            store_element(w, address(w, out, [i, j]), load_element(w, address(w, out, [j, i]), dtype), dtype)
