"""An elementary function has the same bits in every form that the back end gives it."""

import math
import re

import numpy as np
import pytest
from backends.llvm.elementary import derive
from scipy import special

import tanjit as tj
from tanjit.backends.cpu import outlining, processor
from tanjit.backends.llvm import elementary
from tanjit.backends.llvm.elementary import coefficients

pytestmark = pytest.mark.skipif(not processor.has_fma(), reason="this processor uses the C library throughout")
HARD = [0.0, -0.0, 5e-324, -2.0, 1e22, -800.0, 1e308, np.inf, -np.inf, np.nan]
X = np.random.default_rng(0).permutation([*np.linspace(-3, 9, 91), *HARD])


def several(x):
    z = np.exp(np.log(x + 0.5j))
    return np.exp(x), np.log(x), np.sin(x), x**1.4, x**-1.5, x % 0.7, special.gammaln(x), z.real, z.imag


def same_bits(xs, ys):
    return all(np.array_equal(x, y, equal_nan=True) for x, y in zip(xs, ys, strict=True))


def fresh(f):
    return tj.jit(f, cache=False)


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
def test_the_width_does_not_matter(vector_bytes, monkeypatch):
    expected = tj.jit(several)(X)
    monkeypatch.setattr(processor, "vector_bytes", lambda: vector_bytes)
    assert f"<{vector_bytes // 8} x double>" in tj.code_llvm(fresh(several), X, optimized=False)
    assert same_bits(fresh(several)(X), expected)


def test_the_other_lanes_do_not_matter():
    compiled = tj.jit(several)
    expected = compiled(X)
    assert same_bits(compiled(np.roll(X, 3)), (np.roll(y, 3) for y in expected))
    assert same_bits(compiled(np.repeat(X, 3)[::3]), expected)


def test_a_number_gets_the_bits_that_an_array_does():
    def f(x):
        return np.cos(x), np.tanh(x), np.log1p(x), np.arctan2(x, 0.3), np.power(x, -2.5)

    compiled = tj.jit(f)
    assert same_bits(zip(*map(compiled, X)), compiled(X))


def test_a_constant_exponent_picks_its_formula_in_a_long_function_too(monkeypatch):
    def f(x):
        return x**-1.5, x**2.5, x**-12

    expected = list(map(tj.jit(f), X))
    monkeypatch.setattr(outlining, "LONGEST_WHOLE", 1)
    monkeypatch.setattr(outlining, "LONGEST_PIECE", 2)
    assert "@piece" in tj.code_llvm(fresh(f), X[0], optimized=False)
    assert same_bits(map(fresh(f), X), expected)


def test_many_uses_share_one_body():
    def f(x):
        for k in tuple(range(1, 100)):
            x = math.tanh(x + 1 / k)
        return x

    assert tj.jit(f)(0.3) == pytest.approx(f(0.3), rel=1e-14)
    assert tj.code_llvm(f, 0.3).count(" fdiv ") <= elementary._MOST_INLINED + 1


def test_sin_and_cos_share_their_work():
    def count(f):
        return len(re.findall(r"call .*@llvm\.fma\.", tj.code_llvm(f, 0.3)))

    assert 0 < count(lambda x: math.sin(x) * math.cos(x)) == count(lambda x: math.sin(x))


def test_a_processor_without_a_fused_multiply_add_uses_the_library(monkeypatch):
    expected = tj.jit(several)(X)
    monkeypatch.setattr(processor, "has_fma", lambda: False)
    assert "@llvm.fma." not in tj.code_llvm(fresh(several), X, optimized=False)
    np.testing.assert_allclose(fresh(several)(X)[:-2], expected[:-2], rtol=1e-14)


def test_the_coefficients_are_those_that_the_script_derives():
    derived = {}
    exec(derive.source(), derived)
    assert {name: x for name, x in derived.items() if name.isupper()} == {
        name: x for name, x in vars(coefficients).items() if name.isupper()
    }
