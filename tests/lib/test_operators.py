"""Python's own numbers keep Python's semantics and errors."""

import itertools
import math
import operator

import numpy as np
import pytest
from oracle import agree, source_of

import tanjit as tj

INTS = [0, 1, -1, 2, 7, -7, 30]
FLOATS = [0.0, -0.0, 1.0, -2.5, 7.25, 1e200, math.inf, math.nan]
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod, divmod]
COMPARISONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge]
BITWISE = [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift]


@pytest.mark.parametrize("op", [*ARITHMETIC, *COMPARISONS, *BITWISE], ids=lambda op: op.__name__)
def test_a_binary_operator_on_python_numbers(op):
    kinds = [(INTS, INTS), (FLOATS, FLOATS), (INTS, FLOATS), ([True, False],) * 2, ([1 + 2j], [0j, 0.5 - 1j])]
    agree(lambda x, y: op(x, y), *(pair for xs, ys in kinds for pair in itertools.product(xs, ys)), raises=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (-x, +x, abs(x), not x, bool(x)),
        lambda x: ~x,
        lambda x: int(x),
        lambda x: float(x),
        lambda x: complex(x),
        lambda x: round(x),
        lambda x: (x.real, x.imag, x.conjugate()),
    ],
    ids=source_of,
)
def test_a_unary_operation_on_a_python_number(f):
    agree(f, *((x,) for x in [3, -3, 0, 2.5, -3.5, math.nan, math.inf, 1 - 2j]), raises=True)


def test_powers_of_python_numbers():
    ints = itertools.product([0, 1, -1, -3, 7], [0, 1, 2, 5, 20])
    floats = itertools.product([0.0, 2.0, 0.5, 1e200, math.inf], [0.0, -1.0, 2.5, 3, -2])
    agree(lambda x, y: x**y, *ints, *floats, (-2.0, 3.0), (1 + 1j, 2), (0j, -1), (0j, 1j), (0j, 2), raises=True)
    agree(lambda x, k: (x**-2, 2**-k), (3, 1), (-2, 4))


def test_large_ints_are_compared_with_floats_exactly():
    pairs = [(2**53 + 1, 2.0**53), (2**63 - 1, 2.0**63), (-(2**63), -(2.0**63)), (3, 3.5), (3, math.nan)]
    agree(lambda n, x: (n < x, n <= x, n == x, n != x, n > x, n >= x, x < n, x >= n), *pairs)
    agree(lambda n: (n < 10**30, n == 2**63, -(10**30) < n), (2**63 - 1,), (-5,))


@pytest.mark.parametrize(
    ("f", "x", "y"),
    [
        (lambda x, y: x + y, 2**62, 2**62),
        (lambda x, y: x - y, -(2**63), 1),
        (lambda x, y: x * y, 2**32, 2**31),
        (lambda x, y: x // y, -(2**63), -1),
        (lambda x, y: x**y, 2, 63),
        (lambda x, y: x**y, 3, 100),
        (lambda x, y: x << y, 1, 63),
        (lambda x, y: -x, -(2**63), 0),
        (lambda x, y: abs(x), -(2**63), 0),
    ],
    ids=source_of,
)
def test_a_python_int_beyond_64_bits_overflows_even_after_a_small_call(f, x, y):
    compiled = agree(f, (5, 2))
    with pytest.raises(OverflowError):
        compiled(x, y)


def test_results_at_the_very_ends_of_64_bits_fit():
    agree(lambda x, y: (x + y, x - y), (2**63 - 1, 0), (-(2**63), 0), (2**62, 2**62 - 1))
    agree(lambda x, y: x**y, (-2, 63), (2, 62), (3, 39), (-1, 2**62 + 1), (1, 2**62), (0, 2**62))


def test_numpy_numbers_wrap_and_divide_by_zero_quietly():
    calls = [(np.int64(2**62), np.int64(0)), (np.int8(-128), np.int8(-1)), (np.float64(1), np.float64(0))]
    agree(lambda x, y: (x * 4, x / y, x // y, x % y), *calls)


def test_an_int_to_a_negative_power_is_a_float():
    agree(lambda x, y: x**y, (2, -1), (2, 3))


@pytest.mark.parametrize(
    "f", [lambda x: abs(x, x), lambda x: operator.add(x, x, x), lambda x: operator.matmul(x, x, x)], ids=source_of
)
def test_an_operand_too_many_is_not_taken_for_an_output(f):
    agree(f, (-np.ones((5, 5)),), raises=TypeError)


def test_halves_are_rounded_once():
    def f(x):
        return x**3, x**-2, np.deg2rad(x), np.rad2deg(x)

    x = np.linspace(0.5, 30, 500).astype(np.float16)
    np.testing.assert_array_equal(tj.jit(f)(x), f(x), strict=True)


def test_pow_compiles_only_without_a_modulus():
    agree(lambda x: pow(x, 5, None), (3,))
    with pytest.raises(tj.CompileError, match="modulus"):
        tj.jit(lambda x: pow(x, 2, x))(np.arange(5))


def test_a_power_that_would_be_complex_is_a_value_error():
    with pytest.raises(ValueError, match="write"):
        tj.jit(lambda x, y: x**y)(-8.0, 0.5)


def test_a_python_number_is_weak_beside_numpy():
    agree(lambda x, y: (x * 0.1, x + y, y * x[0], x[0] + 1), (np.ones(5, np.float32), 2.5), (np.ones(5, np.uint8), 3))


def test_ranges_count_as_in_python():
    def walk(start, stop, step):
        count, last = 0, -99
        for i in range(start, stop, step):
            count, last = count + 1, i
        return count, last, len(range(start, stop, step))

    calls = itertools.product([0, 5, -3], [0, 9, -7], [1, 2, -1, -4, 0])
    compiled = agree(walk, *calls, (0, 2**40, 2**39), (5, 0, -(2**40)), raises=True)
    for sign in (1, -1):
        with pytest.raises(OverflowError):
            compiled(-sign * 2**62, sign * 2**62, 2**62)


@pytest.mark.parametrize("dtype", [bool, np.uint8, int, np.float32, complex])
def test_the_square_of_an_array_has_numpys_dtype(dtype):
    agree(lambda x: (x**2, x**3, np.power(x, 2)), (np.arange(5).astype(dtype),))


def test_a_python_complex_takes_a_float64_as_a_python_float():
    agree(lambda z, x: (z - x, x - z, z == x, z / x), (1j, np.float64(2)), (1j, np.float64(0)), raises=True)
