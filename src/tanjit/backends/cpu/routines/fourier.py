"""Fourier transforms by NumPy's inner loops, with no Python between, and with the lines shared among threads.

A *pass* transforms every line along one axis, with one call of the loop for each block of lines. The blocks follow from
the shape alone, so the result has the same bits on any number of threads.

A loop that runs out of memory takes the GIL to set a `MemoryError`, which a worker's thread forgets at once. All that
can be seen without the GIL is `errno`. If that was set, the passes are made again on one thread, where Python can tell.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from tanjit import system
from tanjit.backends.cpu.parallel import CHUNK_PARAMETERS
from tanjit.backends.cpu.routines.buffers import packed, result_buffer
from tanjit.backends.llvm.arithmetic import element_of
from tanjit.backends.llvm.emitter import Emitter
from tanjit.backends.llvm.text import NULL, YES, V, Variable, Writer, literal
from tanjit.backends.llvm.values import Strided, times
from tanjit.core.nodes import Statement
from tanjit.core.routines.fourier import Fourier
from tanjit.core.types import DType, c_order

_LANES = 4
"""NumPy's loop takes up to so many lines at once."""
_LINES, _ELEMENTS = 16, 2048
"""A block of so many lines, or of short lines with so many elements, repays the plan that each call makes."""
_BLOCKS = 16
"""Where there are few lines, the blocks shrink to give so many."""
_CACHE_LINE = 64
_CONFLICTING = 256
"""Elements that are a multiple of so many bytes apart compete for a few sets of the cache."""


class _Pass(NamedTuple):
    """From a packed array of `outer` by `length` by `inner` elements to another, which may be the same."""

    factor: V
    """First, since the loop takes it by its address."""
    loop: V
    data: V
    source: V
    target: V
    outer: V
    inner: V
    source_length: V
    target_length: V
    source_itemsize: V
    target_itemsize: V
    taken: V
    """How many elements of each line of the source count."""
    is_suspect: V = literal(0)


_PASS_BYTES, _IS_SUSPECT = 8 * len(_Pass._fields), 8 * _Pass._fields.index("is_suspect")
_PASSES, _COUNT, _PASS = V("%passes", "ptr"), V("%count", "i64"), V("%pass", "ptr")


def emit(e: Emitter, s: Statement, operands: Sequence[Any]) -> list[Any]:
    w, (given, n, *extents), x, routine = e.w, operands, s.operands[0], s["routine"]
    out, (first, *others) = result_buffer(e, s, s.result, extents), routine.axes
    with packed(e, s, x, given, c_order(x.rank)) as source:
        passes = [_pass(w, routine, first, n, source, x.dtype, out, s.result.dtype)]
        passes += [_pass(w, routine, axis, out.extents[axis], out, x.dtype, out, x.dtype) for axis in others]
        records = w.scratch(len(passes) * _PASS_BYTES)
        for k, field in enumerate(field for each in passes for field in each):
            w.store(records, field, 8 * k)
        run = w.module.helper("fourier_passes", "i1", [_PASSES, _COUNT], _define_passes, "noinline")
        succeeded = w.call(run, "i1", records, literal(len(passes)))
        e.check_memory(succeeded, s.position, "allocate a Fourier transform's plan")
    return [out]


