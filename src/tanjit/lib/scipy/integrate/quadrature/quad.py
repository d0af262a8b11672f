"""`quad`, `quad_vec`, `dblquad`, `tplquad` and `nquad` of `scipy.integrate`.

The value comes from native code where that takes SciPy's steps to the end, and nothing counts the integrand's calls.
Otherwise SciPy runs its own routine, and calls the compiled integrand.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.integrate

from tanjit.lib.derivatives import held, held_call, order
from tanjit.lib.registry import registering
from tanjit.lib.scipy.integrate.quadrature import in_python, values
from tanjit.lib.scipy.integrate.quadrature.derivatives import differentiated
from tanjit.lib.signatures import Function
from tanjit.lib.solvers import Served, as_tuple, drive, is_repeating, leaves_traces
from tanjit.lib.staging import can_call_python, known, refuse

COMPILED = True
_TOLERANCE = 1.49e-8


def _require_function(f: Any) -> None:
    if not callable(f):
        refuse("an integrand that is not a Python function can't be compiled", "Pass the function itself.")


def _value(natively: Any, by_scipy: Function) -> Any:
    found = values.FAILED if natively is None else held_call(natively)
    if not math.isnan(found[0]):
        return found
    if not can_call_python() and natively is not None:
        refuse("an integral does not converge to its tolerance", "Split the interval, or use backend='cpu'.")
    return by_scipy()


def _weighted(f: Function, a: float, b: float, weight: str, wvar: Any) -> tuple[Function, Any]:
    """The whole integrand, and its break points."""
    if weight in ("cos", "sin"):
        return (lambda x: f(x) * (np.cos if weight == "cos" else np.sin)(wvar * x)), None
    low, high = (a, b) if a <= b else (b, a)
    if weight == "cauchy":  # the pole's own share is known, and is spread over the range

        def regular(x: float) -> Any:
            residue = f(float(wvar)) if low < wvar < high else 0.0
            share = np.log(abs((high - wvar) / np.float64(wvar - low))) / (high - low)
            return (f(x) - residue) / np.float64(x - wvar) + residue * share

        return regular, (wvar,)

    def algebraic(x: float) -> Any:
        left, right = np.float64(x - low), np.float64(high - x)
        y = f(x) * left ** wvar[0] * right ** wvar[1]
        y = y * np.log(left) if weight in ("alg-log", "alg-loga") else y
        return y * np.log(right) if weight in ("alg-log", "alg-logb") else y

    return algebraic, None


def _complex(func: Function, a: float, b: float, args: Any, full_output: bool, options: dict[str, Any]) -> Any:
    a, b = (a, b) if in_python.FLIPS_COMPLEX or a <= b else (b, a)
    real = _quad(lambda *xs: func(*xs).real, a, b, args, full_output, **options)
    imaginary = _quad(lambda *xs: func(*xs).imag, a, b, args, full_output, **options)
    found = real[0] + 1j * imaginary[0], real[1] + 1j * imaginary[1]
    return (*found, {"real": real[2:], "imag": imaginary[2:]}) if full_output else found


@registering("rewrite", scipy.integrate.quad, is_final=True)
def _quad(
    func: Function, a: float, b: float, args: Any = (), full_output: Any = 0, epsabs: float = _TOLERANCE,
    epsrel: float = _TOLERANCE, limit: int = 50, points: Any = None, weight: str | None = None, wvar: Any = None,
    *, complex_func: bool = False, **others: Any,
) -> Any:  # fmt: skip
    _require_function(func)
    a, b, is_full, weight = float(a), float(b), bool(known(full_output, "`full_output`")), known(weight, "`weight`")
    options = {
        "epsabs": epsabs,
        "epsrel": epsrel,
        "limit": limit,
        "points": points,
        "weight": weight,
        "wvar": wvar,
        **others,
    }
    if known(complex_func, "`complex_func`"):
        return _complex(func, a, b, args, is_full, options)
    if is_full and weight is not None:
        refuse("`full_output` together with `weight` can't be compiled", "Leave it out.")

    def f(x: float) -> float:
        return float(func(x, *as_tuple(args)))

    def natively() -> Any:
        return values.integral(f, a, b, epsabs, epsrel, limit, points)

    def by_scipy() -> Any:
        return drive(scipy.integrate.quad, (in_python.pair,), Served(f, (0.0,)), a, b, **options)

    whole, breaks = (f, points) if weight is None else _weighted(f, a, b, weight, wvar)
    if is_full:
        example = in_python.in_full, points is not None
        value, error, info, message, has_failed = drive(in_python.quad, example, Served(f, (0.0,)), a, b, **options)
    elif order() and is_repeating():  # only its derivatives are wanted
        return float(differentiated(whole, a, b, breaks, epsabs, epsrel)), 0.0
    else:
        is_native = weight is None and not (can_call_python() and leaves_traces(f, 0.0))
        value, error = _value(natively if is_native else None, by_scipy)
    if order():
        value, error = differentiated(whole, a, b, breaks, epsabs, epsrel, (value, error)), held(error)
    if not is_full:
        return value, error
    return (value, error, info, message) if has_failed else (value, error, info)


@registering("rewrite", scipy.integrate.quad_vec, is_final=True, calls_python=True)
def _quad_vec(
    f: Function, a: float, b: float, epsabs: float = 1e-200, epsrel: float = 1e-8, *, full_output: bool = False,
    args: Any = (), **options: Any,
) -> Any:  # fmt: skip
    if (
        callable(options.get("norm"))
        or not isinstance(options.get("workers", 1), int)
        or options.get("workers", 1) != 1
    ):
        refuse("`workers`, or a function for `norm`, can't be compiled", "Leave it out.")
    a, b, is_full = float(a), float(b), bool(known(full_output, "`full_output`"))

    def g(x: float) -> Any:
        return f(x, *as_tuple(args))

    value, error, *info = drive(
        scipy.integrate.quad_vec, (in_python.of_vectors, is_full), Served(g, (0.0,)), a, b, epsabs, epsrel,
        full_output=is_full, **options,
    )  # fmt: skip
    if order():
        value, error = differentiated(g, a, b, options.get("points"), epsabs, epsrel, (value, error)), held(error)
    return (value, error, *info)


def _nested(integrate: Function, func: Function, levels: tuple[Any, ...], outer: tuple[Any, ...]) -> Any:
    """Each level has its range and its options, from the innermost."""
    limits, options = levels[-1]
    a, b = limits(*outer) if callable(limits) else limits

    def f(x: float) -> float:
        return float(_nested(integrate, func, levels[:-1], (x, *outer)) if levels[:-1] else func(x, *outer))

    return integrate(f, float(a), float(b), len(outer), **options)


@registering("rewrite", scipy.integrate.nquad, is_final=True)
def _nquad(func: Function, ranges: Any, args: Any = None, opts: Any = None, full_output: bool = False) -> Any:
    _require_function(func)
    more, depth = () if args is None else tuple(args), len(tuple(ranges))
    is_full = bool(known(full_output, "`full_output`"))
    options = (opts or {},) * depth if opts is None or isinstance(opts, dict) else tuple(opts)
    if not all(
        [isinstance(x, dict) and all([k in ("epsabs", "epsrel", "limit", "points") for k in x]) for x in options]
    ):
        refuse("`nquad` compiles only with dicts of `epsabs`, `epsrel`, `limit` and `points`", "Nest calls of `quad`.")

    def bound(g: Any) -> Any:
        return (lambda *xs: g(*xs, *more)) if callable(g) else g

    f, limits, worst = bound(func), tuple([bound(x) for x in ranges]), np.zeros(1)
    levels, likes = tuple(zip(limits, options)), tuple([(0.0,) * (depth - 1 - k) for k in tuple(range(depth))])

    def native_level(
        g: Function, a: float, b: float, _: int, epsabs: float = _TOLERANCE, epsrel: float = _TOLERANCE,
        limit: int = 50, points: Any = None,
    ) -> Any:  # fmt: skip
        value, error = values.integral(g, a, b, epsabs, epsrel, limit, points)
        worst[0] = max(worst[0], error)
        return value

    def by_scipy() -> Any:
        spans = [Served(x, like) if callable(x) else x for x, like in zip(limits, likes)]
        served = Served(lambda *xs: float(f(*xs)), (0.0,) * depth)
        return drive(scipy.integrate.nquad, (in_python.nested, is_full), served, spans, None, options, is_full)

    def each_once(*xs: float) -> Any:
        return f(*xs), [x(*xs[k + 1 :]) for k, x in enumerate(limits) if callable(x)]

    is_native = not is_full and not (can_call_python() and leaves_traces(each_once, *(0.0,) * depth))
    natively = (lambda: (_nested(native_level, f, levels, ()), float(worst[0]))) if is_native else None
    value, error, *info = _value(natively, by_scipy)

    def differentiated_level(
        g: Function, a: float, b: float, outside: int, epsabs: float = _TOLERANCE, epsrel: float = _TOLERANCE,
        limit: int = 50, points: Any = None,
    ) -> Any:  # fmt: skip
        return differentiated(g, a, b, points, epsabs, epsrel, None if outside else (value, error))

    if order():
        return (_nested(differentiated_level, f, levels, ()), held(error), *info)
    return (value, error, *info)


def _at(limit: Any, *xs: float) -> Any:
    return limit(*xs) if callable(limit) else limit


@registering("rewrite", scipy.integrate.dblquad, is_final=True)
def _dblquad(
    func: Function, a: float, b: float, gfun: Any, hfun: Any, args: Any = (), epsabs: float = _TOLERANCE,
    epsrel: float = _TOLERANCE,
) -> Any:  # fmt: skip
    ranges = lambda x, *_: (_at(gfun, x), _at(hfun, x)), (a, b)
    return _nquad(func, ranges, args, {"epsabs": epsabs, "epsrel": epsrel})


@registering("rewrite", scipy.integrate.tplquad, is_final=True)
def _tplquad(
    func: Function, a: float, b: float, gfun: Any, hfun: Any, qfun: Any, rfun: Any, args: Any = (),
    epsabs: float = _TOLERANCE, epsrel: float = _TOLERANCE,
) -> Any:  # fmt: skip
    ranges = lambda y, x, *_: (_at(qfun, x, y), _at(rfun, x, y)), lambda x, *_: (_at(gfun, x), _at(hfun, x)), (a, b)
    return _nquad(func, ranges, args, {"epsabs": epsabs, "epsrel": epsrel})
