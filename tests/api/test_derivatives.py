"""The transforms take their options alike outside compiled code and inside it, and a pullback is never stale."""

import numpy as np
import pytest

import tanjit as tj


@pytest.mark.parametrize("transform", [tj.grad, tj.jacfwd])
def test_argnums_may_be_a_range(transform):
    def derivatives(x, y):
        return transform(lambda a, b: a * b, range(2))(x, y)

    assert derivatives(2.0, 3.0) == tj.jit(derivatives)(2.0, 3.0) == (3.0, 2.0)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: tj.grad(np.sin, 1.5)(x),
        lambda x: tj.jacfwd(np.sin, 1.5)(x),
        lambda x: tj.jvp(np.sin, (x,), (x,), 1.5),
        lambda x: tj.vjp(np.sin, x, argnums=1.5)[0],
    ],
)
def test_argnums_of_another_type_is_a_type_error(f):
    for g in (f, tj.jit(f)):
        with pytest.raises(TypeError, match="argnums must be an int"):
            g(2.0)


@pytest.mark.parametrize("transform", [tj.grad, tj.jacfwd, tj.jacrev, tj.hessian])
def test_argnums_past_the_last_argument_is_a_type_error(transform):
    with pytest.raises(TypeError, match="argnums has 2, but"):
        transform(lambda x: x * x, 2)(2.0)


def test_a_string_is_no_axis():
    with pytest.raises(TypeError, match="integer"):
        tj.vmap(np.sin, in_axes="rows")


def test_a_transform_takes_its_functions_by_keyword():
    root = tj.implicit(solve=np.sqrt, residual=lambda x, a: x * x - a)
    assert tj.grad(root)(4.0) == tj.jacfwd(f=root)(4.0) == 0.25


@pytest.mark.parametrize("other", [1.0, np.inf, np.nan])
def test_a_pullback_notices_a_change_beside_any_other_element(other):
    weights, cotangent = np.array([other, 2.0]), np.array([0.0, 1.0])
    pullback = tj.vjp(lambda x: weights * x, np.ones(2))[1]
    assert pullback(cotangent)[0][1] == 2.0
    weights[1] = 5.0
    with pytest.raises(RuntimeError, match="has changed"):
        pullback(cotangent)
