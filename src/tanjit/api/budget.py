"""How much memory a loop's tape may take."""

from __future__ import annotations

import numbers
from typing import Any

from tanjit import environment

LEAST_BUDGET = 256_000_000
"""Where none is set, a budget is this, or more for a loop whose state is large."""


def default_tape_budget() -> int | None:
    expected = "a positive number of bytes, such as 2e9"
    return environment.parsed("TANJIT_TAPE_BUDGET", lambda text: checked_budget(float(text)), expected)


def checked_budget(size: Any) -> int:
    if isinstance(size, bool) or not isinstance(size, numbers.Real) or not float(size) >= 1:
        raise ValueError(f"tape_budget must be a positive number of bytes, such as 2e9, and is {size!r}")
    return int(min(float(size), 2**60))
