"""Banded systems. LAPACK solves them, and their adjoints with the same factors.

A back end that lacks LAPACK eliminates in loops, with row exchanges, and differentiates those.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.linalg

from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.lib import arrays
from tanjit.lib.conversions import index
from tanjit.lib.numpy.linalg.algebra import Formula, zeros
from tanjit.lib.numpy.linalg.lapack_calls import (
    INTEGER,
    Cotangents,
    Out,
    Overwritten,
    lapack,
    leading,
    named,
    status,
)
from tanjit.lib.numpy.linalg.solving import require_success
from tanjit.lib.registry import kernel, rewrites
from tanjit.lib.signatures import ArrayLike, NDArray
from tanjit.lib.staging import known, refuse
from tanjit.lib.values import Array, Num

COMPILED = True


@kernel
def _has_lapack(b: Builder) -> bool:
    return b.target.whole_lapack


def _outer_band(g: Formula, x: Formula, ab: Formula, upper: Value) -> Formula:
    """The band of `-g x'`, stored as `ab` is."""
    b, (n, count) = g.b, g.shape
    padded, band = g.of(zeros(b, (b.add(n, ab.shape[0]), count), g.dtype).ref), b.alloc(ab.shape, g.dtype)
    b.write(padded.block(g.shape, (upper, ZERO)).ref, g.value)
    x = x.of(x.ref)

    def diagonal(d: Value) -> None:
        b.write(arrays.row_of(b, band, d), (-padded.block(g.shape, (d, ZERO)).chain(x.conjugate()).sum(1)).value)

    b.repeat(ab.shape[0], diagonal)
    return g.of(band)


def _solved(ab: Formula, rhs: Formula, upper: Formula, *factors: Formula, adjoint: bool = False) -> Formula:
    """By what `pbtrf`, `gbtrf` or `gttrf` gave. Derivatives are taken by `ab`, and treat the factors as constants."""

    def rule(inputs: Sequence[Formula], results: Sequence[Formula], cotangents: Cotangents) -> Cotangents:
        assert cotangents[0]
        gradient = _solved(inputs[0], cotangents[0], *inputs[2:], adjoint=not adjoint)
        pair = (results[0], gradient) if adjoint else (gradient, results[0])
        return _outer_band(*pair, inputs[0], inputs[2].value), gradient

    b, band, (n, count), u = ab.b, factors[0], rhs.shape, upper.value
    if len(factors) == 1:
        name, arguments = "pbtrs", ["L", n, u, count, band, leading(band)]
    elif len(factors) > 2:
        name, arguments = "gttrs", ["C" if adjoint else "N", n, count, *factors]
    else:
        lower = b.subtract(b.subtract(ab.shape[0], ONE), u)
        name, arguments = "gbtrs", ["C" if adjoint else "N", n, lower, u, count, band, leading(band), factors[1]]
    given: list[Any] = [*arguments, Overwritten(rhs), leading(rhs), status()]
    return lapack(b, named(band, name), *given, inputs=(ab, rhs, upper, *factors), varying=2, rule=rule)[0]


@kernel
def _by_lu(b: Builder, given: Array, rhs: Array, lower: Num, upper: Num) -> Array:
    ab, kl, ku = Formula(b, given.ref), index(b, lower), index(b, upper)
    height, n = ab.shape
    band = ab.of(b.alloc([b.add(height, kl), n], ab.dtype, (1, 0)))  # the first rows take what the exchanges fill in
    b.write(band.block((kl, n)).ref, const(0, ab.dtype))
    b.write(band.block(ab.shape, (kl, ZERO)).ref, ab.value)
    arguments = n, n, kl, ku, Overwritten(band), leading(band), Out(INTEGER, [n]), status()
    lu, pivots, info = lapack(b, named(ab, "gbtrf"), *arguments)
    require_success(info, "singular matrix")
    return Array(_solved(ab, Formula(b, rhs.ref), Formula(b, ku), lu, pivots).ref)


@kernel
def _by_three_diagonals(b: Builder, given: Array, below: Array, middle: Array, above: Array, rhs: Array) -> Array:
    ab, diagonals = Formula(b, given.ref), (Overwritten(Formula(b, x.ref)) for x in (below, middle, above))
    n = ab.shape[1]
    *factors, info = lapack(b, named(ab, "gttrf"), n, *diagonals, Out(ab.dtype, [n]), Out(INTEGER, [n]), status())
    require_success(info, "singular matrix")
    return Array(_solved(ab, Formula(b, rhs.ref), Formula(b, ONE), *factors).ref)


@kernel
def _by_cholesky(b: Builder, given: Array, half: Array, rhs: Array) -> Array:
    """`half` is the lower half of the whole band, which only a derivative reads."""
    ab, band = Formula(b, given.ref), Formula(b, half.ref)
    kd = b.subtract(band.shape[0], ONE)
    root, info = lapack(b, named(ab, "pbtrf"), "L", band.shape[1], kd, Overwritten(band), leading(band), status())
    require_success(info, "the matrix is not positive definite, from its first {} rows and columns on")
    return Array(_solved(ab, Formula(b, rhs.ref), Formula(b, kd), root).ref)


def _system(name: str, ab: ArrayLike, b: ArrayLike, check_finite: bool) -> tuple[NDArray, NDArray]:
    ab, b = np.asarray(ab), np.asarray(b)
    dtype = np.result_type(ab, b)
    if ab.ndim != 2 or b.ndim not in (1, 2) or dtype.char not in "dD":
        refuse(f"`{name}` can be compiled only for one system in double precision", "Convert it, or loop.")
    if check_finite and not (np.isfinite(ab).all() and np.isfinite(b).all()):
        raise ValueError("the array has infs or NaNs")
    if ab.shape[1] != len(b):
        raise ValueError("`b` needs a row for each column of `ab`")
    return ab.astype(dtype, copy=False), b.astype(dtype, copy=False)


def _eliminated(lower: int, upper: int, ab: NDArray, b: NDArray) -> NDArray:
    n, top = ab.shape[1], lower + upper
    # Entry (i, j) is at [top + i - j, j]. The first rows take what the exchanges fill in.
    band, x = np.zeros((top + lower + 1, n), ab.dtype), b.astype(ab.dtype)
    band[lower:] = ab
    for k in range(n):
        rows, end = min(lower + 1, n - k), min(k + top + 1, n)
        p = k + int(np.argmax(abs(band[top : top + rows, k])))
        if band[top + p - k, k] == 0:
            raise np.linalg.LinAlgError("singular matrix")
        if p != k:
            for j in range(k, end):
                band[top + k - j, j], band[top + p - j, j] = band[top + p - j, j], band[top + k - j, j]
            x[k], x[p] = x[p].copy(), x[k].copy()
        for i in range(k + 1, k + rows):
            factor = band[top + i - k, k] / band[top, k]
            for j in range(k + 1, end):
                band[top + i - j, j] -= factor * band[top + k - j, j]
            x[i] -= factor * x[k]
    for k in range(n - 1, -1, -1):
        for j in range(k + 1, min(k + top + 1, n)):
            x[k] -= band[top + k - j, j] * x[j]
        x[k] /= band[top, k]
    return np.asfortranarray(x)


@rewrites(scipy.linalg.solve_banded)
def _solve_banded(
    l_and_u: Any,
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    (lower, upper), (ab, b) = l_and_u, _system("solve_banded", ab, b, check_finite)
    if lower + upper + 1 != len(ab) or lower < 0 or upper < 0:
        raise ValueError("`ab` needs a row for each of the `l + u + 1` diagonals")
    if not _has_lapack():
        return _eliminated(lower, upper, ab, b)
    rhs = b if b.ndim == 2 else b[:, None]
    if lower == 1 and upper == 1:
        x = _by_three_diagonals(ab, ab[2, :-1], ab[1], ab[0, 1:], rhs)
    else:
        x = _by_lu(ab, rhs, lower, upper)
    return x if b.ndim == 2 else x[:, 0].copy()


@rewrites(scipy.linalg.solveh_banded)
def _solveh_banded(
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Any:
    if not _has_lapack():
        refuse("`solveh_banded` needs LAPACK, which this back end lacks", "Use `solve_banded`.")
    ab, b = _system("solveh_banded", ab, b, check_finite)
    (height, n), is_lower = ab.shape, known(lower, "`lower`")
    whole = np.zeros((2 * height - 1, n), ab.dtype)
    whole[height - 1] = ab[0 if is_lower else -1].real
    for d in range(1, min(height, n)):
        below = ab[d, : n - d] if is_lower else ab[height - 1 - d, d:].conj()
        whole[height - 1 + d, : n - d], whole[height - 1 - d, d:] = below, below.conj()
    half = whole[height - 1 :]
    return _by_cholesky(whole, half, b) if b.ndim == 2 else _by_cholesky(whole, half, b[:, None])[:, 0].copy()
