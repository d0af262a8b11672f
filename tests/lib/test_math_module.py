"""Every function of `math` that compiles, against Python's: values, types and errors."""

import itertools
import math

import numpy as np
import pytest
from oracle import agree

import tanjit as tj
from tanjit.lib.registry import RULES, load_required

load_required()
FUNCTIONS = sorted(
    (f for f, rule in RULES.items() if rule.emitter and getattr(f, "__module__", "") == "math"),
    key=lambda f: f.__name__,
)
ONLY_BINARY = [math.atan2, math.copysign, math.fmod, math.pow, math.remainder, math.nextafter, math.isclose]
ONLY_BINARY += [math.comb, math.ldexp]
BINARY = [*ONLY_BINARY, math.hypot, math.log]
NUMBERS = [0.0, -0.0, 1.0, -1.0, 0.3, -2.5, 3.0, 750.0, -750.0, 1e-310, 1e15, math.inf, -math.inf, math.nan]


@pytest.mark.parametrize("f", [f for f in FUNCTIONS if f not in ONLY_BINARY], ids=lambda f: f.__name__)
def test_a_function_of_one_number(f):
    agree(lambda x: f(x), *((x,) for x in [*NUMBERS, 2, np.float64(0.5)]), raises=True)


@pytest.mark.parametrize("f", BINARY, ids=lambda f: f.__name__)
def test_a_function_of_two_numbers(f):
    agree(lambda x, y: f(x, y), *itertools.product(NUMBERS, NUMBERS), (2, 3), raises=True)


def test_a_complex_argument_is_a_type_error():
    agree(lambda z: math.sqrt(z), (1j,), raises=TypeError)


def test_the_distance_of_no_coordinates_is_zero():
    agree(lambda xs: math.hypot(*xs), ((),), ((3.0, 4.0, 12.0),))


def test_a_rounded_float_that_needs_over_64_bits_overflows():
    with pytest.raises(OverflowError):
        tj.jit(lambda x: math.floor(x))(1e19)
