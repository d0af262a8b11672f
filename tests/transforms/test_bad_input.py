"""An error says what was expected, and a derivative never changes the caller's arrays."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tanjit as tj

X = np.linspace(1, 2, 6)


@pytest.mark.parametrize(
    ("f", "found"),
    [
        (lambda x: 2 * x, "an array of rank 1"),
        (lambda x: x[:1], "an array of rank 1"),
        (lambda x: (x[0], x[1]), "a tuple"),
        (lambda x: None, "None"),
        (lambda x: 1j * x[0], "complex"),
    ],
)
@pytest.mark.parametrize("transform", [tj.grad, tj.hessian])
def test_a_result_that_is_not_one_real_number(transform, f, found):
    with pytest.raises(TypeError, match=f"one real number, and it is (a )?{found}"):
        transform(f)(X)


def scaled(p):
    return p["scale"] * p["x"]


@pytest.mark.parametrize(
    ("tangents", "error", "message"),
    [
        ((), TypeError, "one tangent for each of 1 arguments, and got 0"),
        ({"scale": 1.0, "x": X}, TypeError, "a tuple of tangents"),
        (((1.0, X),), TypeError, r"a tuple of 2, where a dict with \['scale', 'x'\] was expected"),
        (({"x": X},), TypeError, r"a dict with \['x'\], where a dict with \['scale', 'x'\] was expected"),
        (({"scale": 1.0, "x": 1.0},), TypeError, "a float, where an array of rank 1 was expected"),
        (({"scale": X, "x": X},), TypeError, "an array of rank 1, where a float was expected"),
        (({"scale": 1.0, "x": X[1:]},), ValueError, "an extent of 5, where 6 was expected"),
        (({"scale": 1.0, "x": X[:1]},), ValueError, "an extent of 1, where 6 was expected"),
        (({"scale": 1j, "x": X},), TypeError, "is complex, where a real value was expected"),
    ],
)
def test_a_tangent_of_the_wrong_structure_or_shape(tangents, error, message):
    with pytest.raises(error, match=message):
        tj.jvp(scaled, ({"scale": 2.0, "x": X},), tangents)


def test_a_cotangent_or_a_direction_of_the_wrong_shape():
    with pytest.raises(ValueError, match="the cotangent has an extent of 5, where 6 was expected"):
        tj.vjp(lambda x: x * x, X)[1](X[1:])
    with pytest.raises(ValueError, match="an extent of 5, where 6 was expected"):
        tj.hvp(lambda x: x @ x)(X, X[1:])


@pytest.mark.parametrize(
    ("backward", "error", "message"),
    [
        (lambda x, bar: (bar[1:],), ValueError, "an extent of 5, where 6 was expected"),
        (lambda x, bar: (np.sum(bar),), TypeError, "where an array of rank 1 was expected"),
        (lambda x, bar: bar, TypeError, "an array of rank 1, where a tuple of 1 was expected"),
        (lambda x, bar: (bar, bar), TypeError, "a tuple of 2, where a tuple of 1 was expected"),
    ],
)
def test_a_backward_rule_that_gives_the_wrong_shape(backward, error, message):
    @tj.custom_vjp
    def doubled(x):
        return 2 * x

    doubled.defvjp(lambda x: (2 * x, x), backward)
    with pytest.raises(error, match=f"backward rule of `doubled`.*{message}"):
        tj.grad(lambda x: np.sum(doubled(x)))(X)


@pytest.mark.parametrize(
    ("rule", "error", "message"),
    [
        (lambda xs, ts: (2 * xs[0], ts[0][1:]), ValueError, "an extent of 5, where 6 was expected"),
        (lambda xs, ts: (2 * xs[0], np.sum(ts[0])), TypeError, "where an array of rank 1 was expected"),
        (lambda xs, ts: 2 * ts[0], TypeError, "must return a pair"),
    ],
)
def test_a_tangent_rule_that_gives_the_wrong_shape(rule, error, message):
    @tj.custom_jvp
    def doubled(x):
        return 2 * x

    doubled.defjvp(rule)
    with pytest.raises(error, match=f"rule of `doubled`.*{message}"):
        tj.grad(lambda x: np.sum(doubled(x)))(X)


def test_an_error_in_a_backward_rule_reaches_the_caller():
    @tj.custom_vjp
    def doubled(x):
        return 2 * x

    def backward(x, cotangent):
        raise NotImplementedError("no rule yet")

    doubled.defvjp(lambda x: (2 * x, x), backward)
    with pytest.raises(NotImplementedError, match="no rule yet"):
        tj.grad(lambda x: np.sum(doubled(x)))(X)


def test_vmap_axes_that_do_not_fit():
    with pytest.raises(ValueError, match="axes of one length, and got 6 and 5"):
        tj.vmap(lambda a, b: a * b)(X, X[1:])
    with pytest.raises(ValueError, match="1 in_axes for 2 arguments"):
        tj.vmap(lambda a, b: a * b, in_axes=(0,))(X, X)


def scribble(x, work):
    work["buffer"] += x
    x *= work["buffer"]
    return np.sum(x)


@pytest.mark.parametrize(
    "derivative",
    [
        tj.grad(scribble),
        tj.jacfwd(scribble),
        tj.jacrev(scribble),
        tj.hessian(scribble),
        tj.grad(tj.checkpoint(scribble)),
        lambda x, work: tj.hvp(scribble)(x, x, work),
        lambda x, work: tj.jvp(scribble, (x, work), (x, work)),
        lambda x, work: tj.vjp(scribble, x, work)[1](1.0),
    ],
)
def test_no_derivative_changes_the_callers_arrays(derivative):
    x, work = X.copy(), {"buffer": X.copy()}
    derivative(x, work)
    assert_array_equal([x, work["buffer"]], [X, X])


def test_a_derivative_that_raises_midway_changes_nothing():
    x, work = X.copy(), {"buffer": X.copy()}
    with pytest.raises(IndexError):
        tj.grad(lambda x, work, k: scribble(x, work) + x[k])(x, work, 6)
    assert_array_equal([x, work["buffer"]], [X, X])
