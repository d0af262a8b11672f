"""`scipy.optimize.root_scalar`, which picks among the other root finders."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.optimize

from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import Function, MaybeArray
from tanjit.lib.solvers import as_tuple
from tanjit.lib.staging import known, refuse

COMPILED = True
_BRACKETING = {"bisect": scipy.optimize.bisect, "brentq": scipy.optimize.brentq, "brenth": scipy.optimize.brenth}


@rewrites(scipy.optimize.root_scalar)
def _root_scalar(
    f: Function,
    args: Any = (),
    method: str | None = None,
    bracket: Any = None,
    fprime: Function | bool | None = None,
    fprime2: Function | bool | None = None,
    x0: MaybeArray = None,
    x1: Any = None,
    xtol: float | None = None,
    rtol: float | None = None,
    maxiter: int | None = None,
    options: Any = None,
) -> Any:
    args = as_tuple(args)
    derivative, second = _derivative(f, fprime, fprime2, 1), _derivative(f, fprime2, fprime2, 2)
    value = (lambda x, *rest: f(x, *rest)[0]) if _is_returned(fprime) or _is_returned(fprime2) else f
    if not method and bracket is None and x0 is None:
        raise ValueError("`root_scalar` needs a `bracket` or an `x0`")
    open_method = (
        ("secant" if x1 is not None else "newton") if derivative is None else "newton" if second is None else "halley"
    )
    method = known(method, "`method`").lower() if method else open_method if bracket is None else "brentq"
    given = {"xtol": xtol, "rtol": rtol, "maxiter": maxiter}
    settings = {name: x for name, x in given.items() if x is not None}
    settings.update(options or {}, full_output=True, disp=False)

    if method in _BRACKETING:
        if not isinstance(bracket, (list, tuple, np.ndarray)):
            raise ValueError(f"the method {method!r} needs a `bracket`")
        return _BRACKETING[method](value, bracket[0], bracket[1], args, **settings)[1]
    if method in ("ridder", "toms748"):
        refuse(f"the method {method!r} of `root_scalar` can't be compiled", "Use 'brentq'.")
    if method not in ("secant", "newton", "halley"):
        raise ValueError(f"`root_scalar` has no method {method!r}")
    if x0 is None:
        raise ValueError(f"the method {method!r} needs an `x0`")
    if "xtol" in settings:
        settings["tol"] = settings.pop("xtol")
    if method == "secant":
        return scipy.optimize.newton(value, x0, args=args, x1=x1, **settings)[1]
    if method == "newton":
        return scipy.optimize.newton(
            value, x0, _difference(value) if derivative is None else derivative, args, **settings
        )[1]
    if derivative is None or second is None:
        raise ValueError(f"the method {method!r} needs `{'fprime' if derivative is None else 'fprime2'}`")
    return scipy.optimize.newton(value, x0, derivative, args, fprime2=second, **settings)[1]


def _is_returned(derivative: Function | bool | None) -> Any:
    """True in place of a derivative says that the function returns it after its value."""
    return not callable(derivative) and known(derivative, "a flag for a derivative")


def _derivative(f: Function, own: Function | bool | None, higher: Function | bool | None, order: int) -> Any:
    if _is_returned(own) or _is_returned(higher):
        return lambda x, *rest: f(x, *rest)[order]
    return own if callable(own) else None


def _difference(f: Function) -> Any:
    def derivative(x: Any, *rest: Any) -> Any:
        ahead = x + np.sqrt(np.finfo(float).eps) * max(1.0, abs(x)) * (1.0 if x >= 0 else -1.0)
        return (f(ahead, *rest) - f(x, *rest)) / (ahead - x)

    return derivative
