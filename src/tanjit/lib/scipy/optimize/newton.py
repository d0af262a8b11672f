"""`scipy.optimize.newton`: the methods of Newton and Halley and the secant method, for a number or elementwise."""

from __future__ import annotations

import operator
import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

from tanjit.lib.derivatives import held_call
from tanjit.lib.registry import rewrites
from tanjit.lib.scipy.roots import Found, RootResults, as_root, if_converged
from tanjit.lib.signatures import ArrayLike, Function
from tanjit.lib.staging import known, laid_out

COMPILED = True


class Roots(NamedTuple):
    root: Any
    converged: Any
    zero_der: Any


@rewrites(scipy.optimize.newton)
def _newton(
    func: Function,
    x0: ArrayLike,
    fprime: Function | None = None,
    args: Any = (),
    tol: float = 1.48e-8,
    maxiter: int = 50,
    fprime2: Function | None = None,
    x1: Any = None,
    rtol: float = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    if tol <= 0:
        raise ValueError(f"`tol` must be positive, and is {tol:g}")
    if operator.index(maxiter) < 1:
        raise ValueError("`maxiter` must allow at least one iteration")
    f, derivative, second = _with(args, func), _with(args, fprime), _with(args, fprime2)
    full_output, start = known(full_output, "`full_output`"), np.asarray(x0)
    if start.size > 1:
        x, converged, flat = _elementwise(f, derivative, second, start, tol, maxiter)
        roots = Roots(*[laid_out(y, np.copy, start) for y in (as_root(x, f), converged, flat)])
        return roots if full_output else roots.root

    def close(new: Any, old: Any) -> Any:
        return np.isclose(new, old, rtol=rtol, atol=tol)

    if derivative is None:
        x, iterations, calls, converged = held_call(_secant, f, start[()] * 1.0, x1, close, maxiter, disp)
    else:
        x, iterations, calls, converged = held_call(
            _tangent, f, derivative, second, start[()] * 1.0, close, maxiter, disp
        )
    root = if_converged(as_root(x, f), converged)
    method = "secant" if derivative is None else "newton" if second is None else "halley"
    return (root, RootResults(root, iterations, calls, converged, method)) if full_output else root


def _with(args: Any, f: Function | None) -> Any:
    return None if f is None else lambda x: f(x, *args)


def _give_up(cause: str, iterations: int, x: Any, disp: bool) -> None:
    if disp:
        raise RuntimeError(
            f"{cause}{', so ' if cause else ''}the search stopped unconverged at {x} in iteration {iterations}"
        )
    if cause:
        warnings.warn(cause, RuntimeWarning, stacklevel=1)


def _tangent(
    f: Function, derivative: Function, second: Function | None, x: Any, close: Function, maxiter: int, disp: bool
) -> Found:
    each = 2 if second is None else 3
    for done in range(maxiter):
        y = f(x)
        if y == 0:
            return x, done, each * done + 1, True
        dy = derivative(x)
        if dy == 0:
            _give_up("the derivative was zero", done + 1, x, disp)
            return x, done + 1, each * done + 2, False
        step = y / dy
        if second is not None:
            # A larger correction could turn the step round.
            correction = step * second(x) / dy / 2
            if np.abs(correction) < 1:
                step = step / (1.0 - correction)
        x, before = x - step, x
        if close(x, before):
            return x, done + 1, each * (done + 1), True
    _give_up("", maxiter, x, disp)
    return x, maxiter, each * maxiter, False


def _secant(f: Function, a: Any, b: Any, close: Function, maxiter: int, disp: bool) -> Found:
    if b is None:
        b = a * (1 + 1e-4)
        b = b + (1e-4 if _is_ahead(b) else -1e-4)
    elif b == a:
        raise ValueError("the secant method needs two different starting points")
    fa, fb = f(a), f(b)
    if abs(fb) < abs(fa):
        a, fa, b, fb = b, fb, a, fa
    for count in range(1, maxiter + 1):
        if fa == fb:
            if a != b:
                if disp:
                    raise RuntimeError(
                        f"the function is equal at points {b - a} apart, so iteration {count} stopped at {b}"
                    )
                warnings.warn(f"the function is equal at two points {b - a} apart", RuntimeWarning, stacklevel=1)
            return (a + b) / 2.0, count, count + 1, False
        # By the ratio that is at most one, which can't overflow.
        near, far, ratio = (a, b, fa / fb) if abs(fb) > abs(fa) else (b, a, fb / fa)
        x = (near - ratio * far) / (1 - ratio)
        if close(x, b):
            return x, count, count + 1, True
        a, fa, b, fb = b, fb, x, f(x)
    _give_up("", maxiter, b, disp)
    return b, maxiter, maxiter + 2, False


def _is_ahead(x: Any) -> Any:
    """`x >= 0`, in the order that NumPy gives to complex numbers too."""
    return (np.real(x) > 0) | ((np.real(x) == 0) & (np.imag(x) >= 0))


def _elementwise(
    f: Function, derivative: Function | None, second: Function | None, start: Any, tol: float, maxiter: int
) -> tuple[Any, Any, Any]:
    """The points, which of them converged, and which stopped where the function is flat. All step until all stop."""
    x = start.astype(np.result_type(start, np.float64))
    if derivative is None:
        x, failed, flat, gaps = _all_secants(f, x, tol, maxiter)
    else:
        x, failed, flat = _all_tangents(f, derivative, second, x, tol, maxiter)
    flat &= failed
    if flat.any():
        if derivative is not None:
            warnings.warn(
                f"{'all' if flat.all() else 'some'} searches met a zero derivative", RuntimeWarning, stacklevel=1
            )
        elif gaps[flat].any():
            warnings.warn(
                f"the function is equal at pairs of points whose gaps have the norm {np.linalg.norm(gaps[flat]):g}",
                RuntimeWarning,
                stacklevel=1,
            )
    elif failed.all():
        raise RuntimeError(f"no search converged in {maxiter:d} iterations")
    elif failed.any():
        warnings.warn(f"some searches did not converge in {maxiter:d} iterations", RuntimeWarning, stacklevel=1)
    return x, ~failed, flat


def _all_tangents(
    f: Function, derivative: Function, second: Function | None, x: Any, tol: float, maxiter: int
) -> tuple[Any, Any, Any]:
    failed, flat = np.ones(x.shape, bool), np.zeros(x.shape, bool)
    for _ in range(maxiter):
        y = np.asarray(f(x))
        if not y.any():
            failed[...] = False
            break
        dy = np.asarray(derivative(x))
        flat[...] = dy == 0
        step = y / dy
        if second is not None:
            step = step / (1.0 - 0.5 * step * second(x) / dy)
        x = np.where(flat, x, x - step)
        failed[...] = np.where(flat, failed, np.abs(step) >= tol)
        if not (failed & ~flat).any():
            break
    return x, failed, flat


def _all_secants(f: Function, a: Any, tol: float, maxiter: int) -> tuple[Any, Any, Any, Any]:
    """Last in the result is the distance between each pair of points."""
    failed, flat, settled = np.ones(a.shape, bool), np.zeros(a.shape, bool), np.zeros(a.shape, bool)
    nudge = np.finfo(float).eps ** 0.33
    b = a * (1 + nudge) + np.where(_is_ahead(a), nudge, -nudge)
    fa, fb = np.array(f(a)), np.array(f(b))
    for _ in range(maxiter):
        flat[...] = fa == fb
        if flat.all():
            a = (a + b) / 2.0
            break
        step = fb * (b - a) / (fb - fa)
        # A pair with no derivative between them moves to its middle, once.
        a = np.where(flat, np.where(settled, a, (a + b) / 2.0), b - step)
        settled |= flat
        failed[...] = np.where(flat, failed, np.abs(step) >= tol)
        if not (failed & ~flat).any():
            break
        a, fa, b, fb = b, fb, a, np.array(f(a))
    return a, failed, flat, b - a
