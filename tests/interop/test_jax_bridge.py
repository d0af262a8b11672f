import dataclasses
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tanjit as tj
from tanjit.interop import to_jax, to_torch
from tanjit.interop.flat import Flat

pytestmark = pytest.mark.usefixtures("doubles")
X = np.array([1.5, -0.5, 2.0, 0.7, 1.1, -1.2])
ROWS = np.stack([X, X + 1, -X])


def running_product(x, scale=1.0):
    y = x * scale
    for i in range(1, len(y)):
        y[i] *= y[i - 1]
    return y


def in_jax(x, scale=1.0):
    return jnp.cumprod(x * scale)


def loss(f):
    return lambda x, scale=0.9: jnp.sum(jnp.abs(f(x, scale=scale)) ** 2)


ours = to_jax(running_product)
USES = {
    "eager": lambda f: f(X),
    "eager grad": lambda f: jax.grad(loss(f))(X),
    "jit": lambda f: jax.jit(jax.value_and_grad(loss(f), (0, 1)))(X, 0.8),
    "vmap": lambda f: jax.jit(jax.vmap(f, (1, None), 1))(ROWS.T, 2.0),
    "an empty batch": lambda f: jax.vmap(f)(ROWS[:0]),
    "vmap of grad": lambda f: jax.jit(jax.vmap(jax.grad(loss(f))))(ROWS),
    "grad of vmap": lambda f: jax.jit(jax.grad(lambda s: jax.vmap(loss(f), (0, None))(ROWS, s).sum()))(0.8),
    "hessian": lambda f: jax.jit(jax.hessian(loss(f)))(X),
    "scan": lambda f: jax.grad(lambda x: jax.lax.scan(lambda c, s: (f(c, s), None), x, X[:2] / 2)[0].sum())(X),
    "complex": lambda f: jax.jit(jax.grad(loss(f)))(X + 1j * X[::-1]),
}


@pytest.mark.parametrize("use", USES)
def test_jaxs_transforms_give_what_they_give_for_its_own_function(use):
    for found, expected in zip(*(jax.tree.leaves(USES[use](f)) for f in (ours, in_jax)), strict=True):
        assert isinstance(found, jax.Array)
        assert_allclose(found, expected, rtol=1e-12, strict=True)


@dataclasses.dataclass
class Model:
    weights: object
    name: str


def test_containers_numbers_and_traced_counts_pass_through_jit_and_grad():
    @to_jax
    def f(model, steps, *, size):
        total = np.zeros(size * 2)
        for _ in range(steps):
            total += np.outer(model.weights["w"], np.ones(2)).ravel()[: size * 2]
        return {"total": total, "rest": [model.name, None, np.argmax(total)]}

    def g(w, steps):
        out = f(Model({"w": w}, "m"), steps, size=2)
        assert out["rest"][:2] == ["m", None]
        return out["total"].sum(), out["rest"][2]

    derivatives, place = jax.jit(jax.grad(g, has_aux=True))(X, 5)
    assert_allclose(derivatives, [10, 10, 0, 0, 0, 0])
    assert place == 0


def test_without_x64_results_narrow_but_never_wrap():
    with jax.enable_x64(False):
        f = to_jax(lambda x, n: (np.ones(6) * x, n**2))
        y, n = jax.jit(f, static_argnums=1)(X, 3)
        assert (y.dtype, n.dtype, n) == (np.float32, np.int32, 9)
        assert_allclose(jax.grad(lambda x: f(x, 3)[0].sum())(X), np.ones(6, np.float32), strict=True)
        with pytest.raises(OverflowError, match="x64"):
            f(X, 2**20)


def test_an_error_arrives_as_an_exception():
    pick = to_jax(lambda x, i: x[i])
    with pytest.raises(IndexError):
        pick(X, jnp.array(9))
    with pytest.raises(jax.errors.JaxRuntimeError, match="IndexError: index 9 is out of bounds"):
        jax.jit(pick)(X, 9).block_until_ready()
    assert jax.jit(pick)(X, 2) == 2


def test_arguments_are_read_only():
    def double(x):
        x *= 2

    for f in (to_jax(double), jax.jit(to_jax(double))):
        with pytest.raises(ValueError, match="read-only"):
            f(jnp.ones(3))


def test_a_shape_that_depends_on_data_is_refused_only_under_a_transform():
    f = to_jax(lambda x, n: x[x > 0][:n])
    assert_allclose(f(X, 9), X[X > 0])
    for g in (f, to_jax(lambda x, n: np.zeros(n))):
        with pytest.raises(tj.CompileError, match="JAX must know it beforehand"):
            jax.jit(g)(X, 2)


def test_a_trajectory_that_widens_its_dtype_is_differentiated():
    @to_jax
    def f(u, steps):
        states = []
        for _ in range(steps):
            u = u * np.linspace(0.5, 1, len(u))
            states.append(u)
        return u, np.array(states).reshape(steps, len(u))

    derivatives = jax.jit(jax.grad(lambda u: sum(map(jnp.sum, f(u, 40)))))(X.astype(np.float32))
    powers = np.linspace(0.5, 1, 6) ** np.arange(1, 41)[:, None]
    assert_allclose(derivatives, powers.sum(0) + powers[-1], rtol=1e-6)


def test_shard_map_must_not_track_what_varies():
    rows = jax.sharding.PartitionSpec("rows")
    options = dict(mesh=jax.sharding.Mesh(jax.devices()[:1], ("rows",)), in_specs=rows, out_specs=rows)
    assert_allclose(jax.jit(jax.shard_map(ours, check_vma=False, **options))(X), in_jax(X))
    with pytest.raises(TypeError, match="check_vma=False"):
        jax.jit(jax.shard_map(ours, **options))(X)


def test_captured_values_are_read_at_each_call():
    table = np.ones(5)
    f = jax.jit(to_jax(lambda x: table * x))
    first = f(2.0).block_until_ready()
    table[:] = 3
    assert (first[0], f(2.0)[0]) == (2, 6)
    table = np.ones(1)
    with pytest.raises(Exception, match="changed its result's shape"):
        f(2.0).block_until_ready()


def test_a_derivative_is_never_taken_of_other_random_numbers():
    with pytest.raises(tj.CompileError, match="more than once"):
        jax.jit(jax.grad(to_jax(lambda x: x * np.random.rand())))(1.0)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    for use in (lambda: to_jax(running_product), lambda: tj.from_stablehlo("")):
        with pytest.raises(ImportError, match=r'pip install "tanjit\[xla\]"'):
            use()
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r'pip install "tanjit\[torch\]"'):
        to_torch(running_product)


def test_an_array_is_read_where_it_lies(monkeypatch):
    given, run, x = [], Flat.__call__, jnp.asarray(X)
    monkeypatch.setattr(Flat, "__call__", lambda flat, *xs: given.append(xs[0].ctypes.data) or run(flat, *xs))
    f = to_jax(lambda x: 2 * x)
    for route in (f, jax.jit(f)):
        assert_allclose(route(x), 2 * X)
    assert given == [x.unsafe_buffer_pointer()] * 2
