import numpy as np
import pytest
from numpy.testing import assert_allclose

import tanjit as tj

X = np.linspace(0.2, 1.6, 7)


def with_rule(f, forward, backward):
    ruled = tj.custom_vjp(f)
    ruled.defvjp(forward, backward)
    return ruled


def test_a_rule_replaces_the_derivative_and_not_the_value():
    clipped = with_rule(lambda x: x, lambda x: (x, None), lambda _, g: (np.clip(g, -1.0, 1.0),))
    assert tj.value_and_grad(lambda x: 5.0 * clipped(x))(2.0) == (10.0, 1.0)
    assert tj.jit(lambda x: 5.0 * clipped(x))(2.0) == clipped(10.0) == 10.0


def test_a_rule_gives_a_callback_its_derivative_inside_a_loop():
    def wave(x, gain):
        return gain["g"] * tj.callback(np.sin, x, x)

    ruled = with_rule(
        wave,
        lambda x, gain: (wave(x, gain), (np.cos(x) * gain["g"], np.sin(x))),
        lambda saved, g: (g * saved[0], {"g": np.sum(g * saved[1])}),
    )

    def chain(f, x, gain):
        for _ in range(3):
            x[1:] = f(x, gain)[:-1]
        return np.sum(x**2)

    found = tj.grad(chain, (1, 2))(ruled, X, {"g": 1.3})
    expected = tj.grad(chain, (1, 2))(lambda x, gain: gain["g"] * np.sin(x), X, {"g": 1.3})
    assert_allclose(found[0], expected[0])
    assert_allclose(found[1]["g"], expected[1]["g"])


def test_a_stopped_value_is_a_constant():
    def loss(x, scale):
        return doubled(x) * tj.stop_gradient(scale) + np.sum(tj.stop_gradient((X * x,))[0])

    doubled = with_rule(lambda x: x, lambda x: (x, None), lambda _, g: (2 * g,))
    assert tj.grad(loss, (0, 1))(3.0, 5.0) == (10.0, 0.0)


def test_a_second_derivative_goes_through_arguments_and_results():
    def forward(x):
        y = np.exp(x * x)
        return y, (x, y)

    ruled = with_rule(lambda x: np.exp(x * x), forward, lambda saved, g: (2 * saved[0] * saved[1] * g,))
    assert tj.grad(tj.grad(ruled))(0.5) == pytest.approx(3 * np.exp(0.25))


def test_a_second_derivative_through_another_residual_is_refused():
    ruled = with_rule(np.sin, lambda x: (np.sin(x), np.cos(x)), lambda derivative, g: (derivative * g,))
    assert tj.grad(ruled)(0.5) == np.cos(0.5)
    with pytest.raises(tj.CompileError, match="residual"):
        tj.grad(tj.grad(ruled))(0.5)


@pytest.mark.parametrize(
    ("backward", "error"),
    [(lambda _, g: g, TypeError), (lambda _, g: (np.sum(g),), TypeError), (lambda _, g: (g[1:],), ValueError)],
)
def test_a_rule_that_gives_the_wrong_shape_is_an_error(backward, error):
    ruled = with_rule(lambda x: x, lambda x: (x, None), backward)
    with pytest.raises(error, match="backward rule"):
        tj.grad(lambda x: np.sum(ruled(x)))(X)


def test_a_rule_that_is_given_later_takes_effect():
    ruled = tj.custom_vjp(lambda x: x * x)
    derivative = tj.grad(ruled)
    assert derivative(3.0) == 6.0
    ruled.defvjp(lambda x: (x * x, None), lambda _, g: (g,))
    assert derivative(3.0) == 1.0


@tj.custom_jvp
def opaque_exp(x):
    return tj.callback(np.exp, x, x)


@opaque_exp.defjvp
def _(primals, tangents):
    y = opaque_exp(*primals)
    return y, y * tangents[0]


@pytest.mark.parametrize("outer", [tj.grad, tj.jacfwd])
@pytest.mark.parametrize("inner", [tj.grad, tj.jacfwd])
def test_a_rule_that_calls_its_function_serves_the_next_derivative_too(outer, inner):
    assert outer(inner(lambda x: opaque_exp(2 * x)))(0.3) == pytest.approx(4 * np.exp(0.6))


def test_a_custom_jvp_may_hand_its_tangent_to_a_callback():
    cube = tj.custom_jvp(lambda x: tj.callback(lambda x: x**3, x, x))
    cube.defjvp(lambda xs, ts: (cube(*xs), tj.callback(lambda x, t: 3 * x**2 * t, xs[0], xs[0], ts[0])))
    x = np.arange(6.0)
    np.testing.assert_allclose(tj.jacfwd(cube)(x), np.diag(3 * x**2))
    with pytest.raises(tj.CompileError, match="no derivative"):
        tj.jacrev(cube)(x)
