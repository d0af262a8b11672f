"""The matrix `1 - c J` of an implicit method's iteration. It only steers the iteration, so no derivative sees it."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.derivatives import dense_jacobian, held_call
from tanjit.lib.scipy.integrate.ivp.control import EPS, FACTORISATIONS, JACOBIANS, Problem
from tanjit.lib.signatures import Function, NDArray

COMPILED = True


class Dense:
    """The factors are the inverse, so that a solve is a product, which fuses and batches."""

    def __init__(self, p: Problem, given: Function | None, is_differentiable: bool) -> None:
        self.p, self.given, self.is_differentiable = p, given, is_differentiable

    def unset(self) -> NDArray:
        return self.unfactored(self.p.state.dtype)

    def unfactored(self, dtype: Any) -> NDArray:
        return np.empty((len(self.p.state), len(self.p.state)), dtype)

    def jacobian(self, t: Any, y: NDArray) -> NDArray:
        self.p.counts[JACOBIANS] += 1
        matrix = self.unset()
        matrix[:] = held_call(self._jacobian, t, y.copy())
        return finite(matrix)

    def _jacobian(self, t: Any, y: NDArray) -> Any:
        if self.given is not None:
            return self.given(t, y)
        if self.is_differentiable and y.dtype.kind != "c":
            return dense_jacobian(lambda y: self.p.function(t, y), y)
        columns = np.empty((len(y) + 1, len(y)), y.dtype)
        steps = np.sqrt(EPS) * np.maximum(abs(y), np.maximum(self.p.atol, 1e-8 * np.max(abs(y)) + 1e-100))
        for k in range(len(columns)):
            columns[k] = self.p.function(t, y + steps * (np.arange(len(y)) == k))
        return (columns[:-1] - columns[-1]).T / steps

    def factored(self, jacobian: NDArray, c: Any) -> NDArray:
        self.p.counts[FACTORISATIONS] += 1
        return np.ascontiguousarray(np.linalg.inv(np.eye(len(jacobian)) - c * jacobian))

    def solve(self, factors: NDArray, b: NDArray) -> Any:
        return factors @ b


def finite(entries: NDArray) -> NDArray:
    """The derivative of a root at zero is infinite. Without it, the iteration still converges on short steps."""
    return np.where(np.isfinite(entries), entries, 0)
