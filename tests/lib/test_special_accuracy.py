"""The special functions and their first two derivatives, against arithmetic of 50 digits and more."""

import math
import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest
from scipy import special as sc

import tanjit as tj
from tanjit.core import special


@pytest.fixture(autouse=True)
def _many_digits():
    with mp.workdps(50):
        yield


def grad(f, k=0):
    return tj.grad(lambda *xs: np.sum(f(*xs)), k)


def derivative(f, x, order):
    """By central differences in a step that suits `x`, with enough digits that a tiny derivative still shows."""
    with mp.workdps(75):
        y = mp.diff(f, mp.mpf(x), order, h=mp.mpf(min(abs(x), 1) or 1) / 10**20)
        return float(y if x else mp.chop(y))  # symmetry about 0 makes some exactly zero


def ndtri(p):
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), sc.ndtri(float(p)))


def off_order(function):
    """A hair from the whole order, at which mpmath would take a slow limit."""
    return lambda order, x: function(order + mp.mpf(2) ** -60, x)


BESSEL_K, BESSEL_Y = off_order(mp.besselk), off_order(mp.bessely)


def scaled(function, order, sign):
    return lambda x: function(order, x) * mp.exp(sign * abs(x))


LINE, POSITIVE = [-9.5, -0.7, 0.0, 1e-9, 0.3, 6.0], [1e-8, 0.3, 1.0, 9.9, 45.0]
GAMMA_LINE = [-20.3, -0.5, -1e-7, 1e-9, 1.0, 2.5, 9.99, 60.0]
ONE_ARGUMENT = {
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), [-400, -40, -0.7, 0.0, 3, 40]),
    "log_expit": (lambda x: -mp.log1p(mp.exp(-x)), [-40, 0.0, 3, 400]),
    "logit": (lambda x: mp.log(x / (1 - x)), [1e-100, 0.1, 0.25, 0.501, 1 - 1e-12]),
    "entr": (lambda x: -x * mp.log(x), POSITIVE),
    "erfcx": (lambda x: mp.erfc(x) * mp.exp(x * x), [-20, -1, 0.0, 2, 5, 20.5, 1e3, 1e9]),
    "erfinv": (mp.erfinv, [-0.999999, 1e-9, 0.5]),
    "erfcinv": (lambda x: -ndtri(x / 2) / mp.sqrt(2), [1e-100, 0.5, 1.9]),
    "ndtr": (mp.ncdf, [-35, -1, 0.5, 9]),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)), [-1e6, -40, -1, 0.0, 5, 30]),
    "ndtri": (ndtri, [1e-100, 0.3, 0.9999]),
    "gamma": (mp.gamma, GAMMA_LINE),
    "gammaln": (lambda x: mp.log(abs(mp.gamma(x))), [*GAMMA_LINE, 1e12]),
    "rgamma": (mp.rgamma, [-3.0, 0.0, *GAMMA_LINE]),
    "psi": (mp.digamma, [*GAMMA_LINE, 1e12]),
    "j0": (lambda x: mp.besselj(0, x), LINE),
    "j1": (lambda x: mp.besselj(1, x), LINE),
    "y0": (lambda x: BESSEL_Y(0, x), POSITIVE),
    "y1": (lambda x: BESSEL_Y(1, x), POSITIVE),
    "i0": (lambda x: mp.besseli(0, x), [*LINE, 28.9, 29.1, 600]),
    "i1": (lambda x: mp.besseli(1, x), [*LINE, 28.9, 29.1, 600]),
    "i0e": (scaled(mp.besseli, 0, -1), [-3, *POSITIVE, -51, 1e4, 1e9]),
    "i1e": (scaled(mp.besseli, 1, -1), [-3, *POSITIVE, -51, 1e4, -1e9]),
    "k0": (lambda x: BESSEL_K(0, x), [1e-8, 0.3, 600]),
    "k1": (lambda x: BESSEL_K(1, x), [1e-8, 0.3, 600]),
    "k0e": (scaled(BESSEL_K, 0, 1), [1e-8, 0.3, 51, 1e4, 1e9]),
    "k1e": (scaled(BESSEL_K, 1, 1), [1e-8, 0.3, 51, 1e4, 1e9]),
    "exp1": (mp.e1, POSITIVE),
    "expi": (mp.ei, [-30, -0.1, 0.5, 50]),
    "wrightomega": (lambda x: mp.lambertw(mp.exp(x)), [-100, -1, 0.5, 3, 1e6]),
}


