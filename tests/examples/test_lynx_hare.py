import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from scipy.optimize import approx_fprime

import tanjit as tj

RATES = [0.540, 0.0272, 0.796, 0.0237]


@pytest.fixture(scope="module")
def demo():
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / "lynx_hare.py"))


def test_the_compiled_loss_and_gradient_are_those_of_plain_numpy(demo):
    loss, guess, pelts = demo["loss"], demo["GUESS"], demo["PELTS"]
    value, gradient = tj.value_and_grad(loss)(guess, pelts)
    assert value == pytest.approx(loss(guess, pelts), rel=1e-12)
    np.testing.assert_allclose(gradient, approx_fprime(guess, loss, 1e-7, pelts), rtol=1e-4)


def test_the_demo_prints_the_fitted_rates_and_saves_a_plot(demo, tmp_path, capsys):
    demo["main"](str(tmp_path / "fit.png"))
    lines = capsys.readouterr().out.splitlines()
    for name, rate in zip(demo["RATE_NAMES"], RATES, strict=True):
        (line,) = (line for line in lines if line.startswith(name))
        compiled, plain, _ = map(float, line.removeprefix(name).split())
        assert compiled == rate
        assert plain == pytest.approx(rate, rel=5e-3)
    assert imread(tmp_path / "fit.png").std() > 0
