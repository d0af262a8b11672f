"""The parts of `np.linalg` whose steps, or whose result's dtype, depend on values."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg._linalg import EigResult

from tanjit.lib.numpy.linalg.decompositions import complex_eig, identities_like
from tanjit.lib.registry import rewrites
from tanjit.lib.releases import EIG_MAY_BE_REAL
from tanjit.lib.signatures import ArrayLike
from tanjit.lib.staging import laid_out

COMPILED = True


@rewrites(np.linalg.matrix_power)
def _matrix_power(a: ArrayLike, n: int) -> Any:
    a = np.asarray(a)
    power = identities_like(a)
    if not isinstance(n, (int, np.integer)):
        raise TypeError("the power of a matrix takes an integer exponent")
    if n == 0:
        return laid_out(power, np.copy, a)
    given, is_product = a, n > 1 or n < -1
    if n < 0:
        a, n = np.linalg.inv(a), -n
    # The identity is not multiplied in: its zeros would make NaN of an infinity.
    # With a bound on their iterations, these loops need no code for checkpoints. For a constant they have no exits.
    n = int(n)
    zeros = min((n & -n).bit_length() - 1, 64)
    for _ in range(zeros):
        a = a @ a
    power = a
    for k in range(min(n.bit_length() - 1 - zeros, 64)):
        a = a @ a
        if (n >> (zeros + 1 + k)) & 1:
            power = power @ a
    return laid_out(power, np.matmul, given, given) if is_product else power


@rewrites(np.linalg.eigvals)
def _eigvals(a: ArrayLike) -> Any:
    a = np.asarray(a)
    (values,) = complex_eig(a, False)
    return values.real if EIG_MAY_BE_REAL and a.dtype.kind != "c" and np.all(values.imag == 0) else values


@rewrites(np.linalg.eig)
def _eig(a: ArrayLike) -> Any:
    a = np.asarray(a)
    values, vectors = complex_eig(a, True)
    if EIG_MAY_BE_REAL and a.dtype.kind != "c" and np.all(values.imag == 0):
        return EigResult(values.real, vectors.real)
    return EigResult(values, vectors)
