"""The C functions behind NumPy's ufuncs. Each takes its operands' addresses, their count, their strides and `data`."""

from __future__ import annotations

import ctypes
from typing import NamedTuple

import numpy as np


class _Ufunc(ctypes.Structure):
    """What follows the object's header in a `PyUFuncObject` of NumPy's C API."""

    _fields_ = (
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_size_t)),
        ("data", ctypes.POINTER(ctypes.c_size_t)),
    )


class InnerLoop(NamedTuple):
    function: int
    data: int


def inner_loop(ufunc: np.ufunc, code: str) -> InnerLoop:
    """The first whose first operand has the dtype with this character."""
    fields = _Ufunc.from_address(id(ufunc) + object.__basicsize__)
    k = [types[0] for types in ufunc.types].index(code)
    return InnerLoop(fields.functions[k], fields.data[k] if fields.data else 0)
