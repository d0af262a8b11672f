"""A line that is meant to be slow does a hundred times the work of the others, so no test rests on a close timing."""

import inspect
import math
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import tanjit as tj
from tanjit.backends.cpu.timers import SYMBOL
from tanjit.specialize.fallback import ownership

X = np.linspace(1, 2, 20_000)


def line_of(f, code):
    lines, first = inspect.getsourcelines(f)
    return first + next(k for k, line in enumerate(lines) if code in line)


def row_of(report, f, code):
    return next(row for row in report.lines if (row.file, row.line) == (__file__, line_of(f, code)))


def test_both_sweeps_of_a_loop_are_timed_by_line():
    def f(u, steps):
        total = 0.0
        for _ in range(steps):
            u = np.sin(np.cos(u))
            total += np.sum(u[:100])
        return total

    g = tj.grad(f)
    report = tj.profile(g, X, 300)
    slowest = report.lines[0]
    assert slowest == row_of(report, f, "np.sin") and not slowest.is_estimated
    assert slowest.forward_seconds > 0 and slowest.reverse_seconds > 0 and slowest.python_seconds == 0
    assert report.seconds / 2 < sum(row.seconds for row in report.lines) <= report.seconds
    assert not g.signatures and SYMBOL not in tj.code_llvm(g, X, 100, optimized=False)
    assert_allclose(report.result, g(X, 300), rtol=1e-14)
    text = str(report)
    assert "The tape holds about" in text and "MB when the reverse sweep began" in text
    assert f"around it, at line {line_of(f, 'for _')}: the tape takes" in text.partition("u = np.sin(np.cos(u))\n")[2]


def test_what_is_timed_is_what_ran_and_not_what_might():
    def f(x, flags):
        for flag in flags:
            if flag:
                x = math.sin(math.cos(math.sin(x))) + math.cos(x)
            else:
                x = math.exp(math.sin(math.tan(x))) + math.cos(math.tan(x + 1))
        return x

    report = tj.profile(f, 0.5, np.ones(1_500_000, bool))
    assert report.lines[0].line == line_of(f, "x = math.sin")
    assert not any("math.exp" in row.text for row in report.lines)


def test_lines_that_share_a_kernel_or_a_loop_keep_their_own_time():
    def f(small, large):
        a = np.sin(small) * 2
        b = np.sin(large) * 2
        c = np.cos(b)
        return a, c

    report = tj.profile(f, np.ones(10_000), np.ones(1_000_000))
    a, b, c = (row_of(report, f, code) for code in ("a =", "b =", "c ="))
    assert a.seconds < min(b.seconds, c.seconds)
    assert b.is_estimated and c.is_estimated and "~" in str(report)


def test_threads_share_a_loop_whose_lines_are_told_apart():
    def g(x):
        def one(y):
            for _ in range(50):
                y = y * 0.5 + 1
            while y > 0.02:
                y = math.sin(y)
            return np.sort(np.arange(40) * y)[3]

        return tj.vmap(one)(x)

    before = tj.get_num_threads()
    tj.set_num_threads(2)
    try:
        report = tj.profile(g, X[:1200])
        assert "threaded" in tj.explain(g, X[:1200])
    finally:
        tj.set_num_threads(before)
    assert report.lines[0].line == line_of(g, "math.sin")
    assert_allclose(report.result, tj.jit(g)(X[:1200]))


def test_a_call_into_python_in_a_loop_does_not_shift_time_to_the_line_before_it():
    def f(u, v):
        for _ in range(1_500):
            u[:] = np.sin(np.cos(u))
            v[:] = v[::-1] * 0.5
            tj.callback(int, None)

    report = tj.profile(f, X.copy(), np.ones(100))
    assert report.lines[0] == row_of(report, f, "np.sin") and row_of(report, f, "callback").python_seconds > 0


def test_a_librarys_source_counts_for_the_users_line_and_a_solvers_steps_for_python(python_calls):
    def f(x):
        def loss(p):
            return np.sum((np.sin(p[0] * x) - p[1]) ** 2)

        best = minimize(loss, np.ones(2), method="Nelder-Mead").x
        return np.polyval(np.polyder(x[:50] * best[0]), x)

    report = tj.profile(f, X)
    assert {row.file for row in report.lines} == {__file__}
    assert row_of(report, f, "minimize").python_seconds > 0 and row_of(report, f, "polyval").forward_seconds > 0
    assert row_of(report, f, "np.sin").forward_seconds > 0 == row_of(report, f, "np.sin").python_seconds


def test_effects_happen_once_and_calls_into_python_count_wherever_they_were_made(python_calls, capsys):
    kinds = iter([1, 2, 2.5])

    def f(x, rng, log):
        print("begun")
        tj.callback(time.sleep, None, 0.003)
        time.sleep(0.002)
        for _ in range(100_000):  # too long to rehearse, so the run misses after it
            x[0] += 1
        for _ in range(3):
            x[1] += next(kinds)
        log.append(rng.random())

    x, rng, log, twin = np.zeros(2), np.random.default_rng(0), [], np.random.default_rng(0)
    report = tj.profile(f, x, rng, log)
    text = str(report) + report.explore().html
    assert (list(x), log, rng.random()) == ([100_000, 5.5], [twin.random()], twin.random())
    assert capsys.readouterr().out == "begun\n"
    assert row_of(report, f, "callback").python_seconds >= 0.003
    assert row_of(report, f, "sleep(0.002)").python_seconds >= 0.002
    assert sum(row.seconds for row in report.lines) <= report.seconds
    assert "calls back into Python for `next`" in text


@pytest.mark.parametrize("tolerance", [0.99, 0.01], ids=["within the budget", "past it"])
def test_a_large_derivative_is_timed_with_the_checkpoints_that_it_turns_out_to_need(monkeypatch, tolerance):
    def f(x):
        while np.max(x) > tolerance:
            x = x * (1 - 0.001 * np.cos(x))
        return np.sum(x * x)

    monkeypatch.setattr(ownership, "LARGE_DERIVATIVE", 0)
    g, x = tj.jit(tj.grad(f), tape_budget=500_000), np.linspace(0.5, 1, 300)
    report = tj.profile(g, x)
    assert "np.cos" in str(report) and sum(row.reverse_seconds for row in report.lines) > 0
    assert_allclose(report.result, g(x), rtol=1e-14)


def test_a_compile_time_function_runs_once():
    seen = []

    @tj.constexpr(reuse_result=False)
    def noted(n):
        seen.append(n)
        return n

    report = tj.profile(lambda x: x * noted(3), x=X)
    assert "noted(3)" in str(report) and seen == [3]


def test_errors_and_warnings_are_those_of_the_call_and_leave_no_thread():
    def f(x, i):
        x[0] = 7
        return x[i]

    x, threads = np.zeros(3), threading.active_count()
    with pytest.raises(IndexError):
        tj.profile(f, x, 5)
    assert x[0] == 7 and threading.active_count() == threads
    with pytest.warns(UserWarning, match="comparison"):
        tj.profile(tj.grad(lambda x: float(x > 0)), 1.0)
    with pytest.raises(ValueError, match="times the CPU back end"):
        tj.profile(tj.jit(f, backend="xla"), x, 0)


def test_a_call_with_no_line_to_time_prints_no_table():
    report = tj.profile(lambda: 3)
    assert report.result == 3 and not report.lines and "share" not in str(report)


def test_in_a_notebook_the_users_text_stays_text():
    def f(x):
        return np.sin(x)  # <script>

    shown = tj.profile(f, X)._repr_html_()
    assert "&lt;script&gt;" in shown and "<script>" not in shown
