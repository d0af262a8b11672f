"""Each kind of kernel gives Python's answer, and is the kind that it should be."""

import math

import numpy as np
import pytest
from on_device import agrees, assert_same, on_device, placed

import tanjit as tj
from tanjit.backends.gpu.costs import Occupancy

pytestmark = pytest.mark.both_dialects
random = np.random.default_rng(0).standard_normal
LINE, PLANE, SPACE = (f"a {n}-dimensional kernel" for n in (1, 2, 3))
TREE, SCALAR = "a reduction by work-group trees", "scalar code in a one-item kernel"
SEQUENTIAL = "a sequential loop in a one-item kernel"


def test_stencils_of_any_rank_and_strides():
    def smooth(a, b, c):
        b[1:-1, 1:-1] = 0.2 * (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2]) + np.exp(a[1:-1, 1:-1])
        return c[1:, :, ::2, ::-1] - c[:-1, :, ::2]

    args = random((37, 301)), np.asfortranarray(random((37, 301))), random((5, 6, 9, 7))
    agrees(smooth, args, (random((300, 5)), np.asfortranarray(random((300, 5))), random((7, 5, 5, 33))))
    assert placed(smooth, *args) == [PLANE, SPACE]


def test_reductions_of_every_size_around_a_group():
    def totals(x, k, z):
        return np.sum(x * x), np.max(x), np.min(k), np.any(x > 3), np.sum(z), np.sum(x.astype(np.float32))

    sizes = (5, 255, 256, 257, 4097, 300_001)
    calls = [(random(n), (50 * random(n)).astype(np.int8), random(n) + 1j * random(n)) for n in sizes]
    calls[2][0][100] = np.nan
    agrees(totals, *calls)
    assert set(placed(totals, *calls[0])) <= {TREE, SCALAR}


def test_reductions_along_axes_and_over_strided_arrays():
    def totals(a):
        return a.sum(axis=0), a.max(axis=1), np.sum(a[1:, ::2] ** 2)

    agrees(totals, (random((70, 1000)),), (random((3000, 5)),), (random((5, 20_000)),))
    assert not any("one-item" in how for how in placed(lambda a: a.sum(axis=0), random((70, 1000))))


def test_matrix_products_of_ragged_sizes_and_any_layout():
    def products(a, b, z):
        return a @ b, b.T[::-1] @ a.T[:, ::2], a.astype(np.float32) @ b.astype(np.float32), z @ z.T

    shapes = ((65, 17, 33), (5, 130, 16), (128, 32, 7))
    agrees(products, *((random((m, k)), random((k, n)), random((n, 6)) * (1 + 2j)) for m, k, n in shapes))
    assert placed(lambda a: a @ a, random((9, 9))) == ["a matrix product, tiled in local memory"]


def test_scatter_adds_lose_no_update():
    def tally(at, w):
        sums, counts, whole = np.zeros(7, complex), np.zeros(7, np.int32), np.zeros(7, np.float32)
        np.add.at(sums, at, w * 1j)
        np.add.at(whole, at, np.rint(w).astype(np.float32))
        for i in range(len(at)):
            counts[at[i]] += 1
        return sums, counts, whole, sums[at]

    args = np.random.default_rng(1).integers(-7, 7, 50_000), random(50_000)
    agrees(tally, args)
    assert SEQUENTIAL not in placed(tally, *args)


def escape_times(re, im, out):
    total = 0.0
    for i in range(len(im)):
        for j in range(len(re)):
            z, n = 0j, 0
            while abs(z) < 2 and n < 30:
                z, n = z * z + complex(re[j], im[i]), n + 1
            out[i, j] = n
            total += math.sqrt(n) if n % 2 else 0.5
    return total


def test_a_users_independent_loops_are_a_kernel_whatever_is_inside():
    args = np.linspace(-2, 1, 53), np.linspace(-1, 1, 41), np.zeros((41, 53), int)
    agrees(escape_times, args)
    assert placed(escape_times, *args) == [TREE]


def test_iterations_that_meet_run_in_turn():
    def recur(x, a):
        for i in range(1, len(x)):
            x[i] += 0.5 * x[i - 1]
        for i in range(1, a.shape[0]):
            for j in range(a.shape[1]):
                a[i, j] += math.atan(a[i - 1, j])

    args = random(3000), random((20, 3000))
    agrees(recur, args)
    assert {SEQUENTIAL, LINE} <= set(placed(recur, *args))


