"""The loops that the passes choose. The random nests hold their results against Python."""

import numpy as np
import pytest
from oracle import agree, check_gradient, uniform

import tanjit as tj
from tanjit.api.compiled import optimized
from tanjit.backends.cpu.engine import engine
from tanjit.core import ops


def statements(op, f, *args):
    compiled = f if hasattr(f, "signatures") else tj.jit(f)
    return [s for s in optimized(compiled._specialize(args, {})).walk() if s.op is op]


def outer_loops(f, *args):
    return [s for s in statements(ops.LOOP, f, *args) if any(x.op is ops.LOOP for x in s.regions[0].statements)]


def product(a, b):
    c = np.zeros((len(a), b.shape[1]))
    for i in range(len(a)):
        for j in range(b.shape[1]):
            for k in range(len(b)):
                c[i, j] += a[i, k] * b[k, j]
    return c


def test_three_loops_of_a_matrix_product_go_to_blas():
    args = uniform(20, 30), uniform(30, 25)
    assert len(statements(ops.GEMM, product, *args)) == 1
    agree(product, args, (uniform(3, 0), uniform(0, 2)))


def test_two_sweeps_of_a_large_matrix_share_each_row():
    def normal(a, x):
        return (a @ x) @ a

    args = uniform(403, 300), uniform(300)
    jammed, remainder = outer_loops(normal, *args)
    assert [sum(s.op is ops.LOOP for s in loop.regions[0].statements) for loop in (jammed, remainder)] == [2, 2]
    np.testing.assert_allclose(tj.jit(normal)(*args), normal(*args), 1e-11, 1e-11)


def test_a_shadow_is_not_zeroed_before_it_is_filled():
    derivative = tj.grad(lambda x: np.sum(np.sin(x)))
    assert len(statements(ops.WRITE, derivative, uniform(50))) == 1
    assert not statements(ops.ACCUMULATE, derivative, uniform(50))


def test_the_adjoint_of_independent_iterations_has_no_tape_and_walks_upwards():
    def energy(x):
        total = 0.0
        for i in range(len(x)):
            total += np.exp(x[i]) if x[i] > 0 else x[i] ** 2
        return total

    derivative = tj.grad(energy)
    assert not statements(ops.PUSH, derivative, uniform(50))
    updates = statements(ops.ACCUMULATE, derivative, uniform(50))
    assert {tuple(s.operands[2].form.terms.values()) for s in updates} == {(1,)}
    check_gradient(energy, uniform(50))


def test_a_loop_that_may_raise_keeps_its_direction():
    def backwards(x, picks, out):
        for i in range(len(out) - 1, -1, -1):
            out[i] = x[picks[i]]

    agree(backwards, (uniform(9), np.array([0, 1, 2, 3, 40, 5, 6, 7, 8]), np.zeros(9)), raises=IndexError)


@pytest.mark.parametrize(("rows", "buffers"), [(8, 1), (200, 2)])
def test_a_column_that_many_rows_share_is_gathered_once(rows, buffers):
    assert len(statements(ops.ALLOC, lambda a, b: a * b[:, 1], uniform(rows, 50), uniform(50, 9))) == buffers


def waves(h, steps):
    u = np.zeros_like(h)
    for _ in range(steps):
        u[1:-1] -= 0.1 * (h[2:] - h[:-2] + u[1:-1] * (u[2:] - u[:-2]))
        flux = h * u
        u[:, 0] = u[:, 1]
        h[1:-1, 1:-1] -= 0.1 * (flux[2:, 1:-1] - flux[:-2, 2:])
    return np.sum(h**2)


def test_a_step_passes_over_its_arrays_once_and_stores_no_whole_temporary():
    h = 1 + 0.1 * uniform(403, 300)
    (step,) = (s for s in outer_loops(waves, h, 3) if not s.marks.independent and s.body.depth == 1)
    assert [s.op for s in step.body.statements].count(ops.LOOP) == 1
    compiled, engine().peak_bytes.value = tj.jit(waves), 0
    compiled(h.copy(), 3)
    assert engine().peak_bytes.value < 1.6 * h.nbytes
    for rows in (403, 64, 9, 5):  # one version, with many tiles or with less than one
        np.testing.assert_allclose(compiled(h[:rows].copy(), 3), waves(h[:rows].copy(), 3), 1e-13)
    direction = uniform(403, 300, seed=1)
    pushed = tj.jvp(lambda h: waves(h, 3), (h,), (direction,))[1]
    np.testing.assert_allclose(np.sum(tj.grad(waves)(h, 3) * direction), pushed, 1e-10)


def periodic(u):
    around = np.roll(u, 1, 0) + np.roll(u, (-1, 2), (0, 1)) * np.roll(np.abs(u), -1, 1) ** 2
    return np.sum(np.sin(around) * u)


def test_rolls_by_a_few_places_are_fused():
    u, direction = uniform(6, 75), uniform(6, 75, seed=1)
    assert not statements(ops.ALLOC, periodic, u)
    agree(periodic, (u,), (uniform(5, 5),), (uniform(1, 60),), (np.asfortranarray(uniform(70, 9)),))
    gradient, step = tj.grad(periodic), 1e-6
    along = (periodic(u + step * direction) - periodic(u - step * direction)) / (2 * step)
    np.testing.assert_allclose([np.sum(gradient(u) * direction), tj.jvp(periodic, (u,), (direction,))[1]], along, 1e-7)
    np.testing.assert_allclose(tj.vmap(gradient)(np.stack([u, direction] * 6))[:2], [gradient(u), gradient(direction)])


def test_a_fused_roll_has_its_sparsity_and_its_typed_ir():
    def step(u):
        return np.roll(u, -2) * u

    u = uniform(60)
    found = tj.jacobian(step, sparse=True)(u)
    assert found.nnz == 2 * len(u)
    np.testing.assert_allclose(found.toarray(), tj.jacobian(step)(u))
    typed = tj.code_typed(step, u)
    assert "core.rotate" in str(typed)
    for run in (tj.ir.func(typed), tj.jit(tj.ir.func(typed))):
        np.testing.assert_array_equal(run(None, u), step(u))


def test_of_zeros_whose_inside_is_overwritten_only_the_border_is_filled():
    def smoothed(u):
        new = np.zeros_like(u)
        new[2:, 1:-1] = u[2:, 2:] + u[:-2, :-2]
        return new

    u = uniform(300, 300)
    assert not any("zeroed" in s.attributes for s in statements(ops.ALLOC, smoothed, u))
    assert len(outer_loops(smoothed, u)) == 1
    agree(smoothed, (u,), (uniform(5, 6),))


def test_a_stepper_on_one_axis_swaps_its_buffers_and_an_error_finds_the_argument_up_to_date():
    def f(u, picks):
        for t in range(9):
            u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2]) + (0 if picks is None else u[picks[t]])

    steps = outer_loops(f, uniform(5000), None)
    assert [sum(x.is_memory for x in s.results) for s in steps] == [1]
    agree(f, (uniform(5000), None))
    agree(f, (uniform(5000), np.arange(9) * 1000), raises=True)
