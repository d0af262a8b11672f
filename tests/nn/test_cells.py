import copy
import pickle

import numpy as np
import pytest

import tanjit as tj
from tanjit import nn
from tanjit.ir import evalir

X = np.random.default_rng(0).normal(size=(7, 3))


def network(seed):
    return nn.Sequential(nn.Dense(3, 5, rng=seed), nn.ReLU(), nn.Sequential([nn.Dense(5, 2, rng=seed), nn.Tanh()]))


def by_hand(net, x):
    first, second = net.cells[0], net.cells[2].cells[0]
    return np.tanh(np.maximum(x @ first.weight + first.bias, 0) @ second.weight + second.bias)


class Repeated(nn.Cell):
    def __init__(self, times):
        super().__init__()
        self.times, self.label, self.inner = times, "repeated", nn.Sequential(nn.Dense(3, 3, bias=False, rng=1))

    def construct(self, x, scale=1.0):
        for _ in range(self.times):
            x = self.inner(x)
        return scale * x


def test_a_network_gives_what_numpy_does():
    net = network(1)
    np.testing.assert_allclose(net(X), by_hand(net, X))


def test_a_second_instance_and_new_weights_need_no_compiling():
    network(1)(X)
    before, net = len(nn.Sequential.__call__.signatures), network(2)
    net.cells[0].bias = np.ones(5)
    np.testing.assert_allclose(net(X), by_hand(net, X))
    assert len(nn.Sequential.__call__.signatures) == before


def test_cells_nest_inside_loops_and_take_keywords():
    cell = Repeated(3)
    expected = 2 * X @ np.linalg.matrix_power(cell.inner.cells[0].weight, 3)
    np.testing.assert_allclose(cell(X, scale=2.0), expected)


def test_a_gradient_is_a_cell_of_the_same_class():
    cell = Repeated(1)
    gradient = tj.grad(lambda net: net(X).sum())(cell)
    dense = gradient.inner.cells[0]
    assert (type(gradient), type(dense)) == (Repeated, nn.Dense)
    assert gradient.times is gradient.label is dense.bias is None
    np.testing.assert_allclose(dense.weight, X.T @ np.ones((7, 3)))


def test_a_gradient_goes_through_every_layer():
    net, step = network(3), 1e-6
    derivative = tj.grad(lambda net, x: (net(x) ** 2).sum())(net, X).cells[0].weight[1, 2]
    values = []
    for change in (step, -2 * step):
        net.cells[0].weight[1, 2] += change
        values.append((by_hand(net, X) ** 2).sum())
    assert derivative == pytest.approx((values[0] - values[1]) / (2 * step), rel=1e-6)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_cell_that_has_run_can_be_copied(duplicate):
    net = network(4)
    expected, twin = net(X), duplicate(net)
    net.cells[0].weight[:] = 0
    np.testing.assert_array_equal(twin(X), expected)


def test_a_cell_is_a_function_to_every_transform():
    dense = nn.Dense(3, 1, rng=0)
    np.testing.assert_allclose(tj.jit(dense)(X), X @ dense.weight)
    np.testing.assert_allclose(evalir(tj.code_typed(dense, X), None, X), X @ dense.weight)
    assert tj.grad(nn.Tanh())(0.0) == tj.jit(lambda x: nn.Sequential(nn.ReLU(), np.cos)(x))(-1.0) == 1.0


def test_float32_stays_float32():
    net = nn.Sequential(nn.Dense(3, 2, dtype=np.float32), nn.ReLU())
    assert net(X.astype(np.float32)).dtype == np.float32


def test_a_cell_must_define_construct():
    with pytest.raises(NotImplementedError, match="construct"):
        nn.Cell()(X)
