"""Code is chosen by what a target's record says, and never by its name."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import tanjit as tj
from tanjit.api.compiled import optimized
from tanjit.api.targets import cpu
from tanjit.core import ops
from tanjit.core.target import PORTABLE, Thresholds

X = np.random.default_rng(0).normal(size=200)


def ranked(x):
    return np.sort(np.tanh(x))[::2] + np.argsort(x)[::2] + x[x > 0].sum()


def test_a_target_with_no_capabilities_gets_plain_loops_and_the_same_answer(monkeypatch):
    def core():
        return list(optimized(tj.jit(ranked)._specialize((X,), {})).walk())

    assert any(s.op is ops.EXTERN for s in core()) and any(s.marks.vector for s in core())
    monkeypatch.setattr(cpu, "target", lambda: replace(PORTABLE, vector_bytes=16))
    assert not any(s.op is ops.EXTERN for s in core())
    np.testing.assert_allclose(tj.jit(ranked)(X), ranked(X), rtol=1e-13)


@pytest.mark.parametrize(("work", "threaded"), [(8, True), (10**30, False)])
def test_a_threshold_of_the_record_decides_on_threads(work, threaded, monkeypatch):
    record = replace(cpu.target(), thresholds=Thresholds(work_per_thread=work))
    monkeypatch.setattr(cpu, "target", lambda: record)
    assert ("tj_parallel" in tj.code_llvm(lambda x: x * x, X, optimized=False)) == threaded


@pytest.mark.parametrize("listing", ["code_llvm", "code_stablehlo", "code_spirv", "code_ptx"])
def test_a_listing_is_for_its_own_back_end_whatever_the_functions(listing):
    found = {getattr(tj, listing)(tj.jit(ranked, backend=name), X) for name in ("cpu", "xla", "spirv")}
    assert len(found) == 1


def test_the_package_is_imported_without_the_compiler():
    script = "import sys, tanjit; assert not {'tanjit.ir', 'tanjit.core.nodes', 'tanjit.core.target'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
