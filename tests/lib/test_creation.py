"""Functions that make arrays, with their keywords."""

import numpy as np
import pytest
from oracle import agree, check_gradient, source_of, uniform

import tanjit as tj


@pytest.mark.parametrize(
    "f",
    [
        lambda a, n: (np.zeros(n), np.ones((n, 2)), np.zeros(()), np.zeros([n, n], dtype=int), np.ones(0, bool)),
        lambda a, n: (np.zeros(a.shape, a.dtype, "F"), np.ones(shape=n, dtype="float32"), np.empty((n, 0)).shape),
        lambda a, n: (np.full(n, 2), np.full((n, 2), a[0, :2]), np.full(n, 2.7, np.int8), np.full(2, True)),
        lambda a, n: (np.zeros_like(a), np.ones_like(a.T, dtype=complex), np.zeros_like(a, shape=(n,))),
        lambda a, n: (np.full_like(a, 3), np.full_like(a, 1.5, dtype=int), np.zeros_like(1.0), np.ones_like([n, n])),
        lambda a, n: (np.array([1, n]), np.array([1, 2.0]), np.array([[n, 0], [0, 1j]]), np.array([]), np.array(n)),
        lambda a, n: (np.array([a[0], a[1]]), np.array((a[0, 0], 1)), np.array([True, False]), np.array(range(n))),
        lambda a, n: (np.array([np.float32(1), 2.0]), np.array([n, 2.5], dtype=int), np.array(a, ndmin=3)),
        lambda a, n: (a.copy(), np.copy(a.T), a[::2].astype(np.float32), np.asarray(a, complex)),
        lambda a, n: (np.arange(n), np.arange(2, n), np.arange(n, -3, -2), np.arange(n, 0), np.arange(n, dtype=float)),
        lambda a, n: (np.arange(0.0, n, 0.3), np.arange(1, 2, 1 / n), np.arange(0.5, n, dtype=np.float32)),
        lambda a, n: (np.linspace(0, 1, n), np.linspace(a[0, 0], 2, n, endpoint=False), np.linspace(0, 1)),
        lambda a, n: (np.linspace(0, 1, 1), np.linspace(0, 1, 0), np.linspace(0, 9, n + 1, retstep=True)),
        lambda a, n: (np.linspace(a[0], a[1], n), np.linspace(a[0], 1, n, axis=1), np.linspace(-3, 9, n, dtype=int)),
        lambda a, n: (np.eye(n), np.eye(n, 3, 1), np.eye(2, n, k=-1, dtype=bool), np.identity(n, int)),
    ],
    ids=source_of,
)
def test_arrays_are_made_as_numpy_makes_them(f):
    agree(f, (uniform(3, 4), 3), (uniform(6, 9), 11), (uniform(7, 5), 1))


@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.zeros(a.shape, order="F"),
        lambda a: np.zeros_like(a),
        lambda a: np.ones_like(a, order="C"),
        lambda a: a.copy(),
        lambda a: np.copy(a),
        lambda a: a.astype(np.float32),
        lambda a: np.sin(a) + a,
        lambda a: np.asfortranarray(a),
        lambda a: np.ascontiguousarray(a),
    ],
    ids=source_of,
)
def test_a_new_array_has_numpys_layout(f):
    compiled = tj.jit(f)
    for a in (uniform(5, 6), uniform(5, 6).T, uniform(10, 6)[::2].T):
        assert compiled(a).strides == f(a).strides


def test_an_order_may_be_in_lower_case():
    def f(a):
        in_memory = np.asarray(a, order="f").ravel("k"), np.array(a.T, order="c", copy=None).ravel("k")
        return in_memory, a.reshape(-1, 2, order="f"), np.unravel_index(7, a.shape, "f")

    agree(f, (uniform(5, 6),))


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda n: np.zeros(-n), ValueError),
        (lambda n: np.zeros(n / 2), TypeError),
        (lambda n: np.zeros(n, n), TypeError),
        (lambda n: np.zeros(n, order="Z"), ValueError),
        (lambda n: np.zeros(n, order="k"), ValueError),
        (lambda n: np.zeros(n, order=n), TypeError),
        (lambda n: np.array([[1, 2], [n]]), ValueError),
        (lambda n: np.array([n * 100], np.int8), OverflowError),
        (lambda n: np.arange(0, n, n - 5), ZeroDivisionError),
        (lambda n: np.linspace(0, 1, -n), ValueError),
        (lambda n: np.full(n, np.ones(2)), ValueError),
    ],
    ids=source_of,
)
def test_bad_arguments_raise_what_numpy_raises(f, error):
    agree(f, (5,), raises=error)


def test_a_dtype_that_core_has_no_rule_for_is_refused():
    with pytest.raises(tj.CompileError, match="arange"):
        tj.jit(lambda n: np.arange(n, dtype=bool))(2)


def test_an_array_too_large_to_allocate_is_a_memory_error():
    compiled = agree(lambda n: np.ones((n, n, n)), (5,))
    for n in (2**19, 2**30):
        with pytest.raises(MemoryError):
            compiled(n)


def test_gradients_reach_the_numbers_that_an_array_is_made_from():
    def made(a, b):
        parts = np.linspace(a, b, 7), np.full(7, a), np.arange(a, a + 6.5), np.array([a, b, 1, 2, a * b, 0, b])
        return np.sum(np.sin(parts[0] * parts[1] + parts[2] * parts[3]))

    check_gradient(made, 0.3, 1.7)


def test_ascontiguousarray_copies_only_what_is_not_contiguous():
    def fill(a, columns):
        np.ascontiguousarray(a[:, : columns[0]])[0, 0] = 7.0
        return a[0, 0]

    assert [tj.jit(fill)(np.zeros((5, 6)), np.array([n])) for n in (6, 5)] == [7.0, 0.0]