@pytest.mark.parametrize("name", ONE_ARGUMENT)
def test_value_and_two_derivatives_are_accurate(name):
    (exact, points), function = ONE_ARGUMENT[name], getattr(sc, name)
    orders = function, grad(function), grad(grad(function))
    actual = tj.jit(lambda x: [f(x) for f in orders])(np.array(points, float))
    for order, ours in enumerate(actual):
        expected = [derivative(exact, x, order) for x in points]
        np.testing.assert_allclose(ours, expected, 1e-10, 1e-300, err_msg=f"order {order}")


def incomplete(a, x):
    """The smaller tail keeps its digits, and a constant does not change a derivative."""
    return mp.gammainc(a, 0, x, regularized=True) if x < a else -mp.gammainc(a, x, regularized=True)


def test_incomplete_gamma_has_every_derivative_to_second_order():
    points = [(a, x) for a in (1e-6, 0.4, 1.0, 3.0, 12.5) for x in (1e-12, 0.7, a + 0.99, a + 1.01, 60.0)]
    points += [(400.0, 300.0), (400.0, 400.5), (400.0, 402.0), (400.0, 600.0)]
    in_a, in_x = grad(sc.gammainc), grad(sc.gammainc, 1)
    partials = {(1, 0): in_a, (0, 1): in_x, (2, 0): grad(in_a), (1, 1): grad(in_a, 1), (0, 2): grad(in_x, 1)}
    for orders, f in [*partials.items(), ((1, 1), grad(in_x))]:
        expected = [float(mp.diff(incomplete, point, orders, h=mp.mpf(10) ** -22)) for point in points]
        np.testing.assert_allclose(f(*np.array(points).T), expected, 1e-9, err_msg=str(orders))


@pytest.mark.parametrize("a", [1e5, 0.99e8, 1.01e8, 1e14])
def test_incomplete_gamma_of_a_huge_shape(a):
    def exact(x, order):
        # The integral over the nearer tail, of the density's derivative.
        def integrand(z):
            t = x + z * mp.sqrt(a)
            score = mp.log(t) - mp.digamma(a)
            density = mp.exp((a - 1) * mp.log(t) - t - mp.loggamma(a))
            return density * (score if order == 1 else score**2 - mp.psi(1, a)) * mp.sqrt(a)

        return float(-mp.quad(integrand, [0, 12 if x > a else -12], method="gauss-legendre"))

    x = a + math.sqrt(a) * np.array([-3, 0.5, 4])
    first = grad(sc.gammainc)
    for order, f in ((1, first), (2, grad(first))):
        np.testing.assert_allclose(f(np.full(3, a), x), [exact(one, order) for one in x], 1e-7)


def test_incomplete_gamma_is_flat_in_its_shape_at_the_ends():
    x = np.array([0.0, np.inf, 1e300, np.nan, -1])
    np.testing.assert_array_equal(grad(sc.gammainc)(np.full(5, 2.0), x), [0, 0, 0, np.nan, np.nan])
    second = grad(grad(sc.gammainc, 1), 1)
    np.testing.assert_allclose(second(np.array([1.0, 2, 3]), np.zeros(3)), [-1, 1, 0])