def test_an_iteration_may_make_arrays_and_lists_of_any_size():
    def rows(a, out):
        for i in range(len(a)):
            v, found = np.cumsum(a[i]), []
            for x in v:
                if x > 0:
                    found.append(x)
            out[i] = np.sum(v * v) + (found[len(found) // 2] if found else 0.0)

    agrees(rows, (random((200, 10)), np.zeros(200)), (random((100, 3000)), np.zeros(100)))
    assert placed(rows, random((5000, 10)), np.zeros(5000)) == [LINE]


@pytest.mark.parametrize("occupancy", [Occupancy(iterations=1, items=10**9), Occupancy(iterations=10**9, items=10**9)])
def test_a_loop_gives_the_same_as_one_launch_and_as_many(occupancy, chosen, monkeypatch):
    def factor(a):
        for i in range(len(a)):
            for j in range(i):
                a[i, j] = (a[i, j] - a[i, :j] @ a[:j, j]) / a[j, j]
            a[i, i:] -= a[i, :i] @ a[:i, i:]
        return np.sum(a * a)

    monkeypatch.setattr(chosen, "occupancy", occupancy)
    agrees(tj.value_and_grad(factor), (random((9, 9)) + 9 * np.eye(9),))


def test_the_gradient_of_independent_loops_is_parallel_too():
    def energy(x, a):
        total = 0.0
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                total += math.exp(math.sin(x[i]) * a[i, j])
        return total

    args = random(5000), random((5000, 7))
    agrees(tj.value_and_grad(energy, (0, 1)), args)
    assert not any("one-item" in how for how in placed(tj.grad(energy, (0, 1)), *args))


def test_the_lanes_of_vmap_are_a_kernel_even_if_they_take_different_paths():
    def grow(u):
        while np.sum(u * u) < 50:
            u = np.sin(u) + 2 * u
        return np.sum(u)

    for f in (tj.vmap(grow), tj.vmap(tj.grad(grow))):
        agrees(f, (random((300, 9)),))
        assert placed(f, random((5000, 9))) == [LINE]


def test_buffers_on_a_tape_do_not_hold_the_lanes_up():
    def chain(x):
        u = x.copy()
        for i in range(1, len(u)):
            u[i] = np.sin(u[i - 1] * u[i])
        return np.sum(u)

    derivative = tj.grad(lambda x: np.sum(tj.vmap(chain)(x)))
    agrees(derivative, (random((300, 9)),))
    assert not any("one-item" in how for how in placed(derivative, random((5000, 9))))


def test_a_tape_of_unknown_length_outgrows_its_heap():
    def settle(x, steps):
        k = 0
        while k < steps and x < 10:
            x, k = math.sin(x) + 1e-3 * x * x, k + 1
        return x

    agrees(tj.value_and_grad(settle), (0.7, 10), (0.7, 300_000))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_keep_their_special_values(dtype):
    def arithmetic(x, y):
        exact = x / y, x // y, x % y, np.fmod(x, y), np.maximum(x, y), np.copysign(x, y), np.rint(x), np.sqrt(x)
        return *exact, x * y - y * x, np.sign(x), x < y, np.exp(x), np.log(x), np.tanh(x), np.arctan2(x, y), x**y

    values = np.array([0.0, -0.0, 1.0, -1.0, 0.1, 2.5, -7.3, 1e30, 1e-40, np.inf, -np.inf, np.nan], dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    found = agrees(arithmetic, (x, y))(x, y)
    with np.errstate(all="ignore"):
        for ours, theirs in zip(found[:9], arithmetic(x, y)):
            np.testing.assert_array_equal(ours, theirs)


def test_integers_and_bools_of_every_width():
    def arithmetic(x, y):
        results = []
        for dtype in (np.int8, np.uint16, np.int32, np.uint64):
            a, b = x.astype(dtype), y.astype(dtype)
            results += [a * b - a, a // b, a % b, a << b, a >> b, np.gcd(a, b), np.minimum(a, b), a ** (b & 3), a / 2]
        p, q = x > 0, y > 0
        return results, p ^ q, p < q, p + q, np.where(p, q, ~q), p * 1.5

    values = np.array([0, 1, -1, 2, 7, -8, 63, 64, 127, -128, 2**31, -(2**63)])
    agrees(arithmetic, tuple(grid.ravel() for grid in np.meshgrid(values, values)))


def test_functions_of_complex_numbers():
    functions = np.exp, np.log, np.sqrt, np.sin, np.cos, np.sinh, np.cosh
    parts = np.array([0.0, -0.0, 1.0, -1.0, 1e-9, 0.6, -0.8, 30.0, 1e-310])
    z = np.array([complex(x, y) for x in parts for y in parts] + [709.9 + 1j, np.inf, -np.inf, 1e308 + 0j, np.nan])
    with np.errstate(all="ignore"):
        for function, found in zip(functions, on_device(lambda z: [f(z) for f in functions])(z)):
            size = len(z) if function in functions[:3] else -5
            for part in (np.real, np.imag):
                np.testing.assert_allclose(part(found)[:size], part(function(z))[:size], rtol=1e-13, atol=1e-16)


def test_scalars_of_each_kind_go_there_and_back():
    def scalars(n, x, z, flag, small, single):
        return n * 3 + 1, x**2 + 3 * x + 2, z * z, not flag, small + small, single * single

    args = 7, 2.0, 1 - 2j, True, np.uint8(200), np.float32(1.5)
    agrees(scalars, args)
    assert set(placed(scalars, *args)) == {SCALAR}


def test_a_kernel_may_have_more_inputs_than_parameters():
    assert_same(on_device(lambda xs: sum(xs))(tuple(map(float, range(150)))), 11175.0)


def test_the_gradient_of_a_module_from_jax_runs_there():
    jax = pytest.importorskip("jax")
    with jax.enable_x64(True):
        text = jax.jit(jax.grad(lambda x: x**2 + 3 * x + 2)).lower(2.0).as_text()
    assert on_device(tj.from_stablehlo(text))(2.0) == 7
