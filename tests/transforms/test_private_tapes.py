"""Independent iterations have independent derivatives, each with a tape of its own."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import uniform

import tanjit as tj
from tanjit.api.compiled import optimized
from tanjit.core import ops


def fixed_points(x):
    total = 0.0
    for k in range(len(x)):
        y, change = 1.0, 1.0
        while change > 1e-13:
            new = math.log(2 + x[k] * y)
            change, y = abs(new - y), new
        total += y * y
    return total


def ensemble(x):
    """Small arrays, a complex number and a branch on the tape."""
    total = 0.0
    for k in range(len(x)):
        y, z = np.array([x[k], 0.5]), 1j
        for _ in range(100):
            y, z = y + 0.1 * np.sin(y[::-1]) * x[0], z * np.exp(0.1j * y[0])
            if y[0] > 1.0:
                y = y * y[1] / 2
        total += y[0] * z.real
    return total


def relaxed_in_place(x):
    """The inner loops read what they and later steps overwrite."""
    u, out = x.copy(), np.zeros_like(x)
    for _ in range(3):
        for k in range(len(u)):
            while u[k] * u[k] > 0.01:
                u[k] = 0.6 * math.sin(u[k])
            out[k] = u[k] * x[k]
        u += x + out
    return np.sum(u * u)


def on_a_grid(x):
    grid, total = np.outer(x[:9], x), 0.0
    for i in range(len(grid)):
        for j in range(len(x)):
            y = grid[i, j] + x[i]
            while y > 0.05:
                y = 0.7 * math.tanh(y)
            total += y
    return total


def reverse_loops(f, *args):
    program = optimized(tj.grad(f)._specialize(args, {}))
    return [s for s in program.walk() if s.op is ops.LOOP and any(x.op is ops.LIST for x in s.body.statements)]


@pytest.mark.parametrize("f", [fixed_points, ensemble, relaxed_in_place, on_a_grid])
def test_the_reverse_loop_runs_on_lanes_and_agrees_with_forward_mode(f):
    x = np.abs(uniform(1003)) + 0.1
    direction = np.cos(np.arange(len(x)))
    assert [s.marks.vector for s in reverse_loops(f, x)] == [True]
    assert_allclose(tj.grad(f)(x) @ direction, tj.jvp(f, (x,), (direction,))[1], 1e-10)


def test_the_reverse_loop_has_threads():
    assert [s.marks.parallel for s in reverse_loops(fixed_points, np.ones(5000))] == [True]


def test_an_iteration_that_needs_the_one_before_shares_the_tape():
    def chained(x):
        u = x.copy()
        for k in range(1, len(u)):
            while u[k] > 0.05:
                u[k] = 0.7 * math.tanh(u[k] + 0.01 * u[k - 1])
        return np.sum(u)

    assert not reverse_loops(chained, np.ones(5000))
