import math

import numpy as np
import pytest
from scipy.integrate import quad

import tanjit as tj


def integrand(x, power, rate):
    return abs(x) ** power * math.exp(-rate * abs(x)) * (2 + math.cos(3 * x))


def integral(low, high, power, rate):
    return quad(integrand, low, high, args=(power, rate))


compiled = tj.jit(integral, strict=True)


@pytest.mark.parametrize("power", [2.0, 0.5, -0.5, -0.9])
@pytest.mark.parametrize("ends", [(0.0, 1.0), (30.0, 0.0), (0.0, np.inf), (-np.inf, -1.0), (-np.inf, np.inf)])
def test_quad_takes_scipys_steps(ends, power):
    (value, error), expected = compiled(*ends, power, 1.5), integral(*ends, power, 1.5)
    assert value == pytest.approx(expected[0], rel=1e-11)
    assert error == pytest.approx(expected[1], rel=0.05, abs=1e-10)


def test_an_integral_that_diverges_is_refused():
    with pytest.raises(tj.CompileError, match="does not converge"):
        compiled(0.0, 1.0, -1.5, 1.0)


def test_a_derivative_is_refused():
    with pytest.raises(tj.CompileError, match="no derivative"):
        tj.grad(lambda rate: integral(0.0, 1.0, 2.0, rate)[0])(1.0)
