"""Sort each row with NumPy's routine, with no Python between."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from tanjit.backends.cpu.routines.buffers import packed, result_buffer
from tanjit.backends.llvm.emitter import Emitter
from tanjit.backends.llvm.text import NULL, V, Variable, Writer, literal
from tanjit.backends.llvm.values import Strided, copy_elements, load_element
from tanjit.core.nodes import Statement
from tanjit.core.types import INT, DType, c_order


def emit(e: Emitter, s: Statement, operands: Sequence[Any]) -> list[Any]:
    w, (given, *extents), x = e.w, operands, s.operands[0]
    out, n = result_buffer(e, s, s.result, extents), extents[-1]

    def row(ref: Strided, k: V, dtype: DType) -> V:
        return w.offset(ref.data, w.mul(w.mul(k, n), dtype.itemsize))

    if s["routine"].indices:
        with packed(e, s, x, given, c_order(x.rank)) as keys, _each_row(w, extents) as k:
            _order(w, row(keys, k, x.dtype), row(out, k, INT), n, x.dtype)
    else:
        copy_elements(w, out, given, x.dtype, c_order(x.rank))
        with _each_row(w, extents) as k:
            w.call(f"sorts.sort_{x.dtype.name}", "i32", row(out, k, x.dtype), n, NULL)
    return [out]


@contextlib.contextmanager
def _each_row(w: Writer, extents: Sequence[V]) -> Iterator[V]:
    """The number of each row, unless the rows are empty."""
    *outer, n = extents
    with w.when(w.compare("sgt", n, 0)), w.counting(literal(0), functools.reduce(w.mul, outer, literal(1))) as k:
        yield k


def _order(w: Writer, row: V, places: V, n: V, dtype: DType) -> None:
    """NumPy's fast sort is not stable, so the places of each run of equal keys are then sorted too."""

    def place(k: V) -> V:
        return w.offset(places, w.mul(k, 8))

    def key(k: V) -> Any:
        return load_element(w, w.offset(row, w.mul(w.load(place(k), "i64"), dtype.itemsize)), dtype)

    with w.counting(literal(0), n) as k:
        w.store(place(k), k)
    w.call(f"sorts.argsort_{dtype.name}", "i32", row, places, n, NULL)
    start = Variable(w, literal(0))
    with w.counting(literal(0), n) as k:
        end, last = w.add(k, 1), w.sub(n, 1)
        this, following = key(k), key(w.intrinsic("smin", end, last))
        if this.is_float:  # NaNs come last, and are ties
            differs = w.both(w.compare("une", this, following), w.compare("ord", this, this))
        else:
            differs = w.compare("ne", this, following)
        with w.when(w.either(differs, w.compare("eq", k, last))):
            with w.when(w.compare("slt", start.get(), k)):
                w.call("sorts.sort_int64", "i32", place(start.get()), w.sub(end, start.get()), NULL)
            start.set(end)
