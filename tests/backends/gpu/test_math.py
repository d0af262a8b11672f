"""The functions that a kernel brings with it, over the whole range of floats."""

import math

import mpmath
import numpy as np
import pytest
import scipy.special
from on_device import on_device

rng = np.random.default_rng(0)
ENDS = [0, 5e-324, 1e-310, 2.3e-308, 1e-30, 0.5, 1, 2, 3, 709.9, 710.4, 2.0**36 + 1, 1e22, 1e160, 1.7e308, np.inf]
SPECIAL = np.array([*ENDS, *-np.array(ENDS), np.nan])
NEAREST_TO_A_QUARTER_TURN = 6381956970095103 * 2.0**797


def anywhere(n):
    return np.concatenate([rng.integers(0, 2**64, n, np.uint64).view(np.float64), rng.normal(0, 3, n), rng.random(n)])


def assert_within(ulps, found, expected, name, *operands, floor=0.0):
    """With the same NaNs, infinities and signs of zeros."""
    with np.errstate(all="ignore"):
        close = np.abs(found - expected) <= ulps * np.spacing(np.maximum(np.abs(expected), floor))
    same = (found == expected) & (np.signbit(found) == np.signbit(expected)) | np.isnan(found) & np.isnan(expected)
    wrong = ~(same | close & (found != expected))
    assert not wrong.any(), (name, wrong.sum(), *(x[wrong][:4].tolist() for x in (*operands, found, expected)))


def compare(functions, ulps, *operands, floor=0.0):
    results = on_device(lambda *xs: [f(*xs) for f in functions])(*operands)
    with np.errstate(all="ignore"):
        for f, found in zip(functions, results, strict=True):
            wide = (x.astype(np.float64) if x.dtype.kind == "f" else x for x in operands)
            assert_within(ulps, found, f(*wide).astype(found.dtype), f, *operands, floor=floor)


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_elementary_functions_need_no_library(dtype):
    names = "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan sinh cosh tanh"
    names += " arcsin arccos arctan arcsinh arccosh arctanh"
    with np.errstate(all="ignore"):
        x = np.concatenate([SPECIAL, anywhere(700), 10 ** rng.uniform(4, 38, 300)]).astype(dtype)
        p, q = (np.concatenate([z.ravel(), anywhere(500)]).astype(dtype) for z in np.meshgrid(SPECIAL, SPECIAL))
    compare([getattr(np, name) for name in names.split()], 4, x)
    compare([np.arctan2, np.hypot, np.power], 4, p, q)
    compare([np.fmod, np.remainder], 0, p, q)


@pytest.mark.cuda
def test_powers_and_huge_angles_are_accurate_at_their_hardest_arguments():
    x = rng.uniform(0.3, 3, 500)
    compare([np.power], 4, x, rng.uniform(-760, 720, 500) / np.log(x))
    compare([np.power], 0, np.full(2098, 2.0), np.arange(-1074.0, 1024))
    compare([np.ldexp], 0, x := np.concatenate([SPECIAL, anywhere(300)]), rng.integers(-2200, 2200, len(x)))
    compare([lambda x: np.frexp(x)[0], lambda x: np.frexp(x)[1] * 1.0], 0, x)
    cosine = on_device(np.cos)(np.full(9, NEAREST_TO_A_QUARTER_TURN))
    assert_within(4, cosine, np.full(9, float(mpmath.cos(NEAREST_TO_A_QUARTER_TURN))), "cos")


@pytest.mark.cuda
def test_scalar_code_rounds_as_pythons_math_does():
    def scalar(x, y):
        return int(math.log(x) / math.log(y)), math.remainder(x, 0.7 * y), math.gamma(y)

    compiled = on_device(scalar)
    for x, y in ((float(base**k), float(base)) for base in (2, 3, 10, 17) for k in range(1, 30)):
        assert compiled(x, y) == scalar(x, y)


def test_special_functions_agree_with_scipy():
    s = scipy.special
    x = np.concatenate(
        [SPECIAL[SPECIAL != -np.inf], rng.uniform(-185, 175, 300), rng.normal(0, 9, 300), np.arange(1.0, 24)]
    )
    compare([s.gamma, s.gammasgn], 30, x[~(x < -170)])  # SciPy gives no denormals
    compare([s.rgamma], 30, x[(abs(x) < 170) & (abs(x) > 1e-300) | (x == 0)])
    compare([s.gammaln], 30, x[~(abs(x) < 1e-308) | (x == 0)], floor=1)  # it overflows on the way
    between_poles = (x < 0) & (x != np.rint(x)) & (x < -1e-3)  # it loses digits there
    compare([s.psi], 30, x[~between_poles], floor=1)
    exact = np.array([float(mpmath.digamma(z)) for z in x[between_poles]])
    assert_within(30, on_device(s.psi)(x[between_poles]), exact, "psi", floor=1)
    compare([s.erfcx, s.log_ndtr], 1500, x, floor=1e-290)  # SciPy rounds the square before it takes the exponential
    p = np.concatenate([[0, 0.5, 1, 2, -1, 3, np.nan], rng.uniform(-1, 2, 500), 10 ** rng.uniform(-300, 0, 200)])
    compare([s.erfinv, s.erfcinv, s.ndtri], 8, p)


def test_functions_of_complex_numbers_keep_their_cuts_and_their_range():
    functions = np.tan, np.tanh, np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arccosh, np.arctanh
    parts = np.array([0.0, 1e-200, 1e-9, 0.6, 1, 1.5, 30, 400, 1e12, 1e200])
    z = np.array([complex(x, y) for x in (*parts, *-parts) for y in (*parts, *-parts)])
    with np.errstate(all="ignore"):
        for f, found in zip(functions, on_device(lambda z: [g(z) for g in functions])(z)):
            for part in (np.real, np.imag):
                assert_within(16, part(found), part(f(z)), f, z)
    base, exponent = (np.append(rng.normal(size=99) + 1j * rng.normal(size=99), ends) for ends in ([0, 0], [0, 2.5]))
    np.testing.assert_allclose(on_device(np.power)(base, exponent), base**exponent, rtol=1e-13)


@pytest.mark.both_dialects
def test_a_whole_power_of_a_complex_number_is_a_product():
    z, w = np.meshgrid([1j, -1, 1 + 1j, -2j], np.array([0, 1, 2, 3, 7, 99, -1, -9], complex))
    np.testing.assert_array_equal(on_device(lambda z, w: z**w)(z, w), z**w)
