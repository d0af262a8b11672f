"""Each pass on whole arrays: where it acts, and where it must not."""

import numpy as np
import pytest
from one_pass import leaves, rewrites
from oracle import agree, uniform

import tanjit as tj
from tanjit.api.compiled import optimized
from tanjit.core import ops
from tanjit.opt.arrays.bufferize import bufferize
from tanjit.opt.arrays.fills import merge_fills
from tanjit.opt.arrays.fuse import fuse
from tanjit.opt.arrays.loops_to_arrays import loops_to_arrays
from tanjit.opt.arrays.planes import split_into_planes
from tanjit.opt.arrays.products import hoist_products
from tanjit.opt.arrays.row_sums import collect_row_sums
from tanjit.opt.arrays.rows_to_arrays import rows_to_arrays
from tanjit.opt.arrays.stencil import gather_stencils
from tanjit.opt.arrays.swaps import swap_buffers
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


def relaxed_planes(x):
    f = x[:, None] * np.array([0.2, 0.3, 0.5])
    for _ in range(len(x) // 10):
        f += np.sin(f.sum(1))[:, None]
    return f


@pytest.mark.parametrize(("f", "order"), [(lambda x: relaxed_planes(x)[:, 1] * 2, (1, 0)), (relaxed_planes, (0, 1))])
def test_a_short_last_axis_goes_first_unless_the_caller_sees_it(f, order):
    program = optimized(tj.jit(f)._specialize((uniform(100),), {}))
    own, *copies = [s["order"] for s in program.walk() if s.op is ops.ALLOC and s.result.rank == 2]
    assert own == order and set(copies) <= {(1, 0)}
    agree(f, (uniform(100),))


def test_planes_show_in_the_strides_alone():
    f = lambda x: relaxed_planes(x)[:, 1] * 2
    rewrites(
        split_into_planes,
        f,
        uniform(100),
        only=("new", "new.planes"),
        before="new\n  new\nnew",
        after="new.planes\n  new\nnew",
    )


def test_an_array_that_is_gathered_from_keeps_its_rows():
    leaves(split_into_planes, lambda x: relaxed_planes(x)[np.arange(len(x)) // 2].sum(), uniform(100))


def eliminated(a, first):
    a = a.copy()
    for k in range(len(a)):
        for i in range(k + first, len(a)):
            a[i] -= 0.01 * a[k, i] * a[k]
    return np.sum(a * a)


def test_the_adjoint_of_a_pivots_row_is_summed_apart():
    rewrites(
        collect_row_sums,
        tj.grad(lambda a: eliminated(a, 1)),
        uniform(300, 300),
        small=(uniform(6, 6),),
        only=("loop", "alloc", "if"),
        before="""
            alloc
            loop
              loop
            alloc
            loop
              loop
        """,
        after="""
            alloc
            loop
              loop
            alloc
            loop
              alloc
              loop
        """,
    )


def test_a_row_that_the_loop_also_reads_is_summed_in_place():
    leaves(collect_row_sums, tj.grad(lambda a: eliminated(a, 0)), uniform(300, 300), small=(uniform(6, 6),))


def applied(rows, matrix):
    total = 0.0
    for i in range(2, len(rows)):
        total += np.sum(np.tanh(matrix @ rows[i]))
    return total


def upper_half(a, other):
    out = np.zeros((a.shape[1], other.shape[1]))
    for i in range(a.shape[1] - 1):
        out[i, i + 1 :] = a[:, i] @ other[:, i + 1 :]
    return out


def lower_half(a, other):
    out = np.zeros((len(a), len(a)))
    for i in range(len(a)):
        out[i, :i] = other[:i, ::2] @ a[i, ::2]
    return out


@pytest.mark.parametrize("f", [applied, upper_half, lower_half])
def test_a_loops_products_with_vectors_are_one_product(f):
    args = uniform(60, 60), np.cos(uniform(60, 60))
    rewrites(hoist_products, f, *args, only=("new", "loop"), before="loop", after="new\nloop")
    agree(f, args)
    loss = lambda a, b: np.sum(np.sin(f(a, b) / 9))
    gradients, step = tj.grad(loss, (0, 1))(*args), 1e-6 * np.sin(3 * args[1])
    change = loss(args[0] + step, args[1] - step) - loss(args[0] - step, args[1] + step)
    np.testing.assert_allclose(2 * np.sum((gradients[0] - gradients[1]) * step), change, 1e-6)


def test_products_with_a_vector_that_the_loop_writes_stay_in_it():
    def f(rows, matrix):
        for i in range(len(rows) - 1):
            rows[i + 1] = np.tanh(matrix @ rows[i])

    leaves(hoist_products, f, uniform(30, 30), uniform(30, 30))


def diffused(u):
    for _ in range(20):
        u[1:-1] += 0.1 * (u[2:] - u[:-2])


def test_a_stepper_writes_a_new_buffer_in_place_of_a_temporary():
    rewrites(
        swap_buffers,
        diffused,
        uniform(5000),
        only=("new", "loop", "accumulate", "write"),
        before="loop\n  accumulate",
        after="new\nloop\n  new\nwrite",
    )


def test_a_stepper_on_rows_keeps_its_buffer_on_the_cpu():
    leaves(swap_buffers, diffused, uniform(100, 100))


def test_a_loop_over_rows_is_a_statement_on_the_matrix_for_xla():
    def f(a, x):
        for i in range(len(a)):
            a[i] -= x[i] * x

    rewrites(rows_to_arrays, tj.jit(f, backend="xla"), A, X, only=("loop",), before="loop", after="")


def test_rows_that_depend_on_each_other_stay_in_their_loop():
    def f(a):
        for i in range(1, len(a)):
            a[i] -= np.sin(a[i - 1])

    leaves(rows_to_arrays, tj.jit(f, backend="xla"), A)
