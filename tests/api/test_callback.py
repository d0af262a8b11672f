"""`callback`, and what every call into Python guarantees."""

import functools
import sys
import threading
import traceback

import numpy as np
import pytest

import tanjit as tj

X = np.arange(1.0, 7.0)


def test_gives_structures_whose_extents_only_python_knows():
    def split(x, k):
        return {"low": x[x < k], "rest": (int(k) + 1, [np.float32(2)], None)}

    @tj.jit
    def f(x, k):
        parts = tj.callback(split, {"rest": (0, [np.float32(0)], None), "low": x}, x[::-1], k)
        return parts["low"] * 2, parts["rest"]

    for k in (0.0, 3.5):
        low, rest = f(X, k)
        np.testing.assert_array_equal(low, 2 * split(X[::-1], k)["low"])
        assert rest == (int(k) + 1, [2], None)
        assert type(rest[1][0]) is np.float32


@pytest.mark.parametrize("result", [1.0, X.astype(int), X[None], X.astype(X.dtype.newbyteorder()), (X,), None, "text"])
def test_a_result_of_another_type_is_an_error(result):
    with pytest.raises(TypeError, match="was expected"):
        tj.jit(lambda x, fn: tj.callback(fn, x))(X, lambda: result)


def test_runs_once_and_in_order_with_writes_and_checks():
    seen = []

    def f(x, n):
        for k in range(n):
            tj.callback(seen.append, None, x)
            x[k] = 0
            x *= 2

    with pytest.raises(IndexError):
        tj.jit(f)(X.copy(), 9)
    assert [a.tolist() for a in seen] == [(X * 2**k * (k < X)).tolist() for k in range(7)]
    assert not seen[0].flags.writeable


def test_runs_only_in_the_forward_sweep():
    seen = []

    def f(x):
        for _ in range(len(x)):
            x = np.sin(x)
            tj.callback(seen.append, None, x[0])
        return x.sum()

    gradient = tj.grad(f)(X)
    assert len(seen) == len(X)
    assert gradient[0] == pytest.approx(np.prod(np.cos([X[0], *seen[:-1]])))


def test_an_exception_comes_through_with_the_line():
    def fail(x):
        raise KeyError(x.size)

    def f(x):
        for _ in range(len(x)):
            x = tj.callback(fail, x, x + 1)
        return x

    with pytest.raises(KeyError, match="6") as caught:
        tj.jit(f)(X)
    inner = traceback.extract_tb(caught.tb)[-2:]
    assert [frame.line for frame in inner] == ["x = tj.callback(fail, x, x + 1)", "raise KeyError(x.size)"]


def test_an_exception_that_a_handler_waits_for_is_refused():
    @tj.jit
    def f(table, k):
        try:
            return tj.callback(lambda: table[k], 0.0)
        except IndexError:
            return 0.0

    assert f([2.0], 0) == 2.0
    with pytest.raises(tj.CompileError, match="IndexError"):
        f([2.0], 1)
    with pytest.raises(KeyError):
        f({}, 1)


@pytest.mark.parametrize("result", [X[::-2], np.broadcast_to(1.0, 3), X.view(np.recarray)])
def test_takes_an_array_of_any_layout(result):
    np.testing.assert_array_equal(tj.jit(lambda fn: tj.callback(fn, X))(lambda: result), np.asarray(result))


def test_passes_an_array_of_any_layout():
    a = np.arange(30.0).reshape(5, 6)
    for view in (a.T, a[::-2, 1:], a[:0], a[1, 1, ...]):
        np.testing.assert_array_equal(tj.jit(lambda x: tj.callback(np.asarray, x, x))(view), view)


def test_a_lost_derivative_is_refused():
    with pytest.raises(tj.CompileError, match=r"(?s)`sinc` has no derivative.*custom_vjp"):
        tj.grad(lambda x: tj.callback(np.sinc, x, x).sum())(X)


def test_a_lost_derivative_under_a_condition_is_refused_when_reached():
    gradient = tj.grad(lambda x: tj.callback(np.sinc, x, x) if x > 0 else 2 * x)
    assert gradient(-1.0) == 2
    with pytest.raises(tj.CompileError, match="custom_vjp"):
        gradient(1.0)


def test_a_result_that_only_steers_needs_no_derivative():
    def f(x):
        size, last = 99.0, np.zeros(0)
        while size > 1:
            x = x / 2
            size, last = tj.callback(np.ptp, 0.0, x), tj.callback(np.sinc, x, x)
        return x.sum() * len(last) + (x * tj.callback(np.sinc, x, X)).sum(), last

    gradient, last = tj.grad(f, has_aux=True)(X.copy())
    np.testing.assert_allclose(gradient, (6 + np.sinc(X)) / 8)
    np.testing.assert_allclose(last, np.sinc(X / 8))


def test_takes_a_function_that_compiled_code_made():
    def f(x, k):
        scale = x.sum()
        first = tj.callback(lambda v, shift=k: np.i0(v) * scale + shift, x, x)
        return tj.callback(functools.partial(np.round, decimals=k), x, first)

    np.testing.assert_array_equal(tj.jit(f)(X, 2), f(X, 2))


def test_outside_objects_are_passed_as_themselves_with_no_new_version():
    f = tj.jit(lambda log, fn, x: tj.callback(log.append, None, tj.callback(fn, x, x)))
    for k in range(3):
        f(log := [], lambda x, k=k: x + k, 1.0)
        assert log == [1.0 + k]
    assert len(f.signatures) == 1


def test_sees_what_compiled_code_has_changed():
    def f(settings):
        settings["rate"] = 2.0
        return tj.callback(lambda s: s["rate"], 0.0, settings)

    assert tj.jit(f)({"rate": 1.0}) == 2.0


def test_a_change_that_would_be_lost_is_refused():
    def f(x):
        found = [x]
        tj.callback(found.append, None, x)
        return len(found)

    with pytest.raises(tj.CompileError, match="changed a `list`"):
        tj.jit(f)(1.0)


def test_nests_and_runs_on_several_threads():
    double, results = tj.jit(lambda x: x * 2), []

    @tj.jit
    def f(x):
        for _ in range(len(x)):
            x = tj.callback(twice, x, x) + 1
        return x

    def twice(x):
        return double(x)

    threads = [threading.Thread(target=lambda: results.extend(f(X) for _ in range(50))) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_array_equal(results, [X * 64 + 63] * 150)


def test_a_new_generator_needs_no_new_version_and_is_not_kept():
    f = tj.jit(lambda rng: rng.normal())
    for seed in range(3):
        rng = np.random.default_rng(seed)
        count = sys.getrefcount(rng)
        assert [f(rng), rng.normal()] == np.random.default_rng(seed).normal(size=2).tolist()
        assert seed == 0 or sys.getrefcount(rng) == count
    assert len(f.signatures) == 1
