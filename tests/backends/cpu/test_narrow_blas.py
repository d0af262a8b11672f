"""A BLAS with 32-bit integers, as conda's OpenBLAS is. SciPy's has them too, and stands in for NumPy's here."""

import sys
import textwrap

import pytest
from scripts import output_of

NARROW = """
import mmap, sys
import numpy as np
import scipy.linalg

import tanjit as tj
from tanjit import system

def narrow(file, name, symbol=system.symbol):
    if file != np.linalg._umath_linalg.__file__:
        return symbol(file, name)
    if "64" not in name and not name.startswith("scipy_"):
        return symbol(scipy.linalg._flapack.__file__, "scipy_" + name) or symbol(scipy.linalg._flapack.__file__, name)

if "wide" not in sys.argv:
    system.symbol = narrow

rng = np.random.default_rng(0)
"""


@pytest.fixture
def run(tmp_path):
    return lambda source, *args, **variables: output_of(tmp_path, NARROW + textwrap.dedent(source), *args, **variables)


@pytest.mark.parametrize("order", [("wide", "narrow"), ("narrow", "wide")], ids="-".join)
def test_cached_code_is_not_linked_to_a_blas_of_another_width(run, tmp_path, order):
    source = """
        def f(a): return np.linalg.solve(a @ a.T, a), np.linalg.slogdet(a)[1]
        a = rng.normal(size=(40, 40))
        for found, expected in zip(tj.jit(f)(a), f(a)):
            np.testing.assert_allclose(found, expected, 1e-6)
        print("tanjit.specialize.entry" in sys.modules)
    """
    compiles = [run(source, width, TANJIT_CACHE_DIR=str(tmp_path / "cache")) for width in order * 2]
    assert compiles[0] == "True" and compiles[2:] == ["False", "False"]


@pytest.mark.skipif(sys.platform == "win32", reason="it maps 170 GB, which Windows would have to commit")
def test_a_product_of_rows_that_are_further_apart_than_32_bits_can_say_is_right(run):
    run("""
        rows, columns, apart = 20, 40, 2**31 + 8
        # Only the pages that are touched take memory. A shared mapping that reserves none is under no limit.
        memory = mmap.mmap(-1, 4 * rows * apart, mmap.MAP_SHARED | (0x4000 if sys.platform == "linux" else 0))
        a = np.ndarray((rows, columns), np.float32, memory, strides=(4 * apart, 4))
        a[...] = dense = rng.integers(-9, 9, a.shape).astype(np.float32)
        b = rng.integers(-9, 9, (columns, 30)).astype(np.float32)
        def f(a, b): return a @ b, b.T @ a.T, a @ a.T, a.T @ a, a[:1] @ b, a @ b[:, 0]
        for found, expected in zip(tj.jit(f)(a, b), f(dense, b)):
            np.testing.assert_array_equal(found, expected)
        loss = lambda b, a: np.sum(a @ b)
        np.testing.assert_array_equal(tj.grad(loss)(b, a), tj.grad(loss)(b, dense))
    """)


def test_sizes_past_the_largest_integer_give_a_product_in_tiles_and_an_error_from_lapack(run):
    said = run("""
        import itertools
        from tanjit.core import blas_symbols

        blas_symbols.largest_integer = lambda: 30
        product, gram = tj.jit(lambda a, b: a @ b), tj.jit(lambda a: a @ a.T)
        for unit, (m, k, n) in itertools.product((1.0, 1 + 2j), itertools.product((47, 30, 12, 1, 0), repeat=3)):
            a, b = unit * rng.integers(-9, 9, (m, k)), unit * rng.integers(-9, 9, (k, n))
            for x, y in itertools.product((a, np.asfortranarray(a)), (b, np.asfortranarray(b))):
                if min(m, k, n) > 1 or (unit == 1 and x is a and y is b and sorted((m, k, n))[1] == 47):
                    np.testing.assert_array_equal(product(x, y), a @ b)
            if min(m, k) > 1:
                np.testing.assert_array_equal(gram(a), a @ a.T)
        solve = tj.jit(lambda a, b: np.linalg.solve(a, b))
        np.testing.assert_array_equal(solve(np.eye(30), np.ones((30, 30))), 1)
        for n, count in (31, 30), (30, 31):
            try:
                solve(np.eye(n), np.ones((n, count)))
            except ValueError as error:
                print(error)
    """)
    assert said.count("too large for the 32-bit integers of NumPy's LAPACK") == 2


def test_a_long_matrix_is_factored_where_only_the_preferred_workspace_is_too_large(run):
    run("""
        from tanjit.core import blas_symbols

        blas_symbols.largest_integer = lambda: 6000
        def f(a):
            return np.linalg.svd(a, False)[1], np.linalg.lstsq(a, a[:, 0])[0], np.linalg.qr(a.T)[1]
        for a in rng.normal(size=(5000, 6)), rng.normal(size=(5000, 6)) * (1 + 1j):
            for found, expected in zip(tj.jit(f)(a), f(a)):
                np.testing.assert_allclose(found, expected, 1e-9, 1e-9)
    """)
