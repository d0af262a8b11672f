"""Indices, slices, masks and index arrays, read and written."""

import itertools

import numpy as np
import pytest
from oracle import agree, check_gradient, source_of, uniform

BOUNDS = [-12, -9, -3, -1, 0, 1, 4, 9, 12]


@pytest.mark.parametrize("n", [0, 3, 9])
def test_a_slice_with_any_bounds_and_step_is_read_and_written(n):
    def use(x, start, stop, step):
        before = x[start:stop:step].copy(), x[start::step].copy(), x[:stop:step].copy()
        x[start:stop:step] += 1.0
        return before

    agree(use, *((uniform(n), *key) for key in itertools.product(BOUNDS, BOUNDS, [1, 2, -1, -3, 0])), raises=True)


def test_slice_bounds_at_the_ends_of_64_bits():
    ends = [2**63 - 1, -(2**63), 2]
    agree(lambda x, a, b, c: x[a:b:c] + 0, *((uniform(9), *key) for key in itertools.product(ends, repeat=3)))


def test_an_index_is_checked_in_every_call_whatever_the_first_assumed():
    agree(lambda x, i: x[i], *((uniform(n), i) for i in (2, 8, 9, -1, -9, -10, 2**40) for n in (9, 6)), raises=True)


def test_writes_before_a_bad_index_are_kept():
    def fill(x, y, n):
        for i in range(n):
            y[0] += 1.0
            x[i] = i
        y[1:] = 5.0

    agree(fill, *((uniform(8), uniform(6), n) for n in (8, 3, 9, 20, -1)), raises=True)


KEYS = [
    lambda a, i: (1, -1),
    lambda a, i: (..., 2),
    lambda a, i: (None, slice(1, None), None, 0),
    lambda a, i: (slice(None, None, -1), ..., slice(None, None, 2)),
    lambda a, i: (),
    lambda a, i: i,
    lambda a, i: (i, i),
    lambda a, i: (slice(None), i),
    lambda a, i: (i, slice(None), i),
    lambda a, i: (0, slice(None), i),
    lambda a, i: (slice(None), i, 1),
    lambda a, i: (i[:, None], i),
    lambda a, i: (i, None, i),
    lambda a, i: ([0, 2], ..., [1, 0]),
    lambda a, i: a > 0.1,
    lambda a, i: a[:, 0, 0] > -0.5,
    lambda a, i: (slice(None), a[0] > 0),
    lambda a, i: i[:0],
]


@pytest.mark.parametrize("key", KEYS, ids=source_of)
def test_a_key_selects_what_numpy_selects(key):
    def use(a, i):
        k = key(a, i)
        seen = a[k] * 1.0
        a[k] = 2.0 * seen + 1.0
        a[k] *= 0.5
        return seen

    agree(use, (uniform(3, 3, 3), np.array([2, -3])), (uniform(6, 5, 7), np.array([0, 2, -1, 2, 1], np.int32)))


@pytest.mark.parametrize("key", KEYS[5::3], ids=source_of)
def test_gradients_pass_through_gathers_and_scatters(key):
    def use(a, i):
        k = key(a, i)
        a[k] = np.sin(a[k]) * a[0, 0, 0]
        return np.sum(a**3)

    check_gradient(use, uniform(5, 3, 3), np.array([0, 2, -1, 2, 1]))


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda a: a[0, 0, 0], IndexError),
        (lambda a: a[1.0], IndexError),
        (lambda a: a[a[0]], IndexError),
        (lambda a: a[..., ...], IndexError),
        (lambda a: a[[0, 99]], IndexError),
        (lambda a: a[[0, 1], [0, 1, 2]], IndexError),
        (lambda a: a[a[1:, 0] > 0], IndexError),
        (lambda a: a[0.5:], TypeError),
        (lambda a: a[0, 0][0], IndexError),
        (lambda a: len(a)[0], TypeError),
    ],
    ids=source_of,
)
def test_a_bad_key_raises_what_numpy_raises(f, error):
    agree(f, (uniform(3, 3),), (uniform(7, 8),), raises=error)


def test_what_is_assigned_is_converted_and_broadcast():
    def put(a, x):
        a[1:] = x

    values = [
        2,
        2.7,
        True,
        np.nan,
        1j,
        300,
        uniform(6),
        uniform(4, 1),
        uniform(1, 4, 6),
        uniform(5),
        [1, 2, 3, 4, 5, 6],
    ]
    agree(put, *((np.zeros((5, 6), dtype), x) for dtype in (float, np.int8) for x in values), raises=True)


@pytest.mark.parametrize("n", [4, 50])
def test_overlapping_assignments_read_before_they_write(n):
    def shuffle(x, m):
        x[1:] = x[:-1]
        x[:-1] += x[1:]
        x[:] = x[::-1]
        x[1:] *= x[:-1]
        m += m.T
        m -= m[1]
        m[:, 1] = m[2]
        x /= x[1:2]

    agree(shuffle, (uniform(n), uniform(n, n)))
