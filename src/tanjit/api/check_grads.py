"""Check a function's derivatives against finite differences."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from tanjit import hooks
from tanjit.api.derivatives import jvp, pull_back
from tanjit.api.transforms import jit, positions_of
from tanjit.core.boundary.classes import attributes_of, is_plain_class
from tanjit.specialize.derivatives import vjp as derived

_STEPS = (1e-6, 1e-4, 1e-3, 1e-8)
"""Relative to the size of the argument. One of them must agree."""


def _mapped(change: Callable[..., Any], x: Any, *others: Any, tied: bool = False) -> Any:
    """`x` with `change` applied to each float in it, and to its counterparts in `others`.

    With `tied`, a list, a dict or an object that `x` has in several places counts once, as it does in an argument.
    """
    made: dict[int, Any] = {}

    def visit(x: Any, *others: Any) -> Any:
        if isinstance(x, float | complex | np.inexact | np.ndarray):
            return change(x, *others) if np.asarray(x).dtype.kind in "fc" else x
        if isinstance(x, tuple):
            return tuple.__new__(type(x), [visit(*row) for row in zip(x, *others)])
        if not isinstance(x, list | dict | SimpleNamespace) and not is_plain_class(type(x)):
            return x
        if tied and id(x) in made:
            return made[id(x)]
        twin = made[id(x)] = copy.copy(x)
        if isinstance(x, list | dict):
            for key in x if isinstance(x, dict) else range(len(x)):
                twin[key] = visit(x[key], *(other[key] for other in others))
            return twin
        for name, part in attributes_of(x).items():
            object.__setattr__(twin, name, visit(part, *(getattr(other, name) for other in others)))
        return twin

    return visit(x, *others)


def _terms(x: Any, y: Any, tied: bool = False) -> np.ndarray[Any, Any]:
    """The products whose sum is the inner product."""
    found: list[Any] = [np.zeros(0)]
    _mapped(lambda a, b: found.append(np.ravel(np.real(np.conj(a) * b))), x, y, tied=tied)
    return np.concatenate(found)


def check_grads(f: Callable[..., Any], args: Sequence[Any], argnums: int | Sequence[int] = 0, order: int = 1) -> None:
    """Raise `AssertionError` unless forward and reverse derivatives up to `order` agree with finite differences.

    Its message names the lines that may be at fault, each with the reason.
    """
    if not isinstance(args, tuple | list):
        raise TypeError("check_grads takes a tuple of arguments, as in check_grads(f, (x,))")
    wanted, rng = positions_of(argnums), np.random.default_rng(0)
    positions, value = wanted if isinstance(wanted, tuple) else (wanted,), jit(f)

    def noise(x: Any) -> Any:
        step = rng.standard_normal(np.shape(x)) + (1j * rng.standard_normal(np.shape(x)) if np.iscomplexobj(x) else 0)
        scaled = np.asarray(step * (np.mean(np.abs(x)) or 1.0) if np.size(x) else step, np.asarray(x).dtype)
        return scaled if isinstance(x, np.ndarray) else type(x)(scaled)

    tangents = tuple(_mapped(noise, args[k], tied=True) for k in positions)
    out, pushed = jvp(f, copy.deepcopy(tuple(args)), tangents, positions)
    weights = _mapped(noise, out)

    def moved_by(step: float) -> list[Any]:
        moved = copy.deepcopy(list(args))

        def move(x: Any, t: Any) -> Any:
            return np.asarray(x + step * t) if isinstance(x, np.ndarray) else x + step * t

        for k, tangent in zip(positions, tangents):
            moved[k] = _mapped(move, moved[k], tangent, tied=True)
        return moved

    def along(step: float) -> float:
        return float(_terms(weights, value(*moved_by(step))).sum())

    estimates = [(along(step) - along(-step)) / (2 * step) for step in _STEPS]
    pulled = pull_back(f, copy.deepcopy(tuple(args)), weights, positions)
    centre, is_short = along(0.0), _is_short(args)
    relative = 10 * np.cbrt(np.finfo(np.float32 if is_short else float).eps)
    for mode, terms in (("forward", _terms(weights, pushed)), ("reverse", _terms(tangents, pulled, tied=True))):
        tolerance = relative * np.hypot.reduce(terms) + 1e-9 * abs(centre)  # a sum of squares may overflow
        if not (np.isfinite(tolerance) and any(abs(terms.sum() - estimate) <= tolerance for estimate in estimates)):
            step, repeats = _STEPS[2 if is_short else 0], np.isclose(along(0.0), centre, 1e-12, 0, equal_nan=True)
            suspects = hooks.name_suspects(f, positions, [moved_by(x) for x in (0.0, step, -step)], tangents, repeats)
            found = f"{mode} mode gives a derivative of {terms.sum():.9g}, and finite differences {estimates[0]:.9g}"
            raise AssertionError(f"{found}\n{suspects}")
    if order > 1:
        check_grads(functools.partial(derived.derivative_along, f, positions, tangents), args, positions, order - 1)


def _is_short(args: Sequence[Any]) -> bool:
    """Whether they have a float of fewer than 64 bits."""
    sizes: list[int] = []
    _mapped(lambda x: sizes.append(np.finfo(np.asarray(x).dtype).bits), list(args), tied=True)
    return min(sizes, default=64) < 64
