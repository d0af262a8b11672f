"""Calls leak neither references nor buffers, whether they return or raise."""

import contextlib
import gc
import os
import sys

import numpy as np
import pytest
from oracle import uniform

import tanjit as tj
from tanjit.backends.llvm.engine import engine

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


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@CASES
def test_calls_leave_no_buffers_behind(compiled, i):
    def resident():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    x = uniform(50_000)
    call_often(compiled, x, i, 20)
    before = resident()
    call_often(compiled, x, i, 200)
    assert resident() - before < 25 * x.nbytes


def test_a_loop_frees_its_temporaries_as_it_goes():
    def iterate(x, steps):
        for i in range(steps):
            x = np.cos(x[::-1]) if i % 3 else x[::-1] + np.array([x, x]).sum(0)
        return x

    compiled = tj.jit(iterate)
    engine().peak_bytes.value = 0
    compiled(CAPTURED, 200)
    assert 0 < engine().peak_bytes.value < 10 * CAPTURED.nbytes
