import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread


def test_the_gradient_is_that_of_plain_scipy_and_a_few_iterations_stiffen_the_beam(tmp_path, capsys):
    demo, shape = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "topology.py")), (18, 6)
    beam, (design, step) = demo["Beam"](*shape), np.random.default_rng(0).uniform(0.2, 0.8, (2, np.prod(shape)))
    value, gradient = demo["OBJECTIVE"](design, beam)
    up, down = (demo["compliance"](design + h * step, beam) for h in (1e-5, -1e-5))
    assert (value, gradient @ step) == pytest.approx(((up + down) / 2, (up - down) / 2e-5), rel=1e-5)

    demo["main"](str(tmp_path / "beam.png"), shape, iterations=10)
    before, after = map(float, re.search(r"(\S+) at first, (\S+) at last", capsys.readouterr().out).groups())
    assert after < 0.8 * before
    assert imread(tmp_path / "beam.png").std() > 0
