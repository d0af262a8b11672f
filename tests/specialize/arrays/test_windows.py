"""`sliding_window_view` and `as_strided` are views."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from oracle import agree, check_gradient, uniform

import tanjit as tj


def test_an_array_may_be_written_once_its_windows_are_used():
    def f(x, n):
        for _ in range(n):
            x[1:-1] = sliding_window_view(x, 3).mean(1)
        return sum(w @ w for w in sliding_window_view(x, 2))

    agree(f, (uniform(8), 3), (uniform(2), 1), raises=True)
    check_gradient(f, uniform(8), 2)


def written_between(x, y, n):
    w = sliding_window_view(x, 3)[1:]
    y[2] = 0.0
    return w.sum()


def written_in_an_earlier_iteration(x, y, n):
    w, total = sliding_window_view(x, 3), 0.0
    for i in range(n):
        total += w[i].sum()
        x[i + 1] = total
    return total


def carried_to_the_next_iteration(x, y, n):
    w, total = np.zeros((1, 3)), 0.0
    for _ in range(n):
        x += 1
        total += w.sum()
        w = sliding_window_view(x, 3)
    return total


def written_in_a_try(x, y, n):
    try:
        w = sliding_window_view(x, n)
        x[0] = 0.0
        return w.sum()
    except ValueError:
        return 0.0


def written_through(x, y, n):
    w = sliding_window_view(x, n, writeable=True)
    w[1][0] = 5.0
    w[::3, 1:] = -1.0
    return w.T[::-1] * 2


@pytest.mark.parametrize(
    "f",
    [
        written_between,
        written_in_an_earlier_iteration,
        carried_to_the_next_iteration,
        written_in_a_try,
        written_through,
    ],
)
def test_windows_see_each_write(f):
    agree(lambda x, n: f(x, x, n), (uniform(8), 3))


def test_returned_windows_are_a_view():
    x = uniform(8)
    w = tj.jit(lambda x: sliding_window_view(x, 3).T)(x)
    x[2] = 9.0
    np.testing.assert_array_equal(w, sliding_window_view(x, 3).T)
    assert not w.flags.writeable


def framed(a, width):
    rows, columns = a.strides
    frames = as_strided(a, (len(a), a.shape[1] - width + 1, width), (rows, columns, columns))[:, ::2]
    return np.sum(frames**2 * np.arange(width))


def test_strides_may_be_any_that_stay_inside_the_array():
    def toeplitz(x):
        return as_strided(x[3:], (4, len(x) - 3), (-x.strides[0], x.strides[0])).copy()

    agree(toeplitz, (uniform(8),))
    agree(framed, (uniform(5, 8), 3), (uniform(5, 16)[:, ::-2], 2))
    check_gradient(framed, uniform(5, 8), 3)


def reshaped_and_written(x):
    w = sliding_window_view(x, 3).reshape(1, -1, 3)
    x[0] = 0.0
    return w.sum()


def overlapping_write(x):
    as_strided(x, (3, 3), x.strides * 2)[...] = np.eye(3)


@pytest.mark.parametrize("f", [reshaped_and_written, overlapping_write, lambda x: as_strided(x, (9,)).sum()])
def test_what_has_no_sure_answer_is_refused(f):
    with pytest.raises(tj.CompileError, match=r"(?s)(windows|outside the array).*test_windows.py"):
        tj.jit(f, strict=True)(uniform(8))


def test_a_reshape_that_must_copy_gives_an_ordinary_array():
    def patches(a):
        rows = sliding_window_view(a, (3, 3)).reshape(-1, 9)
        rows[0], a[0] = 1.0, 2.0
        return rows

    agree(patches, (uniform(6, 7),))


def test_a_write_to_a_view_in_another_dtype_is_refused():
    def f(x):
        x.view(np.int64)[0] = 0

    with pytest.raises(tj.CompileError, match=r"another dtype|read-only"):
        tj.jit(f)(uniform(6))
