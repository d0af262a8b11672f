"""Solvers that SciPy runs, with compiled functions."""

import fractions
import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import agree
from scipy import integrate, optimize

import tanjit as tj
from tanjit.api.compiled import optimized
from tanjit.api.targets import cpu
from tanjit.core.boundary.results import assemble
from tanjit.core.interpret import interpret
from tanjit.specialize.entry import specialize

P = np.array([1.0, 2.0])
TIMES = np.linspace(0, 4, 12)
DATA = 2 * np.exp(-0.7 * TIMES) + 0.3 + 0.02 * np.sin(9 * TIMES)


def bowl(x, p):
    return (x[0] - p[0]) ** 2 + 3 * (x[1] - p[1]) ** 2 + x[0] * x[1]


def differences(f, p, step=1e-3):
    return np.array([(f(p + step * e) - f(p - step * e)) / (2 * step) for e in np.eye(len(p))])


def test_the_result_and_the_effects_are_scipys(capsys):
    def search(p):
        calls, path = 0, []

        def objective(x):
            nonlocal calls
            calls += 1
            if calls < 3:
                print("call", calls)
            return bowl(x, p)

        def watch(intermediate_result):
            path.append(intermediate_result.fun)
            if len(path) == 20:
                raise StopIteration

        return optimize.minimize(objective, [0, 0], method="Nelder-Mead", callback=watch), calls, path

    (found, *effects), (expected, *wanted) = tj.jit(search)(P), search(P)
    assert capsys.readouterr().out == "call 1\ncall 2\n" * 2
    assert type(found) is optimize.OptimizeResult and repr(found) == repr(expected)
    assert effects[0] == wanted[0] and effects[1] == pytest.approx(wanted[1])


def test_exceptions_of_the_function_and_of_the_solver_can_be_caught(capsys):
    def model(t, a, rate):
        if rate < -5:
            raise KeyError("negative")
        if rate > 50:
            raise OverflowError("large")
        return a * np.exp(-rate * t)

    @tj.jit
    def fit(rate, most):
        try:
            return optimize.curve_fit(model, TIMES, DATA, [1, rate], maxfev=most)[0][1]
        except RuntimeError as error:
            print(error)
        except KeyError:
            print("caught")
        return -1.0

    assert fit(1.0, 500) == pytest.approx(optimize.curve_fit(model, TIMES, DATA)[0][1], rel=1e-5)
    assert fit(1.0, 2) == fit(-9.0, 500) == -1
    assert capsys.readouterr().out.endswith("maxfev = 2.\ncaught\n")
    with pytest.raises(OverflowError, match="large"):
        fit(60.0, 500)
    del fit
    gc.collect()  # SciPy's frames still hold the function that it called, whose code is gone


def test_python_can_make_calls_inside_the_function(python_calls):
    def search(p):
        return optimize.minimize_scalar(lambda x: float(fractions.Fraction(float(x)) ** 2) - p * x).x

    assert tj.jit(search)(3.0) == pytest.approx(1.5)


def test_a_conversation_means_the_same_to_the_interpreter():
    specialized = specialize(lambda p: optimize.root(lambda x: x**3 - p, 1.0).x, "f", [8.0], {}, target=cpu.target())
    results = interpret(optimized(specialized, "typed"), specialized.examples)
    assert_allclose(assemble(specialized.interface.result, results), [2.0])


def test_fsolve_leaves_a_hard_case_to_scipy():
    def root(c):
        return optimize.fsolve(lambda x: x**2 + c, 1.0)[0]

    with pytest.warns(RuntimeWarning, match="not making good progress") as issued:
        assert abs(tj.jit(root)(1.0)) < 0.1
        with pytest.raises(RuntimeError, match="solve that has failed"):
            tj.grad(root)(1.0)
    assert {x.filename for x in issued} == {__file__}


def test_a_residual_may_give_an_array_that_it_keeps():
    def root(c):
        out = np.zeros(1)

        def residual(x):
            out[0] = x**3 - c
            return out

        return optimize.fsolve(lambda x: residual(x[0]), 1.5)

    assert tj.grad(lambda c: root(c).sum())(8.0) == pytest.approx(1 / 12)


