"""Call a Fortran routine directly, with no Python between."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tanjit.backends.llvm import heap
from tanjit.backends.llvm.emitter import Emitter
from tanjit.backends.llvm.text import V, literal
from tanjit.backends.llvm.values import Strided, copy_elements, load_element, spill_element
from tanjit.core.nodes import Statement
from tanjit.core.routines.lapack import Fortran
from tanjit.core.types import Layout, Ref


def emit(e: Emitter, s: Statement, operands: Sequence[Any]) -> list[Any]:
    w, routine = e.w, s["routine"]
    assert isinstance(routine, Fortran)
    results: list[Any] = []
    for x, gives, start in zip(s.results, routine.gives, routine.starts):
        if x.is_memory:
            extents = [operands[k or 0] for k in gives.extents or ()]
            results.append(e.buffer(s, x.ref, extents, local=e.unit.aliases[x].is_local))
            if start is not None:
                copy_elements(w, results[-1], operands[start], x.dtype, x.ref.order)
        else:
            results.append(w.alloca("[2 x i64]") if start is None else spill_element(w, operands[start], x.dtype))
    temporaries: list[tuple[Ref, Strided]] = []

    def by_reference(k: int) -> V:
        x, held = s.operands[k], operands[k]
        if not x.is_memory:
            return spill_element(w, held, x.dtype)
        packed = Ref(x.dtype, x.ref.shape, Layout.packed(routine.order(x.rank)))
        if x.type != packed:
            temporaries.append((packed, held := e.buffer(s, packed, held.extents, local=True)))
            copy_elements(w, held, operands[k], x.dtype, packed.order)
        data: V = held.data
        return data

    pointers, lengths = [], []
    for argument in routine.arguments:
        if isinstance(argument, str):
            w.store(letter := w.alloca("i8"), literal(ord(argument), "i8"))
            pointers.append(letter)
            lengths.append(literal(1))
        elif argument.is_result:
            result = results[argument.index]
            pointers.append(result.data if isinstance(result, Strided) else result)
        else:
            pointers.append(by_reference(argument.index))
    if routine.symbol:
        w.call(f"blas.{routine.symbol}", "void", *pointers, *lengths)
    for type, held in temporaries:
        heap.release(w, type, held)
    return [held if x.is_memory else load_element(w, held, x.dtype) for x, held in zip(s.results, results)]
