"""What the passes leave of a program."""

import numpy as np
import pytest
from oracle import source_of, uniform

import tanjit as tj
from tanjit.api.compiled import optimized
from tanjit.core import ops


def count(op, f, *args):
    compiled = f if hasattr(f, "signatures") else tj.jit(f)
    return sum(s.op is op for s in optimized(compiled._specialize(args, {})).walk())


@pytest.mark.parametrize(
    ("f", "buffers"),
    [
        (lambda x, y: np.sum(np.exp(x) * y + 1), 0),
        (lambda x, y: np.tanh(x * y + 2 * x) - y, 1),
        (lambda x, y: np.where(x > 0, x, y)[:, None] * y, 2),
        (lambda x, y: np.add(x[2:] + x[:-2], x[1:-1], out=y[1:-1]), 0),
        (lambda x, y: np.multiply(x, np.sin(x), out=x), 0),
        (lambda x, y: np.sum((x[:, None] - y) ** 2, axis=1), 1),
    ],
    ids=source_of,
)
def test_fusion_leaves_no_temporaries(f, buffers):
    assert count(ops.ALLOC, f, uniform(50), uniform(50, seed=1)) <= buffers


def test_the_gradient_of_a_fused_expression_allocates_only_itself():
    assert count(ops.ALLOC, tj.grad(lambda x: np.sum((x - 1) ** 2)), uniform(50)) == 1


def test_a_product_takes_a_copy_whose_original_a_loop_has_since_changed():
    def f(x):
        a = 2 * x
        old = a.copy()
        for i in range(1, len(a)):
            a[i, 0] = a[i - 1, 0] + 1
        return old @ x + a

    x = np.arange(1600.0).reshape(40, 40)
    np.testing.assert_array_equal(tj.jit(f)(x), f(x))


def triangle(a, x, n):
    for i in range(1, n):
        for j in range(i):
            x[i] -= a[i, j] * x[j] + a[i - 1, n - 1 - j] + x[-1]


def test_affine_bounds_checks_are_gone():
    args = uniform(9, 9), uniform(9), 9
    assert count(ops.CHECK, triangle, *args) == 0
    assert "check" not in str(tj.code_optimized(triangle, *args))


def test_a_check_that_depends_on_data_stays():
    assert "check" in str(tj.code_optimized(lambda x, picks: x[picks[0]], uniform(9), np.arange(5)))


def test_linear_code_needs_no_tape():
    def diffuse(u, steps):
        for _ in range(steps):
            u[1:-1] = 0.5 * (u[2:] + u[:-2])
        return u.sum()

    assert count(ops.PUSH, tj.grad(diffuse), uniform(50), 10) == 0


def test_a_small_state_lives_in_registers():
    def orbit(x, steps):
        y = np.array([x, 0.0])
        for _ in range(steps):
            y = y + 0.1 * np.array([y[1], -y[0]])
        return y[0]

    assert count(ops.ALLOC, orbit, 1.0, 10) == count(ops.PACK, orbit, 1.0, 10) == 0


def test_a_large_array_statement_is_marked_for_lanes_and_threads():
    text = str(tj.code_optimized(lambda x: np.exp(x), uniform(50)))
    assert "vector" in text and "parallel" in text
