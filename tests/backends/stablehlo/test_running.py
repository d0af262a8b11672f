"""`jit(backend="xla")` against Python."""

import math

import numpy as np
import pytest
from oracle import assert_same, finite_gradient, twin, uniform
from random_programs import aliasing, checks
from random_programs.generator import generate

import tanjit as tj


def agree(f, *calls):
    compiled = tj.jit(f, backend="xla")
    for args in calls:
        ours, theirs = twin(args), twin(args)
        with np.errstate(all="ignore"):
            assert_same(compiled(*ours), f(*theirs))
        assert_same(ours, theirs)
    return compiled


def derivatives_agree(f, *args):
    value, gradient = tj.jit(tj.value_and_grad(f), backend="xla")(*args)
    np.testing.assert_allclose(value, f(*twin(args)), 1e-12)
    np.testing.assert_allclose(gradient, finite_gradient(f, args), 1e-6, 1e-8)


def factor(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[:j, j]) / a[j, j]
        a[i, i:] -= a[i, :i] @ a[:i, i:]
    return np.sum(np.sin(a))


def test_slices_whose_length_varies_are_masked():
    a = uniform(6, 6) + 3 * np.eye(6)
    agree(factor, (a,), (np.asfortranarray(a[:5, :5]),))
    derivatives_agree(factor, a)


def test_what_lies_beyond_a_masked_slice_does_no_harm():
    def f(x):
        out = np.zeros(len(x))
        for i in range(1, len(x) - 1):
            out[i] = x[:i] @ x[:i][::-1] + x[:i].max() + np.sum(x[i::-2])
            out[i - 1 :: -2] += 1
        return out

    agree(f, (np.array([1.0, -2, 3, 0.5, 7, 4, np.nan]),))


def test_buffers_that_a_loop_rotates_keep_their_identity():
    def f(u, v, steps):
        first = u
        for _ in range(steps):
            v[1:-1, 1:] = np.tanh(u[:-2, 1:] + u[2:, :-1])
            u, v = v, u
        return first[2, 2] + np.sum(u * u)

    agree(f, *((uniform(5, 6), uniform(5, 6, seed=1), steps) for steps in (0, 3, 4)))
    derivatives_agree(f, uniform(5, 6), uniform(5, 6, seed=1), 3)


def test_a_write_through_a_chosen_or_listed_array_reaches_the_original():
    def f(x, y, n):
        (x if x[0] > 0 else y[::-1])[1:] *= 2
        rows = []
        for k in range(n):
            rows.append(x if k % 2 else np.ones(6))
        rows[-1][0] += 1
        x[1] = 5
        return np.sum(np.array(rows), axis=0)

    agree(f, (np.arange(1.0, 7), uniform(6), 4), (-np.arange(1.0, 7), uniform(6), 3))


def test_arguments_that_overlap_see_each_other():
    def f(out, x):
        for i in range(1, len(x)):
            out[i] = x[i - 1] + 0.5 * x[i]

    line = uniform(9)
    agree(
        f, (line, line), (line[2:], line[:-2]), (line[1:-1], line[:-2]), (line, line[::-1]), (line, uniform(9, seed=1))
    )


def test_results_share_memory_as_in_python():
    def f(x, steps):
        y = x
        for _ in range(steps):
            y = y + 1
        fresh = np.zeros((3, 4))
        return y, x[::-2], fresh, fresh.T[1], fresh + 1

    compiled, x = agree(f, (uniform(6), 0), (uniform(6), 2)), uniform(6)
    assert compiled(x, 0)[0] is x
    y, back, fresh, column, other = compiled(x, 2)
    back[0], column[2], y[0] = 7, 8, 9
    assert x[5] == 7 and x[0] != 9 and fresh[2, 1] == 8 and not np.shares_memory(fresh, other)


