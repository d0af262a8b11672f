"""StableHLO, run by XLA. A version holds for any shapes that fit it, and compiles a module for each."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tanjit import hooks
from tanjit.api.compiled import WARN_AT, Call, deep_recursion, optimized
from tanjit.api.listings import call_on
from tanjit.api.targets import Entry, Version
from tanjit.backends.binding import Binder, Binding
from tanjit.backends.cpu.engine import LOCK
from tanjit.backends.stablehlo.module import Exporter, Module, Outlet, RefResult
from tanjit.backends.stablehlo.runtime import shardings
from tanjit.backends.stablehlo.runtime.host_results import HostResults
from tanjit.backends.stablehlo.sizes import Room
from tanjit.backends.stablehlo.state import CODE, Failure
from tanjit.core.boundary import devices, dlpack, notices
from tanjit.core.boundary.interface import Equal, Input, is_argument
from tanjit.core.faults import Caution, Fault
from tanjit.core.target import Target, Thresholds
from tanjit.errors import CompileError
from tanjit.opt.arrays.stencil import gather_stencils
from tanjit.opt.scalar.dead_code import remove_dead_code

if TYPE_CHECKING:
    from tanjit.backends.stablehlo.runtime.pjrt import Executable

_MAX_GUESS = 2**28
_THRESHOLDS = Thresholds(spelled_statements=500)
"""XLA takes a millisecond to compile each statement, and a derivative makes ten of one."""


def target() -> Target:
    """XLA starts from typed Core. Our own fusion runs only for what `inspect` shows."""
    return Target(
        fast_loops=False,
        prefers_arrays=True,
        sorted_kinds="iuf",
        static_shapes=True,
        device_arrays=True,
        thresholds=_THRESHOLDS,
    )


def _pjrt() -> Any:
    return importlib.import_module("tanjit.backends.stablehlo.runtime.pjrt")


def _borrowing() -> Any:
    return importlib.import_module("tanjit.backends.stablehlo.runtime.borrowing")


@dataclass(frozen=True)
class _Build:
    room: Room
    module: Module
    executable: Executable


class _Program:
    def __init__(self, call: Call) -> None:
        specialized = call.specialize()
        program = optimized(specialized, "typed")
        self.interface, self.options, self.name = specialized.interface, call.options, program.main.name
        self.sources = [x.source for x in self.interface.assumptions if isinstance(x, Input)]
        self.resident = {k: found for k, source in enumerate(self.sources) if (found := devices.on_device(source))}
        with deep_recursion():
            program = remove_dead_code(gather_stencils(program))
            start = next((s.position[:1] for s in program.walk() if s.position), ())
            self.exporter = Exporter(program, start, self.resident)
        self.binder = Binder(self.interface, program)
        self.stays = (
            any(devices.has_no_contents(self.sources[k]) for k in self.resident)
            or self.options.out_shardings is not None
        )
        """Whether the results stay on their device."""
        self.borrows = any(devices.is_borrowed(source) for source in self.sources)
        self.builds: dict[tuple[Any, ...], _Build] = {}

    def module(self, binding: Binding, room: Room | None = None, standalone: bool = False) -> Module:
        fixed = [x.source for x in self.interface.assumptions if isinstance(x, Equal)]
        constants = [k for k, source in enumerate(self.sources) if not is_argument(source) or source in fixed]
        with deep_recursion():
            room = room or self.exporter.room(binding.inputs)
            return self.exporter.module(binding.inputs, room, constants if standalone else None)

    def build(self, binding: Binding, room: Room | None = None) -> _Build:
        room = room or self.exporter.room(binding.inputs)
        module, options = self.module(binding, room), self.options
        ins = outs = None
        if options.in_shardings is not None:
            ins = [shardings.of_input(options.in_shardings, self.sources[k], self.interface) for k in module.inputs]
        if options.out_shardings is not None and module.results:
            outs = [None] * len(module.outputs)
            for k, sharding in shardings.of_results(options.out_shardings, self.interface.result):
                result = module.results[k]
                if isinstance(outlet := result.data if isinstance(result, RefResult) else result, Outlet):
                    outs[outlet.index] = sharding
        return _Build(room, module, _pjrt().Executable(module, self.name, ins, outs))

    def operands(self, module: Module, binding: Binding) -> list[Any]:
        given = {k: binding.found[source] for k, source in self.resident.items()}
        if borrowed := self._borrowed(binding):
            _borrowing().require_apart(borrowed, module.written)
            given |= {k: _borrowing().operand(x, binding.inputs[k].flags.c_contiguous) for k, x in borrowed.items()}
        return [given.get(k, binding.inputs[k]) for k in module.inputs]

    def _borrowed(self, binding: Binding) -> dict[int, dlpack.GpuArray]:
        """The arrays of other libraries than JAX."""
        given = (
            (k, binding.found[source]) for k, source in self.resident.items() if devices.is_borrowed(self.sources[k])
        )
        return {k: found for k, x in given if (found := dlpack.described(x))}

    def run(self, binding: Binding, key: tuple[Any, ...]) -> Any:
        while True:
            build = self.builds[key]
            module, outputs = build.module, build.executable(self.operands(build.module, binding), self.borrows)
            code = int(outputs[module.faults[CODE].index]) if module.faults else 0
            failure = module.failures[code - 1] if code else None
            if failure and isinstance(failure.cause, Caution):  # these checks come last, so the results are complete
                notices.warn_now(failure.cause.exception(()), failure.position)
                failure = None
            if not failure:
                return binding.result(self._results(module, outputs, binding))
            details = [
                np.asarray(outputs[module.faults[x].index])[()] if type(x) is tuple else x for x in failure.details
            ]
            if isinstance(failure.cause, Fault):
                binding.fail(failure.cause, failure.position, details)
            with LOCK:
                self.builds[key] = self.build(binding, _grown(build.room, failure, details))

    def _results(self, module: Module, outputs: Sequence[Any], binding: Binding) -> list[Any]:
        inputs, borrowed = binding.inputs, self._borrowed(binding)
        for k, outlet in module.written.items():
            if k in borrowed:
                _borrowing().write_back(borrowed[k], outputs[outlet.index])
            else:
                inputs[k][...] = outputs[outlet.index]
        if not self.stays:
            return HostResults(module, outputs, inputs, self.exporter.groups).all()
        if module.tables:
            raise CompileError("a list whose length varies can't stay on a device", "Return np.array of it.")
        leaves = [x.data if isinstance(x, RefResult) else x for x in module.results]
        results = [outputs[x.index] if isinstance(x, Outlet) else None for x in leaves]
        if not borrowed:
            return results
        places = [k for k, x in enumerate(module.results) if isinstance(x, RefResult) and results[k] is not None]
        arrays = dict(zip(places, _borrowing().results(next(iter(borrowed.values())), [results[k] for k in places])))
        return [arrays[k] if k in arrays else None if y is None else np.asarray(y)[()] for k, y in enumerate(results)]


def _grown(room: Room, failure: Failure, details: Sequence[Any]) -> Room:
    assert not isinstance(failure.cause, Fault)
    room.grow(failure.cause, *map(int, details))
    if any(room.guesses[name] > _MAX_GUESS for name in failure.cause):
        cause = "XLA needs a bound on every size, and this has outgrown the largest that is tried"
        raise CompileError(cause, "Use the CPU back end.", failure.position)
    return room


def _example(call: Call) -> tuple[_Program, Binding]:
    program = _Program(call)
    binding = program.binder.bind(call.args, call.keywords)
    assert binding
    return program, binding


def version(call: Call) -> Version:
    program, binding = _example(call)
    program.builds[program.exporter.geometry(binding.inputs)] = program.build(binding)
    function = call.function

    def link(fallback: Entry) -> Entry:
        def entry(*args: Any, **keywords: Any) -> Any:
            binding = program.binder.bind(args, keywords)
            if binding is None:
                return fallback(*args, **keywords)
            key = program.exporter.geometry(binding.inputs)
            if key not in program.builds:
                with LOCK, (again := Call(function, args, keywords)).dumping():
                    program.builds[key] = program.build(binding)
                if (count := len(program.builds)) in WARN_AT:
                    hooks.warn_of_modules(again, count)
            return program.run(binding, key)

        return entry

    return Version(program.interface, link)


def artifacts(call: Call, passes: re.Pattern[str] | None) -> Iterator[tuple[str, str | bytes]]:
    program, binding = _example(call)
    build = program.build(binding)
    yield "stablehlo.mlir", build.module.text
    yield from build.executable.stages(program.operands(build.module, binding), passes)


def hardware() -> dict[str, Any]:
    return dict(_pjrt().hardware())


def code_stablehlo(f: Callable[..., Any], /, *args: Any) -> str:
    """A StableHLO module for these shapes. It needs no JAX.

    `@main` takes the arrays and numbers among the arguments, but for those that decide a size. It gives the results,
    then the arguments that `f` writes to, and then, if anything can go wrong, a code that is zero if nothing did.
    """
    with LOCK:
        program, binding = _example(call_on("xla", f, args))
        return program.module(binding, standalone=True).text


def code_hlo(f: Callable[..., Any], /, *args: Any, optimized: bool = True) -> str:
    """XLA's HLO, after its own passes or before them."""
    with LOCK:
        program, binding = _example(call_on("xla", f, args))
        build = program.build(binding)
        return str(build.executable.hlo(program.operands(build.module, binding), optimized))
