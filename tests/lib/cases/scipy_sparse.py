"""Values in native code. `tests/lib/sparse` has the classes' methods, and the derivatives."""

import numpy as np
import scipy.sparse as sp
from lib.harness import Case, floats
from scipy.sparse import linalg

D, X, ROWS = floats(5, 5) * (floats(5, 5, seed=1) > 0), floats(5), np.array([4, 0, 2, 2, 4])
SPD = D @ D.T + np.eye(5)
ONLY_GIVEN = {"without": "nan resized strided empty", "grad": False}
CLASSES = [getattr(sp, f"{name}_{kind}") for name in "coo csc csr dia lil".split() for kind in ("array", "matrix")]

CASES = [
    Case(CLASSES,
         lambda d, x, i: (sp.coo_array((x, (i, i[::-1]))), sp.csc_matrix((x, (i, i)), (5, 6)),
                          sp.csr_array((x, i, [0, 2, 2, 5])), sp.csc_array(d), sp.csr_matrix((2, 3)),
                          sp.dia_array((d[:2], [1, -1]), (5, 4)), sp.dia_matrix(sp.coo_matrix(d)),
                          sp.lil_array(d, dtype=np.float32), sp.lil_matrix((2, 3), dtype=complex)),
         D, X, ROWS, also=[(D, X, ROWS - 1), (D, X, ROWS + 1)], **ONLY_GIVEN),
    Case([sp.diags, sp.diags_array, sp.spdiags, sp.eye, sp.eye_array, sp.identity],
         lambda d, x: (sp.diags([1, -2, 1], [-1, 0, 1], shape=(5, 6)), sp.diags_array(x, offsets=1),
                       sp.diags([x[1:], 2.0], [1, -2], format="csr"), sp.spdiags(d[:2], [0, 2], 5, 5),
                       sp.eye(len(x), k=1), sp.eye_array(5, 6, format="csc"), sp.identity(3, int)),
         D, X, **ONLY_GIVEN),
    Case([sp.kron, sp.kronsum, sp.tril, sp.triu],
         lambda a: (sp.kron(a, a, "csr"), sp.kronsum(a, a), sp.tril(a, -1), sp.triu(a, format="csc")),
         sp.coo_array(D), **ONLY_GIVEN),
    Case([sp.bmat, sp.block_array, sp.hstack, sp.vstack, sp.block_diag],
         lambda a, d: (sp.bmat([[a, None], [a.T, a]]), sp.block_array([[a]], format="csr"), sp.hstack([a, a]),
                       sp.vstack((a, a), dtype=complex), sp.block_diag([a, d])),
         sp.coo_matrix(D), D, **ONLY_GIVEN),
    Case([linalg.spsolve, linalg.splu, linalg.spilu, linalg.factorized, linalg.spsolve_triangular],
         lambda a, t, b: (linalg.spsolve(a.T, b), linalg.splu(a, "NATURAL").solve(b, "T"), linalg.factorized(a)(b),
                          linalg.spilu(a, drop_tol=0.3).solve(b), linalg.spsolve_triangular(t, b)),
         sp.csc_array(D + np.eye(5)), sp.csr_array(np.tril(SPD)), X, rtol=1e-9, **ONLY_GIVEN),
    Case([linalg.cg, linalg.bicgstab, linalg.gmres, linalg.minres],
         lambda a, b: (linalg.cg(a, b, maxiter=2), linalg.bicgstab(a, b, b), linalg.gmres(a, b, restart=3, M=a.T),
                       linalg.minres(a, b, shift=0.5)),
         sp.csr_array(SPD), X, rtol=1e-7, **ONLY_GIVEN),
    Case(linalg.eigsh, lambda a: (linalg.eigsh(a, 2, which="SA", return_eigenvectors=False),
                                  abs(linalg.eigsh(a, 2, sigma=0.0)[1])),
         sp.csr_array(SPD), rtol=1e-8, **ONLY_GIVEN),
]  # fmt: skip
