"""The native entry point: a built-in function that goes from arguments to result with no Python between.

A call that does not fit this version's assumptions goes on, unchanged, to the `fallback`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from tanjit.backends.llvm import blas, cpython, functions
from tanjit.backends.llvm.boxing import Boxer
from tanjit.backends.llvm.engine import engine
from tanjit.backends.llvm.functions import Site
from tanjit.backends.llvm.heap import CONTEXT
from tanjit.backends.llvm.text import NULL, Module, Writer, literal
from tanjit.backends.llvm.unboxing import ARGS, COUNT, MISMATCH, NAMES, SELF, Unboxer
from tanjit.backends.llvm.values import Record, flatten
from tanjit.core import ops
from tanjit.core.faults import traceback_of
from tanjit.core.interface import Argument, Built, Interface, Output, Plan
from tanjit.core.nodes import Program
from tanjit.errors import CompileError


@dataclass(frozen=True)
class Translation:
    text: str
    constants: list[Any]
    """The first is a placeholder for the fallback."""
    routines: list[str]
    objects: dict[str, object]

    def load(self) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        """Compile, and give the way from a fallback to an entry point."""
        symbols = cpython.numpy_symbols() | {f"blas.{name}": blas.routine(name)[0] for name in self.routines}
        symbols |= {name: id(x) for name, x in self.objects.items()}
        library = engine().load(self.text, symbols)
        return lambda fallback: cpython.builtin(
            library["entry"], [fallback, *self.constants[1:]], (library, self.objects)
        )


def translate(program: Program, interface: Interface) -> Translation:
    module = Module(engine().vector_bytes)
    sites = functions.emit_program(module, program)
    w = Writer(module)
    unboxer, placeholder = Unboxer(w), object()
    unboxer.constant(placeholder)
    unboxer.run(interface, program)
    _call(w, unboxer, program, interface.result, sites)
    w.place(MISMATCH)
    w.call("PyErr_Clear", "void")
    w.do(f"ret {w.call('PyObject_Vectorcall', 'ptr', unboxer.constant(placeholder), ARGS, COUNT, NAMES)}")
    module.definitions["entry"] = w.define("ptr @entry", [SELF, ARGS, COUNT, NAMES])
    routines = [name.removeprefix("blas.") for name in module.declarations if name.startswith("blas.")]
    return Translation(str(module), unboxer.constants, routines, module.objects)


def _sources(plan: Plan) -> list[Any]:
    return (
        [x for part in plan.parts for x in _sources(part)]
        if isinstance(plan, Built)
        else []
        if isinstance(plan, Output)
        else [plan]
    )


def _call(w: Writer, unboxer: Unboxer, program: Program, plan: Plan, sites: list[Site]) -> None:
    main = program.main
    # Once the GIL is released, another thread may drop whatever the arguments themselves don't hold.
    borrowed = [*(source for source, _ in unboxer.objects), *_sources(plan)]
    held = [unboxer.fetch(source) for source in borrowed if not isinstance(source, Argument)]
    for x in held:
        w.call("Py_IncRef", "void", x)
    w.module.declarations["tj_enter"] = "declare ptr @tj_enter()"
    w.do(f"{CONTEXT.text} = call ptr @tj_enter()")
    results = Record(functions.result_types(main))
    out = w.alloca(f"[{results.size} x i8]")
    inputs = [part for x, value in zip(main.body.parameters, unboxer.inputs) for part in flatten(x.type, value)]
    lengthy = any(s.op in (ops.LOOP, ops.CALL, ops.GEMM, ops.EXTERN) for s in main.body.walk())
    thread = w.call("PyEval_SaveThread", "ptr") if lengthy else None
    status = w.call("main", "i32", CONTEXT, out, *inputs)
    if thread:
        w.call("PyEval_RestoreThread", "void", thread)

    def leave(result: str) -> None:
        w.call("tj_leave", "void", CONTEXT)
        for x in held:
            w.call("Py_DecRef", "void", x)
        w.do(f"ret {result}")

    w.require(w.compare("eq", status, 0), "raise")
    leave(str(Boxer(w, unboxer, "failed").result(plan, results.types, results.load(w, out))))
    w.place("raise")
    w.require(w.compare("sgt", status, 0), "failed")  # otherwise Python has raised
    size = max((Record(site.details).size for site in sites), default=0)
    report = [
        w.call("PyLong_FromLongLong", "ptr", w.convert("zext", status, "i64")),
        w.call("PyBytes_FromStringAndSize", "ptr", w.offset(CONTEXT, functions.DETAILS), literal(size)),
    ]
    pair = w.alloca("[2 x ptr]")
    for k, x in enumerate(report):
        w.store(pair, x, 8 * k)
    w.call("PyObject_Vectorcall", "ptr", unboxer.constant(functools.partial(_raise, sites)), pair, literal(2), NULL)
    for x in report:
        w.call("Py_DecRef", "void", x)
    w.jump("failed")
    w.place("failed")
    leave("ptr null")


def _raise(sites: Sequence[Site], status: int, raw: bytes) -> NoReturn:
    site = sites[status - 1]
    places = zip(site.details, Record(site.details).places)
    error = site.fault.exception([np.frombuffer(raw, type.dtype, 1, parts[0][1])[0] for type, parts in places])  # type: ignore[union-attr]
    if isinstance(error, CompileError):
        error.position = site.position
    raise error.with_traceback(traceback_of(site.position))
