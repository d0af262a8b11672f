"""A number that does not fit a dtype is checked, cast or dropped, as each function of NumPy has it."""

import operator

import numpy as np
import pytest
from oracle import agree, source_of

import tanjit as tj

SMALL = np.arange(5, dtype=np.int8)


@pytest.mark.parametrize(
    "f",
    [
        lambda a, k: (np.clip(a, -k, k), a.clip(1, 300), np.clip(a.astype(np.uint8), -k, 3)),
        lambda a, k: (np.where(a > 1, a, k), np.where(a > 1, a, 300)),
        lambda a, k: (np.select([a > 1], [a], k), np.choose(a % 2, [a, k])),
        lambda a, k: np.concatenate((a, k), axis=None),
        lambda a, k: operator.setitem(a, 0, k),
        lambda a, k: operator.setitem(a, slice(2), k),
        lambda a, k: operator.setitem(a, a > 1, k),
        lambda a, k: operator.setitem(a, [0, 1], k),
        lambda a, k: np.array([k], np.int8),
        lambda a, k: np.array(k, np.int8),
        lambda a, k: np.full_like(a, k),
        lambda a, k: a.max(initial=k),
    ],
    ids=source_of,
)
def test_an_int_beyond_the_dtype(f):
    agree(f, (SMALL, 300), (SMALL, 3), (SMALL, np.int64(300)), raises=True)


def test_a_float_fill_is_cast():
    agree(lambda a, x: np.full_like(a, x), (SMALL, 300.0))


def test_a_python_number_that_is_clipped_is_an_array():
    agree(lambda x: np.clip(x, np.float32(0), np.float32(1)), (0.5,))


def test_no_dtype_means_float64_to_astype():
    agree(lambda a: a.astype(None), (SMALL,))


def test_a_scalar_has_one_axis_for_a_sum():
    def f(z, k):
        return np.sum(z, k), np.max(z, np.int64(0)), np.cumsum(z, k), np.squeeze(z, k)

    agree(f, (np.array(2.0), 0), (np.array(2.0), -1))
    agree(f, (np.array(2.0), 1), raises=np.exceptions.AxisError)


def test_a_scalar_stays_one_and_a_python_number_does_not():
    agree(lambda x, y: (np.squeeze(x), x.reshape(()), np.squeeze(y), np.transpose(y)), (np.float64(1), 1.0))
    agree(lambda x: (x.real, x.imag, x.conjugate()), (True,))


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda a: np.add(a, 1, out=a, where=a), TypeError),
        (lambda a: np.dot(a[:, None], a[None], out=np.zeros((5, 5))), ValueError),
        (lambda a: np.zeros(3, order="K"), ValueError),
    ],
)
def test_an_option_that_numpy_rejects_is_rejected(f, error):
    agree(f, (SMALL,), raises=error)


def test_a_list_of_indices_may_turn_out_empty():
    def f(a, least):
        chosen = [k for k in range(len(a)) if a[k] > least]
        a[chosen] = a[chosen] * 2
        return a[chosen], np.delete(a, chosen)

    agree(f, (SMALL, 2), (SMALL, 9))


def test_an_item_beyond_64_bits_overflows():
    with pytest.raises(OverflowError):
        tj.jit(lambda a: a[0].item())(np.array([2**63], np.uint64))