def _pass(
    w: Writer, routine: Fourier, axis: int, n: V, source: Strided, given: DType, target: Strided, made: DType
) -> _Pass:
    def symbol(table: str, name: str) -> V:
        return w.module.external(f"fourier.{table}.{name}.{given.char}")

    def product(extents: Sequence[V]) -> V:
        return functools.reduce(functools.partial(times, w), extents, literal(1))

    if routine.kind == "rfft":
        loop = w.select(w.convert("trunc", n, "i1"), *(symbol("function", f"rfft_n_{x}") for x in ("odd", "even")))
    else:
        loop = symbol("function", routine.kind)
    count = w.convert("sitofp", n, "double") if routine.power else literal(1, "double")
    factor = w.binary("div", 1.0, w.intrinsic("sqrt", count) if routine.power == 0.5 else count)
    needed = w.add(w.binary("lshr", n, 1), 1) if routine.kind == "irfft" else n
    return _Pass(
        factor=w.convert("fptrunc", factor, element_of(made)),
        loop=loop,
        data=symbol("data", routine.kind) if given == made else NULL,
        source=source.data,
        target=target.data,
        outer=product(target.extents[:axis]),
        inner=product(target.extents[axis + 1 :]),
        source_length=source.extents[axis],
        target_length=target.extents[axis],
        source_itemsize=literal(given.itemsize),
        target_itemsize=literal(made.itemsize),
        taken=w.intrinsic("smin", source.extents[axis], needed),
    )


def _load(w: Writer, record: V) -> _Pass:
    pointers = ("loop", "data", "source", "target")
    return _Pass(*(w.load(record, "ptr" if name in pointers else "i64", 8 * k) for k, name in enumerate(_Pass._fields)))


class _Lines(NamedTuple):
    """Where a block is in memory. Strides are in bytes."""

    data: V
    line_stride: V
    element_stride: V