@pytest.mark.parametrize(
    ("point", "rtol"),
    [((1e-5, 2, 0.3), 1e-13), ((3, 1, 0.3), 1e-13), ((2, 3, 0.9), 1e-13), ((40, 50, 0.44), 1e-12),
     ((1e5, 0.5, 1 - 2e-5), 1e-10), ((0.5, 1e-4, 0.2), 1e-13), ((0.2, 30, 1e-9), 1e-13)],
)  # fmt: skip
def test_incomplete_beta_has_its_derivatives_by_the_shapes(point, rtol):
    for orders in ((1, 0), (0, 1), (2, 1)):
        exact = mp.diff(lambda a, b: mp.betainc(a, b, 0, point[2], regularized=True), point[:2], orders, h=1e-14)
        assert special.BY_SHAPES[orders].evaluate(*np.array(point, float)) == pytest.approx(float(exact), rtol, 0)


def test_derivatives_by_shapes_go_on_past_the_second():
    found = grad(grad(grad(sc.gammainc)))(2.0, 3.5), grad(grad(grad(sc.betainc, 1)), 2)(2.0, 3.5, 0.4)
    beta = mp.diff(lambda *xs: mp.betainc(xs[0], xs[1], 0, xs[2], regularized=True), (2, 3.5, 0.4), (1, 1, 1))
    np.testing.assert_allclose(found, [float(mp.diff(incomplete, (2, 3.5), (3, 0))), float(beta)], 1e-12)


def test_students_distribution_is_smooth_at_its_centre():
    t = np.array([0.0, 9e-5, -0.4, 30.0])
    exact = [mp.diff(lambda n: (1 + x * x / n) ** (-(n + 1) / 2) / mp.sqrt(n) / mp.beta(n / 2, 0.5), 2.5) for x in t]
    np.testing.assert_allclose(grad(grad(sc.stdtr), 1)(np.full(4, 2.5), t), np.array(exact, float), 1e-10)


def test_the_faddeeva_function_keeps_its_derivative_far_out():
    x = np.array([3.0, 21.0, 1e4])
    exact = [mp.diff(lambda u: mp.exp(-((u + 0.5j) ** 2)) * mp.erfc(0.5 - 1j * u), mp.mpf(u)).real for u in x]
    np.testing.assert_allclose(grad(lambda x: sc.wofz(x + 0.5j).real)(x), np.array(exact, float), 1e-11)


@pytest.mark.parametrize("name", "ijky")
def test_a_bessel_function_has_eleven_digits_of_its_derivative_by_the_order(name):
    order, x = np.array([[0.5, 1], [2, 1e-6], [0.01, 3], [40, 5], [1, 300], [-2, 0.7]]).T
    expected = [derivative(lambda v, z=z: getattr(mp, f"bessel{name}")(v, z), v, 1) for v, z in zip(order, x)]
    np.testing.assert_allclose(grad(getattr(sc, f"{name}v"))(order, x), expected, 2e-11)


def test_a_derivative_that_we_lack_is_refused_by_name():
    with pytest.raises(tj.CompileError, match=r"(?s)scipy\.special\.hyp1f1.*custom_vjp"):
        grad(sc.hyp1f1)(0.5, 2.0, 1.0)


def test_binomial_coefficient_has_a_derivative_where_it_is_zero():
    k = np.arange(5.0)
    expected = [derivative(lambda n: mp.binomial(n, j), 1.0, 1) for j in range(5)]
    np.testing.assert_allclose(grad(sc.binom)(np.ones(5), k), expected, 1e-12, 1e-15)


def test_a_zero_weight_keeps_its_derivative():
    assert tj.grad(lambda x, y: sc.xlogy(x, y), (0, 1))(0.0, 2.0) == pytest.approx((math.log(2), 0))
    assert tj.grad(lambda b: sc.logsumexp(np.array([0.0, 1.0]), b=b))(np.array([1.0, 0])) == pytest.approx([1, math.e])


def test_divergence_survives_a_quotient_that_overflows():
    x = np.array([1e-300, 1e300])
    np.testing.assert_allclose(tj.jit(lambda x: sc.kl_div(x, x[::-1]))(x), [1e300, 1e300 * (600 * math.log(10) - 1)])


