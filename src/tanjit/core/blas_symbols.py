"""Where the routines are of the BLAS and LAPACK that NumPy has loaded. A second copy would fight it for the cores."""

from __future__ import annotations

import functools
import os

import numpy as np

from tanjit import system
from tanjit.errors import CompileError

_SPELLINGS = {"i64": ("scipy_{}_64_", "{}_64_", "{}$NEWLAPACK$ILP64"), "i32": ("{}_", "scipy_{}_")}
"""By the type of the integers. MKL has both."""
_WITNESSES = ("dgemm", "dgetrf")
"""One of BLAS and one of LAPACK, which may be two libraries."""
_THREAD_COUNTERS = (
    *(f"{prefix}openblas_get_num_threads{suffix}" for prefix in ("scipy_", "") for suffix in ("64_", "")),
    "MKL_Get_Max_Threads",
)


def _first(*symbols: str) -> int | None:
    return next(filter(None, (system.symbol(np.linalg._umath_linalg.__file__, name) for name in symbols)), None)


def _lookup(name: str, integer: str) -> int | None:
    return _first(*(spelling.format(name) for spelling in _SPELLINGS[integer]))


@functools.cache
def integer_type() -> str:
    """Of every routine that `address` gives."""
    return "i64" if all(_lookup(name, "i64") for name in _WITNESSES) else "i32"


def largest_integer() -> int:
    return 2**63 - 1 if integer_type() == "i64" else 2**31 - 1


@functools.cache
def address(name: str) -> int:
    if found := _lookup(name, integer_type()):
        return found
    raise CompileError(f"this build of NumPy has no `{name}` that can be called", "Install NumPy from its wheels.")


def thread_counter() -> int | None:
    """The address of a C function that gives the number of threads that BLAS may use now."""
    return _first(*_THREAD_COUNTERS)


@functools.cache
def identity() -> tuple[object, ...]:
    """Changes when the libraries do. conda swaps them under a NumPy whose own files stay the same."""
    found = (_lookup(name, integer_type()) for name in _WITNESSES)
    return integer_type(), *(_stamp(system.file_of(x)) for x in found if x), _stamp(np.linalg._umath_linalg.__file__)


def _stamp(file: str) -> tuple[str, float | None]:
    """A system's library may have no file, as on macOS."""
    return os.path.realpath(file), os.path.getmtime(file) if os.path.exists(file) else None
