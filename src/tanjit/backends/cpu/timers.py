"""Time the parts of a program, for `profile`. Code that is compiled without timers has no trace of them.

    for i in 0..n:              for i in 0..n:
      gemm ...          =>        current = 1;  gemm ...
      for j in 0..m: ...          current = 2;  for j in 0..m: ...

A stretch is a run of statements that is timed as one, and it starts by storing its number. To charge is to add the time
since the last charge to the current stretch. The program charges where reading the clock costs little: outside all
loops, and around calls into Python. Those stretches are timed exactly. For the rest another thread charges some
thousands of times a second, which samples them. So the stretches add up to the time that the program ran.

A loop on SIMD lanes is one stretch, and so is a loop whose body is too short to hide a store. Of the threads that share
a loop, only the caller's is followed.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import os
import threading
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tanjit.analysis import sizes
from tanjit.backends.cpu.engine import LOCK, engine
from tanjit.backends.cpu.functions import FunctionEmitter
from tanjit.backends.cpu.routines.hosted_loops import wait_of
from tanjit.backends.llvm.heap import CONTEXT, LIVE_BYTES, tag
from tanjit.backends.llvm.text import Module, V, Writer, literal
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Function, Program, Region, Statement, recursive_functions, walk_with_callees
from tanjit.core.routines import Python
from tanjit.core.target import PORTABLE
from tanjit.errors import Reverse

SYMBOL = "timers"
_CURRENT, _HELD, _THREAD, _LAST, _STOP, _SAMPLES, _NANOSECONDS = 0, 1, 8, 9, 10, 11, 16
"""Words of the state. Only the first two are written often, so they have a cache line to themselves."""
_PERIOD = 250
"""Microseconds between samples."""
_LEAST_WORK = 32
"""In additions. Beside this much, a store is free."""
_STATE, _OWN = V("%state", "ptr"), V("%timers", "ptr")


@dataclass(frozen=True)
class Stretch:
    statements: list[Statement]
    is_exact: bool


@dataclass
class Reading:
    seconds: list[float] = field(default_factory=list)
    """Of each stretch."""
    whole: float = 0.0
    """With the entry point."""
    system_seconds: float = 0.0
    """Of CPU time, in the operating system."""
    samples: int = 0
    held_bytes: int = 0
    """The most memory that was in use where a reverse sweep began."""


def is_in_python(s: Statement) -> bool:
    """A call into Python, or the loop that a solver in Python drives."""
    return isinstance(s.attributes.get("routine"), Python) or (s.op is ops.LOOP and wait_of(s) is not None)


class Timers:
    def __init__(self, program: Program, entered: Collection[Function]) -> None:
        """The time of a function that is not `entered` goes to its calls."""
        self.stretches = [Stretch([], True)]
        """The first is all that is outside the program."""
        self._starts: dict[Statement, int] = {}
        self._returns: dict[Statement, int] = {}
        """The stretch that goes on after a statement, where no other starts."""
        self._parts: dict[int, slice] = {}
        """The stretches inside each loop that has some."""
        self._turns: set[Statement] = set()
        """Those that begin a reverse sweep."""
        self._divide(program.main.body, once=True)
        self._returns |= dict.fromkeys(program.main.body.statements[-1:], 0)
        recursive = recursive_functions(program)
        for function in entered:
            others = (s for s in walk_with_callees([function.body]) if s.op is not ops.CALL)
            if any(map(_is_long, others if function in recursive else function.body.statements)):
                self._divide(function.body, once=False)
        self._state = np.zeros(_NANOSECONDS + len(self.stretches), np.int64)

    def address(self) -> int:
        """Of `SYMBOL`."""
        return self._state.ctypes.data

    def _divide(self, region: Region, *, once: bool) -> None:
        def is_apart(s: Statement) -> bool:
            return _is_long(s) or (once and s.op is ops.LOOP)

        for key, members in itertools.groupby(region.statements, lambda s: s if is_apart(s) else None):
            statements = list(members)
            self._starts[statements[0]] = number = len(self.stretches)
            self.stretches.append(Stretch(statements, once or (key is not None and is_in_python(key))))
            if key is not None:
                self._enter(key, number, once)
        for before, s in itertools.pairwise(x for x in region.statements if x.op is ops.LOOP):
            if isinstance(s.position, Reverse) and not isinstance(before.position, Reverse):
                self._turns.add(s)

    def _enter(self, s: Statement, number: int, once: bool) -> None:
        if s.op is ops.IF:
            for arm in s.regions:
                self._divide(arm, once=once)
            return
        if s.op is ops.LOOP and not s.marks.vector and any(map(_is_long, s.body.statements)):
            self._divide(s.body, once=False)
            if is_in_python(s):  # the solver runs between the iterations
                self._returns[s.body.statements[-1]] = number
            else:
                self._parts[number] = slice(number + 1, len(self.stretches))
        if self.stretches[number].is_exact:  # what no sample has seen of it is its own, and not its last part's
            self._returns[s] = number

    @contextlib.contextmanager
    def around(self, e: FunctionEmitter, s: Statement) -> Iterator[None]:
        """The statement is emitted inside this."""
        w = e.w
        if s in self._starts:
            if self.stretches[self._starts[s]].is_exact:
                _charge(w, w.module.external(SYMBOL))
            _switch(e, self._starts[s])
        if s in self._turns:
            held, live = w.load(_own_state(w), "i64", 8 * _HELD), w.load(CONTEXT, "i64", LIVE_BYTES)
            w.store(_OWN, w.intrinsic("smax", held, live), 8 * _HELD)
        yield
        if s in self._starts and self.stretches[self._starts[s]].is_exact and s.op is not ops.IF:
            _switch(e, self._starts[s])
        if s in self._returns:
            _charge(w, w.module.external(SYMBOL))
            _switch(e, self._returns[s])

    @contextlib.contextmanager
    def running(self) -> Iterator[Reading]:
        """Call the program once inside this, on this thread. The reading is filled in afterwards."""
        state, reading = self._state, Reading()
        state[:] = 0
        state[_THREAD] = np.uint64(threading.get_ident()).astype(np.int64)
        sample = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_sampler()["entry"])
        sampler = threading.Thread(target=sample, args=(self.address(),), daemon=True)
        try:
            sampler.start()
            while not state[_SAMPLES]:  # until it needs the GIL no more
                time.sleep(_PERIOD * 1e-6)
            before, system, start = int(state[_SAMPLES]), os.times().system, time.perf_counter()
            yield reading
            reading.whole, reading.samples = time.perf_counter() - start, int(state[_SAMPLES]) - before
            reading.system_seconds = os.times().system - system
        finally:
            state[_STOP] = 1
            sampler.join()
        seconds = state[_NANOSECONDS:] * 1e-9
        for number, parts in self._parts.items():  # where samples show how a loop's time divides, all of it does so
            if (sampled := seconds[parts].sum()) > 2 * seconds[number]:
                seconds[parts] *= 1 + seconds[number] / sampled
                seconds[number] = 0
        reading.seconds, reading.held_bytes = [0.0, *seconds[1:].tolist()], int(state[_HELD])


def _is_long(s: Statement) -> bool:
    """Whether it is worth a stretch of its own."""
    inside = [x for region in s.regions for x in region.walk()]
    if any(x.op in (ops.GEMM, ops.CALL, *ops.EXTERNS) for x in (s, *inside)):
        return True
    if s.op is ops.LOOP:
        return sizes.trip_count_of(s) * sizes.work_of(s.body) >= _LEAST_WORK
    # LLVM may vectorise a branch of plain arithmetic, which a store would prevent.
    is_plain = all(x.op is not ops.LOOP and sizes.own_cost(x) <= ew.EXPENSIVE for x in inside)
    return not is_plain and max(map(sizes.work_of, s.regions)) >= _LEAST_WORK


def _own_state(w: Writer) -> V:
    """The state, for the thread that is followed. Any other gets room that nothing reads."""
    choice = f"  {_OWN.text} = call ptr @timers.own({w.module.external(SYMBOL)}, ptr %timers.unread)"
    if choice not in w.allocas:
        w.module.helper("timers.own", "ptr", [_STATE, V("%unread", "ptr")], _define_own)
        w.allocas += ["  %timers.unread = alloca [2 x i64], align 16", choice]
    return _OWN


def _define_own(w: Writer) -> None:
    is_followed = w.compare("eq", w.call("pthread_self", "i64"), w.load(_STATE, "i64", 8 * _THREAD))
    w.do(f"ret {w.select(is_followed, _STATE, V('%unread', 'ptr'))}")


def _switch(e: FunctionEmitter, number: int) -> None:
    e.w.do(f"store volatile {e.hole(literal(number))}, {_own_state(e.w)}, align 8{tag(e.w, SYMBOL)}")


def _charge(w: Writer, state: V) -> None:
    w.call(w.module.helper("timers.charge", "void", [_STATE], _define_charge, "noinline"), "void", state)


def _define_charge(w: Writer) -> None:
    """Two threads may charge at once. Each takes the time by which it moves `_LAST`, so none is counted twice."""
    w.call("clock_gettime", "i32", literal(time.CLOCK_MONOTONIC, "i32"), clock := w.alloca("[2 x i64]"))
    now = w.add(w.mul(w.load(clock, "i64"), 10**9), w.load(clock, "i64", 8))
    current = w.let(f"load volatile i64, {w.offset(_STATE, 8 * _CURRENT)}, align 8", "i64")
    last = w.let(f"atomicrmw max {w.offset(_STATE, 8 * _LAST)}, {now} seq_cst", "i64")
    total = w.offset(_STATE, w.mul(w.add(current, _NANOSECONDS), 8))
    w.let(f"atomicrmw add {total}, {w.intrinsic('smax', w.sub(now, last), 0)} seq_cst", "i64")
    w.do("ret void")


@functools.cache
def _sampler() -> Any:
    w = Module(PORTABLE).writer()
    w.jump("sample")
    w.place("sample")
    w.call("usleep", "i32", literal(_PERIOD, "i32"))
    _charge(w, _STATE)
    w.let(f"atomicrmw add {w.offset(_STATE, 8 * _SAMPLES)}, i64 1 seq_cst", "i64")
    stop = w.let(f"load volatile i64, {w.offset(_STATE, 8 * _STOP)}, align 8", "i64")
    w.fork(w.compare("eq", stop, 0), "sample", "done")
    w.place("done")
    w.do("ret void")
    w.module.definitions["entry"] = w.define("void @entry", [_STATE])
    with LOCK:
        return engine().load(engine().compile(str(w.module), cache=False), {})
