"""A whole program as a StableHLO module, for one geometry of its arguments.

`@main` takes the parameters that are not compiled in. It gives the program's results, then the arguments that were
written, then whatever the caller needs to put lists and views together, and last the failure with its details.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tanjit.analysis.alias import AliasClass
from tanjit.backends.stablehlo.arrays import HloValue, Shape, constant, finish, parameter, tabulated, total
from tanjit.backends.stablehlo.carried_values import Carried
from tanjit.backends.stablehlo.memory import TensorMemory
from tanjit.backends.stablehlo.places import Placement
from tanjit.backends.stablehlo.sharing import Sharing
from tanjit.backends.stablehlo.sizes import InferredRanges, Room, sizing_parameters
from tanjit.backends.stablehlo.state import FAULT, Failure, State, StateKey, Unreachable
from tanjit.backends.stablehlo.statements import Translator
from tanjit.backends.stablehlo.tensors import Padded
from tanjit.backends.stablehlo.text import Writer
from tanjit.core.faults import Fault
from tanjit.core.nodes import Program, Value
from tanjit.core.symbolic.affine import Affine
from tanjit.core.types import DType, List, Ref, Scalar, Type
from tanjit.errors import CompileError, Position

_MAX_TRANSLATIONS = 60
_NOT_ASSUMED = "these arguments are not among those that the module was made for"
_PREALLOCATE = "Fill an array of a fixed size, or use the CPU back end."


@dataclass(frozen=True)
class Outlet:
    """One of the results of `@main`."""

    index: int


Leaf = Outlet | np.generic


@dataclass(frozen=True)
class RefResult:
    group: AliasClass
    data: Leaf | None
    """None where it lies in its pool."""
    extents: tuple[Leaf, ...]
    address: Leaf | None
    """None where it shares memory with nothing that the caller can see."""
    strides: tuple[Leaf, ...]
    part: bool | None = None


@dataclass(frozen=True)
class ListResult:
    group: AliasClass
    slot: Leaf


Result = Leaf | RefResult | ListResult | None


@dataclass(frozen=True)
class Table:
    """All the lists of one class. Each outlet in `fields` has one more axis, over slots and then records."""

    lengths: Leaf
    capacity: int
    fields: tuple[Result, ...]


@dataclass
class Module:
    text: str = ""
    inputs: list[int] = field(default_factory=list)
    """The program's parameters that `@main` takes."""
    outputs: list[tuple[DType, Shape]] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    written: dict[int, Outlet] = field(default_factory=dict)
    addresses: dict[int, int] = field(default_factory=dict)
    """Of the array parameters, each within its class."""
    tables: dict[AliasClass, Table] = field(default_factory=dict)
    pools: dict[AliasClass, Outlet] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    faults: dict[StateKey, Outlet] = field(default_factory=dict)


