"""The elementary functions are within 4 ULP over their whole range, and keep the special values.

TANJIT_ULP_SAMPLES sets the size of each sample, for a longer search. With `-s`, the worst errors are printed.
"""

import itertools
import math
import os

import mpmath
import numpy as np
import pytest
from scipy import special

import tanjit as tj
from tanjit.backends.cpu import processor

pytestmark = pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="long double is no wider than double here")
COUNT = int(os.environ.get("TANJIT_ULP_SAMPLES", 20_001))
beyond_the_libraries = pytest.mark.skipif(
    not processor.has_fma(), reason="here the libraries answer, and they promise less"
)
both_floats = pytest.mark.parametrize("dtype", [np.float64, np.float32])


@pytest.fixture(autouse=True)
def quietly():
    with np.errstate(all="ignore"):
        yield


class Samples:
    def __init__(self, dtype, count=COUNT):
        self.dtype, self.count, self.rng, self.info = dtype, count, np.random.default_rng(0), np.finfo(dtype)
        self.overflow = math.log(self.info.max)

    def between(self, low, high):
        return self.rng.uniform(low, high, self.count)

    def sizes(self, low=None, high=None):
        """Evenly over the binary exponents, which are by default all that there are."""
        low = self.info.minexp - self.info.nmant if low is None else low
        exponents = self.between(low, self.info.maxexp if high is None else high)
        return np.ldexp(self.between(1, 2), np.floor(exponents).astype(int))

    def signed(self, low=None, high=None):
        return self.sizes(low, high) * self.rng.choice([-1, 1], self.count)

    def small(self):
        return self.signed(-self.info.nmant - 1, -1)

    def edges(self):
        info = self.info
        sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 1.5, 2, 3, 2 / info.eps, info.max, np.inf]
        return np.array([*sizes, *(-np.array(sizes)), np.nan], self.dtype)

    def joined(self, *parts):
        return np.concatenate(parts).astype(self.dtype)


def growing(s):
    return [s.between(-1.1, 1.1), s.between(-40, 40), s.between(-1.1 * s.overflow, 1.1 * s.overflow)]


def angles(s):
    turns = np.floor(s.sizes(0, 38)) * np.arctan(np.longdouble(1)) * 2
    return [s.between(-7, 7), s.signed(0, 40), turns, np.nextafter(turns.astype(s.dtype), 0)]


def near_one(s):
    return [s.between(0.25, 4), 1 + s.small()]


def in_unit(s):
    return [s.between(-1, 1), s.small(), 1 - abs(s.small()), abs(s.small()) - 1]


def around_zero(s):
    return [s.between(-1, 1), s.between(-4, 4), s.signed(-9, 9), 1 + s.small()]


DOMAINS = {
    **dict.fromkeys([np.exp, np.expm1, np.sinh, np.cosh, np.tanh], growing),
    np.exp2: lambda s: [1.5 * x for x in growing(s)],
    **dict.fromkeys([np.log, np.log2, np.log10, np.arccosh], near_one),
    **dict.fromkeys([np.sin, np.cos, np.tan], angles),
    **dict.fromkeys([np.arcsin, np.arccos, np.arctanh], in_unit),
    **dict.fromkeys([np.arctan, np.arcsinh, np.cbrt], around_zero),
    np.log1p: lambda s: in_unit(s) + around_zero(s),
}


def ulps(found, exact):
    """A wrong NaN, infinity or sign of zero counts as infinitely many."""
    rounded = exact.astype(found.dtype)
    errors = np.abs(found - exact) / np.spacing(np.minimum(np.abs(rounded), np.finfo(found.dtype).max / 1.5))
    errors = np.where((found == rounded) | (np.isnan(found) & np.isnan(rounded)), 0, errors)
    wrong_sign = (np.signbit(found) != np.signbit(rounded)) & ~np.isnan(rounded)
    return np.where(np.isnan(errors) | wrong_sign, np.inf, errors)


def assert_within(bound, name, errors, *xs):
    at = np.argmax(errors)
    print(f"\n{name} {xs[0].dtype}: {errors[at]:.2f} ULP", end=" ")
    assert errors[at] <= bound, [x[at] for x in xs]


def compiled(f):
    return tj.jit(lambda *xs: f(*xs))


def check(f, *xs, bound=4):
    errors = ulps(compiled(f)(*xs), f(*(x.astype(np.longdouble) for x in xs)))
    assert_within(bound, f.__name__, errors, *xs)


