"""Emit a program for the CPU: choose threads or SIMD for each loop, and call the libraries.

After the context, a function takes a pointer for its results, and then its parameters.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tanjit.analysis import sizes
from tanjit.analysis.dependence import Dependences
from tanjit.analysis.fastmath import relaxed_arithmetic
from tanjit.analysis.memory import is_transpose
from tanjit.backends.cpu import parallel
from tanjit.backends.cpu.functions import LONG_PACK, Around, CpuUnit, FunctionEmitter, return_if_failed
from tanjit.backends.cpu.outlining import LONGEST_WHOLE, Pieces
from tanjit.backends.cpu.routines import blas, draws, fourier, hosted_loops, lapack, patterns, python_calls, sorts
from tanjit.backends.cpu.runtime import interrupts, stacks
from tanjit.backends.cpu.simd import vector_loops
from tanjit.backends.llvm import geometry
from tanjit.backends.llvm.effort import Effort
from tanjit.backends.llvm.emitter import Exit, Site, Step
from tanjit.backends.llvm.heap import CONTEXT, LIVE_BYTES
from tanjit.backends.llvm.text import Module, V, literal
from tanjit.backends.llvm.values import (
    Record,
    Strided,
    address,
    flatten,
    load_element,
    parts_of,
    rebuild,
    stand_in,
    store_element,
)
from tanjit.core import ops
from tanjit.core.nodes import Const, Function, Program, Statement, recursive_functions
from tanjit.core.operands import Loop
from tanjit.core.routines import Python
from tanjit.core.routines.conversations import Exchange
from tanjit.core.routines.draws import Draw
from tanjit.core.routines.fourier import Fourier
from tanjit.core.routines.lapack import Fortran
from tanjit.core.routines.patterns import Pattern
from tanjit.core.routines.sorts import Sort

_ROUTINES = {
    Python: python_calls.emit,
    Exchange: hosted_loops.emit_exchange,
    Fortran: lapack.emit,
    Fourier: fourier.emit,
    Draw: draws.emit,
    Sort: sorts.emit,
    Pattern: patterns.emit,
}
_SHORT_LOOP = 64
"""In iterations."""
_LITTLE_WORK, _LONG_CALL = 16, 1_000_000
"""In additions."""
_INNER_RATIO = 16
"""A loop's own work is negligible if its inner loops do so many times more."""


def emit_program(module: Module, program: Program, around: Around | None = None) -> list[Site]:
    """Define `@main`, and give the sites that its status counts from 1."""
    unit = CpuUnit(module, Dependences(program), around=around)
    module.is_large = sum(1 for _ in program.walk()) > LONGEST_WHOLE
    unit.tiny = sizes.tiny_loops(program) if module.is_large else set()
    unit.relaxed = relaxed_arithmetic(program, unit.aliases) if program.fastmath else set()
    unit.names = {function: f"f{k}" if k else "main" for k, function in enumerate(program.functions())}
    unit.recursive = recursive_functions(program)
    for function in unit.names:
        CpuEmitter(unit).function(function)
    return unit.sites


def results_of(function: Function) -> Record:
    return Record(function.result_types or [x.type for x in function.body.yields])