def test_an_active_bound_holds_its_unknown_and_moves_it():
    def least(p):
        found = optimize.minimize(bowl, [0, 0], (p,), bounds=[(None, None), (None, p[0] / 2)])
        return np.array([*found.x, found.fun, found.jac[1]])

    assert_allclose(tj.jacobian(least)(P), [[0.75, 0], [0.5, 0], [-3.625, 9], [3.75, -6]], atol=1e-6)


def test_a_rough_minimum_has_accurate_second_derivatives_and_keeps_its_count():
    def least(p):
        calls = []
        found = optimize.minimize_scalar(lambda x: calls.append(1) or np.exp(x) - p * x, bounds=(-3, 3))
        return found.x + found.fun + (len(calls) - found.nfev) * p**2

    assert tj.hessian(least)(2.0) == pytest.approx(-1 / 4 - 1 / 2, rel=1e-8)


def test_a_fit_has_derivatives_of_its_parameters_and_their_covariance():
    def fitted(p):
        best, covariance = optimize.curve_fit(
            lambda t, a, rate, floor: a * np.exp(-rate * t) + floor, TIMES, DATA + 0.01 * p[0] * TIMES,
            sigma=0.1 + 0.01 * p[1] * TIMES, bounds=([0, 0, 0.4], 5), xtol=1e-14, ftol=1e-14, gtol=1e-14,
        )  # fmt: skip
        return best.sum() + np.sqrt(np.diag(covariance)).sum()

    assert_allclose(tj.grad(fitted)(P), differences(fitted, P, 1e-2), rtol=1e-3)


def test_robust_squares_and_roots_by_krylov_have_derivatives():
    def both(p):
        fit = optimize.least_squares(
            lambda x: x * np.exp(-TIMES * p[0]) - DATA, 1, loss="cauchy", f_scale=p[1] / 9, xtol=1e-14
        )
        return fit.cost + optimize.root(lambda x: x**3 + x[::-1] / 4 - p, [1, 1], method="krylov", tol=1e-12).x[0]

    assert_allclose(tj.grad(both)(P), differences(both, P), rtol=1e-4)


def test_only_a_derivative_that_goes_through_a_failure_raises():
    @tj.grad
    def chosen(p, most, kink, is_careful):
        found = optimize.minimize(lambda x: bowl(x, p) + kink * abs(x[0] - p[0]), [-3, 0], options={"maxiter": most})
        return 7 * p[0] if is_careful and not found.success else found.x[0]

    assert_allclose(chosen(P, 99, 0.0, False), [12 / 11, -6 / 11], rtol=1e-9)
    assert_allclose(chosen(P, 1, 0.0, True), [7, 0])
    for most, kink in ((1, 0.0), (99, 9.0)):
        with pytest.raises(RuntimeError, match="minimisation that has failed"):
            chosen(P, most, kink, False)


def test_a_least_value_has_a_derivative_where_its_place_is_not_unique():
    least = tj.grad(lambda p: optimize.minimize(lambda x: (x.sum() - p) ** 2 + 2 * x.sum() ** 2, [0, 0]).fun)
    assert least(1.0) == pytest.approx(4 / 3)


def constrained(p):
    return optimize.minimize(bowl, [0, 0], (P,), constraints={"type": "eq", "fun": lambda x: x.sum() - p[0]}).fun


def last_seen(p):
    seen = [0.0]
    optimize.minimize(lambda x: seen.__setitem__(0, x[0] * p[0]) or bowl(x, p), [0, 0])
    return seen[0]


@pytest.mark.parametrize("f", [constrained, last_seen, lambda p: optimize.minimize(bowl, [0, 0], (p,)).hess_inv[0, 0]])
def test_what_follows_from_the_iterations_has_a_value_and_no_derivative(f):
    assert tj.jit(f)(P) == pytest.approx(f(P), rel=1e-5)
    with pytest.raises(tj.CompileError, match="has no derivative"):
        tj.grad(f)(P)


def test_the_texts_in_a_solvers_result_are_scipys():
    def flag(steps):
        return optimize.brentq(np.cos, 0.0, 3.0, maxiter=steps, full_output=True, disp=False)[1].flag

    def message(end):
        _, report = integrate.odeint(lambda y, t: np.cos(t), 0.0, [0.0, end], full_output=True, mxstep=50)
        return report["message"]

    agree(flag, (50,), (1,))
    agree(message, (0.1,))
    with pytest.warns(integrate.ODEintWarning):
        agree(message, (1e4,))
