import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread


@pytest.fixture(scope="module")
def demo():
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / "wave_speed.py"))


def test_the_misfit_and_its_gradient_are_those_of_plain_numpy(demo):
    truth = demo["true_speed"]()
    recorded, speed = demo["survey"](truth), np.full_like(truth, 2.05)
    value, gradient = demo["OBJECTIVE"](speed.ravel(), recorded)
    up, down = (demo["misfit"](speed + step * truth, recorded) for step in (1e-6, -1e-6))
    assert value == pytest.approx((up + down) / 2, rel=1e-7)
    assert gradient @ truth.ravel() == pytest.approx((up - down) / 2e-6, rel=1e-6)


def test_a_few_iterations_come_nearer_to_the_truth_and_save_a_plot(demo, tmp_path, capsys):
    demo["main"](str(tmp_path / "speed.png"), iterations=10)
    before, after = map(float, re.search(r"(\S+) at first, (\S+) at last", capsys.readouterr().out).groups())
    assert after < 0.8 * before
    assert imread(tmp_path / "speed.png").std() > 0
