"""Jacobians, pullbacks, tangents and `vmap`: alone, inside one another, and under `check_grads`."""

import dataclasses
import functools
import types

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from oracle import uniform

import tanjit as tj

X, V, A = uniform(6) + 2, uniform(6, seed=1), uniform(6, 6) + 4 * np.eye(6)


def rosenbrock(x):
    total = 0.0
    for i in range(len(x) - 1):
        total += 100.0 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2
    return total


def running_product(x):
    for i in range(1, len(x)):
        x[i] *= x[i - 1]
    return x


def halves(x, n):
    return x if n == 0 else halves(np.sin(x), n - 1) * x[0]


def collects(x):
    rows = [x]
    while len(rows) < 4:
        rows.append(np.where(rows[-1] > 0.5, rows[-1] ** 2, 0.1) / np.max(rows[-1]))
    return {"last": rows.pop(), "count": len(rows), "sums": [np.sum(row) for row in rows[:2]][1]}


@pytest.mark.parametrize(
    "f",
    [
        running_product,
        collects,
        functools.partial(halves, n=3),
        lambda x: np.linalg.solve(A + np.outer(x, x), x),
        lambda x: np.abs(np.fft.rfft(x) * (1 + 2j * x[:4])),
        lambda x: np.tanh(np.outer(x, x) @ A) @ np.diag(x),
    ],
    ids=["writes", "lists", "recursion", "lapack", "complex", "blas"],
)
def test_both_modes_agree_with_finite_differences_to_second_order(f):
    tj.check_grads(f, (X,), order=2)


def test_check_grads_catches_a_wrong_rule():
    wrong = tj.custom_vjp(np.sin)
    wrong.defvjp(lambda x: (np.sin(x), x), lambda x, g: (1.01 * g * np.cos(x),))
    with pytest.raises(AssertionError, match="finite differences"):
        tj.check_grads(wrong, (X,))
    with pytest.raises(TypeError, match="a tuple of arguments"):
        tj.check_grads(wrong, X)


@pytest.mark.parametrize("transform", [tj.jacfwd, tj.jacrev, tj.jacobian])
def test_a_jacobian_passes_through_writes_and_leaves_its_argument(transform):
    x = X.copy()
    assert_allclose(transform(running_product)(x), np.tril(np.cumprod(X)[:, None] / X))
    assert_allclose(x, X)


def test_a_jacobian_has_the_structure_of_the_result_and_then_of_the_arguments():
    found = tj.jacobian(lambda p, gain: (gain * p["m"], 3), (0, 1))({"m": A[:2], "k": 1}, 2.0)
    assert found[1] is found[0][0]["k"] is None
    assert_allclose(found[0][0]["m"], 2 * np.eye(12).reshape(2, 6, 2, 6))
    assert_allclose(found[0][1], A[:2])


def test_second_derivatives_are_scipys():
    assert_allclose(tj.hessian(rosenbrock)(X), scipy.optimize.rosen_hess(X))
    assert_allclose(tj.hvp(rosenbrock)(X, V), scipy.optimize.rosen_hess_prod(X, V))


def test_transforms_work_inside_compiled_code_and_under_grad():
    def inside(x):
        out, pullback = tj.vjp(np.sin, x)
        newton = np.linalg.solve(tj.jacfwd(lambda y: A @ y**2)(x), out)
        return np.sum(pullback(V)[0] * tj.jvp(np.exp, (x,), (newton,))[1] * tj.vmap(lambda v: v * x[0])(x))

    def plain(x):
        return np.sum(V * np.cos(x) * np.exp(x) * np.linalg.solve(2 * A * x, np.sin(x)) * x * x[0])

    assert_allclose(tj.grad(inside)(X), tj.grad(plain)(X))


def test_a_pullback_can_be_called_again_until_the_function_changes():
    table = V.copy()
    x = X.copy()
    _, pullback = tj.vjp(lambda x: table * x * x, x)
    x[:] = 0.0
    for _ in range(2):
        assert_allclose(pullback(V)[0], 2 * V * V * X)
    table *= 2
    with pytest.raises(RuntimeError, match="changed"):
        pullback(V)


@pytest.mark.parametrize(
    ("tangents", "error"), [((V[:5],), ValueError), ((1.0,), TypeError), ((V, V), TypeError), (V, TypeError)]
)
def test_tangents_must_match_the_arguments(tangents, error):
    with pytest.raises(error, match="tangent"):
        tj.jvp(np.sin, (X,), tangents)


def test_vmap_takes_axes_and_structures():
    found = tj.vmap(lambda row, p: (row * p["gain"], np.sum(row)), in_axes=(1, None), out_axes=(1, 0))(A, {"gain": V})
    assert_allclose(found[0], A * V[:, None])
    assert_allclose(found[1], A.sum(axis=0))
    with pytest.raises(ValueError, match="6 and 5"):
        tj.vmap(np.add)(X, V[:5])


def test_a_custom_jvp_serves_both_modes():
    @tj.custom_jvp
    def rounded(x, step):
        return step * np.rint(x / step)

    @rounded.defjvp
    def _(primals, tangents):
        return rounded(*primals), tangents[0]

    assert_allclose(tj.grad(lambda x: np.sum(V * rounded(x, 0.5)))(X), V)
    assert_allclose(tj.jvp(rounded, (X, 0.5), (V, 1.0))[1], V)


def test_a_fixed_point_is_differentiated_through_its_equation():
    def solve(b, gain):
        x = np.zeros_like(b)
        for _ in range(200):
            x = np.floor(1e12 * (gain * np.cos(x[::-1]) + b)) / 1e12
        return x

    fixed = tj.implicit(lambda x, b, gain: gain * np.cos(x[::-1]) + b - x, solve)
    tj.check_grads(fixed, (V, 0.3), argnums=(0, 1), order=2)


@dataclasses.dataclass(slots=True)
class Slotted:
    x: float


@pytest.mark.parametrize("kind", [Slotted, types.SimpleNamespace])
def test_check_grads_moves_the_attributes_of_any_object(kind):
    tj.check_grads(lambda p: np.sin(p.x), (kind(x=0.3),))
    with pytest.raises(AssertionError):
        tj.check_grads(lambda p: p.x * tj.stop_gradient(p.x), (kind(x=0.3),))
