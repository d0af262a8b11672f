"""`minimize` and `minimize_scalar` of `scipy.optimize`. SciPy runs them, and calls the compiled functions."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import scipy.optimize

from tanjit.lib.derivatives import held, order
from tanjit.lib.registry import registering
from tanjit.lib.scipy.optimize import conditions, in_python
from tanjit.lib.scipy.optimize.conditions import served
from tanjit.lib.scipy.precision import doubles
from tanjit.lib.signatures import ArrayLike, Function, NDArray
from tanjit.lib.solvers import Served, as_tuple, differentiated_as, drive, parameter_names
from tanjit.lib.staging import known, refuse

COMPILED = True
_UNBOUNDED = ("bfgs", "cg", "newton-cg", "dogleg", "trust-ncg", "trust-exact", "trust-krylov")


def require_supported(method: Any, jac: Any, options: Any) -> None:
    if callable(method):
        refuse("a function as the `method` of a solver can't be compiled", "Call that function itself.")
    if isinstance(jac, str) and jac == "cs":
        refuse("`jac='cs'` can't be compiled", "Pass `tj.grad` or `tj.jacobian` of the function.")
    if options is not None and options.get("workers") is not None:
        refuse("a solver can't call compiled code from `workers`", "Leave that option out.")


def _limits(bounds: Any) -> Any:
    if isinstance(bounds, scipy.optimize.Bounds):
        return bounds.lb, bounds.ub
    low = np.array([-np.inf if pair[0] is None else float(pair[0]) for pair in bounds])
    return low, np.array([np.inf if pair[1] is None else float(pair[1]) for pair in bounds])


def _constraint(given: Any, x: NDArray) -> Any:
    if isinstance(given, dict):
        more = tuple(given.get("args", ()))
        return {name: served(part, more, x) for name, part in given.items() if name != "args"}
    if not isinstance(given, scipy.optimize.NonlinearConstraint):
        return given
    if callable(given.hess):
        refuse("a function for the Hessian of a constraint can't be compiled", "Leave `hess` out.")
    own = copy.copy(given)
    own.fun, own.jac = served(given.fun, (), x), served(given.jac, (), x)
    return own


def _reporting(callback: Function, method: str, x: NDArray) -> Served:
    takes_result = parameter_names(callback) == ("intermediate_result",)
    if method == "trust-constr":
        refuse("a callback of the method 'trust-constr' can't be compiled", "Leave it out.")

    def stops(point: NDArray, *value: float) -> bool:
        try:
            callback(scipy.optimize.OptimizeResult(x=point, fun=value[0]) if takes_result else point)
        except StopIteration:
            return True
        return False

    return Served(stops, (x, np.float64(0)) if takes_result else (x,), (in_python.reporting, takes_result))


@registering("rewrite", scipy.optimize.minimize, is_final=True, calls_python=True)
def _minimize(
    fun: Function, x0: ArrayLike, args: Any = (), method: Any = None, jac: Any = None, hess: Any = None,
    hessp: Function | None = None, bounds: Any = None, constraints: Any = (), tol: float | None = None,
    callback: Function | None = None, options: Any = None,
) -> Any:  # fmt: skip
    require_supported(method, jac, options)
    start, more = np.atleast_1d(doubles(x0, "iu")), as_tuple(args)
    given = (
        tuple(constraints) if isinstance(constraints, (list, tuple)) else () if constraints is None else (constraints,)
    )
    usual = "SLSQP" if given else "BFGS" if bounds is None else "L-BFGS-B"
    name = (usual if method is None else known(method, "`method`")).lower()
    limits = () if bounds is None else _limits(bounds)
    jac = jac if callable(jac) else known(jac, "`jac`")
    returns_all = options is not None and bool(known(options.get("return_all"), "`return_all`"))
    result = drive(
        scipy.optimize.minimize,
        (in_python.minimum, name, callable(jac) or jac is True, bool(limits), bool(given), returns_all),
        served(fun, more, start), start, method=method, jac=served(jac, more, start), hess=served(hess, more, start),
        hessp=served(hessp, more, start, start), constraints=tuple([_constraint(x, start) for x in given]), tol=tol,
        bounds=np.stack(limits, 1) if limits and not isinstance(bounds, scipy.optimize.Bounds) else bounds,
        options=options, callback=None if callback is None else _reporting(callback, name, start),
    )  # fmt: skip
    result.x = result.x.reshape(start.shape)
    if not order() or given:
        return result
    limits = conditions.spread(limits, start) if limits and name not in _UNBOUNDED else ()

    def objective(x: NDArray) -> Any:
        return fun(x.copy(), *more)[0] if jac is True else fun(x.copy(), *more)

    result.x, result.fun, grad = conditions.minimum(objective, result.x, result.fun, start, limits, result.success)
    if (field := "grad" if "grad" in result else "jac") in result:  # it stays zero, but at a bound
        result[field] = differentiated_as(held(result[field]), grad(result.x)) if limits else held(result[field])
    return result


@registering("rewrite", scipy.optimize.minimize_scalar, is_final=True, calls_python=True)
def _minimize_scalar(
    fun: Function, bracket: Any = None, bounds: Any = None, args: Any = (), method: Any = None,
    tol: float | None = None, options: Any = None,
) -> Any:  # fmt: skip
    require_supported(method, None, options)

    def objective(x: np.float64) -> Any:
        if np.ndim(y := fun(x, *as_tuple(args))):
            refuse("`minimize_scalar` compiles only for a function that gives a number", "Take the array's item.")
        return y

    result = drive(
        scipy.optimize.minimize_scalar, (in_python.scalar_minimum, known(method, "`method`"), bounds is not None),
        Served(objective, (np.float64(0),)), bracket=bracket, bounds=bounds, method=method, tol=tol, options=options,
    )  # fmt: skip
    if order():
        x = np.array([result.x])
        limits = () if bounds is None else conditions.spread((bounds[0], bounds[1]), x)
        point, result.fun, _ = conditions.minimum(lambda y: objective(y[0]), x, result.fun, x, limits, result.success)
        result.x = point[0]
    return result
