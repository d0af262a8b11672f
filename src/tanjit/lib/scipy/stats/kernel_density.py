"""The density of `scipy.stats.gaussian_kde`, which SciPy has in Cython."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg, special

from tanjit.lib.internals import replaces
from tanjit.lib.scipy.precision import doubles
from tanjit.lib.signatures import ArrayLike

COMPILED = True


def _exponents(self: Any, points: ArrayLike) -> Any:
    """The logarithm of each kernel, with a row for each point."""
    x, root = np.atleast_2d(doubles(points)), doubles(self.cho_cov)
    if len(x) != self.d and x.shape != (1, self.d):
        raise ValueError("the points and the dataset differ in dimension")
    at, centres = [linalg.solve_triangular(root, y, lower=True) for y in (x.reshape(self.d, -1), self.dataset)]
    squares = np.sum((at[:, :, None] - centres[:, None]) ** 2, axis=0)
    return -0.5 * (squares + self.d * np.log(2 * np.pi)) - np.sum(np.log(np.diag(root)))


@replaces("scipy", "gaussian_kde.evaluate")
def _density(self: Any, points: ArrayLike) -> Any:
    return np.sum(np.exp(_exponents(self, points)) * self.weights, axis=1)


@replaces("scipy", "gaussian_kde.logpdf")
def _log_density(self: Any, x: ArrayLike) -> Any:
    return special.logsumexp(_exponents(self, x), axis=1, b=self.weights)
