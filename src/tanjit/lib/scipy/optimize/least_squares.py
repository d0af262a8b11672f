"""The solvers of least squares in `scipy.optimize`. SciPy runs them, and calls the compiled functions.

The derivatives are those of the cost's gradient being zero, with the residuals' own curvature.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.optimize

from tanjit.lib.derivatives import dense_jacobian, held, order
from tanjit.lib.registry import registering
from tanjit.lib.scipy.optimize import conditions, in_python
from tanjit.lib.scipy.optimize.conditions import Bounds, served, vector
from tanjit.lib.scipy.optimize.minimize import require_supported
from tanjit.lib.scipy.precision import doubles
from tanjit.lib.signatures import ArrayLike, Function, MaybeArray, NDArray
from tanjit.lib.solvers import Served, as_tuple, differentiated_as, drive, if_solved, parameter_names, without_traces
from tanjit.lib.staging import known, refuse

COMPILED = True
_NO_COVARIANCE = "a derivative is taken of a covariance that could not be estimated"


def _cost(r: NDArray, options: dict[str, Any]) -> Any:
    loss, scale = known(options.get("loss", "linear"), "`loss`"), options.get("f_scale", 1.0)
    if loss == "linear":
        return 0.5 * np.sum(r * r)
    z = (r / scale) ** 2
    if loss == "huber":
        z = np.where(z <= 1, z, 2 * np.sqrt(z) - 1)
    else:
        z = 2 * (np.sqrt(1 + z) - 1) if loss == "soft_l1" else np.log1p(z) if loss == "cauchy" else np.arctan(z)
    return 0.5 * scale**2 * np.sum(z)


def _is_linear(options: dict[str, Any]) -> bool:
    return bool(known(options.get("loss", "linear"), "`loss`") == "linear")


def _require_supported(jac: Any, options: dict[str, Any]) -> None:
    require_supported(None, jac, options)
    if callable(options.get("loss")) or options.get("callback") is not None:
        refuse("a function for `loss` or `callback` of least squares can't be compiled", "Leave it out.")


def _limits(bounds: Any, x: NDArray) -> Bounds:
    if bounds is None:
        return ()
    return conditions.spread((bounds.lb, bounds.ub) if isinstance(bounds, scipy.optimize.Bounds) else bounds, x)


def _repeated(residual: Function) -> Function:
    return lambda x: vector(without_traces(residual, x.copy()))


def _fit(residual: Function, x: NDArray, cost: Any, start: NDArray, is_success: bool, options: dict[str, Any]) -> Any:
    limits = _limits(options.get("bounds"), x)
    return conditions.minimum(lambda y: _cost(vector(residual(y.copy())), options), x, cost, start, limits, is_success)


def _covariance(found: NDArray, residual: Function, x: NDArray, scale: Any) -> Any:
    is_known = bool(np.isfinite(found).all()) and found.shape == (len(x), len(x))
    jacobian = dense_jacobian(_repeated(residual), x)
    curvature = jacobian.T @ jacobian
    # A pseudo-inverse can't fail. Each of Newton's steps from it doubles the order to which the derivatives are right.
    sizes = np.sqrt(np.outer(np.diag(held(curvature)), np.diag(held(curvature)))) + 1e-300
    inverse = np.linalg.pinv(held(curvature) / sizes, hermitian=True) / sizes
    for _ in (None,) * order().bit_length():
        inverse = 2 * inverse - inverse @ curvature @ inverse
    covariance = differentiated_as(held(found), inverse * scale)
    return if_solved(covariance, is_known, _NO_COVARIANCE)


@registering("rewrite", scipy.optimize.least_squares, is_final=True, calls_python=True)
def _least_squares(
    fun: Function, x0: ArrayLike, jac: Any = "2-point", bounds: Any = None, method: str = "trf", *, args: Any = (),
    kwargs: Any = None, **options: Any,
) -> Any:  # fmt: skip
    _require_supported(jac, options)
    start, more, named = np.atleast_1d(doubles(x0, "biuf")), tuple(args), {} if kwargs is None else kwargs
    options.update({} if bounds is None else {"bounds": bounds})

    def residual(x: NDArray) -> Any:
        return fun(x, *more, **named)

    is_sparse = options.get("jac_sparsity") is not None
    result = drive(
        scipy.optimize.least_squares, (in_python.squares, known(method, "`method`"), is_sparse),
        Served(residual, (start,)), start, method=method,
        jac=Served(lambda x: jac(x, *more, **named), (start,)) if callable(jac) else jac, **options,
    )  # fmt: skip
    result.x = result.x.reshape(start.shape)
    if order():
        result.x, result.cost, grad = _fit(residual, result.x, result.cost, start, result.success, options)
        result.fun = differentiated_as(held(result.fun), _repeated(residual)(result.x))
        result.grad = held(result.grad) if bounds is None else differentiated_as(held(result.grad), grad(result.x))
        if _is_linear(options) and not is_sparse:
            result.jac = differentiated_as(held(result.jac), dense_jacobian(_repeated(residual), result.x))
    return result


@registering("rewrite", scipy.optimize.leastsq, is_final=True, calls_python=True)
def _leastsq(
    func: Function,
    x0: ArrayLike,
    args: Any = (),
    Dfun: Function | None = None,
    full_output: Any = False,
    **options: Any,
) -> Any:
    start, more, is_full = doubles(x0, "biu").flatten(), as_tuple(args), bool(known(full_output, "`full_output`"))
    x, *report, status = drive(
        scipy.optimize.leastsq, (in_python.leastsq_result, Dfun is not None, is_full), served(func, more, start),
        start, Dfun=served(Dfun, more, start), full_output=is_full, **options,
    )  # fmt: skip
    x = x.reshape(start.shape)

    def residual(y: NDArray) -> Any:
        return func(y, *more)

    if order():
        x = _fit(residual, x, np.float64(0), start, 1 <= status <= 4, {})[0]
    if not is_full:
        return x, status
    covariance, info, message = report
    if order():
        info["fvec"] = differentiated_as(held(info["fvec"]), _repeated(residual)(x))
        covariance = _covariance(covariance, residual, x, 1.0) if covariance.size else covariance
    return x, covariance if covariance.size else None, info, message, status


def _whitened(r: NDArray, sigma: Any) -> Any:
    if sigma is None:
        return r
    if sigma.ndim < 2 or known(sigma.size == 1, "the size of `sigma`"):
        return r / sigma.ravel()
    return np.linalg.solve(np.linalg.cholesky(sigma), r)


def _without_nan(x: NDArray, y: NDArray, sigma: Any) -> Any:
    kept = ~(np.isnan(x).reshape(-1, x.shape[-1]).any(0) | np.isnan(y))
    if sigma is not None and sigma.ndim:
        sigma = sigma[kept] if sigma.ndim == 1 else sigma[kept][:, kept]
    return x[..., kept], y[kept], sigma


@registering("rewrite", scipy.optimize.curve_fit, is_final=True, calls_python=True)
def _curve_fit(
    f: Function, xdata: Any, ydata: ArrayLike, p0: MaybeArray = None, sigma: MaybeArray = None,
    absolute_sigma: bool = False, check_finite: bool | None = None, bounds: Any = None, method: str | None = None,
    jac: Any = None, *, full_output: bool = False, nan_policy: str | None = None, **options: Any,
) -> Any:  # fmt: skip
    _require_supported(jac, options)
    n = len(parameter_names(f)) - 1 if p0 is None else known(np.size(p0), "the number of parameters")
    if n < 1:
        raise ValueError("the function's signature doesn't show how many parameters to fit: give `p0`")
    is_numeric, is_full = isinstance(xdata, (list, tuple, np.ndarray)), bool(known(full_output, "`full_output`"))
    x, y = np.asarray(xdata if is_numeric else [0], float), np.asarray(ydata, float)
    errors = None if sigma is None else np.asarray(sigma)
    if known(nan_policy, "`nan_policy`") == "omit" and not check_finite:
        x, y, errors = _without_nan(x, y, errors)
    start, places = np.ones(n) if p0 is None else doubles(p0, "biu").reshape(n), tuple(range(n))
    options.update({} if bounds is None else {"bounds": bounds})

    def calling(g: Function) -> Served:
        like = x, *(np.float64(0),) * n
        return Served(lambda own, *p: g(own if is_numeric else xdata, *p), like, (in_python.with_parameters, n + 1))

    form = known(method, "`method`") or ("lm" if bounds is None else "trf")
    best, covariance, *report = drive(
        scipy.optimize.curve_fit, (in_python.fitted, form, callable(jac), is_full), calling(f), x, y,
        p0=None if p0 is None else start, sigma=errors, absolute_sigma=absolute_sigma, check_finite=check_finite,
        method=method, jac=calling(jac) if callable(jac) else jac, full_output=is_full, nan_policy=nan_policy,
        **options,
    )  # fmt: skip
    best, covariance = best.reshape(n), covariance.reshape(n, n)
    if not order():
        return (best, covariance, *report)

    def residual(p: NDArray) -> Any:
        return _whitened(vector(f(x if is_numeric else xdata, *[p[k] for k in places]) - y), errors)

    best = _fit(residual, best, np.float64(0), start, True, options)[0]
    misfit = _repeated(residual)(best)
    if _is_linear(options):
        spread = np.sum(misfit * misfit) / max(misfit.size - n, 1)
        covariance = _covariance(covariance, residual, best, np.where(absolute_sigma, 1.0, spread))
    if is_full:
        report[0]["fvec"] = differentiated_as(held(report[0]["fvec"]), misfit)
    return (best, covariance, *report)


@registering("rewrite", scipy.optimize.nnls, is_final=True, calls_python=True)
def _nnls(A: ArrayLike, b: ArrayLike, **options: Any) -> Any:
    matrix, target = np.asarray(A, float), np.asarray(b, float)
    x, norm = drive(scipy.optimize.nnls, (in_python.non_negative,), matrix, target, **options)
    x = x.reshape(matrix.shape[-1])
    if not order():
        return x, norm
    x, cost, _ = _fit(lambda y: matrix @ y - target.ravel(), x, held(norm**2 / 2), x, True, {"bounds": (0.0, np.inf)})
    return x, differentiated_as(held(norm), np.sqrt(2 * cost))


@registering("rewrite", scipy.optimize.lsq_linear, is_final=True, calls_python=True)
def _lsq_linear(A: Any, b: ArrayLike, bounds: Any = None, method: str = "trf", **options: Any) -> Any:
    if not isinstance(A, (list, tuple, np.ndarray)) or options.get("lsq_solver") == "lsmr":
        refuse("`lsq_linear` compiles only for a dense matrix and its exact solver", "Pass an array.")
    matrix, target = np.atleast_2d(doubles(A, "biu")), np.atleast_1d(doubles(b, "biu"))
    options.update({} if bounds is None else {"bounds": bounds})
    example = in_python.linear_squares, known(method, "`method`")
    result = drive(scipy.optimize.lsq_linear, example, matrix, target, method=method, **options)
    result.x = x = result.x.reshape(matrix.shape[1])
    if order():
        result.x, result.cost, _ = _fit(lambda y: matrix @ y - target, x, result.cost, x, result.success, options)
        result.fun = differentiated_as(held(result.fun), matrix @ result.x - target)
    return result
