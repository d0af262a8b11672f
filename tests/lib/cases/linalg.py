import numpy as np
from lib.harness import Case, complexes, floats, ints
from numpy import linalg as la


def dominant(a):
    return a + 9 * np.eye(a.shape[-1], dtype=a.dtype)


def spread(a):
    """Its eigenvalues are real."""
    return a / 8 + np.diag(np.arange(len(a)) + 1.0)


A, Z, STACK = floats(5, 5), complexes(5, 5), floats(2, 3, 3)
TALL, WIDE, SINGULAR = floats(7, 5), floats(5, 7), np.array([[1.0, 2, 3], [2, 4, 6], [1, 0, 5]])
FAULTY = [(floats(5, 6),), (floats(5),), (np.zeros((5, 5)),), (A.astype(np.float16),)]
DTYPES = [(A.astype(np.float32),), (ints(3, 3, high=9),)]
SAME_SIZE = {"without": "resized"}  # resizing repeats rows
FINITE = {"without": "resized nan"}  # how far a NaN spreads is up to LAPACK

CASES = [
    Case(la.solve, lambda a, v, m: (la.solve(a, v), la.solve(a.T, m)), A, floats(5), floats(5, 2), **SAME_SIZE,
         also=[(A, floats(6), A), (0 * A, floats(5), A), (A.astype("f"), floats(5, dtype="f"), ints(5, 2))]),
    Case(la.solve, lambda a, z, m: (la.solve(a, m), la.solve(z, m[0, 0, :, 0])), STACK, complexes(2, 3, 3),
         floats(2, 1, 3, 2), without="empty"),
    Case(la.inv, lambda a: la.inv(a), A, also=FAULTY + DTYPES, layout=True, **FINITE),
    Case([la.det, la.slogdet], lambda a: (la.det(a), la.slogdet(a)), A, also=FAULTY + DTYPES, **SAME_SIZE),
    Case([la.inv, la.det, la.slogdet], lambda z: (la.inv(z), la.det(z), la.slogdet(z)), complexes(2, 3, 3)),
    Case(la.det, lambda a, b, c: (la.det(a), la.det(b), la.det(c)), SINGULAR, np.zeros((1, 1)), np.zeros((2, 2))),
    Case(la.cholesky, lambda a: (la.cholesky(a), la.cholesky(a, upper=True)), dominant(A),
         also=[(-dominant(A),), (dominant(STACK).astype("f"),)], **FINITE),
    Case(la.cholesky, lambda z: (la.cholesky(z), la.cholesky(z, upper=True)), dominant(complexes(2, 3, 3)), **FINITE),
    Case([la.eigh, la.eigvalsh], lambda a: (la.eigh(a), la.eigh(a, "U"), la.eigvalsh(a)), A, also=DTYPES, **FINITE),
    Case([la.eigh, la.eigvalsh], lambda z: (la.eigh(z), la.eigh(z, UPLO="U"), la.eigvalsh(z, "U")), Z, **FINITE),
    Case(la.eigh, lambda a: la.eigh(a, "X"), A, raises=ValueError),
    Case([la.eig, la.eigvals], lambda a: (la.eig(a), la.eigvals(a)), A, also=[(spread(A),), (STACK,)], **SAME_SIZE,
         grad=False),
    Case(la.eig, lambda z: la.eig(z), Z, **SAME_SIZE),
    Case([la.eig, la.eigvals], lambda a: (la.eig(a)[1] + 0j, la.eigvals(a) + 0j), A, **SAME_SIZE),
    Case([la.svd, la.svdvals], lambda a: (la.svd(a, full_matrices=False), la.svd(a.T, False), la.svdvals(a)), TALL,
         also=[(STACK.astype("f"),)], **SAME_SIZE),
    Case(la.svd, lambda z: (la.svd(z, False), la.svd(z.T, False), la.svd(z, compute_uv=False)), complexes(4, 3)),
    Case(la.svd, lambda a: la.svd(a), A, also=[(TALL,), (WIDE,), (np.zeros((0, 3)),)], **SAME_SIZE),
    Case(la.svd, lambda a: la.svd(a), TALL, grad="refused", **SAME_SIZE),
    Case(la.svd, lambda a: la.svd(a, hermitian=True).S, A, without="nan resized strided empty", grad=False),
    Case(la.qr, lambda a: (la.qr(a), la.qr(a.T), la.qr(a, "r"), la.qr(a.T, "complete")), TALL, **FINITE),
    Case(la.qr, lambda z: (la.qr(z), la.qr(z.swapaxes(1, 2))), complexes(2, 4, 3), **FINITE),
    Case(la.qr, lambda a: la.qr(a, "complete"), TALL, grad="refused", **FINITE),
    Case(la.pinv, lambda a, z: (la.pinv(a), la.pinv(z, rtol=None)), TALL, complexes(2, 3, 4), rtol=1e-9),
    Case(la.pinv, lambda u, v: la.pinv(u @ v, 1e-9), floats(5, 2), floats(2, 6), rtol=1e-9),
    Case(la.pinv, lambda a: la.pinv(a, 0.5), TALL, rtol=1e-9),
    Case(la.lstsq, lambda a, v: (la.lstsq(a, v), la.lstsq(a.T, a[:5], rcond=1e-9)), TALL, floats(7),
         also=[(TALL, floats(6)), (TALL.astype("f"), complexes(7).astype("F"))], **FINITE),
    Case(la.matrix_power, lambda a, n: la.matrix_power(a, n), A / 2, 11, **SAME_SIZE,
         also=[(A, 0), (A, 1), (A, -3), (A, 2.0), (TALL, 2), (ints(2, 3, 3), 6), (ints(3, 3, high=9), -1)]),
    Case(la.multi_dot, lambda a, b, v: (la.multi_dot([a, b, a, b]), la.multi_dot((v, a, b, v))), TALL, WIDE, floats(7)),
    Case([la.matmul, la.matrix_transpose], lambda a: (la.matmul(a, a), la.matrix_transpose(a)), STACK),
    Case(la.norm, lambda v: [la.norm(v, p) for p in (None, 0, 1, 2, 3, -1.5, np.inf)], floats(6),
         also=[(ints(6, low=1),), (floats(6, dtype="f"),), (complexes(6),)]),
    Case(la.norm, lambda v, p: la.norm(v, p, axis=1), floats(5, 6), 2.5, also=[(floats(5, 6), -np.inf), (A, 0.0)]),
    Case(la.norm, lambda a: [la.norm(a, p) for p in (None, "fro", "nuc", 1, 2, np.inf)], TALL),
    Case(la.norm, lambda a: [la.norm(a, p) for p in (-1, -2, -np.inf)], TALL, **SAME_SIZE),
    Case(la.norm, lambda z: (la.norm(z), la.norm(z, axis=-1), la.norm(z, 1, (2, 0), True), la.norm(z, 2, (2, 1)),
                             la.norm(z, keepdims=True)), complexes(2, 5, 3)),
    Case(la.norm, lambda v: (la.norm(v - v), la.norm(0 * v, 3), la.norm([v[0], v[1]]), la.norm(v[0])), floats(6)),
    Case(la.norm, lambda v: la.norm(v, "fro"), floats(6), raises=ValueError),
    Case([la.vector_norm, la.matrix_norm], lambda a: (la.vector_norm(a), la.vector_norm(a, axis=(0, 2), ord=1),
                                                      la.matrix_norm(a, keepdims=True)), floats(2, 5, 3)),
    Case(la.matrix_rank, lambda a: (la.matrix_rank(a), la.matrix_rank(a, 2.0), la.matrix_rank(a, rtol=0.5),
                                    la.matrix_rank(a[0])), SINGULAR, also=[(TALL,), (STACK,)], grad=False),
    Case(la.cond, lambda a: [la.cond(a, p) for p in (None, -2, 1, "fro")], A, also=[(0 * A,), (STACK,)], **SAME_SIZE),
    Case(np.polyfit, lambda x, y, deg: (np.polyfit(x, y, deg), np.polyfit(x, y, 1, w=x, cov=True)), floats(8),
         floats(8, seed=1), 3, also=[(floats(8), floats(8, 2), 0), (floats(8), floats(8), -1)], rtol=1e-9),
    Case(np.polyfit, lambda x, y: np.polyfit(x, y, 2, cov="unscaled"), ints(8, high=20), floats(8, 2), rtol=1e-9,
         without="nan"),
]  # fmt: skip
