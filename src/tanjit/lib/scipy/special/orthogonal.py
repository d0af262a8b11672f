"""Orthogonal polynomials of `scipy.special`, by their recurrences."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.special

from tanjit.lib.registry import declare
from tanjit.lib.signatures import Function
from tanjit.lib.staging import refuse

COMPILED = True


def _by_recurrence(recurrence: Function) -> Function:
    """For P[k + 1] = (u x + v) P[k] - w P[k - 1], where `u, v, w = recurrence(k, *parameters)`."""

    def evaluate(n: Any, /, *args: Any) -> Any:
        *parameters, x = args
        if np.ndim(n) or np.asarray(n).dtype.kind != "i" or np.asarray(x).dtype != np.float64:
            refuse("a polynomial compiles only for one int degree and float64 points", "Convert them, or loop.")
        if any([np.ndim(a) or not a > -1 for a in parameters]) or (n < 0 and recurrence is not _legendre):
            refuse("a polynomial compiles only for a degree from 0, and one parameter above -1", "Loop over them.")
        x = np.asarray(x)[()]
        before, value = np.zeros_like(x)[()], np.ones_like(x)[()]
        for k in range(int(n if n >= 0 else -n - 1)):
            u, v, w = recurrence(k, *parameters)
            before, value = value, (u * x + v) * value - w * before
        return value

    return evaluate


def _legendre(k: int) -> tuple[float, float, float]:
    return (2 * k + 1) / (k + 1), 0.0, k / (k + 1)


def _laguerre(k: int, alpha: float = 0.0) -> tuple[float, float, float]:
    return -1 / (k + 1), (2 * k + 1 + alpha) / (k + 1), (k + alpha) / (k + 1)


_RECURRENCES: dict[str, Function] = {
    "legendre": _legendre,
    "laguerre": _laguerre,
    "genlaguerre": _laguerre,
    "chebyt": lambda k: (2.0 if k else 1.0, 0.0, 1.0),
    "chebyu": lambda k: (2.0, 0.0, 1.0),
    "hermite": lambda k: (2.0, 0.0, 2.0 * k),
    "hermitenorm": lambda k: (1.0, 0.0, 1.0 * k),
}
for _name, _recurrence in _RECURRENCES.items():
    declare(getattr(scipy.special, f"eval_{_name}"), rewrite=_by_recurrence(_recurrence))
