"""NumPy's own sorts, which use SIMD, from the table of C functions that each dtype has."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tanjit.core.routines import Routine
from tanjit.core.types import DType

_GET_FUNCTIONS = 365
"""The place of `PyDataType_GetArrFuncs` in NumPy's C API."""
_PLACES = {"sort": 33, "argsort": 36}
"""Of the default kind, in a `PyArray_ArrFuncs`."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sort(Routine):
    """Along the last axis of its first operand. The others are the extents. Indices keep the order of ties."""

    indices: bool
    may_raise: bool = False

    def run(self, *operands: Any) -> Sequence[Any]:
        return [np.ascontiguousarray(np.argsort(operands[0], kind="stable") if self.indices else np.sort(operands[0]))]


def is_available(dtype: DType) -> bool:
    is_plain = dtype.kind in "iu" or dtype.char in "fd"
    return is_plain and all(address(f"{name}_{dtype.name}") for name in _PLACES) and bool(address("sort_int64"))


@functools.cache
def address(symbol: str) -> int:
    """Of `sort_float64(data, n, null)`, `argsort_int32(data, indices, n, null)` and so on. Zero if there is none."""
    name, _, dtype = symbol.partition("_")
    unwrap = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_size_t), ctypes.py_object, ctypes.c_char_p)
    api = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(np._core._multiarray_umath._ARRAY_API, None)  # type: ignore[attr-defined]
    functions = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_size_t), ctypes.py_object)(api[_GET_FUNCTIONS])
    return int(functions(np.dtype(dtype))[_PLACES[name]])
