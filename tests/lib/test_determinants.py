"""A determinant is a polynomial, so it has derivatives of every order at every rank."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from lib.harness import complexes, floats, interpreted
from numpy import linalg as la

import tanjit as tj


def of_rank(rank, n=5):
    return floats(n, rank) @ floats(rank, n, seed=1)


MATRICES = {
    **{f"rank {rank}": of_rank(rank) for rank in range(6)},
    "ones": np.ones((5, 5)),
    "exact zeros": np.diag([2.0, 0, 3, 0, 1])[::-1],
    "nilpotent": np.eye(5, k=1),
    "nearly nilpotent": np.eye(5, k=1) + 1e-9 * np.eye(5),
    "nearly singular": of_rank(4) + 1e-11 * floats(5, 5),
    "a column of noise": of_rank(5) * [1, 1e-17, 1, 1, 1],
    "complex": complexes(5, 3) @ complexes(3, 5),
    "one element": np.zeros((1, 1)),
}


def by_rows(a, *directions):
    """The determinant is linear in each row, so each direction takes the place of one."""
    total = 0
    for rows in itertools.permutations(range(len(a)), len(directions)):
        replaced = a.copy()
        for row, direction in zip(rows, directions):
            replaced[row] = direction[row]
        total += la.det(replaced)
    return total.real


def forward(f):
    return lambda a, v, *rest: tj.jvp(lambda x: f(x, *rest), (a,), (v,))[1]


def reverse(f):
    return lambda a, v, *rest: np.sum(np.conj(tj.grad(f)(a, *rest)) * v).real


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.parametrize("modes", [[reverse], [reverse, forward], [forward, reverse]], ids=["1", "2", "2 reversed"])
def test_derivatives_at_any_rank(name, modes):
    a, f = MATRICES[name], lambda a: la.det(a).real
    directions = [floats(*a.shape, seed=k + 2) * (1 + 1j if np.iscomplexobj(a) else 1) for k in range(len(modes))]
    for mode in modes:
        f = mode(f)
    assert interpreted(f)(a, *directions) == pytest.approx(by_rows(a, *directions), rel=1e-9, abs=1e-10)


@pytest.mark.parametrize("rank", [2, 4])
def test_a_third_derivative(rank):
    a, directions = of_rank(rank), [floats(5, 5, seed=k + 2) for k in range(3)]
    third = interpreted(reverse(reverse(reverse(lambda a: scipy.linalg.det(a)))))
    assert third(a, *directions) == pytest.approx(by_rows(a, *directions), rel=1e-9)


def test_a_hessian_keeps_its_digits_where_many_pivots_are_small():
    hessian, graded = tj.hessian(lambda a: la.det(a)), floats(5, 5) * 1e-4 ** np.arange(5)[:, None]
    for a in (graded, graded.T, graded.T[:, ::-1]):
        units = np.eye(25).reshape(25, 5, 5)
        expected = np.array([[by_rows(a, u, v) for v in units] for u in units])
        np.testing.assert_allclose(hessian(a.copy()).reshape(25, 25), expected, atol=1e-9 * abs(expected).max())
    assert not hessian(np.zeros((5, 5))).any()
