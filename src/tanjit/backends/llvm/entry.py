"""The native entry point: a built-in function that goes from arguments to result with no Python between.

A call that does not fit this version's assumptions goes on, unchanged, to the `fallback`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from tanjit.backends.llvm import cpython, functions, special
from tanjit.backends.llvm.boxing import Boxer
from tanjit.backends.llvm.engine import engine
from tanjit.backends.llvm.functions import Site
from tanjit.backends.llvm.heap import CONTEXT
from tanjit.backends.llvm.text import Module, Writer
from tanjit.backends.llvm.unboxing import ARGS, COUNT, MISMATCH, NAMES, SELF, Unboxer
from tanjit.backends.llvm.values import Record, flatten
from tanjit.core import lapack, ops
from tanjit.core.faults import traceback_of
from tanjit.core.interface import Argument, Built, Fixed, Interface, Output, sources_in
from tanjit.core.nodes import Program
from tanjit.core.types import INT, Scalar
from tanjit.errors import CompileError


@dataclass(frozen=True)
class Translation:
    text: str
    constants: list[Any]
    """The first is a placeholder for the fallback."""
    routines: list[str]
    objects: dict[str, object]
    declared: list[str]

    def load(self) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        """Compile, and give the way from a fallback to an entry point."""
        symbols = cpython.numpy_symbols() | {f"blas.{name}": lapack.find(name)[0] for name in self.routines}
        symbols |= {name: id(x) for name, x in self.objects.items()} | special.symbols(self.declared)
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
    _call(w, unboxer, program, interface, sites)
    w.place(MISMATCH)
    w.call("PyErr_Clear", "void")
    unboxer.drop()
    w.do(f"ret {w.call('PyObject_Vectorcall', 'ptr', unboxer.constant(placeholder), ARGS, COUNT, NAMES)}")
    module.definitions["entry"] = w.define("ptr @entry", [SELF, ARGS, COUNT, NAMES])
    routines = [name.removeprefix("blas.") for name in module.declarations if name.startswith("blas.")]
    return Translation(str(module), unboxer.constants, routines, module.objects, list(module.declarations))


def _call(w: Writer, unboxer: Unboxer, program: Program, interface: Interface, sites: list[Site]) -> None:
    main = program.main
    # Once the GIL is released, another thread may drop whatever the arguments themselves don't hold.
    borrowed = [*(source for source, _ in unboxer.objects), *sources_in(interface.result), *interface.touched]
    held = [unboxer.fetch(source) for source in borrowed if not isinstance(source, Argument | Fixed)]
    for x in held:
        w.call("Py_IncRef", "void", x)
    w.module.declarations["tj_enter"] = "declare ptr @tj_enter()"
    w.do(f"{CONTEXT.text} = call ptr @tj_enter()")
    results = Record(functions.result_types(main))
    out = w.alloca(f"[{results.size} x i8]")
    details = w.alloca(f"[{max((Record(site.details).size for site in sites), default=0)} x i8]")
    w.store(CONTEXT, details, functions.DETAILS)
    results = Record(functions.result_types(main))
    out = w.alloca(f"[{results.size} x i8]")
    inputs = [part for x, value in zip(main.body.parameters, unboxer.inputs) for part in flatten(x.type, value)]
    lengthy = any(s.op in (ops.LOOP, ops.CALL, ops.GEMM, ops.EXTERN, ops.EFFECT) for s in main.body.walk())
    thread = w.call("PyEval_SaveThread", "ptr") if lengthy else None
    status = w.call("main", "i32", CONTEXT, out, *inputs)
    if thread:
        w.call("PyEval_RestoreThread", "void", thread)

    def leave(result: str) -> None:
        w.call("tj_leave", "void", CONTEXT)
        unboxer.drop()
        for x in held:
            w.call("Py_DecRef", "void", x)
        w.do(f"ret {result}")

    w.require(w.compare("eq", status, 0), "raise")
    boxer = Boxer(w, unboxer, "failed")
    leave(str(boxer.result(interface.result, results.types, results.load(w, out))))
    w.place("raise")  # a status that is no site's means that Python has raised already
    labels = {site.details: w.name("report") for site in sites}
    cases = " ".join(f"i32 {k + 1}, label %{labels[site.details]}" for k, site in enumerate(sites))
    w.do(f"switch {status}, label %failed [{cases}]")
    for types, label in labels.items():
        w.place(label)
        parts = (
            Output(len(types), weak=True),
            Built(tuple(map(Output, range(len(types))))),
            Built(tuple(interface.touched)),
        )
        values = [*Record(types).load(w, details), w.convert("zext", status, "i64")]
        boxer.result(Built(parts, functools.partial(_raise, sites)), [*types, Scalar(INT)], values)
        w.do("unreachable")
    w.place("failed")
    leave("ptr null")


def _raise(sites: Sequence[Site], status: int, details: Sequence[Any], touched: Sequence[Any]) -> NoReturn:
    site = sites[status - 1]
    if site.fault.recover:
        site.fault.recover(details, touched)
    error = site.fault.exception(details)
    if isinstance(error, CompileError):
        error.position = site.position
    raise error.with_traceback(traceback_of(site.position, error.__traceback__))
