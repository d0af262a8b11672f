"""What no kernel can do runs on the host, through the CPU back end, and the rest stays on the device."""

import dataclasses
import math

import numpy as np
import pytest
import scipy.integrate
import scipy.special
from on_device import agrees, assert_same, on_device, placed

import tanjit as tj
from tanjit.backends.gpu import host
from tanjit.backends.gpu.arena import Arena

random = np.random.default_rng(0).standard_normal
HOST = "on the host, by the CPU back end, since "


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@pytest.mark.parametrize(
    ("f", "reason"),
    [
        (lambda a: np.linalg.inv(a)[::2].T, "`dgetrf` runs in LAPACK or NumPy's native code"),
        (lambda a: scipy.special.jv(2.5, a * a) + 1, "the device has no `jv`"),
        (lambda a: a * fibonacci(len(a) // 4), "a kernel can't recurse"),
    ],
)
def test_explain_says_what_the_host_runs_and_why(f, reason):
    def between_kernels(a):
        return np.sum(np.tanh(f(a + a.T)), axis=0)

    agrees(between_kernels, (a := random((70, 70)),))
    assert HOST + reason in str(tj.explain(on_device(between_kernels), a))
    assert any("dimensional kernel" in how for how in placed(between_kernels, a))


def test_a_time_loop_stays_on_the_device_around_a_call_of_lapack():
    def relax(u, a):
        for _ in range(3):
            u[1:-1] += 0.1 * np.tanh(u[2:] - u[:-2])
            u[:80:2] = np.linalg.eigvalsh(a + np.outer(u[:40], u[:40]))
        return np.sum(u * u)

    args = random(20_000), np.diag(np.arange(40.0))
    agrees(relax, args)
    assert_same(on_device(tj.grad(relax))(*args), tj.grad(relax)(*args), rtol=1e-8)
    assert sum(HOST in how for how in placed(relax, *args)) == 1


def test_a_tape_stays_with_the_recursion_that_fills_it():
    def refine(x, depth):
        return math.sin(x) if depth == 0 else refine(x * 0.5, depth - 1) * refine(x + 0.1, depth - 1)

    agrees(tj.value_and_grad(lambda u, depth: np.sum(u * refine(u[0], depth))), (random(9), 5))


def test_a_write_through_what_the_cpu_chose_among_overlapping_arguments_reaches_the_caller():
    def choose(a, b, n):
        return a if n == 0 else choose(b, a[1:], n - 1)

    def increment(a, b, n):
        chosen = choose(a, b, n)
        chosen += 1
        return chosen

    compiled = on_device(increment)
    for p, q in ((np.s_[:10], np.s_[6:16]), (np.s_[::2], np.s_[1::2])):
        for n in range(5):
            ours, theirs = np.arange(20.0), np.arange(20.0)
            assert_same((compiled(ours[p], ours[q], n), ours), (increment(theirs[p], theirs[q], n), theirs))


@pytest.mark.parametrize(("n", "where"), [(50_000, "on one thread of the device"), (900_000, "on the host")])
def test_a_long_recurrence_warns_and_a_very_long_one_goes_to_the_cpu(n, where):
    def smooth(x):
        y = 2 * x
        for i in range(1, len(y)):
            y[i] += 0.5 * math.sin(y[i - 1])
        return y[::-1] + x

    with pytest.warns(UserWarning, match=f"this long loop runs {where}") as caught:
        assert_same(on_device(smooth)(x := random(n)), smooth(x))
    assert [w.lineno for w in caught] == [smooth.__code__.co_firstlineno + 2]


def test_containers_with_keys_from_the_data():
    def group(keys, x):
        rows = {}
        for key, item in zip(keys, np.exp(x)):
            rows.setdefault(int(key), []).append(item)
        return rows[3], np.sum(x * len(rows))

    agrees(group, (np.arange(50) % 7, random(50)))


def test_effects_keep_their_order_and_may_use_the_device_themselves(capsys):
    double, seen = on_device(lambda x: np.sum(2 * x)), []

    def steps(u, at):
        for k in range(3):
            u = u + 1
            print(k, u[0])
            tj.callback(lambda v: seen.append(double(v)), None, u)
            u[at[k]] = 0.0
        return u

    assert_same(on_device(steps)(np.zeros(9000), np.arange(3))[:4], np.array([2.0, 1, 0, 3]))
    assert capsys.readouterr().out == "0 1.0\n1 1.0\n2 2.0\n" and seen == [18_000, 35_998, 53_994]
    with pytest.raises(IndexError):
        on_device(steps)(np.zeros(9000), np.arange(3) * 9000)
    assert capsys.readouterr().out == "0 1.0\n1 1.0\n"


def test_a_call_into_python_sees_the_real_arrays_and_may_write_to_them(python_calls):
    without_source = eval("lambda u: u.__setitem__(0, 2 * u[1])")

    def mix(u):
        u += 1
        without_source(u)
        u *= 3
        return np.sum(u)

    agrees(mix, (random(9000),), (random(9000),))


def test_random_numbers_and_solvers_are_the_cpus():
    def noisy(u):
        area = scipy.integrate.quad(lambda t: np.sum(np.exp(-t * u * u)), 0, 1)[0]
        return area * u + np.random.default_rng(3).normal(size=len(u))

    agrees(noisy, (random(12),))


def test_a_gradient_keeps_within_the_devices_memory(chosen, monkeypatch):
    def shrink(a):
        a = a.copy()
        for k in range(len(a)):
            a[k:] = np.sin(a[k:] * a[k])
        return np.sum(a)

    a, memory = random((150, 150)), 2**23
    monkeypatch.setattr(chosen, "occupancy", dataclasses.replace(chosen.occupancy, memory=memory))
    monkeypatch.setattr(chosen, "largest_buffer", memory)
    monkeypatch.setattr(host, "arena_of", Arena)
    assert len(a) * a.nbytes // 2 > memory
    assert_same(on_device(tj.grad(shrink))(a), tj.grad(shrink)(a), rtol=1e-9)
