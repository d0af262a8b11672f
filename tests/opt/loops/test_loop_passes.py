"""Each pass on loops: where it acts, and where it must not."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from one_pass import leaves, rewrites
from oracle import agree, uniform

import tanjit as tj
from tanjit.opt.loops.extremes import reorder_extremes
from tanjit.opt.loops.independence import mark_independent
from tanjit.opt.loops.loop_fusion import merge_nests
from tanjit.opt.loops.loop_reversal import reverse_loops
from tanjit.opt.loops.loop_skewing import skew_nests
from tanjit.opt.loops.packing import pack_points
from tanjit.opt.loops.promote import promote_totals
from tanjit.opt.loops.unroll_and_jam import unroll_and_jam

X = uniform(20)
LARGE, SMALL = (uniform(600, 600), uniform(600)), (uniform(7, 7), uniform(7))


def test_independent_iterations_are_marked():
    def f(x):
        for i in range(len(x)):
            x[i] = np.exp(x[i])

    rewrites(
        mark_independent,
        f,
        X,
        before="""
            loop(%x.shape[0]) as i:
              write(%x, exp(read(%x, i)), i)
        """,
        after="""
            loop.vector.parallel(%x.shape[0]) as i:
              write(%x, exp(read(%x, i)), i)
        """,
    )


def test_a_recurrence_is_not_marked():
    def f(x):
        for i in range(len(x) - 1):
            x[i + 1] = np.sin(x[i])

    leaves(mark_independent, f, X)


def test_a_loop_that_walks_down_is_turned_round():
    def f(x):
        for i in range(len(x)):
            x[len(x) - 1 - i] = i

    rewrites(
        reverse_loops,
        f,
        X,
        before="""
            loop(%x.shape[0]) as i:
              write(%x, cast(i), (%x.shape[0] - 1) - i)
        """,
        after="""
            loop(%x.shape[0]) as i:
              write(%x, cast((%x.shape[0] - 1) - i), i)
        """,
    )


def test_a_recurrence_keeps_its_direction():
    def f(x):
        for i in range(len(x) - 1, 0, -1):
            x[i - 1] = np.sin(x[i])

    leaves(reverse_loops, f, X)


def test_a_total_in_one_element_is_carried():
    def f(x, y):
        for v in x:
            y[0] += v

    rewrites(
        promote_totals,
        f,
        X,
        X.copy(),
        before="""
            loop(%x.shape[0]) as i:
              accumulate(%y, read(%x, i), 0)
        """,
        after="""
            %1 = loop(%x.shape[0], -0.0) as i, %2:
              yield %2 + read(%x, i)
            accumulate(%y, %1, 0)
        """,
    )


def test_a_total_in_an_array_that_the_loop_reads_stays_in_memory():
    def f(x):
        for v in x:
            x[3] += v

    leaves(promote_totals, f, X)


def test_two_sweeps_of_a_large_matrix_become_one():
    rewrites(
        merge_nests,
        lambda a, x: (a @ x) @ a,
        *LARGE,
        small=SMALL,
        before="""
            %1 = alloc(%x.shape[0])
            loop.vector.parallel.fused(%x.shape[0]) as i:
              write(%1, 0.0, i)
            %2 = alloc(%x.shape[1])
            loop.parallel.fused(%x.shape[0]) as j:
              %3 = loop.vector.fused(%x.shape[1], 0.0) as k, %4:
                yield %4 + (read(%x, j, k) * read(%y, k))
              accumulate(%1, %3, j)
            loop.vector.parallel.fused(%x.shape[1]) as l:
              write(%2, 0.0, l)
            loop(%x.shape[0]) as m:
              loop.vector.fused(%x.shape[1]) as n:
                accumulate(%2, read(%1, m) * read(%x, m, n), n)
            yield %2
        """,
        after="""
            %1 = alloc(%x.shape[0])
            loop.vector.parallel.fused(%x.shape[0]) as i:
              write(%1, 0.0, i)
            %2 = alloc(%x.shape[1])
            loop.vector.parallel.fused(%x.shape[1]) as j:
              write(%2, 0.0, j)
            loop(%x.shape[0]) as k:
              %3 = loop.vector.fused(%x.shape[1], 0.0) as l, %4:
                yield %4 + (read(%x, k, l) * read(%y, l))
              accumulate(%1, %3, k)
              loop.vector.fused(%x.shape[1]) as m:
                accumulate(%2, read(%1, k) * read(%x, k, m), m)
            yield %2
        """,
    )


def test_a_sweep_that_needs_all_of_the_one_before_stays_apart():
    leaves(merge_nests, lambda a, x: a @ (a @ x), *LARGE, small=SMALL)


def test_four_rows_share_a_pass_over_a_vector():
    rewrites(
        unroll_and_jam,
        lambda a, x: x @ a,
        *LARGE,
        small=SMALL,
        before="""
            %1 = alloc(%x.shape[1])
            loop.vector.parallel.fused(%x.shape[1]) as i:
              write(%1, 0.0, i)
            loop.parallel.sums(%y.shape[0]) as j:
              loop.vector.fused(%x.shape[1]) as k:
                accumulate(%1, read(%y, j) * read(%x, j, k), k)
            yield %1
        """,
        after="""
            %1 = alloc(%x.shape[1])
            loop.vector.parallel.fused(%x.shape[1]) as i:
              write(%1, 0.0, i)
            %2 = floor_divide(%y.shape[0], 4)
            loop.parallel.sums(%2) as j:
              loop.vector.fused(%x.shape[1]) as k:
                %3 = read(%y, (j * 4) + 1) * read(%x, (j * 4) + 1, k)
                %4 = read(%y, (j * 4) + 2) * read(%x, (j * 4) + 2, k)
                %5 = read(%y, (j * 4) + 3) * read(%x, (j * 4) + 3, k)
                %6 = ((read(%y, j * 4) * read(%x, j * 4, k)) + %3) + %4
                accumulate(%1, %6 + %5, k)
            loop.sums(%y.shape[0] - (%2 * 4)) as l:
              loop.vector.fused(%x.shape[1]) as m:
                %7 = read(%y, (%2 * 4) + l) * read(%x, (%2 * 4) + l, m)
                accumulate(%1, %7, m)
            yield %1
        """,
    )


def test_rows_that_share_nothing_are_not_jammed():
    leaves(unroll_and_jam, lambda a, x: a.sum(axis=1), *LARGE, small=SMALL)


def test_a_sweep_that_needs_later_rows_lags_behind():
    def f(x, y):
        t = np.sin(x)
        x[1:-1] += t[2:] * y - t[:-2]

    rewrites(
        skew_nests,
        f,
        *LARGE,
        small=(uniform(50, 7), uniform(7)),
        only=("loop", "loop.vector.fused", "loop.parallel.fused", "if"),
        before="""
            loop.parallel.fused
              loop.vector.fused
            loop.parallel.fused
              loop.vector.fused
        """,
        after="""
            loop
              loop.parallel.fused
                loop
                  if
                    loop.vector.fused
                  if
                    loop.vector.fused
        """,
    )


def test_a_sweep_that_needs_the_rows_backwards_stays_apart():
    def f(x, y):
        t = np.sin(x)
        x += t[::-1] * y

    leaves(skew_nests, f, *LARGE, small=SMALL)


def test_a_running_maximum_becomes_reductions_that_may_be_reordered():
    def f(x):
        best = x[0]
        for v in x:
            best = max(best, np.sin(v))
        return best

    rewrites(
        reorder_extremes,
        f,
        X,
        before="""
            %1 = loop(%x.shape[0], read(%x, 0)) as i, %2:
              %3 = sin(read(%x, i))
              yield where(less(%2, %3), %3, %2)
            yield %1
        """,
        after="""
            %1 = read(%x, 0)
            %2, %3 = loop(%x.shape[0], -inf, 9223372036854775806) as i, %4, %5:
              %6 = sin(read(%x, i))
              %7 = where(less(-inf, %6), %6, -inf)
              %8 = where(equal(%7, 0.0), (i + i) + cast(signbit(%7)), 9223372036854775806)
              yield maximum(%4, %7), minimum(%5, %8)
            %9 = where(equal(%2, 0.0), where(equal(bitwise_and(%3, 1), 1), -0.0, 0.0), %2)
            yield where(less(%1, %9), %9, %1)
        """,
    )


def test_a_maximum_that_takes_a_nan_stays_in_order():
    def f(x):
        best = x[0]
        for v in x:
            best = max(np.sin(v), best)
        return best

    leaves(reorder_extremes, f, X)


def repelled(points, force):
    for i in range(len(points)):
        for j in range(len(points)):
            force[j, 1] += points[j, 0] * points[i, 2]


def test_a_loop_over_pairs_gets_its_points_in_planes():
    rewrites(
        pack_points,
        lambda points: repelled(points, force := np.zeros_like(points)) or force,
        uniform(100, 3),
        only=("alloc", "loop"),
        before="loop\n  loop",
        after="alloc\nloop\nalloc\nloop\nloop\n  loop\nloop",
    )


def drift(points, start, stop, steps):
    for _ in range(steps):
        for i in range(len(points)):
            if start <= i < stop:
                points[i, 0] += points[i, 1]
                points[i, 2] = -points[i, 2]


@pytest.mark.parametrize("dtype", [np.float32, np.int64, complex])
def test_what_a_loop_changes_in_planes_goes_back(dtype):
    points = np.arange(300).reshape(100, 3).astype(dtype)
    points[:, 2] = 0
    compiled = agree(drift, (points, 3, 70, 101), (points[:0], 0, 5, 101))
    compiled(points, 3, 70, 101)
    assert dtype is np.int64 or np.signbit(points[:, 2].real).sum() == 67


def test_threads_that_share_an_array_of_points_keep_each_others_rows():
    compiled, points = tj.jit(drift), np.ones((2000, 3))
    compiled(expected := points.copy(), 0, 2000, 20_001)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda start: compiled(points, start, start + 1000, 20_001), [0, 1000]))
    np.testing.assert_array_equal(points, expected)


def summed(u, step):
    u[0] += step


def diffused(u, step):
    u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])


@pytest.mark.parametrize("advance", [summed, diffused])
def test_an_array_in_the_callers_list_is_up_to_date_after_an_error(advance):
    def f(history, start, count):
        u = start * 2
        for _ in range(count):
            history.append(u)
        for step in range(len(u)):
            advance(u, step)
            if step > 6:
                raise ValueError

    ours, theirs = [], []
    for function, history in ((tj.jit(f), ours), (f, theirs)):
        with pytest.raises(ValueError):
            function(history, uniform(5000), 10)
    np.testing.assert_allclose(ours, theirs, 1e-12, 1e-12)


def test_one_pass_over_points_takes_them_as_they_are():
    leaves(pack_points, lambda points: np.sum(points[:, 0] * points[:, 2]), uniform(100, 3))
