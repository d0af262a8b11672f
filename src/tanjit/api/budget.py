"""How much memory a loop's tape may take."""

from __future__ import annotations

import numbers
import os
from typing import Any

_DEFAULT = 256_000_000


def default_tape_budget() -> int:
    text = os.environ.get("TANJIT_TAPE_BUDGET")
    try:
        return checked_budget(float(text)) if text else _DEFAULT
    except ValueError:
        raise ValueError(
            f"TANJIT_TAPE_BUDGET must be a positive number of bytes, such as 2e9, and is {text!r}"
        ) from None


def checked_budget(size: Any) -> int:
    if isinstance(size, bool) or not isinstance(size, numbers.Real) or not float(size) >= 1:
        raise ValueError(f"tape_budget must be a positive number of bytes, such as 2e9, and is {size!r}")
    return int(min(float(size), 2**60))
