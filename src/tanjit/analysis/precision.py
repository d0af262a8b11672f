"""The dtype in which to add up terms one after another.

Each addition rounds, and the errors of like terms don't cancel: ten million of them in float32 are 9% off. So a long
sum of short floats is taken in double precision, and rounded once. A short sum keeps its dtype and its speed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tanjit.analysis import sizes
from tanjit.core.symbolic.affine import Affine
from tanjit.core.symbolic.facts import Facts
from tanjit.core.types import FLOAT, DType

_FEW_TERMS = {"e": 4, "f": 256, "F": 256}
"""By dtype: up to this many terms are added as they are. In float32 that loses less than 1e-5 of their total size."""


def is_short(dtype: DType) -> bool:
    return dtype.char in _FEW_TERMS


def widened(dtype: DType) -> DType:
    return np.result_type(dtype, FLOAT) if is_short(dtype) else dtype


def needs_widening(dtype: DType, counts: Sequence[Affine], facts: Facts, leeway: int = 1) -> bool:
    """For a sum whose number of terms is the product of `counts`. If that is small in this call, guards keep it so."""
    if not is_short(dtype):
        return False
    typical = [max(sizes.typical(n), 1) for n in counts]
    room, varying = leeway * _FEW_TERMS[dtype.char] / math.prod(typical), sum(bool(n.terms) for n in counts)
    if room < 1:
        return True
    goals = [-n + int(guess * room ** (1 / varying)) for n, guess in zip(counts, typical) if n.terms]
    return not facts.prove(goals, speculate=True)
