"""Follow a plan: one call, from its arguments to its results.

Nothing of the caller's changes until the device has finished. So when a kernel runs out of heap, the call simply
starts again with more. It can't once Python has been called, and such a program starts with large heaps.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from tanjit.backends.gpu import cpu_steps, residents, spans, transfer
from tanjit.backends.gpu.arena import Outgrown, arena_of
from tanjit.backends.gpu.driver import Driver, SharingDriver
from tanjit.backends.gpu.grids import Count
from tanjit.backends.gpu.kernels import Kernels
from tanjit.backends.gpu.kernels.emitter import HEAP_IS_FULL
from tanjit.backends.gpu.launching import DeviceScalar, Failed, Heaps, Launcher, Mispredicted
from tanjit.backends.gpu.replay import Recordings
from tanjit.backends.gpu.spans import Origin, Span
from tanjit.backends.gpu.steps import Launch, OnCpu, OnHost, Plan, Product, Step, StepList
from tanjit.backends.llvm.emitter import Site
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.faults import MAX_DEPTH, TOO_DEEP, Fault, literal
from tanjit.core.nodes import Const, Program, Statement, Value
from tanjit.core.operands import Loop
from tanjit.core.types import INT, List, is_inexact
from tanjit.errors import Position

Values = dict[Value, Any]
"""A NumPy scalar, a `DeviceScalar`, a `Span`, a counter or a list of records for each value that the host has."""
_LARGE_HEAPS = 2**26, 2**15
_TOO_LATE = Fault(MemoryError, ("a kernel ran out of memory after Python was called. The next call will have more",))


class Executable:
    def __init__(self, program: Program, plan: Plan, kernels: Kernels, module: bytes, device: Driver) -> None:
        self.main, self.plan, self.kernels, self.arena = program.main, plan, kernels, arena_of(device)
        names = {name for x in kernels.of_step.values() for name in (x.name, x.combiner)}
        self.built = device.build(module, filter(None, {*names, kernels.release, kernels.expect}))
        has_effects = any(isinstance(step, OnCpu) and step.has_effects for step in plan[self.main].walk())
        self.first_heaps = Heaps(*_LARGE_HEAPS) if has_effects else Heaps()
        self.heaps = replace(self.first_heaps)
        self.recordings = Recordings()
        self.peak = 0
        """The bytes that the last call took, which the arena makes room for at once."""

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        """The program's results. Raises `Failed` if one of its checks fails."""
        with self.arena.driver.calling(), self.arena.reserved(), np.errstate(all="ignore"):
            while True:
                call = _Call(self, inputs)
                try:
                    return call.results()
                except (Outgrown, Mispredicted):
                    continue
                except Failed as failure:
                    if failure.site.fault is not HEAP_IS_FULL or not self._enlarge(failure):
                        self.heaps = replace(self.first_heaps)
                        raise
                    if call.has_acted:
                        raise Failed(replace(failure.site, fault=_TOO_LATE), ()) from None
                finally:
                    self.peak = self.arena.top

    def _enlarge(self, failure: Failed) -> bool:
        which, most = "shared" if failure.shared else "own", self.arena.limit // 2
        size = getattr(self.heaps, which)
        larger = min(max(4 * size, 4 << failure.wanted.bit_length()), 1 << (most.bit_length() - 1))
        setattr(self.heaps, which, larger)
        return bool(larger > max(size, failure.wanted))


