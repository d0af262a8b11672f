import warnings

import numpy as np
import pytest

import tanjit as tj
from tanjit.api.targets import xla


def test_a_function_that_keeps_compiling_warns_once_at_the_call_with_the_reason():
    def scaled(x, gain):
        return x * gain

    compiled = tj.jit(scaled, static_argnames="gain")
    with warnings.catch_warnings(action="error"):
        assert [compiled(1.0, k) for k in range(15)] == list(range(15))
        with pytest.warns(
            RuntimeWarning, match="`scaled` has been compiled 16 times.*`gain` is 15, and was 14"
        ) as seen:
            assert compiled(1.0, 15) == 15
        assert compiled(1.0, 16) == 16
    assert [w.filename for w in seen] == [__file__]


def test_xla_warns_of_ever_new_shapes(monkeypatch):
    monkeypatch.setattr(xla, "WARN_AT", (2,))
    compiled = tj.jit(lambda x: -x, backend="xla")
    compiled(np.ones(5))
    with pytest.warns(RuntimeWarning, match="compiled 2 times.*each new shape") as seen:
        assert list(compiled(np.ones(6))) == [-1] * 6
    assert [w.filename for w in seen] == [__file__]
