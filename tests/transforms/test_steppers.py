"""Time-steppers that make a new array in each step, and fill it before or after it gets a second name."""

import numpy as np
import pytest
from oracle import check_gradient, uniform

import tanjit as tj
from tanjit.api.compiled import optimized
from tanjit.core import ops

STEPPERS = []


def stepper(f):
    STEPPERS.append(f)
    return f


@stepper
def copied(u, steps):
    for _ in range(steps):
        new = u.copy()
        new[1:-1] += 0.1 * u[1:-1] * (u[2:] - u[:-2])
        u = new
    return np.sum(u * u)


@stepper
def leapfrog(u, steps):
    before = np.sin(u)
    before[0] = u[1] * before[2]
    for _ in range(steps):
        new = np.zeros_like(u)
        new[1:-1] = u[1:-1] - 0.5 * before[1:-1] + 0.1 * u[2:] * before[:-2]
        new[0] = new[1] * new[2]
        new[1:] *= np.cos(new[:-1])
        before, u = u, new
    return u @ before


@stepper
def filled_by_a_loop(u, steps):
    u[0] = u[1] * u[2]
    for _ in range(steps):
        new = np.empty_like(u)
        new[0] = u[0]
        for i in range(1, len(u)):
            new[i] = np.sin(new[i - 1] * u[i])
        u = new
    return np.sum(u * u)


@stepper
def written_in_the_next_step(u, steps):
    for _ in range(steps):
        new = np.sin(u)
        u[1:] = new[:-1] * u[1:]
        new[0] += u @ u
        u = new
    return np.sum(u * u)


@stepper
def the_first_is_written_meanwhile(u, steps):
    first = u = u * 2
    for _ in range(steps):
        new = u * u
        first[1:] = np.sin(first[:-1])
        new[0] = u[1] * u[2]
        u = np.sin(new)
    return u @ first


@stepper
def written_after_a_branch_has_named_it(u, steps):
    for step in range(steps):
        new = np.sin(u)
        either = new if step % 2 else u
        total = either @ either
        new[1:] = np.cos(total) * new[:-1]
        u = new
    return np.sum(u * u)


@stepper
def written_after_an_inner_loop_has_named_it(u, steps):
    for step in range(steps):
        v = new = np.sin(u)
        for _ in range(step % 2):
            v = np.sin(v)
        total = v @ v
        new[:] = np.cos(total * new)
        u = new * v
    return np.sum(u * u)


@stepper
def the_last_is_written_afterwards(u, steps):
    first = u
    for _ in range(steps):
        u = np.sin(u)
    total = u @ u
    u[0] = total
    return total * (u @ first)


@pytest.mark.parametrize("f", STEPPERS)
def test_gradients_match_finite_differences(f):
    for steps in (4, 0):
        check_gradient(f, uniform(7), steps)


@pytest.mark.parametrize("f", STEPPERS[:3])
def test_checkpoints_change_nothing(f):
    args = uniform(7), 23
    np.testing.assert_allclose(tj.jit(tj.grad(f), tape_budget=1)(*args), tj.grad(f)(*args), 1e-12, 1e-300)


def test_second_derivatives_match_finite_differences():
    check_gradient(leapfrog, uniform(7), 3, order=2)


def test_a_step_that_is_filled_first_is_taped_as_it_is():
    program = optimized(tj.jit(tj.grad(copied), tape_budget=1e15)._specialize((uniform(500), 10), {}))
    (push,) = (s for s in program.walk() if s.op is ops.PUSH)
    assert [x.statement for x in push.operands[1:]] == [None]  # the array that the loop carries


def test_the_small_arrays_of_a_recurrence_are_taped_in_one_array():
    def recurrence(x, steps):
        h, c = np.zeros_like(x), x
        for _ in range(steps):
            c = np.tanh(h * x) + 0.5 * c
            h = np.sin(c * h[::-1] + x)
        return np.sum(h)

    x = uniform(14)
    assert "core.push" not in str(tj.code_optimized(tj.grad(recurrence), x, 50))
    np.testing.assert_allclose(tj.grad(recurrence)(x, 50), tj.jacfwd(recurrence)(x, 50), 1e-10)
