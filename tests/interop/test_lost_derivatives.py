"""A derivative through the bits of a float, or through JAX's approximation of a function, is right or is refused."""

import pickle
import re
import struct
from fractions import Fraction

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

import tanjit as tj
from tanjit.interop.importer import elementwise
from tanjit.interop.importer.scope import RULES

pytestmark = pytest.mark.usefixtures("doubles")
X = np.array([0.7, -0.3, 5.25, -1e10, 3e-20, 1.0, -2.0])
SIGN, FRACTION, ONE = -(2**63), 2**52 - 1, 1023 << 52


def imported(f, *args):
    return tj.from_stablehlo(jax.export.export(jax.jit(f, keep_unused=True))(*args).mlir_module())


def bits(x):
    return lax.bitcast_convert_type(x, f"i{x.dtype.itemsize}")


def real(n):
    return lax.bitcast_convert_type(n, f"f{n.dtype.itemsize}")


def derivatives(f, x):
    """Of an elementwise function, in both modes."""
    return tj.grad(lambda x: np.sum(f(x)))(x), tj.jvp(f, (x,), (np.ones_like(x),))[1]


def logarithm(x):
    exponent = (bits(x * x) - 0x3FE6A09E667F3BCD) >> 52
    return exponent * np.log(2) + jnp.log(real(bits(x * x) - (exponent << 52)))


SCALE = 2.0 ** -np.frexp(X)[1]
IDIOMS = {
    "there and back": (lambda x: real(bits(x)), 1),
    "negation": (lambda x: real(bits(x) ^ SIGN), -1),
    "abs": (lambda x: real(bits(x) & ~SIGN), np.sign(X)),
    "copysign": (lambda x: real(bits(x) & ~SIGN | bits(x - 0.9) & SIGN), np.sign(X) * np.sign(X - 0.9)),
    "a test of the sign": (lambda x: jnp.where(bits(x) < 0, 2 * x, x), 1 + (X < 0)),
    "the sign as a number": (lambda x: (bits(x) >> 63) * x, -1 * (X < 0)),
    "the sign alone": (lambda x: real(bits(x) & SIGN | ONE) * x, np.sign(X)),
    "the fraction": (lambda x: real(bits(x) & FRACTION | ONE), 2 * SCALE * np.sign(X)),
    "a power of two": (lambda x: real((jnp.floor(jnp.tanh(x)).astype(int) + 1023) << 52) * x, 0.5 ** (X < 0)),
    "a choice": (lambda x: real(jnp.where(x > 0, bits(x * x), ONE)), 2 * X * (X > 0)),
    "reversed": (lambda x: real(bits(x * x)[::-1])[::-1], 2 * X),
    "the next float": (lambda x: real(bits(x) + 1), 1),
    "a logarithm": (logarithm, 2 / X),
    "frexp": (lambda x: jnp.frexp(x)[0] + jnp.frexp(x)[1], SCALE),
    "ldexp": (lambda x: jnp.ldexp(x, 3), 8),
    "a total order": (lambda x: lax.top_k(x, 7)[1].sum() * x, 21),
}  # fmt: skip


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_on_bits_has_its_derivative(name):
    f, expected = IDIOMS[name]
    g = imported(f, X)
    assert_allclose(g(X), f(X), 1e-15)
    for found in derivatives(g, X):
        assert_allclose(found, expected, 1e-14)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_an_idiom_keeps_every_bit_and_has_a_derivative_at_zero(dtype):
    info = np.finfo(dtype)
    x = np.array([0.0, -0.0, info.smallest_subnormal, info.max, -1.5, np.inf, -np.inf, np.nan], dtype)
    negative = imported(lambda x: real(bits(x) ^ np.iinfo(bits(x).dtype).min), x)
    assert negative(x).tobytes() == (-x).tobytes()
    assert_array_equal(tj.jvp(negative, (x,), (np.ones_like(x),))[1][:5], -1)


def test_an_idiom_has_a_second_derivative():
    f = imported(lambda x: real(bits(x**3) & ~SIGN), 1.0)
    assert tj.grad(tj.grad(f))(-2.0) == 12


LOST = {
    "truncation": lambda x: real(bits(x) & -(2**27)),
    "an inverse root": lambda x: real(0x5FE6EB50C7B537A9 - (bits(x * x) >> 1)),
    "a rough logarithm": lambda x: bits(x * x) * 2.0**-52 - 1023,
    "a rough exponential": lambda x: real((jnp.tanh(x) * 2.0**52).astype(int) + ONE),
    "halves": lambda x: lax.bitcast_convert_type(lax.bitcast_convert_type(x, np.uint32), np.float64),
    "a loop": lambda x: real(lax.fori_loop(0, 3, lambda _, n: n + (1 << 52), bits(x))),
    "memory": lambda x: real(jnp.zeros(7, int).at[jnp.argsort(x)].set(jnp.sort(bits(x)))),
    "a sum": lambda x: real(bits(x) + bits(x * x) - ONE),
}


@pytest.mark.parametrize("name", LOST)
def test_a_derivative_that_bits_would_lose_is_refused(name):
    f = imported(LOST[name], X)
    assert_allclose(f(X), LOST[name](X), 1e-12)
    for derivative in tj.grad(lambda x: np.sum(x + f(x))), lambda x: tj.jvp(f, (x,), (x,)):
        with pytest.raises(tj.CompileError, match=r"(?s)bits of a float.*test_lost_derivatives\.py"):
            derivative(X)


