"""`solve_ivp` and `odeint` against SciPy's values, and against derivatives in closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate
from scipy.integrate import odeint, solve_ivp

import tanjit as tj

TIGHT = {"rtol": 1e-10, "atol": 1e-12}


def oscillator(t, y, mu):
    return [y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]]


def oscillator_jacobian(t, y, mu):
    return [[0, 1], [-2 * mu * y[0] * y[1] - 1, mu * (1 - y[0] ** 2)]]


def falling(t, y, mu):
    return y[0]


def turning(t, y, mu):
    return y[1] + 0.5


falling.direction, falling.terminal = -1, 2


@pytest.mark.parametrize("method", ["DOP853", integrate.Radau, "BDF"])
def test_a_method_takes_scipys_steps_and_finds_its_events(method):
    options = {} if method == "DOP853" else {"jac": oscillator_jacobian}

    def solve(end, mu):
        return solve_ivp(oscillator, (0, end), [2, 0], method, None, True, [falling, turning], args=(mu,), **options)

    compiled = tj.jit(solve)
    for end, mu in ((30.0, 1.0), (3.0, 50.0), (-0.4, 1.0), (0.0, 1.0)):
        found, expected = compiled(end, mu), solve(end, mu)
        assert type(found) is type(expected) and type(found.sol) is type(expected.sol)
        assert (found.status, found.message, found.nlu) == (expected.status, expected.message, expected.nlu * bool(end))
        at = np.linspace(0, expected.t[-1], 7)
        pairs = [(found.t, expected.t), (found.y, expected.y), (found.sol(at), expected.sol(at))]
        for x, y in [*pairs, *zip(found.t_events + found.y_events, expected.t_events + expected.y_events)]:
            assert_allclose(x, y, 1e-6, 1e-7, strict=True)


def test_derivatives_are_right_where_the_solution_is_at_rest():
    def final(start, push):
        return solve_ivp(lambda t, y: -3 * np.sin(y) + push**2 * np.sin(40 * t), (0, 2), [start], **TIGHT).y[0, -1]

    def both(x):
        return final(x[0], x[1])

    forced = (3 * np.sin(80) - 40 * np.cos(80) + 40 * np.exp(-6)) / 1609
    gradient, curvature = tj.jvp(tj.grad(both), (np.zeros(2),), (np.array([0.0, 1.0]),))
    assert_allclose([gradient, curvature], [[np.exp(-6), 0], [0, 2 * forced]], 1e-7, 1e-12)


def test_times_and_events_have_derivatives():
    def ground(t, y):
        return y[0]

    ground.terminal = True

    def flight(p):
        start, gravity, height, look = p
        found = solve_ivp(lambda t, y: [y[1], -gravity], (start, 9), [height, 0], events=ground, dense_output=True)
        return np.array([found.t_events[0][0], found.y_events[0][0, 1], found.t[-1], found.sol(look)[0]])

    def exact(p):
        start, gravity, height, look = p
        fall = np.sqrt(2 * height / gravity)
        return np.array([start + fall, -gravity * fall, start + fall, height - gravity * (look - start) ** 2 / 2])

    p = np.array([1.0, 10.0, 5.0, 1.5])
    assert_allclose(tj.jacobian(flight)(p), tj.jacobian(exact)(p), 1e-9, 1e-9)


def test_a_jump_that_moves_with_a_parameter_counts_and_a_failed_solve_has_no_derivative():
    def total(level, stop, growth):
        def rates(t, y):
            return [2.0 if y[0] < level else 0.5, y[0] + (t < stop) + (t < 1.7), growth * y[2] ** 2]

        return solve_ivp(rates, (0, 2), [0.0, 0.0, 1.0], t_eval=[2.0], **TIGHT).y[1].sum()

    gradient = tj.grad(total, (0, 1))
    assert_allclose(gradient(1.0, 1.3, 0.0), [1.125, 1.0], 1e-7)
    assert_allclose(gradient(1.0, 2.0, 0.0), [1.125, 0.0], 1e-7)  # it jumps at the very end
    with pytest.raises(tj.CompileError, match="coincide"):
        gradient(1.0, 1.7, 0.0)
    with pytest.raises(RuntimeError, match=r"failed at t = 0\.99") as caught:
        gradient(1.0, 1.3, 1.0)
    assert "solve_ivp(rates" in str(caught.traceback[-1].statement)


def test_an_event_at_a_jump_moves_as_it_does_before_it():
    def low(t, y):
        return y[0] - 0.5

    def empty(t, y):
        return y[0]

    def draining(k):
        def rates(t, y):
            return [-k if y[0] > 0.5 else -2 * k if y[0] > 0 else -0.1 * k, 1.0]

        found = solve_ivp(rates, (0, 9), [1.0, 0.0], events=[low, empty], rtol=1e-9, atol=1e-11)
        return np.array([found.t_events[0][0], found.y_events[0][0, 1], found.t[-1], found.y[1, -1]])

    empty.terminal = True
    derivatives = tj.jit(lambda k: tj.jvp(draining, (k,), (1.0,))[1])
    for k in (1.0, 0.7, 2.3, 3.1):
        assert_allclose(derivatives(k) * k * k, [-0.5, -0.5, -0.75, -0.75], 1e-6)


def test_a_delayed_table_has_its_jumps_after_many_equal_entries():
    rain = np.repeat([0.0, 1.0], [900, 10])

    def stored(lag):
        return solve_ivp(lambda t, y: [rain[int(t - lag)]], (1, 908), [0.0]).y[0, -1]

    assert_allclose(tj.jvp(stored, (0.3,), (1.0,))[1], -1)


def test_a_function_that_pins_its_state_gets_a_warning():
    def final(edge):
        def rates(t, y):
            y[0] = edge
            return [0.0, y[0]]

        return solve_ivp(rates, (0, 1), [1.0, 0.0], t_eval=[1.0]).y[:, 0]

    compiled = tj.jit(final)
    assert_allclose(compiled(1.0), final(1.0))
    with pytest.warns(RuntimeWarning, match="changes its `y`"):
        compiled(2.0)


def test_odeint_turns_stiff_and_sparse_for_a_large_system():
    def heat(u0, rate, most):
        def change(u, t):
            edged = np.pad(u, 1)
            return rate * (edged[2:] - 2 * u + edged[:-2])

        return odeint(change, u0, [0, 0.1, 0.3], mxstep=most)

    n, compiled = 3000, tj.jit(heat)
    mode, rate = np.sin(np.pi * np.arange(1, n + 1) / (n + 1)), float(n + 1) ** 2
    decay = 4 * rate * np.sin(np.pi / (2 * n + 2)) ** 2
    assert_allclose(compiled(mode, rate, 0), np.outer(np.exp(-decay * np.array([0, 0.1, 0.3])), mode), atol=1e-7)
    with pytest.warns(integrate.ODEintWarning):
        assert not compiled(mode, rate, 1)[1:].any()


def test_a_stiff_solve_has_the_equations_derivative():
    def final(rate):
        return solve_ivp(lambda t, y: [-rate * y[0], 1e6 * (y[0] - y[1])], (0, 2), [1, 1], "BDF", **TIGHT).y[1, -1]

    assert_allclose(tj.grad(final)(0.5), np.exp(-1) * (1e6 / (1e6 - 0.5) ** 2 - 2e6 / (1e6 - 0.5)), 1e-7)


def test_rates_that_python_computes_get_a_jacobian_by_differences():
    def final(y0):
        return solve_ivp(lambda t, y: tj.callback(lambda y: -1e5 * (y - 2), y, y), (0, 1), y0, "Radau").y[:, -1]

    assert_allclose(tj.jit(final)(np.zeros(2)), [2, 2], 1e-6)
