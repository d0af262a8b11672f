"""The runner, on a made-up checkout with NPBench's layout."""

import json
import textwrap
from pathlib import Path

import numpy as np
import pytest

import tanjit as tj
from benchmarks.__main__ import main as all_targets
from benchmarks.harness.comparing import difference
from benchmarks.harness.isolation import run_isolated
from benchmarks.harness.records import Outcome, Result, Status
from benchmarks.npbench import gradient, report, survey
from benchmarks.npbench.__main__ import main
from benchmarks.npbench.answers import Answer, answer, functional_mismatch, mismatch
from benchmarks.npbench.inputs import copied, perturbed
from benchmarks.npbench.measure import measure
from benchmarks.npbench.settings import Settings

INITIALIZE = """
    def initialize(N):
        return np.ones(N), np.linspace(1.0, 2.0, N)
"""
# Like heat_3d, it leaves its stock input as it was.
SMOOTH = """
    def mean(a, b):
        return (a + b) / 2

    def kernel(N, x, y):
        for i in range(1, N - 1):
            x[i] = mean(x[i - 1], x[i + 1])
        return np.sin(y) * y, np.sum(y * y)
"""


def add_kernel(checkout, name, source, **ports):
    folder = checkout / "npbench" / "benchmarks" / "made_up" / name
    folder.mkdir(parents=True)
    files = {"": INITIALIZE, "_numpy": source} | {f"_{variant}": text for variant, text in ports.items()}
    for suffix, text in files.items():
        (folder / f"{name}{suffix}.py").write_text("import numpy as np\n" + textwrap.dedent(text))
    info = {
        "relative_path": f"made_up/{name}",
        "module_name": name,
        "func_name": "kernel",
        "parameters": {"S": {"N": 8}},
        "init": {"func_name": "initialize", "input_args": ["N"], "output_args": ["x", "y"]},
        "input_args": ["N", "x", "y"],
    }
    (checkout / "bench_info").mkdir(exist_ok=True)
    (checkout / "bench_info" / f"{name}.json").write_text(json.dumps({"benchmark": info}))


def outcomes(checkout, name, *contenders):
    *_, result = measure(name, Settings(checkout, "S", {}, contenders, repeats=1, threads=1, time_limit=60))
    return result


def test_a_run_reports_every_contender_and_leaves_the_checkout_alone(tmp_path, capsys):
    checkout, record = tmp_path / "checkout", tmp_path / "out.json"
    add_kernel(checkout, "smooth", SMOOTH)
    files = set(checkout.rglob("*"))
    options = ["-c", "numpy", "tanjit", "gradient", "-r", "2", "--set", "N=5000", "--json", str(record)]
    assert main([str(checkout), *options]) == 0

    printed = capsys.readouterr().out
    assert "| smooth |" in printed
    assert "gradient / value: geometric mean" in printed
    (result,) = json.loads(record.read_text())["results"]
    found = {outcome["contender"]: outcome for outcome in result["outcomes"]}
    assert list(found) == ["numpy", "tanjit", "gradient"]
    for outcome in found.values():
        assert outcome["status"] == "right"
        assert outcome["seconds"] == pytest.approx(np.median(outcome["samples"]))
    assert found["gradient"]["peak_bytes"] >= 2 * 5000 * 8
    assert found["tanjit"]["peak_bytes"] >= 5000 * 8
    assert set(checkout.rglob("*")) == files


def test_a_crash_is_placed_and_the_next_kernel_still_runs(tmp_path, capsys):
    add_kernel(tmp_path, "crash", "import os\ndef kernel(N, x, y):\n    os._exit(7)")
    add_kernel(tmp_path, "smooth", SMOOTH)
    assert main([str(tmp_path), "-c", "numpy", "-r", "1", "--json", str(tmp_path / "out.json")]) == 1
    assert "crash: stopped while running NumPy for reference, exit status 7" in capsys.readouterr().out
    assert json.loads((tmp_path / "out.json").read_text())["results"][1]["outcomes"][0]["status"] == "right"


def test_a_kernel_that_does_not_fit_is_left_out_of_the_targets(tmp_path, capsys):
    add_kernel(tmp_path, "slow", "def kernel(N, x, y):\n    while True: pass")
    options = ["--npbench", str(tmp_path), "--records", str(tmp_path), "-p", "S", "-t", "1", "-k", "slow"]
    assert all_targets([*options, "--time-limit", "1"]) == 0
    printed = capsys.readouterr().out
    assert "slow, tanjit, does not fit: the survey stopped while" in printed and "| slow " not in printed