class _Blocks:
    """The lines of a block are side by side, along `inner`, unless that is too short. Then they go along `outer`."""

    def __init__(self, w: Writer, p: _Pass) -> None:
        self.w, self.p = w, p
        self.side_by_side = w.compare("sge", p.inner, w.intrinsic("smin", p.outer, _LINES // 2))
        self.lines = w.select(self.side_by_side, p.inner, p.outer)
        self.length = w.intrinsic("smax", p.taken, p.target_length)
        even = w.intrinsic("smin", w.binary("udiv", w.mul(p.outer, p.inner), _BLOCKS), _LINES)
        least = w.intrinsic("smax", w.binary("udiv", _ELEMENTS, self.length), _LANES)
        self.width = w.binary("and", w.intrinsic("smax", even, least), -_LANES)
        self.in_a_row = w.binary("udiv", w.add(self.lines, w.sub(self.width, 1)), self.width)
        self.count = w.mul(self.in_a_row, w.select(self.side_by_side, p.outer, p.inner))

    def at(self, block: V) -> tuple[V, _Lines, _Lines]:
        """The number of its lines, and where they are in the source and in the target."""
        w, p = self.w, self.p
        row, first = w.binary("udiv", block, self.in_a_row), w.mul(w.binary("urem", block, self.in_a_row), self.width)

        def place(data: V, length: V, itemsize: V) -> _Lines:
            slab = w.mul(length, element_stride := w.mul(p.inner, itemsize))
            line_stride, row_stride = (w.select(self.side_by_side, *x) for x in ((itemsize, slab), (slab, itemsize)))
            start = w.add(w.mul(row, row_stride), w.mul(first, line_stride))
            return _Lines(w.offset(data, start), line_stride, element_stride)

        source = place(p.source, p.source_length, p.source_itemsize)
        target = place(p.target, p.target_length, p.target_itemsize)
        return w.intrinsic("smin", self.width, w.sub(self.lines, first)), source, target


def _define_passes(w: Writer) -> None:
    """It gives whether there was memory enough."""
    kernel = w.module.helper("fourier_blocks", "void", [_PASS, *CHUNK_PARAMETERS], _define_blocks, "noinline")
    is_suspect = Variable(w, literal(0))
    with w.counting(literal(0), _COUNT) as k:
        p = _load(w, record := w.offset(_PASSES, w.mul(k, _PASS_BYTES)))
        blocks = _Blocks(w, p)
        levels = w.sub(64, w.call("llvm.ctlz.i64", "i64", blocks.length, YES))
        work = w.mul(w.mul(w.mul(p.outer, p.inner), blocks.length), levels)
        grains = w.binary("udiv", work, w.module.target.thresholds.work_per_thread)
        w.call("tj_parallel", "i64", V(f"@{kernel}", "ptr"), record, blocks.count, grains, YES, NULL)
        is_suspect.set(w.either(is_suspect.get(), w.load(record, "i64", _IS_SUSPECT)))
    with w.when(w.compare("eq", is_suspect.get(), 0), likely=True):
        w.leave(f"ret {YES}")
    gil = w.call("PyGILState_Ensure", "i32")
    w.call("PyErr_Clear", "void")
    with w.counting(literal(0), _COUNT) as k:
        record = w.offset(_PASSES, w.mul(k, _PASS_BYTES))
        w.call(kernel, "void", record, literal(0), _Blocks(w, _load(w, record)).count, literal(0))
    succeeded = w.compare("eq", w.call("PyErr_Occurred", "ptr"), NULL)
    w.call("PyErr_Clear", "void")
    w.call("PyGILState_Release", "void", gil)
    w.do(f"ret {succeeded}")


def _define_blocks(w: Writer) -> None:
    """Columns whose elements would evict each other from the cache are transformed in a copy with another pitch."""
    p = _load(w, _PASS)
    blocks = _Blocks(w, p)
    itemsize = w.intrinsic("smax", p.source_itemsize, p.target_itemsize)
    conflicts = w.compare("eq", w.binary("urem", w.mul(p.inner, itemsize), _CONFLICTING), 0)
    rounded = w.binary("and", w.add(w.mul(blocks.width, itemsize), _CACHE_LINE - 1), -_CACHE_LINE)
    pitch = w.binary("or", rounded, _CACHE_LINE)  # an odd number of cache lines
    room = Variable(w, NULL)
    with w.when(w.both(w.both(blocks.side_by_side, conflicts), w.compare("sgt", blocks.in_a_row, 1))):
        room.set(w.call("malloc", "ptr", w.mul(pitch, w.add(p.taken, p.target_length))))
    errno = w.call(system.ERRNO, "ptr")
    w.store(errno, literal(0, "i32"))
    with w.counting(*CHUNK_PARAMETERS[:2]) as block:
        count, source, target = blocks.at(block)
        with w.when(w.compare("eq", room.get(), NULL)):
            _transform(w, p, count, source, target)
        with w.when(w.compare("ne", room.get(), NULL)):
            before = _Lines(room.get(), p.source_itemsize, pitch)
            after = _Lines(w.offset(room.get(), w.mul(pitch, p.taken)), p.target_itemsize, pitch)
            _copy(w, before, source, count, p.taken)
            _transform(w, p, count, before, after)
            _copy(w, target, after, count, p.target_length)
    with w.when(w.compare("ne", w.load(errno, "i32"), 0), likely=False):
        w.do(f"store atomic i64 1, {w.offset(_PASS, _IS_SUSPECT)} monotonic, align 8")
    w.call("free", "void", room.get())
    w.do("ret void")


def _copy(w: Writer, target: _Lines, source: _Lines, count: V, length: V) -> None:
    with w.counting(literal(0), length) as k:
        ends = (w.offset(x.data, w.mul(k, x.element_stride)) for x in (target, source))
        w.call("memcpy", "ptr", *ends, w.mul(count, source.line_stride))


def _transform(w: Writer, p: _Pass, count: V, source: _Lines, target: _Lines) -> None:
    """The loop pads with zeros, but `irfft`'s reads a first element even of an empty line."""
    is_empty = w.compare("eq", p.taken, 0)
    data = w.select(is_empty, w.module.external("tj_zeros"), source.data)
    line_stride = w.select(is_empty, 0, source.line_stride)
    arrays = w.spill("[3 x ptr]", [data, _PASS, target.data])
    extents = w.spill("[3 x i64]", [count, w.intrinsic("smax", p.taken, 1), p.target_length])
    steps = [line_stride, literal(0), target.line_stride, source.element_stride, target.element_stride]
    w.do(f"call void {p.loop.text}({arrays}, {extents}, {w.spill('[5 x i64]', steps)}, {p.data})")
