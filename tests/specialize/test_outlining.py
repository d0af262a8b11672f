"""A helper with many callers is one function, and does what its inlined copies would."""

import traceback

import numpy as np
import pytest
from oracle import agree, assert_same, check_gradient, uniform
from random_programs.eager import lower_thresholds

import tanjit as tj
from tanjit.core import ops
from tanjit.specialize import entry

WEIGHTS = np.linspace(0.5, 1, 7)


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """The callees of each program's calls."""
    lower_thresholds(monkeypatch.setattr)
    found, lift = [], entry.lift

    def noted(program):
        found.append([s["callee"] for s in program.walk() if s.op is ops.CALL])
        return lift(program)

    monkeypatch.setattr(entry, "lift", noted)
    return found


def smooth(x, rate, shift=1):
    y = x.copy()
    y[shift:] += rate * (x[:-shift] - x[shift:]) * WEIGHTS[shift]
    return y / np.sqrt(np.mean(y * y)), np.sum(y)


def relax(x, y, i):
    x[1:] += np.sin(y[:-1]) * 0.1
    return x[i] * np.exp(-np.abs(y)).sum() + np.cos(x).max()


def smoothed(x, p):
    x, a = smooth(x, 0.1)
    x, b = smooth(x, 0.2)
    x, c = smooth(x, 0.3)
    x, d = smooth(x[::-1], p, 2)
    return smooth(x, 0.4)[0] @ x + a * b + c * d


def stepped(x, p):
    x, total = smooth(x, p)
    for _ in range(40):
        x = smooth(smooth(x, p)[0] * x, p)[0]
    for i in range(30):
        total += relax(x, smooth(x, p)[0], i % 3)
    return total + smooth(x, p)[1]


def test_calls_with_one_signature_share_a_function(calls):
    agree(smoothed, (uniform(9), 0.5), (uniform(300), 0.1))
    assert (len(calls), len(calls[0]), len(set(calls[0]))) == (1, 5, 3)


@pytest.mark.parametrize("f", [smoothed, stepped])
def test_derivatives_go_through_the_calls(f, calls):
    check_gradient(f, uniform(7), 0.3, order=1 + (f is smoothed))
    assert any(calls)


def test_a_loop_of_calls_keeps_to_its_budget(calls):
    x = uniform(9)
    assert_same(tj.jit(tj.grad(stepped), tape_budget=1)(x, 0.3), tj.grad(stepped)(x, 0.3), ulps=1e4)
    assert all(calls)


def test_writes_reach_the_callers_arrays_even_if_they_overlap(calls):
    def f(x, y):
        return relax(x, y, 0) + relax(y, x, 1) + relax(x, x, 2) + relax(x[1:], x[:-1], 1) + relax(y, y[::-1], 3)

    agree(f, (uniform(8), uniform(8, seed=1)))
    assert len(calls[0]) == 4


def test_an_error_names_the_helpers_line_also_from_a_thread(calls):
    def f(table, places):
        out = np.zeros(len(places))
        for k in range(len(places)):
            out[k] = relax(table[k].copy(), table[k], places[k])
        return out

    table, places = uniform(400, 6), np.arange(400) % 6
    compiled = agree(f, (table, places))
    places[333] = 77
    with pytest.raises(IndexError, match="77") as raised:
        compiled(table, places)
    assert calls[0] and traceback.extract_tb(raised.tb)[-1].line.startswith("return x[i]")


def test_a_call_is_inlined_where_its_errors_are_caught_or_it_changes_an_object(calls):
    def counted(x, log):
        log["calls"] += 1
        return np.sin(x) * np.cos(x) + np.sum(x[1:] * x[:-1]) + np.cumsum(x)

    def f(x, i, log):
        try:
            total = relax(x, x * 2, i)
        except IndexError:
            total = 0.0
        return counted(counted(x, log), log) + total + relax(x, x * 2, i)

    agree(f, (uniform(8), 2, {"calls": 0}))
    agree(f, (uniform(8), 20, {"calls": 0}), raises=IndexError)
    assert not any(calls)