def test_bits_are_followed_from_one_module_to_another():
    apart, together = imported(bits, 1.0), imported(real, 1)

    def f(x, n):
        kept = [apart(x * k) for k in range(n)]
        return together(kept[-1])

    assert tj.jit(f)(0.5, 4) == 1.5
    with pytest.raises(tj.CompileError, match="bits of a float"):
        tj.grad(f)(0.5, 4)


def test_bits_that_lose_nothing_are_not_refused():
    head = imported(LOST["truncation"], 1.0)
    assert tj.grad(lambda x, y: x * head(y))(2.0, 1.5) == 1.5
    assert tj.grad(lambda x: x * head(tj.stop_gradient(x)))(1.5) == 1.5
    assert tj.grad(lambda x: x * x if head(x) > 1 else x)(1.5) == 3
    either = tj.grad(lambda x: head(x) if x < 0 else 2 * x)
    assert either(1.5) == 2
    with pytest.raises(tj.CompileError, match="bits of a float"):
        either(-1.5)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.array([x]).view(np.int64).view(np.float64)[0],
        lambda x: np.float64(x).view(np.int64).view(np.float64),
        lambda x: np.frombuffer(np.array([x]).tobytes())[0],
        lambda x: struct.unpack("d", struct.pack("d", x))[0],
        lambda x: pickle.loads(pickle.dumps(x)),
        lambda x: float.fromhex(x.hex()),
        lambda x: float(repr(x)),
        lambda x: float(f"{x:.17g}"),
        lambda x: x.as_integer_ratio()[0] / x.as_integer_ratio()[1],
        lambda x: float(Fraction(x)),
    ],
)
def test_a_float_that_numpy_code_takes_apart_is_refused(f):
    assert f(0.7) == 0.7
    with pytest.raises(tj.CompileError):
        tj.grad(f)(0.7)


POINTS = {"erfinv": [0, 0.5, -0.9], "erfcinv": [1, 0.5, 1.7], "ndtri": [0.5, 0.01, 0.9]}
POINTS |= dict.fromkeys(("gammaln", "digamma", "gamma"), (0.7, 1, 2, -2.5, 30))


@pytest.mark.parametrize("way", ["exported", "lowered"])
@pytest.mark.parametrize("name", [name for name in elementwise.EXPANDED if hasattr(jax.scipy.special, name)])
def test_a_special_function_has_its_own_derivative(name, way):
    f, x = getattr(jax.scipy.special, name), np.array(POINTS.get(name, [0, 0.7, 1, -1, 2, -4.5]), float)
    g = imported(f, x) if way == "exported" else tj.from_stablehlo(jax.jit(f).lower(x).as_text())
    assert_allclose(g(x), f(x), 1e-12, 1e-14)
    for found in derivatives(g, x):
        assert_allclose(found, jax.vmap(jax.grad(f))(x), 1e-9, 1e-14)


@pytest.mark.parametrize(("dtype", "x64"), [(np.float32, False), (np.float32, True), (np.float64, True)])
def test_a_special_function_is_found_in_a_loop_and_of_a_spread_scalar(dtype, x64):
    def f(x):
        return lax.fori_loop(0, 2, lambda _, total: total + jax.scipy.special.i1e(jnp.full(3, x)).sum(), x)

    with jax.enable_x64(x64):
        g = imported(f, dtype(0))
    assert tj.grad(g)(dtype(0)) == pytest.approx(4)


def test_arithmetic_with_other_coefficients_is_not_taken_for_the_function():
    text = jax.jit(jax.scipy.special.i0e).lower(1.0).as_text()
    edited = re.sub(r"(dense<-?\d\.\d{5})\d", r"\g<1>5", text)
    assert 1e-9 < abs(tj.from_stablehlo(edited)(1.0) - tj.from_stablehlo(text)(1.0)) < 0.01


def test_a_call_of_jaxs_own_kernel_is_the_function():
    f = tj.from_stablehlo("""
        func.func @main(%x: tensor<3xf64>) -> tensor<3xf64> {
          %y = stablehlo.custom_call @cpu_lgamma_ffi(%x) : (tensor<3xf64>) -> tensor<3xf64>
          return %y : tensor<3xf64>
        }""")
    assert_allclose(f(np.array([3.0, 0.0, -np.inf])), [np.log(2), np.inf, np.inf])
    assert_allclose(derivatives(f, np.array([0.7, 1, 2]))[0], [-1.2200235537, -np.euler_gamma, 1 - np.euler_gamma])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_fused_multiply_add_rounds_once(monkeypatch, dtype):
    monkeypatch.setitem(RULES, "@fma", RULES["stablehlo.fma"])  # an older jaxlib can't parse the op itself
    monkeypatch.setitem(elementwise._FUNCTIONS, "@fma", elementwise._FUNCTIONS["fma"])
    text = """
        func.func @main(%a: T, %b: T, %c: T) -> T {
          %y = stablehlo.custom_call @fma(%a, %b, %c) : (T, T, T) -> T
          return %y : T
        }"""
    f = tj.from_stablehlo(text.replace("T", f"tensor<40xf{np.finfo(dtype).bits}>"))
    a, b, c = np.random.default_rng(0).normal(size=(3, 40)).astype(dtype)
    c[:20] = -(a * b)[:20]
    exact = [Fraction(float(x)) * Fraction(float(y)) + Fraction(float(z)) for x, y, z in zip(a, b, c)]
    assert_array_equal(f(a, b, c), np.array([float(x) for x in exact], dtype))
    assert_array_equal(tj.grad(lambda a: np.sum(f(a, b, c)))(a), b)
    a[:3], b[:3], c[:3] = (np.inf, np.finfo(dtype).max, -0.0), 0.5, -0.0
    assert f(a, b, c)[:3].tobytes() == (a * b)[:3].tobytes()
