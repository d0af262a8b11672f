"""The problems against plain Python, and the runner on a made-up checkout."""

import sys
import textwrap

import numpy as np
import pytest
from scipy import sparse, stats

from benchmarks.gradbench import report
from benchmarks.gradbench.__main__ import main
from benchmarks.gradbench.measure import measure
from benchmarks.gradbench.problems import ba, det, gmm, kmeans, llsq, lse, lstm, ode
from benchmarks.gradbench.settings import Settings
from benchmarks.gradbench.workloads import PROBLEMS
from benchmarks.harness.records import Outcome, Result, Status


def arguments(name, *sizes):
    return PROBLEMS[name].draw(np.random.default_rng(1), *sizes).arguments


def complex_step(f, args, position):
    """The Jacobian, with the argument flattened along the last axis."""
    x = args[position]
    units = np.eye(x.size).reshape(x.size, *x.shape)
    return np.stack([np.imag(f(*args[:position], x + 1e-30j * u, *args[position + 1 :])) * 1e30 for u in units], -1)


def central_differences(f, args, position):
    x = args[position]
    steps = 1e-6 * np.eye(x.size).reshape(x.size, *x.shape)
    sides = [[f(*args[:position], x + sign * step, *args[position + 1 :]) for step in steps] for sign in (1, -1)]
    return np.moveaxis(np.subtract(*sides), 0, -1) / 2e-6


@pytest.mark.parametrize(
    ("name", "problem", "sizes"),
    [("gmm", gmm, (3, 2, 7)), ("lstm", lstm, (2, 6)), ("llsq", llsq, (9, 4)), ("lse", lse, (9,)), ("det", det, (4,))],
)
def test_a_gradient_agrees_with_differences_of_plain_python(name, problem, sizes):
    args = arguments(name, *sizes)
    gradients = problem.derivative(*args)
    for position, gradient in enumerate(gradients if isinstance(gradients, tuple) else [gradients]):
        expected = central_differences(problem.objective, args, position)
        np.testing.assert_allclose(gradient.ravel(), expected, rtol=1e-6, atol=1e-7)


def test_the_gradient_of_a_short_chain_agrees_with_the_complex_step():
    args = arguments("ode", 6, 3)
    expected = complex_step(ode.last, args, 0)
    assert expected.all()
    np.testing.assert_allclose(ode.derivative(*args), expected, rtol=1e-12)


def test_newtons_step_takes_each_centroid_to_the_mean_of_its_cluster():
    centroids, points = arguments("kmeans", 3, 20, 2)
    nearest = np.linalg.norm(points[:, None] - centroids, axis=2).argmin(axis=1)
    means = [points[nearest == k].mean(axis=0) for k in range(3)]
    np.testing.assert_allclose(centroids - kmeans.derivative(centroids, points), means, rtol=1e-12)


def test_the_sparse_jacobian_holds_for_cameras_and_points_that_differ():
    rng = np.random.default_rng(2)
    *floats, pairs = arguments("ba", 2, 3, 5)
    args = (*(x * rng.uniform(0.9, 1.1, x.shape) for x in floats), pairs)
    args[0][1, :3] = 0

    def errors(*args):
        return np.concatenate(ba.objective(*args), axis=None)

    expected = np.hstack([central_differences(errors, args, position) for position in range(3)])
    found = sparse.csr_array(ba.derivative(*args)).toarray()
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6 * np.abs(expected).mean())


def test_objectives_are_what_they_are_said_to_be():
    (a,) = arguments("det", 5)
    assert det.objective(a) == pytest.approx(np.linalg.det(a))
    alpha, mu, q, below, x, _, _ = arguments("gmm", 3, 2, 7)
    precisions = [factor.T @ factor for factor in map(gmm.precision_factor, q, below)]
    densities = [stats.multivariate_normal(mean, np.linalg.inv(p)).pdf(x) for mean, p in zip(mu, precisions)]
    likelihood = np.log(np.exp(alpha) / np.exp(alpha).sum() @ densities).sum()
    prior = sum(stats.wishart(3 + 2 + 1, np.eye(3) / 1.5**2).logpdf(p) for p in precisions)
    assert gmm.objective(alpha, mu, q, below, x, 2, 1.5) == pytest.approx(likelihood + prior)


def made_up_checkout(folder, factor):
    """A `manual` tool for lse, whose gradient is `factor` times the right one."""
    program = folder / "tools" / "manual" / "bin" / "lse"
    program.parent.mkdir(parents=True)
    source = f"""\
        #!{sys.executable} -S
        import json, math, sys
        terms = list(map(math.exp, json.load(open(sys.argv[1]))["x"]))
        total = sum(terms)
        print(json.dumps(math.log(total) if sys.argv[2] == "primal" else [{factor} * term / total for term in terms]))
        for name, nanoseconds in [("prepare", 9e9), ("evaluate", 7e9), ("evaluate", 2e6)]:
            print(json.dumps(dict(name=name, nanoseconds=nanoseconds)))
        """
    program.write_text(textwrap.dedent(source))
    program.chmod(0o755)
    return folder


def test_a_run_holds_answers_and_times_against_the_tool(tmp_path, capsys):
    options = ["-k", "lse", "-p", "smallest", "-t", "1", "-r", "1", "--no-jax"]
    assert main([str(made_up_checkout(tmp_path, 1)), *options]) == 0
    printed = capsys.readouterr().out
    assert printed.count("| lse     | 2.00 |") == 2
    assert printed.count("tanjit / C++: geometric mean") == 2


def test_an_answer_that_is_not_the_tools_is_a_fault_and_is_not_timed(tmp_path):
    settings = Settings(made_up_checkout(tmp_path, 1.0001), "smallest", False, repeats=1, threads=1, time_limit=60)
    *_, result = measure("lse", settings)
    assert result.seconds("tanjit") and not result.seconds("gradient")
    assert result.best("gradient").status is Status.WRONG and result.faulty


def test_a_tool_that_is_not_built_is_named(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([str(made_up_checkout(tmp_path, 1)), "-k", "lse", "det"])
    assert "bin/det is not built" in capsys.readouterr().err


def test_the_gradient_of_ode_gets_no_ratio():
    outcomes = [Outcome(name, "", Status.RIGHT, seconds=1.0) for name in report.TITLES]
    assert [report.ratio(Result("ode", outcomes), "tanjit", "manual", order) for order in (0, 1)] == [1.0, None]