def test_a_reshape_is_a_view_just_where_numpy_has_one():
    def f(a):
        a[:, ::2].reshape(-1)[1] = 5
        a[:, :3].reshape(-1)[0] = 6
        a[:, :4].reshape(6, 2, 2)[1, 1, 1] = 7
        a.T.ravel()[2] = 8

    agree(f, (uniform(6, 6),), (uniform(6, 5),), (np.asfortranarray(uniform(6, 6)),))


def test_a_tape_outgrows_its_first_guess():
    def f(a, limit):
        x = 1.0
        while x < limit:
            x *= a
        return x

    derivative = tj.jit(tj.value_and_grad(f), backend="xla")
    for a in (1.5, 1.001, 1.5):
        value, gradient = derivative(a, 20.0)
        assert gradient == pytest.approx(math.ceil(math.log(20, a)) * value / a)


def test_a_size_that_comes_from_data_outgrows_its_first_guess():
    def f(counts):
        return np.sum(np.arange(counts[0]) ** 2), np.sum(counts[counts > 2])

    agree(f, (np.array([3, 1, 4]),), (np.array([500, 1, 2]),), (np.array([0, 0, 0]),))


def test_arrays_that_grow_and_shrink_in_a_loop():
    def f(x, n):
        grown, shrunk = x[:1], x
        for _ in range(n):
            grown, shrunk = np.append(grown, np.sin(grown[-1]) + shrunk[0]), shrunk[1:] * shrunk[:-1]
        return grown, shrunk

    agree(f, (uniform(8), 7))
    agree(lambda x, n: f(x, n)[0], (uniform(90), 80))
    derivatives_agree(lambda x, n: np.sum(np.append(*f(x, n))), uniform(8), 5)


def test_lists_come_back():
    def f(x, n):
        path, hits = [x], []
        for k in range(n):
            path.append(np.cos(path[-1]))
            if path[-1][0] > 0.73:
                hits.append((k, path[-1][:k]))
        return np.array(path), hits

    agree(f, (uniform(5), 6), (uniform(5), 0))


@pytest.mark.parametrize("index", [6, -7, 2**40])
def test_a_bad_index_raises_and_is_never_clamped(index):
    def f(x, indices):
        for k in indices:
            x[k] += 1

    x = np.zeros(6)
    with pytest.raises(IndexError, match=str(index)) as raised:
        agree(f, (x, np.array([-6, 5, 0])))(x, np.array([1, index, 99]))
    assert "x[k] += 1" in str(raised.traceback[-1].statement) and not x.any()


def test_a_failed_check_ends_a_loop_that_would_never_end():
    def f(x):
        step = math.sqrt(x)
        while not x > 10:
            x += step
        return x

    with pytest.raises(ValueError):
        agree(f, (2.0,))(-1.0)


def _depth(n):
    return 0 if n == 0 else 1 + _depth(n - 1)


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda x: x[x > 0] * 2, "size of a result"),
        (lambda x: _depth(int(x[0])), "recursion"),
        (lambda x: tj.callback(np.sort, x, x), "can't call Python"),
        (lambda x: np.linalg.eigvals(np.diag(x)), "LAPACK"),
    ],
)
def test_what_xla_cannot_hold_is_refused_with_its_line(f, cause):
    with pytest.raises(tj.CompileError, match=rf"(?s){cause}.*test_running.py:\d+"):
        tj.jit(f, backend="xla")(np.arange(6.0) + 1)


def test_a_refusal_under_a_condition_waits_until_it_is_reached():
    def f(x):
        if x[0] < 0:
            print("negative")
        return x.sum()

    with pytest.raises(tj.CompileError, match="can't call Python"):
        agree(f, (np.ones(5),))(-np.ones(5))


SPECIAL = np.array([0.0, -0.0, 1, -1, 49, -2.5, 0.3, 1000, 1e-300, 1e300, np.inf, -np.inf, np.nan])


