"""The matrix `1 - c J` of an implicit method's iteration. It only steers the iteration, so no derivative sees it."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.derivatives import dense_jacobian, held_call, sparse_jacobian
from tanjit.lib.scipy.integrate.ivp.control import EPS, FACTORISATIONS, JACOBIANS, Problem
from tanjit.lib.scipy.sparse.linalg.factors import Factors, Triangle, factor
from tanjit.lib.signatures import Function, NDArray
from tanjit.lib.staging import can_call_python, surely_at_most

COMPILED = True
_MOST_DENSE = 64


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


class Sparse:
    """By SuperLU, unless the Jacobian turns out to be dense. The factors are a pair, of which one is empty."""

    def __init__(self, p: Problem) -> None:
        self.p, self.n = p, len(p.state)

    def unset(self) -> Triangle:
        return self._none(np.float64)

    def _none(self, dtype: Any, index: Any = np.int64) -> Triangle:
        nothing = int(self.p.counts[FACTORISATIONS] < 0)  # not a constant, as the lengths of real ones are not
        return np.empty(nothing, dtype), np.empty(nothing, index), np.empty(nothing, index)

    def unfactored(self, dtype: Any) -> tuple[Factors, NDArray]:
        triangle = self._none(dtype, np.intc)
        return Factors(triangle, triangle, *triangle, np.False_), np.empty((len(triangle[0]),) * 2, dtype)

    def jacobian(self, t: Any, y: NDArray) -> Triangle:
        self.p.counts[JACOBIANS] += 1
        data, rows, starts = held_call(sparse_jacobian, lambda y: self.p.function(t, y), y.copy(), 2**62)[0]
        return finite(data), rows.copy(), starts.copy()

    def factored(self, jacobian: Triangle, c: Any) -> tuple[Factors, NDArray]:
        self.p.counts[FACTORISATIONS] += 1
        (data, rows, starts), n = jacobian, self.n
        columns, (lu, inverse) = np.repeat(np.arange(n), starts[1:] - starts[:-1]), self.unfactored(type(c))
        if 4 * len(data) > n * n:
            matrix = np.eye(n, dtype=type(c))
            np.subtract.at(matrix, (rows, columns), c * data)
            return lu, np.ascontiguousarray(np.linalg.inv(matrix))
        firsts, places = starts + np.arange(n + 1), np.arange(len(data)) + columns + 1  # each column gains a 1
        entries, indices = np.ones(len(data) + n, type(c)), np.empty(len(data) + n, np.int64)
        entries[places], indices[places], indices[firsts[:-1]] = -c * data, rows, np.arange(n)
        return factor(entries, indices, firsts, n), inverse

    def solve(self, factors: tuple[Factors, NDArray], b: NDArray) -> Any:
        lu, inverse = factors
        x = np.empty_like(b)
        x[:] = inverse @ b if len(inverse) else lu.solve(b)
        return x


def system_for(p: Problem, given: Function | None, is_differentiable: bool) -> Any:
    is_real = p.state.dtype.kind == "f"
    if is_differentiable and is_real and can_call_python() and not surely_at_most(len(p.state), _MOST_DENSE):
        return Sparse(p)
    return Dense(p, given, is_differentiable)


def finite(entries: NDArray) -> NDArray:
    """The derivative of a root at zero is infinite. Without it, the iteration still converges on short steps."""
    return np.where(np.isfinite(entries), entries, 0)
