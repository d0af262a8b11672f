"""Errors point at the user's line."""

import pickle
import traceback

import numpy as np
import pytest
from oracle import agree, uniform

import tanjit as tj


def reads_a_file(x):
    return x + len(open("missing").read())


def calls_it(x):
    return 2 * reads_a_file(x)


def test_a_compile_error_gives_the_cause_the_chain_of_calls_and_a_way_out():
    with pytest.raises(tj.CompileError) as caught:
        tj.jit(calls_it)(1.0)
    cause, inner, outer, remedy = str(caught.value).splitlines()
    assert "open" in cause and "without `strict`" in remedy
    assert f"test_errors.py:{reads_a_file.__code__.co_firstlineno + 1} in reads_a_file" in inner and "open(" in inner
    assert "in calls_it" in outer and "2 * reads_a_file(x)" in outer
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_line_under_a_run_time_condition_is_refused_only_when_reached():
    compiled = tj.jit(lambda x: calls_it(x) if x < 0 else x)
    assert compiled(1.0) == 1.0
    with pytest.raises(tj.CompileError, match=r"(?s)open.*in reads_a_file.*in calls_it"):
        compiled(-1.0)


def test_a_variable_of_two_types_names_both_lines():
    def f(x):
        if x[0] > 0:
            best = x * 2
        else:
            best = "none"
        return best

    with pytest.raises(tj.CompileError, match=r'(?s)(?=.*best = x \* 2)(?=.*best = "none")'):
        tj.jit(f)(uniform(5))


def element(x, i):
    return x[i]


@pytest.mark.parametrize("transform", [tj.jit, tj.grad])
def test_a_traceback_ends_in_the_users_lines(transform):
    def outer(x, i):
        return 2 * element(x, i)

    with pytest.raises(IndexError, match="index -8 is out of bounds for axis 0 with size 7") as caught:
        transform(outer)(uniform(7), -8)
    frames = [(frame.name, frame.line) for frame in traceback.extract_tb(caught.tb)]
    assert frames[-2:] == [("outer", "return 2 * element(x, i)"), ("element", "return x[i]")]


class Diverged(ArithmeticError):
    pass


def test_the_users_own_exception_carries_run_time_numbers():
    def f(x):
        for i in range(len(x)):
            if x[i] > 1:
                raise Diverged(f"{{step}} {i}: {x[i]:.2f}", i)
            assert x[i] >= 0, "negative"

    compiled = tj.jit(f)
    with pytest.raises(Diverged) as caught:
        compiled(np.array([0, 0, 1.234]))
    assert caught.value.args == ("{step} 2: 1.23", 2)
    with pytest.raises(AssertionError, match="negative"):
        compiled(np.array([0, -1, 1.234]))


def test_an_unused_result_still_raises():
    def f(x, i):
        x[i], 1 // i
        return 0

    agree(f, (uniform(6), 1), (uniform(6), 6), (uniform(6), 0), raises=True)


def test_array_writes_on_either_side_of_an_error():
    def f(x, y, i):
        x += 1.0
        scale = 1 / i
        y[:] = x * scale
        y[i] = 0.0
        x *= 2.0

    agree(f, *((uniform(n), uniform(n, seed=1), i) for n in (3, 20) for i in (1, 0, 30)), raises=True)


def test_a_variable_that_was_never_assigned():
    def f(n):
        for i in range(n):
            last = i
        return last

    agree(f, (3,), (0,), raises=True)


def test_runaway_recursion_is_a_recursion_error():
    def down(n):
        return 0 if n == 0 else 1 + down(n - 1)

    agree(down, (5,), (-1,), (500,), raises=True)


def test_a_fault_of_the_compilers_own_names_the_users_line(monkeypatch):
    monkeypatch.setattr("tanjit.errors.REPORT_FAULTS", True)
    monkeypatch.setattr("tanjit.lib.numpy.math.reductions._total_dtype", None)
    with pytest.raises(tj.CompileError, match=r"(?s)the compiler failed.*np\.sum\(x\)"):
        tj.jit(lambda x: np.sum(x))(np.ones(9))


def test_a_refusal_has_none_of_the_compilers_frames():
    with pytest.raises(tj.CompileError) as caught:
        tj.jit(lambda name: open(name))("a")
    assert [entry.name for entry in caught.traceback[1:]] == ["_missed", "_run"]
