"""Loops of fused Core for the routines that a device can do itself. The others go to the CPU back end."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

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


def lower_routines(program: Program) -> Program:
    known = ((s, _LOWERINGS.get(type(s["routine"]))) for s in program.walk() if s.op is ops.EXTERN)
    return replace(program, {s: emit for s, lowered in known if lowered and (emit := lowered(s, program.facts))})
