"""Functions under Numba's decorators are read through to their source."""

import numba
import numpy as np
import pytest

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


def test_what_does_not_mean_its_source_is_refused():
    @numba.guvectorize("(n)->(n)")
    def centred(x, out):
        out[:] = x - x.mean()

    with pytest.raises(tj.CompileError, match="guvectorize"):
        tj.jit(lambda x: centred(x, np.empty_like(x)))(np.eye(2))
    with pytest.raises(tj.CompileError, match="typed `List`"):
        tj.jit(lambda items: items[0])(numba.typed.List())
