"""From SciPy 1.18 on, `lu` and `eig` call C++ that takes stacks. For one matrix, they come down to LAPACK here."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from tanjit.lib.internals import replaces
from tanjit.lib.scipy.linalg.lapack.factors import lu_in_place
from tanjit.lib.signatures import NDArray
from tanjit.lib.staging import refuse

COMPILED = True


@replaces("scipy", "_ensure_aligned_and_native")
def _as_it_is(a: NDArray, overwrite: Any) -> tuple[NDArray, Any]:
    return a, overwrite


@replaces("scipy", "_batched_linalg._lu")
def _lu(a: NDArray, permute_l: bool, overwrite: Any) -> tuple[Any, Any, Any]:
    if a.ndim != 2:
        refuse("it compiles only for one matrix", "Loop over the stack.")
    m, n = a.shape
    larger, square, rows = a.copy(), np.zeros((min(m, n), min(m, n)), a.dtype), np.empty(m, np.int32)
    lu_in_place(larger, square, rows, permute_l)
    return (rows, larger, square) if m > n else (rows, square, larger)


def _unpaired(vectors: NDArray, imaginary: NDArray) -> Any:
    """LAPACK stores a conjugate pair of vectors as the real and imaginary parts of the first."""
    before, after = np.roll(vectors, 1, axis=1), np.roll(vectors, -1, axis=1)
    return np.where(imaginary > 0, vectors + 1j * after, np.where(imaginary < 0, before - 1j * vectors, vectors))


@replaces("scipy", "_batched_linalg._eig")
def _eig(a: NDArray, left: Any, right: Any, overwrite_a: Any, overwrite_b: Any, b: NDArray | None = None) -> Any:
    """The numerators and any denominators of the eigenvalues, the left and the right vectors, and a list of errors."""
    matrices = (a,) if b is None else (a, b)
    *results, info = scipy.linalg.get_lapack_funcs("geev" if b is None else "ggev", matrices)(*matrices, left, right)
    if info:
        refuse("the eigenvalues did not converge", "Call it outside the compiled function.")
    *values, vl, vr = results if b is None else results[:-1]
    beta = None if b is None else values.pop()
    if a.dtype.kind == "c":
        return values[0], beta, vl, vr, ()
    return values[0] + 1j * values[1], beta, _unpaired(vl, values[1]), _unpaired(vr, values[1]), ()
