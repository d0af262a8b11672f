"""SciPy's matrix equations, splines, rotations and distributions, against SciPy's values and their differences.

Those that never warn run in the interpreter of Core, which spares LLVM's time.
Extents from 5 up are not unrolled.
"""

import warnings

import numpy as np
import pytest
import scipy.sparse.linalg
from lib.harness import floats, interpreted
from numpy.random import default_rng
from scipy import interpolate, linalg, signal, spatial, stats
from scipy.spatial.transform import Rotation

import tanjit as tj

A, B, Y = floats(5, 5), floats(5, 5, seed=1), floats(7)
X, AT, TICKS = np.cumsum(floats(7, low=0.5, high=1)), np.array([1.2, 2.3, 4.1]), np.arange(5.0)
JORDAN = 4 * np.eye(5) + np.diag([1.0, 0, 1, 0], 1)
TREE, PRIOR = spatial.KDTree(floats(40, 5)), stats.weibull_min(1.7, scale=2.0)


def total(results):
    y = np.concatenate([np.ravel(part) for part in results])
    return np.sum(np.cos(np.arange(len(y))) * (y.real + 0.7 * y.imag))


def check(f, x, second=False, run=interpreted):
    """The value, the derivative along one direction, and perhaps the second by forward mode over reverse."""
    d, h = floats(*x.shape, seed=7) / 2, 1e-4

    def loss(x):
        return total(f(x))

    both = tj.value_and_grad(loss)
    with warnings.catch_warnings(action="error"):
        if second:
            (value, gradient), (_, hvp) = run(lambda x: tj.jvp(both, (x,), (d,)))(x)
        else:
            value, gradient = run(both)(x)
    far_left, left, centre, right, far_right = (loss(x + k * h * d) for k in range(-2, 3))
    assert value == pytest.approx(centre, 1e-9)
    assert np.sum(gradient * d) == pytest.approx((8 * (right - left) - (far_right - far_left)) / (12 * h), 1e-6)
    if second:
        assert np.sum(hvp * d) == pytest.approx((far_left - 2 * centre + far_right) / (2 * h) ** 2, 1e-4)


def test_matrix_functions_have_derivatives_at_a_jordan_block():
    check(lambda a: [linalg.sqrtm(a).real], JORDAN, second=True, run=tj.jit)
    check(lambda a: [linalg.logm(a).real], JORDAN)


def test_linear_matrix_equations_are_differentiated_at_equal_eigenvalues():
    check(lambda a: [linalg.solve_sylvester(a * 1j, a + B * 1j, a), linalg.solve_continuous_lyapunov(a, a.T)], JORDAN)


def test_the_derivative_of_a_singular_root_warns():
    with pytest.warns(RuntimeWarning, match="singular"):
        tj.grad(lambda a: linalg.sqrtm(a).real.sum())(np.diag([0.0, 1, 2, 3, 4]))


@pytest.mark.parametrize("solve", [linalg.solve_continuous_are, linalg.solve_discrete_are])
def test_a_riccati_equation_is_differentiated_by_all_its_matrices(solve):
    def f(a):
        return [solve(a / 3, B + a, a @ a.T + 3 * np.eye(5), a.T @ a + np.eye(5), JORDAN + a / 9, a / 20, False)]

    check(f, A, run=tj.jit)


def test_balancing_is_a_fixed_similarity():
    pattern = np.triu(np.ones((5, 5)), -1) * 9.0 ** np.arange(5) * [0, 1, 1, 1, 1]
    check(lambda a: [linalg.matrix_balance(a * pattern[::-1, ::-1])[0] / 100], A)


def test_generalised_eigenvalues_may_be_infinite():
    def finite(a):
        w = linalg.eigvals(a, np.diag([1.0, 1, 1, 1, 0]) * a[0, 0])
        return [w[abs(w) < 1e6]]

    check(finite, A)


def test_left_eigenvectors_keep_lapacks_phase():
    check(lambda a: linalg.eig(a, left=True, right=False), A)


def test_piecewise_polynomials_integrate():
    def f(c):
        pieces = interpolate.PPoly(c, X[:6])
        return pieces.integrate(c[0, 0], 3 + c[0, 1]), pieces.antiderivative(2)(AT)

    check(f, A)


def test_a_spline_with_boundary_conditions_has_a_derivative():
    check(lambda y: [interpolate.make_interp_spline(X, y, bc_type="natural").derivative()(AT + y[0])], Y)


