"""`fastmath` reorders reductions and contracts arithmetic, and changes no branch, index or error."""

import math

import numpy as np
import pytest
from oracle import assert_same, uniform

import tanjit as tj


def fast(f, **options):
    return tj.jit(f, fastmath=True, **options)


def is_reordered(f, *args):
    return "reductions=" in str(tj.code_optimized(f, *args))


def relaxed(f, *args):
    lines = tj.code_llvm(f, *args, optimized=False).splitlines()
    return {line.split()[2] for line in lines if " contract arcp " in line}


def norm(x):
    total = 0.0
    for v in x:
        total += v * v
    return x.dtype.type(math.sqrt(total))


def growth(x):
    total = 1.0
    for v in x:
        total *= 1 + v / len(x)
    return total


def largest(x):
    best = -np.inf
    for v in x:
        best = max(best, v)
    return best


def lowest(x):
    best = 0.1
    for i in range(len(x)):
        if x[i] < best:
            best = x[i]
    return best


def spread(x):
    low = high = x[0]
    for v in x:
        low, high = np.minimum(low, v), np.maximum(v, high)
    return high - low


def largest_gap(x):
    best, found = x[0] * 0, False
    for i in range(len(x)):
        for j in range(min(i, 9)):
            if x[i] - x[j] > best:
                best, found = x[i] - x[j], True
    return best, found


def newest(x):
    best = x[0]
    for v in x:
        best = max(v, best)
    return best


@pytest.mark.parametrize(("f", "dtype"), [(largest, "f"), (lowest, "d"), (spread, "d"), (largest_gap, "d")])
def test_an_extreme_that_has_the_same_bits_in_any_order_needs_no_fastmath(f, dtype):
    compiled, x, rng = tj.jit(f), uniform(1003).astype(dtype), np.random.default_rng(0)
    assert is_reordered(f, x)
    ties = (rng.choice([0.0, -0.0, np.nan, sign], 1003) for sign in (-1, 1) for _ in range(5))
    for y in (x, x[:21].copy(), np.ones(21), np.abs(x) + 1, *ties):
        found, expected = compiled(y := y.astype(dtype)), f(y)
        assert repr(found) == repr(expected)


@pytest.mark.parametrize(("f", "dtype"), [(norm, "f"), (growth, "f"), (growth, "d"), (newest, "d")])
def test_a_reduction_is_reordered_only_with_fastmath(f, dtype):
    compiled, x = fast(f), uniform(1003).astype(dtype)
    assert is_reordered(compiled, x) and not is_reordered(f, x)
    for y in (x, x[:21].copy(), np.ones(21, dtype), np.abs(x) + 1):
        assert_same(compiled(y), f(y))


def test_the_extremes_of_ints_are_exact_in_any_order():
    x = (100 * uniform(1003)).astype(np.int32)
    assert is_reordered(spread, x)
    for y in (x, x[:21].copy(), np.ones(21, np.int32), np.abs(x) + 1):
        assert_same(tj.jit(spread)(y), spread(y))


@pytest.mark.parametrize("f", [largest, lowest, spread, largest_gap])
def test_an_extreme_treats_nan_as_python_does(f):
    compiled = fast(f)
    for place in (0, 17, 39):
        x = uniform(40)
        x[place] = np.nan
        assert_same(compiled(x), f(x), ulps=0)


def test_threads_combine_their_products_and_maxima():
    def both(x):
        product, best = x[0], x[0]
        for v in x:
            product, best = product * np.exp(v / 1000), max(best, v)
        return product, best

    x, before = uniform(300_000), tj.get_num_threads()
    tj.set_num_threads(4)
    try:
        np.testing.assert_allclose(fast(both)(x), [x[0] * np.exp(x.sum() / 1000), x.max()], 1e-10)
    finally:
        tj.set_num_threads(before)


def argmax(x):
    best, place = x[0], 0
    for i in range(len(x)):
        if x[i] > best:
            best, place = x[i], i
    return best, place


def reached(x):
    best, found = x[0], False
    for v in x[1:]:
        if v >= best:
            best, found = v, True
    return best, found


@pytest.mark.parametrize("f", [argmax, reached])
def test_a_loop_that_looks_at_its_running_maximum_stays_in_order(f):
    compiled = fast(f)
    assert not is_reordered(compiled, uniform(40))
    for x in (uniform(40), np.ones(40)):
        assert_same(compiled(x), f(x), ulps=0)


def test_arithmetic_is_relaxed_only_with_fastmath():
    def f(x, h):
        return (x * x + 1) / h

    x = uniform(40)
    assert relaxed(fast(f), x, 0.3) == {"fmul", "fadd", "fdiv"} and not relaxed(f, x, 0.3)
    assert_same(fast(f)(x, 0.3), f(x, 0.3))


def through_memory(x, h):
    cells = np.empty(len(x))
    for i in range(len(x)):
        cells[i] = x[i] / h
    return cells[::-1].astype(int)


@pytest.mark.parametrize(
    "f", [lambda x, h: (x / h).astype(int), lambda x, h: x / h < 1, lambda x, h: np.floor(x / h), through_memory]
)
def test_what_decides_something_keeps_its_bits(f):
    x, h = np.arange(40) * 49.0, 49.0
    assert x[1] * (1 / h) < x[1] / h
    assert not relaxed(fast(f), x, h)
    assert_same(fast(f)(x, h), f(x, h), ulps=0)


def interpolated(table, x, h):
    total = np.float32(0)
    for v in x:
        k = int(v / h)
        total += np.float32(table[k] * v + table[k + 1] / h)
    return total


def test_an_index_is_checked_and_a_gradient_takes_the_same_one():
    table, x = uniform(41), np.arange(40) * 49.0
    ours, exact = (tj.value_and_grad(g, (0, 1))(table, x, 49.0) for g in (fast(interpolated), interpolated))
    np.testing.assert_allclose(ours[0], exact[0], 1e-5)
    assert_same(ours[1], exact[1])
    with pytest.raises(IndexError):
        fast(interpolated)(table[:40], x, 49.0)


@pytest.mark.parametrize("f", [norm, growth, largest, lowest])
def test_the_gradient_of_a_reduction_is_the_same(f):
    x = uniform(40).astype(np.float32)
    x[[3, 30]] = 1  # a tie
    assert_same(tj.value_and_grad(fast(f))(x), tj.value_and_grad(f)(x))


def test_a_loop_that_is_run_again_for_its_derivative_is_not_relaxed():
    def iterate(x, steps):
        for _ in range(steps):
            x = np.sin(x * x + 0.5)
        return x

    assert relaxed(tj.grad(fast(iterate)), 0.5, 100)
    assert not relaxed(tj.grad(fast(iterate, tape_budget=64)), 0.5, 100)
