"""Users' own loops run on lanes and on threads, and give what they give in order."""

import math

import numpy as np
import pytest
from oracle import agree, check_gradient, uniform

import tanjit as tj

SIZES = (5, 8, 21, 700)


def marks(f, *args):
    return [line for line in str(tj.code_optimized(f, *args)).splitlines() if "core.schedule" in line]


def branches(x):
    out, total, count = np.zeros(len(x)), x[0], 0
    for i in range(1, len(x)):
        if x[i] > 0.3:
            out[i] = np.exp(x[i - 1])
            count += 1
        elif i % 3 == 0:
            continue
        elif len(x) > 10:
            total += x[i] * x[len(x) - 1 - i]
    return out, total, count


def escapes(x):
    out = np.zeros((len(x), 2))
    for i in range(len(x)):
        c, z, n = complex(x[i], 0.4), 0j, 0
        while n < 30 and abs(z) < 2:
            z, n = z * z + c, n + 1
        out[i] = n, z.imag
    return out


def ragged(x):
    total = 0.0
    for i in range(len(x)):
        y, last = x[i], 0
        for j in range(i % 5):
            y = np.sin(y) + x[j]
            if y > 0.9:
                break
            last = j
        total += y * last
    return total


def pairs(x):
    points, forces, energy = np.outer(x, np.array([1.0, -2.0, 0.5])) ** 2, np.zeros((len(x), 3)), 0.0
    for i in range(len(x)):
        for j in range(i + 1, len(x)):
            d = np.zeros(3)
            for k in range(3):
                d[k] = points[i, k] - points[j, k]
            if d[0] < 0:
                d[1] *= 2
            r2 = d @ d + 0.1
            if r2 < 1.0:
                energy += 1 / math.sqrt(r2)
                forces[i] += d / r2
                forces[j] -= d / r2
    return forces, energy


def deposits(x):
    density = np.zeros(7, complex)
    for i in range(len(x)):
        cell = int(30 * x[i]) % 6
        density[cell] += 1j * x[i]
        density[cell + 1] += np.cos(x[i])
        density[0] -= 1
    return density


def reversed_complexes(x):
    z = (x + 1j * x[::-1]).astype(np.complex64)
    return np.where(x > 0, z[::-1] * z.conj(), z / (2 + z)), np.sum(np.tan(z[::2]))


@pytest.mark.parametrize("f", [branches, escapes, ragged, pairs, deposits, reversed_complexes])
def test_a_loop_runs_on_lanes(f):
    compiled = agree(f, *((uniform(n),) for n in (SIZES[:3] if f is pairs else SIZES)[::-1]))
    assert "vector=True" in marks(compiled, uniform(21))[-1]


def test_the_first_error_is_raised_after_the_writes_before_it():
    def looks_up(out, table, places):
        for i in range(len(out)):
            out[i] = math.sqrt(table[places[i]])

    table, places = np.array([1.0, 4.0, -1.0]), np.zeros(30, int)
    assert "vector=True" in marks(looks_up, np.zeros(30), table, places)[-1]
    calls = []
    for first, second in ((2, 7), (7, 2)):
        places[[12, 14]] = first, second
        calls.append((np.zeros(30), table, places.copy()))
    agree(looks_up, *calls, raises=True)


def test_a_zero_beats_an_infinity_in_any_lane():
    for place in (0, 9, 20):
        x = uniform(21) + 2
        x[place] = 0.0
        derivative = tj.grad(lambda x: np.sum(np.sqrt(x) * x))(x)
        np.testing.assert_allclose(derivative, 1.5 * np.sqrt(x))


def test_the_adjoint_of_a_loop_over_pairs_is_right():
    check_gradient(lambda x: np.sum(np.sin(pairs(x)[0])) + pairs(x)[1], uniform(11))


def test_a_count_that_starts_high_still_overflows():
    def counts(n, x):
        for y in x:
            n += y > 0.0 and 1
        return n

    with pytest.raises(OverflowError):
        tj.jit(counts)(2**63 - 3, [1.0] * 40)


def smooths(row):
    while np.ptp(row) > 0.5:
        row = 0.5 * (row + np.roll(row, 1))
    return row[int(100 * row[0]) % 7] / math.sqrt(row[1] + 5)


@pytest.mark.usefixtures("four_threads")
def test_lanes_that_allocate_and_may_raise_run_on_threads():
    rows, mapped = uniform(400, 60), tj.vmap(smooths)
    assert "parallel=True" in marks(mapped, rows)[0]
    for _ in range(2):
        np.testing.assert_allclose(mapped(rows), [smooths(row) for row in rows])
        with pytest.raises(IndexError, match="index 301 "):
            tj.vmap(lambda row, k: np.cumsum(np.exp(row))[k])(rows, np.arange(400) * (np.arange(400) > 300))


@pytest.mark.usefixtures("four_threads")
def test_threads_add_into_arrays_of_their_own():
    def project(a, y, out):
        for i in range(len(y)):
            out[::-1] += np.sin(a[i]) * y[i]

    args = uniform(600, 300), uniform(600), uniform(600)[::2]
    compiled = agree(project, args)
    assert "parallel=True" in marks(compiled, *args)[0]
    first, second = np.zeros(600)[::2], np.zeros(600)[::2]
    compiled(*args[:2], first), compiled(*args[:2], second)
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.int32, np.uint32, np.int8])
def test_ints_divide_exactly_on_lanes_on_both_sides_of_what_a_double_holds(dtype):
    def f(x, y):
        return x // y, x % y, np.fmod(x, y), x // 7, x % 7, x % 8

    info, calls = np.iinfo(dtype), []
    for top in (2**20, 2**52 - 2, 2**53 - 2, 2**54, 2**64):
        largest = min(top, info.max - 1)
        near = [k + step for k in (1, 3, 7, largest // 7 * 7, largest // 3, largest) for step in (-1, 0, 1)]
        numbers = np.array([*near, *(-k for k in near if info.min), info.min if top > info.max else 0], dtype)
        calls.append(tuple(x.ravel() for x in np.meshgrid(numbers, numbers)))
    agree(f, *calls)
