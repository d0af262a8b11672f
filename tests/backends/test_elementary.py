"""The inline elementary functions are within 4 ULP over their whole range."""

import numpy as np
import pytest

import tanjit as tj

pytestmark = pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="long double is no wider than double here")
COUNT = 100_001


def between(low, high, seed=0):
    return np.random.default_rng(seed).uniform(low, high, COUNT)


def magnitudes(low, high, seed=0):
    return 2.0 ** between(low, high, seed) * np.sign(between(-1, 1, seed + 100))


def near_quarter_turns():
    exact = (np.arange(1, 700_000, 3) * np.arctan(np.longdouble(1)) * 2).astype(float)
    return np.concatenate([exact, np.nextafter(exact, 0)])


ANGLES = [between(-7, 7), between(-(2**20), 2**20), magnitudes(-1074, 1023), near_quarter_turns()]
CASES = {
    np.exp: [between(-1, 1), between(-750, 712), magnitudes(-1074, 12)],
    np.log: [between(0.5, 2), abs(magnitudes(-1074, 1023.99)), 1 + magnitudes(-53, -2)],
    np.sin: ANGLES,
    np.cos: ANGLES,
    np.tanh: [between(-1, 1), between(-25, 25), magnitudes(-1074, 1023)],
    np.arctan: [between(-3, 3), magnitudes(-1074, 1023), magnitudes(-8, 8)],
}


def worst_ulps(f, *xs):
    with np.errstate(all="ignore"):
        found, exact = tj.jit(lambda *xs: f(*xs))(*xs), f(*(x.astype(np.longdouble) for x in xs))
        rounded = exact.astype(found.dtype)
        errors = np.abs(found - exact) / np.spacing(np.abs(rounded))
    return np.max(np.where((found == rounded) | (np.isnan(found) & np.isnan(rounded)), 0, errors))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("f", CASES, ids=lambda f: f.__name__)
def test_a_function_of_one_argument_is_within_4_ulp(f, dtype):
    with np.errstate(over="ignore"):
        assert worst_ulps(f, np.concatenate(CASES[f]).astype(dtype)) <= 4


def test_arctan2_is_within_4_ulp():
    y, x = (np.concatenate([between(-1, 1, k), magnitudes(-1074, 1023, k), magnitudes(-9, 9, k)]) for k in (1, 2))
    assert worst_ulps(np.arctan2, y, x) <= 4


def test_small_whole_powers_are_within_4_ulp():
    x = between(0.5, 2)
    for k in range(-2, 9):
        assert worst_ulps(lambda x: x**k, x) <= 4, k
