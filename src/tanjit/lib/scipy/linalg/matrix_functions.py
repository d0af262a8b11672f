"""`sqrtm` and `logm`, on the triangular Schur form. The derivative of a square root is that of `x @ x == a`."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from tanjit.lib.derivatives import held, order
from tanjit.lib.internals import replaces
from tanjit.lib.registry import rewrites
from tanjit.lib.scipy.linalg.schur_forms import Schur, solve_forms, sylvester, triangular_schur
from tanjit.lib.scipy.roots import by_chord_steps
from tanjit.lib.signatures import ArrayLike, NDArray
from tanjit.lib.staging import corrected, refuse

COMPILED = True
_REACH = 0.25
"""Within this 1-norm of the identity, the nodes below give the logarithm and its derivatives to rounding."""
_NODES = tuple(zip(*(((x + shift) / 2).tolist() for x, shift in zip(np.polynomial.legendre.leggauss(8), (1, 0)))))
"""Gauss's nodes and weights on the unit interval."""
_MOST_ROOTS = 1100
"""Each halves the logarithm, which is finite."""
_ROUNDING = 1e6 * float(np.finfo(float).eps)
"""SciPy drops imaginary parts up to this size from the logarithm of a real matrix."""


def _triangular_root(t: NDArray) -> Any:
    """By the recurrence of Björck and Hammarling, up each column."""
    root = np.array(t, order="F")
    for j in range(len(t)):
        root[j, j] = np.sqrt(t[j, j])
        for i in range(j - 1, -1, -1):
            if root[i, j] != 0:
                root[i, j] = entry = root[i, j] / (root[i, i] + root[j, j])
                for k in range(i):
                    root[k, j] -= root[k, i] * entry
    return root


@replaces("scipy", "recursive_schur_sqrtm")
def _sqrtm(given: NDArray) -> tuple[Any, bool, bool, int]:
    """The root, whether it is ill-conditioned, whether the matrix is singular, and a status."""
    if given.ndim != 2:
        refuse("it compiles only for one matrix", "Loop over the stack.")
    a = given.astype(np.result_type(given, np.float64))
    t, basis = triangular_schur(a)
    root, values = Schur(_triangular_root(t), basis), np.diag(t)
    if not np.isfinite(root.form).all():
        refuse("the matrix has no square root", "Call it outside the compiled function.")
    found = basis @ root.form @ basis.conj().T
    x = by_chord_steps(found, lambda x: x @ x - a, lambda c: sylvester(root, root, c, False)[0])
    is_real = a.dtype.kind == "f" and not np.any((values.imag == 0) & (values.real < 0))
    result = x.real.astype(given.dtype) if is_real else x.astype(np.result_type(given, np.complex64))
    return result, False, bool(np.any(values == 0)), 0


def _root_of_form(t: NDArray) -> Any:
    """`t` is triangular, but its derivatives are not."""
    root = _triangular_root(held(t))
    return by_chord_steps(root, lambda x: x @ x - t, lambda c: solve_forms(root, root, c, False)[0])


@rewrites(scipy.linalg.logm)
def _logm(A: ArrayLike) -> Any:
    """By inverse scaling and squaring. Near the identity, `log(1 + y)` is the integral of `y / (1 + s y)` over `s`."""
    given = np.asarray(A)
    if given.ndim != 2 or (given.dtype.char not in "dD" and given.dtype.kind not in "iu"):
        refuse("`logm` compiles only for one matrix in double precision", "Convert it, or loop.")
    if given.shape[0] != given.shape[1]:
        raise ValueError("the matrix must be square")
    a = given.astype(np.result_type(given, np.float64))
    form, basis = triangular_schur(a)
    values, one, scale = np.diag(form), np.eye(len(a)), 1.0
    if np.any(abs(values) < 1e-20):
        refuse("`logm` compiles only for a matrix that is not singular", "Call it outside the compiled function.")
    t = corrected(basis.conj().T @ a @ basis, form) if order() else form
    for _ in range(_MOST_ROOTS):
        if not np.max(np.sum(abs(held(t) - one), axis=0)) > _REACH:
            break
        t, scale = _root_of_form(t), 2 * scale
    y, total = t - one, np.zeros(a.shape, np.complex128)
    for node, weight in np.array(_NODES):
        total += scale * weight * np.linalg.solve(one + node * y, y)
    total = corrected(total, np.where(one == 1, np.log(values), total))  # the roots have rounded away small changes
    x = basis @ total @ basis.conj().T
    if a.dtype.kind != "f" or not np.all(abs(x.imag) <= _ROUNDING):
        return x
    return x.real if np.any(values.imag != 0) else x.real.copy()  # SciPy's is a view just if it went through complex
