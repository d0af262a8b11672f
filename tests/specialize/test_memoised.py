"""A function under `functools.cache` gives compiled code the very objects that it gives Python."""

import functools

import numpy as np
import pytest
from oracle import agree, check_gradient, uniform

import tanjit as tj


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@functools.lru_cache(maxsize=8)
def nodes(n, scale=1.0):
    points, weights = np.polynomial.legendre.leggauss(n)
    return points * scale, weights


def test_results_follow_the_arguments():
    def f(x, n):
        points, weights = nodes(len(x), scale=0.5)
        return weights @ np.sin(x * points) * sum(fibonacci(k) for k in range(n))

    agree(f, (uniform(6), 5), (uniform(7), 50))
    check_gradient(f, uniform(6), 5)


def test_a_result_is_as_old_and_as_shared_as_pythons():
    level = 1.0

    @functools.cache
    def table(n):
        return np.full(n, level)

    @tj.jit
    def bump(x):
        table(6)[0] += x
        return table(6).sum()

    assert bump(1.0) == 7.0
    level = 2.0
    assert (bump(1.0), table(6)[0]) == (8.0, 3.0)
    table.cache_clear()
    assert bump(1.0) == 13.0


@pytest.mark.parametrize("f", [lambda t: fibonacci(t), fibonacci, lambda t: nodes(-1)])
def test_what_the_cache_cannot_answer_now_is_refused(f):
    with pytest.raises(tj.CompileError, match="under a cache"):
        tj.jit(f)(3.0)
