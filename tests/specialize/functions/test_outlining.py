"""A helper with many callers is one function, and does what its inlined copies would."""

import traceback
from dataclasses import replace

import numpy as np
import pytest
from oracle import agree, assert_same, check_gradient, uniform
from random_programs.eager import lower_thresholds

import tanjit as tj
from tanjit.api.targets import cpu
from tanjit.backends.cpu.engine import engine
from tanjit.core import ops
from tanjit.core.target import Thresholds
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
    x = x.copy()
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
    for i in range(30):
        x[1:] += 0.01 * np.sin(x[:-1])
        total += relax(x, smooth(x, p)[0], i % 3)
    return total + smooth(x, p)[1]


def test_calls_with_one_signature_share_a_function(calls):
    agree(smoothed, (uniform(9), 0.5), (uniform(300), 0.1))
    assert (len(calls), len(calls[0]), len(set(calls[0]))) == (1, 5, 3)


@pytest.mark.parametrize("f", [smoothed, stepped])
def test_derivatives_go_through_the_calls(f, calls):
    check_gradient(f, uniform(7), 0.3, order=1 + (f is smoothed))
    assert any(calls)


def test_a_tape_that_outgrows_its_budget_through_calls_gets_checkpoints_in_the_next_version(calls):
    def sweeps(x, count):
        for _ in range(count):
            x = np.sin(x) * x[::-1] + np.cos(x) * np.mean(x) / 2
        return x * np.exp(-x)

    def f(x, count):
        return np.sum(sweeps(sweeps(x, count), count))

    x, gradient = uniform(500), tj.jit(tj.grad(f), tape_budget=400_000)
    assert_same(gradient(x, 5), tj.jit(tj.grad(f), tape_budget=10**9)(x, 5), ulps=64)
    assert len(calls) == 2 and all(calls)
    expected, engine().peak_bytes.value = tj.grad(f)(x, 900), 0
    assert_same(gradient(x, 900), expected, ulps=1e4)
    assert engine().peak_bytes.value < 1_500_000 and not calls[-1]


def test_a_loop_that_works_on_the_result_of_a_call_gets_its_checkpoints(calls):
    x = uniform(9)
    assert_same(tj.jit(tj.grad(stepped), tape_budget=1)(x, 0.3), tj.grad(stepped)(x, 0.3), ulps=1e4)
    assert all(calls)


def shift(x, y):
    x[1:] += np.sin(y[:-1]) * x[:-1]
    return x


def test_a_helper_writes_to_arguments_that_may_overlap_and_hands_one_back(calls):
    def f(x, y):
        return shift(x, y), shift(y, x)[0], shift(x[1:], x[:-1]), shift(y[:-1], y[1:]).sum()

    agree(f, (uniform(8), uniform(8, seed=1)))
    assert len(calls[0]) == 4
    check_gradient(lambda x, y: np.sum(f(x, y)[2] * y[1:]), uniform(8), uniform(8, seed=1))


DIGITS = np.array([1, 2])


def test_a_helper_is_inlined_if_it_needs_what_a_captured_array_holds(calls):
    first = tj.constexpr(lambda digits: 3 if digits is None else int(digits[0]), check=False)

    def rounded(x):
        return np.round(x * 10, first(DIGITS)) + np.sin(x)

    def f(x):
        before = rounded(x)
        DIGITS[0] += 2
        after = rounded(x)
        DIGITS[0] -= 2
        return before, after

    assert_same(tj.jit(f)(uniform(8)), f(uniform(8)), ulps=8)
    assert "rounded" not in [function.name for function in calls[0]]


def test_an_error_names_the_helpers_line_also_from_a_thread(calls):
    def f(table, places):
        out = np.zeros(len(places))
        for k in range(len(places)):
            out[k] = relax(table[k], table[k] * 2, places[k])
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


def bump(x, p, depth):
    x[1] += p
    if depth:
        bump(x, p, depth - 1)


def test_a_snapshot_from_before_a_recursive_call_is_not_read_after_it():
    def f(x, a, p, depth):
        before = a * x
        bump(x, p, depth)
        x[:0:-1] = np.sin(x[:-1]) * np.where(x[:-1] > 0.3, a[0, :-1], x[1:])
        return np.sum(x) + np.sum(before * before)

    args = uniform(6), uniform(5, 6), 0.4, 2
    assert np.isclose(tj.value_and_grad(f, (0, 1))(*args)[0], f(args[0].copy(), *args[1:]))
    check_gradient(f, *args)


def newton(start, h, p):
    y = start.copy()
    for _ in range(6):
        jacobian = np.stack([np.cos(y * p + e) * h for e in np.eye(5)], axis=1)
        y -= np.linalg.solve(np.eye(5) - jacobian, y - start - h * np.sin(y * p))
    return y


def doses(p, amounts):
    y = np.array([0.0, 0.1, 0.2, p[0], 0.4])
    for amount in amounts:
        y[0] += amount
        y = newton(y, 0.01, p)
    return y


def test_a_heavy_helper_in_an_unrolled_loop_becomes_a_function_also_in_a_jacobian(calls, monkeypatch):
    record = replace(cpu.target(), thresholds=Thresholds(heavy_size=50, heavy_work=500, inlined_total=50))
    monkeypatch.setattr(cpu, "target", lambda: record)
    p, amounts = uniform(5), (1.0, 2.0, 3.0)
    steps = [(doses(p + e, amounts) - doses(p - e, amounts)) / 2e-6 for e in np.eye(5) * 1e-6]
    np.testing.assert_allclose(tj.jacfwd(doses)(p, amounts), np.transpose(steps), atol=1e-8)
    assert [[function.name for function in found] for found in calls] == [["newton"] * 2]


@pytest.mark.parametrize("transform", [tj.jacfwd, tj.jacrev])
def test_the_directions_of_a_jacobian_go_through_calls_together(transform):
    def f(x):
        y, total = smooth(smooth(x, 0.1)[0], x[0])
        return y * total + smooth(WEIGHTS, 0.2)[1]

    x = uniform(7)
    steps = [(f(x + e) - f(x - e)) / 2e-6 for e in np.eye(7) * 1e-6]
    np.testing.assert_allclose(transform(f)(x), np.transpose(steps), atol=1e-7)
    assert "batched" in str(tj.code_typed(transform(f), x))


def test_the_members_of_a_batch_go_through_calls_together_and_each_may_raise():
    def member(x, i):
        return relax(x, shared, i) + relax(shared, x * 2, 1)

    xs, shared, places = uniform(70, 4), uniform(4, seed=1), np.arange(70) % 4
    batched = tj.vmap(member)
    assert_same(batched(xs, places), np.array([member(x, i) for x, i in zip(xs, places)]), ulps=16)
    assert "relax_batched" in str(tj.code_typed(batched, xs, places))
    with pytest.raises(IndexError, match="9"):
        batched(xs, np.where(np.arange(70) == 66, 9, places))
