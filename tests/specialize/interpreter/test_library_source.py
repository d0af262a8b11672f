"""Where there is no rule, the libraries' own Python is compiled."""

import colorsys
import warnings

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.signal
import scipy.spatial.distance
import scipy.stats
from numpy.polynomial import polynomial
from oracle import agree, assert_same, finite_gradient, source_of, uniform

import tanjit as tj

X, A = uniform(6) + 1.5, uniform(6, 5)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, a: np.emath.power(x, 1.5) + np.linalg.outer(x, x)[0],
        lambda x, a: polynomial.polyvander(x, 3) @ polynomial.polyder(x[:5]),
        lambda x, a: scipy.linalg.pinv(a) @ x,
        lambda x, a: scipy.signal.fftconvolve(x, x[:3], "same"),
        lambda x, a: scipy.spatial.distance.cosine(x, a[:, 0]) + scipy.optimize.rosen(a[0]),
        lambda x, a: scipy.stats.gmean(x) * scipy.stats.sem(a * x[0], axis=1, keepdims=True),
        lambda x, a: colorsys.rgb_to_hsv(x[0], x[1], x[2])[1],
    ],
    ids=source_of,
)
def test_values_and_gradients_are_the_librarys_own(f):
    def loss(x):
        y = f(x, A)
        return np.sum(np.sin(y)), y

    (_, y), gradient = tj.jit(tj.value_and_grad(loss, has_aux=True), strict=True)(X)
    assert_same(y, f(X, A), ulps=1e3)
    np.testing.assert_allclose(gradient, finite_gradient(lambda x: loss(x)[0], (X,)), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, a: (np.pad(x, 2, "median"), np.linalg.matrix_rank(a.T @ a, hermitian=True)),
        lambda x, a: (scipy.signal.iirdesign(0.2, 0.3, 1, 40), scipy.linalg.pascal(len(x))),
        lambda x, a: (np.broadcast(x[:, None], a).shape, np.fromiter(x, float, 4), np.iterable(x[0]), a.T.ravel("K")),
        lambda x, a: (x.view(complex) * 1, (x + 1j).view(float) + 0, x.view(np.int64) >> 52, x[x > 1.9].squeeze() * 1),
        lambda x, a: np.vectorize(lambda row, k: row[:3] * k, signature="(n),()->(m)")(a, x),
    ],
    ids=source_of,
)
def test_rare_options_and_tables_are_compiled(f):
    assert_same(tj.jit(f, strict=True)(X, A), f(X, A))


def test_an_option_may_be_a_name_on_one_path_and_a_list_on_another():
    def f(x):
        option = "natural" if x > 0 else [x, 2.0]
        return 0.0 if isinstance(option, str) else sum(option)

    compiled = tj.jit(f, strict=True)
    assert (compiled(1.0), compiled(-0.5)) == (0.0, 1.5)


def test_a_test_of_sizes_is_decided_again_for_other_sizes():
    f = tj.jit(lambda n: np.hanning(n), strict=True)
    for n in (7, 1, 0, 8):
        assert_same(f(n), np.hanning(n))


def test_a_statistic_propagates_nan_by_slice():
    a = A.copy()
    a[1, 2] = np.nan
    assert_same(tj.jit(lambda a: scipy.stats.hmean(a + 2, axis=1), strict=True)(a), scipy.stats.hmean(a + 2, axis=1))


def test_the_librarys_exception_is_raised():
    with pytest.raises(ValueError, match="number of columns"):
        tj.jit(lambda a: scipy.linalg.khatri_rao(a, a.T), strict=True)(A)


def test_a_refusal_names_the_public_function_and_the_users_line():
    def f(a):
        return 1 if scipy.linalg.ldl(a) else 0

    with pytest.raises(tj.CompileError, match=r"`scipy\.linalg\.ldl` can't be compiled") as caught:
        tj.jit(f, strict=True)(A[:5])
    assert [line.text for line in caught.value.position] == ["return 1 if scipy.linalg.ldl(a) else 0"]


def test_the_steps_of_a_solver_are_not_differentiated():
    def f(t):
        return scipy.optimize.bracket(lambda u: (u - 9 * t) ** 2)[1]

    with pytest.raises(tj.CompileError, match=r"scipy\.optimize\.bracket.*converged"):
        tj.jit(tj.grad(f), strict=True)(0.5)


def test_roots_have_derivatives_by_coefficients_that_are_zero():
    def f(p):
        return np.sum(np.roots(p) ** 2).real

    p = np.array([0.0, 2.0, -8.0, 6.0, 0.0])
    roots = np.array([0.0, 1.0, 3.0])
    want = -(2 * roots / np.polyval(np.polyder(p), roots)) @ np.vander(roots, 5)
    np.testing.assert_allclose((gradient := tj.grad(f))(p), want, atol=1e-12)
    with pytest.warns(RuntimeWarning, match="multiple root"):
        gradient(np.array([1.0, 2.0, 3.0, 0.0, 0.0]))


def test_a_derivative_through_a_special_case_warns():
    def f(c, d):
        return np.sum(polynomial.polymul(c, d) ** 2 + polynomial.polymul(c, d))

    gradient, trailing = tj.grad(f), np.array([1.0, 2.0, 0.0])
    with pytest.warns(RuntimeWarning, match="exactly equal"):
        gradient(trailing, X[:3])
    with warnings.catch_warnings(action="error"):
        gradient(X[:3], trailing)  # these zeros are not being differentiated


@pytest.mark.parametrize("iterator", [iter, enumerate, zip, lambda x: (y for y in x)])
def test_only_what_has_items_is_iterable(iterator):
    def is_iterable(x):
        try:
            iterator(x)
        except TypeError:
            return False
        return True

    agree(
        lambda x: [is_iterable(y) for y in (x, x[0], x[0, ...], None, abs, lambda: x, float, slice(2), "ab", {})],
        (uniform(6),),
    )


def test_a_design_on_a_branch_is_compiled_once_a_derivative_comes_to_it(python_calls):
    def damping(denominator):
        if denominator[0] > 0:
            return np.sum(scipy.signal.tf2zpk(np.ones(1), denominator)[1].real)
        return 0.0

    np.testing.assert_allclose(tj.grad(damping)(np.array([2.0, 3.0, 5.0])), [0.75, -0.5, 0], atol=1e-12)
