"""Each pass on whole arrays: where it acts, and where it must not."""

import numpy as np
from one_pass import leaves, rewrites
from oracle import uniform

import tanjit as tj
from tanjit.opt.arrays.bufferize import bufferize
from tanjit.opt.arrays.fills import merge_fills
from tanjit.opt.arrays.fuse import fuse
from tanjit.opt.arrays.loops_to_arrays import loops_to_arrays
from tanjit.opt.arrays.stencil import gather_stencils
from tanjit.opt.arrays.zeros import allocate_zeros

X, A = uniform(20), uniform(20, 20)


def test_a_sum_along_an_axis_gets_a_buffer():
    rewrites(
        bufferize,
        lambda a: a.sum(axis=1),
        A,
        before="""
            %1 = new(reduce(read(%x), axes=[1]))
            yield %1
        """,
        after="""
            %1 = read(%x)
            %2 = alloc(%x.shape[0])
            write(%2, 0.0)
            %3 = view(%2, 0, 1, %x.shape[0], %x.shape[1], axes=[0])
            accumulate(%3, %1)
            yield %2
        """,
    )


def test_a_sum_to_a_scalar_gets_no_buffer():
    leaves(bufferize, lambda a: np.exp(a).sum(), A)


def test_an_expression_becomes_one_loop():
    rewrites(
        fuse,
        lambda x: np.exp(x * 2),
        X,
        before="""
            %1 = alloc(%x.shape[0])
            write(%1, exp(read(%x) * 2.0))
            yield %1
        """,
        after="""
            %1 = alloc(%x.shape[0])
            loop.vector.parallel.fused(%x.shape[0]) as i:
              write(%1, exp(read(%x, i) * 2.0), i)
            yield %1
        """,
    )


def test_scalar_code_is_not_fused():
    def f(x):
        for i in range(len(x)):
            x[i] = np.exp(x[i])

    leaves(fuse, f, X)


def test_a_nest_of_independent_loops_becomes_an_array_statement():
    def f(a, b):
        for i in range(len(a)):
            for j in range(a.shape[1]):
                a[i, j] = np.exp(b[j, i])

    rewrites(
        loops_to_arrays,
        f,
        A,
        A.copy(),
        before="""
            loop(%x.shape[0]) as i:
              loop(%x.shape[1]) as j:
                write(%x, exp(read(%y, j, i)), i, j)
        """,
        after="""
            %1 = view(%y, 0, 0, 1, 1, %x.shape[0], %x.shape[1], axes=[1, 0])
            write(%x, exp(read(%1)))
        """,
    )


def test_a_nest_with_a_dependence_stays_loops():
    def f(a):
        for i in range(len(a) - 1):
            for j in range(a.shape[1]):
                a[i + 1, j] = np.exp(a[i, j])

    leaves(loops_to_arrays, f, A)


def test_a_fill_is_merged_with_the_first_sum():
    rewrites(
        merge_fills,
        tj.grad(lambda x: np.sum(np.sin(x))),
        X,
        before="""
            %1 = read(%x)
            %2 = alloc(%x.shape[0])
            write(%2, 0.0)
            accumulate(%2, cos(%1))
            yield %2
        """,
        after="""
            %1 = alloc(%x.shape[0])
            write(%1, cos(read(%x)))
            yield %1
        """,
    )


def test_a_fill_that_the_caller_can_see_is_not_put_off():
    def f(x, y):
        x[:] = 0.0
        x += y

    leaves(merge_fills, f, X, X.copy())


def test_the_adjoint_of_a_stencil_becomes_a_gather():
    rewrites(
        gather_stencils,
        tj.grad(lambda x: np.sum(np.sin(x[1:] + x[:-1]))),
        X,
        before="""
            %1 = alloc(%x.shape[0])
            write(%1, 0.0)
            %2 = read(view(%x, 1, 1, %x.shape[0] - 1, axes=[0])) + read(view(%x, 0, 1, -1 + %x.shape[0], axes=[0]))
            %3 = cos(%2)
            accumulate(view(%1, 0, 1, -1 + %x.shape[0], axes=[0]), %3)
            accumulate(view(%1, 1, 1, %x.shape[0] - 1, axes=[0]), %3)
            yield %1
        """,
        after="""
            %1 = alloc(%x.shape[0])
            write(%1, 0.0)
            %2 = read(view(%x, 1, 1, %x.shape[0] - 1, axes=[0])) + read(view(%x, 0, 1, -1 + %x.shape[0], axes=[0]))
            %3 = cos(%2)
            %4 = shift(%3, 0, %x.shape[0]) + shift(%3, 1, %x.shape[0])
            accumulate(%1, %4)
            yield %1
        """,
    )


def test_the_adjoint_of_slices_with_different_steps_stays_scattered():
    leaves(gather_stencils, tj.grad(lambda x: np.sum(np.sin(x + x[::-1]))), X)


def test_zeros_come_from_the_allocator():
    def f(x):
        t = np.zeros(len(x))
        t[0] = x[0]
        return t

    rewrites(
        allocate_zeros,
        f,
        uniform(10**6),
        small=(X,),
        before="""
            %1 = alloc(%x.shape[0])
            %2 = read(%x, 0)
            write(%1, 0.0)
            write(%1, %2, 0)
            yield %1
        """,
        after="""
            %1 = alloc.zeroed(%x.shape[0])
            write(%1, read(%x, 0), 0)
            yield %1
        """,
    )


def test_negative_zeros_are_written_out():
    def f(x):
        t = np.full(len(x), -0.0)
        t[0] = x[0]
        return t

    leaves(allocate_zeros, f, uniform(10**6), small=(X,))