def test_fitpack_interpolates_and_fits():
    def f(y):
        spline = interpolate.InterpolatedUnivariateSpline(X + y / 50, y, k=2)
        return spline(AT), spline.integral(y[0], 3 + y[1]), interpolate.splrep(X, y, k=1, t=[3.0])[1][:3]

    check(f, Y)


def test_surfaces_are_tensor_products():
    def f(z):
        surface = interpolate.RectBivariateSpline(TICKS, X[:5], z, kx=2, ky=1)
        grid = interpolate.RegularGridInterpolator((X[:5],), z, "cubic", solver=scipy.sparse.linalg.spsolve)
        return surface(AT + z[0, 0], AT), surface.integral(-1, 3 + z[0, 0], 1, 2), grid(AT[:2], nu=(1,))

    check(f, A)


def test_a_smoothing_spline_is_refused():
    with pytest.raises(tj.CompileError, match="s=0"):
        interpreted(lambda y: interpolate.splrep(X, y, s=1.0))(Y)


def test_convolutions_in_any_rank_and_at_any_rate():
    check(lambda a: [signal.correlate(a, a[:2] * 1j, "same", "direct"), signal.upfirdn(a[0], a, 3, 2, axis=0)], A)


def test_rotations_are_smooth_at_the_identity():
    def f(v):
        turn = Rotation.from_rotvec(v)
        return turn.apply(A[:, :3]), turn.as_rotvec()

    check(f, np.zeros((5, 3)), second=True)


def test_a_rotation_is_that_of_the_nearest_orthogonal_matrix():
    def f(m):
        return [(Rotation.from_matrix(m) * Rotation.from_euler("z", m[0, 0, 0]).inv()).as_euler("zyx")]

    check(f, Rotation.from_rotvec(A[:, :3]).as_matrix())


def test_a_half_turn_keeps_its_sign():
    def f(angles):
        return Rotation.from_euler("xyz", angles).as_euler("xyz")

    angles = np.pi * np.array([[1, 0, -1], [0, 0, 1], [0, 0, -1], [1e-20, 0, 0], [0.3, 0.2, 0.1]])
    np.testing.assert_allclose(interpreted(f)(angles)[:, ::2], f(angles)[:, ::2], 1e-12)


def test_a_tree_from_outside_has_distances():
    check(lambda points: [TREE.query(points, [1, 3])[0]], A)


@pytest.mark.parametrize(
    "f",
    [
        lambda p: [stats.skewnorm.ppf(AT**9 / 1e7, p[0] + 3), stats.binom.ppf(0.3, 9, p[1] + 0.4)],
        lambda p: [stats.genextreme.logpdf(AT, p[0]), stats.genpareto(p[1]).logsf(AT), stats.skewnorm.pdf(AT, p[0])],
        lambda p: [stats.truncnorm.cdf(AT, p[0], np.inf), stats.ncx2.sf(AT, 2 + p[0], 1 + p[1])],
        lambda p: [PRIOR.cdf(1 + p), stats.lognorm(1 + p[0]).std(), stats.dirichlet(2 + p).logpdf([0.3, 0.7])],
    ],
    ids=["quantiles by bisection", "a shape of zero", "truncated and noncentral", "frozen"],
)
def test_distributions_are_differentiated_by_their_shapes(f):
    check(f, np.zeros(2))


def test_a_frozen_distribution_never_takes_an_argument_of_its_method_for_a_parameter():
    returned = tj.jit(lambda mean: stats.multivariate_normal(mean, 2.0))(0.5)
    assert returned.cdf(1.0, lower_limit=-1.0) == stats.multivariate_normal(0.5, 2.0).cdf(1.0, lower_limit=-1.0)
    with pytest.raises(tj.CompileError, match="`pdf` of a frozen distribution"):
        tj.jit(lambda loc: stats.norm(loc).pdf(1.0, scale=3.0))(0.5)


def test_a_kernel_density_has_derivatives_by_its_data():
    check(lambda y: [stats.gaussian_kde(y).logpdf(X / 4)], Y)


def test_a_multivariate_draw_moves_with_its_mean_and_covariance():
    def f(a, rng):
        return np.sum(np.sin(rng.multivariate_normal(a[0], a @ a.T, 3)))

    difference = (f(A + 1e-6 * B, default_rng(1)) - f(A - 1e-6 * B, default_rng(1))) / 2e-6
    assert np.sum(tj.grad(f)(A, default_rng(1)) * B) == pytest.approx(difference, 1e-6)
