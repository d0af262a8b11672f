"""Derivatives at ties and seams, where a function is smooth although its parts are not."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import assert_same, check_gradient, source_of, uniform

import tanjit as tj

MODES = pytest.mark.parametrize("derivative", [tj.jacrev, tj.jacfwd], ids=["reverse", "forward"])


@MODES
@pytest.mark.parametrize(
    "ramp",
    [
        lambda z: max(z, 0.0),
        lambda z: max(0.0, z),
        lambda z: max(z, 0),
        lambda z: max(0, z),
        lambda z: z - min(0, z),
        lambda z: -min([-z, 0.0]),
        lambda z: max(-1.0, z, 0.0, -2),
        lambda z: max(np.float32(z), 0.0),
        lambda z: max(np.int8(0), np.float32(z)),
    ],
    ids=source_of,
)
def test_a_stable_softplus_has_its_derivative_at_the_seam(ramp, derivative):
    softplus = derivative(lambda z: ramp(z) + math.log1p(math.exp(-abs(z))))
    for z in (-0.5, 0.0, 0.5):
        assert_allclose(softplus(z), 1 / (1 + math.exp(-z)), rtol=1e-6)


@MODES
@pytest.mark.parametrize(
    "largest",
    [
        lambda x: max(x),
        lambda x: max(x[0], x[1], x[2], x[3], x[4], x[5]),
        lambda x: max(x.tolist()),
        lambda x: -min(-item for item in x),
        lambda x: max((item for item in x if item > 0), default=0),
    ],
    ids=source_of,
)
def test_many_items_share_a_tie_equally(largest, derivative):
    assert_allclose(derivative(largest)(np.array([1.0, 1.0, 3.0, 2.0, 3.0, 3.0])), np.array([0, 0, 1, 0, 1, 1]) / 3)


@MODES
def test_a_small_array_shares_a_tie_as_a_large_one_does(derivative):
    assert_allclose(derivative(np.max)(np.ones(3)), np.ones(3) / 3)
    rows = np.array([[0.0, 0.0, 1.0, 0.0], [2.0, 1.0, 1.0, 3.0]])
    assert_allclose(derivative(lambda x: x.min(1).sum())(rows), [[1 / 3, 1 / 3, 0, 1 / 3], [0, 0.5, 0.5, 0]])


def sigmoid_by_branches(z):
    small = math.exp(-abs(z))
    if z < 0:
        return small / (1 + small)
    return 1 / (1 + small)


def sigmoid_by_selection(z):
    small = np.exp(-np.abs(z))
    return np.where(z > 0, 1.0, small) / (1 + small)


STABLE_FORMULAS = [
    (lambda z: max(z, 0) + math.log1p(math.exp(-abs(z))), [0.5, 0.25]),
    (lambda z: np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))), [0.5, 0.25]),
    (lambda z: np.maximum(z, -z) + np.log1p(np.exp(np.minimum(-z, z) - np.maximum(z, -z))), [0, 1]),
    (lambda z: abs(z) + np.log1p(np.exp(-2 * abs(z))), [0, 1]),
    (lambda z: np.maximum(z, 0) ** 2 + np.minimum(z, 0) ** 2, [0, 2]),
    (lambda z: np.sign(z) * np.log1p(abs(z)), [1, 0]),
    (lambda z: np.copysign(np.tanh(abs(z)), z), [1, 0]),
    (lambda z: np.where(z >= 0, 1 / (1 + np.exp(-abs(z))), 1 - 1 / (1 + np.exp(-abs(z))))[()], [0.25, 0]),
    (lambda z: np.exp(np.minimum(z, 0)) / (1 + np.exp(-abs(z))), [0.25, 0]),
    (sigmoid_by_branches, [0.25, 0]),
    (sigmoid_by_selection, [0.25, 0]),
]


@pytest.mark.parametrize(("f", "expected"), STABLE_FORMULAS, ids=source_of)
def test_a_stable_formula_has_two_derivatives_at_its_seam(f, expected):
    assert_allclose([tj.grad(f)(0.0), tj.grad(tj.grad(f))(0.0)], expected, atol=1e-15)
    assert_allclose([tj.jacfwd(f)(0.0), tj.hessian(f)(0.0)], expected, atol=1e-15)
    for z in (-0.3, 0.3):
        check_gradient(f, z, order=2)


def test_newtons_method_can_start_a_logistic_regression_from_zero():
    features, labels = uniform(40, 6), uniform(40) > 0

    def loss(w):
        z = features @ w
        return np.sum(np.maximum(z, 0) - z * labels + np.log1p(np.exp(-np.abs(z))))

    assert_allclose(tj.hessian(loss)(np.zeros(6)), features.T @ features / 4)


def test_at_a_jump_the_derivative_is_that_of_the_value_taken():
    assert tj.grad(lambda z, c: c * np.sign(z) ** 2 * np.exp(abs(z)), (0, 1))(0.0, 2.0) == (0, 0)


def test_a_shared_tie_has_second_derivatives():
    assert_allclose(tj.hessian(lambda x: max(x[0] ** 2, x[1] ** 3))(np.ones(2)), np.diag([1.0, 3.0]))


@pytest.mark.parametrize("pick", [max, min])
def test_the_value_under_a_derivative_is_the_one_that_python_picks(pick):
    both = tj.value_and_grad(lambda a, b: pick(a, b), (0, 1))
    for a, b, expected in [
        (-0.0, 0.0, (0.5, 0.5)),
        (0.0, -0.0, (0.5, 0.5)),
        (1.0, math.nan, (1, 0)),
        (math.nan, 1.0, (1, 0)),
        (math.inf, math.inf, (0.5, 0.5)),
    ]:
        value, gradients = both(a, b)
        assert repr(value) == repr(pick(a, b))
        assert gradients == expected


def test_a_key_picks_one_item():
    assert_same(tj.grad(lambda x: max(x, key=abs))(np.array([-2.0, 2.0])), np.array([1.0, 0.0]))


@pytest.mark.parametrize(
    ("f", "curvature"),
    [
        (lambda w: max(w @ w, 0.0), 2),
        (lambda w: np.exp(-max(0, w @ w) / 2), -1),
        (lambda w: np.sum(np.maximum(w * w, 0)), 2),
        (lambda w: min(np.cos(w[0]), 1.0), -1),
        (lambda w: np.clip(np.cos(w[0]), -1, 1), -1),
        (lambda w: max(1 - np.cos(w[0]) ** 2, 0.0), 2),
        (lambda w: np.sqrt(max(w @ w, 0.0)) ** 2, 2),
        (lambda w: max(np.linalg.norm(w), 0) ** 2, 2),
        (lambda w: max(w[0], -w[0]) ** 2, 2),
        (lambda w: max(w[0], 0) ** 2 + min(w[0], 0) ** 2, 2),
        (lambda w: (max(w[0], w[1]) - min(w[0], w[1])) ** 2, 2),
        (lambda w: max(w[0], w[1]) + np.log1p(np.exp(min(w[0], w[1]) - max(w[0], w[1]))), 0.25),
    ],
    ids=source_of,
)
@pytest.mark.parametrize("size", [2, 20])
def test_a_smooth_function_keeps_its_curvature_at_a_tie(f, curvature, size):
    assert tj.hessian(f)(np.zeros(size))[0, 0] == pytest.approx(curvature)


@pytest.mark.parametrize(
    ("g", "slope"),
    [(lambda z: np.sign(z) * np.tanh(abs(z)), 1), (lambda z: np.copysign(np.expm1(2 * abs(z)), z), 2)],
    ids=["sign", "copysign"],
)
def test_kinks_cancel_in_a_formula_of_such_a_formula(g, slope):
    assert tj.grad(lambda z: g(g(g(z))))(0.0) == slope**3


def test_kinks_cancel_where_each_reads_the_same_item_of_a_list():
    def f(x, n):
        items = [x]
        for _ in range(n):
            items.append(np.sign(items[-1]) * np.abs(items[-1]))
        return sum(items)

    assert tj.grad(f)(0.0, 40) == 41
