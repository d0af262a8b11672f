"""Derivatives by short floats are as accurate as those by float64, however many terms meet in them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tanjit as tj

N = 200_000


def element_in_a_loop(w, x):
    total = x[0, 0] * 0
    for i in range(len(x)):
        total += w[i % 2] * x[i, 0] + w[2] * x[i, 1]
    return total


def number_in_a_loop(w, x):
    scale, total = w[0] * w[1], 0.0
    for i in range(len(x)):
        if x[i, 0].real > 0:
            total += float(abs(scale * x[i, 0]))
    return total


def clock(w, x):
    t, total = w[0], x[0, 0] * 0
    for i in range(len(x)):
        total += t * x[i, 0]
        t += w[1] - 1
    return total


def array_in_each_step(w, x):
    total = 0.0
    for row in x:
        total += np.sum(w * row)
    return total


def intermediate_in_each_step(w, x):
    squares, state, k = w * w, np.zeros_like(w), 0
    while k < len(x):
        state += squares * x[k]
        k += 1
    return state.sum()


def state_updated_in_place(w, x):
    state, total = w.copy(), 0.0
    for row in x:
        total += np.sum(state * row)
        state[0] *= 1
    return total


def state_made_anew(w, x):
    state, total = w * 1, 0.0
    for row in x:
        total += np.sum(state * row)
        state = state + (w - 1)
    return total


def swapped_buffers(w, x):
    u, v, total = w.copy(), w * 2, 0.0
    for row in x:
        total += np.sum(u * row)
        u, v = v, u
    return total


def arrays_in_a_list(w, x):
    layers, total = [w * (k + 1) for k in range(int(w[0].real) + 1)], 0.0
    for i in range(len(x)):
        total += np.sum(layers[i % len(layers)] * x[i])
    return total


def numbers_in_a_list(w, x):
    items, total = [item for item in w if item.real > 0], 0.0
    for i in range(len(x)):
        total += items[i % len(items)] * x[i, 0]
    return total


def recursion(w, x):
    def part(low, high):
        return w[0] * x[low, 0] if high - low == 1 else part(low, (low + high) // 2) + part((low + high) // 2, high)

    return part(0, len(x))


def scatter(w, x):
    bins = np.zeros_like(w)
    np.add.at(bins, np.arange(len(x)) % 2, w[0] * x[:, 0])
    return bins.sum()


def broadcast(w, x):
    return np.sum(x * w)


def broadcast_view(w, x):
    return np.sum(np.broadcast_to(w, x.shape) * x)


def broadcast_round_a_middle_axis(w, x):
    return np.sum(x.reshape(-1, len(w), 2) * w[:, None])


def gather(w, x):
    return np.sum(w[np.arange(len(x)) % 3] * x[:, 0])


def matrix_times_vector(w, x):
    return np.sum(x @ w)


def mapped(w, x):
    return np.sum(tj.vmap(lambda row: np.sum(w * row))(x))


PROGRAMS = [
    element_in_a_loop,
    number_in_a_loop,
    clock,
    array_in_each_step,
    intermediate_in_each_step,
    state_updated_in_place,
    state_made_anew,
    swapped_buffers,
    arrays_in_a_list,
    numbers_in_a_list,
    recursion,
    scatter,
    broadcast,
    broadcast_view,
    broadcast_round_a_middle_axis,
    gather,
    matrix_times_vector,
    mapped,
]


def check(derivative, dtype, width=6, rows=N, rtol=1e-5):
    w, x = np.ones(width, dtype), np.full((rows, width), 0.1, dtype)
    wide = np.result_type(dtype, float)
    found = derivative(w, x)
    assert found.dtype == dtype
    assert_allclose(found, derivative(w.astype(wide), x.astype(wide)), rtol=rtol)


@pytest.mark.parametrize("f", PROGRAMS)
@pytest.mark.parametrize("width", [3, 6], ids=["small", "any-size"])
def test_a_gradient_by_float32(f, width):
    check(tj.grad(f), np.float32, width)


@pytest.mark.parametrize(
    "f",
    [
        element_in_a_loop,
        number_in_a_loop,
        array_in_each_step,
        intermediate_in_each_step,
        scatter,
        broadcast,
        gather,
        matrix_times_vector,
    ],
)
def test_forward_mode_in_float32(f):
    check(tj.jacfwd(f), np.float32)


@pytest.mark.parametrize("f", [element_in_a_loop, array_in_each_step, broadcast, gather])
def test_a_gradient_by_float16_or_complex64(f):
    check(tj.grad(f), np.float16, rows=5000, rtol=2e-3)
    check(tj.grad(lambda w, x: f(w, x).real), np.complex64)


@pytest.mark.parametrize("f", [element_in_a_loop, broadcast, gather])
def test_a_hessian_in_float32(f):
    check(tj.hessian(lambda w, x: f(w * w * w[::-1], x)), np.float32)


@pytest.mark.parametrize(
    "f", [element_in_a_loop, number_in_a_loop, array_in_each_step, broadcast, gather, matrix_times_vector]
)
def test_a_gradient_by_float32_on_xla(f):
    pytest.importorskip("jax")
    check(tj.jit(tj.grad(f), backend="xla"), np.float32, rows=50_000)


def test_an_operand_of_a_solver_in_each_step():
    def f(w, x):
        matrix, total = np.diag(w), 0.0
        for row in x:
            total += np.linalg.solve(matrix, row)[0]
        return total

    check(tj.grad(f), np.float32, rows=20_000)


@pytest.mark.parametrize("f", [broadcast, array_in_each_step])
def test_code_for_a_short_sum_is_not_used_for_a_long_one(f):
    gradient = tj.grad(f)
    check(gradient, np.float32, rows=10)
    check(gradient, np.float32)


def test_a_sum_that_numpy_takes_in_pairs_is_as_accurate():
    x = np.full((N, 5), 0.1, np.float32)
    for f in (lambda x: x.T.copy().sum(1), lambda x: np.ascontiguousarray(x.T).mean(-1)):
        assert_allclose(tj.jit(f)(x), f(x), rtol=1e-6)


def test_elementwise_gradients_and_short_sums_stay_in_float32():
    def f(w, bias, x):
        y = np.tanh(x @ w + bias)
        for _ in range(1000):
            y[:] = np.sin(y)
        return y[0, 0]

    args = np.ones((20, 20), np.float32), np.ones(20, np.float32), np.ones((100, 20), np.float32)
    text = str(tj.code_typed(tj.grad(f, (0, 1)), *args))
    assert "float32[" in text
    assert "float[" not in text
