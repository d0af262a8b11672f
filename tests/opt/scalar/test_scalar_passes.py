"""Each pass on scalars: where it acts, and where it must not."""

import numpy as np
from one_pass import leaves, rewrites
from oracle import agree, uniform

from tanjit.opt.scalar.bounds import hoist_bounds
from tanjit.opt.scalar.counters import trust_counters
from tanjit.opt.scalar.dead_code import remove_dead_code
from tanjit.opt.scalar.dead_stores import remove_dead_stores
from tanjit.opt.scalar.flags import count_flags
from tanjit.opt.scalar.scalarize import scalarize
from tanjit.opt.scalar.store_forwarding import forward_stores
from tanjit.opt.scalar.unroll import unroll_short_loops

X = uniform(20)


def test_a_buffer_that_is_never_read_is_removed():
    def f(x):
        unused = np.exp(x)
        unused[0] = 1.0
        return x[1]

    rewrites(
        remove_dead_code,
        f,
        X,
        before="""
            %1 = new(exp(read(%x)))
            write(%1, 1.0, 0)
            yield read(%x, 1)
        """,
        after="""
            yield read(%x, 1)
        """,
    )


def test_a_check_and_a_write_to_an_argument_are_not_dead():
    def f(x, k):
        x[k[0]] = 1.0

    leaves(remove_dead_code, f, X, np.arange(9), start="scalarize")


def test_a_write_after_the_last_read_is_removed():
    def f(x):
        t = np.exp(x)
        t[::2] = 0.0
        total = t.sum()
        t[:] = 1.0
        return total

    rewrites(
        remove_dead_stores,
        f,
        X,
        before="""
            %1 = new(exp(read(%x)))
            %2 = view(%1, 0, 2, floor_divide(%x.shape[0] - 1, 2) + 1, axes=[0])
            write(%2, 0.0)
            %3 = reduce(read(%1), axes=[0])
            write(%1, 1.0)
            yield %3
        """,
        after="""
            %1 = new(exp(read(%x)))
            %2 = view(%1, 0, 2, floor_divide(%x.shape[0] - 1, 2) + 1, axes=[0])
            write(%2, 0.0)
            yield reduce(read(%1), axes=[0])
        """,
    )


def test_a_write_that_the_next_iteration_reads_stays():
    def f(x, steps):
        t, total = np.exp(x), x[0]
        for _ in range(steps):
            total += t.sum()
            t[:] = total
        return total

    leaves(remove_dead_stores, f, X, 9)


def test_a_read_of_a_new_array_is_its_tensor():
    rewrites(
        forward_stores,
        lambda x: np.exp(np.sin(x)),
        X,
        before="""
            %1 = new(sin(read(%x)))
            %2 = new(exp(read(%1)))
            yield %2
        """,
        after="""
            %1 = new(exp(sin(read(%x))))
            yield %1
        """,
    )


def test_a_read_after_a_write_at_an_unknown_place_stays():
    def f(x, k):
        t = np.sin(x)
        t[k] = 0.0
        return t.sum()

    leaves(forward_stores, f, X, 3)


def test_a_small_tensor_is_spelled_out():
    rewrites(
        scalarize,
        lambda x: np.sum(x * x),
        uniform(2),
        before="""
            %1 = read(%x)
            yield reduce(%1 * %1, axes=[0]) + 0.0
        """,
        after="""
            %1 = read(%x, 0)
            %2 = read(%x, 1)
            yield ((%1 * %1) + (%2 * %2)) + 0.0
        """,
    )


def test_a_tensor_of_unknown_length_is_not_spelled_out():
    leaves(scalarize, lambda x: np.sum(x * x), X)


def total_of(x):
    total = x[0]
    for k in range(len(x)):
        total += x[k]
    return total


def test_a_short_constant_loop_is_unrolled():
    rewrites(
        unroll_short_loops,
        total_of,
        uniform(2),
        before="""
            %1 = loop(2, read(%x, 0)) as i, %2:
              yield %2 + read(%x, i)
            yield %1
        """,
        after="""
            %1 = read(%x, 0)
            yield (%1 + %1) + read(%x, 1)
        """,
    )


def test_a_loop_of_unknown_length_is_not_unrolled():
    leaves(unroll_short_loops, total_of, X)


def test_a_count_by_one_loses_its_test_for_overflow():
    def f(x):
        hits = 0
        for v in x:
            if v > 0:
                hits += 1
        return hits

    rewrites(
        trust_counters,
        f,
        X,
        before="""
            %1 = loop(%x.shape[0], 0) as i, %2:
              %3 = if(less(0.0, read(%x, i))):
                check(invert(add_overflows(%2, 1)))
                yield %2 + 1
              else:
                yield %2
              yield %3
            yield %1
        """,
        after="""
            %1 = loop(%x.shape[0], 0) as i, %2:
              %3 = if(less(0.0, read(%x, i))):
                yield %2 + 1
              else:
                yield %2
              yield %3
            yield %1
        """,
    )


def test_a_count_by_an_unknown_step_keeps_its_test():
    def f(x, step):
        hits = 0
        for v in x:
            if v > 0:
                hits += step
        return hits

    leaves(trust_counters, f, X, 3)


def test_a_flag_that_is_only_set_becomes_a_count():
    def f(x):
        found = False
        for v in x:
            if v > 0:
                found = True
        return found

    rewrites(
        count_flags,
        f,
        X,
        before="""
            %1 = loop(%x.shape[0], False) as i, %2:
              yield where(less(0.0, read(%x, i)), True, %2)
            yield %1
        """,
        after="""
            %1, %2 = loop(%x.shape[0], False, 0) as i, %3, %4:
              %5 = less(0.0, read(%x, i))
              yield %5, %4 + cast(%5)
            yield less(0, %2)
        """,
    )


def test_a_flag_that_the_loop_looks_at_stays():
    def f(x):
        found = False
        for i in range(len(x)):
            x[i] *= found
            if x[i - 1] > 0:
                found = True

    leaves(count_flags, f, X)


def test_a_check_of_a_range_from_data_is_hoisted():
    def f(x, ends):
        for i in range(ends[0]):
            x[i] = 0.0

    rewrites(
        hoist_bounds,
        f,
        X,
        np.arange(9, 18),
        before="""
            %1 = read(%y, 0)
            %2 = minimum(maximum(%1, -576460752303423488), 576460752303423488)
            check(equal(%2, %1))
            loop(%2) as i:
              check(within(i, %x.shape[0]))
              write(%x, 0.0, i)
        """,
        after="""
            %1 = read(%y, 0)
            %2 = minimum(maximum(%1, -576460752303423488), 576460752303423488)
            check(equal(%2, %1))
            %3 = if(less_equal(0, (%2 * -1) + %x.shape[0])):
              loop(%2) as i:
                write(%x, 0.0, i)
              yield maximum(%2, 0)
            else:
              loop(%2) as j:
                check(within(j, %x.shape[0]))
                write(%x, 0.0, j)
              yield %2
        """,
    )


def test_a_check_of_an_index_from_data_stays_in_its_loop():
    def f(x, picks):
        for k in picks:
            x[k] = 0.0

    leaves(hoist_bounds, f, X, np.arange(9))


def test_a_list_of_small_arrays_may_be_absent_from_a_record():
    def f(x):
        groups, total = [], 0.0
        for v in x:
            if v > 0:
                groups.append([np.array([v, k * 1.0]) for k in range(int(v))])
            else:
                groups.append(None)
        for group in groups:
            if group is not None:
                for point in group:
                    total += point[0] * point[1]
        return total

    agree(f, (np.array([3.0, -1.0, 4.5]),))
