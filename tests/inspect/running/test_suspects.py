"""Each function's comment says which reason its line is to be given. No other line may be named."""

import inspect
import math
import re
import time

import numpy as np
import pytest
from scipy.optimize import brentq

import tanjit as tj
from tanjit.inspect.running import watching
from tanjit.inspect.running.suspects import Reason

GENERATOR = np.random.default_rng(0)


def shortcut(amounts):
    total = 0.0
    for amount in amounts:
        if amount != 0:  # SHORTCUT
            total += abs(amount - 5) if amount > 1.5 else np.sqrt(amount + 9)
    return total


def threshold(x):
    return np.where(x > 0, x, 0.0)  # THRESHOLD


def series(x):
    return 1.0 if abs(x) < 1e-12 else math.expm1(x) / x  # JUMPS


def conjugate_gradients(b, steps=100, tolerance=1e-12):
    x, r, p = np.zeros_like(b), b, b
    for _ in range(steps):
        q = np.arange(1, 4) * p
        alpha = (r @ r) / (p @ q)
        x, following = x + alpha * p, r - alpha * q
        if np.sqrt(following @ following) < tolerance:  # ITERATES
            break
        r, p = following, following + (following @ following) / (r @ r) * p
    return x


def fixed_steps(b):
    x, r, p = np.zeros_like(b), b, b
    for _ in range(12):
        q = np.arange(1, 4) * p
        alpha = (r @ r) / (p @ q)  # VANISHES
        x, following = x + alpha * p, r - alpha * q
        r, p = following, following + (following @ following) / (r @ r) * p  # VANISHES
    return x


def warm_newton(a, x=2.0):
    while abs(x * x - a) > 1e-10:  # ITERATES
        x = 0.5 * (x + a / x)
    return x


def bisection(a):
    low, high = 0.0, 10.0
    while high - low > 1e-13:
        middle = 0.5 * (low + high)
        low, high = (low, middle) if middle**3 > a else (middle, high)  # BISECTS
    return middle + a


def angle(cosine):
    return np.arccos(cosine)  # STEEP


def median(x):
    return np.median(x)  # TIE


def largest(x):
    return np.max(x)  # TIE


def rounded(x):
    return np.round(x, 12)  # ROUNDS


def narrowed(x):
    return x.astype(np.float32) + 1000  # NARROWS


@tj.custom_vjp
def solution(x):
    return np.sin(x)


solution.defvjp(lambda x: (solution(x), x), lambda x, cotangent: (cotangent * np.sin(x),))


def ruled(x):
    y = x * tj.stop_gradient(x)  # STOPPED
    return solution(y)  # RULE


def noisy(x):
    return abs(x * GENERATOR.normal())  # RANDOM


def loosely_solved(a):
    return brentq(lambda x: x**3 - a, 0, 10, xtol=0.1)  # SOLVES


def failure(f, *args, **options):
    with pytest.raises(AssertionError, match="finite differences") as caught:
        tj.check_grads(f, args, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (shortcut, np.array([2.0, 0.0, 1.0])),
        (threshold, np.array([1.0, 0.0])),
        (series, 0.0),
        (conjugate_gradients, np.array([1.0, 0.0, 0.0])),
        (fixed_steps, np.array([1.0, 1e-3, 0.0])),
        (warm_newton, 4.0),
        (bisection, 7.0),
        (angle, -1.0),
        (median, np.array([1.0, 1.0, 1.0, 0.0, 5.0])),
        (largest, np.ones(3)),
        (rounded, np.ones(3) / 3),
        (narrowed, np.ones(3)),
        (ruled, 1.0),
        (noisy, 1.0),
        (loosely_solved, 7.0),
    ],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_the_lines_at_fault_are_named_with_their_reasons(f, x):
    lines, first = inspect.getsourcelines(f)
    expected = {k: Reason[name] for k, line in enumerate(lines, first) for name in re.findall(r"# (\w+)", line)}
    named = dict(re.findall(r"  test_suspects.py:(\d+) in .*\n((?:    .*\n?)+)", failure(f, x)))
    assert sorted(map(int, named)) == sorted(expected)
    for k, reason in expected.items():
        assert " ".join(named[str(k)].split()).endswith(reason.value.rpartition("}")[2])


def test_a_second_derivative_is_searched_too():
    def f(x):
        return x * x if x > 0 else 0.0

    tj.check_grads(lambda x: f(x) + x, (0.0,))
    assert "if x > 0" in failure(lambda x: f(x) + x, 0.0, order=2)


def test_a_function_that_calls_into_python_can_be_checked(python_calls):
    def f(x):
        time.sleep(0)
        return 3 * x if x else 0.0

    tj.check_grads(f, (1.0,))
    assert "if x else" in failure(f, 0.0)


def test_a_generator_that_is_an_argument_draws_the_same_in_each_call():
    tj.check_grads(lambda x, rng: x * rng.normal(), (1.0, np.random.default_rng(0)))


def test_it_says_when_it_finds_nothing_or_did_not_look_everywhere(monkeypatch):
    assert "No line stands out" in failure(lambda x: (x + 1e15) - 1e15, 1.0)
    monkeypatch.setattr(watching, "_MOST_VISITS", 20)
    text = failure(shortcut, np.arange(100.0)[::-1].copy())
    assert "only its start was searched" in text and "No line" not in text and "at fault" not in text
