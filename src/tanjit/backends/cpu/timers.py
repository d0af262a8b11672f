"""Time the parts of a program, for `profile`. Code that is compiled without timers has no trace of them.

    for i in 0..n:              for i in 0..n:
      gemm ...          =>        current = 1;  gemm ...
      for j in 0..m: ...          current = 2;  for j in 0..m: ...

A stretch is a run of statements that is timed as one, and it starts by storing its number. Where reading the clock
costs little, outside all loops and around calls into Python, a stretch is also an account: the clock's time goes to it
until the next one starts. Another thread samples the two numbers, and each account is divided as its samples are. So
the stretches add up to the time that the program ran.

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
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tanjit.analysis import sizes
from tanjit.analysis.effects import nested
from tanjit.analysis.graphs import grouped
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
_CURRENT, _HELD, _THREAD, _ACCOUNT, _LAST, _STOP, _NANOSECONDS = range(7)
"""Words of the state. The last has one for each stretch."""
_PERIOD, _BATCH = 1000, 4096
"""The microseconds between samples, and how many the sampler takes before it hands them over."""
_FEWEST_SAMPLES = 8
"""With fewer, an account stays whole."""
_LEAST_WORK = 32
"""In additions. Beside this much, a store is free."""
_STATE, _OWN, _UNREAD, _LOG = (V(name, "ptr") for name in ("%state", "%timers", "%timers.unread", "%log"))
_NUMBER = V("%number", "i64")


@dataclass(frozen=True)
class Stretch:
    statements: list[Statement]
    is_account: bool
    is_python: bool = False
    """It is one statement, and this is the time that Python takes for it. Any other stretch has none of that."""
    is_test: bool = False
    """It is one `if`, without its arms."""


@dataclass
class Reading:
    seconds: list[float] = field(default_factory=list)
    """Of each stretch."""
    whole: float = 0.0
    """With the entry point."""
    cpu_seconds: float = 0.0
    """Of all threads, the sampler's too."""
    system_seconds: float = 0.0
    """The part of that in the operating system."""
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
        self._opens: dict[Statement, int] = {}
        self._closes: dict[Statement, int] = {}
        """The account that starts before a statement, and the one that starts after it."""
        self._reversals: set[Statement] = set()
        """Those that begin a reverse sweep."""
        self._divide(program.main.body, once=True)
        self._closes |= dict.fromkeys(program.main.body.statements[-1:], 0)
        recursive = recursive_functions(program)
        for function in entered:
            # A recursion has to hide the stores in each of its calls.
            others = (s for s in walk_with_callees([function.body]) if all(x.op is not ops.CALL for x in nested(s)))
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
            is_python = key is not None and is_in_python(key)
            self.stretches.append(
                Stretch(statements, once or is_python, is_python, key is not None and key.op is ops.IF)
            )
            if once and not is_python:
                self._opens[statements[0]] = number
            if key is not None:
                self._enter(key, number, once)
        for before, s in itertools.pairwise(x for x in region.statements if x.op is ops.LOOP):
            if isinstance(s.position, Reverse) and not isinstance(before.position, Reverse):
                self._reversals.add(s)

    def _enter(self, s: Statement, number: int, once: bool) -> None:
        if s.op is ops.IF:
            for arm in s.regions:
                self._divide(arm, once=once)
        elif s.op is ops.LOOP and not s.marks.vector and any(map(_is_long, inside := s.body.statements)):
            if is_in_python(s):  # the solver runs between the iterations
                self._opens[inside[0]], self._closes[inside[-1]] = len(self.stretches), number
                self.stretches.append(Stretch(inside, True))
            self._divide(s.body, once=False)

    @contextlib.contextmanager
    def around(self, e: FunctionEmitter, s: Statement) -> Iterator[None]:
        """The statement is emitted inside this."""
        w, number, interrupted = e.w, self._starts.get(s), None
        if s in self._opens:
            _open(w, e.hole(literal(self._opens[s])))
        if number and self.stretches[number].is_python:
            interrupted = _open(w, e.hole(literal(number)))
        elif number:
            w.do(f"store volatile {e.hole(literal(number))}, {_own_state(w)}, align 8{tag(w, SYMBOL)}")
        if s in self._reversals:
            held, live = w.load(_own_state(w), "i64", 8 * _HELD), w.load(CONTEXT, "i64", LIVE_BYTES)
            w.store(_OWN, w.intrinsic("smax", held, live), 8 * _HELD)
        yield
        if interrupted:
            _open(w, interrupted)
        if s in self._closes:
            _open(w, e.hole(literal(self._closes[s])))

    @contextlib.contextmanager
    def running(self) -> Iterator[Reading]:
        """Call the program once inside this, on this thread. The reading is filled in afterwards."""
        state, reading, samples = self._state, Reading(), Counter[tuple[int, int]]()
        state[:] = 0
        state[_THREAD] = np.uint64(threading.get_ident()).astype(np.int64)
        sample = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)(_sampler()["entry"])
        log = np.full((_BATCH, 2), -1, np.int64)

        def take_samples() -> None:
            while not state[_STOP]:
                samples.update(map(tuple, log[: sample(self.address(), log.ctypes.data)].tolist()))

        (sampler := threading.Thread(target=take_samples, daemon=True)).start()
        try:
            while log[0, 0] < 0:  # until it needs the GIL no more
                time.sleep(_PERIOD * 1e-6)
            system, cpu, start = os.times().system, time.process_time(), time.perf_counter()
            yield reading
            reading.whole, reading.cpu_seconds = time.perf_counter() - start, time.process_time() - cpu
            reading.system_seconds = os.times().system - system
        finally:
            state[_STOP] = 1
            sampler.join()
        reading.held_bytes, reading.seconds = int(state[_HELD]), [0.0] * len(self.stretches)
        accounts = grouped((account, (current, count)) for (account, current), count in samples.items())
        for account, stretch in list(enumerate(self.stretches))[1:]:
            seen = [] if stretch.is_python else [x for x in accounts.get(account, ()) if x[0]]
            total = sum(count for _, count in seen)
            reading.samples += total
            for number, count in seen if total >= _FEWEST_SAMPLES else [(account, total := 1)]:
                reading.seconds[number] += 1e-9 * int(state[_NANOSECONDS + account]) * count / total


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
    choice = f"  {_OWN.text} = call ptr @timers.own({w.module.external(SYMBOL)}, {_UNREAD})"
    if choice not in w.allocas:
        w.module.helper("timers.own", "ptr", [_STATE, _UNREAD], _define_own)
        w.allocas += [f"  {_UNREAD.text} = alloca [2 x i64], align 16", choice]
    return _OWN


