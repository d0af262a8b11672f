"""Random programs against Python. TANJIT_RANDOM_PROGRAMS sets how many."""

import os

import pytest
from on_device import on_device
from random_programs import checks, nests
from random_programs.eager import HUNGRY, lower_thresholds
from random_programs.generator import generate

import tanjit as tj

COUNT = int(os.environ.get("TANJIT_RANDOM_PROGRAMS", "4"))


@pytest.mark.parametrize("seed", range(4, 4 + COUNT))
def test_a_random_program_and_its_gradient(seed, chosen, monkeypatch):
    if seed % 2:  # these arrays are small, so their nests would seldom be launched
        monkeypatch.setattr(chosen, "occupancy", HUNGRY)
    module, calls = checks.load(generate(seed)), checks.calls(seed)[:2]
    derivative = tj.value_and_grad(module["loss"], checks._FLOATS)
    compared = 0
    for f, plain in ((module["program"], module["program"]), (derivative, module["loss"])):
        compiled = on_device(f)
        for call in (call for call in calls if checks._is_stable(plain, call)):
            found, expected = (checks._outcome(g, call.arguments()) for g in (compiled, f))
            size = 1 if expected[0] is IndexError else None  # a call that raises writes nothing
            checks._require("on the device", found[:size], expected[:size])
            compared += 1
    if not compared:
        pytest.skip("it is too sensitive to rounding to compare")


@pytest.mark.opencl
def test_random_nests_with_every_pass_eager(monkeypatch):
    """This one tapes a small array, which is copied whole after fusion."""
    lower_thresholds(monkeypatch.setattr)
    assert checks.check(nests.generate(11), checks.nest_calls(11)[:1], 1, ["spirv"])
