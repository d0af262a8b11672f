"""A step of a stencil is one pass, with narrow indices."""

import numpy as np
import pytest
from on_device import agrees, assert_same, on_device, translated

import tanjit as tj
from tanjit.backends.binding import Binder
from tanjit.backends.gpu.cuda.writer import PTXWriter
from tanjit.backends.gpu.steps import Launch, OnHost

random = np.random.default_rng(0).random


def coupled(u, steps):
    v = 1 - u
    for _ in range(steps):
        uv = u[1:-1, 1:-1] * v[1:-1, 1:-1]
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[1:-1, :-2] - 2 * u[1:-1, 1:-1]) - 0.1 * uv
        v[1:-1, 1:-1] += 0.2 * (v[:-2, 1:-1] + v[1:-1, 2:] - 2 * v[1:-1, 1:-1]) + 0.1 * uv
    return np.sum(u * v)


def copied_back(u, steps):
    new = np.ones_like(u)
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            for j in range(1, u.shape[1] - 1):
                new[i, j] = 0.5 * (u[i - 1, j] + u[i, j + 1] ** 2)
        u[:] = new
    return np.sum(u * u)


def copied_first(u, steps):
    for _ in range(steps):
        old = u.copy()
        u[1:] = old[1:] - 0.1 * old[1:] * (old[1:] - old[:-1])
        u[0, 0] = old[0, 1]
    return np.sum(u * u)


@pytest.mark.parametrize("f", [coupled, copied_back, copied_first])
def test_a_step_is_one_kernel(f):
    u = random((70, 80))
    agrees(f, (u, 5), (u, 0))
    assert_same(on_device(tj.grad(f))(u, 5), tj.grad(f)(u, 5))
    made = translated(f, u, 5)
    (loop,) = (step for step in made.plan[made.program.main].steps if isinstance(step, OnHost) and step.blocks)
    assert sum(isinstance(step, Launch) and step.grid is not None for step in loop.blocks[0].walk()) == 1


def test_copies_that_are_kept_stay_apart():
    def history(u, steps):
        kept = []
        for _ in range(steps):
            kept += [u.copy(), u.copy()]
            u[1:] += 0.5 * u[:-1]
        return kept

    kept = agrees(history, (random(5000), 4))(random(5000), 4)
    assert not np.shares_memory(kept[0], kept[1])


def test_indices_have_32_bits_only_while_the_arrays_allow():
    def difference(a):
        return a[1:, 1:] - a[:-1, :-1]

    small, huge = (np.empty((n, n)) for n in (100, 20_000))
    narrow, wide = (translated(difference, a, dialect=PTXWriter) for a in (small, huge))
    assert "mul i32" in narrow.kernels.text and "mul i32" not in wide.kernels.text
    binder = Binder(narrow.interface, narrow.program)
    assert binder.bind([small], {}) and not binder.bind([huge], {})
