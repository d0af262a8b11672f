"""Which panel of a mesh to halve next, so that an integral and its derivatives all converge: see `mesh.py`.

At a singular end, the last panel is extrapolated from its neighbours, by weights that are linear and so serve every
component. The state is one vector: the numbers that are named here, the knots, whether each moves, and the panels.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tanjit.lib.apart import compiled_apart
from tanjit.lib.signatures import NDArray

COMPILED = True
LEVELS, KNOTS, CENTRE, TOLERANCE, EXPECTED, SWITCHES, REACH, KNOWN, STATUS, TOTAL, MAGNITUDE = range(11)
"""The caller samples the panels from `KNOWN` on, for as long as the `STATUS` is `GOING`."""
_PARENT, _STALLS, _HAS_CROSSED, HEADER = range(11, 15)
GOING, CONVERGED, DIVERGED, JUMPS = range(4)
PIECE, LOW, HIGH, FACTOR, IS_FINAL, _RATIO, _BADNESS, _HALVINGS, SUMS = range(9)
"""The columns of a panel. Its ends are fractions of a piece of the range, and `_RATIO` is zero unless it is
extrapolated. Four numbers follow for each component, and then its areas on the panels that led up to this one."""
AREA, SIZE, ERROR, ROUGHNESS = range(4)
ENOUGH = 1e-5
"""The relative error that is accepted where rounding allows no better, and the least jump that is noticed."""
_MOST_PANELS, _MOST_STALLS, _MOST_SEARCHED = 3000, 60, 256
_MARGIN, _ACROSS = 2.0**-10, 1e-9


def width_of(levels: int) -> int:
    return SUMS + ((4 + _depth(levels)) << levels)


def _depth(levels: int) -> int:
    return 2 * levels + 5


class _Mesh(NamedTuple):
    s: NDArray
    knots: NDArray
    moves: NDArray
    panels: NDArray
    """With room for more."""
    scales: NDArray
    """For each component, what its error is measured against."""


def _combination(ratio: float, levels: int) -> NDArray:
    """The weights of successive partial sums that give their limit, if the terms are the panels towards a singularity.

    Those shrink by `ratio`, with a logarithm for each derivative, and with corrections that shrink twice as fast.
    """
    weights = np.zeros(_depth(levels))
    weights[0] = 1.0
    for k in range(len(weights) - 1):
        root, lower = ratio if k < levels + 2 else ratio / 2 if k < 2 * levels + 3 else np.float64(0.5), np.float64(0)
        for j in range(k + 2):
            weights[j], lower = (lower - root * weights[j]) / (1 - root), weights[j]
    return weights


def _badness(panel: NDArray, scales: NDArray) -> Any:
    total = np.float64(0)
    for c in range(len(scales)):
        total += panel[SUMS + 4 * c + ERROR] / scales[c]
    return total


def _extrapolate(m: _Mesh, panel: NDArray, inner: NDArray) -> None:
    """Note its new neighbour. Take the panel from those, with the ratio of some component, if that is more accurate."""
    levels, components = int(m.s[LEVELS]), len(m.scales)
    shells, depth = panel[SUMS + 4 * components :], _depth(levels)
    for k in range(components * depth):
        shells[k] = shells[k + 1] if (k + 1) % depth else inner[SUMS + 4 * (k // depth) + AREA]
    panel[_HALVINGS] += 1
    trial = np.zeros(len(panel))
    for leader in range(components if panel[_HALVINGS] >= depth else 0):
        ratio = shells[leader * depth + depth - 1] / shells[leader * depth + depth - 2]
        if not 0 < ratio < 0.99:
            continue
        weights = _combination(ratio, levels)
        for c in range(components):
            area = change = passed = np.float64(0)
            for j in range(depth):
                area, change = area - passed * shells[c * depth + j], change + weights[j] * shells[c * depth + j]
                passed += weights[j]
            trial[SUMS + 4 * c + AREA], trial[SUMS + 4 * c + ERROR] = area, 2 * abs(change)
        if _badness(trial, m.scales) < _badness(panel, m.scales):
            panel[_RATIO] = ratio
            for at in range(SUMS, SUMS + 4 * components, 4):
                panel[at + AREA], panel[at + ERROR] = trial[at + AREA], trial[at + ERROR]


def _measure(m: _Mesh, count: int) -> None:
    for c in range(len(m.scales)):
        size = np.float64(1e-300)
        for k in range(count):
            size += m.panels[k, SUMS + 4 * c + SIZE]
        m.scales[c] = size + 1e-6 * m.scales[0] if c else size  # a derivative may be nothing but rounding


def _replace_parent(m: _Mesh, count: int) -> int:
    """By its halves, which come last, the one nearer to an end first. Give the new count."""
    parent, outer, inner = m.panels[int(m.s[_PARENT]) - 1], m.panels[count - 2], m.panels[count - 1]
    if (parent[LOW] == 0) != (parent[HIGH] == 1):
        _extrapolate(m, outer, inner)
    has_stalled = parent[_BADNESS] <= min(ENOUGH, _badness(outer, m.scales) + _badness(inner, m.scales))
    if has_stalled and parent[_RATIO] and parent[_HALVINGS] > 12:  # rounding has taken over
        parent[IS_FINAL] = 1
        return count - 2
    m.s[_STALLS] += has_stalled
    _copy(parent, inner)
    return count - 1


def _copy(target: NDArray, source: NDArray) -> None:
    for k in range(len(source)):
        target[k] = source[k]


def _add(m: _Mesh, count: int, piece: float, low: float, high: float, is_final: bool) -> int:
    panel = m.panels[count]
    panel[PIECE], panel[LOW], panel[HIGH], panel[IS_FINAL] = piece, low, high, is_final
    panel[FACTOR], panel[_RATIO] = 1, 0
    return count + 1


def _lay_out(m: _Mesh) -> int:
    """The first panels. One ends wherever the reach of a knot that moves does."""
    count, reach = 0, m.s[REACH]
    for piece in range(len(m.knots) - 1):
        low = np.float64(0)
        for k in range(3):
            high = reach * m.moves[piece] if k == 0 else 1 - reach * m.moves[piece + 1] if k == 1 else np.float64(1)
            if low < high:
                m.panels[count, _HALVINGS] = 0
                count, low = _add(m, count, piece, low, high, False), high
    return count


def _halve(m: _Mesh, count: int, parent: NDArray) -> int:
    piece, low, high = int(parent[PIECE]), parent[LOW], parent[HIGH]
    start, length, middle = m.knots[piece], m.knots[piece + 1] - m.knots[piece], (low + high) / 2
    is_final = bool((high - low) * length <= 4e-13 * (abs(m.s[CENTRE]) + abs(start) + high * length))
    for side in range(2):
        is_lower = (side == 0) == (low == 0)
        _copy(m.panels[count], parent)
        count = _add(m, count, piece, low if is_lower else middle, middle if is_lower else high, is_final)
    return count


def _assess(m: _Mesh, count: int) -> int:
    """The panel to halve, or else -1, with the status that the mesh has."""
    s, worst, has_jump, is_rough = m.s, -1, False, False
    total = error = pending = greatest = np.float64(0)
    is_searching = m.scales[0] < s[EXPECTED] / 2 and count < _MOST_SEARCHED
    for k in range(count):
        panel, jumps = m.panels[k], False
        panel[_BADNESS] = badness = _badness(panel, m.scales)
        for c in range(len(m.scales)):
            jumps |= bool(panel[SUMS + 4 * c + ROUGHNESS] > ENOUGH * m.scales[c])
        total, error = total + panel[SUMS + AREA], error + badness
        if panel[IS_FINAL]:
            has_jump |= jumps
        else:
            pending, is_rough = pending + badness, is_rough or jumps
            urgency = panel[HIGH] - panel[LOW] if is_searching else badness + jumps * s[TOLERANCE]
            if urgency > greatest:
                worst, greatest = k, urgency
    s[TOTAL], s[MAGNITUDE] = total, m.scales[0]
    is_accurate = pending <= s[TOLERANCE] or (s[_STALLS] > _MOST_STALLS and error < ENOUGH)
    if (
        worst < 0
        or has_jump
        or count >= _MOST_PANELS
        or not error < np.inf
        or (is_accurate and not is_rough and not is_searching)
    ):
        s[STATUS] = JUMPS if has_jump else CONVERGED if error <= max(ENOUGH, 2 * s[TOLERANCE]) else DIVERGED
        return -1
    return worst


def _finish(m: _Mesh, count: int) -> int:
    """An extrapolated panel gives way to copies of its neighbours, with the factors that make up its share."""
    levels, kept = int(m.s[LEVELS]), count
    while m.panels[kept - 1, HIGH] > 1:
        kept -= 1
    for k in range(kept):
        piece, low, high, ratio = m.panels[k, PIECE], m.panels[k, LOW], m.panels[k, HIGH], m.panels[k, _RATIO]
        if ratio:
            weights, factor = _combination(ratio, levels), np.float64(0)
            for j in range(len(weights) - 1):
                near, factor = (high - low) * (1 << len(weights) - 2 - j), factor - weights[j]
                row = kept if j else k
                _add(m, row, piece, near if low == 0 else 1 - 2 * near, 2 * near if low == 0 else 1 - near, True)
                m.panels[row, FACTOR], kept = factor, kept + (j > 0)
    return kept


def _step(m: _Mesh, count: int) -> int:
    s = m.s
    _measure(m, count)
    count = _replace_parent(m, count) if s[_PARENT] else count
    _measure(m, count)
    worst = _assess(m, count) if count else 0
    s[_PARENT], s[KNOWN] = 0, count
    if worst >= 0 and count and s[SWITCHES] and s[REACH] == 1 and m.moves.any():  # a jump that stays put must do so
        s[REACH], s[KNOWN], count = _MARGIN, 0, 0
    if not count:
        return _lay_out(m)
    if worst >= 0:
        s[_PARENT] = worst + 1
        return _halve(m, count, m.panels[worst])
    if s[STATUS] != CONVERGED or s[_HAS_CROSSED] or not s[SWITCHES] or len(m.knots) == 2:
        return _finish(m, count)
    s[STATUS], s[_HAS_CROSSED] = GOING, 1
    for piece in range(len(m.knots) - 2):  # a jump may be at one of the points, and move away from it
        count = _add(m, count, piece, 1 - _ACROSS, 1 + 1.3 * _ACROSS, True)
    return count


@compiled_apart
def advance(state: NDArray) -> Any:
    levels, knots = int(state[LEVELS]), int(state[KNOTS])
    start, width = HEADER + 2 * knots, width_of(levels)
    s = np.empty(len(state) + 2 * knots * _depth(levels) * width)
    _copy(s, state)
    panels, scales = s[start:].reshape(-1, width), np.zeros(1 << levels)
    count = _step(
        _Mesh(s, s[HEADER : HEADER + knots], s[HEADER + knots : start], panels, scales), (len(state) - start) // width
    )
    return (s[: start + count * width],)