class _Call:
    def __init__(self, executable: Executable, inputs: Sequence[Any]) -> None:
        self.executable, self.inputs, self.arena = executable, inputs, executable.arena
        expected = max(sum(x.nbytes for x in inputs), executable.peak * 4 // 5)
        self.launcher = Launcher(self.arena, executable.kernels, executable.built, executable.heaps, expected)
        self.depth, self.has_acted = 0, False
        self.arguments: list[Span] = []
        self.like = next(iter(residents.among(inputs)), None)
        """If an argument is on the device, the results stay there too."""
        self.lists: dict[int | bytes, Any] = {}
        """Those that have been fetched. One that is met twice is one object."""
        self.position: Position = ()

    def results(self) -> list[Any]:
        main = self.executable.main
        given: Values = dict(zip(main.body.parameters, self.inputs))
        arrays = {x: held for x, held in given.items() if x.is_memory}
        try:
            self.arguments = transfer.send(self.arena, list(arrays.values()))
            given |= zip(arrays, self.arguments)
            given |= {
                x: self.launcher.in_cell(held) for x, held in given.items() if not x.is_memory and is_inexact(x.type)
            }
            follow = functools.partial(self.block, self.executable.plan[main], dict(given))
            results = self.executable.recordings.run(self.launcher, list(given.values()), follow)
        except MemoryError as error:
            self.launcher.check()
            if isinstance(error, Outgrown) and not self.has_acted:
                raise
            raise Failed(Site(Fault(MemoryError, (literal(str(error)),)), (), self.position), ()) from None
        except (Failed, IndexError):  # the host runs ahead, so a kernel may have failed earlier
            self.launcher.check()
            raise
        self.launcher.check()
        fetched = list(map(self._fetched, results))  # first, in case there is no room for them
        for x, argument in arrays.items():
            if given[x].origin.written and argument.flags.writeable:
                transfer.write_back(self.arena, given[x], argument)
        return fetched

    def _fetched(self, held: Any) -> Any:
        if isinstance(held, Span):
            return transfer.fetch(self.arena, held, self.like)
        if isinstance(held, list):
            if id(held) not in self.lists:
                self.lists[id(held)] = [tuple(map(self._fetched, record)) for record in held]
            return self.lists[id(held)]
        if not (isinstance(held, DeviceScalar) and isinstance(held.type, List)):
            return self.launcher.number(held)
        address = self.arena.read(held.start, np.empty(1, INT)).tobytes()
        if address not in self.lists:
            self.lists[address] = self.launcher.records(held)
        return self.lists[address]

    # Steps

    def block(self, block: StepList, values: Values) -> list[Any]:
        for step in block.steps:
            self.step(step, values)
            for x in block.dying.get(step, ()):
                values.pop(x, None)
        return _all(block.yields, values)

    def step(self, step: Step, values: Values) -> None:
        match step:
            case Launch(statements, inputs, _, grid, outputs, written):
                self.position = statements[-1].position
                counts = [self._count(count, values) for count in grid.counts.values()] if grid else []
                values.update(zip(outputs, self.launcher.launch(step, _all(inputs, values), counts)))
                for origin in filter(None, (values[x].origin for x in written)):
                    origin.written = True
                if grid:
                    loop = Loop.of(grid.loop)
                    values[loop.iterations] = np.int64(max(self._integer(loop.limit, values), 0))
            case OnHost(s):
                self.position = s.position
                operands = [] if s.op is ops.PACK else _all(s.operands, values)
                values.update(zip(s.results, self._on_host(step, operands, values)))
            case Product(s):
                self.launcher.multiply(step, _all(s.operands, values))
            case OnCpu(statements, inputs, outputs):
                self.position = statements[0].position
                self.launcher.check()
                self.arena.record(None)
                if step.tries_library and self._in_library(statements[0], values):
                    return
                self.has_acted |= step.has_effects
                given = self._with_numbers(inputs, values)
                values.update(zip(outputs, cpu_steps.run(step, self.arena, given, self.arguments)))

    def _with_numbers(self, xs: Sequence[Value], values: Values) -> list[Any]:
        """Their values, with the scalars that are on the device fetched."""
        return list(map(self.launcher.number, _all(xs, values)))

    def _in_library(self, s: Statement, values: Values) -> bool:
        arena, routine = self.arena, s["routine"]
        given = self._with_numbers(s.operands, values)
        if any(0 in x.shape for x in given if isinstance(x, Span)):
            return False
        results = [
            x.dtype.type(0) if made.extents is None else self._allocate(x, [int(given[k]) for k in made.extents])
            for x, made in zip(s.results, routine.gives)
        ]
        values.update(zip(s.results, results))
        return cast(SharingDriver, arena.driver).run(arena.buffer, arena.capacity, routine, given, results)

    def _count(self, count: Count, values: Values) -> int:
        return sum(k * self._integer(x, values) for x, k in count.items())

    def _integer(self, x: Value, values: Values) -> int:
        return int(x.value if isinstance(x, Const) else self.launcher.number(values[x]))

    def _on_host(self, step: OnHost, operands: list[Any], values: Values) -> Sequence[Any]:
        s, number = step.statement, self.launcher.number
        if isinstance(s.op, ew.Elementwise):
            return [s.op.evaluate(*map(number, operands), **s.attributes)]
        if s.op in spans.OPERATIONS:
            given = [x if isinstance(x, Span) else int(number(x)) for x in operands]
            return [spans.OPERATIONS[s.op](*given, **s.attributes)]
        match s.op:
            case ops.ALLOC if step.is_counter:
                return [np.zeros((), INT)]
            case ops.WRITE | ops.ACCUMULATE:
                operands[1] = number(operands[1])
            case ops.LENGTH if operands[0] is None:
                return [np.int64(0)]
            case ops.ALLOC | ops.PACK:
                shape = s["shape"] if s.op is ops.PACK else [max(int(number(n)), 0) for n in operands]
                return [self._allocate(s.result, shape)]
            case ops.CHECK:
                if not number(operands[0]):
                    raise Failed(Site(s["fault"], (), s.position), list(map(number, operands[1:])))
                return ()
            case ops.IF:
                return self._inner(step.blocks[0 if number(operands[0]) else 1], values)
            case ops.LOOP:
                iterations, again, limit, carried = 0, True, number(operands[0]), operands[1:]
                operands.clear()
                while iterations < limit and number(again):
                    values.update(zip(s.body.parameters, [np.int64(iterations), *carried]))
                    again, *carried = self._inner(step.blocks[0], values)
                    iterations += 1
                for x in s.body.parameters:
                    values.pop(x, None)
                return [np.int64(iterations), *carried]
            case ops.CALL:
                return self._call(s, operands)
            case ops.GET | ops.SET:
                operands[1] = number(operands[1])
        result = s.op.evaluate(*operands, **s.attributes)  # on a list or a counter that the host keeps
        return [result] if len(s.results) == 1 else result or ()

    def _inner(self, block: StepList, values: Values) -> list[Any]:
        results = self.block(block, values)
        for x in block.leaving:
            values.pop(x, None)
        return results

    def _allocate(self, made: Value, shape: Sequence[int]) -> Span:
        type = made.ref
        allocation = self.arena.take(math.prod(shape) * type.dtype.itemsize)
        strides = spans.packed_strides(shape, type.order, type.dtype.itemsize)
        whole = Span(None, type.dtype, allocation.start, tuple(shape), strides)
        return Span(Origin(allocation, whole), *whole[1:])

    def _call(self, s: Statement, operands: Sequence[Any]) -> list[Any]:
        if self.depth == MAX_DEPTH:
            raise Failed(Site(TOO_DEEP, (), s.position), ())
        self.depth += 1
        results = self.block(self.executable.plan[s["callee"]], dict(zip(s["callee"].body.parameters, operands)))
        self.depth -= 1
        return results


def _all(xs: Sequence[Value], values: Values) -> list[Any]:
    return [x.value if isinstance(x, Const) else values[x] for x in xs]
