"""No size of a derivative lets a wrong one pass."""

import numpy as np
import pytest

import tanjit as tj


def scaling(factor, derivative):
    f = tj.custom_jvp(lambda x: factor * x)
    f.defjvp(lambda primals, tangents: (factor * primals[0], derivative * tangents[0]))
    return f


@pytest.mark.parametrize(("factor", "wrong"), [(2.0, np.inf), (1e100, 7e100), (1e-100, 7e-100)])
def test_only_the_right_rule_passes(factor, wrong):
    tj.check_grads(scaling(factor, factor), (1.0,))
    with pytest.raises(AssertionError, match="finite differences"):
        tj.check_grads(scaling(factor, wrong), (1.0,))
