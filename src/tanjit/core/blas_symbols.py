"""Where the routines are of the BLAS and LAPACK that NumPy has loaded. A second copy would fight it for the cores."""

from __future__ import annotations

import ctypes
import functools

import numpy as np

from tanjit.errors import CompileError

_SPELLINGS = (("scipy_{}_64_", "i64"), ("{}_64_", "i64"), ("{}$NEWLAPACK$ILP64", "i64"), ("{}_", "i32"))


@functools.cache
def find(name: str) -> tuple[int, str]:
    """The address of a routine, and the type of its integers."""
    library = ctypes.CDLL(np.linalg._umath_linalg.__file__)
    for spelling, integer in _SPELLINGS:
        if found := getattr(library, spelling.format(name), None):
            return ctypes.cast(found, ctypes.c_void_p).value or 0, integer
    raise CompileError(f"this build of NumPy has no `{name}` that can be called", "Install NumPy from its wheels.")


def address(name: str) -> int:
    return find(name)[0]
