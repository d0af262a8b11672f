"""Logarithms of Poisson and binomial probabilities that keep their digits when the counts are large.

Near its peak such a logarithm is small, and its terms in `gammaln` are huge. With Stirling's series they cancel on
paper, and leave a deviance that has a series of its own. This is Loader's saddle-point form. The counts need not be
whole, so the gamma, beta and negative binomial densities are made of the same parts.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from tanjit.core import special as sp
from tanjit.lib.formulas import Expression, apply, log, weighted, where

LARGE = 100
"""Below this count the plain formulas lose under three digits, and above it Stirling's series needs three terms."""
_LOG_2PI = math.log(2 * math.pi)

gammaln = functools.partial(apply, sp.GAMMALN)


def polynomial(x: Expression, coefficients: Sequence[float]) -> Expression:
    """Lowest power first."""
    return (
        functools.reduce(lambda total, c: (total + c) * x, coefficients[-2:0:-1], coefficients[-1] * x)
        + coefficients[0]
    )


def _correction(k: Expression) -> Expression:
    """What `gammaln(k + 1)` has beyond `k log(k) - k + log(2 pi k) / 2`."""
    r = 1 / k
    return r * polynomial(r * r, (1 / 12, -1 / 360, 1 / 1260))


def is_near_peak(k: Expression, excess: Expression) -> Expression:
    """Whether `k` is large, and within a factor of two of a mean that it passes by `excess`."""
    return (k >= LARGE) & (-k < excess) & (excess < 0.5 * k)


def _deviance(k: Expression, excess: Expression) -> Expression:
    """`k log(k / mean) + mean - k`, near the peak."""
    v = 0.5 * excess / (k - 0.5 * excess)
    return excess * v + k * v * (v * v) * polynomial(v * v, [2 / n for n in range(3, 35, 2)])


def poisson(k: Expression, excess: Expression) -> Expression:
    """The logarithm of the Poisson probability of `k`, near the peak."""
    return -0.5 * (log(k) + _LOG_2PI) - _correction(k) - _deviance(k, excess)


def binomial(a: Expression, b: Expression, p: Expression, powers: tuple[Expression, Expression]) -> Expression:
    """The logarithm of the probability of `a - 1` successes and `b - 1` failures, in a large number of trials.

    `powers` are those counts times `log(p)` and `log(1 - p)`. The probability is that of each count alone, as a Poisson
    variable, over that of their sum.
    """
    counts, chances = (a - 1, b - 1), (p, 1 - p)
    n, excess = counts[0] + counts[1], counts[0] * chances[1] - counts[1] * chances[0]
    # Where every trial has the same outcome, `spread` and `corrections` cancel exactly, and a tiny logarithm survives.
    spreads, peaks, corrections, rests = [], [], [], []
    for shape, k, chance, power, over in zip((a, b), counts, chances, powers, (excess, -excess)):
        near = is_near_peak(k, over)
        spreads.append(where(near, k, 1))
        peaks.append(near.astype(k.dtype))
        corrections.append(where(near, _correction(k), 0))
        rests.append(where(near, -_deviance(k, over), weighted(k, log(n)) + power - n * chance - gammaln(shape)))
    spread = log(spreads[0] * (spreads[1] / n)) + (peaks[0] + peaks[1] - 1) * _LOG_2PI
    return (_correction(n) - corrections[0] - corrections[1]) - 0.5 * spread + (rests[0] + rests[1])
