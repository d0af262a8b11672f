"""The root finders of `scipy.optimize` that keep a change of sign between two points.

A search takes `(value, a, value(a), b, value(b), xtol, rtol, maxiter)`, and visits the points that SciPy's does.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.optimize

from tanjit.lib.derivatives import held_call
from tanjit.lib.registry import rewrites
from tanjit.lib.scipy.roots import Found, RootResults, as_root, if_converged
from tanjit.lib.signatures import Function
from tanjit.lib.solvers import as_tuple
from tanjit.lib.staging import known

COMPILED = True
_LEAST_RTOL = 4 * float(np.finfo(float).eps)


def _bisect(value: Function, a: float, fa: float, b: float, fb: float, xtol: float, rtol: float, maxiter: int) -> Found:
    width = b - a
    for count in range(1, maxiter + 1):
        width /= 2
        middle = a + width
        fm = value(middle)
        if fm == 0 or abs(width) < xtol + rtol * abs(middle):
            return middle, count, count, True
        if (fm < 0) == (fa < 0):
            a = middle
    return a, maxiter, maxiter, False


def _brent(
    curve: Function, value: Function, a: float, fa: float, b: float, fb: float, xtol: float, rtol: float, maxiter: int
) -> Found:
    """`b` is the best point, `a` the one before it, and the root lies between `b` and `c`."""
    c, fc = a, fa
    step = earlier = b - a
    for count in range(1, maxiter + 1):
        if fb != 0 and (fa < 0) != (fb < 0):
            c, fc = a, fa
            step = earlier = b - a
        if abs(fc) < abs(fb):
            a, fa, b, fb, c, fc = b, fb, c, fc, b, fb
        least, half = (xtol + rtol * abs(b)) / 2, (c - b) / 2
        if fb == 0 or abs(half) < least:
            return b, count, count - 1, True
        guess = math.inf
        if abs(earlier) > least and abs(fb) < abs(fa):
            guess = -fb * (b - a) / (fb - fa) if a == c else curve(fa, fb, fc, (fa - fb) / (a - b), (fc - fb) / (c - b))
        # Interpolation is trusted while it stays well inside the bracket, and its steps keep halving.
        step, earlier = (guess, step) if 2 * abs(guess) < min(abs(earlier), 3 * abs(half) - least) else (half, half)
        a, fa = b, fb
        b += step if abs(step) > least else math.copysign(least, half)
        fb = value(b)
    return b, maxiter, maxiter, False


def _inverse_parabola(fa: float, fb: float, fc: float, slope_a: float, slope_c: float) -> float:
    return -fb * (fc * slope_c - fa * slope_a) / (slope_c * slope_a * (fc - fa))


def _hyperbola(fa: float, fb: float, fc: float, slope_a: float, slope_c: float) -> float:
    return -fb * (fc - fa) / (fc * slope_a - fa * slope_c)


def _solver(name: str, search: Callable[..., Found]) -> Function:
    def solve(
        f: Function,
        a: float,
        b: float,
        args: Any = (),
        xtol: float = 2e-12,
        rtol: float = _LEAST_RTOL,
        maxiter: int = 100,
        full_output: bool = False,
        disp: bool = True,
    ) -> Any:
        rest, maxiter = as_tuple(args), operator.index(maxiter)
        if xtol <= 0:
            raise ValueError(f"`xtol` must be positive, and is {xtol:g}")
        if rtol < _LEAST_RTOL:
            raise ValueError(f"`rtol` must be at least {_LEAST_RTOL:g}, and is {rtol:g}")
        if maxiter < 0:
            raise ValueError("`maxiter` can't be negative")

        def value(x: float) -> float:
            """A NumPy float, which can be divided by zero."""
            y = float(f(float(x), *rest))
            if math.isnan(y):
                raise ValueError(f"the search can't go on, since the function is NaN at {x}")
            return np.float64(y)

        def from_bracket(a: float, b: float) -> Found:
            ends = np.empty(2)
            for k in range(2):
                ends[k] = value(b if k else a)
            fa, fb = ends
            if fa == 0 or fb == 0:
                return a if fa == 0 else b, 0, 0, True
            if (fa < 0) == (fb < 0):
                raise ValueError("the function needs different signs at the two ends of the bracket")
            return search(value, a, fa, b, fb, xtol, rtol, maxiter)

        x, iterations, calls, converged = held_call(from_bracket, np.float64(float(a)), np.float64(float(b)))
        if disp and not converged:
            raise RuntimeError(f"the search did not converge in {iterations} iterations")
        root = if_converged(as_root(float(x), lambda x: f(x, *rest)), converged)
        report = RootResults(root, iterations, calls + 2, bool(converged), name)
        return (root, report) if known(full_output, "`full_output`") else root

    return solve


rewrites(scipy.optimize.bisect)(_solver("bisect", _bisect))
rewrites(scipy.optimize.brentq)(_solver("brentq", partial(_brent, _inverse_parabola)))
rewrites(scipy.optimize.brenth)(_solver("brenth", partial(_brent, _hyperbola)))
