"""Arrays that CuPy, PyTorch and JAX have on the GPU."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
from mock_cuda import arrays
from on_device import assert_same, on_device

import tanjit as tj
from tanjit.core.boundary import dlpack, owners
from tanjit.interop import to_jax, to_torch

pytestmark = pytest.mark.cuda
random = np.random.default_rng(0).standard_normal
each_owner = pytest.mark.parametrize("name", ["cupy", "torch", "jax"])
each_writer = pytest.mark.parametrize("name", ["cupy", "torch"])


@pytest.fixture
def owner(name, device_name, request, monkeypatch):
    """`put` and `get` move an array to the GPU and back. On the mock, no array may pass through the host."""
    is_real = device_name == "cuda"
    library = arrays.install_cupy(monkeypatch) if name == "cupy" and not is_real else pytest.importorskip(name)

    def put(x):
        if name == "jax":
            with library.enable_x64(True):
                return library.numpy.array(x)
        return library.asarray(x) if name == "cupy" else library.tensor(x, device="cuda" if is_real else "cpu")

    get = {"cupy": lambda x: library.asnumpy(x), "torch": lambda x: x.numpy(force=True), "jax": np.asarray}[name]
    found = SimpleNamespace(library=library, put=put, get=get, kind=type(put(np.ones(1))))
    if is_real:
        yield found
        return
    mock = request.getfixturevalue("mock")
    found.stream = arrays.lend(mock, monkeypatch, found.kind)
    yield found
    owners._owner_of.cache_clear()
    assert max(mock.to_host + mock.to_device, default=0) < 1000


def relax(u, weights, steps):
    for _ in range(steps):
        u = u + weights["rate"] * np.tanh(np.roll(u, 1) - u)
    return np.sum(u * u)


@each_owner
def test_results_are_of_the_arguments_library(owner):
    u, rate, both = random(500), random(500), tj.value_and_grad(relax)
    compiled = on_device(both)
    for scale in (1, 2, 3):
        value, gradient = compiled(owner.put(scale * u), {"rate": owner.put(rate)}, 3)
        assert type(gradient) is owner.kind
        assert_same((value, owner.get(gradient)), both(scale * u, {"rate": rate}, 3))
    assert len(compiled.signatures) == 1


@each_owner
def test_results_of_any_layout_and_dtype(owner):
    def views(z):
        made = z.T * 2
        return z, z[::-2, 1:], z.imag, made, made[1], made.real[::-1], z[:0], np.array(z[0, 0]), z.real > 0

    z = random((30, 20)) + 1j * random((30, 20))
    results = on_device(views)(given := owner.put(z))
    assert results[0] is given and {type(y) for y in results} == {owner.kind}
    assert_same([np.asarray(owner.get(y)) for y in results], list(views(z)))


@each_writer
def test_writes_reach_the_arguments_and_views_share_memory(owner):
    def shift(a, b):
        for i in range(len(a)):
            a[i] += b[i]
        made = a * 2
        return a[1:], a[::-1], made, made[2:], a is b

    compiled = on_device(shift)
    for p, q in ((np.s_[:200], np.s_[200:400]), (np.s_[1:201], np.s_[:200]), (np.s_[:600:3], np.s_[1:601:3])):
        theirs = random(700)
        ours = owner.put(theirs)
        found, expected = compiled(ours[p], ours[q]), shift(theirs[p], theirs[q])
        assert_same(np.asarray(owner.get(found[1])), expected[1])
        for results in (found, expected):
            results[0][...] += 1
            results[3][...] = 7
        assert_same([np.asarray(owner.get(y)) for y in (ours, found[2])], [theirs, expected[2]])
    assert compiled(ours, ours)[4] and not found[4]


@each_writer
def test_a_call_that_fails_leaves_them_as_they_were(owner):
    def spoil(x, at):
        x *= 2
        return x[at]

    with pytest.raises(IndexError, match="index 900"):
        on_device(spoil)(x := owner.put(np.ones(500)), owner.put(np.full(500, 900)))
    assert (owner.get(x) == 1).all()


@each_owner
def test_a_captured_array_is_read_at_each_call_and_never_folded(owner):
    sizes = owner.put(np.full(300, 3))
    compiled = on_device(lambda x: x[: sizes[0]] * sizes[1])
    assert_same(np.asarray(owner.get(compiled(np.ones(9)))), np.full(3, 3.0))
    with pytest.raises(tj.CompileError):
        on_device(lambda x: x.sum(axis=sizes[0] - 3) if len((1, 2, 3, 4)[: sizes[0]]) else x)(np.ones((9, 9)))


@pytest.mark.parametrize("name", ["jax"])
def test_jaxs_arrays_are_only_read(owner):
    def clear(x):
        x[0] = 0

    with pytest.raises(ValueError, match="read-only"):
        on_device(clear)(owner.put(np.ones(500)))


@pytest.mark.parametrize("name", ["torch"])
def test_what_python_would_have_to_rehearse_is_refused(owner, python_calls):
    with pytest.raises(tj.CompileError, match="on a GPU"):
        on_device(lambda x: time.sleep(x[0]))(owner.put(np.zeros(500)))


@pytest.mark.parametrize("name", ["torch"])
def test_print_sees_the_contents(owner, python_calls, capsys):
    on_device(lambda x: print(x[:3], x[4]))(owner.put(np.arange(500.0)))
    assert capsys.readouterr().out == "[0. 1. 2.] 4.0\n"


@pytest.mark.parametrize("name", ["torch"])
def test_tensors_whose_memory_is_not_all_that_they_mean(owner):
    z = owner.put(np.ones(500, complex))
    for x in (z.real.clone().requires_grad_(), z.conj(), z.conj().imag):
        with pytest.raises(tj.CompileError, match="can't be used where it lies"):
            on_device(np.sum)(x)
    saved = (leaf := owner.put(np.ones(500)).requires_grad_()).exp()
    on_device(lambda x: x.fill(0))(saved.detach())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        owner.library.autograd.grad(saved.sum(), leaf)


@pytest.mark.mock
@each_writer
def test_the_owners_stream_goes_first(owner):
    x = owner.put(np.zeros(500))
    owner.stream.add(lambda: x.__setitem__(..., 2))
    assert on_device(np.sum)(x) == 1000


@pytest.mark.mock
@pytest.mark.parametrize("name", ["cupy"])
def test_a_call_runs_on_the_gpu_that_has_its_arrays(owner, mock, monkeypatch):
    x, y, compiled = owner.put(np.ones(500)), owner.put(np.ones(500)), on_device(np.dot)
    monkeypatch.setattr(owner.kind, "__dlpack_device__", lambda z: (1, int(z is y)), raising=False)
    assert compiled(x, x) == compiled(y, y) == 500
    assert mock.calls["cuDevicePrimaryCtxRetain"] == mock.calls["cuModuleLoadData"] == 2
    with pytest.raises(ValueError, match="GPUs 0 and 1"):
        compiled(x, y)


def energy(x, y):
    y[1:] += np.sin(x[:-1])
    return np.sum(x * y) * x


@pytest.mark.parametrize("name", ["torch"])
@pytest.mark.parametrize("backend", ["cuda", "xla"])
def test_to_torch(owner, backend, monkeypatch):
    x, y = random((2, 500))
    leaf, written = owner.put(x).requires_grad_(), owner.put(y)
    with monkeypatch.context() as patch:
        patch.setattr(owner.kind, "numpy", None, raising=False)
        to_torch(tj.jit(energy, backend=backend))(leaf, written).sum().backward()
    assert_same(owner.get(leaf.grad), tj.grad(lambda x, y: np.sum(energy(x, y)))(x, y.copy()))
    assert_same(owner.get(written)[1:], y[1:] + np.sin(x[:-1]))


@pytest.mark.parametrize("name", ["jax"])
def test_to_jax(owner, device_name, request, monkeypatch):
    jax, x = owner.library, random(500)
    if device_name == "mock":
        from jax.experimental.buffer_callback import Buffer, ExecutionContext

        mock = request.getfixturevalue("mock")
        arrays.lend(mock, monkeypatch, Buffer)
        monkeypatch.setattr(ExecutionContext, "stream", property(lambda _: request.getfixturevalue("chosen").stream))
    f = to_jax(on_device(lambda x: np.sum(np.sin(x) * x[::-1])))
    with jax.enable_x64(True):
        for g in (jax.grad(f), jax.jit(jax.grad(f))):
            assert_same(np.asarray(g(owner.put(x))), np.cos(x) * x[::-1] + np.sin(x[::-1]))
    assert dlpack.is_on_gpu(f(owner.put(x.astype(np.float32))))


@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_xla_takes_them_too(owner, device_name, monkeypatch):
    pytest.importorskip("jax")
    if device_name == "mock" and owner.library.__name__ == "cupy":
        owner.library.from_dlpack = lambda x: np.from_dlpack(x).view(owner.kind)

    def step(x, a):
        x += a[:, 0]
        return np.sum(x), x.copy(), a.T * 2

    compiled, x, a = tj.jit(step, backend="xla"), random(41), random((30, 40))
    ours = owner.put(x)
    total, copy, product = compiled(ours[1:], owner.put(a).T)
    expected = step(x[1:], a.T)
    ours[0] = x[0] = 5
    copy[...] += 1
    assert type(copy) is type(product) is owner.kind
    found = [np.asarray(owner.get(y)) for y in (ours, copy, product)]
    assert_same((total, found), (expected[0], [x, expected[1] + 1, expected[2]]))
    with pytest.raises(tj.CompileError, match="can't share memory"):
        compiled(ours[1:], ours[:40].reshape(40, 1))