def pairs(s, *parts):
    """The given pairs of samples, pairs from the whole range, and all pairs of special values."""
    edges = np.array(list(itertools.product(s.edges(), repeat=2))).T
    return [s.joined(*column) for column in zip(*parts, (s.signed(), s.signed()), edges)]


@both_floats
@pytest.mark.parametrize("f", DOMAINS, ids=lambda f: f.__name__)
def test_a_function_of_one_argument_is_within_4_ulp(f, dtype):
    s = Samples(dtype)
    check(f, s.joined(*DOMAINS[f](s), s.signed(), s.edges()))


@both_floats
@pytest.mark.parametrize("f", [np.arctan2, np.hypot], ids=lambda f: f.__name__)
def test_a_function_of_a_point_is_within_4_ulp(f, dtype):
    s = Samples(dtype)
    check(f, *pairs(s, (s.between(-1, 1), s.between(-1, 1)), (s.signed(-9, 9), s.signed(-9, 9))))


@both_floats
def test_a_power_is_within_4_ulp(dtype):
    s = Samples(dtype)
    bases = [s.between(0.5, 2), s.sizes(), 1 + s.small(), s.sizes(-8, 8)]
    across_the_range = [(x, s.between(-1.1, 1.1) * s.overflow / np.log(x)) for x in bases]
    usual = [(s.between(0, 4), s.between(-5, 5)), (s.between(0.5, 2), s.between(-150, 150))]
    check(np.power, *pairs(s, *across_the_range, *usual, (s.between(-3, 3), np.rint(s.between(-40, 40)) / 2)))


@both_floats
def test_a_constant_power_is_within_4_ulp(dtype):
    exponents = (*range(-7, 9), 12, -12, 31, -32, 33, -0.5, 1.5, -1.5, 2.5, -2.5, 3.5, -3.5, -31.5, 1.4)
    exponents += (0.25, -0.25, 0.75, 1 / 3, -1 / 3, 2 / 3, 1 / 3 - 1, 4 / 3, 0.33333334)
    s = Samples(dtype)
    x = s.joined(s.between(0.5, 2), s.signed(-40, 40), s.signed(), s.edges())
    for y, found in zip(exponents, tj.jit(lambda x: [x**each for each in exponents])(x), strict=True):
        exact = np.power(x.astype(np.longdouble), np.full(x.shape, dtype(y), np.longdouble))
        assert_within(4, f"x ** {y}", ulps(found, exact), x)


@beyond_the_libraries
@both_floats
def test_a_result_that_is_a_float_is_exact(dtype):
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    powers = [(x, n, x**n) for x in range(-1500, 1500) for n in range(54) if abs(x**n) < limit]
    x, n, y = np.array(powers, dtype).T.copy()
    assert np.array_equal(compiled(np.power)(x, n), y)
    assert np.array_equal(compiled(np.power)(y[n == 2], n[n == 2] / 4), abs(x[n == 2]))
    assert np.array_equal(compiled(np.cbrt)(y[n == 3]), x[n == 3])
    k = np.arange(np.finfo(dtype).minexp - np.finfo(dtype).nmant, np.finfo(dtype).maxexp, dtype=dtype)
    twos = np.ldexp(dtype(1), k.astype(int))
    assert np.array_equal(tj.jit(lambda k, x: (np.exp2(k), 2**k, np.log2(x)))(k, twos), [twos, twos, k])
    k = np.arange(-np.finfo(dtype).precision * 5, np.finfo(dtype).precision * 5)
    assert np.array_equal(compiled(np.log10)(np.array([f"1e{n}" for n in k], dtype)), k)


@both_floats
@pytest.mark.parametrize("f", [np.fmod, np.remainder, np.floor_divide], ids=lambda f: f.__name__)
def test_a_remainder_has_numpys_bits(f, dtype):
    s = Samples(dtype)
    divisors = s.signed(-9, 9).astype(dtype)
    multiples = np.floor(s.signed(0, 56)) * divisors
    x, y = pairs(s, (s.between(-99, 99), s.between(-7, 7)), (multiples, divisors))
    assert_within(0, f.__name__, ulps(compiled(f)(x, y), f(x, y)), x, y)


@pytest.mark.parametrize("f", [np.fmod, np.remainder, np.floor_divide], ids=lambda f: f.__name__)
def test_a_remainder_of_halves_has_numpys_bits(f):
    s = Samples(np.float16)
    x, y = pairs(s, (s.between(-900, 900), s.between(-2, 2)))
    assert_within(0, f.__name__, ulps(compiled(f)(x, y), f(x, y)), x, y)