class Exporter:
    """What can be worked out of a program before its arguments are known."""

    def __init__(self, program: Program, position: Position, resident: Collection[int] = ()) -> None:
        """The `resident` parameters are on a device, in C order. Only the shapes of their inputs count."""
        self.resident = resident
        self.program, self.position, self.sharing = program, position, Sharing(program)
        self.parameters = program.main.body.parameters
        self.sizing = sizing_parameters(program, self.sharing)
        self.groups = {k: self.sharing.aliases[x] for k, x in enumerate(self.parameters) if x.is_memory}
        self._watched = [
            (i, j)
            for (i, a), (j, b) in itertools.combinations(self.groups.items(), 2)
            if (a is b or {a, b} <= self.sharing.compared) and i not in resident and j not in resident
        ]

    def geometry(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        """Calls that agree on this can share a module."""
        arrays = [(inputs[k].shape, inputs[k].strides) for k in self.groups]
        return (*arrays, *(inputs[k].tobytes() for k in self.sizing), *self.overlaps(inputs).items())

    def overlaps(self, inputs: Sequence[Any]) -> dict[tuple[int, int], int]:
        """For each pair that shares memory where that matters, the bytes from the one to the other."""
        pairs = [(i, j) for i, j in self._watched if np.may_share_memory(inputs[i], inputs[j])]
        return {(i, j): inputs[j].ctypes.data - inputs[i].ctypes.data for i, j in pairs}

    def room(self, inputs: Sequence[Any]) -> Room:
        whole = [int(inputs[k]) for k in self.sizing if inputs[k].dtype.kind in "iu"]
        return Room([inputs[k].shape for k in self.groups], whole)

    def module(self, inputs: Sequence[Any], room: Room, standalone: Collection[int] | None = None) -> Module:
        """A `standalone` one has those parameters compiled in too, and says nothing of which arrays share memory."""
        ranges = InferredRanges()
        for _ in range(_MAX_TRANSLATIONS):
            ranges.begin()
            try:
                module = _Main(
                    self, inputs, State(Writer(self.position), room, ranges, standalone is not None), standalone or ()
                ).module()
            except CompileError:
                if ranges.are_stable:
                    raise
            if ranges.are_stable:
                return module
        raise CompileError("XLA needs a bound on every size, and those here keep growing", _PREALLOCATE, self.position)


def strides_of(x: np.ndarray[Any, Any]) -> list[int]:
    return [stride // x.itemsize for stride in x.strides]


def _repeats_elements(x: np.ndarray[Any, Any]) -> bool:
    reach = 0
    for stride, n in sorted((abs(stride), n) for stride, n in zip(x.strides, x.shape) if n > 1):
        if stride <= reach:
            return bool(x.size)
        reach += stride * (n - 1)
    return False


class _Main:
    """One translation."""

    def __init__(self, exporter: Exporter, inputs: Sequence[Any], state: State, constants: Collection[int]):
        self.exporter, self.inputs, self.state, self.w = exporter, inputs, state, state.w
        self.standalone, self.constants = state.standalone, {*exporter.sizing, *constants}
        sharing, groups = exporter.sharing, exporter.groups
        self.overlaps = exporter.overlaps(inputs)
        tangled = {group for k, group in groups.items() if self._is_written(k) and _repeats_elements(inputs[k])}
        placed = sharing.compared | (set() if self.standalone else sharing.exposed)
        self.memory = TensorMemory(state, sharing, sharing.pooled | tangled, placed)
        self.t = Translator(self.memory, exporter.program, self._overlapping)
        self.made = Module(failures=state.failures)
        self.outputs: list[HloValue] = []

    def _is_written(self, k: int) -> bool:
        return self.exporter.groups[k].written and bool(self.inputs[k].flags.writeable)

    def _overlapping(self, a: Value, b: Value) -> bool:
        groups, aliases = self.exporter.groups, self.memory.aliases
        return any({groups[i], groups[j]} == {aliases[a], aliases[b]} for i, j in self.overlaps)

    def module(self) -> Module:
        main, made = self.exporter.program.main, self.made
        self.memory.enter(main.body)
        self._lay_out()
        for k, x in enumerate(main.body.parameters):
            self._take(k, x)
        with contextlib.suppress(Unreachable):
            for guard in self.exporter.program.facts.guards if self.standalone else ():
                self._test(guard)
            self.t.run(main.body)
            self._give(main.body.yields)
        faults = sorted((cell for cell in self.state.cells if cell[0] is FAULT), key=len)  # the code comes first
        made.faults = {cell: self._outlet(self.state.cells[cell], anew=True) for cell in faults}
        finish(self.w, self.outputs, "func.return")
        made.outputs = [(x.dtype, x.shape) for x in self.outputs]
        made.text = self.w.module(main.name, [x.type for x in self.outputs])
        return made

    # Parameters

    def _lay_out(self) -> None:
        """Give addresses to the arrays, so that those that overlap in the caller's memory do so here."""
        groups, inputs = self.exporter.groups, self.inputs
        clusters = {k: {k} for k in groups}
        for i, j in self.overlaps:
            if groups[i] is groups[j]:
                clusters.update(dict.fromkeys(both := clusters[i] | clusters[j], both))
        for k in (k for k in groups if k == min(clusters[k])):
            members, size = [inputs[j] for j in clusters[k]], inputs[k].itemsize
            low, high = min(byte_bounds(x)[0] for x in members), max(byte_bounds(x)[1] for x in members)
            uneven = any(n % size for x in members for n in (x.ctypes.data - low, *x.strides))
            if groups[k] in self.memory.placed and (uneven or any(x.dtype != inputs[k].dtype for x in members)):
                cause = "on XLA, arrays that share memory must have one dtype and lie whole elements apart"
                raise CompileError(cause, "Pass a copy.", self.w.position)
            start = self.memory.reserve(groups[k], constant(self.w, max((high - low) // size, inputs[k].size, 1))).low
            self.made.addresses |= {j: start + (inputs[j].ctypes.data - low) // size for j in clusters[k]}

    def _take(self, k: int, value: Value) -> None:
        w, given = self.w, self.inputs[k]
        if k in self.constants:
            x = tabulated(w, given) if value.is_memory else constant(w, given, value.dtype)
        else:
            x = parameter(HloValue(w, value.dtype, given.shape))
            x = x.within(value.form.low, value.form.high) if value.is_index and not self.standalone else x
            self.made.inputs.append(k)
        if not value.is_memory:
            self.t.values[value] = Padded(x)
            return
        extents, strides = (tuple(constant(w, n) for n in part) for part in (given.shape, strides_of(given)))
        place = Placement(constant(w, self.made.addresses[k]), strides, extents)
        place = Placement.packed(place.address, extents, range(value.rank)) if k in self.exporter.resident else place
        self.t.values[value] = self.memory.create(value, Padded(x, extents), place)

    def _test(self, guard: Affine) -> None:
        """No entry point stands before a standalone module, and checks were dropped on the strength of this."""
        terms = self.t.terms(guard)
        self.state.require(total(self.w, terms) + guard.constant >= 0, Fault(ValueError, (_NOT_ASSUMED,)))

    # Results

    def _outlet(self, x: HloValue, anew: bool = False) -> Outlet:
        if anew or x not in self.outputs:
            self.outputs.append(x)
            return Outlet(len(self.outputs) - 1)
        return Outlet(self.outputs.index(x))

    def _leaf(self, x: HloValue) -> Leaf:
        return self._outlet(x) if x.known is None else x.known

    def _give(self, yields: Sequence[Value]) -> None:
        t, made = self.t, self.made
        data = [None if isinstance(x.type, List) else self._outlet(self._whole(x), anew=True) for x in yields]
        for k in self.exporter.groups:
            if self._is_written(k):
                made.written[k] = self._outlet(t.tensor(self.exporter.parameters[k]).data, self.standalone)
        for x, outlet in zip(yields, data):
            if isinstance(x.type, List):
                made.results.append(self._list(self.memory.aliases[x], self._leaf(t.scalar(x))))
            elif isinstance(x.type, Ref) and not self.standalone:
                ref, group = t.ref(x), self.memory.aliases[x]
                address = self._leaf(ref.place.address) if group in self.exporter.sharing.exposed else None
                known = address is not None or all(k.known is not None for k in ref.place.strides)
                strides = tuple(map(self._leaf, ref.place.strides)) if known else ()
                extents = tuple(map(self._leaf, ref.place.extents))
                made.results.append(
                    None if ref.blank else RefResult(group, outlet, extents, address, strides, ref.view.part)
                )
            else:
                made.results.append(outlet)

    def _whole(self, value: Value) -> HloValue:
        x = self.t.tensor(value)
        if any(n.known is None for n in x.extents):
            for loop in self.t.resizing:
                self.state.ranges.widen((loop, "unrolled"), 0, 1)
            made = value.statement.position if value.statement else ()
            cause = "on XLA, the size of a result can't depend on data"
            remedy = "Return an array of a fixed size with a mask or a count, or use the CPU back end."
            raise CompileError(cause, remedy, made or self.w.position)
        return x.data

    def _list(self, group: AliasClass, slot: Leaf) -> ListResult:
        if group not in self.made.tables:
            types, cells = group.roots[0].fields, self.state.cells
            patterns = [join_point.pattern() for join_point in self.memory.fields(group)]
            fields = tuple(
                self._field(group, k, types[k], p) if p else None
                for k, p in enumerate(patterns if self.state.ranges.are_stable else ())
            )
            capacity = self.state.ranges.most((group, "length"))
            self.made.tables[group] = Table(self._outlet(cells[group, "length"]), capacity, fields)
        return ListResult(group, slot)

    def _field(self, group: AliasClass, k: int, type: Type, pattern: Carried) -> Result:
        columns = (self._outlet(self.state.cells[group, k, j]) for j in itertools.count())
        leaves: list[Leaf] = [next(columns) if x.known is None else x.known for x in pattern.leaves]
        if isinstance(type, Scalar):
            return leaves[0]
        inner = group.holds(k)
        if isinstance(type, List):
            return self._list(inner, leaves[0])
        data, rank = leaves.pop(0) if pattern.data else None, len(type.shape)
        if data is None:
            self.made.pools[inner] = self._outlet(self.state.cells[inner, "pool"])
        return RefResult(inner, data, tuple(leaves[:rank]), leaves[rank], tuple(leaves[rank + 1 :]))
