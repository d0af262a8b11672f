"""The functions of `scipy.linalg` that are compiled from their source, down to SciPy's wrappers of LAPACK."""

import numpy as np
import pytest
import scipy.linalg as sl
from lib.harness import assert_same, complexes, floats, interpreted

import tanjit as tj

A, B, Z = floats(5, 5), floats(5, 5, seed=1), complexes(5, 5)


def reductions(a):
    t, u, count = sl.schur(a, sort="lhp")
    h, q = sl.hessenberg(a, calc_q=True)
    return (
        u @ t @ u.conj().T,
        count,
        (t.diagonal()[:count].real < 0).all(),
        h,
        q,
        sl.matrix_balance(a * 8.0 ** np.arange(5)),
    )


def test_reductions_of_a_complex_matrix_in_single_precision():
    assert_same(interpreted(reductions)(Z.astype(np.complex64)), reductions(Z.astype(np.complex64)), 1e-3)


def test_eigenvalues_of_a_pencil_and_a_sylvester_equation():
    def f(a, b):
        return np.sort(abs(sl.eigvals(a, b))), sl.solve_sylvester(a, b, a)

    assert_same(interpreted(f)(A, B), f(A, B), 1e-9)


def test_left_eigenvectors_and_rectangular_factors():
    def f(a):
        return abs(sl.eig(a, left=True, right=False)[1]), sl.lu(a[:3]), sl.lu(a[:, :2], permute_l=True)

    assert_same(interpreted(f)(A), f(A), 1e-9)


def test_a_wrapper_overwrites_only_what_needs_no_conversion():
    def f(a, b):
        return [sl.lapack.dgebal(x, scale=1, overwrite_a=True)[0] for x in (a, b)], a, b

    a = A * 8.0 ** np.arange(5)
    assert_same(tj.jit(f)(a.copy("F"), a.copy()), f(a.copy("F"), a.copy()))


def test_a_derivative_through_a_wrapper_is_refused():
    with pytest.raises(tj.CompileError, match="`dgees` has no derivative"):
        tj.grad(lambda a: sl.schur(a)[0].sum())(A)


def test_lapack_never_sees_nan():
    with pytest.raises(tj.CompileError, match="finite numbers"):
        tj.jit(lambda a: sl.schur(a, check_finite=False))(A * np.nan)
