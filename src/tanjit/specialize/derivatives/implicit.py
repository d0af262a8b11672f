"""Differentiate a root through its equation, by whatever the equation depends on. This is Python that is compiled.

The root is held fixed, and then takes steps of the chord method whose length is exactly zero:

    x = x - held(J)⁻¹ (residual(x) - held(residual(x)))

They leave the value as it is, and each makes the derivatives right to one more order. So there is a step for each
derivative that is being taken, and no rule: arguments and captured values are followed alike.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.registry import declare
from tanjit.lib.scipy import roots
from tanjit.lib.signatures import Function
from tanjit.lib.staging import chained
from tanjit.specialize.derivatives import jacobians
from tanjit.specialize.derivatives.custom_rules import stop_gradient
from tanjit.specialize.derivatives.requests import FLOATS, LEAVES, PUSH_FORWARD, REPEATABLY, WITH_LEAVES, request

COMPILED = True
_HELD = request(stop_gradient)
_ORDER = request(lambda m: m.derivatives)
"""The number of derivatives round this place."""


def implicit(residual: Function, solve: Function, /, *parameters: Any) -> Any:
    if not _ORDER():
        return solve(*parameters)
    return as_root(solve(*_HELD(parameters)), lambda x: residual(x, *parameters))


def as_root(found: Any, residual: Function) -> Any:
    if not _ORDER():
        return found
    if len(FLOATS(found)) != len(LEAVES(found)) or not FLOATS(found):
        raise TypeError("the derivative of a root needs a solver that gives floats, or arrays of floats")

    def flat(x: Any) -> Any:
        r = _flattened(REPEATABLY("the derivative of a root", residual, _unflattened(x, found)))
        if len(r) != len(x):
            raise ValueError(f"a root has {len(x)} real unknowns, and its residual has {len(r)} equations")
        return r

    x = _flattened(_HELD(found))
    diagonal, matrix = _derivatives(flat, x, _is_one_number(found))
    for _ in (None,) * _ORDER():
        r = flat(x)
        zero = r - _HELD(r)
        x = (x - (chained(zero, 1 / diagonal) if matrix is None else np.linalg.solve(matrix, zero))).astype(x.dtype)
    return _unflattened(x, found)


declare(roots.as_root, handler=lambda m, found, residual: m.call(as_root, found, residual))


def _is_one_number(x: Any) -> bool:
    leaves = FLOATS(x)
    return len(leaves) == 1 and np.ndim(leaves[0]) == 0 and not np.iscomplexobj(leaves[0])


def _flattened(x: Any) -> Any:
    """One real vector, so that a residual need not be holomorphic."""
    parts: list[Any] = []
    for leaf in FLOATS(x):
        parts += [np.real(leaf), np.imag(leaf)] if np.iscomplexobj(leaf) else [leaf]
    if not parts:
        raise TypeError("a residual must give floats, or arrays of floats")
    return np.concatenate([np.ravel(part) for part in parts])


def _unflattened(x: Any, like: Any) -> Any:
    leaves, start = [], 0
    for leaf in FLOATS(like):
        size = np.size(leaf)
        part, start = x[start : start + size], start + size
        if np.iscomplexobj(leaf):
            part, start = part + 1j * x[start : start + size], start + size
        is_array = isinstance(leaf, np.ndarray)
        leaves.append(part.reshape(leaf.shape).astype(leaf.dtype) if is_array else type(leaf)(part[0]))
    return WITH_LEAVES(like, leaves)


def _derivatives(residual: Function, x: Any, alone: bool) -> Any:
    """The diagonal of the Jacobian and None, held fixed. If that is not all of it, the second is the matrix."""

    def along(direction: Any) -> Any:
        return PUSH_FORWARD(residual, (x,), (direction,), (0,), {})[1]

    diagonal = _HELD(along(np.ones_like(x)))
    if not alone and _is_coupled(along, x):
        return diagonal, _HELD(jacobians.jacobian("forward", residual, 0, x))
    return diagonal, None


def _is_coupled(along: Function, x: Any) -> bool:
    """Whether an unknown moves another's equation at all. Any two differ in some bit of their places."""
    places = np.arange(len(x))
    weights = (2 + np.cos(places)).astype(x.dtype)  # irregular, so that two couplings do not cancel
    trial = 0
    while 1 << (trial // 2) < len(x):
        moved = (places >> (trial // 2)) % 2 == trial % 2
        if np.any((along(weights * moved) != 0) & ~moved):
            return True
        trial += 1
    return False
