"""Gauss-Kronrod rules on [-1, 1], worked out from their definition. The one of 15 nodes is for infinite ranges."""

from __future__ import annotations

import numpy as np
from numpy.polynomial import legendre

from tanjit.lib.signatures import NDArray

NODES, WEIGHTS, GAUSS, HIGHEST, SECOND, AT_LOW, AT_HIGH = range(7)
"""The rows of a rule. `GAUSS` has the weights of the smaller rule among the nodes. The rest give, of the polynomial
through the samples, its last two coefficients in Legendre's series and its values at the ends."""


def _kronrod(n: int) -> NDArray:
    """The new nodes are the roots of that whose product with Legendre's polynomial is orthogonal to all lower ones."""
    x, w = legendre.leggauss(2 * n)
    basis = legendre.legvander(x, n + 1)
    moments = (basis[:, :-1].T * w * basis[:, n]) @ basis
    series = np.append(np.linalg.solve(moments[:, :-1], -moments[:, -1]), 1.0)
    roots = legendre.legroots(series).real
    nodes, gauss = np.zeros((2, 2 * n + 1))
    nodes[::2] = roots - legendre.legval(roots, series) / legendre.legval(roots, legendre.legder(series))
    nodes[1::2], gauss[1::2] = legendre.leggauss(n)
    nodes = (nodes - nodes[::-1]) / 2
    to_series = np.linalg.inv(legendre.legvander(nodes, 2 * n))
    ends = legendre.legvander(np.array([-1.0, 1.0]), 2 * n) @ to_series
    return np.array([nodes, to_series[0] + to_series[0, ::-1], gauss, to_series[-1], to_series[-2], *ends])


RULES = np.array([_kronrod(10), np.pad(_kronrod(7), ((0, 0), (0, 6)))])
"""By whether the range is infinite."""
RULES.flags.writeable = False
