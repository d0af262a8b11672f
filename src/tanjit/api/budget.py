"""How much memory a loop's tape may take."""

from __future__ import annotations

import numbers
from typing import Any

from tanjit import environment

_DEFAULT = 256_000_000


def default_tape_budget() -> int:
    expected = "a positive number of bytes, such as 2e9"
    return environment.parsed("TANJIT_TAPE_BUDGET", lambda text: checked_budget(float(text)), expected) or _DEFAULT


def checked_budget(size: Any) -> int:
    if isinstance(size, bool) or not isinstance(size, numbers.Real) or not float(size) >= 1:
        raise ValueError(f"tape_budget must be a positive number of bytes, such as 2e9, and is {size!r}")
    return int(min(float(size), 2**60))
