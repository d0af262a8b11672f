import functools
import subprocess
import sys
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import tanjit as tj


def cube_root(a):
    return optimize.brentq(lambda x: x**3 - a, 0.0, 10.0)


def test_a_root_has_derivatives_of_every_order_by_what_its_function_captures():
    assert_allclose(tj.value_and_grad(cube_root)(8.0), (2.0, 1 / 12), 1e-11)
    assert_allclose(tj.hessian(cube_root)(8.0), -2 / 9 * 8 ** (-5 / 3), 1e-11)
    assert_allclose(tj.grad(tj.grad(tj.grad(cube_root)))(8.0), 10 / 27 * 8 ** (-8 / 3), 1e-10)


def test_a_solver_that_starts_at_the_root_and_takes_no_step_has_its_derivative():
    derivative = tj.grad(lambda a: optimize.newton(lambda x: x * x - a, 2.0, lambda x: 2 * x))
    assert derivative(4.0) == 0.25


def test_a_double_root_keeps_its_value_and_has_an_infinite_derivative():
    square_root = tj.implicit(lambda x, a: x * x - a, lambda a: np.sqrt(a))
    assert tj.value_and_grad(square_root)(0.0) == (0.0, np.inf)


def test_the_solver_may_be_python_and_the_unknowns_any_structure():
    def residual(x, a, b):
        return x["pair"] * x["scale"] - a, x["scale"] ** 2 - b * np.sum(x["pair"])

    def by_hand(a, b):
        scale = np.cbrt(b * np.sum(a))
        return {"pair": a / scale, "scale": scale}

    solved = tj.implicit(residual, lambda a, b: tj.callback(by_hand, {"pair": a, "scale": b}, a, b))
    a, weights = np.array([1.0, 2.0]), np.array([0.3, -0.8])
    derivatives = tj.grad(lambda a, b: weights @ solved(a, b)["pair"], (0, 1))(a, 9.0)
    assert_allclose(derivatives[0], weights / 3 - weights @ a / 27)
    assert_allclose(derivatives[1], -(weights @ a) / 81)


def test_a_coupling_counts_however_weak_it_is():
    matrix = np.eye(5)
    matrix[0, 3], matrix[0, 1] = 1e-30, -1e-30
    solved = tj.implicit(lambda x, b: matrix @ x - b, lambda b: np.linalg.solve(matrix, b))
    assert_allclose(tj.grad(lambda b: solved(b)[0])(np.ones(5)), [1, 1e-30, 0, -1e-30, 0])


def test_separate_equations_need_no_matrix():
    a = np.linspace(1, 2, 200_000)  # whose Jacobian would take 320 GB
    roots = tj.implicit(lambda x, a: x * x - a, lambda a: np.sqrt(a))
    assert_allclose(tj.grad(lambda a: np.sum(roots(a)))(a), 0.5 / np.sqrt(a))


def test_a_complex_residual_need_not_be_holomorphic():
    solved = tj.implicit(lambda z, w: 2 * z + np.conj(z) - w, lambda w: w.real / 3 + 1j * w.imag)
    assert_allclose(tj.jvp(solved, (3 + 2j,), (1 + 1j,)), (1 + 2j, 1 / 3 + 1j))


def test_a_residual_of_another_size_is_refused():
    solved = tj.implicit(lambda x, a: (x - a)[1:], lambda a: a)
    with pytest.raises(ValueError, match="5 real unknowns, and its residual has 4"):
        tj.grad(lambda a: np.sum(solved(a)))(np.ones(5))


def test_a_gradient_that_only_comparisons_carry_warns():
    with pytest.warns(UserWarning, match="comparison"):
        assert tj.grad(lambda a: 1.0 if a > 0 else 2.0)(1.0) == 0.0


def test_a_second_derivative_that_is_zero_between_kinks_does_not_warn():
    with warnings.catch_warnings(action="error"):
        assert tj.grad(tj.grad(lambda x: np.maximum(x, 0.0) + (x if x < 3 else 3.0)))(1.0) == 0.0


def test_a_root_has_its_derivative_in_a_program_that_uses_only_grad(tmp_path):
    (script := tmp_path / "root.py").write_text(
        "from scipy.optimize import bisect\n"
        "from tanjit import grad\n"
        "print(grad(lambda a: bisect(lambda x: x**3 - a, 0.0, 10.0))(8.0))\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True, timeout=60)
    assert_allclose(float(done.stdout), 1 / 12)


def test_many_unknowns_take_the_sparse_jacobian_or_no_matrix_and_a_sloppy_solver_warns():
    def residual(x, b, share, _):
        edged = np.pad(x, 1)
        return 4 * x - edged[2:] - 0.5 * edged[:-2] + (np.mean(x) if share else 0.0) - b

    def solve(b, share, steps):
        x = np.zeros_like(b)
        for _ in range(steps):
            x -= residual(x, b, share, steps) / 4
        return x

    def loss(solver, b, share, steps):
        return np.sum(solver(b, share, steps) ** 2)

    gradient, through_steps = (tj.grad(functools.partial(loss, f)) for f in (tj.implicit(residual, solve), solve))
    for n, share in ((20_000, False), (20_000, True), (200, True)):
        b = np.cos(np.arange(n))
        with warnings.catch_warnings(action="error"):
            assert_allclose(gradient(b, share, 80), through_steps(b, share, 80), atol=1e-9)
    with pytest.warns(RuntimeWarning, match="not converged"):
        gradient(b, False, 2)
