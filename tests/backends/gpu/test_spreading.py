"""Large work of each kind fills the device, and gives Python's answer."""

import dataclasses
import math

import numpy as np
import pytest
from on_device import agrees, assert_same, on_device, placed, shares

import tanjit as tj
from tanjit.backends.gpu.opencl.writer import OpenCLWriter

random = np.random.default_rng(0).random
pytestmark = pytest.mark.filterwarnings("error:this long loop")


def eliminate(a):
    a = a + len(a) * np.eye(len(a))
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i, i:] -= a[k, i] / a[k, k] * a[k, i:]
    return np.sum(np.triu(a) ** 2)


def project(a):
    a, total = a + np.eye(*a.shape), 0.0
    for k in range(len(a)):
        total += math.log(a[k] @ a[k])
        for i in range(k + 1, len(a)):
            a[i] -= (a[i] @ a[k]) / a.shape[1] * a[k]
    return total


def iterate(a):
    x = a[0]
    for _ in range(3):
        x = np.tanh(a @ x / len(a)) + a.T @ x / len(a)
    return x @ x


def pairs(x):
    energy = 0.0
    for i in range(len(x)):
        for j in range(i + 1, len(x)):
            if (squared := np.sum((x[i] - x[j]) ** 2)) < 0.25:
                energy += (0.25 - squared) ** 2
    return energy


def along_axes(a):
    return np.sum(a.sum(axis=0) ** 2) + np.sum(a.max(axis=-1) ** 2) + np.sum(np.sin(a.sum(axis=(0, -1))))


def normalize_rows(a):
    total = 0.0
    for row in a:
        weights = np.exp(row - row.max())
        total += np.log(weights.sum()) * np.sum(np.sin(weights / weights.sum()))
    return total


def running(x):
    return np.sum(np.sin(np.cumsum(x - 0.5, axis=-1)) * x)


def masked(x):
    y, chosen = x.copy(), x > 0.5
    y[chosen] = np.sqrt(x[chosen])
    return np.sum(y * x) + np.sum(np.cumsum(x[~chosen])) / x.size


def ranked(x):
    return np.sum(np.sort(x) * x)


