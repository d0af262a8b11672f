import numpy as np
import scipy.linalg as sl
from lib.harness import Case, complexes, floats, ints

import tanjit as tj

A, Z, V = floats(5, 5), complexes(5, 5), floats(5)
POSITIVE, HERMITIAN = A + 9 * np.eye(5), Z - 1j * np.diag(Z.imag.diagonal()) + 12 * np.eye(5)
SAME_SIZE = {"without": "resized"}  # resizing repeats rows


def unsigned(result):
    """Rounding error decides the signs of the vectors in SciPy's routine for one matrix."""
    values, vectors = result
    return values, vectors * vectors


def by_factors(a, v):
    factors = sl.lu_factor(a)
    return factors, [sl.lu_solve(factors, v, trans) for trans in (0, 1, 2)]


CASES = [
    Case(sl.solve, lambda a, v: (sl.solve(a, v), sl.solve(a, a.T, transposed=True), sl.solve(a, v, assume_a="pos"),
                                 sl.solve(a, v, lower=True, assume_a="sym"),
                                 sl.solve(a, v, assume_a="lower triangular")),
         POSITIVE, V, also=[(0 * A, V), (A, floats(6)), (POSITIVE.astype("f"), V.astype("f"))], **SAME_SIZE),
    Case(sl.solve_triangular, lambda a, v: (sl.solve_triangular(a, v), sl.solve_triangular(a, a, "T", True),
                                            sl.solve_triangular(a, v, 2, unit_diagonal=True)),
         HERMITIAN, V, also=[(0 * Z, V), (POSITIVE, V)], **SAME_SIZE),
    Case([sl.cholesky, sl.cho_factor, sl.cho_solve],
         lambda a, v: (sl.cholesky(a), sl.cho_factor(a, True)[0], sl.cho_solve(sl.cho_factor(a), v),
                       sl.cho_solve((sl.cholesky(a, lower=True), True), a), bool(sl.cho_factor(a, True)[1])),
         POSITIVE, V, also=[(-POSITIVE, V), (HERMITIAN, V)], **SAME_SIZE),
    Case([sl.lu_factor, sl.lu_solve], by_factors, Z, V, also=[(A, floats(5, 2))], **SAME_SIZE),
    Case([sl.inv, sl.det], lambda a: (sl.inv(a), a.dtype.type(sl.det(a))), A,
         also=[(A.astype("f"),), (floats(5, 6),), (0 * A,)], **SAME_SIZE),
    Case(sl.inv, lambda a: sl.inv(a), floats(2, 3, 3), raises=tj.CompileError),
    Case([sl.eigh, sl.eigvalsh],
         lambda a, m: (unsigned(sl.eigh(a)), sl.eigh(a, m), sl.eigh(a, m, lower=False), sl.eigvalsh(a)),
         floats(5, 5, seed=1), POSITIVE, also=[(A, -POSITIVE)], **SAME_SIZE),
    Case(sl.eigh, lambda z: (unsigned(sl.eigh(z)), unsigned(sl.eigh(z, lower=False))), Z, **SAME_SIZE),
    Case(sl.norm, lambda a: (sl.norm(a), sl.norm(a[0]), sl.norm(a, axis=0), sl.norm(a[0], 1), sl.norm(a, 1)), A,
         also=[(A.astype("f"),), (ints(5, 5),)]),
    Case(sl.norm, lambda v: sl.norm(v), V, also=[(V * 1e200,), (V * 1e-200,), (V * 1j,)]),
    Case([sl.svd, sl.svdvals], lambda a: (sl.svd(a, False), sl.svdvals(a)), floats(6, 5), **SAME_SIZE),
    Case(sl.expm, lambda a: sl.expm(a), A, also=[(9 * A,), (Z,), (ints(3, 3),), (A.astype("f"),), (floats(5, 6),),
                                                 (A - 60 * np.eye(5),), (np.array([[-1e9, 0], [1e9, -0.1]]),)]),
    Case(sl.block_diag, lambda a, v: (sl.block_diag(a, v, 2, [[1j]]), sl.block_diag()), floats(5, 6), V),
    Case([sl.toeplitz, sl.circulant], lambda z, v: (sl.toeplitz(z), sl.toeplitz(v, z), sl.circulant(v)),
         complexes(6), V),
]  # fmt: skip
