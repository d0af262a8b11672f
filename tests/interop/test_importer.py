"""What JAX exports gives JAX's values and gradients, and what can't be imported is refused by name."""

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

import tanjit as tj

pytestmark = pytest.mark.usefixtures("doubles")
rng = np.random.default_rng(0)
V, M, T = rng.normal(size=7), rng.normal(size=(6, 6)), rng.normal(size=(2, 5, 6, 4))
INDICES = np.array([5, 0, 5, -1, 9, -20])
WHOLE = np.array([0, 1, -1, 7, -7, 31, 32, 2**31 - 1, -(2**31)], np.int32)
ODD = np.array([0.0, -0.0, 0.5, -0.5, 2.5, -1.5, 1e30, -1e30, np.inf, -np.inf, np.nan])


def exported(f, *args, **options):
    return jax.export.export(jax.jit(lambda *xs: jax.tree.leaves(f(*xs)), keep_unused=True), **options)(*args)


def agree(f, *args):
    before = [np.copy(x) for x in args]
    imported = tj.from_stablehlo(exported(f, *args).mlir_module())
    found, expected = imported(*args), jax.tree.leaves(jax.jit(f)(*args))
    for x, y in zip(found if len(expected) > 1 else [found], map(np.asarray, expected), strict=True):
        if y.dtype.kind in "fc":
            assert_allclose(x, y, rtol=1e-9, atol=1e-12, strict=True)
        else:
            assert_array_equal(x, y, strict=True)
    for x, old in zip(args, before):
        assert_array_equal(x, old)
    return imported


def heat(u):
    return lax.fori_loop(0, 9, lambda _, u: u.at[1:-1].add(0.2 * (u[2:] - 2 * u[1:-1] + u[:-2]) * jnp.cos(u[1:-1])), u)


def convolved(x):
    kernel = jnp.sin(jnp.arange(48.0)).reshape(3, 2, 2, 4)
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (2, 1), ((1, 2), (-1, 1)), (1, 2), (1, 2), layout, feature_group_count=2)


def positive(a):
    return a @ a.T + jnp.eye(len(a))


