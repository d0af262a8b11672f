"""Python objects that travel through Core as numbers, for routines that Python runs.

The entry point keeps such an object alive, so compiled code can trust the number. Edited IR could put any number
there, so it can reach only the objects that were lent last.
"""

from __future__ import annotations

import _ctypes
import contextvars
from collections import deque
from typing import Any

from tanjit.ir.nodes import IRError

UNTRUSTED = contextvars.ContextVar("untrusted", default=False)
_lent: deque[Any] = deque(maxlen=64)


def lend(x: Any, /) -> int:
    _lent.append(x)
    return id(x)


def at_address(address: Any) -> Any:
    if not UNTRUSTED.get():
        return _ctypes.PyObj_FromPtr(int(address))
    for x in list(_lent):
        if id(x) == address:
            return x
    raise IRError("this number does not stand for an object")
