"""Where builds of NumPy differ, compiled code does what the installed one does. Each answer comes from trying it."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np


def _takes(function: Callable[..., Any], *args: Any) -> bool:
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            function(*args)
    except (OverflowError, ValueError):
        return False
    return True


_INTS = np.zeros(1, np.int8)

CLIP_TAKES_WIDE_BOUNDS = _takes(np.clip, _INTS, 0, 1000)
COND_TAKES_NAN = _takes(np.linalg.cond, [[np.nan, 1], [1, 1]])
COSH_IS_EVEN = np.cosh(complex(-np.inf, 1)).imag < 0
"""At infinity, and so is `cos`. On Windows they are not."""
CROSS_TAKES_PAIRS = _takes(np.cross, [1, 0], [0, 1])
EIG_MAY_BE_REAL = np.linalg.eigvals([[1.0]]).dtype.kind == "f"
ELEMENT_TAKES_ARRAY = _takes(np.zeros(1).__setitem__, 0, np.ones(1))
FLAT_IS_NEVER_COPIED = np.shares_memory(np.array(_INTS.flat), _INTS)
"""`np.array(a.flat)` is then `np.asarray(a.flat)`."""
FREXP_OF_INFINITY = int(np.frexp(np.inf)[1])
"""The exponent, also of NaN."""
INTERP_TAKES_NOTHING = _takes(np.interp, [], [], []), _takes(np.interp, [], [], np.zeros(0, complex))
"""For real samples, and for complex ones."""
NORM_TAKES_NOTHING = _takes(np.linalg.norm, [], np.inf)
RANK_TAKES_NOTHING = _takes(np.linalg.matrix_rank, np.zeros((0, 0)))
ROUND_COPIES_INTS = np.round(_INTS) is not _INTS
WHERE_TAKES_WIDE_INTS = _takes(np.where, True, _INTS, 1000)

IS_2_0_0 = np.__version__ == "2.0.0"
"""Its `unique` and `quantile` were changed in 2.0.1. Trying them would import `numpy.ma`, which is slow."""
NO_VALUE = inspect.signature(np.sum).parameters["initial"].default
"""The default of an argument for which None would mean something."""
