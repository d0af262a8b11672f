"""Elementwise operations of several steps give NumPy's answers."""

import numpy as np
import pytest

import tanjit as tj


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_whole_power_of_a_complex_number_is_a_product(dtype):
    bases = np.array([1j, -1, 1 + 1j, -2j, complex(np.inf, 0), complex(1, -np.inf)], dtype)
    z, w = (x.ravel() for x in np.meshgrid(bases, np.array([0, 1, 2, 3, 4, 7, 64, 99, -1, -2, -9], dtype)))
    power = tj.jit(lambda z, w: z**w)
    with np.errstate(all="ignore"):
        expected = z**w
    for found in (power(z, w), np.array([power(*pair) for pair in zip(z, w)])):
        np.testing.assert_array_equal(found.real, expected.real)
        np.testing.assert_array_equal(found.imag, expected.imag)
    mixed = np.resize(np.array([2, 0.5, 2 + 1j, -3, 100], dtype), 40)
    np.testing.assert_allclose(power(bases[2], mixed), bases[2] ** mixed, 200 * np.finfo(dtype).eps)
