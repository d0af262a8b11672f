import math

import numpy as np
import pytest

import tanjit as tj


@pytest.mark.parametrize("digits", [-15, -3, 0, 1, 2, 5, 15])
def test_round_of_a_python_float_is_exact(digits):
    rng = np.random.default_rng(0)
    ties = (rng.integers(-9999, 9999, 2000) + 0.5) / 10.0**digits
    wide = rng.normal(size=2000) * 10.0 ** rng.integers(-20, 35, 2000)
    compiled = tj.jit(lambda x: round(x, digits))
    for x in [*ties.tolist(), *np.nextafter(ties, 0).tolist(), *wide.tolist(), -0.0, 5e-324, 1e308, math.inf, math.nan]:
        assert repr(compiled(x)) == repr(round(x, digits)), x


def test_more_places_than_can_be_exact_are_refused():
    with pytest.raises(tj.CompileError, match=r"np\.round"):
        tj.jit(lambda x: round(x, 16))(0.1)
