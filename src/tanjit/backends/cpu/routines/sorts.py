"""Sort each row with NumPy's routine, with no Python between."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tanjit.backends.llvm import heap
from tanjit.backends.llvm.emitter import Emitter
from tanjit.backends.llvm.text import NULL, V, Variable, Writer, literal
from tanjit.backends.llvm.values import copy_elements, load_element
from tanjit.core.nodes import Statement
from tanjit.core.types import DType, Layout, Ref, c_order


def emit(e: Emitter, s: Statement, operands: Sequence[Any]) -> list[Any]:
    w, (given, *extents), x, indices = e.w, operands, s.operands[0], s["routine"].indices
    out = e.buffer(s, s.result.ref, extents, local=e.unit.aliases[s.result].is_local)
    packed = Ref(x.dtype, x.ref.shape, Layout.packed(c_order(x.rank)))
    keys = out if not indices else given if x.type == packed else e.buffer(s, packed, extents, local=True)
    if keys is not given:
        copy_elements(w, keys, given, x.dtype, packed.order)
    n = extents[-1]
    with w.when(w.compare("sgt", n, 0)), w.counting(literal(0), functools.reduce(w.mul, extents[:-1], literal(1))) as k:
        row = w.offset(keys.data, w.mul(w.mul(k, n), x.dtype.itemsize))
        if indices:
            _order(w, row, w.offset(out.data, w.mul(w.mul(k, n), 8)), n, x.dtype)
        else:
            w.call(f"sorts.sort_{x.dtype.name}", "i32", row, n, NULL)
    if keys is not out and keys is not given:
        heap.release(w, packed, keys)
    return [out]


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
