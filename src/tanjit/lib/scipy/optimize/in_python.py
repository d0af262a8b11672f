"""What Python runs for the solvers: small problems that show the form of a result, adapters, and a result's test."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import numpy as np
from scipy import optimize
from scipy.sparse.linalg import LinearOperator, gmres

from tanjit.lib.signatures import Function, NDArray

_START = (0.5, 0.25)
_MOST_PRODUCTS = 40


def minimum(method: str, has_jac: bool, has_bounds: bool, is_constrained: bool, returns_all: bool, _: Any) -> Any:
    return optimize.minimize(
        lambda x: x @ x + x[0] ** 4,
        _START,
        method=method,
        jac=(lambda x: 2 * x + [4 * x[0] ** 3, 0]) if has_jac else None,
        hess=lambda x: np.diag([2 + 12 * x[0] ** 2, 2]),
        bounds=[(-1, 1)] * 2 if has_bounds else None,
        constraints=[{"type": "ineq", "fun": lambda x: x[0] + 1}] * is_constrained,
        options={"maxiter": 2, **({"return_all": True} if returns_all else {})},
    )


def scalar_minimum(method: str | None, has_bounds: bool, _: Any) -> Any:
    return optimize.minimize_scalar(np.cosh, bounds=(-1, 2) if has_bounds else None, method=method)


def root(method: str, rank: int, has_jac: bool, residual: Any) -> Any:
    start = np.full((1,) * rank, 0.5)
    jac = (lambda x: np.ones((1, 1))) if has_jac else None
    return optimize.root(lambda x: residual + (x.item() - 1), start, method=method, jac=jac)


def fsolved(has_jac: bool, full_output: bool, _: Any) -> Any:
    return optimize.fsolve(
        np.sin, _START, fprime=(lambda x: np.diag(np.cos(x))) if has_jac else None, full_output=full_output
    )


def squares(method: str, is_sparse: bool, _: Any) -> Any:
    return optimize.least_squares(
        np.exp, _START, method=method, jac_sparsity=np.eye(2) if is_sparse else None, max_nfev=2
    )


def leastsq_result(has_jac: bool, full_output: bool, _: Any) -> Any:
    jac = (lambda x: np.diag(np.cos(x))) if has_jac else None
    return optimize.leastsq(np.sin, _START, Dfun=jac, full_output=full_output)


def fitted(method: str | None, has_jac: bool, full_output: bool, _: Any) -> Any:
    jac = (lambda x, a: x[:, None]) if has_jac else None
    return optimize.curve_fit(np.multiply, [1, 2], [1, 3], [1], method=method, jac=jac, full_output=full_output)


def non_negative(_: Any) -> Any:
    return optimize.nnls(np.eye(2), _START)


def linear_squares(method: str, _: Any) -> Any:
    return optimize.lsq_linear(np.eye(2), _START, (0.3, 1), method=method)


def reporting(takes_result: bool, stops: Function) -> Function:
    """The compiled callback says whether it has raised `StopIteration`."""

    def with_point(xk: NDArray) -> None:
        if stops(xk):
            raise StopIteration

    def with_result(intermediate_result: Any) -> None:
        if stops(intermediate_result.x, np.float64(intermediate_result.fun)):
            raise StopIteration

    return with_result if takes_result else with_point


@functools.cache
def _signature(count: int) -> inspect.Signature:
    return inspect.Signature([inspect.Parameter(f"p{k}", inspect.Parameter.POSITIONAL_ONLY) for k in range(count)])


def with_parameters(count: int, model: Any) -> Any:
    """Without a first guess, `curve_fit` counts them."""
    model.__signature__ = _signature(count)
    return model


def examination(_: Any) -> tuple[NDArray, NDArray, bool, bool]:
    return np.zeros(1, np.int64), np.zeros(1), True, True


@np.errstate(all="ignore")
def examine(
    along: Function, x: NDArray, start: NDArray, bounds: tuple[NDArray, ...], tolerance: float, slack: float
) -> tuple[NDArray, NDArray, bool, bool]:
    """For each unknown -1 or 1 if a bound holds it, a better `x`, whether `x` is a solution, and whether it nearly is.

    `along(x, v)` gives the equations and their derivative along `v`. A solver's own flag won't do: BFGS reports a loss
    of precision at a good minimum, and Nelder-Mead success at a kink. So Newton's step decides, beside the size of
    each unknown. It nearly is one if the step would gain no more than `slack`.
    """
    n, size = len(x), abs(x) + abs(x - start)
    residual, sides = along(x, np.zeros(n))[0], np.zeros(n, np.int64)
    if bounds:
        sides = np.where((residual > 0) | ((residual == 0) & (x <= bounds[0])) | (bounds[0] >= bounds[1]), -1, 1)
        gaps = np.where(sides < 0, x - bounds[0], bounds[1] - x)
        sides[gaps > 1e-2 * np.maximum(size, 1)] = 0
        for k in np.flatnonzero((sides != 0) & (gaps > 1e-9 * size)):  # some methods stay inside
            sides[k] *= abs(residual[k]) > along(x, np.eye(1, n, int(k))[0])[1][k] * gaps[k]
    is_free = sides == 0
    residual = np.where(is_free, residual, 0)
    if not np.isfinite(residual).all():
        return sides, x, False, False
    matrix = LinearOperator((n, n), lambda v: np.where(is_free, along(x, v * is_free)[1], v), dtype=float)
    step = gmres(matrix, residual, rtol=1e-6, restart=_MOST_PRODUCTS, maxiter=1)[0]
    is_sound = np.linalg.norm(matrix @ step - residual) <= 0.9 * np.linalg.norm(residual)
    is_near = is_sound and (abs(step) <= tolerance * (size + 0.03 * size.max(initial=0) + 0.01)).all()
    better = x - step if is_near else x
    better = np.where((bounds[0] < better) & (better < bounds[1]), better, x) if bounds else better
    return sides, better, bool(is_near), bool(is_near or (is_sound and abs(step @ residual) < slack))
