"""The cores and the memory that this process may use, by the system's limits and `OMP_NUM_THREADS`."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator

from tanjit import system


def cores() -> int:
    return min([system.allowed_cores(), *system.core_quotas(), *asked_for("OMP_NUM_THREADS")])


def asked_for(*variables: str) -> Iterator[int]:
    """OpenMP takes a count for each level of nesting, as in "4,2". These are not ours, so a bad value is ignored."""
    for name in variables:
        outermost = os.environ.get(name, "").partition(",")[0].strip()
        if outermost.isdecimal() and int(outermost):
            yield int(outermost)


@functools.cache
def tape_ceiling() -> int:
    """The bytes at which a budget that follows the state stops: an eighth of the memory, in round figures."""
    return round(min([system.physical_memory(), *system.memory_limits()]) // 8, -8)
