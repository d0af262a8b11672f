"""What NumPy gives by accident at the corners, which a program may still come to rely on."""

from collections import deque

import numpy as np
import pytest
from oracle import agree, source_of, uniform


@pytest.mark.parametrize("n", [3, 9])
def test_a_sum_of_negative_zeros_has_numpys_sign(n):
    def signs(a):
        totals = a.sum(), a.mean(), a[:1].sum(), np.trace(a[None]), a[None].sum(0), np.cumsum(a), a.cumsum()[-1]
        return [np.signbit(total) for total in totals]

    agree(signs, (-np.zeros(n),))


def test_bincount_of_nothing_is_of_ints():
    calls = (np.zeros(0, int), np.zeros(0)), (np.arange(6), uniform(6))
    agree(lambda labels, weights: np.bincount(labels, weights, 2), *calls)


def test_polyval_with_no_coefficients_gives_zeros_like_the_points():
    agree(lambda p, x: np.polyval(p, x), (np.zeros(0), 2), (np.zeros(0), np.arange(5)), (uniform(6), 2))


def test_a_bool_array_squared_at_run_time():
    agree(lambda mask, k: mask**k, *[(uniform(6) > 0, k) for k in (3, 2, 1)])


def test_a_weight_that_is_not_finite_spoils_the_later_bins():
    def weighted(a, place, weight):
        weights = np.ones(len(a))
        weights[place] = weight
        return np.histogram(a, [0, 1, 2, 3, 4], weights=weights)[0]

    a = np.arange(-0.5, 5)
    agree(weighted, *[(a, place, weight) for place in (0, 2, 4, 5) for weight in (np.nan, np.inf)])


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: np.array(a.flat),
        lambda a: np.asarray(a.flat),
        lambda a: np.copy(a.flat),
        lambda a: np.array(a.flat, int),
    ],
    ids=source_of,
)
def test_an_array_of_flat_is_a_view_or_read_only_where_numpys_is(convert):
    def overwritten(a):
        convert(a)[0] = 9

    agree(overwritten, (uniform(5, 6),), (uniform(5, 6).T,), raises=True)


def test_vectorize_takes_its_dtype_from_the_first_result():
    ramp = np.vectorize(lambda x: 0 if x < 0 else x)
    agree(lambda a: ramp(a), (np.array([-1, 2.5, 0.5]),), (np.array([2.5, -1, 0.5]),))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_the_sign_of_a_complex_number_at_its_special_values(dtype):
    info = np.finfo(dtype)
    parts = [0.0, -0.0, 1.0, -2.0, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal]
    z = np.array([complex(x, y) for x in parts for y in parts], dtype)
    with np.errstate(all="ignore"):
        agree(lambda z: (np.sign(z).real, np.sign(z).imag, np.sign(z[22]).imag), (z,))


def test_a_deque_that_changes_in_the_last_iteration_raises_only_going_forwards():
    def grow(x, order):
        queue = deque(x)
        for item in order(queue):
            if item > 0:
                queue.append(item)
        return len(queue)

    agree(lambda x: grow(x, iter), (np.array([1.0]),), (np.array([-1.0, 1.0]),), ((1.0,),), raises=RuntimeError)
    agree(lambda x: grow(x, iter), (np.array([-1.0, -1.0]),))
    agree(lambda x: grow(x, reversed), (np.array([1.0, -1.0]),))
