import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from scipy.integrate import IntegrationWarning, dblquad, quad, quad_vec

import tanjit as tj
from tanjit.specialize.entry import specialize


def integrand(x, power, rate):
    return abs(x) ** power * math.exp(-rate * abs(x)) * (2 + math.cos(3 * x))


def integral(low, high, power, rate, limit=50):
    return quad(integrand, low, high, args=(power, rate), limit=limit)


compiled = tj.jit(integral)


@pytest.mark.parametrize("power", [2.0, 0.5, -0.5, -0.9])
@pytest.mark.parametrize("ends", [(0.0, 1.0), (30.0, 0.0), (0.0, np.inf), (-np.inf, -1.0), (-np.inf, np.inf)])
def test_quad_takes_scipys_steps(ends, power):
    (value, error), expected = compiled(*ends, power, 1.5, 50), integral(*ends, power, 1.5)
    assert value == pytest.approx(expected[0], rel=1e-11)
    assert error == pytest.approx(expected[1], rel=0.05, abs=1e-10)


def test_an_integral_that_fails_does_as_scipys_does():
    with pytest.warns(IntegrationWarning) as issued:
        assert_allclose(compiled(0.0, 1.0, -1.5, 1.0, 50), integral(0.0, 1.0, -1.5, 1.0), atol=1e-9)
    assert len({(str(x.message), x.filename, x.lineno) for x in issued}) == 1 < len(issued)
    with pytest.raises(ValueError, match="'limit'"):
        compiled(0.0, 1.0, 1.0, 1.0, 0)


def test_an_integrand_with_effects_is_called_as_scipy_calls_it():
    def visited(power):
        seen = []
        return quad(lambda x: seen.append(x) or x**power, 0, 1)[0], seen

    (value, seen), (expected, points) = tj.jit(visited)(0.5), visited(0.5)
    assert value == pytest.approx(expected, rel=1e-13) and seen == points


def assorted(x, k, p, q):
    kind = KINDS[k]
    if kind == "beta":
        return x ** (p - 1) * (1 - x) ** (q - 1)
    if kind == "planck":
        return q * x**3 / np.expm1(x / p)
    if kind == "normal":
        return q * np.exp(-((x / p) ** 2))
    if kind == "flat":
        return 1 + p * np.sin(80 * x) + q * np.exp(-(((x - 0.3) / 0.02) ** 2))
    if kind == "step":
        return p * x if x < 0.3 else q
    if kind == "kink":
        return q * abs(x - p)
    return q * np.sign(x - p) if kind == "jump" else q / x


KINDS = ("beta", "planck", "normal", "flat", "step", "kink", "jump", "pole")


@tj.grad
def gradient(v, k):
    low, high, p, q = v
    return quad(assorted, 0 if k < 2 else low, high if k else 1, args=(k, p, q))[0]


def of_beta(p, q):
    return [0, 0, *(special.beta(p, q) * (special.digamma([p, q]) - special.digamma(p + q)))]


@pytest.mark.parametrize(
    ("kind", "v", "expected"),
    [
        ("beta", [0, 1, 0.3, 0.2], of_beta(0.3, 0.2)),
        ("beta", [0, 1, 1.0, 1.0], of_beta(1.0, 1.0)),  # the integrand is constant, and its derivatives are singular
        ("planck", [0, np.inf, 0.5, 2], [0, 0, np.pi**4 / 15, np.pi**4 / 240]),
        ("normal", [-np.inf, np.inf, 0.5, 2], [0, 0, 2 * np.pi**0.5, np.pi**0.5 / 2]),
        ("normal", [0.5, 0.5, 0.5, 2], [-2 / np.e, 2 / np.e, 0, 0]),
        ("flat", [0, 2, 0, 0], [-1, 1, (1 - np.cos(160)) / 80, 0.02 * np.pi**0.5]),
        ("step", [1, 0.1, 2, 3], [-3, 0.2, -0.04, -0.7]),
        ("kink", [0, 1, 0.4, 2], [-0.8, 1.2, -0.4, 0.26]),
    ],
)
def test_derivatives_by_limits_and_parameters_have_their_own_mesh(kind, v, expected):
    assert_allclose(gradient(np.array(v, float), KINDS.index(kind)), expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("place", [0.37, 0.5])
def test_a_jump_that_moves_is_refused(place):
    with pytest.raises(tj.CompileError, match=r"(?s)has a jump.*test_quadrature.py.*`points`"):
        gradient(np.array([0, 1, place, 2]), KINDS.index("jump"))


def test_a_derivative_through_a_divergent_integral_raises():
    with pytest.warns(IntegrationWarning), pytest.raises(RuntimeError, match="integral that has failed"):
        gradient(np.array([0.0, 1, 1, 2]), KINDS.index("pole"))


def test_a_jump_that_moves_with_its_point_has_its_term_to_second_order():
    def dose(t, point):
        return quad(lambda x: np.exp(t * x) if x < t else 0.0, 0, 1, points=[point * t + (1 - point) / 2])[0]

    second = tj.hessian(dose)
    assert second(0.5, 1.0) == pytest.approx(np.exp(0.25) * (2 - 4 + 16) - 16, rel=1e-7)
    with pytest.raises(tj.CompileError, match="has a jump"):
        second(0.5, 0.0)


def test_vectors_in_a_batch_have_derivatives_by_a_turning_point():
    def action(energy):
        end = np.sqrt(energy)
        return quad_vec(lambda x: np.array([1, 1j * x * x]) * np.sqrt(energy - x * x), 0, end)[0]

    along = tj.vmap(lambda energy: tj.jvp(action, (energy,), (1.0,))[1])
    assert_allclose(along(np.array([0.5, 2.0])), np.pi / 16 * np.array([[4, 1j], [4, 4j]]), rtol=1e-7)


def test_a_double_integral_has_derivatives_by_both_ranges():
    volume = tj.grad(lambda v: dblquad(lambda y, x: np.exp(v[0] * y), 0, v[1], 0, lambda x: v[2] * x)[0])
    assert_allclose(volume(np.array([0.0, 2.0, 3.0])), [12, 6, 2], rtol=1e-9)


def test_another_back_end_refuses_the_derivative():
    with pytest.raises(tj.CompileError, match="only for the CPU"):
        specialize(tj.grad(lambda end: quad(np.exp, 0, end)[0]), "f", [1.0], {})


def test_a_principal_value_has_a_derivative_by_its_pole():
    found = tj.jvp(lambda c: quad(lambda x: x, 0, 1, weight="cauchy", wvar=c)[0], (0.3,), (1.0,))[1]
    assert found == pytest.approx(np.log(0.7 / 0.3) - 1 / 0.7, rel=1e-7)