def test_a_kernel_is_stopped_at_the_time_limit(tmp_path, capsys):
    add_kernel(tmp_path, "slow", "import time\ndef kernel(N, x, y):\n    time.sleep(60)")
    assert main([str(tmp_path), "-c", "numpy", "--time-limit", "1"]) == 1
    assert "out of time after 1 s" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-k", "rough"], "no kernel rough"),
        (["-k", "core"], "no kernel adi"),
        (["-p", "XL"], "no preset XL"),
        (["--set", "M=3"], "no chosen kernel has a size M"),
        (["--set", "N"], "invalid assignment"),
        (["-r", "0"], "invalid positive_int"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(tmp_path, capsys, options, message):
    add_kernel(tmp_path, "smooth", SMOOTH)
    with pytest.raises(SystemExit, match="2"):
        main([str(tmp_path), *options])
    assert message in capsys.readouterr().err


def test_a_folder_that_is_no_checkout_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([str(tmp_path)])
    assert "not an NPBench checkout" in capsys.readouterr().err


def test_a_compiler_that_drops_writes_is_caught_on_perturbed_inputs(tmp_path, monkeypatch):
    add_kernel(tmp_path, "smooth", SMOOTH)
    monkeypatch.setattr(tj, "jit", lambda f, **options: lambda *args: f(*copied(args)))
    result = outcomes(tmp_path, "smooth", "tanjit")
    assert result.best("tanjit").status is Status.WRONG
    assert result.best("tanjit").detail.startswith("on perturbed inputs, argument 1 differs")
    assert result.seconds("tanjit") is None
    assert result.faulty


def test_not_compiling_is_an_outcome_and_no_fault(tmp_path):
    add_kernel(
        tmp_path, "counter", "def kernel(N, x, y):\n    import zlib\n    zlib.crc32(x.tobytes())\n    return x + y"
    )
    result = outcomes(tmp_path, "counter", "tanjit")
    assert result.best("tanjit").status is Status.REFUSED
    assert not result.faulty


def test_a_wrong_port_is_passed_over_for_a_right_one(tmp_path):
    # Ports bring their own decorators, so plain functions can stand for them.
    add_kernel(tmp_path, "smooth", SMOOTH, numba_n=SMOOTH.replace("np.sin", "np.cos"), numba_np=SMOOTH)
    result = outcomes(tmp_path, "smooth", "numba-port")
    assert [outcome.status for outcome in result.outcomes] == [Status.WRONG, Status.RIGHT]
    assert result.best("numba-port").variant == "numba_np"
    assert not result.faulty


def test_perturbing_keeps_a_barely_definite_matrix_definite_and_indices_whole():
    matrix, indices, zeros = np.ones((30, 30)) + 1e-9 * np.eye(30), np.arange(4), np.zeros(3, np.float32)
    new_matrix, new_indices, new_zeros, size = perturbed((matrix, indices, zeros, 30))
    assert (new_matrix != matrix).all()
    np.testing.assert_allclose(new_matrix, new_matrix.T)
    assert np.linalg.eigvalsh(new_matrix).min() > 0
    assert (new_indices.tolist(), size) == ([0, 1, 2, 3], 30)
    assert new_zeros.dtype == np.float32 and new_zeros.all() and not zeros.any()


def test_tolerance_follows_the_dtype():
    double, single = np.ones(1000), np.ones(1000, np.float32)
    one_element = np.arange(1000) == 7
    assert not difference(single, single + 1e-5)
    assert "1 of 1000" in difference(double, double + 1e-5 * one_element)
    assert "1 of 1000" in difference(single, np.where(one_element, np.nan, single))
    assert not difference(double, double + 1e-5, slack=1e-3)
    assert "shape" in difference(double, 1.0)
    assert "dtype" in mismatch(Answer((), (), (double,)), Answer((), (), (single,)), 0, same_dtypes=True)


def square_first(x, y):
    x *= x * y
    return x[0] * y


@pytest.fixture
def squared():
    return answer(square_first, (np.linspace(1, 2, 6), np.linspace(3, 4, 6)))


def test_a_port_need_not_return_what_it_writes_in_place():
    expected = answer(lambda x: np.negative(x, x), (np.ones(3),))
    silent = Answer(expected.before, (-np.ones(3),), ())
    assert not mismatch(expected, silent, 0, same_dtypes=False)
    assert mismatch(expected, silent, 0, same_dtypes=True)
    assert mismatch(expected, Answer(expected.before, expected.before, ()), 0, same_dtypes=False)


def test_a_functional_port_must_return_what_numpy_made(squared):
    (result,), (written, _) = squared.results, squared.after
    assert not functional_mismatch(squared, (written, result), 0)
    assert functional_mismatch(squared, (written,), 0)
    assert functional_mismatch(squared, (result, written + 1), 0)
    assert functional_mismatch(Answer(squared.before, squared.after, ()), squared.before[1:], 0)


@pytest.mark.parametrize(("factor", "status"), [(1.0, Status.RIGHT), (1.001, Status.WRONG), (np.nan, Status.WRONG)])
def test_a_gradient_is_held_to_finite_differences(squared, factor, status):
    weights = on_x, on_y, on_result = gradient.random_weights([squared])
    assert on_y is None
    x, y = squared.before
    bar = on_x + (np.arange(6) == 0) * (on_result @ y)
    gradients = 2 * x * y * bar, factor * (x * x * bar + on_result * squared.after[0][0])
    found = Answer((x, y), (x, y), (gradient.weighted(square_first, weights)(x.copy(), y), gradients))
    assert gradient.verdict(square_first, weights, squared, found)[0] is status


def test_every_timed_call_gets_fresh_inputs(tmp_path):
    # A call that met what the one before left would raise.
    add_kernel(tmp_path, "once", "def kernel(N, x, y):\n    assert x[0] < 2\n    x += 1")
    assert len(outcomes(tmp_path, "once", "numpy").best("numpy").samples) > 2


def test_a_peer_that_crashes_or_hangs_is_struck_off_and_the_rest_are_timed(tmp_path, capsys):
    ports = {"numba_a": "import os\nos._exit(7)", "numba_b": "import time\ntime.sleep(60)", "numba_c": SMOOTH}
    add_kernel(tmp_path, "smooth", SMOOTH, **ports)
    assert main([str(tmp_path), "-c", "numba-port", "-r", "1", "--time-limit", "5", "--json", str(tmp_path / "o")]) == 0
    first, second, third = json.loads((tmp_path / "o").read_text())["results"][0]["outcomes"]
    assert (first["status"], first["detail"]) == ("fails", "exit status 7")
    assert (second["status"], second["detail"]) == ("out of time", "out of time after 5 s")
    assert third["status"] == "right" and third["seconds"] > 0


def test_means_cover_only_the_kernels_on_which_both_were_right():
    def result(name, ours, numba):
        theirs = Outcome("numba", "numpy", Status.RIGHT if numba else Status.REFUSED, seconds=numba)
        return Result(name, [Outcome("tanjit", "numpy", Status.RIGHT, seconds=ours), theirs])

    results = [result("a", 1.0, 2.0), result("b", 0.5, 4.0), result("c", 1.0, None)]
    settings = Settings(Path(), "S", {}, ("tanjit", "numba"), repeats=1, threads=1, time_limit=1)
    printed = report.markdown(results, settings)
    assert "Numba / tanjit: geometric mean 4.00 over 2 of 3 kernels" in printed
    assert "does not compile" in printed


TRIANGLE = """
    def kernel(N, x, y):
        for i in range(N):
            for j in range(i):
                x[i] += np.sin(x[j] * y[j])
        while x[0] < 3:
            x *= 1.5
"""
TRIANGLE_IN_JAX = """
    import jax

    @jax.jit
    def kernel(N, x, y):
        def row(i, x):
            return jax.lax.fori_loop(0, i, lambda j, x: x.at[i].add(jax.numpy.sin(x[j] * y[j])), x)

        return jax.lax.while_loop(lambda x: x[0] < 3, lambda x: 1.5 * x, jax.lax.fori_loop(0, N, row, x))
"""


def test_jax_differentiates_a_port_whose_trip_counts_vary(tmp_path):
    # In a process of its own, since it puts JAX in double precision.
    add_kernel(tmp_path, "triangle", TRIANGLE, jax=TRIANGLE_IN_JAX)
    settings = Settings(tmp_path, "S", {}, ("jax-gradient",), repeats=1, threads=1, time_limit=120)
    (outcome,) = run_isolated("benchmarks.npbench.measure", "triangle", settings).outcomes
    assert outcome.status is Status.RIGHT, outcome.detail
    assert outcome.seconds and outcome.compile_seconds


def test_a_survey_by_cpu_time_tells_short_calls_apart(tmp_path):
    add_kernel(tmp_path, "smooth", SMOOTH)
    settings = Settings(tmp_path, "S", {}, ("numpy",), repeats=1, threads=1, time_limit=60, by_cpu_time=True)
    (outcome,) = run_isolated("benchmarks.npbench.measure", "smooth", settings).outcomes
    assert min(outcome.samples) > 0


def test_only_peers_that_could_be_the_fastest_are_run():
    times = {"numba_n": 1.0, "numba_o": 1.1, "numba_np": 2.2, "numba_npr": 3.0}
    peers = [Outcome("numba-port", variant, Status.RIGHT, seconds=seconds) for variant, seconds in times.items()]
    peers += [
        Outcome("numpy", "numpy", Status.RIGHT, seconds=1.2),
        Outcome("jax-port", "jax", Status.RIGHT, seconds=99),
    ]
    surveyed = Result("a", [*peers, Outcome("numba", "wrong", Status.WRONG)])

    def run(*args):
        return {x.variant for x in surveyed.outcomes} - {x.variant for x in survey.left_out_of_run(surveyed, *args)}

    assert run(1) == {"numba_n", "numpy"}
    assert run(2) == {"numba_n", "numba_np", "numpy"}
    assert run(1, ["jax-port"]) == {"numba_n", "numpy", "jax"}
    assert [x.variant for x in survey.left_out_of_larger(surveyed)] == ["jax"]
    peers[3].seconds = 0.5
    assert run(1) == {"numba_npr"}
    assert run(2) == {"numba_n", "numba_np", "numba_npr", "numpy"}
