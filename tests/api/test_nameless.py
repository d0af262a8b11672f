"""Classes, functions and modules whose `__module__`, `__name__` or `__qualname__` is missing or is no string."""

import functools
import types

import numpy as np
import pytest

import tanjit as tj
from tanjit.api.cache.fingerprint import Fingerprint

ODD = [None, 7, property()]  # the class of Cython's functions has a descriptor


def described(x):
    fingerprint = Fingerprint()
    fingerprint.add(x)
    return fingerprint.key()


def scaling(**members):
    class Scale:
        factor = 3.0

        def __call__(self, x):
            return self.factor * x

    return type("Scale", (Scale,), members)


@pytest.mark.parametrize("home", ODD)
def test_a_class_needs_no_module(home):
    kind = scaling(__module__=home)
    captured = kind()

    def f(given, x):
        return given(x) + captured(x) + kind()(x) + kind.factor + isinstance(given, kind)

    assert tj.jit(f)(kind(), 2.0) == 22.0
    assert tj.grad(f, argnums=1)(kind(), 2.0) == 9.0
    assert described(f) == described(f)


@pytest.mark.parametrize("home", ODD)
def test_a_function_needs_no_module(home):
    def double(x):
        return 2 * x

    double.__module__ = home
    assert tj.jit(double)(2.0) == 4.0
    assert tj.grad(lambda x: double(x) * x)(2.0) == 8.0


@pytest.mark.parametrize("name", ODD)
def test_a_callable_needs_no_name(name):
    scale = scaling()()
    scale.__name__ = scale.__qualname__ = name
    assert tj.jit(scale).__name__ == "Scale"
    assert tj.jit(scale)(2.0) == 6.0
    assert tj.grad(scale)(2.0) == tj.jacfwd(scale)(2.0) == 3.0
    assert tj.jit(lambda x: tj.callback(scale, 0.0, x))(2.0) == 6.0
    assert "Scale" in str(tj.explain(scale, 2.0))


@pytest.mark.parametrize("name", ["missing", *ODD])
def test_a_module_needs_no_name(name):
    settings = types.ModuleType("settings")
    settings.factor, settings.__name__ = 3.0, name
    if name == "missing":
        del settings.__name__

    def f(x):
        return settings.factor * x

    assert tj.jit(f)(2.0) == 6.0
    assert described(f) == described(f)


@pytest.mark.parametrize("name", ODD)
def test_the_globals_of_a_function_need_no_name(name):
    f = types.FunctionType((lambda x: np.exp(x) * factor).__code__, {"__name__": name, "np": np, "factor": 3.0})  # noqa: F821
    assert tj.jit(f)(0.0) == 3.0
    assert described(f) == described(f)


def test_a_cache_round_a_nameless_function_is_refused_in_words():
    cached = functools.cache(functools.partial(lambda a, x: a * x, 2.0))
    with pytest.raises(tj.CompileError):
        tj.jit(lambda x: cached(x))(1.0)
