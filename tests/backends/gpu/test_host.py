"""What the host does around kernels: moving arrays, following control flow, and raising."""

import math
import threading

import numpy as np
import pytest
from on_device import agrees, assert_same, on_device

import tanjit as tj
from tanjit.backends.gpu import spans
from tanjit.backends.gpu.arena import Arena, arena_of
from tanjit.backends.gpu.transfer import on_host
from tanjit.core import ops

random = np.random.default_rng(0).standard_normal


def react(u, steps):
    for _ in range(steps):
        u = u + 0.1 * np.tanh(np.roll(u, 1) - u)
    return np.sum(u * u)


def test_arrays_move_once_each_way_and_buffers_are_used_again(chosen, monkeypatch):
    u, moved = random(10_000), []
    for name in ("read", "write"):
        move = getattr(Arena, name)
        monkeypatch.setattr(Arena, name, lambda *xs, move=move: moved.append(memoryview(xs[2]).nbytes) or move(*xs))
    agrees(tj.grad(react), (u, 20))
    assert [size for size in moved if size > 100] == [u.nbytes, u.nbytes]
    agrees(react, (u, 300))
    assert arena_of(chosen).top < 8 * u.nbytes


def test_the_host_follows_conditions_on_what_kernels_found():
    def solve(a, b):
        x, history = np.zeros_like(b), []
        while (error := np.linalg.norm(b - a @ x)) > 1e-9:
            x = x + (b - a @ x) / np.diag(a)
            history.append((error, len(history)))
        return x[x > 0], history, [x[:k] * 2 for k in range(len(history) % 3 + 1)]

    found, expected = (f(np.eye(99) + 0.001, np.arange(99.0) - 9) for f in (on_device(solve), solve))
    assert_same(found, expected, rtol=1e-6)


def test_the_host_recurses_around_kernels():
    def halve(u):
        return u if len(u) < 6 else np.repeat(halve(u[::2] + u[1::2]), 2) * u

    agrees(halve, (random(256),))


def test_views_of_arguments_and_of_results_mean_what_they_do_in_numpy():
    def shift(a, b):
        a += b
        made = np.outer(a, b).T
        return a, a[::-2], made, made[1]

    ours, theirs = np.arange(40.0), np.arange(40.0)
    a = ours[2:-1:3]
    found = on_device(shift)(a, ours[-2:1:-3])
    assert_same((found, ours), (shift(theirs[2:-1:3], theirs[-2:1:-3]), theirs))
    assert found[0] is a and np.shares_memory(found[1], ours) and np.shares_memory(found[2], found[3])


def test_empty_arrays_give_numpys_results():
    agrees(lambda a, b: (a @ b, b @ a, a.sum(), np.exp(a), a.sum(axis=1)), (np.zeros((7, 0)), np.zeros((0, 7))))


def test_the_host_reshapes_where_numpy_does():
    choose = np.random.default_rng(2).integers
    for _ in range(300):
        x = np.zeros((4, 2, 6))[:: choose(1, 3), :, :: choose(1, 4)].transpose([(0, 1, 2), (1, 0, 2)][choose(2)])
        shape = x.reshape([(-1,), (2, -1), (-1, 1, 2), (2, 2, -1)][choose(4)]).shape
        found = spans.OPERATIONS[ops.RESHAPE](on_host(x), *shape)
        is_view = np.shares_memory(x.reshape(shape), x)
        assert spans.OPERATIONS[ops.RESHAPABLE](on_host(x), *shape) == is_view
        assert not is_view or all(n == 1 or a == b for n, a, b in zip(shape, found.strides, x.reshape(shape).strides))


@pytest.mark.both_dialects
def test_the_error_is_that_of_the_first_iteration_to_fail_and_nothing_runs_after_it():
    def gather(x, at):
        out = np.zeros(len(at))
        for i in range(len(at)):
            out[i] = math.sqrt(x[at[i]])
        x[at] = out
        return out

    compiled, x, at = on_device(gather), np.arange(-1.0, 9.0), np.full(100_000, 3)
    at[60_000:] = 10**15 + np.arange(40_000)
    with pytest.raises(IndexError, match=f"index {10**15} is out of bounds for axis 0 with size 10") as caught:
        compiled(x, at)
    assert "math.sqrt" in str(caught.traceback[-1].statement)
    at[59_999] = 0
    with pytest.raises(ValueError, match="math domain"):
        compiled(x, at)
    assert_same(compiled(x, at[:9]), np.full(9, math.sqrt(2)))


def test_an_earlier_failure_on_the_device_beats_a_later_one_on_the_host():
    def twice(x, at, n):
        return np.sum(x[at]) + np.ones(n)

    compiled = on_device(twice)
    for at, n, error in ((9, -1, IndexError), (9, 2**46, IndexError), (1, -1, ValueError), (1, 2**46, MemoryError)):
        with pytest.raises(error):
            compiled(np.ones(9), np.full(9, at), n)


def test_python_ints_overflow_there_too():
    compiled = on_device(lambda x, k: (int(x) * k, int(x) + k, -int(x) - k))
    assert compiled(-(2.0**31), 2**32) == (-(2**63), 2**31, -(2**31))
    for args in ((2.0**31, 2**32), (1.0, 2**63 - 1)):
        with pytest.raises(OverflowError):
            compiled(*args)


def test_lists_that_are_dropped_give_their_memory_back(chosen):
    def descend(x, u):
        def settle(x):
            while x > 1e-3:
                x = 0.999 * math.tanh(x)
            return x

        for _ in range(300):
            u = u + tj.grad(settle)(x + u[0] * 1e-9)
        return u

    agrees(tj.jit(descend), (1.0, np.zeros(9000)))
    assert arena_of(chosen).top < 2**21


def test_threads_take_turns():
    compiled, results = on_device(react), {}
    inputs = [random(9000 + k) for k in range(4)]
    threads = [threading.Thread(target=lambda k=k: results.update({k: compiled(inputs[k], 30)})) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same([results[k] for k in range(4)], [react(u, 30) for u in inputs])


def test_bounds_that_intels_runtime_miscompiles_for_avx512():
    def clear_tail(x, at):
        x[len(x) - (at[0] + 1) :] = 0.0

    agrees(clear_tail, *((np.ones(9), np.full(9, k)) for k in (-1, 0, 1, 2, 12)))


@pytest.mark.opencl
def test_kernels_that_intels_runtime_skips_after_one_with_a_falling_bound():
    def f(x, a):
        c = np.zeros(a.shape)
        for i in range(1, len(x) - 1):
            for _ in range(i + 1, len(x) - 1):
                math.cos(x[i])
                c[0, i] -= 0.01
        x[:] = a @ x @ a
        return c

    agrees(f, (random(20), random((17, 20))))


@pytest.mark.opencl
def test_groups_keep_within_the_devices_limits(chosen, monkeypatch):
    groups, enqueue = [], chosen.cl.enqueue_nd_range_kernel
    monkeypatch.setattr(chosen, "largest_sides", [4, 2, 1])
    monkeypatch.setattr(chosen.cl, "enqueue_nd_range_kernel", lambda *args: groups.append(args[3]) or enqueue(*args))
    agrees(lambda a: (a[1:, 1:] - a[:-1, :-1], a.sum()), (random((300, 200)),))
    assert (4, 2) in groups and all(n <= most for sides in groups for n, most in zip(sides, (4, 2, 1)))
