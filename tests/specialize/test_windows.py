"""`sliding_window_view` is a copy, in no program that could tell."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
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


def returned(x, y, n):
    return sliding_window_view(x, 3).T


@pytest.mark.parametrize(
    "f", [written_between, written_in_an_earlier_iteration, carried_to_the_next_iteration, written_in_a_try, returned]
)
def test_what_could_tell_the_copy_from_a_view_is_refused(f):
    x = uniform(8)
    with pytest.raises(tj.CompileError, match=r"(?s)sliding windows.*test_windows.py"):
        tj.jit(f)(x, x, 3)
