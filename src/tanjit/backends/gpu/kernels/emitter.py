"""The scalar emitter for a work-item: its share of a loop, a failed check, an atomic update."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from tanjit.analysis.alias import AliasClass, Aliases, root_of
from tanjit.backends.gpu import layout, math
from tanjit.backends.gpu.grids import Grid
from tanjit.backends.gpu.steps import Launch
from tanjit.backends.gpu.writer import KernelWriter
from tanjit.backends.llvm import arithmetic
from tanjit.backends.llvm.emitter import Emitter, Unit
from tanjit.backends.llvm.text import NO, YES, V, bits, literal
from tanjit.backends.llvm.values import Slots, Strided, address, load_element, store_element
from tanjit.core import elementwise as ew
from tanjit.core.faults import Fault
from tanjit.core.nodes import Statement, Value
from tanjit.core.operands import Access, Loop
from tanjit.core.types import Ref, Scalar, real_dtype
from tanjit.errors import Position

PREAMBLE = {name: V(f"%{name}", "i64") for name in layout.Preamble._fields}
HEAP_IS_FULL = Fault(MemoryError, ("unable to allocate an array on the device",))
FAILED = "failed"
"""The block that a work-item goes to when a check fails, with its `FailureSlot` filled in."""


class FailureSlot:
    """The variables in which a work-item holds a failed check, until it logs it."""

    def __init__(self, w: KernelWriter) -> None:
        self.w = w
        self.words: list[V] = []
        """Those of a record in the log. There are none if nothing can fail."""

    def set(self, iteration: V, site: int, details: Sequence[Any]) -> None:
        words = [iteration, literal(site), *(word for x in details for word in (*_to_words(self.w, x), literal(0))[:2])]
        self.words += [self.w.alloca("i64") for _ in words[len(self.words) :]]
        for slot, word in zip(self.words, words):
            self.w.store(slot, word)

    def log(self, record_size: int) -> None:
        """Only an iteration that is earlier than all which have failed so far needs to. So a full log wraps around.

        The test and the ticket are two atomic steps. Work-items that passed the test before the earliest did may take
        their tickets after it, and more than `LOG_LENGTH` failures at once may then overwrite its record.
        """
        w, words = self.w, [self.w.load(slot, "i64") for slot in self.words]
        iteration = w.convert("trunc", w.intrinsic("umin", words[0], layout.LAST_ITERATION), "i32")
        with w.when(w.compare("sle", iteration, w.atomic("min", literal(layout.EARLIEST_ITERATION), iteration))):
            w.store(literal(layout.FAILED_LAUNCH), PREAMBLE["launch"])
            ticket = w.convert("zext", w.atomic("add", literal(layout.LOGGED), literal(1, "i32")), "i64")
            record = w.add(w.mul(w.binary("urem", ticket, layout.LOG_LENGTH), record_size), layout.LOG)
            for k, word in enumerate(words):
                w.store(record, word, 8 * k)


def _to_words(w: KernelWriter, x: Any) -> list[V]:
    """A number as the words whose low bits are those of its parts."""
    parts = arithmetic.split(x)
    return [w.convert("zext", w.convert("bitcast", part, f"i{bits(part.element)}"), "i64") for part in parts]


def from_word(w: KernelWriter, word: V, element: str) -> V:
    return w.convert("bitcast", w.convert("trunc", word, f"i{bits(element)}"), element)


def is_private(made: Value, aliases: Aliases) -> bool:
    """Whether a new array lies in the work-item's own memory, and not in a heap."""
    return layout.fits_private_memory(made.ref) and aliases[made].is_local


