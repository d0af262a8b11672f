"""`expm` keeps the digits of each element, also of those that are tiny beside the others."""

import mpmath
import numpy as np
import pytest
import scipy.linalg
from lib.harness import floats

import tanjit as tj


def chain(*rates):
    """Each state decays into the next."""
    return np.diag(rates[:-1], 1) - np.diag(rates)


SCALES = 1e5 ** np.arange(5)
MATRICES = {
    "a chain of decays": chain(300.0, 1e-6, 45, 2, 0),
    "its transpose": chain(300.0, 1e-6, 45, 2, 0).T.copy(),
    "its states in another order": chain(300.0, 1e-6, 45, 2, 0)[np.ix_(*[[2, 0, 4, 1, 3]] * 2)],
    "stiff": chain(1e12, 0.1, 3e5, 70, 1e-3),
    "diagonal": np.diag([-700.0, -30, 1e-9, 5, 600]),
    "overscaled": np.diag([1.0, -1, -40, 2, 0.5]) + 1e9 * np.triu(abs(floats(5, 5)), 1),
    "badly scaled": abs(floats(5, 5)) * SCALES[:, None] / SCALES,
    "blocks": scipy.linalg.block_diag([[-80.0, 3], [2, -90]], abs(floats(3, 3)) / 100),
}


@pytest.fixture(scope="module")
def with_derivative():
    return tj.jit(lambda a, direction: tj.jvp(lambda x: scipy.linalg.expm(x), (a,), (direction,)))


def exact(a):
    with mpmath.workdps(400):
        return np.array(mpmath.expm(mpmath.matrix(a.tolist())).tolist(), float)


@pytest.mark.parametrize("name", MATRICES)
def test_each_element_and_its_derivative_are_accurate(name, with_derivative):
    a = MATRICES[name]
    direction = abs(a) * floats(5, 5, low=0.5)
    both = exact(np.block([[a, direction], [0 * a, a]]))
    value, derivative = with_derivative(a, direction)
    np.testing.assert_allclose(value, both[:5, :5], rtol=2e-12)
    np.testing.assert_allclose(derivative, both[:5, 5:], rtol=1e-9, atol=0)


def test_the_diagonal_of_a_triangular_matrix_is_exact():
    rates = np.array([-700, 1e7j, 600 + 3e4j])
    found = tj.jit(lambda a: scipy.linalg.expm(a))(np.diag(rates) + np.eye(3, k=-1))
    np.testing.assert_allclose(np.diag(found), np.exp(rates), rtol=1e-14)


def test_the_gradient_of_a_log_survival_probability():
    def f(rate):
        return np.log(scipy.linalg.expm(rate * np.array([[-1.0, 1], [0, 0]]))[0, 0])

    assert tj.value_and_grad(f)(200.0) == pytest.approx((-200, -1), rel=1e-12)
