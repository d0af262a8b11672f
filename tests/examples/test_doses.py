import runpy
from pathlib import Path

from matplotlib.image import imread


def test_the_true_parameters_lie_within_the_error_bars(tmp_path, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "doses.py"))["main"](str(tmp_path / "fit.png"))
    rows = [line.replace("±", "").split()[-3:] for line in capsys.readouterr().out.splitlines() if "±" in line]
    assert len(rows) == 4
    for fitted, error, true in (map(float, row) for row in rows):
        assert abs(fitted - true) < 3 * error < true
    assert imread(tmp_path / "fit.png").std() > 0
