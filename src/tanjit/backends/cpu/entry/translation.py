"""The native entry point: a built-in function that goes from arguments to result with no Python between.

A call that does not fit this version's assumptions goes on, unchanged, to the `fallback`.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tanjit.analysis.alias import Aliases
from tanjit.backends.cpu import emitter, partition
from tanjit.backends.cpu.engine import engine
from tanjit.backends.cpu.entry.boxing import Boxer
from tanjit.backends.cpu.entry.linking import Entry, Linkage, only_test
from tanjit.backends.cpu.entry.unboxing import ARGS, COUNT, MISMATCH, NAMES, SELF, Unboxer
from tanjit.backends.cpu.functions import Around
from tanjit.backends.cpu.runtime import stacks
from tanjit.backends.llvm import special
from tanjit.backends.llvm.effort import Effort
from tanjit.backends.llvm.emitter import Site
from tanjit.backends.llvm.heap import CONTEXT, DETAILS
from tanjit.backends.llvm.text import Module, Writer, literal
from tanjit.backends.llvm.values import Record, flatten
from tanjit.core import blas_symbols, ops
from tanjit.core.boundary.interface import Argument, Built, Fixed, Interface, Output, Passed, sources_in
from tanjit.core.faults import Fault, raise_at
from tanjit.core.nodes import Function, Program, Region, Statement, Value, recursive_functions
from tanjit.core.routines import draws, fourier, sorts
from tanjit.core.symbolic.affine import Atom
from tanjit.core.target import Target
from tanjit.core.types import INT, Ref, Scalar


@dataclass(frozen=True)
class Translation:
    module: Module
    linkage: Linkage

    @property
    def text(self) -> str:
        return partition.whole(self.module)

    @functools.cached_property
    def parts(self) -> list[str]:
        return partition.parts(self.module)

    def load(self, *, cache: bool = False) -> Callable[[Entry], Entry]:
        """Compile, and give the way from a fallback to an entry point."""
        return self.linkage.load([engine().compile(text, cache=cache) for text in self.parts])


def translate(
    program: Program, interface: Interface, *, labelled: bool = False, around: Around | None = None
) -> Translation:
    module = Module(program.target, labelled=labelled)
    sites = emitter.emit_program(module, program, around)
    w = Writer(module)
    w.effort = Effort.NONE
    unboxer = Unboxer(w)
    fallback = unboxer.constant([])
    unboxer.run(interface, program)
    with w.when(w.compare("eq", fallback, unboxer.constant(only_test)), likely=False):
        unboxer.drop()
        w.call("Py_IncRef", "void", fits := unboxer.constant(True))
        w.leave(f"ret {fits}")
    _call(w, unboxer, program, interface, sites)
    w.place(MISMATCH)
    w.call("PyErr_Clear", "void")
    unboxer.drop()
    w.do(f"ret {w.call('PyObject_Vectorcall', 'ptr', fallback, ARGS, COUNT, NAMES)}")
    # Optimising it is a third of LLVM's time for a short program, and saves nanoseconds.
    attributes = "noinline optnone" if _is_lengthy(program) else ""
    stacks.define_entry(w, [SELF, ARGS, COUNT, NAMES], attributes)
    return Translation(module, Linkage(unboxer.constants, module.objects, _routines(module)))


class _Part(Program):
    def given_atoms(self) -> list[Atom]:
        """The whole program's entry point has tested them."""
        return []


def translate_part(
    statements: list[Statement], inputs: list[Value], outputs: list[Value], aliases: Aliases, target: Target
) -> Translation:
    """The statements stay where they are, so all that is known of their values holds."""
    body = Region(None)
    body.parameters, body.statements, body.yields = inputs, statements, tuple(outputs)
    refs = [(k, x) for k, x in enumerate(inputs) if x.is_memory]
    shared = tuple((i, j) for (i, x), (j, y) in itertools.combinations(refs, 2) if aliases[x] is aliases[y])
    interface = Interface(len(inputs), (), result=Built(tuple(map(Output, range(len(outputs))))))
    for k, x in enumerate(inputs):
        assert isinstance(x.type, Scalar | Ref)
        interface.assumptions.append(Passed(Argument(k), np.ndarray if x.is_memory else x.dtype.type, x.type))
    return translate(_Part(Function("part", body), overlapping=shared, target=target), interface)


def _is_lengthy(program: Program) -> bool:
    return any(s.op in (ops.LOOP, ops.CALL, ops.GEMM, *ops.EXTERNS) for s in program.main.body.walk())


def _routines(module: Module) -> dict[str, Callable[[], int]]:
    finders: dict[str, Callable[[str], int]] = {
        "blas": blas_symbols.address,
        "fourier": fourier.address,
        "random": draws.address,
        "sorts": sorts.address,
        "special": special.address,
    }
    parts = {symbol: symbol.partition(".") for symbol in module.declarations}
    return {symbol: functools.partial(finders[x[0]], x[2]) for symbol, x in parts.items() if x[0] in finders}


def _call(w: Writer, unboxer: Unboxer, program: Program, interface: Interface, sites: list[Site]) -> None:
    main = program.main
    # Once the GIL is released, another thread may drop whatever the arguments themselves don't hold.
    borrowed = [*(source for source, _ in unboxer.objects), *sources_in(interface.result), *interface.touched]
    held = [unboxer.fetch(source) for source in borrowed if not isinstance(source, Argument | Fixed)]
    for x in held:
        w.call("Py_IncRef", "void", x)
    w.module.declarations["tj_enter"] = "declare ptr @tj_enter()"
    w.do(f"{CONTEXT.text} = call ptr @tj_enter()")
    details = w.alloca(f"[{max((Record(site.details).size for site in sites), default=0)} x i8]")
    w.store(CONTEXT, details, DETAILS)
    results = emitter.results_of(main)
    out = w.alloca(f"[{results.size} x i8]")
    inputs = [part for x, value in zip(main.body.parameters, unboxer.inputs) for part in flatten(x.type, value)]
    if recurses := bool(recursive_functions(program)):
        stacks.read_recursion_limit(w)
    thread = w.call("tj_release", "ptr", CONTEXT) if _is_lengthy(program) else None
    if recurses or stacks.has_large_frames(w.module):
        sites = [*sites, Site(Fault(MemoryError, ("unable to allocate a stack",)), (), ())]
        status = stacks.call_main(w, [CONTEXT, out, *inputs], literal(len(sites), "i32"))
    else:
        status = w.call("main", "i32", CONTEXT, out, *inputs)
    if thread:
        status = w.call("tj_acquire", "i32", CONTEXT, thread, status)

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
    report = functools.partial(raise_at, [(site.fault, site.position) for site in sites])
    for types, label in labels.items():
        w.place(label)
        parts = (
            Output(len(types), weak=True),
            Built(tuple(map(Output, range(len(types))))),
            Built(tuple(interface.touched)),
        )
        values = [*Record(types).load(w, details), w.convert("zext", status, "i64")]
        boxer.result(Built(parts, report), [*types, Scalar(INT)], values)
        w.do("unreachable")
    w.place("failed")
    leave("ptr null")
