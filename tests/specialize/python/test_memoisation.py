"""A function under `functools.cache` gives what Python's cache would."""

import functools

import numpy as np
import pytest
from oracle import agree, check_gradient

import tanjit as tj


def test_a_cached_array_is_the_one_that_python_has():
    @functools.cache
    def table(n):
        return np.arange(float(n))

    def f(x):
        weights = table(len(x))
        weights[0] += 1
        return weights @ x

    compiled = tj.jit(f, strict=True)
    assert [compiled(np.ones(6)), f(np.ones(6)), compiled(np.ones(6)), compiled(np.ones(7))] == [16, 17, 18, 22]
    table.cache_clear()
    assert compiled(np.ones(6)) == 16


def test_an_impure_function_runs_once_and_its_result_stays():
    calls, settings = [], {"gain": 2.0}

    @functools.lru_cache(maxsize=4)
    def gain(name):
        calls.append(name)
        return settings[name]

    compiled = tj.jit(lambda x: x * gain("gain") * gain("gain"), strict=True)
    assert compiled(1.0) == 4.0
    settings["gain"] = 3.0
    assert (compiled(1.0), calls) == (4.0, ["gain"])
    gain.cache_clear()
    assert compiled(1.0) == 9.0


def test_an_impure_function_does_not_run_on_a_path_that_is_not_taken():
    calls = []
    noted = functools.cache(lambda n: calls.append(n) or n)
    assert tj.jit(lambda x: noted(3) if x > 0 else 0)(-1.0) == 0
    assert not calls
    noted(3)
    compiled = tj.jit(lambda x: noted(3) if x > 0 else 0, strict=True)
    assert (compiled(1.0), calls) == (3, [3])
    noted.cache_clear()
    assert (compiled(-1.0), calls) == (0, [3])


def test_a_pure_function_of_run_time_values_is_compiled():
    gain = 2.0

    @functools.cache
    def rate(t):
        return gain * np.exp(-1 / t)

    derivative = tj.jit(tj.grad(lambda t: rate(t) + 1), strict=True)
    before = rate(2.0)
    assert derivative(2.0) == pytest.approx(before / 4)
    gain = 3.0
    with pytest.raises(tj.CompileError, match="under a cache"):
        tj.jit(lambda t: rate(t), strict=True)(2.0)


def test_results_push_each_other_out_as_in_python(python_calls):
    calls = []
    noted = functools.lru_cache(maxsize=1)(lambda n: calls.append(n) or n)
    compiled = tj.jit(lambda: noted(1) + noted(2) + noted(1))
    assert (compiled(), compiled(), calls) == (4, 4, [1, 2, 1, 2, 1])


def test_a_method_has_a_result_for_each_instance():
    class Grid:
        def __init__(self, size):
            self.size = size

        @functools.cache  # noqa: B019
        def points(self):
            return np.arange(self.size)

    compiled, grids = tj.jit(lambda grid: grid.points().sum(), strict=True), [Grid(6), Grid(7)]
    assert [compiled(grid) for grid in grids] == [15, 21]
    grids[0].size = 9
    assert compiled(grids[0]) == 15


def test_a_cache_that_is_made_inside_a_function():
    def price(up, n):
        @functools.cache
        def value(step, rises):
            if step == n:
                return max(up**rises - 2.0, 0.0)
            return (value(step + 1, rises + 1) + value(step + 1, rises)) / 2

        return value(0, 0)

    def evictions(keys):
        calls = []

        @functools.lru_cache(maxsize=2)
        def noted(key):
            calls.append(key)
            return 2 * key

        return sum(noted(key) for key in keys), calls

    check_gradient(price, 1.03, 60)
    agree(evictions, (np.array([1, 2, 1, 3, 2, 1, 1]),))


def test_recursion_keeps_its_complexity_and_an_error_its_class():
    @functools.cache
    def fibonacci(n):
        if n < 0:
            raise ValueError("negative")
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    compiled = tj.jit(lambda x, n: x * fibonacci(n), strict=True)
    assert compiled(2, 80) == 2 * 23416728348467685
    with pytest.raises(ValueError, match="negative"):
        compiled(2, -1)