class KernelEmitter(Emitter):
    w: KernelWriter

    def __init__(self, unit: Unit, launch: Launch, narrow: set[AliasClass], *, loops: bool) -> None:
        """With `loops`, a work-item takes several iterations of each level of the grid."""
        super().__init__(unit)
        self.grid, self.narrow, self.loops = launch.grid, narrow, loops
        filled = {x for s in launch.statements for x in s.results}
        self.read_only = {root_of(x) for x in launch.inputs if isinstance(x.type, Ref)} - filled
        self.read_only -= set(map(root_of, launch.written))
        self.failure = FailureSlot(self.w)
        self.iteration = literal(0)
        """The place of the grid's current iteration in the order in which Python would have made them."""

    def check_memory(self, condition: V, position: Position, purpose: str = "") -> None:
        self.check(condition, HEAP_IS_FULL, position)

    def fail_unless(self, condition: V, site: int, details: Sequence[Value]) -> None:
        with self.w.when(self.w.invert(condition)):
            self.failure.set(self.iteration, site, self.all(details))
            self.w.leave(f"br label %{FAILED}")

    def elementwise(self, s: Statement, operands: list[Any], mask: V | None = None) -> Any:
        if (found := math.emit(self.w, s, operands)) is not None:
            return found
        return super().elementwise(s, operands, YES if self.grid else None)

    # Loops

    def _loop(self, s: Statement, limit: V, *first: Any) -> list[Any]:
        w = self.w
        if self.grid and s in self.grid.levels:
            return [w.intrinsic("smax", limit, 0), *self._level(s, self.grid, limit, first)]
        return super()._loop(s, limit, *first)

    def _level(self, s: Statement, grid: Grid, limit: V, first: Sequence[Any]) -> list[Any]:
        w, loop = self.w, Loop.of(s)
        totals, outer_iteration = Slots(w, [x.type for x in loop.results], first), self.iteration
        with self._share(grid.dimension(s)) as i, w.when(w.compare("slt", i, limit)):
            step = i
            for d in map(grid.dimension, grid.levels[grid.levels.index(s) + 1 :]):
                step = w.mul(step, w.mul(w.ask("global_size", d), PREAMBLE[f"iterations_{'xyz'[d]}"]))
            self.iteration = w.add(outer_iteration, step)
            self.bind(loop.body.parameters, [i, *totals.get()])
            totals.set(self.region(loop.body)[1:])
        self.iteration = outer_iteration
        return totals.get()

    @contextlib.contextmanager
    def _share(self, dimension: int) -> Iterator[V]:
        """A group has a chunk of the iterations, in which neighbouring work-items take neighbouring ones."""
        w = self.w

        def own(place: str) -> V:
            i = w.ask(place, dimension)
            return i if self.grid and self.grid.is_plain else w.divergent(i)

        if not self.loops:
            yield own("global_id")
            return
        count, size = PREAMBLE[f"iterations_{'xyz'[dimension]}"], w.ask("local_size", dimension)
        start = w.add(w.mul(w.mul(w.ask("group_id", dimension), count), size), own("local_id"))
        with w.counting(literal(0), count) as k:
            yield w.add(start, w.mul(k, size))

    # Memory

    def tag(self, memory: Value, part: str = "") -> str:
        """What the kernel never writes may be loaded early, and through the cache for read-only data."""
        return f", !invariant.load {self.w.module.node('')}" if root_of(memory) in self.read_only else ""

    def address(self, s: Statement, ref: Strided, indices: Sequence[V]) -> V:
        w = self.w
        assert len(indices) == len(ref.strides), "an access is left unfused"
        if self.unit.aliases[s.operands[0]] not in self.narrow or len(indices) < 2:
            return address(w, ref, indices)
        terms = (w.mul(*(w.convert("trunc", x, "i32") for x in pair)) for pair in zip(indices, ref.strides))
        return w.offset(ref.data, w.convert("sext", functools.reduce(w.add, terms), "i64"))

    def _alloc(self, s: Statement, *extents: V) -> Strided:
        given: Strided | None = self.held.get(s.result)
        return given or self.buffer(s, s.result.ref, extents, local=is_private(s.result, self.unit.aliases))

    def _overlaps(self, s: Statement, *refs: Strided) -> V:
        return super()._overlaps(s, *refs) if refs[0].data.element == refs[1].data.element else NO

    def _blas_ready(self, s: Statement, ref: Strided) -> V:
        return YES

    def _gemm(self, s: Statement, out: Strided, a: Strided, b: Strided) -> None:
        w, dtype, zero = self.w, s.operands[0].dtype, literal(0)
        total = Slots(w, [Scalar(dtype)])
        with w.counting(zero, out.extents[0]) as i, w.counting(zero, out.extents[1]) as j:
            total.set([arithmetic.constant(0, dtype)])
            with w.counting(zero, a.extents[1]) as k:
                factors = [load_element(w, address(w, ref, at), dtype) for ref, at in ((a, (i, k)), (b, (k, j)))]
                term = arithmetic.emit(w, ew.MULTIPLY, dtype, factors)
                total.set([arithmetic.emit(w, ew.ADD, dtype, [*total.get(), term])])
            store_element(w, address(w, out, (i, j)), total.get()[0], dtype)

    def _read_if(self, s: Statement, ref: Strided, condition: V, *indices: V) -> Any:
        w, place = self.w, self.address(s, ref, indices)
        if place.element == "i64":  # with no branch, the loads of a stencil all start before the first is needed
            return load_element(w, w.select(condition, place, layout.ZEROS), s.result.dtype, self.tag(s.operands[0]))
        result = Slots(self.w, [s.result.type], [arithmetic.constant(0, s.result.dtype)])
        with self.w.when(condition):
            result.set([self._read(s, ref, *indices)])
        return result.get()[0]

    def _accumulate(self, s: Statement, ref: Strided, x: Any, *indices: V) -> None:
        if not self.grid or s not in self.grid.atomic:
            return self._write(s, ref, x, *indices)
        w, dtype = self.w, real_dtype(Access.of(s).ref.dtype)
        for k, part in enumerate(arithmetic.split(x)):
            is_term = w.compare("une", part, 0.0) if s.attributes.get("adjoint") else YES  # many of those are zero
            with w.when(is_term):
                w.update(s["by"], w.offset(self.address(s, ref, indices), k * dtype.itemsize), part, dtype)
