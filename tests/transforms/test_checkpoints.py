"""A tape over its budget gives way to snapshots, and nothing else changes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import assert_same, uniform

import tanjit as tj
from tanjit.api import compiled
from tanjit.backends.cpu.engine import engine
from tanjit.backends.cpu.runtime import resources
from tanjit.specialize.fallback import ownership

U = uniform(500)


def rebinds(u, rate):
    for _ in range(600):
        u = u + rate * np.sin(np.roll(u, 1) - u)
    return np.sum(u**2)


def in_place(u, rate):
    misfit = 0.0
    for t in range(600):
        u[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2]) * (1 + 0.1 * u[1:-1] ** 2)
        misfit += (u[7] - np.cos(t)) ** 2
    return misfit


def rotates(u, rate):
    before, after, traces = u.copy(), np.zeros_like(u), []
    for _ in range(600):
        after[1:-1] = 2 * u[1:-1] - before[1:-1] + rate * np.tanh(u[2:] - 2 * u[1:-1] + u[:-2])
        before, u, after = u, after, before
        traces.append(u[3])
    return np.sum(np.array(traces) ** 2)


def until_settled(u, rate):
    t = 0.0
    while t < 30.0:
        step = 0.05 / (1 + 0.1 * np.mean(u**2))
        u, t = u - step * rate * u**3, t + step
    return t * np.sum(u)


def nested(u, rate):
    total = 0.0
    for shot in range(3):
        v = u * (1 + shot)
        for _ in range(200):
            v = np.sin(v) + rate * v[::-1]
        total += np.sum(v * v)
    return total


def peak_and_result(f, *args):
    engine().peak_bytes.value = 0
    result = f(*args)
    return engine().peak_bytes.value, result


def recursively(f):
    def descend(u, c, depth):
        return descend(np.cos(u), c / 2, depth - 1) * f(u * 0.5, c) if depth else 1.0

    return lambda u, c: descend(u, c, len(u) // 200)


@pytest.mark.parametrize("f", [rebinds, rotates, nested])
def test_a_loop_in_a_recursive_function_keeps_to_the_budget(f):
    both = tj.value_and_grad(recursively(f), (0, 1))
    whole, (value, gradients) = peak_and_result(both, U, 0.2)
    bounded, (found, found_gradients) = peak_and_result(tj.jit(both, tape_budget=100_000), U, 0.2)
    assert_allclose(np.hstack([found, *found_gradients]), np.hstack([value, *gradients]), 1e-10, 1e-12)
    assert bounded < whole / 5


@pytest.mark.parametrize("f", [rebinds, in_place, rotates, until_settled, nested])
def test_a_small_budget_bounds_the_memory_and_keeps_the_gradient(f):
    both = tj.value_and_grad(f, (0, 1))
    whole, (value, gradients) = peak_and_result(both, U, 0.2)
    bounded, (found, found_gradients) = peak_and_result(tj.jit(both, tape_budget=100_000), U, 0.2)
    assert_allclose(np.hstack([found, *found_gradients]), np.hstack([value, *gradients]), 1e-10, 1e-12)
    assert whole > 2_000_000
    assert bounded < 450_000


def test_the_budget_covers_second_derivatives():
    whole, expected = peak_and_result(tj.hvp(rebinds), U, U[::-1].copy(), 0.2)
    bounded, found = peak_and_result(tj.hvp(tj.jit(rebinds, tape_budget=200_000)), U, U[::-1].copy(), 0.2)
    assert_allclose(found, expected, 1e-10, 1e-12)
    assert bounded < whole / 10


def test_the_tape_of_a_long_simulation_is_bounded_by_default():
    def burgers(u, steps):
        for _ in range(steps):
            u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2]) - 0.1 * u[1:-1] * (u[2:] - u[:-2])
        return np.sum(u**2)

    u, step = np.sin(np.linspace(0, 60, 20_000)), 1e-6
    peak, derivative = peak_and_result(tj.grad(burgers), u, 6000)  # a whole tape takes 960 MB
    above, below = (tj.jit(burgers)(u * (1 + h), 6000) for h in (step, -step))
    assert derivative @ u == pytest.approx((above - below) / (2 * step), 1e-6)
    assert peak < 256e6


def test_the_default_budget_follows_the_state_up_to_a_ceiling(monkeypatch):
    def steps(u):
        for _ in range(60):
            u[:] = u + 0.01 * u * u
        return np.sum(u)

    def within(ceiling):
        monkeypatch.setattr(resources, "tape_ceiling", lambda: ceiling)
        return peak_and_result(tj.grad(steps), u)

    monkeypatch.setattr(compiled, "LEAST_BUDGET", 1000)
    u = 0.1 * uniform(25_000)
    (whole, expected), (bounded, found) = within(10**9), within(20 * u.nbytes)
    assert_allclose(found, expected, 1e-12)
    assert whole > 60 * u.nbytes
    assert bounded < 30 * u.nbytes


def noisy(u, rng, seen):
    for t in range(40):
        print(t)
        u = np.sin(u) * (1 + 0.1 * rng.normal(size=len(u))) + tj.callback(seen, 0.0, t)
    return np.sum(u**2)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: tj.jit(tj.grad(f), tape_budget=20_000),
        lambda f: tj.grad(tj.checkpoint(f)),
        tj.jacfwd,
        tj.jacrev,
        lambda f: lambda *args: [pullback := tj.vjp(f, *args, argnums=0)[1], pullback(2.0), pullback(1.0)][2][0],
    ],
    ids=["budget", "checkpoint", "jacfwd", "jacrev", "vjp"],
)
def test_running_again_repeats_no_print_callback_or_draw(transform, capsys):
    def outcome(derivative):
        calls, rng = [], np.random.default_rng(5)
        found = derivative(U[:100], rng, lambda t: calls.append(t) or 0.01 * len(calls))
        return found, (calls, capsys.readouterr().out, rng.random())

    (expected, effects), (found, found_effects) = outcome(tj.grad(noisy)), outcome(transform(noisy))
    assert_allclose(found, expected, 1e-10, 1e-14)
    assert found_effects == effects


def test_a_pullback_leaves_a_stream_where_later_draws_took_it():
    def draws(x):
        rng = np.random.default_rng(1)
        out, pullback = tj.vjp(lambda y: y * rng.random(), x)
        return out, rng.random(), pullback(1.0)[0], rng.random()

    first, second, third = np.random.default_rng(1).random(3)
    assert tj.jit(draws)(1.0) == (first, second, first, third)


def test_a_recalled_callback_still_has_no_derivative():
    with pytest.raises(tj.CompileError, match="no derivative"):
        tj.jacfwd(lambda x: tj.callback(np.sin, x, x))(U[:5])


def test_a_checkpoint_shortens_the_tape_and_keeps_its_writes():
    def steps(u, gain):
        for _ in range(20):
            u[:] = np.sin(u) * gain
        return u[::2] * gain

    def loss(u, gain, advance):
        return sum([np.sum(advance(u, gain=gain) ** 2) for _ in range(len(u) // 20)]) + np.sum(u)

    (whole, expected), (short, found) = (
        peak_and_result(tj.grad(loss, (0, 1)), U, 1.1, advance) for advance in (steps, tj.checkpoint(steps))
    )
    assert_allclose(np.hstack(found), np.hstack(expected))
    assert short < whole / 4


def test_a_loop_that_cannot_be_run_again_says_why():
    def history(u):
        levels = [1.0]
        for _ in range(300):
            levels.append(np.mean(np.sin(levels[-1] + u) ** 2))
        return levels[-1]

    with pytest.warns(UserWarning, match="whole tape.*list") as caught:
        assert_allclose(tj.jit(tj.grad(history), tape_budget=1000)(U), tj.grad(history)(U))
    assert caught[0].lineno == history.__code__.co_firstlineno + 2


@pytest.mark.parametrize("budget", [0, -1, "1 GB", float("nan"), True])
def test_a_budget_must_be_a_positive_number(budget, monkeypatch):
    with pytest.raises(ValueError, match="tape_budget"):
        tj.jit(rebinds, tape_budget=budget)
    monkeypatch.setenv("TANJIT_TAPE_BUDGET", str(budget))
    with pytest.raises(ValueError, match="TANJIT_TAPE_BUDGET"):
        tj.grad(rebinds)


def test_a_large_derivative_gets_its_checkpoints_when_a_call_passes_the_budget(monkeypatch):
    def settle(x, tolerance):
        while np.max(x) > tolerance:
            x = x * (1 - 0.001 * np.cos(x))
        return np.sum(x * x)

    x = np.linspace(0.5, 1, 300)
    expected = [tj.grad(settle)(x, tolerance) for tolerance in (0.99, 0.01)]
    monkeypatch.setattr(ownership, "LARGE_DERIVATIVE", 0)
    gradient = tj.jit(tj.grad(settle), tape_budget=500_000)
    assert_same(gradient(x, 0.99), expected[0])
    first, engine().peak_bytes.value = gradient._versions[0], 0
    assert_same(gradient(x, 0.01), expected[1])
    assert gradient._versions[0] is not first and engine().peak_bytes.value < 1_000_000
