"""Functions under Numba's decorators are read through to their source."""

import numba
import numpy as np

import tanjit as tj


@numba.vectorize
def softened(x):
    return x * x if x > 0 else -x


@numba.njit(parallel=True)
def energy(x):
    total = 0.0
    for i in numba.prange(len(x)):
        total += i * x[i]
    return total + np.sum(softened(x))


def test_njit_vectorize_and_prange_compile_and_differentiate():
    value, gradient = tj.value_and_grad(energy)(np.array([-1.0, 2.0, 3.0]))
    assert value == 8 + 14
    np.testing.assert_array_equal(gradient, [0 - 1, 1 + 4, 2 + 6])
    assert not energy.signatures
