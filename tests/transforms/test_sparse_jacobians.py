import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from oracle import uniform

import tanjit as tj


@tj.custom_jvp
def softplus(x):
    return np.logaddexp(0, x)


softplus.defjvp(lambda primals, tangents: (softplus(*primals), tangents[0] / (1 + np.exp(-primals[0]))))


def power(x, k):
    return x * power(x, k - 1) if k else x


def mixture(x, links):
    """Stencils, a rule, scatters, a branch, a list, recursion, complex parts, a product, and one dense row."""
    flows, kept = np.zeros(len(x)), []
    for a, b in links:
        kept.append(power(x[a, 0], b % 3) * x[b, 1] if x[a, 0] > 0 else x[a, 2])
    np.add.at(flows, links[:, 1], np.array(kept))
    z = (x[:, 0] + 1j * x[:, 1]) ** 2
    parts = [flows, softplus(np.diff(x, axis=0)), z.imag, x @ x[:3, :2], x.max(1), np.sum(x**2)]
    return np.concatenate([np.ravel(part) for part in parts])


def test_the_pattern_follows_each_call_and_has_no_entry_that_is_zero_by_structure():
    sparse = tj.jacobian(mixture, sparse=True)
    for n, seed in ((30, 0), (30, 1), (70, 2)):
        x, links = uniform(n, 3, seed=seed), np.random.default_rng(seed).integers(n, size=(40, 2))
        steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
        dense = np.array([mixture(x + step, links) - mixture(x - step, links) for step in steps]).T / 2e-6
        found = sparse(x, links)
        assert type(found) is scipy.sparse.csr_array and found.has_canonical_format
        assert_allclose(found.toarray(), dense, atol=1e-7)
        assert found.nnz <= np.count_nonzero(dense) + 2 * n  # the losers of `max`


def test_a_hessian_with_a_dense_row_takes_few_passes():
    x = np.linspace(1, 2, 100_000, dtype=np.float32)
    found = tj.hessian(lambda x: x[0] * np.sum(x[1:] ** 2), sparse=True)(x)
    assert found.dtype == np.float32 and found.nnz == 3 * (len(x) - 1)
    assert_allclose([found[[0], 1:].toarray()[0], found[1:, [0]].toarray()[:, 0]], [2 * x[1:]] * 2)
    assert_allclose(found.diagonal()[1:], 2)


def test_rows_are_coloured_in_reverse_mode():
    found = tj.jacrev(lambda x, y: x[1:] * y[0] + y[1:], 1, sparse=True)(x := uniform(9), uniform(9))
    assert_allclose(found.toarray(), np.column_stack([x[1:], np.eye(8)]))


def test_only_one_array_has_a_sparse_jacobian():
    with pytest.raises(TypeError, match="one array of real floats"):
        tj.jacobian(lambda x: (x, x), sparse=True)(np.ones(5))
    with pytest.raises(TypeError, match="an array of real floats"):
        tj.jacobian(np.sin, sparse=True)(1.0)
