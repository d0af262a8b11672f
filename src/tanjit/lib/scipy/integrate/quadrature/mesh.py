"""Choose panels on which a Gauss-Kronrod rule gets an integral and all the derivatives that are being taken of it.

The integrand is sampled with its probes, its derivatives along arbitrary directions. With `k` derivatives round it that
makes `2**k` components, of which bit `j` says whether one is differentiated at level `j`. The worst panel is halved
until each component has converged.

No mesh sees the term of a jump that moves. So a panel that is not smooth, where the integrand also tests something that
is being differentiated, is halved down to rounding. If the test still switches there, the jump moves, and is refused.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.apart import advanced, first_state
from tanjit.lib.derivatives import held, order, probe, switching
from tanjit.lib.scipy.integrate.quadrature import refinement as r
from tanjit.lib.scipy.integrate.quadrature.ranges import Range, place
from tanjit.lib.scipy.integrate.quadrature.rules import AT_HIGH, AT_LOW, HIGHEST, NODES, RULES, SECOND, WEIGHTS
from tanjit.lib.signatures import Function, NDArray
from tanjit.lib.solvers import require

COMPILED = True


def _levels() -> tuple[int, ...]:
    return tuple(range(order()))


def _sample(f: Function, span: Range, panel: NDArray, reach: float) -> bool:
    """Fill in the sums of a panel, and say whether the integrand tests anything that is being differentiated."""
    piece, low, high, rule, count = int(panel[r.PIECE]), panel[r.LOW], panel[r.HIGH], RULES[span.kind], span.nodes
    values, most, least = np.zeros(count + 2), np.zeros(order()), np.full(order(), np.inf)
    for k in range(count + 2):  # the last two are at its ends, where a jump would hide from the rule
        u = (low + high + (high - low) * rule[NODES, k]) / 2 if k < count else low if k == count else high
        if k < count or (u != 0 and u != 1):
            x, weight = place(span, piece, u, (low + high) / 2, reach)
            values[k] = weight * f(float(x))
            for level in _levels():
                rate = switching(np.zeros(1), level)[0]
                most[level], least[level] = np.maximum(most[level], rate), np.minimum(least[level], rate or np.inf)
    parts: tuple[Any, ...] = (values,)
    for level in _levels():
        parts += tuple([probe(part, level) for part in parts])
    moving = 0
    for level in _levels():  # a test that is within a panel of switching is much nearer to it at some nodes
        is_near = most[level] > 1e3 and most[level] > 3 * least[level]
        moving += int(is_near if panel[r.IS_FINAL] else most[level] > 0) << level
    samples, width = held(np.stack(parts)), high - low
    for c in range(len(samples)):
        area = size = highest = second = at_low = at_high = np.float64(0)
        for k in range(count):
            y = samples[c, k]
            area, size = area + rule[WEIGHTS, k] * y, size + rule[WEIGHTS, k] * abs(y)
            highest, second = highest + rule[HIGHEST, k] * y, second + rule[SECOND, k] * y
            at_low, at_high = at_low + rule[AT_LOW, k] * y, at_high + rule[AT_HIGH, k] * y
        gap = abs(at_low - samples[c, count]) * (low != 0) + abs(at_high - samples[c, count + 1]) * (high != 1)
        tail, gap, share = abs(highest) + abs(second), gap if gap < np.inf else size, width * (high <= 1)
        sums = panel[r.SUMS + 4 * c :]
        sums[r.AREA], sums[r.SIZE], sums[r.ERROR] = share * area / 2, share * size / 2, share * (tail / 4 + gap / 200)
        sums[r.ROUGHNESS] = (tail + gap - r.ENOUGH * size) * (moving & ~c != 0 and low != 0 and high != 1)
    return bool(most.max() > 0)


def mesh(f: Function, span: Range, tolerance: float, expected: float) -> tuple[NDArray, float, float, float, bool]:
    """The panels and the `reach` that they are for; the integral and that of the magnitude; and whether it converged.

    `expected` is a lower bound of the magnitude's integral. While less is found, a peak is looked for.
    """
    knots, width = len(span.knots), r.width_of(order())
    start, probes = r.HEADER + 2 * knots, tuple([probe(span.shifts, level) for level in _levels()])
    states, has_range = first_state(start + width * (knots == 2)), False
    state = states[0]
    for k in range(knots):
        state[r.HEADER + k], moves = span.knots[k], any([x[k] != 0 for x in probes])
        state[r.HEADER + knots + k], has_range = moves, has_range or moves or bool(span.knots[k] > span.knots[0])
    state[r.LEVELS], state[r.KNOTS], state[r.CENTRE], state[r.REACH] = order(), knots, span.centre, 1
    state[r.TOLERANCE], state[r.EXPECTED], state[r.STATUS] = tolerance, expected, r.GOING if has_range else r.CONVERGED
    if knots == 2:
        state[start + r.HIGH] = state[start + r.FACTOR] = 1
    while states[0][r.STATUS] == r.GOING:
        state = states[0]
        for at in range(start + int(state[r.KNOWN]) * width, len(state), width):
            state[r.SWITCHES] += _sample(f, span, state[at : at + width], state[r.REACH])
        if len(state) == start + width and _is_settled(state[start + r.SUMS :], tolerance, expected):
            state[r.STATUS] = r.CONVERGED
            state[r.TOTAL], state[r.MAGNITUDE] = state[start + r.SUMS + r.AREA], state[start + r.SUMS + r.SIZE]
        else:
            states[0] = advanced(r.advance, state)
    state = states[0]
    require(
        state[r.STATUS] != r.JUMPS,
        "the integrand has a jump, or for a higher derivative a kink, whose place is being differentiated",
        "Give that place in `points`, or split the integral there.",
    )
    panels = state[start : len(state) if has_range else start].reshape(-1, width)
    return panels, state[r.REACH], state[r.TOTAL], state[r.MAGNITUDE], bool(state[r.STATUS] == r.CONVERGED)


def _is_settled(sums: NDArray, tolerance: float, expected: float) -> bool:
    """Whether one panel will do."""
    is_settled = bool(expected / 2 <= sums[r.SIZE] < np.inf)
    for c in range(1 << order()):
        is_settled &= bool(sums[4 * c + r.ERROR] < tolerance * (sums[4 * c + r.SIZE] + 1e-6 * sums[r.SIZE]))
    return is_settled
