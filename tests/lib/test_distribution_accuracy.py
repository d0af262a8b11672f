"""The distributions and their derivatives, at extreme parameters and at the edges, against 150 digits."""

import functools

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

import tanjit as tj


@pytest.fixture(autouse=True)
def _many_digits():
    with mp.workdps(150):
        yield


def by(f, k):
    return tj.grad(lambda *xs: np.sum(f(*xs)), k)


def columns(points):
    return [np.array(column, float) for column in zip(*points)]


def exactly(f, points, k=0, order=0):
    def at(point):
        xs = [mp.mpf(x) for x in point]
        return mp.diff(lambda x: f(*xs[:k], x, *xs[k + 1 :]), xs[k], order, h=abs(xs[k] or 1) / mp.mpf(10) ** 45)

    return np.array([float(at(point)) for point in points])


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def beta(x, a, b):
    return (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b)


def gamma(x, a):
    return (a - 1) * mp.log(x) - x - mp.loggamma(a)


SHAPES = [(0.3, 2.5, 4), (0.4, 40, 61), (0.4, 41, 62), (2e-15, 4, 1e15), (1 - 2**-40, 2e12, 0.5), (1e-9, 1e-20, 1e9)]
SHAPES += [(0.25 + 2**-21, 2.0**40, 3 * 2.0**40), (0.26, 150, 160), (0.23, 150, 160), (0.5, 1e5, 1e9)]
MEANS = [(3, 2.5), (99, 90), (100, 90), (101, 51), (101, 50), (101, 201), (101, 203), (1e15, 1e15 + 5e7), (1e9, 1e-300)]
# For each: the logarithm, the points, and the arguments that vary continuously.
FAMILIES = {
    "poisson": (lambda k, mu: gamma(mu, k + 1), [*MEANS, (0, 1e-30), (2, 1e15)], [1]),
    "gamma": (gamma, [(x, a) for a, x in MEANS] + [(0.5, 1e-25)], [0, 1]),
    "chi2": (lambda x, df: gamma(x / 2, df / 2) - mp.log(2), [(3, 1), (1e13 + 3e6, 1e13), (150, 400)], [0, 1]),
    "beta": (beta, SHAPES, [0, 1, 2]),
    "binom": (
        lambda k, n, p: beta(p, k + 1, n - k + 1) - mp.log(n + 1),
        [(3, 10, 0.2), (40, 99, 0.5), (40, 100, 0.5), (3, 1e15, 2e-15), (0, 1e6, 1e-30), (1e12, 1e12, 1 - 2**-50),
         (2**48 + 3e7, 2**50, 0.25), (1e13 - 2, 1e13, 1 - 2**-42), (150, 1000, 0.5), (1000, 1e18, 1.1e-15)],
        [2],
    ),
    "nbinom": (
        lambda k, n, p: beta(p, n, k + 1) + mp.log(p / (n + k)),
        [(3, 2.5, 0.3), (3, 1e15, 1 - 3e-15), (0, 1e9, 1 - 1e-12), (1e12, 0.5, 1e-12), (5, 1e-20, 0.5),
         (3 * 2**40 + 1e6, 2**40, 0.25), (400, 3e8, 1 - 1e-6), (500, 1e-20, 1e-3)],
        [1, 2],
    ),
    "t": (
        lambda x, df: -log_beta(df / 2, 0.5) - mp.log(df) / 2 - (df + 1) / 2 * mp.log1p(x * x / df),
        [(0.3, 1e-5), (0.01, 3), (1.5, 99), (1.5, 101), (2, 3999), (2, 4001), (3, 1e9), (0.5, 1e18), (1e9, 1e12)],
        [0, 1],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", FAMILIES)
def test_densities_keep_their_digits_at_extreme_parameters(name):
    (exact, points, varied), family = FAMILIES[name], getattr(stats, name)
    logarithm, density = (family.logpmf, family.pmf) if hasattr(family, "pmf") else (family.logpdf, family.pdf)
    derivatives = [by(logarithm, k) for k in varied]
    found = tj.jit(lambda *xs: [f(*xs) for f in (logarithm, density, *derivatives)])(*columns(points))
    np.testing.assert_allclose(found[0], exactly(exact, points), 1e-12)
    np.testing.assert_allclose(found[1], np.exp(exactly(exact, points)), 1e-11)
    for k, derivative in zip(varied, found[2:]):
        np.testing.assert_allclose(derivative, exactly(exact, points, k, 1), 1e-9, err_msg=f"argument {k}")


def test_second_derivatives_keep_their_digits_at_large_counts():
    exact, points, _ = FAMILIES["nbinom"]
    for k in (1, 2):
        found = by(by(stats.nbinom.logpmf, k), k)(*columns(points[:2] + points[5:7]))
        np.testing.assert_allclose(found, exactly(exact, points[:2] + points[5:7], k, 2), 1e-9)


def test_derivative_of_the_beta_distribution_function_is_its_density():
    np.testing.assert_allclose(by(stats.beta.cdf, 0)(*columns(SHAPES)), np.exp(exactly(beta, SHAPES)), 1e-9)


@pytest.mark.parametrize(
    ("f", "exact"),
    [(special.betaln, log_beta), (special.beta, mp.beta), (special.binom, mp.binomial), (special.comb, mp.binomial)],
)
def test_derivative_by_a_large_argument_beside_a_small_one(f, exact):
    points = [(7.5, 2), (99, 3), (103, 3), (1e8, 0.5), (1e15, 3), (1e6, 1e-9)]
    np.testing.assert_allclose(by(f, 0)(*columns(points)), exactly(exact, points, 0, 1), 1e-8)


def trials(k, n, p):
    return mp.binomial(n, k) * p ** int(k) * (1 - p) ** int(n - k)


COUNTS = range(5)
# For each: a formula that is smooth across the edge, the points, and the argument that is at the edge.
EDGES = {
    "poisson": (lambda k, mu: mu ** int(k) * mp.exp(-mu) / mp.factorial(k), [(k, 0) for k in (*COUNTS, 500)], 1),
    "bernoulli": (lambda k, p: trials(k, 1, p), [(k, p) for k in (0, 1) for p in (0, 1)], 1),
    "binom": (trials, [(abs(p * n - k), n, p) for k in COUNTS for n in (4, 1000) for p in (0, 1)], 2),
    "nbinom": (
        lambda k, n, p: mp.binomial(n + k - 1, k) * p**n * (1 - p) ** int(k),
        [(k, n, 1) for k in COUNTS for n in (2.5, 1e4)],
        2,
    ),
    "gamma": (lambda x, a: x ** int(a - 1) * mp.exp(-x) / mp.gamma(a), [(0, k + 1) for k in COUNTS] + [(1e-20, 2)], 0),
    "beta": (
        lambda x, a, b: (a + b - 1) * trials(a - 1, a + b - 2, x),
        [point for k in COUNTS for n in (3, 300) for point in ((0, k + 1, n), (1, n, k + 1))],
        0,
    ),
}


@pytest.mark.parametrize("name", EDGES)
def test_a_probability_that_is_zero_has_its_derivatives(name):
    (exact, points, k), family = EDGES[name], getattr(stats, name)
    density = family.pmf if hasattr(family, "pmf") else family.pdf
    orders = density, by(density, k), by(by(density, k), k)
    for order, found in enumerate(tj.jit(lambda *xs: [f(*xs) for f in orders])(*columns(points))):
        np.testing.assert_allclose(found, exactly(exact, points, k, order), 1e-11, 1e-14, err_msg=f"order {order}")


def test_derivatives_at_the_edge_of_the_support_may_be_finite_or_infinite():
    assert tj.jacfwd(functools.partial(stats.poisson.pmf, 1))(0.0) == 1
    assert tj.grad(lambda x: stats.chi2.pdf(x, 3))(0.0) == np.inf
    assert tj.grad(lambda a, scale: stats.gamma.pdf(0.0, a, scale=scale), (0, 1))(1.5, 2.0) == (0, 0)
