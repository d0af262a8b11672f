"""Call a Fortran routine directly, with no Python between."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from tanjit.backends.cpu.routines.buffers import packed, result_buffer
from tanjit.backends.llvm.emitter import Emitter
from tanjit.backends.llvm.text import literal
from tanjit.backends.llvm.values import Strided, copy_elements, load_element, spill_element
from tanjit.core.nodes import Statement
from tanjit.core.routines.lapack import Fortran


def emit(e: Emitter, s: Statement, operands: Sequence[Any]) -> list[Any]:
    w, routine = e.w, s["routine"]
    assert isinstance(routine, Fortran)
    results: list[Any] = []
    for x, gives, start in zip(s.results, routine.gives, routine.starts):
        if x.is_memory:
            extents = [operands[k or 0] for k in gives.extents or ()]
            results.append(result_buffer(e, s, x, extents))
            if start is not None:
                copy_elements(w, results[-1], operands[start], x.dtype, x.ref.order)
        else:
            results.append(w.alloca("[2 x i64]") if start is None else spill_element(w, operands[start], x.dtype))
    pointers, lengths = [], []
    with contextlib.ExitStack() as copies:
        for argument in routine.arguments:
            if isinstance(argument, str):
                w.store(letter := w.alloca("i8"), literal(ord(argument), "i8"))
                pointers.append(letter)
                lengths.append(literal(1))
            elif argument.is_result:
                result = results[argument.index]
                pointers.append(result.data if isinstance(result, Strided) else result)
            elif (x := s.operands[argument.index]).is_memory:
                copy = packed(e, s, x, operands[argument.index], routine.order(x.rank))
                pointers.append(copies.enter_context(copy).data)
            else:
                pointers.append(spill_element(w, operands[argument.index], x.dtype))
        if routine.symbol:
            w.call(f"blas.{routine.symbol}", "void", *pointers, *lengths)
    return [held if x.is_memory else load_element(w, held, x.dtype) for x, held in zip(s.results, results)]
