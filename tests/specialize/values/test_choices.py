"""A value that is one of several options has changed when its choice has, even if the options are the same."""

import operator
from types import SimpleNamespace

import numpy as np
import pytest
from oracle import agree

import tanjit as tj


def toggled(x):
    state = SimpleNamespace(mode="up" if x[0] > 0 else "down")
    for _ in range(len(x)):
        state.mode = "down" if state.mode == "up" else "up"
    return state.mode


def toggled_in_a_dict(x):
    state, count = {"mode": "up" if x[0] > 0 else "down"}, 0
    for _ in range(len(x)):
        count += state["mode"] == "up"
        state["mode"] = "down" if state["mode"] == "up" else "up"
    return state["mode"], count


@pytest.mark.parametrize("f", [toggled, toggled_in_a_dict])
def test_a_loop_carries_a_choice_held_in_an_object(f):
    compiled = tj.jit(f)
    for x in (np.ones(7), -np.ones(7), np.ones(8)):
        assert compiled(x) == f(x)


def test_a_recursive_function_hands_back_a_choice():
    def flip(state, n):
        if n > 0:
            flip(state, n - 1)
        state["mode"] = "down" if state["mode"] == "up" else "up"

    def f(x, n):
        state = {"mode": "up" if x[0] > 0 else "down"}
        flip(state, n)
        return state["mode"]

    compiled = tj.jit(f)
    assert [compiled(np.ones(3), n) for n in range(4)] == ["down", "up", "down", "up"]


def test_an_exception_takes_the_option_that_was_chosen():
    def check(x):
        regime = "laminar" if x < 2 else "turbulent"
        raise ValueError(regime, 3 if x > 1 else None, f"at {(regime, x)}")

    compiled = tj.jit(check)
    for x, args in (0.5, ("laminar", None, "at ('laminar', 0.5)")), (2.5, ("turbulent", 3, "at ('turbulent', 2.5)")):
        with pytest.raises(ValueError, match=args[0]) as raised:
            compiled(x)
        assert raised.value.args == args


@pytest.mark.parametrize(
    "use",
    [
        lambda x, columns, stop: x[:, columns],
        lambda x, columns, stop: operator.setitem(x, (slice(None), columns), 1.0),
        lambda x, columns, stop: x[:, 1:stop],
        lambda x, columns, stop: np.concatenate([columns, [5]]).size,
    ],
)
def test_a_choice_may_be_deep_in_an_argument_of_the_library(use):
    def f(x, flags):
        columns, stop = [], None
        if flags[0]:
            columns, stop = [0], 2
        return use(x, columns, stop)

    agree(f, *[(np.zeros((2, 3)), np.array([flag])) for flag in (True, False)])
