"""Routines of the BLAS and LAPACK that NumPy has loaded.

Fortran works in place, and an `extern` writes to no operand. So what a routine overwrites is a result that starts as a
copy of an operand, and its workspace is a result that nobody reads. Matrices are passed in Fortran's order.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tanjit.core import blas_symbols
from tanjit.core.routines import Routine
from tanjit.core.routines.lapack_sizes import require_room
from tanjit.core.types import INT, DType, c_order


def integer_dtype() -> DType:
    return INT if blas_symbols.integer_type() == "i64" else np.dtype(np.int32)


@dataclass(frozen=True)
class FortranArgument:
    """Passed by reference: an operand, or else a result."""

    index: int
    is_result: bool = False


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fortran(Routine):
    starts: tuple[int | None, ...]
    """For each result, the operand that it starts as a copy of."""
    symbol: str | None = None
    """With none, nothing is called: the copies are the results, and the routine is there for its `pullback`."""
    arguments: tuple[FortranArgument | str, ...] = ()
    may_raise: bool = False

    @property
    def copies(self) -> Sequence[int] | None:
        return None if self.symbol else [k for k in self.starts if k is not None]

    def order(self, rank: int) -> tuple[int, ...]:
        return c_order(rank)[::-1]

    def bind(self, operand: Callable[[int], Any], results: Sequence[Any]) -> list[Any]:
        """The arguments in Fortran's order: letters, results, and what `operand` gives for an operand's index."""
        return [
            x if isinstance(x, str) else results[x.index] if x.is_result else operand(x.index) for x in self.arguments
        ]

    def run(self, *operands: Any) -> Sequence[Any]:
        results = [np.zeros([operands[k or 0] for k in x.extents or ()], x.dtype, "F") for x in self.gives]
        for x, start in zip(results, self.starts):
            if start is not None:
                x[...] = operands[start]
        if self.symbol:
            given = self.bind(lambda k: np.array(operands[k], order="F"), results)
            letters = [x for x in given if isinstance(x, str)]
            arrays = [np.array(x.encode()) if isinstance(x, str) else x for x in given]
            require_room(self.symbol, arrays, integer_dtype())
            words = [x.ctypes.data for x in arrays] + [1] * len(letters)  # the length of each string comes last
            ctypes.CFUNCTYPE(None, *[ctypes.c_size_t] * len(words))(blas_symbols.address(self.symbol))(*words)
        return [x[()] if gives.extents is None else x for x, gives in zip(results, self.gives)]
