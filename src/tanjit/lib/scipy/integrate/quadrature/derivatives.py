"""Give an integral the derivatives of a sum over a mesh that was chosen for them."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.derivatives import held
from tanjit.lib.scipy.integrate.quadrature.mesh import mesh
from tanjit.lib.scipy.integrate.quadrature.ranges import between, place
from tanjit.lib.scipy.integrate.quadrature.refinement import FACTOR, HIGH, LOW, PIECE
from tanjit.lib.scipy.integrate.quadrature.rules import NODES, RULES, WEIGHTS
from tanjit.lib.signatures import Function
from tanjit.lib.solvers import differentiated_as, if_solved, in_scalars, without_traces
from tanjit.lib.staging import can_call_python, refuse

COMPILED = True
_FAR = 100
_FAILED = (
    "a derivative is taken through an integral that has failed, or whose derivative does not converge: "
    "give its peaks, jumps and singularities in `points`, or split it there"
)


def _projected(y: Any) -> Any:
    """One real number, in which no part of `y` is likely to cancel another."""
    if not np.ndim(y) and not np.iscomplexobj(y):
        return y
    flat = np.ravel(y)
    return np.sum((np.real(flat) + 0.7 * np.imag(flat)) * (2 + np.cos(np.arange(flat.size))))


def differentiated(
    f: Function, a: float, b: float, points: Any, epsabs: float, epsrel: float, found: Any = None
) -> Any:
    """`found` is the value and its error as SciPy has them. Without it, the value is that of the sum."""
    if not can_call_python():  # its mesh, inlined, would take minutes to compile
        refuse("the derivative of an adaptive integral is only for the CPU", "Use backend='cpu', or `fixed_quad`.")
    value, error = (np.float64(0), 0.0) if found is None else held(found)
    dtype, epsabs, epsrel = np.result_type(value), held(epsabs), held(epsrel)
    low, high, sign = (a, b, 1.0) if a <= b else (b, a, -1.0)

    def g(x: float) -> Any:
        """Further out than SciPy has looked, a formula may give infinity times zero."""
        y = np.asarray(without_traces(f, x), dtype)
        return np.where(np.isfinite(held(y)) | (abs(held(x) - span.centre) * span.kind < _FAR), y, dtype.type(0))[()]

    span, expected = in_scalars(between, low, high, points), _projected(value)
    panels, reach, area, size, is_solved = in_scalars(
        mesh, lambda x: _projected(g(x)), span, max(epsrel, 1e-10), abs(expected)
    )
    total: Any
    total, rule = np.zeros_like(value)[()], RULES[span.kind]
    for panel in panels:
        piece, middle, half = int(panel[PIECE]), (panel[LOW] + panel[HIGH]) / 2, (panel[HIGH] - panel[LOW]) / 2
        for k in range(span.nodes):
            x, weight = place(span, piece, middle + half * rule[NODES, k], middle, reach)
            total = total + dtype.type(sign * panel[FACTOR] * half * rule[WEIGHTS, k] * weight) * g(float(x))
    if found is not None:  # SciPy may have warned, or have missed a peak
        asked = max(epsabs, epsrel * size)
        is_solved = is_solved and bool(
            abs(sign * area - expected) <= (1e-3 if error <= asked else 1e-6) * size + 10 * asked
        )
        total = differentiated_as(value, total)
    return if_solved(total, is_solved, _FAILED)
