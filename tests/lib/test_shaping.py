"""Reshaping gives a view exactly where NumPy's does."""

import numpy as np
import pytest
from oracle import agree, check_gradient, source_of, uniform

import tanjit as tj

RESHAPES = [
    lambda a: a.reshape(-1),
    lambda a: a.ravel(),
    lambda a: a.flatten(),
    lambda a: a.reshape(2, -1, a.shape[1]),
    lambda a: np.reshape(a, (a.shape[1], a.shape[0]), order="F"),
    lambda a: a[:, ::2].reshape(-1),
    lambda a: np.swapaxes(np.expand_dims(a, 1), 0, 2),
    lambda a: np.squeeze(a[None, :, 1:2]),
]


@pytest.mark.parametrize("reshape", RESHAPES, ids=source_of)
def test_a_write_to_the_result_reaches_the_argument_when_it_does_in_numpy(reshape):
    def touch(a):
        b = reshape(a)
        b[1] = 7.0
        return b

    agree(touch, *((a,) for a in (uniform(4, 2), uniform(6, 8), uniform(8, 6).T, uniform(6, 16)[:, ::2])))


@pytest.mark.parametrize("reshape", RESHAPES[:2], ids=source_of)
@pytest.mark.parametrize("layout", [lambda a: a, lambda a: a.T, lambda a: a[:, :-1]], ids=source_of)
def test_a_derivative_sees_the_views_and_copies_that_the_function_does(reshape, layout):
    def touch(a):
        b = reshape(layout(a))
        b[1] *= b[2]
        return np.sum(a**3) + np.sum(b**2)

    check_gradient(touch, uniform(5, 6))


def test_a_derivative_refuses_to_write_through_a_reshape_of_a_non_contiguous_argument():
    def touch(a):
        a.ravel()[1] = 0.0
        return np.sum(a)

    with pytest.raises(tj.CompileError, match="not contiguous"):
        tj.grad(touch)(uniform(5, 12)[:, ::2])


def test_a_shape_that_does_not_fit_is_a_value_error():
    agree(lambda a, n: a.reshape(n, -1), *((uniform(12), n) for n in (3, 4, 5, 0, 12)), raises=True)


def test_the_parts_of_a_complex_array_are_views():
    def swap(z):
        z.real[1:] = z.imag[:-1]
        z.imag[::2] *= z.real[::2]
        return np.sum(np.abs(z * z[::-1] + 1))

    agree(swap, (uniform(9) + 1j * uniform(9, seed=1),))
    check_gradient(swap, uniform(9) + 1j * uniform(9, seed=1))


def test_a_broadcast_view_is_read_only():
    def spoil(x):
        np.broadcast_to(x, (5, 6))[0] = 1.0

    agree(spoil, (uniform(6),), raises=ValueError)
    check_gradient(lambda x: np.sum(np.sin(np.broadcast_to(x, (5, 6)) * np.arange(5)[:, None])), uniform(6))
