"""How many threads the pool may use. `threads.ll` reads these words in place, so a change costs a call nothing."""

from __future__ import annotations

import ctypes
import functools

from tanjit import environment
from tanjit.backends.cpu.runtime import resources

ceiling = ctypes.c_void_p()
"""Null, or a C function that gives a further limit. Only a loop that is large enough to share calls it."""


@functools.cache
def _count() -> ctypes.c_int64:
    return ctypes.c_int64(_clamped(environment.whole_number("TANJIT_NUM_THREADS", least=1) or resources.cores()))


def _clamped(n: int) -> int:
    return min(n, 2**63 - 1)


def setting() -> int:
    return _count().value


def in_force() -> int:
    return min(setting(), ctypes.CFUNCTYPE(ctypes.c_int)(ceiling.value)()) if ceiling.value else setting()


def change(n: int) -> None:
    _count().value = _clamped(n)


def symbols() -> dict[str, int]:
    return {"tj_threads": ctypes.addressof(_count()), "tj_thread_ceiling": ctypes.addressof(ceiling)}
