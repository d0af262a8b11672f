"""Run a translated kernel over a grid, on one thread of the host.

Groups and warps run last first, and each warp as far as it can, so code that counts on their order goes wrong.
"""

import ctypes
import functools
import itertools
import math

import llvmlite.binding as llvm
import numpy as np

from mock_cuda import ptx
from mock_cuda.ptx import (
    AT_BARRIER,
    DONE,
    MEMBERS,
    OFFERED,
    READY,
    RECEIVED,
    RESUME,
    SHUFFLING,
    SOURCE,
    SPECIAL,
    STATUS,
)
from tanjit.backends.cpu.engine import LOCK, engine
from tanjit.backends.llvm.text import Module, V, Variable, literal
from tanjit.core.target import PORTABLE

FAULTS = (
    None,
    "an access outside the device's memory",
    "an access that is not aligned",
    "a shuffle with a lane that takes no part",
    "a barrier that only some of a group reach",
)
_STATE = np.zeros(4096, np.int64)
"""The fault, a place for bad accesses, and from `_RANGES` on the bounds of the device's buffers, ended by a zero."""
_RANGES, _WARP = 8, 32
_NAMES = (f"mock{k}" for k in itertools.count())


def _state(w, word=0):
    return w.convert("inttoptr", w.add(w.mul(word, 8), _STATE.ctypes.data), "ptr")


def _fault(w, condition, number):
    with w.when(condition):
        w.store(_state(w), literal(number))
        w.leave(f"ret i64 {_STATE.ctypes.data + 16}")


def _checked(w):
    address, size, k = V("%address", "i64"), V("%size", "i64"), Variable(w, literal(_RANGES))
    _fault(w, w.compare("ne", w.binary("and", address, w.sub(size, 1)), 0), 2)
    w.fork(V("%global", "i1"), "search", "found")
    w.place("search")
    low, high = (w.load(_state(w, k.get()), "i64", at) for at in (0, 8))
    _fault(w, w.compare("eq", low, 0), 1)
    k.set(w.add(k.get(), 2))
    w.fork(w.both(w.compare("ule", low, address), w.compare("ule", w.add(address, size), high)), "found", "search")
    w.place("found")
    w.do(f"ret {address}")


def _run_warp(w, kernel, thread, lanes):
    def each(status):
        with w.counting(literal(0), lanes) as k, w.when(w.compare("eq", w.load(thread(k), "i64", STATUS), status)):
            yield k, thread(k)

    w.jump("warp")
    w.place("warp")
    for _, t in each(READY):
        w.store(t, w.let(f"call i64 {kernel.text}({t}, ptr %parameters)", "i64"), STATUS)
    present = Variable(w, literal(0))
    for k, _ in each(SHUFFLING):
        present.set(w.either(present.get(), w.binary("shl", 1, k)))
    for k, t in each(SHUFFLING):
        source, members = w.binary("and", w.load(t, "i64", SOURCE), _WARP - 1), w.load(t, "i64", MEMBERS)
        involved = w.either(w.binary("shl", 1, k), w.binary("shl", 1, source))
        absent = w.either(w.both(members, w.invert(present.get())), w.both(involved, w.invert(members)))
        _fault(w, w.compare("ne", absent, 0), 3)
        w.store(t, w.load(thread(source), "i64", OFFERED), RECEIVED)
        w.store(t, literal(READY), STATUS)
    w.fork(w.compare("ne", present.get(), 0), "warp", "stopped")
    w.place("stopped")


def _entry(w, kernel, threads, stride, count, groups):
    def thread(k):
        return w.offset(threads, w.mul(k, stride))

    with w.counting(literal(0), groups) as g:
        rest, place = w.sub(w.sub(groups, g), 1), {}
        for axis in "xyz":
            extent = w.load(threads, "i64", SPECIAL[f"%nctaid.{axis}"])
            place[SPECIAL[f"%ctaid.{axis}"]], rest = w.binary("urem", rest, extent), w.binary("udiv", rest, extent)
        with w.counting(literal(0), count) as k:
            for at, x in (place | {RESUME: literal(0), STATUS: literal(READY)}).items():
                w.store(thread(k), x, at)
        w.jump("round")
        w.place("round")
        warps = w.binary("udiv", w.add(count, _WARP - 1), _WARP)
        with w.counting(literal(0), warps) as j:
            first = w.mul(w.sub(w.sub(warps, j), 1), _WARP)
            _run_warp(w, kernel, lambda k: thread(w.add(first, k)), w.intrinsic("umin", w.sub(count, first), _WARP))
        status = w.load(threads, "i64", STATUS)
        with w.counting(literal(0), count) as k:
            _fault(w, w.compare("ne", w.load(thread(k), "i64", STATUS), status), 4)
            w.store(thread(k), literal(READY), STATUS)
        w.fork(w.compare("eq", status, AT_BARRIER), "round", "over")
        w.place("over")
    w.do(f"ret i64 {DONE}")


class Kernel:
    def __init__(self, library, name, sizes, record):
        self.library, self.name, self.sizes, self.record = library, name, sizes, record
        self.entry = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 6)(library["entry"])

    def run(self, words, grid, block, ranges):
        """Gives one of `FAULTS`."""
        threads = np.full((math.prod(block), self.record // 8), -1, np.int64)
        threads[:, :3] = np.transpose(np.unravel_index(np.arange(len(threads)), block, order="F"))
        threads[:, 3:6], threads[:, 9:12] = block, grid
        bounds = [*itertools.chain(*ranges), 0]
        _STATE[0], _STATE[_RANGES : _RANGES + len(bounds)] = 0, bounds
        counts = self.record, len(threads), math.prod(grid)
        self.entry(self.library[self.name], threads.ctypes.data, *counts, words.ctypes.data)
        return FAULTS[_STATE[0]]


@functools.lru_cache(64)
def kernels_of(text):
    module = Module(PORTABLE)
    kernels = ptx.translate(text, module)
    module.helper("checked", "i64", [V("%address", "i64"), V("%size", "i64"), V("%global", "i1")], _checked, "")
    parameters = [
        V("%kernel", "ptr"),
        V("%threads", "ptr"),
        *(V(f"%{x}", "i64") for x in ("stride", "count", "groups")),
    ]
    _entry(w := module.writer(), *parameters)
    module.definitions["entry"] = w.define("i64 @entry", [*parameters, ptx.PARAMETERS])
    with LOCK:
        parsed = llvm.parse_assembly(str(module))
        parsed.triple = engine().machine.triple
        parsed.verify()
        builder = llvm.JITLibraryBuilder().add_object_img(engine()._quick_machine.emit_object(parsed))
        for name in ("entry", *kernels):
            builder.export_symbol(name)
        library = builder.add_jit_library("runtime").add_current_process().link(engine().jit, next(_NAMES))
    return {name: Kernel(library, name, *shape) for name, shape in kernels.items()}
