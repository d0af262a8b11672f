"""Every ufunc, in every dtype, on SIMD lanes and on single numbers, against NumPy."""

import itertools

import numpy as np
import pytest
from oracle import agree, source_of, uniform

import tanjit as tj
from tanjit.lib.numpy.math.ufuncs import KERNELS

DTYPES = [np.dtype(np.dtype(code).name) for code in "?bhiqBHIQefdFD"]
UFUNCS = sorted(
    (ufunc for ufunc in KERNELS if getattr(np, ufunc.__name__, None) is ufunc and ufunc.nout == 1),
    key=lambda ufunc: ufunc.__name__,
)
EITHER_ZERO = (np.maximum, np.minimum, np.fmax, np.fmin, np.nextafter)
"""NumPy's own choice between 0.0 and -0.0 depends on the processor or the dtype."""


def samples(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        small = [n for n in (0, 1, 2, 3, 7, 8, 31, 64, 100, -1, -2, -7) if n >= info.min]
        return np.array([*small, info.min, info.max], dtype)
    if dtype.kind == "c":
        return np.array([0, 1.5, 0.5j, 0.3 + 0.4j, -1.25 + 2j, 2 - 0.75j, -0.1 - 0.2j], dtype)
    info = np.finfo(dtype)
    extremes = [np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal, -info.tiny]
    return np.array([0.0, -0.0, 1, -1, 0.5, 2.5, -1.5, 0.3, -0.7, 3, 11.25, *extremes], dtype)


def operands(ufunc, dtype):
    """Every combination of the samples, repeated to a length that no vector width divides."""
    columns = [np.resize(x.ravel(), max(x.size, 70) | 1) for x in np.meshgrid(*[samples(dtype)] * ufunc.nin)]
    if ufunc is np.power and dtype.kind == "i":
        columns[1] = np.maximum(columns[1], 0)
    if ufunc is np.ldexp:
        columns[1] = np.resize(samples(np.dtype(int)), len(columns[0]))
    if ufunc is np.reciprocal and dtype.kind in "biu":  # NumPy's answer at 0 is the processor's
        columns[0] = np.where(columns[0] == 0, dtype.type(1), columns[0])
    return tuple(columns)


def kernel_dtypes(ufunc):
    """Those that NumPy has a loop for. Any other is converted first, which is tested apart."""
    second = lambda t: np.dtype(int).char if ufunc is np.ldexp else t.char * (ufunc.nin - 1)
    return [t for t in DTYPES if any(loop.startswith(t.char + second(t) + "-") for loop in ufunc.types)]


def assert_matches(ufunc, found, xs):
    with np.errstate(all="ignore"):
        expected = ufunc(*xs)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        right = found == expected
        if expected.dtype.kind == "f":
            # NumPy's own functions may be as far from the truth as ours.
            right |= np.abs(found - expected) <= 8 * np.abs(np.spacing(np.minimum(abs(found), abs(expected))))
            right &= (np.signbit(found) == np.signbit(expected)) | (ufunc in EITHER_ZERO)
            right |= np.isnan(found) & np.isnan(expected)
        elif expected.dtype.kind == "c":
            right |= np.abs(found - expected) <= 16 * np.finfo(expected.dtype).eps * np.abs(expected)
            right |= ~np.isfinite(found) & ~np.isfinite(expected)
    wrong = [(*(x[k] for x in xs), found[k], expected[k]) for k in np.flatnonzero(~right)]
    assert not wrong, f"operands, result and NumPy's result: {wrong[:5]}"


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_a_ufunc_matches_numpy_in_every_dtype(ufunc):
    def every_way(cases, strided):
        results = []
        for xs in cases:
            results.append(ufunc(*xs))
        singly = np.empty_like(spread := ufunc(*strided))
        for i in range(len(singly)):
            singly[i] = ufunc(strided[0][i], strided[1][i]) if len(strided) > 1 else ufunc(strided[0][i])
        return results + [spread, singly]

    cases = [operands(ufunc, t) for t in kernel_dtypes(ufunc)]
    widest = [xs for xs in cases if xs[0].dtype.kind != "c"][-1]
    compiled = tj.jit(every_way)
    for length in (None, 5, 16, 37):
        cut, strided = [[x[:length] for x in xs] for xs in cases], [x[::-1][:length] for x in widest]
        for xs, found in zip([*cut, strided, strided], compiled(cut, strided), strict=True):
            assert_matches(ufunc, found, xs)


def test_every_ufunc_takes_an_empty_array():
    unary, binary = ([ufunc for ufunc in UFUNCS if ufunc.nin == n] for n in (1, 2))

    def everything(x):
        results = []
        for ufunc in unary:
            results.append(ufunc(x))
        for ufunc in binary:
            results.append(ufunc(x, x))
        return results

    agree(everything, (np.zeros((0, 7), np.int32),))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_mixed_dtypes_are_promoted_as_in_numpy(dtype):
    def mixed(x, others):
        results = []
        for y in others:
            results.append((x + y, x == y, np.where(x != 0, x, y)))
        return results

    others = [np.array([0, 1, 100]).astype(other) for other in DTYPES]
    agree(mixed, (np.array([1, -1, 100]).astype(dtype), (*others, True, 3, 2.5, 1j)))


def test_signed_and_unsigned_integers_are_compared_by_value():
    def compare(x, y):
        return x < y, x <= y, x > y, x >= y, x == y, x != y, y < x, y == x

    pairs = itertools.product([0, 5, 2**63 - 1, 2**63, 2**64 - 1], [0, 5, -1, 2**63 - 1, -(2**63)])
    unsigned, signed = (np.array(column, dtype) for column, dtype in zip(zip(*pairs), (np.uint64, np.int64)))
    agree(compare, (unsigned, signed), (unsigned, -1), (unsigned, 5), (signed.astype(np.uint8), -1))
    agree(lambda x: (x > -1, x == 2**63, x < 2**70), (unsigned,), (signed,), (signed.astype(np.int8),))


@pytest.mark.parametrize("dtype", DTYPES[:-2], ids=str)
def test_astype_converts_as_numpy_does(dtype):
    def converted(x):
        results = []
        for target in DTYPES:
            results.append(x.astype(target))
        return results

    values = samples(dtype) if dtype.kind != "f" else np.array([0, 0.9, 1.5, 100.25, 127, 1 + 2**-11 + 2**-30], dtype)
    found, x = tj.jit(converted)(np.resize(values, 41)), np.resize(values, 41)
    with np.errstate(all="ignore"):
        for ours, theirs in zip(found, converted(x), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: np.add(x, 1.0, out=y),
        lambda x, y: np.multiply(x, x, y),
        lambda x, y: np.exp(x, out=y, where=x > 0),
        lambda x, y: np.add(x[0], 2, out=y),
        lambda x, y: np.add(x[:-1], x[1:], out=x[1:]),
        lambda x, y: np.negative(x[::-1], out=x),
        lambda x, y: np.add(x, y, dtype=np.float32),
        lambda x, y: np.clip(x, -0.5, y),
        lambda x, y: np.clip(x, None, 0.1, out=y),
        lambda x, y: (np.clip(x > 0, y > 0, None), np.clip(x, 0.1, None, out=y)),
        lambda x, y: x[:, :1] * y[:1] + y[0],
        lambda x, y: (x**2, x**3, x**-1, x**-2, x**0, abs(x) ** 0.5, 2**x, abs(x) ** y),
    ],
    ids=source_of,
)
def test_keywords_and_broadcasting(f):
    agree(f, *((uniform(m, n), uniform(m, n, seed=1)) for m, n in [(2, 3), (7, 19), (5, 8)]))


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda x, n: x + x[1:], ValueError),
        (lambda x, n: np.add(x, 1, out=x[1:]), ValueError),
        (lambda x, n: np.add(x, 0.5, out=n), TypeError),
        (lambda x, n: x & x, TypeError),
        (lambda x, n: -(x > 0), TypeError),
        (lambda x, n: n**-n, ValueError),
        (lambda x, n: n.astype(np.int8) + 300, OverflowError),
        (lambda x, n: np.sin(None), TypeError),
        (lambda x, n: 1 if x > 0 else 2, ValueError),
    ],
    ids=source_of,
)
def test_misuse_raises_what_numpy_raises(f, error):
    agree(f, (uniform(3), np.arange(3)), (uniform(9), np.arange(9)), raises=error)


def test_an_extent_that_turns_out_to_be_one_is_broadcast():
    agree(lambda x, y, n: x + y[:n], *((uniform(8), uniform(9), n) for n in (8, 1, 7, 0, 8)), raises=True)


def test_where_without_out_sets_the_chosen_elements():
    x = np.array([2.0, -1.0, 3.0])
    found = tj.jit(lambda x: np.log(x, out=None, where=x > 0))(x)
    np.testing.assert_allclose(found[x > 0], np.log([2.0, 3.0]))


def test_a_negative_power_does_not_overflow_on_the_way():
    assert tj.jit(lambda a: a**-2)(np.array([1e160]))[0] == 1e160**-2
