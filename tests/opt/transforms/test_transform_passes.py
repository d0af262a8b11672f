"""Each pass of the transforms: where it acts, and where it must not."""

import numpy as np
from one_pass import leaves, rewrites
from oracle import uniform

import tanjit as tj
from tanjit.lib.derivatives import probe
from tanjit.transforms.autodiff.ambiguities import probe_ambiguities
from tanjit.transforms.autodiff.cautions import defer_cautions
from tanjit.transforms.autodiff.clamps import drop_clamps
from tanjit.transforms.autodiff.gradient import expand_gradients, expand_outer_gradients
from tanjit.transforms.autodiff.identities import drop_identities
from tanjit.transforms.autodiff.probes import answer_probes
from tanjit.transforms.autodiff.seams import smooth_seams
from tanjit.transforms.batching import batch_loops
from tanjit.transforms.checkpoints import checkpoint_loops, index_short_tapes
from tanjit.transforms.checkpoints.private_tapes import privatize_tapes
from tanjit.transforms.squares import smooth_squares

X, SYMMETRIC = uniform(20), np.diag(np.arange(9.0)) + 0.1


def test_a_gradient_becomes_two_sweeps():
    rewrites(
        expand_gradients,
        tj.grad(lambda x: np.sin(x) * x),
        0.5,
        gives=np.cos(0.5) * 0.5 + np.sin(0.5),
        before="""
            %1, %2 = grad(%x) as %3:
              yield sin(%3) * %3
            yield %2
        """,
        after="""
            %1 = sin(%x)
            yield %1 + chain(%x, cos(%x))
        """,
    )


def test_code_outside_a_gradient_gets_no_sweeps():
    leaves(expand_gradients, lambda x: np.sin(x) * x, 0.5, start="typed")


def test_an_outer_gradient_takes_the_sweeps_of_the_inner_one():
    rewrites(
        expand_outer_gradients,
        tj.grad(tj.grad(lambda x: np.sin(x))),
        0.5,
        gives=-np.sin(0.5),
        before="""
            %1, %2 = grad(%x) as %3:
              yield cos(%3)
            yield %2
        """,
        after="""
            yield negative(sin(%x))
        """,
    )


def test_sweeps_are_not_expanded_again():
    leaves(expand_outer_gradients, tj.grad(lambda x: np.sin(x)), 0.5, start="typed")


def probed(x):
    y = np.exp(x)
    return y * (probe(np.asarray(y), 0) < np.inf)


def test_a_probe_gets_a_tangent():
    rewrites(
        answer_probes,
        tj.grad(probed),
        0.5,
        gives=np.exp(0.5),
        before="""
            %1, %2 = grad(%x) as %3:
              %4 = exp(%3)
              %5 = new(%4)
              yield %4 * cast(less(read(extern(%5)), inf))
            yield %2
        """,
        after="""
            %1, %2 = grad(%x) as %3:
              %4 = 1.1180339887000001 * maximum(absolute(detach(%3)), 1.0)
              %5 = exp(%3)
              %6 = new(%5)
              %7 = new(chain(%4, %5))
              %8 = new(read(%7))
              yield %5 * cast(less(read(%8), inf))
            yield %2
        """,
    )


def test_a_derivative_with_no_probe_gets_no_tangent():
    leaves(answer_probes, tj.grad(np.sum), X, start="smooth_seams")


def test_a_clamp_that_is_never_crossed_is_dropped():
    rewrites(
        drop_clamps,
        tj.grad(lambda x: np.maximum(x * x, 0.0)),
        0.5,
        gives=1.0,
        before="""
            %1, %2 = grad(%x) as %3:
              yield maximum(%3 * %3, 0.0)
            yield %2
        """,
        after="""
            %1, %2 = grad(%x) as %3:
              %4 = %3 * %3
              yield %4
            yield %2
        """,
    )


def test_a_clamp_that_may_be_crossed_stays():
    leaves(drop_clamps, tj.grad(lambda x: np.maximum(x * x - 1, 0.0)), 0.5)


def test_a_squared_magnitude_gets_a_smooth_surrogate():
    rewrites(
        smooth_squares,
        tj.grad(lambda x: abs(x) * abs(x)),
        -0.5,
        gives=-1.0,
        before="""
            %1, %2 = grad(%x) as %3:
              %4 = absolute(%3)
              yield %4 * %4
            yield %2
        """,
        after="""
            %1, %2 = grad(%x) as %3:
              %4 = absolute(%3)
              yield surrogate(%4 * %4, %3 * %3)
            yield %2
        """,
    )


def test_a_product_of_two_magnitudes_gets_no_surrogate():
    leaves(smooth_squares, tj.grad(lambda x, y: abs(x) * abs(y)), -0.5, 2.0)


def test_both_sides_of_a_kink_are_written_out_for_a_second_derivative():
    rewrites(
        smooth_seams,
        tj.grad(tj.grad(lambda x: np.cos(abs(x)))),
        0.5,
        gives=-np.cos(0.5),
        before="""
            %1, %2 = grad(%x) as %3:
              %4, %5 = grad(%3) as %6:
                yield cos(absolute(%6))
              yield %5
            yield %2
        """,
        after="""
            %1, %2 = grad(%x) as %3:
              %4, %5 = grad(%3) as %6:
                %7 = absolute(%6)
                %8 = equal(%6, 0.0)
                %9 = (cos(where(%8, negative(%6), %7)) * 0.5) + (cos(where(%8, %6, %7)) * 0.5)
                yield surrogate(cos(%7), %9)
              yield %5
            yield %2
        """,
    )


