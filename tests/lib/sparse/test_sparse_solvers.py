"""The derivatives of `scipy.sparse.linalg`, which are those of the equations."""

import sys

import numpy as np
import pytest
import scipy.sparse as sp
from lib.harness import floats, interpreted
from lib.sparse.checks import check_gradient, quotient
from scipy.sparse import linalg

import tanjit as tj
from tanjit.lib.scipy.sparse.linalg import direct

N = 8
P, B = floats(N, low=1.0), floats(N, seed=1)
ROWS, COLUMNS = np.nonzero(np.abs(np.subtract.outer(np.arange(N), np.arange(N))) <= 1)
INDPTR = np.searchsorted(ROWS, np.arange(N + 1))


def matrix(p, skew=0.3):
    data = p[ROWS] * p[COLUMNS] * np.where(ROWS == COLUMNS, 5.0, -1.0) + skew * (ROWS - COLUMNS)
    return sp.csc_array((data, COLUMNS, INDPTR), shape=(N, N))


def damped(p):
    return np.sum(np.abs(linalg.spsolve(matrix(p) * (1 + 0.5j), B * p) + 1) ** 2)


def stepped(p):
    lu, u = linalg.splu(matrix(p)), B
    for _ in range(3):
        u = lu.solve(np.sin(u) + p)
    return u @ lu.solve(B, "T")


def matrix_free(p):
    operator = linalg.LinearOperator((N, N), lambda v: 5 * p * v - p * np.roll(v, 1), dtype=float)
    return np.sum(np.sin(linalg.bicgstab(operator, B * p, rtol=1e-13)[0]))


def modes(p):
    w, v = linalg.eigsh(matrix(p, 0.0), 2, sigma=0.0)
    return w @ B[:2] + np.sum((B @ v) ** 2)


@pytest.mark.parametrize("function", [damped, stepped, matrix_free, modes])
def test_the_gradient_through_a_solver_matches_finite_differences(function):
    check_gradient(function, P, interpreted)


def test_the_lowest_eigenvalue_of_an_operator_has_a_gradient():
    def lowest(p):
        operator = linalg.LinearOperator((N, N), lambda v: p * v - np.roll(v, 1) - np.roll(v, -1), dtype=float)
        return linalg.eigsh(operator, 1, which="SA", return_eigenvectors=False)[0]

    check_gradient(lowest, P)


def test_second_derivatives_of_a_batch():
    def solved(p):
        return np.sum(linalg.spsolve(matrix(p), B) ** 2)

    found = interpreted(tj.vmap(lambda v: tj.hvp(solved)(P, v)))(np.eye(N)[:2])
    expected = [quotient(lambda p: quotient(solved, p, B, 1e-4), P, v, 1e-4) for v in np.eye(N)[:2]]
    np.testing.assert_allclose(found @ B, expected, rtol=1e-5)


@pytest.mark.filterwarnings("ignore:.*is exactly singular")
@pytest.mark.parametrize(
    "failed", [lambda p: linalg.spsolve(matrix(p) * 0, p), lambda p: linalg.cg(matrix(p, 0.0), B, maxiter=1)[0]]
)
def test_a_solve_that_failed_has_no_derivative(failed):
    with pytest.raises(RuntimeError, match="derivative"):
        interpreted(lambda p: tj.jvp(failed, (p,), (p,)))(P)


def test_a_loop_of_solves_frees_each_factorisation_and_the_adjoint_makes_none(monkeypatch):
    def f(p):
        u = B
        for _ in range(5):
            u = linalg.spsolve(matrix(p), u)
        return u @ u

    made, decompose = [], direct._superlu
    monkeypatch.setattr(direct, "_superlu", lambda *args: made.append(decompose(*args)) or made[-1])
    check_gradient(f, P)
    made.append(object())
    counts = [sys.getrefcount(x) for x in made]
    assert counts == [counts[-1]] * 6
