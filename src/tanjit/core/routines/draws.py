"""The random draws that native code makes itself, with NumPy's own C routines and from the generator's own state."""

from __future__ import annotations

import ctypes
import functools
import struct
from dataclasses import dataclass

import numpy as np

from tanjit import system
from tanjit.core.routines import Python


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Draw(Python):
    """The operands are the stream, the parameters and then extents. The parameters have been checked.

    A stream is the address of a generator, or the state of a PCG64, whose next state is then the second result.
    """

    distribution: str
    legacy: bool
    """It is a `RandomState`'s, whose algorithms are older than a `Generator`'s."""


SAMPLERS = {
    "standard_normal": "random_standard_normal",
    "standard_exponential": "random_standard_exponential",
    "standard_gamma": "random_standard_gamma",
    "poisson": "random_poisson",
    "integers": "random_bounded_uint64_fill",
}
"""Of NumPy's C interface to `Generator`."""


def is_native(distribution: str, *, legacy: bool) -> bool:
    """Whether this build of NumPy lets native code make the draw."""
    if distribution == "random" or (legacy and distribution == "standard_exponential"):
        return True
    if legacy and distribution != "integers":
        return distribution == "standard_normal" and spare_normal() is not None
    return distribution in SAMPLERS and bool(address(SAMPLERS[distribution]))


def address(symbol: str) -> int:
    """Zero if there is none."""
    return system.symbol(np.random._generator.__file__, symbol) or 0


@functools.cache
def spare_normal() -> int | None:
    """A `RandomState` makes normal draws in pairs. This is where it keeps an int32 that says it has one left, and
    eight bytes on, that one."""
    source = np.random.RandomState(0)
    source.standard_normal()

    def contents() -> bytes:
        return ctypes.string_at(id(source), type(source).__basicsize__)

    at = contents().find(struct.pack("d", source.get_state(legacy=False)["gauss"])) - 8
    flags = [contents()[at : at + 4]]
    source.standard_normal()
    flags.append(contents()[at : at + 4])
    return at if at > 0 and flags == [struct.pack("i", 1), struct.pack("i", 0)] else None