def test_a_kink_that_nothing_follows_stays():
    leaves(smooth_seams, tj.grad(tj.grad(lambda x: abs(np.cos(x)))), 0.5)


def test_a_surrogate_is_dropped_after_the_last_derivative():
    rewrites(
        drop_identities,
        tj.value_and_grad(lambda x: abs(x) * abs(x)),
        -0.5,
        before="""
            %1 = absolute(%x)
            yield surrogate(%1 * %1, %x * %x), %x + %x
        """,
        after="""
            %1 = absolute(%x)
            yield %1 * %1, %x + %x
        """,
    )


def test_a_call_of_lapack_is_no_identity():
    leaves(drop_identities, lambda a: np.linalg.cholesky(a), np.eye(9), start="typed")


def test_the_members_of_a_batch_get_an_axis():
    rewrites(
        batch_loops,
        tj.vmap(lambda x: np.sin(x)),
        X,
        gives=np.sin(X),
        before="""
            %1 = alloc(%x.shape[0])
            loop(%x.shape[0]) as i:
              write(%1, sin(read(%x, i)), i)
            yield %1
        """,
        after="""
            %1 = alloc(%x.shape[0])
            loop(floor_divide(%x.shape[0] + 63, 64)) as i:
              %2 = minimum(%x.shape[0] - (i * 64), 64)
              write(view(%1, i * 64, 1, %2, axes=[0]), sin(read(view(%x, i * 64, 1, %2, axes=[0]))))
            yield %1
        """,
    )


def test_a_loop_of_the_user_is_not_batched():
    def f(x):
        for i in range(len(x)):
            x[i] = np.sin(x[i])

    leaves(batch_loops, f, X, start="typed")


def iterates(x, steps):
    for _ in range(steps):
        x = np.sin(x)
    return x


def test_the_tape_of_independent_iterations_becomes_an_array():
    def f(x):
        total = 0.0
        for i in range(len(x)):
            total += np.sin(x[:i].sum())
        return total

    rewrites(
        index_short_tapes,
        tj.grad(f),
        X,
        before="""
            %1 = list()
            %2 = alloc(%x.shape[0])
            write(%2, 0.0)
            loop(%x.shape[0]) as i:
              %3 = reduce(read(view(%x, 0, 1, i, axes=[0])), axes=[0])
              push(%1, %3)
            loop(%x.shape[0]) as j:
              %4 = pop(%1)
              accumulate(view(%2, 0, 1, (%x.shape[0] - 1) - j, axes=[0]), cos(%4))
            yield %2
        """,
        after="""
            %1 = list()
            %2 = alloc(%x.shape[0])
            write(%2, 0.0)
            %3 = alloc(%x.shape[0])
            loop(%x.shape[0]) as i:
              %4 = reduce(read(view(%x, 0, 1, i, axes=[0])), axes=[0])
              write(%3, %4, i)
            loop(%x.shape[0]) as j:
              accumulate(view(%2, 0, 1, (%x.shape[0] - 1) - j, axes=[0]), cos(read(%3, (%x.shape[0] - 1) - j)))
            yield %2
        """,
    )


def test_the_tape_of_a_recurrence_stays_a_list():
    leaves(index_short_tapes, tj.grad(iterates), 0.5, 20)


def halvings(x):
    total = 0.0
    for y in x:
        while y > 0.1:
            y = np.sin(y) / 2
        total += y
    return total


def test_independent_iterations_get_tapes_of_their_own():
    rewrites(
        privatize_tapes,
        tj.grad(halvings),
        np.ones(1000),
        small=(X,),
        only=("loop", "push", "pop"),
        before="""
            loop
              loop
                push
              push
            loop
              pop
              loop
                pop
        """,
        after="""
            loop
              loop
              loop
                push
              push
              pop
              loop
                pop
        """,
    )


def test_a_recurrence_keeps_its_one_tape():
    leaves(privatize_tapes, tj.grad(iterates), 0.5, 20_000, small=(0.5, 20))


def test_a_loop_past_its_budget_is_run_again():
    rewrites(
        checkpoint_loops,
        tj.jit(tj.grad(iterates), tape_budget=64),
        0.5,
        20,
        only=("list", "loop"),
        before="""
            list
            loop
            loop
        """,
        after="""
            list
            list
            list
            loop
                loop
                  loop
                  loop
            loop
              loop
                  loop
                  loop
              loop
            loop
                loop
                    loop
        """,
    )


def test_a_loop_within_its_budget_keeps_its_tape():
    leaves(checkpoint_loops, tj.grad(iterates), 0.5, 20)


def first_vector(a):
    return np.linalg.eigh(a)[1][0, 0] ** 2


def test_a_derivative_through_eigenvectors_is_probed():
    rewrites(
        probe_ambiguities,
        tj.grad(first_vector),
        SYMMETRIC,
        only=("grad", "accumulate", "if"),
        before="""
            grad
        """,
        after="""
            grad
              accumulate
            if
              grad
        """,
    )


def test_a_derivative_with_no_choice_in_it_is_not_probed():
    leaves(probe_ambiguities, tj.grad(iterates), 0.5, 20, start="smooth_seams")


def test_a_warning_waits_for_the_end_of_the_call():
    rewrites(
        defer_cautions,
        tj.grad(first_vector),
        SYMMETRIC,
        only=("check.caution", "if", "effect"),
        before="""
            if
              if
                check.caution
                check.caution
                check.caution
        """,
        after="""
            if
              if
            if
              effect
        """,
    )


def test_an_error_does_not_wait():
    leaves(defer_cautions, lambda x, k: x[k[0]], X, np.arange(9), start="typed")
