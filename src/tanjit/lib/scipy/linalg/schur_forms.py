"""Schur forms that are held fixed, and the derivatives that come of the Sylvester equations which they solve.

Schur vectors have no derivative where eigenvalues are equal, though the solution of a matrix equation has one. So the
solution is found on constants, and then takes a chord step of length zero for each derivative that is being taken.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE
from tanjit.core.types import FLOAT
from tanjit.lib.derivatives import held
from tanjit.lib.numpy.linalg.algebra import Formula
from tanjit.lib.numpy.linalg.lapack_calls import Cotangents, Out, Overwritten, lapack, leading, named, status, warn_if
from tanjit.lib.registry import kernel
from tanjit.lib.scipy.linalg.lapack.spectra import schur_factors
from tanjit.lib.signatures import NDArray
from tanjit.lib.values import Arg, Array, number

COMPILED = True
_SINGULAR = "the equation of this matrix is singular, so its derivative may be infinite or may not exist"


class Schur(NamedTuple):
    """Of the matrix `basis @ form @ basis.conj().T`. A real form has a block of two rows for each conjugate pair."""

    form: NDArray
    basis: NDArray


def schur(a: NDArray) -> Schur:
    return Schur(*schur_factors(held(a)))


def triangular_schur(a: NDArray) -> Schur:
    """The complex form. A real matrix goes by way of its own, so that its real eigenvalues stay exactly real."""
    real_form, real_basis = schur(a)
    t, u = real_form.astype(np.complex128), real_basis.astype(np.complex128)
    for k in range(0 if a.dtype.kind == "c" else len(t) - 1):
        above, below = real_form[k, k + 1].real, real_form[k + 1, k].real
        if below != 0:  # LAPACK leaves the two on the diagonal equal, and these of opposite signs
            c = np.sign(above) * np.sqrt(above / (above - below))
            s = 1j * np.sqrt(below / (below - above))
            for j in range(len(t)):
                t[k, j], t[k + 1, j] = c * t[k, j] - s * t[k + 1, j], c * t[k + 1, j] - s * t[k, j]
            for j in range(len(t)):
                t[j, k], t[j, k + 1] = c * t[j, k] + s * t[j, k + 1], c * t[j, k + 1] + s * t[j, k]
                u[j, k], u[j, k + 1] = c * u[j, k] + s * u[j, k + 1], c * u[j, k + 1] + s * u[j, k]
            t[k + 1, k] = 0
    return Schur(t, u)


def _trsyl(r: Formula, s: Formula, c: Formula, adjoints: tuple[bool, bool]) -> tuple[Formula, Formula]:
    def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
        assert cotangents[0]
        gradient, is_singular = _trsyl(inputs[1], inputs[2], cotangents[0], (not adjoints[0], not adjoints[1]))
        warn_if(is_singular, _SINGULAR)
        return [gradient * results[1].apply(ew.DETACH)]

    c = c.to(r.dtype)
    x, scale, info = lapack(
        r.b, named(r, "trsyl"), *("NC"[adjoint] for adjoint in adjoints), ONE, *c.shape, r, leading(r), s, leading(s),
        Overwritten(c), leading(c), Out(FLOAT), status(), inputs=(c, r, s), varying=1, rule=rule,
    )  # fmt: skip
    return x / scale.apply(ew.DETACH), ~info.equals(0)


@kernel
def solve_forms(b: Builder, r: Array, s: Array, c: Array, adjoint: bool) -> tuple[Arg, Arg]:
    """The `x` of `r x + x s = c` for two Schur forms, with `s'` if `adjoint`, and whether that is singular.

    It has derivatives by `c`.
    """
    x, is_singular = _trsyl(Formula(b, r.ref), Formula(b, s.ref), Formula(b, c.ref), (False, adjoint))
    return Array(x.ref), number(is_singular.value, weak=True)


def sylvester(a: Schur, b: Schur, c: NDArray, adjoint: bool) -> tuple[Any, bool]:
    """As `solve_forms`, for the matrices that have these forms."""
    x, is_singular = solve_forms(a.form, b.form, a.basis.conj().T @ c @ b.basis, adjoint)
    return a.basis @ x @ b.basis.conj().T, is_singular
