"""The suite of large sizes, on a made-up corpus."""

import textwrap

import jax
import pytest

import tanjit as tj
from benchmarks.__main__ import main
from benchmarks.corpus.cases import Settings
from benchmarks.harness.records import Outcome, Result, Status
from benchmarks.simulations import report
from benchmarks.simulations.measure import measure
from benchmarks.targets import table

CORPUS = """
    import numpy as np

    def decay(x, steps):
        for _ in range(steps):
            x *= np.exp(-0.1 * x)
        return np.sum(x)

    CASES = [
        dict(name="decay", fn=decay, args=lambda: (np.ones(6), 2), large=lambda: (np.full(5000, 1.5), 4), wrt=(0,)),
        dict(name="only_small", fn=np.sum, args=lambda: (np.ones(3),), wrt=(0,)),
    ]
"""


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "programs.py").write_text(textwrap.dedent(CORPUS))
    return tmp_path / "programs.py"


def test_a_program_without_a_port_is_timed_at_its_large_sizes(corpus, tmp_path, capsys):
    options = ["--simulations", str(corpus), "--records", str(tmp_path), "-t", "1", "-r", "1", "-k", "simulations"]
    assert main(options) == 0
    printed = capsys.readouterr().out
    titles, _, row, *_ = printed.partition("| program")[2].splitlines()
    cells = {title.strip(): cell.strip() for title, cell in zip(titles.split("|"), row.split("|")[1:])}
    assert float(cells["peak MB"]) >= 0.04 and cells["JAX gradient, ms"] == "no port" and "only_small" not in printed


@pytest.mark.parametrize(
    ("rate", "port", "reference"), [(0.1, Status.RIGHT, "port"), (0.2, Status.WRONG, "derivative")]
)
def test_a_port_is_the_reference_only_if_it_is_right(corpus, monkeypatch, rate, port, reference):
    def decay(x, steps):
        return jax.lax.fori_loop(0, steps, lambda _, x: x * jax.numpy.exp(-rate * x), x).sum()

    def skewed(f, argnums, right=tj.grad):
        compiled = right(f, argnums)
        return lambda *args: (1.01 * compiled(*args)[0],)

    was_wide = jax.config.jax_enable_x64
    monkeypatch.setattr("benchmarks.simulations.ports.PORTS", {"decay": decay})
    jax.config.update("jax_enable_x64", was_wide)  # importing the ports has set it
    monkeypatch.setattr(tj, "grad", skewed)
    with jax.enable_x64():
        *_, result = measure("decay", Settings(corpus, repeats=1, threads=1, time_limit=60))
    assert [outcome.status for outcome in result.outcomes] == [port, port, Status.RIGHT, Status.WRONG]
    assert reference in result.best("gradient").detail and result.faulty


def test_the_tables_have_each_ratio_the_right_way_round():
    def result(name, *seconds):
        return Result(name, [Outcome(who, "", Status.RIGHT, seconds=t) for who, t in zip(report.TITLES, seconds)])

    one, two = [result("a", 1, 8, 3, 40), result("b", 2, 2, 6, 10)], [result("a", 0.5, 2, 3, 40), Result("b")]
    rows = report.markdown({2: two, 1: one}).splitlines()[-4:]
    assert " ".join(rows[0].replace("|", "").split()) == "a 1000 2.00 8000 4.00 8.00 - 3.00 40000 5.00 20.0 -"
    assert " ".join(rows[3].replace("|", "").split()) == "worst 2.00 4.00 8.00 3.00 5.00 20.0"
    cost = next(target for target in table.targets([]) if target.series == "simulations")
    assert "**2.83**, missed (worst 8.00" in table.summary([cost], {("simulations", 1): dict(zip("ab", one))}, [1])
