"""SciPy's solvers take our derivatives as they are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize

import tanjit as tj


def valley(x, steepness):
    total = 0.0
    for i in range(len(x) - 1):
        total += steepness * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2
    return total


DERIVATIVE, BOTH, HESSIAN, PRODUCT = tj.grad(valley), tj.value_and_grad(valley), tj.hessian(valley), tj.hvp(valley)


@pytest.mark.parametrize(
    ("method", "f", "derivatives"),
    [
        ("L-BFGS-B", BOTH, {"jac": True}),
        ("BFGS", valley, {"jac": DERIVATIVE}),
        ("trust-exact", BOTH, {"jac": True, "hess": HESSIAN}),
        ("Newton-CG", BOTH, {"jac": True, "hessp": PRODUCT}),
        ("trust-krylov", valley, {"jac": DERIVATIVE, "hessp": PRODUCT}),
        # It learns the Hessian's dtype from a product with zeros of int8.
        ("trust-constr", valley, {"jac": DERIVATIVE, "hessp": PRODUCT}),
    ],
)
def test_minimize(method, f, derivatives):
    found = optimize.minimize(f, [1.3, 0.7, 0.8, 1.9, 1.2], (100,), method, **derivatives)
    assert found.success
    assert_allclose(found.x, 1, 1e-3)


def misfit(p, t, y, *, weight):
    return weight * (p[0] * np.exp(-p[1] * t) - y)


MISFIT_JACOBIAN = tj.jacobian(misfit)


@pytest.mark.parametrize("options", [{"method": "lm"}, {"loss": "soft_l1", "bounds": (0, 9)}])
def test_least_squares(options):
    t = np.linspace(0, 3, 20)
    data = {"args": (t, 2 * np.exp(-0.7 * t)), "kwargs": {"weight": 3.0}}
    found = optimize.least_squares(misfit, [1, 1], MISFIT_JACOBIAN, **data, **options)
    assert_allclose(found.x, [2, 0.7], 1e-6)
    assert_allclose(found.jac, 3 * np.exp(-0.7 * t)[:, None] * np.column_stack([t**0, -2 * t]), 1e-5)


def test_root_of_a_function_that_gives_an_array_or_a_list():
    def equations(x, radius):
        return [x[0] ** 2 + x[1] ** 2 - radius**2, x[1] - 2 * x[0]]

    for f in (equations, lambda x, radius: np.array(equations(x, radius))):
        found = optimize.root(tj.jit(f), [1.0, 1.0], (5.0,), jac=tj.jacobian(f))
        assert found.success and found.njev > 0
        assert_allclose(found.x, np.sqrt([5, 20]))


def robertson(t, y, fast):
    slow, back, quick = 0.04 * y[0], 1e4 * y[1] * y[2], fast * y[1] ** 2
    return [back - slow, slow - back - quick, quick]


def robertson_jacobian(t, y, fast):
    first, last = np.array([-0.04, 1e4 * y[2], 1e4 * y[1]]), np.array([0, 2 * fast * y[1], 0])
    return np.array([first, -first - last, last])


RATES, RATES_JACOBIAN = tj.jit(robertson), tj.jacobian(robertson, argnums=1)


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA"])
def test_solve_ivp(method):
    ours, theirs = (
        integrate.solve_ivp(f, (0, 40), [1, 0, 0], method, args=(3e7,), jac=jac)
        for f, jac in ((RATES, RATES_JACOBIAN), (robertson, robertson_jacobian))
    )
    assert ours.success and (ours.nfev, ours.njev) == (theirs.nfev, theirs.njev) and ours.njev > 0
    assert_allclose(ours.y, theirs.y, 1e-6, 1e-12)
