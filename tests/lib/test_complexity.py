"""What the values alone don't show: the work that a library function and its derivative do."""

import numpy as np

import tanjit as tj

X = np.random.default_rng(0).normal(size=(6, 7))


def test_the_gradient_of_a_sort_records_none_of_its_moves():
    gradient = tj.grad(lambda x: np.sort(x)[2])
    assert "push" not in str(tj.code_optimized(gradient, X[0]))
    np.testing.assert_array_equal(gradient(X[0]), X[0] == np.sort(X[0])[2])


def test_einsum_multiplies_a_chain_of_matrices_by_blas():
    assert str(tj.code_optimized(lambda a: np.einsum("ij,kj,kl->il", a, a, a), X)).count("gemm") == 2


def test_einsum_takes_the_vector_first_and_forms_no_product_of_matrices():
    assert "gemm" not in str(tj.code_optimized(lambda a, v: np.einsum("ij,kj,k->i", a, a, v), X, X[:, 0]))


def test_sinc_has_its_curvature_at_zero():
    np.testing.assert_allclose(tj.grad(tj.grad(lambda x: np.sinc(x)))(0.0), -(np.pi**2) / 3, rtol=1e-14)