DIFFERENTIABLE = {
    "loop": (heat, V),
    "scan": (lambda m: lax.scan(lambda c, row: (jnp.tanh(c * row), c), m[0], m, reverse=True)[1], M),
    "branches": (lambda v: lax.switch((v[0] > 0) + 1, [jnp.sin, jnp.cos, lambda v: v.at[2].set(v[3] ** 2)], v), V),
    "gather": (lambda m: m.at[INDICES].get(mode="clip") * m.at[INDICES, 1].get(mode="fill", fill_value=2), M),
    "scatter": (lambda m: m.at[INDICES].add(m**2).at[1:3, INDICES[:2]].set(m[:2, :2]), M),
    "batched slices": (lambda m: jax.vmap(lambda row, i: lax.dynamic_slice(row, [i], [3]))(m, INDICES), M),
    "shapes": (lambda m: lax.pad(jnp.concatenate([m.T[::-2], m]), m[0, 0], [(1, -2, 1), (-1, 2, 0)]).reshape(-1), M),
    "contraction": (lambda t: jnp.einsum("bijk,bjl->bkil", t, t[:, 0]), T),
    "convolution": (convolved, T),
    "pooling": (lambda t: lax.reduce_window(t, -jnp.inf, lax.max, (1, 2, 3, 1), (1, 2, 2, 1), "SAME"), T),
    "running": (lambda m: jnp.cumsum(m, 1) + lax.cumprod(m, 0, reverse=True), M),
    "sorting": (lambda m: jnp.sort(m, 0)[:, :2] * lax.top_k(m, 2)[0], M),
    "softmax": (lambda m: jax.nn.softmax(m) + jax.nn.gelu(m, approximate=False) + jax.nn.sigmoid(m), M),
    "special": (lambda v: jsp.special.gammaln(v**2) + jsp.special.digamma(v**2) + jnp.arcsinh(v), V),
    "fft": (lambda m: jnp.fft.irfft(jnp.fft.rfft(m) ** 2), M),
    "solve": (lambda m: jnp.linalg.solve(m, m[0] ** 2) + jnp.linalg.cholesky(positive(m))[-1], M),
    "spectra": (lambda m: jnp.linalg.eigvalsh(positive(m)) + jnp.linalg.svdvals(m) + jnp.linalg.qr(m)[0][0], M),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_values_and_gradients_are_jaxs(name):
    f, x = DIFFERENTIABLE[name]
    imported = agree(f, x)
    expected = jax.jit(jax.grad(lambda x: jnp.sum(jnp.sin(f(x)))))(x)
    assert_allclose(tj.grad(lambda x: np.sum(np.sin(imported(x))))(x), expected, rtol=1e-8, atol=1e-11)


def test_integers_at_their_edges_give_jaxs_values():
    def table(x, y):
        x, y = jnp.broadcast_arrays(x[:, None], y)
        binary = lax.div, lax.rem, lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic, lax.mul
        return [op(x, y) for op in binary], lax.clz(x), lax.population_count(x), lax.bitcast_convert_type(x, np.uint8)

    agree(table, WHOLE, WHOLE)


def test_floats_at_their_edges_give_jaxs_values():
    def table(x):
        casts = [x.astype(dtype) for dtype in (np.int8, np.uint32, np.int64, bool)]
        return casts, lax.round(x), jnp.signbit(lax.sign(x)), jnp.argsort(x), lax.reduce_precision(x, 5, 1), x.argmax()

    agree(table, ODD)


def test_random_numbers_are_jaxs():
    agree(lambda seed: jax.random.normal(jax.random.key(seed), (5,)), np.int64(3))


def test_a_loop_whose_trip_count_depends_on_data_is_differentiated():
    root = agree(lambda a: lax.while_loop(lambda x: abs(x * x - a) > 1e-14, lambda x: (x + a / x) / 2, a), 2.0)
    assert_allclose(tj.grad(root)(2.0), 0.5 / np.sqrt(2))


def test_a_gradient_that_jax_took_is_imported_like_any_function():
    agree(jax.grad(lambda t: jnp.sum(DIFFERENTIABLE["pooling"][0](convolved(t)) ** 2)), T)


def shuffled(choose, depth, xs):
    """Views and updates, in loops and branches, of arrays that may be each other."""
    xs = list(xs)
    for _ in range(choose.integers(2, 5)):
        a, b, c = (xs[k] for k in choose.integers(len(xs), size=3))
        i, place, kind = abs(b[0, 0]).astype(int) % 5, choose.integers(len(xs)), choose.integers(9 if depth else 7)
        if kind == 7:
            xs = lax.fori_loop(0, 3, lambda _, xs: [*shuffled(choose, depth - 1, [*xs, a])[1:]], xs)
        elif kind == 8:
            xs = lax.cond(i > 1, *[lambda xs: shuffled(choose, depth - 1, xs) for _ in range(2)], xs)
        else:
            xs[place] = [
                lambda: a,
                lambda: a.T,
                lambda: a[::-1].reshape(-1).reshape(5, 5),
                lambda: a.at[i].set(c[:, 1]),
                lambda: a.at[1:].add(a[:-1] - c[1:]),
                lambda: lax.dynamic_update_slice(a, a[:2, :3], (i, i)),
                lambda: a.at[abs(a[0]).astype(int) % 5, 0].add(a[:, 0]),
            ][kind]()
    return xs


@pytest.mark.parametrize("seed", range(8))
def test_an_update_in_place_spoils_no_other_value(seed):
    args = np.random.default_rng(seed).integers(-9, 9, (3, 5, 5)).astype(float)
    f = lambda *xs: shuffled(np.random.default_rng(seed), 2, xs)
    results = agree(f, *args)(*args)
    assert not any(np.shares_memory(x, y) for k, x in enumerate(results) for y in (args, *results[:k]))


def test_an_update_in_a_loop_copies_nothing():
    f = lambda v: lax.fori_loop(1, 500, lambda i, v: v.at[i].add(v[i - 1]), v)
    program = str(tj.code_optimized(agree(f, np.ones(500)), np.ones(500)))
    assert program.count("alloc") == 1


def test_bytecode_is_read_like_text():
    imported = tj.from_stablehlo(exported(heat, V).mlir_module_serialized)
    assert_allclose(imported(V), heat(jnp.asarray(V)))


def test_arguments_must_have_the_declared_types():
    imported = tj.from_stablehlo(exported(lambda v, k: v * k, V, 2.0).mlir_module())
    assert_allclose(imported(np.repeat(V, 2)[::2], 3), 3 * V)
    assert_allclose(imported(jnp.asarray(V), jnp.asarray(2.0)), 2 * V)
    with pytest.raises(TypeError, match=r"argument 0 must be float64 of shape \(7,\), and is float32"):
        imported(V.astype(np.float32), 2.0)
    with pytest.raises(ValueError, match=r"has shape \(6,\)"):
        imported(V[1:], 2.0)
    with pytest.raises(TypeError, match="argument"):
        imported(V)


def module(body, type="tensor<2xf32>"):
    return f"func.func @main(%x: {type}) -> {type} {{\n  {body}\n  return %y : {type}\n}}"


REFUSALS = {
    "malformed at line 2, column 8.*stablehlo.frob": module("%y = stablehlo.frob %x : tensor<2xf32>"),
    "malformed at line 2": module("%y = stablehlo.not %x : tensor<2xf32>"),
    "`@mine` can't be imported\n  <stablehlo>:2": module(
        "%y = stablehlo.custom_call @mine(%x) : (tensor<2xf32>) -> tensor<2xf32>"
    ),
    "tensor<2xbf16>": module("%y = stablehlo.abs %x : tensor<2xbf16>", "tensor<2xbf16>"),
    "shapes that are fixed": module("%y = stablehlo.abs %x : tensor<?xf32>", "tensor<?xf32>"),
    "calls itself": module("%y = call @main(%x) : (tensor<2xf32>) -> tensor<2xf32>"),
    "no function `@main`": "",
    "neither text nor": b"\xff\x00",
    "malformed|neither text nor": b"ML\xefR\x00\x01",
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_name_their_cause(message):
    with pytest.raises(tj.CompileError, match=message):
        tj.from_stablehlo(REFUSALS[message])


def test_a_refusal_names_the_line_that_jax_traced():
    with pytest.raises(tj.CompileError, match=r"(?s)lapack_dgeev_ffi.*test_importer.py.*jnp.linalg.eigvals"):
        tj.from_stablehlo(exported(lambda m: jnp.linalg.eigvals(m), M).mlir_module())
