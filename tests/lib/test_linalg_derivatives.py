"""What the generic test does not reach: second derivatives, degenerate matrices, and memory that is reused."""

import numpy as np
import pytest
from lib.harness import assert_same, complexes, floats, interpreted
from numpy import linalg as la

import tanjit as tj
from tanjit.api import compiled
from tanjit.core.interpret import interpret
from tanjit.core.verify import verify
from tanjit.specialize.entry import specialize

A, W = floats(5, 5) + 7 * np.eye(5), floats(5, 5, seed=1)


def differences(f, x, v, step=1e-5):
    return (f(x + step * v) - f(x - step * v)) / (2 * step)


NESTED = {
    "solve": lambda a: la.solve(a, a.T * W),
    "determinants": lambda a: la.det(a / 7) * la.slogdet(a)[1] * a,
    "cholesky": lambda a: la.cholesky(a),
    "eigh": lambda a: la.eigh(a)[1] * la.eigvalsh(a),
    "svd": lambda a: la.svd(a[:3], full_matrices=False)[2][0] * la.norm(a, 2),
    "qr": lambda a: la.qr(a)[0],
    "pinv": lambda a: la.pinv(a[:3])[:, 0],
    "fft": lambda a: np.fft.irfft(np.fft.rfft(a) ** 2, 5),
}


@pytest.mark.parametrize("name", NESTED)
def test_a_derivative_has_a_derivative(name):
    f, v = NESTED[name], floats(5, 5, seed=2)
    gradient = tj.grad(lambda a: np.sum(f(a) * W))
    product = tj.grad(lambda a: np.sum(gradient(a) * v))(A)
    np.testing.assert_allclose(product, differences(gradient, A, v), rtol=1e-5, atol=1e-8)


def test_operands_and_results_may_be_overwritten_afterwards():
    def f(a, x):
        for _ in range(len(x)):
            y = la.solve(a, x)
            a[0] += y
            y *= 2
            x[:] = np.fft.fft(y).real + x
        return np.sum(x * x)

    derivative = np.sum(tj.grad(f)(A, W[0]) * W)
    assert derivative == pytest.approx(differences(lambda a: f(a, W[0].copy()), A, W), rel=1e-6)


@pytest.mark.parametrize("decompose", [lambda z: la.eigh(z)[1], lambda z: la.svd(z)[0], lambda z: la.eig(z)[1]])
def test_a_second_derivative_follows_the_phases_where_the_first_is_zero(decompose):
    z, v = complexes(5, 5), complexes(5, 5, seed=1)
    target = decompose(z)
    gradient = interpreted(tj.grad(lambda z: np.sum((decompose(z) - target).imag ** 2)))
    product = interpreted(tj.hvp(lambda z: np.sum((decompose(z) - target).imag ** 2)))
    np.testing.assert_allclose(product(z, v), differences(gradient, z, v), rtol=1e-5, atol=1e-8)


def test_eigenvalues_are_real_where_numpy_makes_them_so():
    def f(a):
        return np.sum(la.eigvals(a) ** 3)

    real, turning = np.array([[1.0, 2], [3, -1.5]]), np.array([[1.0, -2], [3, 0.5]])
    compiled_f, jacobian = tj.jit(f), tj.jacobian(lambda a: {"values": la.eigvals(a)})
    for a in (real, turning):
        assert_same(compiled_f(a), f(a))
    if np.isrealobj(f(real)):
        np.testing.assert_allclose(tj.grad(f)(real), 3 * (real @ real).T)
        np.testing.assert_allclose(jacobian(real)["values"].sum(0), np.eye(2), atol=1e-14)
    with pytest.raises(TypeError, match="real arguments and results"):
        jacobian(turning)


def test_least_squares_has_a_derivative_at_equal_singular_values():
    def f(a):
        return la.lstsq(a, W[0])[0] @ W[1, :3]

    a, v = np.eye(5, 3), W[:, :3]
    assert np.sum(tj.grad(f)(a) * v) == pytest.approx(differences(f, a, v), rel=1e-6)


def test_the_derivative_of_a_long_fit_takes_no_square_of_its_length():
    x = np.linspace(-1, 1, 400_000)
    derivative = tj.grad(lambda x, y: np.polyfit(x, y, 1)[0])(x, 3 * x)
    np.testing.assert_allclose(derivative, -3 * x / (x @ x), atol=1e-15)


def test_a_singular_matrix_raises_even_if_the_result_is_unused():
    def f(a):
        la.inv(a)
        return 1

    with pytest.raises(la.LinAlgError, match="Singular"):
        tj.jit(f)(np.zeros((5, 5)))


def test_polyfit_warns_of_a_low_rank():
    with pytest.warns(np.exceptions.RankWarning):
        tj.jit(lambda x: np.polyfit(x, x, 3))(np.ones(6))


def test_the_interpreter_runs_externs():
    def f(a):
        return la.eigh(a)[1][0, 1] * la.det(a) + abs(np.fft.fft(la.inv(a))[1, 2])

    gradient = tj.grad(f)
    specialized = specialize(gradient, "f", [A], {})
    program = compiled.optimized(specialized)
    verify(program)
    np.testing.assert_allclose(interpret(program, specialized.examples)[0], gradient(A), rtol=1e-10)