def scattered(x):
    y, at = np.zeros(x.shape), (x.reshape(len(x), -1)[:, 0] * len(x)).astype(int)
    y[at] = x * x
    np.add.at(y, at // 2, x)
    return np.sum(y * x)


def roots(x):
    total = 0.0
    for k in range(len(x)):
        y, change = 1.0, 1.0
        while change > 1e-12:
            new = math.cos(y) * x[k]
            y, change = new, abs(new - y)
        total += y
    return total


def ensemble(x):
    total = 0.0
    for k in range(len(x)):
        y = 0.5
        for _ in range(len(x) // 20 if len(x) < 10**4 else len(x) // 1000):
            y = math.sin(y * x[k]) + 0.1 * y * y
        total += y
    return total


def spectral(x):
    return np.sum(np.fft.irfft2(np.fft.rfft2(x) ** 2) * x) / x.size


def small_systems(a):
    a = a + 4 * np.eye(3)
    return np.sum(np.linalg.solve(a, a.transpose(0, 2, 1))) + np.sum(np.linalg.cholesky(a)) + np.sum(np.linalg.det(a))


KINDS = [
    (eliminate, (270, 270), (1200, 1200)),
    (project, (20, 150), (800, 900)),
    (iterate, (130, 130), (2048, 2048)),
    (pairs, (300, 3), (8000, 3)),
    (along_axes, (2, 40_000), (3, 10**6)),
    (along_axes, (70, 3, 130), (10**5, 5, 6)),
    (normalize_rows, (20, 200), (1000, 5000)),
    (running, (2, 60_000), (10**7,)),
    (masked, (90, 70), (2000, 2000)),
    (ranked, (3, 1001), (10**6,)),
    (scattered, (3000,), (10**6,)),
    (scattered, (500, 7), (10**5, 50)),
    (roots, (600,), (10**6,)),
    (ensemble, (2000,), (200_000,)),
    (spectral, (30, 34), (1024, 1024)),
    (small_systems, (50, 3, 3), (10**5, 3, 3)),
]
each_kind = pytest.mark.parametrize(("f", "small", "large"), KINDS, ids=lambda x: getattr(x, "__name__", ""))


@each_kind
def test_no_thread_has_a_hundredth_of_a_large_plans_work(f, small, large):
    for g in (f, tj.value_and_grad(f)):
        every = shares(g, np.zeros(large))
        alone = sum(x.work for x in every if x.is_sequential or x.on_cpu)
        assert alone < 0.01 * sum(x.work for x in every)


@each_kind
def test_the_value_and_the_gradient_are_right(f, small, large):
    x = random(small)
    assert_same(on_device(tj.value_and_grad(f))(x), (f(x), tj.grad(f)(x)), rtol=1e-9)


@pytest.mark.opencl
def test_narrow_indices_that_count_down_under_a_branch(monkeypatch):
    """Intel's runtime gets these wrong if it can see their steps."""
    monkeypatch.setattr(OpenCLWriter, "narrows_indices", True)
    assert_same(on_device(tj.grad(pairs))(x := random((300, 3))), tj.grad(pairs)(x), rtol=1e-9)


def test_the_measure_of_sequential_work_finds_a_recurrence():
    def recur(x):
        for i in range(1, len(x)):
            x[i] += math.sin(x[i - 1])

    assert [x.is_sequential for x in shares(recur, np.zeros(10**6)) if x.work > 10**6] == [True]


def test_a_call_that_is_much_larger_gets_a_plan_of_its_own():
    compiled = agrees(running, (random(10),), (random(30),))
    assert len(compiled.signatures) == 1
    assert_same(compiled(x := random(10**5)), running(x), rtol=1e-9)
    assert len(compiled.signatures) == 2


def test_scans_by_extremes_and_under_conditions():
    def records(x, out):
        best, count, area = x[1], 0, 0.0
        for i in range(len(x)):
            best = max(best, x[i])
            if x[i] > 0.5:
                count += 2
            area += best
            out[i] = best + count
        return best, count, area

    x = random(5000) * np.linspace(0, 1, 5000)
    x[::97] = np.nan
    agrees(records, (x, np.zeros(5000)), (x[:4097], np.zeros(4097)))
    assert sum("one-item" not in how for how in placed(records, x, x.copy())) == 2


def test_an_extreme_that_a_nan_resets_stays_in_order():
    def latest(x):
        best = x[0]
        for y in x:
            best = max(y, best)
        return best

    agrees(latest, (np.concatenate([random(2000) + 1, [np.nan], random(2000)]),))


def test_a_scan_and_a_scatter_raise_for_the_first_bad_index():
    def scan(x, at, out):
        total = 0.0
        for i in range(len(at)):
            total += x[at[i]]
            out[i] = total

    def scatter(x, at, out):
        for i in range(len(at)):
            out[at[i]] = x[i]

    at = np.arange(5000) // 2
    at[[3100, 4000, 4999]] = 7001, 7000, 7002
    for f in (scan, scatter):
        compiled = agrees(f, (random(5000), at % 5000, np.zeros(5000)))
        with pytest.raises(IndexError, match="index 7001 "):
            compiled(random(5000), at, np.zeros(5000))


def test_a_slab_is_used_for_one_strip_of_iterations_at_a_time(chosen, monkeypatch):
    monkeypatch.setattr(chosen, "occupancy", dataclasses.replace(chosen.occupancy, memory=2**20))
    agrees(normalize_rows, (random((100, 200)),))


def test_sorts_keep_ties_in_order_and_put_nans_last():
    x = np.rint(10 * random((3, 777)))
    x[:, ::50] = np.nan
    agrees(lambda x: (np.argsort(x, kind="stable"), np.sort(x, axis=0)), (x,), (x[:, :0].copy(),))


@pytest.mark.parametrize("n", [1, 6, 49, 67, 128])
def test_transforms_pad_cut_and_scale_as_numpy_does(n):
    def transforms(x):
        halves = np.fft.irfft(x + 2j * x, n, axis=0, norm="forward"), np.fft.rfft(x.astype(np.float32), n)
        return np.fft.ifft(x, n, norm="ortho"), *halves

    agrees(transforms, (x := random((9, 20)),))
    assert any("host" in how for how in placed(transforms, x)) == (n == 67)


def test_small_factorisations_pivot_and_fail_as_lapack_does():
    def factor(z):
        return np.linalg.inv(z), np.linalg.cholesky(z @ z.conj().T + np.eye(len(z)))

    z = random((7, 7)) + 1j * random((7, 7))
    z[0, 0] = 0
    compiled = agrees(factor, (z,))
    assert not any("host" in how for how in placed(factor, z))
    z[3] = 0
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        compiled(z)
    with pytest.raises(np.linalg.LinAlgError, match="positive definite"):
        on_device(np.linalg.cholesky)(-np.eye(3))