def erfcx(x):
    return mpmath.erfc(x) * mpmath.exp(x * x)


def log_ndtr(x):
    return mpmath.log(mpmath.ncdf(x)) if x < 0 else mpmath.log1p(-mpmath.ncdf(-x))


def by_mpmath(f, xs):
    with mpmath.workprec(90):
        return np.array([np.longdouble(mpmath.nstr(f(mpmath.mpf(float(x))), 25)) for x in xs])


def bell(s):
    return [s.between(-1, 1), s.between(-6, 6), s.between(0, 28), s.signed(None, 4), s.small()]


def positive(s):
    return [s.between(0, 3), s.between(0, 12), s.sizes(-60, 60), 1 + s.small() / 2, 2 + s.small()]


@beyond_the_libraries
@pytest.mark.parametrize(
    ("f", "exact", "domain", "dtype", "bound"),
    [
        (special.erf, mpmath.erf, bell, np.float64, 4),
        (special.erfc, mpmath.erfc, bell, np.float64, 4),
        (special.erf, mpmath.erf, bell, np.float32, 4),
        (special.erfc, mpmath.erfc, bell, np.float32, 4),
        (special.erfcx, erfcx, bell, np.float64, 4),
        (special.log_ndtr, log_ndtr, bell, np.float64, 4),
        (special.gammaln, mpmath.loggamma, positive, np.float64, 8),
        (special.psi, mpmath.digamma, positive, np.float64, 8),
    ],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_a_special_function_is_accurate_and_has_scipys_special_values(f, exact, domain, dtype, bound):
    s, function = Samples(dtype, COUNT // 100), compiled(f)
    x = s.joined(*domain(s))
    assert_within(bound, f.__name__, ulps(function(x), by_mpmath(exact, x)), x)
    x = s.joined(s.edges(), s.signed(), s.between(-40, 40))
    assert np.array_equal(np.signbit(function(x))[f(x) == 0], np.signbit(f(x))[f(x) == 0])
    np.testing.assert_allclose(function(x), f(x), rtol=4000 * s.info.eps, atol=s.info.tiny)


def joined_parts(real, imag):
    z = np.empty(real.shape, np.result_type(real, np.complex64))
    z.real, z.imag = real, imag
    return z


def complex_samples(s):
    turn = s.between(-4, 4)
    radius = 1 + s.small()
    near = [(s.between(-3, 3), s.between(-3, 3)), (radius * np.cos(turn), radius * np.sin(turn))]
    return joined_parts(*pairs(s, *near, (s.between(-1.1, 1.1) * s.overflow, s.signed(-9, 9))))


@both_floats
@pytest.mark.parametrize("f", [np.exp, np.log, np.sqrt], ids=lambda f: f.__name__)
def test_each_part_of_a_complex_function_is_within_4_ulp(f, dtype):
    z = complex_samples(Samples(dtype))
    found, exact = compiled(f)(z), f(z.astype(np.clongdouble))
    assert_within(4, f.__name__, np.maximum(ulps(found.real, exact.real), ulps(found.imag, exact.imag)), z)


@both_floats
def test_a_complex_power_is_as_good_as_its_logarithm_allows(dtype):
    s = Samples(dtype)
    z, y = (joined_parts(s.joined(s.between(-3, 3)), s.joined(s.between(-3, 3))) for _ in range(2))
    exact = z.astype(np.clongdouble) ** y
    errors = abs(compiled(np.power)(z, y) - exact) / abs(exact) / (1 + abs(y * np.log(z))) / s.info.eps
    assert_within(4, "power", errors, z, y)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (math.exp, 0.0),
        *((f, x) for f in (math.asin, math.acos, math.atan) for x in (-1.0, 0.0, 1.0)),
        *((f, x) for f in (math.sin, math.cos) for x in (math.pi / 2, math.pi, 2 * math.pi)),
    ],
)
def test_a_famous_value_is_pythons(f, x):
    assert compiled(f)(x) == f(x)


def test_a_count_of_digits_by_logarithms_is_pythons():
    def f(n, base):
        return int(math.log(n, base)), math.ceil(math.log(n) / math.log(base)), int(math.log2(n)), int(math.log10(n))

    cases = [(base**k + d, base) for base in (2, 3, 10) for k in range(1, 14) for d in (-1, 0, 1)]
    assert list(itertools.starmap(tj.jit(f), cases)) == list(itertools.starmap(f, cases))
