"""A loop of independent statements on rows is no loop on XLA."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tanjit as tj

pytest.importorskip("jax")


def upper(a):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i, i:] -= a[k, i] / a[k, k] * a[k, i:]
    return np.sum(a * a)


def projected(a):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i] -= 0.01 * (a[i] @ a[k]) * a[k]
    return np.sum(a * a)


def lower(a):
    x, sums, total = np.sin(a[0]), np.zeros(len(a)), 0.0
    for i in range(len(a)):
        sums[:i] += np.log(a[i, :i]) * x[i]
        total += np.max(a[i, : i + 1] * x[: i + 1])
    return total + np.sum(sums**2)


def recurrent(a):
    for i in range(1, len(a)):
        a[i, i:] += np.sin(a[i - 1, i:])
    return np.sum(a * a)


@pytest.mark.parametrize(("f", "loops"), [(upper, 1), (projected, 1), (lower, 0), (recurrent, 1)])
def test_rows_and_triangles_become_matrices(f, loops):
    a = np.random.default_rng(0).random((9, 9)) + 9 * np.eye(9)
    a[0, 5] = -1.0  # outside the lower triangle, where its logarithm is not taken
    ours, theirs = a.copy(), a.copy()
    assert_allclose(tj.jit(f, backend="xla")(ours), f(theirs))
    assert_allclose(ours, theirs)
    assert_allclose(tj.jit(tj.grad(f), backend="xla")(a), tj.grad(f)(a), atol=1e-12)
    assert tj.code_stablehlo(f, a).count("stablehlo.while") == loops
