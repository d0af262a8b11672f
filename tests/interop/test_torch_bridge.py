import numpy as np
import pytest

import tanjit as tj
from tanjit.interop import to_torch
from tanjit.interop.flat import Flat

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close
X = torch.tensor([1.5, -0.5, 2.0, 0.7, 1.1, -1.2], dtype=torch.float64)


@to_torch
def running_product(x, scale=1.0):
    y = x * scale
    for i in range(1, len(y)):
        y[i] *= y[i - 1]
    return y


def in_torch(x, scale=1.0):
    return torch.cumprod(x * scale, 0)


def backward(f, *args):
    leaves = [x.clone().requires_grad_() for x in args]
    y = f(*leaves)
    y += 1
    y.abs().square().sum().backward()
    return [x.grad for x in leaves]


USES = {
    "strided": lambda f: f(X.flip(0)[::2]),
    "backward": lambda f: backward(f, X, X[0]),
    "float32": lambda f: backward(f, X.float()),
    "complex": lambda f: backward(lambda z: f(z.conj()), X + 1j * X.flip(0)),
    "double backward": lambda f: torch.autograd.functional.hessian(lambda x: f(x).square().sum(), X),
    "jvp": lambda f: torch.func.jvp(f, (X,), (X**2,)),
    "vmap of grad": lambda f: torch.func.vmap(torch.func.grad(lambda x: f(x).sum()), 1)(X.reshape(3, 2)),
}


@pytest.mark.parametrize("use", USES)
def test_pytorchs_transforms_give_what_they_give_for_its_own_function(use):
    assert_close(USES[use](running_product), USES[use](lambda *args: in_torch(*args).clone()))


def decay(rate, state):
    for _ in range(3):
        state["u"][1:] -= rate * state["u"][:-1]
    return {"energy": (state["u"] ** 2).sum(), "steps": 3}


def test_writes_to_a_tensor_are_kept_and_differentiated():
    def use(f):
        rate, u = X[3].clone().requires_grad_(), X.clone()
        out = f(rate, {"u": u})
        (out["energy"] + u[-1]).backward()
        return rate.grad, u.detach(), int(out["steps"])

    def without_writes(rate, state):
        u = state["u"].clone()
        for _ in range(3):
            u = torch.cat([u[:1], u[1:] - rate * u[:-1]])
        state["u"][...] = u
        return {"energy": (u**2).sum(), "steps": 3}

    assert_close(use(to_torch(decay)), use(without_writes))


def test_writes_to_an_array_are_kept_and_backward_starts_from_the_old_contents():
    rate, u, v = X[3].clone().requires_grad_(), X.numpy().copy(), X.numpy().copy()
    derivative = tj.grad(lambda rate: decay(rate, {"u": v.copy()})["energy"])(0.7)
    to_torch(decay)(rate, {"u": u})["energy"].backward()
    decay(0.7, {"u": v})
    assert_close((rate.grad.item(), u), (derivative, v))


def test_a_write_to_a_leaf_or_to_overlapping_arguments_is_refused():
    @to_torch
    def add(x, y):
        x += y

    with pytest.raises(ValueError, match="read-only"):
        add(X.clone().requires_grad_(), X)
    x = X.clone()
    with pytest.raises(ValueError, match="overlaps"):
        add(x[1:], x[:-1])
    add(x[:3], x[3:])
    assert_close(x[:3], X[:3] + X[3:])


def test_a_result_shares_memory_with_nothing():
    x, table = X.clone(), np.ones(3)
    for y in to_torch(lambda x: (x[::-1], x, table, x[x > 0]))(x):
        y.zero_()
    assert_close((x, table), (X, np.ones(3)))


def test_a_change_before_backward_is_an_error():
    table, x = np.ones(6), X.clone().requires_grad_()
    y = to_torch(lambda x: x @ table)(x)
    table *= 2
    with pytest.raises(RuntimeError, match="has changed between"):
        y.backward()


def test_an_error_keeps_its_class():
    with pytest.raises(IndexError):
        to_torch(lambda x, i: x[i])(X, torch.tensor(9))
    with pytest.raises(TypeError, match="bfloat16"):
        running_product(X.bfloat16())


def test_a_tensor_is_read_where_it_lies(monkeypatch):
    given, run = [], Flat.__call__
    monkeypatch.setattr(Flat, "__call__", lambda flat, *arrays: given.extend(arrays) or run(flat, *arrays))
    assert_close(running_product(X), in_torch(X))
    assert [x.ctypes.data for x in given] == [X.data_ptr()]
