"""Loops of fused Core for the routines that a device can do itself. The others go to the CPU back end."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tanjit.backends.gpu.costs import Occupancy
from tanjit.backends.gpu.routines import factorizations, fourier, sorts
from tanjit.backends.gpu.spreading.copies import Emit, replace
from tanjit.core import ops
from tanjit.core.nodes import Program, Statement
from tanjit.core.routines.fourier import Fourier
from tanjit.core.routines.lapack import Fortran
from tanjit.core.routines.sorts import Sort
from tanjit.core.symbolic.facts import Facts

_LOWERINGS: dict[Any, Callable[[Statement, Facts], Emit | None]] = {
    Sort: sorts.lowered,
    Fourier: fourier.lowered,
    Fortran: factorizations.lowered,
}
_BETTER_IN_A_LIBRARY = 2**18
"""Elements. A call of the vendor's library waits for the device, and can't be replayed."""


def lower_routines(program: Program, occupancy: Occupancy) -> Program:
    ours = (s for s in program.walk() if s.op is ops.EXTERN and not occupancy.is_for_library(s, _BETTER_IN_A_LIBRARY))
    known = ((s, _LOWERINGS.get(type(s["routine"]))) for s in ours)
    return replace(program, {s: emit for s, lowered in known if lowered and (emit := lowered(s, program.facts))})
