"""Write the kernels of a plan as one LLVM module.

A kernel takes the arena, the preamble and then its inputs, all as 64-bit words. Launches that differ only in their
inputs share a kernel.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tanjit.analysis.dependence import Dependences
from tanjit.analysis.effects import nested
from tanjit.backends.gpu import layout, products
from tanjit.backends.gpu.kernels import runtime
from tanjit.backends.gpu.kernels.emitter import FAILED, PREAMBLE, KernelEmitter, from_word, is_private
from tanjit.backends.gpu.kernels.narrowing import narrow_classes
from tanjit.backends.gpu.steps import Launch, OnHost, Plan, Product, all_steps
from tanjit.backends.gpu.writer import ARENA, HEAP, KernelModule, KernelWriter
from tanjit.backends.llvm import arithmetic, heap
from tanjit.backends.llvm.emitter import Site, Unit
from tanjit.backends.llvm.text import NULL, V, literal
from tanjit.backends.llvm.values import Slots, load_element, parts_of, rebuild, store_element
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Program, Statement, Value
from tanjit.core.operands import Check, Loop
from tanjit.core.types import DType, List, Ref, Scalar, is_inexact
from tanjit.errors import Position

Total = tuple[str, DType]
"""How the terms of a reduction are combined, and their type."""


@dataclass(frozen=True)
class Kernel:
    name: str
    uses_heap: bool = False
    loops: bool = False
    """Whether the host may give a work-item several iterations. It must if each needs a heap."""
    combiner: str = ""
    """For a reduction, the kernel that combines the totals of its groups."""


@dataclass
class Kernels:
    text: str
    of_step: dict[Launch | Product, Kernel]
    release: str
    """The kernel that drops the list in a cell, if there are lists."""
    expect: str
    """The kernel that ends a replay unless a cell has some bits, if the host may read ints or bools on its way."""
    tile: int
    sites: list[Site]
    record_size: int
    """Of the log."""
    extensions: dict[str, Position]


def write(program: Program, plan: Plan, dialect: type[KernelWriter], tile: int, *, labelled: bool = False) -> Kernels:
    steps = [step for step in all_steps(plan) if isinstance(step, Launch | Product)]
    module = KernelModule(program.target, dialect, labelled=labelled)
    launches = [step for step in steps if isinstance(step, Launch)]
    writing, is_read = _Writing(program, launches, module), _steers_the_host(plan)
    writing.can_fail |= is_read
    of_step = {
        step: writing.launch(step) if isinstance(step, Launch) else writing.product(step, tile) for step in steps
    }
    has_lists = any(isinstance(x.type, List) for step in launches for x in step.outputs)
    release = writing.release() if has_lists else ""
    expect = writing.expect() if is_read else ""
    if not steps:  # a module must have a kernel
        writing.define(module.writer(), "idle", [])
    runtime.define(module)
    sites = writing.unit.sites
    return Kernels(str(module), of_step, release, expect, tile, sites, writing.record_size, module.extensions)


def _steers_the_host(plan: Plan) -> bool:
    """Whether an int or a bool that a kernel gives may decide what the host does."""
    given, asked = set[Value](), set[Value]()
    for step in all_steps(plan):
        if isinstance(step, Launch):
            given.update(x for x in step.outputs if not x.is_memory and not is_inexact(x.type))
            asked.update(step.grid.sizes if step.grid else ())
        elif isinstance(step, OnHost):
            asked.update(step.statement.operands, *(block.yields for block in step.blocks))
    return not given.isdisjoint(asked)


class _Writing:
    def __init__(self, program: Program, launches: list[Launch], module: KernelModule) -> None:
        self.module, self.unit = module, Unit(module, Dependences(program))
        self.narrow = narrow_classes(program, self.unit.aliases) if module.dialect.narrows_indices else set()
        checks = [s for launch in launches for s in _walk(launch) if s.op is ops.CHECK]
        self.can_fail = bool(checks) or any(map(self._uses_heap, launches))
        self.record_size = layout.CELL * (1 + max((len(Check.of(s).details) for s in checks), default=0))

    def _uses_heap(self, launch: Launch) -> bool:
        return any(
            any(isinstance(x.type, List) for x in s.results)
            or s.op is ops.PUSH
            or (
                s.op in (ops.ALLOC, ops.PACK)
                and s.result not in launch.inputs
                and not is_private(s.result, self.unit.aliases)
            )
            for s in _walk(launch)
        )

    def define(self, w: KernelWriter, kind: str, words: Sequence[V], attributes: str = "") -> str:
        w.do("ret void")
        parameters = [ARENA, *PREAMBLE.values(), *words]
        key = re.sub(r"  ; .*", "", w.define("", parameters))
        if key not in self.unit.kernels:
            name = self.unit.kernels[key] = f"{kind}{len(self.unit.kernels)}"
            self.module.definitions[name] = w.define(f"{w.convention} void @{name}", parameters, attributes)
        return self.unit.kernels[key]

    def _unless_failed(self, w: KernelWriter) -> None:
        """The indices that a kernel trusts were checked by earlier ones. All its work-items leave here, or none."""
        if self.can_fail:
            with w.when(w.compare("slt", w.load(literal(layout.FAILED_LAUNCH), "i64"), PREAMBLE["launch"])):
                w.leave("ret void")

    def launch(self, launch: Launch) -> Kernel:
        grid, uses_heap = launch.grid, self._uses_heap(launch)
        loops = bool(grid and (grid.reductions or uses_heap))
        e = KernelEmitter(self.unit, launch, self.narrow, loops=loops)
        w, (*before, last) = e.w, launch.statements
        w.at(last.position)
        self._unless_failed(w)
        words = _take_inputs(e, launch)
        w.do(f"{HEAP.text} = add {PREAMBLE['heap']}, {w.mul(_item(w), PREAMBLE['heap_size']).text}")
        if grid and uses_heap:
            runtime.open_heap(w, HEAP, PREAMBLE["heap_size"])
        totals = [(by, x.dtype) for by, x in zip(grid.reductions, launch.outputs)] if grid else []
        own = Slots(w, [Scalar(dtype) for _, dtype in totals], _identities(totals))
        for s in before:
            e.statement(s)
        if totals:
            is_first = w.compare("eq", _item(w), 0)
            firsts = zip(totals, e.all(Loop.of(last).first), _identities(totals))
            first = [arithmetic.emit(w, ew.WHERE, dtype, [is_first, x, y]) for (_, dtype), x, y in firsts]
            w.at(last.position)
            own.set(e._loop(last, e(Loop.of(last).limit), *first)[1:])
        else:
            e.statement(last)
            for k, x in enumerate(launch.outputs):
                _store_cell(w, w.add(PREAMBLE["cells"], layout.CELL * k), x, e(x))
        if e.failure.words:
            w.jump("finish")
            w.place(FAILED)
            e.failure.log(self.record_size)
            w.jump("finish")
            w.place("finish")
        _combine_in_group(w, totals, own.get())
        name = self.define(w, "reduce" if totals else "nest" if grid else "scalar", words)
        return Kernel(name, uses_heap, loops, self._combiner(totals) if totals else "")

    def _combiner(self, totals: Sequence[Total]) -> str:
        w, rows, count = self.module.writer(), V("%rows", "i64"), V("%count", "i64")
        own, size = Slots(w, [Scalar(dtype) for _, dtype in totals]), w.ask("local_size", 0)
        own.set(_identities(totals))
        with w.counting(literal(0), PREAMBLE["iterations_x"]) as k:
            row = w.add(w.mul(k, size), w.ask("local_id", 0))
            with w.when(w.compare("slt", row, count)):
                start = w.add(rows, w.mul(row, layout.CELL * len(totals)))
                terms = [load_element(w, w.add(start, layout.CELL * j), t) for j, (_, t) in enumerate(totals)]
                own.set([_combined(w, total, x, y) for total, x, y in zip(totals, own.get(), terms)])
        _combine_in_group(w, totals, own.get())
        return self.define(w, "combine", [rows, count])

    def product(self, step: Product, tile: int) -> Kernel:
        w = self.module.writer()
        w.at(step.statement.position)
        self._unless_failed(w)
        types = [x.ref for x in step.statement.operands]
        words = [V(f"%w{k}", "i64") for k in range(sum(len(parts_of(type)) - 1 for type in types))]
        given = iter(words)
        products.emit(w, *(_ref(w, type, given) for type in types), dtype=types[0].dtype, tile=tile)
        return Kernel(self.define(w, "product", words, w.fixed_group(tile)))

    def expect(self) -> str:
        w, words = self.module.writer(), [V("%mask", "i64"), V("%bits", "i64")]
        self._unless_failed(w)
        with w.when(w.compare("ne", w.both(w.load(PREAMBLE["cells"], "i64"), words[0]), words[1])):
            w.store(literal(layout.FAILED_LAUNCH), literal(layout.MISPREDICTED))
        return self.define(w, "expect", words)

    def release(self) -> str:
        w = self.module.writer()
        self._unless_failed(w)
        w.do(f"{HEAP.text} = add {PREAMBLE['heap']}, 0")
        heap.release(w, List(()), w.load(PREAMBLE["cells"], "i64"))
        return self.define(w, "release", [])


def _walk(launch: Launch) -> Iterator[Statement]:
    return (inner for s in launch.statements for inner in nested(s))


# Inputs and outputs


def _take_inputs(e: KernelEmitter, launch: Launch) -> list[V]:
    """Bind the inputs, and give the parameters that bring them."""
    w = e.w
    count = sum(1 if x in launch.in_cells else len(parts_of(x.type)) - x.is_memory for x in launch.inputs)
    parameters = words = [V(f"%w{k}", "i64") for k in range(count)]
    if count > layout.MAX_WORDS:
        parameters, words = words[:1], [w.load(words[0], "i64", 8 * k) for k in range(count)]
    given = iter(words)
    for x in launch.inputs:
        if isinstance(x.type, Ref):
            e.held[x] = _ref(w, x.type, given)
        elif x in launch.in_cells:
            e.held[x] = w.load(next(given), "i64") if x.is_memory else load_element(w, next(given), x.dtype)
        else:
            e.held[x] = rebuild(w, x.type, (from_word(w, next(given), element) for element in parts_of(x.type)))
    return parameters


def _ref(w: KernelWriter, type: Ref, words: Iterator[V]) -> Any:
    """It has no owner, since the host keeps its buffer alive."""
    return rebuild(w, type, iter([NULL, *(next(words) for _ in parts_of(type)[1:])]))


def _store_cell(w: KernelWriter, cell: V, x: Value, held: Any) -> None:
    if x.is_memory:
        w.store(cell, held)
    else:
        store_element(w, cell, held, x.dtype)


# Work-items and their groups


def _linear(w: KernelWriter, place: str, extent: str) -> V:
    return functools.reduce(lambda k, d: w.add(w.mul(k, w.ask(extent, d)), w.ask(place, d)), (1, 0), w.ask(place, 2))


def _item(w: KernelWriter) -> V:
    return _linear(w, "global_id", "global_size")


def _identities(totals: Sequence[Total]) -> list[Any]:
    return [arithmetic.identity(by, dtype) for by, dtype in totals]


def _combined(w: KernelWriter, total: Total, x: Any, y: Any) -> Any:
    return arithmetic.emit(w, ew.TABLE[total[0]], total[1], [x, y])


def _combine_in_warp(w: KernelWriter, total: Total, x: Any, me: V, size: V) -> Any:
    """Every work-item of a warp gets its total."""
    lanes = w.intrinsic("umin", size, w.warp)
    for distance in (1 << k for k in range(w.warp.bit_length() - 1)):
        partner = w.binary("and", w.binary("xor", me, distance), w.sub(lanes, 1))
        parts = [w.shuffle(part, partner, lanes) for part in arithmetic.split(x)]
        pair = _combined(w, total, x, arithmetic.Complex(*parts) if len(parts) == 2 else parts[0])
        x = arithmetic.emit(w, ew.WHERE, total[1], [w.compare("ult", distance, size), pair, x])
    return x


def _combine_in_group(w: KernelWriter, totals: Sequence[Total], own: Sequence[Any]) -> None:
    """A tree in local memory over the warps' totals, into the group's cells. A group's size is a power of two."""
    if not totals:
        return
    tree = w.module.local_memory("tree", "i64", layout.MAX_GROUP * layout.CELL // 8)
    me, size = _linear(w, "local_id", "local_size"), functools.reduce(w.mul, (w.ask("local_size", d) for d in range(3)))
    row = w.add(PREAMBLE["cells"], w.mul(_linear(w, "group_id", "num_groups"), layout.CELL * len(totals)))
    warps = w.binary("udiv", w.add(size, w.warp - 1), w.warp)
    depth = w.intrinsic("ctpop", w.sub(warps, 1))
    for k, (total, x) in enumerate(zip(totals, own)):
        dtype, x = total[1], _combine_in_warp(w, total, x, me, size)
        with w.when(w.compare("eq", w.binary("urem", me, w.warp), 0)):
            store_element(w, w.offset(tree, w.mul(w.binary("udiv", me, w.warp), dtype.itemsize)), x, dtype)
        mine = w.offset(tree, w.mul(me, dtype.itemsize))
        w.barrier()
        with w.counting(literal(0), depth) as level:
            half = w.binary("lshr", warps, w.add(level, 1))
            with w.when(w.compare("ult", me, half)):
                pair = (load_element(w, place, dtype) for place in (mine, w.offset(mine, w.mul(half, dtype.itemsize))))
                store_element(w, mine, _combined(w, total, *pair), dtype)
            w.barrier()
        with w.when(w.compare("eq", me, 0)):
            store_element(w, w.add(row, layout.CELL * k), load_element(w, mine, dtype), dtype)
        if k + 1 < len(totals):
            w.barrier()