def test_logsumexp_keeps_a_small_rest_and_is_smooth_at_a_tie():
    assert tj.jit(lambda a: sc.logsumexp(a))(np.array([0.0, -50.0])) == pytest.approx(math.exp(-50), rel=1e-14, abs=0)
    row = tj.grad(lambda a: tj.grad(lambda x: sc.logsumexp(x))(a)[0])(np.array([3.0, 3.0]))
    np.testing.assert_allclose(row, [0.25, -0.25])


def test_polygamma_of_any_order():
    n, x = (a.ravel() for a in np.meshgrid([1, 2, 7, 40], [-1000.3, -1e-3, 0.01, 3.0, 25.0, 1e5]))
    expected = [float(mp.psi(order, point)) for order, point in zip(n.tolist(), x.tolist())]
    np.testing.assert_allclose(tj.jit(lambda n, x: sc.polygamma(n, x))(n, x), expected, 1e-13)


def test_the_interpreter_agrees_with_native_code():
    a, x = (z.ravel() for z in np.meshgrid([0.5, 2.0, 30.0, 2e8], [0.0, 0.3, 29.0, 2e8, np.inf, np.nan]))
    native = grad(sc.gammainc)(a, x), grad(sc.gammainc, 1)(a, x), grad(grad(sc.gammainc))(a, x)
    by_shape = special.BY_SHAPES
    for op, expected in zip((by_shape[1,], special.GAMMA_DENSITY, by_shape[2,]), native):
        np.testing.assert_allclose(op.evaluate(a, x), expected, 1e-11)


def test_fsum_rounds_once():
    rng, compiled = np.random.default_rng(0), tj.jit(lambda a: math.fsum(a))
    hard = [[1e100, 1.0, -1e100, 1e-100], [2.0**53, 1.0, 2.0**-100], [2.0**53, 1.0, -(2.0**-100)], [1.0, -1.0]]
    for items in [*hard, *(rng.integers(-3, 4, 12) * 2.0 ** rng.integers(-60, 60, 12) for _ in range(2000))]:
        assert compiled(np.array(items)) == math.fsum(items)
    np.testing.assert_array_equal(tj.grad(compiled)(np.array([1.0, -1.0, 0.0, 1e-30, 5.0])), np.ones(5))


def test_results_beyond_64_bits_overflow():
    for function, args in ((math.factorial, (21,)), (math.comb, (68, 34)), (math.lcm, (2**62, 3))):
        with pytest.raises(OverflowError):
            tj.jit(lambda *xs: function(*xs))(*args)


def test_long_arrays_are_right_on_every_lane_and_thread():
    def mixed(x):
        return sc.gammaln(x) + sc.polygamma(1, x) + sc.expit(x) + np.ldexp(x, 2) + np.gcd(x.astype(int), 12)

    x = np.random.default_rng(0).uniform(0.1, 30, 100_003)
    np.testing.assert_allclose(tj.jit(mixed)(x), mixed(x), 1e-13)


def test_a_warm_call_runs_no_python():
    compiled, x = tj.grad(lambda x: np.sum(sc.gammainc(x, 2.0) + sc.k0e(x))), np.linspace(1, 2, 9)
    compiled(x)
    entered = []
    sys.setprofile(lambda frame, event, _: entered.append(frame.f_code.co_name) if event == "call" else None)
    try:
        compiled(x)
    finally:
        sys.setprofile(None)
    assert entered == []


def test_scipy_is_imported_only_by_the_user(tmp_path):
    script = tmp_path / "late.py"
    script.write_text(
        "import math, sys\n"
        "import tanjit as tj\n"
        "assert abs(tj.grad(lambda x: math.lgamma(x))(1.0) + 0.5772156649015329) < 1e-14\n"
        "assert 'scipy' not in sys.modules\n"
        "from scipy.special import expit\n"
        "assert tj.grad(lambda x: expit(x))(0.0) == 0.25\n"
        "assert 'scipy.stats' not in sys.modules\n"
    )
    subprocess.run([sys.executable, script], check=True, timeout=120)
