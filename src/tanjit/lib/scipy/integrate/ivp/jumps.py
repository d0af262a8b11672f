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
from tanjit.lib.scipy.integrate.ivp.paths import Path, Tangents
from tanjit.lib.signatures import Function, NDArray
from tanjit.lib.staging import chained, corrected, refuse, run_time_list

COMPILED = True
_NEAR = 1e-10
"""Two times that differ by this share of the span count as one."""
_REMEDY = "Smooth the switch, or end the solve there with an event and start another."
_SEPARATE = "Move one of them slightly, as by starting a fit from values that differ."


@dataclass
class Jumps:
    path: Path
    before: NDArray
    after: NDArray
    """The times on either side of each, a rounding apart."""
    places: NDArray
    """That of its switch, among those that the rates run."""
    is_continuous: NDArray
    end: Any
    """Of the solve, or just before a jump that is at its end, and so changes nothing."""
    nearness: Any
    """The time within which two switches coincide."""


def find(p: Problem, path: Path, mesh: NDArray) -> Jumps:
    return held_call(_find, p, path, mesh, order() > 1)


def _find(p: Problem, path: Path, mesh: NDArray, kinks: bool) -> Jumps:
    """Walk along the mesh, and close in wherever a switch has another outcome than at the last time seen."""
    found = run_time_list((mesh[0], mesh[0], 0, False))
    found.pop()
    span = abs(mesh[-1] - mesh[0])
    left = right = t = mesh[0]
    at_left = at_right = np.zeros_like(p.state), np.zeros(len(mesh), np.int64), np.zeros(len(mesh)), np.zeros(len(mesh))
    node, is_bracketed, trials = 0, False, 0
    while node < len(mesh):
        y = path.at(t)
        seen = switches(p.function, kinks, t, y.copy())
        if node and _first_change(at_left, seen) >= 0:
            right, at_right, is_bracketed = t, seen, True
        else:
            left, at_left = t, seen
        rounding = 4 * EPS * np.maximum(abs(right), abs(mesh[node] - mesh[node - 1]))
        if is_bracketed and abs(right - left) <= rounding:
            place = _first_change(at_left, at_right)
            is_continuous = bool(np.all(abs(at_left[0] - at_right[0]) * span <= 1e-3 * (p.atol + p.rtol * abs(y))))
            if place < len(at_left[1]) and (kinks or not is_continuous):
                found.append((left, right, place, is_continuous))
            if len(found) > 1000 + len(mesh) * (1 + kinks * len(y)):
                refuse("the rates switch too often for a derivative of this solve", _REMEDY)
            left, at_left, is_bracketed, trials = right, at_right, False, 0
        while not is_bracketed and node < len(mesh) and path.direction * (mesh[node] - left) <= 0:
            node += 1
        t = mesh[min(node, len(mesh) - 1)]
        if is_bracketed:
            place, trials = _first_change(at_left, at_right), trials + 1
            t = _between(left, right, at_left[3][place], at_right[3][place], rounding, trials)
    end = mesh[-1]
    while found and abs(mesh[-1] - found[-1][1]) <= _NEAR * span:
        end = found.pop()[0]
    before, after = np.array([x[0] for x in found], np.float64), np.array([x[1] for x in found], np.float64)
    places, are_continuous = np.array([x[2] for x in found], np.int64), np.array([x[3] for x in found], bool)
    return Jumps(path, before, after, places, are_continuous, end, _NEAR * span)


def _between(left: Any, right: Any, at_left: Any, at_right: Any, rounding: Any, trial: int) -> Any:
    """By false position on the margins, but not within a rounding of an end, and by bisection at every third trial."""
    share, least = at_left / (at_left - at_right), rounding / 2 / abs(right - left)
    share = np.minimum(np.maximum(share, least), 1 - least) if 0 <= share <= 1 and trial % 3 else np.float64(0.5)
    return left + share * (right - left)


def _first_change(one: Any, other: Any) -> int:
    """The place of the first switch that has another outcome, or -1. From there on the two may differ."""
    (_, sites, outcomes, _), (_, other_sites, other_outcomes, _) = one, other
    for k in range(min(len(sites), len(other_sites))):
        differs = outcomes[k] < other_outcomes[k] or outcomes[k] > other_outcomes[k]
        if sites[k] != other_sites[k] or differs:
            return k
    return -1


def tangents_before(rate: Function, jumps: Jumps, events: NDArray) -> Tangents:
    """For the times of events. One may be at a jump, as when a tank runs empty, and then moves as it does before it."""
    path, edges = jumps.path, np.append(jumps.before, jumps.end)
    times = np.append(np.sort(path.direction * events), np.inf)
    origins = path.direction * times
    rates = np.zeros((len(times), path.coefficients.shape[2]), path.coefficients.dtype)
    for k in range(len(events)):
        for edge in edges:
            if abs(edge - origins[k]) <= jumps.nearness:
                origins[k] = edge
                break
        rates[k] = rate(origins[k], path.at(origins[k]))
    return Tangents(times, origins, rates, jumps.nearness)


def _come_apart(margins: NDArray, speeds: NDArray, shifts: tuple[NDArray, ...], nearness: Any) -> bool:
    """Whether switches that are due now move differently. Nothing tells which share of the jump each of them has."""
    are_apart = False
    for shift in shifts:
        least, most = np.float64(np.inf), np.float64(-np.inf)
        for k in range(len(margins)):
            if abs(margins[k]) < nearness * abs(speeds[k]):
                least, most = np.fmin(least, shift[k] / speeds[k]), np.fmax(most, shift[k] / speeds[k])
        are_apart |= bool(most - least > nearness + 1e-6 * abs(most))
    return are_apart


def saltation(rate: Function, jumps: Jumps, k: int, state: NDArray) -> NDArray:
    """Zeros, with the derivatives that jump `k` adds to the state before it."""
    place, kinks = jumps.places[k], order() > 1
    times, rates = np.array([jumps.before[k], jumps.after[k]]), np.empty((2, len(state)), state.dtype)
    margins, speeds = np.zeros(2), np.zeros(2)

    def rate_and_margins(point: Any) -> Any:
        return switches(rate, kinks, point[0], point[1].copy())[::3]

    for side in range(2):
        point = times[side], corrected(state, jumps.path.at(times[side]))
        rates[side], found = rate_and_margins(point)
        changes = held_call(push_forward, rate_and_margins, point, (np.float64(1.0), rates[side]))[1][1]
        if place < len(found):
            margins[side], speeds[side] = found[place], changes[place]
        shifts = tuple([probe(found, level) for level in tuple(range(order()))])
        if side == 0 and held_call(_come_apart, found, changes, shifts, jumps.nearness):
            refuse("two switches of the rates coincide, and this derivative moves them apart", _SEPARATE)
    moves = any([probe(margins, level)[0] != 0 for level in tuple(range(order()))])
    if moves and not jumps.is_continuous[k] and speeds[0] * speeds[1] < 0:
        refuse("the solution slides along a switch of its rates, where this derivative can't be taken", _REMEDY)
    if moves and order() > 1 + jumps.is_continuous[k]:
        refuse("a derivative of this order can't be taken through a switch of the rates that moves with it", _REMEDY)
    delay = (held(margins[0]) - margins[0]) * (1 / speeds[0] if speeds[0] != 0 else 0.0)
    difference = rates[0] - rates[1]
    return chained(np.full_like(state, delay), (difference + held(difference)) / 2)  # type: ignore[no-any-return]
