"""When two answers count as the same."""

from __future__ import annotations

from typing import Any

import numpy as np


def difference(expected: Any, found: Any, slack: float = 0.0) -> str:
    """How two values differ, or "". Floats must agree in half the digits of their dtype, element by element."""
    expected, found = np.asarray(expected), np.asarray(found)
    if expected.shape != found.shape:
        return f"has shape {found.shape} in place of {expected.shape}"
    if np.array_equal(expected, found):
        return ""
    if expected.dtype.kind in "fc":
        finite = np.isfinite(expected)
        tolerance = float(np.sqrt(np.finfo(expected.dtype).eps))
        # An element that cancels to nearly nothing still carries the rounding error of a typical one.
        typical = float(np.abs(expected[finite]).mean()) if finite.any() else 0.0
        close = np.isclose(found, expected, rtol=tolerance, atol=tolerance * typical, equal_nan=True)
    else:
        close = found == expected
    if close.all():
        return ""
    if slack and np.linalg.norm(1.0 * found - expected) <= slack * np.linalg.norm(expected):
        return ""
    first = np.unravel_index(np.argmin(close), expected.shape)
    return f"differs in {np.sum(~close)} of {close.size} elements, first {found[first]} in place of {expected[first]}"
