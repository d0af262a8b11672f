"""A loop over many like items stays a loop, and one over unlike items is unrolled."""

import numpy as np
import pytest
from oracle import agree, assert_same, uniform

import tanjit as tj
from tanjit.core import elementwise as ew
from tanjit.specialize import entry


@pytest.fixture
def copies(monkeypatch):
    """How often each program has `tanh`."""
    found, lift = [], entry.lift
    monkeypatch.setattr(entry, "lift", lambda p: found.append(sum(s.op is ew.TANH for s in p.walk())) or lift(p))
    return found


class Layer:
    def __init__(self, k, axis=0, width=9):
        self.w, self.gain, self.axis = uniform(9, width, seed=k) / 9, 0.1 * k, axis

    def __call__(self, x):
        return np.tanh(x @ self.w) + self.gain * np.mean(x @ self.w, axis=0)


def network(layers, x):
    for layer in layers:
        x = layer(x)
    return np.sum(x * x)


def test_like_layers_are_compiled_once_more_and_have_their_own_derivatives(copies):
    layers, x = [Layer(k) for k in range(20)], uniform(8, 9)
    agree(network, (layers, x))
    found = tj.grad(network)(layers, x)
    assert copies == [2, 2]
    for k in (0, 7, 19):
        layers[k].w[1, 2] += 1e-6
        above = network(layers, x)
        layers[k].w[1, 2] -= 2e-6
        assert np.isclose(found[k].w[1, 2], (above - network(layers, x)) / 2e-6, rtol=1e-5)
        layers[k].w[1, 2] += 1e-6


def test_the_items_arrays_are_written_in_place_and_the_loop_may_be_left(copies):
    def f(pairs, stop):
        for k, (x, y) in enumerate(pairs):
            x[1:] -= np.tanh(y[:-1]) * np.sum(y * x) / (1 + np.max(np.abs(x))) + k
        for x, _ in pairs:
            if np.sum(np.tanh(x) * x) > stop:
                return x
        return None

    pairs = [(uniform(70, seed=k), uniform(70, seed=-k % 50)) for k in range(20)]
    agree(f, (pairs, 300.0), (pairs, 1e9))
    assert copies[0] == 2 + 20


@pytest.mark.parametrize("last", [Layer(20, axis=1), Layer(20, width=6)], ids=["a constant", "a shape"])
def test_items_that_differ_in_what_must_be_known_are_unrolled(last, copies):
    def f(layers, x):
        for layer in layers:
            x = layer(x) - np.sum(x, axis=layer.axis, keepdims=True).max()
        return x

    layers, x = [*(Layer(k) for k in range(15)), last], uniform(8, 9)
    assert_same(tj.jit(f, static_argnums=0)(layers, x), f(layers, x), ulps=1e4)
    assert copies == [16]
