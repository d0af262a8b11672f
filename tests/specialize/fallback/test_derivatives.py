"""A call into Python has no derivative, and none is lost in it without an error."""

import io
import struct
import zlib

import numpy as np
import pytest
from in_python import LOG, note, sourceless
from numpy.testing import assert_allclose

import tanjit as tj

order_of = sourceless(np.argsort)
square = sourceless(np.square)
X = np.array([3.0, 1.0, 2.0])


def ranked(x):
    weights = square(np.arange(3.0))
    note(x)
    return np.sum(x[order_of(x)] ** 2 * weights)


@pytest.mark.parametrize(
    "derivative",
    [
        tj.grad(ranked),
        tj.jacfwd(ranked),
        tj.jacrev(ranked),
        lambda x: np.diag(tj.hessian(ranked)(x)) * x,
        lambda x: tj.vmap(tj.grad(ranked))(x[None])[0],
        tj.jit(lambda x: tj.vjp(ranked, x)[1](1.0)[0]),
    ],
)
def test_ints_and_independent_floats_from_python_are_constants(derivative):
    LOG.taken()
    assert_allclose(derivative(X), [24.0, 0.0, 4.0])
    assert len(LOG.taken()) == 1


def through_a_float(x):
    return square(x).sum()


def through_bytes(x):
    return struct.unpack("d", x[:1].tobytes())[0]


def through_a_write(x):
    y = x.copy()
    sourceless_fill(y, 0.0 + x[0])
    return y.sum()


def through_an_object(x):
    file = io.BytesIO()
    file.write(x.tobytes())
    return np.frombuffer(file.getvalue())[0]


def through_a_list(x):
    items = [x[0]]
    sourceless_append(items, 1.0)
    return items[0]


sourceless_fill, sourceless_append = sourceless(np.ndarray.fill), sourceless(list.append)


@pytest.mark.parametrize("f", [through_a_float, through_bytes, through_a_write, through_an_object, through_a_list])
def test_a_lost_derivative_is_refused(f):
    assert tj.jit(f)(X) == f(X)
    for derivative in (tj.grad(f), lambda x: tj.jvp(f, (x,), (x,))):
        with pytest.raises(tj.CompileError, match=r"(?s)has no derivative.*custom_vjp"):
            derivative(X)


def test_floats_in_an_opaque_part_of_an_argument_are_not_taken_for_constants():
    params = {"gain": 2.0, "masked": np.ma.array([1.0, 2.0], mask=[0, 1])}
    with pytest.raises(tj.CompileError, match="has no derivative"):
        tj.grad(lambda p: p["gain"] * p["masked"].sum())(params)
    assert tj.grad(lambda gain, masked: gain * masked.sum())(2.0, params["masked"]) == 1.0


def test_the_remedies_work():
    cubed = tj.custom_vjp(lambda x: square(x) * x)
    cubed.defvjp(lambda x: (square(x) * x, x), lambda x, g: (3 * square(x) * g,))
    assert tj.grad(cubed)(2.0) == 12.0
    assert tj.grad(lambda x: x * zlib.crc32(b"") + x * square(tj.stop_gradient(x)))(2.0) == 4.0


def test_a_jacobian_replays_the_calls_inside_a_try_once():
    def f(x):
        try:
            gain = square(1.5)
        except ValueError:
            gain = 0.0
        return gain * x * square(2.0)

    assert_allclose(tj.jacobian(f)(X), 9 * np.eye(3))


def test_a_cache_that_goes_by_a_hash_does_not_hide_a_derivative():
    cache = {hash(X.tobytes()): X.sum()}
    with pytest.raises(tj.CompileError, match="hashed"):
        tj.grad(lambda x: cache[hash(x.tobytes())])(X)
