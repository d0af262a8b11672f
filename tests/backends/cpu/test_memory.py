"""Calls leak neither references nor buffers, whether they return or raise."""

import contextlib
import gc
import sys
import weakref

import numpy as np
import pytest
from oracle import uniform
from processes import measures_memory, resident

import tanjit as tj
from tanjit.backends.cpu.engine import engine

CAPTURED = uniform(50_000, seed=1)


def busy(x, i):
    rows, best = [], None
    for k in range(4):
        rows.append(np.sin(x) * k + CAPTURED)
        best = rows[-1][1:] if k % 2 else best
    return rows[i].sum(), (x, x[1:], CAPTURED, rows, best, {"k": k, "none": None})


def call_often(compiled, x, i, times):
    for _ in range(times):
        with contextlib.suppress(IndexError):
            compiled(x, i)
    gc.collect()


CASES = pytest.mark.parametrize(
    ("compiled", "i"), [(f, i) for f in (tj.jit(busy), tj.grad(busy, has_aux=True)) for i in (1, 9)], ids=str
)


@CASES
def test_calls_leave_no_references_or_objects_behind(compiled, i):
    x = uniform(1)
    watched = (x, CAPTURED, x.dtype, busy)
    call_often(compiled, x, i, 300)  # Python's own caches fill first
    counts, blocks = list(map(sys.getrefcount, watched)), sys.getallocatedblocks()
    call_often(compiled, x, i, 200)
    assert list(map(sys.getrefcount, watched)) == counts
    assert sys.getallocatedblocks() - blocks < 100


@measures_memory
@CASES
def test_calls_leave_no_buffers_behind(compiled, i):
    x = uniform(50_000)
    call_often(compiled, x, i, 20)
    before = resident()
    call_often(compiled, x, i, 200)
    assert resident() - before < 25 * x.nbytes


def offered():
    with open("/proc/self/smaps_rollup") as file:
        return 1024 * next(int(line.split()[1]) for line in file if line.startswith("LazyFree:"))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_buffer_past_the_arenas_limit_is_offered_to_the_system_and_then_used_again():
    @tj.jit
    def partly_filled(n, part, value):
        x = np.empty(n)
        x[:part] = value
        return x

    n, part = 70_000_000, 4_000_000
    x = partly_filled(n, part, 1.0)
    address, before = x.ctypes.data, offered()
    del x
    assert (during := offered()) - before > 7 * part
    x = partly_filled(n, part, 2.0)
    assert x.ctypes.data == address
    assert during - offered() > 7 * part
    assert (x[:part] == 2.0).all()


def test_a_loop_frees_its_temporaries_as_it_goes():
    def iterate(x, steps):
        for i in range(steps):
            x = np.cos(x[::-1]) if i % 3 else x[::-1] + np.array([x, x]).sum(0)
        return x

    compiled = tj.jit(iterate)
    engine().peak_bytes.value = 0
    compiled(CAPTURED, 200)
    assert 0 < engine().peak_bytes.value < 10 * CAPTURED.nbytes


@measures_memory
def test_a_million_calls_and_many_that_fail_leave_nothing_behind():
    compiled, x = tj.jit(lambda x, i: (x[i], 2 * x)), uniform(9)

    def calls(times):
        for _ in range(times):
            compiled(x, 1)
        call_often(compiled, x, 9, times // 100)

    calls(100_000)
    before = resident()
    calls(1_000_000)
    assert resident() - before < 500_000


def test_a_dead_function_frees_its_code_and_what_it_captured(monkeypatch):
    libraries, load = [], engine().load

    def watched(*args):
        libraries.append(weakref.ref(library := load(*args)))
        return library

    monkeypatch.setattr(engine(), "load", watched)

    def once(weights):
        return tj.grad(lambda x: np.sum(x * x * weights))(np.ones(9)), weakref.ref(weights)

    result, weights = once(np.arange(9.0))
    gc.collect()
    assert [library() for library in libraries] == [None] and weights() is None
    assert list(result) == list(range(0, 18, 2))
