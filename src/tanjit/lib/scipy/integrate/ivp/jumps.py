"""Rates that jump, at a time that moves with what is differentiated: a dose that stops, or a thermostat.

Steps that are held fixed would miss what the move adds to the derivatives. So each jump is located on the solution, the
second solve stops there, and its state takes the difference of the rates times the move.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tanjit.lib.derivatives import held, held_call, order, probe, push_forward, switches
from tanjit.lib.scipy.integrate.ivp.control import EPS, Problem
from tanjit.lib.scipy.integrate.ivp.paths import Path
from tanjit.lib.signatures import Function, NDArray
from tanjit.lib.staging import chained, corrected, refuse, run_time_list

COMPILED = True
_TRUSTED, _SITES = 32, 4096
"""A switch at which the rates have been continuous this often is no longer watched, for a first derivative."""
_REMEDY = "Smooth the switch, or end the solve there with an event and start another."


@dataclass
class Jumps:
    path: Path
    before: NDArray
    after: NDArray
    """The times on either side of each, a rounding apart."""
    places: NDArray
    """That of its switch, among those that the rates run."""
    is_continuous: NDArray


def find(p: Problem, path: Path, mesh: NDArray) -> Jumps:
    return held_call(_find, p, path, mesh, order() > 1)


def _find(p: Problem, path: Path, mesh: NDArray, kinks: bool) -> Jumps:
    """Walk along the mesh, and bisect wherever a switch has another outcome than at the last time seen."""
    found = run_time_list((mesh[0], mesh[0], 0, False))
    found.pop()
    passed, span = np.zeros(_SITES, np.int64), abs(mesh[-1] - mesh[0])
    left = right = t = mesh[0]
    at_left = at_right = np.zeros_like(p.state), np.zeros(len(mesh), np.int64), np.zeros(len(mesh))
    node, is_bracketed = 0, False
    while node < len(mesh):
        y = path.at(t)
        seen = switches(p.function, kinks, t, y.copy())[:3]
        if node and _first_change(at_left, seen, passed, _TRUSTED) >= 0:
            right, at_right, is_bracketed = t, seen, True
        else:
            left, at_left = t, seen
        if is_bracketed and abs(right - left) <= 4 * EPS * np.maximum(abs(right), abs(mesh[node] - mesh[node - 1])):
            place = _first_change(at_left, at_right, passed, 2**62)
            is_continuous = bool(np.all(abs(at_left[0] - at_right[0]) * span <= 1e-3 * (p.atol + p.rtol * abs(y))))
            if place < len(at_left[1]) and (kinks or not is_continuous):
                found.append((left, right, place, is_continuous))
            elif place < len(at_left[1]):
                passed[at_left[1][place] % _SITES] += 1
            if len(found) > 1000 + len(mesh) * (1 + kinks * len(y)):
                refuse("the rates switch too often for a derivative of this solve", _REMEDY)
            left, at_left, is_bracketed = right, at_right, False
        while not is_bracketed and node < len(mesh) and path.direction * (mesh[node] - left) <= 0:
            node += 1
        t = (left + right) / 2 if is_bracketed else mesh[min(node, len(mesh) - 1)]
    before, after = np.array([x[0] for x in found], np.float64), np.array([x[1] for x in found], np.float64)
    return Jumps(path, before, after, np.array([x[2] for x in found], np.int64), np.array([x[3] for x in found], bool))


def _first_change(one: Any, other: Any, passed: NDArray, trusted: int) -> int:
    """The place of the first watched switch that has another outcome, or -1. From there on the two may differ."""
    (_, sites, outcomes), (_, other_sites, other_outcomes) = one, other
    for k in range(min(len(sites), len(other_sites))):
        differs = outcomes[k] < other_outcomes[k] or outcomes[k] > other_outcomes[k]
        if sites[k] != other_sites[k] or (differs and passed[sites[k] % _SITES] < trusted):
            return k
    return -1


def saltation(rate: Function, jumps: Jumps, k: int, state: NDArray) -> NDArray:
    """Zeros, with the derivatives that jump `k` adds to the state before it."""
    place, kinks = jumps.places[k], order() > 1
    times, rates = np.array([jumps.before[k], jumps.after[k]]), np.empty((2, len(state)), state.dtype)
    margins, speeds = np.zeros(2), np.zeros(2)

    def rate_and_margin(point: Any) -> Any:
        slope, _, _, found = switches(rate, kinks, point[0], point[1].copy())
        return slope, found[place] if place < len(found) else np.float64(0.0)

    for side in range(2):
        point = times[side], corrected(state, jumps.path.at(times[side]))
        rates[side], margins[side] = rate_and_margin(point)
        speeds[side] = held_call(push_forward, rate_and_margin, point, (np.float64(1.0), rates[side]))[1][1]
    moves = any([probe(margins, level)[0] != 0 for level in tuple(range(order()))])
    if moves and not jumps.is_continuous[k] and speeds[0] * speeds[1] < 0:
        refuse("the solution slides along a switch of its rates, where this derivative can't be taken", _REMEDY)
    if moves and order() > 1 + jumps.is_continuous[k]:
        refuse("a derivative of this order can't be taken through a switch of the rates that moves with it", _REMEDY)
    delay = (held(margins[0]) - margins[0]) * (1 / speeds[0] if speeds[0] != 0 else 0.0)
    difference = rates[0] - rates[1]
    return chained(np.full_like(state, delay), (difference + held(difference)) / 2)  # type: ignore[no-any-return]
