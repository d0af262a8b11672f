"""Differentiate a root through its equation, by whatever the equation depends on. This is Python that is compiled.

The root is held fixed, and then takes steps of the chord method whose length is exactly zero:

    x = x - held(J)⁻¹ (residual(x) - held(residual(x)))

They leave the value as it is, and each makes the derivatives right to one more order. So there is a step for each
derivative that is being taken, and no rule: arguments and captured values are followed alike.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.derivatives import held, held_call, order
from tanjit.lib.registry import declare
from tanjit.lib.scipy import roots
from tanjit.lib.signatures import Function
from tanjit.lib.staging import can_call_python, chained, surely_at_most, warn_if
from tanjit.specialize.derivatives import jacobians, large_roots
from tanjit.specialize.derivatives.requests import FLOATS, LEAVES, PUSH_FORWARD, REPEATABLY, WITH_LEAVES

COMPILED = True
_MOST_SMALL, _LONGEST_SIDE = 128, 16
_UNCONVERGED = "the solver of `implicit` has not converged, as its residual shows, so the derivative is inaccurate"


def implicit(residual: Function, solve: Function, /, *parameters: Any) -> Any:
    if not order():
        return solve(*parameters)
    return as_root(solve(*held(parameters)), lambda x: residual(x, *parameters), is_trusted=False)


def as_root(found: Any, residual: Function, is_trusted: bool = True) -> Any:
    if not order():
        return found
    if len(FLOATS(found)) != len(LEAVES(found)) or not FLOATS(found):
        raise TypeError("the derivative of a root needs a solver that gives floats, or arrays of floats")

    def flat(x: Any) -> Any:
        r = _flattened(REPEATABLY("the derivative of a root", residual, _unflattened(x, found)))
        if len(r) != len(x):
            raise ValueError(f"a root has {len(x)} real unknowns, and its residual has {len(r)} equations")
        return r

    start = _flattened(held(found))
    if can_call_python() and _is_large(found, len(start)):
        x, error = large_roots.stepped(flat, start)
    else:
        x, error = _stepped(flat, start, surely_at_most(len(start), 1), is_trusted)
    if not is_trusted:
        warn_if(np.any(abs(error) > 1e-3 * np.max(abs(start), initial=0.0) + 1e-6), _UNCONVERGED, RuntimeWarning)
    return _unflattened(x, found)


def _is_large(found: Any, size: int) -> bool:
    """A product of sizes can't be guarded, so a grid goes by its sides."""
    sides = [n for leaf in FLOATS(found) if np.ndim(leaf) > 1 for n in np.shape(leaf)]
    return surely_at_most(_MOST_SMALL, size) or any([surely_at_most(_LONGEST_SIDE, n) for n in sides])


def _stepped(residual: Function, x: Any, alone: bool, is_trusted: bool) -> Any:
    """The root with its derivatives, and unless it is trusted Newton's step from it."""
    diagonal, matrix = _derivatives(residual, x, alone)

    def solve(r: Any) -> Any:
        return chained(r, 1 / diagonal) if matrix is None else np.linalg.solve(matrix, r)

    for _ in (None,) * order():
        r = residual(x)
        x = (x - solve(r - held(r))).astype(x.dtype)
    return x, None if is_trusted else solve(held(r))


declare(roots.as_root, handler=lambda m, found, residual: m.call(as_root, found, residual))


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

    diagonal = held_call(along, np.ones_like(x))
    if not alone and held_call(_is_coupled, along, x):
        return diagonal, held_call(jacobians.jacobian, "forward", residual, 0, x)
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
