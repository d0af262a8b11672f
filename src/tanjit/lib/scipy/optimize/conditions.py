"""Give what a solver has found the derivatives of its equations: the residual of a root, the gradient at a minimum.

An unknown at an active bound moves with that bound. The values stay the solver's, but a minimum's derivatives are taken
one of Newton's steps further on, where they are far more accurate.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.derivatives import gradient, held, order, push_forward
from tanjit.lib.scipy.optimize import in_python
from tanjit.lib.scipy.roots import as_root, if_converged
from tanjit.lib.signatures import ArrayLike, Function, NDArray
from tanjit.lib.solvers import Served, differentiated_as, drive, if_solved, without_traces

COMPILED = True
CONVERGED, UNCONVERGED = 3e-2, 1e-4
"""The largest relative step of Newton's that is accepted at a result, by whether the solver reports success."""
_NO_MINIMUM = (
    "a derivative is taken through a minimisation that has failed or stopped early, or whose minimum is at a kink or "
    "not unique: start nearer, allow more iterations or tighten the tolerance"
)
Bounds = tuple[NDArray, ...]
"""The lower and the upper ones, or nothing."""


def served(f: Any, args: tuple[Any, ...], *like: Any) -> Any:
    """A function with the arguments that follow the solver's own. Anything else, such as "2-point", stays as it is."""
    return Served(lambda *xs: f(*xs, *args), like) if callable(f) else f


def vector(y: Any) -> Any:
    return np.asarray(y, float).ravel()


def spread(bounds: tuple[ArrayLike, ArrayLike], x: NDArray) -> Bounds:
    return tuple([np.broadcast_to(np.asarray(side, float), x.shape) for side in bounds])


def _examined(equations: Function, x: NDArray, start: NDArray, bounds: Bounds, tolerance: float, slack: float) -> Any:
    along = Served(lambda y, v: push_forward(equations, y, v), (x, x))
    return drive(in_python.examine, (in_python.examination,), along, *held((x, start, bounds, tolerance, slack)))


def is_root(residual: Function, x: NDArray, start: NDArray, tolerance: float = UNCONVERGED) -> bool:
    return bool(_examined(lambda y: vector(without_traces(residual, y)), x, start, (), tolerance, 0.0)[2])


def _following(equations: Function, x: NDArray, is_free: Any) -> Any:
    """The unknowns that are not free stay put, and the equations of the others have a symmetric Jacobian if all do."""
    return without_traces(as_root, x, lambda y: np.where(is_free, equations(y), y - x))


def root(residual: Function, found: NDArray, is_solved: bool) -> Any:
    x = held(found)
    moving = _following(lambda y: vector(without_traces(residual, y)), x, is_solved)
    return if_converged(differentiated_as(x, moving), is_solved)


def minimum(objective: Function, found: NDArray, value: Any, start: NDArray, bounds: Bounds, is_success: bool) -> Any:
    """The point, the least value, and the gradient as a function."""

    def f(y: NDArray) -> Any:
        return vector(without_traces(objective, y))[0]

    found, value, grad = held(found), held(value), gradient(f)
    slack = 1e-6 * max(abs(value), 1.0) * is_success
    sides, better, is_solved, is_least = _examined(
        grad, found, start, bounds, CONVERGED if is_success else UNCONVERGED, slack
    )
    x = held(better).reshape(found.shape)
    is_free, edge = sides.reshape(x.shape) == 0, x
    if bounds:
        edge = differentiated_as(x, np.where(is_free, 0.0, np.where(sides.reshape(x.shape) < 0, bounds[0], bounds[1])))
    try:
        moving = _following(lambda y: grad(np.where(is_free, y, edge) if bounds else y), x, is_free & is_solved)
    except np.linalg.LinAlgError:
        moving, is_solved = x.copy(), False
    # To first order the value does not depend on the free unknowns, which then need not be unique.
    least = f(edge)
    point = if_solved(differentiated_as(found, np.where(is_free, moving, edge)), is_solved, _NO_MINIMUM, least)
    least = differentiated_as(value, f(differentiated_as(x, point)) if order() > 1 else least)
    return point, if_solved(least, is_least, _NO_MINIMUM), grad
