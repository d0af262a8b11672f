"""The GPU's benchmark, on the mock of its driver. What it times there means nothing."""

import functools
import shutil
import sys
import textwrap
import time

import jax
import pytest
from mock_cuda import arrays, ptx
from mock_cuda.driver import Driver

from benchmarks.corpus.cases import Settings
from benchmarks.cuda import __main__ as command
from benchmarks.cuda.measure import measure
from benchmarks.harness.isolation import run_isolated
from benchmarks.harness.records import Status
from tanjit.backends.gpu.cuda import library

CORPUS = """
    import numpy as np

    def shallow_water(depth, steps):
        h, u, v, i = 1 + depth / 10, 0 * depth, 0 * depth, slice(1, -1)
        for _ in range(steps):
            u[i, i] -= (np.gradient(h, axis=0) + u * np.gradient(u, axis=0))[i, i] / 10
            v[i, i] -= (np.gradient(h, axis=1) + v * np.gradient(v, axis=1))[i, i] / 10
            h[i, i] -= (np.gradient(h * u, axis=0) + np.gradient(h * v, axis=1))[i, i] / 10
        return np.sum((h - 1.05) ** 2)

    def heat_in_a_block(conductivity, steps):
        t, inside = 0 * conductivity, (slice(1, -1),) * 3
        t[0] = 1
        for _ in range(steps):
            around = sum([np.roll(t, 1, axis) + np.roll(t, -1, axis) for axis in (0, 1, 2)])
            t[inside] += (0.15 * conductivity * (around - 6 * t))[inside]
        return np.sum(t * t)

    def given(*shape):
        return lambda: (np.random.default_rng(0).random(shape), 3)

    CASES = [
        dict(name=f.__name__, fn=f, args=args, large=args, wrt=(0,))
        for f, args in ((shallow_water, given(9, 70)), (heat_in_a_block, given(7, 7, 7)))
    ]
"""


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "programs.py").write_text(textwrap.dedent(CORPUS))
    return tmp_path / "programs.py"


@pytest.fixture
def mock(monkeypatch):
    driver, was_wide = Driver(), jax.config.jax_enable_x64
    monkeypatch.setattr(library, "loaded", functools.cache(lambda: library.Library(driver.library)))
    monkeypatch.setattr(ptx, "MAY_FUSE", True)
    arrays.lend(driver, monkeypatch, type(jax.numpy.ones(1)))
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        yield driver
    jax.config.update("jax_enable_x64", was_wide)  # importing the ports has set it
    assert not driver.faults, driver.faults[0]


def test_every_contender_is_checked_and_has_its_column(corpus, mock, monkeypatch, capsys):
    results = []

    def here(suite, name, settings):
        assert sys.modules[suite].measure is measure and settings.deadline <= time.time() + 450
        results.append([*measure(name, settings)][-1])
        return results[-1]

    monkeypatch.setattr(command, "run_isolated", here)
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    assert command.main([str(corpus), "-r", "1"]) == 0
    by_hand = Status.RIGHT if shutil.which("nvcc") else Status.ABSENT
    assert [[x.status for x in result.outcomes] for result in results] == [[*[Status.RIGHT] * 4, by_hand]] * 2
    printed = capsys.readouterr().out
    assert "CUDA C / ours" in printed and "Mock 0" in printed and mock.calls["cuGraphLaunch"]


def test_a_program_stops_at_its_deadline(corpus):
    settings = Settings(corpus, repeats=1, threads=1, time_limit=60, deadline=time.time())
    assert "share of the run's time" in run_isolated("benchmarks.cuda.measure", "shallow_water", settings).unfinished
