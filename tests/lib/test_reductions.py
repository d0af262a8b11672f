"""Reductions along any axes, in any layout and dtype."""

import warnings

import numpy as np
import pytest
from oracle import agree, check_gradient, source_of, uniform

import tanjit as tj

REDUCTIONS = [np.sum, np.mean, np.max, np.min, np.prod, np.var, np.std, np.any, np.all, np.nanmax]


@pytest.mark.parametrize("reduce", REDUCTIONS, ids=lambda f: f.__name__)
def test_a_reduction_along_any_axes(reduce):
    def each(a):
        return reduce(a), reduce(a, 0), reduce(a, axis=-1), reduce(a, axis=(0, 2)), reduce(a, 1, keepdims=True)

    agree(each, (uniform(2, 3, 4),), (uniform(5, 7, 19),), (uniform(12, 5, 6)[::-2].T,))


@pytest.mark.parametrize("dtype", "?bBIlefD")
def test_reductions_give_numpys_dtypes(dtype):
    a = (uniform(5, 21) * 4 + 5).round().astype(dtype)
    agree(lambda a: (a.sum(), a.sum(0), a.mean(), a.mean(1), a[:2, :2].prod(), a.cumsum(), a.var(), a.any()), (a,))
    if dtype != "D":
        agree(lambda a: (a.max(), a.min(0), a.argmax(), a.argmin(1)), (a,))


@pytest.mark.parametrize(
    "f",
    [
        lambda a: (a.sum(dtype=np.float32), a.sum(initial=2), a.sum(where=a > 0), a.sum(axis=())),
        lambda a: (a.max(initial=0.99), a.min(1, where=a > 0, initial=5), a.mean(where=a > 0), a.std(0, ddof=1)),
        lambda a: np.sum(a[1:], axis=0, out=a[0]),
        lambda a: (np.cumsum(a, 0), np.cumprod(a, axis=-1), a.argmax(0), np.argmin(a, keepdims=True)),
        lambda a: (np.sum(a[0, 0]), np.max([a[0, 0], 0.5]), np.sum(a[:0]), a[:0].sum(0), a[:0].max(1), a[:0].all()),
    ],
    ids=source_of,
)
def test_keywords_and_odd_operands(f):
    agree(f, (uniform(3, 4),), (uniform(6, 11),))


@pytest.mark.parametrize("n", [4, 45])
def test_a_nan_anywhere_is_the_extreme(n):
    calls = [(np.where(np.arange(n) == k, np.nan, uniform(n)),) for k in range(n)]
    agree(lambda x: (x.max(), x.min(), x.argmax(), x.argmin(), np.nanmin(x), x.sum()), *calls)


def test_the_mean_of_nothing_is_nan():
    with warnings.catch_warnings(action="ignore"):
        agree(lambda x, n: x[:n].mean(), (uniform(9), 3), (uniform(9), 0))


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda a: a[:0].max(), ValueError),
        (lambda a: a[:0].argmin(), ValueError),
        (lambda a: a.sum(2), np.exceptions.AxisError),
        (lambda a: a.sum((0, 0)), ValueError),
        (lambda a: a.sum(0.5), TypeError),
        (lambda a: a.sum(0, out=a[:, 0]), ValueError),
    ],
    ids=source_of,
)
def test_a_bad_reduction_raises_what_numpy_raises(f, error):
    agree(f, (uniform(5, 6),), raises=error)


def test_a_long_single_precision_sum_is_as_accurate_as_numpys():
    for x in (np.full(2**21, 0.1, np.float32), np.full(2**21, 0.1 + 0.3j, np.complex64)):
        exact = x.sum(dtype=np.complex128)
        assert abs(tj.jit(lambda x: x.sum())(x) - exact) < 1e-6 * abs(exact)


@pytest.mark.parametrize("reduce", [*REDUCTIONS[:7], np.cumsum, np.cumprod], ids=lambda f: f.__name__)
def test_the_gradient_of_a_reduction(reduce):
    def total(a):
        return np.sum(np.sin(reduce(a, axis=0))) + np.sum(reduce(a, axis=1) ** 2) + np.sum(reduce(a))

    check_gradient(total, uniform(5, 6))
