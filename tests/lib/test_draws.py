"""Draws that native code makes itself keep NumPy's stream, and share a generator with Python and with other threads."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from lib.harness import assert_same
from numpy.testing import assert_array_equal
from oracle import agree

import tanjit as tj

LARGEST = min(2**50, np.iinfo("long").max)


def common(r, integers, n, high, wide=2**50):
    out = np.empty((n, 9))
    for k in range(n):
        out[k, :6] = r.random(), r.normal(), integers(high), r.exponential(), integers(-3, 4), integers(-5, wide)
        out[k, 6:] = r.standard_normal(3)
    return out, integers(high, size=(3, n)), integers(2, 1, 0), r.random(n)


def modern(r, n, high, rate):
    return common(r, r.integers, n, high), r.poisson(rate), r.poisson(9 * rate, n), r.gamma(rate), r.gamma(0.3, size=n)


def legacy(r, n, high):
    return common(r, r.randint, n, high, LARGEST)


def inside(seed, n, high, rate):
    r = np.random.default_rng(seed)
    return modern(r, n, high, rate), r.beta(2, 3), r.integers(7), r


MODERN = tj.jit(modern)


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937, np.random.Philox, np.random.SFC64])
def test_a_generator_gives_its_own_stream(bits):
    ours, theirs = (np.random.Generator(bits(5)) for _ in range(2))
    assert_same(MODERN(ours, 301, 10, 2.5), modern(theirs, 301, 10, 2.5))
    assert_array_equal(ours.integers(99, size=5), theirs.integers(99, size=5))


def test_a_random_state_gives_its_own_stream_and_keeps_its_spare_normal():
    compiled, ours, theirs = tj.jit(legacy), np.random.RandomState(5), np.random.RandomState(5)
    for _ in range(2):
        assert_same((compiled(ours, 301, 10), ours), (legacy(theirs, 301, 10), theirs))
        assert ours.randn() == theirs.randn()


@pytest.mark.parametrize("bounds", [(-(2**31), 2**31), (-(2**31) - 1, 0), (0, 2**31 + 1)])
def test_a_random_states_ints_have_the_range_and_the_dtype_of_cs_long(bounds):
    def f(r, low, high):
        orders = r.permutation(4), r.permutation(np.int64(4)), r.permutation(np.int16(4))
        return r.randint(low, high, 5), r.randint(low, high), r.choice(9, 3), r.poisson(2.0, 3), orders

    agree(lambda low, high: f(np.random.RandomState(1), low, high), bounds, raises=True)
    agree(lambda low, high: (np.random.seed(1), f(np.random, low, high)), bounds, raises=True)


def test_a_generator_that_is_made_inside_gives_its_own_stream():
    assert_same(tj.jit(inside)(7, 301, 10, 2.5), inside(7, 301, 10, 2.5))


def test_common_draws_call_no_python():
    for f, args in ((modern, (np.random.default_rng(0), 9, 9, 1.0)), (legacy, (np.random.RandomState(0), 9, 9))):
        assert "into Python" not in str(tj.explain(f, *args))


@pytest.mark.parametrize(("high", "rate"), [(0, 1.0), (5, -1.0), (5, np.nan), (5, 1e19), (5, -0.0)])
def test_a_bad_parameter_raises_and_leaves_the_generator_free(high, rate):
    ours, theirs = np.random.default_rng(1), np.random.default_rng(1)
    for f, r in ((MODERN, ours), (modern, theirs)):
        with pytest.raises(ValueError):
            f(r, 5, high, rate)
    assert_same(ours, theirs)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(ours.bit_generator.lock.acquire, blocking=False).result()


def test_a_callback_can_draw_on_another_thread_between_two_draws():
    r = np.random.default_rng(3)
    expected = copy.deepcopy(r).random(3)

    def elsewhere():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(r.random).result()

    assert_array_equal(tj.jit(lambda r: (r.random(), tj.callback(elsewhere, 0.0), r.random()))(r), expected)


def test_threads_that_share_generators_get_each_number_once():
    @tj.jit
    def alternate(a, b):
        return np.array([(a.random(), a.random(), b.random()) for _ in range(500)])

    a, b = np.random.RandomState(1), np.random.RandomState(2)
    expected = np.concatenate([copy.deepcopy(r).random(6000) for r in (a, b)])
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(alternate, [a, b] * 4, [b, a] * 4))
    assert_array_equal(np.sort(found, None), np.sort(expected))
