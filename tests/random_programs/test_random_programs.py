"""A seeded sample of random programs. TANJIT_RANDOM_PROGRAMS sets how many."""

import os

import pytest

from random_programs import checks, nests
from random_programs.eager import lower_thresholds
from random_programs.generator import PARAMETERS, generate
from random_programs.shrinker import shrink
from tanjit.opt import schedule
from tanjit.transforms import batching
from tanjit.transforms.undo import Writes

COUNT = int(os.environ.get("TANJIT_RANDOM_PROGRAMS", "8"))


@pytest.mark.parametrize("order", [0, 1], ids=["values", "gradient"])
@pytest.mark.parametrize("seed", range(COUNT))
def test_a_random_program_does_what_python_does(seed, order):
    if not checks.check(generate(seed), checks.calls(seed), order):
        pytest.skip("in Python itself it raises, or is too sensitive to rounding to compare")


@pytest.mark.parametrize("seed", range(3, 3 + COUNT // 4))
def test_a_random_program_runs_in_lanes(seed, monkeypatch):
    monkeypatch.setattr(batching, "_chunk_width", lambda *_: 3)  # also where it would not pay
    assert checks.check(generate(seed), checks.calls(seed), checks.LANES)


@pytest.mark.filterwarnings("ignore:this loop keeps its whole tape")
@pytest.mark.parametrize("seed", range(3, 3 + COUNT // 2))
def test_a_random_program_keeps_its_gradient_with_no_room_for_a_tape(seed, monkeypatch):
    monkeypatch.setenv("TANJIT_TAPE_BUDGET", "1")
    assert checks.check(generate(seed), checks.calls(seed)[:1], 1, ["native"])


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_random_nest_does_what_python_does(seed, monkeypatch):
    lower_thresholds(monkeypatch.setattr)
    for order in (0, 1):
        assert checks.check(nests.generate(seed), checks.nest_calls(seed), order, ["native"])


def first_caught(order, seeds):
    for seed in seeds:
        try:
            checks.check(generate(seed), checks.calls(seed)[:1], order, ["stages"])
        except checks.Disagreement as disagreement:
            return disagreement.where
    return None


def test_a_fault_planted_in_fusion_is_caught_and_traced_to_its_pass(monkeypatch):
    monkeypatch.setattr(schedule._Planner, "endangered", lambda *_: set())
    assert first_caught(0, range(60)) == "values after fuse"


def test_a_fault_planted_in_reverse_mode_is_caught(monkeypatch):
    monkeypatch.setattr(Writes, "after", lambda *_: [])
    assert first_caught(1, range(60)) == "gradient after expand_gradients"


def test_the_shrinker_keeps_only_what_matters():
    source = f"def f({PARAMETERS}):\n    a = 1\n    for i in x:\n        if k:\n            b = np.sin(a + x[i]) * 2\n"
    assert shrink(source, lambda text: "x[i]" in text) == f"def f({PARAMETERS}):\n    b = x[i]\n"
