"""`multivariate_normal`. NumPy draws it, as `mean + z @ factor(cov)`, and a derivative holds that `z` fixed."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tanjit.lib.derivatives import held, order
from tanjit.lib.numpy.random.sampling import vectors
from tanjit.lib.numpy.random.streams import Generator, RandomState
from tanjit.lib.registry import declare
from tanjit.lib.signatures import ArrayLike, NDArray

COMPILED = True


def _drawn(stream: Any, /, *args: Any, **keywords: Any) -> Any:
    return stream.multivariate_normal(*args, **keywords)


_NAMES = "mean cov size check_valid tol method"
declare(_drawn, emitter=functools.partial(vectors, "multivariate_normal", _NAMES, "mean", 0.0))


def _factor(cov: NDArray, is_legacy: bool, method: str) -> Any:
    if method == "cholesky":
        return np.linalg.cholesky(cov).T
    if method == "eigh":
        variances, axes = np.linalg.eigh(cov)
        return np.sqrt(abs(variances))[:, None] * axes.T
    u, variances, vh = np.linalg.svd(cov)
    return np.sqrt(variances)[:, None] * (vh if is_legacy else u.T)


def _multivariate_normal(stream: Any, /, mean: ArrayLike, cov: ArrayLike, *args: Any, **keywords: Any) -> Any:
    centre, spread = np.asarray(mean), np.asarray(cov)
    x = _drawn(stream, held(centre), held(spread), *args, **keywords)
    if not order():
        return x
    factor = _factor(spread.astype(np.float64), isinstance(stream, RandomState), keywords.get("method", "svd"))
    z = (x - held(centre)) @ np.linalg.pinv(held(factor))
    return x + (centre - held(centre)) + z @ (factor - held(factor))


declare(Generator.multivariate_normal, RandomState.multivariate_normal, rewrite=_multivariate_normal, calls_python=True)
