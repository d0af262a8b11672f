"""The table of targets, on a made-up corpus and made-up results."""

import textwrap

import pytest
from matplotlib.image import imread

import tanjit as tj
from benchmarks.__main__ import main
from benchmarks.corpus.cases import Settings
from benchmarks.corpus.measure import measure
from benchmarks.harness.records import Outcome, Result, Status
from benchmarks.targets import table

CORPUS = """
    import numpy as np

    def decay(p, x):
        for _ in range(p["steps"]):
            x *= np.exp(-p["rate"] * x)
        return np.sum(x)

    CASES = [
        dict(name="../decay", fn=decay, args=lambda: ({"steps": 9, "rate": 0.1}, np.linspace(1, 2, 6)), wrt=(0, 1)),
        dict(name="later", fn=np.sum, args=lambda: (np.ones(3),), wrt=(0,)),
    ]
"""


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "programs.py").write_text(textwrap.dedent(CORPUS))
    return tmp_path / "programs.py"


def test_a_run_goes_on_from_what_is_stored(corpus, tmp_path, capsys):
    def run(*options):
        assert main(["--corpus", str(corpus), "--records", str(tmp_path / "kept"), "-t", "1", "-r", "1", *options]) == 0
        return capsys.readouterr()

    first = run("-k", "../decay", "--chart", str(tmp_path / "chart.png"))
    assert "| ../decay |" in first.out and "incomplete" in first.out and "1 of 2" in first.out
    assert imread(tmp_path / "chart.png").std() > 0
    assert run("-k", "../decay") == (first.out, "")

    corpus.write_text(corpus.read_text() + "\n")
    assert "1 of the results are of another source" in run("--minutes", "0").out
    (record,) = (tmp_path / "kept").glob("*/*.json")
    record.write_text("{")
    assert "../decay" not in run("--minutes", "0").out


def test_a_wrong_gradient_is_not_timed(corpus, monkeypatch):
    def skewed(f, argnums, right=tj.value_and_grad):
        compiled = right(f, argnums)
        return lambda p, x: (compiled(p, x)[0], (compiled(p, x)[1][0], 1.01 * compiled(p, x)[1][1]))

    monkeypatch.setattr(tj, "value_and_grad", skewed)
    *_, result = measure("../decay", Settings(corpus, repeats=1, threads=1, time_limit=60))
    assert "along argument 1" in result.best("gradient").detail
    assert result.faulty and not result.seconds("gradient")


@pytest.mark.parametrize(
    ("times", "verdict"),
    [
        ([0.125, 0.5], "**4.00**, met (worst 2.00; 2 of 2)"),
        ([1.0, 1.0], "**1.00**, missed (worst 1.00; 2 of 2)"),
        ([0.02, 2.0], "**5.00**, missed (worst 0.500; 2 of 2)"),
        ([0.125, None], "**8.00**, incomplete (worst 8.00; 1 of 2)"),
    ],
)
def test_a_target_is_met_only_against_the_best_peer_on_every_kernel(times, verdict):
    peers = [
        Outcome("numpy", "numpy", Status.RIGHT, seconds=9.0),
        Outcome("jax-port", "jax", Status.RIGHT, seconds=1.0),
    ]
    ours = [Outcome("tanjit", "", Status.RIGHT if seconds else Status.REFUSED, seconds=seconds) for seconds in times]
    results = {("npbench S", 1): {name: Result(name, [*peers, each]) for name, each in zip("ab", ours)}}
    values = table.targets(["S"])[0]
    assert verdict in table.summary([values], results, [1])
    assert "1000 (port jax)" in table.details(values, results, [1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--npbench", "."], "not an NPBench checkout"),
        (["--gradbench", "."], "not a GradBench checkout"),
        (["--corpus", "missing.py"], "not a Python file"),
        (["--simulations", "missing.py"], "not a Python file"),
        (["-k", "lu"], "no kernel lu"),
        (["--chart", "chart.txt"], ".png or .svg"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(capsys, options, message):
    with pytest.raises(SystemExit, match="2"):
        main(options)
    assert message in capsys.readouterr().err
