"""Hold a function's derivatives against finite differences."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from tanjit.api.derivatives import jvp, vjp
from tanjit.api.transforms import jit, positions_of
from tanjit.core.classes import attributes_of, is_plain_class
from tanjit.specialize import derived

_STEPS = (1e-6, 1e-4, 1e-3, 1e-8)
"""Relative to the size of the argument. One of them must agree."""


def _mapped(change: Callable[..., Any], x: Any, *others: Any) -> Any:
    """`x` with `change` applied to each float in it, and to its counterparts in `others`."""
    if isinstance(x, tuple | list):
        parts = [_mapped(change, *row) for row in zip(x, *others)]
        return tuple.__new__(type(x), parts) if isinstance(x, tuple) else parts
    if isinstance(x, dict):
        return {key: _mapped(change, part, *(other[key] for other in others)) for key, part in x.items()}
    if isinstance(x, float | complex | np.inexact | np.ndarray):
        return change(x, *others) if np.asarray(x).dtype.kind in "fc" else x
    if type(x) is not SimpleNamespace and not is_plain_class(type(x)):
        return x
    twin = copy.copy(x)
    for name, part in _mapped(change, attributes_of(x), *map(attributes_of, others)).items():
        object.__setattr__(twin, name, part)
    return twin


def _terms(x: Any, y: Any) -> np.ndarray[Any, Any]:
    """The products whose sum is the inner product."""
    found: list[Any] = [np.zeros(0)]
    _mapped(lambda a, b: found.append(np.ravel(np.real(np.conj(a) * b))), x, y)
    return np.concatenate(found)


def check_grads(f: Callable[..., Any], args: Sequence[Any], argnums: int | Sequence[int] = 0, order: int = 1) -> None:
    """Raise `AssertionError` unless forward and reverse derivatives up to `order` agree with finite differences."""
    if not isinstance(args, tuple | list):
        raise TypeError("check_grads takes a tuple of arguments, as in check_grads(f, (x,))")
    wanted, rng = positions_of(argnums), np.random.default_rng(0)
    positions, value = wanted if isinstance(wanted, tuple) else (wanted,), jit(f)

    def noise(x: Any) -> Any:
        step = rng.standard_normal(np.shape(x)) + (1j * rng.standard_normal(np.shape(x)) if np.iscomplexobj(x) else 0)
        scaled = np.asarray(step * (np.mean(np.abs(x)) or 1.0) if np.size(x) else step, np.asarray(x).dtype)
        return scaled if isinstance(x, np.ndarray) else type(x)(scaled)

    tangents = tuple(_mapped(noise, args[k]) for k in positions)
    out, pushed = jvp(f, tuple(args), tangents, positions)
    weights = _mapped(noise, out)

    def along(step: float) -> float:
        moved = copy.deepcopy(list(args))
        for k, tangent in zip(positions, tangents):
            moved[k] = _mapped(
                lambda x, t: np.asarray(x + step * t) if isinstance(x, np.ndarray) else x + step * t, moved[k], tangent
            )
        return float(_terms(weights, value(*moved)).sum())

    estimates = [(along(step) - along(-step)) / (2 * step) for step in _STEPS]
    pulled = vjp(f, *args, argnums=positions)[1](weights)
    for mode, terms in (("forward", _terms(weights, pushed)), ("reverse", _terms(tangents, pulled))):
        tolerance = 10 * np.cbrt(np.finfo(np.float32 if _is_short(args) else float).eps) * np.linalg.norm(terms)
        if not any(abs(terms.sum() - estimate) <= tolerance + 1e-9 * abs(along(0.0)) for estimate in estimates):
            raise AssertionError(
                f"{mode} mode gives a slope of {terms.sum():.9g}, and finite differences {estimates[0]:.9g}"
            )
    if order > 1:
        check_grads(functools.partial(derived.slope_along, f, positions, tangents), args, positions, order - 1)


def _is_short(args: Sequence[Any]) -> bool:
    sizes: list[int] = []
    _mapped(lambda x: sizes.append(np.finfo(np.asarray(x).dtype).bits), list(args))
    return min(sizes, default=64) < 64