def test_elementwise_functions_keep_numpys_special_values():
    def f(x, y):
        rounded = np.rint(x), np.trunc(x), np.sign(x), x // y, x % y, np.fmod(x, y), np.floor(x / 49)
        inverse = np.arcsin(x), np.arccos(x), np.arctan(x), np.arcsinh(x), np.arccosh(x), np.arctanh(x)
        binary = np.maximum(x, y), np.minimum(x, y), np.hypot(x, y), np.arctan2(x, y), np.copysign(x, y), x**y
        return *rounded, *inverse, *binary, np.sinh(x), np.cosh(x), np.log2(x), np.log10(x), x.max(axis=0)

    agree(f, tuple(np.meshgrid(SPECIAL, SPECIAL)))


def test_xla_does_not_simplify_an_overflow_or_a_rounding_away():
    def f(x):
        return np.log(np.exp(x)), (x + 1e16) - 1e16, x * 1e200 * 1e200 * 1e-300, np.sqrt(x) * np.sqrt(x), x * 0, x - x

    agree(f, (SPECIAL,))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64])
def test_integers_wrap_and_divide_as_numpys(dtype):
    def f(x, y):
        return x // y, x % y, x * y, x << (y & 127), x >> (y & 127), abs(x), x ** (y & 127), x.astype(np.float32)

    info = np.iinfo(dtype)
    agree(f, tuple(np.meshgrid(*[np.array([0, 1, 3, 70, -1, -5, info.min, info.max]).astype(dtype)] * 2)))


def test_solves_factorisations_and_transforms():
    def f(a, b):
        root = np.linalg.cholesky(a @ a.T + np.eye(5))
        spectrum = np.fft.irfft(np.fft.rfft(b, 8, norm="ortho") * np.fft.ifft2(root)[1])
        return np.sum(np.linalg.solve(a, b) * root[-1]) + np.linalg.slogdet(a)[1] + spectrum[1]

    derivatives_agree(f, uniform(5, 5), uniform(5))
    for g in (np.linalg.inv, np.linalg.cholesky):
        with pytest.raises(np.linalg.LinAlgError):
            tj.jit(lambda a: g(a), backend="xla")(np.ones((5, 5)))


def test_a_maximum_finds_its_own_element_in_the_reverse_sweep():
    def f(x, y, z):
        total = 0.0
        for i in range(len(x)):
            product = x[i] * y[i]  # the reverse sweep has only one use for it, so there it could fuse with the sum
            total += np.max(product + z[i]) + np.sum(product)
        return total

    derivatives_agree(f, *(uniform(16, 8, seed=k) for k in range(3)))


def test_sorting_is_stable_and_puts_nan_last():
    def f(x, n):
        return np.argsort(x, axis=0, kind="stable"), np.sum(np.sort(x[:, 0][n > 0])[:2]), np.gcd(n, -12)

    x = np.array([[3, np.nan], [np.inf, 0.0], [np.nan, -0.0], [3, -1], [-5, 0.0]])
    agree(f, (x, np.array([8, 9, 1, 0, -18])), (x, np.array([0, 5, 0, 6, 0])))


def test_scalar_loops_run_on_lanes_with_the_last_write_and_the_first_error():
    def f(x, places, out):
        count, total = 0, 0.0
        for i in range(len(x)):
            if x[i] != 0:
                out[places[i]] = math.log(x[i]) + count
                count += 2
                total += x[i]
        return count, total, np.histogram(x, 4, weights=x)[0], np.searchsorted(np.arange(9.0), x)

    x, places = np.array([1.0, 0, 2, 3, 0, 5, 8]), np.array([0, 99, -1, 0, 0, 4, 2])
    compiled = agree(f, (x, places, np.zeros(5)))
    assert "scatter" in tj.code_hlo(compiled, x, places, np.zeros(5), optimized=False)
    with pytest.raises(IndexError, match="99"):
        compiled(np.array([1.0, 1, -1, 3, 0, 5, 8]), places, np.zeros(5))
    with pytest.raises(ValueError):
        compiled(np.array([-1.0, 1, 1, 3, 0, 5, 8]), places, np.zeros(5))