class CpuEmitter(FunctionEmitter):
    def function(self, function: Function) -> None:
        w, body, out, name = self.w, function.body, V("%out", "ptr"), self.unit.names[function]
        elements = [element for x in body.parameters for element in parts_of(x.type)]
        parameters = [V(f"%p{k}", element) for k, element in enumerate(elements)]
        parts = iter(parameters)
        self.held = pieces = Pieces(self)
        self.runs_once = name == "main"
        w.effort = Effort.NONE if self.runs_once else Effort.LIGHT
        self.bind(body.parameters, [rebuild(w, x.type, parts) for x in body.parameters])
        results_of(function).store(w, out, self.region(body))
        w.do("ret i32 0")
        pieces.finish()
        w.module.definitions[name] = w.define(f"internal i32 @{name}", [CONTEXT, out, *parameters], "noinline")

    def in_turn(self, statements: list[Statement], step: Step) -> None:
        if isinstance(self.held, Pieces) and not self.in_nest:
            self.held.emit(statements, step)
        else:
            super().in_turn(statements, step)

    def _loop(self, s: Statement, limit: V, *first: Any) -> list[Any]:
        if wait := hosted_loops.wait_of(s):
            return hosted_loops.emit(self, s, wait, first)
        if (
            s.marks.parallel
            and s not in self.unit.tiny
            and parallel.is_worthwhile(s, self.loop_depth, self.w.module.target)
        ):
            iterations = self.w.intrinsic("smax", limit, 0)
            return [iterations, *parallel.emit(self, CpuEmitter(self.unit), s, iterations)]
        return super()._loop(s, limit, *first)

    def counted(self, s: Statement, start: V, stop: V, first: Sequence[Any], exit: Exit | None = None) -> list[Any]:
        self.w.deserves(Effort.LIGHT)
        if s.marks.vector and s not in self.unit.tiny and vector_loops.is_possible(s.body):
            self.w.at(s.position)
            if interrupts.may_be_long(s):
                return interrupts.in_blocks(self, s, start, stop, first, vector_loops.emit)
            return vector_loops.emit(self, s, start, stop, first)
        self.loop_depth += 1
        last = super().counted(s, start, stop, first, exit)
        self.loop_depth -= 1
        return last

    def loop_note(self, loop: Statement) -> str:
        return vector_loops.keep_loop(self.w) if loop in self.unit.tiny else ""

    def is_hot(self, loop: Statement) -> bool:
        """One that does little but run other loops is not, unless they are short and the call is long."""
        if self.w.module.is_large and len(loop.body.flattened()) > LONGEST_WHOLE:  # its body is cut into pieces
            return False
        is_short = loop in self.unit.tiny or Loop.of(loop).limit.form.high <= _SHORT_LOOP
        inner = sum(sizes.cost_of(s) for s in loop.body.statements if s.op is ops.LOOP)
        own = sum(sizes.cost_of(s) for s in loop.body.statements if s.op is not ops.LOOP)
        is_brief = inner > 0 and own <= _LITTLE_WORK and sizes.cost_of(loop) < _LONG_CALL
        return not (is_brief or inner > _INNER_RATIO * (own + _LITTLE_WORK) or (is_short and self.w.module.is_large))

    def _pack(self, s: Statement, *items: Any) -> Strided:
        """The constants of a long one are copied from an image."""
        if len(items) < LONG_PACK:
            return super()._pack(s, *items)
        w, dtype, ref = self.w, s.result.dtype, self._alloc(s, *map(literal, s["shape"]))
        places = np.arange(len(items)).reshape(s["shape"]).transpose(s["order"]).ravel().tolist()
        image = np.array([x.value if isinstance(x := s.operands[k], Const) else 0 for k in places], dtype).tobytes()
        name, text = w.module.name_for("image", image), "\\" + image.hex("\\")
        w.module.definitions[name] = f'@{name} = private constant [{len(image)} x i8] c"{text}"'
        w.call("memcpy", "ptr", ref.data, V(f"@{name}", "ptr"), literal(len(image)))
        for at, k in enumerate(places):
            if not isinstance(s.operands[k], Const):
                store_element(w, w.offset(ref.data, at * dtype.itemsize), items[k], dtype, self.tag(s.result))
        return ref

    def start_iteration(self, loop: Statement) -> None:
        if interrupts.may_be_long(loop):
            interrupts.poll(self)

    def _call(self, s: Statement, *args: Any) -> list[Any]:
        w, callee, results = self.w, s["callee"], results_of(s["callee"])
        out = w.scratch(results.size)
        parts = [v for x, held in zip(callee.body.parameters, args) for v in flatten(x.type, held)]
        if callee in self.unit.recursive:
            interrupts.poll(self)
            stacks.call_recursive(self, self.unit.names[callee], [CONTEXT, out, *parts], s.position)
        else:
            return_if_failed(w, w.call(self.unit.names[callee], "i32", CONTEXT, out, *parts))
        return results.load(w, out)

    def _extern(self, s: Statement, *operands: Any) -> list[Any]:
        return _ROUTINES[type(s["routine"])](self, s, operands)

    _effect = _extern

    def _allocated(self, s: Statement) -> V:
        return self.w.load(CONTEXT, "i64", LIVE_BYTES)

    def _reshapable(self, s: Statement, base: Strided, *extents: V) -> V:
        return geometry.reshaped(self.w, base, extents, s.operands[0].dtype.itemsize)[1]

    def _blas_ready(self, s: Statement, ref: Strided) -> V:
        return blas.is_ready(self.w, ref, s.operands[0].dtype.itemsize)

    def _gemm(self, s: Statement, out: Strided, a: Strided, b: Strided) -> None:
        blas.gemm(self.w, out, a, b, s.operands[0].dtype, is_gram=is_transpose(*s.operands[1:]))

    def _read_if(self, s: Statement, ref: Strided, condition: V, *indices: V) -> Any:
        zeros: Any = stand_in(self.w, s.operands[0].type)
        pointer = self.w.select(condition, address(self.w, ref, indices), zeros.data)
        return load_element(self.w, pointer, s.result.dtype, self.tag(s.operands[0]))
