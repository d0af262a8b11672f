"""Draw random numbers with no Python between. `draws.ll` has the sources of bits."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tanjit.backends.cpu.routines.buffers import result_buffer
from tanjit.backends.llvm.arithmetic import element_of
from tanjit.backends.llvm.emitter import Emitter
from tanjit.backends.llvm.heap import CONTEXT
from tanjit.backends.llvm.text import NULL, V, Writer, literal
from tanjit.backends.llvm.values import copy_elements
from tanjit.core.nodes import Statement
from tanjit.core.routines.draws import SAMPLERS, Draw, spare_normal


def emit(e: Emitter, s: Statement, operands: Sequence[Any]) -> list[Any]:
    w, routine, (stream, *parameters) = e.w, s["routine"], operands
    drawn, *states = s.results
    source, after = NULL, []
    if states:
        after = [e.buffer(s, states[0].ref, stream.extents, local=False)]
        copy_elements(w, after[0], stream, states[0].dtype, (0,))
        w.call("tj_pcg", "void", bits := w.alloca("[5 x ptr]"), after[0].data)
    else:
        bits = w.call("tj_borrow", "ptr", CONTEXT, source := w.convert("inttoptr", stream, "ptr"))
        with w.when(w.compare("eq", bits, NULL), likely=False):
            w.leave("ret i32 -1")
    if not drawn.is_memory:
        return [_one(w, routine, bits, source, parameters), *after]
    extents = [operands[k] for k in routine.gives[0].extents]
    out = result_buffer(e, s, drawn, extents)
    with w.counting(literal(0), functools.reduce(w.mul, extents), is_hot=False) as k:
        x = w.convert("trunc", _one(w, routine, bits, source, parameters), element_of(drawn.dtype))
        w.store(w.offset(out.data, w.mul(k, drawn.dtype.itemsize)), x)
    return [out, *after]


def _one(w: Writer, routine: Draw, bits: V, source: V, parameters: Sequence[V]) -> V:
    sampler = f"random.{SAMPLERS.get(routine.distribution)}"
    match routine.distribution, routine.legacy:
        case "random", _:
            return w.call("tj_uniform", "double", bits)
        case "integers", masked:
            low, high, slot = parameters[0], parameters[1], w.alloca("i64")
            w.call(sampler, "void", bits, low, w.sub(w.sub(high, 1), low), literal(1), literal(masked, "i32"), slot)
            return w.load(slot, "i64")
        case "standard_normal", True:
            return w.call("tj_legacy_normal", "double", bits, w.offset(source, spare_normal() or 0))
        case "standard_exponential", True:
            return w.neg(w.call("log", "double", w.sub(1.0, w.call("tj_uniform", "double", bits))))
        case "poisson", _:
            return w.call(sampler, "i64", bits, parameters[0])
        case "standard_gamma", _:
            return w.call(sampler, "double", bits, parameters[0])
    return w.call(sampler, "double", bits)
