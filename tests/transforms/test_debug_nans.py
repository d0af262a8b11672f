import traceback

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tanjit as tj

X = np.array([4.0, 1.0, 0.0, 2.0, 3.0])


def line_of(call):
    with pytest.raises(FloatingPointError, match="a NaN in a") as caught:
        call()
    frame = [x for x in traceback.extract_tb(caught.tb) if x.filename == __file__][-1]
    assert f":{frame.lineno}" in str(caught.value)
    return str(caught.value).split()[4], frame.line


def drains(x, steps):
    level = x[0]
    for _ in range(steps):
        level -= 1.5
        x[1:] += np.sqrt(level)
    return np.sum(2 * x)


def cancels(x):
    root = np.sqrt(x)
    return np.sum(np.sqrt(x) * 2 - np.cbrt(x) + root)


@pytest.mark.parametrize("transform", [tj.jit, tj.grad, tj.jacfwd, lambda f: tj.jit(lambda *args: f(*args))])
def test_the_first_nan_in_a_value_names_its_line(transform):
    checked = transform(tj.jit(drains, debug_nans=True))
    assert line_of(lambda: checked(X.copy(), 3)) == ("value", "x[1:] += np.sqrt(level)")
    assert np.all(np.isfinite(checked(X.copy(), 2)))


@pytest.mark.parametrize("derivative", [lambda f: tj.grad(f)(X), lambda f: tj.jvp(f, (X,), (np.ones(5),))])
def test_a_nan_in_a_derivative_alone_is_found(derivative):
    checked = tj.jit(cancels, debug_nans=True)
    assert np.isfinite(checked(X))
    what, line = line_of(lambda: derivative(checked))
    assert what == "derivative"
    assert "np.sqrt(x)" in line


def test_a_nan_that_marks_missing_data_may_be_moved_about():
    def mean(x):
        table = np.full(8, np.nan)
        table[:5] = x
        kept = np.where(table > 0, table, table[-1])
        return np.nanmean(kept.copy()[::-1])

    assert_allclose(tj.value_and_grad(tj.jit(mean, debug_nans=True))(X)[1], (X > 0) / 4)


def test_a_library_call_is_tested_as_a_whole():
    checked = tj.jit(lambda a: np.linalg.inv(a), debug_nans=True)
    assert line_of(lambda: checked(np.full((6, 6), np.nan)))[0] == "value"
