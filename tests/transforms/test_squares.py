"""An even power of a magnitude is smooth at zero, however it is written, and has the derivatives of a polynomial."""

import math

import numpy as np
import pytest
import scipy.linalg
import scipy.stats
from numpy.linalg import norm
from numpy.testing import assert_allclose
from oracle import source_of, uniform
from scipy.spatial.distance import cdist, pdist, squareform

import tanjit as tj

WEIGHTS = np.arange(1.0, 7.0)


def twice(d):
    return d * d


def by_element(r):
    d, total = norm(r.reshape(-1, 2), axis=1), 0.0
    for i in range(len(d)):
        total += d[i] ** 2
    return total


def through_a_table(r):
    table = np.zeros(len(r))
    for i in range(1, len(r), 2):
        table[i] = math.hypot(r[i - 1], r[i])
    table /= 2
    return 4 * table @ table


def through_a_list(r):
    sizes = [abs(item) for item in r if item < 5]
    return sum(size**2 for size in sizes)


def through_a_branch(r):
    d = norm(r) if r[0] < 5 else np.log(r[0])
    return d * d


def from_the_iteration_before(r):
    last, total = 0.0, 0.0
    for item in r:
        total += last**2
        last = abs(item)
    return total + last**2


def through_recursion(r):
    def length(k):
        return abs(r[0]) if k == 0 else math.hypot(length(k - 1), r[k])

    return length(len(r) - 1) ** 2


SUMS_OF_SQUARES = [
    lambda r: norm(r) ** 2,
    lambda r: norm(r) ** 2.0,
    lambda r: 0 - -norm(r) * norm(r),
    lambda r: np.square(norm(r)),
    lambda r: np.power(norm(r), 2),
    lambda r: math.pow(math.sqrt(r @ r), 2),
    lambda r: float(norm(r)) ** 2,
    lambda r: (np.sum(r * r) ** 0.5) ** 2,
    lambda r: twice(scipy.linalg.norm(r)),
    lambda r: norm(r) * norm(r),
    lambda r: 9 * (norm(r) / 3) ** 2,
    lambda r: 0.5 * norm(r) * 2 * norm(r),
    lambda r: norm(r.reshape(3, 2), "fro") ** 2,
    lambda r: np.sum(norm(r.reshape(3, 2), axis=1) ** 2),
    lambda r: np.sum(norm(r.reshape(3, 2), axis=0, keepdims=True) ** 2),
    lambda r: np.sum(np.abs(r) ** 2),
    lambda r: np.sum(np.abs(r[::2] + 1j * r[1::2]) ** 2),
    lambda r: np.sum(np.abs(np.fft.fft(r)) ** 2) / len(r),
    lambda r: np.sum(np.hypot(r[::2], r[1::2]) ** 2),
    lambda r: math.hypot(r[0], r[1], r[2]) ** 2 + math.dist(r[3:], np.zeros(3)) ** 2,
    lambda r: abs(r) @ abs(r),
    lambda r: (WEIGHTS * abs(r)) @ (abs(r) / WEIGHTS),
    lambda r: len(r) * (r.std() ** 2 + r.mean() ** 2),
    lambda r: len(r) * np.sqrt(np.mean(r**2)) ** 2,
    lambda r: np.sum(cdist(r.reshape(3, 2), np.zeros((1, 2))) ** 2),
    lambda r: np.sum(squareform(pdist(r[:, None])) ** 2) / 12 + r.sum() ** 2 / 6,
    lambda r: np.sum(abs(r)[::-1, None] ** 2),
    lambda r: np.sum(abs(r)[WEIGHTS > 0] ** 2),
    lambda r: np.sum(np.where(r < 5, abs(r), 1.0) ** 2),
    lambda r: np.minimum(norm(r), 5.0) ** 2,
    lambda r: min(norm(r), 5.0) ** 2,
    lambda r: np.sum(np.concatenate([abs(r[:1]), abs(r[1:])]) ** 2),
    lambda r: np.sum(tj.vmap(norm)(r.reshape(3, 2)) ** 2),
    lambda r: np.sum(abs(r) ** np.full(6, 2)),
    lambda r: norm(r, WEIGHTS[1]) ** WEIGHTS[1],
    lambda r: -2 * scipy.stats.norm.logpdf(norm(r)),
    by_element,
    through_a_table,
    through_a_list,
    through_a_branch,
    from_the_iteration_before,
    through_recursion,
]


@pytest.mark.parametrize("f", SUMS_OF_SQUARES, ids=source_of)
def test_a_sum_of_squares_has_its_hessian_at_zero_and_beside_it(f):
    hessian = tj.hessian(f)
    for r in (np.zeros(6), uniform(6), uniform(6) * (WEIGHTS > 3)):
        assert_allclose(hessian(r), 2 * np.eye(6), atol=1e-12)


@pytest.mark.parametrize("outer", [tj.jacfwd, tj.jacrev])
@pytest.mark.parametrize("inner", [tj.jacfwd, tj.jacrev])
@pytest.mark.parametrize("f", [lambda r: norm(r) ** 2, through_a_table], ids=["direct", "stored"])
def test_the_modes_nest_in_any_order(f, inner, outer):
    assert_allclose(outer(inner(f))(np.zeros(4)), 2 * np.eye(4))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: abs(x) ** 4,
        lambda x: abs(x) * abs(x) * abs(x) * abs(x),
        lambda x: (np.hypot(0.6 * x, 0.8 * x) * abs(x)) ** 2,
        lambda x: np.sqrt(x) ** 8,
    ],
    ids=source_of,
)
def test_a_fourth_derivative(f):
    assert_allclose(tj.grad(tj.grad(tj.grad(tj.grad(f))))(0.0), 24)


@pytest.mark.parametrize("derivative", [tj.jacfwd, tj.jacrev])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sqrt(x) ** 2,
        lambda x: np.sqrt(x)[::-1][::-1] ** np.full(3, 2.0),
        lambda x: np.sqrt(x)[np.arange(3)] ** 2,
    ],
    ids=source_of,
)
def test_the_square_of_a_root_has_a_first_derivative_at_zero_and_none_below(f, derivative):
    assert_allclose(np.diag(derivative(f)(np.array([0.0, 2.0, -1.0]))), [1, 1, np.nan])


@pytest.mark.parametrize("x", [2.0, -1.0, -0.0, np.inf])
def test_the_value_keeps_its_rounding_and_its_nan(x):
    with np.errstate(invalid="ignore"):
        assert repr(tj.value_and_grad(lambda x: np.sqrt(x) ** 2)(x)[0]) == repr(np.sqrt(x) ** 2)


@pytest.mark.parametrize("size", [1e-200, 1e200])
@pytest.mark.parametrize(
    "f",
    [lambda x, s: (np.hypot(x[0], x[1]) / s) ** 2, lambda x, s: np.sum((abs(x)[::-1] / s) ** 2)],
    ids=["direct", "stored"],
)
def test_a_scaled_magnitude_may_have_a_square_that_is_out_of_range(f, size):
    x = np.full(2, size)
    assert_allclose(tj.grad(f)(x, size), [2 / size] * 2)
    assert_allclose(tj.jvp(lambda x: tj.grad(f)(x, size), (x,), (x,))[1], [2 / size] * 2)


def test_a_square_of_what_is_held_constant_has_no_derivative():
    assert tj.grad(lambda x: x + tj.stop_gradient(np.sqrt(x)) ** 2)(4.0) == 1