def _define_own(w: Writer) -> None:
    is_followed = w.compare("eq", w.call("os_thread", "i64"), w.load(_STATE, "i64", 8 * _THREAD))
    w.do(f"ret {w.select(is_followed, _STATE, _UNREAD)}")


def _open(w: Writer, account: V) -> V:
    """Give the time so far to the open account, and open this one. The result is the one that was open."""
    return w.call(
        w.module.helper("timers.open", "i64", [_OWN, _NUMBER], _define_open, "noinline"), "i64", _own_state(w), account
    )


def _define_open(w: Writer) -> None:
    with w.when(w.compare("ne", _OWN, w.module.external(SYMBOL))):
        w.leave("ret i64 0")
    now = w.call("os_nanoseconds", "i64")
    account, last = (w.load(_OWN, "i64", 8 * word) for word in (_ACCOUNT, _LAST))
    total = w.offset(_OWN, w.mul(w.add(account, _NANOSECONDS), 8))
    w.store(total, w.add(w.load(total, "i64"), w.sub(now, last)))
    w.store(_OWN, now, 8 * _LAST)
    w.store(_OWN, _NUMBER, 8 * _ACCOUNT)
    w.do(f"ret {account}")


@functools.cache
def _sampler() -> Any:
    """Its entry takes the state and a log, writes there the account and the stretch at each sample, and counts them."""
    w = Module(PORTABLE).writer()

    def read(word: int) -> V:
        return w.let(f"load volatile i64, {w.offset(_STATE, 8 * word)}, align 8", "i64")

    with w.counting(literal(0), literal(_BATCH)) as k:
        with w.when(w.compare("ne", read(_STOP), 0)):
            w.leave(f"ret {k}")
        for at, word in enumerate((_ACCOUNT, _CURRENT)):
            w.store(w.offset(_LOG, w.mul(k, 16)), read(word), 8 * at)
        w.call("os_sleep", "void", literal(_PERIOD, "i32"))
    w.do(f"ret {literal(_BATCH)}")
    w.module.definitions["entry"] = w.define("i64 @entry", [_STATE, _LOG])
    with LOCK:
        return engine().load([engine().compile(str(w.module), cache=False)], {})
