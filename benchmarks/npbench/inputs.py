"""Copies and perturbations of a kernel's arguments.

Stock inputs can hide a wrong answer: heat_3d and seidel_2d start at a fixed point, so doing nothing would pass.
"""

from __future__ import annotations

from collections.abc import Container
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.npbench.checkout import Arguments

NOISE = 0.01


def is_float_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fc"


def magnitude(array: NDArray[Any]) -> float:
    """The size of a typical element, or 1 if all are zero."""
    return float(np.abs(array).mean()) if array.any() else 1.0


def copied(arguments: Arguments) -> Arguments:
    return tuple(value.copy(order="K") if isinstance(value, np.ndarray) else value for value in arguments)


def refill(buffers: Arguments, arguments: Arguments, only: Container[int] | None = None) -> Arguments:
    """Restore `buffers` in place. Unlike a new copy, this leaves the allocator and the page tables as they were."""
    for k, (buffer, value) in enumerate(zip(buffers, arguments, strict=True)):
        if isinstance(buffer, np.ndarray) and (only is None or k in only):
            np.copyto(buffer, value)
    return buffers


def perturbed(arguments: Arguments) -> Arguments:
    """Add fixed noise to each float array. Integer arrays may be indices, and scalars sizes, so they stay."""
    rng = np.random.default_rng(1)
    result = copied(arguments)
    for array in filter(is_float_array, result):
        if _is_positive_definite(array):
            # A sum of positive definite matrices can still be factorised.
            factor = rng.standard_normal(array.shape)
            noise = factor @ factor.T / len(array)
        else:
            # Of one sign, so that what was positive stays so.
            noise = rng.random(array.shape)
        noise *= NOISE * magnitude(array)
        array += noise
    return result


def _is_positive_definite(array: NDArray[Any]) -> bool:
    if array.ndim != 2 or array.shape[0] != array.shape[1] or not (np.diagonal(array) > 0).all():
        return False
    if not np.allclose(array[:2], array.T[:2]) or not np.allclose(array, array.T):
        return False
    try:
        np.linalg.cholesky(array)
    except np.linalg.LinAlgError:
        return False
    return True
