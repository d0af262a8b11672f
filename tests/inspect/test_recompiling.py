import warnings

import pytest

import tanjit as tj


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