def test_an_arm_that_is_not_taken_leaves_no_trace():
    def f(x, places):
        for i in range(len(places)):
            x[-1] += x[0]
            if places[i] < len(x):
                x[places[i]] *= math.sqrt(len(x) - places[i]) + x[-1]
        return np.sum(x)

    derivatives_agree(f, uniform(6), np.array([0, 40, 5, 6, 2]))


def test_rows_of_a_sparse_matrix_may_be_longer_than_the_first_guess():
    def f(starts, values):
        return np.array([np.sum(values[starts[i] : starts[i + 1]]) for i in range(len(starts) - 1)])

    agree(f, *((np.array([0, 3, 3, end, 2000, 2001]), np.arange(2001.0)) for end in (1990, 200)))


def test_a_short_loop_is_unrolled_if_its_shapes_would_be_padded_beyond_reason():
    def f(x):
        for i in range(15):
            x = (x.reshape(2**i, 2, -1)[:, ::-1] * 0.5).ravel() + x
        return x

    agree(f, (uniform(2**15),))


def test_spectra_and_qr_are_the_devices_own():
    def f(a):
        return np.linalg.eigvalsh(a)[0] + np.sum(np.linalg.svd(a[1:], compute_uv=False)) + np.linalg.qr(a)[0][1, 2]

    agree(f, (uniform(5, 5),))


@pytest.mark.parametrize("seed", range(1, 7))
def test_a_random_program_that_passes_arrays_around_does_what_python_does(seed):
    aliasing.check(seed, gradient=seed == 6)


@pytest.mark.parametrize(("seed", "order"), [(0, 0), (3, 1)])
def test_a_random_program_does_what_python_does(seed, order):
    assert checks.check(generate(seed), checks.calls(seed)[:1], order, ["xla"])


def test_a_histogram_counts_edges_and_outliers_as_numpy_does():
    def counts(x):
        return np.histogram(x, 4, (0, 1))[0], np.histogram(x, np.array([0, 0.25, 0.9]), weights=x)[0]

    x = np.array([0, 0.25, 0.3, 0.5, 0.9, 1, -1, 2, np.nan])
    for found, expected in zip(tj.jit(counts, backend="xla")(x), counts(x)):
        np.testing.assert_allclose(found, expected, strict=True)


def test_halves_are_rounded_only_at_the_end_of_an_operation():
    random = np.random.default_rng(0)
    x, y = (random.normal(size=2000) * 300).astype("f2"), random.normal(size=2000).astype("f2")
    quotient, growth = tj.jit(lambda x, y: (x // y, np.expm1(y)), backend="xla")(x, y)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(quotient, x // y, strict=True)
    np.testing.assert_array_max_ulp(growth, np.expm1(y.astype(float)).astype("f2"), 1)


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_nan_spreads_through_a_cholesky_factor_and_is_no_failure(dtype):
    root = uniform(4, 4) + (1j * uniform(4, 4).T if dtype is complex else 0)
    compiled = tj.jit(lambda a: np.linalg.cholesky(a), backend="xla")
    for places in ([], [(0, 0)], [(2, 2)], [(2, 1)], [(0, 3)], [(3, 0), (2, 2)], [...]):
        a = root @ root.conj().T + np.eye(4)
        for at in places:
            a[at] = np.nan
        np.testing.assert_allclose(compiled(a), np.linalg.cholesky(a), 1e-12)
    with pytest.raises(np.linalg.LinAlgError):
        compiled(np.diag([1, -1, np.nan, 1]).astype(dtype))


def test_a_whole_power_of_a_complex_number_is_a_product():
    z, w = np.meshgrid([1j, -1, 1 + 1j, -2j], np.array([0, 1, 2, 3, 7, 99, -1, -9], complex))
    np.testing.assert_array_equal(tj.jit(lambda z, w: z**w, backend="xla")(z, w), z**w)
    agree(lambda z, w: (z ** (w / 8), z**9, z**0.3, 2j**w, z[0, 2] ** w), (z, w))
