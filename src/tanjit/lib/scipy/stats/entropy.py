"""`scipy.stats.entropy`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.special
import scipy.stats

from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import ArrayLike, MaybeArray

COMPILED = True


@rewrites(scipy.stats.entropy)
def _entropy(pk: ArrayLike, qk: MaybeArray = None, base: float | None = None, axis: int | None = 0) -> Any:
    if base is not None and base <= 0:
        raise ValueError("`base` must be a positive number or `None`.")
    if qk is None:
        p = np.atleast_1d(pk)
        terms = scipy.special.entr(p / np.sum(p, axis, keepdims=True))
    else:
        p, q = np.broadcast_arrays(np.atleast_1d(pk), np.atleast_1d(qk))
        terms = scipy.special.rel_entr(p / np.sum(p, axis, keepdims=True), q / np.sum(q, axis, keepdims=True))
    return np.sum(terms, axis) if base is None else np.sum(terms, axis) / math.log(base)
