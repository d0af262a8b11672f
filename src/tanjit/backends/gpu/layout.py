"""What the host and the kernels agree on.

All that a call keeps on the device lies in one buffer, the arena, and an address is an offset into it. A driver may
move a buffer between launches, so offsets are the only addresses that a kernel can store. The arena starts with:
"""

from __future__ import annotations

from typing import NamedTuple

from tanjit.core.types import Ref, static_size

FAILED_LAUNCH = 0
"""The number of the launch in which a check failed, or `NEVER`, or `MISPREDICTED`. Later launches do nothing."""
EARLIEST_ITERATION, LOGGED = 8, 12
"""32 bits each: the first iteration that is known to have failed, and how many failures asked for a place in the
log."""
WANTED = 16
"""The size of an allocation that did not fit its heap."""
ZEROS = 1024
"""A page that stands in for an array on a path where it is never used. Its first cell holds zeros, for masked loads."""
LOG, LOG_LENGTH = 2048, 256
"""Failures: the iteration, the number of the site and a cell for each detail."""

NEVER, LAST_ITERATION = 2**63 - 1, 2**31 - 1
MISPREDICTED = 0
"""A replay has found another number than the one that the host read when it was recorded. Launches count from 1."""
CELL = 16
"""The bytes that hold one number, or the address of a list."""

TOP, END, FREE_LISTS, HEAP_HEADER = 0, 8, 64, 512
"""Places in a heap, from which a work-item allocates."""

_PRIVATE_BYTES = 512
MAX_GROUP = 256
"""The most work-items in a group, for which a reduction has room in local memory."""
MAX_WORDS = 100
"""The most parameters for inputs. Every device takes 1024 bytes of them. More go through the arena."""


class Preamble(NamedTuple):
    """The words that every kernel takes after the arena, and before its inputs."""

    launch: int = 0
    cells: int = 0
    """Where its results go. In a reduction, each group has its own row of them."""
    heap: int = 0
    heap_size: int = 0
    """Of each work-item, if they have one each."""
    iterations_x: int = 1
    """How many iterations a work-item takes along each dimension, in a kernel that `loops`."""
    iterations_y: int = 1
    iterations_z: int = 1


def fits_private_memory(type: Ref) -> bool:
    """Whether an array is small enough to lie in a work-item's own memory."""
    size = static_size(type.shape)
    return size is not None and size * type.dtype.itemsize <= _PRIVATE_BYTES
