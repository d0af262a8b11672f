"""Matrix and vector products, in every layout that BLAS takes and in those that it does not."""

import itertools

import numpy as np
import pytest
from oracle import agree, check_gradient, source_of, uniform

import tanjit as tj

LAYOUTS = [
    lambda m, n: uniform(m, n),
    lambda m, n: uniform(n, m).T,
    lambda m, n: uniform(m + 2, n + 3)[1:-1, 2:-1],
    lambda m, n: uniform(n + 2, m + 3)[2:, 3:].T,
    lambda m, n: uniform(m, 2 * n)[::-1, ::2],
    lambda m, n: np.broadcast_to(uniform(n), (m, n)),
]


@pytest.mark.parametrize("left", LAYOUTS, ids=source_of)
def test_matrices_in_every_layout(left):
    agree(lambda a, b: (a @ b, a @ b[:, 0], a[0] @ b), *((left(9, 11), right(11, 7)) for right in LAYOUTS))


def test_extents_that_turn_out_to_be_zero_or_one():
    def product(a, b, m, k, n):
        return a[:m, :k] @ b[:k, :n], b.T[:n, :k].copy() @ a[:m, :k].copy().T

    agree(product, *((uniform(9, 9), uniform(9, 9, seed=1), *s) for s in itertools.product([7, 1, 0], repeat=3)))


@pytest.mark.parametrize(("left", "right"), ["ff", "FF", "DD", "dD", "fd", "ll", "??", "bd", "ee"])
def test_dtypes(left, right):
    def made(dtype, *shape):
        x = (uniform(*shape) * 3).round()
        return (x + 1j * x[::-1] if dtype in "FD" else x).astype(dtype)

    agree(lambda a, b: (a @ b, a @ b[:, 1], np.vdot(a[0], b[:, 0])), (made(left, 9, 12), made(right, 12, 8)))


@pytest.mark.parametrize(
    "f",
    [
        lambda t, a: (t @ a, t @ t[:1], a[0] @ t, t @ a[0]),
        lambda t, a: (np.dot(t, a), np.dot(a, t), np.dot(2.0, a), a.dot(a[0]), np.outer(a[0], a[1])),
        lambda t, a: np.matmul(a, a, out=a),
        lambda t, a: np.dot(a, a.T, out=t[0]),
    ],
    ids=source_of,
)
def test_stacks_and_outputs(f):
    agree(f, (uniform(2, 3, 3), uniform(3, 3)), (uniform(5, 9, 9), uniform(9, 9)))


def test_a_product_may_overwrite_its_own_operand():
    def power(a, b):
        for _ in range(3):
            a @= b
            b[:] = a.T @ b / 9
        a[0] = a @ a[0]

    agree(power, (uniform(9, 9), uniform(9, 9, seed=1)), (uniform(3, 3), uniform(3, 3, seed=1)))


def test_misaligned_shapes_are_a_value_error_even_after_a_good_call():
    calls = [(uniform(6, 7), uniform(*shape)) for shape in [(7, 8), (8, 8), (1, 8), (7,), (6,), ()]]
    agree(lambda a, b: a @ b, *calls, raises=True)


def test_an_axis_added_by_none_is_fit_for_blas():
    def f(a, x):
        return a @ x[:, None], a[0] @ x[:, None], x[None, :] @ a[0], x[:, None] @ x[None, :], x[None, ::2] @ a[0, ::2]

    a, x = np.arange(2.0 * 40 * 40).reshape(2, 40, 40), np.arange(40.0)
    for actual, expected in zip(tj.jit(f)(a, x), f(a, x)):
        np.testing.assert_array_equal(actual, expected)


def test_large_matrices_go_to_blas():
    assert "gemm" in tj.code_llvm(lambda a: a @ a, uniform(50, 50))


@pytest.mark.parametrize("shapes", [((5, 6), (6, 5)), ((2, 3), (3, 2)), ((5,), (5, 6)), ((2, 5, 5), (5, 2))], ids=str)
@pytest.mark.parametrize("unit", [1, 1 + 0.5j])
def test_the_gradient_of_a_product(shapes, unit):
    a, b = (uniform(*shape, seed=k) * unit**k for k, shape in enumerate(shapes, 1))
    check_gradient(lambda a, b: np.sum(np.sin((a @ b).real)), a, b, order=2 if unit == 1 else 1)
