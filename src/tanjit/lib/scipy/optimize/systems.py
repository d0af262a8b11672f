"""`fsolve` and `root` of `scipy.optimize`."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.optimize

from tanjit.lib.derivatives import held, held_call, order
from tanjit.lib.registry import registering
from tanjit.lib.scipy.optimize import conditions, hybrid, in_python
from tanjit.lib.scipy.optimize.conditions import served, vector
from tanjit.lib.scipy.precision import doubles
from tanjit.lib.signatures import ArrayLike, Function, NDArray
from tanjit.lib.solvers import Served, as_tuple, differentiated_as, drive, leaves_traces, without_traces
from tanjit.lib.staging import can_call_python, known, refuse

COMPILED = True
_NATIVE_OPTIONS = ("xtol", "maxfev", "factor")


def _real(f: Function, args: tuple[Any, ...]) -> Function:
    return lambda x: doubles(f(x, *args), "biu")


def _natively(
    f: Function, fprime: Any, start: NDArray, xtol: float = 1.49012e-8, maxfev: int = 0, factor: float = 100
) -> tuple[NDArray, bool]:
    n = len(start)

    def residual(x: NDArray) -> Any:
        y = f(x.copy())
        return y.flatten() if y.ndim < 2 or n == 1 else np.empty(0)

    def derivative(x: NDArray) -> Any:
        matrix = fprime(x.copy())
        return matrix.reshape(n, n).copy() if matrix.size == n * n else np.full((n, n), np.nan)

    most = maxfev or (200 if fprime is None else 100) * (n + 1)
    return hybrid.search(residual, None if fprime is None else derivative, start, xtol, most, float(factor))


@registering("rewrite", scipy.optimize.fsolve, is_final=True)
def _fsolve(
    func: Function, x0: ArrayLike, args: Any = (), fprime: Function | None = None, full_output: Any = 0, **options: Any
) -> Any:
    start, is_full = doubles(x0, "biu").flatten(), bool(known(full_output, "`full_output`"))
    f, jac = _real(func, as_tuple(args)), None if fprime is None else _real(fprime, as_tuple(args))

    def by_scipy() -> Any:
        example = in_python.fsolved, jac is not None, is_full
        functions = served(f, (), start), start, (), served(jac, (), start)
        return drive(scipy.optimize.fsolve, example, *functions, full_output=is_full, **options)

    is_plain = not is_full and all([name in _NATIVE_OPTIONS for name in options])
    report: tuple[Any, ...]
    x, is_solved, report = start, False, ()
    if is_native := is_plain and not leaves_traces(lambda: (f(start.copy()), jac and jac(start.copy()))):
        x, is_solved = held_call(lambda: _natively(f, jac, start, **options))
        if not is_solved and not can_call_python():
            refuse("`fsolve` does not converge in native code", "Start nearer to the root, or use backend='cpu'.")
    if not is_solved and (can_call_python() or not is_native):
        x, *rest = by_scipy() if is_full else (by_scipy(),)
        x, report = x.reshape(start.shape), tuple(rest)
        if order():
            is_solved = conditions.is_root(f, x, start, max(conditions.UNCONVERGED, 10 * options.get("xtol", 0.0)))
    if order():
        x = conditions.root(f, x, is_solved)
        if is_full:
            report[0]["fvec"] = held(report[0]["fvec"])
    return (x, *report) if is_full else x


@registering("rewrite", scipy.optimize.root, is_final=True, calls_python=True)
def _root(
    fun: Function, x0: ArrayLike, args: Any = (), method: str = "hybr", jac: Any = None, tol: float | None = None,
    callback: Function | None = None, options: Any = None,
) -> Any:  # fmt: skip
    start, more, name = doubles(x0, "biu"), as_tuple(args), known(method, "`method`").lower()
    start = start.flatten() if name in ("hybr", "lm") else start
    gives_jac = not callable(jac) and bool(known(jac, "`jac`")) and name in ("hybr", "lm")
    f = _real((lambda *xs: fun(*xs)[0]) if gives_jac else fun, more)
    jacobian = _real((lambda *xs: fun(*xs)[1]) if gives_jac else jac, more) if gives_jac or callable(jac) else None
    report = None if callback is None else Served(lambda x, y: _report(callback, x, y), (start.ravel(), start.ravel()))
    result = drive(
        scipy.optimize.root, (in_python.root, name, start.ndim, jacobian is not None), served(f, (), start), start,
        method=method, jac=served(jacobian, (), start), tol=tol, callback=report, options=options,
    )  # fmt: skip
    result.x = result.x.reshape(start.shape)
    if not order():
        return result
    x, first = result.x.ravel(), start.ravel()
    if name == "lm":  # it may end at a least square that is no root
        cost = np.sum(result.fun**2)
        result.x = conditions.minimum(lambda y: np.sum(f(y) ** 2), x, cost, first, (), result.success)[0]
        result.fun = differentiated_as(held(result.fun).ravel(), vector(without_traces(f, result.x)))
        return result

    def residual(y: NDArray) -> Any:
        return f(y.reshape(start.shape))

    is_solved = bool(result.success) or conditions.is_root(residual, x, first)
    result.x, result.fun = conditions.root(residual, x, is_solved).reshape(start.shape), held(result.fun)
    return result


def _report(callback: Function, x: NDArray, y: NDArray) -> None:
    callback(x, y)
