"""The density of `scipy.stats.multivariate_normal`.

As in SciPy, only the lower triangle of the covariance is read, and its eigenvalues decide whether it is singular.
One of full rank then goes through Cholesky's factor, whose derivative is sound where eigenvalues coincide.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.stats import multivariate_normal

from tanjit.lib.registry import declare, rewrites
from tanjit.lib.scipy.stats.frozen import Frozen
from tanjit.lib.signatures import ArrayLike, MaybeArray, NDArray

COMPILED = True
_LOG_2PI = math.log(2 * math.pi)
_NEGLIGIBLE = 1e6 * float(np.finfo(float).eps)
"""An eigenvalue counts as zero below this share of the largest."""


def _parameters(mean: Any, cov: ArrayLike) -> tuple[Any, Any]:
    """A vector and a matrix, from any of the shorter ways to give them."""
    spread = np.asarray(1.0 if cov is None else cov, dtype=float)
    centre = np.zeros(spread.shape[0] if spread.ndim > 1 else 1) if mean is None else np.asarray(mean, dtype=float)
    size = centre.size
    if size == 1:
        return centre.reshape(1), spread.reshape(1, 1)
    if centre.ndim != 1:
        raise ValueError("the mean must be a vector")
    if spread.ndim > 2 or (spread.ndim > 0 and (spread.shape[0] != size or spread.shape[-1] != size)):
        raise ValueError("the covariance must be a square matrix, or its diagonal, of the size of the mean")
    return centre, spread if spread.ndim == 2 else spread * np.eye(size)


def _on_subspace(deviations: ArrayLike, cov: NDArray, floor: float) -> Any:
    variances, axes = np.linalg.eigh(cov)
    spanned, squares = variances > floor, (deviations @ axes) ** 2
    terms = np.where(spanned, _LOG_2PI + np.log(variances) + squares / variances, 0.0)
    distances = np.sqrt(np.sum(np.where(spanned, 0.0, squares), axis=1))
    return np.where(distances < 1e3 * floor, -0.5 * np.sum(terms, axis=1), -np.inf)


def _of_rows(deviations: NDArray, cov: NDArray, allow_singular: bool) -> Any:
    if not np.all(np.isfinite(cov)):
        raise ValueError("the array has infs or NaNs")
    variances = np.linalg.eigvalsh(cov)
    floor = _NEGLIGIBLE * np.max(np.abs(variances))
    if variances[0] < -floor:
        raise ValueError("the covariance must be positive semidefinite")
    if variances[0] <= floor:
        if not allow_singular:
            raise np.linalg.LinAlgError("the covariance is singular, and `allow_singular` is false")
        return _on_subspace(deviations, cov, floor)
    root = np.linalg.cholesky(cov)
    whitened = deviations @ np.linalg.inv(root).T
    return -0.5 * (len(cov) * _LOG_2PI + np.sum(whitened**2, axis=1)) - np.sum(np.log(np.diag(root)))


@rewrites(multivariate_normal.logpdf)
def _logpdf(x: ArrayLike, mean: MaybeArray = None, cov: ArrayLike = 1, allow_singular: bool = False) -> Any:
    centre, spread = _parameters(mean, cov)
    points, size = np.asarray(x, dtype=float), len(centre)
    deviations = (points[:, None] if points.ndim == 1 and size == 1 else points) - centre
    if deviations.shape[-1] != size:
        raise ValueError("the last axis of the points must have the size of the mean")
    rows = _of_rows(deviations.reshape(-1, size), spread, allow_singular)
    return np.squeeze(rows.reshape(deviations.shape[:-1]))[()]


@rewrites(multivariate_normal.pdf)
def _pdf(x: ArrayLike, mean: MaybeArray = None, cov: ArrayLike = 1, allow_singular: bool = False) -> Any:
    return np.exp(_logpdf(x, mean, cov, allow_singular))


@rewrites(multivariate_normal)
def _freeze(mean: MaybeArray = None, cov: ArrayLike = 1, allow_singular: bool = False) -> Frozen:
    centre, spread = _parameters(mean, cov)
    return Frozen(multivariate_normal, (centre, spread.copy(), allow_singular), {})


declare(
    type(multivariate_normal()), stand_in=lambda x: Frozen(multivariate_normal, (x.mean, x.cov, x.allow_singular), {})
)
