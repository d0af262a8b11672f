"""Matrix products on the BLAS that NumPy has loaded."""

from __future__ import annotations

from tanjit.backends.llvm.arithmetic import constant
from tanjit.backends.llvm.text import V, Writer, literal
from tanjit.backends.llvm.values import Strided, address, load_element, store_element
from tanjit.core.lapack import find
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


def gemm(w: Writer, out: Strided, a: Strided, b: Strided, dtype: DType, is_gram: bool = False) -> None:
    """BLAS is column-major, so it is asked for the transpose: out' = b' a'. With `is_gram`, `b` is `a` transposed."""
    name, size = _LETTERS[dtype.char] + ("syrk" if is_gram else "gemm"), dtype.itemsize
    integer = find(name)[1]

    def by_reference(x: V) -> V:
        slot = w.alloca("[2 x i64]")
        w.store(slot, w.convert("trunc", x, integer) if x.element == "i64" else x)
        return slot

    def factor(value: int) -> V:
        store_element(w, slot := w.alloca("[2 x i64]"), constant(dtype.type(value), dtype), dtype)
        return slot

    def matrix(ref: Strided) -> tuple[V, V, V]:
        plain = _rows_packed(w, ref, 1, size)
        leading = w.intrinsic("smax", w.binary("sdiv", w.select(plain, *ref.strides), size), 1)
        return by_reference(w.select(plain, literal(ord("N"), "i8"), ord("T"))), ref.data, by_reference(leading)

    (first_form, *first), (second_form, *second) = (matrix(_settled(w, x, size)) for x in (b, a))
    sizes = list(map(by_reference, (out.extents[1], out.extents[0], a.extents[1])))
    operands = [first_form, second_form, *sizes, factor(1), *first, *second]
    if is_gram:
        operands = [by_reference(literal(ord("U"), "i8")), first_form, *sizes[1:], factor(1), *first]
    leading = by_reference(w.intrinsic("smax", out.extents[1], 1))
    w.call(f"blas.{name}", "void", *operands, factor(0), out.data, leading, literal(1), literal(1))
    if is_gram:
        with w.counting(literal(0), out.extents[0]) as i, w.counting(w.add(i, 1), out.extents[0]) as j:
            store_element(w, address(w, out, [i, j]), load_element(w, address(w, out, [j, i]), dtype), dtype)
