import runpy
from pathlib import Path

import pytest
from matplotlib.image import imread


def test_the_draws_have_the_mean_and_width_of_the_posterior_on_a_grid(tmp_path, capsys):
    demo = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "hamiltonian_monte_carlo.py"))
    demo["main"](str(tmp_path / "draws.png"), count=1500)
    rows = [line.replace("±", "").split()[1:] for line in capsys.readouterr().out.splitlines() if "±" in line]
    assert len(rows) == 2
    for mean, width, true_mean, true_width in (map(float, row) for row in rows):
        assert mean == pytest.approx(true_mean, abs=0.15 * true_width)
        assert width == pytest.approx(true_width, rel=0.15)
    assert imread(tmp_path / "draws.png").std() > 0
