"""The methods of sparse arrays and matrices, their way in and out of compiled code, and their stored zeros."""

import copy

import numpy as np
import pytest
import scipy.sparse as sp
from lib.harness import assert_same, floats, interpreted, ints
from lib.sparse.checks import check_as_scipy, check_gradient

import tanjit as tj
from tanjit.core.routines import patterns as reference
from tanjit.lib.scipy.sparse import patterns

D, E = (floats(6, 6, seed=k) * (floats(6, 6, seed=k + 2) > 0.4) for k in range(2))
X, INDICES = floats(6), np.array([4, 0, -1, 2, 0])


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_matrix, sp.coo_matrix, sp.dia_array])
def test_arithmetic_and_reductions_match_scipy(kind):
    def f(a, b, x):
        return a @ x, x @ a, -a / 2, a - b, a * b, a.T, a.sum(), a.mean(1), a.diagonal(-1), a.todense(), a.tocsc()

    check_as_scipy(f, kind(D), sp.csr_array(E), X)


@pytest.mark.parametrize("kind", [sp.csr_array, sp.coo_matrix, sp.dia_array, sp.lil_array])
def test_a_total_in_another_dtype_converts_where_scipy_does(kind):
    check_as_scipy(lambda a: a.sum(dtype=int), kind([[0.6, 0.7], [1.6, 0]]))
    check_as_scipy(lambda a: a.sum(dtype=float) - 2e8, kind(np.array([[1e8, 1], [1e8, 0]], np.float32)))


@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.lil_array])
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_indexing_and_assignment_match_scipy(kind):
    def f(a, i):
        a = a.copy()
        a[1, 2] += 2.0
        a[2, :] = 0
        a[np.ix_(i[:2], i[2:4])] += np.ones((2, 2))
        a.setdiag(7.0, 1)
        return a, a[-1, 0], a[::2, 1:], a[i][:, i]

    check_as_scipy(f, kind(D), INDICES)


def test_the_native_routines_for_patterns_agree_with_their_definitions():
    a, (rows, columns) = sp.csr_array(D), ints(2, 40, high=6)

    def f(i, j, indptr, indices, kept):
        grouped = patterns.compress(i, j, 6, 6, np.int32), patterns.spans(i, j, 6)
        return *grouped, patterns.select(indptr, indices, kept), patterns.match(i, j)

    found = tj.jit(f)(rows, columns, a.indptr, a.indices, a.data > 0)
    grouped = reference.compress(rows, columns, 6, 6), reference.spans(rows, columns, 6)
    np.testing.assert_equal(
        found, (*grouped, reference.select(a.indptr, a.indices, a.data > 0), reference.match(rows, columns))
    )


def test_a_value_that_happens_to_be_zero_keeps_its_derivative():
    def f(z):
        assembled = sp.lil_matrix((6, 6))
        for k in range(5):
            assembled[k, k + 1] += z[k]
        a = assembled.tocsr() @ sp.csr_array(D) + sp.diags(z).tocsr() + sp.csr_array(np.outer(z, X))
        a.eliminate_zeros()
        return X @ (a @ X)

    check_gradient(f, np.zeros(6), interpreted)


def test_counting_entries_warns_where_a_zero_was_kept_for_its_derivative():
    with pytest.warns(RuntimeWarning, match="zero"):
        tj.grad(lambda x: sp.csr_array(np.diag(x)).data.sum())(X)


def test_the_gradient_by_a_sparse_argument_has_its_pattern():
    a = sp.csr_array(D)
    assert_same(tj.grad(lambda a: X @ (a @ X))(a), sp.csr_array(np.outer(X, X) * (D != 0)))
    with pytest.raises(ValueError, match="same entries"):
        tj.jvp(lambda a: a @ X, (a,), (a.T.tocsr(),))


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_a_matrix_that_is_passed_in_sees_what_is_done_to_it():
    def f(a):
        a.data *= 2
        a[5, 0] = a[0, 5] = 1.5

    ours, theirs = sp.csr_array(np.diag(X)), sp.csr_array(np.diag(X))
    tj.jit(f)(ours)
    f(theirs)
    assert_same(ours, theirs)


def test_an_index_that_is_out_of_range_is_an_error():
    a = sp.csr_array(D)
    a.indices[2] = 99
    with pytest.raises(ValueError, match="sparse"):
        tj.jit(lambda a: a @ X)(a)


def test_python_runs_what_is_not_compiled(python_calls):
    def f(x, given):
        a = sp.lil_matrix((6, 6))
        a[0, 0] = x[0]
        a.rows[1], a.data[1] = [2], [5.0]
        given[1, 2] = 7.0
        return a @ x, given @ x, sp.diags(x).tobsr() @ x

    ours, theirs = (copy.deepcopy((X, sp.lil_matrix(D))) for _ in range(2))
    assert_same((tj.jit(f)(*ours), ours), (f(*theirs), theirs))


def test_explain_says_why_short_rows_are_not_vectorised():
    assert "rows of a sparse matrix" in str(tj.explain(lambda a: a @ X, sp.csr_array(D)))
