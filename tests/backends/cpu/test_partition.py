"""LLVM compiles a module in parts, each with its own effort. That changes nothing but the time."""

import mmap

import numpy as np
import pytest
from oracle import uniform
from processes import in_own_process, measures_memory
from random_programs import checks
from random_programs.generator import generate

import tanjit as tj
from tanjit.backends.cpu import partition
from tanjit.backends.cpu.engine import Engine
from tanjit.backends.llvm.effort import Effort


@pytest.fixture
def compiled(monkeypatch):
    """The texts that LLVM is given."""
    texts, optimized = [], Engine.optimized
    tj.jit(lambda: None)()  # the runtime is compiled by now
    monkeypatch.setattr(Engine, "optimized", lambda self, text: texts.append(text) or optimized(self, text))
    return texts


@pytest.fixture
def short_parts(short_pieces, monkeypatch):
    monkeypatch.setattr(partition, "LINES_IN_A_PART", 60)


def recurrence(x):
    for i in range(1, len(x)):
        x[i] = x[i - 1] * 0.3 + np.sin(x[i])
    return np.sum(np.exp(x) * x) / (x[0] * x[1] + x[2] ** 3)


def test_only_scalar_loops_get_the_full_effort(compiled):
    tj.jit(recurrence)(uniform(9))
    tj.jit(lambda x: np.sum(x * x))(uniform(9))
    assert list(map(Effort.of, compiled)) == [Effort.FULL, Effort.LIGHT]


def test_every_effort_gives_the_same_bits(monkeypatch):
    results = set()
    for effort in Effort:
        monkeypatch.setattr(partition, "effort_of", lambda *_, effort=effort: effort)
        value, gradient = tj.value_and_grad(recurrence)(uniform(37))
        results.add((value, gradient.tobytes()))
    assert len(results) == 1


def test_a_random_program_in_parts_agrees_with_python(short_parts, compiled):
    assert checks.check(generate(102), checks.calls(102)[:2], 0)
    assert len(set(map(Effort.of, compiled))) > 1


def test_after_an_edit_of_one_helper_the_other_parts_come_from_the_disk(short_parts, compiled, tmp_path, monkeypatch):
    monkeypatch.setenv("TANJIT_CACHE_DIR", str(tmp_path))

    def program(helper):
        return lambda x: recurrence(np.tanh(x) - x.mean()) + recurrence(np.cos(x[1:])) + helper(x[2:])

    x, counts = uniform(9), []
    for helper in (lambda x: np.sum(x * x * x), lambda x: np.sum(x * x + x)):
        compiled.clear()
        assert np.isclose(tj.jit(program(helper))(x), program(helper)(x))
        counts.append(len(compiled))
    assert counts[0] > 4 and counts[1] == 1


@measures_memory
@in_own_process
def test_parts_that_are_loaded_further_apart_than_32_bits_can_say_call_each_other():
    """A wall of 3 GB divides the address space. On its near side there is one hole, which takes only some parts."""
    partition.LINES_IN_A_PART, unit, load = 20, mmap.ALLOCATIONGRANULARITY, Engine.load
    tj.jit(lambda: None)()
    holes = [mmap.mmap(-1, k * unit) for k in range(1, 13)]
    kept = [mmap.mmap(-1, 3 << 30)]

    def address(block):
        return np.frombuffer(block, np.uint8).ctypes.data

    def load_apart(self, images, symbols):
        assert len(images) > 1
        for size in 2**26, 2**22, 2**18, unit:
            while abs(address(block := mmap.mmap(-1, size)) - address(holes[-1])) < 3 << 30:
                kept.append(block)
        holes.pop().close()
        kept.append(library := load(self, images, symbols))
        return library

    Engine.load, x = load_apart, uniform(9)
    for _ in range(len(holes)):
        assert np.isclose(tj.jit(lambda x: np.sum(x * 3), cache=False)(x), np.sum(x * 3))
